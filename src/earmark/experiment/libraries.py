"""The libraries whose versions can change a result, for fingerprints and provenance alike."""

from functools import cache
from importlib.metadata import PackageNotFoundError, version

LIBRARIES = {
    "ai_edge_litert": "ai-edge-litert",
    "av": "av",
    "chardet": "chardet",
    "matplotlib": "matplotlib",
    "numba": "numba",
    "numpy": "numpy",
    "onnxruntime": "onnxruntime",
    "pandas": "pandas",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "soundfile": "soundfile",
    "soxr": "soxr",
}
"""Each library's distribution name, by its import name."""


@cache
def get_library_version(distribution: str) -> str:
    """Return the installed version of a distribution, or "not installed"."""
    try:
        return version(distribution)
    except PackageNotFoundError:
        return "not installed"
