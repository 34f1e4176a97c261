"""Store, describe and model recordings of emotion and pain. `Store` is the way in."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from affstore.errors import AffstoreError, InputError, NotFoundError, OptionError, StoreError
from affstore.version import __version__

if TYPE_CHECKING:
    from affstore.models.estimators import MultiStageClassifier, SupervisedHMM
    from affstore.models.model import Model
    from affstore.store import Store
    from affstore.synthetic import make_dataset

__all__ = [
    "AffstoreError",
    "InputError",
    "Model",
    "MultiStageClassifier",
    "NotFoundError",
    "OptionError",
    "Store",
    "StoreError",
    "SupervisedHMM",
    "__version__",
    "make_dataset",
]

# Loaded on first use, so that `affstore --help` does not wait for NumPy.
_HOMES = {
    "Model": "affstore.models.model",
    "MultiStageClassifier": "affstore.models.estimators",
    "Store": "affstore.store",
    "SupervisedHMM": "affstore.models.estimators",
    "make_dataset": "affstore.synthetic",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'affstore' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
