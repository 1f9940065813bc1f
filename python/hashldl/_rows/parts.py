"""Running one pass over rows that are here, or that lie in parts on a cluster.

A pass is a function of some rows. Here it is called once, on all of them. For `Spread` rows it is
called on each part where that lies, and its results stay there until they are combined.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from hashldl._base.types import Array


class Spread(ABC):
    """One value for each part of the rows. `np.asarray` fetches and joins them."""

    shape: tuple[int, ...]  # Known for features and labels.
    labels: "Spread"  # Beside features: their checked distributions.
    first_rows: "Spread"

    @abstractmethod
    def __getitem__(self, rows: Array) -> Array:
        """Fetch the rows with these numbers."""

    @abstractmethod
    def apply(self, function: Callable[..., Any], arguments: Sequence[Any]) -> "Spread": ...

    @abstractmethod
    def combined(self, combine: Callable[[Any, Any], Any]) -> Any: ...

    @abstractmethod
    def halves(self) -> tuple["Spread", "Spread"]: ...


def per_part(function: Callable[..., Any], X: Any, *arguments: Any, n_threads: int) -> Any:
    """Call ``function(X, *arguments, n_threads=...)``. Spread arguments go part by part with X."""
    if isinstance(X, Spread):
        return X.apply(function, arguments)
    return function(X, *arguments, n_threads=n_threads)


def _add(a: Any, b: Any) -> Any:
    return [x + y for x, y in zip(a, b, strict=True)] if isinstance(a, (list, tuple)) else a + b


def combined(results: Any, combine: Callable[[Any, Any], Any] = _add) -> Any:
    """Return the total of what `per_part` gave: arrays, or sequences of them."""
    return results.combined(combine) if isinstance(results, Spread) else results


def halves(results: Any) -> tuple[Any, Any]:
    """Separate the pairs that `per_part` gave."""
    return results.halves() if isinstance(results, Spread) else results


def first_rows(X: Any) -> Any:
    """As an argument to `per_part`, the number of the part's first row."""
    return X.first_rows if isinstance(X, Spread) else 0


def labels_beside(X: Any, D: Array) -> Any:
    """As an argument to `per_part`, the part's rows of D, which workers already have."""
    return X.labels if isinstance(X, Spread) else D
