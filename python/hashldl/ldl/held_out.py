"""What held-out predictions settle after any model's fit: trust, recall and intervals."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from hashldl._base.matrices import as_floats
from hashldl._base.types import Array
from hashldl._rows.training_set import TrainingSet
from hashldl._rows.twins import most_values, row_keys
from hashldl._rows.votes import Pooled, squares, unexplained
from hashldl._saving.storage import Storable
from hashldl.ldl._pooling import TINY, cross_entropies, earned_share

_MIN_TRUSTED_ROWS = 8
_MAX_RECALLED_ROWS = 1 << 16
_GLANCED_ROWS, _GLANCED_COLUMNS = 512, 32
_MAX_SCORES = 2000
# Saved models rely on this: the least variance that an interval allows for.
_LEAST_VARIANCE = 1e-8


class HeldOut(NamedTuple):
    """Rows from a `Draw` with their weights, each predicted without itself or its group."""

    rows: Array
    weights: Array | None
    predictions: Array


# Takes the least number of rows wanted. A model may give fewer, if it held out no more.
HoldOut = Callable[[int], HeldOut]


def fit_trust(data: TrainingSet, predictions: Array) -> tuple[float, Array]:
    """Return how far to trust a model over the training mean, and its predictions so tempered.

    `predictions` are of all rows, each made without its fold.
    """
    D, folds, means = data.distributions, data.folds, np.empty_like(predictions)
    for fold in np.unique(folds):
        weights = (folds != fold) * (1 if data.weights is None else data.weights)
        means[folds == fold] = np.average(D, axis=0, weights=weights)
    trusts = np.linspace(0, 1, 11)
    # The floor keeps one label that the other folds lack from deciding everything.
    mixed = means + trusts[:, None, None] * (predictions - means) + 0.01 / D.shape[1]
    losses = cross_entropies(D, mixed)
    best = np.average(losses, axis=1, weights=data.weights).argmin()
    trust = trusts[best] * earned_share(losses[0] - losses[best], data.weights)
    trust *= len(data) >= _MIN_TRUSTED_ROWS
    return float(trust), means + trust * (predictions - means)


def _has_few_values(data: TrainingSet) -> bool:
    rows = np.arange(0, len(data), -(-len(data) // _GLANCED_ROWS))
    if data.is_sparse and data.shape[1] > _GLANCED_COLUMNS**2:
        return False
    X = as_floats(data.take(rows).features)[:, :: -(-data.shape[1] // _GLANCED_COLUMNS)]
    return data.shape[1] == 1 or most_values(X) <= max(16, len(rows) // 2)


def _keys(part: TrainingSet, n_threads: int) -> Array:
    return row_keys(part.features)


def recall_shares(pooled: Pooled, held_out: HeldOut | None, votes: Array) -> Array | None:
    """Return how far each distinct row's own rate should outweigh the model's prediction.

    That is for features with few values, where new rows repeat old ones. Otherwise return None.
    """
    data = pooled.data
    if votes.max() <= 1 or not _has_few_values(data):
        return None
    own = 1.0
    if held_out is not None:
        errors = squares(data.distributions[held_out.rows] - held_out.predictions)
        own = unexplained(errors, votes[held_out.rows], pooled.noise, held_out.weights)
    shares = np.minimum(own * votes / (own * votes + pooled.noise + TINY), votes / (votes + 0.5))
    return np.where(votes > 1, shares, 0) if own > 0 else None


class Recall(Storable):
    """The rates of the feature values that were seen often, by the sorted hashes of those."""

    def __init__(self, keys: Array, rates: Array, shares: Array) -> None:
        self.keys, self.rates, self.shares = keys, rates, shares

    @classmethod
    def of(cls, data: TrainingSet, shares: Array) -> Self:
        rows = np.argsort(-shares)[: min(np.count_nonzero(shares), _MAX_RECALLED_ROWS)]
        keys = data.gather(data.map(_keys, n_threads=1), rows)
        order = np.argsort(keys)
        return cls(keys[order], data.distributions[rows[order]], shares[rows[order]])

    def correct(self, X: Any, P: Array) -> None:
        keys = row_keys(X)
        places = np.searchsorted(self.keys, keys) % len(self.keys)
        shares = self.shares[places] * (self.keys[places] == keys)
        P += shares[:, None] * (self.rates[places] - P)


def _scales(P: Array) -> Array:
    return np.sqrt(np.abs(P * (1 - P)) + _LEAST_VARIANCE)


def for_given_rows(pooled: Pooled, rows: Array, P: Array, recalled: Array | None) -> Array:
    """Turn predictions for the twins of kept `rows` into what a new such row would be given."""
    if recalled is None or 10 * len(pooled.data) > len(pooled.kept):
        return P
    twins, own = pooled.twins.of_row[rows], pooled.shares[rows, None]
    others = pooled.data.distributions[twins] - own * pooled.distributions[rows]
    return P + recalled[twins, None] * (own < 1) * (others.clip(0) / (1 - own).clip(TINY) - P)


class Intervals(Storable):
    """Each label's sorted conformal scores, ``|d - p| / sqrt(p (1 - p))``, on held-out rows."""

    def __init__(self, scores: Array, n_units: int) -> None:
        self.scores, self.n_units = scores, n_units

    @classmethod
    def of(cls, pooled: Pooled, held_out: HeldOut, recalled: Array | None) -> Self:
        data, rows, P = pooled.data, held_out.rows, held_out.predictions
        n_units = len(rows) if data.groups is None else len(np.unique(data.groups[rows]))
        if pooled.twins.exist or data.weights is not None:
            # A new row is like the given ones, whatever their weights and however many are twins.
            chances, places = np.zeros(len(data)), np.zeros(len(data), int)
            chances[rows] = 1 if data.weights is None else held_out.weights / data.weights[rows]
            places[rows] = np.arange(len(rows))
            totals = chances[pooled.twins.of_row].cumsum()
            count = min(int(np.count_nonzero(chances[pooled.twins.of_row])), _MAX_SCORES)
            rows = np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1])
            P = for_given_rows(pooled, rows, P[places[pooled.twins.of_row[rows]]], recalled)
            n_units = count if data.groups is None else n_units
        scores = (np.abs(pooled.distributions[rows] - P) / _scales(P)).astype(np.float32)
        return cls(np.sort(scores, axis=0), n_units)

    def around(self, P: Array, coverage: float) -> tuple[Array, Array]:
        n_scores = len(self.scores)
        if coverage * (n_scores + 1) > n_scores:
            return np.zeros_like(P), np.ones_like(P)
        # The next row, or the next group, is one more among those that were held out.
        rank = math.ceil(coverage * (self.n_units + 1) / self.n_units * n_scores - TINY)
        # A score is rounded, and many rows may have that very score.
        reach = _scales(P) * self.scores[np.clip(rank, 1, n_scores) - 1] * (1 + 1e-6)
        return (P - reach).clip(0), (P + reach).clip(max=1)
