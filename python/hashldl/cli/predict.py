"""hashldl predict"""

from pathlib import Path
from typing import Annotated

import hashldl
from hashldl.cli.arguments import Argument, Option
from hashldl.cli.console import check_output, print_facts, progress, rows_of
from hashldl.cli.options import FileOptions, Jobs, Rows, RowsAsJson, dense_if_needed, limit_threads


def predict(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A file from 'hashldl train'.")],
    data: Annotated[str, Argument(metavar="DATA", help="The features.")],
    *,
    output: Rows = None,
    spread: Annotated[
        bool, Option("--spread", help="Add each label's deviation among the neighbours.")
    ] = False,
    interval: Annotated[
        float | None,
        Option(metavar="SHARE", help="Add bounds that hold this share of degrees, such as 0.9."),
    ] = None,
    as_json: RowsAsJson = False,
    jobs: Jobs = None,
    file_options: FileOptions,
) -> None:
    """Predict a label distribution for each row.

    Columns are matched to the model's by name. Ids and label names are carried to the output.

    Examples:
      hashldl predict model.hldl new.csv -o predictions.csv
      hashldl predict model.hldl new.csv --interval 0.9
      hashldl predict model.hldl embeddings.npy --json
    """
    from hashldl._base.arrow import as_column
    from hashldl.cli.writers import row_writer

    check_output(output, model_file, data)
    limit_threads(jobs)
    model = hashldl.load(model_file)
    kind = type(model).__name__
    if not hasattr(model, "n_labels_"):
        raise ValueError(f"{model_file} holds a {kind}, not a model from 'hashldl train'")
    if spread and not hasattr(model, "spread"):
        raise ValueError(f"--spread needs a model that averages neighbours, not a {kind}")
    if interval is not None and not 0 < interval < 1:
        raise ValueError(f"--interval must be between 0 and 1, such as 0.9, not {interval:g}")
    if hasattr(model, "n_jobs"):
        model.n_jobs = jobs
    # The reader matches the columns, and hands them to the model in its own order.
    names = vars(model).pop("feature_names_in_", None)
    # Without an encoder, only a fence can stand in for a missing value.
    texts: list[str] | None = None if model.fence_ is None else []
    if hasattr(model, "encoder_"):
        kinds = zip(() if names is None else names, model.encoder_.kinds(), strict=False)
        texts = [name for name, kind in kinds if kind != "numbers"]
    rows = file_options.open(
        data,
        names=None if names is None else names.tolist(),
        texts=texts,
        n_features=model.n_features_in_,
        usual_id=model.annotations.get("id_column"),
        queries=True,
    )

    labels = [f"label_{i}" for i in range(model.n_labels_)]
    if model.label_names_ is not None:
        labels = model.label_names_.tolist()
    extras = ["spread"] * spread + ["low", "high"] * bool(interval)
    header = labels + [f"{label}_{extra}" for extra in extras for label in labels]
    if rows.id_name:
        header.insert(0, f"row_{rows.id_name}" if rows.id_name in header else rows.id_name)
    n_rows = 0
    with (
        row_writer(output, header, as_json) as write,
        progress("Predicting", rows.n_rows, show=output is not None) as advance,
    ):
        for X, ids, start in rows.batches(len(header)):
            with rows_of(data, start):
                X = dense_if_needed(X, model)
                results = [model.predict(X), *([model.spread(X)] if spread else [])]
                results += model.predict_interval(X, interval) if interval else []
            columns = [as_column(column) for result in results for column in result.T]
            write(columns if ids is None else [ids, *columns])
            n_rows += X.shape[0]
            advance(X.shape[0])
    if output:
        print_facts({"file": str(output), "rows": n_rows, "columns": header}, as_json)
