"""Gaussian mixtures, adaptation, supervectors, i-vectors, linear classifiers and score fusion."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from earmark.models.gmm import DiagonalGMM as DiagonalGMM

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"gmm": ["DiagonalGMM"]})
