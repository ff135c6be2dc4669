import hashlib
import io
import socket
import subprocess
import sys
import tarfile
import threading
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from earmark import download
from earmark.audio.encoding import hash_pcm_samples
from earmark.corpus import download as corpus_download
from earmark.corpus.datasets.sources import SOURCES, ListedFile, read_file_list
from earmark.corpus.download import DownloadError, ensure_corpus

SONGS = {"a b/Can't (1).txt": b"first" * 99, "mp3/Séculaire #1.mp3": b"second" * 99, "z": b"last"}


def encode_audio(samples, sample_rate, file_format, **options):
    soundfile.write(
        file := io.BytesIO(), samples, sample_rate, "PCM_16", format=file_format, **options
    )
    return file.getvalue()


def convert_with_reference_recipe(wav):
    """Convert `wav` as the published files were, with libsndfile's own quantization."""
    samples = resample_poly(soundfile.read(io.BytesIO(wav))[0], 11_025, 48_000)
    peak = np.abs(samples).max()
    return encode_audio(samples * 0.9999 / peak if peak > 1 else samples, 11_025, "FLAC")


NOISE = np.random.default_rng(0).uniform(-1, 1, 4000)
RECORDINGS = {
    "20200413/one/cough.wav": encode_audio(np.sign(np.repeat(NOISE[:200], 20)), 48_000, "WAV"),
    "20200413/two/vowel.wav": encode_audio(NOISE / 4, 48_000, "WAV"),
}
CONVERSIONS = {
    path.replace(".wav", ".flac"): convert_with_reference_recipe(wav)
    for path, wav in RECORDINGS.items()
}


class CorpusRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(self.path)
        self.server.requests.append(path)
        if path not in self.server.files:
            return self.send_error(404)
        if self.server.retry_after_headers:
            self.send_response(429)
            self.send_header("Retry-After", self.server.retry_after_headers.pop(0))
            return self.end_headers()
        body = self.server.files[path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        is_truncated = self.server.requests.count(path) <= self.server.truncation_count
        self.wfile.write(body[: len(body) // 2] if is_truncated else body)

    def log_message(self, *arguments):
        pass


def get_url_path(corpus, path):
    return f"/{SOURCES[corpus].repository}/{SOURCES[corpus].commit}/{path}"


def make_listed_file(path, content):
    return ListedFile(path, len(content), hashlib.sha256(content).hexdigest())


def decode_files(files):
    return {path: soundfile.read(io.BytesIO(data))[0].tolist() for path, data in files.items()}


def read_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def make_archive(members, links=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        for name in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, "elsewhere"
            tar.addfile(member)
    return buffer.getvalue()


def publish_archive(server, archive):
    part_size = len(archive) // 4 + 1
    for index, part in enumerate(SOURCES["coswara"].archive_parts):
        start = index * part_size
        server.files[get_url_path("coswara", part)] = archive[start : start + part_size]


@pytest.fixture
def server(monkeypatch, tmp_path_factory):
    converted_files, directory = [], tmp_path_factory.mktemp("listed")
    for original_path, (path, flac) in zip(RECORDINGS, CONVERSIONS.items(), strict=True):
        write_file(directory / path, flac)
        converted_files.append(
            ListedFile(path, len(flac), hash_pcm_samples(directory / path), original_path)
        )
    file_lists = {
        "ultrastar": [make_listed_file(path, content) for path, content in SONGS.items()],
        "coswara": converted_files,
    }
    monkeypatch.setattr(corpus_download, "read_file_list", file_lists.get)
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setattr(download, "_RATE_LIMITER", download._RateLimiter())
    monkeypatch.setattr(download, "REQUESTS_PER_SECOND", 1000)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), CorpusRequestHandler) as server:
        server.files = {get_url_path("ultrastar", path): content for path, content in SONGS.items()}
        server.requests, server.truncation_count, server.retry_after_headers = [], 0, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        publish_archive(server, make_archive(RECORDINGS))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_ensure_corpus_downloads_all_files_and_reports_progress(server, tmp_path, capsys, caplog):
    updates = []
    with caplog.at_level("INFO", "earmark"):
        ensure_corpus(
            "ultrastar",
            tmp_path / "new",
            base_url=server.url,
            progress=lambda *update: updates.append(update),
        )
    assert read_files(tmp_path / "new/ultrastar") == SONGS
    total_bytes = sum(map(len, SONGS.values()))
    assert "Downloading ultrastar" in caplog.messages
    assert updates == sorted(updates)
    assert updates[-1] == (total_bytes, total_bytes)
    assert capsys.readouterr() == ("", "")
    write_file(tmp_path / "ordinary", b"")
    assert (tmp_path / "new/ultrastar/z").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


@pytest.mark.parametrize("unicode_form", ["NFC", "NFD"])
def test_complete_corpus_causes_no_request_or_write(server, tmp_path, unicode_form):
    for path, content in SONGS.items():
        write_file(tmp_path / "ultrastar" / unicodedata.normalize(unicode_form, path), content)
    original_mtimes = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    ensure_corpus("ultrastar", tmp_path, base_url=server.url)
    assert server.requests == []
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == original_mtimes


def test_failed_download_resumes_after_completed_files(server, tmp_path):
    last_url_path = get_url_path("ultrastar", "z")
    del server.files[last_url_path]
    with pytest.raises(DownloadError, match="returned HTTP 404"):
        ensure_corpus("ultrastar", tmp_path, base_url=server.url)
    server.files[last_url_path], server.requests = SONGS["z"], []
    ensure_corpus("ultrastar", tmp_path, base_url=server.url)
    assert server.requests == [last_url_path]
    assert read_files(tmp_path / "ultrastar") == SONGS


def test_dropped_connection_is_retried(server, tmp_path):
    server.truncation_count = 1
    ensure_corpus("ultrastar", tmp_path, base_url=server.url)
    assert read_files(tmp_path / "ultrastar") == SONGS


def test_progress_never_exceeds_total_after_retries(server, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "_CHUNK_BYTES", 16)
    server.truncation_count, updates = 1, []
    ensure_corpus(
        "ultrastar", tmp_path, base_url=server.url, progress=lambda *update: updates.append(update)
    )
    assert max(completed for completed, _ in updates) == sum(map(len, SONGS.values()))


def test_download_file_replaces_mismatched_file_only_with_verified_content(server, tmp_path):
    url, path = server.url + get_url_path("ultrastar", "z"), tmp_path / "z"
    path.write_bytes(b"stale")
    with pytest.raises(DownloadError, match="wrong SHA-256"):
        download.download_file(url, path, sha256="0" * 64)
    assert len(server.requests) == 3
    assert read_files(tmp_path) == {"z": b"stale"}
    for _ in range(2):
        download.download_file(url, path, sha256=hashlib.sha256(SONGS["z"]).hexdigest())
    assert len(server.requests) == 4
    assert read_files(tmp_path) == {"z": SONGS["z"]}


def test_importing_downloader_does_not_import_http_libraries():
    code = "import sys, earmark.download; print({'pooch', 'requests'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_download_honors_retry_after_header(server, tmp_path, monkeypatch):
    delays = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=delays.append, monotonic=lambda: 0))
    monkeypatch.setattr(corpus_download, "MAX_CONNECTIONS", 1)
    server.retry_after_headers = ["7", "", "9"]
    ensure_corpus("ultrastar", tmp_path, base_url=server.url)
    assert read_files(tmp_path / "ultrastar") == SONGS
    assert delays == [0, 7, 60, 9, 0.001, 0.001]


