import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from earmark.corpus import target_spectrum
from earmark.corpus.clip import Clip
from earmark.corpus.frequency_range import (
    SAMPLE_RATES,
    choose_sample_rate,
    get_covered_range,
    parse_frequency_bounds,
)
from earmark.corpus.importers.core import import_corpus
from earmark.errors import EarmarkError


@pytest.fixture
def make_clips(tmp_path):
    rng = np.random.default_rng(0)

    def make_clips(label, hz, sample_rate, *, timed=False, noise=None, count=4):
        """Return rows of 1 s of noise at random gains, with a tone of `hz` from 0.4 to 0.6 s."""
        clips = []
        times = np.arange(sample_rate) / sample_rate
        for index in range(count):
            samples = (noise or np.asarray)(rng.normal(0, 0.01, sample_rate))
            samples += 0.1 * np.sin(2 * np.pi * hz * times) * np.exp(-(((times - 0.5) / 0.05) ** 2))
            path = tmp_path / f"{label}{index}.wav"
            soundfile.write(path, samples * rng.uniform(0.1, 1), sample_rate, subtype="FLOAT")
            clip = Clip(str(path), label, "", id=path.name, content_hash=path.name, seconds=1.0)
            clips.append(replace(clip, start=0.4, end=0.6, seconds=0.2) if timed else clip)
        return clips

    return make_clips


def make_annotated_clips(label, low_hz, high_hz):
    extra = {"low_hz": str(low_hz), "high_hz": str(high_hz)}
    return [Clip("missing.wav", label, "", name="missing.wav", extra=extra, seconds=1.0)]


@pytest.mark.parametrize("reference", ["negatives", "context", "none"])
@pytest.mark.parametrize(
    ("hz", "file_rate", "expected"),
    [
        (50_000, 250_000, 128_000),
        (50_000, 384_000, 128_000),
        (10_000, 44_100, 32_000),
        (7_700, 44_100, 16_000),
        (400, 8_000, 16_000),
        (60, 8_000, 4_000),
        (0, 44_100, 16_000),
    ],
)
def test_choose_sample_rate_covers_tone(make_clips, hz, file_rate, expected, reference):
    clips = make_clips("call", hz, file_rate, timed=reference == "context")
    if reference == "negatives":
        clips += make_clips("other", 1000, file_rate)
    assert choose_sample_rate(clips, ["call"]) == expected
    assert choose_sample_rate(clips[::-1], ["call"]) == expected


def test_choose_sample_rate_covers_band_that_negatives_share(make_clips):
    clips = make_clips("bat", 20_000, 96_000) + make_clips("other bat", 20_000, 96_000, count=12)
    assert choose_sample_rate(clips, ["bat"]) == 64_000


def test_choose_sample_rate_ignores_lower_bandwidth_of_negatives(make_clips):
    def apply_lowpass(samples):
        return np.fft.irfft(np.fft.rfft(samples)[:8000], len(samples))

    clips = make_clips("call", 1000, 44_100)
    clips += make_clips("other", 1000, 44_100, noise=apply_lowpass, count=12)
    assert choose_sample_rate(clips, ["call"]) == 16_000


def test_choose_sample_rate_reads_bounded_sample(make_clips, monkeypatch):
    (clip,) = make_clips("call", 1000, 8000, count=1)
    clips = [replace(clip, id=str(index), label="ab"[index % 2]) for index in range(400)]
    paths = []
    monkeypatch.setattr(target_spectrum, "_measure_spectra", lambda rows: paths.extend(rows) or {})
    assert choose_sample_rate(clips, ["a"]) == 16_000
    assert len(paths) == target_spectrum.MAX_ROWS


@pytest.mark.parametrize("sample_rate", [8000, 44_100, 250_000])
def test_band_power_of_sine_is_half_its_squared_amplitude(sample_rate):
    samples = 0.5 * np.sin(2 * np.pi * 1060 * np.arange(sample_rate) / sample_rate)
    power = target_spectrum._compute_band_power(samples, sample_rate)
    assert np.nanmax(power, axis=1) == pytest.approx(0.125, rel=0.01)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((40_000, 55_000), 128_000),
        ((2000, 9000), 16_000),
        ((0, 192_000), 16_000),
        ((17, 30), 2000),
    ],
)
def test_choose_sample_rate_uses_annotated_bounds(bounds, expected):
    assert choose_sample_rate(make_annotated_clips("call", *bounds), ["call"]) == expected


def test_choose_sample_rate_rejects_invalid_bounds():
    with pytest.raises(
        EarmarkError, match=r"missing.wav at 0 s: low_hz and high_hz .* '9' and 'x'"
    ):
        choose_sample_rate(make_annotated_clips("call", 9, "x"), ["call"])


def test_choose_sample_rate_covers_all_targets_or_warns(caplog):
    clips = make_annotated_clips("bat", 40_000, 55_000) + make_annotated_clips("bird", 2000, 4000)
    assert choose_sample_rate(clips, ["bat", "bird"]) == 128_000
    clips += make_annotated_clips("whale", 15, 30)
    assert choose_sample_rate(clips, ["bat", "whale"]) == 16_000
    assert "no frequency range covers all targets (bat, whale)" in caplog.text


@pytest.mark.parametrize("sample_rate", SAMPLE_RATES)
def test_frequency_range_overrides_data(sample_rate):
    clips = make_annotated_clips("call", 500, 1000)
    assert choose_sample_rate(clips, ["call"], get_covered_range(sample_rate)) == sample_rate


@pytest.mark.parametrize("values", [[5], [9, 9], [-1, 9], [1, np.inf], [1, 5], [3e5, 4e5]])
def test_invalid_frequency_range_is_rejected(values):
    with pytest.raises(EarmarkError, match="frequency_range"):
        choose_sample_rate([], ["call"], values)


def test_choose_sample_rate_covers_shared_10_khz_calls(shared):
    rows = import_corpus("folders", shared / "inputs-0.2.0/ten-khz").rows
    clips = [
        replace(row, id=row.name, content_hash=row.name, seconds=soundfile.info(row.path).duration)
        for row in rows
    ]
    assert choose_sample_rate(clips, ["call"]) == 32_000


def test_importing_frequency_range_does_not_import_numpy():
    code = "import sys, earmark.corpus.frequency_range; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_parse_frequency_bounds_rejects_only_an_ambiguous_comma():
    assert parse_frequency_bounds({"low_hz": "312,457", "high_hz": "812,300"}) == (312.457, 812.3)
    with pytest.raises(ValueError, match="thousands separator"):
        parse_frequency_bounds({"low_hz": "1,500", "high_hz": "40,000"})
