import gc
import shutil
from pathlib import Path

import numpy as np
import pytest
from archive.tones import STARTS, is_low_tone, write_recording
from hypothesis import given
from hypothesis import strategies as st
from media import write_media
from sklearn.linear_model import Ridge

import earmark as api
from earmark.archive.index.blocks import project_vectors
from earmark.archive.index.collection import IndexCollection
from earmark.archive.search import query, searcher
from earmark.archive.search.examples import read_examples
from earmark.archive.search.query import QuerySpace, normalize_rows
from earmark.archive.search.results import locate_hits
from earmark.archive.search.searcher import Searcher
from earmark.archive.search.sketch_scores import score_sketches

EVENT_COUNT = 3 * len(STARTS)


def count_low_tones(hits):
    return sum(is_low_tone(hit.path, hit.start, hit.end) for hit in hits)


def test_one_example_finds_each_event_once_best_first(earmark, tone_archive):
    result = earmark("search", tone_archive.index, tone_archive.example, "--top", EVENT_COUNT)
    scan_header = earmark("scan", tone_archive.model, tone_archive.index).out.splitlines()[0]
    assert result.out.splitlines()[0] == scan_header
    scores = [float(row["score"]) for row in result.rows]
    assert scores == sorted(scores, reverse=True)
    assert {row["label"] for row in result.rows} == {"low"}
    actual = sorted((row["path"], float(row["start"]) + 0.5) for row in result.rows)
    expected = sorted(
        (str(tone_archive.audio / name), start + 0.5)
        for name, (starts, _) in STARTS.items()
        for start in starts
    )
    assert [path for path, _ in actual] == [path for path, _ in expected]
    assert [time for _, time in actual] == pytest.approx([time for _, time in expected], abs=0.7)
    Path("hits.csv").write_text(result.out)
    assert earmark("review", "hits.csv", "--top", 1).status == 0


def test_sketches_select_the_blocks_with_the_target(tone_archive):
    archive = IndexCollection([str(tone_archive.index)])
    _, examples = read_examples([str(tone_archive.example)], None, archive)
    ranking = searcher.Searcher(archive).rank_archive(examples)
    hits = ranking.find_hits(ranking.block_numbers[:4], 4, [])
    assert count_low_tones(hit for _, _, hit in locate_hits(hits, "", archive)) == 4


def test_sketch_scores_are_cosines_of_projected_window_means(tone_archive):
    archive = IndexCollection([str(tone_archive.index)])
    engine = searcher.Searcher(archive)
    weights = normalize_rows(np.random.default_rng(0).standard_normal(128, np.float32))
    addresses = archive.get_addresses(np.arange(archive.block_offsets[-1]))
    expected = []
    for [vectors] in map(archive.read_block, addresses):
        means = vectors.take(np.arange(32).reshape(8, 4), axis=0, mode="clip").mean(axis=1)
        expected.append((normalize_rows(project_vectors(means - engine.mean)) @ weights).max())
    np.testing.assert_allclose(
        score_sketches(archive, weights, project_vectors(engine.mean)), expected, atol=0.02
    )


@given(st.integers(0, 1000), st.integers(1, 6))
def test_query_weights_equal_ridge_regression_with_background_rows(seed, example_count):
    rng = np.random.default_rng(seed)
    background, vectors = (
        normalize_rows(rng.standard_normal((count, 12), np.float32))
        for count in (20, example_count)
    )
    is_positive = np.r_[True, rng.random(example_count - 1) < 0.5]
    background_weight = query._RIDGE_PENALTY / query._MAX_UNDAMPED_VARIANCE / len(background)
    reference = Ridge(query._RIDGE_PENALTY, fit_intercept=False).fit(
        np.vstack([vectors, background]),
        np.r_[np.where(is_positive, 1, query._NEGATIVE_TARGET), np.zeros(20)],
        np.r_[np.ones(example_count), np.full(20, background_weight)],
    )
    actual = QuerySpace(background).fit_weights(vectors, is_positive)
    np.testing.assert_allclose(actual, normalize_rows(reference.coef_), atol=1e-4)


def test_shards_give_the_hits_of_one_index(earmark, tone_archive):
    for number in (1, 2):
        options = ("--shard", f"{number}/2", "-o", f"{number}.index", "--no-pretrained")
        assert earmark("index", tone_archive.audio, *options).status == 0
    expected = earmark("search", tone_archive.index, tone_archive.example).out
    assert earmark("search", "2.index", "1.index", "1.index", tone_archive.example).out == expected


