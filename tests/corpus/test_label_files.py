from pathlib import Path

import pytest

from earmark.corpus.importers.core import import_corpus
from earmark.errors import EarmarkError

LABEL_TRACK = "0.500000\t2.000000\tspeech\n2.500000\t3.900000\tother\n"
EXPECTED_SEGMENTS = [("talk.wav", 0.5, 2, "speech"), ("talk.wav", 2.5, 3.9, "other")]
RAVEN_HEADER = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\t"


def get_segments(rows):
    return [(row.name, row.start, row.end, row.label) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        LABEL_TRACK,
        LABEL_TRACK.replace(".", ","),
        LABEL_TRACK.replace("\n", "\r\n\\\t-1.000000\t6334.588867\r\n"),
        LABEL_TRACK.replace("\t", "  "),
        LABEL_TRACK.replace("\t", ","),
        LABEL_TRACK.replace("\t", ";").replace(".", ","),
        '"5e-1"\t"2"\t"speech"\n"2.5"\t"3.9"\t"other"',
        LABEL_TRACK.replace("speech", '"speech"').replace("\n", "\t\t\n"),
        ("Start\tEnd\tLabel\n\n" + LABEL_TRACK).encode("utf-16"),
    ],
)
def test_import_audacity_returns_same_clips_for_every_variant(import_files, text):
    assert (
        get_segments(import_files("audacity", "talk.txt", {"talk.txt": text, "talk.wav": 4})[0])
        == EXPECTED_SEGMENTS
    )


def test_import_audacity_reports_point_empty_and_truncated_labels(import_files):
    text = LABEL_TRACK + '1.000000\t1.000000\tclick\n1\t2\t\n3\t4.6\tsay "hi", Zoë\n'
    rows, warnings = import_files("audacity", "x.txt", {"x.txt": text, "talk.wav": 4}, "talk.wav")
    assert get_segments(rows) == [*EXPECTED_SEGMENTS, ("talk.wav", 3, None, 'say "hi", Zoë')]
    assert "with no duration: x.txt row 3" in warnings
    assert "with no label: x.txt row 4" in warnings
    assert "Truncated at the recording's end: x.txt row 5" in warnings


def test_import_audacity_finds_recording_of_each_track_in_directory(import_files):
    files = {"a/1.txt": "0 1 x", "b/1_labels.txt": "1 2 y", "b/2.wav.txt": "2 3 y"}
    files |= {"b/2.5.txt": "0 1 y", "README.txt": "说明".encode("gbk")}
    files |= dict.fromkeys(["a/1.wav", "b/1.wav", "b/2.wav", "c.wav"], 4)
    rows, warnings = import_files("audacity", ".", files)
    assert get_segments(rows) == [
        ("a/1.wav", 0, 1, "x"),
        ("b/1.wav", 1, 2, "y"),
        ("b/2.wav", 2, 3, "y"),
    ]
    assert [row.group for row in rows] == ["a/1.wav", "b/1.wav", "b/2.wav"]
    assert all(
        fragment in warnings
        for fragment in ("format: README.txt", "labels: c.wav", "search path): b/2.5.txt")
    )


def test_import_audacity_rejects_inconsistent_label_spellings(import_files):
    with pytest.raises(EarmarkError, match=r"b.txt, row 1: the label 'Dog' differs .* in .*a.txt"):
        import_files(
            "audacity", ".", {"a.txt": "0 1 dog", "b.txt": "0 1 Dog", "a.wav": 1, "b.wav": 1}
        )


def test_import_audacity_splits_long_labels_from_their_start(import_files):
    rows, _ = import_files(
        "audacity", "talk.txt", {"talk.txt": LABEL_TRACK, "talk.wav": 4}, clip_seconds=0.7
    )
    assert [(row.start, row.end) for row in rows] == [
        (0.5, 1.2),
        (1.2, 1.9),
        (2.5, 3.2),
        (3.2, 3.9),
    ]


