import json

import msgspec
import pytest
from project import CHECKOUT

from earmark.experiment import fingerprint
from earmark.experiment.config import ConfigError
from earmark.experiment.describe import build_evaluation_plan
from earmark.experiment.fingerprint import (
    compute_code_fingerprint,
    compute_file_fingerprint,
    get_syntax_summary,
)
from earmark.experiment.results.plan import EvaluationPlan
from earmark.experiment.stores.summary import InventorySummary
from earmark.experiment.study import Study

DETECTION_CONFIG = """
experiments:
  - name: mine
    protocol: sound-detection
    manifest: clips.csv
    positive: {positive}
    {extra_lines}
"""


@pytest.fixture
def load_study(tmp_path):
    def write_and_load(extra_lines="", positive="bell", text=None, encoding="utf-8", **overrides):
        config_path = tmp_path / "my study.yaml"
        config_path.write_text(
            text or DETECTION_CONFIG.format(positive=positive, extra_lines=extra_lines),
            encoding=encoding,
        )
        return Study([CHECKOUT / "config.yaml", config_path], overrides, None)

    return write_and_load


@pytest.mark.parametrize("label", ["no", "001", "NA", "nan", "null", "1.50", "off", "1:23", "~"])
def test_labels_remain_strings(load_study, label):
    assert load_study(positive=label).experiments["mine"].settings.positive == [label]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_config_is_decoded_from_windows_encodings(load_study, encoding):
    assert load_study(positive="é", encoding=encoding).experiments["mine"].settings.positive == [
        "é"
    ]


def test_study_name_defaults_to_the_config_file_name(load_study):
    assert load_study().name == "my-study"
    assert load_study(study=7).name == "7"


def test_empty_config_is_rejected(load_study):
    with pytest.raises(ConfigError, match="expected a mapping with the keys"):
        load_study(text="\n")


def test_unquoted_feature_names_preserve_commas(load_study):
    paper = (
        load_study("features: [ntd, SDC7,1,3,7, 'MFCC12,12']")
        .experiments["mine"]
        .system_sets["paper"]
    )
    assert [spec.feature.name for spec in paper] == ["NTD", "SDC7,1,3,7", "MFCC12,12"]


def test_scalar_is_coerced_to_a_list(load_study):
    assert load_study("mixtures: 64").experiments["mine"].settings.mixtures == [64]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("snr: [5]", "unknown key 'snr'. Did you mean 'snr_db'?"),
        ("Folds: 3", "Did you mean 'folds'?"),
        ("mixtures: [16384]", "maximum of 8192"),
        ("folds: many", "expected an integer, got 'many'"),
        ("features: [NDT]", "unknown feature 'NDT'"),
        ("features: ['SDC40,1,3,7']", "needs 41 coefficients, but mfcc has only 26 filters"),
        ("sdc_sweep: []", "`sdc_sweep` is not supported by the protocol sound-detection"),
        ("only: [recomended]", "Did you mean 'recommended'?"),
        ("export: [fusoin]", "Did you mean 'fusion'?"),
        ("positive: again", "duplicate key 'positive'"),
        ("own_features: [{name: Mine, file: gone.py}]", "gone.py does not exist"),
        ("pretrained: [yamnett]", "unknown pretrained model 'yamnett'. Did you mean 'yamnet'?"),
        ("features: [TD", "my study.yaml"),
        ("relevance: nan", "relevance: expected a number, got nan"),
        ("mfcc: {windows: 20}", "mfcc: unknown key 'windows'. Did you mean 'window_ms'?"),
        ("mfcc: {high_hz: 9000}", "below half the sample rate"),
        ("noise: {public: blankets}", "Did you mean 'blanket'?"),
        ("soundtracks: {seconds: 60}", "soundtracks: missing required key 'composed'"),
        ("subsets: [{column: a, value: b}, 3]", "subsets, item 2: expected a mapping, got '3'"),
    ],
)
def test_invalid_setting_is_named_in_the_error(load_study, line, message):
    with pytest.raises(ConfigError) as error_info:
        load_study(line)
    assert message in str(error_info.value)


def test_numbers_and_booleans_are_coerced_from_strings(load_study):
    lines = ["snr_db: [+5, .5]", "seed: 007", "skip_bad_files: Yes", "folds:"]
    settings = load_study("\n    ".join(lines)).experiments["mine"].settings
    assert (settings.snr_db, settings.seed, settings.folds) == ([5, 0.5], 7, 5)
    assert settings.skip_bad_files is True


