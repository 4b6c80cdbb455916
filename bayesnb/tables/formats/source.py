"""Open a file, standard input or a stream, decompress gzip, and decode text into blocks of whole lines."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import IO, Any, TypeAlias

import chardet

from bayesnb.core.errors import InputError, suggestion
from bayesnb.files.outputs import expanded
from bayesnb.tables.formats import limits

Location: TypeAlias = str | os.PathLike[str] | IO[Any]

# Contents decide the format, because standard input has no suffix and suffixes are often wrong.
_FORMATS = {b"PAR1\x15": "parquet", b"PK\x03\x04": "excel"}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as a plain .xlsx or as CSV",
    b"\x89HDF": "a netCDF or HDF5 file, perhaps a saved model. The model comes first, then the data",
    b"%PDF": "a PDF file. Export the table as CSV",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or use gzip",
}
# chardet chooses only among these. Given all encodings, it misreads short Western European files.
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252".split()  # noqa: SIM905
# The bytes that show the encoding: the start of a UTF-16 or UTF-32 file, or else the first that are not ASCII.
_TELLING = re.compile(rb"\A(?=.{0,7}\0).{1,1000}|[\x80-\xff]+", re.DOTALL)


@dataclass
class Source:
    """An open input. `format` is "text", "excel" or "parquet"; only text need not be seekable."""

    name: str
    format: str
    stream: IO[bytes]
    _file: IO[bytes]  # The file itself, before decompression.
    _size: int

    def read(self, size: int) -> bytes:
        """Read ``size`` bytes and the rest of their line, so that no character is split."""
        with _explained(self.name):
            return self.stream.read(size) + self.stream.readline(1000)

    def share_read(self) -> float | None:
        """The share of the file that has been read, or None for a pipe, whose length is unknown."""
        return min(self._file.tell() / self._size, 1.0) if self._size else None


@contextmanager
def open_source(location: Location) -> Iterator[Source]:
    """Open a path, "-" for standard input, or a stream, which is left open."""
    if not isinstance(location, str | os.PathLike) and not hasattr(location, "read"):
        raise InputError(f"The source must be a path or an open file, not a {type(location).__name__}.")
    file: Any = sys.stdin.buffer if location == "-" else location
    is_path = isinstance(file, str | os.PathLike)
    size = 0
    name = "standard input" if location == "-" else str(file if is_path else getattr(file, "name", "the input"))
    with ExitStack() as stack:
        with _explained(name):
            if is_path:
                file = stack.enter_context(expanded(file).open("rb"))
                size = os.fstat(file.fileno()).st_size if file.seekable() else 0
            elif not hasattr(file, "peek"):  # Text, or bytes in memory.
                content = file.read()
                file = io.BufferedReader(io.BytesIO(content.encode() if isinstance(content, str) else content))
            stream: Any = stack.enter_context(gzip.open(file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
            format = _format_of(name, stream.peek(8))
            if format != "text" and (stream is not file or not size):  # These formats need to seek.
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, copy)
                copy.seek(0)
                stream = copy
        yield Source(name, format, stream, file, size)


def import_extra(name: str, extra: str, module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        remedy = f'Run `pip install {module.split(".")[0]}`, or `pip install ".[{extra}]"` in a clone of bayesnb.'
        raise InputError(f'Reading {name} needs the "{extra}" extra. {remedy}') from None


def _format_of(name: str, start: bytes) -> str:
    for signature, description in _UNREADABLE.items():
        if start.startswith(signature):
            raise InputError(f"Cannot read {name} as a table: it is {description}.")
    return next((format for signature, format in _FORMATS.items() if start.startswith(signature)), "text")


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        path = expanded(name)
        nearby = os.listdir(path.parent) if os.access(path.parent, os.R_OK) else []
        raise InputError(f"There is no file {name}.{suggestion(path.name, nearby) or ' Check the path.'}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"The gzip data in {name} is cut short or damaged. Copy or make it again.") from error
    except UnicodeError as error:
        raise InputError(f"Cannot read {name}: {error}. Pass its path, or open it in binary mode.") from None
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise InputError(f"Cannot read {name}: {cause}. Name a file that you may read.") from error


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
            # A short piece is the last. It waits, so that a final line with no line end joins the same block.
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
