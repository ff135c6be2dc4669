"""Audio decoding, resampling, chunking, augmentation and synthesis."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from earmark.audio.decode import load as load

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"decode": ["load"]})
