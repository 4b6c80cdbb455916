"""From format 3, which had no schema: a layout listed the numeric columns, and gave reasons for those left out."""

from dataclasses import replace

from bayesnb.columns.column import Column, Kind
from bayesnb.columns.schema import Schema, listing
from bayesnb.core.records import BY_KIND, Stored, Upgrade
from bayesnb.families.discrete.categorical import Categorical
from bayesnb.families.discrete.gammas import Gammas
from bayesnb.files.older import format_3_pool
from bayesnb.files.older.format_2_draws import Format2Gammas
from bayesnb.model.layout import kind_of

_KINDS_LEFT_OUT: dict[str, Kind] = {"dates": "date", "empty": "empty", "identifier": "identifier"}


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
    """Only its levels show that a column of categories held truth values or numbers, and not strings."""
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
    """A flag marked those of a model that was first saved in format 1 or 2."""
    fields = dict(fields)
    older = fields.pop("format_2", False) and fields["held"] is None
    return BY_KIND[Format2Gammas if older else Gammas].tag, fields


UPGRADES: dict[str, Upgrade] = format_3_pool.UPGRADES | {
    "Layout": _layout,
    "Training": _training,
    "Sampled": _sampled,
    "Draws": _draws,
    "Gammas": _gammas,
}
