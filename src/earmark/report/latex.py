"""Formatting of tables and figures as LaTeX floats that compile with any label."""

import math
import re
from collections.abc import Iterator, Sequence
from unicodedata import normalize

from earmark.report.display_names import to_single_line
from earmark.report.table import Cell, NumericCell, ReportTable

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # After a row's `\\`, a bare bracket or asterisk would be parsed as its argument.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)
# The characters that pdfLaTeX cannot typeset in its default fonts.
_UNSUPPORTED_CHARACTERS = re.compile(
    "[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿĆćČčĚěŁłŃńŇňŒœŘřŚśŠšŹ-ž\u2013\u2014\u2018\u2019“”…†]+"
)
_MAX_ROWS_PER_FLOAT = 32
_MAX_LINE_CHARACTERS = 105  # such a line is scaled to about 75% in the article class


def escape_latex(text: str) -> str:
    """Return `text` on one line, escaped for LaTeX.

    Other scripts require XeLaTeX or LuaLaTeX and a suitable font. pdfLaTeX shows their code points.
    """

    def add_fallback(match: re.Match[str]) -> str:
        code_points = " ".join(f"U+{ord(character):04X}" for character in match[0])
        return rf"\ifdefined\Umathchar {match[0]}\else({code_points})\fi{{}}"

    escaped_text = normalize("NFC", to_single_line(text)).translate(_ESCAPES)
    escaped_text = re.sub("-(?=-)", "-{}", escaped_text)  # prevents dash ligatures
    return _UNSUPPORTED_CHARACTERS.sub(add_fallback, escaped_text)


def format_latex_table(table: ReportTable) -> str:
    """Return `table` as one float, or several if it is long or wide. Cells do not wrap."""
    rows = [line for row in table.rows for line in _iter_row_lines(row)]
    is_numeric = table.numeric_column_mask
    floats = [
        ([table.header, *rows[start : start + _MAX_ROWS_PER_FLOAT]], columns)
        for columns in _split_columns([table.header, *rows], is_numeric)
        for start in range(0, max(len(rows), 1), _MAX_ROWS_PER_FLOAT)
    ]
    lines = [r"% Requires \usepackage{booktabs,graphicx}."]
    for float_index, (float_rows, columns) in enumerate(floats):
        cell_rows = ([_format_cell(row[column]) for column in columns] for row in float_rows)
        header, *body = (" & ".join(cells) + r" \\" for cells in cell_rows if any(cells))
        caption = "Continued." if float_index else table.caption
        part_number = str(float_index + 1) if float_index else ""
        label = _format_label("tab", table.experiment_name, table.name, part_number)
        alignment = "".join("r" if is_numeric[column] else "l" for column in columns)
        lines += [
            r"\begin{table}[htbp]\centering\small",
            rf"\caption{{{escape_latex(table.title)}. {escape_latex(caption)}}}{label}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body),
            *(r"\bottomrule", r"\end{tabular}}"),
            rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {escape_latex(table.footer)}}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def format_latex_figure(experiment_name: str, name: str, caption: str) -> str:
    """Return a float that includes the graphics file `name` with the plain-text `caption`."""
    return (
        "% Requires \\usepackage{graphicx}, and this directory in \\graphicspath.\n"
        "\\begin{figure}[htbp]\\centering\n"
        f"\\includegraphics[width=\\linewidth,height=.7\\textheight,keepaspectratio]{{{name}}}\n"
        f"\\caption{{{escape_latex(caption)}}}{_format_label('fig', experiment_name, name)}\n"
        "\\end{figure}\n"
    )


def _format_label(*parts: str) -> str:
    """Return the command that labels a float with the non-empty `parts`, joined by colons.

    A character that is unsafe in a label becomes `+` and its code point, so labels stay distinct.
    """
    safe_parts = (
        re.sub(r"[^A-Za-z0-9_.-]", lambda match: f"+{ord(match[0]):06X}", part) for part in parts
    )
    return rf"\label{{{':'.join(filter(None, safe_parts))}}}"


def _iter_row_lines(row: Sequence[Cell]) -> Iterator[Sequence[Cell]]:
    """Yield `row`, then a line for its notes and one for its published values, if it has any."""
    yield row
    notes = [cell.note_text if isinstance(cell, NumericCell) else "" for cell in row]
    published_values = [
        cell.published_text if isinstance(cell, NumericCell) else "" for cell in row
    ]
    for details in (notes, published_values):
        if any(details):
            yield [f"({detail})" if detail else "" for detail in details]


def _split_columns(rows: Sequence[Sequence[Cell]], is_numeric: Sequence[bool]) -> list[list[int]]:
    """Split the column indices into groups that fit a line. Each repeats the row headings."""

    def estimate_width(cell: Cell) -> float:
        if isinstance(cell, str):
            return len(cell)
        return len(cell.text) + 0.7 * len(cell.interval_text)

    widths = [3 + max(map(estimate_width, column)) for column in zip(*rows, strict=True)]
    stub_count = [*is_numeric, True].index(True)
    available_width = max(_MAX_LINE_CHARACTERS - sum(widths[:stub_count]), _MAX_LINE_CHARACTERS / 2)
    groups: list[list[int]] = [[]]
    for column in range(stub_count, len(widths)):
        if groups[-1] and sum(widths[index] for index in (*groups[-1], column)) > available_width:
            groups.append([])
        groups[-1].append(column)
    return [[*range(stub_count), *group] for group in groups]


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return escape_latex(cell)
    if math.isnan(cell.value):
        return escape_latex(cell.text)
    interval = rf" {{\scriptsize {cell.interval_text}}}" if cell.interval_text else ""
    return (escape_latex(cell.text) + interval).replace("-", "$-$")
