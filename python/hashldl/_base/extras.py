"""Importing optional packages."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Import `module`, or say which of hashldl's extras brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, from hashldl's '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of hashldl',
            name=error.name,
        ) from error
