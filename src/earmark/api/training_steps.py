"""The main steps of training, for progress reports."""

from collections.abc import Callable

StepCallback = Callable[[str], None]
"""Called with the description of each main step of training as it starts."""

_RULES_BY_STEP = {
    "checking the manifest and its audio": ("validate_manifest",),
    "loading the pretrained model": ("fetch_weights",),
    "computing features": ("decode_audio", "compute_mfcc", "compute_features", "extract_features"),
    "embedding the recordings": ("embed_frames",),
    "mixing training examples": ("mix_examples",),
    "embedding the verdicts": ("embed_verdicts",),
    "training on the folds": (
        "train_ubm",
        "train_system",
        "cross_validate_system",
        "train_detector",
    ),
    "scoring held-out audio": ("score_system", "score_detector"),
    "computing the metrics": ("evaluate_run",),
    "training the final model": ("refit_classifier", "refit_detector"),
}
_STEPS_BY_RULE = {rule: step for step, rules in _RULES_BY_STEP.items() for rule in rules}


def get_step(rule: str) -> str | None:
    """Return the description of the main step that the workflow's `rule` belongs to, if any."""
    return _STEPS_BY_RULE.get(rule)
