"""A statement that changes rows leaves what it would leave of a plain DuckDB table."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
import varve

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


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM @ WHERE\u00a0v\u00a0IS\u2003NULL OR\u3000v = 1",
        "DELETE FROM @ WHERE k = 'b' /* a /* b */ c */ AND/**/v = 1+-- d\n1",
        "DELETE FROM @ -- all of it?\rWHERE v = 1",
        "DELETE FROM @ WHERE k IN (E'\\';', $q$; WHERE$q$, ')''--') OR v = 1",
        'DELETE FROM @ AS "a "" WHERE" WHERE "a "" WHERE".v = 1',
        "DELETE FROM @ t WHERE v < (SELECT max(v) FROM @ WHERE k = t.k)",
        "DELETE FROM @ t USING @ u WHERE t.k = u.k AND t.v > u.v",
        "DELETE FROM @ WHERE k = 'b' AND random() > 2 OR v = 1",
        "WITH x AS (SELECT 2 AS v), p AS (FROM x) DELETE FROM @ WHERE v IN (FROM p)",
        "DELETE FROM @ x WHERE len(list_filter([v], lambda x: x > 2)) > 0",
        "SET TimeZone = 'Asia/Tokyo'; DELETE FROM @ WHERE ts::DATE = '2024-03-11'",
        "SET TimeZone = 'Asia/Tokyo'; UPDATE @ SET ts = '2024-01-01 09:00' WHERE v = 1",
        "SET default_collation = 'nocase'; DELETE FROM @ WHERE k <> 'B'",
        "UPDATE @ t SET v = (SELECT sum(v) FROM @ WHERE k = t.k AND ts <= t.ts)",
    ],
)
def test_odd_statements_mean_what_they_mean_to_duckdb(twins, statement):
    check(twins, statement)


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM p.x WHERE\u00a0false",
        "DELETE FROM p.x WHERE k = 'b' AND NULL",
        "DELETE FROM p.x WHERE k = 'b' AND current_date < '2001-01-01'",
        "CREATE TEMP TABLE day AS SELECT DATE '2001-01-01' AS d;"
        "CREATE MACRO today() AS (SELECT max(d) FROM day);"
        "DELETE FROM p.x WHERE k = 'b' AND today() > '2002-01-01'",
    ],
)
def test_a_condition_that_holds_for_no_row_deletes_none(twins, statement):
    twins.sql(statement)
    assert rows(twins, "p.x") == rows(twins, "plain")


@pytest.mark.parametrize(
    ("statement", "parameters", "message"),
    [
        ("DELETE FROM p.x /* WHERE v = 1", None, "comment is not closed"),
        ("UPDATE p.x SET v = 0 /* a /* b */ WHERE v = 1", None, "comment is not closed"),
        ("DELETE FROM p.x LIMIT", None, "LIMIT"),
        ("DELETE FROM p.x WHERE v > 1 LIMIT 1", None, "LIMIT"),
        ("DELETE FROM p.x USING range(1) LIMIT 1", None, "LIMIT"),
        ("DELETE FROM p.x WHERE SELECT true", None, "SELECT"),
        ("DELETE FROM p.x WHERE x::VARCHAR LIKE '%file%'", None, "whole row"),
        ("DELETE FROM p.x WHERE COLUMNS('v|o') > 0", None, "COLUMNS"),
        ("UPDATE p.x SET k = to_json(x)", None, "whole row"),
        ("DELETE FROM p.x -- WHERE v = ?", [1], "1 parameters"),
        ("DELETE FROM p.x WHERE v=?; DELETE FROM p.x WHERE v>?", [1, 5], "2 parameters"),
        ("UPDATE p.x SET v = n FROM range(2) r(n) WHERE k = 'a'", None, "more than once"),
        ("UPDATE p.x SET v = unnest([7, 8])", None, "more than once"),
        ("SET varve.read_dedup = false; DELETE FROM p.x WHERE v = 1", None, "read-dedup"),
    ],
)
def test_a_doubtful_change_is_refused(twins, statement, parameters, message):
    with pytest.raises(varve.Error, match=message):
        twins.sql(statement, parameters)
    assert rows(twins, "p.x") == rows(twins, "plain")


@pytest.mark.parametrize(
    "statement",
    ["TRUNCATE p.x", "UPDATE p.x SET v = 0", "ALTER TABLE p.x DROP v", "DROP TABLE p.x"],
)
def test_a_change_goes_to_the_table_that_a_query_reads(twins, statement):
    twins.sql("ATTACH ':memory:' AS p; CREATE TABLE p.x AS SELECT 7 AS v, 8 AS w")
    twins.sql(statement)
    twins.sql("DETACH p; USE p; CREATE TEMP TABLE x AS SELECT 7 AS v, 8 AS w")
    twins.sql(statement.replace("p.x", "x"))
    assert rows(twins, "p.x") == rows(twins, "plain")


def test_a_column_is_not_taken_for_the_address_of_a_row(lake):
    lake.sql("""CREATE TABLE p.y WITH (time_column = 'none') AS
                SELECT 1 - range AS "#position" FROM range(2)""")
    lake.sql('DELETE FROM p.y WHERE "#position" % 2 = 1')
    assert lake.sql("FROM p.y").to_pylist() == [{"#position": 0}]


@pytest.mark.parametrize(
    "condition",
    ["v > 1", "v <= 1", "NOT v < 1", "v = 'NaN'", "v <> 'NaN'", "v = 0", "v NOT IN (0, 5)"],
)
def test_nan_and_zeros_compare_as_in_duckdb(lake, condition):
    """Each commit is a file that its bounds alone might condemn."""
    lake.sql("""CREATE TABLE p.y (v DOUBLE) WITH (time_column = 'none', auto_maintain = false);
                CREATE TEMP TABLE plain (v DOUBLE)""")
    left = []
    for table in ("plain", "p.y"):
        for values in ([0.5, math.nan], [math.nan], [-0.0], [5.0, None], [math.inf, 2.0]):
            lake.sql(f"INSERT INTO {table} SELECT unnest(?)", [values])
        lake.sql(f"DELETE FROM {table} WHERE {condition}")
        left.append(lake.sql(f"SELECT v::VARCHAR FROM {table} ORDER BY ALL").to_pylist())
    assert left[0] == left[1]


@pytest.mark.parametrize(
    ("meanwhile", "expected"),
    [
        ("INSERT INTO p.x VALUES ('c', '2024-03-11', 40)", [3, 6, 40]),
        ("INSERT INTO p.x VALUES ('b', '2024-03-11 01:00', 40)", [6, 40]),
        ("DELETE FROM p.x WHERE v = 6", [3]),
    ],
)
def test_an_overwrite_from_the_table_itself_keeps_what_others_commit(tmp_path, meanwhile, expected):
    other = varve.Lake(tmp_path)
    other.sql(f"""CREATE TABLE p.x {COLUMNS} WITH (time_column = 'ts', series_key = 'k');
                  INSERT INTO p.x {ROWS}""")
    gate = tmp_path / "gate"
    os.mkfifo(gate)

    def commit_while_the_query_waits():
        with gate.open("w") as pipe:
            other.sql(meanwhile)
            pipe.write("2\n")
            gate.unlink()
            gate.write_text("2\n")

    with ThreadPoolExecutor() as pool:
        done = pool.submit(commit_while_the_query_waits)
        varve.Lake(tmp_path).sql(f"""INSERT OVERWRITE p.x FROM p.x WHERE v >
            (FROM read_csv('{gate}', auto_detect = false, columns = {{n: 'INT'}}))""")
        done.result()
    assert sorted(varve.Lake(tmp_path).table("p.x").scan()["v"].to_pylist()) == expected


@pytest.mark.parametrize(
    ("column", "values", "parameters"),
    [
        ("BIGINT", "(9007199254740993), (1e0)", None),
        ("BIGINT", "(?), (?)", [1.0, 2**53 + 1]),
        ("BIGINT", "(1e0), ((SELECT 1::BIGINT << 53) + 1)", None),
        ("BIGINT[]", "([9007199254740993]), ([1e0])", None),
        ("INT", "(16777217), (1::FLOAT)", None),
        ("INT", "(1.00000000000000000001), (1e0)", None),
        ("DOUBLE", "(9007199254740993), (1.5)", None),
        ("DOUBLE", "(0.123456789), (1::FLOAT)", None),
        ("DECIMAL(38, 13)", "(0.12345678901234567891), (1234567890123456789012345.5)", None),
    ],
)
def test_the_rows_of_values_do_not_round_each_other(lake, column, values, parameters):
    lake.sql(f"CREATE TABLE p.y (v {column}) WITH (time_column = 'none')")
    with pytest.raises(varve.Error, match="would be rounded"):
        lake.sql(f"INSERT INTO p.y VALUES {values}", parameters)
    assert lake.sql("FROM p.y").num_rows == 0


@pytest.mark.parametrize(
    ("column", "values", "parameters", "expected"),
    [
        ("BIGINT", "(9007199254740992), (1e0), (NULL), (1 + 1)", None, [2**53, 1, None, 2]),
        (
            "DOUBLE",
            "(0.1), (1), (1e3), (1 / 4), ('inf'::DOUBLE)",
            None,
            [0.1, 1, 1e3, 0.25, math.inf],
        ),
        ("DOUBLE", "(?), (?), (?)", [2**60, 0.5, Decimal("0.1")], [2**60, 0.5, 0.1]),
        ("BLOB", "('\\x01a')", None, [b"\x01a"]),
    ],
)
def test_values_that_fit_are_kept(lake, column, values, parameters, expected):
    lake.sql(f"CREATE TABLE p.y (v {column}) WITH (time_column = 'none')")
    lake.sql(f"INSERT INTO p.y VALUES {values}", parameters)
    assert lake.sql("FROM p.y")["v"].to_pylist() == expected
