import io
import logging
import sys

import pytest

from earmark.cli.terminal import install_log_handler, show_progress


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.usefixtures("earmark")  # removes the handler afterwards
def test_log_handler_prints_each_record_once_with_escapes_to_current_stderr(monkeypatch):
    install_log_handler()
    install_log_handler()
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    logger = logging.getLogger("earmark.archive")
    logger.debug("hidden")
    logger.info("reading %s", "\x1b[2J100%.wav")
    assert sys.stderr.getvalue() == "earmark: reading \\x1b[2J100%.wav\n"


@pytest.mark.parametrize(("total", "expect_bar"), [(1, False), (3, True)])
def test_show_progress_draws_bar_only_for_several_items(monkeypatch, total, expect_bar):
    monkeypatch.setattr(sys, "stderr", FakeTerminal())
    with show_progress("files") as progress:
        for completed in range(total + 1):
            progress(completed, total)
    assert (f"0/{total}" in sys.stderr.getvalue()) == expect_bar


def test_show_progress_draws_current_description(monkeypatch):
    monkeypatch.setattr(sys, "stderr", FakeTerminal())
    with show_progress("jobs", get_description=iter(["mixing", "fitting"]).__next__) as progress:
        progress(0, 2)
        progress(1, 2)
    assert "fitting:  50%" in sys.stderr.getvalue()
