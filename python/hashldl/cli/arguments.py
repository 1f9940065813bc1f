"""Reading a command's arguments from its function's signature, with argparse.

Each parameter is annotated with an `Argument` or an `Option`, or is a dataclass of options.
"""

import argparse
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Sequence
from types import UnionType
from typing import Any, NoReturn, get_args, get_origin

Command = Callable[..., None]


class UsageError(Exception):
    """A wrong command or option."""


@dataclasses.dataclass(frozen=True)
class Argument:
    metavar: str
    help: str


class Option:
    """An option, by default named after its parameter. "--x/--no-x" is a switch with two ways."""

    def __init__(self, *flags: str, metavar: str = "", help: str) -> None:
        self.flags, self.metavar, self.help = flags, metavar, help


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def _is_group(parameter: inspect.Parameter) -> bool:
    return dataclasses.is_dataclass(parameter.annotation)


def _members(function: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        yield from _members(parameter.annotation) if _is_group(parameter) else [parameter]


def _declare(parser: argparse.ArgumentParser, parameter: inspect.Parameter) -> list[str]:
    """Add a parameter to the parser, and return its flags that take a value."""
    kind, declared = get_args(parameter.annotation)
    kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
    is_list, is_required = get_origin(kind) is list, parameter.default is parameter.empty
    default = None if is_required else parameter.default
    help = declared.help + (f" [default: {default}]" if default and kind is not bool else "")
    shared: dict[str, Any] = {"dest": parameter.name, "help": help.replace("%", "%%")}
    of_value: dict[str, Any] = shared | {
        "type": str if is_list else kind,
        "metavar": declared.metavar,
    }
    if isinstance(declared, Argument):
        count: Any = "+" if is_list else None if is_required else "?"
        parser.add_argument(**of_value, nargs=count)
        return []
    flags = list(declared.flags or ["--" + parameter.name.replace("_", "-")])
    if kind is bool:
        flag, _, opposite = flags[0].partition("/")
        switch = argparse.BooleanOptionalAction if opposite else "store_true"
        parser.add_argument(flag, **shared, action=switch, default=default)
        return []
    action = "append" if is_list else "store"
    parser.add_argument(*flags, **of_value, action=action, default=default, required=is_required)
    return flags


def _unambiguous(words: Sequence[str], take_values: set[str]) -> list[str]:
    """Let a value start with a dash, and let options come between the arguments."""
    options: list[str] = []
    arguments: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            arguments += rest
        elif word in take_values and (value := next(rest, None)) is not None:
            options += [f"{word}={value}"] if value.startswith("-") else [word, value]
        else:
            (options if word.startswith("-") else arguments).append(word)
    return [*options, "--", *arguments] if arguments else options


def _gathered(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    given = {
        name: _gathered(parameter.annotation, values) if _is_group(parameter) else values[name]
        for name, parameter in inspect.signature(function).parameters.items()
    }
    return function(**given)


def call(command: Command, words: Sequence[str]) -> None:
    """Run a command with these arguments, or print its help."""
    parser = _Parser(
        f"hashldl {command.__name__}",
        description=inspect.getdoc(command),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        add_help=False,
    )
    parser.add_argument("-h", "--help", action="store_true", help="Show this message and exit.")
    members = list(_members(command))
    take_values = {flag for member in members for flag in _declare(parser, member)}
    declared = (get_args(member.annotation)[1] for member in members)
    names = [each.metavar for each in declared if isinstance(each, Argument)]
    parser.usage = " ".join(["%(prog)s [OPTIONS]", *names])
    words = _unambiguous(words, take_values)
    if {"-h", "--help"} & set(words[: words.index("--")] if "--" in words else words):
        print(parser.format_help(), end="")
    else:
        _gathered(command, vars(parser.parse_args(words)))
