"""The commands' flags. Each group of them has a heading in `--help`, and reaches its command as one dictionary."""

import csv
from collections.abc import Callable
from functools import wraps
from typing import Any

import click


class Flag(click.Option):
    """A flag of a group. It has no default of its own, so the library's default applies unless it is given."""

    heading: str

    def __init__(self, names: str, help: str, metavar: str | None = None, **details: Any) -> None:
        super().__init__(names.split(), help=help, metavar=metavar, default=None, **details)


class Command(click.Command):
    """A command whose `--help` lists each group of flags under its own heading."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for flag in self.get_params(context):
            if isinstance(flag, click.Option) and (record := flag.get_help_record(context)):
                sections.setdefault(getattr(flag, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=26)


def flag_group(keyword: str, heading: str, *flags: Flag) -> Callable[[click.Command], click.Command]:
    """Add flags to a command. Its function receives the values that were given, as the dictionary `keyword`."""

    def attach(command: click.Command) -> click.Command:
        function: Any = command.callback

        @wraps(function)
        def gathered(**arguments: Any) -> Any:
            values = {flag.name: arguments.pop(str(flag.name)) for flag in flags}
            given = {name: value for name, value in values.items() if value not in (None, ())}
            return function(**arguments, **{keyword: given})

        for flag in flags:
            flag.heading = heading
        command.callback = gathered
        command.params += flags
        return command

    return attach


def items(values: tuple[str, ...]) -> tuple[str, ...]:
    """Split each value of a repeated flag at its commas, except at those within double quotes.

    >>> items(("a, b", '"mass, kg"'))
    ('a', 'b', 'mass, kg')
    """
    rows = csv.reader((" ".join(value.splitlines()) for value in values), skipinitialspace=True)
    return tuple(item.strip() for row in rows for item in row if item.strip())


def list_flag(names: str, help: str, metavar: str, parse: Callable[[tuple[str, ...]], Any] = tuple) -> Flag:
    """A flag that takes a comma-separated list, and may be repeated. ``parse`` receives all its items."""
    return Flag(
        names,
        help,
        metavar,
        multiple=True,
        callback=lambda context, flag, values: parse(items(values)) if values else None,
    )
