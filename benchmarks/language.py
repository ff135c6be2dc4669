"""`earmark predict ready:language` against faster-whisper, end to end on one core."""

import csv
import resource
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.command import EARMARK_COMMAND
from benchmarks.harness import Comparison
from benchmarks.voice_corpora import iter_sentences, iter_tracks

SENTENCE_STRIDE = 3
PEER_SCRIPT = """
import sys
from collections import Counter
from faster_whisper import WhisperModel, decode_audio

model = WhisperModel(sys.argv[1], "cpu", compute_type="int8", cpu_threads=1)
print("label")
for path in sys.argv[2:]:
    audio = decode_audio(path)
    chunks = (audio[start : start + 480_000] for start in range(0, len(audio), 480_000))
    print(Counter(model.detect_language(chunk)[0] for chunk in chunks).most_common(1)[0][0])
"""


def run_benchmark(data_directory: Path) -> list[Comparison]:
    """Convert whisper-base for the peer, and time both on the corpora in `data_directory`."""
    from ctranslate2.converters import TransformersConverter

    with TemporaryDirectory() as model_directory:
        file_names = ["tokenizer.json", "preprocessor_config.json"]
        converter = TransformersConverter("openai/whisper-base", copy_files=file_names)
        converter.convert(model_directory, quantization="int8", force=True)
        peer_command = [sys.executable, "-c", PEER_SCRIPT, model_directory]
        return _compare_commands(data_directory.absolute(), peer_command)


def _compare_commands(data_directory: Path, peer_command: Sequence[str]) -> list[Comparison]:
    sentences = [item for item in iter_sentences(data_directory) if not item.is_development]
    sentence_languages, song_languages = (
        {str(recording.path): recording.language for recording in recordings if recording.language}
        for recordings in (sentences[::SENTENCE_STRIDE], iter_tracks(data_directory))
    )
    earmark_command = [*EARMARK_COMMAND, "predict", "ready:language", "-j1", "--format=csv"]
    _measure_command(earmark_command, sentence_languages)  # downloads and converts the weights
    comparisons = []
    for unit, languages_by_path, peer_suffix in (
        ("sentences", sentence_languages, ""),
        ("songs", song_languages, ", majority vote of 30 s chunks"),
    ):
        earmark_seconds, earmark_correct = _measure_command(earmark_command, languages_by_path)
        peer_seconds, peer_correct = _measure_command(peer_command, languages_by_path)
        comparisons.append(
            Comparison(
                workload=f"`ready:language` on {len(languages_by_path)} {unit}, end to end",
                peer=f"faster-whisper, whisper-base in int8{peer_suffix}",
                earmark_seconds=earmark_seconds,
                peer_seconds=peer_seconds,
                target_speedup=5.0,
                check_description=f"{earmark_correct} correct against {peer_correct}",
                check_passed=earmark_correct >= peer_correct,
                note="CPU seconds",
            )
        )
    return comparisons


def _measure_command(
    command: Sequence[str], languages_by_path: dict[str, str]
) -> tuple[float, int]:
    """Run `command` on the paths. Return its CPU seconds and its number of correct predictions."""
    start_seconds = _get_child_cpu_seconds()
    output = subprocess.check_output([*command, *languages_by_path], text=True)
    cpu_seconds = _get_child_cpu_seconds() - start_seconds
    rows = csv.DictReader(output.splitlines())
    correct_count = sum(
        row["label"] == language
        for row, language in zip(rows, languages_by_path.values(), strict=True)
    )
    return cpu_seconds, correct_count


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
