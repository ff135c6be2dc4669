"""The stage of the rules `compute_mfcc` and `compute_noisy_mfcc`."""

from pathlib import Path

from earmark.experiment.conditions import Condition, iter_waveforms
from earmark.experiment.stores.ragged import write_ragged_arrays
from earmark.features.cepstra import MfccSettings
from earmark.features.extractor import AudioChunk


def run(
    *,
    output: Path,
    audio: Path,
    listing: Path,
    noise: Path | None = None,
    condition: Condition,
    sample_rate: int,
    mfcc_settings: MfccSettings,
) -> None:
    """Compute the MFCCs of a shard's clips under `condition`."""
    waveforms = iter_waveforms(audio, condition, sample_rate, listing, noise)
    cepstra = (
        (clip_id, start, AudioChunk.from_samples(samples, sample_rate).get_cepstra(mfcc_settings))
        for clip_id, start, samples in waveforms
    )
    write_ragged_arrays(output, cepstra)
