"""The functions over steps in time buckets, however a query spells those."""

import random

import pytest
import varve
from support import signal_model as model
from support.signals import answer, as_table, comparable, expected, random_rows, select_list

DAY = 86400
CALLS = [
    "time_weighted_mean(ts, value, 'linear')",
    "counter_diff(ts, value)",
    "flatline_seconds(ts, value, '9h')",
]
ITEMS = select_list(CALLS)
PLAIN = "time_bucket(INTERVAL 1 DAY, ts)"


def sparse_rows(rng):
    """Series with days that are empty, flat, or hold only nulls."""
    rows = {row[:2]: row for row in random_rows(rng, 120)}
    rows |= {(30, t): (30, t, 2.0) for t in range(-2 * DAY, 2 * DAY, 30000)}
    rows |= {(31, t): (31, t, v) for t, v in [(-5 * DAY + 7, 1.0), (5, None), (4 * DAY, 3.0)]}
    return list(rows.values())


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    lake = varve.Lake(str(tmp_path_factory.mktemp("sparse")))
    rows = sparse_rows(random.Random(3))
    data = as_table(rows)
    lake.create_table("t.s", schema=data.schema, time_column="ts", series_key=["k"]).append(data)
    lake.sql("CREATE TEMP TABLE plain AS SELECT k, ts, value FROM t.s")
    lake.sql("CREATE TEMP TABLE zones AS SELECT DISTINCT k, 'UTC' AS zone FROM t.s")
    lake.sql("CREATE TEMP MACRO day_of(t) AS t::DATE")
    for name, table in [("of_lake", "t.s"), ("of_plain", "plain")]:
        lake.sql(
            f"CREATE TEMP VIEW {name}(k, ts, value, b) AS SELECT k, ts, value, {PLAIN} FROM {table}"
        )
    return lake, rows


def without_bucket(rows):
    return [[row[0], *row[2:]] for row in comparable(rows)]


def test_a_step_counts_on_both_sides_of_an_edge(lake):
    lake.sql(
        "CREATE TABLE t.v WITH (time_column = 'ts') AS "
        "SELECT ('2024-03-10 ' || t)::TIMESTAMPTZ ts, v "
        "FROM (VALUES ('09:50', 100), ('10:55', 0), ('10:59', 0)) r(t, v)"
    )
    query = "SELECT time_bucket(INTERVAL 1 HOUR, ts), {} FROM t.v GROUP BY 1 ORDER BY 1"
    for call, figures in [
        ("time_in_state(ts, v > 50)", [600, 3300]),
        ("time_in_state(ts, v, 100)", [600, 3300]),
        ("round(time_weighted_mean(ts, v), 2)", [100, 93.22]),
        ("gap_seconds(ts, '1h')", [600, 3300]),
        ("gap_count(ts, '1h')", [0, 1]),
    ]:
        assert [row[1] for row in answer(lake, query.format(call))] == figures


@pytest.mark.parametrize("table", ["t.s", "plain"])
@pytest.mark.parametrize(
    "bucket",
    [
        PLAIN,
        "time_bucket('1 day', ts, timezone => 'UTC')",
        "time_bucket('1 day', ts, origin => TIMESTAMPTZ '2020-01-01')",
        f"epoch_ms({PLAIN})",
        "date_trunc('day', ts)::DATE",
        "floor(epoch(ts) / 86400)",
        "strftime(ts, '%Y-%m-%d')",
        "day_of(s.ts)",
        "{'year': year(ts), 'day': dayofyear(ts)}",
    ],
)
def test_any_spelling_of_a_bucket(sparse, table, bucket):
    lake, rows = sparse
    result = answer(
        lake, f"SELECT k, {bucket} b, {ITEMS} FROM {table} s GROUP BY ALL ORDER BY k, b"
    )
    assert without_bucket(result) == without_bucket(expected(rows, DAY, CALLS))


