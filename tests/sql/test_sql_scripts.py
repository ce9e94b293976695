"""A script with a syntax error runs nothing."""

import pytest
import varve


@pytest.fixture
def one_row(lake):
    lake.sql("""CREATE TABLE p.t (ts TIMESTAMPTZ, v INT) WITH (time_column = 'ts');
                INSERT INTO p.t VALUES ('2024-01-01', 1)""")
    return lake


def test_a_syntax_error_anywhere_runs_nothing(one_row):
    for rest in [
        "WHERE v = 2",
        "SELECT 1; AND v = 2; SELECT 2",
        "SELECT 'open",
        "UPDATE p.t SET",
        "INSERT INTO p.t VALUES (1,, 2)",
        "INSERT OVERWRITE p.t SELECT FROM WHERE",
        "CREATE TABLE p.u (a INT b INT)",
        "CREATE TABLE p.u WITH (retention = 30 days) AS SELECT 1 +",
        "CREATE MATERIALIZED ROLLUP p.r AS SELECT ,",
        "REFRESH MATERIALIZED ROLLUP p.r NOW",
        "DROP MATERIALIZED ROLLUP",
        "DROP TABLE p.t p.u",
        "ALTER TABLE p.t SET (a = )",
        "SET varve.aggregate_routing",
        "SHOW TABLES FROM p q",
        "COPY p.t TO",
        "FROM p.t AT (VERSION => )",
    ]:
        with pytest.raises(varve.InvalidError, match=r"syntax error|Parser Error"):
            one_row.sql(f"DELETE FROM p.t; {rest}")
        assert one_row.sql("FROM p.t").num_rows == 1, rest


def test_the_check_itself_runs_nothing(one_row):
    script = """SELECT 1; SET varve.aggregate_routing = false; SET varve.max_staleness = 5 minutes;
        CREATE TABLE p.u (order INT, ts TIMESTAMPTZ) WITH (time_column = ts, retention = 30 days);
        INSERT OVERWRITE p.t VALUES ('2024-01-02', 2); ALTER TABLE p.t SET (retention = 30 days);
        CREATE MATERIALIZED ROLLUP p.r AS SELECT time_bucket(INTERVAL 1 DAY, ts), sum(v) FROM p.t
          GROUP BY ALL;
        REFRESH MATERIALIZED ROLLUP p.r; DROP MATERIALIZED ROLLUP p.r; DROP TABLE p.t; oops oops"""
    with pytest.raises(varve.InvalidError, match="oops"):
        one_row.sql(script)
    assert one_row.sql("SHOW TABLES")["name"].to_pylist() == ["p.t"]
    assert one_row.sql("SELECT v FROM p.t").to_pylist() == [{"v": 1}]
    assert one_row.sql("SHOW varve.aggregate_routing")["value"].to_pylist() == ["true"]


def test_statements_may_need_what_earlier_ones_make(lake):
    rows = lake.sql("""CREATE TYPE mood AS ENUM ('ok'); ATTACH ':memory:' AS side;
        CREATE TABLE side.keys (a INT PRIMARY KEY);
        CREATE TABLE p.u (order INT DEFAULT 7, m mood, ts TIMESTAMPTZ)
          WITH (time_column = ts, chunk_interval = 1 day);
        INSERT OVERWRITE p.u (m, ts) VALUES ('ok', '2024-01-01');
        INSERT INTO p.u (order, ts) VALUES (8, '2024-01-02');
        ALTER TABLE p.u RENAME order TO n; RESET varve.aggregate_routing; RESET TIME ZONE;
        SHOW TABLES IN p; DESCRIBE p.u;
        FROM p.u AT (TIMESTAMP => now()); SELECT n, m FROM p.u ORDER BY n""")
    assert rows.to_pylist() == [{"n": 7, "m": "ok"}, {"n": 8, "m": None}]
