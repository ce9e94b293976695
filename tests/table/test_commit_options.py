"""The effect of each commit option."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import varve
from support.engines import pyiceberg_open, read_metadata
from support.readings import readings
from varve import CommitOptions

OLD_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE"}


def row_ids(table):
    return sorted(table.scan(["_row_id"])["_row_id"].to_pylist())


def encodings(table, folder):
    found = set()
    for task in pyiceberg_open(folder).scan().plan_files():
        group = pq.read_metadata(task.file.file_path.removeprefix("file://")).row_group(0)
        found.update(*(group.column(i).encodings for i in range(group.num_columns)))
    return found


def test_features_can_be_frozen(create, folder):
    table = create()
    with pytest.raises(varve.Error, match='needs the feature "v3"'):
        table.append(
            readings(0, 2), commit=CommitOptions(auto_set_features=False, use_stable_row_ids=True)
        )
    assert read_metadata(folder)["format-version"] == 2
    assert not list(folder.rglob("*.parquet"))
    assert table.append(readings(0, 2), commit=CommitOptions(auto_set_features=False)).rows == 2


def test_the_caller_owns_the_clock(lake, create, folder):
    table = create(commit=CommitOptions(timestamp_nanos=5_000_000))
    assert read_metadata(folder)["last-updated-ms"] == 5
    table.alter(late_after="2h")
    for hour, seconds in enumerate((1_600_000_000, 1_700_000_000)):
        table.append(readings(hour, 1), commit=CommitOptions(timestamp_nanos=seconds * 10**9 + 7))
    times = [snapshot["time"] for snapshot in table.history()]
    assert times == ["2020-09-13T12:26:40Z", "2023-11-14T22:13:20Z"]
    between = lake.sql("SELECT _ingest_ts FROM a.t AT (TIMESTAMP => '2021-01-01')")
    assert between[0].to_pylist() == [datetime.fromtimestamp(1_600_000_000, UTC)]


def test_row_ids_are_inherited(create):
    table = create()
    table.append(readings(0, 2), commit=CommitOptions(use_stable_row_ids=True))
    table.append(readings(2, 1), commit=CommitOptions(use_stable_row_ids=False))
    table.append(readings(3, 1), commit=CommitOptions(use_stable_row_ids=True))
    assert row_ids(table) == [0, 1, 2, 3]


def test_rows_need_a_migration(create):
    table = create()
    table.append(readings(0, 3))
    for _ in range(2):
        with pytest.raises(varve.Error, match="needs a migration"):
            table.append(readings(3, 1), commit=CommitOptions(use_stable_row_ids=True))
        table.upgrade()
    table.commit(CommitOptions(use_stable_row_ids=True, migration_next_row_id=1000))
    table.append(readings(3, 1))
    assert row_ids(table) == [1000, 1001, 1002, 1003]


@pytest.mark.parametrize(
    ("options", "is_legacy"),
    [
        (CommitOptions(), False),
        (CommitOptions(use_legacy_format=True), True),
        (CommitOptions(use_legacy_format=False, storage_format="legacy"), True),
        (CommitOptions(use_legacy_format=True, storage_format="compact"), False),
    ],
)
def test_the_format_is_chosen_at_creation(create, folder, options, is_legacy):
    table = create(commit=options, chunk="year")
    table.append(readings(0, 500))
    table.append(readings(500, 500))
    table.maintain()
    assert (encodings(table, folder) <= OLD_ENCODINGS) == is_legacy
    with pytest.raises(varve.Error, match="only to creation and overwrite"):
        table.append(readings(0, 1), commit=CommitOptions(use_legacy_format=False))


def test_an_overwrite_can_change_the_format(create, folder):
    table = create(chunk="year")
    for choice, is_legacy in ((True, True), (None, True), (False, False)):
        table.overwrite(readings(0, 500), commit=CommitOptions(use_legacy_format=choice))
        assert (encodings(table, folder) <= OLD_ENCODINGS) == is_legacy
    with pytest.raises(varve.Error, match="only to creation and overwrite"):
        table.delete(series={"device": "d0"}, commit=CommitOptions(storage_format="legacy"))


def test_frozen_features_outlast_their_cause(create, folder):
    table = create(mask_replaced=True)
    frozen = CommitOptions(auto_set_features=False)
    table.append(readings(0, 3))
    with pytest.raises(varve.Error, match="delete-files"):
        table.append([readings(0, 1)[0] | {"value": -1.0}], commit=frozen)
    table.append([readings(0, 1)[0] | {"value": -1.0}])
    for options, features in ((frozen, "delete-files"), (None, None)):
        table.overwrite(readings(0, 1), commit=options)
        assert read_metadata(folder)["properties"].get("varve.reader-features") == features


def test_an_unknown_format_is_refused(create):
    with pytest.raises(varve.Error, match="compact or legacy"):
        create(commit=CommitOptions(storage_format="2.1"))


def test_history_reads_transaction_files_or_manifests(create, folder):
    table = create()
    table.append(readings(0, 2))
    version = table.append(readings(2, 2)).version
    files = folder / "metadata" / "transactions"
    assert not files.exists()
    table.maintain()

    (file,) = files.iterdir()
    stored = json.loads(file.read_text())
    assert (stored["operation"], stored["read-version"]) == ("replace", version)
    with_file = table.history()[-1]["transaction"]
    assert (with_file["id"], len(with_file["removed"])) == (stored["id"], 2)
    for damage in (lambda: file.write_text("{"), lambda: shutil.rmtree(files)):
        damage()
        without = table.history()[-1]["transaction"]
        assert without["id"] is None
        for key in ("added", "removed"):
            assert sorted(without[key]) == sorted(with_file[key])


def test_transaction_files_can_be_skipped_and_expire(create, folder):
    table = create(min_snapshots=1, max_snapshots=1, delete_grace="0s")
    table.append(readings(0, 2))
    table.commit(CommitOptions(migration_next_row_id=0, disable_transaction_file=True))
    assert not list(folder.glob("metadata/transactions/*"))
    table.commit(CommitOptions(migration_next_row_id=50))
    assert len(list(folder.glob("metadata/transactions/*"))) == 1
    table.append(readings(100, 1))
    table.maintain()
    table.maintain()
    assert not list(folder.glob("metadata/transactions/*"))


def edit_metadata(table, change):
    path = Path(table.info()["metadata_location"].removeprefix("file://"))
    metadata = json.loads(path.read_text())
    change(metadata)
    path.write_text(json.dumps(metadata))
    return varve.Lake(path.parents[3]).table(table.name)


def test_a_counter_that_is_behind_the_snapshots_gives_no_id_twice(create):
    table = create(commit=CommitOptions(use_stable_row_ids=True))
    table.append(readings(0, 3))
    table = edit_metadata(table, lambda metadata: metadata.update({"next-row-id": 1}))
    table.append(readings(3, 2))
    assert row_ids(table) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("first", [0, 10**15])
def test_check_finds_a_repeated_row_id(create, first):
    def forget(metadata):
        metadata["next-row-id"] -= 1
        metadata["snapshots"][-1]["added-rows"] -= 1

    table = create(commit=CommitOptions(use_stable_row_ids=True), auto_maintain=False)
    table.commit(CommitOptions(migration_next_row_id=first))
    table.append(readings(0, 3))
    assert table.check()["ok"]
    table = edit_metadata(table, forget)
    table.append(readings(3, 2))
    for _ in range(2):
        (found,) = table.check()["problems"]
        assert found["problem"] == f"two rows have the _row_id {first + 2}"
        table.maintain()
