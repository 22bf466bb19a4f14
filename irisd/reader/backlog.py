"""Keeps the frames that come while the liveness check is busy, for the lids to be followed in.

A camera holds only its newest frame, and a blink lasts for seven or so. On a slow processor one
look at the iris takes as long as three. So the check works in short pieces, and between them it
takes any frame that has come.
"""

from collections import deque
from collections.abc import Callable, Iterator

from irisd.access.lights import Illumination
from irisd.devices.cameras.frames import Frame
from irisd.reader.reader import Reader

_MOST_KEPT = 30  # frames: a second's worth, which is the longest blink


class Backlog:
    def __init__(self, reader: Reader, light_at: Callable[[float], Illumination]) -> None:
        """`light_at` gives the steady light that is wanted at a time."""
        self._reader, self._clock, self._light_at = reader, reader.link.clock, light_at
        self._kept: deque[Frame] = deque(maxlen=_MOST_KEPT)

    def keep(self, frame: Frame) -> None:
        """Only its small picture lasts, which is all that the lids need."""
        _ = frame.small  # copies it out of the camera's buffer
        self._kept.append(frame)

    def keep_up(self) -> None:
        """Takes the camera's next frame, if that has come."""
        if self._reader.pace.has_frame_waiting():
            self._read()

    def frames_until(self, end: float) -> Iterator[Frame]:
        """Those lit by both infrared LEDs, in order: first the kept ones, and then new ones."""
        handed_out = 0
        while self._kept or self._clock.monotonic() < end:
            if not self._kept:
                self._read()
                continue
            handed_out += 1
            if handed_out % 2 == 0:  # two go for each that comes, so any processor catches up
                self.keep_up()
            yield self._kept.popleft()

    def _read(self) -> None:
        if frame := self._reader.read_fit(self._light_at(self._clock.monotonic())):
            self.keep(frame)
