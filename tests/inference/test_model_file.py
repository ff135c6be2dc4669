import io
import json
import zipfile
from dataclasses import replace
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inference.small_models import (
    SAMPLE_RATE,
    concatenate_files,
    copy_with_changes,
    make_random_detector,
    read_header,
)
from media import generate_sweep
from scipy.stats import norm

import earmark
from earmark.features import extract
from earmark.features.cepstra import MfccSettings
from earmark.inference import npz
from earmark.inference.card import build_card
from earmark.inference.model import load_model
from earmark.inference.model_file import read_model, save_model
from earmark.inference.npz import ModelFileError
from earmark.training.task import Task

DETECTOR_GEOMETRY = {"sample_rate": 16_000, "window_samples": 15_600, "hop_samples": 7_680}
WHISPER_GEOMETRY = {"sample_rate": 16_000, "window_samples": 480_000, "hop_samples": 480_000}


def test_format_1_file_loads_and_returns_expected_scores(tmp_path):
    feature = {"name": "MFCC2,0", "mute": 0.0, "source": "cepstral", "origin": ""}
    spec = {"system": "gmm", "feature": feature, "mixtures": 1, "variant": "paper"}
    spec |= {"training": "clean", "shrink": False, "adapt": "means", "relevance": 16.0}
    spec |= {"centred": False, "balanced": False, "nuisance_rank": 0, "cost": 1.0}
    spec |= {"max_frames": 1000000, "seed": 0}
    mfcc = {"window_ms": 25, "shift_ms": 10.0, "coefficients": 13, "filters": 26}
    mfcc |= {"preemphasis": 0.97, "lifter": 22, "low_hz": 0.0, "high_hz": None, "power": False}
    card = {"name": "recommended", "classes": ["no", "yes"], "task": "detection"}
    card |= {"pooling": "peak", "prior": [0.75, 0.25], "threshold": 1.0986}
    card |= {"unknown_threshold": None, "measured": {}, "provenance": {}}
    header = {
        "format": "earmark-model",
        "format_version": 1,
        "card": card,
        "front_end": {"rate": 8000, "mfcc": mfcc, "wideband": False},
        "members": [{"spec": spec, "sha256": ""}],
        "recipe": {"members": ["gmm_MFCC2.0_1_paper"], "weights": [3.0], "bias": [0.25, -0.25]},
    }
    arrays = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "member0.class_weights": np.ones((2, 1)),
        "member0.class_means": np.array([[[1.0, 0.0]], [[0.0, 0.0]]]),
        "member0.class_variances": np.ones((2, 1, 2)),
        "negative_scores": np.array([-np.inf, 0.0]),
    }
    np.savez_compressed(tmp_path / "model.npz", **arrays)
    samples = generate_sweep(2, 8000)

    [prediction] = earmark.load_model(tmp_path / "model.npz").predict(samples, rate=8000)

    # The feature has zero mean, so moving one mean by 1 costs half a nat per frame.
    vectors = extract(samples, 8000, "MFCC2,0", settings=MfccSettings())
    gain = (norm.logpdf(vectors[:, 0]) - norm.logpdf(vectors[:, 0], 1)).mean()
    assert gain == pytest.approx(0.5, abs=1e-5)
    assert prediction.scores == pytest.approx({"no": -0.5, "yes": 0.5}, abs=1e-5)
    assert prediction.probabilities["yes"] == pytest.approx(np.e / (np.e + 3), abs=1e-5)
    assert prediction.label == "no"


@pytest.fixture
def detector_path(tmp_path):
    save_model(tmp_path / "detector.npz", make_random_detector("a"))
    return tmp_path / "detector.npz"


def test_save_model_writes_format_3_with_kind_and_geometry(small, detector_path):
    header = read_header(detector_path)
    assert (header["format_version"], header["kind"]) == (3, "detector")
    assert header["frames"]["geometry"] == DETECTOR_GEOMETRY
    header = read_header(small.language)
    assert (header["kind"], header["members"][0]["geometry"]) == ("fusion", None)


def test_format_2_detector_is_migrated(detector_path, tmp_path):
    def downgrade(header, arrays):
        header["format_version"] = 2
        del header["kind"], header["frames"]["geometry"]

    old_path = copy_with_changes(detector_path, tmp_path / "old.npz", downgrade)
    save_model(tmp_path / "new.npz", read_model(old_path))
    assert read_header(tmp_path / "new.npz") == read_header(detector_path)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("0.1.0/vocals-tiny.npz", WHISPER_GEOMETRY),
        ("0.2.0/classes-whisper-tiny.npz", WHISPER_GEOMETRY),
        ("0.2.0/classes-yamnet.npz", DETECTOR_GEOMETRY),
        ("0.2.0/cepstral-detector.npz", DETECTOR_GEOMETRY),
        ("0.2.0/two-targets.npz", DETECTOR_GEOMETRY),
    ],
)
def test_migration_adds_geometry_that_released_model_was_trained_with(
    shared, tmp_path, name, expected
):
    save_model(tmp_path / "m.npz", read_model(shared / "released" / name))
    header = read_header(tmp_path / "m.npz")
    entries = header.get("members") or [header["frames"]]
    geometries = [entry["geometry"] for entry in entries if entry["geometry"]]
    assert geometries
    assert geometries == [expected] * len(geometries)


