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
from importlib import import_module
from typing import IO, Any, TypeAlias

from bayesnb.core.errors import InputError, suggestion
from bayesnb.files.outputs import expanded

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


@dataclass
class Source:
    """An open input. `format` is "text", "excel" or "parquet"; only text need not be seekable."""

    name: str
    format: str
    stream: IO[bytes]
    _file: IO[bytes]  # Before gzip is undone.
    _size: int

    def read(self, size: int) -> bytes:
        """So many bytes and the rest of their line, so that no accent is cut in two."""
        with _explained(self.name):
            return self.stream.read(size) + self.stream.readline(1000)

    def share_read(self) -> float | None:
        """From 0 to 1, or None for a pipe, whose length is unknown."""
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
            if format != "text" and (stream is not file or not size):  # Its index lies at its end.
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
