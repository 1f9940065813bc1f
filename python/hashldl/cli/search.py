"""hashldl search"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hashldl
from hashldl.cli.console import check_output, print_facts, progress, rows_of
from hashldl.cli.info import columns_of
from hashldl.cli.options import FileOptions, Jobs, Rows, RowsAsJson, dense_if_needed, limit_threads

_HEADER = ["query", "rank", "id", "distance"]


def search(
    index_file: Annotated[Path, Argument(metavar="INDEX", help="A file from 'hashldl index'.")],
    queries: Annotated[str, Argument(metavar="QUERIES", help="Vectors or codes, as indexed.")],
    *,
    k: Annotated[int, Option("-k", metavar="N", help="Neighbours for each query.")] = 10,
    recall: Annotated[
        float | None,
        Option(metavar="R", help="The share of true neighbours to find: 0.99, or 1 to be exact."),
    ] = None,
    rerank: Annotated[
        int | None,
        Option(metavar="N", help="Candidates to rank by exact distance; 0 uses the codes alone."),
    ] = None,
    codes: Annotated[
        str | None, Option(metavar="FORMAT", help="The format of codes, if not the index's.")
    ] = None,
    output: Rows = None,
    as_json: RowsAsJson = False,
    jobs: Jobs = None,
    file_options: FileOptions,
) -> None:
    """Find each query's nearest items.

    The output has a row for each hit: query, rank, id and distance.

    \b
    Examples:
      hashldl search items.hldl queries.npy -k 10
      hashldl search items.hldl sift-128-euclidean.hdf5 --recall 0.95 -o hits.parquet
    """
    import numpy as np

    from hashldl._base.validation import check_integer
    from hashldl.cli.ids import id_column
    from hashldl.cli.writers import as_column, row_writer

    check_integer("-k", k)
    check_output(output, index_file, queries)
    limit_threads(jobs)
    # Mapped, the index need not fit in memory; verified, a damaged one gives no wrong answers.
    index = hashldl.load(index_file, mmap=True, verify=True)
    if not hasattr(index, "search"):
        kind = type(index).__name__
        raise ValueError(f"{index_file} holds a {kind}, not an index from 'hashldl index'")
    holds_codes = isinstance(index, hashldl.HammingIndex)
    given = {"recall": recall, "rerank": rerank}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if options and holds_codes:
        raise ValueError(
            f"--{min(options)} needs an index of vectors, but {index_file} holds codes"
        )
    if codes and not holds_codes:
        raise ValueError(f"--codes needs an index of codes, but {index_file} holds vectors")
    of_codes: dict[str, Any] = {}
    if holds_codes:
        usual = index.annotations.get("codes")
        of_codes = {
            "codes": codes,
            "usual_codes": usual,
            "n_bits": index.n_bits,
            "metric": index.metric,
        }
    rows = file_options.open(
        queries,
        names=columns_of(index),
        n_features=getattr(index, "n_features", None),
        usual_id=index.annotations.get("id_column"),
        queries=True,
        **of_codes,
    )

    n_queries = n_hits = 0
    with (
        row_writer(output, _HEADER, as_json) as write,
        progress("Searching", rows.n_rows, show=output is not None) as advance,
    ):
        for Q, query_ids, start in rows.batches(len(_HEADER) * min(k, len(index))):
            with rows_of(queries, start):
                distances, ids = index.search(dense_if_needed(Q), k, n_jobs=jobs, **options)
            count, width = ids.shape
            numbers = np.arange(count).repeat(width)
            query = (
                as_column(start + numbers)
                if query_ids is None
                else query_ids.take(as_column(numbers))
            )
            ranks = np.tile(np.arange(1, width + 1), count)
            write([query, as_column(ranks), id_column(ids), as_column(distances)])
            n_queries, n_hits = n_queries + count, n_hits + ids.size
            advance(count)
    if output:
        print_facts({"file": str(output), "queries": n_queries, "hits": n_hits}, as_json)
