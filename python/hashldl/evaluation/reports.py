"""A comparison as text."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hashldl._base.spreadsheet import as_text
from hashldl._base.validation import check_choice
from hashldl.evaluation.results import Ranks, Results
from hashldl.metrics import METRICS

_SIGNIFICANCE = 0.05
_LEGEND = (
    "Mean ± deviation across folds. * marks the best, and those not significantly worse "
    f"(corrected paired t-test, p ≥ {_SIGNIFICANCE})."
)
_RANK_HEADER = [f"{name} rank" for name in Ranks._fields]
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "[": "{[}",
    **{character: f"${character}$" for character in "<>|*"},
    **{"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "≥": r"$\geq$"},
}


class _Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: str = ""


def _records(comparison: Results) -> Iterator[dict[str, Any]]:
    for dataset in comparison.datasets:
        ranks = comparison.ranks(dataset)
        best = {metric: comparison.best(dataset, metric) for metric in comparison.metrics}
        for method, result in comparison.on(dataset).items():
            scores = {
                metric: {
                    "mean": result.mean(metric),
                    "deviation": result.deviation(metric),
                    "p_value": comparison.p_value(dataset, method, best[metric], metric),
                    "folds": result.scores[metric].tolist(),
                }
                for metric in comparison.metrics
            }
            yield {
                "dataset": dataset,
                "method": method,
                "scores": scores,
                "fit_seconds": float(result.fit_seconds.mean()),
                "predict_seconds": float(result.predict_seconds.mean()),
                **{f"{name}_rank": rank for name, rank in ranks[method]._asdict().items()},
            }


def _row(record: dict[str, Any]) -> list[str]:
    return [
        record["method"],
        *(
            f"{score['mean']:.4f} ± {score['deviation']:.4f}"
            + "*" * (score["p_value"] >= _SIGNIFICANCE)
            for score in record["scores"].values()
        ),
        *(f"{record[name]:.4f}" for name in ("fit_seconds", "predict_seconds")),
        *(f"{record[f'{name}_rank']:.2f}" for name in Ranks._fields),
    ]


def _tables(comparison: Results) -> Iterator[_Table]:
    metrics = [f"{m} {'↑' if METRICS[m].greater_is_better else '↓'}" for m in comparison.metrics]
    header = ["method", *metrics, "fit (s)", "predict (s)", *_RANK_HEADER]
    records = list(_records(comparison))
    n_folds = len(comparison.results[0].fit_seconds)
    for dataset in comparison.datasets:
        rows = [_row(record) for record in records if record["dataset"] == dataset]
        yield _Table(
            f"{dataset}, {n_folds} folds", header, rows, " ".join(comparison.notes.get(dataset, ()))
        )
    if len(comparison.datasets) > 1:
        rows = [[m, *(f"{r:.2f}" for r in ranks)] for m, ranks in comparison.ranks().items()]
        yield _Table("Mean ranks over all sets", ["method", *_RANK_HEADER], rows)


def _json(comparison: Results) -> str:
    mean_ranks = {method: ranks._asdict() for method, ranks in comparison.ranks().items()}
    results = list(_records(comparison))
    return json.dumps(
        {"results": results, "mean_ranks": mean_ranks, "notes": comparison.notes}, indent=2
    )


def _csv(comparison: Results) -> str:
    rows = []
    for record in _records(comparison):
        row = {name: as_text(record.pop(name)) for name in ("dataset", "method")}
        for metric, score in record.pop("scores").items():
            row[metric] = score["mean"]
            row |= {f"{metric}_{name}": score[name] for name in ("deviation", "p_value")}
        rows.append(row | record)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().removesuffix("\n")


def _markdown(comparison: Results) -> str:
    def escape(text: str) -> str:
        # An underscore between letters or digits is not markup.
        markup = r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])"
        return re.sub(markup, r"\\\g<0>", " ".join(text.split()))

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(escape, cells))} |"

    parts = [
        "\n".join([f"### {escape(title)}\n", line(header), "|---" * len(header) + "|"])
        + "".join("\n" + line(row) for row in rows)
        + (notes and f"\n\n{escape(notes)}")
        for title, header, rows, notes in _tables(comparison)
    ]
    return "\n\n".join([*parts, escape(_LEGEND)])


def _latex(comparison: Results) -> str:
    def escape(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    def line(cells: list[str]) -> str:
        return " & ".join(map(escape, cells)) + r" \\"

    lines = []
    for title, header, rows, notes in _tables(comparison):
        legend = f" {_LEGEND} {notes}".rstrip() if len(header) > 1 + len(_RANK_HEADER) else ""
        lines += [r"\begin{table*}", rf"\caption{{{escape(f'{title}.{legend}')}}}", r"\centering"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\hline", line(header)]
        lines += [r"\hline", *map(line, rows), r"\hline", r"\end{tabular}", r"\end{table*}", ""]
    return "\n".join(lines).rstrip()


FORMATS: dict[str, Callable[[Results], str]] = {
    "json": _json,
    "csv": _csv,
    "markdown": _markdown,
    "latex": _latex,
}


def report(comparison: Results, format: str) -> str:
    """Return a comparison as "json", "csv", "markdown" or "latex"."""
    return FORMATS[check_choice("format", format, FORMATS)](comparison)


def terminal_tables(comparison: Results, width: int = 80) -> Iterator[Any]:
    """Yield what a Rich console of this width prints: a column for each method, then a legend."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    for title, header, rows, notes in _tables(comparison):
        widest = max(len(cell) for row in rows for cell in row) + 3
        per_table = max(1, (width - max(map(len, header)) - 1) // widest)
        for start in range(0, len(rows), per_table):
            names, *lines = zip(header, *rows[start : start + per_table], strict=True)
            table = Table(title=Text(title), title_justify="left", box=box.SIMPLE_HEAD)
            table.show_edge = table.pad_edge = False
            for name in names:
                table.add_column(Text(name), overflow="fold")
            for cells in lines:
                table.add_row(*(Text(c, "bold" if c.endswith("*") else "") for c in cells))
            yield from (table, "")
        if notes:
            yield from (Text(notes), "")
    yield Text(_LEGEND, "dim")
