"""The components that the bits of a row in a cell stand for: how many, and in what order."""

import numpy as np

from hashldl import _core
from hashldl._base.types import Array
from hashldl._rows.nearest import lengths_of

# Longer codes leave fewer rows to measure, but take longer to scan and far longer to make.
_LEFT_VARIANCE, _ROWS_FOR_AXES = 0.08, 2048
_BITS, _BITS_FOR_MANY, _MANY_ROWS = (64, 256), (64, 384), 200_000


def count_bits(directions: Array, n_rows: int) -> int:
    """Return the length at which ideal codes would leave a set share of these rows' variance.

    Each principal axis takes bits until its error is down to one level that all share.
    """
    few = directions[:_ROWS_FOR_AXES]
    products = few.T @ few if few.shape[1] < len(few) else few @ few.T
    variances = np.linalg.eigvalsh(products).clip(1e-30)
    levels = variances.sum() * np.geomspace(_LEFT_VARIANCE / len(variances), 1, 200)[:, None]
    is_enough = np.minimum(variances, levels).sum(axis=1) <= _LEFT_VARIANCE * variances.sum()
    level = levels[max(0, is_enough.sum() - 1)]
    n_bits = np.log2(variances / level).clip(0).sum() / 2
    return int(
        np.clip(32 * np.ceil(n_bits / 32), *(_BITS if n_rows < _MANY_ROWS else _BITS_FOR_MANY))
    )


def in_even_runs(components: Array) -> Array:
    """The heaviest run of bits sets the tables' rounding, so heavy bits are dealt out evenly."""
    by_weight = np.argsort(-lengths_of(components), kind="stable")
    n_runs = -(-len(components) // _core.PAIR_BITS)
    order = np.concatenate([by_weight[run::n_runs] for run in range(n_runs)])
    return components[order].astype(np.float32)
