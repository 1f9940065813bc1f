"""hashldl search"""

from functools import partial
from typing import Annotated, Any

from hashldl.cli.arguments import Argument, Option
from hashldl.cli.console import check_output, print_facts, progress, rows_of
from hashldl.cli.options import (
    FileOptions,
    IndexFile,
    Jobs,
    OtherCodes,
    Rows,
    RowsAsJson,
    dense_if_needed,
    limit_threads,
)
from hashldl.cli.saved_index import holds_codes, open_index, open_rows_for
from hashldl.cli.threshold import Threshold

_USUAL_K = 10


def search(
    index_file: IndexFile,
    queries: Annotated[str, Argument(metavar="QUERIES", help="Vectors or codes, as indexed.")],
    *,
    k: Annotated[
        int | None,
        Option("-k", metavar="N", help="Hits for each query. [default: 10, or all within reach]"),
    ] = None,
    threshold: Threshold,
    recall: Annotated[
        float | None,
        Option(metavar="R", help="The share of true neighbours to find: 0.99, or 1 to be exact."),
    ] = None,
    rerank: Annotated[
        int | None,
        Option(metavar="N", help="Candidates to rank by exact distance; 0 uses the codes alone."),
    ] = None,
    codes: OtherCodes = None,
    output: Rows = None,
    as_json: RowsAsJson = False,
    jobs: Jobs = None,
    file_options: FileOptions,
) -> None:
    """Find each query's nearest items, or all those within a threshold.

    The output has a row for each hit: query, rank, id and distance.

    Examples:
      hashldl search items.hldl queries.npy -k 10
      hashldl search items.hldl sift-128-euclidean.hdf5 --recall 0.95 -o hits.parquet
      hashldl search molecules.hldl leads.fps --min-similarity 0.4
    """
    import numpy as np

    from hashldl._base.arrow import as_column
    from hashldl._base.validation import check_integer
    from hashldl.cli import hits
    from hashldl.cli.writers import row_writer

    usual_k = _USUAL_K if k is None else check_integer("-k", k)
    check_output(output, index_file, queries)
    limit_threads(jobs)
    index = open_index(index_file)
    given = {"recall": recall, "rerank": rerank}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if options and holds_codes(index):
        raise ValueError(
            f"--{min(options)} needs an index of vectors, but {index_file} holds codes"
        )
    if options and threshold.is_given:
        raise ValueError(f"a search within a threshold is exact, so it takes no --{min(options)}")
    if threshold.is_given:
        find = partial(hits.within, radius=threshold.radius_for(index.metric), most=k, jobs=jobs)
    else:
        find = partial(hits.nearest, k=usual_k, n_jobs=jobs, **options)
    rows = open_rows_for(index, queries, codes, file_options, queries=True)

    header, n_queries, n_hits = ["query", "rank", "id", *threshold.names], 0, 0
    with (
        row_writer(output, header, as_json) as write,
        progress("Searching", rows.n_rows, show=output is not None) as advance,
    ):
        for Q, query_ids, start in rows.batches(len(header) * min(usual_k, len(index))):
            with rows_of(queries, start):
                for first, counts, ids, distances in find(index, dense_if_needed(Q)):
                    numbers = first + np.arange(len(counts)).repeat(counts)
                    query = (
                        as_column(start + numbers)
                        if query_ids is None
                        else query_ids.take(as_column(numbers))
                    )
                    ranks = 1 + np.arange(len(ids)) - (counts.cumsum() - counts).repeat(counts)
                    write([query, *map(as_column, [ranks, ids, *threshold.columns(distances)])])
                    n_queries, n_hits = n_queries + len(counts), n_hits + len(ids)
                    advance(len(counts))
    if output:
        print_facts({"file": str(output), "queries": n_queries, "hits": n_hits}, as_json)