def test_import_raven_returns_one_clip_for_all_views_of_selection(import_files):
    text = f"{RAVEN_HEADER}Low Freq (Hz)\tDelta Time (s)\tAnnotation\n" + "".join(
        f"{number}\t{view} 1\t1\t{start}\t{end}\t0.0\t1\t{label}\n"
        for number, (_, start, end, label) in enumerate(EXPECTED_SEGMENTS, 1)
        for view in ("Waveform", "Spectrogram")
    )
    name = "talk.Table.1.selections.txt"
    assert (
        get_segments(import_files("raven", name, {name: text, "talk.wav": 4})[0])
        == EXPECTED_SEGMENTS
    )


def test_import_raven_converts_sequence_times_to_file_offsets(import_files):
    text = (
        f"{RAVEN_HEADER}Begin Path\tFile Offset (s)\tSpecies\tIndividual\n"
        "1\tSpectrogram 1\t1\t1.0\t2.0\tC:\\field\\a.wav\t1.0\towl\to1\n"
        "2\tSpectrogram 1\t1\t90000.5\t90002.0\tC:\\field\\b.wav\t0.5\twren\tw1\n"
        "3\tSpectrogram 1\t1\t90003.0\t90009.0\tC:\\field\\b.wav\t3.0\towl\to1\n"
    )
    rows, _ = import_files("raven", "t", {"t/all.txt": text, "s/a.wav": 4, "s/b.wav": 4}, "s")
    assert get_segments(rows) == [
        ("s/a.wav", 1, 2, "owl"),
        ("s/b.wav", 0.5, 2, "wren"),
        ("s/b.wav", 3, None, "owl"),
    ]
    assert [row.group for row in rows] == ["o1", "w1", "o1"]


@pytest.mark.parametrize(
    "columns", [{}, {"path": "filename", "label": "category", "group": "src_file", "fold": "2"}]
)
def test_import_table_reads_esc50_metadata(import_files, columns):
    text = "filename,fold,target,category,esc10,src_file,take\n1-7-A-0.wav,1,0,dog,True,7,A\n"
    files = {"meta/esc50.csv": text, "audio/1-7-A-0.wav": 1}
    [row], _ = import_files("table", "meta/esc50.csv", files, columns=columns)
    assert (row.name, row.label, row.fold, row.group) == ("audio/1-7-A-0.wav", "dog", "1", "7")


@pytest.mark.parametrize("columns", [{}, {"start": "start", "end": "end"}])
def test_import_table_ignores_source_times_of_urbansound8k(import_files, columns):
    text = (
        "slice_file_name,fsID,start,end,salience,fold,classID,class\n"
        "7-3-0-0.wav,7,0.5,4.5,1,5,3,dog_bark\n8-2-0-1.wav,8,58.5,60.5,1,10,2,siren\n"
    )
    files = {"metadata/u.csv": text, "audio/fold5/7-3-0-0.wav": 4, "audio/fold10/8-2-0-1.wav": 2}
    rows, warnings = import_files("table", "metadata/u.csv", files, columns=columns)
    assert get_segments(rows) == [
        ("audio/fold5/7-3-0-0.wav", 0, None, "dog_bark"),
        ("audio/fold10/8-2-0-1.wav", 0, None, "siren"),
    ]
    assert [(row.group, row.fold) for row in rows] == [("7", "5"), ("8", "10")]
    assert "already trimmed" in warnings


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("filename\tonset\toffset\tevent_label\n", {}),
        ("", {"path": "1", "start": "2", "end": "3", "label": "4"}),
        (
            "filename\tonset\toffset\tevent_label\n",
            {"path": "1", "start": "2", "end": "3", "label": "4"},
        ),
    ],
)
def test_import_table_reads_dcase_events(import_files, header, columns):
    text = f"{header}quiet.wav\ntalk.wav\t0.500\t2.000\tspeech\ntalk.wav\t2.500\t3.900\tother\n"
    files = {"e.tsv": text, "talk.wav": 4, "quiet.wav": 4}
    rows, _ = import_files("table", "e.tsv", files, columns=columns)
    assert get_segments(rows) == [*EXPECTED_SEGMENTS, ("quiet.wav", 0, None, "no events")]


