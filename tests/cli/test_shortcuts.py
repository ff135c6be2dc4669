"""`train` on clips whose labels are confounded with their sample rate."""

import shutil

import numpy as np
import pytest
from media import write_media

from earmark import load_model
from earmark.audio.resample import resample_audio

SAMPLE_RATE = 16_000


def write_tone(path, rng, sample_rate, pitch_hz):
    times = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
    tone = np.sin(2 * np.pi * pitch_hz * rng.uniform(0.95, 1.05) * times) * (times % 0.3 < 0.2)
    samples = rng.uniform(0.03, 0.1) * (tone + rng.standard_normal(len(times)) / 3)
    return str(write_media(path, resample_audio(samples, SAMPLE_RATE, sample_rate), sample_rate))


def train_on_tones(earmark, directory, pitches_hz, *options):
    rng, rows = np.random.default_rng(0), ["path,label,group"]
    for index in range(48):
        label, sample_rate = [("phone", 8000), ("studio", SAMPLE_RATE)][index % 2]
        path = write_tone(directory / f"{index}.wav", rng, sample_rate, pitches_hz[index % 2])
        rows.append(f"{path},{label},{index}")
    (directory / "clips.csv").write_text("\n".join(rows))
    quick_options = ("--no-pretrained", "--folds=3", "--mixtures=4", "--jobs=2")
    return earmark("train", "clips.csv", "-o", "m.npz", *quick_options, *options)


def test_train_reports_shortcut_and_writes_no_model_if_only_sample_rate_differs(earmark, tmp_path):
    result = train_on_tones(earmark, tmp_path, (500, 500))
    assert "differ in sample rate. A baseline on that alone has 0% error" in result.out
    assert (result.status, "no better than chance" in result.err) == (2, True)

    shutil.copytree("m.npz.work", "normalized.work")
    result = train_on_tones(earmark, tmp_path, (500, 500), "--keep-shortcuts")
    assert result.status == 0
    assert "differ in sample rate" in result.out
    assert "3,400 Hz" not in result.out
    rows = earmark("compare", "normalized.work", "m.npz.work").rows
    assert ("recommended", "48", "b") in {
        (row["name"], row["clips"], row["better"]) for row in rows
    }


@pytest.mark.parametrize("options", [(), ("--positive=phone",)], ids=["classifier", "detector"])
@pytest.mark.slow
def test_train_learns_pitch_and_ignores_sample_rate(earmark, tmp_path, options):
    result = train_on_tones(earmark, tmp_path, (500, 700), *options)
    assert (result.status, "3,400 Hz" in result.out) == (0, True)
    model = load_model("m.npz")
    for pitch_hz, label in ((500, "phone"), (700, "studio")):
        paths = [
            write_tone(f"new{sample_rate}.wav", np.random.default_rng(1), sample_rate, pitch_hz)
            for sample_rate in (8000, SAMPLE_RATE)
        ]
        narrowband, wideband = model.predict(paths)
        assert narrowband.label == wideband.label == label
        assert narrowband.score == pytest.approx(wideband.score, rel=0.1)
