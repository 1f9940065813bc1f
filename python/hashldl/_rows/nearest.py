"""Exact search among plain vectors, of any type, layout and units."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hashldl import _core
from hashldl._base.matrices import as_floats, float_chunks, is_readable
from hashldl._base.types import Array

# Values within 2 to this power of 1 have squares that float64 holds with room to spare.
_SAFE_EXPONENT = 256


class Nearest(NamedTuple):
    """Each query's nearest rows. Unless `finite`, some distance was NaN or too large to hold."""

    distances: Array
    rows: Array
    finite: bool


def lengths_of(X: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", X, X, dtype=np.float64, casting="unsafe"))


def _unsafe_exponent(X: Array) -> int:
    """Return the power of two near X's typical values if their squares are at risk, or else 0."""
    if X.dtype.kind != "f" or X.dtype.itemsize < 8:
        return 0
    sizes = np.abs(X[:: max(1, len(X) // 15)]).max(axis=1)
    sizes = np.sort(sizes[sizes > 0])
    exponent = int(np.frexp(sizes[len(sizes) // 2])[1]) if len(sizes) else 0
    return exponent if abs(exponent) > _SAFE_EXPONENT else 0


def _parts(X: Array, exponent: int) -> Iterator[tuple[slice, Array]]:
    if len(X) == 0 or (is_readable(X) and not exponent):
        yield slice(0, len(X)), as_floats(X)
        return
    for rows, chunk in float_chunks(X):
        with np.errstate(over="ignore"):
            scaled = np.ldexp(chunk, -exponent, dtype=np.float64) if exponent else chunk
        yield rows, scaled


def _merged(earlier: Nearest | None, later: Nearest, k: int) -> Nearest:
    """Return the nearest k of what two runs of rows gave."""
    if earlier is None:
        return later
    distances = np.hstack([earlier.distances, later.distances])
    order = distances.argsort(kind="stable")[:, :k]
    return Nearest(
        np.take_along_axis(distances, order, 1),
        np.take_along_axis(np.hstack([earlier.rows, later.rows]), order, 1),
        earlier.finite and later.finite,
    )


def _search(base: Array, exponent: int, Q: Array, k: int, metric: str, n_threads: int) -> Nearest:
    if metric == "cosine":
        lengths = lengths_of(Q)[:, None]
        # A length that overflows would otherwise leave a query of zeros.
        Q = Q / np.where(lengths < np.inf, lengths.clip(1e-300), np.nan)
    best = None
    for part, rows in _parts(base, exponent):
        found = Nearest(*_core.nearest_rows(rows, Q, metric, k, n_threads))
        if part.start:
            found.rows[:] += part.start
        best = _merged(best, found, k)
    assert best
    return best


def nearest_rows(base: Array, queries: Array, k: int, metric: str, n_threads: int) -> Nearest:
    """Find each query's k nearest rows, ties in row order. k is from 1 to the number of rows."""
    exponent = _unsafe_exponent(base)
    # Only a Euclidean query has to share the base's units.
    own_exponent = exponent if metric == "euclidean" else _unsafe_exponent(queries)
    parts = [
        _search(base, exponent, Q, k, metric, n_threads) for _, Q in _parts(queries, own_exponent)
    ]
    nearest = parts[0]
    if len(parts) > 1:
        distances, rows, finite = zip(*parts, strict=True)
        nearest = Nearest(np.vstack(distances), np.vstack(rows), all(finite))
    if power := {"euclidean": exponent, "inner_product": exponent + own_exponent}.get(metric):
        with np.errstate(over="ignore"):
            np.ldexp(nearest.distances, power, out=nearest.distances)
    return nearest
