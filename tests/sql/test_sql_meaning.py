"""A query means on a lake table what it means on a plain one, whatever the session has done."""

import pytest
import varve


@pytest.fixture
def small(lake):
    lake.sql(
        "CREATE TABLE p.x (k STRING, ts TIMESTAMPTZ, v INT) "
        "WITH (time_column = 'ts', series_key = 'k');"
        "INSERT INTO p.x VALUES ('a', '2024-03-10 10:00', 1), ('b', '2024-03-10 20:00', 2), "
        "('b', '2024-03-11 01:00', 3), ('b', '2024-03-11 02:00', 6)"
    )
    return lake


def rows(lake, query):
    return list(zip(*(column.to_pylist() for column in lake.sql(query).columns), strict=True))


@pytest.mark.parametrize(
    ("query", "change", "before", "after"),
    [
        (
            "SELECT count(*) FROM p.x GROUP BY ts::DATE ORDER BY 1",
            "SET TimeZone = 'Asia/Tokyo'",
            [(2,), (2,)],
            [(1,), (3,)],
        ),
        (
            "SELECT sum(v) FROM p.x WHERE ts::DATE = '2024-03-11'",
            "SET TimeZone = 'Asia/Tokyo'",
            [(9,)],
            [(11,)],
        ),
        ("SELECT max(v) / 4 FROM p.x", "SET integer_division = true", [(1.5,)], [(1,)]),
        ("SELECT v FROM p.x ORDER BY ts LIMIT 1", "SET default_order = 'DESC'", [(1,)], [(6,)]),
        (
            "SELECT count(*) FROM p.x WHERE v > coalesce(getvariable('least'), 0)",
            "SET VARIABLE least = 2",
            [(4,)],
            [(2,)],
        ),
        (
            "SELECT COLUMNS('^[vw]') FROM p.x WHERE k = 'a'",
            "ALTER TABLE p.x ADD COLUMN w INT",
            [(1,)],
            [(1, None)],
        ),
    ],
)
def test_prepared_and_kept_plans_follow_the_session(small, query, change, before, after):
    small.sql(f'PREPARE "It""s" AS {query}')
    for _ in range(3):
        assert rows(small, 'EXECUTE "it""s"') == rows(small, query) == before
    small.sql(change)
    assert rows(small, 'EXECUTE "it""s"') == rows(small, query) == after


@pytest.mark.parametrize(
    "query",
    [
        "SELECT ts::DATE AS day, median(v) FROM p.x GROUP BY ALL HAVING day > '2024-03-01'",
        "SELECT ts::DATE, median(v) AS m FROM p.x GROUP BY * HAVING x.ts::DATE > '2024-03-01'",
        "SELECT day(ts) AS d, middle(v) AS m, 2 * m, 7 FROM p.x GROUP BY ALL HAVING d > m",
        "SELECT day(ts) AS d, median(COLUMNS('v')) FROM p.x GROUP BY ALL HAVING d > max(v)",
        "SELECT day(ts) AS d, median(v), value_at(ts, v, now()) FROM p.x GROUP BY ALL HAVING d > 0",
        "SELECT max(ts) AS ts, median(v), day(ts) AS d FROM p.x GROUP BY ALL HAVING d > 0",
        "SELECT ts.day() AS d, v.median() FROM p.x GROUP BY ALL HAVING d > 0",
        "FROM (SELECT day(ts) AS d, median(v) FROM p.x GROUP BY ALL /* ! */ HAVING d IN (10, 11))",
    ],
)
def test_having_adds_no_groups(small, query):
    small.sql(f"CREATE MACRO middle(x) AS median(x); CREATE VIEW kept AS {query}")
    for text in (query, "FROM kept"):
        assert sorted(row[1] for row in rows(small, text)) == [1.5, 4.5]


