import logging
import re

import pytest

from earmark.corpus.manifest import compute_manifest_signature, read_manifest
from earmark.corpus.table import read_text

WESTERN_LABELS = [
    "café",
    "été",
    "canção",
    "Größe",
    "jäätelö",
    "niño",
    "¿qué?",
    "cœur",
    "ÉTÉ",
    "Þórður",
    "blåbær",
    "l’été",
    "“quoted”",
    "5\xa0€",
    "20 °C",
    "rock – pop",
    "«\xa0oui\xa0»",
    "créée",
    "Ångström",
    "kašel",
    "Œuvre",
    "col·legi",
    "øl",
    "ça",
    "m²",
]
DETECTED_LABELS = {
    "cp1251": "кашель речь да Лай",
    "cp1253": "βήχας",
    "cp1250": "śpiew řeč",
    "cp1254": "çalışıyor",
    "cp1257": "čiulbėjimas",
    "cp1255": "שיעול",
    "cp1256": "سعال",
    "gbk": "咳嗽 说话",
    "shift_jis": "せき 音楽 会話",
    "big5": "咳嗽",
    "euc_kr": "기침 개",
}
# These are too short to identify their code page, or are in one that is not a candidate.
AMBIGUOUS_LABELS = {
    "cp1251": "я шум_1",
    "cp874": "ไอ",
    "gbk": "雨",
    "shift_jis": "咳 猫 犬 雨 鳥 車 ｾｷ 竹 薇",
    "big5": "咳 狗",
    "cp1250": "hałas",
    "koi8_r": "кашель да",
    "cp866": "кашель шум",
    "mac_roman": "café",
    "cp850": "café",
}


def list_cases(labels_by_encoding):
    return [
        (encoding, label)
        for encoding, labels in labels_by_encoding.items()
        for label in labels.split()
    ]


def encode_manifest(label, encoding):
    return f"path,label\r\na.wav,x\r\nb.wav,{label}\r\n".encode(encoding)


def get_logged_encoding(caplog):
    [record] = caplog.records
    assert record.levelno == logging.WARNING
    return re.search(r"is not Unicode and was decoded as (\S+)\. ", record.getMessage())[1]


@pytest.mark.parametrize("label", ["€", "à\u200bb", "हिंदी", "русский", "中文"])
def test_read_manifest_decodes_valid_utf8_as_utf8(read_rows, label):
    assert read_rows(f"path,label\nx/y1.wav,{label}\n")[0].label == label


@pytest.mark.parametrize(
    ("prefix", "encoding"),
    [
        ("", "utf-8"),
        *(("\ufeff", f"utf-{form}") for form in ("8", "16-le", "16-be", "32-le", "32-be")),
    ],
)
def test_read_text_decodes_unicode_without_warning(write_files, caplog, prefix, encoding):
    directory = write_files({"labels.txt": f"{prefix}咳 é".encode(encoding)})
    assert read_text(directory / "labels.txt") == "咳 é"
    assert not caplog.records


@pytest.mark.parametrize("label", WESTERN_LABELS)
def test_read_manifest_decodes_windows_1252(read_rows, label):
    assert read_rows(f"path,label\na.wav,{label}\n".encode("cp1252"))[0].label == label


@pytest.mark.parametrize(("encoding", "label"), list_cases(DETECTED_LABELS))
def test_read_manifest_decodes_legacy_code_page_and_logs_it(read_rows, caplog, encoding, label):
    assert read_rows(encode_manifest(label, encoding))[1].label == label
    assert label.encode(encoding).decode(get_logged_encoding(caplog)) == label


@pytest.mark.parametrize(
    "content",
    [
        *(encode_manifest(label, encoding) for encoding, label in list_cases(AMBIGUOUS_LABELS)),
        "path,label\na.wav,à la\n".encode("cp1252"),
        b"path,label\n\x81\x8d,x",
    ],
)
def test_read_text_logs_encoding_used_for_ambiguous_bytes(write_files, caplog, content):
    text = read_text(write_files({"m.csv": content}) / "m.csv")
    assert text == content.decode(get_logged_encoding(caplog))


@pytest.mark.parametrize(
    ("encoding", "label"),
    list_cases({"cp1252": "sirène Hélène", "cp1250": "łąka", "cp1254": "konuşma", "gbk": "狗"}),
)
def test_ambiguous_code_page_is_rejected_with_both_readings(get_error_message, encoding, label):
    message = get_error_message(encode_manifest(label, encoding))
    assert "its encoding is ambiguous" in message
    assert repr(label) in message


def test_read_manifest_decodes_shared_windows_1250_manifest(shared):
    rows = read_manifest(shared / "inputs-0.2.0/labels/windows-1250.csv")
    assert [row.label for row in rows] == ["śpiew", "mowa", "śpiew"]


def test_read_manifest_decodes_shared_windows_1251_manifest(shared):
    path = shared / "inputs/windows-1251.csv"
    assert read_text(path) == path.read_bytes().decode("cp1251")
    assert re.fullmatch("[а-я]+", read_manifest(path)[0].label)


def test_read_manifest_decodes_legacy_code_page_in_every_column(read_rows):
    content = "path,label,note\na.wav,cough,кашель\n".encode("cp1251")
    assert read_rows(content)[0].label == "cough"
    assert read_rows(content, label="note")[0].label == "кашель"
    assert read_rows("path,label\nкашель.wav,x\n".encode("cp1251"))[0].name == "кашель.wav"


@pytest.mark.parametrize("ascii_row_count", [100, 15_000])
@pytest.mark.parametrize(
    ("encoding", "label"),
    list_cases({"cp1252": "crème niño", "cp1251": "кашель", "gbk": "咳嗽"}),
)
def test_read_manifest_decodes_code_page_after_ascii_rows(
    read_rows, ascii_row_count, encoding, label
):
    text = "path,label\n" + "audio/clip001.wav,cough\n" * ascii_row_count + f"a.wav,{label}\n"
    assert read_rows(text.encode(encoding))[-1].label == label


def test_read_manifest_logs_encoding_once_per_file(write_files, caplog, monkeypatch):
    directory = write_files(dict.fromkeys(["a.csv", "b.csv"], encode_manifest("кашель", "cp1251")))
    monkeypatch.chdir(directory)
    compute_manifest_signature("a.csv")
    assert not caplog.records
    for path in ("a.csv", "a.csv", directory / "a.csv", "b.csv"):
        read_manifest(path)
    assert [message.split(". ")[0] for message in caplog.messages] == [
        f"{name} is not Unicode and was decoded as Windows-1251" for name in ("a.csv", "b.csv")
    ]


@pytest.mark.parametrize(
    "content",
    [
        bytes(range(256)),
        b"\xef\xbb\xbfpath,label\na.wav,caf\xe9\n",
        "path,label\na.wav,x\n".encode("utf-16")[:-1],
    ],
    ids=["binary", "invalid UTF-8 after BOM", "truncated UTF-16"],
)
def test_read_manifest_rejects_undecodable_bytes(get_error_message, content):
    message = get_error_message(content)
    assert "is not text in a supported encoding" in message
    assert "Save it as CSV UTF-8" in message
