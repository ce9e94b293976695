"""A small change masks its rows, and what is derived from the table stays right and cheap."""

import random
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import varve
from support.deletes import live_files
from support.delta_readers import delta_rs, duckdb_delta
from support.engines import duckdb_scan, pyiceberg_open, rows_of
from support.hourly import SCHEMA, START, at, readings

SERIES = [f"s{n:02}" for n in range(20)]
ROWS = readings(*((id, n / 4, n) for id in SERIES for n in range(2 * 96)))


@pytest.fixture
def lake(tmp_path):
    return varve.Lake(tmp_path, settings={"version-check-interval": "0s"})


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "test" / "t"


def create(lake, **contract):
    contract = {"time_column": "ts", "series_key": ["id"], "chunk": "day"} | contract
    table = lake.create_table("test.t", schema=SCHEMA, **contract)
    table.append(ROWS)
    table.maintain()
    return table


def paths(folder, deletes=False):
    return {file["file_path"] for file in live_files(folder, deletes)}


def newest(rows):
    last = {row["id"]: row for row in rows.sort_by("ts").to_pylist()}
    return pa.Table.from_pylist(list(last.values()), rows.schema)


@pytest.mark.parametrize(
    "contract",
    [{}, {"iceberg_version": 3}, {"dedup": "none"}, {"storage_format": "legacy"}],
    ids=str,
)
def test_files_stay_and_every_engine_reads_the_right_rows(lake, folder, contract):
    table = create(lake, **contract)
    table.publish_delta()
    before = paths(folder)
    assert table.delete(series={"id": "s03"}).files_rewritten == 0
    table.update({"v": -1}, series={"id": "s04"}, start=at(1), end=at(2))
    lake.sql("DELETE FROM test.t WHERE v % 50 = 7")
    lake.sql("UPDATE test.t SET id = 'moved' WHERE id = 's05' AND v < 3")
    assert before < paths(folder) and len(paths(folder, deletes=True)) == 2

    expected = []
    for row in ROWS.to_pylist():
        if row["id"] == "s04" and at(1) <= row["ts"] < at(2):
            row["v"] = -1
        if row["id"] == "s05" and row["v"] < 3:
            row["id"] = "moved"
        if row["id"] != "s03" and row["v"] % 50 != 7:
            expected.append(row)
    expected = rows_of(pa.Table.from_pylist(expected, SCHEMA))

    def pyiceberg(folder):
        return pyiceberg_open(folder).scan().to_arrow()

    for _ in range(2):
        for read in (duckdb_scan, pyiceberg, delta_rs, duckdb_delta, lambda _: table.scan()):
            assert rows_of(read(folder), SCHEMA) == expected
        assert table.check()["problems"] == []
        table.maintain()
        assert not paths(folder, deletes=True)


def test_a_file_is_rewritten_once_it_has_lost_over_a_quarter(lake, folder):
    table = create(lake)
    rewritten = [table.delete(series={"id": id}).files_rewritten for id in SERIES[:6]]
    assert rewritten == [0, 0, 0, 0, 0, 2]
    assert not paths(folder, deletes=True) and len(table.scan()) == 14 * 2 * 96


def test_a_table_that_wants_no_masks_rewrites(lake, folder):
    table = create(lake, mask_replaced=False)
    assert table.delete(series={"id": "s01"}, end=at(1)).files_rewritten == 1
    assert not paths(folder, deletes=True)


def test_an_append_folds_the_masks_in_once_the_chunk_is_quiet(tmp_path, folder):
    def append_at(hour):
        table = varve.Lake(tmp_path, now=at(hour)).table("test.t")
        table.append(readings(("s00", hour, 0)))
        return len(paths(folder, deletes=True))

    create(varve.Lake(tmp_path, now=at(50)))
    varve.Lake(tmp_path, now=at(100)).table("test.t").delete(series={"id": "s01"})
    assert [append_at(100.5), append_at(101.5)] == [2, 0]


@pytest.mark.parametrize("version", [2, 3])
def test_an_overwrite_that_also_replaces_rows_leaves_one_delete_file(lake, folder, version):
    table = create(lake, iceberg_version=version)
    table.overwrite(readings(("s01", 0, -1), ("s02", 0, -2)), series={"id": "s01"}, end=at(1))
    assert len(paths(folder, deletes=True)) == len(list(folder.glob("data/*/*-deletes.*"))) == 1
    assert len(table.scan()) == len(ROWS) - 3
    assert rows_of(duckdb_scan(folder), SCHEMA) == rows_of(table.scan(), SCHEMA)