@pytest.mark.parametrize(("retry_after_headers", "minutes"), [(["3600"], 60), (["0"] * 99, 1)])
def test_long_or_repeated_rate_limit_error_states_retry_time(
    server, tmp_path, retry_after_headers, minutes
):
    server.retry_after_headers = retry_after_headers
    with pytest.raises(DownloadError, match=f"again in {minutes} min"):
        ensure_corpus("ultrastar", tmp_path, base_url=server.url)


def test_truncated_file_is_discarded(server, tmp_path):
    server.truncation_count = 99
    with pytest.raises(DownloadError):
        ensure_corpus("coswara", tmp_path, base_url=server.url)
    assert read_files(tmp_path) == {}


def test_file_with_wrong_checksum_is_discarded(server, tmp_path):
    server.files[get_url_path("ultrastar", "z")] = b"<html>Sign in</html>"
    with pytest.raises(DownloadError, match="/z has the wrong SHA-256"):
        ensure_corpus("ultrastar", tmp_path, base_url=server.url)
    assert read_files(tmp_path / "ultrastar").keys() == SONGS.keys() - {"z"}


@pytest.mark.parametrize(
    ("corpus", "path"), [("ultrastar", "z"), ("coswara", "20200413/one/cough.flac")]
)
def test_modified_file_is_reported_and_not_replaced(server, tmp_path, corpus, path):
    write_file(tmp_path / corpus / path, b"modified")
    with pytest.raises(DownloadError, match="differ") as error_info:
        ensure_corpus(corpus, tmp_path, base_url=server.url)
    assert str(tmp_path / corpus / path) in str(error_info.value)
    assert read_files(tmp_path / corpus) == {path: b"modified"}


def test_connection_error_suggests_offline_setup(server, tmp_path):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        with pytest.raises(DownloadError, match=r"may be offline.*set `data`"):
            ensure_corpus("ultrastar", tmp_path, base_url=url)


def test_unwritable_data_directory_is_reported(server, tmp_path):
    write_file(tmp_path / "file", b"")
    with pytest.raises(DownloadError, match="a writable directory"):
        ensure_corpus("ultrastar", tmp_path / "file", base_url=server.url)


