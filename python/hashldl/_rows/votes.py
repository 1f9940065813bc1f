"""Pooling the votes of twins, and weighing each distinct row by how much its votes tell.

A row's n votes weigh n / (1 + (n - 1) rho), as in a Dirichlet-multinomial. The correlation rho is
the share of a vote's variance that belongs to its row, and that the features do not explain.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hashldl._base.targets import Labels
from hashldl._base.types import Array
from hashldl._rows.training_set import TrainingSet, effective_share
from hashldl._rows.twins import Twins, find_keys, join_groups

# Weights that leave this share of the effective rows change nothing worth their cost.
_EVEN_SHARE = 0.99
_ROUNDING = 1e-12

# Takes weighted rows. Returns the numbers of some, and their squared errors when held out.
Pilot = Callable[[TrainingSet], tuple[Array, Array]]


class Pooled(NamedTuple):
    """`data` has the distinct rows. They stand for the given rows that were `kept`."""

    data: TrainingSet
    kept: Array
    left_out: Array
    twins: Twins
    # For each kept row: its own distribution, and its share of the votes of its twins.
    distributions: Array
    shares: Array
    # Each distinct row's votes, counting twins with whole weights as that many rows.
    frequencies: Array
    # The variance of a vote about its row's distribution, and rho.
    noise: float
    correlation: float
    # What the given weights and the votes' worths were divided by, for a mean of 1.
    units: tuple[float, float]


def worth(votes: Array, correlation: float) -> Array:
    return votes / (1 + (votes - 1) * correlation)


def squares(values: Array) -> Array:
    return np.einsum("ij,ij->i", values, values)


def errors_of_mean(data: TrainingSet) -> tuple[Array, Array]:
    """The pilot that reads no features."""
    return np.arange(len(data)), squares(data.distributions - data.label_mean)


def unexplained(errors: Array, votes: Array, noise: float, weights: Array | None) -> float:
    """Return the part of the squared errors that is not the votes' own noise."""
    return max(0.0, float(np.average(errors - noise / votes, weights=weights)))


def _correlation(data: TrainingSet, votes: Array, noise: float, pilot: Pilot) -> float:
    if noise <= _ROUNDING:
        return 1.0
    correlation = 0.1
    # The mean's errors hold the signal too, so they give only a start for the pilot.
    for each in (errors_of_mean, pilot):
        weights = worth(votes, correlation)
        trial = data.labelled(data.distributions, weights / weights.mean(), data.groups)
        rows, errors = each(trial)
        precisions = np.square(weights[rows])
        # Its own standard error is added, so that a few huge totals cannot take all the weight.
        doubt = np.sqrt(np.square(precisions * (errors - noise / votes[rows])).sum())
        own = unexplained(errors, votes[rows], noise, precisions) + doubt / precisions.sum()
        correlation = own / (own + noise)
        if effective_share(worth(votes, correlation / 10)) >= _EVEN_SHARE:
            break
    return correlation


def _usable_rows(labels: Labels, weights: Array | None) -> Array:
    usable = np.ones(len(labels.distributions), bool)
    for amounts in (labels.votes, weights):
        if amounts is not None:
            usable &= amounts > 0
    if not usable.any():
        raise ValueError("no row has both a vote and a weight above zero")
    return usable


def _count_votes(D: Array, votes: Array, twins: Twins) -> Array:
    """Add up the votes of twins, unless the twins are copies of one row of counts."""
    totals = np.bincount(twins.of_row, votes)
    are_copies = votes.max() > 1 and twins.are_copies(D)
    return totals / np.bincount(twins.of_row) if are_copies else totals


def _pooled_groups(groups: Array | None, twins: Twins) -> Array | None:
    if groups is None:
        return None
    joined = join_groups(groups, twins) if twins.exist else None
    pooled = (groups if joined is None else joined)[twins.first_rows]
    numbers = np.unique(pooled, return_inverse=True)[1]
    return numbers if numbers.any() else None


def pool_votes(
    given: TrainingSet, labels: Labels, *, joins_twins: bool, pilot: Pilot = errors_of_mean
) -> Pooled:
    """Leave out the rows without votes or weight, and weigh the rest. `given` has no labels."""
    usable, D = _usable_rows(labels, given.weights), labels.distributions
    kept = np.flatnonzero(usable)
    if len(kept) < len(given):
        D = D[kept]
    ones = np.broadcast_to(1.0, len(kept))
    row_votes = ones if labels.votes is None else labels.votes[kept]
    importance = ones if given.weights is None else given.weights[kept]
    keys = find_keys(given) if joins_twins else None
    numbers = np.arange(len(kept))
    twins = Twins(numbers, numbers) if keys is None else Twins.by_key(keys[kept])
    groups = _pooled_groups(None if given.groups is None else given.groups[kept], twins)

    pooled, votes, shares = D, row_votes, ones
    if twins.exist:
        masses = np.bincount(twins.of_row, importance * row_votes)
        shares = importance * row_votes / masses[twins.of_row]
        pooled, votes = twins.sums(D, shares), _count_votes(D, row_votes, twins)
        importance = masses / np.bincount(twins.of_row, row_votes)
    data = given
    if len(pooled) < len(given):
        given.check_finite()  # While an error can still name the row as it was given.
        data = given.select(kept[twins.first_rows])
    data = data.labelled(pooled, None, groups)

    noise, correlation, worths = 0.0, 1.0, np.ones(1)
    if (several := votes > 1).any():
        # A counted vote is a one-hot row. A row of shares is itself one vote.
        lengths = 1 if labels.votes is not None else np.bincount(twins.of_row, shares * squares(D))
        spreads, n = (lengths - squares(pooled))[several], votes[several]
        noise = max(0.0, float(spreads.sum() / (1 - 1 / n).sum()))
        if effective_share(votes) < _EVEN_SHARE:
            correlation = _correlation(data, votes, noise, pilot)
        worths = worth(votes, correlation)
    units = float(importance.mean()), float(worths.mean())
    weights = importance * worths if effective_share(worths) < _EVEN_SHARE else importance
    if weights.min() < weights.max():
        data = data.labelled(pooled, weights / weights.mean(), groups)
    frequencies = votes
    if twins.exist and given.weights is not None and not (given.weights % 1).any():
        frequencies = masses
    left_out = np.flatnonzero(~usable)
    return Pooled(data, kept, left_out, twins, D, shares, frequencies, noise, correlation, units)
