"""hashldl train"""

from pathlib import Path
from typing import Annotated, Any

from hashldl.cli.arguments import Argument, Option
from hashldl.cli.console import check_saved_output, print_facts, progress, rows_of
from hashldl.cli.info import facts_of
from hashldl.cli.options import (
    AsJson,
    FileOptions,
    LabelOptions,
    Method,
    MethodOptions,
    dense_if_needed,
    method_for,
)


def _fit_on_cluster(model: Any, address: str, X: Any, *beside: Any) -> None:
    from hashldl import distributed

    # Imported second, so that a missing extra is reported by name.
    from distributed import Client  # isort: skip

    if hasattr(X, "column_names"):  # A raw table is in memory already, so it is encoded here.
        from hashldl._encoding.encoder import TableEncoder
        from hashldl._encoding.frames import columns_of

        columns, names = columns_of(X), X.column_names
        encoder = TableEncoder.learn(columns, names, may_be_sparse=False)
        _fit_on_cluster(model, address, encoder(columns, names), *beside)
        model.encoder_, model.n_features_in_ = encoder, len(columns)
        return
    path = getattr(X, "filename", None)
    if path and path.suffix == ".npy" and (whole := distributed.read_npy(path)).shape == X.shape:
        X = whole
    with Client(address):
        distributed.fit(model, X, *beside)


def train(
    data: Annotated[str, Argument(metavar="DATA", help="A file, a public set by name, or digits.")],
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: Method = None,
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="Fit on this Dask cluster. Its workers read a .npy file themselves, by the same "
            "path; other data is sent to them.",
        ),
    ] = None,
    as_json: AsJson = False,
    method_options: MethodOptions,
    label_options: LabelOptions,
    file_options: FileOptions,
) -> None:
    """Fit a model to features and label distributions.

    Examples:
      hashldl train ratings.csv --labels 'joy:fear' --normalize -o model.hldl
      hashldl train embeddings.npy --labels-file votes.csv --normalize -o model.hldl
      hashldl train paper.mat --features X --labels D -m dbc-ldl --bits 256 -o model.hldl
    """
    import numpy as np

    method_options.check([method_for(method)])
    check_saved_output(output, data, label_options.labels_file)
    with progress("Reading"):
        rows = label_options.read(data, file_options)
    name, beside = method_for(method), (rows.y, rows.weights, rows.groups)
    with progress("Training"), rows_of(data):
        model = method_options.estimators([name])[name]
        if scheduler:
            _fit_on_cluster(model, scheduler, dense_if_needed(rows.X), *beside)
        else:
            model.fit(dense_if_needed(rows.X, model), *beside)
    # These are the attributes that fitting on DataFrames would have set.
    if rows.feature_names:
        model.feature_names_in_ = np.array(rows.feature_names, object)
    if rows.label_names:
        model.label_names_ = np.array(rows.label_names, object)
    # A few new rows would not show which column holds their names.
    if id_column := file_options.id_column or (
        rows.feature_names and rows.roles.get("id", [""])[0]
    ):
        model.annotations = {"id_column": id_column}
    model.save(output)
    facts = {
        "file": str(output),
        **facts_of(model),
        "rows": len(rows.y),
        "rows_without_votes": len(model.left_out_rows_) or None,
        "repeated_rows": model.n_repeats_ or None,
        "left_out": rows.left_out,
        "roles": rows.roles,
    }
    print_facts(facts, as_json)
