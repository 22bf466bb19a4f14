"""Finding the curve that a map of edge evidence bears out best, and small array helpers.

Evidence is laid out as rays by steps along each ray. Circles near the pole of a log-polar map,
and parabolas in an upright one, are the same few shapes slid along the rays. So one matrix product
scores every shape at every position: a Hough transform without the loop.

On arrays this small, a call costs more than its arithmetic. So vision works in place where it can,
and prefers `a.dot(b)` to `a @ b`, and OpenCV's sums and limits to numpy's, which cost more a call.
"""

from functools import cache

import cv2
import numpy as np

from irisd.vision.types import Flags, Floats, Grey


class CurveBank:
    """Shapes, each given as how many steps it departs from a flat line on each ray."""

    def __init__(self, departures: Floats, ray_weights: Floats) -> None:
        """`ray_weights` are for all shapes or for each. Rays of weight 0 cost nothing."""
        self._reach = int(np.ceil(np.abs(departures).max()))
        taps = np.arange(-self._reach, self._reach + 1)
        interpolation = np.maximum(1 - np.abs(departures[..., None] - taps), 0)
        weights = interpolation * (ray_weights / ray_weights.sum(-1, keepdims=True))[..., None]
        self._rays, self._taps = np.nonzero(weights.any(0))
        self._weights = np.ascontiguousarray(weights[:, self._rays, self._taps], np.float32)
        self._starts: dict[int, Floats] = {}  # of those taps in the padded evidence, by its width

    def score(self, evidence: Floats, start: int = 0, stop: int | None = None) -> Floats:
        """The mean evidence along each shape (rows) at each step from `start` to `stop`."""
        return self.score_runs(self.runs(evidence, start, stop), evidence.shape[1])

    def runs(self, evidence: Floats, start: int, stop: int | None) -> Floats:
        """Every run of that many steps in the evidence, as overlapping rows with nothing copied."""
        padded = cv2.copyMakeBorder(evidence, 0, 0, self._reach, self._reach, cv2.BORDER_CONSTANT)
        length, size = (stop or evidence.shape[1]) - start, padded.itemsize
        shape = (padded.size - start - length + 1, length)
        return np.ndarray(shape, np.float32, padded, start * size, (size, size))

    def score_runs(self, runs: Floats, steps: int) -> Floats:
        """`score`, from the runs of evidence that has `steps` on each ray."""
        if steps not in self._starts:
            self._starts[steps] = self._rays * (steps + 2 * self._reach) + self._taps
        return self._weights.dot(runs[self._starts[steps]])


class SideArcs:
    """Circles that are judged only left and right, where the lids seldom hide the limbus."""

    def __init__(self, offsets: Floats, angles: Floats, log_step: float) -> None:
        sides = [at_the_sides(angles) & (side * np.cos(angles) > 0) for side in (1, -1)]
        departures = circle_departures(offsets, angles, log_step)
        self._right, self._left = (CurveBank(departures, side) for side in sides)

    def score(self, evidence: Floats, start: int = 0) -> tuple[Floats, Floats]:
        """The sum of the two sides' scores, and the weaker side's."""
        runs, steps = self._right.runs(evidence, start, None), evidence.shape[1]
        right, left = self._right.score_runs(runs, steps), self._left.score_runs(runs, steps)
        return right + left, np.minimum(right, left)


def at_the_sides(angles: Floats) -> Flags:
    """Which rays lie from 27 degrees above the horizontal to 51 below: the upper lid hides more."""
    return (np.sin(angles) > -0.45) & (np.sin(angles) < 0.78)


def offset_grid(across: float, down: float, spacing: float) -> Floats:
    """Rows of (x, y) that fill an ellipse about the origin."""
    x, y = np.meshgrid(
        *(np.arange(-round(a / spacing), round(a / spacing) + 1) * spacing for a in (across, down))
    )
    inside = (x / across) ** 2 + (y / down) ** 2 <= 1.3
    return np.column_stack([x[inside], y[inside]]).astype(np.float32)


