"""hashldl info"""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from hashldl.cli.arguments import Argument
from hashldl.cli.console import print_facts, progress
from hashldl.cli.options import AsJson, FileOptions
from hashldl.cli.saved_index import columns_of


def facts_of(saved: Any) -> dict[str, Any]:
    """Describe a model, hasher or index."""
    facts: dict[str, Any] = {"class": getattr(saved, "class_name", type(saved).__name__)}
    if not hasattr(saved, "get_params"):
        return facts | {
            "items": len(saved),
            "bits": saved.n_bits,
            "metric": saved.metric,
            "features": getattr(saved, "n_features", None),
            "feature_names": columns_of(saved),
            "ids": "text" if saved.id_type is str else "integers",
        }

    feature_names = getattr(saved, "feature_names_in_", None)
    label_names = getattr(saved, "label_names_", None)
    shares = getattr(saved, "contributions_", {})
    return facts | {
        "parameters": saved.get_params(deep=False),
        "features": saved.n_features_in_,
        "feature_names": None if feature_names is None else feature_names.tolist(),
        "labels": getattr(saved, "n_labels_", None),
        "label_names": None if label_names is None else label_names.tolist(),
        **(
            {"encoded_as": dict(Counter(saved.encoder_.kinds()))}
            if hasattr(saved, "encoder_")
            else {}
        ),
        **({"learners": {name: round(x, 2) for name, x in shares.items()}} if shares else {}),
    }


def info(
    file: Annotated[Path, Argument(metavar="FILE", help="A model, an index or a data file.")],
    *,
    as_json: AsJson = False,
    file_options: FileOptions,
) -> None:
    """Describe a file, and verify a model's or index's checksum.

    Examples:
      hashldl info model.hldl
      hashldl info paper.mat --json
    """
    from hashldl._saving.storage import load_to_describe
    from hashldl.datasets.formats import SUFFIXES, describe

    facts = {"file": str(file), "bytes": None if file.is_dir() else file.stat().st_size}
    if file.is_dir() or file.suffix.lower() in (*SUFFIXES, ".gz"):
        facts |= describe(file, file_options.keywords()["text"])
    else:
        with progress("Verifying"):
            facts |= facts_of(load_to_describe(file)) | {"checksum": "ok"}
    print_facts(facts, as_json)
