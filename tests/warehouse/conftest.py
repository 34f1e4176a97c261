import numpy as np
import pytest

from affstore.timeline import Timeline
from affstore.warehouse import Warehouse
from affstore.warehouse.merging import commit_sequences
from affstore.warehouse.staging import FeatureRows, NewSequence, stage


@pytest.fixture
def warehouse(store):
    return Warehouse(store.path / "warehouse")


@pytest.fixture(scope="session")
def sequence():
    """A sequence with the labels `y` and one feature. Other keywords are its timeline's."""

    def make(name, y, *, x=None, split=None, subject=None, **clock):
        x = np.arange(len(y)) if x is None else x
        features = {"features": FeatureRows(["x"], [np.array(x, np.float32)[:, None]])}
        timeline = Timeline(len(y), **clock)
        return NewSequence(name, subject or name, split, timeline, features, {"y": np.array(y)})

    return make


@pytest.fixture
def commit(warehouse):
    """Store sequences exactly as given, with none of ingest's reading."""

    def run(*sequences, dataset="d", rule=None, **options):
        with warehouse.transaction() as tx:
            staged = [stage(tx.folder, one) for one in sequences]
            return commit_sequences(tx, dataset, staged, rules={"y": rule}, **options)

    return run
