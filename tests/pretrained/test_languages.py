import pytest

from earmark.features.pretrained.whisper.languages import get_language_code


@pytest.mark.parametrize(
    ("code", "labels"),
    [
        ("en", ["English", " EN ", "eng", "en_us", "English (US)", "American English"]),
        ("zh", ["zh-CN", "cmn_hans_cn", "Mandarin", "Mandarin Chinese", "zh-Hant"]),
        ("pa", ["pa-IN", "Panjabi"]),
        ("es", ["es_419", "Español", "Latin American Spanish", "Spanish (Latin America)"]),
        ("sr", ["Serbian (Latin)", "Serbian, Latin", "Serbian Latin script", "sr-Latn"]),
        ("la", ["Latin", "Church Latin", "Latin (Medieval)"]),
        ("az", ["Azerbaijani (Arabic)", "Azerbaijani [Latin]"]),
        (None, ["Kurdish (Latin)", "Kurdish (Arabic script)", "Latin American", "French Guiana"]),
        ("yue", ["yue_hant_hk", "Cantonese Chinese", "Chinese (Cantonese)"]),
        ("jw", ["jv_id"]),
        ("no", ["nb_no", "no"]),
        ("nn", ["nn-NO", "Norwegian Nynorsk"]),
        ("ht", ["Haitian Creole", "Haitian Creole French"]),
        (None, ["", "-", "vocal", "no vocals", "no_vocals", "non-English", "English/French"]),
    ],
)
def test_get_language_code_recognizes_codes_and_names(code, labels):
    assert [get_language_code(label) for label in labels] == [code] * len(labels)
