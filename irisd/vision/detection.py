"""The search over scales: where in a frame an eye may be, and how large.

The frame is seen through views of one size, each shrunk twice as much as the last, as in an image
pyramid. In every view the edges vote for centres (`voting`), and each centre yields eye candidates
(`candidates`). The search hands them out in rounds, the cheapest first, until segmentation has
traced one that it is sure of. Positions are pixels of the full frame.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple

import cv2

from irisd.vision.candidates import EyeCandidate, candidates_at
from irisd.vision.curves import exact_peak, halve, peak
from irisd.vision.types import SHRINK, Circle, Crop, Grey, Window
from irisd.vision.voting import Gradients, gradients, plain_gradients, voted_centres

Point = tuple[float, float]

SMALLEST_FRAME = 48  # pixels each way
_VIEW = (160, 120)  # pixels of its own level; the largest iris that a view can find fills it
_GLANCE = (120, 80)  # a first view of a place, which holds the sides of the largest usable iris
_SMALLEST_VIEW = 24  # pixels each way, which the smallest such iris fills
_FINE = SHRINK // 2  # the level for a small pupil, which a glint all but fills at the usual one
_COARSE = (2 * SHRINK, 4 * SHRINK)  # the last finds an iris 2,000 pixels across
_SMALL_PUPIL = 18  # pixels of radius, under which an eye is followed at the fine level
_LARGE_PUPIL = 85  # pixels of radius, over which the true limbus may lie beyond the usual view

# How far the search goes. Each centre costs about a quarter of what tracing an eye does.
_MOST_PLACES = 6  # in a large frame: two eyes, nostrils and a spectacle frame
_CENTRES = 3  # for each vote in each view
_PER_CENTRE = 3  # candidates: the collarette, the pupil and the limbus can be paired in three ways
_WIDENED_PLACES = 2  # that are searched at every scale; a nostril may outscore a blurred eye

# Edges that vote in a view at half its size: about twice as many as one eye's outlines have.
_VOTERS = 300
_FAINT_VOTERS = 1200  # for when glare or make-up has taken every vote
_OVERVIEW_SHRINK = 2 * SHRINK  # at which the smallest usable iris still has a round outline
_OVERVIEW_VOTERS = 0.042  # of its pixels: the outlines of a whole face, and of the eyes in it
_CENTRES_APART = 2  # pixels of the vote, within which two centres lead to the same circles
_PLACES_APART = 12  # pixels of the overview, within which two places lead to the same eye

# Scores of a candidate.
_PROMISING = 0.55  # few eyes score less, however blurred, and few other things more
RIVAL_MARGIN = 0.2  # behind the best of its round, beyond which a candidate seldom wins
_RIVAL_PLACE = 0.2  # behind the best place, beyond which another is not worth a wider search
_CLEAR = 0.75  # no other centre will do better for an eye whose size is known

_FOLLOWING_REACH = 2.1  # iris radii: the iris, and as far again for it to have moved
_SHIFT_REACH = 1.7  # iris diameters across which an earlier look of the eye is sought
_LARGER = 1.25  # times its pupil's radius, that an iris is at least
_EYES_APART = 6  # iris radii at least; a person's eyes are some ten apart

_score = attrgetter("score")


class ScaleView(NamedTuple):
    """The gradients of a part of one level of the pyramid."""

    left: int
    top: int
    shrink: int
    slopes: Gradients

    def centres(self, voters: int = _VOTERS) -> Iterator[Point]:
        # Voting at half the size is three times as quick, and nearly as exact.
        for x, y in islice(voted_centres(self.slopes.halved(), voters, _CENTRES_APART), _CENTRES):
            yield Circle(x, y, 0).moved(self.left, self.top, 2 * self.shrink)[:2]

    def centres_for(self, iris: Circle) -> list[Point]:
        """The centre with most votes wherever it is, and the next few if they are in this iris."""
        voted = list(self.centres())
        return voted[:1] + [at for at in voted[1:] if math.dist(at, iris[:2]) < iris.r]

    def candidates(
        self,
        centres: Iterable[Point],
        each: int,
        like: EyeCandidate | None = None,
        least: float = -math.inf,
    ) -> Iterator[EyeCandidate]:
        """The best few round each centre; with `like`, only those of about its size."""
        radii = like and (like.pupil.r / self.shrink, like.iris.r / self.shrink)
        for x, y in centres:
            x, y, _ = Circle(x - self.left, y - self.top, 0).moved(0, 0, 1 / self.shrink)
            for candidate in islice(candidates_at(self.slopes, x, y, radii, least), each):
                yield candidate.moved(self.left, self.top, self.shrink)

    def rivals(self, centres: Iterable[Point], best: EyeCandidate) -> list[EyeCandidate]:
        """The candidates that are not far behind the best so far."""
        least = best.score - RIVAL_MARGIN
        found = list(self.candidates(centres, _PER_CENTRE, least=least))
        if found:  # votes lean towards the limbus's centre, so the best pupil's own is tried too
            found += self.candidates([max(found, key=_score).pupil[:2]], _PER_CENTRE, least=least)
        return found


class Pyramid:
    """One frame at every scale, from its copy shrunk by SHRINK and a way to crop the original."""

    def __init__(self, small: Grey, crop: Crop) -> None:
        self.crop = crop
        self.width, self.height = SHRINK * small.shape[1], SHRINK * small.shape[0]
        self.is_too_small = min(self.width, self.height) < SMALLEST_FRAME
        self._small = small

    def window(self, centre: Point, width: float, height: float, grid: int) -> Window:
        """Round a point, but moved and cut to lie in the frame, and on a grid of that spacing."""
        width, height = int(min(width, self.width) / grid), int(min(height, self.height) / grid)
        left = max(min(int(centre[0] / grid - width / 2), self.width // grid - width), 0)
        top = max(min(int(centre[1] / grid - height / 2), self.height // grid - height), 0)
        return Window(grid * left, grid * top, grid * width, grid * height)

    def view(self, shrink: int, centre: Point, size: tuple[float, float] = _VIEW) -> ScaleView:
        window = self.window(centre, shrink * size[0], shrink * size[1], shrink)
        return ScaleView(window.left, window.top, shrink, gradients(self.part(window, shrink)))

    def part(self, window: Window, shrink: int) -> Grey:
        """What a window holds, shrunk. It must lie on a grid of that spacing."""
        if shrink == _FINE:
            return halve(self.crop(*window))
        grey = Window(*(side // SHRINK for side in window)).crop(self._small)
        while grey.shape[1] * shrink > window.width:
            grey = halve(grey)
        return grey

    def places(self) -> Iterator[Point]:
        """Where the edges of the whole frame vote for an eye, the likeliest first."""
        if self.is_too_small:
            return
        overview = halve(self._small)
        voters = max(int(_OVERVIEW_VOTERS * overview.size), _VOTERS)
        centres = voted_centres(plain_gradients(overview), voters, _PLACES_APART)
        for x, y in islice(centres, min(voters // _VOTERS + 1, _MOST_PLACES)):
            yield Circle(x, y, 0).moved(0, 0, _OVERVIEW_SHRINK)[:2]


def search(pyramid: Pyramid, thorough: bool = True) -> Iterator[list[EyeCandidate]]:
    """Rounds of candidates, each the best first: one from each place, then many from every scale.

    A search that is not thorough ends at the first place unless that is promising, and at other
    scales it asks only whether a doubtful eye is the pupil of a larger one.
    """
    firsts: list[EyeCandidate] = []
    for place in pyramid.places():
        first = next(pyramid.view(SHRINK, place, _GLANCE).candidates([place], 1))
        if first.score < _PROMISING and not (thorough or firsts):
            return
        if first.score >= _PROMISING and first.pupil.r < _LARGE_PUPIL:
            yield [first]
        firsts.append(first)
    firsts.sort(key=_score, reverse=True)
    for first in firsts[:_WIDENED_PLACES]:
        if first.score >= firsts[0].score - _RIVAL_PLACE:
            found = _at_every_scale(pyramid, first) if thorough else _larger_eyes(pyramid, first)
            yield sorted(found, key=_score, reverse=True)


def track(pyramid: Pyramid, earlier: Grey, window: Window, eye: EyeCandidate) -> EyeCandidate:
    """Where an eye has gone, by normalised cross-correlation with its look in an earlier frame.

    `earlier` is what `window` held in that frame.
    """
    shrink, side = _OVERVIEW_SHRINK, 2 * eye.iris.r
    then = pyramid.window(eye.iris[:2], side, side, shrink)
    now = pyramid.window(eye.iris[:2], _SHIFT_REACH * side, _SHIFT_REACH * side, shrink)
    look = then._replace(left=then.left - window.left, top=then.top - window.top).crop(earlier)
    if look.shape != (then.height, then.width) or not look.size:
        return eye
    likeness = cv2.matchTemplate(
        pyramid.part(now, shrink), halve(halve(halve(look))), cv2.TM_CCOEFF_NORMED
    )
    x, y = exact_peak(likeness, *peak(likeness))
    return eye.moved(now.left + shrink * x - then.left, now.top + shrink * y - then.top)


def search_near(pyramid: Pyramid, like: EyeCandidate) -> EyeCandidate | None:
    """The best candidate that is near a known eye, and of about its size."""
    shrink = _FINE if like.pupil.r < _SMALL_PUPIL else SHRINK
    side = max(2 * _FOLLOWING_REACH * like.iris.r / shrink, _SMALLEST_VIEW)
    view = pyramid.view(shrink, like.iris[:2], (side, side))
    found = []
    for candidate in view.candidates(chain(view.centres(), [like.pupil[:2]]), 1, like):
        if candidate.score >= _CLEAR:
            return candidate
        found.append(candidate)
    if found:
        found += view.candidates([max(found, key=_score).pupil[:2]], 1, like)
    return max((each for each in found if each.score >= _PROMISING), key=_score, default=None)


def search_for_other_eye(pyramid: Pyramid, first: EyeCandidate) -> Iterator[EyeCandidate]:
    """Candidates of the same size as one eye of a face, and far enough from it."""
    for x, y in pyramid.places():
        if math.dist((x, y), first.iris[:2]) > _EYES_APART * first.iris.r and (
            other := search_near(pyramid, first.moved(x - first.iris.x, y - first.iris.y))
        ):
            yield other


def _at_every_scale(pyramid: Pyramid, first: EyeCandidate) -> list[EyeCandidate]:
    """A candidate and its rivals: a better one, a smaller eye in it, or a larger one round it."""
    view = pyramid.view(SHRINK, first.iris[:2])
    strong = list(view.centres())
    faint = [
        centre
        for centre in view.centres(_FAINT_VOTERS)
        if all(math.dist(centre, other) > SHRINK for other in strong)
    ]
    usual = [first, *view.rivals(strong + faint, first)]
    return _with_rivals(pyramid, usual, (_FINE, *_COARSE))


def _larger_eyes(pyramid: Pyramid, first: EyeCandidate) -> list[EyeCandidate]:
    """A candidate, and any eye of which it may be only the pupil."""
    found = _with_rivals(pyramid, [first], _COARSE)
    return [first, *(each for each in found if each.iris.r > _LARGER * first.iris.r)]


def _with_rivals(
    pyramid: Pyramid, known: list[EyeCandidate], levels: Iterable[int]
) -> list[EyeCandidate]:
    """The candidates of one place, and their rivals at other levels."""
    found, middle = known.copy(), max(known, key=_score).iris[:2]
    for shrink in levels:
        if min(pyramid.width, pyramid.height) >= shrink * _SMALLEST_VIEW:
            view = pyramid.view(shrink, middle)
            found += view.rivals(view.centres_for(known[0].iris), max(found, key=_score))
    return found
