"""hashldl evaluate"""

import json
import sys
from pathlib import Path
from typing import Annotated

from hashldl.cli.arguments import Argument, Option
from hashldl.cli.console import check_output, print_roles, progress, shows_progress
from hashldl.cli.options import (
    METHOD_NAMES,
    AsJson,
    FileOptions,
    LabelOptions,
    MethodOptions,
    dense_if_needed,
    is_wide_and_sparse,
)

_FORMAT_OF_SUFFIX = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}


def _expanded(given: list[str] | None, groups: dict[str, tuple[str, ...]]) -> list[str]:
    words = [word.strip().lower() for text in given or ["default"] for word in text.split(",")]
    return list(dict.fromkeys(name for word in words for name in groups.get(word, [word])))


def _format(output: Path | None, format: str | None, as_json: bool) -> str | None:
    """Return the report's format. None means tables for the terminal."""
    from hashldl._base.validation import check_choice
    from hashldl.evaluation import FORMATS

    if as_json or format:
        return check_choice("--format", "json" if as_json else format, FORMATS)
    if output and output.suffix.lower() not in _FORMAT_OF_SUFFIX:
        raise ValueError(
            f"pass --format, or end {output} in one of: {', '.join(_FORMAT_OF_SUFFIX)}"
        )
    return _FORMAT_OF_SUFFIX[output.suffix.lower()] if output else None


def evaluate(
    data: Annotated[
        list[str], Argument(metavar="DATA...", help="Files, public sets by name, or digits.")
    ],
    *,
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            "--methods",
            "-m",
            metavar="NAMES",
            help=f"Any of {METHOD_NAMES}; or paper, or all. "
            "[default: two-step,dbc-ldl,aa-knn,mean]",
        ),
    ] = None,
    metrics: Annotated[
        list[str] | None,
        Option("--metrics", metavar="NAMES", help="Metrics, or all. [default: the paper's six]"),
    ] = None,
    folds: Annotated[int, Option(metavar="N", help="Folds.")] = 10,
    tune_k: Annotated[
        bool, Option("--tune-k", help="Choose the neighbours, 10 to 50, inside each training fold.")
    ] = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A .json, .csv, .md or .tex file."),
    ] = None,
    format: Annotated[
        str | None, Option(metavar="NAME", help="json, csv, markdown or latex.")
    ] = None,
    as_json: AsJson = False,
    method_options: MethodOptions,
    label_options: LabelOptions,
    file_options: FileOptions,
) -> None:
    """Compare methods by cross-validation.

    Examples:
      hashldl evaluate digits
      hashldl evaluate SBU_3DFE M2B --method paper --tune-k -o tables.tex
      hashldl evaluate faces.csv --labels 'votes_*' --normalize --group person --json
    """
    from hashldl import evaluation
    from hashldl._base.validation import check_integer
    from hashldl._saving.atomic import replacing
    from hashldl.metrics import METRICS, PAPER_METRICS

    names = _expanded(
        methods,
        {
            "default": evaluation.DEFAULT_METHODS,
            "paper": evaluation.PAPER_METHODS,
            "all": tuple(evaluation.METHODS),
        },
    )
    if "n_neighbors" in method_options.check(names) and tune_k:
        raise ValueError("--tune-k chooses the number of neighbours, so it cannot be given too")
    check_integer("--folds", folds, 2)
    format = _format(output, format, as_json)
    check_output(output, *data, label_options.labels_file)
    if label_options.labels_file and len(data) > 1:
        raise ValueError("--labels-file goes with one file of features, not several")

    stems = [Path(path).stem for path in data]
    sets, roles = {}, {}
    for path, stem in zip(data, stems, strict=True):
        with progress("Reading"):
            rows = label_options.read(path, file_options)
        roles[path] = rows.roles
        sets[stem if stems.count(stem) == 1 else path] = rows.X, rows.y, rows.groups, rows.weights
    if methods is None and any(is_wide_and_sparse(X) for X, *_ in sets.values()):
        names = [name for name in names if evaluation.method(name).takes_sparse]
    estimators = method_options.estimators(names)
    comparison = evaluation.compare(
        {
            name: (dense_if_needed(X, *estimators.values()), *rest)
            for name, (X, *rest) in sets.items()
        },
        estimators,
        metrics=_expanded(metrics, {"default": tuple(PAPER_METRICS), "all": tuple(METRICS)}),
        n_folds=folds,
        tune_k=tune_k,
        random_state=method_options.seed,
        verbose=shows_progress(),
    )

    report = evaluation.report(comparison, format) if format else ""
    if format == "json":
        report = json.dumps(json.loads(report) | {"roles": roles}, indent=2)
    if output:
        with replacing(output) as draft:
            draft.write_text(report + "\n", "utf-8")
    if format and not output:
        print(report)
        if format != "json":
            print_roles(roles, sys.stderr)
        for name, notes in comparison.notes.items() if format == "csv" else ():
            print_roles({name: {"note": notes}} if notes else {}, sys.stderr)
    else:
        from rich.console import Console

        print_roles(roles, sys.stdout)
        console = Console()
        for part in evaluation.terminal_tables(comparison, console.width):
            console.print(part)
