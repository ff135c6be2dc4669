import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earmark.csv_format import escape_formula, format_csv, unescape_formula, write_csv


@pytest.mark.parametrize("cell", ["=1+1", "+cat", "-dog", "@home", "\tx", "\rx", "-1+2", "-"])
def test_escape_formula_prefixes_apostrophe(cell):
    assert escape_formula(cell) == "'" + cell


@pytest.mark.parametrize("cell", ["", "cat", "-1.5", "+3", "-1e-05", "-.5", "a=b", "'tis"])
def test_escape_formula_leaves_numbers_and_plain_text_unchanged(cell):
    assert escape_formula(cell) == unescape_formula(cell) == cell


@settings(max_examples=300)
@given(st.text("'=+-@\t\r1.ea", max_size=5))
def test_unescape_formula_inverts_escape_formula(cell):
    assert unescape_formula(escape_formula(cell)) == cell


def test_format_csv_escapes_strings_but_not_numbers():
    rows = [["=name", "a,b", 'say "x"'], [-1.5, float("-inf"), None]]
    assert format_csv(rows) == '\'=name,"a,b","say ""x"""\n-1.5,-inf,\n'


def test_format_csv_leaves_cells_unchanged_without_escaping():
    assert format_csv([["'=name", "-inf"]], escape_formulas=False) == "'=name,-inf\n"


def test_write_csv_uses_utf8_and_requested_dialect(tmp_path):
    path = tmp_path / "output" / "table.tsv"
    write_csv(path, iter([["é", "a\nb"], ["@c", 1]]), delimiter="\t", line_terminator="\r\n")
    assert path.read_bytes() == 'é\t"a\nb"\r\n\'@c\t1\r\n'.encode()


def test_write_csv_keeps_existing_file_if_rows_raise(tmp_path):
    path = tmp_path / "table.csv"
    write_csv(path, [["old"]])
    with pytest.raises(ZeroDivisionError):
        write_csv(path, ([1 / divisor] for divisor in (1, 0)))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old\n"]
