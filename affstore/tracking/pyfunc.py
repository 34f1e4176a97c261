"""What MLflow's `load_model` and `models serve` call. Saved models name this module, so it cannot move."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from affstore.errors import InputError
from affstore.models.model import Model
from affstore.models.storage import load_model

DATA, REFERENCE = "data", ".uri"


@dataclass(frozen=True)
class ServedModel:
    model: Model

    def predict(self, data: Any, params: Any = None) -> pd.DataFrame:
        """Rows in time order. They are one sequence, unless a frame has `sequence` (and `subject`)."""
        lengths = subjects = None
        if isinstance(data, pd.DataFrame) and "sequence" in data and len(data):
            starts = np.flatnonzero(np.diff(pd.factorize(data["sequence"])[0], prepend=-2))
            if len(starts) > data["sequence"].nunique(dropna=False):
                raise MlflowException.invalid_parameter_value("Each sequence's rows must stand together.")
            lengths = np.diff(starts, append=len(data)).tolist()
            if "subject" in data:
                subjects = [None if pd.isna(name) else str(name) for name in data["subject"].iloc[starts]]
        try:
            return pd.DataFrame(self.model.columns(self.model.predict(data, lengths, subjects)))
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def load_folder(folder: Path, trusted: Sequence[str] = ()) -> Model:
    def locate(name: str) -> Path:
        path = folder / DATA / name
        if (reference := path.with_suffix(REFERENCE)).exists():  # held by another run on the same server
            return Path(mlflow.artifacts.download_artifacts(json.loads(reference.read_text())))
        return path

    return load_model(locate, trusted)


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(load_folder(Path(path)))
