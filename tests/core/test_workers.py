"""Jobs give the same whether a worker does them or not, and no worker outlives its context."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
import warnings

import pytest

from bayesnb import DataWarning, InputError
from bayesnb.core.errors import require_count
from bayesnb.core.workers import running_workers, spare_cores

pytestmark = pytest.mark.usefixtures("one_worker")


def left_to_a_worker(job):
    """Its result, without taking it back."""
    job._elsewhere.exception()
    return job.result()


def test_a_worker_gives_results_warnings_and_errors_as_this_process_would():
    with spare_cores("bayesnb") as workers:
        assert running_workers() is workers
        assert left_to_a_worker(workers.start(os.getpid)) != os.getpid()
        with pytest.warns(DataWarning, match="odd"):
            left_to_a_worker(workers.start(warnings.warn, "odd", DataWarning))
        with pytest.raises(InputError, match="draws must be"):
            left_to_a_worker(workers.start(require_count, "draws", -1, 0))
        values = [1, 2]
        job = workers.start(sum, values)
        values.append(4)
        assert left_to_a_worker(job) == 3
    assert running_workers().count == 0


def test_what_no_worker_can_take_is_done_here_and_a_busy_one_is_killed():
    with spare_cores("bayesnb") as workers:
        assert workers.start(lambda: os.getpid() + 0).result() == os.getpid()
        workers.start(time.sleep, 1000)
        assert workers.start(os.getpid).result() == os.getpid()
    assert not multiprocessing.active_children()


def test_a_job_outlives_the_death_of_its_worker():
    with spare_cores("bayesnb") as workers:
        os.kill(left_to_a_worker(workers.start(os.getpid)), signal.SIGTERM)
        assert left_to_a_worker(workers.start(os.getpid)) == os.getpid()


def test_workers_that_are_not_wanted_end_at_once():
    with spare_cores("bayesnb") as outer, spare_cores("bayesnb", wanted=False) as inner:
        assert inner is outer
        assert not multiprocessing.active_children()
        assert inner.start(os.getpid).result() == os.getpid()


SCRIPT = """
import os, time
from bayesnb.core.workers import Workers

workers = Workers(1)
job = workers.start(os.getpid)
job._elsewhere.exception()
workers.start(time.sleep, 1000)
print(job.result(), flush=True)
time.sleep(1000)
"""


def test_a_worker_ends_when_its_parent_is_killed():
    """The worker shares the script's output, so that ends only when both have."""
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as script:
        worker = int(script.stdout.readline())
        script.send_signal(signal.SIGTERM)
        try:
            assert script.communicate(timeout=30)[0] == b""
        except subprocess.TimeoutExpired:
            os.kill(worker, signal.SIGKILL)
            raise
