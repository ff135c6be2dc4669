"""Subtitles, RTTM, TextGrid, Label Studio, and the label files that `scan` writes."""

import csv
import html
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from earmark.archive.formats import ResultFormat
from earmark.corpus.importers.core import import_corpus
from earmark.errors import EarmarkError

EVENTS = [("a.wav", 1, 2.5, "dog"), ("a.wav", 3, 3.5, "hen")]
SRT = "1\n00:00:01,000 --> 00:00:02,500\ndog (2.31)\n\n2\n00:00:03,000 --> 00:00:03,500\nhen\n"
VTT = "WEBVTT\n\nNOTE x\n\n00:01.000 --> 00:02.500 line:0\n<v A>dog (-0.40)\n\n"
VTT += "id\n00:03.000 --> 00:03.500\nhen"
RTTM = (
    ";; comment\nSPKR-INFO a 1 <NA> <NA> <NA> unknown dog <NA>\n"
    "SPEAKER a 1 1.0 1.5 <NA> <NA> dog <NA> <NA>\nSPEAKER a 1 3 0.5 <NA> <NA> hen 0.9\n"
)
RAVEN_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
    "Begin Path\tFile Offset (s)\tAnnotation\tScore\n"
)
REGIONS = [
    {"start": 1, "end": 2.5, "channel": 0, "labels": ["dog"]},
    {"start": 2, "end": 2, "labels": ["dog"]},
    {"start": 3, "end": 3.5, "labels": ["hen"]},
]


def get_segments(rows):
    return [(row.name, row.start, row.end, row.label) for row in rows]


