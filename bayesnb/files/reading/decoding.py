"""From bytes to blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterator

import chardet

from bayesnb.core.errors import InputError
from bayesnb.files.reading import limits
from bayesnb.files.reading.source import Source

# Among all encodings, statistics misread short Western European files.
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252".split()  # noqa: SIM905
# The bytes that tell: the start of a wide encoding, or else the first accent, however late it comes.
_TELLING = re.compile(rb"\A(?=.{0,7}\0).{1,1000}|[\x80-\xff]+", re.DOTALL)


class Text:
    """A file's `start`, and an iterator over its other blocks. Every line ends in "\\n", whatever the file uses."""

    def __init__(self, source: Source, encoding: str | None, lines: int) -> None:
        self.source = source
        self.encoding = encoding
        self.start = ""
        self._blocks = self._decoded()
        self._upcoming = next(self._blocks, "")
        self.share_read = source.share_read()
        while self.start.count("\n") < lines and not self.is_spent:
            self.start += next(iter(self))

    @property
    def is_spent(self) -> bool:
        return not self._upcoming

    def __iter__(self) -> Iterator[str]:
        while self._upcoming:
            self.share_read = self.source.share_read()
            block = self._upcoming
            self._upcoming = next(self._blocks, "")
            yield block

    def _decoded(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding or "ascii")()
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        text = ""
        line = 1
        while True:
            piece = self.source.read(limits.BLOCK_BYTES)
            if not self.encoding and (not piece.isascii() or b"\0" in piece[:8]):
                telling = next(_TELLING.finditer(piece))[0]
                self.encoding = chardet.detect(telling, include_encodings=_ENCODINGS)["encoding"]
                decoder = codecs.getincrementaldecoder(self.encoding or "ascii")()
            try:
                text += line_ends.decode(decoder.decode(piece, final=not piece), final=not piece)
            except UnicodeError as error:
                line += piece.count(b"\n", 0, getattr(error, "start", 0))
                raise InputError(
                    f"{self.source.name}, line {line}: this is not {(self.encoding or 'ASCII').upper()} text. "
                    "Name the file's encoding with --encoding, or save it again as UTF-8."
                ) from None
            if not piece:
                text = text.removesuffix("\x1a")  # DOS programs end a file with Ctrl-Z.
                text = text and text.removesuffix("\n") + "\n"
            # A short piece is the last, and its unended line must not make a block of its own.
            end = text.rfind("\n") + 1
            if end and not 0 < len(piece) < limits.BLOCK_BYTES:
                yield text[:end].removeprefix("\ufeff")
                line += text.count("\n")
                text = text[end:]
            if not piece:
                return
            if len(text) > limits.LONGEST_LINE:
                raise InputError(
                    f"{self.source.name}, line {line}: no line end within {limits.LONGEST_LINE:,} characters. "
                    "A table has one row to a line."
                )
