"""The saved-file format: safetensors, with a version, a JSON description and two checksums."""

import json
import math
import mmap
import os
from typing import Any, BinaryIO

import numpy as np
import xxhash

from hashldl._base.limits import MAX_FEATURES
from hashldl._base.matrices import empty_on_cache_line
from hashldl._base.types import Array, PathLike
from hashldl._saving.atomic import replacing

FORMAT_VERSION = 2

_MAX_HEADER_BYTES = 100_000_000  # The limit of the safetensors format.
_READ_BYTES = 1 << 20  # Small enough to be checksummed while still in cache.
DTYPES = {
    "BOOL": "?",
    "C64": "<c8",
    **{f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}


class FileFormatError(ValueError):
    """A file is not a hashldl file, is damaged, or comes from a newer release."""


def _header_checksum(description: str, arrays: dict[str, Array]) -> str:
    table = sorted((name, array.dtype.str, array.shape) for name, array in arrays.items())
    return xxhash.xxh3_64_hexdigest(json.dumps([description, table]).encode())


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _data_checksum(digests: dict[str, str]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(digests, sort_keys=True).encode())


def write(path: PathLike, description: Any, arrays: dict[str, Array]) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {
        name: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for name, array in arrays.items()
    }
    text = json.dumps(description)
    metadata = {
        "hashldl_format": str(FORMAT_VERSION),
        "description": text,
        "header_checksum": _header_checksum(text, arrays),
        "data_checksum": _data_checksum(
            {name: xxhash.xxh3_64_hexdigest(_bytes_of(array)) for name, array in arrays.items()}
        ),
    }
    with replacing(path) as draft:
        try:
            save_file(arrays, draft, metadata)
            read(draft, mapped=True, verify=False)  # The header has limits of its own.
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from error
        except FileFormatError as error:
            raise ValueError(f"cannot save {path}, as it would not load: {error}") from error


def _read_header(file: BinaryIO, size: int) -> tuple[dict[str, Any], dict[str, str]]:
    start = file.read(9)
    length = int.from_bytes(start[:8], "little")
    if len(start) == 9 and (start[8:] != b"{" or length > _MAX_HEADER_BYTES):
        raise FileFormatError("is not a hashldl file, or its header is damaged")
    if 8 + max(length, 1) > size:
        raise FileFormatError("is cut short")
    file.seek(8)
    header = json.loads(file.read(length))
    metadata = header.pop("__metadata__", {})
    if "hashldl_format" not in metadata:
        raise FileFormatError("is not a hashldl file, or its header is damaged")
    version = int(metadata["hashldl_format"])
    if version > FORMAT_VERSION:
        raise FileFormatError(
            f"has format version {version}, but this release reads up to {FORMAT_VERSION}; "
            "upgrade hashldl"
        )
    if version < 1:
        raise ValueError(f"format version {version}")
    return header, metadata


def _map_arrays(file: BinaryIO, header: dict[str, Any]) -> dict[str, Array]:
    """Return read-only views of the file's arrays, in file order."""
    data = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    data = data[file.tell() :]
    arrays, position = {}, 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        dtype = np.dtype(DTYPES[entry["dtype"]])
        shape = [int.__index__(length) for length in entry["shape"]]
        # An empty array takes no bytes, so nothing else bounds its other lengths.
        if len(shape) > 32 or (0 in shape and math.prod(filter(None, shape)) > MAX_FEATURES):
            raise ValueError(f"array {name!r} has an impossible shape")
        end = position + math.prod(shape) * dtype.itemsize
        if entry["data_offsets"] != [position, end] or end < position:
            raise ValueError(f"the size of array {name!r} does not match its shape")
        if end > len(data):
            raise FileFormatError("is cut short")
        arrays[name] = data[position:end].view(dtype).reshape(shape)
        if not arrays[name].flags.aligned:
            raise ValueError(f"array {name!r} is misaligned")
        position = end
    if position != len(data):
        raise FileFormatError("is damaged: it has extra bytes at its end")
    return arrays


def _read_array(file: Any, like: Array) -> tuple[Array, str]:
    """Read the next array into memory that starts on a cache line, and checksum it."""
    memory = empty_on_cache_line((like.nbytes,), np.dtype(np.uint8))
    digest = xxhash.xxh3_64()
    for start in range(0, len(memory), _READ_BYTES):
        piece = memory[start : start + _READ_BYTES].data
        file.readinto(piece)
        digest.update(piece)
    return memory.view(like.dtype).reshape(like.shape), digest.hexdigest()


def read(path: PathLike, *, mapped: bool, verify: bool) -> tuple[int, Any, dict[str, Array]]:
    """Return a file's version, description and arrays. Only a mapped read can skip a checksum."""
    with open(path, "rb") as file:
        try:
            header, metadata = _read_header(file, os.fstat(file.fileno()).st_size)
            arrays = _map_arrays(file, header)
            if _header_checksum(metadata["description"], arrays) != metadata["header_checksum"]:
                raise FileFormatError("is damaged: its header's checksum does not match")
            digests = {}
            for name, array in arrays.items():
                if not mapped:
                    arrays[name], digests[name] = _read_array(file, array)
                elif verify:
                    digests[name] = xxhash.xxh3_64_hexdigest(_bytes_of(array))
            if (verify or not mapped) and _data_checksum(digests) != metadata["data_checksum"]:
                raise FileFormatError("is damaged: its data's checksum does not match")
            return int(metadata["hashldl_format"]), json.loads(metadata["description"]), arrays
        except FileFormatError as error:
            raise FileFormatError(f"{path} {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise FileFormatError(f"{path} has a damaged header: {error}") from error
