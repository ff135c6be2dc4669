"""A process pool in which a decoder crash fails only the file that caused it.

Each worker is a new interpreter with a dedicated pipe, and has one item at a time. The standard
library's pools lose every queued item when one process dies. So does pebble 5.2, whose workers
share a pipe and its lock: killing an idle worker breaks that pool, and killing one while it
replies deadlocks it.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from numbers import Integral
from typing import Any, Protocol

from earmark.errors import EarmarkError
from earmark.process import prepare_process

MAX_JOBS = 1024
# Results are yielded in order, so this bounds how many are buffered behind one slow file.
_MAX_PENDING_ITEMS = 2000
_MAX_STARTUP_FAILURES_PER_WORKER = 3
# Two files below this total size are scored in less time than a worker takes to start.
_MAX_IN_PROCESS_BYTES = 8_000_000


class WorkerTask(Protocol):
    """The operation to apply to each item. It is pickled once per worker."""

    def prepare(self) -> None:
        """Load what pickling omitted. Each worker calls this before its first item."""

    def process(self, item: Any, read_ahead: bool) -> Any:
        """Return the result for `item`. With `read_ahead`, a second core is free for decoding."""

    def make_error_result(self, item: Any, message: str) -> Any:
        """Return the result for an `item` whose processing raised an exception or crashed."""


def get_cpu_count() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def resolve_jobs(jobs: int | None) -> int:
    """Return `jobs` after validating it, or the number of cores if it is None."""
    if jobs is None:
        return get_cpu_count()
    if not isinstance(jobs, Integral) or not 1 <= jobs <= MAX_JOBS:
        raise EarmarkError(f"jobs must be an integer from 1 to {MAX_JOBS}, got {jobs!r}.")
    return int(jobs)


def process_item(task: WorkerTask, item: Any, read_ahead: bool) -> Any:
    """Return the result of `task` for `item`, or an error result if it raises an exception."""
    try:
        return task.process(item, read_ahead)
    except (EarmarkError, OSError) as error:
        return task.make_error_result(item, str(error))
    except Exception as error:  # one file must not abort a batch of 200,000
        return task.make_error_result(item, f"unexpected {type(error).__name__}: {error}")


def iter_results(
    task: WorkerTask, items: Sequence[Any], jobs: int | None
) -> Generator[Any, None, None]:
    """Yield the result for each item, in order, using up to `jobs` cores.

    Each item has a `path`. One file, or two small ones, is processed in the calling thread.
    """
    core_count = resolve_jobs(jobs)
    if len(items) > 2 or (len(items) == 2 and _get_total_size(items) > _MAX_IN_PROCESS_BYTES):
        yield from iter_worker_results(task, items, core_count)
    else:
        for item in items:
            yield process_item(task, item, core_count > 1)


def _get_total_size(items: Sequence[Any]) -> int:
    paths = (item.path for item in items)
    return sum(map(os.path.getsize, filter(os.path.isfile, paths)))


def iter_worker_results(
    task: WorkerTask, items: Sequence[Any], core_count: int
) -> Generator[Any, None, None]:
    """Yield the result for each item, in order, from up to `core_count` worker processes."""
    worker_count = min(core_count, len(items))
    read_ahead = core_count >= 2 * worker_count
    workers: list[_Worker] = []
    results_by_index: dict[int, Any] = {}
    submitted_count = yielded_count = startup_failure_count = 0
    try:
        while yielded_count < len(items):
            while len(workers) < worker_count and submitted_count < len(items):
                workers.append(_Worker(task, read_ahead))
            submit_limit = min(len(items), yielded_count + _MAX_PENDING_ITEMS)
            for worker in workers:
                if worker.item_index is None and submitted_count < submit_limit:
                    worker.submit_item(submitted_count, items[submitted_count])
                    submitted_count += 1
            while yielded_count in results_by_index:
                yield results_by_index.pop(yielded_count)
                yielded_count += 1
            for worker in _wait_for_replies(workers):
                index = worker.item_index
                assert index is not None
                try:
                    results_by_index |= worker.receive_result()
                except (EOFError, ConnectionError):
                    workers.remove(worker)
                    exit_reason = worker.terminate()
                    if worker.is_prepared:
                        message = f"the worker crashed on this file ({exit_reason})"
                        results_by_index[index] = task.make_error_result(items[index], message)
                        continue
                    startup_failure_count += 1
                    if startup_failure_count >= _MAX_STARTUP_FAILURES_PER_WORKER * worker_count:
                        raise EarmarkError(
                            f"Worker processes exit during startup ({exit_reason}). Reduce --jobs."
                        ) from None
                    workers.append(_Worker(task, read_ahead))
                    workers[-1].submit_item(index, items[index])
    finally:
        for worker in workers:
            worker.terminate()


class _Worker:
    """The parent's handle on one worker process."""

    def __init__(self, task: WorkerTask, read_ahead: bool) -> None:
        self.item_index: int | None = None
        self.is_prepared = False
        self.connection, child_connection = Pipe()
        with child_connection:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(child_connection.fileno())],
                stdin=subprocess.PIPE,
                stdout=2,  # anything that a custom feature prints must stay out of the results
                pass_fds=[child_connection.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # only the parent receives Ctrl-C
            )
        self._send_message((task, read_ahead))

    def submit_item(self, index: int, item: Any) -> None:
        self.item_index = index
        self._send_message((index, item))

    def receive_result(self) -> dict[int, Any]:
        """Return `{index: result}`, or an empty dict if the worker has just finished starting."""
        message = self.connection.recv()
        if isinstance(message, EarmarkError):
            raise message
        self.is_prepared = True
        if message:
            self.item_index = None
        return message

    def terminate(self) -> str:
        """Kill the process, and return its signal or exit status as text."""
        self._process.kill()
        self._process.communicate()
        self.connection.close()
        status = self._process.returncode
        return f"signal {-status}" if status < 0 else f"exit status {status}"

    def _send_message(self, message: Any) -> None:
        with suppress(ConnectionError):  # receive_result detects that the process has exited
            self.connection.send(message)


def _wait_for_replies(workers: Sequence[_Worker]) -> list[_Worker]:
    """Block until a busy worker has replied or exited, and return all that have."""
    busy_workers = [worker for worker in workers if worker.item_index is not None]
    if not busy_workers:
        return []
    ready_connections = wait([worker.connection for worker in busy_workers])
    return [worker for worker in busy_workers if worker.connection in ready_connections]


def _exit_with_parent() -> None:
    os.read(0, 1)  # returns when the parent's end of the pipe closes, even after SIGKILL
    os._exit(1)


def _run_worker(connection: Connection) -> None:
    prepare_process()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    task, read_ahead = connection.recv()
    try:
        task.prepare()
    except EarmarkError as error:
        connection.send(EarmarkError(str(error)))
        return
    connection.send({})
    while True:
        index, item = connection.recv()
        connection.send({index: process_item(task, item, read_ahead)})


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _run_worker(Connection(int(sys.argv[1])))
