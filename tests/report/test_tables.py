import csv
import io
import re

import pytest

from earmark.experiment.workflow_files import WORKFLOW_DIRECTORY
from earmark.report.display_names import COMPOSED_SOUNDTRACKS_CAVEAT, SYNTHETIC_DATA_CAVEAT
from earmark.report.formats import TABLE_FORMATTERS, format_csv_table, format_markdown_table
from earmark.report.storage import read_report_spec
from earmark.stages import write_tables as stage

MFCC, MSDC = "MFCC19,19", "MSDC19,1,2,2"


def to_records(table):
    return list(csv.DictReader(io.StringIO(format_csv_table(table))))


def test_table_one_follows_config_order_and_includes_published_values(make_experiment):
    experiment = make_experiment("sound-detection", settings={"paper_figures": "yes"})
    for feature, error in (("NTD", 20), ("TD", 10)):
        for offset, condition in enumerate(["white-5dB", "clean", "white-15dB"]):
            experiment.add_metric(error + offset, feature=feature, condition=condition)
    table = experiment.build_tables()["table1-eer"]
    assert table.header == ["Feature", "Mixtures", "Clean", "15 dB", "5 dB"]
    td, ntd = to_records(table)
    assert (td["Feature"], td["Clean"], td["Clean: paper"]) == ("TD", "11.0", "3.75")
    assert [ntd[f"5 dB{part}"] for part in ("", ": low", ": high", ": paper")] == [
        *("20.0", "19.0", "22.0", "4.91")
    ]
    assert "| 20.0 [19.0, 22.0] (paper: 4.91) |" in format_markdown_table(table)


def test_unpublished_feature_gets_a_row_with_its_paired_difference(make_experiment):
    experiment = make_experiment("language-id", paper_figures=True)
    experiment.add_metric(30, feature=MFCC)
    experiment.add_metric(25, feature="mine")
    experiment.add_metric(-5, feature="mine", metric="aer-difference")
    tables = experiment.build_tables()
    baseline, custom = to_records(tables["table4-features"])
    assert (baseline["Span (ms)"], baseline["Dimension"]) == ("60", "38")
    assert (custom["Feature"], custom["AER (%): paper"]) == ("mine", "")
    for name in ("table4-features", "headline", "all-systems"):
        assert to_records(tables[name])[1]["Difference (points)"] == "-5.0"


@pytest.mark.parametrize(
    ("manifest", "is_shown"), [("clips.csv", False), ({"public": "vocals"}, True)]
)
def test_published_values_are_shown_by_default_only_for_a_public_corpus(
    make_experiment, manifest, is_shown
):
    experiment = make_experiment("language-id", settings={"manifest": manifest})
    experiment.add_metric(30, feature=MFCC)
    experiment.add_metric(20, feature=MFCC, sets="paper-svm", system="svm")
    text = "".join(map(format_markdown_table, experiment.build_tables().values()))
    assert {value in text for value in ("17.30", "10.43", "12.72", "465")} == {is_shown}


def test_mean_over_seeds_is_marked_when_other_values_have_one_seed(make_experiment):
    experiment = make_experiment("sound-detection")
    experiment.add_metric(10, seeds=5)
    experiment.add_metric(4, sets="recommended", seeds=1)
    tables = experiment.build_tables()
    headline, table1 = (format_markdown_table(tables[name]) for name in ("headline", "table1-eer"))
    assert all(text in headline for text in ("10.0† [", "4.0 [", "marked † are means over 5 seeds"))
    assert ("†" in table1, "Values are means over 5 seeds" in table1) == (False, True)


def test_missing_value_cell_shows_the_reason(make_experiment):
    experiment = make_experiment("vocal-detection", ["instrumental", "vocal"])
    experiment.add_metric(7, feature="MFCC23,23", sets="sweep")
    experiment.add_metric(
        None, feature="MFCC23,23", sets="sweep", mixtures=64, note="corpus too small: 640"
    )
    table = experiment.build_tables()["mixtures"]
    assert "| 64 | corpus too small |" in format_markdown_table(table)
    assert "Corpus too small: 640." in format_markdown_table(table)
    assert to_records(table)[1]["AER (%)"] == ""
    assert to_records(table)[1]["AER (%): note"] == "corpus too small: 640"


@pytest.mark.parametrize(
    ("held_out_tuning", "expected_suffix"),
    [("other-folds", "selected on the other folds"), ("dev", "selected on dev")],
)
def test_published_tuned_value_is_attached_only_to_the_row_tuned_on_test(
    make_experiment, held_out_tuning, expected_suffix
):
    experiment = make_experiment(
        "language-id", is_cross_validated=held_out_tuning != "dev", paper_figures=True
    )
    for error, tuned_on in ((12, held_out_tuning), (9, "test")):
        experiment.add_metric(
            error, feature=MSDC, sets="alpha", tuned_on=tuned_on, note="alpha 0.5"
        )
    tuned, held_out = to_records(experiment.build_tables()["table6-supervectors"])
    assert tuned["System"].endswith("tuned on test")
    assert (tuned["AER (%)"], tuned["AER (%): paper"]) == ("9.0", "8.39")
    assert held_out["System"].endswith(expected_suffix)
    assert (held_out["AER (%): paper"], held_out["AER (%): note"]) == ("", "alpha 0.5")


