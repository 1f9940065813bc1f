"""Pictures of predictions and comparisons. Each function returns a matplotlib Figure.

This module needs the ``plot`` extra.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hashldl._base.extras import import_extra
from hashldl._base.types import MatrixLike
from hashldl._base.validation import check_choice
from hashldl.evaluation import Comparison, compare
from hashldl.metrics import METRICS, calibration_curve, intersection
from hashldl.metrics.distributions import matched_pair

__all__ = [
    "accuracy_against_time",
    "calibration",
    "code_length",
    "convergence",
    "distributions",
    "sweep",
]

_MAX_BARS = 12


def _figure(n_rows: int, n_columns: int, size: tuple[float, float], **sharing: Any) -> Any:
    """Return a figure and its grid of axes. It is not registered with pyplot, so none leaks."""
    figure = import_extra("matplotlib.figure", "plot").Figure(
        figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained"
    )
    grid = figure.subplots(n_rows, n_columns, squeeze=False, **sharing)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def _literal(text: Any) -> str:
    return str(text).replace("$", r"\$")


def _axis_label(metric: str) -> str:
    return f"{metric} ({'higher' if METRICS[metric].greater_is_better else 'lower'} is better)"


def distributions(
    truth: MatrixLike,
    prediction: MatrixLike,
    rows: Sequence[int] | None = None,
    label_names: Sequence[str] | None = None,
) -> Any:
    """Draw predicted beside true distributions.

    By default it shows six rows spread evenly from the best prediction to the worst.
    """
    (D, _, names, _), P = matched_pair(truth, prediction)
    scores = intersection(truth, prediction, per_row=True)
    if rows is None:
        order = np.argsort(-scores)[: np.count_nonzero(~np.isnan(scores))]
        rows = order[np.linspace(0, len(order) - 1, min(6, len(order)), dtype=int)].tolist()
    shown = names or range(D.shape[1]) if label_names is None else label_names
    labels, n_columns = np.arange(D.shape[1]), min(3, len(rows))
    figure, grid = _figure(-(-len(rows) // n_columns), n_columns, (3.4, 2.5), sharey=True)
    for axes, row in zip(grid.flat, rows, strict=False):
        for offset, values, name in ((-0.2, D[row], "true"), (0.2, P[row], "predicted")):
            if len(labels) <= _MAX_BARS:
                axes.bar(labels + offset, values, 0.4, label=name)
            else:
                axes.plot(values, label=name)
        step = -(-len(labels) // _MAX_BARS)
        ticks = [_literal(name) for name in shown][::step]
        slant = {"rotation": 40, "ha": "right"} if max(map(len, ticks)) > 3 else {}
        axes.set_xticks(labels[::step], ticks, **slant)
        axes.set_title(f"row {row}: intersection {scores[row]:.2f}", fontsize="medium")
    for axes in grid.flat[len(rows) :]:
        axes.set_visible(False)
    for axes in grid[:, 0]:
        axes.set_ylabel("degree")
    grid[0, 0].legend(frameon=False)
    return figure


def calibration(
    truth: MatrixLike,
    prediction: MatrixLike,
    n_bins: int = 10,
    label_names: Sequence[str] | None = None,
) -> Any:
    """Draw each label's true degree against its predicted one. Calibrated ones follow the diagonal.

    Each point is the mean of an equal share of the rows. Over 12 labels are drawn as one curve.
    `label_names` are the prediction's, as in `hashldl.metrics.evaluate`.
    """
    (D, votes, names, _), P = matched_pair(truth, prediction, label_names)
    if votes is not None:
        D, P = D[votes > 0], P[votes > 0]
    shown = names or (range(D.shape[1]) if label_names is None else label_names)
    predicted, observed, _ = calibration_curve(D, P, n_bins, pooled=D.shape[1] > _MAX_BARS)
    figure, ((axes,),) = _figure(1, 1, (5.5, 4))
    axes.axline((0, 0), slope=1, color="grey", linestyle="--", linewidth=1)
    filled = ~np.isnan(predicted.T)
    curves = zip(predicted.T, observed.T, filled, strict=True)
    lines = [axes.plot(x[kept], y[kept], marker="o", markersize=4)[0] for x, y, kept in curves]
    axes.set(xlabel="predicted degree", ylabel="true degree")
    if len(lines) > 1:
        figure.legend(lines, list(map(_literal, shown)), loc="outside right upper", frameon=False)
    return figure


def convergence(model: Any) -> Any:
    """Draw the `objective_` of a fitted model, such as a DBCLDL, against the iteration."""
    figure, ((axes,),) = _figure(1, 1, (5.5, 3.4))
    axes.plot(np.arange(1, len(model.objective_) + 1), model.objective_, marker="o", markersize=4)
    axes.set(xlabel="iteration", ylabel="objective")
    axes.xaxis.get_major_locator().set_params(integer=True)
    return figure


def sweep(
    estimator: Any,
    X: MatrixLike,
    D: MatrixLike,
    parameters: Mapping[str, Sequence[float]],
    metrics: Iterable[str] = ("chebyshev", "intersection"),
    n_folds: int = 10,
) -> Any:
    """Cross-validate `estimator` while each parameter in turn runs through its values.

    There is a column for each parameter and a row for each metric. The band is one deviation
    across folds, and the dashed line is the training mean.
    """
    from sklearn.base import clone

    metrics = list(metrics)
    figure, grid = _figure(len(metrics), len(parameters), (4.2, 3), sharey="row", sharex="col")
    for column, (name, values) in zip(grid.T, parameters.items(), strict=True):
        variants = {str(i): clone(estimator).set_params(**{name: v}) for i, v in enumerate(values)}
        *results, floor = compare({"": (X, D)}, variants, metrics=metrics, n_folds=n_folds).results
        for axes, metric in zip(column, metrics, strict=True):
            means, spreads = np.transpose([(r.mean(metric), r.deviation(metric)) for r in results])
            axes.plot(means, marker="o", markersize=4)
            axes.fill_between(range(len(values)), means - spreads, means + spreads, alpha=0.2)
            axes.axhline(floor.mean(metric), color="grey", linestyle="--", label="training mean")
        # Even spacing suits the usual geometric series, and leaves room for a 0 among them.
        column[-1].set_xticks(range(len(values)), [f"{v:g}" for v in values], fontsize="small")
        column[-1].set_xlabel(name)
    for axes, metric in zip(grid[:, 0], metrics, strict=True):
        axes.set_ylabel(_axis_label(metric))
    grid[0, 0].legend(frameon=False)
    return figure


def code_length(
    estimator: Any,
    X: MatrixLike,
    D: MatrixLike,
    n_bits: Sequence[int] = (32, 64, 128, 256, 512),
    **options: Any,
) -> Any:
    """Draw accuracy against code length. The `options` are those of `sweep`."""
    return sweep(estimator, X, D, {"n_bits": n_bits}, **options)


def accuracy_against_time(comparison: Comparison, metric: str = "intersection") -> Any:
    """Draw each method's score against its time to fit and predict, a panel for each data set."""
    check_choice("metric", metric, comparison.metrics)
    names = comparison.datasets
    n_columns = min(3, len(names))
    figure, grid = _figure(-(-len(names) // n_columns), n_columns, (4.4 + 2 / n_columns, 3.6))
    for axes, name in zip(grid.flat, names, strict=False):
        for i, (method, result) in enumerate(comparison.on(name).items()):
            if method == "mean":
                axes.axhline(result.mean(metric), color="grey", ls="--", label="training mean")
                continue
            point = result.seconds, result.mean(metric), result.deviation(metric)
            axes.errorbar(*point, fmt="osD^v<>P"[i % 8], elinewidth=0.8, label=_literal(method))
        axes.set(xscale="log", title=_literal(name), xlabel="seconds to fit and predict a fold")
        axes.set_ylabel(_axis_label(metric))
        axes.xaxis.get_major_locator().set_params(subs=(1, 3))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params("x", which="minor", labelbottom=False)
    for axes in grid.flat[len(names) :]:
        axes.set_visible(False)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure
