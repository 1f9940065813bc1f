"""hashldl audit"""

import sys
from typing import Annotated

from hashldl.cli.arguments import Argument, Option
from hashldl.cli.console import check_output, print_facts, print_roles, progress, rows_of
from hashldl.cli.options import (
    FileOptions,
    LabelOptions,
    Method,
    MethodOptions,
    Rows,
    RowsAsJson,
    dense_if_needed,
    method_for,
)


def audit(
    data: Annotated[str, Argument(metavar="DATA", help="A file, a public set by name, or digits.")],
    *,
    output: Rows = None,
    top: Annotated[
        int | None, Option(metavar="N", help="List only this many rows. [default: all]")
    ] = None,
    method: Method = None,
    as_json: RowsAsJson = False,
    method_options: MethodOptions,
    label_options: LabelOptions,
    file_options: FileOptions,
) -> None:
    """List the rows whose labels look wrong, worst first.

    A row's score is the KL divergence of its labels from a prediction made without it, its copies
    and its group. Rows are numbered from 0.

    Examples:
      hashldl audit digits --top 10
      hashldl audit ratings.csv --labels 'joy:fear' --normalize -o suspects.csv
    """
    import pyarrow as pa

    from hashldl import evaluation
    from hashldl._base.arrow import as_column
    from hashldl._base.validation import check_integer
    from hashldl.cli.writers import row_writer

    method_options.check([method_for(method)])
    if top is not None:
        check_integer("--top", top)
    check_output(output, data, label_options.labels_file)
    with progress("Reading"):
        rows = label_options.read(data, file_options)
    name = method_for(method)
    model = method_options.estimators([name])[name]
    labels = rows.label_names or [f"label_{i}" for i in range(rows.y.shape[1])]
    header = ["row", *(["id"] if rows.ids is not None else []), "score", "given", "predicted"]
    header += [f"{kind}_{label}" for kind in ("given", "predicted") for label in labels]

    with row_writer(output, header, as_json) as write:
        with progress("Auditing"), rows_of(data):
            X, seed = dense_if_needed(rows.X, model), method_options.seed
            found = evaluation.audit(model, X, rows.y, rows.weights, rows.groups, random_state=seed)
        worst = found.rows[:top]
        sides = rows.y[worst] / rows.y[worst].sum(axis=1)[:, None], found.predictions[worst]
        ids = [] if rows.ids is None else [pa.array(rows.ids[worst])]
        likeliest = [pa.array(labels).take(side.argmax(axis=1)) for side in sides]
        degrees = [as_column(column) for side in sides for column in side.T]
        write([as_column(worst), *ids, as_column(found.scores[worst]), *likeliest, *degrees])

    if output:
        left_out = len(rows.y) - len(found.rows) or None
        facts = {"file": str(output), "rows": len(worst), "rows_without_votes": left_out}
        print_facts(facts | {"roles": rows.roles}, as_json)
    else:
        print_roles({data: rows.roles}, sys.stderr)
