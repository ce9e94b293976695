"""Engines that know nothing of dedup read what Varve reads, after every commit and by default."""

import random
from contextlib import nullcontext
from datetime import timedelta

import polars as pl
import pyarrow as pa
import pytest
import timelake
import varve
from support import resent
from support.deletes import live_files
from support.engines import duckdb_scan, pyiceberg_open, read_metadata, wait_for_timelake

CONTRACT = {"time_column": "ts", "series_key": [resent.KEY]}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "test" / "t"


def create(tmp_path, settings=None, **contract):
    lake = varve.Lake(tmp_path, settings=settings)
    return lake.create_table("test.t", resent.SCHEMA, **CONTRACT, **contract)


def table_of(rows):
    return pa.Table.from_pylist(rows, resent.SCHEMA)


def rows(hours, value, key="a"):
    times = [resent.START + timedelta(hours=hour) for hour in hours]
    return [{resent.KEY: key, "ts": time, "select": value, "e": None} for time in times]


def assert_all_read(table, folder, expected):
    expected = resent.comparable(expected)
    assert resent.comparable(table.scan()) == expected
    assert resent.comparable(duckdb_scan(folder)) == expected
    assert resent.comparable(pyiceberg_open(folder).scan().to_arrow()) == expected


def operations(table):
    return [snapshot["operation"] for snapshot in table.history()]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("rule", [None, "first", "merge"])
def test_after_each_commit_of_a_load_with_resent_rows(tmp_path, folder, rule, version):
    table = create(tmp_path, dedup=rule, iceberg_version=version)
    sent = []
    unchanged = 0
    for batch in resent.stream(seed=version, commits=14):
        result = table.append(table_of(batch))
        sent += batch
        unchanged += result.rows_unchanged
        expected = resent.deduplicate(sent, rule or "last")

        assert result.rows == len(batch)
        assert_all_read(table, folder, expected)
        assert table.info()["rows"] == len(expected)
        assert table.lake.sql("SELECT count(*) FROM test.t")[0][0].as_py() == len(expected)
    polars = pl.scan_iceberg(pyiceberg_open(folder)).collect().to_arrow()
    assert resent.comparable(polars) == resent.comparable(expected)
    assert unchanged > 0
    assert table.check()["ok"]


def test_an_identical_copy_is_not_stored(tmp_path, folder):
    table = create(tmp_path)
    table.append(table_of(rows(range(5), 1)))
    stamps = table.scan()["_ingest_ts"]

    result = table.append(table_of(rows(range(5), 1)), batch_id="again")
    assert (result.rows, result.rows_unchanged, result.files) == (5, 5, 0)
    assert table.scan()["_ingest_ts"] == stamps

    result = table.append(table_of(rows(range(3, 7), 1)))
    assert (result.rows, result.rows_unchanged) == (4, 2)
    assert not live_files(folder, deletes=True)
    assert operations(table) == ["append"] * 3

    # Its batch id counts all the same, so a late retry does not undo a correction.
    table.append(table_of(rows([0], 2)))
    assert table.append(table_of(rows(range(5), 1)), batch_id="again").duplicate
    assert_all_read(table, folder, rows([0], 2) + rows(range(1, 7), 1))


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        (pa.float64(), 0.0, -0.0),
        (pa.string(), "", None),
        (pa.list_(pa.int32()), [1, 2], [1, 2, None]),
        (pa.list_(pa.string()), [], None),
        (pa.struct({"x": pa.list_(pa.bool_())}), {"x": [True]}, {"x": [False]}),
        (pa.map_(pa.string(), pa.int64()), [("a", 1)], [("a", 2)]),
    ],
    ids=str,
)
def test_the_least_difference_is_a_correction(tmp_path, kind, old, new):
    schema = pa.schema({"ts": pa.timestamp("us", "UTC"), "v": kind})
    table = varve.Lake(tmp_path).create_table("test.t", schema, time_column="ts", dedup="last")

    def append(value):
        return table.append(pa.table([[resent.START], pa.array([value], kind)], schema=schema))

    assert [append(value).rows_unchanged for value in (old, old, new, new)] == [0, 1, 0, 1]
    assert repr(table.scan()["v"].to_pylist()) == repr([new])


@pytest.mark.parametrize("meanwhile", ["correction", "delete", "rollback"])
def test_a_resent_row_counts_though_its_copy_went_meanwhile(tmp_path, folder, meanwhile):
    table = create(tmp_path)
    table.append(table_of(rows([9], 9)))
    table.tag("before")
    table.append(table_of(rows([0, 1], 1)))
    other = varve.Lake(tmp_path).table("test.t")

    def batches():
        yield from table_of(rows([0, 1], 1)).to_batches()
        if meanwhile == "correction":
            other.append(table_of(rows([0], 2)))
        elif meanwhile == "delete":
            other.delete(end=resent.START + timedelta(hours=1))
        else:
            other.rollback("before")

    table.append(pa.RecordBatchReader.from_batches(resent.SCHEMA, batches()))
    assert_all_read(table, folder, rows([0, 1], 1) + rows([9], 9))
    assert table.latest(end=resent.START + timedelta(hours=1))["select"].to_pylist() == [1]


