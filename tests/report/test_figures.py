import warnings
from statistics import NormalDist

import numpy as np
import pytest
from matplotlib.text import Text
from sklearn.metrics import roc_curve

from earmark.report.display_names import COMPOSED_SOUNDTRACKS_CAVEAT, SYNTHETIC_DATA_CAVEAT
from earmark.report.figures import draw_figure
from earmark.report.storage import read_report_spec
from earmark.stages import draw_figures as stage


def draw_figures(experiment, costs=None):
    results, specs = experiment.load_results(), read_report_spec(experiment.report_path)["figures"]
    figures = {spec["name"]: draw_figure(results, spec, costs or {}) for spec in specs}
    return {name: figure for name, figure in figures.items() if figure}


def get_figure_text(rendered):
    texts = [text.get_text() for text in rendered.figure.findobj(Text)]
    return " ".join(" ".join(texts).split())


def make_detections(clip_count):
    rng = np.random.default_rng(0)
    labels = np.arange(clip_count) % 2
    scores = rng.normal(2 * labels - 1)
    classes = np.array(["other", "breath"])
    predictions = zip(classes[labels], classes[(scores > 0) * 1], abs(scores), strict=True)
    return labels, scores, list(predictions)


@pytest.mark.parametrize("clip_count", [40, 4000])
def test_roc_matches_scikit_learn_with_and_without_subsampling(make_experiment, clip_count):
    experiment = make_experiment("sound-detection", has_composed_soundtracks=True)
    labels, scores, predictions = make_detections(clip_count)
    selection_cells = {"sets": "best-mute", "condition": "soundtrack-best", "tuned_on": "test"}
    experiment.add_metric(15, predictions, **selection_cells)
    experiment.add_metric(0.912, metric="auc", **selection_cells)
    rendered = draw_figures(experiment)["figure3-roc"]
    x, y = rendered.figure.axes[0].lines[0].get_data()
    false_alarm_rates, hit_rates, _ = roc_curve(labels, scores)
    assert len(x) <= 1501
    assert np.trapezoid(y, x) / 1e4 == pytest.approx(
        np.trapezoid(hit_rates, false_alarm_rates), abs=1e-4
    )
    assert all(text in get_figure_text(rendered) for text in ("TD, AUC 0.912", "tuned on test"))
    assert rendered.notes == [COMPOSED_SOUNDTRACKS_CAVEAT]


def test_figures_note_synthetic_data_and_empty_figures_are_skipped(make_experiment):
    experiment = make_experiment("sound-detection", is_synthetic=True)
    for error, condition in ((30, "white-5dB"), (10, "clean"), (20, "white-15dB")):
        experiment.add_metric(error, make_detections(20)[2], condition=condition)
    figures = draw_figures(experiment, {"gmm_TD_8": 3.0})
    assert "Synthetic data" in figures.pop("figure2-normalisation").notes[0]
    assert set(figures) == {"headline", "error-against-cost", "eer-against-snr", "det"}
    assert all(
        SYNTHETIC_DATA_CAVEAT in figure.notes
        and SYNTHETIC_DATA_CAVEAT not in get_figure_text(figure)
        for figure in figures.values()
    )

    (panel,) = figures["eer-against-snr"].figure.axes
    assert [tick.get_text() for tick in panel.get_xticklabels()] == ["clean", "15", "5"]
    assert [list(line.get_ydata()) for line in panel.lines] == [[10, 20, 30], [3.75, 3.47, 7.98]]
    assert figures["error-against-cost"].figure.axes[0].lines[0].get_xydata().tolist() == [[3, 10]]


def test_system_color_is_the_same_in_every_figure(make_experiment):
    experiment, predictions = make_experiment("sound-detection"), make_detections(20)[2]
    for condition in ("clean", "white-5dB"):
        for system in ({"feature": "TD"}, {"feature": "NTD"}, {"sets": "recommended"}):
            experiment.add_metric(10, predictions, condition=condition, **system)
    selection_cells = {"sets": "best-mute", "condition": "soundtrack-best", "tuned_on": "test"}
    experiment.add_metric(9, predictions, feature="NTD", **selection_cells)
    figures = draw_figures(experiment, {"gmm_NTD_8": 3.0, "recommended": 4.0})

    def get_colors(name):
        return list(dict.fromkeys(line.get_color() for line in figures[name].figure.axes[0].lines))

    td, ntd, recommended = get_colors("eer-against-snr")
    assert get_colors("headline") == get_colors("det")[:3] == [td, ntd, recommended]
    assert (get_colors("error-against-cost"), get_colors("figure3-roc")) == (
        [ntd, recommended],
        [ntd],
    )


def test_normalization_figure_shows_that_cms_changes_only_order_zero(make_experiment):
    experiment = make_experiment("sound-detection")
    experiment.add_metric(None, note="corpus too small")
    ((figure, *_),) = draw_figures(experiment).values()
    raw, cms, cmvn = (
        np.array([line.get_ydata() for line in panel.lines]) for panel in figure.axes[3:]
    )
    assert cms[:, 1:] == pytest.approx(raw[:, 1:])
    assert cms[:, 0] == pytest.approx(0, abs=1e-9)
    assert abs(cmvn).argmax(axis=0)[1:].tolist() != abs(cms).argmax(axis=0)[1:].tolist()


def test_sweep_figure_notes_the_reason_for_a_missing_point(make_experiment):
    experiment = make_experiment("language-id")
    for mixtures, error in ((8, 30), (16, 20), (32, None)):
        experiment.add_metric(error, sets="sweep", mixtures=mixtures, note="corpus too small: 320")
    assert "Missing points: corpus too small." in draw_figures(experiment)["figure3-mixtures"].notes


