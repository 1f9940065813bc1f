"""Training on a bounded sample of the rows."""

import numpy as np

from hashldl._base.types import Array
from hashldl._base.validation import check_finite, check_integer
from hashldl._rows.parts import Spread


def sample_rows(X: Array, count: int, random: np.random.Generator) -> Array:
    """Return `count` random rows in their order in X, or X itself if it has no more."""
    if len(X) <= count:
        return X
    return X[np.sort(random.choice(len(X), count, replace=False, shuffle=False))]


def training_rows(X: Array, max_samples: int | None, random: np.random.Generator) -> Array:
    """Return the rows to train on. If some are left out, all are first checked for NaN."""
    if max_samples is None or len(X) <= check_integer("max_samples", max_samples):
        return np.asarray(X) if isinstance(X, Spread) else X
    check_finite(X)
    return sample_rows(X, max_samples, random)


def finite_sample(X: Array, count: int, random: np.random.Generator) -> Array:
    """Like `sample_rows`, but NaN or infinity in the sample raises, naming the row of X."""
    sample = sample_rows(X, count, random)
    if not np.isfinite(sample).all():
        check_finite(X)
    return sample
