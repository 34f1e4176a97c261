import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from affstore import Store
from affstore_cli.main import main


@pytest.fixture(scope="session", autouse=True)
def own_environment():
    """A developer's own store and tracking server must never be touched by a test."""
    for name in ("AFFSTORE_STORE", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def shared():
    """Real datasets, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the real datasets are not beside this checkout")
    return folder


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def cli(store):
    """Run the command line on `store`. It must exit with `code`; `.rows` is what `--json` printed."""

    def run(*arguments, code=0):
        words = ["--store", str(store.path), *map(str, arguments)]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == code, result.output
        result.rows = json.loads(result.stdout) if "--json" in words and result.stdout else None
        return result

    return run
