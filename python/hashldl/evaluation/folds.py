"""Cutting a data set into folds, so that no row is tested on its own twin or group."""

from typing import Any

import numpy as np

from hashldl._base.matrices import is_sparse
from hashldl._base.targets import check_groups, check_weights, read_labels
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_finite
from hashldl._rows.training_set import TrainingSet
from hashldl._rows.twins import Twins, find_keys, join_groups, repeat_by_chance

Split = tuple[Array, Array]

_ENOUGH_DISTINCT_ROWS = 20
_NEARLY_ALL = 0.9


def splits(n_rows: int, groups: Array | None, n_folds: int, seed: int | None) -> list[Split]:
    from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit

    n_units, units = (n_rows, "rows") if groups is None else (len(np.unique(groups)), "groups")
    if n_units < n_folds:
        raise ValueError(f"{n_folds} folds need at least {n_folds} {units}, not {n_units}")
    if groups is not None and n_units >= max(_NEARLY_ALL * n_rows, 10 * n_folds):
        # A few twins just follow their first row, so that the folds stay those of other studies.
        fold_of_row = np.empty(n_rows, int)
        for fold, (_, test) in enumerate(splits(n_rows, None, n_folds, seed)):
            fold_of_row[test] = fold
        twins = Twins.by_key(groups)
        fold_of_row = fold_of_row[twins.first_rows][twins.of_row]
        return list(PredefinedSplit(fold_of_row).split())
    folds = (KFold if groups is None else GroupKFold)(n_folds, shuffle=True, random_state=seed)
    return list(folds.split(np.empty((n_rows, 0)), groups=groups))


def _numbered(column: Any) -> Array:
    """Return equal numbers for equal values, of any type."""
    values = np.asarray(column)
    if values.ndim == 1 and values.dtype.kind in "fiub":
        return np.unique(values, return_inverse=True)[1]
    numbers: dict[Any, int] = {}
    # The text of an array leaves most of it out, and that of a list does not.
    keys = (repr(cell.tolist() if isinstance(cell, np.ndarray) else cell) for cell in values)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _as_numbers(X: Any) -> Any:
    """Return a numeric matrix that has the same twins as X, which may be a raw table or texts."""
    from hashldl._rows.sparse import as_sparse_rows

    if is_sparse(X):
        return as_sparse_rows(X)
    if hasattr(X, "iloc") and X.ndim == 2:
        if all(isinstance(each, np.dtype) and each.kind == "f" for each in X.dtypes):
            return X.to_numpy()
        return np.column_stack([_numbered(column) for _, column in X.items()])
    if hasattr(X, "columns"):  # Polars or Arrow.
        names = getattr(X, "column_names", None) or X.columns
        return np.column_stack([_numbered(X[name]) for name in names])
    values = np.asarray(X).reshape(X.shape[0], -1)
    return (
        values if values.dtype.kind in "fiub" else np.column_stack(list(map(_numbered, values.T)))
    )


class LabelledRows:
    """One data set, without its rows that lack votes or weight.

    `units` tell which rows share a fold, and `notes` say what was done about the data.
    """

    def __init__(
        self, X: MatrixLike, y: MatrixLike, groups: MatrixLike = None, weights: MatrixLike = None
    ) -> None:
        is_table = hasattr(X, "columns") or hasattr(X, "iloc")
        self.X = X.tocsr() if is_sparse(X) else X if is_table else np.asanyarray(X)
        self.n_given = self.X.shape[0]
        self.labels = read_labels(y, self.n_given)
        self.groups = check_groups(groups, self.n_given)
        self.weights = check_weights(weights, self.n_given)
        usable = np.ones(self.n_given, bool)
        for amounts in (self.labels.votes, self.weights):
            usable &= True if amounts is None else amounts > 0
        self.kept, self.notes = np.flatnonzero(usable), []
        if n_left_out := self.n_given - len(self.kept):
            self.notes.append(
                f"Left out for lack of votes or weight: {n_left_out:,} of {self.n_given:,} rows."
            )
        self.repeat_by_chance = False
        self.units = None if self.groups is None else self.groups[self.kept]
        self._keep_twins_together()

    def _keep_twins_together(self) -> None:
        data = TrainingSet(_as_numbers(self.X))
        keys = find_keys(data) if len(self.kept) else None
        if keys is None or not (twins := Twins.by_key(keys[self.kept])).exist:
            return
        n_repeats = len(self.kept) - len(twins.first_rows)
        repeats = f"{n_repeats:,} of {len(self.kept):,} rows repeat the features of another"
        has_enough = len(twins.first_rows) >= _ENOUGH_DISTINCT_ROWS
        are_copies = has_enough and twins.are_copies(self.labels.distributions[self.kept])
        self.repeat_by_chance = not are_copies and repeat_by_chance(data, twins)
        units = twins.of_row if self.units is None else join_groups(self.units, twins)
        if self.repeat_by_chance:
            outcome = "The features have few values, so new rows will too: folds part such rows"
        elif units is None:
            outcome = "They link most of the groups, so only groups were kept in one fold"
        else:
            self.units, outcome = units, "Equal rows were kept in one fold"
        self.notes.append(f"{repeats}. {outcome}.")

    def splits(self, n_folds: int, seed: int | None, among: Array | None = None) -> list[Split]:
        """Return folds of the kept rows, by their numbers; or of `among`, by their places in it."""
        if among is not None:
            units = None if self.units is None else self.units[np.searchsorted(self.kept, among)]
            return splits(len(among), units, n_folds, seed)
        if self.groups is None and self.units is not None and self.units.max() + 1 < n_folds:
            count = self.units.max() + 1
            raise ValueError(f"{n_folds} folds need at least {n_folds} distinct rows, not {count}")
        folds = splits(len(self.kept), self.units, n_folds, seed)
        return [(self.kept[train], self.kept[test]) for train, test in folds]

    def features(self, rows: Array) -> Any:
        if hasattr(type(self.X), "column_names"):
            return self.X.take(rows)
        return getattr(self.X, "iloc", self.X)[rows]

    def fit_arguments(self, estimator: Any, rows: Array) -> tuple[Array, dict[str, Array]]:
        """Return the y and the keywords that suit an estimator, which may be a pipeline."""
        from sklearn import get_config
        from sklearn.utils.validation import has_fit_parameter

        from hashldl.ldl.base import LDLEstimator

        last, prefix = estimator, ""
        while hasattr(last, "steps"):
            name, last = last.steps[-1]
            prefix += "" if get_config()["enable_metadata_routing"] else f"{name}__"
        y, votes = self.labels.distributions[rows], self.labels.votes
        given = {"sample_weight": self.weights}
        if isinstance(last, LDLEstimator):
            y = y if votes is None else np.round(y * votes[rows, None])
            given["groups"] = self.groups
        elif not has_fit_parameter(last, "sample_weight"):
            given.clear()
        return y, {
            prefix + key: values[rows] for key, values in given.items() if values is not None
        }

    def name_faulty_row(self) -> None:
        """An estimator counts rows within its fold, so name the row of the whole set instead."""
        if isinstance(self.X, np.ndarray) and self.X.ndim == 2:
            check_finite(self.X)
