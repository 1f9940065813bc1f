"""Learning the centres of an index's cells, and of their districts, by k-means."""

from typing import NamedTuple, Self

import numpy as np

from hashldl._base.types import Array
from hashldl._linalg.centring import Centring
from hashldl._rows.nearest import lengths_of, nearest_rows
from hashldl.index.blurring import blurred
from hashldl.index.clustering import Clustering, Districts, in_frame

# The share of the training rows that each round reads, and the fewest worth leaving any out for.
_ROUNDS, _FEWEST_ROWS_PER_ROUND = (0.25, 0.25, 0.5, 0.5, 1, 1), 16_384
_TRAINING_ROWS_PER_CELL, _TRAINING_ROWS_PER_ROOT, _MOST_TRAINING_SHARE = 64, 500, 0.5
_FEWEST_ROWS_PER_CELL = 64  # On average. Fewer would not repay a visit.
_FEWEST_MEMBERS = 3  # A centre of fewer training rows would give them away.
# A cell this many times its own size from the origin is remote: see `cpp/index/centres.hpp`.
_REMOTE = 3
_MAX_STRETCH = 100
_SEEDS_FOR_GAPS = 2048
_ROWS_FOR_DISTRICTS, _CELLS_PER_DISTRICT, _HOME_DISTRICTS = 200_000, 32, 32


class Plan(NamedTuple):
    """How many cells to learn, and from how many rows."""

    n_cells: int
    n_training_rows: int
    has_districts: bool

    @classmethod
    def for_rows(cls, n_rows: int, n_features: int, by_product: bool) -> Self:
        """Balance the time to rank the cells against the time to scan a few dozen.

        Districts make ranking cheap, but the largest products need not lie in the nearest ones.
        Wide rows have long codes, which are slow to scan.
        """
        has_districts = n_rows >= _ROWS_FOR_DISTRICTS and not by_product
        root = np.sqrt(n_rows)
        balanced = root * (np.clip(n_features / 16, 8, 16) if has_districts else 3.6)
        n_cells = max(1, int(min(balanced, n_rows / _FEWEST_ROWS_PER_CELL)))
        n_training_rows = min(_TRAINING_ROWS_PER_CELL * n_cells, _TRAINING_ROWS_PER_ROOT * root)
        if has_districts:
            n_training_rows = min(n_training_rows, _MOST_TRAINING_SHARE * n_rows)
        return cls(n_cells, int(n_training_rows), has_districts)


def _find_frame(X: Array) -> Centring:
    """Return coordinates in which a typical row is about 1 from the origin."""
    few = X[:255].astype(np.float64)
    origin = blurred(np.vstack([np.median(few, axis=0), few]))[0]
    reach = np.median(np.abs(few - origin).max(axis=1))
    return Centring(origin, np.full(len(origin), np.ldexp(1.0, -np.frexp(reach)[1])))


def _arranged(frame: Centring, centres: Array, spreads: Array, widths: Array) -> Clustering:
    """A centre is stretched to the length of its rows, which lie `spreads` from it. New rows will
    lie about `widths` from it."""
    lengths = lengths_of(centres).clip(1e-30)
    is_near = lengths <= _REMOTE * widths
    stretches = np.hypot(1, spreads / lengths)[is_near].clip(1, _MAX_STRETCH)
    order = (~is_near).argsort(kind="stable")
    return Clustering(frame, centres[order], stretches.astype(np.float32))


def _means(clustering: Clustering, X: Array, n_threads: int) -> tuple[Array, Array, Array]:
    """Return the mean, spread and number of each cell's rows."""
    cells, squares, means = clustering.native.gather(X, n_threads)
    sizes = np.bincount(cells, minlength=len(means))
    means /= sizes.clip(1).astype(np.float32)[:, None]
    variances = np.bincount(cells, squares, len(means)) / sizes.clip(1)
    variances -= lengths_of(means - clustering.stretched) ** 2
    return means, np.sqrt(variances.clip(0)), sizes


def _tour(points: Array) -> Array:
    """Order points by halving them again and again, across their widest direction."""
    if len(points) <= 4:
        return np.arange(len(points))
    centred = points - points.mean(axis=0, dtype=np.float64)
    places = np.einsum("ij,j", centred, centred[0])
    for _ in range(4):
        direction = np.einsum("i,ij", places / np.abs(places).max().clip(1e-300), centred)
        places = np.einsum("ij,j", centred, direction)
    halves = np.array_split(places.argsort(kind="stable"), 2)
    return np.concatenate([half[_tour(points[half])] for half in halves])


def _reordered(clustering: Clustering, order: Array, districts: Districts | None) -> Clustering:
    """The near centres must stay first."""
    stretches = clustering.stretches[order[order < len(clustering.stretches)]]
    return Clustering(clustering.frame, clustering.centres[order], stretches, districts)


def _in_districts(cells: Clustering, n_threads: int) -> Clustering:
    numbers = np.arange(len(cells.centres))
    plan = Plan(len(numbers) // _CELLS_PER_DISTRICT, len(numbers), has_districts=False)
    if plan.n_cells < 2 * _HOME_DISTRICTS:
        return cells
    # The first rows are the seeds, and these are spread over any earlier districts.
    rows = cells.stretched[np.argsort(numbers % _CELLS_PER_DISTRICT, kind="stable")]
    as_is = Centring(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
    coarse = _k_means(as_is, rows, plan, n_threads)
    near, remote = np.split(coarse.centres, [len(coarse.stretches)])
    coarse = _reordered(coarse, np.append(_tour(near), len(near) + _tour(remote)), None)

    used, homes = np.unique(coarse.place(cells.stretched, 1, n_threads)[0][:, 0], False, True)
    if len(used) <= _HOME_DISTRICTS:
        return cells
    coarse, is_remote = _reordered(coarse, used, None), numbers >= len(cells.stretches)
    sizes = np.bincount(2 * homes + is_remote, minlength=2 * len(used)).astype(np.uint32)
    districts = Districts(coarse.centres, coarse.stretches, sizes.reshape(-1, 2), _HOME_DISTRICTS)
    return _reordered(cells, np.lexsort([homes, is_remote]), districts)


def _k_means(frame: Centring, X: Array, plan: Plan, n_threads: int) -> Clustering:
    def clustering() -> Clustering:
        cells = _arranged(frame, centres, spreads, widths)
        return _in_districts(cells, n_threads) if plan.has_districts else cells

    centres = in_frame(frame, X[: max(1, min(plan.n_cells, len(X) // (2 * _FEWEST_MEMBERS)))])
    nearest = nearest_rows(centres[:_SEEDS_FOR_GAPS], centres, 2, "euclidean", n_threads)
    spreads, widths = np.zeros(len(centres)), nearest.distances[:, -1] / np.sqrt(2)
    for share in _ROUNDS:
        n_rows = max(int(share * len(X)), _FEWEST_ROWS_PER_ROUND)
        centres, spreads, sizes = _means(clustering(), X[:n_rows], n_threads)
        kept = sizes >= min(_FEWEST_MEMBERS if share == 1 else 1, sizes.max())
        centres, spreads, sizes = centres[kept], spreads[kept], sizes[kept]
        widths = np.where(sizes < _FEWEST_MEMBERS, np.median(spreads), spreads)
    centres = blurred(centres, spreads[:, None] / np.sqrt(X.shape[1]))
    return clustering()


def learn_centres(X: Array, plan: Plan, n_threads: int) -> Clustering:
    """Learn from distinct, shuffled rows."""
    return _k_means(_find_frame(X), X[: plan.n_training_rows], plan, n_threads)
