import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from inference.small_models import make_random_detector
from tiny_whisper import LANGUAGES, write_tiny_whisper

from earmark import EarmarkError, load_model
from earmark.audio.decode import load
from earmark.features.pretrained.whisper import weights
from earmark.files import hash_file
from earmark.inference.options import InferenceOptions
from earmark.inference.ready import language_search
from earmark.inference.ready.common import MEASUREMENTS_PATH, parse_class_lists
from earmark.inference.ready.voice import CLASSES, score_recording
from earmark.inference.ready.voice_heads import HEADS_PATH
from earmark.inference.recordings import Recording

SAMPLE_RATE = 16_000
# A frame's logits of voice against none, and of speech against singing.
FRAME_LOGITS = {
    "music": (-3, -3),
    "faint song": (1.5, -4),
    "song": (4, -4),
    "speech": (4, 4),
    "noise": (-4, 1),
    "silence": (np.nan,) * 2,
}


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ([("music", 120), ("faint song", 60)], "vocal"),
        ([("music", 3000), *[("faint song", 20), ("music", 40)] * 3], "vocal"),
        ([("music", 500), ("faint song", 10)] * 8, "instrumental"),
        ([("music", 100), ("faint song", 10), ("music", 100)], "instrumental"),
        ([("noise", 150), ("song", 10), ("noise", 150)], "vocal"),
        ([("noise", 150), ("speech", 10), ("noise", 150)], "speech"),
        ([("speech", 10), ("music", 200)], "speech"),
        ([("speech", 3), ("music", 1)] * 10, "speech"),
        ([("song", 60), ("speech", 900)], "speech"),
        ([("speech", 45), ("song", 150)], "vocal"),
        ([("noise", 8), ("speech", 2), ("noise", 8)], "speech"),
        ([("speech", 1)], "speech"),
        ([("noise", 600), ("speech", 1)], "instrumental"),
        ([("silence", 600), ("faint song", 10)], "vocal"),
    ],
)
def test_score_recording_selects_class_of_sections(sections, expected):
    logits = np.vstack([np.tile(FRAME_LOGITS[kind], (seconds, 1)) for kind, seconds in sections])
    assert CLASSES[score_recording(logits.astype(float)).argmax()] == expected


def test_parse_class_lists_accepts_name_with_comma():
    classes = {name: name for name in ("a", "b", "a, c")}
    actual = [*parse_class_lists(["b,a,c, a", "b"], classes.get, classes, "")]
    assert actual == ["b", "a, c", "a", "b"]


def test_load_model_lists_ready_models_for_unknown_name():
    with pytest.raises(EarmarkError, match="ready:vocals, ready:language, ready:sounds"):
        load_model("ready:voice")


def test_language_reports_install_command_without_extra(monkeypatch):
    monkeypatch.setattr(weights, "is_extra_installed", lambda: False)
    with pytest.raises(EarmarkError, match=r'pip install "\.\[pretrained\]"'):
        load_model("ready:language")


def test_load_model_rejects_classes_for_trained_model(small):
    with pytest.raises(EarmarkError, match="Only ready:language and ready:sounds"):
        load_model(small.language, classes=["Baikou", "Miatuo"])


@pytest.fixture(scope="module")
def audio(shared):
    def load_first(pattern):
        return load(min((shared / "corpora").glob(pattern)), SAMPLE_RATE)

    return {
        "song": load_first("jamendolyrics/mp3/Yuanan*")[30 * SAMPLE_RATE : 90 * SAMPLE_RATE],
        "music": load_first("librosa-data/audio/*sweet-waltz*.ogg")[: 40 * SAMPLE_RATE],
        "speech": load_first("common-voice/es/clips/*"),
        "dog": load_first("esc-10/001*/*"),
    }


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return write_tiny_whisper(tmp_path_factory.mktemp("whisper"))


