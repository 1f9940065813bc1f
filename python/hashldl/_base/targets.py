"""What users give beside the features: labels of three kinds, weights and groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hashldl._base.limits import MAX_LABELS, check_count, check_result_size
from hashldl._base.listing import listing
from hashldl._base.matrices import is_sparse
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import (
    RowError,
    are_distributions,
    as_label_matrix,
    check_distributions,
    row_sums,
)


class Labels(NamedTuple):
    """Each row's distribution. `votes` are the totals of counts; a row with none is all zeros."""

    distributions: Array
    votes: Array | None = None
    names: list[str] | None = None
    are_classes: bool = False


def label_names(y: MatrixLike) -> list[str] | None:
    """Return the column names of a pandas, Polars or Arrow table."""
    names = y.column_names if hasattr(type(y), "column_names") else getattr(y, "columns", ())
    return [str(name) for name in names] or None


def _is_missing(value: Any) -> bool:
    # NaN is unequal to itself, and pandas' NA compares as neither True nor False.
    return value is None or not isinstance(same := value == value, (bool, np.bool_)) or not same


def _first_missing(values: Array) -> int | None:
    if values.dtype == object:
        return next((row for row, value in enumerate(values) if _is_missing(value)), None)
    return next(map(int, np.flatnonzero(values != values)), None)


def number_classes(classes: Array, name: str) -> tuple[Array, Array]:
    """Return the distinct classes in order, and the place of each row's among them."""
    if (row := _first_missing(classes)) is not None:
        raise RowError("", row, f" of {name} is {classes[row]}, which is not a class")
    if classes.dtype == object:
        classes = np.array(classes.tolist())
    if classes.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}")
    if classes.dtype.kind == "f":
        if (unusable := ~(np.abs(classes) < 2.0**63) | (classes != classes.round())).any():
            row = int(unusable.argmax())
            raise RowError("", row, f" of {name} is {classes[row]}, which is not a class")
        classes = classes.astype(np.int64)
    return np.unique(classes, return_inverse=True)


def _one_hot(classes: Array, categories: Any, name: str) -> Labels:
    distinct, places = number_classes(classes, name)
    names = [str(each) for each in distinct]
    if categories is not None:  # They may be ordered, and hold classes that these rows lack.
        listed = [str(each) for each in categories]
        if set(names) <= set(listed):
            names, places = listed, np.array([listed.index(each) for each in names])[places]
    check_count(len(names), MAX_LABELS, "classes", name)
    check_result_size(len(classes), len(names), 8)
    D = np.zeros((len(classes), len(names)))
    D[np.arange(len(classes)), places] = 1
    return Labels(D, None, names, are_classes=True)


def _is_column_of_classes(values: Array) -> bool:
    """Tell a single column from the degrees of a single label, which are all 1."""
    is_numeric = values.dtype.kind in "fiu"
    return values.shape[1:] == (1,) and not (is_numeric and np.allclose(values, 1, atol=0.01))


def read_labels(y: MatrixLike, n_rows: int | None = None, name: str = "y") -> Labels:
    """Read distributions, counts of votes, or a vector or single column of classes."""
    if y is None:
        raise ValueError(
            f"{name} is missing: fit requires y to be passed, but the target y is None"
        )
    values = y if is_sparse(y) else np.asarray(y)
    if n_rows is not None and values.ndim and values.shape[0] != n_rows:
        raise ValueError(f"X has {n_rows:,} rows, but {name} has {values.shape[0]:,}")
    if not is_sparse(y) and (values.ndim == 1 or _is_column_of_classes(values)):
        return _one_hot(values.ravel(), getattr(getattr(y, "dtype", 0), "categories", None), name)
    matrix = as_label_matrix(values, name)
    if are_distributions(matrix):
        return Labels(matrix, None, label_names(y))
    # The first rows nearly always settle it.
    if any((rows != rows.round()).any() for rows in (matrix[:64], matrix)):
        return Labels(check_distributions(matrix, name), None, label_names(y))
    votes = row_sums(matrix, name, allow_zero=True)
    return Labels(matrix / votes.clip(1)[:, None], votes, label_names(y))


def in_order(labels: Labels, names: Sequence[str] | Array | None, name: str = "y") -> Labels:
    """Put the columns in the order of `names`. Classes that are not among those come last.

    Columns that are unnamed, merely numbered, or all named otherwise are taken as they stand.
    """
    if labels.names is None or names is None or labels.names == list(names):
        return labels
    given, wanted = labels.names, list(names)
    if labels.are_classes:
        known = set(wanted)
        wanted += [each for each in given if each not in known]
    elif set(given) != set(wanted):
        numbers = [str(place) for place in range(len(given))]
        if set(given).isdisjoint(wanted) or numbers in (given, wanted):
            return labels
        odd = listing(sorted(set(given) ^ set(wanted)))
        raise ValueError(f"the labels of {name} differ from those predicted, in: {odd}")
    places = {each: place for place, each in enumerate(wanted)}
    if len(places) < len(wanted) or len(set(given)) < len(given):
        raise ValueError(f"{name} cannot be matched by name, since a label's name is repeated")
    D = np.zeros((len(labels.distributions), len(wanted)))
    D[:, [places[each] for each in given]] = labels.distributions
    return labels._replace(distributions=D, names=wanted)


def _check_vector(values: Array, n_rows: int, name: str) -> Array:
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one value for each of {n_rows:,} rows, not shape {values.shape}"
        )
    return values


def check_weights(sample_weight: MatrixLike, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = _check_vector(np.asarray(sample_weight, np.float64), n_rows, "sample_weight")
    if (unusable := ~np.isfinite(weights) | (weights < 0)).any():
        row = int(unusable.argmax())
        raise RowError(
            "the weight of ", row, f" must be finite and zero or more, not {weights[row]}"
        )
    if n_rows and not weights.any():
        raise ValueError("every weight is zero")
    return weights


def check_groups(groups: MatrixLike, n_rows: int) -> Array | None:
    """Return the groups, numbered from 0."""
    if groups is None:
        return None
    values = _check_vector(np.asarray(groups), n_rows, "groups")
    if (row := _first_missing(values)) is not None:
        raise RowError("the group of ", row, " is missing")
    return np.unique(values.astype(str) if values.dtype == object else values, False, True)[1]
