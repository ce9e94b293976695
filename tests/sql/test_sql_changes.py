"""A statement that changes rows leaves what it would leave of a plain DuckDB table."""

import pytest

COLUMNS = "(k STRING, ts TIMESTAMPTZ, v INT)"
ROWS = """VALUES ('a', '2024-03-10 10:00', 1), ('b', '2024-03-10 20:00', 2),
                 ('b', '2024-03-11 01:00', 3), ('b', '2024-03-11 02:00', 6)"""
GAP = " " * 300
MANY = ", ".join(str(number) for number in range(100, 3000))


@pytest.fixture
def twins(lake):
    """The lake table p.x, and the temporary table `plain` with the same rows."""
    lake.sql(f"""CREATE TABLE p.x {COLUMNS} WITH (time_column = 'ts', series_key = 'k');
                 INSERT INTO p.x {ROWS};
                 CREATE TEMP TABLE plain {COLUMNS}; INSERT INTO plain {ROWS}""")
    return lake


def rows(lake, table):
    return lake.sql(f"SELECT k, ts, v FROM {table} ORDER BY ALL").to_pylist()


def check(lake, statement, parameters=None):
    """Runs the statement on both tables, for which `@` stands."""
    before = rows(lake, "plain")
    for table in ("plain", "p.x"):
        lake.sql(statement.replace("@", table), parameters)
    assert rows(lake, "p.x") == rows(lake, "plain") != before


LONG = {
    "where": f"DELETE FROM @ WHERE k = 'b'{GAP}AND v = 2",
    "list": f"DELETE FROM @ WHERE k = 'b' AND v NOT IN ({MANY}, 3, 6)",
    "comment": f"DELETE FROM @ WHERE k = 'b' /*{GAP}*/ AND v = 2 -- {GAP}",
    "using": f"DELETE FROM @ t USING (VALUES (2), (3)) a(n){GAP}JOIN (VALUES (2)) b(n) USING (n) "
    "WHERE t.v = a.n",
    "with": f"WITH few AS (SELECT 2 AS n{GAP}) DELETE FROM @ WHERE v IN (FROM few)",
    "set": f"UPDATE @ SET v = v{GAP}+ 10 WHERE k = 'b'{GAP}AND v = 2",
    "from": f"UPDATE @ t SET v = a.n FROM (VALUES (7), (8)) a(n){GAP}JOIN (VALUES (8)) b(n) "
    "USING (n) WHERE t.k = 'a'",
}


@pytest.mark.parametrize("clause", LONG)
def test_a_long_clause_counts_whole(twins, clause):
    check(twins, LONG[clause])


def test_explain_keeps_options_that_follow_a_long_comment(twins):
    plan = twins.sql(f"EXPLAIN /*{GAP}*/ ANALYZE SELECT sum(v) FROM p.x")
    assert plan["explain_key"][0].as_py() == "analyzed_plan"