def test_import_table_finds_converted_files_but_not_same_name_in_other_directory(import_files):
    text = "fname,class\n64760,a\nb.WAV,b\ndog/1.wav,c\n"
    files = {"t.csv": text, "x/64760.wav": 1, "x/b.flac": 1, "cat/1.wav": 1}
    rows, warnings = import_files("table", "t.csv", files)
    assert [row.name for row in rows] == ["x/64760.wav", "x/b.flac"]
    assert "search path): dog/1.wav" in warnings


def test_import_table_drops_leaking_folds_with_fold_none(import_files):
    files = {"t.csv": "file,class,fsID,fold\na.wav,x,7,1\nb.wav,y,7,2\n", "a.wav": 1, "b.wav": 1}
    assert "--fold none" in import_files("table", "t.csv", files)[1]
    rows, _ = import_files("table", "t.csv", files, columns={"fold": "none"})
    assert [row.fold for row in rows] == [None, None]


def test_import_audacity_excludes_rows_past_end_with_skip_bad_files(import_files):
    files = {"talk.txt": LABEL_TRACK + "9\t10\tlate\n", "talk.wav": 4}
    rows, warnings = import_files("audacity", "talk.txt", files, skip_bad_files=True)
    assert get_segments(rows) == EXPECTED_SEGMENTS
    assert "past the recording's end: talk.txt row 3" in warnings


@pytest.mark.parametrize(
    ("kind", "text", "columns", "message"),
    [
        ("audacity", "n/a\t1\tx\n" + LABEL_TRACK, {}, "row 1: start 'n/a' is not a time"),
        ("audacity", LABEL_TRACK + "\t1\tx\n", {}, "row 3: start is empty"),
        ("audacity", "Read me", {}, "not an Audacity label track"),
        ("audacity", LABEL_TRACK + "3\tsoon\tx\n", {}, "row 3: end 'soon' is not a time"),
        ("audacity", LABEL_TRACK + "9\t10\tx\n", {}, r"row 3: talk.wav: start \(9 s\)"),
        ("audacity", LABEL_TRACK + "1\t2\tSpeech\n", {}, "row 3: the label 'Speech' differs"),
        ("audacity", LABEL_TRACK, {"label": "3"}, "does not accept --label"),
        ("raven", LABEL_TRACK, {}, "no header row"),
        (
            "raven",
            f"{RAVEN_HEADER}Notes\n1\tS\t1\t0\t1\tx\n",
            {},
            "specify the label column with --label",
        ),
        (
            "raven",
            f"{RAVEN_HEADER}Begin File\tSpecies\n1\tS\t1\t0\t1\ta.wav\tx\n"
            "2\tS\t1\t2\t3\tb.wav\tx\n",
            {},
            "add the measurement File Offset",
        ),
        ("table", "talk.wav\t0\t1\tx\n", {}, "--path 1 --start 2"),
        ("table", "talk.wav\t0\t1\tx\n", {"path": "1", "label": "5"}, "from 1 to 4"),
        ("table", "talk.wav\t0.5\t1.0\tx\n", {"path": "1", "label": "4"}, "--start and --end"),
        ("table", "file,category\ntalk.wav,x\n", {"label": "catgory"}, "Did you mean 'category'"),
        (
            "table",
            "file,category,class\ntalk.wav,x,y\n",
            {},
            "specify the label column with --label",
        ),
        ("table", "file,class\n1.wav,x\n", {}, "could be .*a/1.wav or .*b/1.wav"),
        ("table", "file,class\n/p/talk.wav,x\n/q/talk.wav,y\n", {}, "could be /p/talk.wav or"),
        ("table", "file,class\ngone.wav,x\n", {}, "--audio sets the search path"),
    ],
)
def test_import_corpus_error_names_cause_in_label_file(import_files, kind, text, columns, message):
    files = {"talk.txt": text, "talk.wav": 4, "a/1.wav": 1, "b/1.wav": 1}
    with pytest.raises(EarmarkError, match=message):
        import_files(kind, "talk.txt", files, columns=columns)


@pytest.mark.parametrize(
    ("kind", "name"), [("audacity", "talk.txt"), ("raven", "talk.selections.txt")]
)
def test_import_corpus_reads_shared_label_files(shared, kind, name):
    rows = import_corpus(kind, shared / "inputs" / name).rows
    assert get_segments(rows) == [("talk.mp3", 0.5, 2, "speech"), ("talk.mp3", 2.5, 3.9, "other")]


