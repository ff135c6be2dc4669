"""Soundtracks are scored by a model that was not trained on their source, and composed safely."""

import shutil

import numpy as np
import pytest
import soundfile
from project import SOUNDS, Project, select_compute_jobs

CONFIG = SOUNDS | {"only": ["muted"], "mute_thresholds": [0], "soundtracks": "tracks.csv"}
COMPOSITION = {"composed": 2, "seconds": 20}


@pytest.fixture
def clips(project):
    project.write_config(CONFIG)
    rows = project.read_rows("sounds.csv")
    for index in (0, 1):
        recordings = [soundfile.read(project.directory / row["path"]) for row in rows[index::6]]
        film_samples = np.concatenate([samples[::-1] for samples, _ in recordings])
        soundfile.write(project.directory / f"film{index}.wav", film_samples, recordings[0][1])
    return [{column: row[column] for column in ("path", "label", "group")} for row in rows]


def write_soundtrack_manifest(project, first_cells, second_cells):
    rows = [
        {"path": "film0.wav", "label": "breath"} | first_cells,
        {"path": "film1.wav", "label": "other"} | second_cells,
    ]
    project.write_rows("tracks.csv", rows)


def get_folds(project, csv_name, path):
    return {row["fold"] for row in project.select_rows(csv_name, path=path)}


def test_clips_of_a_soundtrack_stay_in_the_fold_that_scores_it(project, clips):
    film_clip = {"path": "film0.wav", "label": "breath"}
    film_clips = [
        film_clip | {"group": f"scene{start}", "start": start, "end": start + 1}
        for start in range(9)
    ]
    project.write_rows("sounds.csv", film_clips + clips)
    write_soundtrack_manifest(project, {"group": "one"}, {"group": clips[-1]["group"].upper()})
    project.update_metrics()
    for soundtrack, clip in (("film0.wav", "film0.wav"), ("film1.wav", clips[-1]["path"])):
        [fold] = get_folds(project, "inventory/sounds.csv", clip)
        assert get_folds(project, "scores/sounds.csv", soundtrack) == {fold}


def test_soundtrack_fold_column_refers_to_clip_folds(project, clips):
    groups = sorted({row["group"] for row in clips})
    rows = [row | {"fold": "abc"[groups.index(row["group"]) % 3]} for row in clips]
    project.write_rows("sounds.csv", rows)
    write_soundtrack_manifest(project, {"fold": "c"}, {"fold": "a"})
    project.update_metrics()
    assert get_folds(project, "scores/sounds.csv", "film0.wav") == {"fold3"}
    assert get_folds(project, "scores/sounds.csv", "film1.wav") == {"fold1"}


def test_soundtrack_in_training_group_is_excluded_after_that_group_is_merged(project, clips):
    shutil.copy(project.directory / clips[0]["path"], project.directory / "copy.wav")
    clips.append(clips[0] | {"path": "copy.wav", "group": "zoo"})
    test_group = clips[-2]["group"]
    rows = [row | {"split": "test" if row["group"] == test_group else "train"} for row in clips]
    project.write_rows("sounds.csv", rows)
    write_soundtrack_manifest(project, {"group": test_group}, {"group": "zoo"})
    process = project.run_unchecked()
    assert process.returncode
    assert "film1.wav shares its group or its audio with clips in train" in process.stderr
    assert "film0.wav" not in process.stderr


def test_composition_methods_replace_only_their_declared_directories(project):
    rng = np.random.default_rng(0)
    (project.directory / "beds").mkdir()
    soundfile.write(project.directory / "beds" / "noise.wav", rng.normal(0, 0.1, 480_000), 16_000)
    corpus_directory = project.results / "corpora" / "sounds"
    unrelated_path = corpus_directory / "soundtracks" / "mine.txt"
    unrelated_path.parent.mkdir(parents=True)
    unrelated_path.touch()

    def compose_soundtracks(method, **settings):
        project.write_config(CONFIG | {"soundtracks": COMPOSITION | settings})
        project.run_workflow(f"results/tiny/work/sounds/composed/{method}.jsonl")

    def count_soundtracks(method):
        return len(list(corpus_directory.glob(f"soundtracks-{method}/*.wav")))

    compose_soundtracks("joined", composed=4)
    assert count_soundtracks("joined") == 12
    compose_soundtracks("joined")
    compose_soundtracks("laid", over="beds", composed=4)
    assert count_soundtracks("laid") == 12
    compose_soundtracks("laid", over="beds")
    assert (count_soundtracks("joined"), count_soundtracks("laid")) == (6, 6)
    assert unrelated_path.exists()


def test_composed_soundtracks_are_readable_after_directory_is_moved(project, tmp_path):
    project.write_config(CONFIG | {"soundtracks": COMPOSITION})
    project.run_workflow("results/tiny/work/sounds/composed/joined.jsonl")
    moved_project = Project(project.directory.rename(tmp_path / "moved again"))
    jobs = select_compute_jobs(moved_project.update_metrics())
    assert "sounds/compose_soundtracks" not in jobs
    assert "sounds/compute_soundtrack_mfcc/13/0" in jobs
