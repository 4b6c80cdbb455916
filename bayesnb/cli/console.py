"""Who hears what: results go to standard output; messages, warnings and progress to standard error."""

import json
import logging
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from bayesnb.cli.cache import discard_if_corrupt

if TYPE_CHECKING:
    import pandas as pd

    from bayesnb.files.reading.table import OpenTable

_MOST_ALIKE = 5  # Each chunk of a stream may raise the same warning with other numbers in it.


@dataclass
class Console:
    quiet: bool = False
    json: bool = False
    strict: bool = False
    progress: bool | None = None
    warnings: list[str] = field(default_factory=list)
    _alike: Counter[str] = field(default_factory=Counter)

    @property
    def shows_progress(self) -> bool:
        return self.progress if self.progress is not None else not self.quiet and sys.stderr.isatty()

    def say(self, message: str) -> None:
        if not self.quiet:
            # On a terminal, a progress bar may be standing on the current line.
            click.echo(("\r\x1b[K" if sys.stderr.isatty() else "") + message, err=True)

    @contextmanager
    def telling_stages(self) -> Iterator[None]:
        """Print the stages that the library logs, unless a bar shows them."""

        def tell(record: logging.LogRecord) -> bool:
            if self.progress is None and not self.shows_progress:
                self.say(record.getMessage())
            return False  # As a handler's filter, it leaves the handler nothing to emit.

        logger, handler = logging.getLogger("bayesnb"), logging.Handler()
        level = logger.level
        handler.addFilter(tell)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)

    def warn(self, warning: Warning | str, *location: Any) -> None:
        """A stand-in for `warnings.showwarning` that prints the words and no source line."""
        message = str(warning)
        pattern = re.sub(r"'[^']*'|[\d,]+", "", message)
        if discard_if_corrupt(message) or message in self.warnings:
            return
        self._alike[pattern] += 1
        if self._alike[pattern] <= _MOST_ALIKE:
            self.warnings.append(message)
            self.say(f"Warning: {message}")
        elif self._alike[pattern] == _MOST_ALIKE + 1:
            self.say("Further warnings of that kind are not shown.")

    def result(self, sentences: Iterable[str], facts: dict[str, Any]) -> None:
        """The outcome of a command: in words, or under --json as one object."""
        click.echo(json.dumps(facts, indent=2, allow_nan=False) if self.json else "\n".join(sentences))

    def chunks(self, table: "OpenTable") -> Iterator["pd.DataFrame"]:
        """A table's chunks, with a bar if there are several, and then a word on how it was read."""
        from tqdm import tqdm

        shape = "{desc}" if table.grid.share_read is None else "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        hidden, told = not self.shows_progress or table.grid.is_whole, 0
        with tqdm(desc=table.name, total=1, bar_format=shape, leave=False, disable=hidden) as bar:
            for chunk in table:
                yield chunk
                bar.n = table.grid.share_read or 0
                bar.set_description_str(f"{table.name}: {table.rows_read:,} rows")
                if not table.grid.is_whole and table.rows_read >= 2 * told:
                    logging.getLogger("bayesnb").info(f"Reading {table.name}: {(told := table.rows_read):,} rows.")
        self.say(f"Read {table.description()}.")


pass_console = click.make_pass_decorator(Console, ensure=True)


def console_flags(command: Callable[..., Any]) -> Any:
    """Flags that may stand before or after a command's name."""

    def remember(context: click.Context, flag: click.Parameter, value: bool | None) -> None:
        if value is not None:
            setattr(context.find_root().ensure_object(Console), str(flag.name), value)

    for names, words in [
        (["--progress/--no-progress"], "Show progress bars.  [default: on a terminal]"),
        (["--strict"], "Exit with code 3 if the sampler's diagnostics fail."),
        (["--json"], "Print the result as JSON."),
        (["-q", "--quiet"], "Print results and errors only."),
    ]:
        flag = click.option(*names, is_flag=True, default=None, expose_value=False, callback=remember, help=words)
        command = flag(command)
    return command
