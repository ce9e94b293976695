"""Other engines read what merges and primary keys leave."""

import pytest
from support.delta_readers import delta_rs
from support.engines import duckdb_scan, pyiceberg_open, rows_of


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("key", ["primary_key = 'id'", "time_column = 'ts', series_key = 'id'"])
def test_other_engines_read_each_upsert(lake, tmp_path, key, version):
    folder = tmp_path / "warehouse" / "test" / "t"
    columns = ["id", "v"]
    lake.sql(f"""
        CREATE TABLE test.t (id BIGINT, ts TIMESTAMPTZ, v BIGINT)
        WITH ({key}, iceberg_version = {version}, auto_maintain = false)
    """)
    table = lake.table("test.t")
    table.publish_delta()
    for statement, total in [
        ("INSERT INTO test.t SELECT range, '2026-01-01', 1 FROM range(100)", 100),
        ("INSERT INTO test.t SELECT range, '2026-01-01', 1 FROM range(100)", 100),
        ("INSERT INTO test.t SELECT range, '2026-01-01', 2 FROM range(95, 105)", 115),
        ("INSERT OR REPLACE INTO test.t VALUES (1, '2026-01-01', 11), (200, '2026-01-01', 5)", 130),
        (
            """MERGE INTO test.t USING (VALUES (2), (3), (300)) s(id) USING (id)
            WHEN MATCHED AND id = 2 THEN DELETE WHEN MATCHED THEN UPDATE SET v = 101
            WHEN NOT MATCHED THEN INSERT VALUES (id, '2026-01-01', 1000)""",
            1229,
        ),
    ]:
        lake.sql(statement)
        ours = lake.sql("SELECT id, v FROM test.t")
        assert sum(ours["v"].to_pylist()) == total
        assert rows_of(duckdb_scan(folder).select(columns)) == rows_of(ours)
        assert rows_of(pyiceberg_open(folder).scan().to_arrow().select(columns)) == rows_of(ours)
        assert rows_of(delta_rs(folder).select(columns)) == rows_of(ours)
    identifiers = pyiceberg_open(folder).schema().identifier_field_names()
    assert identifiers == ({"id"} if "primary" in key else set())
