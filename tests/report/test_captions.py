import pytest

from earmark.experiment.selectors import SELECTOR_KEYS
from earmark.experiment.workflow_files import WORKFLOW_DIRECTORY
from earmark.report.captions import render_caption
from earmark.report.figures import draw_figure
from earmark.report.storage import read_report_spec

PREDICTIONS = [("breath", "breath", 1), ("other", "other", 1), ("other", "breath", 2)]


def get_figure_caption(experiment, name):
    results = experiment.load_results()
    specs = {spec["name"]: spec for spec in read_report_spec(experiment.report_path)["figures"]}
    rendered = draw_figure(results, specs[name], {})
    return render_caption(specs[name]["caption"], results, rendered.metric_rows)


def test_captions_of_a_clean_study_mention_no_noise_or_soundtracks(make_experiment):
    experiment = make_experiment("sound-detection", settings={"snr_db": []})
    experiment.add_metric(10, PREDICTIONS)
    tables = experiment.build_tables()
    texts = [f"{table.title} {table.caption}" for table in tables.values()]
    text = " ".join([*texts, get_figure_caption(experiment, "det")]).lower()
    terms = ("noise", "snr", " db", "soundtrack", "mean", "difference")
    assert [term for term in terms if term in text] == []
    assert tables["table1-eer"].title == "EER (%) on clean clips (as in the paper's table 1)"


@pytest.mark.parametrize(
    ("cells", "phrase"),
    [
        ({"condition": "recorded-5dB"}, "recorded noise"),
        ({"condition": "mean-clean-white"}, "over 15, 10 and 5 dB"),
        ({"condition": "soundtrack-best", "sets": "best-mute"}, "mute threshold"),
        ({"condition": "soundtrack-scan", "sets": "recommended"}, "peak score"),
    ],
)
def test_headline_caption_describes_a_condition_once_it_is_shown(make_experiment, cells, phrase):
    experiment = make_experiment("sound-detection")
    experiment.add_metric(10)
    assert phrase not in experiment.build_tables()["headline"].caption
    experiment.add_metric(20, **cells)
    assert phrase in experiment.build_tables()["headline"].caption


def test_figure_caption_describes_only_the_plotted_systems(make_experiment):
    experiment = make_experiment("sound-detection")
    for condition in ("clean", "white-5dB"):
        experiment.add_metric(10, PREDICTIONS, condition=condition)
    caption = get_figure_caption(experiment, "eer-against-snr")
    assert caption == "The paper's GMMs are trained on clean clips."
    assert "lowest SNR" in get_figure_caption(experiment, "det")


def test_event_headline_mentions_soundtracks_only_if_they_were_scanned(make_experiment):
    experiment = make_experiment("event-detection")
    experiment.add_metric(10, sets="recommended")
    table = experiment.build_tables()["headline"]
    assert (table.title, "false alarm" in table.caption) == ("The error on clips", False)
    experiment.add_metric(
        80, sets="recommended", condition="soundtrack-scan", metric="event-recall"
    )
    table = experiment.build_tables()["headline"]
    assert table.title == "Event detection in soundtracks, and the error on clips"


def test_claims_and_table_one_explain_their_different_means(make_experiment):
    experiment = make_experiment("sound-detection", settings={"snr_db": [20, -5]})
    experiment.add_metric(12, condition="mean-clean-white")
    experiment.add_metric(16, condition="mean-white")
    assert "table 1" not in experiment.build_claims_table().caption
    experiment.add_comparison("claim", "holds", condition="mean-white")
    claims, table = experiment.build_claims_table(), experiment.build_tables()["table1-eer"]
    assert claims.rows[0][3] == "white noise, mean"
    assert "In mine, “white noise, mean” is over 20 and -5 dB, without clean" in claims.caption
    assert "“Mean” is over clean audio and 20 and -5 dB" in table.caption
    means = {
        title: cell.value for title, cell in zip(table.header[2:], table.rows[0][2:], strict=True)
    }
    assert means == {"Mean": 12, "Mean in noise": 16}


def test_conditional_parts_of_the_report_specs_have_no_unknown_keys():
    parts = [
        part
        for path in (WORKFLOW_DIRECTORY / "report").glob("*.yaml")
        for report_spec in [read_report_spec(path)]
        for spec in (*report_spec["tables"], *report_spec["figures"])
        for part in (*spec["title"], *spec["caption"])
        if isinstance(part, dict)
    ]
    assert {key for part in parts for key in part} == {"text", "when", "unless"}
    selector_keys = {key for part in parts for key in part.get("when") or part["unless"]}
    assert selector_keys <= {*SELECTOR_KEYS}
