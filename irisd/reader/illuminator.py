"""Plans the lights around the camera's exposures, and remembers the plan.

The relay's process owns the pins. It plays each plan by its own clock, so the lights switch
between exposures even while the worker is waiting for a frame.
"""

import math
from collections.abc import Sequence

from irisd.access.lights import DARK, LIGHTS_HOLD_SECONDS, Illumination, LightStep
from irisd.devices.cameras.frames import Frame
from irisd.reader.host import Host

INFRARED, OFF = Illumination(), Illumination(False, False)

_LEAD_SECONDS = 0.002  # the lights switch this long before an exposure
_NOTICE_SECONDS = 0.002  # for a plan to reach the relay's process
_PLAN_SECONDS = LIGHTS_HOLD_SECONDS / 2
_STEPS_REMEMBERED = 12  # enough for the frames that are still on their way
_IDLE_SHARE_OF_DUTY = 0.7  # the rest wins back the allowance that visits use


class Illuminator:
    def __init__(self, link: Host) -> None:
        self._link = link
        pins = link.config.pins.wired
        self._switched = "infrared_left" in pins or "infrared_right" in pins
        self._steps = [DARK]
        self._held: Illumination | None = None
        self._renew_at = 0.0
        self._flashes_miss_at = math.inf
        self._planned_period = 0.0

    @property
    def is_steady(self) -> bool:
        return self._held is not None

    def lit_at(self, time: float) -> Illumination:
        if not self._switched:
            return INFRARED
        step = next((step for step in reversed(self._steps) if step.at <= time), DARK)
        if time < self._link.dark_until or time > step.at + LIGHTS_HOLD_SECONDS:
            return OFF
        return Illumination(step.left, step.right, step.white)

    def shone_on(self, frame: Frame, lit: Illumination = INFRARED) -> bool:
        """Throughout: a change of plan can leave a gap in the middle of an exposure."""
        first, last = frame.time + _LEAD_SECONDS, frame.time + 0.75 * frame.duration
        times = [first, last, *(step.at for step in self._steps if first < step.at < last)]
        return not self._switched or all(self.lit_at(time) == lit for time in times)

    def hold(self, lit: Illumination = INFRARED) -> None:
        """Keeps the lights steady, for as long as it is called with every frame."""
        now = self._link.clock.monotonic()
        if lit != self._held or now >= self._renew_at:
            self._play([LightStep(now, *lit)])
            self._held = lit

    def flash(self, frame: Frame) -> None:
        """Lights the coming frames and not the time between them. Call it with every frame."""
        now = self._link.clock.monotonic()
        config = self._link.config
        shortest = frame.duration / (_IDLE_SHARE_OF_DUTY * config.lights.duty)
        interval = _whole_periods(max(shortest, 1 / config.camera.idle_frame_rate), frame)
        if self.shone_on(frame):
            self._flashes_miss_at = now + 3 * interval
        if now >= self._flashes_miss_at:
            # This camera does not keep time, or has just changed its rate.
            self.hold()
        elif self._held is not None or now >= self._renew_at or self._rate_changed(frame):
            self._planned_period = frame.period
            first = self._next_start(frame, interval)
            steps = [LightStep(max(now, first - interval + frame.duration))]  # ends a flash
            for index in range(math.ceil(_PLAN_SECONDS / interval) + 2):
                start = first + index * interval
                steps += [LightStep(start, *INFRARED), LightStep(start + frame.duration)]
            self._play(steps)
            self._flashes_miss_at = min(self._flashes_miss_at, now + 3 * interval)

    def run_through(
        self, order: Sequence[Illumination], frame: Frame, then: Illumination = INFRARED
    ) -> list[float]:
        """Gives each state one frame, from the first that can be had, and then holds `then`.

        Returns the times at which those frames will begin.
        """
        first, stride = self._next_start(frame, frame.period), _whole_periods(frame.duration, frame)
        steps = [LightStep(first + i * stride, *lit) for i, lit in enumerate([*order, then])]
        self._play(steps)
        self._held = then
        return [step.at + _LEAD_SECONDS for step in steps[:-1]]

    def cancel(self, then: Illumination = INFRARED) -> None:
        """Goes back to a steady light without finishing the order."""
        self._held = None
        self.hold(then)

    def _rate_changed(self, frame: Frame) -> bool:
        return not math.isclose(frame.period, self._planned_period, rel_tol=0.1)

    def _next_start(self, frame: Frame, interval: float) -> float:
        soonest = self._link.clock.monotonic() + _NOTICE_SECONDS + _LEAD_SECONDS
        return frame.time + interval * math.ceil((soonest - frame.time) / interval) - _LEAD_SECONDS

    def _play(self, steps: list[LightStep]) -> None:
        now = self._link.clock.monotonic()
        # Frames that are still on their way were lit by the old plan.
        self._steps = [step for step in self._steps if step.at < now][-_STEPS_REMEMBERED:] + steps
        self._held, self._renew_at = None, now + _PLAN_SECONDS
        self._link.set_lights(steps)


def _whole_periods(seconds: float, frame: Frame) -> float:
    return frame.period * max(math.ceil(seconds / frame.period - 0.05), 1)