@pytest.mark.parametrize(("rule", "winner"), [("last", 1), ("first", 2)])
def test_overlapping_writes_count_in_the_order_of_their_commits(tmp_path, folder, rule, winner):
    table = create(tmp_path, dedup=rule)
    plan = table.plan_append()
    part = table.write_part(plan, 0, table_of(rows([0], 1)))
    table.append(table_of(rows([0], 2)))
    table.maintain()
    table.commit_parts(plan, [part], maintain=False)

    assert_all_read(table, folder, rows([0], winner))
    assert varve.Lake(tmp_path).table("test.t").latest()["select"].to_pylist() == [winner]
    assert table.check()["ok"]


@pytest.mark.parametrize("rule", ["last", "first", "merge"])
def test_an_input_larger_than_memory(tmp_path, folder, rule):
    table = create(tmp_path, {"memory-limit": "1MiB"}, dedup=rule, auto_maintain=False)
    generator = random.Random(5)
    sent = []
    for _ in range(2):
        batch = [
            row
            for value in range(12_000)
            for row in rows([generator.randrange(4000) / 100], value, generator.choice("abc"))
        ]
        with pytest.warns() if rule != "merge" else nullcontext():
            assert table.append(table_of(batch)).files > 2
        sent += batch
        assert_all_read(table, folder, resent.deduplicate(sent, rule))


@pytest.mark.parametrize("rule", ["last", "merge"])
@pytest.mark.parametrize("step", ["append", "delete", "maintain"])
def test_older_copies_are_masked_by_the_next_commit(tmp_path, folder, rule, step):
    table = create(tmp_path, dedup=rule, mask_replaced=False, auto_maintain=False)
    sent = rows([500], 0, "gone")
    table.append(table_of(sent))
    for batch in resent.stream(seed=3, commits=5):
        table.append(table_of(batch))
        sent += batch
    assert len(duckdb_scan(folder)) > len(table.scan())

    table.alter(mask_replaced=None)
    if step == "append":
        sent += rows([900], 1)
        table.append(table_of(sent[-1:]))
    elif step == "delete":
        del sent[0]
        table.delete(series={resent.KEY: "gone"})
    else:
        table.maintain(compact=False)
    assert_all_read(table, folder, resent.deduplicate(sent, rule))


def test_a_data_file_keeps_one_delete_file(tmp_path, folder):
    table = create(tmp_path, auto_maintain=False)
    table.append(table_of(rows(range(9), 0)))
    for hour in range(6):
        table.append(table_of(rows([hour], 1)))

    assert len(live_files(folder, deletes=True)) == 1
    assert_all_read(table, folder, rows(range(6), 1) + rows(range(6, 9), 0))


@pytest.mark.parametrize(("masks", "operation"), [(True, "replace"), (False, "overwrite")])
def test_a_compaction_that_drops_visible_copies_is_an_overwrite(tmp_path, masks, operation):
    table = create(tmp_path, mask_replaced=masks, auto_maintain=False)
    for value in range(2):
        table.append(table_of(rows([0, value + 1], value)))
    table.maintain()
    assert operations(table)[-1] == operation

    table.append(table_of(rows([5], 0)))
    table.maintain()
    assert operations(table)[-1] == "replace"


@pytest.mark.parametrize("maker", [varve, timelake], ids=["written", "made"])
def test_a_table_of_timelakes_gets_no_masks(tmp_path, folder, maker):
    maker.Lake(str(tmp_path)).create_table("test.t", resent.SCHEMA, **CONTRACT)
    if maker is varve:
        timelake.Lake(str(tmp_path)).table("test.t").append(table_of(rows([0], 0)))

    wait_for_timelake(folder)
    table = varve.Lake(tmp_path).table("test.t")
    for value in (1, 2):
        table.append(table_of(rows([0], value)))
    table.maintain(compact=False)

    assert read_metadata(folder)["properties"]["timelake.format-version"] == "0.3.0"
    assert timelake.Lake(str(tmp_path)).sql("SELECT * FROM test.t")["select"].to_pylist() == [2]


def test_a_damaged_file_delays_the_masks_but_not_the_rows(tmp_path, folder):
    create(tmp_path, auto_maintain=False).append(table_of(rows([0, 1], 1)))
    (file,) = folder.glob("data/*/*")
    sound = file.read_bytes()
    file.write_bytes(sound[:-4] + b"????")

    table = varve.Lake(tmp_path).table("test.t")
    assert table.append(table_of(rows([0], 2))).rows == 1
    file.write_bytes(sound)
    table.append(table_of(rows([99], 3)))
    assert_all_read(table, folder, rows([0], 2) + rows([1], 1) + rows([99], 3))


def test_late_masks_keep_the_id_of_a_merged_row(tmp_path):
    table = create(tmp_path, dedup="merge", iceberg_version=3, mask_replaced=False)
    for value in (1, None):
        table.append(table_of(rows([0], value)))
    before = table.scan(["select", "_row_id", "_last_updated_sequence_number"])

    table.alter(mask_replaced=None)
    table.maintain(compact=False)
    assert table.info()["delete_files"] == 2
    assert table.scan(before.column_names) == before
