"""Against a stand-in for picamera2. scripts/check-qemu.sh tries the real library."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from irisd.config import Config, PinsConfig
from irisd.devices.cameras.frames import Mounting, Settings, shrink
from irisd.devices.cameras.pi import PiCamera
from irisd.errors import Fault
from irisd.synthetic.scene import DAYLIGHT
from tests.devices import fake_picamera2
from tests.reader.doors import door_with, first, logged, walking

SENSOR = np.random.default_rng(0).integers(0, 256, (160, 240), np.uint8)


class Picamera2:
    def __init__(self):
        self.camera_controls = {
            "ExposureTime": (26, 0, None),
            "AnalogueGain": (1.1, 16, None),
            "LensPosition": (0, 15, 1),
        }
        self.camera_controls["FrameDurationLimits"] = (17_000, 10**7, None)
        self.controls, self.calls = {}, []
        self.held = 0
        self.failure = None

    def __call__(self, number, tuning):
        self.tuning = tuning
        return [self][number]

    def load_tuning_file(self, name):
        return {"name": name}

    def create_preview_configuration(self, **streams):
        return streams

    def configure(self, configuration):
        self.configuration = configuration

    def set_controls(self, controls):
        if controls.keys() - self.camera_controls.keys():
            raise RuntimeError("control is not advertised by libcamera")
        self.controls |= controls

    def start(self):
        self.started_with = dict(self.controls)

    def capture_request(self, wait):
        assert 0 < wait < 5
        if self.failure:
            raise self.failure
        self.held += 1
        metadata = {"SensorTimestamp": 7 * 10**9, "ExposureTime": 5000, "FrameDuration": 100_000}
        return SimpleNamespace(
            config=self.configuration, get_metadata=lambda: metadata, release=self._release
        )

    def cancel_all_and_flush(self):
        self.calls.append("cancel")

    def close(self):
        self.calls.append("close")

    def _release(self):
        self.held -= 1


def mapped_array(request, stream, write):
    grey = SENSOR if stream == "main" else shrink(SENSOR)
    with_colour_and_padding = np.pad(grey, ((0, len(grey) // 2), (0, 16)))
    return nullcontext(SimpleNamespace(array=with_colour_and_padding))


@pytest.fixture
def library(monkeypatch):
    module = SimpleNamespace(Picamera2=Picamera2(), MappedArray=mapped_array)
    monkeypatch.setitem(sys.modules, "picamera2", module)
    return module.Picamera2


def open_camera(number=0, rotation=0, mirror=False, tuning=None):
    return PiCamera(number, (240, 160), 30, Mounting(rotation, mirror), tuning)


@pytest.mark.parametrize(
    ("rotation", "mirror", "upright"),
    [
        (0, False, SENSOR),
        (0, True, SENSOR[:, ::-1]),
        (90, False, SENSOR[::-1].T),
        (180, False, SENSOR[::-1, ::-1]),
        (270, True, SENSOR[::-1, ::-1].T),
    ],
)
def test_both_streams_show_the_same_upright_grey_picture(library, rotation, mirror, upright):
    frame = open_camera(0, rotation, mirror).read()
    assert frame.size == upright.shape[::-1]
    np.testing.assert_array_equal(frame.small, shrink(upright))
    np.testing.assert_array_equal(frame.crop(20, 30, 50, 40), upright[30:70, 20:70])


def test_a_frame_is_timed_from_the_start_of_the_longest_exposure(library):
    frame = open_camera().read()
    assert (frame.time, frame.duration, frame.period) == pytest.approx((6.99, 1 / 30, 0.1))


def test_a_slow_sensor_needs_the_lights_for_longer(library):
    library.camera_controls["FrameDurationLimits"] = (47_000, 10**7, None)
    assert open_camera().read().duration == pytest.approx(0.047)


def test_the_first_frame_has_the_settings_that_the_camera_knows(library):
    del library.camera_controls["LensPosition"]
    camera = open_camera(tuning="imx219_noir.json")
    camera.adjust(Settings(4000, 3.0, 5.0))
    camera.set_frame_rate(10)
    camera.read()
    assert library.started_with == {
        "ExposureTime": 4000,
        "AnalogueGain": 3.0,
        "FrameDurationLimits": (100_000, 100_000),
    }
    assert library.tuning == {"name": "imx219_noir.json"}
    assert library.configuration["sensor"] == {"output_size": (240, 160)}


def test_only_one_buffer_is_ever_held(library):
    camera = open_camera()
    for _ in range(5):
        camera.read()
    assert library.held == 1
    camera.close()
    assert library.held == 0


def test_a_silent_camera_is_flushed_before_it_is_closed(library):
    camera = open_camera()
    camera.read()
    library.failure = TimeoutError()
    with pytest.raises(Fault, match="stopped sending frames"):
        camera.read()
    camera.close()
    assert (library.calls, library.held) == (["cancel", "close"], 0)


def test_a_missing_camera_is_named(library):
    with pytest.raises(Fault, match="there is no camera 1"):
        open_camera(1)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", None)
    with pytest.raises(Fault, match="install python3-picamera2"):
        open_camera()


@pytest.mark.parametrize(("cm", "light", "lens_error"), [(10, "shade", 1.5), (21, "dark", -1.5)])
def test_a_member_walks_up_to_a_pi_camera(monkeypatch, cm, light, lens_error):
    config, size = Config(pins=PinsConfig(white=12)), (1536, 896)
    door = door_with(1, config=config, daylight=DAYLIGHT[light], lens_error=lens_error, size=size)
    door.hardware = door.hardware._replace(**fake_picamera2.SENSOR_DELAYS)

    def through_picamera2(sensor):
        monkeypatch.setitem(sys.modules, "picamera2", fake_picamera2.module(sensor))
        camera = PiCamera(0, size, 30, Mounting(), None)
        # The test's frame is the middle of the sensor, and not the whole of it scaled down.
        camera.abilities = camera.abilities._replace(focal_pixels=sensor.abilities.focal_pixels)
        return camera

    door.wrap_camera = through_picamera2
    visitor = walking(1, cm=cm, arrives=4)
    assert logged(door.run(visitor, visitor.still_at + 3, first())) == ["granted"]


def test_the_camera_tells_its_limits_and_each_frame_its_own_settings(library):
    camera = open_camera()
    assert camera.abilities[1:3] == ((1.1, 16), (0, 15))
    assert camera.abilities.focal_pixels == pytest.approx(240 / 2304 * 4.74 / 0.0028, rel=0.01)
    camera.adjust(Settings(900, 3.0, 7.0))
    assert camera.read().settings.exposure_us == 5000
