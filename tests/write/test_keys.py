"""Rows are never stored under another key than their writer meant."""

from datetime import UTC, datetime
from functools import partial

import pytest
import varve

SCHEMA = "s:string,m:string,ts:timestamptz,t2:timestamptz,v:double"
SQL_SCHEMA = "(s STRING, m STRING, ts TIMESTAMPTZ, t2 TIMESTAMPTZ, v DOUBLE)"
KEYS = {"time_column": "ts", "series_key": "s"}


def create_in_python(lake, settings):
    lake.create_table("p.t", SCHEMA, if_not_exists=True, **settings)


def create_in_sql(lake, settings):
    listed = ", ".join(f"{name} = '{value}'" for name, value in settings.items())
    lake.sql(f"CREATE TABLE IF NOT EXISTS p.t {SQL_SCHEMA} WITH ({listed})")


@pytest.mark.parametrize("create", [create_in_python, create_in_sql])
def test_a_table_that_exists_must_have_the_keys_that_are_named(lake, create):
    create(lake, KEYS)
    for same in {}, {"dedup_key": "s,ts"}, {"dedup": "last"}, {"retention": "90d", "chunk": "hour"}:
        create(lake, KEYS | same)
    create(lake, {"time_column": "ts"})
    for other, named in [
        ({"series_key": "s,m"}, "series-key = s, not s,m"),
        ({"time_column": "t2"}, "time-column = ts, not t2"),
        ({"dedup_key": "s,ts,m"}, "dedup-key"),
        ({"dedup": "none"}, "dedup"),
        ({"dedup": "merge"}, "dedup-rule"),
    ]:
        with pytest.raises(varve.InvalidError, match=f"p.t: the table exists with {named}"):
            create(lake, KEYS | other)


TIMES = [datetime(2024, 1, 5, tzinfo=UTC)]


@pytest.mark.parametrize("key", [{"series_key": "s"}, {"dedup_key": "ts,s"}])
def test_rows_without_a_column_of_the_key_are_refused(lake, key):
    table = lake.create_table("p.t", SCHEMA, time_column="ts", **key)
    table.append({"s": [None], "ts": TIMES, "v": [1]})
    rows = {"ts": TIMES, "v": [10]}
    for write in [
        lambda: table.append(rows),
        lambda: table.overwrite(rows),
        lambda: table.write_part(table.plan_append(), 0, rows),
        lambda: lake.sql("INSERT INTO p.t (ts, v) VALUES ('2024-01-05', 10)"),
        lambda: lake.sql("INSERT OVERWRITE p.t BY NAME SELECT ts, 10 AS v FROM p.t"),
    ]:
        with pytest.raises(varve.InvalidError, match="lack the column 's'"):
            write()
    assert table.scan(["s", "v"]).to_pylist() == [{"s": None, "v": 1}]


@pytest.mark.parametrize("key", [{"series_key": "s"}, {"dedup_key": "ts,s"}])
def test_one_dict_without_a_column_of_the_key_is_refused(lake, key):
    table = lake.create_table("p.t", SCHEMA, time_column="ts", **key)
    table.append([{"s": "a", "ts": TIMES[0]}, {"s": None, "ts": TIMES[0], "v": 1}])
    rows = [{"s": "b", "ts": TIMES[0]}, {"ts": TIMES[0], "v": 10}]
    for write in table.append, table.overwrite, partial(table.write_part, table.plan_append(), 0):
        with pytest.raises(varve.InvalidError, match="row 2 lacks the column 's'"):
            write(rows)
    assert set(table.scan()["v"].to_pylist()) == {1, None}
    plain = lake.create_table("p.all", SCHEMA, **KEYS, dedup="none")
    assert plain.append(rows).rows == 2


def test_a_key_may_be_left_out_where_no_row_is_lost(lake):
    lake.sql("""CREATE TABLE p.all (s STRING, ts TIMESTAMPTZ)
                  WITH (time_column = 'ts', series_key = 's', dedup = 'none');
                CREATE TABLE p.filled (s STRING DEFAULT 'a', ts TIMESTAMPTZ)
                  WITH (time_column = 'ts', series_key = 's', iceberg_version = 3)""")
    for name, key in ("p.all", None), ("p.filled", "a"):
        lake.table(name).append({"ts": TIMES})
        assert lake.table(name).scan()["s"].to_pylist() == [key]


def test_a_key_that_another_writer_renamed_goes_by_its_new_name(lake):
    table = lake.create_table("p.t", SCHEMA, **KEYS)
    varve.Lake(lake.location).table("p.t").rename_column("s", "site")
    table.append({"site": ["a"], "ts": TIMES})
    assert table.scan()["site"].to_pylist() == ["a"]