@pytest.mark.parametrize("text", ["$5 a clip", "$label", "$"])
def test_dollar_sign_in_config_text_is_not_substituted(load_study, text):
    experiment = load_study(f"notes: ['{text}']", positive=f"'{text}'").experiments["mine"]
    assert (experiment.settings.notes, experiment.settings.positive) == ([text], [text])


@pytest.fixture
def load_with_protocol(load_study, tmp_path):
    def edit_and_load(*replacements):
        text = (CHECKOUT / "workflow" / "protocols" / "sound-detection.yaml").read_text("utf-8")
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "own.yaml").write_text(text, "utf-8")
        config = DETECTION_CONFIG.format(positive="bell", extra_lines="").replace(
            "sound-detection", "own.yaml"
        )
        return load_study(text=config).experiments["mine"]

    return edit_and_load


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("claims:", "claim:", "unknown key 'claim'. Did you mean 'claims'?"),
        ("pooling: peak", "pooling: peek", "Did you mean 'peak'?"),
        ("system: gmm,", "system: gmms,", "systems, paper: unknown system kind 'gmms'"),
        ("centred: true", "centered: true", "Did you mean 'centred'?"),
        ("mixtures: $mixtures", "mixtures: $mixture", "unknown variable $mixture"),
        ("among: muted", "among: mute", "unknown set 'mute'. Did you mean 'muted'?"),
        ("scored_on: soundtracks", "scored_on: tracks", "Did you mean 'soundtracks'?"),
        ("baseline: {set:", "baseline: {sets:", "baseline: unknown key 'sets'"),
        ("  folds: 5", "  fold: 5", "Did you mean 'folds'?"),
    ],
)
def test_invalid_protocol_entry_is_named_in_the_error(load_with_protocol, old, new, message):
    with pytest.raises(ConfigError) as error_info:
        load_with_protocol((old, new))
    assert message in str(error_info.value)


def test_protocol_can_define_a_local_variable(load_with_protocol):
    experiment = load_with_protocol(("  folds: 5", "  rank: 4"), ("rank: 8", "rank: $rank"))
    assert [spec.nuisance_rank for spec in experiment.system_sets["svm-nap"]] == [4]


@pytest.mark.parametrize("name", ["published", "Published", "../out", "a b"])
def test_reserved_or_unsafe_study_name_is_rejected(load_study, name):
    with pytest.raises(ConfigError, match="study"):
        load_study(study=name)


@pytest.mark.parametrize("name", ["vocals", "language"])
def test_ivector_system_shares_the_svms_ubm_and_is_in_no_fusion(name):
    experiment = Study([CHECKOUT / "config.yaml"], {}, None).experiments[name]
    [ivector], [svm] = experiment.system_sets["i-vector"], experiment.system_sets["svm"]
    assert ivector.ubm == svm.ubm
    assert ivector.name in experiment.exportable_names
    assert ivector.name not in experiment.get_members(*experiment.fusions)


def test_open_study_uses_the_papers_settings():
    config_paths = [CHECKOUT / "config.yaml", CHECKOUT / "workflow" / "studies" / "open.yaml"]
    experiments = Study(config_paths, {}, None).experiments
    assert {spec.mixtures for spec in experiments["sounds"].system_sets["paper"]} == {128}
    assert {spec.mixtures for spec in experiments["vocals"].system_sets["paper"]} == {2048}
    assert [spec.mixtures for spec in experiments["spoken-language"].system_sets["sdc-sweep"]] == [
        256
    ] * 12
    assert not experiments["sounds"].front_end.wideband
    for experiment in experiments.values():
        for system in experiment.get_members("recommended"):
            conditions = experiment.get_tuning_conditions(system)
            assert not any(condition.startswith(("white", "recorded")) for condition in conditions)