@pytest.mark.parametrize(("table", "view"), [("t.s", "of_lake"), ("plain", "of_plain")])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT k, ts::DATE b, {items} FROM {table} GROUP BY 2, 1",
        "SELECT k, min(ts) b, {items} FROM {table} GROUP BY (k, year(ts), month(ts), day(ts))",
        "SELECT k, b, {items} FROM (SELECT *, floor(epoch(ts)/86400) b FROM {table}) GROUP BY ALL",
        "WITH e AS (SELECT *, epoch(ts) AS e FROM {table}), d AS (SELECT e.*, floor(e / 86400) b "
        "FROM e) SELECT k, b, {items} FROM d GROUP BY k, b",
        "WITH c(k, b, ts, value) AS (SELECT k, x::DATE, x, value FROM (SELECT * RENAME (ts AS x) "
        "FROM {table})) SELECT k, b, {items} FROM c JOIN zones USING (k) GROUP BY k, b",
        "SELECT k, b, {items} FROM {view} GROUP BY k, b HAVING count(*) > 0",
        "SELECT k, time_bucket('1 day', ts, zone) b, {items} FROM {table} JOIN zones USING (k) "
        "GROUP BY k, b",
        "SELECT k, ts::DATE b, {items} FROM {table} GROUP BY k, ROLLUP (b) HAVING b IS NOT NULL",
    ],
)
def test_any_place_of_a_bucket(sparse, table, view, query):
    lake, rows = sparse
    result = answer(lake, query.format(table=table, view=view, items=ITEMS) + " ORDER BY k, b")
    assert without_bucket(result) == without_bucket(expected(rows, DAY, CALLS))


@pytest.mark.parametrize("table", ["t.s", "plain"])
def test_windows_and_having_see_finished_buckets(sparse, table):
    lake, _ = sparse
    query = """
        SELECT k, ts::DATE AS b, {area} AS a, sum({area}) OVER (PARTITION BY k ORDER BY b) AS total,
               total - a AS rest, rank() OVER (ORDER BY {count} DESC, k, b)
        FROM {source} QUALIFY lag(a) OVER (PARTITION BY k ORDER BY b) > 0 ORDER BY {count}, 1, b"""
    call = "integral(ts, value)"
    groups = f"{table} WHERE k % 3 = 0 GROUP BY 1, 2 HAVING count(*) > 1"
    inner = f"(SELECT k, ts::DATE AS ts, {call} AS area, count(*) AS n FROM {groups})"
    wanted = answer(lake, query.format(area="area", count="n", source=inner))
    assert len(wanted) > 3
    assert answer(lake, query.format(area=call, count="count(*)", source=groups)) == wanted


