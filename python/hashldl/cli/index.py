"""hashldl index"""

from pathlib import Path
from typing import Annotated, Any

import hashldl
from hashldl.cli.arguments import Argument, Option
from hashldl.cli.console import check_saved_output, print_facts, progress, rows_of
from hashldl.cli.info import facts_of
from hashldl.cli.options import (
    AsJson,
    Codes,
    FileOptions,
    Jobs,
    Metric,
    Seed,
    dense_if_needed,
    limit_threads,
    metric_of,
)

_HASHERS = {"additive": "AdditiveHash", "itq": "ITQ", "sgh": "SGH", "pcah": "PCAH", "lsh": "LSH"}


def index(
    vectors: Annotated[str, Argument(metavar="VECTORS", help="Vectors, or binary codes.")],
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="INDEX", help="The file to write.")],
    bits: Annotated[int | None, Option(metavar="N", help="Code length.")] = None,
    metric: Metric = None,
    codes: Codes = None,
    hasher: Annotated[
        str, Option(metavar="NAME", help=f"For vectors: one of {', '.join(_HASHERS)}.")
    ] = "additive",
    keep_vectors: Annotated[
        bool, Option("--vectors/--no-vectors", help="Keep the vectors, for reranking.")
    ] = True,
    text_ids: Annotated[
        bool, Option("--text-ids", help="Keep ids as text even if they are all integers.")
    ] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
    jobs: Jobs = None,
    file_options: FileOptions,
) -> None:
    """Build a search index of vectors or of binary codes.

    Examples:
      hashldl index embeddings.npy --metric cosine -o items.hldl
      hashldl index products.parquet --features embedding --id sku --bits 256 -o items.hldl
      hashldl index photos.csv --features phash -o photos.hldl
      hashldl index fingerprints.npy --codes packbits --metric jaccard -o items.hldl
    """
    import numpy as np

    from hashldl._base.validation import check_choice, check_n_bits
    from hashldl.cli.ids import as_integers, as_texts, explaining_ids

    check_n_bits(1 if bits is None else bits)
    check_choice("--hasher", hasher, _HASHERS)
    check_saved_output(output, vectors)
    limit_threads(jobs)
    with progress("Reading"), rows_of(vectors):
        file = file_options.open(vectors, codes=codes, n_bits=bits, metric=metric)
        X, texts, _ = file.read()

    distance: Any = metric_of(file)
    annotations: dict[str, Any] = {"columns": file.feature_names, "id_column": file.id_name}

    ids: Any = None if texts is None or text_ids else as_integers(texts)
    if texts is not None and ids is None:
        ids = as_texts(texts)

    built: Any
    with progress("Indexing"), rows_of(vectors), explaining_ids(vectors, file.id_name):
        if file.code_format and file.n_bits:
            annotations["codes"] = file.code_format
            built = hashldl.HammingIndex(file.n_bits, distance)
            built.add(X, ids, n_jobs=jobs)
        else:
            X = dense_if_needed(X)
            coder = None if hasher == "additive" else getattr(hashldl, _HASHERS[hasher])()
            if coder and bits:
                coder.set_params(n_bits=bits)
            built = hashldl.VectorIndex(
                bits, distance, hasher=coder, keep_vectors=keep_vectors, random_state=seed
            )
            # A copy would hold a mapped file in memory; of other input, it narrows the type.
            built.fit(X, n_jobs=jobs).add(X, ids, n_jobs=jobs, copy=not isinstance(X, np.memmap))
            if len(file.feature_names or ()) == built.n_features:
                built.feature_names = list(annotations.pop("columns"))
    built.annotations = annotations
    built.save(output)
    print_facts(
        {"file": str(output), **facts_of(built), "left_out": file.left_out, "roles": file.roles},
        as_json,
    )
