"""An extension takes one file and a line of config, and reruns nothing else."""

import re

from project import CHECKOUT, LANGUAGE, SOUNDS, select_compute_jobs

SYSTEM_KIND_SOURCE = """
import numpy as np

SHAPES = {"centers": "C D"}

def train_arrays(spec, dataset, ubm):
    means = dataset.stack_rows(lambda vectors: vectors.mean(axis=0))
    assert len(set(dataset.clip_indices)) == len(means)  # each clip is one chunk here
    class_rows = map(dataset.get_class_indices, range(len(dataset.classes)))
    return {"centers": np.array([means[rows].mean(axis=0) for rows in class_rows])}

def make_scorer(spec, arrays):
    return lambda vectors: -np.linalg.norm(arrays["centers"] - vectors.mean(axis=0), axis=1)
"""
FEATURE_FAMILY_SOURCE = """
from earmark.features.families import CepstralFeature

EXAMPLES = ("PLAIN",)

class PlainFeature(CepstralFeature):
    def compute_vectors(self, cepstra, audible_mask):
        return cepstra[audible_mask]

def parse_name(name):
    return PlainFeature(name, 13, 13, 1, 25.0) if name == "PLAIN" else None
"""
PRETRAINED_MODEL_SOURCE = """
from pathlib import Path

import numpy as np

from earmark.features.geometry import FrameGeometry
from earmark.features.pretrained import PretrainedModel

class BandEnergyModel(PretrainedModel):
    geometry = FrameGeometry(16_000, 16_000, 16_000)

    def load_resources(self):
        self.weights_path = Path(__file__)

    def get_weights_sha256(self):
        return "0" * 64

    def embed_chunk(self, samples):
        bands = np.array_split(np.abs(np.fft.rfft(samples)), 8)
        return np.log1p([[band.mean() for band in bands]]).astype("f4")

EXTRACTOR = BandEnergyModel
"""


def test_new_system_kind_feature_family_and_pretrained_model_take_one_file_each(project):
    project.append_text("src/earmark/training/systems/nearest_mean.py", SYSTEM_KIND_SOURCE)
    project.append_text("src/earmark/features/families/plain.py", FEATURE_FAMILY_SOURCE)
    project.append_text("src/earmark/features/pretrained/bands.py", PRETRAINED_MODEL_SOURCE)
    line = "  nearest: {system: nearest-mean, feature: [PLAIN, bands]}"
    protocol_path = "workflow/protocols/sound-detection.yaml"
    project.replace_text(protocol_path, "systems:\n", f"systems:\n{line}\n")
    project.write_config(SOUNDS | {"only": ["paper", "nearest"], "pretrained": "bands"}, LANGUAGE)

    jobs = select_compute_jobs(project.update_metrics())

    assert "sounds/train_system/nearest-mean_bands_paper" in jobs
    assert all("PLAIN" in job or "bands" in job for job in jobs)
    rows = project.select_rows(
        "metrics.csv", system="nearest-mean", condition="clean", metric="eer"
    )
    errors = {row["feature"]: float(row["value"]) for row in rows}
    assert errors.keys() == {"PLAIN", "bands"}
    assert max(errors.values()) < 50


def test_every_fingerprint_includes_blas_thread_settings(project):
    project.append_text("src/earmark/process.py", "\nCHANGED = True\n")
    assert "language/assign_folds" in project.run_workflow("results/tiny/work/language/folds.npz")


def test_documented_custom_rule_reads_per_clip_scores(project):
    page = (CHECKOUT / "docs" / "own-rule.md").read_text(encoding="utf-8")
    project.append_text("mine.smk", re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])

    jobs = project.run_workflow("results/tiny/mistakes/sounds.csv", "--snakefile", "mine.smk")

    assert select_compute_jobs(jobs) == set()
    scores = project.select_rows("scores/sounds.csv", condition="clean")
    misclassified = [row for row in scores if row["predicted"] != row["label"]]
    assert misclassified
    assert project.select_rows("mistakes/sounds.csv") == misclassified
