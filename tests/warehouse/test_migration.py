"""`gaps-v1.zip` is a store that release 0.1.0 wrote, with one synthetic sequence for each kind of clock."""

import errno
import json
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from affstore import InputError, Store

FINGERPRINTS = [
    "1bc06034104d0bfb954576b8bef2fe5f",
    "4b94bfcdd0dc7b392a2ae08e04460066",
    "23ce6b9e00f7b58acb3419caaa2c280c",
]
# Each sequence has 40 units, so 39 pairs, less one for a gap and two for an unlabelled unit.
PAIRS = {
    "frame-gap": 38,
    "no-clock": 39,
    "short-step": 39,
    "steady": 39,
    "time-gap": 38,
    "unlabelled-gap": 37,
    "words": 39,
}


@pytest.fixture(autouse=True)
def unpacked(store):
    shutil.unpack_archive(Path(__file__).with_name("gaps-v1.zip"), store.path)


def pairs(store):
    rows = store.stats("clocks", by="sequence").select("sequence", "transition_counts").rows()
    return {name: sum(map(sum, counts)) for name, counts in rows}


def files(store):
    return {path: path.read_bytes() for path in store.path.rglob("*.parquet")}


def version(store):
    return json.loads((store.path / "warehouse/manifest.json").read_text())["format_version"]


def assert_migrated(store):
    assert pairs(store) == PAIRS
    assert (version(store), store.ls()["fingerprint"].to_list()) == (2, FINGERPRINTS)
    assert store.check().is_empty()
    assert len(files(store)) == 19


def test_the_first_use_rewrites_only_the_label_files_that_change(store, warehouse, caplog):
    before = files(store)
    store.ls()
    after = files(store)
    assert_migrated(store)
    gone = sorted(path.parent.name for path in before if after.get(path) != before[path])
    assert gone == [f"sequence={name}" for name in ("s0", "s1", "short-step", "time-gap")]
    assert "label statistics of clocks, drifted" in caplog.text
    manifest = warehouse.manifest()
    assert [name for name, entry in manifest["clocks"].sequences.items() if entry.spans] == ["words"]
    assert [dataset.steps[0] for dataset in manifest.values()] == pytest.approx([0.04, 0.5, 0.1])
    assert [dataset.spec for dataset in manifest.values()] == [None] * 3


def test_a_write_migrates_first_and_old_drift_is_asked_about(store, commit, sequence):
    with pytest.raises(InputError, match="--levels refit"):
        commit(sequence("new", [2.5]), dataset="drifted")
    assert_migrated(store)


def test_a_crash_at_each_step_of_the_migration_is_recovered(store, tmp_path, monkeypatch):
    crashes = []
    for real in (Path.replace, Path.unlink):

        def copying(path, *arguments, _real=real, **settings):
            crashes.append(Store(shutil.copytree(store.path, tmp_path / f"crash{len(crashes)}")))
            return _real(path, *arguments, **settings)

        monkeypatch.setattr(Path, real.__name__, copying)
    store.ls()
    monkeypatch.undo()
    assert {version(crashed) for crashed in crashes} == {1, 2}
    for crashed in crashes:
        assert_migrated(crashed)


def test_commands_may_meet_an_old_store_at_once(store, spawn):
    query = "select count(previous_level) as pairs from labels where dataset = 'clocks'"
    readers = [spawn("sql", query, "--json") for _ in range(3)]
    answers = [json.loads(reader.communicate()[0]) for reader in readers]
    assert answers == [[{"pairs": sum(PAIRS.values())}]] * 3
    assert_migrated(store)


def test_a_read_only_store_answers_and_says_that_its_pairs_are_old(
    store, commit, sequence, monkeypatch, caplog
):
    def refuse(*_, **__):  # root may write anywhere, so permissions alone would show nothing
        raise OSError(errno.EROFS, "Read-only file system")

    before = files(store)
    monkeypatch.setattr(FileLock, "acquire", refuse)
    assert store.ls()["fingerprint"].to_list() == FINGERPRINTS
    assert pairs(store) == PAIRS | {"short-step": 1, "time-gap": 39}
    assert store.sql("select count(*) from labels").item() == 360
    assert caplog.text.count("of clocks, drifted still follow the old rule") == 1
    with pytest.raises(OSError, match="Read-only"):
        commit(sequence("new", [0.0]))
    assert (version(store), files(store)) == (1, before)


@pytest.mark.parametrize("damage", ["truncated", "missing", "swapped"])
def test_a_damaged_file_neither_stops_the_migration_nor_is_hidden_by_it(store, caplog, damage):
    (path,), (other,) = (
        store.path.glob(f"warehouse/labels/*/sequence={name}/*") for name in ("time-gap", "unlabelled-gap")
    )
    path.write_bytes(other.read_bytes() if damage == "swapped" else path.read_bytes()[:100])
    if damage == "missing":
        path.unlink()
    assert [Path(file).name for file in store.check()["file"]] == [path.name]
    assert "'time-gap' of dataset 'clocks' has a damaged file" in caplog.text
    store.rm("clocks", sequence="time-gap")
    assert pairs(store) == {name: count for name, count in PAIRS.items() if name != "time-gap"}