@pytest.mark.parametrize(
    ("key", "value"), [("sample_rate", 8000), ("window_samples", 16_000), ("hop_samples", 2560)]
)
def test_load_model_rejects_detector_with_other_geometry(detector_path, tmp_path, key, value):
    def modify(header, arrays):
        header["frames"]["geometry"][key] = value

    message = f"trained on cepstra with .*{key}={value}.* has .*{key}={DETECTOR_GEOMETRY[key]}"
    with pytest.raises(ModelFileError, match=message):
        load_model(copy_with_changes(detector_path, tmp_path / "m.npz", modify))


def test_load_model_rejects_format_3_detector_without_geometry(detector_path, tmp_path):
    def modify(header, arrays):
        del header["frames"]["geometry"]

    with pytest.raises(ModelFileError, match=r"corrupt.*geometry"):
        load_model(copy_with_changes(detector_path, tmp_path / "m.npz", modify))


def test_describe_lists_details_of_each_kind(small, detector_path):
    assert read_model(detector_path).describe() == [
        "Frames of 0.975 s every 0.48 s, from cepstra on audio at 16,000 Hz.",
        "Threshold for a: 0. --false-alarm-rate uses 1 held-out negative.",
        "--false-alarms-per-hour uses 60 minutes of background.",
    ]
    assert read_model(small.sounds).describe()[:2] == [
        "Threshold: 0. --false-alarm-rate uses 100 held-out negatives.",
        "System recommended, on audio at 8,000 Hz:",
    ]


def test_build_card_derives_prior_and_threshold_from_each_other():
    task = Task("detection", "peak", ("other", "a"))
    from_prior = build_card("m", task, prior=np.array([0.8, 0.2]))
    assert from_prior.threshold == pytest.approx(np.log(4))
    from_threshold = build_card("m", task, thresholds=[np.log(4)])
    assert (from_threshold.threshold, from_threshold.prior) == (
        np.log(4),
        pytest.approx([0.8, 0.2]),
    )
    two_targets = build_card("m", replace(task, classes=("other", "a", "b")), thresholds=[0, 1e3])
    assert two_targets.threshold is None
    assert two_targets.prior == pytest.approx([0.5, 0.5, np.exp(-27)])
    assert build_card("m", Task("identification", "mean", tuple("abcd"))).prior == [0.25] * 4


def test_load_model_accepts_file_without_optional_field(small, tmp_path):
    def remove_fields(header, arrays):
        del header["front_end"]["wideband"], header["members"][0]["spec"]["nuisance_rank"]

    clip = small.clips["Baikou"][0]
    model = load_model(copy_with_changes(small.language, tmp_path / "m.npz", remove_fields))
    assert model.predict(clip) == load_model(small.language).predict(clip)


def test_load_model_rejects_other_formats_and_missing_files(tmp_path):
    (tmp_path / "text.npz").write_text("path,label\n")
    (tmp_path / "empty.npz").touch()
    np.savez(tmp_path / "other.npz", weights=np.ones(3))
    np.savez(tmp_path / "json.npz", header=np.frombuffer(b'{"format": "other"}', np.uint8))
    np.savez(tmp_path / "deep.npz", header=np.frombuffer(b"[" * 100_000, np.uint8))
    for path in tmp_path.iterdir():
        with pytest.raises(ModelFileError, match=f"{path.name}: this is not an earmark model"):
            load_model(path)
    with pytest.raises(ModelFileError, match="no such model file"):
        load_model(tmp_path / "absent.npz")
    with pytest.raises(ModelFileError, match="not a file"):
        load_model(tmp_path)


def test_load_model_suggests_upgrade_for_newer_format(small, tmp_path):
    def modify(header, arrays):
        header.update(format_version=4, card="another layout")

    with pytest.raises(ModelFileError, match=r"version 4.*upgrade"):
        load_model(copy_with_changes(small.sounds, tmp_path / "m.npz", modify))


def test_load_model_rejects_pickled_array(small, tmp_path):
    def modify(header, arrays):
        arrays["negative_scores"] = np.array([{}], object)

    with pytest.raises(ModelFileError, match="pickles are never loaded"):
        load_model(copy_with_changes(small.sounds, tmp_path / "m.npz", modify))


def test_load_model_checks_size_before_decompressing(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "m.npz", header=np.zeros(2_000_000, np.uint8))
    monkeypatch.setattr(npz, "MAX_BYTES", 1_000_000)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    with pytest.raises(ModelFileError, match="the limit for a model is 1,000,000"):
        load_model(tmp_path / "m.npz")


