"""Unsupported platforms, busy download servers, and a models directory that users share."""

import hashlib
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from earmark import download, load_model
from earmark.cli.main import main
from earmark.errors import EarmarkError
from earmark.features.pretrained import yamnet
from earmark.features.pretrained.whisper import weights

CONTENT = b"weights"


class BusyRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, header = self.server.errors.pop(0) if self.server.errors else (200, None)
        self.send_response(status)
        if header is not None:
            self.send_header("Retry-After", header)
        self.end_headers()
        self.wfile.write(CONTENT if status == 200 else b"busy")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Yield a server that sends its `errors` first. `delays` are those of the rate limiter."""
    delays = []
    monkeypatch.setenv("EARMARK_MODELS", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(yamnet, "SHA256", hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=delays.append, monotonic=lambda: 0))
    monkeypatch.setattr(download, "_RATE_LIMITER", download._RateLimiter())
    with HTTPServer(("127.0.0.1", 0), BusyRequestHandler) as server:
        server.errors, server.delays = [], delays
        server.url = f"http://127.0.0.1:{server.server_port}/yamnet"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "header", "expected_delay"),
    [
        (503, "7", 7),
        (503, "Fri, 31 Dec 1999 23:59:59 GMT", 0),
        (503, None, 0),
        (503, "soon", 0),
        (500, "7", 0),
        (429, "soon", 60),
        (429, "-5", 60),
        (429, "1.5", 60),
        (429, "Fri, 31 Dec 99999 23:59:59 GMT", 60),
        (429, "9" * 5000, 60),
    ],
    ids=lambda value: str(value)[:20],
)
def test_download_retries_after_delay_of_valid_header(server, status, header, expected_delay):
    server.errors = [(status, header)]
    assert yamnet.ensure_weights(url=server.url).read_bytes() == CONTENT
    assert server.delays == pytest.approx([0, expected_delay], abs=0.25)


def test_long_outage_is_reported_with_retry_time(server):
    server.errors = [(503, "1800")]
    with pytest.raises(EarmarkError, match=r"HTTP 503 Service Unavailable.* again in 30 min"):
        yamnet.ensure_weights(url=server.url)


def test_downloaded_weights_have_permissions_of_umask(server):
    previous_umask = os.umask(0o022)
    try:
        assert yamnet.ensure_weights(url=server.url).stat().st_mode & 0o777 == 0o644
    finally:
        os.umask(previous_umask)


def test_unreadable_weights_are_reported_with_remedy(monkeypatch):
    def deny_access(path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(yamnet, "hash_file", deny_access)
    with pytest.raises(EarmarkError, match=r"Cannot read .*yamnet.tflite: Permission .*chmod a\+r"):
        yamnet.ensure_weights()


def test_missing_litert_is_reported_before_weights_are_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    monkeypatch.delattr(yamnet, "ensure_weights")
    with pytest.raises(EarmarkError, match=r"needs the package ai-edge-litert.*--no-pretrained"):
        load_model("ready:sounds")


def test_command_reports_that_windows_is_unsupported(monkeypatch, capsys):
    monkeypatch.setattr("earmark.process.sys", SimpleNamespace(platform="win32"))
    assert main(["predict", "ready:sounds", "a.wav"]) == 2
    assert "Windows is not supported" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("width", "layer_count", "precision", "measured_mb"),
    [(512, 6, "int8", 271), (768, 12, "int8", 753), (768, 12, "float32", 1663)],
)
def test_whisper_memory_estimate_covers_measured_peak(
    monkeypatch, width, layer_count, precision, measured_mb
):
    config = {"d_model": width, "encoder_layers": layer_count, "decoder_layers": layer_count}
    monkeypatch.setattr(weights, "read_config", lambda directory: config)
    assert measured_mb < weights.estimate_memory_mb(None, precision) < 1.6 * measured_mb
