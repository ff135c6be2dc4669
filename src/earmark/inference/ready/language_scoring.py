"""The scorer of `ready:language`: from audio to utterances, and to their languages."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from earmark.audio.chunking import WINDOW_SECONDS
from earmark.inference.base_model import Model
from earmark.inference.ready.language_pooling import LanguagePooler, UtteranceScorer
from earmark.inference.ready.language_search import UtteranceSample, search_languages
from earmark.inference.ready.smoothing import iter_smoothed_windows
from earmark.inference.ready.utterances import (
    NO_VOICE_NOTE,
    Utterance,
    iter_sampled_chunks,
    split_chunk,
)
from earmark.inference.ready.voice import VoiceChunk, analyze_chunk, open_chunks, score_recording
from earmark.inference.ready.voice_heads import VoiceHeads
from earmark.inference.scores import ClipScores, Scorer, WindowScores
from earmark.inference.windows import Audio

_CERTAIN_LOGIT = 10.0


class _VoiceReader:
    """The utterances of one recording. `vocals` finds the voice or, if it is None, `heads` do."""

    def __init__(self, heads: VoiceHeads, vocals: Model | None, audio: Audio) -> None:
        self._heads = heads
        self._logits: list[np.ndarray] = []
        self._skip_reason: str | None = None
        # This reader comes first, since a vocals model may start to read a stream at once.
        chunks = open_chunks(audio)
        self._get_margin = vocals and vocals.open_voice_margin(
            audio, WINDOW_SECONDS, WINDOW_SECONDS
        )
        head = deque(islice(chunks, 2))
        self.is_single_chunk = len(head) == 1
        self._chunks = chain((head.popleft() for _ in range(len(head))), chunks)

    def iter_utterances(self, *, keeps_logits: bool = True) -> Iterator[Utterance]:
        """Yield every utterance and every interval without voice."""
        for chunk in self._chunks:
            yield from self._split_chunk(analyze_chunk(self._heads, *chunk), keeps_logits)

    def iter_weighted_utterances(self) -> Iterator[tuple[Utterance, float]]:
        """Yield what a prediction needs of `iter_utterances`, with the seconds each represents."""
        if self._get_margin:
            return ((utterance, utterance.seconds) for utterance in self.iter_utterances())
        return (
            (utterance, weight * utterance.seconds)
            for chunk, weight in iter_sampled_chunks(self._heads, self._chunks)
            for utterance in self._split_chunk(chunk, True)
        )

    def get_skipped_result(self, has_utterances: bool) -> ClipScores | None:
        """Return the result of the recording, once it is read, if it has no language."""
        if not self._logits:
            return ClipScores(skip_reason=self._skip_reason)
        if has_utterances and (
            self._get_margin or score_recording(np.concatenate(self._logits)).argmax()
        ):
            return None
        return ClipScores(skip_reason=NO_VOICE_NOTE, is_unvoiced=True)

    def _split_chunk(self, chunk: VoiceChunk, keeps_logits: bool) -> Iterator[Utterance]:
        if self._get_margin:
            # The vocals model advances even for a skipped chunk, or a stream would accumulate.
            has_voice = self._get_margin(chunk.times[0, 0], chunk.times[-1, 1]) > 0
            logits = chunk.logits.copy()
            logits[:, 0] = _CERTAIN_LOGIT if has_voice else -_CERTAIN_LOGIT
            chunk = chunk._replace(logits=logits)
        self._skip_reason = chunk.skip_reason
        if keeps_logits and not chunk.skip_reason:
            self._logits.append(chunk.logits)
        return split_chunk(chunk, self.is_single_chunk)


class LanguageScorer(Scorer):
    """Its windows are utterances, and the intervals without voice between them."""

    window = hop = WINDOW_SECONDS
    no_voice_note = NO_VOICE_NOTE

    def __init__(
        self,
        heads: VoiceHeads,
        vocals: Model | None,
        scorer: UtteranceScorer,
        classes: Sequence[str],
    ) -> None:
        self._heads, self._vocals, self._scorer, self._classes = heads, vocals, scorer, classes

    def iter_scores(self, audio: Audio) -> Iterator[WindowScores]:
        """Yield each window as a block, smoothed with bounded lookahead."""
        reader = _VoiceReader(self._heads, self._vocals, audio)
        utterances = reader.iter_utterances(keeps_logits=False)
        return self._iter_windows(utterances, LanguagePooler(self._scorer))

    def score_clip(self, audio: Audio) -> ClipScores:
        """Read the whole recording, and identify a sample of its utterances."""
        reader, sample = _VoiceReader(self._heads, self._vocals, audio), UtteranceSample()
        if reader.is_single_chunk:
            return self._score_every_utterance(reader)[1]
        for utterance, weight in reader.iter_weighted_utterances():
            if not utterance.skip_reason:
                sample.add_utterance(utterance, weight)
        if result := reader.get_skipped_result(bool(sample.entries)):
            return result
        return search_languages(sample.entries, self._scorer).compute_result(self._classes)

    def score_all(self, audio: Audio) -> tuple[WindowScores, ClipScores]:
        """Return the scores of every window, and those of the recording by their voiced time."""
        return self._score_every_utterance(_VoiceReader(self._heads, self._vocals, audio))

    def _score_every_utterance(self, reader: _VoiceReader) -> tuple[WindowScores, ClipScores]:
        pooler = LanguagePooler(self._scorer)
        windows = WindowScores.from_blocks(self._iter_windows(reader.iter_utterances(), pooler))
        skipped_result = reader.get_skipped_result(bool(pooler))
        return windows, skipped_result or pooler.compute_result(self._classes)

    def _iter_windows(
        self, utterances: Iterable[Utterance], pooler: LanguagePooler
    ) -> Iterator[WindowScores]:
        """Yield the calibrated scores of each of `utterances`, and add it to `pooler`."""
        pending: deque[Utterance] = deque()
        for window in iter_smoothed_windows(self._iter_evidence(utterances, pending)):
            utterance = pending.popleft()
            if window.skip_reason:
                yield window
                continue
            posteriors = np.exp(window.log_likelihoods[0])
            class_index = int(posteriors.argmax())
            pooler.add_utterance(utterance, class_index, utterance.seconds)
            scores = self._scorer.get_scores(utterance)
            probabilities = self._scorer.compute_probabilities(scores, utterance.sung_probability)
            if probabilities.argmax() != class_index:
                # Only its neighbors support this language, and they have their own probability.
                weight = probabilities[class_index]
                probabilities = weight * posteriors + (1 - weight) / len(posteriors)
            yield replace(window, log_likelihoods=np.log(probabilities)[None])

    def _iter_evidence(
        self, utterances: Iterable[Utterance], pending: deque[Utterance]
    ) -> Iterator[WindowScores]:
        """Yield the evidence of each of `utterances`, after appending it to `pending`."""
        scorer, previous_index = self._scorer, None
        for utterance in utterances:
            times, skip_reason = np.array([[utterance.start, utterance.end]]), utterance.skip_reason
            evidence = np.full(len(self._classes), np.nan)
            if not skip_reason:
                previous_index = scorer.run_cascade(utterance, previous_index)
                evidence = scorer.get_evidence(utterance)
            pending.append(replace(utterance, samples=np.empty(0)))
            is_unvoiced = skip_reason == NO_VOICE_NOTE
            yield WindowScores.from_scores(
                times, evidence[None], skip_reason, is_unvoiced=is_unvoiced
            )
