"""time_bucket_gapfill, locf and interpolate, against a model."""

import math
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest
import varve
from support import signal_model as model
from support.signals import EPOCH, answer, as_table, comparable, random_rows

HOUR = 3600
START, STOP = -40 * HOUR, 40 * HOUR
RANGE = "ts >= '1969-12-30 08:00:00' AND ts < '1970-01-02 16:00:00'"


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    """A lake with the table t.s, and its rows."""
    lake = varve.Lake(str(tmp_path_factory.mktemp("sparse")))
    rows = list({row[:2]: row for row in random_rows(random.Random(4), 400)}.values())
    table = as_table(rows)
    lake.create_table("t.s", schema=table.schema, time_column="ts", series_key=["k"]).append(table)
    return lake, rows


@pytest.fixture
def meter(lake):
    lake.sql("""
        CREATE TABLE t.m WITH (time_column = 'ts', series_key = 'k') AS
        SELECT k, ('2024-01-01 ' || t)::TIMESTAMPTZ AS ts, v::DOUBLE AS v FROM (VALUES
            ('a', '07:00', 0), ('a', '11:00', 8), ('a', '15:00', 0), (NULL, '12:30', 5)
        ) r(k, t, v)""")
    return lake


MORNING = "ts >= '2024-01-01 10:00' AND ts < '2024-01-01 13:00'"


def series_of(rows, start=START, stop=STOP):
    series = defaultdict(list)
    for key, time, value in rows:
        if start <= time < stop:
            series[key].append((time, value))
    return sorted(series.items())


def last_values(points, skips_nulls):
    """For each hour that has rows, the last value that is not null."""
    values = {time - time % HOUR: None for time, _ in points}
    values |= {time - time % HOUR: value for time, value in model.present(points)}
    return {hour: value for hour, value in values.items() if value is not None or not skips_nulls}


def carried(values, hour, max_age):
    earlier = max((each for each in values if each <= hour), default=None)
    return None if earlier is None or hour - earlier > max_age else values[earlier]


def on_line(values, hour, max_age):
    if hour in values:
        return values[hour]
    low = max((each for each in values if each < hour), default=None)
    high = min((each for each in values if each > hour), default=None)
    if None in (values.get(low), values.get(high)) or high - low > max_age:
        return None
    return values[low] + (values[high] - values[low]) * (hour - low) / (high - low)


@pytest.mark.parametrize("looks", [0, 9 * HOUR])
@pytest.mark.parametrize("skips_nulls", [False, True])
@pytest.mark.parametrize("max_age", [math.inf, 3 * HOUR])
def test_fills_agree_with_the_model_and_keep_the_route(sparse, looks, skips_nulls, max_age):
    lake, rows = sparse
    around = f", look_back => {looks}, look_ahead => INTERVAL 9 HOURS" if looks else ""
    more = f", treat_null_as_missing => {skips_nulls}" + (", max_age => '3h'" * (max_age < 1e9))
    result = answer(
        lake,
        f"""SELECT k, time_bucket_gapfill('1 hour', ts{around}) AS hour, count(*),
                   locf(last(ts, value){more}), interpolate(last(ts, value){more})
            FROM t.s WHERE {RANGE} GROUP BY hour, k""",
    )
    wanted = []
    for key, points in series_of(rows, START - looks, STOP + looks):
        values = last_values(points, skips_nulls)
        for hour in range(START, STOP, HOUR):
            count = len(model.inside(points, (hour, hour + HOUR))) or None
            fills = [fill(values, hour, max_age) for fill in (carried, on_line)]
            wanted.append([key, hour, count, *fills])
    assert comparable(result) == comparable(wanted)
    assert lake.sql_stats()["route"] == "aggregate"


def in_empty_bucket(points, bucket):
    """The figures of a bucket without readings, if it has some on either side."""
    for a, b, seconds in model.steps(points, bucket):
        middle = a[1] + (b[1] - a[1]) * (bucket[0] + seconds / 2 - a[0]) / (b[0] - a[0])
        return [a[1], middle, a[1] * seconds, middle * seconds, seconds * (a[1] == 2)]
    return [None] * 5


