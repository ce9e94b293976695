"""A query means on a lake table what it means on a plain one, whatever the session has done."""

import pytest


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
