"""Each rewrite gives the answer of the query as written, and is taken only where it should be."""

import random

import pytest
from support.sql_rows import Plant, rows_of

SWITCHES = ["last_values_routing", "newest_first", "aggregate_routing"]

S = "plant.sensor"
NUMBER = "row_number() OVER (PARTITION BY device, metric ORDER BY ts DESC)"

LAST_VALUES = [
    f"FROM {S} WHERE {{}} QUALIFY {NUMBER} = 1",
    f"SELECT serial, {NUMBER} AS n FROM {S} WHERE {{}} QUALIFY n <= 1 AND value > 0",
    f"SELECT s.serial FROM {S} s WHERE {{}} "
    "QUALIFY 1 = row_number() OVER (PARTITION BY s.metric ORDER BY s.ts DESC)",
    f"FROM (SELECT *, {NUMBER} AS n FROM {S} WHERE {{}}) q WHERE q.n = 1 AND quality > 0",
    f"WITH r AS (SELECT serial, {NUMBER} AS n FROM {S} WHERE {{}}) "
    "SELECT serial FROM r WHERE n < 2",
    f"SELECT DISTINCT ON (device, metric) * FROM {S} WHERE {{}} ORDER BY device, metric, ts DESC",
    f"SELECT DISTINCT ON (1) device, ts AS t, value FROM {S} WHERE {{}} ORDER BY t DESC",
    f"SELECT device, metric, arg_max(serial, ts), max(ts) FROM {S} WHERE {{}} GROUP BY ALL",
    f"SELECT metric, round(arg_max_null(value, ts)) FROM {S} WHERE {{}} GROUP BY 1",
    f"SELECT device, last(value ORDER BY ts), first(quality ORDER BY ts DESC) FROM {S} "
    "WHERE {} GROUP BY device",
    f"SELECT value, ts FROM {S} WHERE {{}} ORDER BY ts DESC LIMIT 1",
    f"SELECT (SELECT serial FROM {S} WHERE {{}} ORDER BY ts DESC LIMIT 1)",
]

NEWEST_FIRST = [
    f"FROM {S} WHERE {{}} ORDER BY ts DESC LIMIT 20",
    f"SELECT ts, serial FROM {S} WHERE {{}} ORDER BY 1 DESC, value LIMIT 5 OFFSET 900",
    f"FROM (FROM {S} WHERE {{}} ORDER BY ts DESC LIMIT 30) WHERE device = 'fan'",
]

ALL_SIX = "count(*), count(value), sum(value), avg(value), min(value), max(serial)"
AGGREGATE = [
    f"SELECT {ALL_SIX} FROM {S} WHERE {{}}",
    f"SELECT device, {ALL_SIX} FROM {S} WHERE {{}} GROUP BY ALL ORDER BY ALL",
    f"SELECT metric, sum(quality), avg(serial), min(ts) FROM {S} WHERE {{}} GROUP BY 1",
    f"SELECT device, metric FROM {S} WHERE {{}} GROUP BY metric, device",
    f"SELECT DISTINCT device FROM {S} WHERE {{}} ORDER BY ALL",
    *(
        f"SELECT time_bucket(INTERVAL {width}, ts), metric, avg(value) FROM {S} "
        "WHERE {} GROUP BY ALL"
        for width in ["7 HOURS", "'2 days'", "'1 week'", "'1 month'", "'25 hours'"]
    ),
    *(
        f"SELECT date_trunc('{unit}', ts) AS ts, count(*) FROM {S} "
        "WHERE {} GROUP BY 1 ORDER BY ts"
        for unit in ["hour", "day", "week", "quarter", "year"]
    ),
    f"SELECT time_bucket(INTERVAL 1 DAY, ts) AS day, device, metric, arg_min(value, ts), "
    f"arg_max(value, ts) FROM {S} WHERE {{}} GROUP BY day, device, metric",
    f"SELECT upper(metric), round(max(value) - min(value), 1) AS value, count(*) AS n FROM {S} "
    "WHERE {} GROUP BY metric, device HAVING n > 3 AND min(quality) = 0 ORDER BY sum(serial)",
    f"SELECT count(*) FROM {S} WHERE {{}} HAVING count(*) > 400",
    f"SELECT time_bucket(INTERVAL 1 HOUR, ts) AS b, avg(value) FROM {S} WHERE {{}} "
    "GROUP BY 1 ORDER BY b DESC LIMIT 5",
    f"SELECT time_bucket(INTERVAL 1 HOUR, ts) AS b, count(*) AS n FROM {S} WHERE {{}} "
    "GROUP BY 1 HAVING n > 30 ORDER BY b DESC LIMIT 5",
    f"SELECT time_bucket(INTERVAL 1 DAY, ts) AS b, lag(sum(value)) OVER (ORDER BY b) FROM {S} "
    "WHERE {} GROUP BY 1 ORDER BY b DESC LIMIT 3",
    f"FROM (SELECT device, count(*) AS n FROM {S} WHERE {{}} GROUP BY 1) "
    "JOIN plant.asset USING (device) WHERE n > 5 AND device <> 'fan'",
]

