"""Worker processes for jobs that run mostly in Python, where threads would wait for the interpreter's lock."""

import os
import pickle
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from multiprocessing import Pipe, current_process
from threading import Lock, Thread
from typing import Any, Generic, TypeVar

from joblib.externals.loky import ProcessPoolExecutor

from bayesnb.core.errors import warn
from bayesnb.core.threads import cores, single_threaded_blas

Result = TypeVar("Result")

MOST_WORKERS = 3  # In a comparison, three finish the other work about as fast as NUTS supplies it.
_SAFE_PATH = "PYTHONSAFEPATH"  # Without it, a new Python would import any random.py in the current folder.
_ENVIRONMENT = dict.fromkeys([_SAFE_PATH, "LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


class Job(Generic[Result]):
    """Work that is done once: by a worker, or in this process if no worker has begun it when its result is needed."""

    _result: Result

    def __init__(self, work: Callable[[], Result], elsewhere: Future[Any] | None) -> None:
        self._work: Callable[[], Result] | None = work
        self._elsewhere = elsewhere
        self.is_shared = elsewhere is not None  # Whether a worker may take it.

    def result(self) -> Result:
        """A job that failed in a worker runs again here, since the worker may only have lacked a user's class."""
        if self._work is None:
            return self._result
        if self._elsewhere is None:
            self._result = self._work()
        elif self._elsewhere.cancel() or self._elsewhere.exception():
            with single_threaded_blas():  # As in a worker, so that the last digits do not depend on where it ran.
                self._result = self._work()
        else:
            self._result, caught = self._elsewhere.result()
            for warning in caught:
                warn(*warning)
        self._work = None
        return self._result


class Workers:
    """A pool of ``count`` processes, which may be zero.

    Each first imports the module ``needed``, and takes no job until it has. So a short run never waits for them.
    """

    def __init__(self, count: int = 0, needed: str = __name__) -> None:
        self.count = count
        self._jobs: list[Job[Any]] = []
        if count:
            self._pipe, self._submitting = Pipe(duplex=False), Lock()
            with _safe_path():
                self._processes = ProcessPoolExecutor(
                    count, initializer=_follow_parent, initargs=self._pipe[:1], env=_ENVIRONMENT
                )
                loading = [self._submit(_load, needed) for _ in range(count)]
            self._senders = ThreadPoolExecutor(count)  # Jobs wait in its queue, where they can still be cancelled.
            for each in loading:
                self._senders.submit(each.exception)

    def start(self, work: Callable[..., Result], *arguments: Any) -> Job[Result]:
        """Workers take the jobs in the order in which they were started, with the arguments as they are now."""
        call, elsewhere = partial(work, *arguments), None
        if self.count:
            with suppress(pickle.PicklingError, AttributeError, TypeError):  # A tokenizer may be a lambda, say.
                elsewhere = self._senders.submit(self._send, pickle.dumps(call))
        self._jobs.append(job := Job(call, elsewhere))
        return job

    def load(self, module: str) -> None:
        """Have a worker import a module that a later job will need, once the jobs so far are done."""
        if self.count:
            self._senders.submit(self._send, pickle.dumps(partial(_load, module)))

    def finish(self) -> None:
        """Help the workers to finish. They take jobs from the front of the queue, so this process takes the back."""
        while self.count and self._jobs:
            self._jobs.pop().result()

    def kill(self) -> None:
        if self.count:
            self.count = 0
            self._senders.shutdown(wait=False, cancel_futures=True)
            with self._submitting:
                self._processes.shutdown(kill_workers=True)

    def _submit(self, *call: Any) -> Future[Any]:
        """Return only once loky has queued the call. If it is killed before that, its own thread raises an error."""
        with self._submitting:
            future = self._processes.submit(*call)
            while not (future.running() or future.done()):
                time.sleep(0.001)
        return future

    def _send(self, call: bytes) -> Any:
        return self._submit(_with_warnings, call).result()


_running: ContextVar[Workers | None] = ContextVar("running", default=None)


def running_workers() -> Workers:
    """The workers of the enclosing ``spare_cores``, or an empty pool."""
    return _running.get() or Workers()


@contextmanager
def spare_cores(needed: str, wanted: bool = True) -> Iterator[Workers]:
    """Start a worker on each core but one, or reuse the workers of an enclosing ``spare_cores``.

    They are killed when the outermost block ends, whatever they are doing, or at once if they are not ``wanted``.
    """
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
    """Set ``PYTHONSAFEPATH`` for the helper processes that loky starts, which inherit this process's environment."""
    was_set = _SAFE_PATH in os.environ
    os.environ.setdefault(_SAFE_PATH, "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(_SAFE_PATH, None)


def _follow_parent(pipe: Any) -> None:
    """Make this worker end when its parent does, and leave Ctrl-C, which reaches both, to the parent.

    The parent holds the other end of the pipe and never writes to it. The system closes that end when the parent
    ends in any way, even by SIGKILL, and the wait then returns.
    """

    def wait() -> None:
        with suppress(OSError):
            pipe.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=wait, daemon=True).start()


def _load(module: str) -> None:
    """Import a module without returning it, since a module cannot be pickled."""
    import_module(module)


def _with_warnings(call: bytes) -> tuple[Any, list[tuple[str, type[Warning]]]]:
    """Run a job in a worker. A worker runs one job at a time, so catching its warnings is safe."""
    with warnings.catch_warnings(record=True) as caught:
        result = pickle.loads(call)()
    return result, [(str(each.message), each.category) for each in caught]
