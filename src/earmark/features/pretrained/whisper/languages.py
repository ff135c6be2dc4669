"""The mapping from class labels to Whisper's language codes."""

import re
import unicodedata

# Whisper's code, then the language's other ISO 639 codes and its usual names.
_LANGUAGES = """
    af afr afrikaans, am amh amharic, ar ara arb arabic, as asm assamese,
    az aze azj azerbaijani azeri, ba bak bashkir, be bel belarusian, bg bul bulgarian,
    bn ben bengali bangla, bo bod tib tibetan, br bre breton, bs bos bosnian,
    ca cat catalan valencian, cs ces cze czech, cy cym wel welsh, da dan danish,
    de deu ger german deutsch, el ell gre greek, en eng english, es spa spanish castilian espanol,
    et est estonian, eu eus baq basque, fa fas per pes persian farsi, fi fin finnish,
    fo fao faroese, fr fra fre french francais, gl glg galician, gu guj gujarati, ha hau hausa,
    haw hawaiian, he iw heb hebrew, hi hin hindi, hr hrv croatian, ht hat haitian,
    hu hun hungarian, hy hye arm armenian, id ind indonesian, is isl ice icelandic,
    it ita italian italiano, ja jpn japanese, jw jv jav javanese, ka kat geo georgian,
    kk kaz kazakh, km khm khmer, kn kan kannada, ko kor korean, la lat latin, lb ltz luxembourgish,
    ln lin lingala, lo lao, lt lit lithuanian, lv lav latvian, mg mlg malagasy, mi mri mao maori,
    mk mkd mac macedonian, ml mal malayalam, mn mon mongolian, mr mar marathi,
    ms msa may zsm malay, mt mlt maltese, my mya bur burmese myanmar, ne nep npi nepali,
    nl nld dut dutch flemish nederlands, nn nno nynorsk, no nb nor nob norwegian bokmal,
    oc oci occitan, pa pan punjabi panjabi, pl pol polish, ps pus pashto pushto,
    pt por portuguese portugues, ro ron rum romanian moldovan, ru rus russian, sa san sanskrit,
    sd snd sindhi, si sin sinhala sinhalese, sk slk slo slovak, sl slv slovenian slovene,
    sn sna shona, so som somali, sq sqi alb albanian, sr srp serbian, su sun sundanese,
    sv swe swedish, sw swa swh swahili, ta tam tamil, te tel telugu, tg tgk tajik, th tha thai,
    tk tuk turkmen, tl tgl fil tagalog filipino, tr tur turkish, tt tat tatar, uk ukr ukrainian,
    ur urd urdu, uz uzb uzbek, vi vie vietnamese, yi yid yiddish, yo yor yoruba, yue cantonese,
    zh zho chi cmn chinese mandarin
"""
_ENTRIES = [entry.split() for entry in _LANGUAGES.split(",")]
_CODE_BY_NAME = {name: names[0] for names in _ENTRIES for name in names}
# A script, a region or both, as in zh-CN, es_419 and cmn_hans_cn.
_SUBTAGS = re.compile(r"(?:[-_](?:latn|cyrl|arab|deva|guru|hans|hant))?(?:[-_](?:[a-z]{2}|\d{3}))?")
# (general, specific) codes: a label that names both, such as Norwegian Nynorsk, means the second.
_SPECIALIZATIONS = {("no", "nn"), ("zh", "yue"), ("fr", "ht")}
# A language's name that denotes a region or a script: Latin American Spanish, Kurdish (Latin).
_REGION_OR_SCRIPT = re.compile(
    r"\blatin[\W_]*americ\w*|\b(?:basque country|(?:french|dutch) (?:guiana|polynesia|antilles))"
    r"|\w+[\W_]+(?:script|alphabet)\b|(?<=\w)\s*[(\[,]\s*latin\b"
)
_QUALIFIER_START = re.compile(r"[(\[]")


def get_language_names() -> dict[str, str]:
    """Return the English name of each of Whisper's language codes."""
    return {
        names[0]: next((name for name in names if len(name) > 3), names[-1]).title()
        for names in _ENTRIES
    }


def get_language_code(label: str) -> str | None:
    """Return Whisper's code for a label such as `English`, `zh-CN` or `cmn_hans_cn`, or None."""
    decomposed = unicodedata.normalize("NFKD", label.strip().casefold())
    text = "".join(character for character in decomposed if not unicodedata.combining(character))
    words = re.findall(r"[^\W_]+", text)
    if not words or {"non", "not"} & set(words):
        return None
    if words[0] in _CODE_BY_NAME and _SUBTAGS.fullmatch(text.removeprefix(words[0])):
        return _CODE_BY_NAME[words[0]]
    text = _REGION_OR_SCRIPT.sub(" ", text)
    codes = _find_named_codes(text)
    if len(codes) > 1:
        # Before a qualifier is the language, as in Punjabi (Arabic) and English (Welsh).
        codes = _find_named_codes(_QUALIFIER_START.split(text)[0])
    return codes.pop() if len(codes) == 1 else None


def _find_named_codes(text: str) -> set[str]:
    # Within a longer label only a full name counts: `no vocals` is not Norwegian.
    words = re.findall(r"[^\W_]{4,}", text)
    codes = {_CODE_BY_NAME[word] for word in words if word in _CODE_BY_NAME}
    return codes - {general for general, specific in _SPECIALIZATIONS if specific in codes}
