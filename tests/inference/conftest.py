import pytest
from inference.segmenter_models import make_segmenter_detector
from inference.small_models import build_small_models


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return build_small_models(tmp_path_factory.getbasetemp() / "small-models")


@pytest.fixture(params=["cepstra", "dense"])
def segmenter_detector(request):
    """The artifact of a detector with a segmenter, on each embedding model."""
    if request.param == "dense":
        request.getfixturevalue("shared")
    return make_segmenter_detector(request.param)
