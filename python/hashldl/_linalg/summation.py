"""Adding up what each chunk of rows contributes."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hashldl._base.types import Array


def total_of(parts: Iterator[Array]) -> Array:
    """Sum arrays in order, into the first."""
    return functools.reduce(operator.iadd, parts)


def add_up(parts: Iterator[Sequence[Any]]) -> list[Array]:
    """Sum sequences of arrays term by term, in float64 and in order, whatever the threads."""
    totals = [np.array(term, np.float64) for term in next(parts)]
    for terms in parts:
        for total, term in zip(totals, terms, strict=True):
            total += term
    return totals
