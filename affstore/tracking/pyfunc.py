"""What MLflow's `load_model` and `models serve` call. Saved models name this module, so it cannot move."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
import pandas as pd
from mlflow.exceptions import MlflowException

from affstore.errors import InputError
from affstore.models.model import Model
from affstore.models.serialize import load_model

DATA, REFERENCE = "data", ".uri"


@dataclass(frozen=True)
class ServedModel:
    model: Model

    def predict(self, data: Any, params: Any = None) -> pd.DataFrame:
        try:
            return pd.DataFrame(self.model.columns(self.model.predict(data)))
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def load_folder(folder: Path, trusted: Sequence[str] = ()) -> Model:
    def locate(name: str) -> Path:
        path = folder / DATA / name
        reference = path.with_suffix(REFERENCE)
        if reference.exists():  # On a server, 0.1.0 left a large array with one model of a command.
            return Path(
                mlflow.artifacts.download_artifacts(json.loads(reference.read_text()), dst_path=scratch)
            )
        return path

    with TemporaryDirectory() as scratch:
        return load_model(locate, trusted)


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(load_folder(Path(path)))
