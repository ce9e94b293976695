"""What deletes, updates, overwrites and masks read, refuse, and do in a race."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import varve
from support.deletes import live_files
from support.engines import duckdb_scan, local_path, read_metadata, rows_of
from support.hourly import SCHEMA, START, at, readings


def grid(series, seconds, value):
    numbers = np.arange(series * seconds)
    times = pa.array(int(START.timestamp()) * 10**6 + numbers // series * 10**6, SCHEMA[1].type)
    ids = pa.array(numbers % series).cast(pa.string())
    return pa.table([ids, times, np.full(len(numbers), value)], SCHEMA)


def values(table):
    table.refresh()
    return sorted(table.scan(["v"])["v"].to_pylist())


@pytest.fixture
def small(tmp_path):
    return varve.Lake(tmp_path, settings={"memory-limit": "16MiB"})


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "test" / "t"


def create(lake, **contract):
    contract = {"series_key": ["id"], "chunk": "day", "auto_maintain": False} | contract
    return lake.create_table("test.t", schema=SCHEMA, time_column="ts", **contract)


def hide(files):
    """Makes any read of the files fail."""
    for file in files:
        local_path(file["file_path"]).unlink()


def test_whole_files_go_unread(small, folder):
    table = create(small)
    table.append(readings(("a", 1, 1), ("b", 2, 2), ("a", 30, 3), ("a", 60, 4)))
    hide(live_files(folder)[:2])
    result = table.delete(end=at(24))
    assert (result.rows, result.files_dropped, result.files_rewritten) == (2, 1, 0)
    small.sql("DELETE FROM test.t WHERE ts < ? AND v > 0", [at(48)])
    assert values(table) == [4]
    assert read_metadata(folder)["snapshots"][-1]["summary"]["operation"] == "delete"
    hide(live_files(folder))
    small.sql("INSERT OVERWRITE test.t VALUES ('z', '2026-01-09', 5)")
    assert values(table) == [5]
    small.sql("TRUNCATE test.t")
    assert values(table) == []


def test_a_correction_reads_only_the_files_of_its_series_and_time(small, folder):
    table = create(small, chunk="hour")
    table.append(grid(20, 4 * 3600, 1))
    table.append(readings(("other", 2, 1)))
    table.maintain(compact=False)
    hide(
        f
        for f in live_files(folder)
        if "2026-01-01-02" not in f["file_path"] or f["record_count"] == 1
    )
    small.sql("UPDATE test.t SET v = v + 6 WHERE id = '7' AND ts = ?", [at(2)])
    table.refresh()
    read = table.scan(series={"id": "7"}, start=at(2), end=at(3))
    assert read["v"].to_pylist() == [7] + [1] * 3599


@pytest.mark.parametrize("rule", ["last", "first", "merge"])
def test_copies_within_one_large_commit_keep_their_order(small, folder, rule):
    table = create(small, dedup=rule)
    table.append(pa.concat_tables([grid(50, 6000, 1), grid(50, 6000, 2)]))
    assert len(live_files(folder)) > 1
    for second in (0, 5999):
        moment = START + timedelta(seconds=second)
        assert (
            table.delete(series={"id": "3"}, start=moment, end=moment + timedelta(seconds=1)).rows
            == 1
        )
    assert values(table) == [1 if rule == "first" else 2] * (300_000 - 2)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("rule", ["last", "merge"])
def test_masks_for_many_keys_and_within_one_commit(small, folder, rule, version):
    table = create(small, dedup=rule, mask_replaced=True, iceberg_version=version)
    table.append(pa.concat_tables([grid(50, 6000, 1), grid(50, 6000, 2)]))
    table.append(grid(50, 2000, 3))
    expected = [2] * 200_000 + [3] * 100_000
    assert values(table) == expected
    assert np.sort(duckdb_scan(folder)["v"]).tolist() == expected


def test_an_append_without_late_rows_reads_nothing_for_masks(small, folder):
    table = create(small, mask_replaced=True)
    table.append(readings(("a", 1, 1), ("b", 2, 2)))
    hide(live_files(folder))
    table.append(readings(("a", 3, 3), ("b", 4, 4)))
    table.append(readings(("c", 1, 5)))
    assert [s["summary"]["operation"] for s in read_metadata(folder)["snapshots"]] == ["append"] * 3


def test_masks_cover_a_commit_that_came_in_between(small, tmp_path, folder):
    table = create(small, mask_replaced=True)

    def batches():
        varve.Lake(tmp_path).table("test.t").append(readings(("a", 1, 1), ("b", 1, 2)))
        yield from readings(("a", 1, 3)).to_batches()

    table.append(pa.RecordBatchReader.from_batches(SCHEMA, batches()))
    assert len(values(table)) == 2
    assert rows_of(duckdb_scan(folder), SCHEMA) == rows_of(table.scan(), SCHEMA)


def test_a_colliding_update_is_refused_and_leaves_nothing(small, folder):
    table = create(small)
    table.append(readings(("a", 1, 1), ("", 1, 2), ("b", 2, 3)))
    before = set(folder.rglob("*.parquet"))
    for statement in (
        "SET id = '' WHERE id = 'a'",
        "SET id = 'c'",
        "SET ts = '2026-01-01 01:00', id = 'a' WHERE v = 3",
    ):
        with pytest.raises(varve.InvalidError, match="same series and time"):
            small.sql(f"UPDATE test.t {statement}")
    assert set(folder.rglob("*.parquet")) == before
    small.sql("UPDATE test.t SET id = if(id = 'a', '', 'a') WHERE v < 3")
    table.refresh()
    assert table.scan(series={"id": "a"})["v"].to_pylist() == [2]


def test_other_tables_aliases_and_parameters(small):
    table = create(small)
    table.append(readings(("a", 1, 1), ("b", 1, 2), ("c", 1, 3)))
    small.sql(
        "UPDATE test.t x SET v = ? * n + (v IS DISTINCT FROM 1)::INT "
        "FROM (VALUES ('a', 5), ('b', 6)) fix(id, n) WHERE x.id = fix.id AND n > ?",
        [10, 0],
    )
    assert values(table) == [3, 50, 61]
    small.sql("DELETE FROM test.t USING (VALUES ('c')) gone(id) WHERE t.id = gone.id")
    for never in ("random() > 2", "(SELECT false)", "now() < '2000-01-01'"):
        small.sql(f"DELETE FROM test.t WHERE id = 'a' AND {never}")
    assert values(table) == [50, 61]


def test_an_update_leaves_other_columns_as_they_were(small):
    rows = pa.table(
        {
            "n": [1, 2],
            "f": pa.array([0.1, float("nan")], pa.float32()),
            "d": pa.array([Decimal("1.25"), None], pa.decimal128(20, 2)),
            "fixed": pa.array([b"\0a", b"bc"], pa.binary(2)),
            "nested": [{"list": [1, None], "text": "x"}, None],
            "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int32())),
        }
    )
    table = small.create_table("test.t", schema=rows.schema, time_column="none")
    table.append(rows)
    small.sql("UPDATE test.t SET n = n + 2")
    table.refresh()
    assert rows_of(table.scan(), rows.schema) == rows_of(rows.set_column(0, "n", [[3, 4]]))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE test.t SET v = 0.5", "0.5"),
        ("UPDATE test.t SET ts = NULL", "ts"),
        ("UPDATE test.t SET vv = 1", "did you mean v"),
        ("UPDATE test.t SET v = 1, V = 2", "twice"),
        ("DELETE FROM test.t WHERE", "condition"),
        ("DELETE FROM test.t WHERE v = 1 RETURNING w", '"w" not found'),
        ("DELETE FROM test.t t v = 1", "v"),
        ("SET varve.read_dedup = false; UPDATE test.t SET v = 2", "read-dedup"),
    ],
)
def test_refusals(small, statement, message):
    table = create(small)
    table.append(readings(("a", 1, 1)))
    with pytest.raises(varve.Error, match=message):
        small.sql(statement)
    assert values(table) == [1]


def test_a_batch_id_makes_a_change_safe_to_repeat(small):
    table = create(small)
    assert not table.overwrite(readings(("a", 1, 1)), batch_id="once").duplicate
    table.append(readings(("a", 2, 2)))
    assert table.overwrite(readings(("a", 1, 1)), batch_id="once").duplicate
    assert table.delete(start=at(9)).snapshot_id == 0
    assert values(table) == [1, 2]


def test_a_misspelled_bound_deletes_nothing(tmp_path):
    table = varve.Lake(tmp_path).create_table("a.b", "n:int,ts:timestamptz", time_column="ts")
    table.append({"n": [1], "ts": ["2024-05-02"]})
    with pytest.raises(TypeError, match=r"'until'.*series, start, end"):
        table.delete(series={"n": 1}, until="2024-01-01")
    assert table.scan().num_rows == 1


def test_parameters_of_a_with_clause_come_before_those_of_the_change(tmp_path):
    lake = varve.Lake(tmp_path)
    lake.sql("CREATE TABLE a.p WITH (time_column = 'none') AS FROM range(4) r(n)")
    lake.sql("WITH w AS (SELECT ? AS n) DELETE FROM a.p WHERE n IN (FROM w) OR n = ?", [0, 3])
    lake.sql("WITH w AS (SELECT ? AS k) UPDATE a.p SET n = k + ? FROM w WHERE n = ?", [10, 5, 2])
    assert lake.sql("FROM a.p ORDER BY n")["n"].to_pylist() == [1, 15]


@pytest.fixture
def rivals(tmp_path):
    """A table whose lake does not look for new commits, and another writer's handle."""
    lake = varve.Lake(tmp_path, settings={"version-check-interval": "1h"})
    table = create(lake)
    table.append(readings(("a", 1, 1)))
    return table, varve.Lake(tmp_path).table("test.t")