def test_vocals_labels_real_recordings(audio):
    speech, model = audio["speech"], load_model("ready:vocals")
    clips = [audio["music"], speech, speech / 100, np.zeros(SAMPLE_RATE), speech[:80]]
    labels = [prediction.label for prediction in model.predict(clips, rate=SAMPLE_RATE)]
    assert labels == ["instrumental", "speech", "speech", "no decision", "no decision"]
    [scan] = model.scan(np.concatenate([*[audio["music"]] * 3, audio["song"]]), rate=SAMPLE_RATE)
    assert scan.label == scan.peak.label == "vocal"
    assert [segment.label for segment in scan.ranges] == ["instrumental", "vocal"]
    assert scan.ranges[1].start == pytest.approx(120, abs=5)
    assert scan.ranges[1].end == scan.seconds == 180


def test_vocals_ignores_gain_and_channel_layout(audio):
    speech, model = audio["speech"], load_model("ready:vocals")
    hiss = np.random.default_rng(0).normal(0, 0.3, len(speech))
    layouts = [(speech, hiss), (0 * speech, speech), (speech, -speech)]
    clips = [speech, speech / 100, *map(np.column_stack, layouts)]
    expected, *others = model.predict(clips, rate=SAMPLE_RATE)
    assert [prediction.label for prediction in others] == ["speech"] * 4
    assert [item.score for item in others] == pytest.approx([expected.score] * 4, abs=0.3)
    bursts = hiss * (np.arange(len(hiss)) % SAMPLE_RATE < SAMPLE_RATE // 2)
    call = np.column_stack([speech / 10, bursts])[: 5 * SAMPLE_RATE // 2]
    predictions = model.predict([call[:, 0], call], rate=SAMPLE_RATE)
    assert [prediction.label for prediction in predictions] == ["speech", "instrumental"]


def test_voice_models_find_sparse_speech_and_ignore_other_vocal_sounds(shared, whisper):
    vocals, language = load_model("ready:vocals"), load_model("ready:language", pretrained=whisper)
    sparse_speech = load(shared / "inputs-0.2.0/sparse-speech-ru.opus", SAMPLE_RATE)
    [scan] = vocals.scan(sparse_speech, rate=SAMPLE_RATE)
    assert scan.label == "speech"
    assert (scan.peak.start, scan.peak.end) == pytest.approx((200, 210), abs=2)
    paths = [
        shared / "corpora/esc-10/006 - Person sneeze/1-47274-A.ogg",
        shared / "corpora/blanket/data/resources/sounds/city.ogg",
        *sorted((shared / "corpora/coswara/20200413/3VWhvtBFHKMgEKxlXzMYeg5NeBN2").glob("cough*")),
    ]
    assert [prediction.label for prediction in language.predict(paths)] == ["instrumental"] * 4


@pytest.mark.slow
def test_language_identifies_sparse_speech_and_short_turn_with_whisper(shared):
    model, directory = load_model("ready:language"), shared / "inputs-0.2.0"
    assert model.predict(directory / "sparse-speech-ru.opus")[0].label == "ru"
    [scan] = model.scan(directory / "ru-es-ru.ogg")
    assert [segment.label for segment in scan.ranges] == ["ru", "es", "ru"]
    assert [segment.end for segment in scan.ranges] == pytest.approx([12, 18.5, 25], abs=2)


def stub_whispers(model, probabilities):
    """Make each Whisper return its `probabilities` by code. Return the indices called."""
    calls = []

    def score_languages(samples, whisper_index):
        calls.append(whisper_index)
        return np.log([probabilities[whisper_index].get(code, 1e-4) for code in LANGUAGES])

    model.score_languages = score_languages
    return calls


def test_language_runs_whisper_only_as_often_as_needed(audio, whisper):
    model = load_model("ready:language", pretrained=[whisper] * 2, classes="en,Spanish,fra")
    predict = partial(model.predict, rate=SAMPLE_RATE)
    calls = stub_whispers(model, [{"es": 0.99}])
    assert (predict(audio["music"])[0].label, calls) == ("instrumental", [])
    assert (predict(audio["song"])[0].label, calls) == ("es", [0, 0])
    calls = stub_whispers(model, [{"en": 0.4, "es": 0.3, "fr": 0.3}, {"en": 0.2, "fr": 0.8}])
    assert (predict(audio["speech"])[0].label, calls) == ("fr", [0, 1])
    [scan] = model.scan(audio["speech"], rate=SAMPLE_RATE)
    assert [scan.label, *(segment.label for segment in scan.ranges)] == ["fr", "fr"]
    stream = model.stream(SAMPLE_RATE)
    assert stream.feed(audio["speech"]) + stream.close() == scan.ranges


def test_language_scan_agrees_with_predict(audio, whisper):
    model = load_model("ready:language", pretrained=whisper)
    assert model.card.classes == list(LANGUAGES)
    track = np.concatenate([audio["music"], audio["song"], np.zeros(20 * SAMPLE_RATE, np.float32)])
    [scan] = model.scan(track, rate=SAMPLE_RATE)
    [prediction] = model.predict(track, rate=SAMPLE_RATE)
    assert scan.label == prediction.label in LANGUAGES
    assert (scan.ranges[0].label, scan.ranges[0].end) == ("instrumental", 40)
    assert (scan.ranges[-1].end, scan.seconds) == (100, 120)


def feed_by_second(stream, samples):
    """Return each segment that arrives before `close`, with its delay after its end in seconds."""
    return [
        (segment, second + 1 - segment.end)
        for second in range(-(-len(samples) // SAMPLE_RATE))
        for segment in stream.feed(samples[second * SAMPLE_RATE : (second + 1) * SAMPLE_RATE])
    ]


def test_vocals_stream_returns_segments_of_file_before_input_ends(audio):
    silence = np.zeros(25 * SAMPLE_RATE, np.float32)
    track = np.concatenate([audio["music"], audio["song"], silence, audio["music"]])
    model = load_model("ready:vocals")
    stream = model.stream(SAMPLE_RATE)
    segments, delays = zip(*feed_by_second(stream, track), strict=True)
    assert [*segments, *stream.close()] == model.scan(track, rate=SAMPLE_RATE)[0].ranges
    assert [segment.label for segment in segments[:2]] == ["instrumental", "vocal"]
    assert delays[0] < 35


def test_language_stream_with_trained_vocals_model_returns_segments_of_file(audio, whisper):
    model = load_model("ready:language", pretrained=whisper, classes="en,es,fr")
    artifact = make_random_detector("vocal")
    artifact.detectors[0] = replace(artifact.detectors[0], threshold=-1e3)
    vocals, track = artifact.create_model({}), audio["music"]
    stub_whispers(model, [{"es": 0.99}])
    stream = model.stream(SAMPLE_RATE, vocals=vocals)
    segments = stream.feed(track) + stream.close()
    assert segments == model.scan(track, rate=SAMPLE_RATE, vocals=vocals)[0].ranges
    assert [(segment.label, segment.end) for segment in segments] == [("es", 40)]
    assert model.predict(track, rate=SAMPLE_RATE, vocals=vocals)[0].label == "es"


@pytest.mark.parametrize("name", ["ready:vocals", "ready:language"])
def test_ready_stream_uses_constant_memory(audio, whisper, name):
    stream = load_model(name, pretrained=whisper).stream(SAMPLE_RATE)
    # 65.536 s are whole blocks of the stream, so its buffers are in similar states.
    samples, allocated_bytes = np.resize(audio["song"], 2**20), []
    stream.feed(samples)
    tracemalloc.start()
    for block in (samples, samples, samples, 0 * samples, 0 * samples):
        stream.feed(block)
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(allocated_bytes) - allocated_bytes[0] < samples.nbytes / 2


@pytest.mark.parametrize("name", ["ready:vocals", "ready:language"])
def test_ready_stream_notes_equal_note_of_scan(audio, whisper, name):
    model = load_model(name, pretrained=whisper)
    for clip in (np.zeros(40 * SAMPLE_RATE), audio["speech"][:80], audio["music"]):
        stream, [scan] = model.stream(SAMPLE_RATE), model.scan(clip, rate=SAMPLE_RATE)
        assert stream.feed(clip) + stream.close() == scan.ranges
        assert stream.notes == ([scan.note] if scan.note else [])


@pytest.mark.parametrize("name", ["ready:vocals", "ready:language", "ready:sounds"])
def test_threads_can_share_ready_model(audio, whisper, name):
    predict = partial(load_model(name, pretrained=whisper).predict, rate=SAMPLE_RATE)
    clips = [samples[: 8 * SAMPLE_RATE] for samples in audio.values()]
    with ThreadPoolExecutor(len(clips)) as executor:
        results = list(executor.map(predict, clips * 2))
    assert results == [*map(predict, clips)] * 2


@pytest.mark.parametrize("name", ["ready:language", "ready:sounds"])
def test_predict_memory_does_not_grow_with_duration(audio, whisper, name, monkeypatch):
    monkeypatch.setattr(language_search, "MAX_SAMPLE_SIZE", 4)
    predictor = load_model(name, pretrained=whisper).create_predictor(InferenceOptions())
    block = np.resize(audio["speech"], 10 * SAMPLE_RATE)

    def measure_peak_bytes(block_count):
        recording = Recording(None, lambda sample_rate: (block.copy() for _ in range(block_count)))
        tracemalloc.start()
        assert predictor.predict(recording).error is None
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_bytes(1)
    assert measure_peak_bytes(22) < measure_peak_bytes(8) + 600_000


def test_sounds_selects_classes_by_any_part_of_name(audio):
    model = load_model("ready:sounds", classes=["dog, infant cry", "Inside, small room"])
    assert model.task.targets == ("Dog", "Baby cry, infant cry", "Inside, small room")
    clips = [audio["dog"], audio["music"]]
    predictions, scans = model.predict(clips, rate=SAMPLE_RATE), model.scan(clips, rate=SAMPLE_RATE)
    labels = [prediction.label for prediction in predictions]
    assert labels == [scan.label for scan in scans] == ["Dog", "other"]
    assert predictions[0].score == pytest.approx(scans[0].peak.score)
    with pytest.raises(EarmarkError, match="Did you mean 'Cough'"):
        load_model("ready:sounds", classes="coughh")
    with pytest.raises(EarmarkError, match="no held-out scores for a false-alarm rate"):
        model.predict(clips, rate=SAMPLE_RATE, false_alarms_per_hour=2)


def test_sounds_prefers_any_detected_class_to_silence(audio):
    model, clip = load_model("ready:sounds"), np.pad(audio["speech"], 3 * SAMPLE_RATE)
    options = {"rate": SAMPLE_RATE, "prior": {"Silence": 0.999}}
    [prediction], [scan] = model.predict(clip, **options), model.scan(clip, **options)
    assert prediction.probabilities["Silence"] > prediction.probabilities["Speech"]
    assert prediction.label == scan.label == "Speech"
    assert {peak.label for peak in scan.peaks} == {segment.label for segment in scan.ranges}


def test_vocals_gates_trained_model_in_cascade(audio, small):
    model, vocals = load_model(small.language), load_model("ready:vocals")
    music, song = model.predict([audio["music"], audio["song"]], rate=SAMPLE_RATE, vocals=vocals)
    assert music.label == "instrumental"
    assert song.scores


@pytest.mark.usefixtures("shared")
def test_cascade_rejects_sounds_as_vocals_model(small):
    vocals = load_model("ready:sounds", classes="Singing")
    with pytest.raises(EarmarkError, match="either ready:vocals or a trained detector"):
        load_model(small.language).predict([], vocals=vocals)


def test_every_ready_model_has_measurements():
    models = json.loads(MEASUREMENTS_PATH.read_text())["models"]
    assert {name for name, tests in models.items() if tests} == {
        f"ready:{name}" for name in ("vocals", "language", "sounds")
    }


def test_measurements_are_of_packaged_voice_heads():
    calibration = json.loads(MEASUREMENTS_PATH.read_text())["calibration"]
    assert calibration["voice_heads"] == hash_file(HEADS_PATH)
