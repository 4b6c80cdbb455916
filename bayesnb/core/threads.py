"""Spread independent pieces of array work over the machine's cores."""

import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import scipy.linalg  # noqa: F401  (loads the second BLAS, so that the controller finds both)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_controller = cache(ThreadpoolController)
cores: Callable[[], int] = cache(cpu_count)

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """``functools.cached_property`` without Python 3.11's lock, which lets only one thread compute at a time."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = vars(instance)[self.attrname] = self.func(instance)
            return value


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread inside the block: on small matrices, its threads cost more than they save.

    The limit applies to the whole process, so overlapping blocks share it, and the last one to end removes it.
    """
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


def in_parallel(work: Callable[[Piece], Result], pieces: Sequence[Piece], most: int = 64) -> list[Result]:
    """``[work(piece) for piece in pieces]`` on at most ``most`` threads; ``work`` should release the GIL."""
    workers = min(cores(), len(pieces), most)
    with single_threaded_blas():
        if workers <= 1:
            return [work(piece) for piece in pieces]
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(work, pieces))
