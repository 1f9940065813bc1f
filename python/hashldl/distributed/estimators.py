"""The estimators' own passes, run where the rows are."""

import copy
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.utils import get_tags

from hashldl._base.estimator import Estimator, classes_that
from hashldl._base.targets import check_groups, check_weights, read_labels
from hashldl._base.threads import one_blas_thread
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import RowError, column_names
from hashldl.distributed.arrays import as_row_chunks
from hashldl.distributed.frames import in_step, is_frame
from hashldl.distributed.futures import PartFutures
from hashldl.distributed.tables import Partitions
from hashldl.distributed.training_set import ClusterSet
from hashldl.ldl.base import LDLEstimator


def _column_names(table: MatrixLike) -> Array | None:
    names = column_names(table)
    return None if names is None else np.array(names, object)


def _features(estimator: Estimator, X: MatrixLike) -> tuple[ClusterSet, Any]:
    """Start loading the features. Return them, and their encoder if X is a raw table."""
    if is_frame(X):
        table = Partitions.of(X)
        if table.is_raw and any(table.lengths) and isinstance(estimator, LDLEstimator):
            encoder, features = table.encoded(estimator)
            return ClusterSet(features, encoder.width, encoder.is_sparse), encoder
        X = table.as_array()
    rows = as_row_chunks(X, "X")
    if 0 in rows.shape:
        raise ValueError(f"X is empty: its shape is {rows.shape}")
    return ClusterSet(PartFutures.of(rows), rows.shape[1]), None


def fit[Fitted: Estimator](
    estimator: Fitted,
    X: MatrixLike,
    y: MatrixLike = None,
    sample_weight: MatrixLike = None,
    groups: MatrixLike = None,
) -> Fitted:
    """Fit an estimator on rows that stay on the cluster, and return it: an ordinary estimator.

    Parameters
    ----------
    estimator : DBCLDL, DBCHash, TwoStepLDL, SGH, ITQ or AdditiveHash
        The first three pass over all rows on the workers, and fetch each row's code and
        distribution for the model to keep. The others fetch their `max_samples` random rows.
    X : a Dask array or DataFrame, in any chunks
        `DBCLDL` and `TwoStepLDL` also take a frame of raw columns, or a series of texts.
    y, sample_weight, groups : Dask collections or arrays in memory
        As for the estimator's own `fit`. Only the first three estimators use them.
    """
    if not getattr(estimator, "fits_on_cluster", False):
        raise TypeError(
            f"{type(estimator).__name__} cannot be fitted on a cluster; these can: "
            + classes_that("fits_on_cluster")
        )
    supervised = get_tags(estimator).target_tags.required
    if not supervised and estimator.max_samples is None:
        raise ValueError("max_samples=None would fetch every row from the cluster; set a number")
    if supervised and y is None:
        raise ValueError(f"{type(estimator).__name__} needs the labels y")
    X, y, sample_weight, groups = in_step(X, y, sample_weight, groups)
    (data, encoder), labels = _features(estimator, X), None
    if supervised:
        y, sample_weight, groups = dask.compute(y, sample_weight, groups, traverse=False)
        labels = read_labels(y, len(data))
        data = data.labelled(
            None, check_weights(sample_weight, len(data)), check_groups(groups, len(data))
        )
    estimator.fit_training_set(data, labels)
    if isinstance(estimator, LDLEstimator) and encoder is not None:
        estimator.encoder_, estimator.n_features_in_ = encoder, len(encoder.columns)
    if (names := _column_names(X)) is not None:
        estimator.feature_names_in_ = names
    return estimator


def _apply(estimator: Any, method: str, first_row: int, X: Array) -> Array:
    try:
        with one_blas_thread():
            return np.asarray(getattr(estimator, method)(X))
    except RowError as error:
        raise error.after(first_row) from None


def _lazily(
    estimator: Any, method: str, parts: Sequence[Any], lengths: Sequence[int], no_rows: MatrixLike
) -> Any:
    alone = copy.copy(estimator)
    if hasattr(alone, "n_jobs"):
        alone.n_jobs = 1
    like = np.asarray(getattr(alone, method)(no_rows))
    shared, starts = dask.delayed(alone, traverse=False), np.cumsum([0, *lengths]).tolist()
    return da.concatenate(
        [
            da.from_delayed(
                dask.delayed(_apply)(shared, method, start, part),
                (count, like.shape[1]),
                like.dtype,
            )
            for start, count, part in zip(starts, lengths, parts, strict=False)
        ]
    )


def _on_numbers(estimator: Any, method: str, X: MatrixLike, given: Array | None) -> Any:
    unnamed = copy.copy(estimator)
    names = vars(unnamed).pop("feature_names_in_", None)
    if names is not None and given is not None and not np.array_equal(names, given):
        raise ValueError("the columns of X differ, in name or order, from those given to fit")
    rows = as_row_chunks(X, "X")
    parts, no_rows = rows.to_delayed().ravel(), np.empty((0, rows.shape[1]))
    return _lazily(unnamed, method, parts, rows.chunks[0], no_rows)


def transform(hasher: Any, X: MatrixLike) -> Any:
    """Return any fitted hasher's codes for X, as a Dask array that is not yet computed."""
    return _on_numbers(hasher, "transform", X, _column_names(X))


def predict(model: Any, X: MatrixLike) -> Any:
    """Return any fitted model's distributions for X, as a Dask array that is not yet computed."""
    if not is_frame(X):
        return _on_numbers(model, "predict", X, _column_names(X))
    table = Partitions.of(X)
    if table.is_raw or hasattr(model, "encoder_"):
        return _lazily(model, "predict", table.parts, table.lengths, table.like)
    return _on_numbers(model, "predict", table.as_array(), _column_names(X))
