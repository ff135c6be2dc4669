"""The expansions of the abbreviations in tables and figures."""

import re

_EXPANSIONS = {
    "AER": "average error rate: the percentage of clips that are misclassified",
    "AUC": "area under the receiver operating characteristic",
    "Cavg": "average detection cost",
    "Cllr": "log-likelihood-ratio cost",
    "CMS": "cepstral mean subtraction",
    "CMVN": "cepstral mean and variance normalisation",
    "DCASE": "Detection and Classification of Acoustic Scenes and Events, a challenge",
    "DET": "detection error trade-off",
    "EER": "equal error rate: the rate at which misses and false alarms are equal",
    "F1": "harmonic mean of precision and recall",
    "FSDC": "fused shifted delta cepstra: several settings, concatenated",
    "GMM": "Gaussian mixture model",
    "LS-SVM": "least-squares support vector machine",
    "MFCC": "mel-frequency cepstral coefficients",
    "MSDC": "MFCC and shifted delta cepstra, concatenated",
    "NTD": "normalised segmental two-dimensional MFCC, the detection paper's proposal",
    "PSDS": "polyphonic sound detection score",
    "ROC": "receiver operating characteristic",
    "SDC": "shifted delta cepstra",
    "SNR": "signal-to-noise ratio",
    "SVM": "support vector machine",
    "TD": "segmental two-dimensional MFCC: how the cepstra change within half a second",
    "UBM": "universal background model",
}
# A feature's name may continue with its settings, as in SDC7,1,3,7.
_ABBREVIATION = re.compile(rf"\b({'|'.join(_EXPANSIONS)})s?(?![A-Za-z])")


def find_abbreviations(text: str) -> dict[str, str]:
    """Return the expansion of each abbreviation in `text` or in those expansions, sorted."""
    names = set(_ABBREVIATION.findall(text))
    names.update(_ABBREVIATION.findall(" ".join(_EXPANSIONS[name] for name in names)))
    return {name: expansion for name, expansion in _EXPANSIONS.items() if name in names}
