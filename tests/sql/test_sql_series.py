"""Changes, rolling figures, episodes and buckets, against pandas, numpy, Timelake and models."""

import math
import random
from datetime import UTC, datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import timelake
import varve
from support import signal_model as model
from support.signals import answer, as_table, comparable, random_rows

SERIES = "OVER (PARTITION BY k ORDER BY ts)"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The table t.s has irregular nanosecond times and nulls; t.ties has ties and NaN too."""
    lake = varve.Lake(str(tmp_path_factory.mktemp("series")))
    rng = np.random.default_rng(2)
    steps = rng.choice([1, 999, 10**9, 7 * 10**10, 10**13], 600)
    frame = pd.DataFrame(
        {
            "k": rng.integers(0, 4, 600),
            "ts": pd.to_datetime(1711843200 * 10**9 + steps.cumsum(), utc=True),
            "x": np.where(rng.random(600) < 0.1, np.nan, rng.integers(-3, 40, 600) / 4),
        }
    ).sort_values(["k", "ts"], ignore_index=True)
    lake.sql(
        "CREATE TABLE t.s (k BIGINT, ts TIMESTAMPTZ_NS, x DOUBLE) "
        "WITH (time_column = 'ts', series_key = 'k')"
    )
    lake.table("t.s").append(pa.Table.from_pandas(frame))
    rows = random_rows(random.Random(5), 900)
    table = as_table(rows)
    options = {"time_column": "ts", "series_key": ["k"], "dedup": "none"}
    lake.create_table("t.ties", schema=table.schema, **options).append(table)
    return lake, frame, rows


def seconds(times):
    return times.diff().map(lambda step: math.nan if pd.isna(step) else step.value / 1e9)


def decayed(part):
    ages = (part.ts - part.ts.iloc[0]).astype("int64").to_numpy() / 1e9
    weights = np.tril(0.5 ** np.maximum((ages[:, None] - ages) / 3600, 0)) * part.x.notna().values
    with np.errstate(invalid="ignore"):
        return pd.Series(weights @ part.x.fillna(0).values / weights.sum(axis=1))


@pytest.mark.parametrize("source", ["t.s", "(FROM t.s ORDER BY x LIMIT 9999)"])
@pytest.mark.parametrize(
    ("call", "judge"),
    [
        ("diff(x)", lambda p: p.x.diff()),
        ("percent_change(x)", lambda p: p.x.diff() / p.x.shift().replace(0, np.nan)),
        ("rate(ts, x)", lambda p: p.x.diff() / seconds(p.ts)),
        ("rate(x, ts)", lambda p: p.x.diff() / seconds(p.ts)),
        ("rolling_mean(x, 1)", lambda p: p.x),
        ("rolling_mean(x, 5)", lambda p: p.x.rolling(5).mean()),
        ("rolling_std(x, 2 + 2)", lambda p: p.x.rolling(4).std()),
        ("zscore(x)", lambda p: (p.x - p.x.mean()) / p.x.std()),
        ("ewma(ts, x, INTERVAL 1 HOUR)", decayed),
        ("ewma(x, '1h')", lambda p: p.x.ewm(halflife="1h", times=p.ts.dt.tz_convert(None)).mean()),
    ],
)
def test_windows_agree_with_pandas(stored, source, call, judge):
    lake, frame, _ = stored
    result = lake.sql(f"SELECT {call} {SERIES} AS y FROM {source} ORDER BY k, ts")["y"]
    wanted = pd.concat([judge(part) for _, part in frame.groupby("k")]).to_numpy()
    assert result.type == pa.float64()
    assert result.null_count == np.isnan(wanted).sum()
    np.testing.assert_allclose(result.to_numpy(), wanted, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("call", "wanted"),
    [
        ("diff(x) OVER (ORDER BY n DESC)", [-2, math.nan, math.nan, -1, None]),
        ("pct_change(x) OVER (ORDER BY n)", [None, None, math.nan, math.nan, 0.25]),
        ("rate(ts, n) OVER (ORDER BY ts, n)", [None, None, 1, 1, 1]),
        ("rolling_mean(x, 2) OVER (ORDER BY n)", [None, 1, math.nan, math.nan, 4.5]),
        ("zscore(7) OVER ()", [None] * 5),
        ("diff((9 - n)::UTINYINT) OVER (ORDER BY n)", [None, -1, -1, -1, -1]),
        ("ewma(ts, x, 1) OVER (ORDER BY ts DESC)", [1, 1, math.nan, math.nan, math.nan]),
        ("ewma(ts, if(n = 1, 1 / 0, 1), 1e-6) OVER (ORDER BY ts)", [math.inf] * 5),
    ],
)
def test_ties_nan_and_zero(lake, call, wanted):
    rows = """(SELECT n, to_timestamp(greatest(n, 2)) AS ts, x::DOUBLE AS x
               FROM unnest(['0', '2', 'nan', '4', '5']) WITH ORDINALITY u(x, n))"""
    result = lake.sql(f"SELECT {call} AS y FROM {rows} ORDER BY n")["y"].to_pylist()
    assert comparable(result) == comparable(wanted)


@pytest.mark.parametrize("kind", ["BIGINT", "UBIGINT", "HUGEINT"])
def test_large_integers_are_subtracted_exactly(lake, kind):
    rows = f"SELECT 0 k, to_timestamp(2 * i) ts, ({2**62} + i)::{kind} n FROM range(2) r(i)"
    lake.sql(f"CREATE TABLE t.n WITH (time_column = 'ts', series_key = 'k') AS {rows}")
    calls = f"diff(n) {SERIES}, rate(ts, n) {SERIES}, pct_change(n) {SERIES}"
    for source in ("t.n", f"({rows})"):
        assert answer(lake, f"SELECT {calls} FROM {source} ORDER BY ts")[1] == [1, 0.5, 2**-62]


def test_a_count_of_rows_may_be_a_parameter(stored):
    lake, frame, _ = stored
    query = f"SELECT count(y) FROM (SELECT rolling_mean(k, ?) {SERIES} AS y FROM t.s)"
    assert lake.sql(query, [3])[0][0].as_py() == len(frame) - 2 * 4
    with pytest.raises(varve.Error, match="whole number of rows"):
        lake.sql(query, [0])


def test_ewma_of_a_group_is_its_last_running_value(stored):
    lake, frame, _ = stored
    result = lake.sql("SELECT k, ewma(ts, x, 3600) AS y FROM t.s GROUP BY ALL ORDER BY k")["y"]
    wanted = [decayed(part).iloc[-1] for _, part in frame.groupby("k")]
    assert result.to_pylist() == pytest.approx(wanted)
    assert answer(lake, "SELECT ewma(ts, x, 1) FROM t.s WHERE x IS NULL") == [[None]]


def test_histogram_agrees_with_numpy(stored):
    lake, _, rows = stored
    query = "SELECT k, histogram(value, -4, 2, 12) FROM t.ties GROUP BY ALL ORDER BY k"
    for key, counts in answer(lake, query):
        values = [v for k, _, v in rows if k == key and v is not None and not math.isnan(v)]
        assert counts == list(np.histogram(values, 12, (-4, 2))[0])


def test_duckdb_keeps_its_histograms_and_users_their_macros(lake):
    lake.sql("CREATE TEMP TABLE numbers AS FROM range(4) r(n)")
    assert answer(lake, "SELECT histogram(n // 3), histogram(n, [9]) FROM numbers") == [
        [[(0, 3), (1, 1)], [(9, 4)]]
    ]
    assert len(answer(lake, "FROM histogram(numbers, n, 2, 'equi-width')")) == 2
    lake.sql("CREATE TEMP MACRO diff(a, b) AS a - b")
    assert answer(lake, "SELECT diff(3, 1)") == [[2]]


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_date_bin_agrees_with_timelake(lake, tmp_path, zone):
    peer = timelake.Lake(str(tmp_path / "peer"))
    table = as_table([(0, 9973 * n * n * (-1) ** n, 0.0) for n in range(60)])
    for each in (lake, peer):
        each.create_table("m", schema=table.schema, time_column="ts", chunk="month").append(table)
    lake.sql(f"SET TimeZone = '{zone}'")
    strides = ["15 minutes", "7 hours", "1 day", "7 days", "7 months"]
    for origin in ("", ", '2001-02-01T00:00:00Z'", ", '2001-02-03T04:05:06Z'"):
        for stride in strides[: 4 if "04:05" in origin else 5]:
            query = f"""SELECT date_bin(INTERVAL '{stride}', ts{origin}) AS b, count(*) AS n
                        FROM m GROUP BY 1 ORDER BY 1"""
            assert answer(lake, query) == answer(peer, query), query
            assert zone != "UTC" or "month" in stride or lake.sql_stats()["route"] == "aggregate"


def test_a_rollup_may_group_by_date_bin(lake):
    table = as_table([(0, 60 * n, 1.0) for n in range(90)])
    lake.create_table("t.m", schema=table.schema, time_column="ts").append(table)
    query = "SELECT date_bin('1 hour', ts) AS b, sum(value) AS total FROM t.m GROUP BY b"
    lake.sql(f"CREATE MATERIALIZED ROLLUP t.r AS {query}")
    assert answer(lake, "SELECT total FROM t.r ORDER BY b") == [[60], [30]]


def shift_start(time, hours, zone):
    local = time.astimezone(ZoneInfo(zone))
    start = local.replace(hour=local.hour - local.hour % hours, minute=0, fold=0)
    return start.astimezone(UTC)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Havana", "Australia/Lord_Howe"])
def test_buckets_of_several_hours_start_at_local_midnight(lake, zone):
    changes = [(3, 10), (3, 31), (4, 6), (7, 1), (10, 5), (10, 27), (11, 3)]
    days = [datetime(2024, *day, tzinfo=UTC) for day in changes]
    times = [day + timedelta(minutes=30 * n) for day in days for n in range(-12, 48)]
    table = pa.table({"ts": times, "zone": [zone] * len(times)})
    lake.create_table("t.z", schema=table.schema, time_column="ts").append(table)
    for hours in (2, 3, 8, 24):
        starts = [shift_start(time, hours, zone) for time in times]
        wanted = [[start, len(list(same))] for start, same in groupby(starts)]
        for arguments in (f"INTERVAL {hours} HOURS, ts, '{zone}'", f"'{60 * hours} min', ts, zone"):
            query = f"SELECT time_bucket({arguments}), count(*) FROM t.z GROUP BY 1 ORDER BY 1"
            assert answer(lake, query) == wanted
        week = "WHERE ts >= '2024-03-30' AND ts < '2024-04-08'"
        query = f"""SELECT time_bucket('{hours} hours', ts, '{zone}'), gap_seconds(ts, 5)
                    FROM {{}} {week} GROUP BY 1 ORDER BY 1"""
        plain = answer(lake, query.format("(FROM t.z LIMIT 9999)"))
        assert answer(lake, query.format("t.z")) == plain
        assert lake.sql_stats()["route"] == "aggregate"
        year = f"time_buckets('{hours} hours', '2024-03-01', '2024-12-01', '{zone}')"
        assert set(starts) <= {row[0] for row in answer(lake, f"FROM {year}")}
    lake.sql(f"DELETE FROM t.z WHERE time_bucket('24 hours', ts, '{zone}') = ?", [starts[200]])
    assert answer(lake, "SELECT count(*) FROM t.z") == [[len(times) - starts.count(starts[200])]]


def by_series(rows):
    return [(k, [row[1:] for row in rows if row[0] == k]) for k in sorted({row[0] for row in rows})]


@pytest.mark.parametrize("counts", ["", ", n => count(*)"])
def test_sessions_agree_with_the_model(stored, counts):
    lake, _, rows = stored
    wanted = []
    for key, points in by_series(rows):
        times = sorted(time for time, _ in points)
        edges = [times[0], *(time for gap in model.gaps(points, 3600) for time in gap), times[-1]]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            count = [sum(start <= time <= end for time in times)] if counts else []
            wanted.append([key, start, end, end - start, *count])
    query = f"FROM sessions(t.ties, ts, '1h', by => k{counts}) ORDER BY k, start_time"
    assert comparable(answer(lake, query)) == comparable(wanted)


def test_a_session_ends_at_a_nanosecond_over_its_gap(stored):
    lake, frame, _ = stored
    steps = frame.ts.sort_values().diff().dropna().astype("int64")
    for gap, longest in [("INTERVAL 1 SECOND", 10**9), ("0", 0), ("1e-6", 1000)]:
        result = answer(lake, f"SELECT count(*) FROM sessions(t.s, ts, {gap})")
        assert result == [[1 + (steps > longest).sum()]]


@pytest.mark.parametrize("source", ["t.ties", "kept", "(FROM t.ties WHERE k >= 0)"])
def test_runs_agree_with_the_model(stored, source):
    lake, _, rows = stored
    wanted = []
    for key, points in by_series(rows):
        signal = model.signal(points)
        firsts = [next(run) for _, run in groupby(signal, key=lambda point: model.rank(point[1]))]
        for (start, state), (end, _) in zip(firsts, firsts[1:] + signal[-1:], strict=True):
            wanted.append([key, state, start, end, end - start])
    query = f"""WITH kept AS (FROM t.ties)
                FROM runs({source}, ts, value, by => k) r ORDER BY r.k, start_time"""
    assert comparable(answer(lake, query)) == comparable(wanted)


def test_runs_in_a_view_add_up_to_the_time_in_state(stored):
    lake, _, _ = stored
    lake.sql("CREATE VIEW t.high AS FROM runs(t.s, ts, x > 5, by => [k], y => min(x)) WHERE state")
    total = "SELECT k, sum(seconds), min(y) > 5 FROM t.high GROUP BY k ORDER BY k"
    whole = "SELECT k, time_in_state(ts, x > 5), true FROM t.s GROUP BY k ORDER BY k"
    assert comparable(answer(lake, total)) == comparable(answer(lake, whole))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT diff(x) FROM t.s", r"write diff\(value\) OVER"),
        ("SELECT diff(x) OVER (PARTITION BY k) FROM t.s", "ORDER BY time"),
        (f"SELECT rate(x) {SERIES} FROM t.s", r"rate\(time, value\)"),
        ("SELECT zscore(x) OVER (ORDER BY ts ROWS 5 PRECEDING) FROM t.s", "no frame"),
        (f"SELECT rolling_mean(x, 0) {SERIES} FROM t.s", "whole number of rows"),
        (f"SELECT rolling_mean(x, 2.5) {SERIES} FROM t.s", "whole number of rows"),
        (f"SELECT rolling_std(x, INTERVAL 1 HOUR) {SERIES} FROM t.s", "whole number of rows"),
        ("SELECT ewma(x, x, 1) FROM t.s", "must be a timestamp"),
        ("SELECT ewma(x, 1) FROM t.s", "half_life"),
        ("SELECT ewma(ts, x, 0) FROM t.s", "cannot be zero"),
        ("SELECT ewma(ts, x, k) FROM t.s", "must be a constant"),
        ("SELECT ewma(ts, x, INTERVAL 1 MONTH) FROM t.s", "fixed length"),
        ("SELECT histogram(x, 5, 1, 4) FROM t.s", "low below high"),
        ("SELECT histogram(x, 0, 1, 1e9) FROM t.s", "1 to 10000 bins"),
        ("SELECT histogram(x, 0, k, 4) FROM t.s", "GROUP BY"),
        ("SELECT date_bin(ts) FROM t.s", "write date_bin"),
        ("SELECT date_bin('1 month', ts, '2020-01-05') FROM t.s", "start a month"),
        ("FROM sessions(t.s, ts)", "write sessions"),
        ("FROM sessions('t.s', ts, 5)", "without quotes"),
        ("FROM sessions(t.s, ts, -5)", "not negative"),
        ("FROM runs(t.s, ts, x, by => k + 1)", "by => columns"),
    ],
)
def test_misuse_is_refused(stored, query, message):
    with pytest.raises(varve.Error, match=message):
        stored[0].sql(query)
