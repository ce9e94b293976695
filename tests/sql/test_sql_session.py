"""What a session keeps between statements, and what it must not."""

import subprocess
import sys

import pyarrow as pa
import pytest
import varve

CREATE = "CREATE TABLE a.b (ts TIMESTAMPTZ, v {}) WITH (time_column = 'ts')"


def one(lake, query):
    return lake.sql(query)[0][0].as_py()


def add(lake, first, count):
    lake.sql(f"INSERT INTO a.b SELECT to_timestamp(i), i FROM range({first}, {first + count}) r(i)")


@pytest.mark.parametrize("query", ["SELECT max(v) FROM a.b", "SELECT max(v + 0) FROM a.b"])
def test_kept_plan_sees_new_rows_and_new_tables(lake, query):
    lake.sql(CREATE.format("INT"))
    add(lake, 0, 100)
    for newest in range(100, 104):
        add(lake, newest, 1)
        assert one(lake, query) == newest

    lake.drop_table("a.b")
    with pytest.raises(varve.NotFoundError):
        lake.sql(query)
    lake.sql(CREATE.format("DOUBLE"))
    add(lake, 0, 100)
    assert lake.sql(query).schema.types == [pa.float64()]


def test_kept_plan_reads_the_clock_and_files_again(lake, tmp_path):
    lake.sql(CREATE.format("INT"))
    for count in range(1, 5):
        lake.sql("INSERT INTO a.b VALUES (now(), 1)")
        (tmp_path / f"{count}.csv").write_text("n\n1\n")
        assert one(lake, "SELECT count(*) FROM a.b WHERE ts <= now()") == count
        assert one(lake, f"SELECT count(*) FROM a.b, '{tmp_path}/*.csv'") == count**2
        assert one(lake, f"SELECT count(*) FROM a.b, read_csv('{tmp_path}/*.csv')") == count**2


def test_prepared_statements_and_views_see_new_rows(lake):
    lake.sql(CREATE.format("INT"))
    lake.sql("PREPARE p AS SELECT count(*) FROM a.b WHERE v >= $1")
    lake.sql("PREPARE q AS SELECT count(*) FROM a.b WHERE v >= 1")
    lake.sql("CREATE VIEW big AS FROM a.b WHERE v >= 1")
    for count in range(3):
        add(lake, count, 1)
        assert one(lake, "EXECUTE p(1)") == one(lake, "EXECUTE q") == count
        assert one(lake, "SELECT count(*) FROM big") == count


def test_a_query_sees_one_snapshot(lake):
    lake.sql(CREATE.format("INT"))
    add(lake, 0, 10)
    reader = lake.stream("FROM range(3000000) UNION ALL SELECT v FROM a.b")
    add(lake, 10, 10)
    assert reader.read_all().num_rows == 3000010
    lake.sql("INSERT INTO a.b SELECT ts + INTERVAL 1 DAY, v FROM a.b")
    assert one(lake, "SELECT count(*) FROM a.b") == 40


def test_damaged_file_is_named(lake, tmp_path):
    lake.sql(CREATE.format("INT"))
    add(lake, 0, 1000)
    (path,) = (tmp_path / "warehouse").rglob("*.parquet")
    path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(varve.CorruptError, match=path.name):
        varve.Lake(lake.location).sql("FROM a.b")


@pytest.mark.parametrize("order", ["duckdb, varve", "varve, varve._sql, duckdb"])
def test_lives_beside_pythons_duckdb_and_ignores_the_local_zone(tmp_path, order, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    script = f"""
import {order}
lake = varve.Lake({str(tmp_path)!r})
for _ in range(2):
    assert duckdb.sql("SELECT 42").fetchall() == [(42,)]
    assert lake.sql("SELECT to_timestamp(0)::TEXT")[0][0].as_py() == "1970-01-01 00:00:00+00"
    lake.sql("SET TimeZone = 'Europe/Berlin'; RESET TimeZone")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_contract_takes_the_commands_flags(lake):
    schema = "ts:timestamptz,v:int"
    lake.create_table("a.py", schema, time_column="ts", no_ingest_time=True, no_time_column=False)
    lake.create_table("a.py_plain", schema, no_time_column=True)
    columns = "(ts TIMESTAMPTZ, v INT)"
    lake.sql(f"CREATE TABLE a.sql {columns} WITH (time_column = 'ts', no_ingest_time = true)")
    lake.sql(f"CREATE TABLE a.sql_plain {columns} WITH (no_time_column = true)")
    for name in lake.tables():
        table = lake.table(name)
        assert table.schema.names == ["ts", "v"]
        assert table.info()["contract"]["time_column"] == (None if "plain" in name else "ts")


def test_the_contract_names_columns_in_any_case(lake):
    lake.sql(
        "CREATE TABLE a.b (Site TEXT, Dev TEXT, TS TIMESTAMPTZ)"
        " WITH (time_column = 'ts', series_key = ('SITE', 'dev'))"
    )
    assert lake.table("a.b").info()["contract"]["dedup_key"] == ["Site", "Dev", "TS"]
