import datetime
import subprocess
import sys

import openpyxl
import pytest

from earmark.corpus.manifest import (
    ManifestError,
    read_manifest,
)

REFERENCE_CSV = "path,label,group,start,end\nmy clips/café.wav,NA,001,1.5,83.5\nb.wav,no,Zoë €,,\n"
EXPECTED_FIELDS = [
    ("my clips/café.wav", "NA", "001", 1.5, 83.5),
    ("b.wav", "no", "Zoë €", 0, None),
]


def get_fields(rows):
    return [(row.name, row.label, row.group, row.start, row.end) for row in rows]


VARIANTS = {
    "clean": REFERENCE_CSV,
    "tabs": REFERENCE_CSV.replace(",", "\t"),
    "decimal commas": REFERENCE_CSV.replace(",", ";").replace(".5", ",5"),
    "quoted decimal commas": REFERENCE_CSV.replace("1.5,83.5", '"1,5","83,5"'),
    "byte-order mark": REFERENCE_CSV.encode("utf-8-sig"),
    "utf-16": REFERENCE_CSV.replace(",", "\t").encode("utf-16"),
    "windows-1252": REFERENCE_CSV.encode("cp1252"),
    "crlf": REFERENCE_CSV.replace("\n", "\r\n"),
    "cr": REFERENCE_CSV.replace("\n", "\r"),
    "header case": REFERENCE_CSV.replace("path,label", "Path,LABEL"),
    "stray spaces": REFERENCE_CSV.replace(",", " , ").replace("\n", "\xa0\n"),
    "empty rows": REFERENCE_CSV.replace("\n", "\n\n,,,,\n"),
    "title": 'Clips; the "path" of each, 2024\n\n' + REFERENCE_CSV,
    "title that is a column's name": "Path\n" + REFERENCE_CSV,
    "backslashes": REFERENCE_CSV.replace("/", "\\"),
    "clock times": REFERENCE_CSV.replace("1.5,83.5", "0:00:01.5,1:23.5"),
    "unnamed columns": "".join(f",{line},\n" for line in REFERENCE_CSV.splitlines()),
    "short row": REFERENCE_CSV.replace(",,", ""),
    "repeated header": REFERENCE_CSV.replace("b.wav", "\ufeffpath,label,group,start,end\nb.wav"),
    "decomposed accents": REFERENCE_CSV.replace("ë", "e\u0308"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_read_manifest_returns_same_rows_for_every_variant(read_rows, tmp_path, variant):
    rows = read_rows(VARIANTS[variant])
    assert get_fields(rows) == EXPECTED_FIELDS
    assert rows[0].path == str(tmp_path / "my clips" / "café.wav")


def test_read_manifest_keeps_labels_as_strings(read_rows):
    labels = ["NA", "nan", "no", "001", "1", "1.0", "None", "true"]
    rows = read_rows("path,label\n" + "".join(f"a.wav,{label}\n" for label in labels))
    assert [row.label for row in rows] == labels


def test_read_manifest_numbers_rows_by_file_line(read_rows):
    rows = read_rows('Title\n\npath,label,Note\na.wav,x,"two\nlines"\n\nb.wav,y,\n')
    assert [(row.line_number, row.extra) for row in rows] == [
        (4, {"note": "two\nlines"}),
        (7, {"note": ""}),
    ]


def test_read_manifest_normalizes_splits_and_folds(read_rows):
    rows = read_rows("path,label,split,fold\na,x,Train,\nb,x,validation,\nc,x,TEST,\n")
    assert [(row.split, row.fold) for row in rows] == [
        (split, None) for split in ("train", "dev", "test")
    ]
    assert {row.fold for row in read_rows("path,label,fold\na,x,1\nb,x,01\nc,x,1.0\n")} == {"1"}


def test_read_manifest_skips_rows_with_empty_custom_label(read_rows):
    [row] = read_rows("path,label,Gender\na.wav,en,\nb.wav,es,female\n", label="GENDER")
    assert (row.name, row.label, row.extra) == ("b.wav", "female", {"label": "es"})


def test_read_manifest_reads_workbook_cells_as_displayed(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Clips")
    sheet.append(["My clips"])
    sheet.append(["Path", "Label", "Group", "Start", "End"])
    sheet.append(["a.wav", 1, "Ann", 1.125, datetime.time(0, 1, 23, 500000)])
    sheet.append(["b.wav", True, None, datetime.time(1, 23), datetime.timedelta(hours=1)])
    sheet["B3"].number_format, sheet["D4"].number_format = "000", "h:mm"
    sheet.merge_cells("C3:C4")
    workbook.save(tmp_path / "m.xlsx")
    rows = read_manifest(tmp_path / "m.xlsx")
    assert get_fields(rows) == [
        ("a.wav", "001", "Ann", 1.125, 83.5),
        ("b.wav", "TRUE", "Ann", 83, 3600),
    ]
    assert [row.line_number for row in rows] == [3, 4]

    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "m.xlsx")
    with pytest.raises(ManifestError, match="several sheets"):
        read_manifest(tmp_path / "m.xlsx")


def test_manifest_module_imports_no_heavy_library():
    code = "import sys, earmark.corpus.manifest; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "openpyxl", "chardet"} & set(module_names)
