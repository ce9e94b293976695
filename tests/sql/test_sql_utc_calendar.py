"""In UTC, zoned times are taken apart without the calendar, and the answers are DuckDB's."""

import random

import pytest

PARTS = "second minute hour day dayofmonth dayofweek isodow dayofyear week month quarter"
CLOCK_UNITS = "microseconds millisecond second minute hours day"
EXPRESSIONS = [
    *(f"{part}(ts)" for part in f"{PARTS} dayname monthname".split()),
    *(f"date_part('{part}', ts)" for part in f"{PARTS} dow doy".split()),
    *(f"date_trunc('{unit}', ts)" for unit in f"{CLOCK_UNITS} week month quarter year".split()),
    *(f"date_diff('{unit}', ts, other)" for unit in CLOCK_UNITS.split()),
    *(f"time_bucket(INTERVAL '{width}', ts)" for width in ("7 minutes", "2 days", "5 months")),
    "ts::DATE",
    "ts - other",
    "ts - span",
    "ts + INTERVAL 36 HOUR",
    "ts - INTERVAL (id) DAY",
    "(ts - INTERVAL 6 HOUR)::DATE",
    "hour(coalesce(other, ts) + span)",
    "((1000 + id)::VARCHAR || '-01-01 23:00-05')::DATE",
]


@pytest.fixture(params=["TIMESTAMPTZ", "TIMESTAMP"])
def times(request, lake):
    rng = random.Random(1)
    edges = [0, -1, 1, -86_400_000_000, 1_735_689_599_999_999]

    def draw():
        reach = 10 ** rng.choice([7, 12, 15, 17])
        return rng.choice([*edges, *(rng.randrange(-reach, reach) for _ in range(20))])

    rows = ", ".join(f"({i}, {draw()}, {draw()})" for i in range(1500))
    lake.sql(
        "CREATE TABLE t WITH (time_column = at_time, chunk = year) AS "
        f"SELECT id, to_timestamp(id % 400 * 86400) AS at_time, "
        f"make_timestamp(a)::{request.param} AS ts, "
        f"make_timestamp(nullif(b, 1))::{request.param} AS other FROM (VALUES {rows}) v(id, a, b)"
    )
    return lake


def test_each_spelling_gives_what_the_calendar_gives(times):
    items = ", ".join(f"({each})::VARCHAR, typeof({each})" for each in EXPRESSIONS)
    items = items.replace("ts - other", "at_time - other").replace("ts - span", "at_time - span")
    rows = "(SELECT *, to_days(id) + to_months(id % 13) + to_seconds(id) AS span FROM t LIMIT 9999)"
    query = f"SELECT id, {items} FROM {rows} ORDER BY id"
    answer = times.sql(query)
    plan = times.sql(f"EXPLAIN {query}")[1][-1].as_py()
    assert "without the calendar" in plan
    times.sql("SET varve.flatten_queries = false")
    expected = times.sql(query)
    assert "without the calendar" not in times.sql(f"EXPLAIN {query}")[1][-1].as_py()
    assert answer.column_names == expected.column_names
    assert [name for i, name in enumerate(answer.column_names) if answer[i] != expected[i]] == []


def test_groups_and_other_zones_keep_their_meaning(times):
    query = (
        "SELECT hour(date_trunc('hour', t.ts)), count(*) FROM t WHERE minute(other) < 50 "
        "GROUP BY date_trunc('hour', ts) HAVING date_trunc('hour', ts) > '1970-01-01' ORDER BY ALL"
    )
    for zone in ("UTC", "Asia/Kathmandu"):
        times.sql(f"SET TimeZone = '{zone}'; SET varve.flatten_queries = true")
        answer = times.sql(query)
        times.sql("SET varve.flatten_queries = false")
        assert answer == times.sql(query)
