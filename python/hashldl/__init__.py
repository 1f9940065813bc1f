"""Learn binary codes, search them exactly, and predict label distributions."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that searching or `hashldl --help` never imports scikit-learn.
_HOMES = {
    "DBCLDL": "ldl.dbc",
    "TwoStepLDL": "ldl.two_step",
    "MaxEntLDL": "ldl.maxent",
    "CPNN": "ldl.cpnn",
    "LDSVR": "ldl.svr",
    "BCLDL": "ldl.bc",
    "KNeighborsLDL": "ldl.knn",
    "TrainingMeanLDL": "ldl.mean",
    "DBCHash": "hashing.dbc",
    "LFH": "hashing.lfh",
    "DGH": "hashing.dgh",
    "AGH": "hashing.agh",
    "LSH": "hashing.lsh",
    "PCAH": "hashing.pcah",
    "ITQ": "hashing.itq",
    "SGH": "hashing.sgh",
    "HammingIndex": "index.hamming",
    "AdditiveHash": "hashing.additive",
    "VectorIndex": "index.vector",
    "NeighborsTransformer": "index.transformer",
    "load": "_saving.storage",
    "simd_level": "_core",
}
_MODULES = ("codes", "datasets", "evaluation", "metrics", "plot")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    # `import *` leaves out this one, which cannot load without its extra.
    if name in _MODULES or name == "distributed":
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
