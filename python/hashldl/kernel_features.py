"""Gaussian-kernel features: each row's similarity to a fixed set of anchors."""

from collections.abc import Callable
from typing import Self

import numpy as np

from hashldl import _core
from hashldl._base.matrices import as_floats, row_slices
from hashldl._base.threads import for_each
from hashldl._base.types import Array
from hashldl._base.validation import check_finite, check_number
from hashldl._linalg.centring import Centring
from hashldl._rows.sampling import find_inliers
from hashldl._saving.storage import Storable

MAX_ANCHORS = 4096

# Coordinates are clipped here, in the kernel's units, so that their squares fit in float32.
_FARTHEST = 1e14
_CHUNK_VALUES = 1 << 19
_MIN_CHUNK_ROWS = 256
_ALL = slice(None)


def typical_points(rows: Array, column_weights: Array | None = None) -> tuple[Centring, Array]:
    """Drop the outliers among finite `rows`. Return a centring of the rest, and the rest under it.

    The centring keeps distances in proportion, after the columns are multiplied by any weights.
    """
    weighted = rows if column_weights is None else rows * column_weights
    inliers, reach = find_inliers(weighted, factor=4, quantile=0.9)
    points = np.array(rows if inliers.all() else rows[inliers], np.float64, order="C")
    first = points[0].copy()
    points -= first  # This leaves a constant column exactly 0, which its mean would not.
    offset = points.mean(axis=0)
    points -= offset
    weights = np.ones(rows.shape[1]) if column_weights is None else column_weights
    scale = np.ldexp(weights, -np.clip(np.frexp(reach)[1], -1000, 1000))
    points *= scale
    return Centring(first + offset, scale), points


def gaussian(squared_distances: Array, width: float, multiscale: bool = False) -> Array:
    """Return ``g = exp(-squared_distances / width)``, or with `multiscale` g + 0.3 g⁴ + 0.1 g¹⁶.

    The powers are Gaussians of a half and a quarter the radius. They follow local detail where
    rows are dense enough to show it, which makes the choice of width much less critical.
    """
    values = np.empty(squared_distances.shape, np.float32)
    _core.gaussian(squared_distances.reshape(1, -1), None, width, multiscale, values.reshape(1, -1))
    return values


class GaussianKernel(Storable):
    """Maps a row x to ``exp(-|(x - mean) * scale - anchor|² / width)`` for each anchor.

    The anchors, the width and all distances are in the kernel's own units, those of
    ``(x - mean) * scale``, where float32 is safe whatever the data's offset and units.

    The methods that read rows take the whole of X and a slice of it, so that an error can name the
    row. They return float32 and release the GIL: map them over `chunks` with `parallel_map`.
    """

    def __init__(self, mean: Array, scale: Array, anchors: Array, width: float) -> None:
        self.mean, self.scale, self.centring = mean, scale, Centring(mean, scale)
        self.anchors = np.ascontiguousarray(anchors, np.float32)
        self.width = check_number("width", width)
        if self.anchors.shape[1:] != mean.shape:
            raise ValueError("the anchors have the wrong shape")
        self._expander = self.centring.expander()
        squares = np.einsum("ij,ij->i", self.anchors, self.anchors)
        # Takes an expanded row to its squared distances, less its own squared norm.
        self.to_distances = np.vstack([-2 * self.anchors.T, squares])

    @classmethod
    def around(cls, rows: Array, column_weights: Array | None = None) -> Self:
        """Make finite `rows` the anchors. The width is the mean squared distance between them.

        Outliers set neither the units nor the width. Distances are measured after multiplying the
        columns by `column_weights`, if given.
        """
        (mean, scale), points = typical_points(rows, column_weights)
        with np.errstate(over="ignore"):
            anchors = ((rows - mean) * scale).clip(-_FARTHEST, _FARTHEST)
        width = 2 * np.vdot(points, points) / len(points)
        return cls(mean, scale, anchors, float(width) or 1.0)

    def with_width(self, width: float) -> Self:
        return type(self)(*self.centring, self.anchors, width)

    def chunks(self, n_rows: int) -> list[slice]:
        """Cut rows into slices that are long enough for BLAS and short enough for the cache."""
        return row_slices(n_rows, 1, max(_MIN_CHUNK_ROWS, _CHUNK_VALUES // max(self.anchors.shape)))

    def fill(self, out: Array, function: Callable[[slice], Array], n_threads: int) -> Array:
        """Set ``out[rows] = function(rows)`` for each chunk of rows, and return `out`."""

        def assign(rows: slice) -> None:
            out[rows] = function(rows)

        for_each(assign, self.chunks(len(out)), n_threads)
        return out

    def expand(self, X: Array, rows: slice | Array = _ALL) -> tuple[Array, Array]:
        """Return the rows in the kernel's units with a 1 appended, and their squared norms."""
        expanded = self._expander.expand32(as_floats(X[rows]), None)
        points = expanded[:, :-1]
        squares = np.einsum("ij,ij->i", points, points)
        if not squares.max(initial=0) < _FARTHEST**2:
            if not np.isfinite(X[rows]).all():
                check_finite(X)
            np.nan_to_num(points, copy=False).clip(-_FARTHEST, _FARTHEST, out=points)
            squares = np.einsum("ij,ij->i", points, points)
        return expanded, squares

    def squared_distances(self, X: Array, rows: slice | Array = _ALL) -> Array:
        """Return the squared distance from each of ``X[rows]`` to each anchor."""
        expanded, squares = self.expand(X, rows)
        distances = expanded @ self.to_distances
        distances += squares[:, None]
        return distances.clip(0, np.inf, out=distances)

    def values(self, X: Array, rows: slice | Array = _ALL) -> Array:
        """Return the kernel's value between each of ``X[rows]`` and each anchor."""
        return self.values_of_expanded(*self.expand(X, rows))

    def values_of_expanded(self, expanded: Array, squares: Array) -> Array:
        values = expanded @ self.to_distances
        _core.gaussian(values, squares, self.width, False, values)
        return values
