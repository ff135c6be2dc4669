import re
import subprocess
import sys
from html import unescape
from html.parser import HTMLParser

import pytest
from PIL import Image
from review.conftest import browser

from earmark.files import write_json
from earmark.report.abbreviations import find_abbreviations
from earmark.report.corpus import format_data_summary
from earmark.stages import write_report as stage

__all__ = ["browser"]


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.texts, self.links, self.ids = [], [], []
        self.collapsed_ids, self.details_depth = [], 0
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("href", "src")]
        self.ids += [value for name, value in attributes if name == "id"]
        self.details_depth += tag == "details"
        self.collapsed_ids += [
            value for name, value in attributes if name == "id" and self.details_depth
        ]

    def handle_endtag(self, tag):
        self.details_depth -= tag == "details"

    def handle_data(self, data):
        self.texts.append(data.strip())


def write_page(experiment, directory):
    Image.new("RGB", (1190, 20)).save(directory / "headline.png")
    (directory / "headline.txt").write_text("A caption.")
    provenance = {"commit": "abc123", "platform": "any", "versions": {}, "data": {}, "config": {}}
    write_json(directory / "provenance.json", provenance)
    name = experiment.info.name
    stage.run(
        page=directory / "report.html",
        claims=[directory / "claims.csv"],
        **{kind: {name: path} for kind, path in vars(experiment.write_files()).items()},
        figures={name: directory},
        report_specs=[experiment.report_path],
        templates=[experiment.report_path.with_name("report.html.jinja")],
        provenance=directory / "provenance.json",
        study_name="mine",
        experiment_infos=[experiment.info],
    )
    return ParsedPage(directory / "report.html")


def test_page_is_self_contained_and_escapes_text(make_experiment, edge_case_labels, tmp_path):
    experiment = make_experiment(
        "language-id", edge_case_labels, {"notes": ["<i>Read</i> sentences."]}
    )
    predictions = [("NA", "001", 1), ("=1+1", "NA", 3), ("001", "", 0), ("中文", "中文", 9)]
    experiment.add_metric(75, predictions, sets="recommended")
    experiment.add_comparison("claim", "holds")
    experiment.inventory.append({"path": "<script>.wav", "problem": "excluded: not audio"})
    page = write_page(experiment, tmp_path)

    assert page.ids[:5] == ["papers", "data", "abbreviations", "claims", "table-claims"]
    assert len(set(page.ids)) == len(page.ids)
    assert all(link.startswith("data:") or link[1:] in page.ids for link in page.links)
    assert any(link.startswith("data:image/png") for link in page.links)
    assert {*edge_case_labels, "<script>.wav", "<i>Read</i> sentences.", "abc123"} <= {*page.texts}
    error_paths = [text for text in page.texts if text.endswith(">.wav")][1:]
    assert error_paths == ["<1>.wav", "<0>.wav", "<2>.wav"]


def test_page_shows_headline_after_claims_and_links_expanded_paper_tables(
    make_experiment, tmp_path
):
    experiment = make_experiment("sound-detection")
    experiment.add_metric(10, [("breath", "breath", 1), ("other", "other", 1)])
    experiment.add_comparison("claim", "holds")
    page = write_page(experiment, tmp_path)
    table_ids = [name for name in page.ids if "table" in name]
    assert table_ids[:3] == ["table-claims", "mine-table-headline", "mine-table-table1-eer"]
    assert (
        [name for name in table_ids if name not in page.collapsed_ids] == table_ids[:3] != table_ids
    )
    assert "#mine-table-table1-eer" in page.links
    assert "3.75" not in " ".join(page.texts)  # the paper's value, hidden for a custom corpus


def test_page_shows_real_recordings_before_the_error_on_clips(make_experiment, tmp_path):
    experiment = make_experiment("event-detection")
    experiment.add_metric(10, sets="recommended")
    experiment.add_metric(0.9, sets="recommended", condition="recordings", metric="segment-f1")
    page = write_page(experiment, tmp_path)
    visible_ids = [name for name in page.ids if "table" in name and name not in page.collapsed_ids]
    assert visible_ids == ["mine-table-recordings", "mine-table-headline"]


def test_page_omits_claims_and_errors_when_there_are_none(make_experiment, tmp_path):
    experiment = make_experiment("sound-detection")
    experiment.add_metric(0, [("breath", "breath", 1), ("other", "other", 1)], sets="recommended")
    page = write_page(experiment, tmp_path)
    assert "table-claims" not in page.ids
    assert "mine-table-worst-errors" not in page.ids
    assert "objectionable" not in " ".join(page.texts)
    assert (tmp_path / "claims.csv").read_text().count("\n") == 1


