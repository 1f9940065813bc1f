"""Keeping a removed row from being worked out from what an index has learned."""

import numpy as np
import xxhash

from hashldl._base.types import Array

_BLUR = 0.03


def blurred(X: Array, spreads: Array | None = None) -> Array:
    """Return X with a little noise, in proportion to `spreads` or else to each column's.

    An exact mean and all rows but one would give that one away. The noise is drawn from the values
    themselves, so it is the same each time, but cannot be drawn again without them all.
    """
    X = X.astype(np.result_type(X, np.float32), copy=False)
    if spreads is None:
        few = X[:255].astype(np.float64)
        spreads = np.quantile(np.abs(few - np.median(few, axis=0)), 0.9, axis=0)
    sums = np.ascontiguousarray(X).sum(axis=0, dtype=np.float64)
    noise = np.random.default_rng(xxhash.xxh3_64_intdigest(sums.data)).random(X.shape, np.float32)
    noise -= 0.5
    return X + noise * (2 * _BLUR * spreads).astype(X.dtype)
