"""The encoding of a whole table: its numbers and dates first, and then its flags and terms."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import scipy.sparse

from hashldl._base.limits import MAX_FEATURES, check_count, check_result_size
from hashldl._base.matrices import row_slices
from hashldl._base.types import Array
from hashldl._base.validation import RowError
from hashldl._encoding.columns import Column, as_numbers, learn_column
from hashldl._rows.sparse import SparseRows, stacked
from hashldl._saving.storage import Storable

SAMPLE_ROWS, _PROJECTION_ROWS = 200_000, 20_000
_MAX_DENSE_FLAGS, _N_COMPONENTS = 256, 128
_CHUNK_ROWS = 1 << 15

Names = Sequence[str] | None


@contextmanager
def _naming(names: Names, column: int, first_row: int = 0) -> Iterator[None]:
    name = column if names is None else repr(names[column])
    try:
        yield
    except RowError as error:
        before, row, after = error.after(first_row).args
        raise RowError(f"column {name} of X: {before}", row, after) from None
    except (ValueError, NotImplementedError) as error:
        raise ValueError(f"column {name} of X cannot be used: {error}") from None


def numbers_with_gaps(columns: list[Any], names: Names) -> Array:
    blocks = []
    for number, column in enumerate(columns):
        with _naming(names, number):
            blocks.append(as_numbers(column))
    return np.hstack(blocks)


def _some_rows(n_rows: int, count: int) -> Array:
    return np.random.default_rng(0).choice(n_rows, min(n_rows, count), replace=False)


class TableEncoder(Storable):
    """Gives `width` features: sparse if there are many flags and terms, unless it projects them."""

    def __init__(self, columns: list[Column], projection: Array | None, width: int) -> None:
        self.columns, self.projection, self.width = columns, projection, width
        self._n_dense = sum(column.width for column in columns if column.is_dense)
        self._n_flags = sum(column.width for column in columns) - self._n_dense
        self.is_sparse = projection is None and self._n_flags > _MAX_DENSE_FLAGS
        n_inputs, n_outputs = (self._n_flags,) * 2 if projection is None else projection.shape
        if (n_inputs, width) != (self._n_flags, max(1, self._n_dense + n_outputs)):
            raise ValueError("the encoded columns do not add up to the features")

    @classmethod
    def learn(cls, values: list[Any], names: Names, *, may_be_sparse: bool) -> Self:
        """The labels take no part, so rows that are held out later have leaked nothing."""
        if not values or not (n_rows := len(values[0])):
            raise ValueError("X has no rows or no columns")
        rows, columns = _some_rows(n_rows, SAMPLE_ROWS), []
        for number, column in enumerate(values):
            with _naming(names, number):
                try:
                    columns.append(learn_column(column.take(rows), is_alone=len(values) == 1))
                except RowError as error:
                    raise error.after(int(rows[error.row]) - error.row) from None
        width = sum(column.width for column in columns)
        check_count(width, MAX_FEATURES, "features", "X, once encoded,")
        encoder = cls(columns, None, max(1, width))
        return encoder if may_be_sparse else encoder._projecting(values, names)

    def _projecting(self, values: list[Any], names: Names) -> Self:
        if not self.is_sparse:
            return self
        from sklearn.utils.extmath import randomized_svd

        rows = _some_rows(len(values[0]), _PROJECTION_ROWS)
        flags = self._chunk([column.take(rows) for column in values], names, 0)[:, self._n_dense :]
        axes = randomized_svd(flags, min(_N_COMPONENTS, len(rows)), n_iter=3, random_state=0)[2]
        projection = np.ascontiguousarray(axes.T, np.float32)
        return type(self)(self.columns, projection, self._n_dense + len(axes))

    def kinds(self) -> list[str]:
        return [column.kind for column in self.columns]

    def _chunk(self, values: list[Any], names: Names, first_row: int) -> Any:
        n_rows = len(values[0])
        # A table with nothing to learn from still needs one feature.
        dense = [np.zeros((n_rows, int(not self._n_dense + self._n_flags)))]
        flags: list[Any] = []
        for number, (column, own) in enumerate(zip(self.columns, values, strict=True)):
            with _naming(names, number, first_row):
                (dense if column.is_dense else flags).append(column(own))
        if self.is_sparse:
            numbers = scipy.sparse.csr_array(np.hstack(dense, dtype=np.float32))
            return scipy.sparse.csr_array(scipy.sparse.hstack([numbers, *flags], "csr"))
        if self.projection is not None:
            dense.append(scipy.sparse.hstack(flags, "csr") @ self.projection)
        else:
            dense += [block.toarray() for block in flags]
        return np.hstack(dense, dtype=np.float32)

    def __call__(self, values: list[Any], names: Names) -> Any:
        if len(values) != len(self.columns):
            raise ValueError(f"X has {len(values)} columns, but the model has {len(self.columns)}")
        n_rows = len(values[0])
        if n_rows <= _CHUNK_ROWS:
            X = self._chunk(values, names, 0)
            return SparseRows(X) if self.is_sparse else X
        slices = row_slices(n_rows, 1, _CHUNK_ROWS)
        chunks = (self._chunk([own[rows] for own in values], names, rows.start) for rows in slices)
        if self.is_sparse:
            return stacked(chunks)
        check_result_size(n_rows, self.width, 4)
        X = np.empty((n_rows, self.width), np.float32)
        for rows, chunk in zip(slices, chunks, strict=True):
            X[rows] = chunk
        return X
