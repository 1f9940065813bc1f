"""Reading features, label distributions and vectors from files, and the public sets by name."""

from hashldl._base.validation import normalize
from hashldl.datasets._text_layout import TextFormat
from hashldl.datasets.labelled import Dataset, load, read
from hashldl.datasets.public import PUBLIC_SETS
from hashldl.datasets.vectors import Vectors, load_vectors

__all__ = [
    "PUBLIC_SETS",
    "Dataset",
    "TextFormat",
    "Vectors",
    "load",
    "load_vectors",
    "normalize",
    "read",
]