def test_an_alias_that_may_be_a_column_makes_no_wrong_groups(small):
    assert rows(small, "SELECT count(*) AS n, 2 * n FROM p.x GROUP BY ALL HAVING n > 0") == [(4, 8)]
    with pytest.raises(varve.InvalidError, match="GROUP BY"):
        small.sql("SELECT count(*) AS ts, day(ts) AS d FROM p.x GROUP BY ALL HAVING d > 0")


def test_having_after_a_star_is_refused_only_if_it_names_a_group(small):
    query = "SELECT COLUMNS('k'), day(ts) AS d, median(v) AS m FROM p.x GROUP BY ALL HAVING "
    assert rows(small, query + "m > 4 AND count(*) > 1") == [("b", 11, 4.5)]
    with pytest.raises(varve.UnsupportedError, match="list the groups"):
        small.sql(query + "d > 0")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT DISTINCT k FROM p.x ORDER BY count(*) OVER (PARTITION BY k) DESC, k LIMIT 1",
        "SELECT DISTINCT k FROM p.x ORDER BY count(k) OVER (PARTITION BY k) = 1, k LIMIT 1",
        "SELECT DISTINCT k FROM (SELECT a.k FROM p.x a LEFT JOIN p.x b USING (k) "
        "ORDER BY k DESC LIMIT 4)",
    ],
)
def test_distinct_comes_after_windows_and_joins(small, query):
    assert rows(small, query) == [("b",)]


@pytest.mark.parametrize(
    ("setting", "query"),
    [
        ("integer_division = true", "SELECT avg(v) FROM {} JOIN p.few USING (k)"),
        ("Calendar = 'persian'", "SELECT date_trunc('month', ts), count(*) FROM {} GROUP BY 1"),
        (
            "Calendar = 'hebrew'",
            "SELECT time_bucket(INTERVAL 1 MONTH, ts, 'Asia/Tokyo'), sum(v) FROM {} GROUP BY 1",
        ),
        ("Calendar = 'buddhist'", "SELECT count(*) FROM {} WHERE ts::DATE > '2025-01-01'"),
        *(
            (
                "TimeZone = 'UTC'",
                f"SELECT time_bucket(INTERVAL 1 DAY, ts, TIMESTAMPTZ '{origin}'), count(*) "
                "FROM {} GROUP BY 1",
            )
            for origin in ["infinity", "-infinity"]
        ),
    ],
)
def test_routes_give_what_a_temporary_table_gives(small, setting, query):
    small.sql(
        "CREATE TABLE p.few WITH (time_column = 'none') AS SELECT 'b' AS k;"
        f"CREATE TEMP TABLE plain AS FROM p.x; SET {setting}"
    )
    assert sorted(rows(small, query.format("p.x"))) == sorted(rows(small, query.format("plain")))


@pytest.mark.parametrize("name", ["#0", "#1", "#bucket", "#file", "#POSITION"])
def test_a_column_may_be_named_as_ours_are(small, name):
    small.sql(f'ALTER TABLE p.x RENAME COLUMN v TO "{name}"; INSERT INTO p.x FROM p.x')
    small.sql(f'DELETE FROM p.x WHERE "{name}" % 6 = 1')
    query = f'SELECT k, sum("{name}") FROM p.x WHERE "{name}" < 6 GROUP BY 1, ts::DATE'
    assert sorted(rows(small, query)) == [("b", 2), ("b", 3)]


@pytest.mark.parametrize("bucket", ["ts::DATE", "date_trunc('month', ts)", "time_bucket('1h', ts)"])
def test_an_infinite_time_is_its_own_bucket(small, bucket):
    small.sql(
        "INSERT INTO p.x SELECT 'a', unnest(['infinity', '-infinity']::TIMESTAMPTZ[]), 1;"
        "CREATE TEMP TABLE plain AS FROM p.x"
    )
    query = f"SELECT b::VARCHAR, n FROM (SELECT {bucket} AS b, count(*) AS n FROM {{}} GROUP BY 1)"
    expected = sorted(rows(small, query.format("plain")))
    assert sorted(rows(small, query.format("p.x"))) == expected
    assert small.sql_stats()["route"] == "aggregate"
