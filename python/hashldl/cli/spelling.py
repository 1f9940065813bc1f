"""Telling the command line's users their own flags.

The library's messages know only Python. They put a keyword between backticks, as in `ignore` or
`TextFormat(skip_rows=2)`, or begin with it, as in "n_bits must be ...".
"""

import re

_SAME_NAMES = """
    codes decimal encoding features group header_rows ignore kept labels labels_file labels_id
    metric normalize radius recall rerank sheet skip_rows totals_row weights
"""
_FLAGS = {
    **{keyword: "--" + keyword.replace("_", "-") for keyword in _SAME_NAMES.split()},
    "format": "--codes",
    "id_column": "--id",
    "n_bits": "--bits",
    "n_jobs": "--jobs",
    "n_neighbors": "--neighbors",
}
_KEYWORDS = "|".join(_FLAGS)
_QUOTED = re.compile(rf"`(?:TextFormat\(|hashldl\.datasets\.)?({_KEYWORDS})(?:=([^`)]+))?\)?`")
_LEADING = re.compile(rf"^({_KEYWORDS})(?= must be | cannot be )")


def _shell(value: str) -> str:
    return value if "*" in value else value.strip("'")


def _flag(match: re.Match[str]) -> str:
    flag, value = _FLAGS[match[1]], match[2]
    if value == "False":
        return flag.replace("--", "--no-")
    return flag if value in (None, "True", "...") else f"{flag} {_shell(value)}"


def with_flags(message: str) -> str:
    return _LEADING.sub(lambda match: _FLAGS[match[1]], _QUOTED.sub(_flag, message))
