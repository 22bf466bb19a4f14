"""The worker's life: load the gallery, then watch the camera, and reopen it whenever it fails."""

import os
import random
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from irisd.config import CameraConfig
from irisd.daemon.messages import Failed, ReplayEnded, Start
from irisd.daemon.worker.link import RelayChannel, RelayLink
from irisd.devices.cameras.frames import Camera, Clock, Mounting
from irisd.devices.cameras.pi import PiCamera
from irisd.devices.cameras.v4l2 import V4l2Camera
from irisd.errors import Fault, IrisdError
from irisd.reader.illuminator import OFF, Illuminator
from irisd.reader.reader import Reader
from irisd.reader.sessions import serve_door

_RETRY_SECONDS = 1.0
# picamera2 lists the cameras only once in a process, and deletes its copy of the tuning file. So a
# camera that comes late is found only by a fresh worker, which the relay's process starts.
_TRIES_IN_ONE_PROCESS = 5

OpenCamera = Callable[[RelayLink, Illuminator], Camera]


def open_camera(link: RelayLink, illuminator: Illuminator) -> Camera:
    config = link.config.camera
    size, mounting = (config.width, config.height), Mounting(config.rotation, config.mirror)
    if config.backend == "v4l2":
        return V4l2Camera(config.device, size, config.frame_rate, mounting)
    if config.backend == "simulated":
        return _simulated_camera(config, illuminator, link)
    if isinstance(config.device, str):
        raise Fault("[camera] device is a path: picamera2 takes the camera's number, such as 0")
    return PiCamera(config.device, size, config.frame_rate, mounting, config.tuning)


def run(
    channel: RelayChannel,
    clock: Clock,
    open_camera: OpenCamera = open_camera,
    rng: random.Random | None = None,
    on_rest: Callable[[], None] = lambda: None,
) -> None:
    """Raises EOFError once the relay's process has gone."""
    start: Start = channel.receive()
    link = RelayLink(channel, start.config, clock, on_rest=on_rest)
    link.wait_for_gallery()
    try:
        if start.replay is None:
            watch(link, open_camera, rng)
        else:
            from irisd.reader.replay import replay  # a live door needs no file decoders

            replay(Path(os.fsdecode(start.replay)), link)
            link.send(ReplayEnded())
    except IrisdError as error:
        link.send(Failed(str(error), error.exit_status))


def watch(link: RelayLink, open_camera: OpenCamera, rng: random.Random | None = None) -> None:
    """Returns when the camera has failed too often for this process."""
    illuminator = Illuminator(link)
    for _ in range(_TRIES_IN_ONE_PROCESS):
        try:
            with closing(open_camera(link, illuminator)) as camera:
                reader = Reader(camera, illuminator, link, rng)
                reader.read()
                link.ready()
                serve_door(reader)
        except Fault as fault:
            illuminator.hold(OFF)
            link.guide(None)
            link.report("camera", str(fault))
            link.end_session(fault)
            link.pause(_RETRY_SECONDS)


def _simulated_camera(config: CameraConfig, illuminator: Illuminator, link: RelayLink) -> Camera:
    from irisd.synthetic.camera import simulated_reader

    visitors = Path(config.device) if isinstance(config.device, str) else None
    size = config.width, config.height
    return simulated_reader(visitors, size, illuminator.lit_at, lambda: link.signal, link.clock)
