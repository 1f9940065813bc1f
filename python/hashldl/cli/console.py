"""What commands say, and the checks that they make before any long work."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from hashldl._base.listing import listing

_USED = ("id", "group", "weights", "note")
_TOLD_BY_ROLES = ("roles", "feature_names", "left_out")


def shows_progress() -> bool:
    return sys.stderr.isatty()


@contextmanager
def _bar(description: str, total: int | None, show: bool) -> Iterator[Callable[[float, str], None]]:
    if not (show and shows_progress()):
        yield lambda done, text: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn(description), BarColumn(), TextColumn("{task.description}")
    console = Console(stderr=True)
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text)


@contextmanager
def progress(
    description: str, total: int | None = None, *, show: bool = True
) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal's standard error, and yield a function that adds rows to it."""
    done = 0

    def advance(n_rows: int) -> None:
        nonlocal done
        done += n_rows
        update(done, f"{done:,} rows")

    with _bar(description, total, show) as update:
        yield advance


@contextmanager
def share_done(description: str) -> Iterator[Callable[[float], None]]:
    """Like `progress`, with a function that is told the share of the work that is done."""
    with _bar(description, 1, True) as show:
        yield lambda share: show(share, f"{share:.0%}")


def _readable(value: Any) -> str:
    if isinstance(value, list):
        value = listing(list(map(str, value)), 12)
    elif isinstance(value, dict):
        value = ", ".join(f"{name}={item}" for name, item in value.items())
    elif type(value) is int:
        value = f"{value:,}"
    return "".join(filter(str.isprintable, str(value)))


def _heading(role: str) -> str:
    if role in ("features", "labels"):
        return f"{role} from"
    return role if role in _USED or role.endswith((" by", " file")) else f"left out: {role}"


def print_roles(of_files: dict[str, dict[str, list[str]]], stream: TextIO) -> None:
    for path, roles in of_files.items():
        for role, names in roles.items():
            print(f"{_readable(path)}: {_heading(role)}: {_readable(names)}", file=stream)


def print_facts(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(facts, indent=2, default=str))
        return
    if roles := facts.get("roles"):  # They name the same columns, and say more.
        facts = {name: value for name, value in facts.items() if name not in _TOLD_BY_ROLES}
        facts |= {_heading(role): names for role, names in roles.items()}
    shown = {name: value for name, value in facts.items() if value not in (None, [], {})}
    for name, value in shown.items():
        print(f"{name.replace('_', ' '):<{max(map(len, shown))}}  {_readable(value)}")


def check_output(output: Path | None, *inputs: str | Path | None) -> None:
    """Refuse an output that cannot be written, or that would destroy an input."""
    from hashldl._saving.atomic import check_writable

    if output is None:
        return
    check_writable(output)
    for path in filter(None, inputs):
        if output.exists() and Path(path).exists() and output.samefile(path):
            raise ValueError(f"the output {output} is also an input, and would replace it")


def check_saved_output(output: Path, *inputs: str | Path | None) -> None:
    from hashldl.datasets.formats import SUFFIXES

    check_output(output, *inputs)
    if output.suffix.lower() in SUFFIXES:
        raise ValueError(f"{output} is named like a data file; use the extension .hldl")


@contextmanager
def rows_of(path: str | Path, start: int = 0) -> Iterator[None]:
    """Make an error about a row of a batch name the file, and the row's number in it."""
    from hashldl._base.validation import RowError

    try:
        yield
    except RowError as error:
        raise ValueError(f"{path}: {error.at(f'row {start + error.row}')}") from None