def test_import_table_reads_shared_table(shared):
    [row] = import_corpus("table", shared / "inputs/esc50-style.csv").rows
    assert (Path(row.path).name, row.label, row.fold, row.group) == ("talk.mp3", "speech", "1", "1")


@pytest.mark.parametrize(
    ("kind", "template", "label", "encoding", "encoding_name"),
    [
        ("audacity", "0\t1\t{}", "кашель", "cp1251", "Windows-1251"),
        ("raven", RAVEN_HEADER + "Species\n1\tS\t1\t0\t1\t{}\n", "说话", "gbk", "GB18030"),
        ("table", "file,class\ntalk.wav,{}\n", "会話", "shift_jis", "CP932"),
    ],
)
def test_import_corpus_decodes_legacy_code_page_and_logs_it(
    import_files, caplog, kind, template, label, encoding, encoding_name
):
    files = {"talk.txt": template.format(label).encode(encoding), "talk.wav": 4}
    [row], _ = import_files(kind, "talk.txt", files)
    assert row.label == label
    [message] = caplog.messages
    assert f"talk.txt is not Unicode and was decoded as {encoding_name}." in message


def test_import_raven_keeps_frequency_bounds(import_files):
    header = f"{RAVEN_HEADER}Low Freq (Hz)\tHigh Freq (Hz)\tAnnotation\n"
    files = {
        "talk.txt": f"{header}1\tSpectrogram 1\t1\t1\t2\t40000.0\t55000,5\tbat\n",
        "talk.wav": 4,
    }
    (row,), _ = import_files("raven", "talk.txt", files)
    assert row.extra == {"low_hz": "40000", "high_hz": "55000.5"}
    files["talk.txt"] = files["talk.txt"].replace("40000.0", "low")
    with pytest.raises(EarmarkError, match=r"talk.txt, row 2: low freq \(hz\) and high"):
        import_files("raven", "talk.txt", files)


@pytest.mark.parametrize(
    ("kind", "source", "text"),
    [
        ("audacity", ".", "0.5\t2\t\n"),
        ("audacity", ".", "0.5 2\n"),
        ("raven", ".", f"{RAVEN_HEADER}\n1\tSpectrogram 1\t1\t0.5\t2\n"),
        ("table", "a.txt", "file,start,end\na.wav,0.5,2\n"),
    ],
)
def test_import_applies_default_and_negative_labels(import_files, kind, source, text):
    files = {"a.txt": text, "a.wav": 4, "b.wav": 4, "c.wav": 4, "c.txt": "\n"}
    rows, _ = import_files(kind, source, files, default_label="cough", negative_label="other")
    assert sorted(get_segments(rows)) == [
        ("a.wav", 0.5, 2, "cough"),
        ("b.wav", 0, None, "other"),
        ("c.wav", 0, None, "other"),
    ]


@pytest.mark.parametrize("text", ["1\t1\tcough\n", "1\t2\n", "a cough at 1 s\n", "9\t10\tcough\n"])
def test_recording_with_excluded_annotations_is_not_negative(import_files, text):
    files = {"a.txt": text, "a.wav": 4, "b.wav": 4}
    rows, warnings = import_files(
        "audacity", ".", files, negative_label="other", skip_bad_files=True
    )
    assert get_segments(rows) == [("b.wav", 0, None, "other")]
    assert "with no labels: a.wav" in warnings


def test_import_of_times_without_labels_names_option(import_files):
    with pytest.raises(EarmarkError, match="--default-label"):
        import_files("audacity", ".", {"a.txt": "1\t2\n", "a.wav": 4})


def test_table_row_without_times_or_label_is_negative(import_files):
    files = {"t.csv": "file,start,end\na.wav,1,2\nb.wav,,\n", "a.wav": 4, "b.wav": 4}
    rows, _ = import_files("table", "t.csv", files, default_label="cough", negative_label="other")
    assert get_segments(rows) == [("a.wav", 1, 2, "cough"), ("b.wav", 0, None, "other")]
