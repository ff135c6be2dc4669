import subprocess
import sys

import pytest

from earmark.errors import EarmarkError
from earmark.features import MfccSettings
from earmark.features.cepstral import parse_feature


@pytest.mark.parametrize(
    ("name", "span_ms", "dimension", "coefficients"),
    [
        ("NTD", 495, 104, 13),
        ("MFCC23,23", 60, 46, 24),
        ("SDC7,1,3,7", 220, 49, 8),
        ("SDC7,1,3,10", 310, 70, 8),
        ("SDC19,2,4,2", 100, 38, 20),
        ("MSDC19,1,2,2", 60, 57, 20),
        ("FSDC2,{19,1,2,2}{17,2,4,2}", 100, 72, 20),
        ("MSDC13,2,4,2+c0", 100, 39, 13),
    ],
)
def test_parse_feature_matches_papers_spans_and_dimensions(name, span_ms, dimension, coefficients):
    feature = parse_feature(name)
    assert feature.get_span_ms(MfccSettings(window_ms=feature.window_ms)) == span_ms
    assert (feature.name, feature.dimension) == (name, dimension)
    assert feature.coefficients == coefficients


@pytest.mark.parametrize(
    ("raw_name", "name"),
    [
        (" cms.td ", "CMS.TD"),
        ("sdc 07, 1, 3, 7 + C0", "SDC7,1,3,7+c0"),
        ("fsdc 2, {19,1,2,2}, {17,2,4,2}", "FSDC2,{19,1,2,2}{17,2,4,2}"),
    ],
)
def test_parse_feature_ignores_case_and_whitespace(raw_name, name):
    assert parse_feature(raw_name) == parse_feature(name)
    assert parse_feature(raw_name).name == name


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("PLP", "unknown"),
        ("TD+c0", "unknown"),
        # YAML's parse of an unquoted [MFCC23,23] and [SDC7,1,3,7].
        ("MFCC23", "quotes"),
        ("SDC7", "quotes"),
        (23, "quotes"),
        ("MFCC0,0", "1 or more"),
        ("MFCC5,6", "at most N deltas"),
        ("SDC7,0,3,7", "1 or more"),
        ("FSDC3,{7,1,3,7}", "declares 3 SDCs but lists 1"),
        ("SDC20,1,1,500", "limit is 2,048"),
        ("SDC7,1,9999,7", "limit is 1,000"),
    ],
)
def test_parse_feature_rejects_invalid_name(name, cause):
    with pytest.raises(EarmarkError, match=cause):
        parse_feature(name)


def test_extract_imports_only_required_modules():
    script = """
import sys
import earmark.audio.discovery, earmark.features
assert "numpy" not in sys.modules
import numpy
earmark.features.extract(numpy.zeros(8000), 8000, "NTD")
assert not {"scipy", "soxr", "earmark.features.families.shifted_deltas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
