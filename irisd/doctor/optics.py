"""Checks of the camera, its lights and the picture of an eye."""

import statistics
import time
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from irisd.config import Config
from irisd.daemon.feed import open_feed
from irisd.doctor.findings import Finding, failure
from irisd.doctor.meters import EXPOSURE, FOCUS, SIZE
from irisd.errors import IrisdError, Refused
from irisd.reader.outcomes import BLINK_MISSED, LivenessFailure
from irisd.reader.views import LightTest, View, Watch
from irisd.vision.types import Quality

_ENOUGH_VIEWS = 7
_LEAST_LED_GAIN = 2.0  # grey levels
_CAMERA_FIX = "check the cable and the [camera] settings; rpicam-hello --list-cameras lists a Pi's"
_GLINT_FIX = (
    "mount the LEDs either side of the lens, so that irisd preview shows two glints near the "
    "pupil, and leave [camera] exposure_us unset"
)


def check_optics(config: Config, state_dir: Path, patience_seconds: float) -> Iterator[Finding]:
    try:
        # As in an enrolment, the door must not take whoever is helping for a visitor.
        with open_feed(config, state_dir, Watch(enrolling=True)) as feed:
            qualities = _qualities(feed, patience_seconds)
            lights = feed.test_lights()
    except Refused as error:
        yield Finding("camera", "skipped", str(error))
        return
    except IrisdError as error:
        yield failure("camera", error, _CAMERA_FIX)
        return
    yield judge_rate(lights, config)
    yield judge_lights(lights, config)
    yield from judge_eye(qualities)
    yield judge_liveness(lights, config)


def _qualities(views: Iterable[View], patience_seconds: float) -> list[Quality]:
    """Of the first good views, or else the last poor ones: focus and exposure need a moment."""
    good: list[Quality] = []
    latest: deque[Quality] = deque(maxlen=_ENOUGH_VIEWS)
    give_up = time.monotonic() + patience_seconds
    for view in views:
        if view.found:
            latest.append(view.found.quality)
            good += [view.found.quality] if view.capture else []
        if len(good) == _ENOUGH_VIEWS or time.monotonic() > give_up:
            break
    return good or list(latest)


def judge_rate(lights: LightTest, config: Config) -> Finding:
    detail = f"{config.camera.backend}, {lights.frame_rate:.0f} frames a second"
    if lights.frame_rate >= 0.9 * config.camera.frame_rate:
        return Finding("camera", "ok", detail)
    fix = "lower [camera] width and height, or set frame_rate to what the camera manages"
    return Finding("camera", "warning", detail, fix)


def judge_lights(lights: LightTest, config: Config) -> Finding:
    gains = {"infrared_left": lights.left, "infrared_right": lights.right}
    gains = {pin: level - lights.dark for pin, level in gains.items() if pin in config.pins.wired}
    if not gains:
        return Finding("infrared light", "skipped", "no LED is wired to a pin")
    if dead := [pin for pin, gain in gains.items() if not gain >= _LEAST_LED_GAIN]:
        pins = " or ".join(f"{pin} (GPIO {config.pins.wired[pin]})" for pin in dead)
        fix = (
            "stand at the reader, out of the sun; then check the LED's polarity, driver and "
            "supply, and that the camera has no infrared-blocking filter"
        )
        return Finding("infrared light", "failed", f"the camera sees no light from {pins}", fix)
    added = " and ".join(f"{gain:.0f}" for gain in gains.values())
    return Finding("infrared light", "ok", f"the LEDs add {added} grey levels")


def judge_eye(qualities: list[Quality]) -> Iterator[Finding]:
    if not qualities:
        fix = "have someone look into the reader, and aim it with irisd preview"
        yield Finding("eye", "warning", "none seen, so focus and iris size are unchecked", fix)
        return
    for meter in (FOCUS, SIZE, EXPOSURE):
        value = statistics.median(map(meter.read, qualities))
        least, most = meter.workable
        if (advice := meter.advice(value)) is None:
            yield Finding(meter.name, "ok", meter.describe(value))
        elif least <= value <= most:
            yield Finding(meter.name, "warning", meter.describe(value), advice)
        else:
            yield Finding(meter.name, "failed", meter.describe(value), advice)


def judge_liveness(lights: LightTest, config: Config) -> Finding:
    if config.liveness.check == "off":
        fix = 'wire two infrared LEDs and remove [liveness] check = "off"'
        return Finding("liveness", "warning", "it is off, so a photograph may open the door", fix)
    if not lights.eye_seen:
        return Finding("liveness", "skipped", "it needs a good picture of an eye")
    if lights.failure in BLINK_MISSED:  # the glints were right, so the reader is sound
        fix = "run this again, and blink once, fully, when the reader signals for it"
        return Finding("liveness", "warning", lights.failure, fix)
    if lights.failure == LivenessFailure.REFLEX:
        fix = "try in dim light, and check that the white LED lights and faces the eye"
        return Finding("liveness", "failed", lights.failure, fix)
    if lights.failure:
        return Finding("liveness", "failed", lights.failure, _GLINT_FIX)
    return Finding("liveness", "ok", lights.sign or "the glints follow the LEDs")
