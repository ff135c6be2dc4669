import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import numpy as np
import pytest

from earmark.audio import synthesis
from earmark.features.embedding import open_embedding_model
from earmark.features.extractor import FeatureSpec
from earmark.features.pretrained import yamnet

FAKE_WEIGHTS = b"fake weights"
GEOMETRY = yamnet.Yamnet.geometry
SAMPLE_RATE = GEOMETRY.sample_rate


@pytest.fixture
def download_path(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(yamnet, "SHA256", hashlib.sha256(FAKE_WEIGHTS).hexdigest())
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    return tmp_path / "models" / "yamnet.tflite"


@pytest.fixture
def base_url(tmp_path):
    (tmp_path / "valid").write_bytes(FAKE_WEIGHTS)
    (tmp_path / "invalid").write_bytes(b"<html>Sign in</html>")

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/disconnect":
                super().do_GET()

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_ensure_weights_downloads_once(download_path, base_url):
    assert yamnet.ensure_weights(url=f"{base_url}/valid") == download_path
    assert yamnet.ensure_weights(url=f"{base_url}/missing").read_bytes() == FAKE_WEIGHTS


@pytest.mark.parametrize(
    ("name", "cause"), [("invalid", "wrong SHA-256"), ("missing", "404"), ("disconnect", "offline")]
)
def test_ensure_weights_reports_destination_when_download_fails(
    download_path, base_url, name, cause
):
    with pytest.raises(yamnet.WeightsError, match=cause) as error_info:
        yamnet.ensure_weights(url=f"{base_url}/{name}")
    assert str(download_path) in str(error_info.value)
    assert not list(download_path.parent.iterdir())


def test_ensure_weights_rejects_and_preserves_modified_file(download_path, base_url):
    download_path.parent.mkdir()
    download_path.write_bytes(b"modified")
    with pytest.raises(yamnet.WeightsError, match="differs"):
        yamnet.ensure_weights(url=f"{base_url}/valid")
    assert download_path.read_bytes() == b"modified"


def test_ensure_weights_reports_unwritable_directory(download_path, base_url):
    download_path.parent.write_bytes(b"a file")
    with pytest.raises(yamnet.WeightsError, match="Set EARMARK_MODELS"):
        yamnet.ensure_weights(url=f"{base_url}/valid")


def test_get_weights_path_defaults_to_user_cache(monkeypatch):
    monkeypatch.delenv("EARMARK_MODELS", raising=False)
    assert "earmark" in yamnet.get_weights_path().parts


@pytest.fixture(scope="module")
def weights_path(shared):
    return shared / "models" / "yamnet.tflite"


@pytest.fixture(scope="module")
def model(weights_path):
    feature = FeatureSpec("yamnet", source="pretrained", origin="yamnet")
    return open_embedding_model(feature, search_paths=[weights_path])


def test_pinned_hash_matches_published_file(weights_path):
    assert hashlib.sha256(weights_path.read_bytes()).hexdigest() == yamnet.SHA256


@pytest.mark.filterwarnings("ignore:.*experimental_preserve_all_tensors")
def test_embeddings_and_logits_match_published_graph(weights_path, model):
    from ai_edge_litert.interpreter import Interpreter

    reference = Interpreter(str(weights_path), experimental_preserve_all_tensors=True)
    reference.allocate_tensors()
    scale, zero_point = reference.get_tensor_details()[115]["quantization"]
    music = synthesis.generate_music(6 * SAMPLE_RATE, SAMPLE_RATE, np.random.default_rng(0))
    samples = synthesis.normalize_rms(music, -25)
    vectors = model.embed_frames(samples)
    embeddings, logits = vectors**2, model.tag_logits(vectors)
    quantized_errors = []
    for index in range(10):
        reference.set_tensor(0, samples[index * GEOMETRY.hop_samples :][: GEOMETRY.window_samples])
        reference.invoke()
        expected = (reference.get_tensor(115).ravel().astype(float) - zero_point) * scale
        # A spectrogram value that rounds the other way shifts the embedding by a few levels.
        quantized_errors.append(np.abs(np.rint((embeddings[index] - expected) / scale)).max())
        probabilities = 1 / (1 + np.exp(-logits[index].astype(float)))
        output = reference.get_tensor(reference.get_output_details()[0]["index"]).ravel()
        assert probabilities == pytest.approx(output, abs=0.1)
    assert max(quantized_errors) <= 8
    assert min(quantized_errors) == 0


def test_iter_embeddings_is_bit_identical_for_any_block_size(model):
    samples = 0.1 * np.random.default_rng(0).standard_normal(33 * SAMPLE_RATE, np.float32)
    streamed = np.vstack(list(model.iter_embeddings(np.array_split(samples, 7))))
    assert np.array_equal(streamed, model.embed_frames(samples))
    assert model.embed_frames(samples[:0]).shape == (0, yamnet.DIMENSION)


def test_yamnet_is_thread_safe(model):
    clips = 0.1 * np.random.default_rng(0).standard_normal((12, 5 * SAMPLE_RATE), np.float32)
    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(model.embed_frames, clips))
    np.testing.assert_array_equal(actual, [model.embed_frames(clip) for clip in clips])


def test_yamnet_network_restores_stderr_when_loaded_concurrently(weights_path):
    stderr_stat = os.fstat(2)
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(yamnet.YamnetNetwork, [weights_path] * 8))
    assert os.path.samestat(os.fstat(2), stderr_stat)
