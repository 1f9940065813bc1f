"""Rows of features without labels: what is indexed, searched for, or predicted from."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hashldl._base.matrices import row_slices
from hashldl._base.types import Array, PathLike
from hashldl._base.validation import RowError, check_choice
from hashldl.datasets import _hashes as hashes
from hashldl.datasets._raw import as_table
from hashldl.datasets._roles import Choices, Roles, choose_features, choose_id, explain_the_rest
from hashldl.datasets._table import Piece, Selection, Table, Texts, Wanted
from hashldl.datasets._text_layout import TextFormat
from hashldl.datasets._variables import SPARSE, Variables
from hashldl.datasets.formats import open_file
from hashldl.datasets.public import locate

FEATURE_VARIABLES = ("features", "x", "train", "vectors", "embeddings", "codes")
_QUERY_VARIABLES = ("queries", "test", *FEATURE_VARIABLES)
_CODE_METRICS = ("hamming", "jaccard", "tanimoto")
_BATCH_VALUES = 1 << 22
_MAX_BATCH_ROWS = 1 << 16


class Batch(NamedTuple):
    """Some rows of a file: their values, their ids as Arrow text or None, and where they start."""

    X: Any
    ids: Texts | None
    start: int


class Vectors:
    """The vectors or binary codes of a file in any supported format, to read whole or in batches.

    Parameters
    ----------
    path : str or path
    features : str or list of str, optional
        The columns or the variable to read. By default: the column of vectors or of hashes, or
        every column of numbers that is not a key; the variable with a usual name, or the only one.
    ignore : str or list of str, optional
        Columns to leave out.
    id_column : str, optional
        The column or variable of ids.
    names : list of str, optional
        The feature names that a model expects. A table's columns are matched to them by name.
    texts : list of str, optional
        Which of those `names` to read as text. If this is given, even empty, numbers may be
        missing, and rows with either come as an Arrow table.
    n_features : int, optional
        The number of features that a model expects.
    usual_id : str, optional
        The id column, if the file has it and `id_column` is not given.
    queries : bool
        Prefer a variable called "queries" or "test", as in the ann-benchmarks files.
    codes : str, optional
        The format of codes: "hex", "integer", "fps", "words", "bits" or one of `codes.from_bytes`.
        Hashes and uint64 words are known without it. Codes are returned as packed words.
    usual_codes : str, optional
        The format of the codes in the index that these will search.
    n_bits : int, optional
        The length of codes, if they do not fill their last byte or word.
    metric : str, optional
        Overrides the file's own. "hamming", "jaccard" and "tanimoto" say that it holds codes, and
        others not.
    text : TextFormat, optional

    Attributes
    ----------
    feature_names : list of str, or None
    id_name : str or None
    left_out : list of str
        The columns that were not used. `roles` says why.
    roles : dict
        The names of the columns, or variables, in each role.
    code_format : str, or None for vectors
    n_bits : int, or None
    metric : str, or None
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
        texts: Sequence[str] | None = None,
        n_features: int | None = None,
        usual_id: str | None = None,
        queries: bool = False,
        codes: str | None = None,
        usual_codes: str | None = None,
        n_bits: int | None = None,
        metric: str | None = None,
        text: TextFormat | None = None,
    ) -> None:
        file = self._file = open_file(locate(path), text)
        self.path, self.metric = file.path, metric or file.metric
        self.code_format = codes and check_choice("codes", codes, hashes.BITS_PER_VALUE)
        self.n_bits, self._usual_codes = n_bits, usual_codes
        self.feature_names: list[str] | None = None
        self.left_out: list[str] = []
        self._texts = texts
        self._raw: tuple[Roles, list[int]] | None = None
        self.n_rows: int | None
        self._n_expected = n_features
        self._spelling: str | None = None
        self._wants_codes = bool(codes or usual_codes) or self.metric in _CODE_METRICS
        self._may_be_codes = self._wants_codes or (n_features is None and self.metric is None)
        if isinstance(file, Table):
            usual_column = file.find(usual_id) if usual_id and file.has_header else None
            if usual_column not in (None, *file.select(ignore, "ignore")):
                id_column = id_column or usual_id
            self._choose_columns(file, Choices(None, features, ignore, id_column), names)
        else:
            usual = _QUERY_VARIABLES if queries else FEATURE_VARIABLES
            self._choose_variable(file, file.choose_features(features, ignore, usual), id_column)
        if n_features is not None and self.n_features != n_features:
            raise ValueError(
                f"{self.path} has {self.n_features:,} features, but {n_features:,} are expected; "
                "choose them with `features` or `ignore`"
            )

    def _choose_variable(self, file: Variables, name: str, id_column: str | None) -> None:
        self._variable = name
        self.n_rows, self.n_features = file.variables[name].shape
        # A file's "ids" belong to its items, not to queries that happen to be as many.
        usual_ids = None if name.lower() in ("queries", "test") else "ids"
        self._ids = file.texts(id_column, usual_ids, self.n_rows, "id_column")
        self.id_name: str | None = None if self._ids is None else id_column or "id"
        self.roles = {"features": [name]} | ({"id": [id_column or "ids"]} if self.id_name else {})

    def _choose_columns(self, table: Table, choices: Choices, names: Sequence[str] | None) -> None:
        roles = Roles.chosen(table, choices)
        picked = [c for c in table.select(choices.features, "features") if c not in roles.ignored]
        # Columns that the user picks under other names than the model's are taken in that order.
        is_renamed = picked and not set(map(table.find, names or ())) <= set(picked)
        format = self.code_format or table.code_format or self._usual_codes
        has_one_name = self._wants_codes and len(names or ()) == 1
        if names and table.has_header and not is_renamed:
            if not has_one_name or table.find(names[0]) is not None:
                roles.features = table.columns_for(names)
        elif table.code_format:
            roles.features = [0]
        if self._may_be_codes and not picked and not roles.features:
            roles.features = hashes.find_hashes(roles, format)
        if roles.features:
            choose_id(roles)
            if not names:
                explain_the_rest(roles)
        else:
            choose_features(roles, choices.features, self._n_expected)
        if not (columns := roles.features):
            raise roles.no_features()
        if self._texts is not None:
            starts = np.cumsum([0] + [table.widths.get(column, 1) for column in columns])
            wanted = {place for place, name in enumerate(names or ()) if name in self._texts}
            roles.take_raw([c for c, at in zip(columns, starts, strict=False) if at in wanted])
            self._raw = roles, columns
        numbers = [roles.features] if roles.features else []
        self._wanted = Wanted(numbers, [*roles.id, *roles.texts], roles.blank)
        if self._may_be_codes:
            self._look_for_hashes(table, roles, format)
        self.roles, self.left_out = roles.summary(), roles.left_out
        self.id_name = (
            ((table.has_header and table.names[roles.id[0]]) or "id") if roles.id else None
        )
        self.feature_names = table.value_names(columns)
        self.n_rows, self.n_features = table.n_rows, table.width_of(columns)

    def _look_for_hashes(self, table: Table, roles: Roles, format: str | None) -> None:
        """Arrange to read a column of hashes as it is spelled, never as floats."""
        columns, n_bits = roles.features, self.n_bits or table.n_bits
        if len(columns) > 1 and format not in (None, "words", "integer"):
            return
        spelling = hashes.spelling_of(table, columns[0], format, n_bits)
        if not spelling or (len(columns) > 1 and spelling != "integer"):
            return
        if any(hashes.spelling_of(table, c, format, n_bits) != spelling for c in columns):
            return
        is_words = not self.code_format and set(columns) <= set(table.uint64_columns)
        own = table.code_format or ("words" if is_words else hashes.USUAL_FORMATS[spelling])
        usual = None if "bits" in (spelling, self._usual_codes) else self._usual_codes
        self._spelling, self.code_format = spelling, self.code_format or usual or own
        if spelling == "bits":
            self.code_format = "bits"
        cell = max(table.samples[columns[0]], key=len)
        self.n_bits = n_bits or len(columns) * hashes.default_bits(spelling, cell)
        self._wanted = Wanted([], [*roles.id, *columns], raw=True)
        self._n_ids = len(roles.id)

    def _as_wanted(self, X: Any) -> Any:
        """Pack a matrix that holds codes. Its first batch settles the format."""
        if not self.code_format and self._may_be_codes:
            if hashes.are_words(X):
                self.code_format = "integer" if self._usual_codes == "integer" else "words"
            elif self._wants_codes:
                self.code_format = self._usual_codes or hashes.usual_format(X)
        if not self.code_format:
            if self._may_be_codes and self.n_features == 1 and hashes.are_rounded(X):
                raise ValueError(
                    f"{self.path} seems to hold hashes that were saved as floats, which have lost "
                    "their last digits; export them as text. If they are measurements, name a "
                    "`metric`"
                )
            return X
        self.n_bits = self.n_bits or X.shape[1] * hashes.BITS_PER_VALUE[self.code_format]
        return hashes.matrix_codes(X, self.code_format, self.n_bits)

    def _of_piece(self, table: Table, piece: Piece) -> tuple[Any, Texts | None]:
        if self._raw:
            n_ids = len(self._raw[0].id)
            X = piece.matrices[0] if piece.matrices else np.empty((len(piece.positions), 0))
            return as_table(*self._raw, X, piece.texts[n_ids:]), piece.texts[0] if n_ids else None
        if not self._spelling:
            return self._as_wanted(piece.matrices[0]), next(iter(piece.texts), None)
        from hashldl.datasets._arrow_values import as_texts

        assert self.code_format
        assert self.n_bits
        ids, columns = piece.texts[: self._n_ids], piece.texts[self._n_ids :]
        try:
            X = hashes.column_codes(columns, self._spelling, self.code_format, self.n_bits)
        except RowError as error:
            place = table.place(piece.positions[error.row], self._wanted.texts[-1])
            raise ValueError(error.at(place)) from None
        return X, as_texts(ids[0]) if ids else None

    def _id_texts(self, rows: slice) -> Texts | None:
        if self._ids is None:
            return None
        import pyarrow as pa

        from hashldl._base.arrow import text_column

        return pa.chunked_array([text_column(self._ids[rows].tolist()).cast(pa.string())])

    def read(self) -> Batch:
        """Return all the rows. Those of a .npy or vecs file are mapped, not read."""
        if isinstance(self._file, Variables):
            X = self._as_wanted(self._file.read(self._variable))
            return Batch(X, self._id_texts(slice(None)), 0)
        return Batch(*self._of_piece(self._file, self._file.whole(self._wanted)), 0)

    def batches(self, result_width: int = 1) -> Iterator[Batch]:
        """Yield the rows in batches of bounded size, with room for `result_width` values a row."""
        start, n_rows = 0, min(max(1, _BATCH_VALUES // max(1, result_width)), _MAX_BATCH_ROWS)
        if isinstance(self._file, Table):
            for piece in self._file.pieces(self._wanted):
                X, ids = self._of_piece(self._file, piece)
                for rows in row_slices(len(X), 1, n_rows):
                    yield Batch(X[rows], None if ids is None else ids[rows], start + rows.start)
                start += len(piece.positions)
            return
        width = 1 if self._file.variables[self._variable].kind == SPARSE else self.n_features
        n_rows = min(max(1, _BATCH_VALUES // width), n_rows)
        for X in self._file.batches(self._variable, n_rows):
            yield Batch(self._as_wanted(X), self._id_texts(slice(start, start + n_rows)), start)
            start += n_rows


def load_vectors(path: PathLike, features: Selection = None, **options: Any) -> Array:
    """Return a file's matrix: mapped for .npy and vecs files, and sparse if it was saved so.

    `features` names the variable or the columns. The other options are those of `Vectors`.
    """
    return Vectors(path, features=features, **options).read().X
