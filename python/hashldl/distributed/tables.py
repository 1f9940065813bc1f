"""The partitions of a Dask frame, as numbers or through a table's encoding."""

from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np

from hashldl._base.matrices import as_plain_array
from hashldl._base.types import Array
from hashldl._base.validation import RowError, column_names
from hashldl._encoding.frames import columns_of, is_raw
from hashldl._rows.sampling import sample_numbers
from hashldl.distributed.futures import PartFutures


def _describe(part: Any) -> tuple[int, bool]:
    return len(part), is_raw(part)


def _rows_at(part: Any, rows: Array, n_threads: int) -> Any:
    return part.iloc[rows]


def _encoded(part: Any, encoder: Any, n_threads: int) -> Any:
    return encoder(columns_of(part), column_names(part))


class Partitions(NamedTuple):
    """Delayed pandas frames or series, and an empty one that is `like` them."""

    parts: list[Any]
    lengths: list[int]
    like: Any
    is_raw: bool

    @classmethod
    def of(cls, frame: Any) -> Self:
        # Dask's own to_dask_array miscounts Parquet partitions that its optimiser has merged.
        parts = frame.to_delayed()
        lengths, are_raw = zip(*dask.compute(*map(dask.delayed(_describe), parts)), strict=True)
        kept = np.flatnonzero(lengths).tolist() or [0]
        like = frame._meta  # noqa: SLF001
        return cls([parts[i] for i in kept], [lengths[i] for i in kept], like, any(are_raw))

    def as_array(self) -> Any:
        like, plain = as_plain_array(self.like), dask.delayed(as_plain_array)
        arrays = [
            da.from_delayed(plain(part), (length, *like.shape[1:]), like.dtype)
            for part, length in zip(self.parts, self.lengths, strict=True)
        ]
        return da.concatenate(arrays)

    def encoded(self, estimator: Any) -> tuple[Any, PartFutures]:
        """Learn the estimator's encoding from a sample. Return it, and the features of all rows."""
        import pandas as pd

        from hashldl._encoding.encoder import SAMPLE_ROWS

        raw = PartFutures.loading(self.parts, self.lengths)
        rows = sample_numbers(raw.n_rows, min(raw.n_rows, SAMPLE_ROWS), np.random.default_rng(0))
        holders, own_rows = raw.holding(rows)
        sample = pd.DataFrame(pd.concat(holders.apply(_rows_at, [own_rows]).fetched()))
        # Each partition may have its own levels, and then pandas joins them as plain values.
        categories = pd.DataFrame(self.like).select_dtypes("category")
        sample = sample.astype(dict.fromkeys(categories, "category"))
        try:
            encoder = estimator.learn_encoder(sample)
        except RowError as error:
            raise error.after(int(rows[error.row]) - error.row) from None
        return encoder, raw.apply(_encoded, [encoder])
