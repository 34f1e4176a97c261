"""A model as files, without pickle: `model.json`, `.npy` arrays, and skops files for scikit-learn learners.

The class and field names below are the stored format. Renaming one needs a new version and a migration.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from affstore.errors import StoreError, listing
from affstore.models.emissions import Mixtures, Table
from affstore.models.first_stage import FirstStage
from affstore.models.hmm import Chain
from affstore.models.learners import Learner, Linear
from affstore.models.model import Model
from affstore.models.pipeline import Fitted
from affstore.models.projection import Projection
from affstore.models.recipe import Trial
from affstore.models.systems import LaterStages
from affstore.models.trees import Trees

MODEL_FORMAT = 1
_KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Chain,
        FirstStage,
        Fitted,
        LaterStages,
        Learner,
        Linear,
        Mixtures,
        Model,
        Projection,
        Table,
        Trees,
        Trial,
    )
}
_INLINE_CELLS = 2000
_TRUSTED = ("sklearn.", "numpy.", "scipy.")


def save_model(model: Model, folder: Path, write: Callable[[Path, np.ndarray], None] = np.save) -> None:
    """Arrays are named by their content, so `write` can tell one that it has already written elsewhere."""

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if value.size <= _INLINE_CELLS:
                return {"values": value.ravel().tolist(), "dtype": value.dtype.name, "shape": value.shape}
            content = hashlib.sha256(f"{value.dtype}{value.shape}".encode())
            content.update(np.ascontiguousarray(value).data)
            write(path := folder / f"{content.hexdigest()[:24]}.npy", value)
            return {"npy": path.name}
        if type(value) in _KINDS.values():
            names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
            return {
                "kind": type(value).__name__,
                "fields": {name: encode(getattr(value, name)) for name in names},
            }
        if isinstance(value, dict):
            return {"items": [[key, encode(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        if hasattr(value, "fit"):
            import skops.io

            skops.io.dump(value, path := folder / f"learner{len(list(folder.glob('*.skops')))}.skops")
            return {"skops": path.name}
        return value.item() if isinstance(value, np.generic) else value

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.json").write_text(json.dumps({"format_version": MODEL_FORMAT, "model": encode(model)}))


def load_model(locate: Callable[[str], Path], trusted: Sequence[str] = ()) -> Model:
    """`locate` gives the path of each file by its name. `trusted` names classes from outside scikit-learn."""

    def decode(value: Any) -> Any:
        match value:
            case {"values": values, "dtype": dtype, "shape": shape}:
                return np.array(values, dtype).reshape(shape)
            case {"npy": name}:
                return np.load(locate(name), allow_pickle=False)
            case {"skops": name}:
                return _load_learner(locate(name), trusted)
            case {"kind": kind, "fields": own}:
                return _KINDS[kind](**{name: decode(item) for name, item in own.items()})
            case {"items": items}:
                return {key: decode(item) for key, item in items}
            case list():
                return [decode(item) for item in value]
        return value

    try:
        document = json.loads(locate("model.json").read_bytes())
        if document["format_version"] > MODEL_FORMAT:
            raise StoreError("This model was saved by a newer affstore. Upgrade affstore to load it.")
        return decode(document["model"])
    except (OSError, EOFError, ValueError, KeyError) as error:
        raise StoreError(
            f"The model's files are missing or damaged ({error}). `retrain` rebuilds it."
        ) from None


def _load_learner(path: Path, trusted: Sequence[str]) -> Any:
    import skops.io

    needed = skops.io.get_untrusted_types(file=path)
    if others := [name for name in needed if not name.startswith(_TRUSTED) and name not in trusted]:
        raise StoreError(
            f"Loading this model would run {listing(others)}. If you trust that code, "
            f"load it with store.model(..., trusted={others})."
        )
    return skops.io.load(path, trusted=needed)