def format_textgrid(**tiers):
    """Return the short format. A tier is a list of each interval's end and text."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 4, "<exists>"]
    lines.append(len(tiers))
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 4, len(intervals)]
        for (start, _), (end, text) in zip([(0, ""), *intervals], intervals, strict=False):
            lines += [start, end, f'"{text}"']
    return "\n".join(map(str, lines))


def format_table(*rows):
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


INTERVALS = [(1, ""), (2.5, "dog"), (3, " "), (3.5, "hen"), (4, "")]
TEXTGRID = format_textgrid(events=INTERVALS)


@pytest.mark.parametrize(
    ("kind", "name", "text"),
    [
        ("srt", "a.srt", SRT),
        ("srt", "a.wav.srt", "\ufeff\r\n" + SRT.replace("\n", "\r\n")),
        ("audacity", "a.srt", SRT),
        ("vtt", "a.vtt", VTT),
        ("rttm", "all.rttm", RTTM),
        ("rttm", "a.rttm", RTTM.replace(" a ", " <NA> ")),
        ("textgrid", "a.TextGrid", TEXTGRID.encode("utf-16")),
        ("audacity", "a.audacity.txt", "1\t2.5\tdog\n3\t3.5\then\n"),
        ("audacity", "a.BirdNET.results.txt", "1\t2.5\tdog\t0.91\n3\t3.5\then\t0,5\n"),
        ("table", "a.csv", "onset_s,offset_s,label\n1,2.5,dog\n3,3.5,hen\n"),
        (
            "table",
            "a_labels.tsv",
            "Start (ms)\tLength (ms)\tSpecies\n1000\t1500\tdog\n3000\t500\then",
        ),
        ("table", "t.csv", "sound,start,end,event\na.wav,1,2.5,dog\na.wav,3,3.5,hen\n"),
    ],
)
@pytest.mark.parametrize("is_directory", [False, True])
def test_import_reads_events_of_each_format(import_files, kind, name, text, is_directory):
    rows, _ = import_files(kind, "." if is_directory else name, {name: text, "a.wav": 4})
    assert get_segments(rows) == EVENTS


@pytest.mark.parametrize(
    ("kind", "name", "text"),
    [
        ("audacity", "a.txt", ""),
        ("srt", "a.srt", "\ufeff\n"),
        ("vtt", "a.vtt", "WEBVTT\n\n"),
        ("rttm", "a.rttm", ";; nobody\n"),
        ("textgrid", "a.TextGrid", format_textgrid(events=[(4, "")])),
        ("raven", "a.Table.1.selections.txt", RAVEN_HEADER),
        ("table", "a.csv", "onset,offset,label\n"),
        ("table", "t.csv", "filename,onset,offset,event_label\na.wav,NA,NA,NA\n"),
        ("table", "t.csv", "filename,event_labels\na.wav,\n"),
        ("table", "t.csv", "audio,label\na.wav,[]\n"),
    ],
)
def test_file_without_events_is_negative(import_files, kind, name, text):
    rows, _ = import_files(kind, name, {name: text, "a.wav": 4, "unlisted.wav": 4})
    assert get_segments(rows) == [("a.wav", 0, None, "no events")]


@pytest.mark.parametrize("label", ["dog", "Baby cry, infant cry", "speaker 2", "tone 0.50"])
def test_audacity_labels_of_scan_keep_class_name(import_files, label):
    row = {"start": 1.0, "end": 2.5, "label": label, "score": -2.314}
    text = ResultFormat("audacity", (), {}).format_rows([row])
    [clip], _ = import_files("audacity", "a.txt", {"a.txt": text, "a.wav": 4})
    assert (clip.label, clip.extra) == (label, {"score": "-2.31"})


@pytest.mark.parametrize(
    ("kind", "text"), [("srt", "R&B <x> (2)"), ("vtt", "R&amp;B &lt;x&gt; (2) (1.50)")]
)
def test_cue_text_is_unescaped(import_files, kind, text):
    content = {"srt": SRT, "vtt": VTT}[kind].replace("hen", text)
    rows, _ = import_files(kind, f"a.{kind}", {f"a.{kind}": content, "a.wav": 4})
    assert rows[1].label == "R&B <x> (2)"


@given(
    st.lists(st.tuples(st.integers(0, 2999), st.integers(1, 999)), min_size=1, max_size=4),
    st.text("ab1 &<>;,-é", max_size=8).map(lambda text: " ".join(f"x{text}".split())),
)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_vtt_round_trip_keeps_times_and_label(import_files, intervals_ms, label):
    intervals = [(start / 1000, (start + length) / 1000) for start, length in intervals_ms]
    text = "WEBVTT\n" + "".join(
        f"\n00:{start:06.3f} --> 00:{end:06.3f}\n{html.escape(label)} (0.50)\n"
        for start, end in intervals
    )
    rows, _ = import_files("vtt", "a.vtt", {"a.vtt": text, "a.wav": 4})
    assert get_segments(rows) == [("a.wav", *interval, label) for interval in intervals]


def test_import_of_directory_ignores_its_own_output(write_files):
    files = {"a.csv": "start,end,label\n1,2,dog\n", "clips.csv": "path,label\na.wav,old\n"}
    directory = write_files(files | {"a.wav": 4})
    rows = import_corpus("table", directory, output=directory / "clips.csv").rows
    assert get_segments(rows) == [("a.wav", 1, 2, "dog")]


def test_cue_without_text_gets_default_label(import_files):
    files = {"a.srt": SRT.replace("dog (2.31)", "").replace("hen\n", ""), "a.wav": 4}
    rows, _ = import_files("srt", "a.srt", files, default_label="x")
    assert get_segments(rows) == [("a.wav", 1, 2.5, "x"), ("a.wav", 3, 3.5, "x")]


@pytest.mark.parametrize("name", ["film.txt", "film.wav.txt"])
def test_label_tree_mirrors_recordings(import_files, name):
    directories = ["", "a/x/", "b/x/"]
    files = {f"audio/{directory}film.wav": 4 for directory in [*directories, "d/"]}
    files |= {f"labels/{path}{name}": f"0\t1\tin /{path}\n" for path in [*directories, "c/"]}
    files["audio/c/other.wav"] = 4
    rows, warnings = import_files("audacity", "labels", files, "audio")
    assert {row.name: row.label for row in rows} == {
        f"audio/{directory}film.wav": f"in /{directory}" for directory in directories
    }
    assert f"search path): c/{name}" in warnings


def test_audacity_frequency_lines_are_bounds(import_files):
    text = "1\t2\ta\n\\\t300.000000\t3000.5\n2\t3\tb\n\\\t-1.000000\t800\n3\t4\tc\n\\\t-1\t-1\n"
    rows, _ = import_files("audacity", "a.txt", {"a.txt": text, "a.wav": 4})
    assert [(row.extra["low_hz"], row.extra["high_hz"]) for row in rows] == [
        ("300", "3000.5"),
        ("0", "800"),
        ("", ""),
    ]


def test_raven_table_of_many_recordings_keeps_scores(import_files, tmp_path):
    text = RAVEN_HEADER + "".join(
        f"1\tSpectrogram 1\t1\t{begin}\t{begin + 1}\t0\t4000\t{tmp_path}/{name}\t1\tdog\t2.31\n"
        for begin, name in [(1, "x/a.wav"), (5, "y/a.wav")]
    )
    files = {"t.txt": text, "x/a.wav": 4, "y/a.wav": 4, "z/a.wav": 4}
    rows, _ = import_files("raven", "t.txt", files, negative_label="other")
    assert get_segments(rows) == [
        ("x/a.wav", 1, 2, "dog"),
        ("y/a.wav", 1, 2, "dog"),
        ("z/a.wav", 0, None, "other"),
    ]
    assert rows[0].extra["score"] == "2.31"


def test_textgrid_label_selects_tier(import_files):
    files = {"a.TextGrid": format_textgrid(Events=INTERVALS, words=[(4, "hello")]), "a.wav": 4}
    assert len(import_files("textgrid", "a.TextGrid", files)[0]) == 3
    rows, _ = import_files("textgrid", "a.TextGrid", files, columns={"label": "events"})
    assert get_segments(rows) == EVENTS


def test_truncated_textgrid_is_reported(import_files):
    files = {"a.TextGrid": TEXTGRID[: TEXTGRID.index('"hen"')], "a.wav": 4}
    assert "may be truncated" in import_files("textgrid", "a.TextGrid", files)[1]


@pytest.mark.parametrize(
    "path", ["a.wav", "/data/upload/1/0492ca76-a.wav", "/data/local-files/?d=x%2Fa.wav"]
)
@pytest.mark.parametrize("name", ["export.csv", "export.json", "min.json"])
def test_import_reads_label_studio_export(import_files, path, name):
    results = [{"from_name": "sounds", "value": region} for region in REGIONS]
    exports = {
        "export.csv": format_table(
            ["annotation_id", "audio", "sounds"],
            [1, path, json.dumps(REGIONS)],
            [2, "b.wav", ""],
            ["", "c.wav", ""],
        ),
        "export.json": json.dumps(
            [
                {"data": {"audio": path}, "annotations": [{"result": results}]},
                {"data": {"audio": "b.wav"}, "annotations": [{"result": []}]},
                {
                    "data": {"audio": "c.wav"},
                    "annotations": [{"result": [], "was_cancelled": True}],
                },
            ]
        ),
        "min.json": json.dumps(
            [
                {"audio": path, "sounds": REGIONS, "annotation_id": 1},
                {"audio": "b.wav", "annotation_id": 2},
                {"audio": "c.wav"},
            ]
        ),
    }
    files = {name: exports[name], "a.wav": 4, "b.wav": 4, "c.wav": 4}
    rows, warnings = import_files("table", name, files)
    assert get_segments(rows) == [*EVENTS, ("b.wav", 0, None, "no events")]
    assert "1 row, not annotated yet" in warnings
    assert "1 row, at a point in time" in warnings


@pytest.mark.parametrize(
    ("cell", "expected"),
    [('{"choices": ["dog", "hen"]}', "dog,hen"), ("['dog']", "dog"), ("[noise]", "[noise]")],
)
def test_import_reads_list_of_labels(import_files, cell, expected):
    files = {"t.csv": format_table(["audio", "label"], ["a.wav", cell]), "a.wav": 4}
    assert get_segments(import_files("table", "t.csv", files)[0]) == [("a.wav", 0, None, expected)]


def test_manifest_rejects_json_label(get_error_message):
    text = format_table(["path", "label"], ["a.wav", json.dumps(REGIONS)])
    assert "is JSON: convert the table" in get_error_message(text)


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("srt", SRT.replace("03,500", "0x"), "row 5: .* is not a cue"),
        ("srt", SRT.replace("03,500", "02,000"), r"row 6: end \(2 s\) is not after"),
        ("vtt", "Read me", "not a valid SRT or WebVTT"),
        ("rttm", RTTM.replace("dog <NA> <NA>", "a dog <NA> <NA>"), "row 3: expected RTTM's"),
        ("rttm", RTTM.replace("1.5", "<NA>"), "row 3: duration is empty"),
        ("textgrid", "Read me", "not a complete TextGrid"),
        ("raven", "Begin Time (s)\tEnd Time (s)\tSpecies\n\t2\tx\n", r"row 2: begin time \(s\) is"),
        ("raven", "Begin Time (s)\tEnd Time (s)\tSpecies\n\t\tx\n", r"row 2: begin time \(s\) is"),
        ("raven", "Begin Time (s)\tEnd Time (s)\tSpecies\n1\t\tx\n", r"row 2: end time \(s\) is"),
        ("table", "file,onset,offset,class\na.wav,1,2,x\na.wav,,2,x\n", "row 3: onset is empty"),
        ("table", "file,onset,offset,class\na.wav,1,2,x\na.wav,1,,x\n", "row 3: offset is empty"),
        ("table", 'file,label\na.wav,"[{""start"": 1"\n', "row 2: .* is not valid JSON"),
        ("table", "", "is empty"),
        ("table", "file,label\n", "has no rows"),
        ("table", 'file,label,b\na.wav,"{""choices"": []}","{""choices"": []}"\n', "'label', 'b'"),
        ("table", "id,label\na,x\n", "specify the path column with --path"),
    ],
)
def test_invalid_label_file_is_rejected(import_files, kind, text, message):
    with pytest.raises(EarmarkError, match=message):
        import_files(kind, "a.txt", {"a.txt": text, "a.wav": 4})


def test_rows_without_events_keep_group_and_never_contradict_events(import_files):
    text = "file,onset,offset,class,group\na.wav,,,,g\na.wav,0,0,dog,g\nb.wav,NaN,NaN,NaN,h\n"
    rows, warnings = import_files("table", "t.csv", {"t.csv": text, "a.wav": 4, "b.wav": 4})
    assert [(row.name, row.label, row.group) for row in rows] == [("b.wav", "no events", "h")]
    assert "with no duration: t.csv row 3" in warnings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path,label,identifier\na.wav,x,p\nb.wav,x,p\n", ["p", "p"]),
        ("path,label,identifier,speaker\na.wav,x,p,s\nb.wav,x,p,t\n", ["s", "t"]),
        ("path,label,identifier,start\na.wav,x,1,0\na.wav,x,2,1\n", ["a.wav", "a.wav"]),
    ],
)
def test_identifier_is_group_unless_it_numbers_rows(read_rows, text, expected):
    assert [row.group for row in read_rows(text)] == expected


PORCH = [("porch.ogg", 1, 2.5, "dog"), ("porch.ogg", 5, 6.5, "hen")]


@pytest.mark.parametrize(
    ("kind", "name", "expected"),
    [
        (
            "table",
            "no-events.tsv",
            [PORCH[0], ("barn.ogg", 0, None, "no events"), ("field.ogg", 0, None, "no events")],
        ),
        ("table", "zero-length.tsv", [PORCH[0], ("barn.ogg", 3, 4, "hen")]),
        (
            "raven",
            "barn.Table.1.selections.txt",
            [("barn.ogg", 1, 2.5, "dog"), ("barn.ogg", 6, 7, "hen")],
        ),
        (
            "table",
            "present-or-not.tsv",
            [
                ("porch.ogg", 0.96, 1.92, "dog"),
                ("porch.ogg", 2.88, 3.84, "not dog"),
                ("barn.ogg", 0.96, 1.92, "hen"),
            ],
        ),
        (
            "raven",
            "field.selections.txt",
            [("field.ogg", 1, 2.5, "dog"), ("field.ogg", 8.5, 9.5, "hen")],
        ),
        ("table", "label-studio.csv", [*PORCH, ("barn.ogg", 3, 4, "dog")]),
        ("table", "porch.csv", PORCH),
        ("audacity", "porch.audacity.txt", PORCH),
        ("rttm", "porch.rttm", PORCH),
        ("textgrid", "porch.TextGrid", PORCH),
        ("audacity", "barn.scores.txt", [("barn.ogg", 0, 3, "dog"), ("barn.ogg", 3, 6, "hen")]),
    ],
)
def test_import_reads_shared_label_file(shared, kind, name, expected):
    assert get_segments(import_corpus(kind, shared / "inputs-0.2.0/labels" / name).rows) == expected


def test_shared_scenes_have_two_groups(shared):
    rows = import_corpus("table", shared / "inputs-0.2.0/labels/scenes.tsv").rows
    assert [row.group for row in rows] == ["north-1", "north-1", "south-2"]
