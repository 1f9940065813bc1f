"""The kinds of value that a saved field can be declared as, each with its checks.

A kind writes a value as JSON, with its arrays set aside, and reads it back. Only reading checks,
so `save` reads what it is about to write. `at` is the field's path, for messages.

A length is written as text: "3", "features", "2*labels+1", "bits/64" (rounded up), or "_" for any.
The first field to use a name sets it, and all others in the object must agree.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from hashldl._base.types import Array

Sizes = dict[str, int]
Bound = float | str

_MAX_CHECKED_FLOATS = 1 << 18


def require(condition: Any, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def _evaluate(length: str, sizes: Sizes) -> int:
    terms, _, divisor = length.partition("/")
    total = 0
    for term in terms.split("+"):
        total += math.prod(int(x) if x.isdigit() else sizes[x] for x in term.split("*"))
    return -(-total // int(divisor or 1))


@dataclass
class Scope:
    """One file's arrays, and its named lengths. Reading an array removes it."""

    arrays: dict[str, Array] = field(default_factory=dict)
    sizes: Sizes = field(default_factory=dict)

    def set_aside(self, array: Array) -> dict[str, str]:
        key = str(len(self.arrays))
        self.arrays[key] = array
        return {"array": key}

    def take(self, node: Any, at: str) -> Array:
        match node:
            case {"array": str(key), **others} if key in self.arrays and not others:
                return self.arrays.pop(key)
        raise ValueError(f"{at} must be an array")

    def match(self, length: str, actual: int, at: str) -> None:
        if length == "_":
            return
        name = length.partition("+")[0]
        if name.isidentifier() and name not in self.sizes:
            self.sizes[name] = actual - _evaluate(length, self.sizes | {name: 0})
            require(self.sizes[name] > 0, f"{at} has no {name}")
        expected = _evaluate(length, self.sizes)
        require(actual == expected, f"{at} has a length of {actual:,}, not {expected:,} ({length})")

    def check_range(self, value: Any, bounds: tuple[Bound, Bound], at: str) -> None:
        low, high = (_evaluate(x, self.sizes) if isinstance(x, str) else x for x in bounds)
        require(low <= value <= high, f"{at} must be from {low} to {high}, not {value}")


class Kind(Protocol):
    def write(self, value: Any, scope: Scope, at: str) -> Any: ...
    def read(self, node: Any, scope: Scope, at: str) -> Any: ...


class Scalar:
    """A value of one of the allowed types, or one of the allowed words.

    A number must lie `within` two bounds. It may state the length that is named `counts`, and
    with it the one named `or_else`, unless that is known.
    """

    def __init__(
        self,
        *allowed: type | str,
        within: tuple[Bound, Bound] | None = None,
        counts: str = "",
        or_else: str = "",
    ) -> None:
        self.allowed, self.within, self.counts, self.or_else = allowed, within, counts, or_else

    def write(self, value: Any, scope: Scope, at: str) -> Any:
        return value.item() if isinstance(value, np.generic) else value

    def read(self, node: Any, scope: Scope, at: str) -> Any:
        if isinstance(node, str) and node in self.allowed:
            return node
        if type(node) not in self.allowed:
            options = " or ".join(getattr(x, "__name__", repr(x)) for x in self.allowed)
            raise ValueError(f"{at} must be {options}, not {node!r:.50}")
        if self.within:
            scope.check_range(node, self.within, at)
        if self.counts:
            expected = scope.sizes.setdefault(self.counts, node)
            require(node == expected, f"{at} is {node}, but there are {expected} {self.counts}")
        if self.or_else:
            scope.sizes.setdefault(self.or_else, node)
        return node


class Numbers:
    """An array of one of the `dtypes`. Its values must lie `within` two bounds, if given.

    That check reads the array, so it spares large arrays of floats: a mapped load must be instant.
    Integers that have bounds are positions or counts, and are always checked.
    """

    def __init__(self, dtypes: str, *shape: str, within: tuple[Bound, Bound] | None = None) -> None:
        self.dtypes, self.shape, self.within = dtypes.split(), shape, within

    def write(self, value: Any, scope: Scope, at: str) -> Any:
        return scope.set_aside(np.asarray(value))

    def read(self, node: Any, scope: Scope, at: str) -> Array:
        array = scope.take(node, at)
        if array.dtype.name not in self.dtypes or array.ndim != len(self.shape):
            raise ValueError(
                f"{at} must be {' or '.join(self.dtypes)} of shape ({', '.join(self.shape)}), "
                f"not {array.dtype} of shape {array.shape}"
            )
        for length, actual in zip(self.shape, array.shape, strict=True):
            scope.match(length, actual, at)
        is_spared = array.dtype.kind == "f" and array.size > _MAX_CHECKED_FLOATS
        if self.within and array.size and not is_spared:
            scope.check_range(array.min().item(), self.within, at)
            scope.check_range(array.max().item(), self.within, at)
        return array


@dataclass
class Maybe:
    """A value or None. An estimator lacks an attribute that is None and `vanishes`."""

    kind: Kind
    vanishes: bool = False

    def write(self, value: Any, scope: Scope, at: str) -> Any:
        return None if value is None else self.kind.write(value, scope, at)

    def read(self, node: Any, scope: Scope, at: str) -> Any:
        return None if node is None else self.kind.read(node, scope, at)


@dataclass
class ListOf:
    """Values of one kind. A length that an item is the first to name is that item's own."""

    kind: Kind
    length: str = "_"
    convert: Callable[[list[Any]], Any] = list

    def write(self, value: Any, scope: Scope, at: str) -> Any:
        return [self.kind.write(item, scope, at) for item in value]

    def read(self, node: Any, scope: Scope, at: str) -> Any:
        require(isinstance(node, list), f"{at} must be a list")
        scope.match(self.length, len(node), at)
        items = [
            self.kind.read(item, Scope(scope.arrays, dict(scope.sizes)), f"{at}[{i}]")
            for i, item in enumerate(node)
        ]
        return self.convert(items)