def test_a_masked_change_elsewhere_does_not_stop_an_overwrite(tmp_path, lake):
    table = create(lake)
    other = varve.Lake(tmp_path).table("test.t")
    rows = table.scan(end=at(24))
    other.delete(series={"id": "s01"}, start=at(30))
    table.overwrite(rows, end=at(24))
    rows = table.scan(end=at(24))
    other.delete(series={"id": "s01"})
    with pytest.raises(varve.ConflictError):
        table.overwrite(rows, end=at(24))


def test_only_the_last_values_of_the_changed_series_are_read_again(tmp_path, lake, folder):
    table = create(lake, series_key=["id"], chunk="hour")
    table.append(readings(("old", -100, 1)))
    table.maintain()
    (old,) = folder.glob(f"data/*={(START - timedelta(hours=100)):%Y-%m-%d-%H}/*.parquet")
    old.unlink()
    lake = varve.Lake(tmp_path)
    result = lake.table("test.t").delete(series={"id": "s01"}, start=at(47.7))
    assert (result.rows, result.maintenance_error) == (1, None)
    latest = {
        row["id"]: row["v"] for row in varve.Lake(tmp_path).table("test.t").latest().to_pylist()
    }
    assert latest == dict.fromkeys(SERIES, 191) | {"old": 1, "s01": 190}


def test_the_extremes_of_time_leave_out_masked_rows(lake):
    table = create(lake)
    table.delete(end=at(0.1))
    table.delete(start=at(47.6))
    assert table.info()["delete_files"] == 2
    found = lake.sql("SELECT min(ts) AS first, max(ts) AS last FROM test.t").to_pylist()
    assert found == [{"first": at(0.25), "last": at(47.5)}]


def test_a_rollup_computes_only_the_changed_buckets_again(lake):
    table = create(lake, auto_maintain=False)
    lake.create_rollup("test.r", "test.t", {"total": ("sum", "v")}, every="1h", by=["id"])
    table.update({"v": 1000}, series={"id": "s01"}, start=at(5), end=at(5.1))
    total = lake.sql("SELECT sum(v) AS v FROM test.t")["v"].to_pylist()
    assert lake.sql_stats()["route"] == "rollup"
    assert total == [pc.sum(ROWS["v"]).as_py() + 1000 - 20]
    assert lake.refresh_rollup("test.r")["rows_written"] == len(SERIES)


@pytest.mark.parametrize("rule", ["last", "merge", "none"])
def test_derived_answers_follow_random_changes(tmp_path, lake, rule):
    chance = random.Random(rule)
    table = create(lake, dedup=rule)
    lake.create_rollup("test.r", "test.t", {"total": ("sum", "v")}, every="1h", by=["id"])
    for step in range(30):
        id, hour = chance.choice(SERIES[:4]), chance.choice([0, 23, 24, 46, 47, 47.5])
        where = f"id = '{id}' AND ts >= '{at(hour)}' AND ts < '{at(hour + 1)}'"
        lake.sql(
            chance.choice(
                [
                    f"DELETE FROM test.t WHERE {where}",
                    f"DELETE FROM test.t WHERE {where} AND v % 2 = 1",
                    f"UPDATE test.t SET v = v + 1 WHERE {where}",
                    f"UPDATE test.t SET id = 'new-{step}' WHERE {where}",
                    f"UPDATE test.t SET ts = ts + INTERVAL {200 * step + 61} MINUTE "
                    f"+ INTERVAL {step + 1} SECOND WHERE {where}",
                    f"INSERT INTO test.t VALUES ('{id}', '{at(48 + step / 99)}', {step})",
                ]
            )
        )
        if step % 7 == 0:
            lake.refresh_rollup("test.r")
        rows = table.scan(SCHEMA.names)
        for handle in (table, varve.Lake(tmp_path).table("test.t")):
            assert rows_of(handle.latest(), SCHEMA) == rows_of(newest(rows))
        sums = lake.sql("SELECT id, sum(v) AS v_sum FROM test.t GROUP BY id")
        assert rows_of(sums) == rows_of(rows.group_by("id").aggregate([("v", "sum")]), sums.schema)
    assert table.check()["problems"] == []
