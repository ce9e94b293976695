"""Each rewrite gives the answer of the query as written, and is taken only where it should be."""

import random

import pytest
from support.sql_rows import Plant, rows_of
from support.sql_shapes import (
    AGGREGATE,
    LAST_VALUES,
    LOOKALIKES,
    NEWEST_FIRST,
    OTHER_FILTERS,
    PLAIN_FILTERS,
    SHAPES,
    S,
)

SWITCHES = ["last_values_routing", "newest_first", "sorted_reads", "aggregate_routing"]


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


@pytest.mark.parametrize("query", LOOKALIKES)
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
    plant.lake.sql(f"ATTACH ':memory:' AS plant; CREATE VIEW {S} AS SELECT 1")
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
