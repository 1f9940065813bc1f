"""Builds the API reference from the docstrings: python docs/build_api.py [FOLDER]"""

import sys
from pathlib import Path

import pdoc

import hashldl

# The classes that hold the methods which the public ones inherit.
BASES = [
    "ldl.base",
    "ldl.neighbors",
    "_base.estimator",
    "ldl.hamming_neighbors",
    "hashing.base",
    "index.base",
]

# pdoc reads a module's dictionary, where the public names appear only once they are used.
vars(hashldl).update({name: getattr(hashldl, name) for name in hashldl.__all__})
pdoc.render.configure(docformat="numpy")
pdoc.pdoc(
    "hashldl",
    *(f"hashldl.{name}" for name in ["distributed", *BASES]),
    output_directory=Path(sys.argv[1] if sys.argv[1:] else "build/api"),
)
