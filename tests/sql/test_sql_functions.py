"""The time-series functions against a model, and in the cases where others got them wrong."""

import random
from datetime import timedelta

import pytest
import timelake
import varve
from support import signal_model as model
from support.signals import EPOCH, answer, as_table, comparable, expected, random_rows, select_list

EVERY_CALL = select_list(model.CALLS)
SIX_HOURS = 6 * 3600


@pytest.mark.parametrize("time_type", ["TIMESTAMPTZ", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMP_S"])
def test_any_rows_in_any_order(lake, time_type):
    rows = [*random_rows(random.Random(time_type), 1500), (0, None, 5.0), (22, None, 1.0)]
    lake.create_table("t.loose", schema=as_table(rows).schema, time_column="none").append(
        as_table(rows)
    )
    source = f"(SELECT k, ts::TIMESTAMP::{time_type} AS ts, value FROM t.loose)"
    result = answer(lake, f"SELECT k, {EVERY_CALL} FROM {source} GROUP BY k ORDER BY k")
    assert comparable(result) == expected(model.by_value(rows))

    few = model.by_value([row for row in rows if row[0] in (8, 9) and row[1] is not None])
    query = f"SELECT k, floor(epoch(ts) / 7000) * 7000, {EVERY_CALL}"
    result = answer(lake, f"{query} FROM {source} WHERE k IN (8, 9) GROUP BY ALL ORDER BY 1, 2")
    assert comparable(result) == expected(few, 7000)


@pytest.fixture(scope="module", params=["last", "none"])
def stored(request, tmp_path_factory):
    """A table with late and resent rows, and the rows that count."""
    lake = varve.Lake(str(tmp_path_factory.mktemp("stored")), settings={"threads": "3"})
    rng = random.Random(request.param)
    batches = [random_rows(rng, 600) for _ in range(3)]
    table = lake.create_table(
        "t.s",
        schema=as_table(batches[0]).schema,
        time_column="ts",
        series_key=["k"],
        chunk="day",
        dedup=request.param,
    )
    for batch in batches:
        table.append(as_table(batch), maintain=False)
    rows = [row for batch in batches for row in batch]
    if request.param == "last":
        rows = list({row[:2]: row for row in rows}.values())
    return lake, table, rows


@pytest.mark.parametrize("compacted", [False, True])
def test_scan_and_plain_sql_agree_with_the_model(stored, compacted):
    lake, table, rows = stored
    if compacted:
        table.maintain()
    for width in (None, SIX_HOURS, 3 * 86400):
        origin = "TIMESTAMPTZ '1970-01-01'"
        bucket = f"time_bucket(INTERVAL {width} SECONDS, ts, {origin}) AS b, " if width else ""
        query = f"SELECT k, {bucket}{EVERY_CALL} FROM t.s GROUP BY ALL ORDER BY 1, 2"
        for switch, route in [("false", "scan"), ("true", "aggregate")]:
            lake.sql(f"SET varve.aggregate_routing = {switch}")
            assert comparable(answer(lake, query)) == expected(rows, width)
            assert lake.sql_stats()["route"] == route


def test_key_that_the_filter_fixes_needs_no_grouping(stored):
    lake, _, rows = stored
    result = answer(lake, f"SELECT 1, {EVERY_CALL} FROM t.s WHERE k = 1")
    assert comparable(result) == expected([row for row in rows if row[0] == 1])
    assert lake.sql_stats()["route"] == "aggregate"

    nothing = answer(lake, f"SELECT {EVERY_CALL} FROM t.s WHERE k = 99")
    assert nothing == [[function([], model.ALL_TIME) for function in model.CALLS.values()]]

    picked = answer(lake, f"SELECT 0, {select_list(model.PICKS)} FROM t.s WHERE k < 2")
    mixed = [(0, *row[1:]) for row in sorted(rows, key=lambda row: row[0]) if row[0] < 2]
    assert comparable(picked) == expected(mixed, calls=model.PICKS)


def test_python_aggregate(stored):
    _, table, rows = stored
    calls = {
        "counter_diff(ts, value, 1.5)": ("counter_diff", "value", 1.5),
        "counter_rate(ts, value)": ("counter_rate", "value"),
        "integral(ts, value, 'linear')": ("integral", "value", "linear"),
        "gap_count(ts, INTERVAL 2 HOURS)": ("gap_count", None, timedelta(hours=2)),
        "m4(ts, value)": ("m4", "value"),
        "value_at(ts, value, '1969-12-31 23:00:00')": (
            "value_at",
            "value",
            EPOCH - timedelta(hours=1),
        ),
    }
    positions = [0, 1, *(2 + list(model.CALLS).index(call) for call in calls)]
    result = table.aggregate(calls, by="k", every="6 hours")
    result = result.sort_by([("k", "ascending"), ("bucket", "ascending")])
    wanted = [[row[i] for i in positions] for row in expected(rows, SIX_HOURS)]
    assert comparable(result.to_pylist()) == wanted

    counted = table.aggregate({"n": "count"}, every="1 month", series={"k": 1}, start=EPOCH)
    count = sum(row[0] == 1 and row[1] >= 0 for row in rows)
    assert counted.to_pylist() == [{"bucket": EPOCH, "n": count}]

    with pytest.raises(varve.Error, match="one series at a time"):
        table.aggregate({"x": ("integral", "value")})
    with pytest.raises(varve.Error, match="did you mean"):
        table.aggregate({"x": ("integrall", "value")}, by="k")
    for every in ("0h", "5ns", "soon", timedelta(0)):
        with pytest.raises(varve.InvalidError, match="positive width"):
            table.aggregate({"n": "count"}, every=every)


def test_one_series_across_many_batches_and_parts(lake):
    lake.sql(
        "CREATE TABLE t.long WITH (time_column = 'ts', dedup = 'none') AS "
        "SELECT to_timestamp(i // 3) AS ts, (i // 5000 % 7 + (i % 9001 = 0)::INT)::DOUBLE AS value "
        "FROM range(1200000) r(i)"
    )
    routed = answer(lake, f"SELECT {EVERY_CALL} FROM t.long")
    assert lake.sql_stats()["route"] == "aggregate"
    plain = answer(lake, f"SELECT {EVERY_CALL} FROM (FROM t.long ORDER BY hash(ts, value))")
    assert comparable(routed) == comparable(plain)


def test_windows_and_filters(lake):
    rows = [(1, 4.0), (2, None), (4, 1.0), (7, 3.0), (8, 9.0)]
    values = ", ".join(f"(to_timestamp({time}), {value or 'NULL'}::DOUBLE)" for time, value in rows)
    calls = ["integral(ts, value)", "m4(ts, value)", "last(ts, value)", "counter_diff(ts, value)"]
    source = f"(VALUES {values}) v(ts, value)"
    for call in calls:
        query = f"SELECT {call} OVER (ORDER BY ts ROWS 2 PRECEDING) FROM {source} ORDER BY ts"
        wanted = [
            [model.CALLS[call](rows[max(i - 2, 0) : i + 1], model.ALL_TIME)]
            for i in range(len(rows))
        ]
        assert comparable(answer(lake, query)) == comparable(wanted)
        kept = answer(lake, f"SELECT {call} FILTER (value < 9) FROM {source}")
        assert comparable(kept) == comparable([[model.CALLS[call](rows[:-1], model.ALL_TIME)]])


@pytest.mark.parametrize("kind", ["INTEGER", "BIGINT", "FLOAT"])
def test_values_of_other_types(lake, kind):
    rows = [(1, 1800 * i, [2, 2, None, 7, -3][i % 5]) for i in range(700)]
    lake.sql(
        "CREATE TABLE t.typed WITH (time_column = 'ts') AS SELECT to_timestamp(1800 * i) AS ts, "
        f"[2, 2, NULL, 7, -3][i % 5 + 1]::{kind} AS value FROM range(700) r(i)"
    )
    for source, route in [("t.typed", "aggregate"), ("(FROM t.typed OFFSET 0)", "scan")]:
        assert comparable(answer(lake, f"SELECT 1, {EVERY_CALL} FROM {source}")) == expected(rows)
        assert lake.sql_stats()["route"] == route


def test_lttb_in_any_order(lake):
    points = "SELECT to_timestamp(i) AS ts, sin(i / 9) AS value FROM range(500) r(i)"
    shuffled = answer(lake, f"SELECT lttb(ts, value, 20) FROM ({points} ORDER BY hash(i))")
    assert shuffled == answer(lake, f"SELECT lttb(ts, value, 20 ORDER BY ts) FROM ({points})")
    assert len(shuffled[0][0]) == 20


@pytest.mark.parametrize(
    "call",
    ["time_weighted_mean(ts, value)", "time_weighted_mean(ts, value, 'linear')", "m4(ts, value)"],
)
def test_timelake_agrees(lake, tmp_path, call):
    rows = [row for row in random_rows(random.Random(5), 900) if row[0] % 3 != 2]
    data = as_table(model.by_value(rows))
    peer = timelake.Lake(str(tmp_path / "peer"))
    contract = {"time_column": "ts", "series_key": ["k"], "chunk": "month"}
    peer.create_table("t.s", data.schema, dedup=False, **contract).append(data)
    lake.create_table("t.s", schema=data.schema, dedup="none", **contract).append(data)
    query = f"SELECT k, {call} AS x FROM t.s GROUP BY k ORDER BY k"
    assert comparable(answer(lake, query)) == comparable(answer(peer, query))


def make_meter(lake, values):
    rows = [(1, 60 * minute, value) for minute, value in enumerate(values)]
    data = as_table(rows)
    lake.create_table("t.m", schema=data.schema, time_column="ts", series_key=["k"]).append(data)


@pytest.mark.parametrize(("minutes", "steps"), [(1, [0, 10, 5, 15]), (2, [10, 20]), (4, [30])])
def test_counter_keeps_the_step_between_buckets(lake, minutes, steps):
    make_meter(lake, [50, 60, 5, 20])
    bucket = f"time_bucket(INTERVAL {minutes} MINUTES, ts)"
    query = f"SELECT {bucket} AS b, counter_diff(ts, value) AS d FROM t.m GROUP BY k, b"
    lake.sql(f"CREATE TEMP VIEW steps AS {query}")
    lake.sql(f"CREATE TABLE t.kept WITH (time_column = 'b') AS {query}")
    for source in (
        f"({query})",
        "steps",
        "t.kept",
        f"(SELECT {bucket} b, md5(k::TEXT), counter_diff(m.ts, value) d FROM t.m GROUP BY ALL)",
        f"(SELECT min(ts) AS b, counter_diff(ts, value) AS d FROM t.m GROUP BY {bucket})",
    ):
        assert lake.sql(f"SELECT d FROM {source} ORDER BY b")["d"].to_pylist() == steps
    assert answer(lake, f"{query} ORDER BY b DESC LIMIT 1")[0][1] == steps[-1]
    assert answer(lake, f"{query} HAVING max(value) IN (20, 60) AND d > 10")[0][1] == steps[-1]


def test_counter_threshold_tells_a_dip_from_a_reset(lake):
    make_meter(lake, [900.4, 900.3, 900.5])
    result = answer(lake, "SELECT counter_diff(ts, value), counter_diff(ts, value, 1) FROM t.m")
    assert result == [pytest.approx([900.5, 0.1])]


def test_buckets_across_clock_changes(lake):
    def starts(query):
        return [f"{row[0]:%m-%d %H:%M}" for row in answer(lake, query)]

    zone = "'Europe/Berlin'"
    autumn = "(VALUES ('2024-10-27 00:30:00Z'), ('2024-10-27 01:30:00Z')) v(ts)"
    hourly = f"SELECT time_bucket(INTERVAL 1 HOUR, ts::TIMESTAMPTZ, {zone}) FROM {autumn}"
    hours = ["10-27 00:00", "10-27 01:00"]
    assert starts(f"{hourly} GROUP BY 1 ORDER BY 1") == hours
    assert starts(f"FROM time_buckets('1 hour', '2024-10-27', '2024-10-27 02:00', {zone})") == hours

    spring = "'2024-03-30 00:00:00 Europe/Berlin', '2024-04-02 00:00:00 Europe/Berlin'"
    days = ["03-29 23:00", "03-30 23:00", "03-31 22:00"]
    assert starts(f"FROM time_buckets(INTERVAL 1 DAY, {spring}, {zone})") == days


@pytest.mark.parametrize("width", ["7 hours", "25 hours", "2 days", "1 week", "1 month"])
@pytest.mark.parametrize(
    "more", ["", ", 'America/New_York'", ", 'America/Havana'", ", TIMESTAMPTZ '2001-02-01'"]
)
def test_time_buckets_are_those_of_time_bucket(lake, width, more):
    ends = "TIMESTAMPTZ '1969-09-20 05:00', TIMESTAMPTZ '1970-05-01'"
    bucket = f"time_bucket(INTERVAL '{width}', t{more})"
    wanted = f"SELECT DISTINCT {bucket} FROM range({ends}, INTERVAL 30 MINUTES) r(t) ORDER BY 1"
    assert answer(lake, f"FROM time_buckets('{width}', {ends}{more})") == answer(lake, wanted)


@pytest.mark.parametrize("direction", ["ASC", "DESC"])
@pytest.mark.parametrize(
    ("fill", "a", "b"),
    [
        ("forward_fill(v)", [6, 6, 6, 9], [None, None, 1, 1]),
        ("ffill(v, INTERVAL 3 MINUTES)", [6, 6, None, 9], [None, None, 1, 1]),
        ("backward_fill(v)", [9, 9, 9, 9], [1, 1, 1, None]),
        ("bfill(v, INTERVAL 1 MINUTE)", [None, None, 9, 9], [None, 1, 1, None]),
        ("interpolate(v)", [7.2, 7.8, 8.4, 9], [None, None, 1, None]),
        ("interpolate(v, bucket)", [7.2, 7.8, 8.4, 9], [None, None, 1, None]),
    ],
)
def test_gap_filling(lake, direction, fill, a, b):
    filled = lake.sql(f"""
        WITH readings AS (
            SELECT k, ('2024-01-01 ' || t)::TIMESTAMPTZ AS bucket, v FROM (VALUES
                ('a', '09:58', 6), ('a', '10:01', NULL), ('a', '10:03', 9), ('b', '10:02', 1)
            ) r(k, t, v))
        SELECT {fill} OVER (PARTITION BY k ORDER BY bucket {direction}) AS v
        FROM time_buckets('1 minute', '2024-01-01 09:50', '2024-01-01 10:04')
        CROSS JOIN (SELECT DISTINCT k FROM readings) LEFT JOIN readings USING (k, bucket)
        QUALIFY bucket >= '2024-01-01 10:00' ORDER BY k {direction}, bucket {direction}""")
    wanted = a + b if direction == "ASC" else (a + b)[::-1]
    assert comparable(filled["v"].to_pylist()) == comparable(wanted)


@pytest.mark.parametrize("kind", ["INTEGER", "BIGINT"])
def test_quality_classes_keep_the_route(lake, kind):
    ua = {0: "good", 0x00960000: "good", 0x40900000: "uncertain", -0x7F760000: "bad", -1: "bad"}
    ua |= {0x808A0000: "bad", 0xC0000000: "bad"} if kind == "BIGINT" else {}
    da = {
        192: "good",
        216: "good",
        0x7FC3: "good",
        -64: "good",
        68: "uncertain",
        0x0140: "uncertain",
    }
    da |= {0: "bad", 24: "bad", 128: "bad", 0xC000: "bad"}
    for name, classes in [("ua", ua), ("da", da)]:
        codes = ", ".join(map(str, classes))
        lake.sql(
            f"CREATE TABLE t.{name} WITH (time_column = 'ts') AS SELECT to_timestamp(n) AS ts, "
            f"code::{kind} AS code FROM unnest([{codes}, NULL]) WITH ORDINALITY u(code, n)"
        )
        named = answer(lake, f"SELECT code, opc_{name}_quality(code) FROM t.{name}")
        assert dict(named) == {**classes, None: None}
        for wanted in ("good", "uncertain", "bad"):
            for negation in ("", "NOT"):
                kept = [c for c in classes if (classes[c] == wanted) != bool(negation)]
                test = f"{negation} opc_{name}_{wanted}(code)"
                result = answer(lake, f"SELECT count(*), sum(code) FROM t.{name} WHERE {test}")
                assert result == [[len(kept), sum(kept)]]
                assert lake.sql_stats()["route"] == "aggregate", test


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("integral(ts, value, 'cubic')", "method of integral must be 'forward_fill' or 'linear'"),
        ("integral(value, value)", "first argument of integral must be a timestamp"),
        ("gap_count(ts, INTERVAL 1 MONTH)", "duration of fixed length"),
        ("gap_count(ts, INTERVAL '-5 minutes')", "not negative"),
        ("gap_count(ts, NULL)", "threshold of gap_count"),
        ("counter_diff(ts, value, value)", "must be a constant"),
        ("counter_diff(ts, value, -1)", "not negative"),
        ("time_in_state(ts, value::TEXT, 1)", "give it a condition"),
        ("counter_diff_after('x'::BLOB, NULL)", "must come from counter_state"),
        ("forward_fill(value)", "OVER"),
        ("interpolate(value) OVER (ORDER BY ts ROWS 2 PRECEDING)", "no frame"),
        ("(FROM time_buckets('0 hours', '2024-01-01', '2024-01-02'))", "must be positive"),
    ],
)
def test_misuse_is_refused(lake, items, message):
    make_meter(lake, [1, 2])
    with pytest.raises(varve.Error, match=message):
        lake.sql(f"SELECT {items} FROM t.m WHERE k = 1 GROUP BY ALL")