def circle_bank(offsets: Floats, angles: Floats, log_step: float, weights: Floats) -> CurveBank:
    """Circles on a log-polar map, their centres off the pole by `offsets` of their radius."""
    return CurveBank(circle_departures(offsets, angles, log_step), weights)


def circle_departures(offsets: Floats, angles: Floats, log_step: float) -> Floats:
    """By how many steps each off-centre circle (rows) lies beyond a centred one, on each ray."""
    along = offsets[:, :1] * np.cos(angles) + offsets[:, 1:] * np.sin(angles)
    return np.log(along + np.sqrt(1 - (offsets**2).sum(1, keepdims=True) + along**2)) / log_step


@cache
def square(side: int) -> Grey:
    return np.ones((side, side), np.uint8)


@cache
def along_ray(steps: int) -> Grey:
    return np.ones((1, steps), np.uint8)


@cache
def ray_angles(count: int) -> Floats:
    return np.linspace(0, 2 * np.pi, count, endpoint=False, dtype=np.float32)


def sample(image: Grey, x: Floats, y: Floats) -> Floats:
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def halve(image: Grey) -> Grey:
    """Half the size, less an odd row or column. OpenCV has a fast path for exactly this."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    even = image[: 2 * height, : 2 * width]
    return cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)


def without_glints(grey: Grey, size: int, height: float) -> Grey:
    """Fill in the spots under `size` pixels wide that stand `height` grey levels over their ground.

    Their halo goes with them. Fainter bright detail, such as a lid's margin, is left alone.
    """
    ground = cv2.morphologyEx(grey, cv2.MORPH_OPEN, square(size))
    spots = cv2.threshold(grey - ground, height, 1, cv2.THRESH_BINARY)[1]
    return cv2.copyTo(ground, cv2.dilate(spots, square(3)), grey.copy())


def clear_of_liner(slope: Floats, span: int, fall: float) -> Floats:
    """Near 0 just beyond a sharp darkening, where a rise is the far side of eye-liner or a lash.

    It is a half within `span` steps after a slope of minus `fall`, and 1 where nothing darkens.
    """
    steepest = at_most(cv2.erode(slope, along_ray(span), None, (span - 1, 0)), 0)
    steepest *= steepest
    steepest += fall**2
    return fall**2 / steepest


def at_most(values: Floats, limit: float) -> Floats:
    return cv2.threshold(values, limit, 0, cv2.THRESH_TRUNC)[1]


def positive_part(values: Floats) -> Floats:
    return cv2.threshold(values, 0, 0, cv2.THRESH_TOZERO)[1]


def count(flags: Flags) -> int:
    """As a plain int. With one of numpy's, the float32 arithmetic that follows becomes float64."""
    return int(np.count_nonzero(flags))


def column_maxima(values: Floats) -> Floats:
    return cv2.reduce(values, 0, cv2.REDUCE_MAX)[0]


def peak(scores: Floats) -> tuple[int, int]:
    return divmod(int(scores.argmax()), scores.shape[1])


def exact_peak(scores: Floats, row: int, column: int) -> tuple[float, float]:
    """The x and y of a peak, between pixels: where parabolas through it and its neighbours top."""

    def along(line: Floats, top: int) -> float:
        if not 0 < top < len(line) - 1:
            return top
        before, middle, after = line[top - 1 : top + 2].tolist()
        tilt, sag = after - before, 4 * middle - 2 * (before + after)
        return top + float(tilt / max(sag, abs(tilt) + 1e-6))

    return along(scores[row], column), along(scores[:, column], row)


def quantile(values: Floats, share: float) -> float:
    """A tenth of the cost of numpy's own, on arrays this small."""
    ordered = values.flatten()
    ordered.sort()
    return float(ordered.item(int(values.size * share)))


def filter_matrix(size: int, kernel: Floats) -> Floats:
    """`rows @ matrix` filters each row, which on small arrays is far quicker than OpenCV's call."""
    rows, taps = np.eye(size, dtype=np.float32), np.array([kernel], np.float32)
    return cv2.filter2D(rows, -1, taps, borderType=cv2.BORDER_REPLICATE)
