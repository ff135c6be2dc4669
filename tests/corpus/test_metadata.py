import pytest

from earmark.corpus.importers.core import import_corpus
from earmark.errors import EarmarkError


@pytest.fixture
def import_with_metadata(write_files):
    def import_with_metadata(text, columns, **options):
        files = {"data/dog/a.wav": 1, "data/cat/b.wav": 1, "meta.csv": text}
        directory = write_files(files)
        return import_corpus(
            "folders",
            directory / "data",
            metadata=directory / "meta.csv",
            columns=columns,
            **options,
        )

    return import_with_metadata


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("id,split\na,train\nb,test\nc,test\n", {}),
        ("Title\nID;Test Recording (Yes (1)/No (0))\nc;0\nA;0\nb;1\n", {"split": "2"}),
        ("is_train,file\nyes,a.wav\nNo,cat\\b.wav\n", {"split": "IS_TRAIN"}),
        ("a,train\nb,test\na,train\n", {"split": "2"}),
    ],
)
def test_metadata_supplies_split(import_with_metadata, text, columns):
    rows = import_with_metadata(text, columns).rows
    assert {row.label: row.split for row in rows} == {"dog": "train", "cat": "test"}


def test_metadata_supplies_group_and_fold(import_with_metadata):
    rows = import_with_metadata("id,who,fold\na,Ann,01\nb,Bo,2\n", {"group": "who"}).rows
    assert {(row.group, row.fold) for row in rows} == {("Ann", "1"), ("Bo", "2")}


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("id,set\na,train\nb,test\n", {}, r"specify a column .* 2 \('set'\)"),
        ("id,set\na,train\nb,test\n", {"split": "3"}, "has no column '3'"),
        ("id,split\nx,train\n", {}, "no column that names the recordings"),
        ("id,split\na,1\nb,0\n", {}, "row 2: the split is '1'"),
        ("id,split\na,train\nb,test\na,test\n", {}, "row 4: 'a' has other values"),
        ("id,split\na,train\n", {}, "has no row for cat/b.wav"),
    ],
)
def test_invalid_metadata_is_rejected(import_with_metadata, text, columns, message):
    with pytest.raises(EarmarkError, match=message):
        import_with_metadata(text, columns)


def test_skip_bad_files_excludes_recording_without_metadata(import_with_metadata):
    result = import_with_metadata("id,split\na,train\n", {}, skip_bad_files=True)
    assert [row.name for row in result.rows] == ["dog/a.wav"]
    assert "Excluded 1 recording, with no row in meta.csv: cat/b.wav" in result.warnings
