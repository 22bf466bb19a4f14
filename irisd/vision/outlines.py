"""Closed curves as an ellipse and a few harmonics, and fitting them to an edge.

These are the Fourier-series active contours of Daugman's "New Methods in Iris Recognition".
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from irisd.vision.curves import quantile, ray_angles
from irisd.vision.types import Boundary, Floats, Squeeze

_PARABOLA = np.array([[0, 1, 0], [-1, 0, 1], [-2, 4, -2]], np.float32)  # top, tilt and sag
_FAIR_WEIGHT = 0.3  # of the heaviest ray's; lighter ones say nothing of how strong the edge is
# Shares of the radius at which a point counts half: lax at first, so that the fit can move far.
_ELLIPSE_TOLERANCES = (0.3, 0.15, 0.08, 0.04, 0.03)
# In points, for each term of the conic: settles the shape as round where too few points show.
_ELLIPSE_PRIOR = np.diag(np.array([0.1, 0.1, 1e-3, 1e-3, 1e-3], np.float32))


class Bending(NamedTuple):
    """How freely a curve follows an edge. Lengths are in steps along a ray."""

    stiffness: Floats  # a diagonal matrix: for the radius, the centre, and each further harmonic
    window: float  # an edge this far from the curve counts half when each ray picks its edge
    tolerance: float  # a ray this far from the curve counts half in the fit


@cache
def harmonic_basis(rays: int, terms: int = 9) -> Floats:
    """Rows of 1, cos a, sin a, cos 2a, sin 2a... on evenly spaced rays."""
    angles = ray_angles(rays)
    waves = [wave(order * angles) for order in range(1, 5) for wave in (np.cos, np.sin)]
    return np.array([np.ones_like(angles), *waves][:terms])


def ray_directions(squeeze: Squeeze, rays: int) -> Floats:
    """Rows of x and y: evenly spaced unit rays of the eye, as the camera sees them."""
    directions = harmonic_basis(rays)[1:3]
    if not any(squeeze):
        return directions
    plus, cross = squeeze
    return np.array([[1 + plus, cross], [cross, 1 - plus]], np.float32) @ directions


def outline(boundary: Boundary, points: int) -> Floats:
    """Rows of x and y, of points on a boundary that are evenly spaced round the eye."""
    terms = np.array([boundary.x, boundary.y, boundary.r, *boundary.harmonics], np.float32)
    return terms.dot(_outline_basis(boundary.squeeze, points)[: len(terms)]).reshape(2, points)


@lru_cache(maxsize=8)
def _outline_basis(squeeze: Squeeze, points: int) -> Floats:
    """What a boundary's x, y, radius and harmonics (rows) each add to its flattened outline."""
    waves = np.delete(harmonic_basis(points), (1, 2), axis=0)
    radial = (waves[:, None] * ray_directions(squeeze, points)).reshape(len(waves), -1)
    return np.concatenate([np.eye(2, dtype=np.float32).repeat(points, axis=1), radial])


def boundary_through(pole: Boundary, radii: Floats, terms: int) -> Boundary:
    """The closed curve at `radii` along the rays of `pole`, described from its own centre."""
    basis, scale = harmonic_basis(len(radii), terms), 2 / len(radii)
    _, right, down, *_ = (scale * basis.dot(radii)).tolist()
    from_centre = np.hypot(radii * basis[1] - right, radii * basis[2] - down)
    twice_radius, _, _, *harmonics = (scale * basis.dot(from_centre)).tolist()
    plus, cross = pole.squeeze
    x, y = pole.x + (1 + plus) * right + cross * down, pole.y + cross * right + (1 - plus) * down
    return Boundary(x, y, twice_radius / 2, tuple(harmonics), pole.squeeze)


def follow_edge(
    evidence: Floats, start: Floats, ray_weights: Floats, bending: Bending, pull: Floats | int = 0
) -> tuple[Floats, float]:
    """Bend the curve `start`, a step on each ray, to the nearest edge by weighted least squares.

    Also gives the support: the share of the rays that have an edge on the bent curve.
    """
    rays, steps = evidence.shape
    basis = harmonic_basis(rays, len(bending.stiffness))
    distances = _inner_steps(steps) - start[:, None]
    distances *= distances
    distances += bending.window**2
    before_best = (evidence[:, 1:-1] / distances).argmax(1)
    # A parabola through three steps places the edge between them.
    parabolas = _PARABOLA.dot(evidence.take(before_best + _row_starts(rays, steps)))
    top, tilt, sag = parabolas[0], parabolas[1], parabolas[2]
    departure = tilt / np.maximum(sag, np.abs(tilt) + 1e-6)
    departure += _inner_steps(steps).take(before_best) - start

    heaviest = ray_weights.item(ray_weights.argmax())
    usual = quantile(top[ray_weights >= _FAIR_WEIGHT * heaviest], 0.5) + 1e-6
    slack = bending.tolerance**2
    trust = ray_weights * np.square(np.minimum(top, usual)) * (slack / usual**2)
    weighted = basis * (trust / (slack + np.square(departure)))
    normal, target = weighted.dot(basis.T) + bending.stiffness, weighted.dot(departure) + pull
    bend = cv2.solve(normal, target[:, None], None, cv2.DECOMP_CHOLESKY)[1].ravel().dot(basis)
    on_curve = cv2.sumElems(trust / (slack + np.square(departure - bend)))[0]
    return start + bend, on_curve / cv2.sumElems(ray_weights)[0]


def fit_ellipse(near: Boundary, x: Floats, y: Floats, weights: Floats) -> Boundary | None:
    """The ellipse through most of the points, by iteratively reweighted least squares."""
    x, y = (x - near.x) / near.r, (y - near.y) / near.r
    # The conic is x² + y² = a (x² - y²) + 2 b x y + 2 c x + 2 d y + e.
    xx, yy = x * x, y * y
    terms, squares = np.array([xx - yy, 2 * x * y, x + x, y + y, np.ones_like(x)]), xx + yy
    twice_error = 2 * np.sqrt(squares) - 2
    for tolerance in _ELLIPSE_TOLERANCES:
        weighted = terms * (weights / (1 + np.square(twice_error / (2 * tolerance))))
        normal, target = weighted.dot(terms.T) + _ELLIPSE_PRIOR, weighted.dot(squares)
        conic = cv2.solve(normal, target[:, None])[1].ravel()
        twice_error = squares - conic.dot(terms)
    a, b, c, d, e = conic.tolist()
    if (determinant := 1 - a * a - b * b) < 0.3:  # far flatter than any eye that shows its pupil
        return None
    right, down = ((1 + a) * c + b * d) / determinant, (b * c + (1 - a) * d) / determinant
    if (level := e + c * right + d * down) <= 0:
        return None
    half = 1 / (1 + math.sqrt(determinant))
    radius = math.sqrt(level / half / determinant / 2)
    centre = near.x + right * near.r, near.y + down * near.r
    return Boundary(*centre, radius * near.r, (), Squeeze(a * half, b * half))


@cache
def _inner_steps(steps: int) -> Floats:
    return np.arange(1, steps - 1, dtype=np.float32)


@cache
def _row_starts(rays: int, steps: int) -> Floats:
    """Flat indices that pick three steps in a row on each ray."""
    return np.arange(rays) * steps + np.arange(3)[:, None]
