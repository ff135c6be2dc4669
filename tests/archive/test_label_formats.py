import shutil
from dataclasses import replace
from pathlib import Path

import av
import pytest
from inference.segmenter_models import make_segmenter_detector

from earmark.corpus.manifest import read_manifest
from earmark.inference.model_file import save_model

LABELS = ["=low & <i>deep</i>", 'high, "shrill" --> 0.50']


@pytest.fixture
def model(earmark):
    artifact = make_segmenter_detector("cepstra")
    card = replace(artifact.card, classes=["other", *LABELS])
    save_model(Path("model.npz"), replace(artifact, card=card))
    return "model.npz"


def assert_import_gives_rows(earmark, kind, source, audio, expected_rows):
    result = earmark("import", kind, source, "--audio", audio)
    assert result.status == 0, result.err
    clips = [clip for clip in read_manifest("clips.csv") if clip.start or clip.end]
    actual = sorted((clip.path, clip.label, clip.start, clip.end or 21) for clip in clips)
    expected = sorted(
        (row["path"], row["label"].removeprefix("'"), float(row["start"]), float(row["end"]))
        for row in expected_rows
    )
    assert [row[:2] for row in actual] == [row[:2] for row in expected]
    assert [t for row in actual for t in row[2:]] == pytest.approx(
        [t for row in expected for t in row[2:]], abs=0.0011
    )


@pytest.mark.parametrize("command", ["scan", "search"])
@pytest.mark.parametrize(
    ("kind", "output"),
    [*((kind, "labels") for kind in ("audacity", "raven", "srt", "vtt")), ("raven", "all.txt")],
)
def test_exported_labels_are_imported_unchanged(
    earmark, model, tone_archive, command, kind, output
):
    arguments = {
        "scan": [model, tone_archive.index],
        "search": [tone_archive.index, tone_archive.example, "--top", 9, "--positive", LABELS[0]],
    }[command]
    rows = earmark(command, *arguments).rows
    assert earmark(command, *arguments, "--format", kind, "-o", output).status == 0
    assert_import_gives_rows(earmark, kind, output, tone_archive.audio, rows)
    assert "already exists" in earmark(command, *arguments, "--format", kind, "-o", output).err


@pytest.mark.parametrize(("name", "codec"), [("film.SRT", "subrip"), ("film.vtt", "webvtt")])
def test_suffix_selects_subtitles_that_ffmpeg_reads(earmark, model, tone_archive, name, codec):
    path = tone_archive.audio / "a/0.wav"
    rows = earmark("scan", model, path).rows
    earmark("scan", model, path, "-o", name)
    with av.open(name) as container:
        assert container.streams[0].codec_context.codec.canonical_name == codec
        starts = [float(item.pts * item.time_base) for item in container.demux() if item.size]
    assert starts == pytest.approx([float(row["start"]) for row in rows], abs=0.0011)


def test_raven_times_run_on_over_the_recordings(earmark, model, tone_archive):
    earmark("scan", model, *sorted(tone_archive.audio.glob("a/*"))[:2], "-o", "a.selections.txt")
    rows = [line.split("\t") for line in Path("a.selections.txt").read_text().splitlines()[1:]]
    assert [int(row[0]) for row in rows] == list(range(1, 13))
    assert [float(row[3]) - float(row[8]) for row in rows] == pytest.approx([0] * 6 + [21] * 6)


def test_recordings_with_one_stem_get_distinct_label_files(earmark, model, tone_archive):
    Path("audio").mkdir()
    for name in ("film.wav", "film.wave", "talk.wav"):
        shutil.copy(tone_archive.audio / "a/0.wav", f"audio/{name}")
    assert "need an output directory" in earmark("scan", model, "audio", "-o", "a.srt").err
    earmark("scan", model, "audio", "--format", "srt", "-o", "audio")
    names = {path.name for path in Path("audio").glob("*.srt")}
    assert names == {"film.wav.srt", "film.wave.srt", "talk.srt"}
