"""Distances and similarities between true and predicted label distributions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from hashldl._base import targets
from hashldl._base.matrices import row_slices
from hashldl._base.targets import Labels, check_weights, in_order, read_labels
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_choice, check_distributions

_EPSILON = np.finfo(np.float64).eps
_TINY = np.finfo(np.float64).smallest_subnormal
_CACHED_VALUES = 1 << 14
# SciPy's tau takes one row a call, which is the slower way until there are this many labels.
_MAX_LABELS_TO_PAIR = 300

# Takes truth and prediction with one column for each instance, and returns a value for each.
Formula = Callable[[Array, Array], Array]

METRICS: dict[str, Metric] = {}
PAPER_METRICS = ("chebyshev", "clark", "canberra", "kl_divergence", "cosine", "intersection")


class Metric:
    """Call with ``(truth, prediction)``, and any of the keywords of `evaluate`."""

    def __init__(self, formula: Formula, greater_is_better: bool) -> None:
        self.formula = formula
        self.greater_is_better = greater_is_better
        self.__name__ = formula.__name__
        self.__doc__ = f"{formula.__doc__}\n\n{Metric.__doc__}"
        METRICS[self.__name__] = self

    def __call__(
        self,
        truth: MatrixLike,
        prediction: MatrixLike,
        *,
        per_row: bool = False,
        sample_weight: MatrixLike = None,
        label_names: Sequence[str] | Array | None = None,
    ) -> Any:
        name = self.__name__
        return evaluate(
            truth,
            prediction,
            [name],
            per_row=per_row,
            sample_weight=sample_weight,
            label_names=label_names,
        )[name]

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<metric {self.__name__}>"


def _distance(formula: Formula) -> Metric:
    return Metric(formula, greater_is_better=False)


def _similarity(formula: Formula) -> Metric:
    return Metric(formula, greater_is_better=True)


def _column_dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


def _relative_difference(d: Array, p: Array) -> Array:
    d, p = np.maximum(d, _EPSILON), np.maximum(p, _EPSILON)
    return (d - p) / (d + p)


@_distance
def chebyshev(d: Array, p: Array) -> Array:
    """The largest error in any label: max |d - p|."""
    return np.abs(d - p).max(axis=0)


@_distance
def clark(d: Array, p: Array) -> Array:
    """sqrt(sum(((d - p) / (d + p))²)), with d and p at least float64's epsilon, as in PyLDL."""
    relative = _relative_difference(d, p)
    return np.sqrt(_column_dots(relative, relative))


@_distance
def canberra(d: Array, p: Array) -> Array:
    """sum(|d - p| / (d + p)), with d and p at least float64's epsilon, as in PyLDL."""
    return np.abs(_relative_difference(d, p)).sum(axis=0)


@_distance
def kl_divergence(d: Array, p: Array) -> Array:
    """sum(d ln(d / p)), with p raised to float64's epsilon where it is smaller, as in PyLDL."""
    return _column_dots(d, np.log(np.maximum(d, _EPSILON) / np.maximum(p, _EPSILON)))


@_similarity
def cosine(d: Array, p: Array) -> Array:
    """The cosine of the angle between d and p."""
    return _column_dots(d, p) / np.sqrt(_column_dots(d, d) * _column_dots(p, p))


@_similarity
def intersection(d: Array, p: Array) -> Array:
    """The mass that d and p share: sum(min(d, p))."""
    return np.minimum(d, p).sum(axis=0)


@_distance
def euclidean(d: Array, p: Array) -> Array:
    """sqrt(sum((d - p)²))."""
    difference = d - p
    return np.sqrt(_column_dots(difference, difference))


@_distance
def sorensen(d: Array, p: Array) -> Array:
    """sum(|d - p|) / sum(d + p), also called the Bray-Curtis distance."""
    return np.abs(d - p).sum(axis=0) / 2


@_distance
def squared_chi2(d: Array, p: Array) -> Array:
    """sum((d - p)² / (d + p)), where 0 / 0 is 0."""
    return _column_dots(d - p, _relative_difference(d, p))


@_distance
def jensen_shannon(d: Array, p: Array) -> Array:
    """The Jensen-Shannon divergence in nats: the square of SciPy's `jensenshannon` distance."""
    from scipy.special import rel_entr

    middle = np.maximum((d + p) / 2, _TINY)
    return (rel_entr(d, middle) + rel_entr(p, middle)).sum(axis=0).clip(0) / 2


@_distance
def earth_movers(d: Array, p: Array) -> Array:
    """For ordered labels: how many steps between labels the mass of p must move to become d."""
    return np.abs(np.cumsum(d - p, axis=0)[:-1]).sum(axis=0)


@_similarity
def fidelity(d: Array, p: Array) -> Array:
    """sum(sqrt(d p))."""
    return np.sqrt(d * p).sum(axis=0)


def _correlation(cross: Array, d_squares: Array, p_squares: Array) -> Array:
    return cross / np.maximum(np.sqrt(d_squares * p_squares), _TINY)


