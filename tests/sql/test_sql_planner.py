"""Generated queries in which the planner's rules meet: each gives the same columns and rows with
the rules on, with them off, and from a plain DuckDB table."""

import math
import os
import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
import varve
from support.sql_rows import rows_of

SWITCHES = ["flatten_queries", "join_pruning", "aggregate_routing", "filter_pushdown"]
DEVICES = ["pump-1", "pump-2", "pump-10", "fan", "Fan", "é'", "", None]

# Clocks change on these days: at 00:01 in St John's, by half an hour on Lord Howe Island, at
# midnight in Havana. Monrovia's offset had seconds.
MODERN = ["2010-11-06 20:00", "2010-03-13 20:00", "2010-04-03 08:00", "2010-12-31 08:00"]
OLD = ["1969-12-31 14:00", "1972-01-06 14:00"]
ZONES = ["America/St_Johns", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Havana"]
ZONES += ["America/New_York", "Africa/Monrovia"]

SCHEMA = pa.schema(
    {
        "device": pa.string(),
        "unit": pa.int32(),
        "ts": pa.timestamp("us", "UTC"),
        "value": pa.float64(),
        "big": pa.int64(),
        "quality": pa.int32(),
    }
)


def make_rows(rng, starts):
    def moment():
        start = datetime.fromisoformat(rng.choice(starts)).replace(tzinfo=UTC)
        nudge = rng.choice(
            [0, 0, -1, 1, -500, -501, -500_000, -500_001, 60_000_000, rng.randrange(900_000_000)]
        )
        return start + timedelta(minutes=15 * rng.randrange(70), microseconds=nudge)

    odd = [None, math.nan, math.inf]
    return [
        {
            "device": rng.choice(DEVICES),
            "unit": rng.choice([1, 2, 30, None]),
            "ts": moment(),
            "value": rng.choice(odd) if rng.random() < 0.003 else rng.randrange(-400, 400) / 4,
            "big": rng.choice([None, 2**63 - 1, -5, 7]),
            "quality": rng.choice([None, 0, 1, 192]),
        }
        for _ in range(2000)
    ]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake = varve.Lake(str(tmp_path_factory.mktemp("planner")), settings={"threads": "2"})
    rng = random.Random(1)
    for name, starts in [("modern", MODERN), ("mixed", MODERN + OLD), ("empty", [])]:
        keys = ["device", "unit"]
        table = lake.create_table(
            f"p.{name}", schema=SCHEMA, time_column="ts", series_key=keys, dedup="last"
        )
        for _ in range(3 if starts else 0):
            table.append(pa.Table.from_pylist(make_rows(rng, starts), SCHEMA), maintain=False)
        lake.sql(f"DELETE FROM p.{name} WHERE quality = 1 AND unit = 30 OR device = 'pump-10'")
    lake.sql(
        "CREATE TABLE p.naive WITH (time_column = ts, series_key = (device, unit)) AS "
        "SELECT device, unit, ts::TIMESTAMP AS ts, value, big, quality FROM p.mixed;"
        "INSERT INTO p.naive (device, unit, ts, value) SELECT device, unit, ts, 1 FROM p.naive;"
        "CREATE TABLE p.asset WITH (time_column = none) AS FROM (VALUES ('pump-1', 'a'), "
        "('pump-1', 'b'), ('fan', 'a'), ('Fan', NULL), (NULL, 'c'), ('x', 'c')) v(device, line);"
        "CREATE TEMP TABLE units AS FROM (VALUES (1, 'kg'), (2, 'm'), (2, 's')) v(unit, label)"
    )
    for name in ["modern", "mixed", "empty", "naive"]:
        lake.sql(f"CREATE TEMP TABLE plain_{name} AS FROM p.{name}")
    return lake


def of_keys(rng):
    return rng.choice(
        [
            *["device", "unit", "upper(device)", "substr(device, 1, 4)", "unit % 2"],
            *["device || '.' || unit", "CASE WHEN device LIKE '%n' THEN 'air' ELSE 'water' END"],
        ]
    )


def of_values(rng):
    return rng.choice(
        [
            *["quality", "t.quality", "quality % 5 + unit", "value > 0", "floor(value / 50)"],
            *["CASE WHEN value < 0 THEN 'low' WHEN big = 7 THEN 'seven' END", "coalesce(big, 0)"],
        ]
    )


def of_time(rng):
    zone = rng.choice(ZONES)
    t = rng.choice(
        [
            *["ts"] * 5,
            *[f"(ts AT TIME ZONE '{zone}')"] * 2,
            *["ts::TIMESTAMP", "ts::TIMESTAMPTZ", "(ts - INTERVAL 6 HOUR)"],
            "(ts + INTERVAL '1 day 20 minutes')",
        ]
    )
    part = rng.choice(["hour", "minute", "day", "year", "isodow", "week", "month"])
    width = rng.choice(["5 minutes", "7 minutes", "90 minutes", "3 hours", "1 day", "1 month"])
    seconds = rng.choice([45, 60, 300, 3600, 7000])
    return rng.choice(
        [
            *[f"{part}({t})", f"extract({part} FROM {t})", f"{t}::DATE", f"dayname({t})"],
            f"date_trunc('{rng.choice(['minute', 'hour', 'day', 'week', 'year'])}', {t})",
            f"strftime({t}, '{rng.choice(['%Y-%m-%d %H:00', '%a', '%-I %p %z', '%H:%M', '%g'])}')",
            f"floor(epoch({t}) / {seconds}) * {seconds}",
            f"floor(extract(epoch FROM {t}))::BIGINT // {seconds}",
            f"epoch({t})::BIGINT // {seconds}",
            f"epoch({t}) - epoch({t}) % {seconds}",
            f"epoch_ms({t}) // {seconds}000",
            f"date_diff('{rng.choice(['day', 'hour', 'week'])}', TIMESTAMP '2010-01-01', {t})",
            f"epoch_us({t}) // {seconds}000000",
            f"time_bucket(INTERVAL '{width}', {t})",
            f"time_bucket('{width}', {t}::TIMESTAMPTZ, '{zone}')",
            f"time_bucket(INTERVAL '{width}', {t}, INTERVAL 25 MINUTE)",
            f"time_bucket(INTERVAL '{width}', {t}::TIMESTAMP, TIMESTAMP '2010-01-05 06:10')",
            f"CASE WHEN hour({t}) BETWEEN 6 AND 13 THEN 'early' ELSE 'late' END",
            f"{t} {rng.choice(['>=', '<', '>'])} '2010-11-07 03:30'",
            f"{t}::TIMESTAMP::TIME {rng.choice(['>=', '<', '<='])} '02:30'",
        ]
    )


def term(rng):
    sign = rng.choice(["=", "<", "<=", ">", ">=", "<>"])
    local = rng.choice(["ts", f"(ts AT TIME ZONE '{rng.choice(ZONES)}')"])
    day = rng.choice(["2010-11-06", "2010-11-07", "2010-03-14", "2010-04-04", "1972-01-07"])
    return rng.choice(
        [
            *["device LIKE '%1'", "lower(device) = 'fan'", "coalesce(device, '') < 'g'"],
            *["(device = 'fan' AND unit = 1) OR device ILIKE 'PUMP%'", "upper(device) = 'none'"],
            *["unit IS NULL OR length(device) = unit + 1", "unit = 2", "value > 0", "1 = 0"],
            f"device {rng.choice(['', 'NOT '])}IN (SELECT device FROM p.asset WHERE line = 'a')",
            "unit IN (SELECT unit FROM units WHERE label > 'l')",
            "EXISTS (FROM p.asset a WHERE a.device = t.device AND a.line = 'b')",
            "ts > (SELECT max(ts) FROM TABLE) - INTERVAL 60 DAY",
            f"epoch(ts) {sign} {1289100600 + rng.choice([0, 0.5, 0.000001, -0.000001])}",
            f"extract(epoch FROM ts) BETWEEN {rng.choice([-900, 1289100600])} AND 1289104200",
            f"epoch_ms(ts) {sign} 1289100600000",
            f"epoch_us(ts) {sign} 1289100600000000",
            f"year({local}) {sign} {rng.choice([1969, 2010, 2011, 10**7])}",
            f"{local}::DATE {sign} '{day}'",
            f"'{day}' {sign} {local}::DATE",
            f"date_trunc('{rng.choice(['hour', 'day'])}', {local}) {sign} '{day} 00:00'",
            f"time_bucket(INTERVAL 5 HOUR, {local}) BETWEEN '{day}' AND '{day} 09:00'",
            f"hour({local}) {sign} 3",
            f"({of_time(rng)})::VARCHAR > '2' OR unit = 1",
        ]
    )


def aggregate(rng, joined):
    column = rng.choice(["value", "big", "quality"])
    name = rng.choice(["count", "sum", "avg", "min", "max"])
    test = rng.choice(["device LIKE 'p%'", "unit = 2", "hour(ts) < 4", "value > 9", *joined])
    return rng.choice(
        [
            *["count(*)", f"{name}({column})", f"{name}({column})", "max(ts)", "min(device)"],
            f"{name}({column}) FILTER ({test})",
            f"count(*) FILTER ({test})",
            *[
                f"count_if({test})",
                f"{name}(({test})::INT)",
                f"count(DISTINCT unit) FILTER ({test})",
            ],
            f"{name}(CASE WHEN {test} THEN {column} END)",
            f"sum(CASE WHEN {test} THEN {rng.choice([column, 1])} ELSE 0 END) FILTER (unit < 9)",
            f"count(DISTINCT {rng.choice([of_keys, of_time, of_values])(rng)})",
            f"max({of_time(rng)})",
            f"count({of_keys(rng)})",
            *["sum(unit)", "median(quality)", "round(stddev(quality), 6)"],
            "sqrt(abs(max(quality) - avg(quality)))",
        ]
    )


SOURCES = [
    *[("TABLE t", [])] * 6,
    ("(FROM TABLE WHERE quality <> 0) t", []),
    ("(SELECT upper(device) AS device, unit, ts, value, big, quality FROM TABLE) t", []),
    ("TABLE t JOIN p.asset USING (device)", ["line = 'a'"]),
    ("TABLE t LEFT JOIN p.asset USING (device) JOIN units USING (unit)", ["line IS NULL"]),
    ("units RIGHT JOIN TABLE t USING (unit)", ["label = 'm'"]),
    ("units LEFT JOIN TABLE t USING (unit)", ["label = 'm'"]),
    ("(SELECT label, unit AS n FROM units) LEFT JOIN TABLE t ON n = unit AND value > 99", []),
    ("TABLE t JOIN range(3) r(h) ON unit = h AND ts > '2010-04-01' AND big > 0", ["h = 1"]),
    ("TABLE t, (SELECT max(value) AS m, min(unit) AS u FROM TABLE) b", ["unit = u", "b.m > 0"]),
    ("TABLE t ANTI JOIN p.asset USING (device)", []),
    ("TABLE t JOIN range(3) r(h) ON hour(ts) % 4 = h AND unit > h", ["h = 1"]),
    ("TABLE t, (SELECT DISTINCT line FROM p.asset)", ["line > 'a'"]),
]


def make_query(rng):
    source, joined = rng.choice(SOURCES)
    terms = [term(rng) for _ in range(rng.randrange(3))] + joined[: rng.randrange(2)]
    rows = f"FROM {source}" + (f" WHERE ({') AND ('.join(terms)})" if terms else "")
    groups = [make(rng) for make in (of_keys, of_time, of_time) if rng.random() < 0.5]
    groups += [of_values(rng) for _ in range(2) if rng.random() < 0.2]
    groups += joined[: rng.randrange(2)]
    calls = [aggregate(rng, joined) for _ in range(2)]
    kind = rng.randrange(10)
    if kind == 0:
        return f"SELECT device, ts, value {rows}"
    if kind == 1 and groups:
        return f"SELECT DISTINCT {', '.join(groups)} {rows}"
    if kind == 2:
        using = rng.choice(["count(*)", "sum(big), count(value)", "max(value) AS top"])
        by = rng.choice(["", "GROUP BY device"])
        picked = f"SELECT device, unit, value, big {rows}"
        return f"PIVOT ({picked}) ON unit {rng.choice(['IN (1, 2, 7)', ''])} USING {using} {by}"
    numbers = ", ".join(str(i + 1) for i in range(len(groups)))
    by = rng.choice([numbers, numbers, "ALL", f"ROLLUP ({numbers})"]) if groups else "()"
    if by != "ALL" and rng.random() < 0.2:
        calls.append("count(*) / sum(count(*) + 1) OVER ()")
    having = rng.choice(["", "", " HAVING count(*) > 20"])
    return f"SELECT {', '.join(groups + calls)} {rows} GROUP BY {by}{having}"


def answer(lake, query):
    table = lake.sql(query)
    # With integer division, DuckDB spells it in two ways.
    names = [name.replace("//", "/") for name in table.column_names]
    return names, table.schema.types, rows_of(table, False)


@pytest.mark.parametrize("seed", range(int(os.environ.get("VARVE_PLANNER_SEEDS", "8"))))
def test_rules_change_no_answer(lake, seed):
    rng = random.Random(seed)
    lake.sql(f"SET TimeZone = '{rng.choice(ZONES) if seed % 2 else 'UTC'}'")
    lake.sql(f"SET integer_division = {seed % 4 == 2}")
    aggregated = 0
    for _ in range(25):
        name = rng.choice([*["modern"] * 5, "mixed", "mixed", "naive", "naive", "empty"])
        query = make_query(rng)
        ours = query.replace("TABLE", f"p.{name}")
        planned = answer(lake, ours)
        aggregated += lake.sql_stats()["route"] == "aggregate"
        assert planned == answer(lake, query.replace("TABLE", f"plain_{name}")), ours
        lake.sql("".join(f"SET varve.{switch} = false;" for switch in SWITCHES))
        try:
            assert planned == answer(lake, ours), ours
        finally:
            lake.sql("".join(f"RESET varve.{switch};" for switch in SWITCHES))
    assert aggregated >= 4


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT hour(ts), avg(value) FROM p.modern GROUP BY 1", "by 3600 seconds, and DuckDB"),
        ("SELECT floor(epoch(ts) / 300), max(big) FROM p.modern GROUP BY 1", "by 300 seconds"),
        ("SELECT DISTINCT (ts AT TIME ZONE 'Asia/Tokyo')::DATE FROM p.modern", "by 900 seconds"),
        ("SELECT DISTINCT hour(ts AT TIME ZONE 'America/St_Johns') FROM p.modern", "by 60 sec"),
        ("SELECT DISTINCT epoch(ts)::BIGINT // 600 FROM p.modern", "by 600 seconds"),
        ("SELECT avg(value) FILTER (unit = 1) FROM p.modern", "by unit, and DuckDB"),
        ("SELECT device, median(big) FILTER (unit = 1) FROM p.modern GROUP BY 1", "by device\n"),
        ("SELECT count(DISTINCT device) FROM p.modern", "by device, and DuckDB"),
        (
            "SELECT sum(big) FILTER (unit = 1) FROM p.modern GROUP BY ROLLUP (device)",
            "by device, u",
        ),
        ("SELECT line, sum(big) FROM p.modern LEFT JOIN p.asset USING (device) GROUP BY 1", "by d"),
        ("SELECT label, count(*) FROM units LEFT JOIN p.modern USING (unit) GROUP BY 1", "by unit"),
        ("SELECT quality + 1, count(*) FROM p.modern GROUP BY quality", "by quality, and DuckDB"),
        ("SELECT floor(value), unit, median(big) FROM p.modern GROUP BY ALL", "by unit, floor"),
        ("PIVOT p.modern ON unit USING max(big) GROUP BY device", "by device, unit"),
        ("PIVOT p.modern ON unit IN (1, 2) USING avg(value) GROUP BY device", "by device, unit"),
        ("SELECT count(*) FROM p.modern WHERE device LIKE '%2'", "filter device IN ('pump-2')"),
        ("SELECT count(*) FROM p.modern WHERE unit IN (FROM range(2))", "filter unit IN (1)"),
        ("SELECT count(*) FROM p.modern WHERE epoch(ts) >= 86400", "ts >= 1970-01-02T00:00:00Z"),
        ("SELECT count(*) FROM p.modern WHERE year(ts) < 2011", "ts < 2011-01-01T00:00:00Z"),
        (
            "SELECT count(*) FROM p.modern WHERE timezone('Asia/Tokyo', ts)::DATE = '2011-01-01'",
            "ts >= 2010-12-31T15:00:00Z AND ts <= 2011-01-01T15:00:00Z",
        ),
    ],
)
def test_explain_says_what_the_rules_did(lake, query, words):
    lake.sql("SET TimeZone = 'UTC'")
    reads = lake.sql(f"EXPLAIN {query}")["explain_value"][-1].as_py()
    assert words in reads and "route aggregate" in reads and "planned again" not in reads


