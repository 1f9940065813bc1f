"""Numbers as spreadsheets write them."""

import math
import re
from collections.abc import Iterable, Sequence

from hashldl._base.matrices import MISSING

_TRUTHS = {"true": 1.0, "false": 0.0}
# The typographic minus, and full-width punctuation.
_PLAIN = {0x2212: "-"} | {0xFEE0 + ord(mark): mark for mark in "+-.,%"}
# Wider than what `parse` takes: a column of "$5" or "(5)" is refused, never left out as text.
_NUMBER_LIKE = re.compile(
    r"[-+\N{EN DASH}(<>~$€£¥'\s]*[.,]?\d[\d.,'\s]*(e[-+]?\d+)?[-)%$€£¥\s]*"
    r"|[-+]?inf(inity)?|true|false",
    re.IGNORECASE,
)
_DOTTED_DATE = re.compile(r"\d{1,4}\.\d\d?\.\d{1,4}")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'\s]\d{3})+(,\d*)?"),
}
_EITHER_WAY = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_WHOLE = re.compile(r"[-+]?[0-9]{1,20}(\.0+)?")
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_HEX = re.compile(r"(0x)?[0-9a-f]{16,}", re.IGNORECASE)
# Wider than what is read: a vector that was printed with gaps or types is refused, not left out.
_VECTOR = re.compile(r"(?:\w+\()?[\[{]([^\"':]*)[\]}](?:[^\[]*\))?")
_ELEMENT = re.compile(
    r"(np\.\w+\()?[-+.\d\[\]e]+\)?|-?(nan|inf|infinity|null|none|true|false)", re.IGNORECASE
)


def is_whole(cell: str) -> bool:
    return bool(_WHOLE.fullmatch(cell))


def is_integer(cell: str) -> bool:
    """Tell the digits of a signed or unsigned 64-bit integer."""
    return bool(_INTEGER.fullmatch(cell)) and -(2**63) <= int(cell) < 2**64


def hash_spelling(cells: Sequence[str]) -> str | None:
    """Tell cells that are hashes: integers too long for a float, or equally long hex or bits."""
    if not cells or max(map(len, cells)) < 16:
        return None
    is_even = len(set(map(len, cells))) == 1
    if 2 * sum(len(cell) >= 16 and not cell.strip("01") for cell in cells) > len(cells):
        return "bits"
    # A stray cell is a fault to name later, not a reason to read the rest as floats.
    if 2 * sum(is_integer(cell) and abs(int(cell)) > 2**53 for cell in cells) >= len(cells):
        return "integer" if not is_even or len(cells[0]) > 16 else "hex"
    is_hex = 2 * sum(bool(_HEX.fullmatch(cell)) for cell in cells) > len(cells)
    return "hex" if is_hex and not all(map(is_integer, cells)) else None


def vector_length(cell: str) -> int:
    """Count the numbers in a cell such as [1, 2] or [1 2]. Any other cell has none."""
    if cell[-1:] not in ("]", "}", ")") or not (match := _VECTOR.fullmatch(cell)):
        return 0
    elements = match[1].replace(",", " ").split()
    return len(elements) if all(map(_ELEMENT.fullmatch, elements[:8])) else 0


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def looks_numeric(cell: str) -> bool:
    cell = cell if cell.isascii() else cell.translate(_PLAIN)
    return (
        len(cell) < 400 and bool(_NUMBER_LIKE.fullmatch(cell)) and not _DOTTED_DATE.fullmatch(cell)
    )


def parse(cell: str, decimal: str | None) -> float:
    """Return the cell's value, or NaN. Thousands separators count once `decimal` is known."""
    text = cell.strip().translate(_PLAIN)
    if text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    if decimal and _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-+\d{decimal}]", "", text)
    if "_" in text or (decimal == "," and "." in text):
        return math.nan
    try:
        return float(text.replace(decimal or ".", ".")) / divisor
    except ValueError:
        return math.nan


def decimal_evidence(cells: Iterable[tuple[int, str]]) -> dict[str, tuple[int, str]]:
    """Find the first (line, cell) that proves "." or ",", and those like 1.234, as "?." or "?,"."""
    found: dict[str, tuple[int, str]] = {}
    for line, cell in cells:
        position = max(cell.rfind("."), cell.rfind(","))
        mark = cell[position:][:1]
        if position < 0 or mark in found or cell.count(mark) > 1 or not looks_numeric(cell):
            continue
        found.setdefault("?" + mark if _EITHER_WAY.fullmatch(cell) else mark, (line, cell))
    return found