def test_draw_figures_is_reproducible_and_emits_no_warning_for_edge_case_labels(
    make_experiment, edge_case_labels, tmp_path
):
    experiment = make_experiment("language-id", edge_case_labels)
    experiment.add_metric(10, [(label, label, 1) for label in edge_case_labels], sets="recommended")
    figure = draw_figures(experiment)["recommended-confusion"].figure
    assert [tick.get_text() for tick in figure.axes[0].get_yticklabels()] == edge_case_labels

    costs = tmp_path / "costs.csv"
    costs.write_text("name,cpu_seconds_per_hour\n")
    runs = []
    for output_directory in (tmp_path / "first", tmp_path / "second"):
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            stage.run(output=output_directory, costs=costs, **experiment.get_stage_arguments())
        runs.append({file.name: file.read_bytes() for file in output_directory.iterdir()})
    assert runs[0] == runs[1]
    assert b"This study's cells show clip counts" in runs[0]["recommended-confusion.txt"]
    assert rb"\label{fig:mine:recommended-confusion}" in runs[0]["recommended-confusion.tex"]
    pdf = runs[0]["recommended-confusion.pdf"]
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"CreationDate" not in pdf


def make_detections_with_eer(error_count, class_size):
    """Return predictions with distinct scores, whose EER is `error_count / class_size`."""
    predictions = []
    for label, other_label in (("other", "breath"), ("breath", "other")):
        for index in range(class_size):
            predictions.append((label, other_label if index < error_count else label, 1 + index))
    return predictions


def draw_det(experiment):
    specs = read_report_spec(experiment.report_path)["figures"]
    (spec,) = (spec for spec in specs if spec["name"] == "det")
    return draw_figure(experiment.load_results(), spec, {})


def get_diagonal_crossing_percent(line):
    x, y = line.get_data()
    return 100 * NormalDist().cdf(np.interp(0, x - y, x))


@pytest.mark.parametrize(
    ("error_count", "class_size"), [(12, 20), (14, 20), (19, 20), (1, 200), (1, 2000), (4, 20)]
)
def test_det_axes_include_the_eer_of_every_curve(make_experiment, error_count, class_size):
    experiment, expected_eer = make_experiment("sound-detection"), 100 * error_count / class_size
    experiment.add_metric(expected_eer, make_detections_with_eer(error_count, class_size))
    rendered = draw_det(experiment)
    (panel,) = rendered.figure.axes
    low, high = (100 * NormalDist().cdf(limit) for limit in panel.get_xlim())
    assert get_diagonal_crossing_percent(panel.lines[0]) == pytest.approx(expected_eer, rel=0.01)
    assert low < 0.99 * expected_eer < 1.01 * expected_eer < high
    assert (panel.get_ylim(), rendered.notes) == (panel.get_xlim(), [])


def test_det_curve_with_tied_scores_meets_the_diagonal_at_its_eer(make_experiment):
    experiment = make_experiment("sound-detection")
    predictions = [("breath", "breath", 1)] * 5 + [("breath", "", 0)] * 5 + [("other", "", 0)] * 10
    experiment.add_metric(33, predictions)
    line = draw_det(experiment).figure.axes[0].lines[0]
    assert get_diagonal_crossing_percent(line) == pytest.approx(100 / 3)


def test_det_names_and_marks_the_curves_that_it_cannot_draw(make_experiment):
    experiment = make_experiment("sound-detection")
    experiment.add_metric(0, make_detections_with_eer(0, 10))
    experiment.add_metric(100, make_detections_with_eer(10, 10), feature="NTD")
    experiment.add_metric(None, feature="CMS.TD", note="corpus too small: 80")
    rendered = draw_det(experiment)
    assert rendered.notes == [
        "Clean: CMS.TD has no curve (corpus too small).",
        "Clean: off the scale, and marked in the corner: TD (EER 0%), NTD (EER 100%).",
    ]
    (panel,) = rendered.figure.axes
    markers = [line.get_xydata().tolist() for line in panel.lines if line.get_marker() == "o"]
    assert markers == [[[limit, limit]] for limit in panel.get_xlim()]


def test_event_curves_beyond_the_default_limit_or_of_one_point_are_visible(make_experiment):
    experiment = make_experiment("event-detection")
    for name, points in (("recommended", [(0, 100)]), ("pieces", [(60, 10), (90, 20)])):
        experiment.add_metric(5, name=name, sets=name)
        experiment.curves += [{"curve": "events", "name": name, "x": x, "y": y} for x, y in points]
    (panel,) = draw_figures(experiment)["events-against-false-alarms"].figure.axes
    assert panel.get_xlim() == (0, 75)
    assert [line.get_marker() for line in panel.lines] == ["*", ""]


def test_event_curves_have_one_panel_for_each_target(make_experiment):
    experiment, recalls = make_experiment("event-detection"), {"a": 10, "b:c": 20, "d": 30, "e": 40}
    for target, recall in recalls.items():
        experiment.add_metric(5, sets="recommended", condition=f"{target}:soundtrack-scan")
        curve = {"curve": "events", "name": f"{target}:recommended", "y": recall}
        experiment.curves += [curve | {"x": 0}, curve | {"x": 9}]
    panels = draw_figures(experiment)["events-against-false-alarms"].figure.axes
    assert {panel.get_title(): panel.lines[0].get_xydata()[0, 1] for panel in panels} == recalls
