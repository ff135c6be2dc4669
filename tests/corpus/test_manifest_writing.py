from dataclasses import replace

import pytest

from earmark.corpus.clip import Clip
from earmark.corpus.manifest import (
    read_manifest,
    write_manifest,
)


@pytest.mark.parametrize("name", ["m.csv", "m.tsv"])
def test_write_manifest_round_trips_rows(tmp_path, name):
    rows = [
        Clip(
            str(tmp_path / "lists/=a, b.wav"), "-x", "@g", 0.0, 1.125, extra={"note": '=say "hi"'}
        ),
        Clip(str(tmp_path / "é.wav"), "'=y", "h", extra={"note": "a\nb"}),
        Clip("/elsewhere/c.wav", "001", "h", extra={"note": ""}),
    ]
    write_manifest(tmp_path / "lists" / name, rows)
    reread_rows = read_manifest(tmp_path / "lists" / name)
    assert [replace(row, line_number=0, name="") for row in reread_rows] == rows
    assert [row.name for row in reread_rows] == ["=a, b.wav", "../é.wav", "/elsewhere/c.wav"]


def test_write_manifest_escapes_formulas_and_omits_unused_columns(tmp_path):
    rows = [Clip(str(tmp_path / "a.wav"), "=1+1", "a.wav", extra={"age": ""})]
    write_manifest(tmp_path / "m.csv", rows)
    assert (tmp_path / "m.csv").read_text() == "path,label\na.wav,'=1+1\n"
