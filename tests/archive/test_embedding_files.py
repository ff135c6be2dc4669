"""ONNX embedding models through `train`, `index`, `search`, `scan` and `predict`."""

import shutil
from functools import partial

import numpy as np
import pytest
from archive.tones import STARTS, is_low_tone, write_recording
from features.onnx_models import write_onnx_model
from inference.segmenter_models import EVENT_SECONDS

import earmark
from earmark.audio.decode import stream
from earmark.features.cepstra import MfccSettings
from earmark.features.extractor import FrontEnd
from earmark.features.selection import resolve_pretrained_feature
from earmark.files import hash_file
from earmark.inference.fusion_scoring import FusionEnsemble
from earmark.inference.model_file import read_model
from earmark.training.fusion import Fusion
from earmark.training.system import System, SystemSpec


@pytest.fixture
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_onnx_model("fine.onnx")
    write_onnx_model("wide.onnx", seed=1)
    return ["fine.onnx:rate=16000:window=0.2:hop=0.1", "wide.onnx:rate=24000:window=0.8"]


def test_search_finds_the_example_in_an_index_of_two_models(names, tone_archive, tmp_path):
    earmark.index(tone_archive.audio, output="a.index", pretrained=names, jobs=1)
    hits = earmark.search("a.index", tone_archive.example, top=12)
    assert [is_low_tone(hit.path, hit.start, hit.end) for hit in hits] == [True] * 12

    # The same files at other paths give the same embeddings, and other settings do not.
    (tmp_path / "moved").mkdir()
    for name in ("fine.onnx", "wide.onnx"):
        shutil.copy(name, "moved")
    moved_names = [f"moved/{name}" for name in names]
    result = earmark.index(tone_archive.audio, output="a.index", pretrained=moved_names)
    assert result.embedded_count == 0
    with pytest.raises(earmark.EarmarkError, match="which these options would change"):
        earmark.index(
            tone_archive.audio, output="a.index", pretrained=[names[0], names[1] + ":hop=0.8"]
        )


@pytest.mark.slow
def test_detector_on_two_models_scans_audio_and_its_index_alike(names, tone_archive, tmp_path):
    rows = [
        f"{tone_archive.audio / name},{label},{start},{start + EVENT_SECONDS}"
        for name, starts_by_label in STARTS.items()
        for label, starts in zip(("low", "high"), starts_by_label, strict=True)
        for start in starts
    ]
    (tmp_path / "a.csv").write_text("\n".join(["path,label,start,end", *rows]))
    earmark.train("a.csv", positive="low", pretrained=names, folds=3, output="a.npz")
    assert read_model("a.npz").embedding_source.sha256 == hash_file("wide.onnx") + hash_file(
        "fine.onnx"
    )
    path = write_recording(tmp_path / "new.wav", [3, 11], [7], seed=50)
    [scan] = earmark.scan("a.npz", path).records
    assert [item.start for item in scan.ranges] == pytest.approx([3, 11], abs=0.3)
    earmark.index(path, output="a.index", model="a.npz")
    assert earmark.scan("a.npz", "a.index").records[0].ranges == scan.ranges


def test_each_member_of_a_fusion_gets_audio_at_its_own_sample_rate(names, tone_archive):
    rng, front_end = np.random.default_rng(0), FrontEnd(8000, MfccSettings(), wideband=True)
    arrays = {"centre": np.zeros(16), "weights": rng.normal(size=(2, 16)), "bias": np.zeros(2)}
    specs = [SystemSpec("pretrained", resolve_pretrained_feature(name)) for name in names]

    def score(specs, weights):
        fusion = Fusion([spec.name for spec in specs], weights, [0.0, 0.0])
        ensemble = FusionEnsemble(front_end, [System(spec, arrays) for spec in specs], fusion, {})
        return ensemble.score_chunks(partial(stream, tone_archive.example)).log_likelihoods

    for spec, weights in zip(specs, ([1.0, 0.0], [0.0, 1.0]), strict=True):
        np.testing.assert_allclose(score(specs, weights), score([spec], [1.0]))
