"""Copying and adopting tables that have delete files, history and row ids."""

import shutil

import pyarrow as pa
import pytest
import varve
from support.command import Command
from support.deletes import (
    commit_deletes,
    deletion_vectors,
    equality_deletes,
    live_files,
    position_deletes,
)
from support.foreign_tables import SCHEMA, START, batch, deduplicated, read_by_pyiceberg, rows_of


def with_deletes(warehouse, kind, **contract):
    """A table from which another engine has deleted rows, and the rows that are left."""
    version = 3 if kind == "vectors" else 2
    lake = varve.Lake(warehouse, settings={"version-check-interval": "0s"})
    table = lake.create_table("plant.t", SCHEMA, iceberg_version=version, **contract)
    table.append(batch(0), maintain=False)
    folder = warehouse / "plant" / "t"
    targets = [(file, [0, 3]) for file in live_files(folder)]
    if kind == "equality":
        commit_deletes(folder, [equality_deletes(folder, pa.table({"device": ["d1"]}))])
    elif kind == "vectors":
        commit_deletes(folder, deletion_vectors(folder, targets))
    else:
        commit_deletes(folder, [position_deletes(folder, [target]) for target in targets])
    left = rows_of(table.scan())
    assert set(left) < set(rows_of(batch(0)))
    return lake, left


@pytest.mark.parametrize("kind", ["positions", "vectors", "equality"])
def test_a_copy_keeps_deletes_and_history(tmp_path, kind):
    lake, left = with_deletes(tmp_path / "a", kind, time_column="ts", series_key="device")
    first = lake.table("plant.t").info()["uuid"]
    other = varve.Lake(tmp_path / "b")
    assert lake.copy_table("plant.t", other)["snapshots"] == 2
    with pytest.raises(varve.ExistsError):
        lake.copy_table("plant.t", other)
    shutil.rmtree(tmp_path / "a")

    table = other.table("plant.t")
    assert table.info()["uuid"] != first
    assert rows_of(table.scan()) == left
    assert table.check()["problems"] == []
    theirs = read_by_pyiceberg(table)
    if kind != "equality":
        assert rows_of(theirs.scan().to_arrow()) == left
    oldest = theirs.history()[0].snapshot_id
    assert rows_of(theirs.scan(snapshot_id=oldest).to_arrow()) == rows_of(batch(0))
    table.maintain()
    assert rows_of(table.scan()) == left


@pytest.mark.parametrize("kind", ["positions", "vectors", "equality"])
def test_re_laying_keeps_deleted_rows_out_and_row_ids_as_they_are(tmp_path, kind):
    lake, left = with_deletes(tmp_path, kind)
    report = lake.adopt("plant.t", series_key="device", dedup="last")
    assert report["rows"] == len(left)
    assert lake.table("plant.t").info()["contract"]["reader_features"] == ["delete-files"]
    ids = "SELECT _row_id, value FROM plant.t ORDER BY value"
    before = Command(tmp_path).rows(ids) if kind == "vectors" else None
    table = lake.table("plant.t")
    table.maintain()
    assert rows_of(table.scan()) == left
    assert rows_of(read_by_pyiceberg(table).scan().to_arrow()) == left
    if before:
        assert Command(tmp_path).rows(ids) == before


def test_a_failed_copy_leaves_nothing(tmp_path):
    lake = varve.Lake(tmp_path / "a")
    table = lake.create_table("plant.t", SCHEMA, time_column="ts", series_key="device")
    table.append(batch(0))
    lost = max((tmp_path / "a").rglob("data/*/*.parquet"))
    saved = lost.read_bytes()
    lost.write_bytes(saved[:-1])
    assert lost.name in Command(tmp_path / "a").error("copy", "plant.t", tmp_path / "b")
    assert not [path for path in (tmp_path / "b").rglob("*") if path.is_file()]
    lost.write_bytes(saved)
    Command(tmp_path / "a")("copy", "plant.t", tmp_path / "b")
    assert rows_of(varve.Lake(tmp_path / "b").table("plant.t").scan()) == deduplicated([batch(0)])


def test_a_rollup_is_copied_as_a_table_of_its_figures(tmp_path):
    lake, other = varve.Lake(tmp_path / "a"), varve.Lake(tmp_path / "b")
    table = lake.create_table("p.t", "k:string,ts:timestamptz,v:int", time_column="ts")
    table.append([{"k": "a", "ts": START, "v": v} for v in (1, 2)])
    lake.create_rollup("p.daily", "p.t", aggregates={"total": ("sum", "v")}, every="1d")
    lake.refresh_rollup("p.daily")
    with pytest.warns(UserWarning, match="an ordinary table"):
        lake.copy_table("p.daily", other)
    copied = other.table("p.daily")
    copied.maintain()
    assert copied.scan()["total"].to_pylist() == [3]
    assert copied.check()["ok"]