@pytest.mark.parametrize("time_type", [None, "TIMESTAMPTZ_NS", "TIMESTAMP_S"])
def test_time_weighted_functions_give_empty_buckets(sparse, time_type):
    lake, rows = sparse
    calls = [call for call in model.OVER_STEPS if call.startswith(("time_", "integral"))]
    source = f"(SELECT * REPLACE (ts::{time_type} AS ts) FROM t.s)" if time_type else "t.s"
    result = answer(
        lake,
        f"""SELECT k, time_bucket_gapfill(INTERVAL 1 HOUR, ts), {", ".join(calls)}
            FROM {source} WHERE {RANGE} GROUP BY ALL""",
    )
    wanted = []
    for key, points in series_of(rows):
        for hour in range(START, STOP, HOUR):
            bucket = (hour, hour + HOUR)
            if model.present(model.inside(points, bucket)):
                wanted.append([key, hour, *(model.CALLS[call](points, bucket) for call in calls)])
            else:
                wanted.append([key, hour, *in_empty_bucket(points, bucket)])
    assert comparable(result) == comparable(wanted)
    assert time_type or lake.sql_stats()["route"] == "aggregate"


def test_filled_buckets_add_up_to_the_whole(sparse):
    lake, _ = sparse
    items = "gap_seconds(ts, '2h') a, gap_count(ts, '2h') b, time_in_state(ts, value > 1) c"
    whole = f"SELECT k, {items} FROM t.s WHERE {RANGE} GROUP BY k"
    parts = f"{whole}, time_bucket_gapfill('1 hour', ts)"
    lake.sql(f"SELECT gap_seconds(ts, 5) FROM {parts.split('FROM')[1]}")
    assert lake.sql_stats()["route"] == "aggregate"
    total = f"SELECT k, sum(a), sum(b)::BIGINT, sum(c) FROM ({parts}) GROUP BY k ORDER BY k"
    assert answer(lake, total) == answer(lake, f"{whole} ORDER BY k")


@pytest.mark.parametrize(
    ("arguments", "where", "hours"),
    [
        ("", MORNING, [10, 11, 12]),
        ("", "m.ts BETWEEN '2024-01-01 10:30' AND '2024-01-01 13:00'", [10, 11, 12, 13]),
        ("", "'2024-01-01 09:59:59.999999' < TS AND '2024-01-01 12:00' >= ts", [10, 11, 12]),
        ("", f"{MORNING} AND ts > DATE '2023-01-01' AND ts < '2024-01-01 12:00'", [10, 11]),
        ("", "ts >= (SELECT max(ts) FROM t.m) AND ts < '2024-01-01 17:00'", [15, 16]),
        ("", f"{MORNING} AND false", [10, 11, 12]),
        ("", "ts >= '2024-01-02' AND ts < '2024-01-01'", []),
        (", '2024-01-01 10:00', '2024-01-01 13:00'", "true", [7, 10, 11, 12, 15]),
        (", NULL, '2024-01-01 14:00'", MORNING, [10, 11, 12, 13]),
        (", start => '2024-01-01 08:00'", MORNING, [8, 9, 10, 11, 12]),
        (", 'UTC', '2024-01-01 09:00', '2024-01-01 11:00'", MORNING, [9, 10, 11, 12]),
        (", origin => TIMESTAMPTZ '2020-01-01 00:30'", MORNING, [9, 10, 11, 12]),
    ],
)
def test_the_range_comes_from_where_or_arguments(meter, arguments, where, hours):
    query = f"SELECT time_bucket_gapfill('1 hour', ts{arguments}) FROM t.m WHERE {where} GROUP BY 1"
    assert [row[0].hour for row in answer(meter, query)] == hours


def test_a_kept_plan_takes_other_bounds_parameters_and_rows(meter):
    query = """SELECT time_bucket_gapfill({}, ts) AS b, locf(sum(v)) AS v FROM t.m
               WHERE k = 'a' AND ts >= {} AND ts < {} GROUP BY b"""
    for last in (13, 14, 15):
        texts = ["1 hour", "2024-01-01 10:00", f"2024-01-01 {last}:00"]
        wanted = [None] + [8] * (last - 11)
        assert meter.sql(query.format(*map(repr, texts)))["v"].to_pylist() == wanted
        values = [timedelta(hours=1), *(datetime(2024, 1, 1, h, tzinfo=UTC) for h in (10, last))]
        for parameters in (texts, values):
            assert meter.sql(query.format(*"???"), parameters)["v"].to_pylist() == wanted
    meter.sql("INSERT INTO t.m VALUES ('a', '2024-01-01 13:10', 1)")
    assert meter.sql(query.format(*"???"), values)["v"].to_pylist() == [None, 8, 8, 1, 1]


def test_a_macro_gives_the_width_and_the_range(meter):
    meter.sql("""
        CREATE TEMP MACRO filled(width, low, high) AS TABLE
        SELECT time_bucket_gapfill(width, ts), list_transform(list(v), lambda v: v + 1) AS v
        FROM t.m WHERE ts >= low AND ts < high GROUP BY 1""")
    result = meter.sql("FROM filled('1 hour', '2024-01-01 10:00', '2024-01-01 12:00')")
    assert result["v"].to_pylist() == [None, [9]]


