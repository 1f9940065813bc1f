"""A training set whose features stay on the workers."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from hashldl._base.types import Array
from hashldl._rows.training_set import Change, TrainingSet, choose_rows
from hashldl.distributed.futures import PartFutures, run_on_workers


def _call_on_part(
    features: Array,
    distributions: Array | None,
    weights: Array | None,
    groups: Array | None,
    first_row: int,
    function: Callable[..., Any],
    *arguments: Any,
    n_threads: int,
) -> Any:
    part = TrainingSet(features, distributions, weights, groups, first_row)
    return function(part, *arguments, n_threads=n_threads)


def _choose(features: Array, rows: Array, change: Change, n_threads: int) -> Array:
    return choose_rows(features, rows, change)


def _add(a: Any, b: Any) -> Any:
    return [x + y for x, y in zip(a, b, strict=True)] if isinstance(a, (list, tuple)) else a + b


class ClusterSet(TrainingSet):
    """The features are in parts on the workers. What lies beside them is sent when it is needed."""

    def __init__(self, features: PartFutures, n_features: int, is_sparse: bool = False) -> None:
        self.shape, self.is_sparse, self.first_row = (features.n_rows, n_features), is_sparse, 0
        self._features, self._known = features, {}
        self.distributions = self.weights = self.groups = None

    @cached_property
    def _beside(self) -> list[PartFutures | None]:
        return [self.split(each) for each in (self.distributions, self.weights, self.groups)]

    def map(self, function: Callable[..., Any], *arguments: Any, n_threads: int) -> PartFutures:
        of_part = *self._beside, self._features.first_rows
        return self._features.apply(_call_on_part, [*of_part, function, *arguments])

    def side_by_side[Result](
        self, function: Callable[[Any], Result], items: Sequence[Any], n_threads: int
    ) -> list[Result]:
        return run_on_workers(function, items)

    def reduce(self, results: PartFutures) -> Any:
        return results.combined(_add)

    def gather(self, results: PartFutures, rows: Array | None = None) -> Array:
        return results.joined() if rows is None else results.fetch_rows(rows)

    def split(self, values: Array | None) -> PartFutures | None:
        return None if values is None else self._features.cut_alike(values)

    def unzip(self, pairs: PartFutures) -> tuple[PartFutures, PartFutures]:
        return pairs.item(0), pairs.item(1)

    def _take_features(self, rows: Array | None) -> Array:
        return self.gather(self._features, rows)

    def _select_features(self, rows: Array, change: Change) -> TrainingSet:
        parts, own_rows = self._features.holding(rows)
        chosen = parts.apply(_choose, [own_rows, change])
        return ClusterSet(chosen, self.shape[1], self.is_sparse and change is None)

    def with_features(self, parts: PartFutures, width: int, is_sparse: bool = False) -> TrainingSet:
        other = ClusterSet(parts, width, is_sparse)
        return other.labelled(self.distributions, self.weights, self.groups)

    def require_memory(self, alternative: str) -> None:
        raise ValueError(f"on a cluster, X needs {alternative}, but its shape is {self.shape}")