def test_unknown_corpus_is_rejected(server, tmp_path):
    with pytest.raises(DownloadError, match="jamendolyrics"):
        ensure_corpus("jamendo", tmp_path, base_url=server.url)


def test_concurrent_jobs_download_each_part_once(server, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: ensure_corpus("coswara", tmp_path, base_url=server.url), range(2)))
    assert len(server.requests) == 4
    assert decode_files(read_files(tmp_path / "coswara")) == decode_files(CONVERSIONS)


def test_only_listed_recordings_are_extracted(server, tmp_path):
    unlisted = {"20200413/one/metadata.json": b"{}", "../../outside.wav": b"x"}
    publish_archive(server, make_archive(unlisted | RECORDINGS))
    ensure_corpus("coswara", tmp_path / "data", base_url=server.url)
    assert read_files(tmp_path).keys() == {f"data/coswara/{path}" for path in CONVERSIONS}
    ensure_corpus("coswara", tmp_path / "data", base_url=server.url)
    assert len(server.requests) == 4


def test_reencoded_flac_and_local_wav_require_no_request(server, tmp_path):
    (first_path, flac), (original_path, wav) = min(CONVERSIONS.items()), max(RECORDINGS.items())
    reencoded = encode_audio(
        *soundfile.read(io.BytesIO(flac), dtype="int16"), "FLAC", compression_level=0
    )
    assert reencoded != flac
    write_file(tmp_path / "coswara" / first_path, reencoded)
    write_file(tmp_path / "coswara" / original_path, wav)
    ensure_corpus("coswara", tmp_path, base_url=server.url)
    assert server.requests == []
    assert decode_files(read_files(tmp_path / "coswara")) == decode_files(
        CONVERSIONS | {original_path: wav}
    )


@pytest.mark.parametrize("wav", [b"no audio", encode_audio(NOISE / 5, 48_000, "WAV")], ids=len)
def test_recording_with_wrong_samples_is_rejected(server, tmp_path, wav):
    publish_archive(server, make_archive(RECORDINGS | {"20200413/two/vowel.wav": wav}))
    with pytest.raises(DownloadError, match=r"vowel\.wav does not match the listed checksum"):
        ensure_corpus("coswara", tmp_path, base_url=server.url)
    assert read_files(tmp_path / "coswara").keys() == {"20200413/one/cough.flac"}


@pytest.mark.slow
def test_full_coswara_downloads_from_rate_limited_server(server, tmp_path, shared, monkeypatch):
    """Use the publisher's originals for three recordings, and conversions for the rest."""
    monkeypatch.setattr(corpus_download, "read_file_list", read_file_list)
    corpora, wavs = shared / "corpora", {}
    for file in read_file_list("coswara"):
        decoded = soundfile.read(corpora / "coswara" / file.path, dtype="int16")
        wavs[file.original_path] = encode_audio(*decoded, "WAV")
    for original_path in (directory := corpora / "coswara-originals").rglob("*.wav"):
        wavs[f"20200413/{original_path.relative_to(directory)}"] = original_path.read_bytes()
    publish_archive(server, make_archive(wavs))
    server.retry_after_headers = ["0", "1", "0"]
    ensure_corpus("coswara", tmp_path, base_url=server.url)
    assert (len(wavs), len(server.requests)) == (446, 7)
    for file in read_file_list("coswara"):
        actual, expected = (
            soundfile.read(root / "coswara" / file.path)[0] for root in (tmp_path, corpora)
        )
        assert np.array_equal(actual, expected)


def test_completed_archive_parts_are_kept(server, tmp_path):
    last_url_path = get_url_path("coswara", SOURCES["coswara"].archive_parts[-1])
    part = server.files.pop(last_url_path)
    with pytest.raises(DownloadError):
        ensure_corpus("coswara", tmp_path, base_url=server.url)
    server.files[last_url_path], server.requests = part, []
    ensure_corpus("coswara", tmp_path, base_url=server.url)
    assert server.requests == [last_url_path]
    assert decode_files(read_files(tmp_path / "coswara")) == decode_files(CONVERSIONS)


@pytest.mark.parametrize("offset", [0, 100])
def test_corrupt_archive_installs_no_recording(server, tmp_path, offset):
    archive = bytearray(make_archive(RECORDINGS))
    archive[offset] ^= 0xFF
    publish_archive(server, bytes(archive))
    with pytest.raises(DownloadError, match="corrupt"):
        ensure_corpus("coswara", tmp_path, base_url=server.url)
    assert not (tmp_path / "coswara/20200413/one/cough.flac").exists()


def test_symlink_in_archive_is_not_extracted(server, tmp_path):
    first_path, second_path = RECORDINGS
    publish_archive(server, make_archive({first_path: RECORDINGS[first_path]}, links=[second_path]))
    with pytest.raises(DownloadError, match=f"is missing 1 .* {second_path}"):
        ensure_corpus("coswara", tmp_path, base_url=server.url)
    assert not (tmp_path / "coswara" / second_path).is_symlink()
