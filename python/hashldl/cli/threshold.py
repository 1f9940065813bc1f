"""How close is close: --radius, or --min-similarity."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from hashldl.cli.arguments import Option

if TYPE_CHECKING:
    from hashldl._base.types import Array

_LEAST_SIMILARITY = {"jaccard": 0, "tanimoto": 0, "cosine": -1}
# A similarity is 1 minus a distance, so its digits beyond these are rounding.
_DECIMALS = 12
# Cosines are rounded too, and one that lies on the threshold must not be lost to that.
_COSINE_ROUNDING = 1e-13


@dataclass
class Threshold:
    radius: Annotated[
        float | None, Option(metavar="R", help="The greatest distance, which is included.")
    ] = None
    min_similarity: Annotated[
        float | None,
        Option(
            metavar="S", help="Instead, the least cosine or Tanimoto similarity, also included."
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.radius is not None and self.min_similarity is not None:
            raise ValueError("give --radius or --min-similarity, not both")

    @property
    def is_given(self) -> bool:
        return self.radius is not None or self.min_similarity is not None

    def radius_for(self, metric: str) -> float:
        from hashldl.index.base import check_radius

        if self.min_similarity is None:
            return check_radius(self.radius, metric)
        if metric not in _LEAST_SIMILARITY:
            raise ValueError(
                f"--min-similarity needs the metric cosine or tanimoto, but this is {metric}; give "
                "--radius, or choose the --metric where the vectors or codes are first read"
            )
        if not (least := _LEAST_SIMILARITY[metric]) <= self.min_similarity <= 1:
            raise ValueError(
                f"--min-similarity must be from {least} to 1, not {self.min_similarity:g}"
            )
        return 1 - self.min_similarity + (_COSINE_ROUNDING if metric == "cosine" else 0)

    @property
    def names(self) -> list[str]:
        return ["distance"] if self.min_similarity is None else ["distance", "similarity"]

    def columns(self, distances: "Array") -> list["Array"]:
        """Return the values for `names`. One that is on the threshold is written as just that."""
        if self.min_similarity is None:
            return [distances]
        similarities = (1 - distances).round(_DECIMALS)
        similarities[abs(similarities - self.min_similarity) <= 10**-_DECIMALS] = (
            self.min_similarity
        )
        return [distances, similarities]
