"""Fingerprints and provenance cover the same libraries."""

import pytest

from earmark.experiment import fingerprint, libraries
from earmark.experiment.libraries import LIBRARIES, get_library_version
from earmark.experiment.provenance import describe_software


@pytest.mark.parametrize(
    ("distribution", "module"),
    [
        ("onnxruntime", "earmark.features.pretrained.whisper"),
        ("ai-edge-litert", "earmark.features.pretrained.yamnet"),
        ("chardet", "earmark.stages.validate_manifest"),
    ],
)
def test_fingerprint_changes_with_library_version(monkeypatch, distribution, module):
    compute_fingerprint = fingerprint.compute_code_fingerprint.__wrapped__
    modules = [(module,), ("earmark.stages.merge_metrics",)]
    dependent_fingerprint, independent_fingerprint = map(compute_fingerprint, modules)
    monkeypatch.setattr(
        fingerprint,
        "get_library_version",
        lambda name: "999" if name == distribution else get_library_version(name),
    )
    assert compute_fingerprint(modules[0]) != dependent_fingerprint
    assert compute_fingerprint(modules[1]) == independent_fingerprint


def test_provenance_lists_every_fingerprinted_library():
    versions = describe_software()["versions"]
    assert {"ai-edge-litert", "onnxruntime"} <= {*LIBRARIES.values()} < {*versions}


def test_missing_optional_library_raises_no_error(monkeypatch):
    monkeypatch.setitem(libraries.LIBRARIES, "onnxruntime", "earmark-missing-distribution")
    assert fingerprint.compute_code_fingerprint.__wrapped__(("onnxruntime",))
    assert describe_software()["versions"]["earmark-missing-distribution"] == "not installed"
