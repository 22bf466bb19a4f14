"""How a liveness check can end."""

from enum import StrEnum
from typing import Literal, NamedTuple

from irisd.vision.liveness import Sign


class LivenessFailure(StrEnum):
    """Why an eye did not pass."""

    GLINTS = "the glints did not follow the lights"
    SWAPPED = "the eye that answered the lights was not the one that matched"
    LOST = "the eye that matched was lost from view before it had answered the lights"
    LATE = "the camera dropped frames while the lights were being switched"
    REFLEX = "the pupil did not shrink in white light"
    NO_BLINK = "no blink was seen"
    HALF_BLINK = "the lid did not close far enough in a blink"
    NO_REFLEX_OR_BLINK = "the pupil's reflex was not seen, and nor was a blink"
    SMALL_PUPIL_NO_BLINK = "the pupil was too small to react, and no blink was seen"


# An honest member who is slow to blink ends with one of these, and is asked again.
BLINK_MISSED = {
    LivenessFailure.NO_BLINK,
    LivenessFailure.HALF_BLINK,
    LivenessFailure.NO_REFLEX_OR_BLINK,
    LivenessFailure.SMALL_PUPIL_NO_BLINK,
}


class LivenessResult(NamedTuple):
    """The sign that was seen; or why the eye did not pass, and the sign that was missed."""

    sign: Sign
    failure: LivenessFailure | None = None

    @property
    def seen_as(self) -> Literal["match", "not-live", "no-blink"]:
        if self.failure is None:
            return "match"
        return "no-blink" if self.failure in BLINK_MISSED else "not-live"
