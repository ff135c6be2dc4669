"""`earmark import`."""

import shlex
import shutil
from pathlib import Path

from earmark.corpus.manifest import read_manifest


def test_import_warns_without_groups_and_does_not_overwrite(earmark, small):
    for label in ("breath", "other"):
        Path("audio", label).mkdir(parents=True)
        shutil.copy(small.clips[label][0], Path("audio", label))
    result = earmark("import", "folders", "audio", "--clip-seconds", "2")
    assert "group" in result.err.splitlines()[0]
    assert [row.label for row in read_manifest("clips.csv")] == ["breath"] * 2 + ["other"] * 2
    assert earmark("import", "folders", "audio").status == 2
    assert len(read_manifest("clips.csv")) == 4


def test_import_lists_every_unreadable_file_and_exits_with_status_1(earmark, small):
    Path("audio/breath").mkdir(parents=True)
    shutil.copy(small.clips["breath"][0], "audio/breath/good.wav")
    for name in ("notes.txt", *(f"{index}.avi" for index in range(5))):
        Path("audio/breath", name).write_text("not audio")
    result = earmark("import", "folders", "audio")
    assert (result.status, len(read_manifest("clips.csv"))) == (1, 1)
    assert all(f"unreadable: breath/{index}.avi: " in result.err for index in range(5))
    assert "skipped 1 file" in result.err
    assert earmark("import", "folders", "audio", "--force", "--skip-bad-files").status == 0


def test_import_maps_table_columns_and_does_not_replace_its_input(earmark, small):
    shutil.copy(small.clips["breath"][0], "a.wav")
    Path("t.csv").write_text("Sound,What,Who,In,Out\na.wav,cough,ann,0.5,2\n")
    options = shlex.split("t.csv --path sound --label What --group who --start in --end out")
    assert earmark("import", "table", *options).status == 0
    assert Path("clips.csv").read_text() == "path,label,group,start,end\na.wav,cough,ann,0.5,2\n"
    assert "an input" in earmark("import", "table", *options, "-o", "t.csv", "--force").err


def test_import_names_legacy_encoding(earmark, small):
    shutil.copy(small.clips["breath"][0], "a.wav")
    Path("t.csv").write_text("path,label\na.wav,éternuement léger à côté\n", encoding="cp1252")
    result = earmark("import", "table", "t.csv")
    assert result.err.lower().count("windows-1252") == 1
    assert read_manifest("clips.csv")[0].label == "éternuement léger à côté"
