"""Soundtracks, backgrounds and evaluation sets that share groups or audio with training clips."""

import numpy as np
import pytest
from media import write_media

from earmark.audio.fingerprinting import AudioFingerprint
from earmark.audio.resample import resample_audio
from earmark.audio.sketches import SketchIndex, build_sketches
from earmark.corpus.manifest import ManifestError
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.training_sources import (
    TrainingSource,
    read_training_sources,
    select_sketches,
)
from earmark.files import hash_text, read_json
from earmark.stages import validate_manifest

SAMPLE_RATE = 8000
HEADER = "path,label,group,split\n"
CLIPS = HEADER + "".join(
    f"{index}.wav,{'dog' if index % 2 else 'rain'},g{index},{'train' if index < 4 else 'test'}\n"
    for index in range(6)
)


def make_noise(seed, seconds=2):
    return np.random.default_rng(seed).normal(0, 0.1, round(seconds * SAMPLE_RATE)).astype("f4")


@pytest.fixture
def validate(tmp_path):
    for index in range(6):
        write_media(tmp_path / f"{index}.wav", make_noise(index), SAMPLE_RATE)

    def validate(audio, clips=CLIPS, **manifests):
        """Return the listing's clips and the excluded rows of the one role in `manifests`."""
        for name, samples in audio.items():
            write_media(tmp_path / name, resample_audio(samples, SAMPLE_RATE, 32_000), 32_000)
        sources = dict.fromkeys(("soundtracks", "noise", "background", "beds", "verdicts"))
        for role, text in {"clips": clips, **manifests}.items():
            sources[role] = tmp_path / f"my-{role}.csv"
            sources[role].write_text(text)
        validate_manifest.run(
            listing=tmp_path / "inventory.jsonl",
            summary=tmp_path / "inventory.json",
            training_sources=tmp_path / "sources.msgpack",
            **sources,
            model_sample_rate=16_000,
            **dict.fromkeys(("has_detectors", "has_dense_feature", "skip_bad_files"), False),
            label_column="label",
            targets=["dog"],
            frequency_range=None,
            keep_shortcuts=True,
            shard_count=None,
            subsets=[],
            token="",
            analysis_fingerprint="",
            thread_count=1,
        )
        [role] = manifests
        excluded_rows = read_json(tmp_path / "inventory.json")["roles"][role]["left_out"]
        return read_listing(tmp_path / "inventory.jsonl", role), dict(excluded_rows)

    return validate


def test_background_excludes_copies_and_groups_of_clips(validate, tmp_path):
    audio = {"copy.mp3": 0.5 * make_noise(5), "same.wav": make_noise(10), "new.wav": make_noise(11)}
    audio["long.wav"] = np.r_[make_noise(12, 61), make_noise(1), make_noise(13)]
    text = "path,label,group\ncopy.mp3,x,a\nsame.wav,x,G1\nnew.wav,x,b\nlong.wav,x,c\n"
    minutes, reasons = validate(audio, background=text)
    assert sorted((clip.name, clip.start) for clip in minutes) == [("long.wav", 0), ("new.wav", 0)]
    assert reasons == {
        "copy.mp3": "in the background, but a copy of 5.wav",
        "same.wav": "in the background, but in a group of the clips",
        "long.wav": "in the background, but the minute from 60 s has the audio of 1.wav",
    }
    sources = read_training_sources(tmp_path / "sources.msgpack")
    assert {digest for source in sources for digest in source.group_hashes} == {
        hash_text(name) for name in ("g0", "g1", "g2", "g3", "b", "c")
    }
    index = SketchIndex(select_sketches(sources, 100))
    fingerprints = (AudioFingerprint.from_samples(make_noise(seed), 2) for seed in (3, 11, 4))
    assert list(map(index.has_match, fingerprints)) == [True, True, False]


def test_background_of_only_copies_is_rejected(validate):
    with pytest.raises(ManifestError, match=r"every recording .* a copy of 1\.wav"):
        validate({"copy.mp3": make_noise(1)}, background="path,label\ncopy.mp3,x\n")


def test_soundtrack_with_audio_or_group_of_training_clip_is_excluded(validate):
    audio = {"a.wav": make_noise(10), "b.wav": make_noise(11), "test.mp3": make_noise(5)}
    audio["train.mp3"] = np.r_[make_noise(12), make_noise(1)]
    text = "path,label,group\na.wav,rain,a\nb.wav,dog,g2\ntest.mp3,dog,c\ntrain.mp3,dog,d\n"
    tracks, reasons = validate(audio, soundtracks=text)
    assert {track.name: track.group for track in tracks} == {"a.wav": "a", "test.mp3": "g5"}
    assert reasons.keys() == {"b.wav", "train.mp3"}
    assert all("with clips in train" in reason for reason in reasons.values())


def test_soundtrack_joins_group_of_its_copy_but_does_not_merge_unrelated_groups(validate, tmp_path):
    clips = CLIPS.replace(",split", "").replace(",train", "").replace(",test", "")
    audio = {"a.wav": make_noise(10), "one.mp3": make_noise(1)}
    audio["two.mp3"] = np.r_[make_noise(2), make_noise(3)]
    text = "path,label\na.wav,rain\none.mp3,dog\ntwo.mp3,dog\n"
    tracks, reasons = validate(audio, clips, soundtracks=text)
    assert {track.name: track.group for track in tracks} == {"a.wav": "a.wav", "one.mp3": "g1"}
    assert reasons == {"two.mp3": "contains the audio of clips of several groups"}
    assert len({clip.group for clip in read_listing(tmp_path / "inventory.jsonl", "clips")}) == 6


def test_sketch_matches_trimmed_and_embedded_audio_but_not_a_short_overlap():
    original = make_noise(0, 30)
    sketches = build_sketches(AudioFingerprint.from_samples(original))
    index = SketchIndex(sketches)
    queries = [
        original[12_345 : 12 * SAMPLE_RATE] + 0.2 * make_noise(1, 12)[12_345:],
        np.r_[make_noise(2, 20), original[: 16 * SAMPLE_RATE]],
        np.r_[original[-2 * SAMPLE_RATE :], make_noise(3, 20)],
        make_noise(4, 30),
        np.zeros(100, "f4"),
    ]
    matches = [index.has_match(AudioFingerprint.from_samples(query, 2)) for query in queries]
    assert (len(sketches), matches) == (2, [True, True, False, False, False])


def test_select_sketches_covers_every_recording_first():
    sources = [TrainingSource("", [], np.full((3, 194), value, np.uint8)) for value in range(3)]
    assert select_sketches(sources, 4)[:, 0].tolist() == [0, 1, 2, 0]
