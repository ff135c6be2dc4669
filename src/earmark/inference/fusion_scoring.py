"""Score a recording of any length with a fusion of systems, in chunks or in windows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from earmark.audio.chunking import WINDOW_SECONDS, BufferedAudioReader, get_skip_reason, iter_chunks
from earmark.features.extractor import AudioChunk, Extractor, FeatureSpec, FrontEnd, open_extractor
from earmark.inference.artifact import SearchPaths
from earmark.inference.blas import limit_blas_threads
from earmark.inference.scores import VoiceMargin, WindowScores
from earmark.inference.tee import TeeAudioSource
from earmark.inference.windows import Audio, PositionedChunk, iter_windows, open_reader
from earmark.training.fusion import Fusion
from earmark.training.system import System

_WINDOWS_PER_BATCH = 24


class FusionEnsemble:
    """The loaded extractors and scorers of `systems`, combined by `fusion`."""

    def __init__(
        self,
        front_end: FrontEnd,
        systems: Sequence[System],
        fusion: Fusion,
        search_paths: SearchPaths,
    ) -> None:
        self.front_end, self.systems, self.fusion = front_end, systems, fusion
        self.extractors: dict[FeatureSpec, Extractor] = {}
        for system in systems:
            if (feature := system.spec.feature) not in self.extractors:
                paths = search_paths.get(feature.source, ())
                self.extractors[feature] = open_extractor(feature, front_end, system.sha256, paths)
        self._scorers = [system.make_scorer(len(fusion.bias)) for system in systems]
        self._wideband_rates = {
            feature: extractor.native_sample_rate
            for feature, extractor in self.extractors.items()
            if extractor.native_sample_rate and front_end.wideband
        }

    def score_systems(
        self, chunk: AudioChunk, wideband_samples: Mapping[int, np.ndarray] | None = None
    ) -> np.ndarray:
        """Return the raw scores of `chunk`, of shape (systems, classes).

        `wideband_samples` is the same interval at each native sample rate of the extractors.
        """

        @cache
        def get_parts(rate: int, is_normalized: bool) -> list[AudioChunk]:
            wideband = replace(chunk, wideband_samples=(wideband_samples or {}).get(rate))
            return (
                wideband.normalize_confounds(self.front_end, rate) if is_normalized else [wideband]
            )

        @cache
        def extract_vectors(feature: FeatureSpec, is_normalized: bool) -> np.ndarray:
            parts = get_parts(self._wideband_rates.get(feature, 0), is_normalized)
            return self.extractors[feature].extract_from_parts(parts)

        return np.array(
            [
                scorer(extract_vectors(system.spec.feature, system.spec.uniform))
                for system, scorer in zip(self.systems, self._scorers, strict=True)
            ]
        )

    def score_chunks(self, audio: Audio) -> WindowScores:
        """Score a clip in the same chunks as the workflow."""
        sample_rate = self.front_end.sample_rate
        chunks = (
            (start_sample, AudioChunk.from_samples(samples, sample_rate))
            for start_sample, samples in iter_chunks(open_reader(audio, sample_rate), sample_rate)
        )
        return self._score_block(chunks, self._open_wideband_readers(audio), None)

    def score_windows(
        self, audio: Audio, window: float = WINDOW_SECONDS, hop: float = WINDOW_SECONDS / 2
    ) -> WindowScores:
        """Score windows of `window` seconds every `hop` seconds."""
        return WindowScores.from_blocks(self.iter_window_scores(audio, window, hop))

    def iter_window_scores(
        self,
        audio: Audio,
        window: float,
        hop: float,
        open_voice_margin: Callable[[Audio, float, float], VoiceMargin] | None = None,
    ) -> Iterator[WindowScores]:
        """Yield the windows of `score_windows`: one by one for a stream, and otherwise together.

        With the `open_voice_margin` of a vocals model, only windows with voice are scored.
        """
        sample_rate, is_stream = self.front_end.sample_rate, isinstance(audio, TeeAudioSource)
        shift_samples = self.front_end.mfcc.get_shift_samples(sample_rate)
        # A hop of whole MFCC frames lets neighboring windows share their cepstra.
        hop_samples = max(1, round(hop * sample_rate / shift_samples)) * shift_samples
        windows = iter_windows(
            open_reader(audio, sample_rate),
            sample_rate,
            round(window * sample_rate),
            hop_samples,
            1 if is_stream else _WINDOWS_PER_BATCH,
        )
        wideband_readers = self._open_wideband_readers(audio)
        # The readers above come first, since a vocals model may start to read a stream at once.
        get_margin = open_voice_margin(audio, window, hop) if open_voice_margin else None
        blocks: Iterable[Iterable[PositionedChunk]] = zip(windows) if is_stream else [windows]
        return (self._score_block(block, wideband_readers, get_margin) for block in blocks)

    def _open_wideband_readers(self, audio: Audio) -> dict[int, BufferedAudioReader]:
        return {rate: open_reader(audio, rate) for rate in {*self._wideband_rates.values()}}

    def _score_block(
        self,
        chunks: Iterable[PositionedChunk],
        wideband_readers: Mapping[int, BufferedAudioReader],
        get_margin: VoiceMargin | None,
    ) -> WindowScores:
        sample_rate = self.front_end.sample_rate
        no_scores = np.full((len(self.systems), len(self.fusion.bias)), np.nan)
        times, scores, margins, skip_reason = [], [], [], None
        with limit_blas_threads():
            for start_sample, chunk in chunks:
                start = start_sample / sample_rate
                end = (start_sample + len(chunk.samples)) / sample_rate
                skip_reason = get_skip_reason(
                    chunk.samples, sample_rate, self.front_end.min_seconds
                )
                # Every reader advances even for a skipped chunk, or a stream would accumulate.
                wideband_samples = {
                    rate: reader.read_interval(start, end, rate)
                    for rate, reader in wideband_readers.items()
                }
                margin = get_margin(start, end) if get_margin else 1
                is_scored = margin > 0 and not skip_reason
                times.append((start, end))
                margins.append(margin)
                scores.append(
                    self.score_systems(chunk, wideband_samples) if is_scored else no_scores
                )
        member_scores = dict(zip(self.fusion.members, np.swapaxes(scores, 0, 1), strict=True))
        log_likelihoods = self.fusion.compute_log_likelihoods(member_scores)
        return WindowScores(
            np.array(times),
            log_likelihoods,
            (skip_reason or "silence") if np.isnan(log_likelihoods).all() else None,
            self.fusion.compute_familiarity(member_scores),
            np.array(margins) <= 0,
        )