def test_more_buckets_than_fit_in_memory(tmp_path):
    lake = varve.Lake(str(tmp_path), settings={"memory-limit": "1MiB"})
    data = as_table([(i % 2, 30 * i + 10, float(i // 20 % 2)) for i in range(40000)])
    table = lake.create_table("t.s", schema=data.schema, time_column="ts", series_key=["k"])
    table.append(data)
    calls = {"area": ("integral", "value"), "flat": ("flatline_seconds", "value", "5m")}
    minutes = table.aggregate(calls, by="k", every="1m").to_pydict()
    assert len(minutes["k"]) == 40000
    assert [sum(minutes[name]) for name in calls] == [2 * 9999 * 60, 4000 * 540]


def test_prepared_statements_and_table_macros(sparse):
    lake, rows = sparse
    query = f"SELECT k, time_bucket({{}}, ts) b, {ITEMS} FROM t.s GROUP BY ALL ORDER BY k, b"
    lake.sql(f"PREPARE daily AS {query.format('$1::INTERVAL')}")
    lake.sql(f"CREATE MACRO by_width(width) AS TABLE {query.format('width')}")
    for use in ("EXECUTE daily('1 day')", "FROM by_width(INTERVAL 1 DAY)"):
        assert comparable(answer(lake, use)) == expected(rows, DAY, CALLS)


def test_readings_that_duckdb_keeps_are_bounded(lake):
    query = "SELECT integral(make_timestamp(i * 1000000), 1) FROM range({}) r(i)"
    lake.sql("SET memory_limit = '16MiB'")
    with pytest.raises(varve.Error, match="do not fit the memory limit"):
        lake.sql(query.format(10**10))
    assert answer(lake, query.format(100000)) == [[99999]]


def test_days_of_a_zone_have_their_own_length(lake):
    lake.sql(
        "CREATE TABLE t.v WITH (time_column = 'ts') AS SELECT ts, 1 AS v "
        "FROM range(TIMESTAMPTZ '2024-03-29 12:07', TIMESTAMPTZ '2024-04-02 13:00', "
        "INTERVAL 7 HOURS) r(ts)"
    )
    lake.sql("SET TimeZone = 'Europe/Berlin'")
    for bucket in ("ts::DATE", "time_bucket('1 day', ts, 'Europe/Berlin')", "dayofyear(ts)"):
        result = answer(
            lake, f"SELECT {bucket}, integral(ts, v) / 3600 FROM t.v GROUP BY 1 ORDER BY 1"
        )
        assert [row[1] for row in result[1:-1]] == [24, 23, 24]


def test_buckets_that_have_readings_add_up_at_every_width(lake):
    rng = random.Random(8)
    rows = [(1, 600 * i + rng.randrange(600), float(rng.choice([2] * 9 + [5]))) for i in range(300)]
    data = as_table(rows)
    table = lake.create_table("t.s", schema=data.schema, time_column="ts", series_key=["k"])
    table.append(data)
    calls = {
        "area": ("integral", "value", "linear"),
        "used": ("counter_diff", "value"),
        "low": ("time_in_state", "value", 2),
        "gaps": ("gap_count", None, "15m"),
        "silence": ("gap_seconds", None, "15m"),
        "flatlines": ("flatline_count", "value", "1h"),
        "flat": ("flatline_seconds", "value", "1h"),
    }
    whole = table.aggregate(calls, by="k").to_pylist()[0]
    for width in ("10m", "70m", "1d"):
        parts = table.aggregate(calls, by="k", every=width).to_pydict()
        for name in calls:
            assert whole[name] > 0
            assert sum(parts[name]) == pytest.approx(whole[name]), (name, width)


def test_a_stored_bucket_is_enough_for_counters_only(sparse):
    lake, rows = sparse
    lake.sql("CREATE OR REPLACE TEMP TABLE stored AS FROM of_plain")
    result = answer(
        lake, "SELECT k, b, counter_diff(ts, value) FROM stored GROUP BY ALL ORDER BY ALL"
    )
    assert comparable(result) == expected(rows, DAY, ["counter_diff(ts, value)"])
    with pytest.raises(varve.Error, match="needs the edges of its time buckets"):
        lake.sql("SELECT k, b, integral(ts, value) FROM stored GROUP BY ALL")


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("SELECT integral(ts, value) FROM t.s", "one series at a time"),
        ("SELECT ts::DATE, counter_diff(ts, value) FROM t.s GROUP BY 1", "one series at a time"),
        ("SELECT gap_count(ts, '1h') FROM of_lake WHERE k IN (30, 31) GROUP BY ts", "one series"),
        ("SELECT integral(ts, value) OVER (ORDER BY ts) FROM t.s", "one series at a time"),
        ("SELECT k, hour(ts), counter_diff(ts, value) FROM t.s GROUP BY ALL", "groups overlap"),
        ("PIVOT plain ON k USING integral(ts, value) GROUP BY ts", "a subquery"),
        ("FROM query('SELECT integral(ts, value) FROM plain GROUP BY ts::DATE')", "a subquery"),
        ("SELECT integral(ts, value) FROM plain GROUP BY k, day(ts) + 0 * value", "edges|overlap"),
        ("SELECT integral(ts, value) FROM plain GROUP BY k, (SELECT day(ts))", "needs the edges"),
    ],
)
def test_what_has_no_right_answer_is_refused(sparse, query, reason):
    with pytest.raises(varve.Error, match=reason):
        sparse[0].sql(query)


def test_one_series_needs_no_key_and_an_episode_is_no_bucket(sparse):
    lake, rows = sparse
    wanted = expected([row for row in rows if row[0] == 30], calls=model.OVER_STEPS)
    items = select_list(model.OVER_STEPS)
    assert (
        comparable(answer(lake, f"SELECT 30, {items} FROM t.s WHERE k // 2 = 15 AND k % 2 = 0"))
        == wanted
    )

    episodes = "SELECT *, (row_number() OVER (ORDER BY ts) - 1) // 4 AS n FROM t.s WHERE k = 30"
    result = answer(lake, f"SELECT integral(ts, value) FROM ({episodes}) GROUP BY n")
    assert result == [[2 * 3 * 30000]] * 3


@pytest.fixture(scope="module")
def meters(tmp_path_factory):
    """Two meters that count one every ten minutes, while Berlin's clocks go back."""
    lake = varve.Lake(str(tmp_path_factory.mktemp("meters")))
    lake.sql(
        "CREATE TABLE t.m WITH (time_column = 'ts', series_key = 'd') AS "
        "SELECT d, TIMESTAMPTZ '2024-10-25' + i * INTERVAL 10 MINUTE AS ts, 1e3 + i AS c, "
        "i % 6 // 3 AS mode, ts::DATE::VARCHAR AS day, upper(d) AS site, 'Europe/Berlin' AS zone "
        "FROM range(720) r(i), (VALUES ('a'), ('b')) v(d)"
    )
    lake.sql(
        "CREATE TABLE t.keyless WITH (time_column = 'ts') AS FROM t.m WHERE d = 'a' OR mode = 1"
    )
    lake.sql("CREATE TEMP TABLE tags AS FROM (VALUES ('a', 'x'), ('a', 'y'), ('b', 'x')) v(d, tag)")
    lake.sql(
        "CREATE TEMP TABLE shifts AS SELECT DISTINCT day AS name, day::TIMESTAMPTZ start FROM t.m"
    )
    return lake


SHIFTS = "t.m JOIN shifts ON ts >= start AND ts < start + INTERVAL 1 DAY"


@pytest.mark.parametrize("call", ["counter_diff(ts, c)", "integral(ts, c)"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT {} FROM t.m GROUP BY d, mode",
        "SELECT {} FROM t.m GROUP BY d, c > 1100",
        "SELECT d, day, {} FROM t.m GROUP BY ALL",
        "SELECT {} FROM t.m GROUP BY site, mode, ts::DATE",
        "SELECT {} FROM t.m GROUP BY d, ROLLUP (mode)",
        "SELECT rank() OVER (ORDER BY {}) FROM t.m GROUP BY d, mode",
        "SELECT {} FROM t.keyless GROUP BY d, c > 1100",
        f"SELECT {{}} FROM {SHIFTS} GROUP BY d, name",
        "SELECT {} OVER (PARTITION BY d, mode) FROM t.m",
        "SELECT {} OVER (PARTITION BY d, ts::DATE) FROM t.m",
    ],
)
def test_groups_that_divide_a_series_are_refused(meters, call, query):
    with pytest.raises(varve.Error, match=r"divide a series.*separate => true"):
        meters.sql(query.format(call))


@pytest.mark.parametrize(
    ("query", "figures"),
    [
        ("SELECT counter_diff(ts, c) FROM t.m GROUP BY site", [719]),
        ("SELECT counter_diff(ts, c) FROM t.m GROUP BY d, site, ts::DATE", [143, 144]),
        ("SELECT counter_diff(ts, c) FROM t.m JOIN tags USING (d) GROUP BY d, tag", [719]),
        ("SELECT counter_diff(ts, c) AS used FROM t.m GROUP BY site HAVING used > 0", [719]),
        (
            "SELECT if(rank() OVER () = 0, error(''), counter_diff(ts, c)) FROM t.m GROUP BY site",
            [719],
        ),
        ("SELECT counter_diff(ts, c) FROM t.keyless GROUP BY d", [716, 719]),
        (f"SELECT counter_diff(ts, c) FROM {SHIFTS} GROUP BY d, start", [143, 144]),
        (f"SELECT counter_diff(ts, c, separate => true) FROM {SHIFTS} GROUP BY d, name", [143]),
        ("SELECT counter_diff(ts, c) OVER (PARTITION BY site) FROM t.m", [719]),
        ("SELECT counter_diff(ts, c, separate => true) OVER (PARTITION BY d, day) FROM t.m", [143]),
        ("SELECT counter_diff(ts, c) FILTER (d = 'a') FROM t.m GROUP BY zone", [719]),
        ("SELECT counter_diff(ts, c) FILTER (c <> 1005) FROM t.m GROUP BY d", [719]),
        ("SELECT counter_diff(ts, c) FILTER (ts::DATE = '2024-10-26') FROM t.m GROUP BY d", [143]),
        (
            "SELECT counter_diff(ts, c) FILTER (ts > '2024-10-29' AND c > 0) FROM t.m GROUP BY d",
            [142],
        ),
    ],
)
def test_groups_that_keep_a_series_whole_or_say_otherwise(meters, query, figures):
    meters.sql(f"PREPARE figures AS {query}")
    for use in (query, "EXECUTE figures"):
        assert sorted({row[0] for row in answer(meters, use)}) == figures


@pytest.mark.parametrize(
    "condition", ["hour(ts) BETWEEN 6 AND 21", "ts::TIME < '06:00'", "ts::DATE <> '2024-10-26'"]
)
def test_a_filter_that_cuts_times_out_is_refused(meters, condition):
    for rest in ("FROM t.m GROUP BY d, ts::DATE", "OVER (PARTITION BY d) FROM t.m"):
        with pytest.raises(varve.Error, match="FILTER leaves out"):
            meters.sql(f"SELECT counter_diff(ts, c) FILTER ({condition}) {rest}")


@pytest.mark.parametrize(
    "local", ["ts AT TIME ZONE 'Europe/Berlin'", "timezone(zone, ts)", "ts::TIMESTAMP"]
)
def test_a_local_time_goes_by_its_instant(meters, local):
    calls = "counter_diff({t}, c), integral({t}, 1) / 3600"
    days = "d, zone, ({t})::DATE ORDER BY d, min({t})"
    source = f"(SELECT d, zone, c, {local} AS t FROM t.m)"
    meters.sql("SET TimeZone = 'Europe/Berlin'")
    try:
        for time, table in [("t", source), (local, "t.m")]:
            query = f"SELECT {calls} FROM {table} GROUP BY {days}"
            assert answer(meters, query.format(t=time))[1:4] == [[144, 24], [150, 25], [144, 24]]
        night = f"SELECT last(c, t), ohlc(t, c).close FROM {source} WHERE c < 1296 GROUP BY d"
        assert answer(meters, night) == [[1295, 1295]] * 2
        with pytest.raises(varve.Error, match="runs backwards"):
            meters.sql(
                f"SELECT counter_diff(t, c) FROM (SELECT DISTINCT * FROM {source}) GROUP BY d"
            )
    finally:
        meters.sql("SET TimeZone = 'UTC'")


def test_a_union_keeps_its_series_apart(meters):
    union = "(FROM t.m WHERE mode = 0 UNION ALL FROM t.m WHERE mode = 1)"
    assert answer(meters, f"SELECT counter_diff(ts, c) FROM {union} GROUP BY site") == [[719]] * 2
    with pytest.raises(varve.Error, match="one series at a time"):
        meters.sql(f"SELECT counter_diff(ts, c) FROM {union}")


@pytest.mark.parametrize("age", ["INTERVAL 5 MINUTES", "'5m'", "'5 minutes'", "300", "5 * 60.0"])
def test_a_fill_takes_any_duration(lake, age):
    rows = "(SELECT to_timestamp(200 * i) AS ts, if(i = 2, 7, NULL) AS v FROM range(5) r(i))"
    fills = f"ffill(v, {age}) OVER (ORDER BY ts), bfill(v, {age}) OVER (ORDER BY ts)"
    result = answer(lake, f"SELECT {fills} FROM {rows} ORDER BY ts")
    assert result == [[None, None], [None, 7], [7, 7], [7, None], [None, None]]
