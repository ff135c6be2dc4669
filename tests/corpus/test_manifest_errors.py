import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark.corpus import table
from earmark.corpus.manifest import (
    ManifestError,
    compute_manifest_signature,
    read_manifest,
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "has no rows"),
        ("file,label\na,x\n", "no header row with a 'path' column"),
        ("path,lable\na,x\n", "no 'label' column. Did you mean 'lable'"),
        ("path,label,Label\na,x,y\n", "more than one column named 'label'"),
        ("path,label,gruop\na,x,y\n", "'gruop' would be ignored: name it 'group'"),
        ("path,label,strat\na,x,1\n", "name it 'start'"),
        ("path,label,start_time\na,x,2024-03-01 10:00\n", "name it 'start'"),
        ("path,label,onset,begin\na,x,1,2\n", "start is ambiguous: it could be 'onset' or 'begin'"),
        ("path,label,start_sample\na,x,8000\n", "counts samples or frames"),
        ("path,label,onset,offset\na,x,1m3s,2\n", "row 2: onset '1m3s' is not a time"),
        ("path;label;end_ms\na;x;120.500\n", "end_ms '120.500' is ambiguous"),
        ("path,label,start,duration\na,x,1,0\n", "is not after start"),
        ("path,label\na,\n", "row 2: the label is empty"),
        ("path,label\n,x\n", "row 2: the path is empty"),
        ("path,label\na,#N/A\n", "row 2: the label is the spreadsheet error"),
        ("path,label\na,b.wav,x\n", "row 2: more cells"),
        ('path,label\na,"x\nb,y\n', "row 2: a quotation mark"),
        ('path,label\na,"x\nb,y"\n', "row 2: the label 'x\\nb,y' contains a line break"),
        ('path\tlabel\tsaid\na\tx\t"Hi\nb\ty\tbye"\n', "row 2: a quotation mark"),
        ("path,label\na,Cat\nb,cat\n", "row 3: the label 'cat' differs only in case or spaces"),
        ("path,label\na,hip hop\nb,hiphop\n", "from 'hip hop' in row 2"),
        ("path,label,group\na,x,Ann\nb,x,ANN\n", "row 3: the group 'ANN' differs"),
        ("path,label,split\na,x,train\nb,x,\n", "row 3: the split is empty"),
        ("path,label,split\na,x,eval\n", "'eval', not train, dev or test"),
        ("path,label,fold\na,x,1\nb,x,\n", "row 3: the fold is empty"),
        ("path,label,split,fold\na,x,test,1\n", "both a 'split' and a 'fold'"),
        ("path,label,start\na,x,-1\n", "row 2: start '-1' is negative"),
        ("path,label,end\na,x,nan\n", "row 2: end 'nan' is not a time"),
        ("path,label,end\na,x,1:75\n", "is not a time"),
        ("path,label,end\na,x,86401\n", "limit of 24 hours"),
        ('path,label,end\na,x,"1,234"\n', "ambiguous: write 1234 or 1.2340"),
        ("path;label;start;end\na;x;0,5;1.234\n", "end '1.234' is ambiguous"),
        ("path,label,start,end\na,x,5,5\n", "row 2: end (5 s) is not after start (5 s)"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx or CSV"),
        (b"PK\x03\x04 cut off", "is corrupt"),
    ],
)
def test_read_manifest_error_names_cause(get_error_message, text, message):
    assert message in get_error_message(text)


def test_read_manifest_error_lists_every_issue(get_error_message):
    lines = get_error_message("path,label,end\na,,1\nb,x,soon\n,x,1\n").splitlines()
    assert lines[0].endswith("has 3 problems:")
    assert [line.split(":")[0].strip() for line in lines[1:]] == ["row 2", "row 3", "row 4"]


def test_read_manifest_error_summary_includes_rare_issue_kind(get_error_message):
    message = get_error_message("path,label,end\n" + "a,,1\n" * 5000 + "b,x,soon\n")
    assert "empty cells (5,000)" in message
    assert "row 5002: end 'soon'" in message
    assert len(message.splitlines()) < 20


def test_read_manifest_enforces_row_limit(read_rows, get_error_message, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 3)
    assert len(read_rows("path,label\n" + "a,x\n" * 3)) == 3
    assert "limit of 3 rows" in get_error_message("path,label\n" + "a,x\n" * 4)


@settings(max_examples=200)
@given(st.sampled_from(["", "path,label,start\n", "path\tlabel\n"]), st.text('ab1,;\t"\r\n\0:./~é'))
def test_read_manifest_returns_rows_or_raises_manifest_error_for_any_text(
    tmp_path_factory, header, body
):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes((header + body).encode())
    assert len(compute_manifest_signature(path)) == 64
    try:
        rows = read_manifest(path)
    except ManifestError:
        return
    assert all(row.label and row.path.startswith("/") for row in rows)
