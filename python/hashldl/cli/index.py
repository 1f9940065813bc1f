"""hashldl index"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hashldl
from hashldl.cli.console import check_saved_output, print_facts, progress, rows_of
from hashldl.cli.info import facts_of
from hashldl.cli.options import AsJson, FileOptions, Jobs, Seed, dense_if_needed, limit_threads

_HASHERS = {"additive": "AdditiveHash", "itq": "ITQ", "sgh": "SGH", "pcah": "PCAH", "lsh": "LSH"}
_BITS_PER_COLUMN = {"words": 64, "bits": 1, "faiss": 8, "packbits": 8, "ubinary": 8, "binary": 8}


def are_words(X: Any) -> bool:
    return bool(X.dtype.kind == "u" and X.dtype.itemsize == 8)


def as_codes(X: Any, format: str, n_bits: int) -> Any:
    """Convert rows of a file of codes to packed words."""
    from hashldl import codes
    from hashldl._base.matrices import is_sparse

    X = X.toarray() if is_sparse(X) else X
    if format == "words":
        return codes.check_codes(X, n_bits)
    if format != "bits":
        return codes.from_bytes(X, format, n_bits)  # type: ignore[arg-type]
    if X.shape[1] != n_bits:
        raise ValueError(f"the codes have {X.shape[1]:,} bits, not {n_bits:,}")
    return codes.pack(X)


def index(
    vectors: Annotated[str, Argument(metavar="VECTORS", help="Vectors, or binary codes.")],
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="INDEX", help="The file to write.")],
    bits: Annotated[int | None, Option(metavar="N", help="Code length.")] = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="euclidean, cosine or inner_product; for codes, hamming or jaccard.",
        ),
    ] = None,
    codes: Annotated[
        str | None,
        Option(
            metavar="FORMAT",
            help="The file holds codes: words (uint64, the default for that type), bits (a "
            "column each), or bytes as faiss, packbits, ubinary or binary.",
        ),
    ] = None,
    hasher: Annotated[
        str, Option(metavar="NAME", help=f"For vectors: one of {', '.join(_HASHERS)}.")
    ] = "additive",
    keep_vectors: Annotated[
        bool, Option("--vectors/--no-vectors", help="Keep the vectors, for reranking.")
    ] = True,
    seed: Seed = 0,
    as_json: AsJson = False,
    jobs: Jobs = None,
    file_options: FileOptions,
) -> None:
    """Build a search index of vectors or of binary codes.

    \b
    Examples:
      hashldl index embeddings.npy --metric cosine -o items.hldl
      hashldl index products.parquet --features embedding --id sku --bits 256 -o items.hldl
      hashldl index fingerprints.npy --codes packbits --metric jaccard -o items.hldl
    """
    import numpy as np

    from hashldl._base.validation import check_choice, check_n_bits

    check_n_bits(1 if bits is None else bits)
    check_choice("--codes", codes or "words", _BITS_PER_COLUMN)
    check_choice("--hasher", hasher, _HASHERS)
    check_saved_output(output, vectors)
    limit_threads(jobs)
    with progress("Reading"):
        file = file_options.open(vectors)
        X, texts, _ = file.read()

    annotations: dict[str, Any] = {"columns": file.feature_names, "id_column": file.id_name}
    ids = None
    if texts is not None:
        from hashldl.cli import item_names

        if (ids := item_names.as_numbers(texts)) is None:
            annotations |= item_names.annotations_for(texts)

    built: Any
    with progress("Indexing"), rows_of(vectors):
        if codes or are_words(X):
            annotations["codes"] = codes = codes or "words"
            n_bits = bits or X.shape[1] * _BITS_PER_COLUMN[codes]
            built = hashldl.HammingIndex(n_bits, metric or "hamming")  # type: ignore[arg-type]
            built.add(as_codes(X, codes, n_bits), ids, n_jobs=jobs)
        else:
            X = dense_if_needed(X)
            distance: Any = metric or file.metric or "euclidean"
            coder = None if hasher == "additive" else getattr(hashldl, _HASHERS[hasher])()
            if coder and bits:
                coder.set_params(n_bits=bits)
            built = hashldl.VectorIndex(
                bits, distance, hasher=coder, keep_vectors=keep_vectors, random_state=seed
            )
            # A copy would hold a mapped file in memory; of other input, it narrows the type.
            built.fit(X, n_jobs=jobs).add(X, ids, n_jobs=jobs, copy=not isinstance(X, np.memmap))
    built.annotations = annotations
    built.save(output)
    print_facts({"file": str(output), **facts_of(built), "left_out": file.left_out}, as_json)
