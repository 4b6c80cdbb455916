"""Write files safely: each is replaced completely or not at all, and an input is never overwritten.

Tables are written as CSV that is safe to open in a spreadsheet, or as strict JSON."""

import errno
import hashlib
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
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from bayesnb.core.errors import InputError, listed, warn

_REMEDIES = {
    errno.ENOENT: "Create its folder first, or choose another path.",
    errno.ENOSPC: "Free some space, or choose a path on another disk.",
    errno.EDQUOT: "Free some space, or choose a path on another disk.",
    errno.EACCES: "Choose a path that you may write to.",
}
_OPEN_DESCRIPTOR = re.compile(r"/dev/std(out|err)|(/dev|/proc/\w+)/fd/\d+")
_MANIFEST = "bayesnb-export.txt"  # Lists the files of the last export to its folder, in the format of `sha256sum`.


def expanded(path: str | os.PathLike[str]) -> Path:
    """The path with a leading ``~`` replaced by the home folder. Inputs and outputs both go through this."""
    return Path(os.path.expanduser(path))


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` only if the block succeeds.

    The temporary file lies beside the target, since a rename is atomic only within one file
    system, and has the target's suffix, since many writers choose their format by it. A link is
    followed rather than replaced. A device or a pipe cannot be replaced, so it is sent a copy.
    """
    path = expanded(path)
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


def write_text(path: str | os.PathLike[str], text: str) -> Path:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")
    return expanded(path)


def check_writable(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is one of `inputs`.

    It makes and removes a real file, because permission bits say nothing of read-only mounts. "-" stands for standard
    output or input.
    """
    is_standard, path = path == "-", expanded(path)
    with _explained(path):
        if is_standard or _is_stream(path):
            return
        for source in inputs:
            source = "/dev/stdin" if source == "-" else expanded(source)  # Standard input may come from a file.
            if path.exists() and os.path.exists(source) and path.samefile(source):
                raise InputError(f"The output {path} would replace the input {os.fspath(source)}. Choose another path.")
        with _draft_beside(Path(os.path.realpath(path))):
            pass


def make_folder(path: str | os.PathLike[str]) -> Path:
    """Create a folder for outputs, with its parents, unless it is there already."""
    path = expanded(path)
    with _explained(path):
        if path.exists() and not path.is_dir():
            raise InputError(f"Cannot write into {path}: it is a file. Name a folder.")
        path.mkdir(parents=True, exist_ok=True)
    return path


def export(path: str | os.PathLike[str], files: Iterable[tuple[str, bytes]]) -> Path:
    """Replace the last export to a folder with these files, each a relative path and its content, once all are written.

    What that export wrote is removed, since it may hold another table's rows. A file that was edited since is renamed
    instead. No other file is removed or replaced.
    """
    folder, new = make_folder(path), {}
    with _explained(folder), tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=folder) as draft:
        for name, content in files:
            new[name] = hashlib.sha256(content).hexdigest()
            Path(draft, str(len(new))).write_bytes(content)
        require_ours(folder, new)
        old = _last_export(folder)
        _list_export(folder, new | old)  # Written first, so that an interrupted export still lists all its files.
        for file in [file for file in folder.glob("**/*") if file.is_file()]:
            name = file.relative_to(folder).as_posix()
            if name in old and _checksum(file) in (old[name], new.get(name)):
                file.unlink()
            elif name in old:
                spellings = (file.with_stem(f"{file.stem}-edited-{number}") for number in count(1))
                kept = file.rename(next(each for each in spellings if not each.exists()))
                warn(f"{name!r} has been edited since it was exported, so it is kept as {kept}.")
        for number, name in enumerate(new, start=1):
            (folder / name).parent.mkdir(exist_ok=True)
            Path(draft, str(number)).replace(folder / name)
        _list_export(folder, new)
    return folder


def require_ours(folder: Path, names: Iterable[str]) -> None:
    """Refuse to replace any of the named files in a folder, unless the last export wrote it."""
    ours = _last_export(folder)
    if foreign := [name for name in names if name not in ours and (folder / name).exists()]:
        raise InputError(
            f"The export would replace {listed(foreign)} in {folder}, which this version of bayesnb did not write. "
            "Move that away, or choose another folder."
        )


def _last_export(folder: Path) -> dict[str, str]:
    """The checksum of each file that the last export wrote, by name."""
    if not (folder / _MANIFEST).is_file():
        return {}
    lines = (line.partition("  ") for line in (folder / _MANIFEST).read_text("utf-8", "replace").splitlines())
    return {name: checksum for checksum, _, name in lines}


def _list_export(folder: Path, checksums: dict[str, str]) -> None:
    with atomic(folder / _MANIFEST) as draft:
        draft.write_text("".join(f"{checksum}  {name}\n" for name, checksum in checksums.items()), "utf-8")


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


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
    # The draft has the old file's permissions, so private data stay private. `mkstemp` would make every file private.
    draft.touch(mode=(target.stat().st_mode & 0o777) | 0o600 if target.exists() else 0o666, exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn an ``OSError`` into an ``InputError`` with a remedy. A closed pipe is left for the command to handle."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = error.strerror or str(error)
        remedy = _REMEDIES.get(error.errno or 0, "Choose another path.")
        raise InputError(f"Cannot write {path}: {cause[:1].lower()}{cause[1:]}. {remedy}") from error


if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

_MANY_ROWS = 1000  # For fewer, importing Arrow costs more time than it saves.
# Text that a spreadsheet would run as a formula. A lone sign and a signed number are not, and both are common labels.
_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?!((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?\Z)")
# Where decimals take a comma, spreadsheets split at semicolons, which could start a new formula.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def write_csv(frames: "pd.DataFrame | Iterable[pd.DataFrame]", destination: str | os.PathLike[str] | TextIO) -> int:
    """Write a frame, or the pieces of one, as CSV without the index. Return the number of rows.

    Labels and identifiers come from other people's files, so text that a spreadsheet would run as
    a formula gets a leading apostrophe.

    >>> import sys, pandas as pd
    >>> write_csv(pd.DataFrame({"label": ["=1+1", "-1.5"], "p": [0.25, -1.5]}), sys.stdout)
    label,p
    '=1+1,0.25
    -1.5,-1.5
    2
    """
    import pandas as pd

    if isinstance(destination, str | os.PathLike):
        with atomic(destination) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            return write_csv(frames, stream)
    rows = 0
    for number, frame in enumerate([frames] if isinstance(frames, pd.DataFrame) else frames):
        if number == 0:
            destination.write(",".join(map(_text_cell, frame.columns)) + "\n")
        is_large = len(frame) >= _MANY_ROWS and frame.shape[1] > 1 and find_spec("pyarrow")
        destination.write(_rows_by_arrow(frame) if is_large else _rows(frame))
        rows += len(frame)
    return rows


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
    """The same values as `_rows`, but quicker. Formatting floats takes most of a large prediction's time."""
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
    """The distinct values as CSV cells, and each row's position among them. Each is thus escaped only once."""
    codes, distinct = column.factorize()
    return ["", *map(_text_cell, distinct.tolist())], codes + 1  # A gap has the code -1.


def _text_cell(value: object) -> str:
    text = str(value)
    if isinstance(value, str) and _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