@pytest.mark.parametrize(
    "query",
    [
        "PIVOT plant.sensor ON quality USING count(*), max(value) GROUP BY metric ORDER BY metric",
        "WITH s AS (SELECT metric, ts, value FROM plant.sensor) "
        "PIVOT s ON hour(ts) USING sum(value)",
        "PIVOT (FROM plant.sensor WHERE device > '') ON device USING count(*) GROUP BY metric",
        "PIVOT (FROM plant.sensor WHERE serial < 0) ON device USING count(*) GROUP BY metric",
    ],
)
def test_pivot_finds_the_columns_that_duckdb_does(plant, query):
    plant.check(query)
    assert plant.lake.sql(query).column_names == plant.judge.sql(query).columns


def test_groups_as_many_as_rows_are_left_to_duckdb(tmp_path):
    lake = varve.Lake(str(tmp_path))
    lake.sql(
        "CREATE TABLE a.t WITH (time_column = ts, series_key = k) AS "
        "SELECT i % 10 AS k, to_timestamp(1.7e9 + i // 10) AS ts FROM range(120000) r(i)"
    )
    for part, words in [("second", "about as many groups as rows"), ("minute", "by k and 60")]:
        query = f"EXPLAIN SELECT k, {part}(ts), count(*) FROM a.t GROUP BY ALL"
        assert words in lake.sql(query)["explain_value"][-1].as_py()


