"""The command line: arguments in, messages out. Each command imports what it needs, so errors come fast."""

import errno
import gc
import io
import signal
import sys

from deconfound.cli import models, studies, tables  # noqa: F401 (each adds its commands)
from deconfound.cli.app import app as app
from deconfound.cli.app import printable
from deconfound.errors import InputError, TrialError
from deconfound.imports import collect_seldom

# `--help` starts with the path from a table to a shipped model.
_FIRST = ("auto", "scan", "init", "check", "run", "train", "predict", "audit")
app.registered_commands.sort(key=lambda one: (*_FIRST, one.callback.__name__).index(one.callback.__name__))  # type: ignore[union-attr]
_NO_ROOM = {
    errno.ENOSPC: "",
    errno.EDQUOT: ", or your quota on it",
    errno.EFBIG: ", or a file is over the limit on its size (ulimit -f)",
}


def _fail(message: str, status: int) -> None:
    print(printable(message), file=sys.stderr)
    sys.exit(status)


def _interrupt(*_: object) -> None:
    # A second signal must not cut short the stopping of Ray.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    print("\nInterrupted. All that finished is kept; the same command resumes.", file=sys.stderr)
    raise KeyboardInterrupt


def main() -> None:
    collect_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, `init > study.yaml` would get a code page that lacks most characters.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    arguments = sys.argv[1:]
    commands = {command.callback.__name__ for command in app.registered_commands if command.callback}
    if arguments and arguments[0] not in commands and arguments[0] != "--help":
        arguments = ["--help"] if arguments[0] == "-h" else ["run", *arguments]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app(arguments, prog_name="deconfound")
    except InputError as error:
        _fail(f"error: {error}", 2)
    except TrialError as error:
        _fail(f"error: {error}", 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        if error.errno in _NO_ROOM:
            remedy = "Free some space or raise the limit, and run the same command; all that finished is kept."
            _fail(f"error: the disk is full{_NO_ROOM[error.errno]}. {remedy}", 1)
        _fail(f"error: {error}", 2 if error.filename else 1)
    finally:
        gc.freeze()  # or the interpreter takes a second to exit
