"""Queries over lake tables give what plain DuckDB gives over the same rows."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow.compute as pc
import pytest

CONSTANTS = {
    "k": ["0", "2", "3::BIGINT", "2::DOUBLE"],
    "ts": [
        "'2024-03-01'",
        "TIMESTAMP '2024-03-02 05:00:00'",
        "DATE '2024-03-05'",
        "TIMESTAMPTZ '2024-03-02 05:00:00+02'",
    ],
    "ts::DATE": ["DATE '2024-02-29'", "'2024-03-03'"],
    "flag": ["true", "false"],
    "small": ["2.5", "0.1::FLOAT", "0::DOUBLE", "'nan'::FLOAT", "'inf'::FLOAT"],
    "real": ["0.1", "0", "-0.0::DOUBLE", "'nan'::DOUBLE", "'-inf'::DOUBLE"],
    "big": ["7", "-1", "9007199254740993"],
    "price": ["1.28", "-2.56", "0.00"],
    "day": ["'1969-12-31'", "DATE '2000-01-01'"],
    "clock": ["TIME '12:30:00.000005'", "'00:00:00'"],
    "text": ["''", "'ab'", "'it''s'", "'é'", "'longer than twelve bytes'"],
    "bytes": ["''::BLOB", r"'\x00'::BLOB", r"'\xFF'::BLOB"],
    "id": ["'00000000-0000-0000-0000-000000000001'", "'80000000-0000-0000-0000-000000000005'"],
}

# The scan cannot apply these exactly, or not in every form.
AWKWARD = [
    "k > 1.5",
    "k < 5000000000",
    "k IN (1, NULL)",
    "k NOT IN (1, NULL)",
    "k = 1.5::DOUBLE",
    "small > 0.1::DOUBLE",
    "big = 9007199254740992::DOUBLE",
    "price > 1.275",
    "clock < TIME '24:00:00'",
    "ts < 'infinity'",
    "ts::DATE < 'infinity'",
    "text COLLATE nocase = 'a'",
    "text LIKE 'é%'",
    "text LIKE '%b'",
    "text IS DISTINCT FROM 'a'",
    "k < big",
    "point.x = 1",
    "tags IS NULL",
    "len(tags) > 0",
]


def random_filter(rng, depth, extras=()):
    if depth and rng.random() < 0.6:
        left, right = (random_filter(rng, depth - 1, extras) for _ in range(2))
        return rng.choice(["({} AND {})", "({} OR {})", "NOT ({} AND {})"]).format(left, right)
    if extras and rng.random() < 0.4:
        return rng.choice(extras)
    column = rng.choice(list(CONSTANTS))
    first, second = (rng.choice(CONSTANTS[column]) for _ in range(2))
    sign = rng.choice(["=", "<>", "<", "<=", ">", ">="])
    above, below = rng.choice([">", ">="]), rng.choice(["<", "<="])
    return rng.choice(
        [
            f"{column} {sign} {first}",
            f"{first} {sign} {column}",
            f"({column} {above} {first} AND {column} {below} {second})",
            f"{column} {rng.choice(['', 'NOT'])} IN ({first}, {second})",
            f"{column} IS {rng.choice(['', 'NOT'])} NULL",
        ]
    )


def test_every_type_reads_back(plant):
    plant.check("FROM plant.kinds")
    plant.check("SELECT column_name, column_type FROM (DESCRIBE FROM plant.kinds)", ordered=True)


@pytest.mark.parametrize("seed", range(3))
def test_random_filters(plant, seed):
    rng = random.Random(seed)
    for _ in range(80):
        plant.check(f"SELECT k, ts FROM plant.kinds WHERE {random_filter(rng, 2, AWKWARD)}")


@pytest.mark.parametrize("condition", AWKWARD)
def test_awkward_filters(plant, condition):
    plant.check(f"SELECT ts FROM plant.kinds WHERE {condition}")


@pytest.mark.parametrize(
    "condition",
    [
        *(f"{column} >= {constants[0]}" for column, constants in CONSTANTS.items()),
        "ts >= '2024-03-01' AND ts < '2024-03-02'",
        "ts > '2024-03-01' AND ts <= '2024-03-02'",
        "ts BETWEEN '2024-03-01' AND '2024-03-02'",
        "ts NOT BETWEEN '2024-03-01' AND '2024-03-02'",
        "ts > now() - INTERVAL 500 YEARS",
        "ts::DATE = '2024-03-01'",
        "flag",
        "NOT flag",
        "text IS NULL OR (k = 1 AND real < 1)",
        "text LIKE 'a%'",
        "text NOT IN ('a', 'b')",
        f"big IN ({', '.join(str(7 * n) for n in range(2000))})",
    ],
    ids=lambda condition: condition[:40],
)
def test_filter_is_left_to_the_scan(plant, condition):
    query = f"SELECT ts FROM plant.kinds WHERE {condition}"
    plant.check(query)
    plan, reads = plant.explain(query)
    assert "Filter" not in plan and "Join" not in plan
    assert "; filter " in reads


@pytest.mark.parametrize(
    ("condition", "parameters"),
    [
        ("text = ?", ["ab"]),
        ("ts >= ? AND ts < ?", ["2024-03-01", datetime(2024, 3, 2)]),
        ("ts < $2 AND k = $1", [1, datetime(2024, 3, 2, tzinfo=UTC)]),
        ("ts > $end - $span", {"span": timedelta(hours=30), "end": datetime(2024, 3, 9)}),
        ("text IN ?", [["a", "b", "nothing"]]),
        ("day = ? OR price = ?", [date(2024, 2, 29), Decimal("1.28")]),
        ("bytes = ? AND flag = ? AND real < ?", [b"\xff", True, 1.5]),
    ],
)
def test_parameters_reach_the_scan(plant, condition, parameters):
    query = f"SELECT ts FROM plant.kinds WHERE {condition}"
    plant.check(query, parameters)
    plan, reads = plant.explain(query, parameters)
    assert "Filter" not in plan
    assert "; filter " in reads


@pytest.mark.parametrize(("length", "is_pushed"), [(3000, True), (10001, False)])
def test_long_list_parameter(plant, length, is_pushed):
    query, parameters = "SELECT ts FROM plant.kinds WHERE big IN ?", [list(range(length))]
    plant.check(query, parameters)
    assert ("filter big IN" in plant.explain(query, parameters)[1]) == is_pushed


@pytest.mark.parametrize("condition", ["k > ?", "ts = ?", "text = ?", "k = coalesce(?, 1)"])
def test_null_parameter(plant, condition):
    plant.check(f"SELECT ts FROM plant.kinds WHERE {condition}", [None])


FAN = "plant.sensor WHERE device = 'fan'"


@pytest.mark.parametrize(
    "query",
    [
        "FROM plant.sensor",
        "SELECT serial, serial + 1 FROM PLANT.Sensor s WHERE s.quality = 1",
        "SELECT line, count(*), max(value) FROM plant.sensor JOIN plant.asset USING (device) "
        "GROUP BY ALL",
        "SELECT a.serial, b.serial FROM plant.sensor a ASOF JOIN plant.sensor b "
        "ON a.device = b.device AND a.ts > b.ts WHERE a.metric = 'temp' AND b.metric = 'flow'",
        "SELECT serial, value - lag(value) OVER (PARTITION BY device, metric ORDER BY ts) "
        "FROM plant.sensor",
        "SELECT device, (SELECT count(*) FROM plant.sensor s WHERE s.device = a.device) "
        "FROM plant.asset a",
        "SELECT device, quality, count(*) FROM plant.sensor GROUP BY ROLLUP (device, quality)",
        f"PIVOT (SELECT metric, quality FROM {FAN}) ON metric USING count(*)",
        "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r, plant.asset "
        "WHERE device = 'fan' AND n < 5) FROM r",
        "WITH sensor AS (SELECT 1 AS one) SELECT count(*), max(one) FROM plant.sensor, sensor",
        # The optimiser merges, or copies, the scans of these.
        f"SELECT median(value) FROM {FAN} UNION ALL "
        "SELECT median(value) FROM plant.sensor WHERE device = 'pump-1'",
        f"SELECT serial, avg(value) OVER (PARTITION BY metric) FROM {FAN}",
        f"WITH f AS NOT MATERIALIZED (FROM {FAN}) SELECT serial FROM f WHERE quality = 1 "
        "UNION ALL SELECT serial FROM f WHERE quality = 2",
        f"WITH f AS (FROM {FAN}) SELECT a.serial, b.serial FROM f a JOIN f b USING (quality) "
        "ORDER BY ALL LIMIT 7",
    ],
)
def test_same_as_duckdb(plant, query):
    for _ in range(3):  # Planned, prepared, reused.
        plant.check(query)


def test_latest_is_filtered_afterwards(plant):
    latest = (
        "FROM plant.sensor QUALIFY rank() OVER (PARTITION BY device, metric ORDER BY ts DESC) = 1"
    )
    query = "SELECT median(serial) FROM {0} WHERE quality > 0 UNION ALL " + " UNION ALL ".join(
        f"SELECT median(serial) FROM {{0}} WHERE device = '{device}'" for device in ("fan", "é")
    )
    answer = plant.lake.sql(query.format("latest('plant.sensor')"))
    assert plant.lake.sql_stats()["route"] == "last-values"
    expected = plant.judge.execute(query.format(f"({latest})")).fetchall()
    assert answer[0].to_pylist() == [row[0] for row in expected]


def test_long_runs_of_one_key_in_parallel(lake):
    lake.sql(
        "CREATE TABLE a.b WITH (time_column = 'ts', series_key = 'k') AS "
        "SELECT nullif('series number ' || i % 5, 'series number 4') AS k, "
        "to_timestamp(i) AS ts, i FROM range(300000) r(i)"
    )
    lake.sql("SET varve.aggregate_routing = false")
    answer = lake.sql("SELECT k, count(*), sum(i + 0) FROM a.b GROUP BY k ORDER BY k")
    assert lake.sql_stats()["route"] == "scan"
    assert answer[0].to_pylist() == [f"series number {n}" for n in range(4)] + [None]
    assert answer[1].to_pylist() == [60000] * 5
    assert answer[2].to_pylist() == [sum(range(n, 300000, 5)) for n in range(5)]
    assert pc.sum(lake.stream("FROM a.b").read_all()["i"]).as_py() == sum(range(300000))
