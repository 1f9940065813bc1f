"""Saving and loading objects as plain values and arrays, so that no file can run code."""

from collections.abc import Mapping
from importlib import import_module
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from hashldl._base.types import Array, PathLike
from hashldl._saving import container
from hashldl._saving.container import FileFormatError

# The only classes that a file can name. A file holds the name alone, so classes are free to move.
_CLASS_HOMES = {
    "AGH": "hashing.agh",
    "AdditiveHash": "hashing.additive",
    "AnchorKernel": "ldl.anchor_functions",
    "BCLDL": "ldl.bc",
    "CPNN": "ldl.cpnn",
    "CodeAverager": "ldl.averaging",
    "Codebook": "hashing.codebook",
    "DBCHash": "hashing.dbc",
    "DBCLDL": "ldl.dbc",
    "DGH": "hashing.dgh",
    "EuclideanAverager": "ldl.knn",
    "GaussianKernel": "kernel_features",
    "HammingIndex": "index.hamming",
    "Hyperplanes": "hashing.hyperplanes",
    "ITQ": "hashing.itq",
    "KNeighborsLDL": "ldl.knn",
    "KernelFunction": "ldl.anchor_functions",
    "LDSVR": "ldl.svr",
    "LFH": "hashing.lfh",
    "LabelledHyperplanes": "hashing.labelled_planes",
    "LSH": "hashing.lsh",
    "MaxEntLDL": "ldl.maxent",
    "NeighborsTransformer": "index.transformer",
    "PCAH": "hashing.pcah",
    "ReducedHyperplanes": "hashing.hyperplanes",
    "SGH": "hashing.sgh",
    "Scorer": "index.scoring",
    "Squash": "ldl.anchor_functions",
    "TrainingMeanLDL": "ldl.mean",
    "TwoStepLDL": "ldl.two_step",
    "VectorIndex": "index.vector",
}


class Storable:
    """An object that files and pickles hold as a dict of values, arrays and other Storables.

    The keys of that dict are part of the file format. By default they are the constructor's
    arguments, so a loaded object passes the same checks as a new one.
    """

    def _state(self) -> dict[str, Any]:
        raise TypeError(f"{type(self).__name__} does not define its saved state")

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)

    def __reduce__(self) -> Any:
        return self._from_state, (self._state(),)


class Saveable(Storable):
    """A Storable that users save themselves.

    `annotations` are saved and loaded with it. The command line keeps names and text ids there.
    """

    annotations: Mapping[str, Any] = MappingProxyType({})

    def save(self, path: PathLike) -> None:
        """Write this object to a file for `hashldl.load`. An old file is replaced atomically."""
        arrays: dict[str, Array] = {}
        description = _describe(self, arrays)
        if self.annotations:
            description["annotations"] = _describe(dict(self.annotations), arrays)
        container.write(path, description, arrays)


def _class_named(name: str) -> type[Storable]:
    if name not in _CLASS_HOMES:
        raise ValueError(f"this release has no class {name!r}")
    return getattr(import_module(f"hashldl.{_CLASS_HOMES[name]}"), name)


def _describe(value: Any, arrays: dict[str, Array]) -> Any:
    """Return `value` as JSON, moving its arrays to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, list):
        return [_describe(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _describe(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": {key: _describe(item, arrays) for key, item in value.items()}}
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU":
            return {"objects": _describe(value.tolist(), arrays)}
        key = str(len(arrays))
        arrays[key] = value
        return {"array": key}
    name = type(value).__name__
    if name in _CLASS_HOMES and type(value) is _class_named(name):
        return {"class": name, "state": _describe(value._state(), arrays)["dict"]}
    raise TypeError(f"only hashldl's own classes can be saved, not {name}; use pickle instead")


def _rebuild(description: Any, arrays: dict[str, Array]) -> Any:
    match description:
        case [*items]:
            return [_rebuild(item, arrays) for item in items]
        case {"tuple": items}:
            return tuple(_rebuild(items, arrays))
        case {"dict": items}:
            return {key: _rebuild(item, arrays) for key, item in items.items()}
        case {"objects": items}:
            return np.array(_rebuild(items, arrays), dtype=object)
        case {"array": key}:
            return arrays[key]
        case {"class": name, "state": state}:
            return _class_named(name)._from_state(_rebuild({"dict": state}, arrays))
    return description


def load(path: PathLike, mmap: bool = False, *, verify: bool = False) -> Any:
    """Open a model, hasher or index written by its `save` method.

    Parameters
    ----------
    path : str or path
    mmap : bool
        Map the file instead of reading it. Opening is then instant and processes share the
        memory. The file is never written to.
    verify : bool
        Check the data's checksum even when mapping. A load into memory always checks it.

    Raises
    ------
    ValueError
        If the file is damaged, cut short, not a hashldl file, or from a newer release.
    """
    description, arrays = container.read(path, mapped=mmap, verify=verify)
    try:
        loaded = _rebuild(description, arrays)
        if not isinstance(loaded, Saveable):
            raise TypeError("it is not a model or an index")
        if "annotations" in description:
            loaded.annotations = dict(_rebuild(description["annotations"], arrays))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FileFormatError(f"{path} holds an invalid object: {error}") from error
    return loaded
