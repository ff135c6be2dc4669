import csv
import io
import logging
from types import SimpleNamespace

import pytest
from inference.conftest import small

from earmark.archive import workers
from earmark.cli.main import main

__all__ = ["small"]


@pytest.fixture
def in_process_workers(monkeypatch):
    """Score batches in the calling thread, since starting worker processes is slow."""

    def iter_results(task, items, core_count):
        return (workers.process_item(task, item, False) for item in items)

    monkeypatch.setattr(workers, "iter_worker_results", iter_results)


@pytest.fixture
def earmark(capsys, tmp_path, monkeypatch, in_process_workers):
    """Yield a function that runs the command in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as error:
            status = error.code
        stdout, stderr = capsys.readouterr()
        rows = list(csv.DictReader(io.StringIO(stdout, newline="")))
        return SimpleNamespace(status=status, out=stdout, err=stderr, rows=rows)

    yield run_command
    # The command's log handler would otherwise print during later tests of the library.
    logger = logging.getLogger("earmark")
    logger.handlers.clear()
    logger.setLevel(logging.NOTSET)
