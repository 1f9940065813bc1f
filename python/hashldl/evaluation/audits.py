"""Finding the rows whose labels look wrong."""

from typing import Any, NamedTuple

import numpy as np

from hashldl._base.progress import track
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_integer
from hashldl.evaluation.folds import LabelledRows
from hashldl.evaluation.methods import method
from hashldl.metrics import kl_divergence


class Audit(NamedTuple):
    """What `audit` returns.

    Attributes
    ----------
    rows : array of int
        The rows' numbers, from the most suspect on. Those without votes or weight are missing.
    scores : array of shape (n_rows,)
        Each row's KL divergence from its prediction, or NaN if it was left out.
    predictions : array of shape (n_rows, n_labels)
        Each made without the row, its twins and its group. NaN for a row that was left out.
    label_names : list of str, or None
    """

    rows: Array
    scores: Array
    predictions: Array
    label_names: list[str] | None


def _cross_predict(
    model: Any, data: LabelledRows, n_folds: int, seed: int | None, verbose: bool
) -> Array:
    from sklearn.base import clone

    P = np.zeros_like(data.labels.distributions)
    for train, test in track(data.splits(n_folds, seed), "Cross-validating", verbose):
        y, keywords = data.fit_arguments(model, train)
        try:
            fitted = clone(model).fit(data.features(train), y, **keywords)
            P[test] = fitted.predict(data.features(test))
        except ValueError:
            data.name_faulty_row()
            raise
    return P[data.kept]


def _surprises(D: Array, P: Array, votes: Array | None) -> Array:
    """Return each row's KL divergence, less what the luck of so few votes explains."""
    divergences = kl_divergence(D, P, per_row=True)
    if votes is None or votes.min() == votes.max():
        return divergences
    # On average, a row's divergence is the model's error plus a constant over its votes.
    slope, error = np.polyfit(1 / votes, divergences, 1)
    expected = max(error, 0.01 * divergences.mean()) + max(slope, 0) / votes
    return divergences * expected.mean() / expected if expected.any() else divergences


def audit(
    model: Any,
    X: MatrixLike,
    y: MatrixLike,
    sample_weight: MatrixLike = None,
    groups: MatrixLike = None,
    *,
    n_folds: int = 10,
    random_state: int | None = 0,
    verbose: bool = False,
) -> Audit:
    """Rank the rows by how little their labels agree with a prediction made without them.

    Parameters
    ----------
    model : an estimator, a pipeline, or a name in `METHODS`
        It is not changed, and need not be fitted. `TwoStepLDL` holds out every row in a single fit.
        Anything else is cross-validated, as is any model on features with few distinct values.
    X, y, sample_weight, groups
        As for `fit`. Where rows have unequal numbers of votes, a score is scaled by the divergence
        that is usual for so many, since a few votes disagree by luck.
    n_folds, random_state
        For cross-validation. `random_state` also seeds a model that is given by name.
    verbose : bool
        Show progress on standard error.

    Examples
    --------
    >>> from hashldl import datasets
    >>> X, D = datasets.load("digits")
    >>> D[5] = D[0]
    >>> 5 in audit("two-step", X, D).rows[:3]
    True
    """
    n_folds = check_integer("n_folds", n_folds, 2)
    model = method(model, random_state=random_state) if isinstance(model, str) else model
    data, P = LabelledRows(X, y, groups, sample_weight), None
    if getattr(model, "holds_out_every_row", False) and not data.repeat_by_chance:
        P = model.held_out_predictions(X, y, sample_weight, groups)
    if P is None:
        P = _cross_predict(model, data, n_folds, random_state, verbose)
    D, votes, names, _ = data.labels
    scores, predictions = np.full(len(D), np.nan), np.full(D.shape, np.nan)
    scores[data.kept] = _surprises(D[data.kept], P, None if votes is None else votes[data.kept])
    predictions[data.kept] = P
    return Audit(
        data.kept[np.argsort(-scores[data.kept], kind="stable")], scores, predictions, names
    )
