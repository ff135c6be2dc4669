from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from earmark.corpus.datasets.synthesis import (
    FILTER_HOP_SAMPLES,
    apply_spectral_gains,
    compute_bin_frequencies,
    compute_frame_times,
    compute_resonance_gains,
)
from earmark.corpus.datasets.voices import LANGUAGES
from earmark.corpus.demo import generate
from earmark.errors import EarmarkError
from earmark.features import extract
from earmark.models import DiagonalGMM


def read_contents(rows):
    return {(row.name, row.label, row.group): Path(row.path).read_bytes() for row in rows}


def cross_validate_gmms(rows, feature, folds):
    """Return the labels and held-out scores (clips, classes) of one small GMM per class."""
    vectors = [extract(*soundfile.read(row.path, dtype="float32"), feature) for row in rows]
    class_names, labels = np.unique([row.label for row in rows], return_inverse=True)
    scores = np.empty((len(rows), len(class_names)))
    for fold in set(folds):
        is_test = np.equal(folds, fold)
        for label in range(len(class_names)):
            frames = np.vstack(
                [vectors[index] for index in np.flatnonzero(~is_test & (labels == label))]
            )
            model = DiagonalGMM(8, max_iter=5, random_state=0).fit(frames)
            scores[is_test, label] = [
                model.score(vectors[index]) for index in np.flatnonzero(is_test)
            ]
    return labels, scores


def assign_folds_by_group(rows):
    return [int(row.group[-2:]) % 3 for row in rows]


@pytest.mark.parametrize(
    ("kind", "sample_rate", "labels", "labels_per_group"),
    [
        ("sounds", 11_025, {"breath": 15, "other": 15}, 2),
        ("vocals", 8000, {"vocal": 20, "instrumental": 10}, 2),
        ("language", 8000, dict.fromkeys(LANGUAGES, 30), 1),
        ("noise", 11_025, {"noise": 30}, 1),
    ],
)
def test_generate_writes_expected_labels_groups_and_format(
    tmp_path, kind, sample_rate, labels, labels_per_group
):
    rows = generate(kind, tmp_path, groups=5, clips_per_group=6, seconds=0.4)
    assert Counter(row.label for row in rows) == labels
    groups = Counter(group for group, _ in {(row.group, row.label) for row in rows})
    assert set(groups.values()) == {labels_per_group}
    assert len(set(read_contents(rows).values())) == len(rows)
    for row in rows:
        with soundfile.SoundFile(row.path) as file:
            assert (file.samplerate, file.subtype, file.frames) == (
                sample_rate,
                "PCM_16",
                0.4 * sample_rate,
            )
            assert 0.02 < file.read().std() < 0.1


@pytest.mark.parametrize("kind", ["sounds", "vocals", "language", "noise"])
def test_larger_corpus_extends_smaller_one_with_same_seed(tmp_path, kind):
    def generate_contents(name, size, seed=0):
        sizes = {"groups": size, "clips_per_group": size, "seconds": 0.1}
        return read_contents(generate(kind, tmp_path / name, seed=seed, **sizes))

    small_corpus = generate_contents("small", 2)
    assert small_corpus.items() < generate_contents("large", 3).items()
    assert not set(small_corpus.values()) & set(generate_contents("seeded", 2, seed=1).values())


def test_every_language_has_high_and_low_voices(tmp_path):
    rows = generate("language", tmp_path, groups=2, clips_per_group=1, seconds=0.1)
    pairs = {(row.label, row.extra["voice"]) for row in rows}
    assert pairs == {(language, voice) for language in LANGUAGES for voice in ("high", "low")}


@pytest.mark.parametrize(("kind", "feature"), [("sounds", "TD"), ("vocals", "MFCC23,23")])
def test_detection_auc_is_between_chance_and_perfect(tmp_path, kind, feature):
    rows = generate(kind, tmp_path, groups=12, clips_per_group=6, seconds=3)
    labels, scores = cross_validate_gmms(rows, feature, assign_folds_by_group(rows))
    assert 0.7 < roc_auc_score(labels, scores[:, 1] - scores[:, 0]) < 1


def test_language_is_learnable_and_random_split_leaks(tmp_path):
    rows = generate("language", tmp_path, groups=6, clips_per_group=6, seconds=3)

    def compute_error_rate(folds):
        labels, scores = cross_validate_gmms(rows, "MSDC19,1,2,2", folds)
        return np.mean(scores.argmax(axis=1) != labels)

    assert (
        compute_error_rate(np.arange(len(rows)) % 3) + 0.05
        < compute_error_rate(assign_folds_by_group(rows))
        < 0.5
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"kind": "sound"}, "sounds, vocals"),
        ({"groups": 0}, "at least 1"),
        ({"clips_per_group": 10**9}, "at most"),
        ({"seconds": float("nan")}, "seconds must be from"),
    ],
)
def test_generate_rejects_invalid_settings(tmp_path, overrides, message):
    with pytest.raises(EarmarkError, match=message):
        generate(
            folder=tmp_path, **{"kind": "sounds", "groups": 1, "clips_per_group": 1} | overrides
        )


@given(st.integers(1, 5 * FILTER_HOP_SAMPLES))
def test_unit_spectral_gains_preserve_samples(sample_count):
    samples = np.random.default_rng(sample_count).standard_normal(sample_count, dtype=np.float32)
    gains = np.ones(
        (len(compute_frame_times(sample_count, 8000)), len(compute_bin_frequencies(8000)))
    )
    np.testing.assert_allclose(apply_spectral_gains(samples, gains), samples, atol=1e-5)


@pytest.mark.parametrize(("frequency_hz", "gain"), [(1000, 1), (1250, 0.5), (750, 0.5)])
def test_resonance_gain_is_half_at_band_edges(frequency_hz, gain):
    tone = np.sin(2 * np.pi * frequency_hz * np.arange(8000) / 8000)
    filtered = apply_spectral_gains(tone, compute_resonance_gains([1000], 500, 8000))
    assert filtered.std() / tone.std() == pytest.approx(gain, abs=0.02)
