"""Rows of features without labels: what is indexed, searched for, or predicted from."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hashldl._base.matrices import row_slices
from hashldl._base.types import Array, PathLike
from hashldl.datasets._table import Selection, Table, Texts, Wanted
from hashldl.datasets._text_layout import TextFormat
from hashldl.datasets._variables import SPARSE, Variables
from hashldl.datasets.formats import open_file
from hashldl.datasets.public import locate

FEATURE_VARIABLES = ("features", "x", "train", "vectors", "embeddings", "codes")
_QUERY_VARIABLES = ("queries", "test", *FEATURE_VARIABLES)
_BATCH_VALUES = 1 << 22
_MAX_BATCH_ROWS = 1 << 16


class Batch(NamedTuple):
    """Some rows of a file: their values, their ids as Arrow text or None, and where they start."""

    X: Any
    ids: Texts | None
    start: int


class Vectors:
    """The numeric rows of a file in any supported format, to read whole or in batches.

    Parameters
    ----------
    path : str or path
    features : str or list of str, optional
        The columns or the variable to read. By default: every column of numbers that is not an id,
        or the variable with a usual name, or the only one.
    ignore : str or list of str, optional
        Columns to leave out.
    id_column : str, optional
        The column or variable of ids.
    names : list of str, optional
        The feature names that a model expects. A table's columns are matched to them by name.
    n_features : int, optional
        The number of features that a model expects.
    usual_id : str, optional
        The id column, if the file has it and `id_column` is not given.
    queries : bool
        Prefer a variable called "queries" or "test", as in the ann-benchmarks files.
    text : TextFormat, optional

    Attributes
    ----------
    feature_names : list of str, or None
    id_name : str or None
    left_out : list of str
        The columns that were not used: text, empty, ids, dates or other labels.
    n_features : int
    n_rows : int, or None for a text file

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/items.npz", features=np.eye(3))
    ...     [batch.X.shape for batch in Vectors(f"{folder}/items.npz").batches()]
    [(3, 3)]
    """

    def __init__(
        self,
        path: PathLike,
        *,
        features: Selection = None,
        ignore: Selection = None,
        id_column: str | None = None,
        names: Sequence[str] | None = None,
        n_features: int | None = None,
        usual_id: str | None = None,
        queries: bool = False,
        text: TextFormat | None = None,
    ) -> None:
        file = self._file = open_file(locate(path), text)
        self.path, self.metric = file.path, getattr(file, "metric", None)
        self.feature_names: list[str] | None = None
        self.left_out: list[str] = []
        self.n_rows: int | None
        if isinstance(file, Table):
            if usual_id and file.has_header and file.find(usual_id) is not None:
                id_column = id_column or usual_id
            self._choose_columns(file, features, ignore, id_column, names)
        else:
            usual = _QUERY_VARIABLES if queries else FEATURE_VARIABLES
            self._variable = file.choose_features(features, ignore, usual)
            self.n_rows, self.n_features = file.variables[self._variable].shape
            # A file's "ids" belong to its items, not to queries that happen to be as many.
            usual_ids = None if self._variable.lower() in ("queries", "test") else "ids"
            self._ids = file.texts(id_column, usual_ids, self.n_rows, "id_column")
            self.id_name: str | None = None if self._ids is None else id_column or "id"
        if n_features is not None and self.n_features != n_features:
            raise ValueError(
                f"{self.path} has {self.n_features:,} features, but {n_features:,} are expected; "
                "choose them with `features` or `ignore`"
            )

    def _choose_columns(
        self,
        table: Table,
        features: Selection,
        ignore: Selection,
        id_column: str | None,
        names: Sequence[str] | None,
    ) -> None:
        ignored = table.select(ignore, "ignore")
        columns = [c for c in table.select(features, "features") if c not in ignored]
        # Columns that the user picks under other names than the model's are taken in that order.
        is_renamed = bool(features) and not all(table.find(name) in columns for name in names or ())
        if names is not None and table.has_header and not is_renamed:
            columns = table.columns_for(names)
        ids = table.id_column(id_column, columns + ignored)
        blank: list[int] = []
        if not columns:
            columns, blank, self.left_out = table.other_numbers([ids, *ignored])
        self._wanted = Wanted([columns], [] if ids is None else [ids], blank)
        self.id_name = None if ids is None else (table.has_header and table.names[ids]) or "id"
        self.feature_names = table.value_names(columns)
        self.n_rows, self.n_features = table.n_rows, len(self.feature_names or columns)

    def _id_texts(self, rows: slice) -> Texts | None:
        if self._ids is None:
            return None
        import pyarrow as pa

        return pa.chunked_array([self._ids[rows].tolist()], pa.string())

    def read(self) -> Batch:
        """Return all the rows. Those of a .npy or vecs file are mapped, not read."""
        if isinstance(self._file, Variables):
            return Batch(self._file.read(self._variable), self._id_texts(slice(None)), 0)
        whole = self._file.whole(self._wanted)
        return Batch(whole.matrices[0], next(iter(whole.texts), None), 0)

    def batches(self, result_width: int = 1) -> Iterator[Batch]:
        """Yield the rows in batches of bounded size, with room for `result_width` values a row."""
        start, n_rows = 0, min(max(1, _BATCH_VALUES // max(1, result_width)), _MAX_BATCH_ROWS)
        if isinstance(self._file, Table):
            for piece in self._file.pieces(self._wanted):
                for rows in row_slices(len(piece.positions), 1, n_rows):
                    ids = piece.texts[0][rows] if piece.texts else None
                    yield Batch(piece.matrices[0][rows], ids, start + rows.start)
                start += len(piece.positions)
            return
        width = 1 if self._file.variables[self._variable].kind == SPARSE else self.n_features
        n_rows = min(max(1, _BATCH_VALUES // width), n_rows)
        for X in self._file.batches(self._variable, n_rows):
            yield Batch(X, self._id_texts(slice(start, start + n_rows)), start)
            start += n_rows


def load_vectors(path: PathLike, features: Selection = None, **options: Any) -> Array:
    """Return a file's matrix: mapped for .npy and vecs files, and sparse if it was saved so.

    `features` names the variable or the columns. The other options are those of `Vectors`.
    """
    return Vectors(path, features=features, **options).read().X
