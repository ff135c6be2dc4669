import json

import pytest
from tiny_whisper import write_tiny_whisper


@pytest.fixture
def clips(shared):
    return sorted((shared / "corpora/common-voice/es/clips").iterdir())[:3]


def test_resume_requires_same_ready_model_classes_and_weights(earmark, clips, tmp_path):
    def run_predict(classes, seed, *extra_paths):
        whisper_path = write_tiny_whisper(tmp_path / "whisper", seed=seed)
        options = ["--pretrained", whisper_path, "--classes", classes, "-o", "out.csv", "--resume"]
        return earmark("predict", "ready:language", *options, clips[0], *extra_paths)

    assert run_predict("en,es", 0).status == 0
    assert "resuming after 1 file" in run_predict("English,Spanish", 0, clips[1]).err
    assert "different model" in run_predict("en,de", 0).err
    assert "different model" in run_predict("en,es", 1).err
    assert "Did you mean 'Spanish'?" in run_predict("en,spanich", 0).err


def test_evaluate_resolves_language_names_to_codes(earmark, clips, tmp_path):
    (tmp_path / "clips.csv").write_text(
        "path,label\n" + "".join(f"{clip},Spanish\n" for clip in clips)
    )
    whisper_path = write_tiny_whisper(tmp_path / "whisper")
    options = ["--pretrained", whisper_path, "--prior", "es=0.999999999"]
    rows = earmark("evaluate", "ready:language", "clips.csv", *options).rows
    assert {row["metric"]: row["value"] for row in rows}["recall:es"] == "100"


def test_evaluate_reports_only_labeled_sounds(earmark, clips, tmp_path):
    (tmp_path / "clips.csv").write_text(
        "path,label\n" + "".join(f"{clip},speech\n" for clip in clips)
    )
    rows = earmark("evaluate", "ready:sounds", "clips.csv").rows
    assert {row["metric"].partition(":")[0] for row in rows} == {"Speech", "clips"}


@pytest.mark.usefixtures("shared")
def test_info_prints_classes_and_measured_error(earmark):
    text = earmark("info", "ready:sounds").out
    card = json.loads(earmark("info", "ready:sounds", "--format", "json").out)
    assert len(card["classes"]) == 522
    assert all(f"\n  {name}\n" in text for name in card["classes"][1:])
    assert "ESC-10" in text
    assert f"{card['measured']['esc-10']['aer']['value']:.3g}" in text
