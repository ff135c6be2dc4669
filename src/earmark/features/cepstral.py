"""The features that are computed from cepstra, under the papers' names."""

import pkgutil
from dataclasses import replace
from functools import lru_cache
from importlib import import_module

import numpy as np

from earmark.features import families
from earmark.features.cepstra import FeatureError, MfccSettings, mfcc
from earmark.features.extractor import AudioChunk, Extractor, FrontEnd
from earmark.features.families import CepstralFeature


def list_family_modules() -> list[str]:
    """Return the qualified name of each module in `families`."""
    modules = pkgutil.iter_modules(families.__path__)
    return [f"{families.__name__}.{module.name}" for module in modules]


@lru_cache(maxsize=256)
def parse_feature(name: str) -> CepstralFeature:
    """Parse a name such as ``NTD`` or ``MSDC19,1,2,2``, ignoring case and whitespace."""
    normalized_name = "".join(str(name).split()).upper()
    examples = []
    for family in map(import_module, list_family_modules()):
        if feature := family.parse_name(normalized_name):
            return feature
        examples += family.EXAMPLES
    raise FeatureError(
        f"unknown feature {name!r}. Use a name like {', '.join(map(repr, examples))}. "
        "In a YAML list written with [ ], a name with commas needs quotes."
    )


def extract(
    samples: np.ndarray,
    rate: int,
    name: str,
    *,
    mute: float = 0.0,
    settings: MfccSettings | None = None,
) -> np.ndarray:
    """Compute a cepstral feature: (vectors, dimension) float32. Thread-safe.

    Args:
        samples: Mono floats in [-1, 1].
        rate: Their sample rate in Hz.
        name: The feature, such as ``NTD`` or ``SDC7,1,3,7``.
        mute: Frames whose c0 is below this threshold are excluded.
        settings: By default, the window is that of the feature's paper. The feature always
            determines the number of coefficients.
    """
    feature = parse_feature(name)
    settings = settings or MfccSettings(window_ms=feature.window_ms)
    cepstra = mfcc(samples, rate, replace(settings, coefficients=feature.coefficients))
    return feature.from_cepstra(cepstra, mute=mute)


def get_mfcc_settings(name: str, front_end: FrontEnd) -> MfccSettings:
    """Return the front end's MFCC settings, with enough coefficients for the feature `name`.

    A feature that needs more than the front end has gets one per filter, so that all such
    features share one set of cepstra.
    """
    settings, required_count = front_end.mfcc, parse_feature(name).coefficients
    if required_count > settings.filters:
        raise FeatureError(
            f"feature {name} needs {required_count} coefficients, "
            f"but mfcc has only {settings.filters} filters"
        )
    if required_count <= settings.coefficients:
        return settings
    return replace(settings, coefficients=settings.filters)


class CepstralExtractor(Extractor):
    """The extractor of every feature in `families`. Thread-safe."""

    def load_resources(self) -> None:
        """Parse the feature's name and choose its MFCC settings."""
        self._cepstral_feature = parse_feature(self.feature.name)
        self._settings = get_mfcc_settings(self.feature.name, self.front_end)
        self.dimension = self._cepstral_feature.dimension

    def extract_vectors(self, chunk: AudioChunk) -> np.ndarray:
        """Compute (vectors, dimension) float32 from the cepstra of `chunk`."""
        cepstra = chunk.get_cepstra(self._settings)
        return self._cepstral_feature.from_cepstra(cepstra, mute=self.feature.mute)


EXTRACTOR = CepstralExtractor