def test_the_clock_gives_a_range(meter):
    query = """SELECT time_bucket_gapfill('1 minute', ts) FROM t.m
               WHERE ts > now() - INTERVAL 1 HOUR AND ts <= current_timestamp GROUP BY 1"""
    assert len(answer(meter, query)) in (60, 61)


def test_subqueries_give_the_values_around_the_range(meter):
    near = "(SELECT {} FROM t.m o WHERE o.k = m.k AND ts {} ORDER BY ts {} LIMIT 1)"
    before, after = "< '2024-01-01 10:00'", ">= '2024-01-01 13:00'"
    result = answer(
        meter,
        f"""SELECT time_bucket_gapfill('1 hour', ts) AS b, k,
                   locf(avg(v), {near.format("v", before, "DESC")}),
                   interpolate(avg(v), {near.format("(ts, v)", before, "DESC")},
                               next => {near.format("(ts, v)", after, "ASC")})
            FROM t.m WHERE {MORNING} GROUP BY b, k""",
    )
    assert [row[1:] for row in result] == [
        *(["a", 0, 6], ["a", 8, 8], ["a", 8, 6]),
        *([None, None, None], [None, None, None], [None, 5, 5]),
    ]


def test_the_rest_of_the_query_sees_the_filled_rows(meter):
    meter.sql("""
        CREATE VIEW t.filled AS
        SELECT time_bucket_gapfill('1 hour', m.ts, look_back => '1d') AS ts, upper(s.site), m.k,
               max(v) AS top, coalesce(count(*), 0) AS n, 2 * locf(top) AS twice,
               locf(min(s.site)) AS text, diff(locf(max(v))) OVER (ORDER BY 1 + hour(min(ts))) AS d
        FROM t.m JOIN (VALUES ('a', 'x')) s(k, site) USING (k)
        WHERE ts >= '2024-01-01 10:00' AND ts < '2024-01-01 14:00'
        GROUP BY 1, UPPER(site), k HAVING n = 0 OR max(v) > 0 ORDER BY ts DESC LIMIT 3""")
    result = meter.sql("SELECT * EXCLUDE (d) FROM t.filled")
    assert result.column_names == ["ts", "upper(s.site)", "k", "top", "n", "twice", "text"]
    assert [[row["ts"].hour, *list(row.values())[1:]] for row in result.to_pylist()] == [
        [13, "X", "a", None, 0, 16, "x"],
        [12, "X", "a", None, 0, 16, "x"],
        [11, "X", "a", 8, 1, 16, "x"],
    ]
    windowed = f"""SELECT time_bucket_gapfill('1 hour', ts, look_back => '1d') AS b,
                          diff(locf(max(v))) OVER (ORDER BY b) AS d
                   FROM t.m WHERE {MORNING} GROUP BY b"""
    assert meter.sql(windowed)["d"].to_pylist() == [None, 8, -3]


