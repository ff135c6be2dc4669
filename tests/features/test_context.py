import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from earmark.features.context import iter_with_context


@given(
    sizes=st.lists(st.integers(1, 9), min_size=1, max_size=8),
    radius=st.integers(0, 12),
    mode=st.sampled_from(["edge", "symmetric"]),
)
def test_iter_with_context_gives_each_row_its_padded_neighbors(sizes, radius, mode):
    rows = np.arange(sum(sizes))
    parts = iter_with_context(np.split(rows, np.cumsum(sizes)[:-1]), radius, mode)
    window_size = 2 * radius + 1
    actual = [np.lib.stride_tricks.sliding_window_view(part, window_size) for part in parts]
    expected = np.lib.stride_tricks.sliding_window_view(np.pad(rows, radius, mode), window_size)
    assert np.array_equal(np.concatenate(actual), expected)


def test_iter_with_context_yields_nothing_for_empty_stream():
    assert not list(iter_with_context([], 3, "edge"))