@pytest.mark.parametrize(("length", "words"), [(2, "they are short"), (20, "pruned by")])
def test_many_series_are_chosen_only_if_long(tmp_path, length, words):
    lake = varve.Lake(str(tmp_path))
    lake.sql(
        "CREATE TABLE a.t WITH (time_column = ts, series_key = (k, m)) AS SELECT k, m, "
        f"to_timestamp(i) AS ts FROM range(3000) a(k), range(4) b(m), range({length}) c(i)"
    )
    query = "SELECT count(*) FROM a.t WHERE bit_count(k) = 1"
    assert lake.sql(query)[0][0].as_py() == 12 * 4 * length
    reads = lake.sql(f"EXPLAIN {query}")["explain_value"][-1].as_py()
    assert words in reads and "route aggregate" in reads


def test_series_are_chosen_anew_each_time(tmp_path):
    lake = varve.Lake(str(tmp_path))
    lake.sql(
        "CREATE TABLE a.t WITH (time_column = ts, series_key = k) AS "
        "SELECT 'k' || i % 10 AS k, to_timestamp(i) AS ts FROM range(5000) r(i)"
    )
    query = "SELECT count(*) FROM a.t WHERE k LIKE '%3'"
    assert [lake.sql(query)[0][0].as_py() for _ in range(3)] == [500] * 3
    lake.sql("INSERT INTO a.t VALUES ('new3', to_timestamp(1))")
    assert lake.sql(query)[0][0].as_py() == 501