@pytest.mark.parametrize("time_type", ["DATE", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMPTZ"])
def test_buckets_have_the_type_of_time_bucket_in_any_session_zone(lake, time_type):
    lake.sql("SET TimeZone = 'Asia/Kolkata'")
    rows = f"(SELECT '2024-03-15'::{time_type} AS ts) WHERE ts > '2024-01-31' AND ts < '2024-04-02'"
    filled = lake.sql(f"SELECT time_bucket_gapfill('1 month', ts) AS b FROM {rows} GROUP BY b")
    plain = lake.sql(f"SELECT time_bucket('1 month', ts) AS b FROM {rows}")
    assert filled.schema == plain.schema
    assert plain["b"][0] in filled["b"]
    assert [each.month for each in filled["b"].to_pylist()][-3:] == [2, 3, 4]


@pytest.mark.parametrize(
    ("width", "first", "hours"),
    [
        ("1 day", "2024-03-30", [24, 23, 24]),
        ("1 day", "2024-10-26", [24, 25, 24]),
        ("12 hours", "2024-10-26", [12, 12, 13, 12, 12, 12]),
    ],
)
def test_empty_buckets_follow_the_clocks_of_a_zone(lake, width, first, hours):
    start = f"TIMESTAMPTZ '{first} 00:00:00 Europe/Berlin'"
    result = answer(
        lake,
        f"""SELECT integral(ts, 1) / 3600
            FROM (VALUES ({start} - INTERVAL 50 HOURS), ({start} + INTERVAL 200 HOURS)) v(ts)
            WHERE ts >= {start} AND ts < {start} + INTERVAL 70 HOURS
            GROUP BY time_bucket_gapfill(
                '{width}', ts, 'Europe/Berlin', look_back => '3d', look_ahead => '9d')""",
    )
    assert result == [[each] for each in hours]


def test_a_nanosecond_before_an_edge_is_in_the_earlier_bucket(lake):
    result = answer(
        lake,
        """SELECT time_bucket_gapfill('1 second', ts), count(*), time_in_state(ts, true)
           FROM (SELECT make_timestamp_ns(n) FROM unnest([999999999, 3000000001]) u(n)) v(ts)
           WHERE ts >= '1970-01-01' AND ts < '1970-01-01 00:00:04' GROUP BY 1""",
    )
    assert [[(row[0].replace(tzinfo=UTC) - EPOCH).seconds, *row[1:]] for row in result] == [
        *([0, 1, 1e-9], [1, None, 1]),
        *([2, None, 1], [3, 1, 1e-9]),
    ]


FILL = "time_bucket_gapfill('1 hour', ts)"
WHERE = f"FROM t.m WHERE {MORNING}"


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (f"{FILL} FROM t.m GROUP BY 1", "needs the start"),
        (f"{FILL} FROM t.m WHERE ts > '2024-01-01' GROUP BY 1", "needs the finish"),
        (f"{FILL} {WHERE} OR v > 1 GROUP BY 1", "outside any OR"),
        (f"{FILL} FROM t.m WHERE ts > '2024-01-01' AND ts < 'infinity' GROUP BY 1", "infinite"),
        (f"{FILL} FROM t.m WHERE ts BETWEEN '0001-01-01' AND '9999-01-01' GROUP BY 1", "narrow"),
        (f"time_bucket_gapfill('1 us', ts) {WHERE} GROUP BY 1", "over 10000000 buckets"),
        (
            f"time_bucket_gapfill('100 ms', ts), n FROM t.m, range(9999) r(n) WHERE {MORNING} "
            "GROUP BY ALL",
            "over 1000000000 rows",
        ),
        (f"time_bucket_gapfill('0 hours', ts) {WHERE} GROUP BY 1", "must be positive"),
        (f"time_bucket_gapfill(to_hours(v::INT), ts) {WHERE} GROUP BY 1", "only the time"),
        (f"time_bucket_gapfill('1 hour') {WHERE} GROUP BY 1", "write time_bucket_gapfill"),
        (f"time_bucket_gapfill('1 hour', ts, stop => now()) {WHERE} GROUP BY 1", "finish"),
        (f"time_bucket_gapfill('1 hour', ts, look_back => -5) {WHERE} GROUP BY 1", "negative"),
        (f"{FILL} {WHERE}", "in its GROUP BY"),
        (f"{FILL}::DATE {WHERE} GROUP BY 1", "nothing around it"),
        (f"{FILL}, time_bucket_gapfill('1 day', ts) {WHERE} GROUP BY 1, 2", "at most"),
        (f"{FILL}, k {WHERE} GROUP BY ROLLUP (1, 2)", "grouping sets"),
        (f"{FILL}, locf(v) {WHERE} GROUP BY 1", "column v must be in GROUP BY"),
        (f"{FILL}, locf(interpolate(avg(v))) {WHERE} GROUP BY 1", "nested"),
        (f"{FILL}, locf(avg(v), 0, max_age => 5) {WHERE} GROUP BY 1", "look_back"),
        (f"{FILL}, locf(avg(v), max_age => 'long') {WHERE} GROUP BY 1", "max_age"),
        (f"{FILL}, integral(ts + INTERVAL 1 DAY, v) {WHERE} GROUP BY 1, k", "same time"),
        ("locf(avg(v)) FROM t.m", "time_bucket_gapfill"),
        ("interpolate(avg(v)) FROM t.m", "time_bucket_gapfill"),
    ],
)
def test_misuse_is_refused(meter, query, message):
    with pytest.raises(varve.Error, match=message):
        meter.sql(f"SELECT {query}")


def test_dates_start_after_a_strict_bound_and_lines_ignore_integer_division(lake):
    filled = lake.sql("""SET integer_division = true;
        SELECT time_bucket_gapfill('1 day', t) AS day, interpolate(avg(v)) AS v
        FROM (VALUES (DATE '2024-01-02', 10), (DATE '2024-01-06', 14)) v(t, v)
        WHERE t > DATE '2024-01-01' AND t <= DATE '2024-01-06' GROUP BY 1 ORDER BY 1""")
    assert filled["v"].to_pylist() == [10, 11, 12, 13, 14]