@pytest.mark.parametrize(
    "text",
    [
        "path,start,end,label\n{0},2,3,low\n",
        "Calls of Tuesday\n\nPath;Start;End\n{0};2,0;3,0\n",
        "path,label,events\n{0},low,2-3\n",
        "path,start,end,label\n{0},2,3,low\n{0},6,7,high\n{0},1,4,wind\n{0},8,9,not bell\n",
    ],
)
@pytest.mark.parametrize("is_indexed", [True, False])
def test_manifest_of_intervals_is_an_example(earmark, tone_archive, text, is_indexed):
    path = (
        tone_archive.audio / "a/0.wav" if is_indexed else write_recording("new.wav", [2], [6], 50)
    )
    Path("examples.csv").write_text(text.format(path))
    hits = api.search(tone_archive.index, "examples.csv", positive="low", top=EVENT_COUNT)
    assert count_low_tones(hits) == EVENT_COUNT


def test_verdicts_refine_the_search_and_wrong_hits_do_not_return(earmark, tone_archive):
    example = write_recording("both.wav", [0.1], [1.1], seed=99, seconds=2.2)
    hits = api.search(tone_archive.index, example, top=EVENT_COUNT + 10)
    lines = ["path,start,end,label,verdict"]
    for hit in hits[::2]:
        cells = "low,right" if count_low_tones([hit]) else "not low,wrong"
        lines.append(f"{hit.path},{hit.start},{hit.end},{cells}")
    Path("verdicts.csv").write_text("\n".join(lines))
    refined = api.search(tone_archive.index, [example, "verdicts.csv"], top=1000)
    assert (
        count_low_tones(refined[:EVENT_COUNT]) == EVENT_COUNT > count_low_tones(hits[:EVENT_COUNT])
    )
    assert {hit.label for hit in refined} == {"low"}
    for wrong in (hit for hit in hits[::2] if not count_low_tones([hit])):
        assert not any(
            hit.path == wrong.path and hit.start < wrong.end and wrong.start < hit.end
            for hit in refined
        )


def test_search_skips_content_that_is_dropped_meanwhile(earmark, tone_archive, monkeypatch):
    shutil.copytree(tone_archive.audio, "audio")
    api.index("audio", output="a.index", pretrained=[])
    rank_archive = searcher.Searcher.rank_archive

    def drop_and_rank(self, examples):
        shutil.rmtree("audio/b")
        api.index("audio", output="a.index")
        return rank_archive(self, examples)

    monkeypatch.setattr(searcher.Searcher, "rank_archive", drop_and_rank)
    assert {Path(hit.path).parent.name for hit in api.search("a.index", tone_archive.example)} == {
        "a"
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["silent.wav"], "silent.wav: it cannot be an example (silence)"),
        (["missing.wav"], "missing.wav: no such file"),
        (["two.csv"], "name the one to find with --positive. Choose from: high, low"),
        (["two.csv", "--positive", "lo"], "No example has the label 'lo'. Did you mean 'low'?"),
        (["late.csv"], "row 3: "),
        (["two.csv", "--top", 0], "--top must be an integer from 1"),
    ],
)
def test_search_rejects_invalid_examples(earmark, tone_archive, arguments, message):
    path = tone_archive.audio / "a/0.wav"
    write_media("silent.wav", np.zeros(16000), 16000)
    Path("two.csv").write_text(f"path,start,end,label\n{path},2,3,low\n{path},6,7,high\n")
    Path("late.csv").write_text(f"path,start,end,label\n{path},2,3,low\n{path},60,61,low\n")
    result = earmark("search", tone_archive.index, *arguments)
    assert (result.status, message in result.err) == (2, True), result.err


def test_ultrasound_is_found_with_frequency_range_and_flagged_without(earmark, shared):
    calls = shared / "inputs-0.2.0" / "ten-khz"
    earmark("index", calls / "other" / "1.ogg", "-o", "default.index")
    assert "--frequency-range" in earmark("search", "default.index", calls / "call" / "1.ogg").err
    earmark("index", calls, "-o", "high.index", "--frequency-range", "9000-11000")
    result = earmark("search", "high.index", calls / "call" / "1.ogg", "--top", 9)
    assert ({Path(row["path"]).parent.name for row in result.rows}, result.err) == ({"call"}, "")


def test_search_frees_its_blocks_without_the_cycle_collector(tone_archive):
    gc.collect()
    gc.disable()
    try:
        api.search(tone_archive.index, tone_archive.example)
        assert not [item for item in gc.get_objects() if type(item) is Searcher]
    finally:
        gc.enable()
