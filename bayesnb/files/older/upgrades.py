"""The upgrades of a record from each earlier format to the next.

- In format 1, the hierarchical prior had no ``separation``.
- Format 2 held a covariance form as its name, and split texts into runs of letters by default.
- Format 3 had no schema. A layout listed the numeric columns, and gave reasons for those left out.
- Format 4 held only the order of a time's fields, and one list of gap codes for all columns.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from bayesnb.bayesian.posteriors.closed_form import NormalInverseWishart
from bayesnb.core.records import BY_KIND, Stored, Upgrade, saved
from bayesnb.families.continuous.forms import FORMS
from bayesnb.families.discrete.categorical import Categorical
from bayesnb.files.older import format_3_pool
from bayesnb.files.older.format_2_draws import Format2Gammas
from bayesnb.model.layout import kind_of
from bayesnb.tables.column import Column, Kind
from bayesnb.tables.schema import Schema, listing

_KINDS_LEFT_OUT: dict[str, Kind] = {"dates": "date", "empty": "empty", "identifier": "identifier"}
_FORMATS_OF_ORDERS = {"": "", "day first": "%d/%m/%Y", "month first": "%m/%d/%Y", "minutes first": "%M:%S"}


@saved("NormalInverseWishart")
@dataclass(frozen=True)
class WithItsDraws(NormalInverseWishart):
    """A closed-form posterior that holds its draws, because today's code would make other draws from its seed."""

    sample: Any = field()


def _with_form(tag: str, fields: Stored) -> tuple[str, Stored]:
    return tag, fields | {"form": FORMS[fields["form"]]}


def _dictionary(fields: Stored) -> tuple[str, Stored]:
    return "Dictionary", {"words": fields["words"], "rule": fields["tokenizer"] or "letter_runs"}


def _layout(fields: Stored) -> tuple[str, Stored]:
    numeric = set(fields["numeric"])
    columns = {name: Column("identifier", named=True) for name in fields.get("index", ())}
    for name, reason in fields["left_out"].items():
        columns[name] = Column(next(kind for word, kind in _KINDS_LEFT_OUT.items() if word in reason))
    for family, names in fields["blocks"]:
        kind = kind_of(family)
        of_numbers = Column(kind, "number")
        of_others = {"measurement": of_numbers, "flag": Column(kind, "boolean")}.get(kind, Column(kind))
        columns |= {name: of_numbers if name in numeric else of_others for name in names}
    schema = Schema(fields["names"], fields["container"], listing(columns), index=fields.get("index", ()))
    return "Layout", {"schema": schema, "blocks": fields["blocks"]}


def _with_types_of_categories(fields: Stored) -> Stored:
    """Infer from its levels whether each column of categories held truth values, numbers or strings."""
    layout = fields["layout"]
    columns = dict(layout.schema.columns)
    for block in fields["summary"].blocks:
        for j, name in enumerate(block.columns if isinstance(block, Categorical) else ()):
            levels = {value for owner, _, value in block.levels if owner == j}
            if columns[name].holds == "string" and not any(isinstance(level, str) for level in levels):
                columns[name] = Column("category", "boolean" if levels <= {0, 1} else "number")
    return fields | {"layout": replace(layout, schema=replace(layout.schema, columns=columns))}


def _training(fields: Stored) -> tuple[str, Stored]:
    fields = _with_types_of_categories(fields)
    fields["sets"] = fields.pop("misses", {})
    fields["pool_requested"] = fields.pop("unpooled", False)
    if fields.get("pool"):
        fields["pool"] = replace(fields["pool"], rows=float(fields["summary"].counts.sum()))
    return "Training", fields


def _sampled(fields: Stored) -> tuple[str, Stored]:
    """A sampled block had its own copy of the class weights."""
    return "Sampled", {name: value for name, value in fields.items() if name != "class_weight"}


def _draws(fields: Stored) -> tuple[str, Stored]:
    return "Draws", fields | {"dims": tuple("class" if dim == "label" else dim for dim in fields["dims"])}


def _gammas(fields: Stored) -> tuple[str, Stored]:
    """A flag marked the variables of a model that was first saved in format 1 or 2, whose draws must be kept."""
    fields = dict(fields)
    older = fields.pop("format_2", False) and fields["held"] is None
    return BY_KIND[Format2Gammas].tag if older else "Gammas", fields


def _column(fields: Stored) -> tuple[str, Stored]:
    fields = dict(fields)
    order = fields.pop("order")
    return "Column", fields | {"format": _FORMATS_OF_ORDERS[order]}


def _schema(fields: Stored) -> tuple[str, Stored]:
    fields = dict(fields)
    coded = partial(replace, missing=fields.pop("missing"))
    columns = {name: coded(column) for name, column in fields["columns"].items()}
    return "Schema", fields | {"columns": columns, "usual": coded(fields["usual"])}


UPGRADES: dict[int, dict[str, Upgrade]] = {
    1: {"Hierarchical": lambda fields: ("Hierarchical", {"separation": None} | fields)},
    2: {
        "Gaussian": partial(_with_form, "Gaussian"),
        "StudentT": partial(_with_form, "StudentT"),
        "Dictionary": _dictionary,
        "Gammas": lambda fields: ("Gammas", fields | {"format_2": True}),
    },
    3: {
        **format_3_pool.UPGRADES,
        "Layout": _layout,
        "Training": _training,
        "Sampled": _sampled,
        "Draws": _draws,
        "Gammas": _gammas,
    },
    4: {"Column": _column, "Schema": _schema, "Pool": lambda fields: ("Pool", fields | {"discloses": True})},
}
