"""How a run ends: with an exit code and at most one message, never a traceback."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import click

from bayesnb.cli.cache import keep_compilations
from bayesnb.cli.console import Console
from bayesnb.core.errors import DataWarning, InputError, SamplingWarning


class BadInput(click.ClickException):
    exit_code = 2


class DiagnosticsFailed(click.ClickException):
    exit_code = 3

    def __init__(self) -> None:
        super().__init__("The sampler's diagnostics failed, and --strict is set. Do not rely on these results.")


class _Terminated(BaseException):
    """To `kill` what KeyboardInterrupt is to Ctrl-C."""


class Program(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)  # The main job first, not the alphabet's choice.

    def invoke(self, context: click.Context) -> Any:
        keep_compilations()
        atexit.register(gc.freeze)  # Or Python walks all that JAX made once more on its way out, for over a second.
        console = context.ensure_object(Console)
        if isinstance(sys.stdout, io.TextIOWrapper):  # As on standard error: its encoding may lack a label's letters.
            sys.stdout.reconfigure(errors="backslashreplace")
        with warnings.catch_warnings(), _exit_codes(), _termination_as_exception(), console.telling_stages():
            warnings.showwarning = console.warn  # type: ignore[assignment]
            for category in (DataWarning, SamplingWarning):
                warnings.simplefilter("always", category)
            super().invoke(context)
            sys.stdout.flush()  # A closed pipe or a full disk must show here, not as Python shuts down.


@contextmanager
def _exit_codes() -> Iterator[None]:
    try:
        yield
    except (click.ClickException, click.exceptions.Exit):
        raise
    except InputError as error:
        raise BadInput(str(error)) from None
    except MemoryError:
        raise BadInput("Out of memory. Try --covariance diagonal, fewer --draws, or fewer --columns.") from None
    except KeyboardInterrupt:
        click.echo("\nInterrupted.", err=True)
        _stop(signal.SIGINT)
    except _Terminated:
        _stop(signal.SIGTERM)
    except OSError as error:
        _abandon_standard_output()
        if not isinstance(error, BrokenPipeError):  # A reader such as `head` has all that it wants.
            raise BadInput(f"Cannot use {error.filename or 'the output'}: {error.strerror or error}.") from None
    except Exception as error:
        if os.environ.get("BAYESNB_TRACEBACK"):
            raise
        raise click.ClickException(
            f"A fault in bayesnb: {error!r}. Run again with BAYESNB_TRACEBACK=1, and report what it prints."
        ) from None


def _stop(number: int) -> NoReturn:
    """Exit at once. Files are in order by now, and Python can crash if it shuts down while JAX compiles."""
    if sys.stderr is sys.__stderr__:  # Not when the command runs inside another program, such as a test.
        os._exit(128 + number)
    sys.exit(128 + number)


def _abandon_standard_output() -> None:
    """Python flushes it once more on the way out, and would complain."""
    with suppress(OSError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


@contextmanager
def _termination_as_exception() -> Iterator[None]:
    """Let `kill` unwind the stack as Ctrl-C does, so that half-written files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def terminate(number: int, frame: object) -> None:
        raise _Terminated

    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
