"""Detect sounds in noise, find vocals in music and identify their language."""

from typing import TYPE_CHECKING

import lazy_loader

from earmark.process import check_platform

if TYPE_CHECKING:
    from earmark.api.annotation import annotate as annotate
    from earmark.api.batch import predict as predict
    from earmark.api.batch import scan as scan
    from earmark.api.comparison import compare as compare
    from earmark.api.evaluation import evaluate as evaluate
    from earmark.api.extraction import extract as extract
    from earmark.api.importing import import_annotations as import_annotations
    from earmark.api.indexing import index as index
    from earmark.api.model_info import read_model_card as read_model_card
    from earmark.api.review import write_review_page as write_review_page
    from earmark.api.searching import search as search
    from earmark.api.study_config import write_config as write_config
    from earmark.api.training import train as train
    from earmark.api.workflow import run_workflow as run_workflow
    from earmark.errors import EarmarkError as EarmarkError
    from earmark.inference.model import load_model as load_model

_get_lazy_attribute, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submodules=["audio", "evaluation", "features", "models"],
    submod_attrs={
        "api.annotation": ["annotate"],
        "api.batch": ["predict", "scan"],
        "api.comparison": ["compare"],
        "api.evaluation": ["evaluate"],
        "api.extraction": ["extract"],
        "api.importing": ["import_annotations"],
        "api.indexing": ["index"],
        "api.model_info": ["read_model_card"],
        "api.review": ["write_review_page"],
        "api.searching": ["search"],
        "api.study_config": ["write_config"],
        "api.training": ["train"],
        "api.workflow": ["run_workflow"],
        "errors": ["EarmarkError"],
        "inference.model": ["load_model"],
    },
)


def __getattr__(name: str) -> object:
    """Import a public name on first use. On Windows, that would fail in an import of `fcntl`."""
    if name in __all__ and name != "EarmarkError":
        check_platform()
    return _get_lazy_attribute(name)
