"""Write files so that nothing is lost: whole or not at all, and never over an input."""

import errno
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bayesnb.core.errors import InputError

_REMEDIES = {
    errno.ENOENT: "Create its folder first, or choose another path.",
    errno.ENOSPC: "Free some space, or choose a path on another disk.",
    errno.EDQUOT: "Free some space, or choose a path on another disk.",
    errno.EACCES: "Choose a path that you may write to.",
}
_OPEN_DESCRIPTOR = re.compile(r"/dev/std(out|err)|(/dev|/proc/\w+)/fd/\d+")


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
