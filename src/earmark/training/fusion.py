"""Selection, fusion and calibration of systems, from their held-out scores."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from earmark.corpus.folds import assign_folds
from earmark.evaluation.intervals import Bootstrap, Estimate
from earmark.features.extractor import FeatureSpec
from earmark.models.fusion import fit_fusion, fuse_scores
from earmark.training.examples import InsufficientDataError

_SELECTION_FOLD_COUNT = 5
_NEGLIGIBLE_CLLR_BITS = 0.01
_DEFAULT_COST = 2.0  # of cepstral or custom features, in the unit of `PretrainedModel.cost`


@dataclass(frozen=True)
class Fusion:
    """A linear map from the scores of systems to calibrated log-likelihoods.

    Attributes:
        members: The names of the systems.
        weights: One for each member.
        bias: One offset for each class.
    """

    members: tuple[str, ...]
    weights: tuple[Annotated[float, Meta(ge=0, le=1e12)], ...]
    bias: tuple[Annotated[float, Meta(ge=-1e12, le=1e12)], ...]

    @classmethod
    def from_arrays(cls, members: Sequence[str], weights: np.ndarray, bias: np.ndarray) -> "Fusion":
        """Create a fusion from (members,) `weights` and a (classes,) `bias`."""
        return cls(tuple(members), tuple(weights.tolist()), tuple(bias.tolist()))

    def compute_log_likelihoods(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        """Fuse each member's (chunks, classes) `scores`. A chunk that none scored is NaN."""
        stacked_scores, is_scored = stack_scores(scores, self.members)
        fused_scores = fuse_scores(stacked_scores, self.weights, self.bias)
        return np.where(is_scored[:, None], fused_scores, np.nan)

    def compute_familiarity(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        """Compute each chunk's maximum fused score without the bias: low for an unseen class."""
        stacked_scores, is_scored = stack_scores(scores, self.members)
        return np.where(is_scored, fuse_scores(stacked_scores, self.weights, 0).max(axis=1), np.nan)


def stack_scores(
    scores: Mapping[str, np.ndarray], members: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return (chunks, members, classes) scores, and a mask of the chunks that any member scored.

    NaN becomes 0, so a member without a score does not affect the fusion.
    """
    stacked_scores = np.stack([scores[name] for name in members], axis=1).astype(np.float64)
    is_missing = np.isnan(stacked_scores)
    return np.where(is_missing, 0.0, stacked_scores), np.asarray(~is_missing.all(axis=(1, 2)))


def estimate_extraction_cost(
    features: Iterable[FeatureSpec], pretrained_costs: Mapping[str, float]
) -> float:
    """Sum the nominal costs of `features`, given those of the pretrained models by feature key.

    The other features count once for each source, since cepstra are computed once.
    """
    costs = {}
    for feature in features:
        if feature.key in pretrained_costs:
            costs[feature.key] = pretrained_costs[feature.key]
        else:
            costs[feature.source] = _DEFAULT_COST
    return math.fsum(costs.values())


def choose_fusion(
    candidates: Sequence[Sequence[str]],
    scores: Mapping[str, np.ndarray],
    labels: np.ndarray,
    groups: np.ndarray,
    cost: Callable[[Sequence[str]], float] = lambda members: 0.0,
) -> Fusion:
    """Fit the cheapest candidate that is not significantly worse than the best on held-out groups.

    Args:
        candidates: Alternative lists of system names.
        scores: The held-out (chunks, classes) scores of each system that could be trained.
        labels: Each chunk's class index.
        groups: Each chunk's group.
        cost: Returns a candidate's cost. Ties go to the lower Cllr, then to the earlier candidate.
    """
    usable_candidates = [
        tuple(members)
        for members in candidates
        if all(name in scores for name in members) and stack_scores(scores, members)[1].any()
    ]
    if not usable_candidates:
        raise InsufficientDataError("corpus too small for every candidate system")
    best_members = usable_candidates[0]
    if len(usable_candidates) > 1:
        folds = _assign_selection_folds(labels, groups)
        bootstrap = Bootstrap(groups)
        cllrs = {
            members: bootstrap.estimate_cllr(
                labels, _cross_validate_fusion(stack_scores(scores, members)[0], labels, folds)
            )
            for members in usable_candidates
        }
        min_cllr = min(cllrs.values(), key=lambda cllr: cllr.value)
        tied_candidates = [
            members
            for members in usable_candidates
            if not _is_significantly_positive(cllrs[members] - min_cllr)
        ]
        best_members = min(
            tied_candidates, key=lambda members: (cost(members), cllrs[members].value)
        )
    stacked_scores, is_scored = stack_scores(scores, best_members)
    weights, bias = fit_fusion(stacked_scores[is_scored], labels[is_scored])
    # A member with zero weight would slow every scan and change no score.
    indices = np.flatnonzero(weights).tolist() or [0]
    return Fusion.from_arrays([best_members[index] for index in indices], weights[indices], bias)


def _assign_selection_folds(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    if min(len(np.unique(groups[labels == label])) for label in np.unique(labels)) < 2:
        return np.zeros(len(labels), int)
    label_names, group_names = labels.astype(str).tolist(), groups.astype(str).tolist()
    return assign_folds(label_names, group_names, _SELECTION_FOLD_COUNT)


def _cross_validate_fusion(
    stacked_scores: np.ndarray, labels: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    held_out_scores = np.empty((len(labels), stacked_scores.shape[2]))
    for fold in np.unique(folds):
        test_mask = folds == fold
        train_mask = test_mask if test_mask.all() else ~test_mask
        weights, bias = fit_fusion(stacked_scores[train_mask], labels[train_mask])
        held_out_scores[test_mask] = fuse_scores(stacked_scores[test_mask], weights, bias)
    return held_out_scores


def _is_significantly_positive(difference: Estimate) -> bool:
    """Test by one standard error: with few groups, a 95% interval accepts far worse systems."""
    return bool(difference.value > max(_NEGLIGIBLE_CLLR_BITS, np.nanstd(difference.draws)))


def choose_unknown_threshold(
    familiarity: np.ndarray, is_unseen: np.ndarray, is_correct: np.ndarray, unseen_fraction: float
) -> float:
    """Return the familiarity below which predicting `unknown` minimizes the error rate, or -inf.

    Rejecting a clip removes an error if its class is unseen, and adds one if it was classified
    correctly. So a weak system rejects few of its correct predictions, and a strong one rejects
    most clips of unseen classes.

    Args:
        familiarity: Each clip's result of `Fusion.compute_familiarity`.
        is_unseen: Whether each clip's class was excluded from training.
        is_correct: Whether each clip was classified correctly.
        unseen_fraction: The expected fraction of clips that are of unseen classes.
    """
    if is_unseen.all() or not is_unseen.any():
        return -np.inf
    gains = np.where(
        is_unseen,
        unseen_fraction / is_unseen.sum(),
        is_correct * (unseen_fraction - 1) / (~is_unseen).sum(),
    )
    values, value_indices = np.unique(familiarity, return_inverse=True)
    total_gains = np.cumsum(np.bincount(value_indices, gains))[:-1]
    if not len(total_gains) or total_gains.max() <= 0:
        return -np.inf
    last_rejected = int(total_gains.argmax())
    return float(values[last_rejected : last_rejected + 2].mean())
