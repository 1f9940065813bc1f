"""What a file holds of a table's encoding, and of trees and linear models."""

import sys
from functools import partial
from typing import Any

from hashldl._base.limits import MAX_FEATURES
from hashldl._saving.kinds import ListOf, Maybe, Numbers, OneOf, Record, Scalar, Sizes, require

LARGEST = sys.float_info.max

doubles = partial(Numbers, "float64", within=(-LARGEST, LARGEST))
singles = partial(Numbers, "float32", within=(-LARGEST, LARGEST))


def _numbers(name: str, width: str) -> Record:
    return Record(
        f"_encoding.columns.{name}",
        medians=doubles(width),
        scales=Numbers("float64", width, within=(5e-324, LARGEST)),
        flags_missing=Scalar(bool),
    )


_TERMS = Record(
    "_encoding.columns.Terms",
    analysis=Scalar("words", "pieces"),
    terms=ListOf(Scalar(str), "terms"),
    idf=singles("terms"),
)
_COLUMNS = {
    "numbers": _numbers("Numbers", "values"),
    "dates": _numbers("Dates", "5"),
    "categories": Record("_encoding.columns.Categories", levels=ListOf(Scalar(str))),
    "text": Record("_encoding.columns.Text", parts=ListOf(_TERMS)),
}
ENCODER = Record(
    "_encoding.encoder.TableEncoder",
    columns=ListOf(OneOf("kind", _COLUMNS), "columns"),
    projection=Maybe(singles("_", "_")),
    width=Scalar(int, within=(1, MAX_FEATURES), counts="features"),
)

_LINEAR = Record(
    "ldl.logit_functions.Linear", weights=doubles("features", "labels"), bias=doubles("labels")
)


def _trees_agree(trees: dict[str, Any], sizes: Sizes) -> None:
    require(trees["columns"].max(initial=0) < sizes["features"], "a column is out of range")
    require((trees["roots"][1:] > trees["roots"][:-1]).all(), "the roots do not ascend")


# The core checks that every walk ends at a leaf.
_TREES = Record(
    "ldl.logit_functions.Trees",
    _trees_agree,
    roots=Numbers("uint32", "_"),
    columns=Numbers("uint32", "_"),
    thresholds=doubles("_"),
    lefts=Numbers("uint32", "_"),
    values=singles("_", "labels"),
)
AS_TARGETS = Record(
    "ldl.logit_functions.AsTargets",
    function=OneOf("kind", {"trees": _TREES, "linear": _LINEAR}),
    gives_degrees=Scalar(bool),
    mean=Numbers("float64", "labels", within=(0, 2)),
    factors=doubles("2*labels"),
)


def _count_narrow_features(narrowing: dict[str, Any], sizes: Sizes) -> None:
    """What follows a narrowing takes its output as the features."""
    require(narrowing["columns"].max(initial=0) < sizes["features"], "a column is out of range")
    sizes["features"] = len(narrowing["columns"]) + sizes["labels"]


NARROWING = Record(
    "ldl.logit_functions.Narrowing",
    _count_narrow_features,
    columns=Numbers("int64", "_", within=(0, MAX_FEATURES)),
    linear=_LINEAR,
)
