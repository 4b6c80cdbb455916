"""Groups of flags, each of which reaches a command as one dictionary and has a heading in `--help`."""

import csv
from collections.abc import Callable
from functools import wraps
from typing import Any

import click


class Flag(click.Option):
    """A flag of a group. It has no default, so that the library's own defaults are the only ones."""

    heading: str

    def __init__(self, names: str, help: str, **details: Any) -> None:
        super().__init__(names.split(), help=help, default=None, **details)


class Command(click.Command):
    """Lists each group of flags under its own heading."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for flag in self.get_params(context):
            if isinstance(flag, click.Option) and (record := flag.get_help_record(context)):
                sections.setdefault(flag.heading if isinstance(flag, Flag) else "Options", []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=26)


def flag_group(keyword: str, heading: str, *flags: Flag) -> Callable[[click.Command], click.Command]:
    """Add flags to a command, whose function gets those that were given under `keyword`."""

    def attach(command: click.Command) -> click.Command:
        function = command.callback
        assert function is not None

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
    """The items of a flag that may be repeated and may hold a list. Double quotes protect a comma.

    >>> items(("a, b", '"mass, kg"'))
    ('a', 'b', 'mass, kg')
    """
    rows = csv.reader((" ".join(value.splitlines()) for value in values), skipinitialspace=True)
    return tuple(item.strip() for row in rows for item in row if item.strip())


def list_flag(names: str, help: str, metavar: str, parse: Callable[[tuple[str, ...]], Any] = tuple) -> Flag:
    def convert(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> Any:
        return parse(items(values)) if values else None

    return Flag(names, help, metavar=metavar, multiple=True, callback=convert)


def spelt(keyword: str) -> str:
    """A keyword of the library as its flag."""
    return "--" + keyword.replace("_", "-")
