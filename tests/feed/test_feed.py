"""What the change feed gives for each kind of commit."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import varve
from support.hourly import SCHEMA, at, readings
from support.mirror import Mirror, brief
from support.upkeep import KEEP_NOTHING

KEY = ("id", "ts")


def create(lake, schema=SCHEMA, **contract):
    contract = {"series_key": "id", "chunk": "day", "auto_maintain": False} | contract
    return lake.create_table("test.t", schema, time_column="ts", **contract)


def current(table):
    return table.changes().snapshot_id


def test_commits_come_in_order_and_compaction_gives_nothing(lake):
    table = create(lake)
    first = table.append(readings(("a", 0, 1), ("b", 0, 2))).snapshot_id
    second = table.append(readings(("a", 0, 3), ("b", 0, 2), ("c", 0, 4))).snapshot_id
    table.maintain()
    third = table.delete(series={"id": "c"}).snapshot_id
    expected = [("upsert", "a", 3, second), ("upsert", "c", 4, second), ("delete", "c", 4, third)]
    assert brief(table.changes(since=first).rows, "id", "v", "_snapshot_id") == expected
    assert brief(table.changes().rows, "id", "v") == [("upsert", "a", 3), ("upsert", "b", 2)]
    assert len(table.changes(since=0).rows) == 5
    assert len(table.changes(since=third).rows) == 0
    assert len(table.changes(since=datetime.now(UTC)).rows) == 0

    table.tag("start", first)
    for since in (first, "'start'", "?"):
        query = f"FROM changes('test.t', since => {since})"
        rows = lake.sql(query, [first] if since == "?" else None)
        assert brief(rows, "id", "v", "_snapshot_id") == expected
    query = f"SELECT v FROM changes('test.t', since => {first}, until => {second}) WHERE id = 'c'"
    assert lake.sql(query)["v"].to_pylist() == [4]
    assert lake.sql("SELECT count(*) n FROM changes('test.t')")["n"][0].as_py() == 2


def test_a_statement_that_is_run_again_sees_new_commits(lake):
    table = create(lake)
    first = table.append(readings(("a", 0, 1))).snapshot_id
    for count in range(4):
        assert len(lake.sql(f"FROM changes('test.t', since => {first})")) == count
        table.append(readings(("a", count + 1, 1)))


def test_a_session_that_is_behind_does_not_run_backwards(tmp_path):
    table = create(varve.Lake(tmp_path))
    table.append(readings(("a", 0, 1)))
    behind = varve.Lake(tmp_path, settings={"version-check-interval": "1h"})
    behind.sql("FROM test.t")
    since = table.append(readings(("a", 1, 2))).snapshot_id
    table.append(readings(("a", 2, 3)))
    assert brief(behind.sql(f"FROM changes('test.t', since => {since})"), "v") == [("upsert", 3)]


def test_a_transaction_is_one_commit(lake):
    table = create(lake)
    table.append(readings(("a", 0, 1), ("b", 0, 2), ("c", 0, 3)))
    mirror = Mirror(KEY)
    mirror.catch_up(table)
    lake.sql(
        "BEGIN; UPDATE test.t SET v = v + 10 WHERE id < 'c'; DELETE FROM test.t WHERE id = 'b';"
        "INSERT INTO test.t (id, ts, v) VALUES ('d', '2026-01-01', 4), ('e', '2026-01-01', 5);"
        "DELETE FROM test.t WHERE id = 'd'; COMMIT"
    )
    rows = mirror.catch_up(table)
    assert sorted(brief(rows, "v")) == [("delete", 2), ("upsert", 5), ("upsert", 11)]
    assert set(rows["_snapshot_id"].to_pylist()) == {current(table)}


def test_what_cannot_be_given_is_refused_by_name(lake):
    table = create(lake, **KEEP_NOTHING)
    assert len(lake.sql("FROM changes('test.t')")) == 0
    first = table.append(readings(("a", 0, 1))).snapshot_id
    table.append(readings(("a", 1, 1)))
    table.maintain()
    with pytest.raises(varve.NotFoundError, match=f"no snapshot {first}; it may have expired"):
        lake.sql(f"FROM changes('test.t', since => {first})")
    with pytest.raises(varve.NotFoundError, match=r"did you mean test\.t"):
        lake.sql("FROM changes('test.tt')")
    with pytest.raises(varve.InvalidError, match="takes no snapshots"):
        table.changes("etl", since=0)
    with pytest.raises(varve.InvalidError, match="not read by a consumer"):
        table.changes().acknowledge()
    table.add_column("_change", "string")
    with pytest.raises(varve.UnsupportedError, match="'_change', so rename"):
        table.changes("etl")


@pytest.mark.parametrize("is_folded", [False, True])
def test_retention_is_told_apart_from_deletes(tmp_path, is_folded):
    settings = KEEP_NOTHING if is_folded else {"snapshot_retention": "30d"}
    table = create(varve.Lake(tmp_path, now=at(50)), retention="3d", **settings)
    table.append(readings(("a", 0, 1), ("a", 48, 2), ("b", 48, 3)))
    table.tag("start")
    table = varve.Lake(tmp_path, now=at(100)).table("test.t")
    table.maintain()
    table.delete(series={"id": "b"})
    table.maintain()
    rows = table.changes(since="start").rows
    assert brief(rows, "v", "_expired") == [("delete", 1, True), ("delete", 3, False)]
    assert len(set(rows["_snapshot_id"].to_pylist())) == (1 if is_folded else 2)


def test_a_primary_key_makes_an_update_one_upsert(lake):
    table = lake.create_table("test.t", SCHEMA, primary_key="id")
    table.append(readings(("a", 0, 1), ("b", 0, 2), ("c", 0, 3)))
    mirror = Mirror(("id",))
    mirror.catch_up(table)
    table.append(readings(("a", 0, 1), ("b", 1, 4)))
    table.merge({"id": ["c", "d"], "v": [5, 6]})
    lake.sql("UPDATE test.t SET id = 'e' WHERE id = 'a'")
    expected = [("upsert", id) for id in "bcd"] + [("delete", "a"), ("upsert", "e")]
    assert brief(mirror.catch_up(table), "id") == expected


def test_rows_without_a_key_are_counted(lake):
    table = create(lake, dedup="none", no_ingest_time=True)
    start = table.append(readings(*[("a", 0, 1)] * 3, ("a", 0, 2), ("a", 0, 3))).snapshot_id
    table.overwrite(readings(("a", 0, 3), ("a", 0, 1), ("a", 0, 2), ("a", 0, 2)))
    expected = [("delete", 1), ("delete", 1), ("upsert", 2)]
    assert brief(table.changes(since=start).rows, "v") == expected


@pytest.mark.parametrize("dedup", ["last", "none"])
@pytest.mark.parametrize(
    ("statements", "restates"),
    [
        (["ADD COLUMN w INT", "DROP COLUMN s.y", "ALTER COLUMN v TYPE BIGINT"], False),
        (["DROP COLUMN v", "ADD COLUMN s.z INT"], False),
        (["RENAME COLUMN v TO w"], True),
        (["RENAME COLUMN s.x TO z"], True),
        (["RENAME COLUMN id TO name"], True),
        (["DROP COLUMN v", "ADD COLUMN v INT"], True),
        (["ADD COLUMN w INT DEFAULT 5"], True),
    ],
)
def test_a_copy_that_goes_by_names_follows_the_columns(lake, dedup, statements, restates):
    schema = "id:string,ts:timestamptz,v:int,s:struct<x: int, y: int>"
    table = create(lake, schema, dedup=dedup, iceberg_version=3)
    table.append([{"id": id, "ts": at(0), "v": 1, "s": {"x": 2, "y": 3}} for id in "abc"])
    start = current(table)
    mirror, reader = Mirror(KEY if dedup == "last" else ()), Mirror(KEY if dedup == "last" else ())
    reader.apply(mirror.catch_up(table))
    for statement in statements:
        lake.sql(f"ALTER TABLE test.t {statement}")
    name = table.schema.names[0]
    mirror.key = reader.key = mirror.key and (name, "ts")
    assert (len(mirror.catch_up(table, exactly=False)) > 0) == restates
    table.delete(series={name: "b"})
    assert len(mirror.catch_up(table)) == 1
    reader.apply(table.changes(since=start).rows, exactly=False)
    assert sorted(map(repr, reader.rows)) == sorted(map(repr, mirror.rows))


@pytest.mark.parametrize(
    "query", ["id, ts, v", "id, ts, v::DOUBLE AS v, 1 AS w", "id, ts", "v AS n"]
)
def test_a_replacement_deletes_every_row_and_gives_the_new(lake, query):
    table = create(lake)
    table.append(readings(("a", 0, 1), ("b", 0, 2)))
    mirror = Mirror()
    mirror.catch_up(table)
    table.append(readings(("c", 0, 3)))
    lake.sql(f"CREATE OR REPLACE TABLE test.t AS SELECT {query} FROM test.t WHERE v > 1")
    lake.sql("INSERT INTO test.t BY NAME SELECT COLUMNS('^[^_]') FROM test.t LIMIT 1")
    kinds = mirror.catch_up(table)["_change"].to_pylist()
    assert kinds == ["delete"] * 2 + ["upsert"] * 3


def test_a_replacement_that_cannot_hold_the_old_rows_is_an_error(lake):
    table = create(lake)
    start = table.append(readings(("a", 0, 1))).snapshot_id
    lake.sql("CREATE OR REPLACE TABLE test.t AS SELECT 1 AS id")
    with pytest.raises(varve.Error, match="cannot hold the old rows, so empty the copy"):
        _ = table.changes(since=start).rows


@pytest.mark.parametrize("dedup", ["last", "none"])
@pytest.mark.parametrize(
    "change",
    [
        "ALTER COLUMN v TYPE DOUBLE",
        "ALTER COLUMN ts TYPE TIMESTAMPTZ_NS",
        "SET (chunk = 'month')",
        "SET (series_key = ('id', 'v'))",
    ],
)
def test_a_rewrite_gives_nothing_unless_it_changes_the_key(lake, dedup, change):
    table = create(lake, dedup=dedup, **KEEP_NOTHING)
    table.append(readings(("a", 0, 1), ("b", 0, 2), ("c", 0, 3)))
    mirror = Mirror(KEY if dedup == "last" else ())
    mirror.catch_up(table)
    table.update({"v": 4}, series={"id": "a"})
    table.add_column("w", "int")
    lake.sql(f"ALTER TABLE test.t {change}")
    table.delete(series={"id": "b"})
    table.append(readings(("d", 0, 5)))
    table.maintain()
    if mirror.key and "series_key" in change:
        mirror.key = ("id", "v", "ts")
        assert len(mirror.catch_up(table)) == 3 + 3 + 2
    else:
        expected = [("delete", 1), ("upsert", 4), ("delete", 2), ("upsert", 5)]
        assert brief(mirror.catch_up(table), "v") == expected[dedup == "last" :]


def test_the_series_key_grows(lake):
    table = create(lake)
    start = table.append(readings(("a", 0, 1), ("b", 0, 2))).snapshot_id
    mirror = Mirror(KEY)
    mirror.catch_up(table)
    table.append(readings(("a", 0, 3)))
    tagged = readings(("a", 0, 4)).append_column("site", [["x"]])
    table.adapt(tagged, tags=["site"])
    assert brief(table.changes(since=start).rows, "v") == [("upsert", 3)]
    table.append(tagged)
    table.delete(series={"id": "b"})
    mirror.key = ("id", "site", "ts")
    assert brief(mirror.catch_up(table), "v") == [("upsert", 3), ("upsert", 4), ("delete", 2)]


def many(count, series=100):
    numbers = np.arange(count)
    times = pa.array(numbers // series * 60_000_000, SCHEMA[1].type)
    return pa.table([pa.array(numbers % series).cast(pa.string()), times, numbers], SCHEMA)


@pytest.mark.parametrize("masks", [True, False])
def test_a_correction_costs_its_own_rows(lake, masks):
    table = create(lake, mask_replaced=masks)
    rows = many(400_000)
    start = table.append(rows).snapshot_id
    table.append(rows.take([5, 300_005]).set_column(2, "v", pa.array([-1, -2])))
    changes = lake.sql(f"FROM changes('test.t', since => {start})")
    assert brief(changes, "v") == [("upsert", -1), ("upsert", -2)]
    assert lake.sql_stats()["rows_decoded"] < 20


def test_a_plain_file_that_is_rewritten_in_its_order(lake):
    table = lake.create_table("test.t", SCHEMA)
    rows = many(100_000)
    start = table.append(rows).snapshot_id
    new = many(3).set_column(2, "v", pa.array([-1, -2, -3]))
    table.overwrite(pa.concat_tables([rows[1:500], new, rows[500:40_000], rows[43_000:]]))
    expected = [("delete", v) for v in (0, *range(40_000, 43_000))]
    expected += [("upsert", v) for v in (-1, -2, -3)]
    assert brief(table.changes(since=start).rows, "v") == expected


@pytest.mark.parametrize("kind", ["last", "none", "plain", "primary"])
def test_a_rewrite_larger_than_memory_gives_only_what_changed(tmp_path, kind):
    lake = varve.Lake(tmp_path, settings={"memory-limit": "16MiB"})
    if kind in ("plain", "primary"):
        table = lake.create_table("test.t", SCHEMA, primary_key=KEY if kind == "primary" else None)
    else:
        table = create(lake, dedup=kind, no_ingest_time=True, chunk="year")
    rows = many(200_000)
    start = table.append(rows).snapshot_id
    numbers = rows["v"].to_numpy()
    changed = rows.set_column(2, "v", pa.array(np.where(numbers % 3, numbers, -numbers - 1)))
    table.overwrite(changed[10:].take(np.random.default_rng(1).permutation(len(rows) - 10)))
    changes = table.changes(since=start).rows
    upserts = changes.filter(pc.field("_change") == "upsert")["v"]
    deletes = changes.filter(pc.field("_change") == "delete")["v"]
    assert sorted(-upserts.to_numpy() - 1) == list(range(12, 200_000, 3))
    replaced = [] if kind in ("last", "primary") else range(12, 200_000, 3)
    assert sorted(deletes.to_numpy()) == [*range(10), *replaced]
