"""What a user can say about a file, so that the reader need not guess."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from bayesnb.core.errors import InputError, listed, require_choice
from bayesnb.tables.schema import Schema

DELIMITERS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
QUOTES = {"standard": '"', "single": "'", "none": ""}
DECIMALS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class Hints:
    """What a command knows beyond its flags, such as what a fitted model remembers of its training file."""

    classes: Collection[str] = ()  # Without a target, the column that holds these becomes one.
    trained: Schema | None = None  # A model's schema, to read `columns` by. Its identifiers are optional here.
    optional: Collection[str] = ()  # Further `columns`, if the file has them.
    kept: Collection[str] = ()  # Features that are never set aside.
    carried: Collection[str] = ()  # Columns to put in the index too, as text, whatever else they are.
    groups: str | Literal[False] | None = None  # The column of `id` that defines the groups; False for none.
    weights: str | None = None  # A name for a column of the rows' weights, should the file have any.
    as_written: Collection[str] = ()  # The kinds of column that are set aside, and yet are put in the frame as text.
    keep_unlabelled: bool = False
    # If the file lacks some of `columns`: "gaps" reads the rest, and "refuse" raises an error that suggests doing so.
    absent: str | None = None


@dataclass(kw_only=True)
class ReadOptions:
    """The keywords of `read_table`, where they are described. `None` leaves a choice to the reader."""

    target: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    id: Sequence[str] = ()
    numeric: Sequence[str] = ()
    text: Sequence[str] = ()
    missing: Sequence[str] = ()
    unlabelled: Sequence[str] = ()
    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    quoting: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    ragged: str = "refuse"
    number_repeats: bool = False

    def __post_init__(self) -> None:
        """Lists may be given as one name, and marks by their names, since a tab is hard to type."""
        for keyword in ("columns", "drop", "id", "numeric", "text", "missing", "unlabelled"):
            given = getattr(self, keyword)
            several = isinstance(given, Iterable) and not isinstance(given, str)
            setattr(self, keyword, () if given is None else tuple(map(str, given if several else [given])))
        self.delimiter = (DELIMITERS | {"\\t": "\t"}).get(self.delimiter or "", self.delimiter)
        self.decimal = DECIMALS.get(self.decimal or "", self.decimal)
        require_choice("ragged", self.ragged, ["refuse", "pad", "skip"])
        if self.quoting is not None:
            require_choice("quoting", self.quoting, QUOTES)
        if self.decimal not in (None, *DECIMALS.values()):
            require_choice("decimal", self.decimal, DECIMALS)
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in "\"'\r\n"):
            raise InputError(f"delimiter must be one character or one of {listed(DELIMITERS)}, not {self.delimiter!r}.")
        if self.date_format is not None and "%" not in str(self.date_format):
            raise InputError(f"date_format must be a strftime format, such as '%d/%m/%Y', not {self.date_format!r}.")
        if self.header_line is not None and self.header_line < 0:
            raise InputError("header_line counts from 1, and 0 means that there is no header.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise InputError(f"There is no encoding {self.encoding!r}. Try utf-8, utf-16 or cp1252.") from None

    @property
    def expected_names(self) -> list[str]:
        """Names that the header must hold, which is the surest way to find it."""
        named = [*self.columns, *self.drop, *self.id, *self.numeric, *self.text]
        return named if self.target is None else [self.target, *named]
