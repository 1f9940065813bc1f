"""hashldl dedupe"""

from pathlib import Path
from typing import Annotated

from hashldl.cli.arguments import Argument, Option
from hashldl.cli.console import check_output, print_facts, progress, rows_of
from hashldl.cli.options import (
    Codes,
    FileOptions,
    Jobs,
    Metric,
    Rows,
    RowsAsJson,
    Seed,
    dense_if_needed,
    limit_threads,
    metric_of,
)
from hashldl.cli.saved_index import open_index, open_rows_for
from hashldl.cli.threshold import Threshold


def dedupe(
    data: Annotated[str, Argument(metavar="DATA", help="Hashes, fingerprints or vectors.")],
    *,
    threshold: Threshold,
    output: Rows = None,
    method: Annotated[
        str, Option(metavar="NAME", help="How to group: leader, components or butina.")
    ] = "leader",
    against: Annotated[
        Path | None, Option(metavar="INDEX", help="Drop items that are close to this index's too.")
    ] = None,
    recall: Annotated[
        float,
        Option(metavar="R", help="For vectors: the share of close pairs to find. 1 is exact."),
    ] = 1.0,
    metric: Metric = None,
    codes: Codes = None,
    bits: Annotated[int | None, Option(metavar="N", help="The length of the codes.")] = None,
    seed: Seed = 0,
    as_json: RowsAsJson = False,
    jobs: Jobs = None,
    file_options: FileOptions,
) -> None:
    """Group near-duplicates, and choose one of each group to keep.

    The output has a row for each item: its id, its group (the id of the item that is kept in its
    place), whether to keep it, and its distance from that item.

    Examples:
      hashldl dedupe photos.csv --radius 6 -o groups.csv
      hashldl dedupe molecules.fps --min-similarity 0.7 --method butina -o groups.csv
      hashldl dedupe embeddings.npy --metric cosine --min-similarity 0.9 -o groups.parquet
      hashldl dedupe uploads.csv --against photos.hldl --radius 6
    """
    from hashldl._base.validation import check_choice, check_recall
    from hashldl.cli.grouping import Grouping, write_groups
    from hashldl.cli.writers import row_writer
    from hashldl.index.duplicates import METHODS

    if not threshold.is_given:
        raise ValueError("say how close duplicates are, with --radius or --min-similarity")
    check_choice("--method", method, METHODS)
    check_recall(recall)
    check_output(output, data, against)
    limit_threads(jobs)
    index = open_index(against) if against else None
    header = ["id", "group", "keep", *threshold.names] + ["in_index"] * bool(against)
    with row_writer(output, header, as_json) as write:
        with progress("Reading"), rows_of(data):
            if index is None:
                file = file_options.open(data, codes=codes, n_bits=bits, metric=metric)
            else:
                file = open_rows_for(index, data, codes, file_options, queries=False)
            X, ids, _ = file.read()
        own = metric_of(file) if index is None else index.metric
        if metric is not None and own != metric.replace("tanimoto", "jaccard"):
            raise ValueError(f"--metric is {metric}, but that of {against} is {own}")
        if index is not None and bits not in (None, index.n_bits):
            raise ValueError(f"--bits is {bits}, but {against} has {index.n_bits}")
        grouping = Grouping(own, file.n_bits, threshold.radius_for(own), method, recall, seed, jobs)
        with rows_of(data):
            groups = grouping.groups(dense_if_needed(X), index)
        write_groups(write, groups, ids, threshold)
    if output:
        n_items, n_kept = len(groups.is_kept), int(groups.is_kept.sum())
        facts = {
            "file": str(output),
            "items": n_items,
            "kept": n_kept,
            "duplicates": n_items - n_kept,
        }
        if groups.matches is not None:
            facts["in_index"] = len(groups.matches)
        print_facts(facts | {"metric": own, "roles": file.roles}, as_json)