READS = {
    "scan": lambda table: table.scan(),
    "latest": lambda table: table.latest(),
    "another handle": lambda table: table.lake.table(table.name).scan(),
    "sql": lambda table: table.lake.sql("FROM test.t"),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
@pytest.mark.parametrize("is_stale", [True, False])
def test_an_overwrite_does_not_remove_rows_that_the_last_read_missed(rivals, read, is_stale):
    table, other = rivals
    rows = read(table)
    other.append(readings(("b", 2, 2)))
    if is_stale:
        rows = read(table)
    with pytest.raises(varve.ConflictError, match="since the table was last read"):
        table.overwrite(rows)
    assert values(other) == [1, 2]
    table.overwrite(read(table))
    assert values(other) == [1, 2]


def on_another_thread(action):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(action).result()


LOOKS = {
    "latest": lambda table: table.latest(),
    "one series": lambda table: table.scan(series={"id": "b"}),
    "count": lambda table: table.lake.sql("SELECT count(*) FROM test.t").to_pylist(),
    "one column": lambda table: table.lake.sql("SELECT median(v) FROM test.t").to_pylist(),
    "one row": lambda table: table.lake.sql("FROM test.t LIMIT 1"),
    "summary": lambda table: table.lake.sql("SUMMARIZE test.t"),
    "another thread": lambda table: on_another_thread(table.scan),
}


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
def test_a_look_at_the_table_does_not_vouch_for_rows_read_before(rivals, look):
    table, other = rivals
    rows = pa.table(table.scan()).to_pylist()
    other.append(readings(("b", 2, 2)))
    table.refresh()
    look(table)
    with pytest.raises(varve.ConflictError):
        table.overwrite(rows)
    other.append(readings(("c", 3, 3)))
    table.refresh()
    table.overwrite(table.scan())
    assert values(other) == [1, 2, 3]


@pytest.mark.parametrize("column", [{0: 71, 1: 80}, {71, 80}, "ab", b"ab"])
def test_a_column_is_not_taken_for_its_keys_or_letters(lake, column):
    table = lake.create_table("t", "n:string" if column == "ab" else "n:long")
    with pytest.raises(varve.InvalidError, match="not a list of values"):
        table.append({"n": column})


def test_a_rename_keeps_what_was_read(rivals):
    table, other = rivals
    rows = table.scan()
    other.append(readings(("b", 2, 2)))
    table.lake.rename_table("test.t", "test.u")
    with pytest.raises(varve.ConflictError):
        table.lake.table("test.u").overwrite(rows)


def test_rows_that_are_gone_or_misplaced_do_not_empty_the_table(rivals):
    table, other = rivals
    reader = table.stream()
    other.append(readings(("b", 2, 2)))
    with pytest.raises(varve.ConflictError):
        table.overwrite(reader)
    with pytest.raises(ValueError, match="make a new one"):
        table.overwrite(reader, replace_unseen=True)
    with pytest.raises(TypeError, match="give `data`"):
        table.lake.replace_table("test.t", table.scan())
    assert values(other) == [1, 2]


def test_another_thread_of_the_lake_is_another_writer(rivals):
    table, _ = rivals
    rows = table.scan()
    on_another_thread(lambda: table.append(readings(("b", 2, 2))))
    with pytest.raises(varve.ConflictError):
        table.overwrite(rows)
    assert values(table) == [1, 2]


def test_rows_that_another_thread_read_are_guarded_too(rivals):
    table, other = rivals
    rows = on_another_thread(table.scan)
    other.append(readings(("b", 2, 2)))
    with pytest.raises(varve.ConflictError):
        table.overwrite(rows)


@pytest.mark.parametrize("only", [{}, {"series": {"id": "a"}}])
@pytest.mark.parametrize("removal", ["DELETE FROM test.t WHERE id = 'a'", "TRUNCATE test.t"])
def test_an_overwrite_does_not_bring_back_what_another_writer_deleted(rivals, only, removal):
    table, other = rivals
    table.append(readings(("b", 2, 2)))
    rows = table.scan(**only)
    other.lake.sql(removal)
    with pytest.raises(varve.ConflictError):
        table.overwrite(rows, **only)
    assert 1 not in values(other)


def test_a_delete_elsewhere_does_not_stop_an_overwrite(rivals):
    table, other = rivals
    table.append(readings(("b", 2, 2)), maintain=False)
    table.scan()
    other.delete(series={"id": "b"})
    table.overwrite(readings(("a", 1, 7)), series={"id": "a"})
    assert values(other) == [7]


def test_unseen_rows_are_known_after_a_compaction_an_update_or_a_rollback(rivals):
    table, other = rivals

    def compact():
        other.append(readings(("b", 2, 2)))
        table.append(readings(("c", 3, 3)))
        table.maintain()
        assert table.info()["files"] == 1

    def roll_back():
        other.rollback("full")

    for change in compact, lambda: other.update({"v": 5}, series={"id": "a"}), roll_back:
        if change is roll_back:
            other.tag("full")
            table.delete(series={"id": "b"})
        rows = table.scan()
        change()
        before = values(other)
        with pytest.raises(varve.ConflictError):
            table.overwrite(rows)
        assert values(other) == before


def test_an_overwrite_replaces_what_its_caller_knows_or_means_to(rivals, tmp_path):
    table, other = rivals
    table.scan()
    table.append(readings(("a", 2, 2)))
    table.maintain()
    for value in 3, 4, 5:
        other.append(readings(("b", value, 0)))
        table.append(readings(("a", 9, 9)))
        table.overwrite(readings(("a", value, value)), series={"id": "a"})
    assert values(other) == [0, 0, 0, 5]
    table.overwrite(readings(("a", 1, 6)), replace_unseen=True)
    assert values(other) == [6]
    other.append(readings(("b", 1, 0)))
    table.lake.sql("INSERT OVERWRITE test.t (id, ts, v) VALUES ('a', '2024-01-01', 7)")
    assert values(other) == [7]
    varve.Lake(tmp_path).table("test.t").overwrite(readings(("a", 1, 8)))
    assert values(other) == [8]
