import pytest

from earmark.corpus.manifest import parse_manifest

HEADER = "path,label,verdict\n"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("dog,wrong", "the verdict 'wrong' contradicts the label 'dog'"),
        ("Not cat,Right", "the verdict 'right' contradicts the label 'Not cat'"),
        ("dog,rihgt", "the verdict is 'rihgt'"),
    ],
)
def test_invalid_verdict_is_rejected_with_its_row(get_error_message, cells, expected):
    text = f"{HEADER}a.wav,notification,right\nb.wav,not dog,wrong\nc.wav,{cells}\n"
    assert f"row 4: {expected}" in get_error_message(text)


def test_unsure_rows_are_excluded(write_files, get_error_message):
    text = f"{HEADER}a.wav,dog,right\nb.wav,dog,Unsure\nc.wav,not dog,\n"
    parsed = parse_manifest(write_files({"v.csv": text}) / "v.csv")
    assert [row.name for row in parsed.rows] == ["a.wav", "c.wav"]
    assert ([row.name for row in parsed.unsure_rows], parsed.issues) == (["b.wav"], [])
    assert "no row whose verdict is right or wrong" in get_error_message(f"{HEADER}a,dog,unsure\n")


def test_unrelated_verdict_column_is_ignored(read_rows):
    assert len(read_rows(f"{HEADER}a.wav,plea,guilty\nb.wav,plea,wrong\n")) == 2


def test_target_may_start_with_not(write_files):
    text = f"{HEADER}a.wav,not speech,right\nb.wav,not not speech,wrong\n"
    assert not parse_manifest(write_files({"v.csv": text}) / "v.csv", targets=["not speech"]).issues


def test_shared_contradictory_verdicts_are_rejected(shared):
    parsed = parse_manifest(shared / "inputs-0.2.0/labels/contradicting-verdicts.csv")
    assert [issue.line_number for issue in parsed.issues] == [2, 3]
    assert [row.line_number for row in parsed.unsure_rows] == [4]
