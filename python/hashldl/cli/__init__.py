"""The command line. Commands import what they need when they run, so that help is instant."""

import os
import signal
import sys
from collections.abc import Sequence

import hashldl
from hashldl.cli import audit, change, dedupe, evaluate, index, info, predict, search, train
from hashldl.cli.arguments import Command, UsageError, call
from hashldl.cli.spelling import with_flags

_INTERRUPTED, _MISUSED = 128 + signal.SIGINT, 2
_COMMANDS: dict[str, Command] = {
    "evaluate": evaluate.evaluate,
    "train": train.train,
    "predict": predict.predict,
    "audit": audit.audit,
    "index": index.index,
    "search": search.search,
    "add": change.add,
    "remove": change.remove,
    "dedupe": dedupe.dedupe,
    "info": info.info,
}
_HELP = """usage: hashldl COMMAND [OPTIONS] [ARGUMENTS]

Predict label distributions, search vectors and remove duplicates, with binary codes.

Examples:
  hashldl evaluate digits
  hashldl train ratings.csv --labels 'joy:fear' --normalize -o model.hldl
  hashldl predict model.hldl new.csv -o predictions.csv
  hashldl index embeddings.npy -o items.hldl
  hashldl search items.hldl queries.npy -k 10
  hashldl dedupe photos.csv --radius 6 -o groups.csv

Options:
  --version   Show the version and exit.
  -h, --help  Show this message, or after a command its own, and exit.

Commands:"""


def _dispatch(first: str = "--help", *rest: str) -> None:
    if first in _COMMANDS:
        call(_COMMANDS[first], rest)
    elif first == "--version":
        print(f"hashldl {hashldl.__version__} ({hashldl.simd_level()})")
    elif first in ("-h", "--help"):
        print(_HELP)
        for name, command in _COMMANDS.items():
            summary, _, _ = (command.__doc__ or "").partition("\n")
            print(f"  {name:<10}{summary}")
    else:
        raise UsageError(f"there is no command {first!r}; there are: {', '.join(_COMMANDS)}")


def _explain(error: Exception) -> str:
    if isinstance(error, UsageError):
        return f"{error} (see --help)"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    if isinstance(error, (ValueError, TypeError, OSError, ImportError)):
        return with_flags(str(error))
    return f"{type(error).__name__}: {error} (set HASHLDL_TRACEBACK=1 to see where)"


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. An error is one line on standard error."""
    try:
        _dispatch(*arguments)
        sys.stdout.flush()  # A full disk must be this command's error, not the interpreter's.
        return 0
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if os.environ.get("HASHLDL_TRACEBACK"):
            raise
        message = " ".join(_explain(error).split())
        # Text from a file must not reach the terminal as control codes.
        print("error:", "".join(filter(str.isprintable, message)), file=sys.stderr)
        return _MISUSED if isinstance(error, UsageError) else 1


def main() -> int:
    """The entry point of the ``hashldl`` command."""
    # Unwinding removes the draft of an unfinished output.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again as it exits, and change the status to 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status
