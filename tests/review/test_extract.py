from pathlib import Path

import numpy as np
import pytest
import soundfile
from media import generate_sweep, write_media

import earmark as api
from earmark.corpus.manifest import read_manifest


def test_extract_saves_the_samples_of_each_hit_and_a_manifest(earmark, write_hits):
    write_hits(
        ("a.wav", 2, 2.5, "dog", 3),
        ("a.wav", 0.1, 1, "../cat", 2),
        ("a.flac", 2, 2.5, "Dog", 1),
        ("a.wav", 50, 51, "dog", 0),
    )
    result = earmark("extract", "hits.csv", "-o", "clips", "--padding", 0.25)
    assert (result.status, "a.wav: the file ends before" in result.err) == (1, True)
    names = ["dog/a_1.750-2.750.wav", "_cat/a_0.000-1.250.wav", "Dog/a_1.750-2.750_2.wav"]
    assert {path.as_posix() for path in Path().glob("*/*/*")} == {f"clips/{name}" for name in names}
    (actual, sample_rate), (source, _) = map(soundfile.read, (f"clips/{names[0]}", "a.wav"))
    assert sample_rate == 8000
    np.testing.assert_allclose(actual, source[14_000:22_000], atol=1e-6)

    assert "already exists" in earmark("extract", "hits.csv", "-o", "clips").err
    assert earmark("extract", "hits.csv", "-o", "clips", "--top", 2, "--force").status == 0
    rows = read_manifest("clips/clips.csv")
    assert [(row.label, row.extra["score"]) for row in rows] == [("dog", "3"), ("../cat", "2")]
    assert rows[0].group == rows[1].group


@pytest.mark.parametrize("name", ["a.flac", "a.aac"])  # The second cannot seek.
def test_extract_keeps_the_channels(earmark, name):
    sweep = generate_sweep(4, 16000)
    write_media(name, np.column_stack([sweep, 0 * sweep]), 16000)
    Path("hits.csv").write_text(f"path,start,end,label,score\n{name},1,2,x,0\n")
    [path] = api.extract("hits.csv", output="clips").paths
    samples, _ = soundfile.read(path)
    assert samples.shape == (16000, 2)
    assert samples.std(axis=0) == pytest.approx([sweep.std(), 0], abs=0.02)
