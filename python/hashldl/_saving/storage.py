"""Saving and loading objects as plain values and arrays, so that no file can run code."""

import inspect
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

from hashldl._base.types import Array, PathLike
from hashldl._saving import annotations, container
from hashldl._saving.declarations import PUBLIC
from hashldl._saving.kinds import OneOf, Scope, UnbuiltModel, require
from hashldl._saving.migrations import migrate


class Storable:
    """An object that files and pickles hold as a dict of the fields in `declarations`.

    By default those are the constructor's arguments, kept as attributes of the same names.
    """

    def saved_state(self) -> dict[str, Any]:
        """Return the fields that a file or a pickle holds. This is for hashldl's own use."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    @classmethod
    def from_saved_state(cls, state: dict[str, Any]) -> Self:
        """Rebuild an object from what `saved_state` gave. This is for hashldl's own use."""
        return cls(**state)

    def __reduce__(self) -> Any:
        return self.from_saved_state, (self.saved_state(),)


class Saveable:
    """An object that users save themselves.

    `annotations` are saved and loaded with it. The command line keeps column names there.
    """

    annotations: Mapping[str, Any] = MappingProxyType({})

    def save(self, path: PathLike) -> None:
        """Write this object to a file for `hashldl.load`. An old file is replaced atomically."""
        scope = Scope()
        try:
            description = PUBLIC.write(self, scope, "")
            description["annotations"] = annotations.write(dict(self.annotations), scope)
            _rebuild(description, scope.arrays)  # What a load would refuse must replace nothing.
        except ValueError as error:
            raise ValueError(f"cannot save {path}: {error}") from error
        container.write(path, description, scope.arrays)


def _rebuild(description: Any, arrays: dict[str, Array], kind: OneOf = PUBLIC) -> Any:
    scope, fields = Scope(dict(arrays)), dict(description)
    notes = annotations.read(fields.pop("annotations", None), scope)
    require(isinstance(notes, dict), "its annotations must be a dict")
    require(fields.get("fitted", True), "it is not fitted")
    loaded = kind.read(fields, scope, "")
    require(not scope.arrays, f"no field uses the arrays {list(scope.arrays)}")
    if notes:
        loaded.annotations = notes
    return loaded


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
    return _load(path, mmap, verify, PUBLIC)


def load_to_describe(path: PathLike) -> Any:
    """Check a whole file, but leave an estimator `Unbuilt`, which spares importing scikit-learn."""
    return _load(path, True, True, UnbuiltModel(PUBLIC.tag, PUBLIC.records))


def _load(path: PathLike, mapped: bool, verify: bool, kind: OneOf) -> Any:
    version, description, arrays = container.read(path, mapped=mapped, verify=verify)
    try:
        return _rebuild(*migrate(version, description, arrays), kind)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise container.FileFormatError(f"{path} holds an invalid object: {error}") from error