def write_header_array(path, data):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("header.npy", data)
    return path


def test_load_model_does_not_allocate_array_with_overstated_shape(tmp_path):
    buffer = io.BytesIO()
    array_header = {"descr": "|u1", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(buffer, array_header)
    with pytest.raises(ModelFileError, match="declares 1,000,000,000,000,000 bytes but has 0"):
        load_model(write_header_array(tmp_path / "m.npz", buffer.getvalue()))


@pytest.mark.filterwarnings("error")
def test_load_model_rejects_python_2_array_header_without_warning(tmp_path):
    text = b"{'descr': '|u1', 'fortran_order': False, 'shape': (0L,), }\n"
    data = np.lib.format.magic(1, 0) + len(text).to_bytes(2, "little") + text
    with pytest.raises(ModelFileError, match="invalid NPY header"):
        load_model(write_header_array(tmp_path / "m.npz", data))


@settings(max_examples=150)
@given(offset=st.integers(-900, 3000), mask=st.integers(1, 255), is_truncated=st.booleans())
def test_modified_byte_is_rejected_or_has_no_effect(small, offset, mask, is_truncated):
    data = bytearray(small.language.read_bytes())
    data[offset] ^= mask
    path = small.language.with_name("changed.npz")
    path.write_bytes(data[:offset] if is_truncated else data)
    try:
        model = load_model(path)
    except ModelFileError:
        return
    clip = small.clips["Baikou"][0]
    assert model.predict(clip) == load_model(small.language).predict(clip)


def iter_key_paths(value, path=()):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield (*path, key)
        yield from iter_key_paths(value[key], (*path, key))


def iter_files_with_value(source, target, value):
    """Yield each key path of the header of `source`, after writing `value` there in `target`."""
    for *parents, key in iter_key_paths(read_header(source)):

        def modify(header, arrays, parents=parents, key=key):
            reduce(getitem, parents, header)[key] = value

        copy_with_changes(source, target, modify)
        yield (*parents, key)


@pytest.mark.parametrize(
    "value",
    [None, "text", -1, 0, 10**400, float("nan"), [], {"a": 1}],
    ids=lambda value: repr(value)[:8],
)
def test_invalid_header_value_is_rejected_or_gives_finite_scores(small, tmp_path, value):
    samples, rejected_count = concatenate_files(small.clips["Baikou"][0])[:SAMPLE_RATE], 0
    for key_path in iter_files_with_value(small.language, tmp_path / "m.npz", value):
        try:
            model = load_model(tmp_path / "m.npz")
        except ModelFileError:
            rejected_count += 1
            continue
        [prediction] = model.predict(samples, rate=SAMPLE_RATE)
        assert sum(prediction.probabilities.values()) == pytest.approx(1), key_path
    assert rejected_count > 40


@pytest.mark.parametrize("value", [None, "text", [], {"a": 1}], ids=repr)
def test_migration_of_invalid_header_raises_only_model_file_error(
    small, detector_path, tmp_path, value
):
    def downgrade(header, arrays):
        header["format_version"] = 2

    for source in (small.language, detector_path):
        old_path, rejected_count = copy_with_changes(source, tmp_path / "old.npz", downgrade), 0
        for _ in iter_files_with_value(old_path, tmp_path / "m.npz", value):
            try:
                read_model(tmp_path / "m.npz")
            except ModelFileError:
                rejected_count += 1
        assert rejected_count > 10


@pytest.mark.parametrize(
    "corrupt_array",
    [
        lambda array: array[..., :-1],
        lambda array: array[None],
        lambda array: array.ravel()[0],
        lambda array: array * np.nan,
        lambda array: np.full_like(array, 1e30),
        lambda array: array.astype(np.uint8),
        None,
    ],
)
def test_load_model_rejects_every_corrupt_array(small, tmp_path, corrupt_array):
    for path in (small.sounds, small.vocals):
        for name in [name for name in np.load(path) if name.startswith("member")]:

            def modify(header, arrays, name=name):
                array = arrays.pop(name)
                if corrupt_array:
                    with np.errstate(invalid="ignore"):
                        arrays[name] = corrupt_array(array)

            with pytest.raises(ModelFileError, match="the model file is corrupt"):
                load_model(copy_with_changes(path, tmp_path / "m.npz", modify))


def test_load_model_rejects_custom_classifier_before_unpickling(small, tmp_path):
    artifact = read_model(small.sounds)
    systems = [
        replace(system, spec=replace(system.spec, system="own"), arrays={})
        for system in artifact.systems
    ]
    fusion = replace(artifact.fusion, members=tuple(system.spec.name for system in systems))
    save_model(tmp_path / "m.npz", replace(artifact, systems=systems, fusion=fusion))
    with pytest.raises(ModelFileError, match="which is code"):
        load_model(tmp_path / "m.npz")