@_similarity
def spearman(d: Array, p: Array) -> Array:
    """Spearman's correlation of the labels' ranks. It is 0 where d or p is uniform."""
    from scipy.stats import rankdata

    a, b = (rankdata(x, axis=0) - (len(x) + 1) / 2 for x in (d, p))
    return _correlation(_column_dots(a, b), _column_dots(a, a), _column_dots(b, b))


@_similarity
def kendall(d: Array, p: Array) -> Array:
    """Kendall's tau-b of the labels' ranks. It is 0 where d or p is uniform."""
    if len(d) > _MAX_LABELS_TO_PAIR:
        from scipy.stats import kendalltau

        return np.nan_to_num([kendalltau(a, b).statistic for a, b in zip(d.T, p.T, strict=True)])
    sums = np.zeros((3, d.shape[1]))
    for label in range(1, len(d)):
        a, b = np.sign(d[:label] - d[label]), np.sign(p[:label] - p[label])
        sums += _column_dots(a, b), _column_dots(a, a), _column_dots(b, b)
    return _correlation(*sums)


@_similarity
def top_label_accuracy(d: Array, p: Array) -> Array:
    """Whether the top predicted label is a top true one. Tied predictions share the credit."""
    chosen = p == p.max(axis=0)
    return (chosen & (d == d.max(axis=0))).sum(axis=0) / chosen.sum(axis=0)


def matched_pair(
    truth: MatrixLike, prediction: MatrixLike, label_names: Sequence[str] | Array | None = None
) -> tuple[Labels, Array]:
    """@private Return the truth with its labels in the prediction's order, and the prediction."""
    if np.ndim(truth) == np.ndim(prediction) == 1:
        truth, prediction = [truth], [prediction]
    labels = read_labels(truth, name="truth")
    P = check_distributions(prediction, "prediction")
    names = (
        targets.label_names(prediction) if label_names is None else [str(x) for x in label_names]
    )
    if names is not None and len(names) != P.shape[1]:
        raise ValueError(f"there are {len(names)} label names, but {P.shape[1]} predicted labels")
    labels = in_order(labels, names, "truth")
    D = labels.distributions
    if labels.are_classes and names is not None:  # A class that the model never met has no share.
        P = np.pad(P, [(0, 0), (0, D.shape[1] - P.shape[1])]) if D.shape[1] > P.shape[1] else P
    if D.shape != P.shape:
        remedy = "; pass the model's label_names_ as label_names" if labels.are_classes else ""
        raise ValueError(f"truth has shape {D.shape}, but prediction has shape {P.shape}{remedy}")
    return labels, P


def evaluate(
    truth: MatrixLike,
    prediction: MatrixLike,
    names: Iterable[str] = PAPER_METRICS,
    *,
    per_row: bool = False,
    sample_weight: MatrixLike = None,
    label_names: Sequence[str] | Array | None = None,
) -> dict[str, Any]:
    """Return several metrics by name: their means, or with `per_row` an array for each.

    Parameters
    ----------
    truth : distributions, counts of votes, or a class for each row
        A row without votes is left out of the means, and its own value is NaN.
    sample_weight : vector, optional
        Each row's weight in the means. Without it rows count equally, whatever their votes.
    label_names : optional
        The prediction's labels, such as a model's `label_names_`, if it is not a table with named
        columns. The truth's columns or classes are matched to them by name.

    Examples
    --------
    >>> scores = evaluate([[1, 0]], [[0.5, 0.5]])
    >>> {name: round(scores[name], 4) for name in ("clark", "kl_divergence", "intersection")}
    {'clark': 1.0541, 'kl_divergence': 0.6931, 'intersection': 0.5}
    """
    (D, votes, *_), P = matched_pair(truth, prediction, label_names)
    weights = check_weights(sample_weight, len(D))
    if votes is not None and not votes.all():
        voted = votes > 0
        D = np.where(voted[:, None], D, P)
        weights = voted * (1.0 if weights is None else weights)
    if not per_row and (len(D) == 0 or (weights is not None and not weights.any())):
        raise ValueError("there are no rows to average over")
    chosen = {name: METRICS[check_choice("metric", name, METRICS)].formula for name in names}
    values = np.empty((len(chosen), len(D)))
    # NumPy reduces short rows slowly, so cache-sized chunks are turned on their side.
    for rows in row_slices(len(D), D.shape[1], _CACHED_VALUES):
        d, p = D[rows].T, P[rows].T
        if len(d) < d.shape[1]:
            d, p = d.copy(), p.copy()
        for i, formula in enumerate(chosen.values()):
            values[i, rows] = formula(d, p)
    if per_row and votes is not None:
        values[:, votes == 0] = np.nan
    results = values if per_row else np.average(values, axis=1, weights=weights).tolist()
    return dict(zip(chosen, results, strict=True))


def scorer(name: str) -> Any:
    """Return a metric as a scikit-learn scorer. Distances are negated, so greater is better."""
    from hashldl.metrics.scoring import NamedScorer

    metric = METRICS[check_choice("metric", name, METRICS)]
    return NamedScorer(metric, 1 if metric.greater_is_better else -1, {}, "predict")


def scorers(names: Iterable[str] = PAPER_METRICS) -> dict[str, Any]:
    """Return scorers by name, for the `scoring` argument of `cross_validate`."""
    return {name: scorer(name) for name in names}
