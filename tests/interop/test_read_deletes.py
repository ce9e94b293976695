"""We read, carry and fold in the delete files of other engines."""

import random

import numpy as np
import pyarrow as pa
import pytest
import varve
from support.deletes import (
    commit_deletes,
    deletion_vectors,
    equality_deletes,
    live_files,
    position_deletes,
    stored_rows,
)
from support.engines import duckdb_scan, local_path, pyiceberg_open, read_metadata, rows_of
from support.hourly import SCHEMA, at, readings


def values(table):
    return sorted(table.scan(["v"])["v"].to_pylist())


@pytest.fixture
def lake(tmp_path):
    return varve.Lake(tmp_path, settings={"version-check-interval": "0s", "memory-limit": "16MiB"})


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "test" / "t"


def create(lake, **contract):
    contract = {"series_key": ["id"], "chunk": "day", "auto_maintain": False} | contract
    return lake.create_table("test.t", schema=SCHEMA, time_column="ts", **contract)


def delete_positions(folder, kind, targets):
    if kind == "vectors":
        commit_deletes(folder, deletion_vectors(folder, targets))
    else:
        commit_deletes(folder, [position_deletes(folder, targets)])


@pytest.mark.parametrize("kind", ["positions", "vectors"])
def test_positions_of_every_density(lake, folder, kind):
    """The three stretches make Roaring's three kinds of container."""
    table = create(lake, dedup="none")
    count = 270_000
    numbers = np.arange(count)
    table.append(
        {"id": (numbers // 9000).astype(str), "ts": pa.array(numbers, SCHEMA[1].type), "v": numbers}
    )
    table.maintain()
    (file,) = live_files(folder)
    chance = random.Random(1)
    gone = {*chance.sample(range(65536), 50), *chance.sample(range(65536, 131072), 30000)}
    gone |= {*range(140_000, 200_000), 0, count - 1}
    delete_positions(folder, kind, [(file, gone)])

    expected = np.sort(np.delete(stored_rows(file)["v"].to_numpy(), list(gone))).tolist()
    assert values(table) == expected
    assert sorted(pyiceberg_open(folder).scan().to_arrow()["v"].to_pylist()) == expected
    assert lake.sql("SELECT count(*) n FROM test.t")["n"][0].as_py() == len(expected)
    assert table.check()["ok"]


@pytest.mark.parametrize("kind", ["positions", "vectors"])
@pytest.mark.parametrize("key", [["id"], []])
def test_no_shortcut_sees_a_deleted_row(lake, folder, kind, key):
    table = create(lake, series_key=key, dedup="last")
    table.append(readings(("a", 1, 1), ("a", 2, 2), ("a", 3, 3), ("b", 4, 4), ("b", 5, 5)))
    table.maintain()
    assert max(table.latest()["v"].to_pylist()) == 5
    delete_positions(folder, kind, [(live_files(folder)[0], [0, 2, 3, 4])])

    assert table.latest()["v"].to_pylist() == [2]
    assert table.latest(end=at(9))["v"].to_pylist() == [2]
    for query, answer in [
        ("SELECT count(*)", 1),
        ("SELECT min(ts)", at(2)),
        ("SELECT max(ts)", at(2)),
        ("SELECT sum(v)", 2),
    ]:
        assert lake.sql(f"{query} FROM test.t")[0][0].as_py() == answer
    assert lake.sql("SELECT v FROM test.t ORDER BY ts DESC LIMIT 1")["v"].to_pylist() == [2]


def test_a_rollup_follows(lake, folder):
    table = create(lake)
    table.append(readings(("a", 1, 1), ("a", 2, 2), ("a", 30, 4), ("a", 99, 8)))
    query = "SELECT time_bucket(INTERVAL '1 day', ts) b, id, sum(v) s FROM test.t GROUP BY ALL"
    lake.sql(f"CREATE MATERIALIZED ROLLUP test.daily AS {query}")
    commit_deletes(folder, [equality_deletes(folder, pa.table({"v": [2]}))])
    assert sorted(lake.sql(query)["s"].to_pylist()) == [1, 4, 8]
    table.maintain()
    assert sorted(lake.sql(query)["s"].to_pylist()) == [1, 4, 8]


def test_without_masks_deleting_one_copy_leaves_the_others(lake, folder):
    table = create(lake)
    table.alter(mask_replaced=False)
    table.append(readings(("a", 1, 1)))
    table.append(readings(("a", 1, 2)))
    (newer,) = [file for file in live_files(folder) if stored_rows(file)["v"][0].as_py() == 2]
    delete_positions(folder, "positions", [(newer, [0])])
    assert values(table) == duckdb_scan(folder)["v"].to_pylist() == [1]


def test_equality_deletes_keep_to_older_files_and_their_partition(lake, folder):
    table = create(lake, dedup="none")
    table.append(readings(("a", 1, 1), (None, 1, 2), ("b", 1, 3), ("a", 30, 4), ("c", 30, 5)))
    first_day = live_files(folder)[0]["partition"]
    commit_deletes(folder, [equality_deletes(folder, pa.table({"id": ["a", None]}), first_day)])
    table.append(readings(("a", 2, 6), ("c", 2, 7)))
    assert values(table) == [3, 4, 5, 6, 7]

    # Without a partition it is global; with the number of the last append, it spares that.
    number = read_metadata(folder)["last-sequence-number"]
    commit_deletes(folder, [equality_deletes(folder, pa.table({"id": ["c"]}))], number)
    assert values(table) == [3, 4, 6, 7]


def test_more_equality_deletes_than_fit_in_memory(lake, folder):
    table = create(lake)
    numbers = np.arange(400_000)
    rows = pa.table(
        {"id": (numbers % 50).astype(str), "ts": pa.array(numbers, SCHEMA[1].type), "v": numbers}
    )
    table.append(rows)
    commit_deletes(
        folder, [equality_deletes(folder, rows.select(["id", "ts"]).filter(numbers % 4 > 0))]
    )
    assert values(table) == list(range(0, 400_000, 4))


def test_compaction_folds_deletes_in_and_cleanup_removes_them(lake, folder):
    table = create(lake, snapshot_retention="0s", min_snapshots=1, delete_grace="0s")
    table.append(readings(("a", 1, 1), ("b", 1, 2), ("a", 30, 3), ("b", 30, 4)))
    table.append(readings(("c", 1, 5), ("d", 1, 6)))
    first_day = [
        f for f in live_files(folder) if f["partition"] == live_files(folder)[0]["partition"]
    ]
    delete_positions(folder, "positions", [(file, [0]) for file in first_day])
    commit_deletes(folder, [equality_deletes(folder, pa.table({"v": [4]}))])
    deletes = live_files(folder, deletes=True)

    table.append(readings(("e", 60, 7)))
    table.maintain(compact=False)
    metadata = read_metadata(folder)
    summary = metadata["snapshots"][-1]["summary"]
    totals = [
        summary[f"total-{name}"]
        for name in ("delete-files", "position-deletes", "equality-deletes")
    ]
    assert totals == ["2", "2", "1"]
    sizes = [file["file_size_in_bytes"] for file in live_files(folder) + deletes]
    assert int(summary["total-files-size"]) == sum(sizes)
    assert metadata["properties"]["varve.reader-features"] == "delete-files"
    assert metadata["properties"]["timelake.format-version"] == "100.0.0"
    assert values(table) == [2, 3, 6, 7]
    assert table.info()["delete_files"] == 2

    table.maintain()
    assert values(table) == [2, 3, 6, 7]
    assert rows_of(pyiceberg_open(folder).scan().to_arrow(), SCHEMA) == rows_of(
        table.scan(), SCHEMA
    )
    assert table.maintain()["files_rewritten"] == 0
    metadata = read_metadata(folder)
    assert metadata["snapshots"][-1]["summary"]["total-delete-files"] == "0"
    assert "varve.reader-features" not in metadata["properties"]
    assert metadata["properties"]["timelake.format-version"] == "0.3.0"
    assert not any(local_path(file["file_path"]).exists() for file in deletes)
    assert table.check()["ok"]


@pytest.mark.parametrize("damage", ["checksum", "position", "missing"])
def test_a_damaged_delete_is_an_error(lake, folder, damage):
    table = create(lake)
    table.append(readings(("a", 1, 1), ("a", 2, 2)))
    kind = "vectors" if damage == "checksum" else "positions"
    delete_positions(folder, kind, [(live_files(folder)[0], [2 if damage == "position" else 1])])
    path = local_path(live_files(folder, deletes=True)[0]["file_path"])
    if damage == "checksum":
        content = bytearray(path.read_bytes())
        content[40] ^= 1
        path.write_bytes(content)
    elif damage == "missing":
        path.unlink()
    with pytest.raises(varve.Error, match=path.name):
        table.scan()
    assert not table.check()["ok"]
