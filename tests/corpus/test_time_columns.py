import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.corpus.manifest import (
    read_manifest,
)


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["1:23.1", "1:02:03", "00:01:23,5", "90:00"], [83.1, 3723, 83.5, 5400]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234"], [1.234]),
        (["1.234", "12 s", "1e1"], [1.234, 12, 10]),
        (["1.234,5", "1 234,5"], [1234.5, 1234.5]),
    ],
)
def test_read_manifest_parses_time_notations(read_rows, cells, seconds):
    rows = read_rows("path;label;start\n" + "".join(f"a.wav;x;{cell}\n" for cell in cells))
    assert [row.start for row in rows] == seconds


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("onset,offset", "0.5,2"),
        ("start,stop", "0.5,2"),
        ("start,duration", "0.5,1.5"),
        ("begin,end", "0.5,2"),
        ("From,To", "0:00.5,0:02"),
        ("start_time,end_time", "0.5,2"),
        ("Begin Time (s),End Time (s),Delta Time (s)", "0.5,2,1.5"),
        ("start_ms,endMs", "500,2000"),
        ("start,end", "500 ms,2 s"),
        ("start [s],length (ms)", "0.5,1500"),
        ("offset,duration", "0.5,1.5"),
        ("end,duration", "2,1.5"),
        ("tmin,tmax", "0.5,2"),
        ("segment_start_seconds,segment_end_seconds", "0.5,2"),
        ("start_offset,end_offset", "0.5,2"),
        ("start_sample,start_sec,end_sample,end_sec", "4000,0.5,16000,2"),
        ("start,end,onset,offset,duration", "0.5,2,7,8,60"),
        ("start,end,onset,offset", ",,0.5,2"),
    ],
)
def test_read_manifest_recognizes_time_column_aliases(read_rows, columns, cells):
    [row] = read_rows(f"path,label,{columns}\na.wav,x,{cells}\n")
    assert (row.start, row.end) == (0.5, 2)


@pytest.mark.parametrize(
    ("columns", "cells", "times"),
    [
        ("offset", "1.5", (1.5, None)),
        ("begin (min)", "1.5", (90, None)),
        ("duration", "1.5", (0, None)),
        ("from,to", "Ann,+4930123456", (0, None)),
        ("onset,weekend,total", "2021-03-04,1,2", (0, None)),
    ],
)
def test_read_manifest_handles_single_time_columns_and_non_time_values(
    read_rows, columns, cells, times
):
    [row] = read_rows(f"path,label,{columns}\na.wav,x,{cells}\n")
    assert (row.start, row.end) == times


@given(st.integers(0, 3_600_000), st.integers(1, 600_000))
def test_read_manifest_returns_same_interval_for_duration_and_end(tmp_path_factory, start, length):
    path, clips = tmp_path_factory.getbasetemp() / "times.csv", set()
    for columns, cells in {
        "start,end": (start / 1000, (start + length) / 1000),
        "start,duration": (start / 1000, length / 1000),
        "onset_ms,duration_ms": (start, length),
    }.items():
        path.write_text(f"path,label,{columns}\na,x,{cells[0]},{cells[1]}\n")
        clips |= {(row.start, row.end) for row in read_manifest(path)}
    assert clips == {(start / 1000, (start + length) / 1000)}


@pytest.mark.parametrize("name", ["onset-offset.tsv", "start-duration.csv"])
def test_read_manifest_returns_interval_of_shared_manifests(shared, name):
    [row] = read_manifest(shared / "inputs" / name)
    assert (row.name, row.label, row.start, row.end) == ("talk.mp3", "speech", 0.5, 2)
