"""Metadata baselines: classification of clips by sample rate, codec, duration and level only."""

from collections.abc import Iterator, Sequence

import numpy as np

from earmark.corpus.clip import Clip
from earmark.corpus.targets import UNKNOWN, get_target_presence
from earmark.experiment.results.collector import ResultCollector
from earmark.experiment.results.result import ResultKey, SystemResult

METADATA_BASELINE_SYSTEM = "shortcut"
# The minimum leaf size, as a fraction of the smallest class, stops a tree from memorizing groups.
_MIN_LEAF_FRACTION = 0.25
_MIN_PROBABILITY = 1e-3


def iter_metadata_baselines(collector: ResultCollector) -> Iterator[SystemResult]:
    """Yield the result of a decision tree on all properties, and on each, in the usual folds."""
    plan, folds, clips = collector.plan, collector.folds, collector.clips
    task, test_mask = plan.task, collector.test_mask
    features_by_property = _get_metadata_features(clips)
    for target in task.targets or [None]:
        labels, class_count, evaluation_set = folds.labels, len(task.classes), collector.test_clips
        is_labeled = np.full(len(clips), True)
        if target and len(task.targets) > 1:
            labels, class_count = np.array(get_target_presence(clips, target, task.targets)), 2
            is_labeled = labels != UNKNOWN
            evaluation_set = evaluation_set.replace_labels(labels[test_mask])
            evaluation_set = evaluation_set.select_clips(is_labeled[test_mask])
        splits = [(train_mask & is_labeled, score_mask) for train_mask, score_mask in folds.outer]
        if any(len(set(labels[train_mask])) < 2 for train_mask, _ in splits):
            continue
        condition = f"{task.get_target_prefix(target or '')}clean"
        for property_name, features in features_by_property.items():
            scores = np.zeros((len(clips), class_count))
            for train_mask, score_mask in splits:
                scores[score_mask] = _score_with_tree(
                    features[train_mask],
                    labels[train_mask],
                    features[score_mask],
                    class_count,
                    plan.metric,
                )
            system = METADATA_BASELINE_SYSTEM
            yield SystemResult(
                ResultKey(system, "cues-alone", property_name, None, condition, plan.split, "none"),
                f"{system}_{property_name}",
                (system,),
                evaluation_set,
                scores[test_mask & is_labeled],
                target=target,
            )


def _get_metadata_features(clips: Sequence[Clip]) -> dict[str, np.ndarray]:
    """Return a (clips, features) array for each value of the `feature` column."""
    codecs = np.array([clip.properties.codec for clip in clips])
    features = {
        "rate": np.array(
            [(clip.properties.sample_rate, clip.properties.bandwidth_hz) for clip in clips]
        ),
        "codec": codecs[:, None] == np.unique(codecs),
        "length": np.array([[round(clip.seconds, 2)] for clip in clips]),
        "level": np.array([[clip.properties.level_dbfs] for clip in clips]),
    }
    return {"all": np.hstack([*features.values()]), **features}


def _score_with_tree(
    train_features: np.ndarray,
    train_labels: np.ndarray,
    test_features: np.ndarray,
    class_count: int,
    metric: str,
) -> np.ndarray:
    """Fit a decision tree, and return its log-probabilities, (test clips, classes)."""
    from sklearn.tree import DecisionTreeClassifier

    classes, class_sizes = np.unique(train_labels, return_counts=True)
    tree = DecisionTreeClassifier(
        min_samples_leaf=max(1, int(_MIN_LEAF_FRACTION * class_sizes.min())),
        # An EER pools the folds' scores, so they must not depend on each fold's class priors.
        class_weight="balanced" if metric == "eer" else None,
        random_state=0,
    )
    probabilities = np.zeros((len(test_features), class_count))
    probabilities[:, classes] = tree.fit(train_features, train_labels).predict_proba(test_features)
    return np.log(np.maximum(probabilities.round(6), _MIN_PROBABILITY))
