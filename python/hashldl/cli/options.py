"""Options that several commands share."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from hashldl.cli.arguments import Argument, Option

if TYPE_CHECKING:
    from hashldl.datasets import Dataset, Vectors

METHOD_NAMES = "two-step, dbc-ldl, bc-ldl, bfgs-ldl, iis-ldl, cpnn, ldsvr, aa-knn, mean"

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
RowsAsJson = Annotated[
    bool, Option("--json", help="Print the rows as JSON lines, or with -o the summary as JSON.")
]
Jobs = Annotated[int | None, Option("--jobs", "-j", metavar="N", help="Threads. [default: all]")]
Seed = Annotated[int, Option("--seed", metavar="N", help="Seeds every random choice.")]
Method = Annotated[
    str | None,
    Option("--method", "-m", metavar="NAME", help=f"One of {METHOD_NAMES}. [default: two-step]"),
]
Rows = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="A .csv, .tsv, .jsonl or .parquet file. [default: CSV on standard output]",
    ),
]


IndexFile = Annotated[Path, Argument(metavar="INDEX", help="A file from 'hashldl index'.")]
Metric = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="euclidean, cosine or inner_product; for codes, hamming, jaccard or tanimoto.",
    ),
]
Codes = Annotated[
    str | None,
    Option(
        metavar="FORMAT",
        help="The file holds codes: hex, integer or fps (a hash a cell), words (uint64), bits "
        "(a column each), or bytes as faiss, packbits, ubinary or binary.",
    ),
]
OtherCodes = Annotated[
    str | None, Option(metavar="FORMAT", help="The format of codes, if not the index's.")
]


def _text(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=help)


def _joined(selection: list[str] | None) -> str | list[str] | None:
    """One use of an option may list names between commas; repeated uses give one name each."""
    return selection[0] if selection and len(selection) == 1 else selection or None


@dataclass
class FileOptions:
    features: Annotated[
        list[str] | None,
        _text(
            "--features",
            "COLUMNS",
            "Feature columns, or the variable. [default: the vector, or all that are usable]",
        ),
    ] = None
    ignore: Annotated[list[str] | None, _text("--ignore", "COLUMNS", "Columns to leave out.")] = (
        None
    )
    id_column: Annotated[str | None, _text("--id", "COLUMN", "The ids of the rows.")] = None
    delimiter: Annotated[
        str | None, _text("--delimiter", "CHAR", "CSV: what separates cells, or 'tab'.")
    ] = None
    decimal: Annotated[str | None, _text("--decimal", ".|,", "CSV: the decimal mark.")] = None
    encoding: Annotated[str, _text("--encoding", "NAME", "CSV: such as cp1252.")] = "utf-8"
    skip_rows: Annotated[int, _text("--skip-rows", "N", "CSV: lines to skip at the top.")] = 0
    header_rows: Annotated[
        int | None, _text("--header-rows", "N", "CSV: header rows; the first has the names.")
    ] = None
    totals_row: Annotated[
        bool | None,
        Option("--totals-row/--no-totals-row", help="CSV: the last row is totals; leave it out."),
    ] = None
    sheet: Annotated[str | None, _text("--sheet", "NAME", "Excel: the sheet to read.")] = None

    def keywords(self) -> dict[str, Any]:
        from hashldl.datasets import TextFormat

        text = {field.name: getattr(self, field.name) for field in dataclasses.fields(TextFormat)}
        if self.delimiter in ("tab", r"\t"):
            text["delimiter"] = "\t"
        return {
            "features": _joined(self.features),
            "ignore": _joined(self.ignore),
            "id_column": self.id_column,
            "text": TextFormat(**text),
        }

    def open(self, path: str, **more: Any) -> "Vectors":
        from hashldl.datasets import Vectors

        return Vectors(path, **self.keywords(), **more)


@dataclass
class LabelOptions:
    labels: Annotated[
        list[str] | None,
        _text(
            "--labels",
            "COLUMNS",
            "Label columns ('joy,fear', 'joy:fear', 'votes_*'), one column of classes or votes, "
            "or the variable. [default: label*]",
        ),
    ] = None
    labels_file: Annotated[
        Path | None, _text("--labels-file", "FILE", "A second file that holds the labels.")
    ] = None
    labels_id: Annotated[
        str | None,
        _text("--labels-id", "COLUMN", "The key of that file. [default: the shared one]"),
    ] = None
    group: Annotated[
        str | None, _text("--group", "COLUMN", "Rows of one group are held out together.")
    ] = None
    weights: Annotated[str | None, _text("--weights", "COLUMN", "The weight of each row.")] = None
    normalize: Annotated[
        bool, Option("--normalize", help="The labels are vote counts or percentages.")
    ] = False

    def read(self, path: str, file: FileOptions) -> "Dataset":
        from hashldl import datasets

        data = datasets.read(
            path,
            labels=_joined(self.labels),
            labels_file=self.labels_file,
            normalize=self.normalize,
            raw=True,
            labels_id=self.labels_id,
            group=self.group,
            weights=self.weights,
            **file.keywords(),
        )
        data.check_features()
        return data


@dataclass
class MethodOptions:
    bits: Annotated[int | None, _text("--bits", "N", "Code length.")] = None
    neighbors: Annotated[int | None, _text("--neighbors", "N", "Neighbours to average.")] = None
    settings: Annotated[
        list[str] | None, _text("--set", "NAME=VALUE", "Any other parameter. May be repeated.")
    ] = None
    seed: Seed = 0
    jobs: Jobs = None

    def check(self, names: list[str]) -> dict[str, Any]:
        """Return the parameters given. This is quick, so it comes before any data is read."""
        from hashldl._base.validation import check_choice, check_integer, check_n_bits
        from hashldl.evaluation.methods import METHODS

        for name in names:
            check_choice("--method", name, METHODS)
        check_integer("--seed", self.seed, 0, 2**32 - 1)
        limit_threads(self.jobs)
        given = {"n_bits": self.bits, "n_neighbors": self.neighbors}
        given = {name: value for name, value in given.items() if value is not None}
        given |= dict(map(_setting, self.settings or ()))
        check_n_bits(given.get("n_bits", 1))
        return given

    def estimators(self, names: list[str], **shared: Any) -> dict[str, Any]:
        from hashldl.evaluation.methods import method

        given = self.check(names)
        shared = {"random_state": self.seed, "n_jobs": self.jobs} | shared | given
        estimators = {name: method(name, **shared) for name in names}
        known = {name for estimator in estimators.values() for name in estimator.get_params()}
        if unknown := given.keys() - known:
            raise ValueError(
                f"there is no parameter {unknown.pop()} in {', '.join(names)}; "
                f"there are: {', '.join(sorted(known)) or 'none'}"
            )
        return estimators


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--set needs NAME=VALUE, not {text!r}")
    as_json = {"True": "true", "False": "false", "None": "null"}.get(value, value)
    try:
        return name, json.loads(as_json)
    except ValueError:
        return name, value


def metric_of(file: "Vectors") -> str:
    """Return the metric for a file that has been read: the user's, its own, or the usual one."""
    of_codes = ("hamming", "jaccard", "tanimoto")
    known = of_codes if file.code_format else ("euclidean", "cosine", "inner_product")
    if file.metric not in (None, *known):
        raise ValueError(
            f"{file.path} holds {'codes' if file.code_format else 'vectors'}, not suited to the "
            f"metric {file.metric!r}; choose one with --metric: {', '.join(known)}"
        )
    return (file.metric or known[0]).replace("tanimoto", "jaccard")


def is_wide_and_sparse(X: Any) -> bool:
    from hashldl._base.limits import MAX_NARROW_FEATURES
    from hashldl._base.matrices import is_sparse

    return is_sparse(X) and bool(X.shape[1] > MAX_NARROW_FEATURES)


def method_for(given: str | None) -> str:
    return given.lower() if given else "two-step"


def dense_if_needed(X: Any, *estimators: Any) -> Any:
    """Make narrow sparse features dense for methods that take no others. Wide ones are refused."""
    from hashldl._base.limits import check_result_size
    from hashldl._base.matrices import is_sparse

    if not is_sparse(X) or is_wide_and_sparse(X):
        return X
    if estimators and all(estimator.takes_sparse for estimator in estimators):
        return X
    check_result_size(X.shape[0], X.shape[1], X.dtype.itemsize)
    return X.toarray()


def limit_threads(jobs: int | None) -> None:
    """Hold the file readers to --jobs."""
    if jobs is not None:
        import pyarrow as pa

        from hashldl._base.threads import thread_count

        pa.set_cpu_count(thread_count(jobs))
