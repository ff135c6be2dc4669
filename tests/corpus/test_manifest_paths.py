import unicodedata

from earmark.corpus.manifest import (
    read_manifest,
)


def test_read_manifest_defaults_group_to_relative_path(read_rows, tmp_path):
    rows = read_rows(
        f"path,label,group\nc/a.wav,x,\n./c//a.wav,x,\n{tmp_path}/c/a.wav,x,\n/b.wav,x,\n"
    )
    assert [row.group for row in rows] == ["c/a.wav"] * 3 + ["/b.wav"]


def test_read_manifest_resolves_either_unicode_normal_form(read_rows, tmp_path):
    stored_path = tmp_path / unicodedata.normalize("NFD", "été") / "né.wav"
    stored_path.parent.mkdir()
    stored_path.touch()
    assert stored_path.samefile(read_rows("path,label\nété/né.wav,x\n")[0].path)


def test_read_manifest_resolves_parent_of_symlinked_directory(tmp_path):
    (tmp_path / "data/lists").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "data/lists")
    (tmp_path / "link/m.csv").write_text("path,label\n../a.wav,x\n")
    assert read_manifest(tmp_path / "link/m.csv")[0].path == str(tmp_path / "data/a.wav")
