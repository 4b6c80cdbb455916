"""The bytes of a file, of standard input or of an open stream, with gzip undone."""

import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

from bayesnb.core.errors import InputError, suggestion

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


class _Meter(io.RawIOBase):
    """Any readable stream as bytes, counting those that pass."""

    def __init__(self, stream: IO[Any]) -> None:
        self._stream, self._spare, self.count = stream, b"", 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._spare or self._stream.read(len(buffer))
        if isinstance(piece, str):
            piece = piece.encode()
        piece, self._spare = piece[: len(buffer)], piece[len(buffer) :]
        buffer[: len(piece)] = piece
        self.count += len(piece)
        return len(piece)


@dataclass
class Source:
    """An open input. `format` is "text", "excel" or "parquet"; only text need not be seekable."""

    name: str
    format: str
    stream: IO[bytes]
    _meter: _Meter
    _size: int

    def read(self, size: int) -> bytes:
        with _explained(self.name):
            return self.stream.read(size)

    def share_read(self) -> float | None:
        """From 0 to 1, or None for a pipe, whose length is unknown."""
        return min(self._meter.count / self._size, 1.0) if self._size else None


@contextmanager
def open_source(location: Location) -> Iterator[Source]:
    """Open a path, "-" for standard input, or a stream, which is left open."""
    with ExitStack() as stack:
        size = 0
        if not isinstance(location, str | os.PathLike):
            if not hasattr(location, "read"):
                raise InputError(f"The source must be a path or an open file, not a {type(location).__name__}.")
            name, raw = str(getattr(location, "name", "the input")), location
        elif location == "-":
            name, raw = "standard input", sys.stdin.buffer
        else:
            name = os.fspath(location)
            with _explained(name):
                raw = stack.enter_context(Path(name).expanduser().open("rb"))
            size = os.fstat(raw.fileno()).st_size if raw.seekable() else 0
        with _explained(name):
            meter = _Meter(raw)
            stream: Any = io.BufferedReader(meter)
            if compressed := stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            format = _format_of(name, stream.peek(8))
            if format != "text":  # Its index lies at its end, so a pipe or gzip data needs a copy.
                if compressed or not size:
                    raw = stack.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(stream, raw)
                stream = raw
                stream.seek(0)
        yield Source(name, format, stream, meter, size)


def missing_extra(name: str, extra: str, package: str) -> InputError:
    return InputError(
        f'Reading {name} needs the "{extra}" extra. Run `pip install {package}`, '
        f'or `pip install ".[{extra}]"` in a clone of bayesnb.'
    )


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
        path = Path(name)
        nearby = os.listdir(path.parent) if os.access(path.parent, os.R_OK) else []
        raise InputError(f"There is no file {name}.{suggestion(path.name, nearby) or ' Check the path.'}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"The gzip data in {name} is cut short or damaged. Copy or make it again.") from error
    except OSError as error:
        cause = (error.strerror or str(error)).lower()
        raise InputError(f"Cannot read {name}: {cause}. Name a file that you may read.") from error