def test_file_fingerprint_tracks_imported_files(tmp_path):
    (tmp_path / "mine.py").write_text("def extract(samples, rate):\n    import helper\n")
    fingerprints = []
    for text in ("A = 1", '"""Why."""\nA = (1)  # one', "A = 2"):
        (tmp_path / "helper.py").write_text(text)
        get_syntax_summary.cache_clear()
        fingerprints.append(compute_file_fingerprint(tmp_path / "mine.py"))
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_code_fingerprint_tracks_versions_of_imported_libraries(monkeypatch):
    stages = [("earmark.stages.decode_audio",), ("earmark.stages.compute_features",)]
    before = [compute_code_fingerprint.__wrapped__(stage) for stage in stages]
    get_installed_version = fingerprint.get_library_version
    monkeypatch.setattr(
        fingerprint,
        "get_library_version",
        lambda name: "9" if name == "av" else get_installed_version(name),
    )
    after = [compute_code_fingerprint.__wrapped__(stage) for stage in stages]
    assert before[0] != after[0]
    assert before[1] == after[1]


PRETRAINED_CONFIG = """
experiments:
  - name: mine
    protocol: {}
    manifest: clips.csv
    pretrained: [yamnet, openai/whisper-tiny, openai/whisper-base]
"""


def test_whisper_settings_come_from_the_protocol_and_default_to_format_1(load_study, tmp_path):
    def get_precision_and_layers(protocol):
        features = load_study(text=PRETRAINED_CONFIG.format(protocol)).experiments["mine"].features
        return [
            (features[key].precision, features[key].layers) for key in ("yamnet", "whisper-tiny")
        ]

    assert get_precision_and_layers("classification") == [("float32", ()), ("int8", (0, 1))]
    assert get_precision_and_layers("language-id")[1] == ("int8", ())
    lines = (CHECKOUT / "workflow/protocols/vocal-detection.yaml").read_text().splitlines(True)
    (tmp_path / "old.yaml").write_text("".join(line for line in lines if "whisper_" not in line))
    assert get_precision_and_layers("old.yaml")[1] == ("float32", ())


def test_pretrained_models_are_candidates_singly_in_pairs_and_together(load_study):
    experiment = load_study(text=PRETRAINED_CONFIG.format("classification")).experiments["mine"]
    pretrained_candidates = [
        members
        for members in experiment.get_candidates("recommended")
        if members[0].startswith("pretrained")
    ]
    assert (
        sorted(map(len, {*map(frozenset, pretrained_candidates)}))
        == [1, 1, 1, 2, 2, 2, 3]
        == sorted(map(len, pretrained_candidates))
    )


def test_repeat_runs_train_only_the_repeated_sets(load_study):
    first_run, *repeats = load_study("seeds: 3\n    seed: 7\n    repeated: paper").runs.values()
    assert [(run.name, run.settings.seed) for run in repeats] == [("mine+2", 8), ("mine+3", 9)]
    assert ("recommended" in first_run.fusions, [*repeats[0].system_sets], repeats[0].fusions) == (
        True,
        ["paper"],
        {},
    )


@pytest.mark.parametrize(
    ("extra_lines", "message"),
    [
        ("repeated: paper", "seeds: 5"),
        ("seeds: 2\n    repeated: svm\n    only: paper", "`only` excludes"),
        ("seeds: 2\n    repeated: papers", "repeated: unknown set 'papers'"),
        ("seeds: [0, 1]", "expected an integer"),
        ("own_classifiers: [{name: A, file: absent.py, features: TD}]", "absent.py does not exist"),
        (f"own_classifiers: [{{name: A, file: {__file__}, features: yamnet}}]", "`pretrained`"),
    ],
)
def test_invalid_seeds_and_custom_classifiers_are_rejected(load_study, extra_lines, message):
    with pytest.raises(ConfigError, match=message):
        load_study(extra_lines)


def test_plan_preserves_detector_order_and_geometry_in_a_job_parameter(tmp_path):
    config_path = tmp_path / "study.yaml"
    config = DETECTION_CONFIG.format(positive="bell", extra_lines="")
    config_path.write_text(config.replace("sound-detection", "event-detection"))
    summary = InventorySummary({}, ["other", "bell"], cross_validated=True)
    experiment = Study([config_path], {}, lambda name: summary).experiments["mine"]
    encoded = json.dumps(msgspec.to_builtins(build_evaluation_plan(experiment)), sort_keys=True)
    plan = msgspec.json.decode(encoded, type=EvaluationPlan)
    assert plan.detector_names == ["recommended", "unmixed", "cepstral", "patches"]
    assert plan.frame_geometries["recommended"].hop_seconds == 0.16
    assert plan.frame_geometries["patches"].hop_seconds == 0.48