def test_headline_uses_the_held_out_selection_for_soundtracks(make_experiment):
    experiment = make_experiment("sound-detection", has_composed_soundtracks=True)
    experiment.add_metric(10)
    for error, tuned_on in ((20, "test"), (30, "other-folds")):
        experiment.add_metric(
            error, sets="best-mute", condition="soundtrack-best", tuned_on=tuned_on
        )
    tables = experiment.build_tables()
    assert [row["Composed soundtracks"] for row in to_records(tables["headline"])] == ["30.0"]
    for name in ("headline", "table2-soundtracks"):
        assert all(
            COMPOSED_SOUNDTRACKS_CAVEAT in format_table(tables[name])
            for format_table in TABLE_FORMATTERS.values()
        )
    assert tables["table1-eer"].caveats == []


def test_subsets_have_separate_rows_without_published_values(make_experiment):
    experiment = make_experiment("sound-detection", paper_figures=True)
    experiment.add_metric(10)
    experiment.add_metric(15, condition="a:b:clean")
    tables = experiment.build_tables()
    (row,) = to_records(tables["subsets"])
    assert (row["Subset"], row["Clean"]) == ("a:b", "15.0")
    assert "Clean: paper" not in row
    assert [row["Clean"] for row in to_records(tables["headline"])] == ["10.0"]


def test_confusion_table_counts_the_held_out_selection_and_undecided_clips(make_experiment):
    experiment = make_experiment("vocal-detection", ["instrumental", "vocal"], paper_figures=True)
    selection_cells = {"sets": "best-mixtures", "name": "best-mixtures", "mixtures": ""}
    correct = [("vocal", "vocal", 1), ("instrumental", "instrumental", 1)]
    experiment.add_metric(0, correct, tuned_on="test", **selection_cells)
    incorrect = [("vocal", "instrumental", 1), ("vocal", "", 0), ("vocal", "vocal", 1)]
    experiment.add_metric(40, correct + incorrect, tuned_on="other-folds", **selection_cells)
    experiment.add_metric(50, tuned_on="other-folds", metric="recall:vocal", **selection_cells)
    tables = experiment.build_tables()
    vocal = to_records(tables["table3-confusion"])[1]
    titles = ["Predicted instrumental", "Predicted vocal", "no decision"]
    assert [vocal[f"{title}: count"] for title in titles] == ["1", "2", "1"]
    assert [vocal[title] for title in titles] == ["25.0", "50.0", "25.0"]
    assert (vocal["Predicted vocal: paper"], vocal["Recall (%)"]) == ("100", "50.0")
    assert "table3-confusion-paper" not in tables


def test_members_table_lists_the_selection_of_each_fold(make_experiment):
    experiment = make_experiment("sound-detection")
    experiment.add_metric(10)
    experiment.add_metric(9, feature="NTD")
    experiment.add_metric(5, sets="recommended", note="gmm_TD_8; gmm_TD_8 + gmm_NTD_8")
    assert experiment.build_tables()["recommended-choices"].rows == [
        ["Recommended", "fold1", "GMM on TD (8 mixtures)"],
        ["Recommended", "fold2", "GMM on TD (8 mixtures) + GMM on NTD (8 mixtures)"],
    ]


def test_ablation_and_claims_tables_show_verdicts(make_experiment):
    experiment = make_experiment("sound-detection", is_synthetic=True)
    for verdict, difference in (("holds", -2), ("does not hold", 2), ("undecided", 0)):
        experiment.add_comparison("ablation", verdict, difference)
    experiment.add_comparison("ablation", "undecided", None)
    experiment.add_comparison("claim", "does not hold", 3)
    verdicts = [row["Verdict"] for row in to_records(experiment.build_tables()["ablation"])]
    assert verdicts == ["helps", "hurts", "no clear effect", "not measured"]
    (claim,) = to_records(experiment.build_claims_table())
    assert (claim["Verdict"], claim["Difference (points)"]) == ("does not hold", "3.0")
    assert claim["data"] == SYNTHETIC_DATA_CAVEAT


def test_corpus_table_counts_manifest_splits_and_excluded_rows(make_experiment):
    experiment = make_experiment(
        "sound-detection", is_cross_validated=False, excluded_row_counts={"clips": 1}
    )
    experiment.inventory[0]["fold"], experiment.inventory[1]["fold"] = "train", "test"
    experiment.inventory.append({"path": "bad.wav", "problem": "excluded: not audio"})
    table = experiment.build_tables()["corpus"]
    total = to_records(table)[-1]
    assert [total[key] for key in ("Clips", "Minutes", "In train", "In test")] == [
        *("2", "1.0", "1", "1")
    ]
    assert "Excluded rows: 1 of the clips" in table.caption


