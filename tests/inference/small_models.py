"""Small models on synthetic audio, trained without the workflow, and ways to modify their files."""

import json
from functools import cache
from types import SimpleNamespace

import numpy as np

from earmark.audio.decode import load
from earmark.corpus.demo import generate
from earmark.evaluation.false_alarms import PeakScores
from earmark.features import MfccSettings, extract
from earmark.features.embedding import open_embedding_model
from earmark.features.extractor import FeatureSpec, FrontEnd
from earmark.files import hash_file
from earmark.inference.card import ModelCard
from earmark.inference.detector_artifact import DetectorArtifact, EmbeddingSource
from earmark.inference.fusion_artifact import FusionArtifact
from earmark.inference.model_file import save_model
from earmark.models.head import DetectorHead
from earmark.training.detectors.detector import Detector
from earmark.training.examples import ClassifierDataset
from earmark.training.fusion import Fusion
from earmark.training.system import System, SystemSpec

SAMPLE_RATE = 8000
NEGATIVE_SCORES = np.arange(100) / 10 - 9
FRONT_END = FrontEnd(SAMPLE_RATE, MfccSettings())


def train_system(spec, rows, classes):
    clip_vectors = [
        extract(
            load(row.path, SAMPLE_RATE), SAMPLE_RATE, spec.feature.name, settings=FRONT_END.mfcc
        )
        for row in rows
    ]
    dataset = ClassifierDataset(
        classes,
        np.arange(len(rows)),
        np.array([classes.index(row.label) for row in rows]),
        np.array([row.group for row in rows]),
        np.array([len(vectors) for vectors in clip_vectors]),
        clip_vectors.__getitem__,
    )
    return System(spec, spec.train_arrays(dataset))


def write_model(path, members, classes, pooling=None):
    """Write a fusion of `members`, which is a detector if `pooling` is set."""
    is_detection, class_count = pooling is not None, len(classes)
    task = "detection" if is_detection else "identification"
    threshold, prior = 0.0 if is_detection else None, [1 / class_count] * class_count
    card = ModelCard("recommended", classes, task, pooling or "mean", prior, threshold, None)
    names = [member.spec.name for member in members]
    fusion = Fusion.from_arrays(names, np.full(len(members), 2.0), np.zeros(class_count))
    negative_scores = NEGATIVE_SCORES if is_detection else np.empty(0)
    save_model(path, FusionArtifact(card, FRONT_END, members, fusion, negative_scores))
    return path


@cache
def build_small_models(directory):
    """Return the paths of three models, and `clips`: their training files by label."""
    feature = FeatureSpec("MSDC13,2,4,2+c0")
    svm = SystemSpec("svm", feature, 8, centred=True, balanced=True)
    models = SimpleNamespace(clips={}, rows={})
    for kind, specs, classes, pooling in (
        ("sounds", [svm, SystemSpec("gmm", FeatureSpec("TD"), 2)], ["other", "breath"], "peak"),
        ("vocals", [SystemSpec("gmm-ubm", feature, 8)], ["instrumental", "vocal"], "mean"),
        ("language", [svm], ["Baikou", "Miatuo", "Seolau", "Toebui"], None),
    ):
        group_count = 1 if kind == "language" else 3
        rows = generate(kind, directory / kind, groups=group_count, clips_per_group=6)
        models.rows[kind] = rows
        for row in rows:
            models.clips.setdefault(row.label, []).append(row.path)
        members = [train_system(spec, rows, classes) for spec in specs]
        setattr(models, kind, write_model(directory / f"{kind}.npz", members, classes, pooling))
    return models


def make_random_detector(*targets, pooling="peak", cutoff_hz=None):
    """Return the artifact of an event detector with random heads, which fire occasionally."""
    feature, rng = FeatureSpec("cepstra", source="frames"), np.random.default_rng(0)
    dimension = open_embedding_model(feature).dimension
    peaks, detectors = PeakScores(np.zeros(1), 1.0), []
    for _ in targets:
        linear, hidden = rng.normal(0, 0.5, dimension), rng.normal(0, 0.1, (dimension, 8))
        linear[79:] = 0
        arrays = (linear, hidden, np.zeros(8), rng.normal(0, 0.1, 8), np.zeros(()))
        head = DetectorHead(*(array.astype(np.float32) for array in arrays))
        detectors.append(Detector(head, 0.0, peaks, peaks, np.zeros(1)))
    prior = [1 / (1 + len(targets))] * (1 + len(targets))
    card = ModelCard("recommended", ["other", *targets], "detection", pooling, prior, 0.0, None)
    return DetectorArtifact(card, EmbeddingSource.from_feature(feature, "", cutoff_hz), detectors)


def concatenate_files(*paths):
    return np.concatenate([load(path, SAMPLE_RATE) for path in paths])


def read_header(path):
    with np.load(path) as archive:
        return json.loads(archive["header"].tobytes())


def copy_with_changes(source, target, modify):
    """Copy a model file after calling `modify(header, arrays)`, and return `target`."""
    with np.load(source) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").tobytes())
    modify(header, arrays)
    np.savez(target, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return target


def copy_with_card(source, target, **fields):
    return copy_with_changes(source, target, lambda header, _: header["card"].update(fields))


def write_custom_feature_model(directory, code):
    """Return the paths of a loudness detector on the 1-D feature in `code`, and of that code."""
    feature_path = directory / "feature.py"
    feature_path.write_text(code)
    spec = SystemSpec("gmm", FeatureSpec("level", source="own", origin=str(feature_path)), 1)
    arrays = {
        "class_weights": np.ones((2, 1)),
        "class_means": np.array([0.0, 1.0]).reshape(2, 1, 1),
        "class_variances": np.ones((2, 1, 1)),
    }
    member = System(spec, arrays, hash_file(feature_path))
    return write_model(directory / "own.npz", [member], ["quiet", "loud"], "peak"), feature_path
