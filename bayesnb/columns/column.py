"""What one column is, and how its cells are written."""

from dataclasses import dataclass
from typing import Literal

from bayesnb.core.records import saved

Kind = Literal["measurement", "flag", "category", "text", "date", "duration", "identifier", "group", "empty"]


@saved("Column")
@dataclass(frozen=True)
class Column:
    kind: Kind
    holds: Literal["number", "boolean", "string"] = "string"  # Once it has been read. Categories may be numbers.
    named: bool = False  # Whether the user said what it is, which overrides every rule that would set it aside.
    decimal: str = ""  # The decimal mark; nothing if no cell showed one.
    grouped: bool = False  # Whether the other mark may separate thousands.
    unit: str = ""
    order: str = ""  # Of the parts of a date or a duration: see `times`.
    tick: str = ""  # The mark of a tick box, which is a flag whose blank cells are false.
    not_gaps: tuple[str, ...] = ()  # Usual spellings of a gap that are categories here, such as the region "NA".
    levels: tuple[str, ...] = ()  # Of a short list of categories, by which new rows' other spellings are known.

    @property
    def is_feature(self) -> bool:
        """New rows have later dates than any in training, so a date is used only on request."""
        return self.named if self.kind == "date" else self.kind not in ("identifier", "group", "empty")
