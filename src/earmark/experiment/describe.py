"""Serializable descriptions of an experiment, for the evaluation and report stages."""

from earmark.experiment.config import CorpusSpec
from earmark.experiment.experiment import Experiment, is_synthetic_corpus
from earmark.experiment.results.plan import (
    EvaluationPlan,
    ExperimentInfo,
    SystemDescription,
    SystemSet,
)
from earmark.features.cepstral import parse_feature
from earmark.features.embedding import get_frame_geometry
from earmark.features.normalization import ConfoundNormalization


def build_evaluation_plan(experiment: Experiment) -> EvaluationPlan:
    """Return what the evaluation stages need to know about `experiment`."""
    return EvaluationPlan(
        experiment=experiment.name,
        task=experiment.task,
        metric=experiment.protocol.metric,
        split=experiment.summary.split,
        conditions=experiment.test_conditions,
        systems={
            name: SystemDescription.from_spec(spec) for name, spec in experiment.systems.items()
        },
        system_sets={
            name: SystemSet(experiment.get_scoring_mode(name), [spec.name for spec in specs])
            for name, specs in experiment.system_sets.items()
        },
        selections=experiment.selections,
        alpha_members=experiment.alpha_members,
        fusions=experiment.fusions,
        detectors=experiment.detectors,
        detector_names=list(experiment.detectors),
        frame_geometries={
            name: get_frame_geometry(experiment.get_detector_feature(name))
            for name in experiment.detectors
        },
        labeled_time_only=experiment.settings.labeled_time_only,
        open_set_fusions=experiment.headline_fusions if experiment.has_open_set_evaluation else [],
        unseen_fraction=experiment.settings.unseen_share,
        subsets=experiment.settings.subsets,
        baseline=experiment.protocol.baseline,
        claims=experiment.protocol.claims,
        ablation=experiment.protocol.ablation,
    )


def build_experiment_info(experiment: Experiment) -> ExperimentInfo:
    """Return what the tables, figures and report page need to know about `experiment`."""
    settings, summary = experiment.settings, experiment.summary
    cepstral_features = [
        parse_feature(experiment.features[key].name) for key in experiment.coefficient_counts
    ]
    normalization = ConfoundNormalization()
    if "recommended" in experiment.exportable_names:
        normalization = experiment.get_confound_normalization("recommended")
    paper_figures = settings.paper_figures
    if paper_figures is None:
        paper_figures = isinstance(settings.manifest, CorpusSpec)
    return ExperimentInfo(
        name=experiment.name,
        metric=experiment.protocol.metric,
        split=summary.split,
        classes=summary.classes,
        is_cross_validated=summary.cross_validated,
        is_synthetic=experiment.is_synthetic,
        has_synthetic_noise=is_synthetic_corpus(settings.noise),
        has_composed_soundtracks=bool(experiment.composition_methods),
        conditions=experiment.test_conditions,
        notes=settings.notes,
        variables=experiment.variables,
        excluded_row_counts={
            role: len(role_summary.skipped_rows) for role, role_summary in summary.roles.items()
        },
        duplicate_pair_count=len(summary.duplicate_pairs),
        normalization=normalization,
        paper_figures=paper_figures,
        spans_ms={
            feature.name: feature.get_span_ms(settings.mfcc) for feature in cepstral_features
        },
        dimensions={feature.name: feature.dimension for feature in cepstral_features},
    )
