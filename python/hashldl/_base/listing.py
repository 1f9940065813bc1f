"""Naming things in a message, however many there are."""

from collections.abc import Sequence


def listing(names: Sequence[str], limit: int = 20) -> str:
    if len(names) <= limit:
        return ", ".join(names) or "nothing"
    return f"{', '.join(names[: limit - 5])}, ..., {', '.join(names[-5:])} ({len(names):,} in all)"