def test_page_names_the_paper_the_data_and_the_abbreviations_before_the_claims(
    make_experiment, tmp_path
):
    experiment = make_experiment("sound-detection", settings={"notes": ["A proxy."]})
    for condition in ("clean", "white-5dB"):
        experiment.add_metric(10, [("breath", "breath", 1)], condition=condition)
    experiment.add_comparison("claim", "holds", text="NTD outperforms CMVN.TD")
    text = " ".join(write_page(experiment, tmp_path).texts)
    introduction, _, remainder = text.partition("Do the papers' claims hold?")
    assert "NTD outperforms CMVN.TD" in remainder
    for expected in (
        "Kim, Choi, Lim, Han and Lee",
        "2 clips (1.0 minutes) in 2 groups, from the manifest clips.csv. Classes: other (1) and "
        "breath (1). Cross-validated in 2 folds, by group. Test conditions: clean clips; white "
        "noise at 15, 10 and 5 dB. A proxy.",
        "NTD normalised segmental",
        "CMVN cepstral mean and variance normalisation",
        "EER equal error rate",
    ):
        assert expected in introduction
    assert "AER" not in introduction


@pytest.mark.parametrize("protocol", ["classification", "event-detection"])
def test_page_of_a_protocol_without_a_paper_mentions_no_claims(make_experiment, tmp_path, protocol):
    experiment = make_experiment(protocol)
    experiment.add_metric(10, [("breath", "breath", 1)], sets="recommended")
    text = " ".join(write_page(experiment, tmp_path).texts)
    assert not re.findall("(?i)claim|papers' corpora", text)


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        ({"public": "sung-language"}, "from public recordings (jamendolyrics, ultrastar)."),
        ({"generated": "language", "groups": 3, "clips_per_group": 1}, "of synthetic audio."),
    ],
)
def test_data_summary_names_the_source_and_limits_the_classes(make_experiment, manifest, expected):
    experiment = make_experiment("language-id", "abcdefghijkl", {"manifest": manifest})
    experiment.add_metric(10)
    summary = format_data_summary(experiment.load_results())
    assert expected in summary
    assert "i (1), j (1) and 2 others." in summary


def test_find_abbreviations_handles_settings_plurals_and_nested_abbreviations():
    names = find_abbreviations("The LS-SVMs on MSDC19,1,2,2 and CMS.TD, DETECTED by a GMM-UBM")
    assert list(names) == ["CMS", "GMM", "LS-SVM", "MFCC", "MSDC", "TD", "UBM"]


def test_first_cell_of_a_row_contains_all_its_headings(make_experiment, tmp_path):
    experiment = make_experiment("sound-detection")
    experiment.add_metric(10, [("breath", "breath", 1)])
    write_page(experiment, tmp_path)
    html = (tmp_path / "report.html").read_text("utf-8")
    cells = re.findall(r'<th scope="row" class="heading">(.*?)</th>', html, re.DOTALL)
    headings = [" ".join(unescape(re.sub("<.*?>", "", cell)).split()) for cell in cells]
    assert headings[:2] == ["Paper's method GMM on TD", "TD Mixtures: 8"]


@pytest.mark.slow
def test_row_names_stay_visible_and_figures_readable_on_a_phone(make_experiment, tmp_path, browser):
    experiment = make_experiment("sound-detection")
    for condition in ("clean", "white-15dB", "white-5dB", "mean-clean-white", "recorded-5dB"):
        experiment.add_metric(10, [("breath", "other", 1)], condition=condition)
    experiment.add_comparison("claim", "holds")
    write_page(experiment, tmp_path)
    page = browser.new_page(viewport={"width": 375, "height": 700}, offline=True)
    page.goto((tmp_path / "report.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")
    page.evaluate("document.querySelectorAll('.scroll').forEach(item => item.scrollLeft = 9999)")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.locator("img").bounding_box()["width"] > 650
    for table_id, expected_name in (
        ("table-claims", "mine A outperforms B"),
        ("mine-table-headline", "Paper's method GMM on TD"),
        ("mine-table-table1-eer", "TD Mixtures: 8"),
    ):
        assert page.locator(f"#{table_id} .scroll").evaluate("item => item.scrollLeft") > 0
        heading = page.locator(f"#{table_id} tbody tr > :first-child")
        box = heading.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] < 375 / 2
        assert " ".join(heading.inner_text().split()) == expected_name
    page.set_viewport_size({"width": 1280, "height": 700})
    cells = page.locator("#mine-table-headline tbody tr > *").all_inner_texts()
    assert [text.strip() for text in cells[:2]] == ["Paper's method", "GMM on TD"]


def test_write_tables_does_not_import_matplotlib():
    code = "import sys, earmark.stages.write_tables; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
