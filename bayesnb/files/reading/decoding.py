"""From bytes to blocks of whole lines.

The encoding is decided by rule, not by statistics, which misread short Western European files: a
byte-order mark, else strict UTF-8, else Windows-1252.
"""

import codecs
import io
from collections.abc import Iterator

from bayesnb.core.errors import InputError
from bayesnb.files.reading import limits
from bayesnb.files.reading.source import Source

_MARKS = {  # The mark of UTF-32 begins with that of UTF-16, so it is tried first.
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8",
}


class Text:
    """Iterates over blocks of whole lines, each line ended by "\\n" whatever the file uses."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self._source = source
        self._start = source.read(max(limits.BLOCK_BYTES, 4))
        known = encoding or _evident_encoding(self._start)
        self.encoding = known or "UTF-8"
        # Text that is ASCII so far may yet turn out to be Windows-1252, gigabytes later.
        self._undecided = known is None
        self._decoder = codecs.getincrementaldecoder(self.encoding)()
        self._lines_given = 0

    def __iter__(self) -> Iterator[str]:
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        piece, self._start = self._start, b""
        text = line_ends.decode(self._decode(piece)).removeprefix("\ufeff")
        while piece:
            piece = self._source.read(limits.BLOCK_BYTES)
            if piece and (end := text.rfind("\n") + 1):
                self._lines_given += text.count("\n")
                yield text[:end]
                text = text[end:]
            elif len(text) > limits.LONGEST_LINE:
                raise InputError(
                    f"{self._source.name}, line {self._lines_given + 1}: no line end within "
                    f"{limits.LONGEST_LINE:,} characters. A table has one row to a line."
                )
            text += line_ends.decode(self._decode(piece), final=not piece)
        if text:
            yield text.removesuffix("\n") + "\n"

    def _decode(self, piece: bytes) -> str:
        try:
            text = self._decoder.decode(piece, final=not piece)
        except UnicodeDecodeError as error:
            before = error.object[: error.start]
            if self._undecided and before.isascii():
                self.encoding, self._undecided = "Windows-1252", False
                self._decoder = codecs.getincrementaldecoder(self.encoding)()
                return self._decode(error.object)
            line = self._lines_given + before.count(b"\n") + 1
            raise InputError(
                f"{self._source.name}, line {line}: this is not {self.encoding} text. "
                "Name the file's encoding with --encoding, or save it again as UTF-8."
            ) from None
        except UnicodeError as error:
            raise InputError(f"Cannot read {self._source.name}: {error}. Try another --encoding.") from None
        self._undecided = self._undecided and text.isascii()
        return text


def _evident_encoding(start: bytes) -> str | None:
    """The encoding that a byte-order mark declares, or that the zero bytes of UTF-16 give away."""
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[:1000:2], start[1:1000:2]
    if odd.count(0) > len(odd) / 2 > 4 * even.count(0):
        return "UTF-16-LE"
    if even.count(0) > len(even) / 2 > 4 * odd.count(0):
        return "UTF-16-BE"
    return None