def check_names(node: Any, names: Mapping[str, Any], at: str) -> None:
    require(isinstance(node, dict), f"{at} must be a record")
    for name in node:
        require(name in names, f"{at} has an unknown field {name!r}")
    for name in names:
        require(name in node, f"{at} lacks the field {name!r}")


@dataclass
class Fields:
    """A dict with these keys, read in this order. A `rule` checks what lengths cannot express."""

    kinds: Mapping[str, Kind]
    rule: Callable[[dict[str, Any], Sizes], None] | None = None

    def write(self, value: Any, scope: Scope, at: str) -> Any:
        check_names(value, self.kinds, at)
        return {x: kind.write(value[x], scope, f"{at}.{x}") for x, kind in self.kinds.items()}

    def read(self, node: Any, scope: Scope, at: str) -> dict[str, Any]:
        check_names(node, self.kinds, at)
        values = {x: kind.read(node[x], scope, f"{at}.{x}") for x, kind in self.kinds.items()}
        if self.rule:
            self.rule(values, scope.sizes)
        return values


class Record:
    """An object that is `Storable`. `home` is its class's path in the package, which no file holds.

    The class is imported only when a file needs it.
    """

    def __init__(self, home: str, rule: Any = None, /, **kinds: Kind) -> None:
        self.module, _, self.name = f"hashldl.{home}".rpartition(".")
        self.fields = Fields(kinds, rule)

    @property
    def cls(self) -> Any:
        return getattr(import_module(self.module), self.name)

    def write(self, value: Any, scope: Scope, at: str) -> Any:
        return self.fields.write(value.saved_state(), scope, at)

    def read(self, node: Any, scope: Scope, at: str) -> Any:
        return self.cls.from_saved_state(self.fields.read(node, scope, at))


class Unbuilt:
    """An estimator's parameters and fitted attributes, checked, without importing its class."""

    def __init__(self, name: str, parameters: dict[str, Any], fitted: dict[str, Any]) -> None:
        self.class_name, self._parameters, self._fitted = name, parameters, fitted
        vars(self).update(parameters | fitted)

    def get_params(self, deep: bool) -> dict[str, Any]:
        return dict(sorted(self._parameters.items()))

    @cached_property
    def estimator(self) -> Any:
        estimator = getattr(import_module("hashldl"), self.class_name)(**self._parameters)
        vars(estimator).update(self._fitted)
        return estimator


def built(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, Unbuilt) else estimator


class Model(Record):
    """An estimator: its parameters, and its attributes with a trailing underscore, if fitted."""

    def __init__(self, name: str, parameters: Fields, fitted: Fields) -> None:
        super().__init__(name, parameters=parameters, fitted=Maybe(fitted))
        self.vanishing = [x for x, kind in fitted.kinds.items() if getattr(kind, "vanishes", False)]

    def write(self, value: Any, scope: Scope, at: str) -> Any:
        parameters = value.get_params(deep=False)
        if isinstance(parameters.get("random_state"), (np.random.RandomState, np.random.Generator)):
            parameters["random_state"] = None  # A generator's state has moved on since the fit.
        names = [name for name in vars(value) if name.endswith("_") and not name.startswith("_")]
        fitted = dict.fromkeys(self.vanishing) | {name: getattr(value, name) for name in names}
        state = {"parameters": parameters, "fitted": fitted if names else None}
        return self.fields.write(state, scope, at)

    def read(self, node: Any, scope: Scope, at: str) -> Any:
        return self.read_unbuilt(node, scope, at).estimator

    def read_unbuilt(self, node: Any, scope: Scope, at: str) -> Unbuilt:
        state = self.fields.read(node, scope, at)
        fitted = (state["fitted"] or {}).items()
        kept = {name: x for name, x in fitted if x is not None or name not in self.vanishing}
        return Unbuilt(self.name, state["parameters"], kept)


@dataclass
class OneOf:
    """One of several records, as its fields and a `tag` that says which."""

    tag: str
    records: Mapping[str, Record]

    def write(self, value: Any, scope: Scope, at: str) -> Any:
        name = type(value).__name__
        for key, record in self.records.items():
            if name == record.name and type(value) is record.cls:
                return {self.tag: key} | record.write(value, scope, at or key)
        raise TypeError(f"only hashldl's own classes can be saved, not {name}; use pickle instead")

    def untagged(self, node: Any, at: str) -> tuple[str, dict[str, Any]]:
        require(isinstance(node, dict), f"{at or 'it'} must be a record")
        fields = dict(node)
        key = str(fields.pop(self.tag, None))
        require(key in self.records, f"{at or 'this release'} has no {self.tag} {key!r}")
        return key, fields

    def read(self, node: Any, scope: Scope, at: str) -> Any:
        key, fields = self.untagged(node, at)
        return self.records[key].read(fields, scope, at or key)


class UnbuiltModel(OneOf):
    """Like `OneOf`, but a model is read as `Unbuilt`, and may be written as that again."""

    def write(self, value: Any, scope: Scope, at: str) -> Any:
        if not isinstance(value, Unbuilt):
            return super().write(value, scope, at)
        return {self.tag: value.class_name} | self.records[value.class_name].write(value, scope, at)

    def read(self, node: Any, scope: Scope, at: str) -> Any:
        key, fields = self.untagged(node, at)
        record = self.records[key]
        read = record.read_unbuilt if isinstance(record, Model) else record.read
        return read(fields, scope, at or key)
