"""The command line. Commands import what they need when they run, so that help is instant."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import hashldl
from hashldl.cli import audit, evaluate, index, info, predict, search, train
from hashldl.cli.options import with_option_groups
from hashldl.cli.spelling import with_flags

_INTERRUPTED = 128 + signal.SIGINT


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"hashldl {hashldl.__version__} ({hashldl.simd_level()})")
        raise typer.Exit


def _hashldl(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Predict label distributions, and search vectors, with learned binary codes.

    \b
    Examples:
      hashldl evaluate digits
      hashldl train ratings.csv --labels 'joy:fear' --normalize -o model.hldl
      hashldl predict model.hldl new.csv -o predictions.csv
      hashldl index embeddings.npy -o items.hldl
      hashldl search items.hldl queries.npy -k 10
    """


def _application() -> typer.Typer:
    application = typer.Typer(
        callback=_hashldl,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    commands = (
        evaluate.evaluate,
        train.train,
        predict.predict,
        audit.audit,
        index.index,
        search.search,
        info.info,
    )
    for command in commands:
        application.command()(with_option_groups(command))
    return application


def _explain(error: Exception) -> str:
    if hasattr(error, "format_message"):
        return f"{error.format_message()} (see --help)"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    if isinstance(error, (ValueError, TypeError, OSError, ImportError)):
        return with_flags(str(error))
    return f"{type(error).__name__}: {error} (set HASHLDL_TRACEBACK=1 to see where)"


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. An error is one line on standard error."""
    command = typer.main.get_command(_application())
    try:
        # On Windows, patterns such as label_* must not be taken for file names.
        status = command.main(
            list(arguments) or ["--help"],
            "hashldl",
            standalone_mode=False,
            windows_expand_args=False,
        )
        sys.stdout.flush()  # A full disk must be this command's error, not the interpreter's.
        return status or 0
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        return 1
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except Exception as error:
        if os.environ.get("HASHLDL_TRACEBACK"):
            raise
        message = " ".join(_explain(error).split())
        # Text from a file must not reach the terminal as control codes.
        print("error:", "".join(filter(str.isprintable, message)), file=sys.stderr)
        return getattr(error, "exit_code", 1)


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
