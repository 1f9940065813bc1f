"""Type aliases shared by the package."""

import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Codes: TypeAlias = NDArray[np.uint64]
PathLike: TypeAlias = str | os.PathLike[str]
# Anything that NumPy or scikit-learn accepts as a matrix, DataFrames included.
MatrixLike: TypeAlias = Any
Seed: TypeAlias = "int | np.random.RandomState | None"
