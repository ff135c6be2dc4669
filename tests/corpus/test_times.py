import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.corpus.times import format_events, parse_events
from earmark.errors import EarmarkError


@given(st.lists(st.tuples(st.integers(0, 85_000_000), st.integers(1, 600_000))))
def test_format_events_round_trips_to_the_millisecond(intervals_ms):
    events = [(start / 1000, (start + length) / 1000) for start, length in intervals_ms]
    assert parse_events(format_events(events)) == sorted(events)


@pytest.mark.parametrize(
    "text", [" 61-75.25  12.5-20\n", "12.5 - 20, 61 - 75.25", "12,5–20; 1:01–1:15,25"]
)
def test_parse_events_accepts_common_notations(text):
    assert parse_events(text) == [(12.5, 20), (61, 75.25)]


@pytest.mark.parametrize("token", ["5", "9-3", "4-4", "-1-2", "1-2-3", "nan-inf", "1-2,3-4"])
def test_parse_events_error_names_malformed_event(token):
    with pytest.raises(EarmarkError, match=token):
        parse_events(token)
