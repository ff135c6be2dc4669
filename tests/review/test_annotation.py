"""The session and the server of `annotate`, without a browser."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from archive.tones import is_low_tone, write_recording
from inference.segmenter_models import SAMPLE_RATE, assert_finds_events, make_events, make_recording
from scipy.optimize import minimize_scalar
from scipy.stats import bernoulli, logistic, norm

import earmark as api
from earmark import EarmarkError
from earmark.api.experiment_options import ExperimentOptions
from earmark.api.training_manifests import classify_manifests
from earmark.archive.index.collection import IndexCollection
from earmark.archive.search.examples import read_examples
from earmark.corpus.inventory import build_inventory
from earmark.review.server import AnnotationServer
from earmark.review.session import AnnotationSession
from earmark.training.detectors import few_shot


@pytest.fixture
def open_session(earmark, tone_archive):
    def open_index(index=tone_archive.index):
        archive = IndexCollection([str(index)])
        target, examples = read_examples([str(tone_archive.example)], None, archive)
        return AnnotationSession(archive, target, examples, Path("verdicts.csv"))

    return open_index


def mark_batch(session):
    detections = []
    for hit_id, excerpt in session.propose_batch().items():
        detections.append(item := excerpt.detection)
        session.set_verdict(
            hit_id, "right" if is_low_tone(item.path, item.start, item.end) else "wrong"
        )
    return detections


def is_overlapping(first, second):
    is_same_file = Path(first.path).name == Path(second.path).name
    return is_same_file and first.start < second.end and second.start < first.end


def test_verdicts_give_a_detector_and_a_manifest_for_training(open_session):
    session = open_session()
    first_batch = mark_batch(session)
    assert len({detection.path for detection in first_batch[:7]}) == 7
    mark_batch(session)
    artifact = session.train_detector()
    samples = make_recording(20, [3, 11]) + make_events(20, [7, 15], "high")
    [scan] = artifact.create_model({}).scan(samples, rate=SAMPLE_RATE)
    assert_finds_events(scan, [3, 11])
    assert len(build_inventory("verdicts.csv", for_training=False, targets=["low"]).clips) == 20
    manifests = classify_manifests(["verdicts.csv"], ExperimentOptions())
    assert (manifests.reviewed_targets, manifests.has_only_verdicts) == (["low"], True)


@pytest.mark.slow
def test_train_on_verdicts_alone_reports_only_mixes(open_session):
    mark_batch(session := open_session())
    mark_batch(session)
    result = api.train("verdicts.csv", output="low.npz", pretrained=[], folds=3)
    assert set(api.read_model_card("low.npz").measured) == set(result.card.measured) == {"mixed"}


def test_judged_hits_never_return_even_after_a_restart_and_a_move(open_session, tone_archive):
    shutil.copytree(tone_archive.audio, "audio")
    api.index("audio", output="a.index", pretrained=[])
    session = open_session("a.index")
    judged = []
    for verdict, (hit_id, excerpt) in zip(
        ["unsure", "right", "wrong"], session.propose_batch().items(), strict=False
    ):
        session.set_verdict(hit_id, verdict, (excerpt.start, excerpt.start + 0.1))
        judged.append(excerpt.detection)
    Path("audio").rename("moved")
    api.index("moved", output="a.index")
    session = open_session("a.index")
    assert session.count_verdicts() == {"right": 1, "wrong": 1, "unsure": 1}
    for _ in range(3):
        for detection in mark_batch(session):
            assert not any(is_overlapping(detection, other) for other in judged)
            judged.append(detection)
    assert "audio/" not in Path("verdicts.csv").read_text()


def test_changed_and_missing_files_are_skipped_with_a_message(open_session, tone_archive):
    shutil.copytree(tone_archive.audio, "audio")
    api.index("audio", output="a.index", pretrained=[])
    shutil.rmtree("audio/b")
    write_recording("audio/a/0.wav", [5], seed=50)
    session = open_session("a.index")
    assert {Path(item.path).name for item in mark_batch(session)} == {"2.wav", "4.wav", "6.wav"}
    assert session.messages[0].startswith("Skipped the hits of 5 files")


def test_verdicts_on_another_target_are_rejected_and_left_unchanged(open_session, tone_archive):
    text = f"path,start,end,label,verdict\n{tone_archive.audio}/a/0.wav,6,7,high,right\n"
    Path("verdicts.csv").write_text(text)
    with pytest.raises(EarmarkError, match="row 2: the label 'high' is not about 'low'"):
        open_session()
    assert Path("verdicts.csv").read_text() == text


def test_session_does_not_overwrite_an_edit_of_its_manifest(open_session):
    mark_batch(session := open_session())
    Path("verdicts.csv").write_text(
        text := Path("verdicts.csv").read_text().replace("right", "unsure")
    )
    with pytest.raises(EarmarkError, match="Another program has changed"):
        mark_batch(session)
    assert Path("verdicts.csv").read_text() == text


@pytest.mark.parametrize("count", [0, 3, 40])
def test_even_odds_score_is_the_mode_of_its_posterior(count):
    rng = np.random.default_rng(count)
    scores = rng.normal(0, 3, count)
    labels = rng.random(count) < logistic.cdf(scores + 2)

    def compute_loss(value):
        likelihood = bernoulli.logpmf(labels, logistic.cdf(scores - value)).sum()
        return -likelihood - norm.logpdf(value, few_shot._PRIOR_MEAN, few_shot._PRIOR_DEVIATION)

    expected = minimize_scalar(compute_loss).x
    assert few_shot._estimate_even_odds_score(scores, labels) == pytest.approx(expected, abs=0.03)


def test_server_needs_its_token_a_loopback_host_and_its_own_origin(open_session):
    (session := open_session()).propose_batch()
    server = AnnotationServer(session, lambda: "done")
    client, query = server.app.test_client(), f"?token={server.token}"
    verdict = {"id": 1, "verdict": "right", "start": 0, "end": 99}
    for url, headers, expected_status in [
        ("/verdicts", {}, 403),
        ("/verdicts?token=é", {}, 403),
        (f"/verdicts{query}", {"Host": "other.example"}, 400),
        (f"/verdicts{query}", {"Origin": "http://other.example"}, 403),
        (f"/verdicts{query}", {"Origin": "http://localhost:9"}, 403),
        (f"/verdicts{query}", {"Origin": "null"}, 403),
        (f"/static/verdicts.csv{query}", {}, 404),
    ]:
        assert client.post(url, headers=headers, json=verdict).status_code == expected_status
    assert client.get("/").status_code == 403
    for change in ({"id": 99}, {"verdict": "yes"}, {"start": 98}, {"end": None}):
        assert client.post(f"/verdicts{query}", json=verdict | change).status_code == 400
    assert not Path("verdicts.csv").exists()

    launch_url = f"/?launch={server.launch_code}"
    assert client.get(launch_url, follow_redirects=True).text.count("<article") == 10
    assert client.get(launch_url).status_code == 403
    response = client.post(
        f"/verdicts{query}", json=verdict, headers={"Origin": "http://localhost"}
    )
    assert response.json["totals"] == {"right": 1, "wrong": 0, "unsure": 0}
    with server.listen(0) as origin:
        assert origin.startswith("http://127.0.0.1:")
        with pytest.raises(EarmarkError, match="in use"), server.listen(int(origin.split(":")[2])):
            pass


def test_annotate_does_not_replace_a_model_of_another_command(earmark, tone_archive):
    shutil.copy(tone_archive.model, "low.npz")
    result = earmark("annotate", tone_archive.index, tone_archive.example, "-o", "low.npz")
    assert (result.status, "already exists" in result.err) == (2, True)
