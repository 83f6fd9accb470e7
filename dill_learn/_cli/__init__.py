"""The `dill-learn` command. Nothing heavy is imported until the arguments have been parsed."""

import importlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dill_learn._cli.arguments import parse
from dill_learn._cli.console import say

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = parse(argv)
    try:
        with _as_a_command():
            module = importlib.import_module(f"{__name__}.{args.module}")
            status = getattr(module, args.command)(args)
            sys.stdout.flush()
    except KeyboardInterrupt as error:
        say(_with_notes("interrupted", error))
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ImportError, MemoryError, RuntimeError) as error:
        if args.traceback:
            raise
        say(_with_notes(f"error: {str(error) or type(error).__name__}", error))
        return 1
    return status or 0


def _with_notes(message: str, error: BaseException) -> str:
    """An error's notes say how much of a call was kept."""
    notes = getattr(error, "__notes__", ())
    return " ".join([message.rstrip(".") + ".", *notes]) if notes else message


@contextmanager
def _as_a_command() -> Iterator[None]:
    """Warnings take one line, any text can be printed, and SIGTERM unwinds and tidies up."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    in_main = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143)) if in_main else None
    try:
        with warnings.catch_warnings():
            # The command settles each column's kind itself, and has its own notes on that.
            warnings.filterwarnings("ignore", "Column .* holds numbers as text")
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            yield
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)
