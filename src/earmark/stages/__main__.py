"""Run one job: ``python -m earmark.stages LOG THREADS``.

Standard input has two lines of JSON: the rule's params `job` and `files`.
"""

import json
import logging
import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.experiment.job_arguments import build_arguments
from earmark.process import prepare_process

_POLL_SECONDS = 0.2
_EXIT_INTERRUPTED = 130


class _JobLogHandler(logging.Handler):
    """Collect messages for the job's log, and print each warning at once."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            self.messages.append(f"earmark: {record.getMessage()}")
        else:
            self.messages.append(f"earmark: warning: {record.getMessage()}")
            sys.stderr.write(f"{self.messages[-1]}\n")


def _exit_with_process(pid: int) -> None:
    """Exit when Snakemake does, because an orphaned job could overwrite a later run's output."""
    with suppress(ProcessLookupError):
        while True:
            os.kill(pid, 0)
            time.sleep(_POLL_SECONDS)
    os._exit(1)


def _run_stage(thread_count: int) -> None:
    job_json, files_json = sys.stdin
    job = json.loads(job_json)
    run = import_module(f"earmark.stages.{job['stage']}").run
    run(**build_arguments(run, job["settings"], files_json, thread_count))


def main(log_path: str, thread_count: str) -> int:
    """Run the job on standard input, write its outcome to `log_path`, and return the exit code."""
    prepare_process()
    if pid := os.environ.get("EARMARK_SNAKEMAKE_PID"):
        threading.Thread(target=_exit_with_process, args=(int(pid),), daemon=True).start()
    logger, handler = logging.getLogger("earmark"), _JobLogHandler()
    logger.addHandler(handler)
    logging.getLogger("earmark.stages").setLevel(logging.INFO)
    logger.propagate = False  # a user's feature file may configure the root logger
    start_time, exit_code = time.perf_counter(), 1
    try:
        _run_stage(int(thread_count))
        outcome, exit_code = f"done in {time.perf_counter() - start_time:.2f} s", 0
    except (EarmarkError, OSError) as error:
        outcome = f"earmark: {error}"
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except Exception:
        outcome = traceback.format_exc()
    if exit_code:
        print(f"\n{outcome}\n", file=sys.stderr)
    with suppress(OSError):  # on a full disk, stderr already has the cause
        Path(log_path).write_text("\n".join([outcome, *handler.messages, ""]), encoding="utf-8")
    return exit_code


if __name__ == "__main__":
    exit_status = main(*sys.argv[1:])
    sys.stdout.flush()
    # Every output is closed, and finalizing numba or pandas takes longer than many jobs.
    os._exit(exit_status)
