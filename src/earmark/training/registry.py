"""The modules behind the stored names of system kinds.

`SystemSpec` imports this module by name, so it is in no system's fingerprint: a new entry reruns
nothing, and a changed entry reruns only the systems of that kind.
"""

import pkgutil
from functools import cache

from earmark.training import systems

# The keys are stored in protocols, model files and metrics.csv, and must not change.
_KIND_MODULES = {
    "gmm": "earmark.training.systems.gmm",
    "gmm-ubm": "earmark.training.systems.gmm_ubm",
    "i-vector": "earmark.training.systems.ivector",
    "ls-svm": "earmark.training.systems.ls_svm",
    "own": "earmark.training.systems.custom",
    "pretrained": "earmark.training.systems.pretrained",
    "pretrained-guess": "earmark.training.systems.pretrained_zero_shot",
    "svm": "earmark.training.systems.svm",
}


@cache
def find_kind_modules() -> dict[str, str]:
    """Map each kind to its module. An unlisted `nearest_mean.py` is the kind `nearest-mean`."""
    modules = {
        module.name.replace("_", "-"): f"{systems.__name__}.{module.name}"
        for module in pkgutil.iter_modules(systems.__path__)
    }
    unlisted = {kind: name for kind, name in modules.items() if name not in _KIND_MODULES.values()}
    return _KIND_MODULES | unlisted
