"""How this processor keeps pace with the camera, which holds only its newest frame."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from irisd.devices.cameras.frames import Clock, Frame

_SLACK = 0.75  # periods after a frame's delivery, by when it is read; at 1 the next replaces it
_PIECES_REMEMBERED = 16  # about as many as one order of the LEDs takes


class Pace:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.look_seconds = math.inf  # the least that following an eye has taken
        self._pieces: deque[float] = deque(maxlen=_PIECES_REMEMBERED)  # seconds that each took
        self._delivery = math.inf  # the fewest seconds from a frame's beginning to its being read
        self._time = self._period = 0.0  # of the newest frame

    def note_frame(self, frame: Frame) -> None:
        """Call it as soon as each has been read."""
        self._delivery = min(self._delivery, self._clock.monotonic() - frame.time)
        self._time, self._period = frame.time, frame.period

    def note_look(self, seconds: float) -> None:
        self.look_seconds = min(self.look_seconds, seconds)

    @contextmanager
    def timing_piece(self) -> Iterator[None]:
        """For a piece of the liveness check's work. None takes much longer than a look."""
        began = self._clock.monotonic()
        yield
        self._pieces.append(self._clock.monotonic() - began)

    def is_newest(self, frame: Frame) -> bool:
        """Whether no later one has been read, so that it can still be cropped."""
        return frame.time == self._time

    def has_frame_waiting(self) -> bool:
        return self._clock.monotonic() >= self._time + self._period + self._delivery

    def has_time_before(self, time: float) -> bool:
        """For one more piece of work, before the frame that begins at this time must be read."""
        # The slowest of all may only have been interrupted.
        seconds = sorted(self._pieces)[-2] if len(self._pieces) > 1 else self.look_seconds
        return self._clock.monotonic() + seconds < time + self._delivery + _SLACK * self._period