def test_rules_hold_in_views_statements_the_past_and_rollups(tmp_path):
    lake = varve.Lake(str(tmp_path / "lake"))
    lake.sql(
        "CREATE TABLE a.t WITH (time_column = ts, series_key = k) AS SELECT 'k' || i % 10 AS k, "
        "to_timestamp(1704067200 + i // 10 * 6) AS ts, 1 AS v FROM range(12000) r(i);"
        "CREATE VIEW a.threes AS SELECT hour(ts) AS h, v FROM a.t WHERE k LIKE '%3'"
    )
    version = lake.table("a.t").history()[-1]["snapshot_id"]
    query = "SELECT h, sum(v)::INT AS total FROM a.threes GROUP BY h ORDER BY h"

    def totals(text):
        return lake.sql(text)["total"].to_pylist(), lake.sql_stats()["route"]

    lake.sql(f"PREPARE q AS {query}")
    assert totals("EXECUTE q") == ([600, 600], "aggregate")
    for statement, written in [
        (f"CREATE TABLE a.out WITH (time_column = none) AS {query}", "a.out"),
        (f"COPY ({query}) TO '{tmp_path}/out.parquet'", f"'{tmp_path}/out.parquet'"),
    ]:
        lake.sql(statement)
        assert lake.sql_stats()["route"] == "aggregate"
        assert totals(f"FROM {written}")[0] == [600, 600]

    lake.sql("DELETE FROM a.t WHERE k = 'k3'; INSERT INTO a.t VALUES ('n3', '2024-01-01', 5)")
    assert totals("EXECUTE q") == ([5], "aggregate")
    past = f"SELECT sum(v) AS total FROM a.t AT (VERSION => {version}) WHERE k LIKE '%3'"
    assert totals(past) == ([1200], "aggregate")

    lake.sql(
        "CREATE MATERIALIZED ROLLUP a.hours AS "
        "SELECT k, time_bucket(INTERVAL 1 HOUR, ts) AS ts, sum(v) FROM a.t GROUP BY ALL"
    )
    assert totals(query) == ([5], "rollup")


