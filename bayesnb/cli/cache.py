"""Keep compiled samplers between runs, since compiling is most of a first fit.

The library changes no global setting, so only the command line does this. JAX reads these variables
when it is imported, which here is later or never.
"""

import os
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path


def keep_compilations() -> None:
    chosen = os.environ.get("BAYESNB_CACHE")
    if chosen == "off" or "jax" in sys.modules:
        return
    try:
        folder = Path(chosen or os.environ.get("JAX_COMPILATION_CACHE_DIR") or _user_cache() / "bayesnb")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds code that will be run.
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # A read-only or absent home costs time and nothing else.
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def discard_if_corrupt(warning: str) -> bool:
    """Whether a warning is JAX's of an entry that it cannot read.

    JAX then compiles again, but never writes over an entry, so the function's entries go to make room.
    """
    unreadable = re.match(r"Error reading persistent compilation cache entry for '([\w.-]+?)(-[0-9a-f]{64})?'", warning)
    if not unreadable or not (folder := os.environ.get("JAX_COMPILATION_CACHE_DIR")):
        return False
    with suppress(OSError):
        for entry in Path(folder).glob(f"{unreadable[1]}-*-cache"):
            entry.unlink()
        return True
    return False


def _user_cache() -> Path:
    if named := os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA"):
        return Path(named)
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
