"""Write files safely: each is replaced completely or not at all, and an input is never overwritten."""

import errno
import hashlib
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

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


@contextmanager
def exporting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty folder, whose files replace the last export to the folder `path` only if the block succeeds.

    What that export wrote is removed, since it may hold another table's rows. No other file is removed or replaced.
    """
    folder = make_folder(path)
    with _explained(folder), tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=folder) as draft:
        yield Path(draft)
        new = {file.name: _checksum(file) for file in sorted(Path(draft).iterdir())}
        old = _last_export(folder)
        require_ours(folder, new)
        stale = [file for file in folder.iterdir() if file.name in old and file.name not in new and file.is_file()]
        _list_export(folder, new | old)  # Written first, so that an interrupted export still lists all its files.
        for name in new:
            with atomic(folder / name) as target:
                shutil.copyfile(Path(draft, name), target)
        edited = [file.name for file in stale if _checksum(file) != old[file.name]]
        for file in stale:
            if file.name not in edited:
                file.unlink()
        _list_export(folder, new)
    if edited:
        warn(f"{listed(edited)} in {folder} is of an earlier export, but has been edited since, so it was kept.")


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