@pytest.mark.parametrize(
    "script",
    [
        "SET TimeZone = 'America/New_York'; "
        "SELECT count(*) FROM {t} WHERE date_trunc('hour', ts) = '2024-03-09T05:00:00Z'",
        "SET TimeZone = 'Asia/Tokyo'; "
        "SELECT count(*) FROM {t} WHERE date_trunc('hour', ts) < '2024-03-09 00:00:00-05'",
        "CREATE TEMP TABLE anycase (k TEXT COLLATE nocase); INSERT INTO anycase VALUES ('K1'); "
        "SELECT count(*) FROM {t} WHERE k = (SELECT k FROM anycase)",
        "SELECT (SELECT count(g.n + 1) FROM {t} WHERE n = 1) FROM range(3) g(n)",
        "SELECT (SELECT count(*) FILTER (m > 0) FROM {t} WHERE n = 1) FROM range(3) g(m)",
    ],
)
def test_a_value_keeps_its_offset_its_collation_and_its_query(tmp_path, script):
    def run(table):
        lake = varve.Lake(tmp_path / table)
        rows = """SELECT 'k' || n % 3 AS k, n,
                  TIMESTAMPTZ '2024-03-08 00:00Z' + to_minutes(n) AS ts FROM range(4000) r(n)"""
        lake.sql(f"CREATE TABLE t WITH (time_column = 'ts', series_key = 'k') AS {rows}")
        lake.sql(f"CREATE TEMP TABLE plain AS {rows}")
        return lake.sql(script.format(t=table)).column(0).to_pylist()

    assert run("t") == run("plain") != [0]
