import csv
import io
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.csv_format import unescape_formula
from earmark.report.display_names import to_single_line
from earmark.report.formats import escape_markdown, format_csv_table
from earmark.report.latex import escape_latex, format_latex_figure, format_latex_table
from earmark.report.table import NumericCell, ReportTable

SPECIAL_CHARACTERS = "\\`*_[]<>|&~$#%^{}-'\"=+@, a"


@given(st.text(SPECIAL_CHARACTERS + "\n\t中"))
def test_escape_markdown_escapes_all_syntax_and_is_reversible(text):
    escaped = escape_markdown(text)
    assert not set(re.sub(r"\\.", "", escaped)) & set("\\`*_[]<>|&~$\n")
    assert re.sub(r"\\(.)", r"\1", escaped) == to_single_line(text)


@given(st.text(SPECIAL_CHARACTERS + "\n\t中", min_size=1))
def test_csv_cell_round_trips_and_is_never_a_formula(text):
    header, row = csv.reader(
        io.StringIO(format_csv_table(ReportTable([text, "n"], [[text, NumericCell(-1.5)]])))
    )
    assert (unescape_formula(header[0]), unescape_formula(row[0]), row[1]) == (text, text, "-1.5")
    assert not row[0].startswith(tuple("=+-@\t"))


def test_escape_latex_escapes_special_characters():
    assert escape_latex("a_b & 5% $x$") == r"a\_b \& 5\% \$x\$"
    assert escape_latex("\\input{x}\n[1]--") == r"\textbackslash{}input\{x\} {[}1{]}-{}-"


def test_signed_cell_has_no_sign_when_it_rounds_to_zero():
    cell = NumericCell(-0.01, -1.26, 0.96, is_signed=True)
    assert (cell.text, cell.interval_text) == ("0.0", "[-1.3, +1.0]")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize(
    "first_characters", ["[*", SPECIAL_CHARACTERS * 2], ids=["one float", "several"]
)
def test_latex_table_compiles_with_special_characters(tmp_path, first_characters):
    cell = NumericCell(-1.5, -2, 3, published_value=3.318, note=SPECIAL_CHARACTERS)
    rows = [
        [character + SPECIAL_CHARACTERS + "é中ðж†हि😀\u0301", cell, NumericCell(note="too small")]
        for character in first_characters
    ]
    table = ReportTable(
        ["[a]", SPECIAL_CHARACTERS, "*"],
        rows,
        name="table1-eer",
        experiment_name="my_é中.1",
        title=SPECIAL_CHARACTERS,
        caption=SPECIAL_CHARACTERS,
        notes=[SPECIAL_CHARACTERS],
    )
    (tmp_path / "page.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        f"\n{format_latex_table(table)}\\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "page.tex"]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout
    assert "too large" not in process.stdout
    label = r"\newlabel{tab:my_+0000E9+004E2D.1:table1-eer}{{1}"
    assert label in (tmp_path / "page.aux").read_text()


def test_latex_table_has_single_line_cells_and_splits_when_wide():
    cells = [
        NumericCell(-index - 0.5, -20, 30, published_value=3.318 if index == 1 else None)
        for index in range(1, 9)
    ]
    text = format_latex_table(ReportTable(["System", *"abcdefgh"], [["a label " * 4, *cells]]))
    rows = [line.removesuffix(r" \\").split(" & ") for line in text.splitlines() if " & " in line]
    assert not any(r"\\" in cell or "tabular" in cell for row in rows for cell in row)
    assert [title for row in rows if row[0] == "System" for title in row[1:]] == [*"abcdefgh"]
    assert (rows[1][1], rows[2][1]) == (r"$-$1.5 {\scriptsize [$-$20.0, 30.0]}", "(paper: 3.318)")
    assert text.count("Continued") == 1


def test_each_latex_float_has_a_unique_label_after_its_caption():
    rows = [["row", NumericCell(1)]] * 40
    floats = [
        format_latex_table(ReportTable(["a", "b"], rows, "headline", "sounds")),
        format_latex_table(ReportTable(["a", "b"], rows[:1], "headline", "vocals")),
        format_latex_table(ReportTable(["a", "b"], rows[:1], "claims")),
        format_latex_figure("sounds", "headline", "A caption."),
    ]
    assert re.findall(r"\\caption\{.*\}\\label\{(.*?)\}", "".join(floats)) == [
        *("tab:sounds:headline", "tab:sounds:headline:2", "tab:vocals:headline"),
        *("tab:claims", "fig:sounds:headline"),
    ]