def test_write_tables_skips_empty_tables_and_marks_synthetic_data(make_experiment, tmp_path):
    experiment = make_experiment(
        "sound-detection",
        settings={"notes": ["A proxy."], "paper_figures": True},
        is_synthetic=True,
    )
    experiment.add_metric(5, sets="recommended", note="svm")
    output_directory = tmp_path / "tables"
    output_directory.mkdir()
    (output_directory / "stale.csv").touch()
    stage.run(output=output_directory, **experiment.get_stage_arguments())
    names = ["all-systems", "corpus", "corpus-paper", "headline", "recommended-choices"]
    assert {file.name for file in output_directory.iterdir()} == {
        f"{name}.{extension}" for name in names for extension in TABLE_FORMATTERS
    }
    assert all(
        "synthetic data" in path.read_text("utf-8").lower() for path in output_directory.iterdir()
    )
    for name in names:
        assert rf"\label{{tab:mine:{name}}}" in (output_directory / f"{name}.tex").read_text(
            "utf-8"
        )
    assert "A proxy." in (output_directory / "headline.md").read_text("utf-8")


def test_published_values_match_the_papers_means_and_reductions():
    def get_table_spec(report, name):
        return next(
            table
            for table in read_report_spec(WORKFLOW_DIRECTORY / "report" / report)["tables"]
            if table["name"] == name
        )

    td, *_, ntd, reduction = (
        entry["values"]
        for entry in get_table_spec("sound-detection.yaml", "table1-eer")["published"]
    )
    means = [sum(list(errors.values())[:4]) / 4 for errors in (td, ntd)]
    assert means == pytest.approx([td["mean-clean-white"], ntd["mean-clean-white"]], abs=0.006)
    assert 100 * (1 - means[1] / means[0]) == pytest.approx(reduction["NTD"], abs=0.05)

    *by_threshold, min_errors, reductions = (
        entry["values"]
        for entry in get_table_spec("sound-detection.yaml", "table2-soundtracks")["published"]
    )
    assert min_errors == {
        feature: min(errors[feature] for errors in by_threshold) for feature in min_errors
    }
    expected_reductions = {
        feature: 100 * (1 - min_errors[feature] / min_errors["TD"]) for feature in reductions
    }
    assert expected_reductions == pytest.approx(reductions, abs=0.05)

    for name in ("table5-confusion", "table7-confusion"):
        rows = get_table_spec("language-id.yaml", name)["papers_table"]["rows"].values()
        assert list(map(sum, rows)) == pytest.approx([100] * 6, abs=0.02)


def test_headline_lists_pretrained_and_cepstral_systems(make_experiment):
    experiment = make_experiment("language-id")
    whisper = {"feature": "whisper-tiny", "mixtures": ""}
    experiment.add_metric(6, sets="recommended")
    experiment.add_metric(7, sets="pretrained", system="pretrained", **whisper)
    experiment.add_metric(8, sets="own-guess", system="pretrained-guess", **whisper)
    experiment.add_metric(40, sets="cepstral", feature="several", mixtures="", tuned_on="dev")
    assert [
        (row["System"], row["AER (%)"]) for row in to_records(experiment.build_tables()["headline"])
    ] == [
        ("Zero-shot whisper-tiny", "8.0"),
        ("Trained head on whisper-tiny", "7.0"),
        ("Best without a pretrained model", "40.0"),
        ("Recommended", "6.0"),
    ]


@pytest.mark.parametrize("labels", [["0", "1"], ["001", "01", "2.50"], ["True", "False"]])
def test_numeric_looking_labels_remain_strings(make_experiment, labels, monkeypatch):
    monkeypatch.setattr("earmark.report.storage._ROWS_PER_CHUNK", 2)
    experiment = make_experiment("language-id", labels)
    experiment.add_metric(0, [(label, label, 1) for label in labels], sets="recommended")
    rows = experiment.build_tables()["recommended-confusion"].rows
    assert [(row[0], row[1 + index].clip_count) for index, row in enumerate(rows)] == [
        (label, 1) for label in labels
    ]


@pytest.mark.parametrize(
    "protocol", ["sound-detection", "vocal-detection", "event-detection", "language-id"]
)
def test_own_systems_are_attributed_to_earmark(make_experiment, protocol):
    experiment = make_experiment(protocol)
    experiment.add_metric(6, sets="recommended")
    assert to_records(experiment.build_tables()["headline"])[0]["Origin"] == "earmark"
    assert not re.findall(r"(?i)\b(?:ours?|we)\b", experiment.report_path.read_text("utf-8"))


@pytest.mark.parametrize("protocol", ["vocal-detection", "language-id"])
def test_i_vector_is_listed_as_a_system_of_earmark(make_experiment, protocol):
    experiment = make_experiment(protocol)
    experiment.add_metric(12, system="i-vector", sets="i-vector", variant="default", feature=MSDC)
    tables = experiment.build_tables()
    (row,) = to_records(tables["headline"])
    expected_name = f"i-vector on {MSDC} (8 mixtures)"
    assert (row["Origin"], row["System"], row["AER (%)"]) == ("earmark", expected_name, "12.0")
    assert to_records(tables["all-systems"])[0]["System"] == expected_name
