"""Type aliases shared by the package."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Codes = NDArray[np.uint64]
type PathLike = str | os.PathLike[str]
# Anything that NumPy or scikit-learn accepts as a matrix, DataFrames included.
type MatrixLike = Any
type Seed = int | np.random.RandomState | None