SHAPES = [
    *(("last-values", query) for query in LAST_VALUES),
    *(("newest-first", query) for query in NEWEST_FIRST),
    *(("aggregate", query) for query in AGGREGATE),
]

# The scan applies all of these.
PLAIN_FILTERS = [
    "serial > 0",
    "device IN ('fan', 'pump-1', '')",
    "device IS NULL OR metric = 'flow'",
    "device LIKE 'pump%'",
    "ts >= '1969-12-31 03:00' AND ts < '1970-01-03'",
    "ts < now() - INTERVAL 1 DAY",
    "ts::DATE = '1969-12-31'",
    "value > 50",
    "quality <> 1",
]

# With these, a route must notice that DuckDB keeps part of the filter, or leaves no scan at all.
OTHER_FILTERS = [
    "abs(value) < 20",
    "quality < value",
    "upper(device) = 'FAN'",
    "hash(serial) = hash(serial + 0) AND serial % 7 = 0",
    "serial IN (SELECT i * 5 FROM range(900) r(i))",
    "device IN (SELECT device FROM plant.asset WHERE line = 'a')",
    "device = 'nobody'",
    "1 = 0",
]


def check_on_and_off(plant, query):
    route = plant.check(query)
    plant.lake.sql(query)  # The third run reuses DuckDB's plan.
    routed = plant.lake.sql(query)
    plant.lake.sql("".join(f"SET varve.{name} = false;" for name in SWITCHES))
    try:
        written = plant.lake.sql(query)
        assert plant.lake.sql_stats()["route"] == "scan"
    finally:
        plant.lake.sql("".join(f"RESET varve.{name};" for name in SWITCHES))
    ordered = " ORDER BY ALL" in query or query.endswith(("LIMIT 20", "LIMIT 5"))
    assert routed.schema == written.schema
    assert rows_of(routed, ordered) == rows_of(written, ordered)
    return route


@pytest.fixture(scope="module")
def other_plant(tmp_path_factory):
    return Plant(tmp_path_factory.mktemp("other"), seed=2)


@pytest.mark.parametrize("number", range(len(SHAPES)))
def test_route_is_taken_and_changes_nothing(plant, other_plant, number):
    route, query = SHAPES[number]
    rng = random.Random(number)
    for chosen, count in [(plant, 1), (other_plant, 2)]:
        condition = " AND ".join(f"({part})" for part in rng.sample(PLAIN_FILTERS, count))
        assert check_on_and_off(chosen, query.format(condition)) == route
    for condition in rng.sample(OTHER_FILTERS, 3):
        plant.check(query.format(condition))


@pytest.mark.parametrize("condition", OTHER_FILTERS)
def test_filter_that_the_scan_cannot_apply(plant, condition):
    for query in (LAST_VALUES[0], NEWEST_FIRST[0], *AGGREGATE[:2]):
        plant.check(query.format(condition))


@pytest.mark.parametrize(
    "query",
    [
        f"FROM {S} QUALIFY {NUMBER} = 2",
        f"FROM {S} QUALIFY {NUMBER} = 1 OR value > 99",
        f"SELECT serial, count(*) OVER () FROM {S} QUALIFY {NUMBER} = 1",
        f"FROM {S} QUALIFY row_number() OVER (PARTITION BY quality ORDER BY ts DESC) = 1",
        f"FROM {S} QUALIFY row_number() OVER (PARTITION BY device ORDER BY ts) = 1",
        f"FROM {S} QUALIFY row_number() OVER (ORDER BY quality, ts DESC) = 1",
        f"SELECT count(*) FROM (SELECT {NUMBER} AS n FROM {S} ORDER BY ts LIMIT 50) WHERE n = 1",
        f"WITH r AS (SELECT serial, {NUMBER} AS n FROM {S}) "
        "SELECT serial, (SELECT max(n) FROM r) FROM r WHERE n = 1",
        f"WITH sensor AS (FROM {S} WHERE quality = 1) FROM sensor ORDER BY ts DESC LIMIT 1",
        f"SELECT DISTINCT ON (quality) serial FROM {S} ORDER BY quality, ts DESC",
        f"SELECT -serial AS ts FROM {S} ORDER BY ts DESC LIMIT 1",
        f"SELECT * REPLACE (-serial AS ts) FROM {S} ORDER BY ts DESC LIMIT 3",
        f"SELECT unnest(if(quality = 192, [serial], [])) FROM {S} ORDER BY ts DESC LIMIT 9",
        f"SELECT ts FROM {S} ORDER BY ts DESC LIMIT 10%",
        f"SELECT serial FROM {S} AS s(a, b, serial, c, d, ts) ORDER BY ts DESC LIMIT 1",
        f"SELECT device, arg_max(serial, ts), median(value) FROM {S} GROUP BY 1",
        f"SELECT DISTINCT device, quality FROM {S}",
        f"SELECT device, count(DISTINCT quality) FROM {S} GROUP BY 1",
        f"SELECT device, count(*) FILTER (value > 0) FROM {S} GROUP BY 1",
        f"SELECT device, quality, count(*) FROM {S} GROUP BY ALL",
        f"SELECT upper(device), count(*) FROM {S} GROUP BY ALL",
        f"SELECT device, count(*) FROM {S} GROUP BY GROUPING SETS ((device), ())",
        f"SELECT time_bucket(INTERVAL 5 MINUTE, ts, 'Asia/Kolkata'), count(*) FROM {S} GROUP BY 1",
    ],
)
def test_lookalike_runs_as_written(plant, query):
    assert plant.check(query) == "scan"


