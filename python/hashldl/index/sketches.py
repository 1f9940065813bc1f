"""Short sketches of vectors, which rule out most pairs before they are measured.

A sketch is a vector's projection on a few principal axes. Projecting never lengthens a distance,
so no close pair is lost.
"""

from typing import NamedTuple

import numpy as np

from hashldl import _core
from hashldl._base.matrices import row_slices
from hashldl._base.threads import for_each, one_blas_thread
from hashldl._base.types import Array
from hashldl.index.vector_input import coded_rows

_FEWEST_ROWS = 8192
_SAMPLE, _MOST_FEATURES = 1024, 1 << 14
_WIDTHS = (8, 16, 24, 32, 40, 48, 64, 80, 96, 128, 192, 256)
_CHUNK_VALUES = 1 << 18
# Covers the rounding of a sketch to float32, as a share of the longest vector.
_SLACK = 1e-6
_LONGEST = 1e4  # In typical lengths. Beyond it, that slack would let too much through.


def _principal_axes(X: Array, count: int) -> Array:
    """Return orthonormal columns along which the rows vary most, by subspace iteration."""
    axes = np.random.default_rng(0).standard_normal((X.shape[1], count))
    for _ in range(3):
        axes = np.linalg.qr(X.T @ (X @ axes))[0]
    scores = X @ axes
    return np.asarray(axes @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1])


def _nanoseconds_per_pair(points: Array, reach: float, n_features: int) -> float:
    """Estimate the cost of screening these points, and of measuring the pairs that pass."""
    squares = np.einsum("ij,ij->i", points, points)
    n_passing = np.count_nonzero(squares[:, None] + squares - 2 * points @ points.T <= reach**2)
    share = max(int(n_passing) - len(points), 0) / len(points) ** 2
    return 0.005 * (int(points.shape[1]) + 20) + share * (60 + 0.3 * n_features)


def _best_axes(sample: Array, reach: float) -> Array | None:
    """Return the axes that make a join cheapest, or None if the whole vectors do about as well."""
    n_features = sample.shape[1]
    widths = [width for width in _WIDTHS if 2 * width <= n_features]
    held_out, learning = sample[:_SAMPLE], sample[_SAMPLE:]
    axes = _principal_axes(learning, widths[-1])
    points = held_out @ axes
    cost, width = min((_nanoseconds_per_pair(points[:, :w], reach, n_features), w) for w in widths)
    gains = cost < 0.8 * _nanoseconds_per_pair(held_out, reach, n_features)
    return axes[:, :width] if gains else None


class _Projection(NamedTuple):
    centre: Array
    unit: float
    axes: Array
    reach: float  # In that unit.


def _projection(
    contents: _core.Contents, rows: Array, metric: str, radius: float
) -> _Projection | None:
    is_suited = 2 * _WIDTHS[0] <= contents.n_features <= _MOST_FEATURES
    if metric not in ("euclidean", "cosine") or len(rows) < _FEWEST_ROWS or not is_suited:
        return None
    chosen = np.random.default_rng(0).choice(rows, 4 * _SAMPLE, replace=False)
    sample = coded_rows(contents, chosen, metric).astype(np.float64)
    centre = sample.mean(axis=0)
    lengths = np.linalg.norm(sample - centre, axis=1)
    unit = float(np.median(lengths))
    # Cosine distance is half the squared distance between unit vectors.
    distance = (2 * radius + 1e-12) ** 0.5 if metric == "cosine" else float(radius)
    if not (lengths.max() < _LONGEST * unit and distance < 2 * unit):
        return None
    with one_blas_thread():
        axes = _best_axes((sample - centre) / unit, distance / unit)
    return None if axes is None else _Projection(centre, unit, axes, distance / unit)


def join_cost(contents: _core.Contents, rows: Array, metric: str, radius: float) -> float:
    """Return about what an exact join costs for each row, as a share of an exact search."""
    projection = _projection(contents, rows, metric, radius)
    width = projection.axes.shape[1] if projection else contents.n_features
    return float(width + 20) / (contents.n_features + 20) / 2


def sketch_rows(
    contents: _core.Contents, rows: Array, metric: str, radius: float, n_threads: int
) -> tuple[Array, float] | None:
    """Return sketches by row number, and how far apart those of a close pair can be.

    Only `rows` get one. The result is None where sketches would not save time.
    """
    if (projection := _projection(contents, rows, metric, radius)) is None:
        return None
    centre, unit, axes, reach = projection
    points = np.zeros((contents.n_rows, axes.shape[1]), np.float32)
    longest = []

    def project(part: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            X = (coded_rows(contents, rows[part], metric) - centre) / unit
            longest.append(np.einsum("ij,ij->i", X, X).max() ** 0.5)
            points[rows[part]] = X @ axes

    for_each(project, list(row_slices(len(rows), len(centre), _CHUNK_VALUES)), n_threads)
    if not np.max(longest) < _LONGEST:
        return None
    return points, reach * (1 + _SLACK) + _SLACK * max(longest)
