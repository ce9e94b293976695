"""Merges by key, primary keys, and both in a race."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve
from support.command import Command
from support.hourly import at

KEYS = {
    "series": {"time_column": "ts", "series_key": "id", "dedup": "first"},
    "primary": {"primary_key": ["id", "ts"]},
}
SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("ts", pa.timestamp("us", "UTC")),
        ("v", pa.int64()),
        pa.field("note", pa.string(), nullable=False),
    ]
)
keyed = pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)


def rows(*items):
    """Each is an id, an hour, and the columns after them."""
    return [
        dict(zip(SCHEMA.names, (id, at(hour), *rest), strict=False)) for id, hour, *rest in items
    ]


def contents(table):
    table.refresh()
    return sorted(table.scan(SCHEMA.names).to_pylist(), key=lambda row: (row["id"], row["ts"]))


@keyed
def test_columns_left_out_keep_their_values(lake, key):
    table = lake.create_table("test.t", SCHEMA, iceberg_version=3, **key)
    table.append(rows(("a", 1, 1, "x"), ("b", 30, 2, "y")))
    identity = [
        name
        for name in ("id", "_row_id", "_ingest_ts")
        if "time_column" in key or name != "_ingest_ts"
    ]
    before = table.scan(identity).sort_by("id")
    result = table.merge(rows(("b", 30, None), ("a", 1, 5)), batch_id="fix")
    assert (result.rows, result.rows_inserted) == (2, 0)
    assert table.scan(identity).sort_by("id") == before
    assert table.merge(rows(("a", 1, 6)), batch_id="fix").duplicate
    assert table.merge([]).snapshot_id == 0
    assert table.merge(rows(("c", 1, 3, "z"))).rows_inserted == 1
    assert [commit["operation"] for commit in table.history()].count("append") == 2
    assert contents(table) == rows(("a", 1, 5, "x"), ("b", 30, None, "y"), ("c", 1, 3, "z"))


@keyed
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (rows(("a", 1, 2), ("a", 1, 2)), "more than once"),
        (rows(("n", 1, 2, "x"), ("n", 1, 3, "x")), "more than once"),
        (rows(("a", 1, 2), ("n", 1, 2)), "lacks the required column 'note'"),
        (rows(("a", 1, 2.5)), "2.5"),
        (rows(("a", 1, 2), ("n", 1, 2, "x")), "row 1 lacks the column 'note'"),
        ([{"ts": at(1), "v": 2}], "id"),
        ([{"id": "a", "ts": at(1), "w": 2}], "w"),
    ],
)
def test_refusals_leave_no_trace(lake, tmp_path, key, data, message):
    table = lake.create_table("test.t", SCHEMA, **key)
    table.append(rows(("a", 1, 1, "x")))
    with pytest.raises(varve.InvalidError, match=message):
        table.merge(data)
    assert contents(table) == rows(("a", 1, 1, "x"))
    assert len(list(tmp_path.rglob("data/**/*.parquet"))) == 1


@keyed
def test_more_rows_than_fit_in_memory(tmp_path, key):
    lake = varve.Lake(tmp_path, settings={"memory-limit": "2MiB"})
    table = lake.create_table("test.t", SCHEMA, auto_maintain=False, **key)

    def numbered(numbers, **more):
        ids = pa.array(numbers % 50).cast(pa.string())
        return pa.table({"id": ids, "ts": pa.array(numbers * 10**7, SCHEMA[1].type), **more})

    old = np.arange(30_000)
    new = np.random.default_rng(1).permutation(np.arange(10_000, 40_000))
    table.append(numbered(old, v=old, note=["old"] * len(old)))
    result = table.merge(numbered(new, note=["new"] * len(new)))
    assert (result.rows, result.rows_inserted) == (30_000, 10_000)
    with pytest.raises(varve.InvalidError, match="more than once"):
        table.merge(numbered(np.append(new, new[0]), note=["twice"] * (len(new) + 1)))
    lake.sql("INSERT INTO test.t BY NAME SELECT id, ts, note FROM test.t WHERE note = 'new' "
             "ON CONFLICT DO UPDATE SET v = v + 1")  # fmt: skip
    found = table.scan().sort_by("ts")
    assert found["v"].to_pylist() == [*range(10_000), *range(10_001, 30_001), *[None] * 10_000]
    assert found["note"].to_pylist() == ["old"] * 10_000 + ["new"] * 30_000


@keyed
def test_a_merge_that_loses_a_race_keeps_what_the_winner_wrote(lake, key):
    table = lake.create_table("test.t", SCHEMA, **key)
    table.append(rows(("a", 1, 1, "x")))
    rival = varve.Lake(lake.location).table("test.t")
    late = pa.table({"id": ["a", "n"], "ts": [at(1), at(1)], "note": ["late", "late"]})

    def batches():
        yield from late.to_batches()
        rival.merge(rows(("a", 1, 2, "rival"), ("n", 1, 3, "rival")))

    result = table.merge(pa.RecordBatchReader.from_batches(late.schema, batches()))
    assert result.rows_inserted == 0
    assert contents(table) == rows(("a", 1, 2, "late"), ("n", 1, 3, "late"))


COUNT = """MERGE INTO t USING (SELECT $1 AS k, TIMESTAMP '2026-01-01' AS ts) s USING (k)
    WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (k, ts, 1)"""
UPSERT = "INSERT INTO t VALUES ($1, '2026-01-01', 1) ON CONFLICT DO UPDATE SET n = n + 1"


@pytest.mark.parametrize(
    ("settings", "statement"),
    [
        ("time_column = 'ts', series_key = 'k'", UPSERT),
        ("primary_key = 'k'", UPSERT),
        ("time_column = 'none'", COUNT),
        ("time_column = 'ts', dedup = 'none'", COUNT),
    ],
)
def test_racing_upserts_of_new_keys_lose_no_update(lake, settings, statement):
    lake.sql(f"CREATE TABLE t (k INT, ts TIMESTAMP, n INT) WITH ({settings})")

    def count(_):
        own = varve.Lake(lake.location)
        for k in range(4):
            own.sql(statement, [k])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count, range(3)))
    lake.table("default.t").refresh()
    assert lake.sql("SELECT n FROM t")["n"].to_pylist() == [3] * 4


@pytest.mark.parametrize("settings", ["time_column = 'none'", "primary_key = 'k'"])
def test_a_merge_in_a_transaction_conflicts_with_another_of_its_key(lake, settings):
    lake.sql(f"CREATE TABLE t (k INT, ts TIMESTAMP, n INT) WITH ({settings})")
    lake.sql("BEGIN")
    lake.sql(COUNT, [1])
    assert lake.sql(f"{COUNT} RETURNING n", [1])["n"].to_pylist() == [2]
    varve.Lake(lake.location).sql(COUNT, [1])
    with pytest.raises(varve.ConflictError):
        lake.sql("COMMIT")
    lake.sql(f"BEGIN; {COUNT}; COMMIT", [1])
    assert lake.sql("SELECT n FROM t")["n"].to_pylist() == [2]


@pytest.mark.parametrize("version", [2, 3])
def test_the_last_write_of_a_primary_key_wins(tmp_path, version):
    lake = varve.Lake(tmp_path, settings={"memory-limit": "1MiB"})
    table = lake.create_table(
        "test.t", "k:long,v:long", primary_key="k", iceberg_version=version, compact_min_files=3
    )
    chance = random.Random(version)
    model = {}
    for step in range(14):
        keys = [chance.randrange(9000) for _ in range(chance.choice([1, 40, 12_000]))]
        data = pa.table({"k": keys, "v": range(step * 10**5, step * 10**5 + len(keys))})
        known = len(model.keys() & keys)
        if step % 6 == 5:
            table.overwrite(data, replace_unseen=True)
            model = {}
        else:
            result = table.append(data)
            assert (result.rows, result.rows_superseded) == (len(set(keys)), known)
        model |= zip(keys, data["v"].to_pylist(), strict=True)
        assert sorted(zip(*table.scan().to_pydict().values(), strict=True)) == sorted(model.items())
    assert lake.sql("SELECT count(*) AS n FROM test.t")["n"].to_pylist() == [len(model)]


def test_racing_appends_leave_one_row_for_a_primary_key(lake):
    table = lake.create_table("test.t", "k:long,v:long", primary_key="k")
    late = pa.table({"k": [1], "v": [2]})

    def batches():
        yield from late.to_batches()
        varve.Lake(lake.location).table("test.t").append({"k": [1, 2], "v": [1, 1]})

    table.append(pa.RecordBatchReader.from_batches(late.schema, batches()))
    assert table.scan().sort_by("k")["v"].to_pylist() == [2, 1]


def test_a_primary_key_lasts_and_holds(lake):
    lake.sql("""
        CREATE TABLE a.t (k TEXT, n INT, v INT, CONSTRAINT one PRIMARY KEY (K, n));
        INSERT INTO a.t VALUES ('x', 1, 1), ('x', 2, 2);
        ALTER TABLE a.t RENAME COLUMN k TO id;
        ALTER TABLE a.t ALTER COLUMN n TYPE BIGINT;
        ALTER TABLE a.t RENAME TO u;
        INSERT INTO a.u VALUES ('x', 1, 3)
    """)
    for statement, message in [
        ("UPDATE a.u SET n = 2 WHERE n = 1", "same primary key"),
        ("INSERT INTO a.u VALUES (NULL, 1, 1)", "id"),
        ("ALTER TABLE a.u DROP COLUMN n", "cannot be dropped"),
        ("CREATE TABLE IF NOT EXISTS a.u (v INT PRIMARY KEY)", "primary-key = id,n"),
        ("CREATE TABLE a.bad (k DOUBLE PRIMARY KEY)", "no float"),
        ("CREATE TABLE a.bad (k INT[] PRIMARY KEY)", "primitive"),
        ("CREATE TABLE a.bad (k INT, PRIMARY KEY (k, k))", "twice"),
        ("CREATE TABLE a.bad (k INT, PRIMARY KEY (j))", "unknown column"),
        ("CREATE TABLE a.bad (k INT PRIMARY KEY, j INT PRIMARY KEY)", "one primary key"),
        ("CREATE TABLE a.bad (t TIMESTAMP PRIMARY KEY) WITH (time_column = 't')", "series-key"),
    ]:
        with pytest.raises(varve.Error, match=message):
            lake.sql(statement)
    assert lake.sql("SELECT v FROM a.u ORDER BY n")["v"].to_pylist() == [3, 2]
    definition = lake.sql("SHOW CREATE TABLE a.u").column(0)[0].as_py()
    lake.sql(definition.replace("CREATE", "CREATE OR REPLACE"))
    lake.sql("INSERT INTO a.u VALUES ('x', 1, 4), ('x', 1, 5)")
    assert lake.sql("FROM a.u")["v"].to_pylist() == [5]
    lake.sql("CREATE OR REPLACE TABLE a.u AS FROM a.u; INSERT INTO a.u FROM a.u")
    assert lake.sql("FROM a.u")["v"].to_pylist() == [5, 5]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_importing_the_device_list_again(lake, tmp_path, suffix):
    def write(name, **columns):
        path = tmp_path / f"{name}.{suffix}"
        if suffix == "parquet":
            pq.write_table(pa.table(columns), path)
        else:
            lines = [columns, *zip(*columns.values(), strict=True)]
            path.write_text("".join(",".join(line) + "\n" for line in lines))
        return path

    first = write("first", id=["007", "7"], site=["a", "b"], model=["m", "m"])
    lake.import_files("plant.devices", first, primary_key="id")
    lake.import_files("plant.devices", write("again", id=["7"], site=["c"], model=["n"]))
    moved = write("moved", id=["007", "8"], site=["d", "e"])
    with pytest.raises(varve.InvalidError, match=r"moved.* lacks the column 'model'"):
        lake.import_files("plant.devices", [write("b", id=["9"], site=["a"], model=["m"]), moved],
                          merge=True)  # fmt: skip
    report = lake.import_files("plant.devices", moved, merge=True)["tables"][0]
    assert (report["rows"], report["rows_inserted"]) == (2, 1)
    assert lake.sql("FROM plant.devices ORDER BY id").to_pydict() == {
        "id": ["007", "7", "8"],
        "site": ["d", "c", "e"],
        "model": ["m", "n", None],
    }


def test_a_change_that_loses_to_a_replacement_stops_at_once(lake):
    table = lake.create_table("test.t", "k:long")
    late = pa.table({"k": [1]})

    def batches():
        yield from late.to_batches()
        varve.Lake(lake.location).sql("CREATE OR REPLACE TABLE test.t AS SELECT 7::BIGINT AS k")

    with pytest.raises(varve.ConflictError, match=r"test\.t: the table has been replaced"):
        table.overwrite(pa.RecordBatchReader.from_batches(late.schema, batches()))
    assert table.scan()["k"].to_pylist() == [7]


def test_the_command_merges(tmp_path):
    command = Command(tmp_path / "lake")
    command.run("create", "a.t", "--schema", "id:int,site:string,v:int", "--primary-key", "id")
    command.run("append", "a.t", "-", input="id,site,v\n1,x,1\n")
    command.run("append", "a.t", "-", "--merge", input="id,v\n1,5\n2,6\n")
    command.run("append", "a.t", "-", "--merge", "--follow", input="id,v\n1,0\n", status=1)
    command.run("sql", f"COPY a.t TO '{tmp_path}/all.parquet'")
    assert pq.read_table(tmp_path / "all.parquet").sort_by("id").to_pydict() == {
        "id": [1, 2],
        "site": ["x", None],
        "v": [5, 6],
    }


def test_a_field_that_one_row_of_json_lacks_is_not_erased(lake, tmp_path):
    lake.sql("CREATE TABLE a.t (id INT PRIMARY KEY, v INT); INSERT INTO a.t VALUES (1, 1), (2, 2)")
    path = tmp_path / "fixes.jsonl"
    path.write_text('{"id": 1, "v": 5}\n{"id": 2}\n')
    with pytest.raises(varve.InvalidError, match="a row lacks the column 'v'"):
        lake.import_files("a.t", path, merge=True)
    path.write_text('{"id": 1, "v": 5}\n{"id": 2, "v": null}\n')
    lake.import_files("a.t", path, merge=True)
    assert lake.sql("FROM a.t ORDER BY id")["v"].to_pylist() == [5, None]


@pytest.mark.parametrize(
    "key",
    [{"primary_key": "n"}, {"time_column": "ts", "series_key": "id", "dedup_key": "n"}],
    ids=["primary", "dedup"],
)
@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("spelling", ["007", "+7", "7.0"])
def test_an_integer_key_takes_no_other_spelling(lake, tmp_path, key, merge, spelling):
    path = tmp_path / "in.csv"
    path.write_text("id,ts,n,name\na,2026-01-01T00:00Z,7,pump\n")
    lake.import_files("t", path, **key)
    path.write_text(f"id,ts,n,name\na,2026-01-01T00:00Z,{spelling},valve\n")
    with pytest.raises(varve.InvalidError, match="not a plain integer"):
        lake.import_files("t", path, merge=merge)
    assert lake.table("t").scan()["name"].to_pylist() == ["pump"]


def test_a_skipped_time_in_a_primary_key_replaces_no_row(lake, tmp_path):
    lake.sql("CREATE TABLE t (seen TIMESTAMPTZ PRIMARY KEY, v INT)")
    path = tmp_path / "in.csv"
    path.write_text("seen,v\n2026-03-29 02:30,1\n2026-03-29 03:30,2\n")
    with pytest.raises(varve.InvalidError, match="clocks skipped"):
        lake.import_files("t", path, timezone="Europe/Berlin")


def test_a_file_without_its_primary_key_is_refused(lake, tmp_path):
    lake.sql("CREATE TABLE t (id STRING PRIMARY KEY, v INT)")
    path = tmp_path / "in.csv"
    path.write_text("v\n1\n")
    for merge in False, True:
        with pytest.raises(varve.InvalidError, match='"id" is missing'):
            lake.import_files("t", path, merge=merge)


def test_different_rows_with_one_primary_key_are_counted(lake):
    lake.sql("CREATE TABLE t (id INT PRIMARY KEY, note STRING, tags INT[])")
    table = lake.table("t")
    dice = random.Random(1)
    for _ in range(2):
        given = [
            {"id": dice.randrange(300), "note": dice.choice(["a", None]), "tags": [1] * (n % 2)}
            for n in range(2000)
        ]
        last = {row["id"]: row for row in given}
        with pytest.warns(UserWarning, match="different rows"):
            result = table.append(given)
        assert result.rows_differing == sum(row != last[row["id"]] for row in given)
    assert table.append([given[0], given[0]]).rows_differing == 0


WHOLE = {"gain": 1, "fit": {"a": 2, "b": 3}}


@pytest.mark.parametrize("form", ["rows", "columns", "pandas", "json", "arrow", "parquet"])
@pytest.mark.parametrize("partial", [{"gain": 5}, {"gain": 5, "fit": {"a": 6}}], ids=str)
def test_a_struct_that_lacks_fields_erases_none(lake, tmp_path, form, partial):
    lake.sql("CREATE TABLE t (id INT PRIMARY KEY, cal STRUCT(gain INT, fit STRUCT(a INT, b INT)))")
    table = lake.table("t")

    def merge(*structs):
        given = [{"id": id, "cal": cal} for id, cal in enumerate(structs)]
        columns = {"id": list(range(len(structs))), "cal": list(structs)}
        path = tmp_path / f"in.{form}"
        if form == "json":
            path.write_text("".join(json.dumps(row) + "\n" for row in given))
        elif form == "parquet":
            pq.write_table(pa.table(columns), path)
        else:
            frames = {"pandas": pd.DataFrame, "arrow": pa.table, "columns": dict}
            return table.merge(frames[form](columns) if form in frames else given)
        return lake.import_files("t", path, merge=True)

    merge(WHOLE)
    for structs in [[partial]] if form in ("arrow", "parquet") else [[partial], [partial, WHOLE]]:
        with pytest.raises(varve.InvalidError, match="lacks the field"):
            merge(*structs)
    assert lake.sql("SELECT cal FROM t")["cal"].to_pylist() == [WHOLE]
    nulls = [{"gain": None, "fit": None}, None, WHOLE]
    merge(*nulls)
    assert lake.sql("SELECT cal FROM t ORDER BY id")["cal"].to_pylist() == nulls
