"""The process around a command: its compilation cache, its signals, and its exit code.

A run ends with at most one error message, and never a traceback. Only this module changes global settings; the library
changes none.
"""

import atexit
import gc
import io
import os
import re
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from bayesnb.cli.console import Console
from bayesnb.core.errors import DataWarning, InputError, SamplingWarning

_CACHE = "JAX_COMPILATION_CACHE_DIR"


class BadInput(click.ClickException):
    exit_code = 2


class DiagnosticsFailed(click.ClickException):
    exit_code = 3

    def __init__(self) -> None:
        super().__init__("The sampler's diagnostics failed, and --strict is set. Do not rely on these results.")


class Program(click.Group):
    """The `bayesnb` command, which prepares the process and then runs one of its subcommands."""

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)  # In the order given, which is by importance. Click would sort them.

    def invoke(self, context: click.Context) -> Any:
        keep_compilations()
        atexit.register(gc.freeze)  # Skips the last garbage collection, which is slow after JAX has run.
        with suppress(ValueError):  # Only the main thread may handle signals.
            previous = signal.signal(signal.SIGTERM, _interrupt)
            context.call_on_close(lambda: signal.signal(signal.SIGTERM, previous))
        if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack some letters of a label.
            sys.stdout.reconfigure(errors="backslashreplace")
        console = context.ensure_object(Console)

        def show(warning: Warning | str, *location: Any, **details: Any) -> None:
            if not _discard_if_corrupt(str(warning)):
                console.warn(str(warning))

        with warnings.catch_warnings(), _exit_codes(), console.showing_log():
            warnings.showwarning = show  # type: ignore[assignment]
            for category in (DataWarning, SamplingWarning):
                warnings.simplefilter("always", category)
            super().invoke(context)
            sys.stdout.flush()  # A closed pipe or a full disk must raise here, not while Python shuts down.


def _interrupt(number: int, frame: object) -> None:
    """Make `kill` unwind the stack as Ctrl-C does, so that half-written files are removed."""
    raise KeyboardInterrupt(number)


@contextmanager
def _exit_codes() -> Iterator[None]:
    """Turn every exception into a message and the exit code that ``docs/command-line.md`` lists."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit):
        raise
    except InputError as error:
        raise BadInput(str(error)) from None
    except MemoryError:
        raise BadInput("Out of memory. Try --covariance diagonal, fewer --draws, or fewer --columns.") from None
    except KeyboardInterrupt as interrupt:
        click.echo("\nInterrupted.", err=True)
        # Python can crash if it shuts down while JAX compiles, and the files are in order by now, so skip the shutdown.
        # A replaced standard error shows that the command runs inside another program, which must go on.
        stop = os._exit if sys.stderr is sys.__stderr__ else sys.exit
        stop(128 + (signal.SIGTERM if signal.SIGTERM in interrupt.args else signal.SIGINT))
    except OSError as error:
        with suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())  # Python's last flush would raise the error again.
        if not isinstance(error, BrokenPipeError):  # A reader such as `head` closes the pipe once it has enough.
            raise BadInput(f"Cannot use {error.filename or 'the output'}: {error.strerror or error}.") from None
    except Exception as error:
        if os.environ.get("BAYESNB_TRACEBACK"):
            raise
        raise click.ClickException(
            f"A fault in bayesnb: {error!r}. Run again with BAYESNB_TRACEBACK=1, and report what it prints."
        ) from None


def keep_compilations() -> None:
    """Have JAX keep compiled samplers between runs, since compiling takes most of a first fit.

    JAX reads these environment variables when it is imported, which has not happened yet.
    """
    chosen = os.environ.get("BAYESNB_CACHE")
    if chosen == "off" or "jax" in sys.modules:
        return
    with suppress(OSError, RuntimeError):  # With a read-only home folder, or none, the run only takes longer.
        folder = Path(chosen or os.environ.get(_CACHE) or _user_cache() / "bayesnb")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # Private, because it holds code that will be run.
        tempfile.TemporaryFile(dir=folder).close()
        os.environ[_CACHE] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _user_cache() -> Path:
    if named := os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA"):
        return Path(named)
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")


def _discard_if_corrupt(warning: str) -> bool:
    """If JAX warns of a cache entry that it cannot read, delete that function's entries and return True.

    JAX compiles the function again, but never overwrites an entry, so a damaged one would stay for ever.
    """
    unreadable = re.match(r"Error reading persistent compilation cache entry for '([\w.-]+?)(-[0-9a-f]{64})?'", warning)
    if unreadable:
        with suppress(KeyError, OSError):
            for entry in Path(os.environ[_CACHE]).glob(f"{unreadable[1]}-*-cache"):
                entry.unlink()
            return True
    return False
