"""On a team's server, telling this store's runs and models from a colleague's."""

from affstore.tracking.saved_models import SavedModel, read_provenance
from affstore.warehouse import Warehouse
from affstore.warehouse.results import logged_runs


def is_foreign(saved: SavedModel, warehouse: Warehouse, dataset: str) -> bool:
    """Whether a model is from another store, and from other data. A rebuilt store has the same recordings."""
    if saved.tracker.folder or saved.tags.get("store") == warehouse.identity():
        return False
    if saved.run_id in logged_runs(warehouse, dataset):
        return False
    stored = warehouse.datasets().get(dataset)
    hashes = (
        {own for entry in stored.sequences.values() for own in entry.features.values()} if stored else set()
    )
    # A recording's hash is those of its feature sets, joined.
    return not any(
        recording[:32] in hashes for recording in read_provenance(saved.tracker, saved.location).recordings
    )


def whose(saved: SavedModel) -> str:
    user = saved.tags.get("mlflow.user")
    return f"from another store, of user {user!r}" if user else "from another store"
