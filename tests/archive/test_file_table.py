import json
from pathlib import Path

import pytest
from archive.tones import write_archive


@pytest.mark.parametrize(
    "data",
    [
        'path,Title,Label\na/0.wav,=Süß,jazz\nb/1.wav,"B, live",\n'.encode(),
        "CDs\r\n\r\nTitle;File;Label\r\n=Süß;a\\0.wav;jazz\r\n;;\r\nB, live;b\\1.wav;".encode(
            "utf-16"
        ),
    ],
)
def test_files_from_table_carries_its_columns_into_the_results(earmark, tone_archive, data):
    (write_archive(Path("music"), 2) / "catalogue.csv").write_bytes(data)
    command = ("predict", tone_archive.model, "--files-from", "music/catalogue.csv")
    rows = earmark(*command).rows
    assert [(Path(row["path"]).name, row["Title"], row["input:Label"]) for row in rows] == [
        ("0.wav", "'=Süß", "jazz"),
        ("1.wav", "B, live", ""),
    ]
    assert {row["label"] for row in rows} <= {"low", "high"}
    for _ in range(2):
        assert earmark(*command, "-o", "out.jsonl", "--resume").status == 0
    lines = Path("out.jsonl").read_text().splitlines()
    assert [json.loads(line)["Title"] for line in lines] == ["=Süß", "B, live"]


def test_list_with_a_file_that_is_named_like_a_column_is_no_table(earmark, tone_archive):
    Path(write_archive(Path("path"), 1), "a/0.wav").rename("path/x, file, y.wav")
    Path("list.txt").write_text("path\npath/x, file, y.wav\n")
    assert len(earmark("predict", tone_archive.model, "--files-from", "list.txt").rows) == 2
