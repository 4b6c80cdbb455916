"""Write files so that nothing is lost: whole or not at all, and never over an input."""

import errno
import json
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from bayesnb.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

_REMEDIES = {
    errno.ENOENT: "Create its folder first, or choose another path.",
    errno.ENOSPC: "Free some space, or choose a path on another disk.",
    errno.EDQUOT: "Free some space, or choose a path on another disk.",
    errno.EACCES: "Choose a path that you may write to.",
}
_OPEN_DESCRIPTOR = re.compile(r"/dev/std(out|err)|(/dev|/proc/\w+)/fd/\d+")
# A lone sign and a signed number are not formulas, and both are common class labels.
_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?!((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?\Z)")
# Where decimals take a comma, spreadsheets split at semicolons, which could start a new formula.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` only if the block succeeds.

    The temporary file lies beside the target, since a rename is atomic only within one file
    system, and has the target's suffix, since many writers choose their format by it. A link is
    followed rather than replaced. A device or a pipe cannot be replaced, so it is sent a copy.
    """
    path = Path(path)
    with _explained(path):
        if _is_stream(path):
            with tempfile.TemporaryDirectory() as folder:
                draft = Path(folder, path.name)
                draft.touch()
                yield draft
                with draft.open("rb") as finished, path.open("ab") as stream:
                    shutil.copyfileobj(finished, stream)
            return
        target = Path(os.path.realpath(path))
        with _draft_beside(target) as draft:
            yield draft
            with draft.open("rb+") as finished:
                os.fsync(finished.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def check_writable(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is one of `inputs`.

    It makes and removes a real file, because permission bits say nothing of read-only mounts.
    """
    path = Path(path)
    with _explained(path):
        if _is_stream(path):
            return
        for source in ("/dev/stdin" if name == "-" else name for name in inputs):  # It may come from a file.
            if path.exists() and os.path.exists(source) and path.samefile(source):
                raise InputError(f"The output {path} would replace the input {os.fspath(source)}. Choose another path.")
        with _draft_beside(Path(os.path.realpath(path))):
            pass


def make_folder(path: str | os.PathLike[str]) -> Path:
    """Create a folder for outputs, with its parents, unless it is there already."""
    path = Path(path)
    with _explained(path):
        if path.exists() and not path.is_dir():
            raise InputError(f"Cannot write into {path}: it is a file. Name a folder.")
        path.mkdir(parents=True, exist_ok=True)
    return path


def write_csv(frame: "pd.DataFrame", destination: str | os.PathLike[str] | TextIO, header: bool = True) -> None:
    """Write a frame, without its index, as CSV that is safe to open in a spreadsheet.

    Labels and identifiers come from other people's files, so text that a spreadsheet would run as
    a formula gets a leading apostrophe.

    >>> import sys, pandas as pd
    >>> write_csv(pd.DataFrame({"label": ["=1+1", "-1.5"], "p": [0.25, -1.5]}), sys.stdout)
    label,p
    '=1+1,0.25
    -1.5,-1.5
    """
    if isinstance(destination, str | os.PathLike):
        with atomic(destination) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            write_csv(frame, stream, header)
        return
    if header:
        destination.write(",".join(map(_text_cell, frame.columns)) + "\n")
    bulky = len(frame) >= 1000 and frame.shape[1] > 1 and find_spec("pyarrow")
    destination.write(_rows_by_arrow(frame) if bulky else _rows(frame))


def write_json(frames: Iterable["pd.DataFrame"], stream: TextIO) -> None:
    """Write frames, as they come, as one strict JSON array with an object on a line for each row."""
    opening = "[\n"
    for frame in frames:
        finite = frame.notna() & ~frame.isin([float("inf"), float("-inf")])
        for row in frame.astype(object).where(finite, None).to_numpy().tolist():
            stream.write(opening + json.dumps(dict(zip(frame.columns, row, strict=True)), ensure_ascii=False))
            opening = ",\n"
    stream.write("[]\n" if opening == "[\n" else "\n]\n")


def _rows(frame: "pd.DataFrame") -> str:
    columns = []
    for _, column in frame.items():
        if column.dtype.kind == "f":
            columns.append([repr(value) if value == value else "" for value in _floats(column).tolist()])
        else:
            cells, codes = _distinct_cells(column)
            columns.append([cells[code] for code in codes.tolist()])
    # A row of one empty cell is quoted, or readers would skip it as a blank line.
    return "".join([(",".join(row) or '""') + "\n" for row in zip(*columns, strict=True)])


def _rows_by_arrow(frame: "pd.DataFrame") -> str:
    """The values of `_rows`, several times sooner: printing floats is most of a large prediction's time."""
    import pyarrow as pa
    import pyarrow.compute as pc

    columns = []
    for _, column in frame.items():
        if column.dtype.kind == "f":
            columns.append(pa.array(_floats(column), from_pandas=True).cast(pa.string()).fill_null(""))
        else:
            cells, codes = _distinct_cells(column)
            columns.append(pa.array(cells).take(codes))
    return "\n".join(pc.binary_join_element_wise(*columns, ",").to_pylist()) + "\n"


def _floats(column: "pd.Series") -> "np.ndarray":
    return column.to_numpy(dtype=float, na_value=float("nan"))


def _distinct_cells(column: "pd.Series") -> tuple[list[str], "np.ndarray"]:
    """Each distinct value as a cell, so that it is escaped only once, and each row's place among them."""
    codes, distinct = column.factorize()
    return ["", *map(_text_cell, distinct.tolist())], codes + 1  # A gap has the code -1.


def _text_cell(value: object) -> str:
    text = str(value)
    if isinstance(value, str) and _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _is_stream(path: Path) -> bool:
    """Whether a path is a device, a pipe, or a name such as /dev/stdout for a file already open."""
    if _OPEN_DESCRIPTOR.fullmatch(os.path.abspath(path)):
        return True
    return path.exists() and stat.S_IFMT(path.stat().st_mode) not in (stat.S_IFREG, stat.S_IFDIR)


@contextmanager
def _draft_beside(target: Path) -> Iterator[Path]:
    """An empty hidden file in the target's folder, removed on the way out if it is still there."""
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "It is a folder, where a file name is needed")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only")
    draft = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}.partial{target.suffix[:20]}")
    # A private file stays private while its successor is written; `mkstemp` would make every file so.
    draft.touch(mode=(target.stat().st_mode & 0o777) | 0o600 if target.exists() else 0o666, exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn the system's refusal into a message with a remedy. A closed pipe is no fault of the path."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = error.strerror or str(error)
        remedy = _REMEDIES.get(error.errno or 0, "Choose another path.")
        raise InputError(f"Cannot write {path}: {cause[:1].lower()}{cause[1:]}. {remedy}") from error
