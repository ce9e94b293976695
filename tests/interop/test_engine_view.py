"""The deduplicating view, as DuckDB runs it. Spark's is run in tests/spark."""

import pytest
import varve
from support import resent
from support.command import Command
from support.engines import _duckdb


@pytest.mark.parametrize(("rule", "ingest_time"), resent.CASES)
def test_duckdb_sees_the_rows_of_the_rule(tmp_path, rule, ingest_time):
    warehouse = tmp_path / "it's here"
    table, expected = resent.create_filled(varve.Lake(warehouse), "test.t", rule, ingest_time)
    duckdb = _duckdb().cursor()

    duckdb.execute(Command(warehouse)("view", "test.t", "--engine", "duckdb", "--name", 'a"b'))
    seen = duckdb.sql('FROM "a""b"').to_arrow_table()
    assert seen.schema.names == table.schema.names
    assert resent.comparable(seen) == resent.comparable(expected)
    if ingest_time:
        assert sorted(seen["_ingest_ts"].to_pylist()) == sorted(
            table.scan()["_ingest_ts"].to_pylist()
        )


def test_trino_gets_its_own_names(tmp_path):
    table = resent.create(varve.Lake(tmp_path), "test.t", "last")
    sql = table.view_sql("trino", catalog='my"lake')

    assert sql.startswith('CREATE OR REPLACE VIEW "t_view" AS')
    assert 'LEFT JOIN "my""lake"."test"."t$entries" AS e' in sql
    assert 'e.sequence_number DESC, t."$path" DESC' in sql


def test_refusals(tmp_path):
    lake = varve.Lake(tmp_path)
    table = lake.create_table(
        "test.t", "ts:timestamptz,FileName:string", time_column="ts", dedup=True
    )

    with pytest.raises(varve.UnsupportedError, match="'FileName'"):
        table.view_sql("duckdb")
    with pytest.raises(varve.InvalidError, match="not 'hive'"):
        table.view_sql("hive")
    assert "--engine" in Command(tmp_path).error("view", "test.t", status=2)
