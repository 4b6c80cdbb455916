"""What a command prints. Results go to standard output; messages, warnings and progress go to standard error."""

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

if TYPE_CHECKING:
    import pandas as pd

    from bayesnb.tables.reading import OpenTable

logger = logging.getLogger("bayesnb")
_MOST_ALIKE = 5  # Warnings that differ only in names and numbers. Every chunk of a stream may raise one.


@dataclass
class Console:
    """The flags that every command takes, and the warnings that have been shown so far."""

    quiet: bool = False
    json: bool = False
    strict: bool = False
    progress: bool | None = None
    warnings: list[str] = field(default_factory=list)
    _alike: Counter[str] = field(default_factory=Counter)

    @property
    def shows_progress(self) -> bool:
        """Whether progress bars are drawn."""
        return self.progress if self.progress is not None else not self.quiet and sys.stderr.isatty()

    def say(self, message: str) -> None:
        if not self.quiet:
            # On a terminal, first erase any progress bar on the current line.
            click.echo(("\r\x1b[K" if sys.stderr.isatty() else "") + message, err=True)

    @contextmanager
    def showing_log(self) -> Iterator[None]:
        """Print the library's advice, and its progress where standard error is no terminal and so shows no bars."""
        handler, level = logging.StreamHandler(), logger.level
        # Decided for each line, because flags after the command's name have not been parsed yet.
        handler.addFilter(
            lambda record: (
                not self.quiet
                and (record.levelno > logging.INFO or not (self.progress is False or self.shows_progress))
            )
        )
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)

    def warn(self, message: str) -> None:
        """Print a warning, unless it or many like it have been printed already."""
        if message in self.warnings:
            return
        pattern = re.sub(r"'[^']*'|[\d,]+", "", message)
        self._alike[pattern] += 1
        if self._alike[pattern] <= _MOST_ALIKE:
            self.warnings.append(message)
            self.say(f"Warning: {message}")
        elif self._alike[pattern] == _MOST_ALIKE + 1:
            self.say("Further warnings of that kind are not shown.")

    def result(self, sentences: Iterable[str], facts: dict[str, Any]) -> None:
        """Print a command's outcome: the sentences, or under --json the facts."""
        click.echo(json.dumps(facts, indent=2, allow_nan=False) if self.json else "\n".join(sentences))

    def chunks(self, table: "OpenTable") -> Iterator["pd.DataFrame"]:
        """Yield a table's chunks, showing progress if there are several. Then say how the file was read."""
        from tqdm import tqdm

        shape = "{desc}" if table.grid.share_read is None else "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        hidden, logged = not self.shows_progress or table.grid.is_whole, 0
        with tqdm(desc=table.name, total=1, bar_format=shape, leave=False, disable=hidden) as bar:
            for chunk in table:
                yield chunk
                bar.n = table.grid.share_read or 0
                bar.set_description_str(f"{table.name}: {table.rows_read:,} rows")
                if not table.grid.is_whole and table.rows_read >= 2 * logged:
                    logger.info(f"Reading {table.name}: {(logged := table.rows_read):,} rows.")
        self.say(f"Read {table.description()}.")


pass_console = click.make_pass_decorator(Console, ensure=True)


def console_flags(command: Callable[..., Any]) -> Any:
    """Add the flags of ``Console``, which may come before or after a command's name."""

    def remember(context: click.Context, flag: click.Parameter, value: bool | None) -> None:
        if value is not None:
            setattr(context.find_root().ensure_object(Console), str(flag.name), value)

    for names, words in {
        "--progress/--no-progress": "Show progress bars, or no progress.  [default: bars on a terminal, else lines]",
        "--strict": "Exit with code 3 if the sampler's diagnostics fail.",
        "--json": "Print the result as JSON.",
        "-q --quiet": "Print results and errors only.",
    }.items():
        flag = click.option(
            *names.split(), is_flag=True, default=None, expose_value=False, callback=remember, help=words
        )
        command = flag(command)
    return command
