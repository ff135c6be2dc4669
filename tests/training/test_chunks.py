import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.chunking import BufferedAudioReader, get_skip_reason, iter_chunks
from earmark.experiment.stores.ragged import RaggedArrayStore, write_ragged_arrays
from earmark.training.task import find_sustained_index, pool_scores_by_clip


def make_reader(samples, block_size):
    starts = range(0, len(samples), block_size)
    return BufferedAudioReader(lambda: (samples[start : start + block_size] for start in starts))


@given(st.integers(1, 50), st.lists(st.tuples(st.integers(0, 120), st.integers(0, 60))))
def test_buffered_reader_matches_slices_in_any_order(block_size, reads):
    samples = np.arange(100, dtype="f4")
    reader = make_reader(samples, block_size)
    for start, length in reads:
        end = start + length
        assert reader.read(start, end).tolist() == samples[start:end].tolist()


@pytest.mark.parametrize(
    ("seconds", "expected_seconds"),
    [(4, [4]), (30, [30]), (31, [10, 10, 11]), (35, [10, 10, 15]), (36, [10, 10, 10, 6])],
)
def test_iter_chunks_covers_clip_once(seconds, expected_seconds):
    samples = np.arange(1000, dtype="f4")
    chunks = list(iter_chunks(make_reader(samples, 64), 10, 2.0, 2.0 + seconds))
    assert [len(chunk) / 10 for _, chunk in chunks] == expected_seconds
    assert np.concatenate([chunk for _, chunk in chunks]).tolist() == [
        *range(20, 20 + seconds * 10)
    ]
    assert all(chunk[0] == start_sample for start_sample, chunk in chunks)


def test_get_skip_reason_treats_dither_and_dc_offset_but_not_quiet_noise_as_silence():
    noise = np.random.default_rng(0).normal(size=8000).astype("f4")
    assert get_skip_reason(np.sign(noise) / 32768, 8000) == "silence"
    assert get_skip_reason(np.full(8000, 0.5, "f4"), 8000) == "silence"
    assert get_skip_reason(noise * 1e-3, 8000) is None
    assert get_skip_reason(noise[:200], 8000) == "too short"


@pytest.mark.parametrize(("pooling", "expected"), [("mean", [0, 2]), ("peak", [0, 3])])
def test_pool_scores_by_clip_pools_scored_chunks(pooling, expected):
    clip_indices = np.array([2, 0, 2, 2])
    scores = np.array([[0, 1], [5, 6], [0, 3], [np.nan, np.nan]])
    np.testing.assert_array_equal(
        pool_scores_by_clip(clip_indices, scores, 3, pooling), [[5, 6], [np.nan, np.nan], expected]
    )


@pytest.mark.parametrize(
    ("is_sung", "is_vocal"),
    [
        ([1], True),
        ([0] * 12 + [1] * 6, True),
        ([0] * 400 + [1, 1, 0, 0, 0] * 3, True),
        ([0, 0, 1, 0], False),
        ([0] * 17 + [1], False),
        (([0] * 40 + [1]) * 9, False),
    ],
)
def test_sustained_pooling_accepts_minute_of_singing_but_not_isolated_chunk(is_sung, is_vocal):
    scores = np.column_stack([np.zeros(len(is_sung)), np.where(is_sung, 2, -9)])
    [clip_scores] = pool_scores_by_clip(np.zeros(len(scores), int), scores, 1, "sustained")
    assert clip_scores.tolist() == [0, 2 if is_vocal else -9]


@pytest.mark.parametrize(
    ("hop_seconds", "options", "expected_rank"),
    [
        (0.5, {}, 25),
        (2.0, {}, 15),
        (0.5, {"active_count": 40}, 10),
        (0.5, {"active_count": 0, "min_count": 5}, 5),
    ],
)
def test_find_sustained_index_requires_quarter_of_scores_or_30_seconds(
    hop_seconds, options, expected_rank
):
    scores = np.random.default_rng(0).permutation(100)
    assert scores[find_sustained_index(scores, hop_seconds, **options)] == 100 - expected_rank


def test_ragged_array_store_round_trips_arrays(tmp_path):
    arrays = [np.arange(6).reshape(3, 2), np.empty((0, 2)), np.ones((1, 2))]
    write_ragged_arrays(tmp_path / "0.rows", zip("aab", (0, 5, 0), arrays, strict=True))
    store = RaggedArrayStore([tmp_path / "0.rows"])
    assert [item.read().tolist() for _, item in store] == [array.tolist() for array in arrays]
    assert [item.first_sample for item in store.get_items("a")] == [0, 5]


@given(
    st.lists(
        st.floats(-1, 1, width=32) | st.integers(-32768, 32768).map(lambda sample: sample / 32768)
    )
)
def test_ragged_array_store_packs_audio_losslessly(tmp_path_factory, samples):
    path = tmp_path_factory.mktemp("rows") / "0.rows"
    write_ragged_arrays(path, [("a", 0, np.array(samples, "f4"))])
    restored = RaggedArrayStore([path]).get_items("a")[0].read()
    assert (restored.dtype, restored.tolist()) == (np.float32, samples)
