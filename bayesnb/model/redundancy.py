"""Before a fit leaves out a redundant column, it takes that column's values into the gaps of those that it keeps."""

from collections.abc import Iterable
from dataclasses import replace

from bayesnb.families.continuous.gaussian import Gaussian
from bayesnb.families.continuous.relations import AnyTable, Relations
from bayesnb.model.summary import Summary


def relations_of(summary: Summary) -> tuple[Relations, ...]:
    return tuple(block.relations for block in summary.blocks if isinstance(block, Gaussian) and block.relations)


def filled(table: AnyTable, relations: Iterable[Relations]) -> AnyTable:
    for each in relations:
        table = each.fill(table)
    return table


def with_filled_samples(summary: Summary, relations: tuple[Relations, ...]) -> Summary:
    """The blocks fill their own statistics."""
    sample, unlabelled = (
        rows and replace(rows, table=filled(rows.table, relations)) for rows in (summary.sample, summary.unlabelled)
    )
    return replace(summary, sample=sample, unlabelled=unlabelled)
