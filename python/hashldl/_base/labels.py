"""Class labels and multi-label rows, where two rows are alike if they share a label."""

from typing import Any

import numpy as np
import scipy.sparse

from hashldl._base.targets import number_classes
from hashldl._base.types import MatrixLike


def label_indicators(y: MatrixLike, name: str = "y") -> Any:
    """Return a sparse 0/1 matrix with a row for each row of y and a column for each label.

    y is a class for each row, as a vector or one column, or a 0/1 matrix, dense or sparse.
    """
    if y is None:
        raise ValueError(
            f"{name} is missing: fit requires y to be passed, but the target y is None"
        )
    labels = y if scipy.sparse.issparse(y) else np.asarray(y)
    if _holds_classes(labels):
        return _class_indicators(_classes_of(labels), name)
    if labels.ndim != 2 or labels.dtype.kind not in "fiub":
        raise ValueError(
            f"{name} must hold a class for each row, or a 0/1 matrix with a column for each label, "
            f"not {labels.dtype} with shape {labels.shape}"
        )
    if scipy.sparse.issparse(labels):
        matrix = scipy.sparse.csr_array(labels, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    else:
        where = np.nonzero(labels)
        matrix = scipy.sparse.csr_array((labels[where].astype(np.float32), where), labels.shape)
    if len(wrong := np.flatnonzero(matrix.data != 1)):
        row = np.searchsorted(matrix.indptr, wrong[0], side="right") - 1
        raise ValueError(
            f"row {row} of {name} has {matrix.data[wrong[0]]:g}, but a matrix of labels holds only "
            "0 and 1; for label distributions, use DBCHash"
        )
    return matrix


def _class_indicators(classes: Any, name: str) -> Any:
    names, numbers = number_classes(classes, name)
    entries = np.ones(len(classes), np.float32), numbers, np.arange(len(classes) + 1)
    return scipy.sparse.csr_array(entries, (len(classes), len(names)))


def shared_label_indicators(first: MatrixLike, second: MatrixLike) -> tuple[Any, Any]:
    """Return `label_indicators` of two sets of rows, with the same columns for both."""
    first, second = (y if scipy.sparse.issparse(y) else np.asarray(y) for y in (first, second))
    if _holds_classes(first) and _holds_classes(second):
        first, second = _classes_of(first), _classes_of(second)
        if (first.dtype.kind in "fiub") != (second.dtype.kind in "fiub"):
            raise ValueError("one set of labels is numbers and the other is not")
        both = label_indicators(np.concatenate([first, second]), "labels")
        return both[: len(first)], both[len(first) :]
    if first.shape[1:] != second.shape[1:]:
        raise ValueError(f"the labels have different shapes, {first.shape} and {second.shape}")
    return label_indicators(first, "labels"), label_indicators(second, "labels")


def _holds_classes(labels: Any) -> bool:
    return labels.ndim == 1 or labels.shape[1:] == (1,)


def _classes_of(labels: Any) -> Any:
    return (labels.toarray() if scipy.sparse.issparse(labels) else labels).ravel()
