"""Feature extraction: cepstral features, embedding models and custom features."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from earmark.features.cepstra import MfccSettings as MfccSettings
    from earmark.features.cepstra import mfcc as mfcc
    from earmark.features.cepstral import extract as extract

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"cepstra": ["MfccSettings", "mfcc"], "cepstral": ["extract"]}
)
