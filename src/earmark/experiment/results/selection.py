"""Selection of the best system of a sweep: on test data, as in the papers, and on held-out data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from earmark.evaluation.metrics import eer
from earmark.experiment.results.collector import ResultCollector, format_choices
from earmark.experiment.results.plan import EvaluationPlan
from earmark.experiment.results.result import SystemResult
from earmark.files import derive_seed

_SOUNDTRACK_FOLD_COUNT = 3


def iter_selected_results(
    collector: ResultCollector, results: Sequence[SystemResult]
) -> Iterator[SystemResult]:
    """Yield the best of `results` for each of the plan's selections, tuned both ways."""
    for name, selection in collector.plan.selections.items():
        candidate_groups = defaultdict(list)
        for result in results:
            is_soundtrack = result.evaluation_set is collector.soundtracks
            is_eligible = is_soundtrack or result.key.condition == "clean"
            if selection.among in result.set_names and is_eligible:
                record = result.key.to_record()
                candidate_groups[tuple(record[column] for column in selection.per)].append(result)
        for candidates in candidate_groups.values():
            yield from _select_best(collector, name, selection.per, candidates)


def _select_best(
    collector: ResultCollector,
    name: str,
    fixed_columns: Sequence[str],
    candidates: Sequence[SystemResult],
) -> Iterator[SystemResult]:
    """Yield the best of `candidates`, which agree in `fixed_columns`, for each tuning method."""
    evaluation_set, folds = candidates[0].evaluation_set, collector.folds
    is_soundtrack = evaluation_set is collector.soundtracks
    if is_soundtrack:
        key = candidates[0].key._replace(condition="soundtrack-best")
    elif "feature" in fixed_columns:
        key = candidates[0].key._replace(mixtures=None)
    else:
        key = candidates[0].key._replace(feature=name)
    test_results = [candidate for candidate in candidates if not candidate.is_missing]

    partitions = evaluation_set.partitions
    held_out_tuning, held_out_results = "other-folds", test_results
    if is_soundtrack and not folds.cross_validated:
        # There are no dev soundtracks, so the selection is cross-validated over the test ones.
        partitions = np.array(
            [derive_seed(clip.group) % _SOUNDTRACK_FOLD_COUNT for clip in evaluation_set.clips]
        )
    elif not folds.cross_validated:
        held_out_tuning = "dev"
        held_out_results = [
            collector.load_scheme_result(
                result.key, result.name, result.set_names, "inner", folds.inner
            )
            for result in test_results
        ]

    for tuned_on, tuning_results in (("test", test_results), (held_out_tuning, held_out_results)):
        key = key._replace(tuned_on=tuned_on)
        if all(result.is_missing for result in tuning_results):
            failure_reason = (tuning_results or candidates)[0].note
            yield collector.make_missing_result(key, name, evaluation_set, failure_reason)
            continue
        scores, best_results = np.empty_like(test_results[0].scores), []
        for partition in np.unique(partitions):
            test_mask = partitions == partition
            tuning_rows = ~test_mask if tuned_on == "other-folds" else slice(None)
            errors = [
                _compute_error(result, tuning_rows, collector.plan) for result in tuning_results
            ]
            best_result = test_results[int(np.argmin(errors))]
            best_results.append(best_result)
            scores[test_mask] = best_result.scores[test_mask]
        choices = [_format_choice(result, key.condition, fixed_columns) for result in best_results]
        yield replace(
            best_results[0],
            key=key,
            name=name,
            set_names=(name,),
            scores=scores,
            note=format_choices(choices),
        )


def _compute_error(result: SystemResult, rows: np.ndarray | slice, plan: EvaluationPlan) -> float:
    """Return the EER or the number of misclassified clips on `rows`, or infinity if missing."""
    if result.is_missing:
        return np.inf
    predictions, labels = result.make_predictions(plan.task), result.evaluation_set.labels[rows]
    if plan.metric == "eer" and predictions.detection_scores is not None:
        return eer(labels, predictions.detection_scores[rows]) if len(set(labels)) == 2 else 0.0
    return float(np.sum(predictions.predicted[rows] != labels))


def _format_choice(result: SystemResult, condition: str, fixed_columns: Sequence[str]) -> str:
    """Return the value of the swept setting: a mute threshold, a mixture count or a feature."""
    if result.key.condition != condition:
        return result.key.condition.removeprefix("soundtrack-").replace("mute", "mute ")
    return f"{result.key.mixtures} mixtures" if "feature" in fixed_columns else result.key.feature