def test_volatile_filter_is_not_moved(plant):
    plant.lake.sql(LAST_VALUES[0].format("random() < 0.5"))
    assert plant.lake.sql_stats()["route"] == "scan"


def test_arg_max_is_latest_only_while_no_latest_value_is_null(plant):
    query = f"SELECT device, metric, arg_max(value, ts) FROM {S} WHERE {{}} GROUP BY ALL"
    assert plant.check(query.format("value IS NOT NULL")) == "last-values"
    assert plant.check(query.format("true")) != "last-values"


def test_parameters(plant):
    newest = f"FROM {S} WHERE device = ? ORDER BY ts DESC LIMIT ?"
    buckets = f"SELECT time_bucket(?::INTERVAL, ts), count(*) FROM {S} WHERE ts > ? GROUP BY 1"
    assert plant.check(newest, ["fan", 4]) == "newest-first"
    assert plant.check(newest, ["é", 9]) == "newest-first"
    plant.check(newest, ["fan", 0])
    assert plant.check(buckets, ["5 hours", "1970-01-01"]) == "aggregate"
    assert plant.check(buckets, ["1 year", "1969-01-01"]) == "aggregate"


@pytest.mark.parametrize(
    ("setting", "query"),
    [
        (
            "TimeZone = 'Asia/Kolkata'",
            f"SELECT date_trunc('day', ts), count(*) FROM {S} GROUP BY 1",
        ),
        ("TimeZone = 'Asia/Kolkata'", f"SELECT count(*) FROM {S} WHERE ts::DATE = '1970-01-01'"),
        ("default_order = 'DESC'", f"SELECT device, last(serial ORDER BY ts) FROM {S} GROUP BY 1"),
        ("default_collation = 'nocase'", f"SELECT count(*) FROM {S} GROUP BY device"),
    ],
)
def test_settings_that_change_the_meaning(other_plant, setting, query):
    other_plant.check(query)
    other_plant.set(f"SET {setting}")
    try:
        other_plant.check(query)
    finally:
        other_plant.set("SET TimeZone = 'UTC'; RESET default_order; RESET default_collation")


def test_own_objects_hide_tables_and_functions(tmp_path):
    plant = Plant(tmp_path, seed=3)
    plant.set("CREATE MACRO share(x) AS x / sum(x) OVER ()")
    assert plant.check(f"SELECT share(serial) FROM {S} ORDER BY ts DESC LIMIT 2") == "scan"
    assert plant.check(f"SELECT count(*) FROM {S}") == "aggregate"
    plant.lake.sql(f"CREATE SCHEMA plant; CREATE VIEW {S} AS SELECT 1")
    assert plant.lake.sql(f"SELECT count(*) FROM {S}")[0].to_pylist() == [1]


def test_rewrites_reach_inside_other_statements(other_plant, tmp_path):
    lake, query = other_plant.lake, LAST_VALUES[0].format("true")
    assert "route last-values" in other_plant.explain(query)[1]
    for statement in [
        f"COPY ({query}) TO '{tmp_path}/latest.parquet'",
        f"CREATE TABLE plant.last WITH (time_column = 'none') AS {query}",
        f"INSERT INTO plant.last {query}",
    ]:
        lake.sql(statement)
        assert lake.sql_stats()["route"] == "last-values"
        assert lake.sql_stats()["rows_changed"] == 16
