from pathlib import Path

import numpy as np
import pytest
import soundfile
from media import generate_sweep, write_media

from earmark.audio.decode import load
from earmark.audio.resample import resample_audio
from earmark.corpus.analysis import analyze_clips
from earmark.corpus.clip import Clip
from earmark.corpus.demo import generate
from earmark.corpus.duplicates import find_duplicates, merge_duplicate_groups
from earmark.corpus.inventory import build_inventory
from earmark.corpus.manifest import ManifestError, write_manifest
from earmark.corpus.public import PUBLIC

SAMPLE_RATE = 11_025


def fingerprint_rows(rows, manifest):
    write_manifest(manifest, rows)
    inventory = build_inventory(manifest, for_training=False)
    analyses = analyze_clips(inventory.clips)
    return inventory, {clip_id: analysis.fingerprint for clip_id, analysis in analyses}


def merge_rows(rows, directory):
    manifest = directory / "m.csv"
    return merge_duplicate_groups(manifest, *fingerprint_rows(rows, manifest), [])


def write_duplicate(row, path, sample_rate=44_100, start_sample=0, **fields):
    samples = load(row.path, SAMPLE_RATE)[start_sample:]
    write_media(path, 0.4 * resample_audio(samples, SAMPLE_RATE, sample_rate), sample_rate)
    return Clip(str(path), row.label, f"upload-{path.stem}", **fields)


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return generate("sounds", tmp_path_factory.mktemp("sounds"), groups=6, clips_per_group=6)


@pytest.mark.parametrize(
    ("suffix", "sample_rate", "start_sample"),
    [(".mp3", 44_100, 0), (".m4a", 22_050, 7001), (".wav", 8000, 50)],
)
def test_merge_duplicate_groups_merges_duplicate_with_its_source_only(
    rows, tmp_path, suffix, sample_rate, start_sample
):
    sources = rows[::7]
    duplicates = [
        write_duplicate(row, tmp_path / f"{index}{suffix}", sample_rate, start_sample)
        for index, row in enumerate(sources)
    ]
    inventory, pairs = merge_rows([*rows, *duplicates], tmp_path)
    groups = {clip.path: clip.group for clip in inventory.clips}
    assert [groups[duplicate.path] for duplicate in duplicates] == [row.group for row in sources]
    assert (len(pairs), len(set(groups.values()))) == (6, 6)


def test_merge_duplicate_groups_excludes_training_duplicate_of_test_clip(rows, tmp_path):
    train_rows = [Clip(row.path, row.label, row.group, split="train") for row in rows]
    test_rows = [
        write_duplicate(rows[index], tmp_path / f"{index}.mp3", split="test") for index in (0, 1)
    ]
    inventory, _ = merge_rows([*train_rows, *test_rows], tmp_path)
    assert {clip.path for clip in inventory.clips} == {
        row.path for row in [*train_rows[2:], *test_rows]
    }
    assert [row.reason for row in inventory.skipped_rows] == [
        f"the same audio as {index}.mp3 in test" for index in (0, 1)
    ]


def test_merge_duplicate_groups_counts_duplicates_as_one_group(rows, tmp_path):
    duplicates = [
        write_duplicate(rows[0], tmp_path / f"{index}.mp3", start_sample=99 * index)
        for index in range(3)
    ]
    other_rows = [row for row in rows if row.label != rows[0].label]
    with pytest.raises(ManifestError, match="groups that share audio count as one"):
        merge_rows([*duplicates, *other_rows], tmp_path)


def test_find_duplicates_ignores_silence_and_shared_intro(rows, tmp_path):
    padded_rows = []
    for index, row in enumerate(rows[::7][:3]):
        for name, parts in (
            ("show", [generate_sweep(1, SAMPLE_RATE), load(row.path, SAMPLE_RATE)]),
            ("mute", []),
        ):
            samples = np.concatenate([*parts, np.zeros(9 * SAMPLE_RATE + index, np.float32)])
            path = write_media(tmp_path / f"{name}{index}.wav", samples, SAMPLE_RATE)
            padded_rows.append(Clip(str(path), "any", f"{name}{index}"))
    inventory, fingerprints = fingerprint_rows(padded_rows, tmp_path / "m.csv")
    assert find_duplicates(inventory.clips, fingerprints) == []


def test_build_inventory_assigns_same_id_for_any_lossless_encoding(rows, tmp_path):
    def encode_clip(path, **options):
        soundfile.write(path, *soundfile.read(rows[0].path, dtype="int16"), **options)
        return fingerprint_rows([Clip(str(path), "any", "one")], tmp_path / "m.csv")[0].clips[0]

    clips = [encode_clip(tmp_path / f"{level}.flac", compression_level=level) for level in (0, 1)]
    clips.append(encode_clip(tmp_path / "plain.wav"))
    assert (len({clip.id for clip in clips}), len({clip.sha256 for clip in clips})) == (1, 3)


def test_find_duplicates_matches_esc_10_credits(shared, tmp_path):
    inventory, fingerprints = fingerprint_rows(
        PUBLIC["esc-10"].rows(shared / "corpora"), tmp_path / "m.csv"
    )
    pairs = find_duplicates(inventory.clips, fingerprints)
    sources = {frozenset(Path(clip.path).stem.split("-")[1] for clip in pair) for pair in pairs}
    assert sources == {frozenset({"28314", "30322"}), frozenset({"151080", "151085"})}
