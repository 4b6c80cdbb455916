"""Spare processes, for jobs that are mostly Python. Threads would only pass its lock around."""

import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from multiprocessing import current_process
from typing import Any, Generic, TypeVar

from joblib.externals.loky import ProcessPoolExecutor

from bayesnb.core.threads import cores, single_threaded_blas

Result = TypeVar("Result")

MOST_WORKERS = 3  # So many keep up with NUTS in a comparison.
_SAFE_PATH = "PYTHONSAFEPATH"  # Without it, a new Python would import any random.py in the current folder.
_ENVIRONMENT = dict.fromkeys([_SAFE_PATH, "LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
_IDLE_SECONDS = 60  # After which a worker ends by itself, as it must if this process was killed.


class Job(Generic[Result]):
    """Work that is done once: by a worker, or here if none has begun it when its result is wanted."""

    _result: Result

    def __init__(self, work: Callable[[], Result], elsewhere: Future[Any] | None) -> None:
        self._work: Callable[[], Result] | None = work
        self._elsewhere = elsewhere

    @property
    def is_shared(self) -> bool:
        """Whether a worker may take it."""
        return self._elsewhere is not None

    def result(self) -> Result:
        """A job that failed in a worker, which may only lack a class that the user defined, runs again here."""
        if self._work is None:
            return self._result
        if self._elsewhere is None:
            self._result = self._work()
        elif self._elsewhere.cancel() or self._elsewhere.exception():
            with single_threaded_blas():  # As in a worker, so that the last digits do not depend on who was first.
                self._result = self._work()
        else:
            self._result, caught = self._elsewhere.result()
            for warning in caught:
                warnings.warn_explicit(*warning)
        self._work = None
        return self._result


class Workers:
    """``count`` processes, which may be none.

    Each first imports the module ``needed``, and takes no job until it has. So a short task never waits for them.
    """

    def __init__(self, count: int = 0, needed: str = __name__) -> None:
        self.count = count
        self._jobs: list[Job[Any]] = []
        if count:
            with _safe_path():
                self._processes = ProcessPoolExecutor(count, timeout=_IDLE_SECONDS, initializer=_deaf, env=_ENVIRONMENT)
                loading = [self._processes.submit(_load, needed) for _ in range(count)]
            self._couriers = ThreadPoolExecutor(count)  # Jobs wait in its queue, from which they can be taken back.
            for each in loading:
                self._couriers.submit(each.exception)

    def start(self, work: Callable[..., Result], *arguments: Any) -> Job[Result]:
        """Workers take the jobs in the order in which they were started, with the arguments as they are now."""
        call, elsewhere = partial(work, *arguments), None
        if self.count:
            with suppress(pickle.PicklingError, AttributeError, TypeError):  # As for a tokenizer that is a lambda.
                elsewhere = self._couriers.submit(self._carry, pickle.dumps(call))
        self._jobs.append(job := Job(call, elsewhere))
        return job

    def finish(self) -> None:
        """Work back from the last job, to meet the workers."""
        while self._jobs:
            self._jobs.pop().result()

    def kill(self) -> None:
        if self.count:
            self.count = 0
            self._couriers.shutdown(wait=False, cancel_futures=True)
            self._processes.shutdown(kill_workers=True)

    def _carry(self, call: bytes) -> Any:
        return self._processes.submit(_with_warnings, call).result()


_running: ContextVar[Workers | None] = ContextVar("running", default=None)


def running_workers() -> Workers:
    """Those of the ``spare_cores`` around the caller, or none."""
    return _running.get() or Workers()


@contextmanager
def spare_cores(needed: str, wanted: bool = True) -> Iterator[Workers]:
    """A worker on each core but one, unless some are running already. They are killed on the way out, whatever they
    are doing, or at once if none is ``wanted``."""
    if workers := _running.get():
        if not wanted:
            workers.kill()
        yield workers
        return
    may_have_children = not current_process().daemon
    workers = Workers(min(cores() - 1, MOST_WORKERS) if wanted and may_have_children else 0, needed)
    token = _running.set(workers)
    try:
        yield workers
    finally:
        _running.reset(token)
        workers.kill()


@contextmanager
def _safe_path() -> Iterator[None]:
    """For loky's own helper processes, which take this one's environment."""
    was_set = _SAFE_PATH in os.environ
    os.environ.setdefault(_SAFE_PATH, "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(_SAFE_PATH, None)


def _deaf() -> None:
    """Ctrl-C reaches every process on a terminal, and is for the first to act on."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _load(module: str) -> None:
    import_module(module)


def _with_warnings(call: bytes) -> tuple[Any, list[tuple[Any, ...]]]:
    with warnings.catch_warnings(record=True) as caught:
        result = pickle.loads(call)()
    return result, [(str(each.message), each.category, each.filename, each.lineno) for each in caught]
