"""A conventional implementation of the detection paper's table 1, on librosa and scikit-learn.

It uses two cores and float32, reads each file once, and adds noise to the test clips only.
"""

import csv
import json
import sys
from pathlib import Path

import librosa
import numpy as np
import soundfile
from joblib import Parallel, delayed
from scipy.fft import dct
from sklearn.metrics import roc_curve
from sklearn.mixture import GaussianMixture

FEATURES = ("TD", "CMS.TD", "CMVN.TD", "NTD")
SNRS_DB = (15, 10, 5)


def extract_features(samples: np.ndarray, sample_rate: int) -> dict[str, np.ndarray]:
    """Return a (segments, 104) array of mono `samples` for each name in `FEATURES`."""
    preemphasized = np.append(samples[0], samples[1:] - 0.97 * samples[:-1]) * 32768
    mel = librosa.feature.melspectrogram(
        y=preemphasized, sr=sample_rate, n_fft=512, win_length=275, hop_length=110,
        window="hamming", center=False, power=1.0, n_mels=26, htk=True, norm=None,
    )  # fmt: skip
    cepstra = librosa.feature.mfcc(S=np.log(np.maximum(mel, 1)), n_mfcc=13, lifter=22)
    mean, deviation = cepstra.mean(axis=1), cepstra.std(axis=1) + 1e-3
    segments = librosa.util.frame(cepstra, frame_length=48, hop_length=25).transpose(2, 0, 1)
    td = dct(segments)[..., :8] / 2
    cms = td.copy()
    cms[..., 0] -= 48 * mean
    cmvn = cms / deviation[:, None]
    ntd = td / (segments[:, 1:].std(axis=(1, 2), ddof=1)[:, None, None] + 1e-3)
    ntd[..., 0] = cmvn[..., 0]
    variants = zip(FEATURES, (td, cms, cmvn, ntd), strict=True)
    return {name: matrices.reshape(len(td), -1).astype(np.float32) for name, matrices in variants}


def extract_condition_features(path: Path, is_test: bool, seed: int) -> list[dict[str, np.ndarray]]:
    """Return the features of the clean clip and, if `is_test`, in white noise at each SNR."""
    samples, sample_rate = soundfile.read(path, dtype="float32")
    signals = [samples]
    if is_test:
        noise = np.random.default_rng(seed).standard_normal(len(samples), np.float32)
        rms = np.sqrt(np.mean(samples**2))
        signals += [samples + noise * rms * 10 ** (-snr_db / 20) for snr_db in SNRS_DB]
    return [extract_features(signal, sample_rate) for signal in signals]


def fit_and_score(training_vectors: np.ndarray, test_sets: list[np.ndarray]) -> list[np.ndarray]:
    """Fit a GMM, and return the mean log-likelihood of each clip of each test set.

    Args:
        training_vectors: (segments, 104).
        test_sets: One (clips, segments, 104) array per condition.
    """
    # In float32, silent segments cause negative variances unless the data is scaled and floored.
    gmm = GaussianMixture(128, covariance_type="diag", reg_covar=1e-3, random_state=0)
    center, scale = training_vectors.mean(axis=0), training_vectors.std(axis=0)
    gmm.fit((training_vectors - center) / scale)
    clip_scores = []
    for clips in test_sets:
        segment_scores = gmm.score_samples((clips.reshape(-1, 104) - center) / scale)
        clip_scores.append(
            segment_scores.reshape(len(clips), -1).mean(axis=1) - np.log(scale).sum()
        )
    return clip_scores


def main(manifest_path: Path, positive_label: str) -> None:
    """Print a JSON object that maps each feature to its EER (%) in each condition."""
    with manifest_path.open() as file:
        rows = list(csv.DictReader(file))
    labels = np.array([row["label"] == positive_label for row in rows])
    is_test = np.array([row["split"] == "test" for row in rows])
    with Parallel(2) as parallel:
        clip_features = parallel(
            delayed(extract_condition_features)(
                manifest_path.parent / row["path"], is_test[index], index
            )
            for index, row in enumerate(rows)
        )

        def select_features(mask: np.ndarray, condition: int, feature: str) -> list[np.ndarray]:
            return [clip_features[index][condition][feature] for index in np.flatnonzero(mask)]

        conditions = range(1 + len(SNRS_DB))
        scores = parallel(
            delayed(fit_and_score)(
                np.vstack(select_features(~is_test & (labels == label), 0, name)),
                [np.stack(select_features(is_test, condition, name)) for condition in conditions],
            )
            for name in FEATURES
            for label in (False, True)
        )
    eers_by_feature: dict[str, list[float]] = {name: [] for name in FEATURES}
    for name, negative_scores, positive_scores in zip(
        FEATURES, scores[::2], scores[1::2], strict=True
    ):
        for ratios in np.subtract(positive_scores, negative_scores):
            false_alarm_rates, recalls, _ = roc_curve(labels[is_test], ratios)
            eer_index = np.argmin(np.abs(false_alarm_rates + recalls - 1))
            eers_by_feature[name].append(100 * false_alarm_rates[eer_index])
    print(json.dumps(eers_by_feature))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
