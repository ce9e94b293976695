"""Generated aggregates take their route, and give what plain DuckDB gives for the same rows."""

import math
import random
from datetime import timedelta

import pyarrow as pa
import pytest
from support.sql_rows import DEVICES, METRICS, SENSOR, START, Plant

AGGREGATES = ["count(*)", "count(value)", "sum(value)", "sum(quality)", "avg(value)"]
AGGREGATES += ["avg(serial)", "min(value)", "max(value)", "max(ts)"]
BY_TIME = ["arg_min(value, ts)", "argmax(value, ts)", "max_by(quality, ts)"]
BY_TIME += ["first(value ORDER BY ts)", "last(value ORDER BY ts)", "first(value ORDER BY ts DESC)"]
BY_TIME += ["arg_min_null(value, ts)", "arg_max_null(quality, ts)"]
BUCKETS = [
    "time_bucket(INTERVAL 7 HOURS, ts)",
    "time_bucket('2 days', ts)",
    "time_bucket(INTERVAL 8 HOURS, ts, TIMESTAMPTZ '2024-01-01 06:00:00')",
    "time_bucket(INTERVAL 3 DAYS, ts, '1950-05-05 01:00:00'::TIMESTAMPTZ)",
    "date_trunc('hours', ts)",
    "datetrunc('MONTH', ts)",
    "ts::DATE",
]
FILTERS = ["true", "metric = 'flow'", "device <> 'fan'", "value > 0", "ts < '1970-01-02 03:00'"]
FILTERS += ["(quality & 3) = 2", "(quality & 194) <> 0", "(serial & 5) = 4"]


@pytest.fixture(scope="module", params=[(7, False), (8, True)], ids=["as written", "compacted"])
def noisy(request, tmp_path_factory):
    """Late, resent, null, NaN and pre-1970 rows, and places that name a device twice or never."""
    seed, compacted = request.param
    rng = random.Random(seed)
    plant = Plant(tmp_path_factory.mktemp("noisy"), seed)
    table = plant.create(
        "noisy", SENSOR, time_column="ts", series_key=["device", "metric"], dedup="last"
    )
    series = [(device, metric) for device in DEVICES for metric in METRICS]
    kept = {}
    for _ in range(3):
        rows = []
        for _ in range(1200):
            number = rng.randrange(len(series))
            ts = START + timedelta(minutes=31 * rng.randrange(300), seconds=number)
            value = rng.choice([None, 0.0, rng.randrange(-400, 400) / 4])
            value = math.nan if number % 5 == 0 and rng.random() < 0.03 else value
            row = (*series[number], ts, value, rng.choice([None, 0, 2, 192]), rng.randrange(99))
            kept[row[:3]] = dict(zip(SENSOR.names, row, strict=True))
            rows.append(kept[row[:3]])
        table.append(pa.Table.from_pylist(rows, SENSOR), maintain=False)
    plant.tell_judge("noisy", pa.Table.from_pylist(list(kept.values()), SENSOR))
    if compacted:
        table.maintain()

    names = ["pump-1", "pump-1", "pump-2", "fan", "", "nobody", None]
    places = pa.table({"device": names, "line": [*"abaabb", "a"], "weight": range(7)})
    plant.create("place", places.schema, time_column="none").append(places)
    plant.tell_judge("place", places)
    return plant


def test_generated_aggregates(noisy):
    rng = random.Random(1)
    for number in range(70):
        groups = [*rng.sample(["device", "metric"], rng.randrange(3)), BUCKETS[number % 7]]
        groups = groups[: -1 if number % 5 == 0 else None]
        items = [*groups, rng.choice(AGGREGATES[:6]), *rng.sample(AGGREGATES + BY_TIME, 4)]
        query = f"SELECT {', '.join(items)} FROM plant.noisy WHERE {rng.choice(FILTERS)}"
        assert noisy.check(f"{query} GROUP BY ALL") == "aggregate", query


def test_generated_joins_aggregate_first(noisy):
    rng = random.Random(2)
    joins = [
        "plant.noisy JOIN plant.place USING (device) WHERE",
        "plant.place p JOIN plant.noisy ON p.device = noisy.device WHERE",
        "plant.noisy n, plant.place WHERE n.device = place.device AND",
    ]
    terms = ["line = 'a'", "weight > 1", "(line = 'b' OR metric = 'flow')", "true"]
    filters = [term for term in FILTERS if "device" not in term]
    for number in range(45):
        groups = rng.sample(["line", "metric", "weight % 2", rng.choice(BUCKETS)], number % 4)
        items = ", ".join([*groups, *rng.sample(AGGREGATES, 3)])
        where = f"{rng.choice(terms)} AND {rng.choice(filters)}"
        query = f"SELECT {items} FROM {joins[number % 3]} {where} GROUP BY ALL"
        assert noisy.check(query) == "aggregate", query


JOINED = "FROM plant.noisy n JOIN plant.place p USING (device)"


def test_join_keeps_names_types_and_order(noisy):
    query = (
        "SELECT date_trunc('day', ts) AS day, count(*), avg(value), sum(quality), "
        f"max(n.value) AS value {JOINED} WHERE line = 'a' "
        "GROUP BY day HAVING count(*) > 5 ORDER BY value DESC, day"
    )
    assert noisy.check(query, ordered=True) == "aggregate"
    routed = noisy.lake.sql(query).schema
    assert (
        routed == noisy.lake.sql(query.replace("line = 'a'", "line = 'a' AND random() < 2")).schema
    )
    assert noisy.lake.sql_stats()["route"] == "scan"
    assert noisy.check(f"SELECT count(*), avg(value) {JOINED} WHERE line = 'none'") == "aggregate"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*), max(value) FROM plant.place LEFT JOIN plant.noisy USING (device)",
        f"SELECT quality, count(*) {JOINED} GROUP BY 1",
        f"SELECT count(DISTINCT device), max(value) {JOINED}",
        f"SELECT ts::DATE, date_trunc('hour', ts), count(*) {JOINED} GROUP BY ALL",
        "SELECT time_bucket('1 day', ts, INTERVAL 6 HOURS), count(*) FROM plant.noisy GROUP BY 1",
    ],
)
def test_groups_of_the_scan_are_combined(noisy, query):
    assert noisy.check(query) == "aggregate"


def test_explain_shows_the_route_below_a_join(noisy):
    reads = noisy.explain(f"SELECT line, avg(value) {JOINED} GROUP BY line")[1]
    assert "plant.noisy: route aggregate" in reads


def test_join_reads_only_the_keys_that_survive(noisy):
    def decoded(condition):
        assert noisy.check(f"SELECT avg(value) {JOINED} WHERE {condition}") == "aggregate"
        return noisy.lake.sql_stats()["rows_decoded"]

    assert decoded("weight = 3") < decoded("weight >= 0") / 2


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT sum(weight), count(*) {JOINED}",
        f"SELECT sum(value * weight) {JOINED}",
        f"SELECT value, count(*) {JOINED} GROUP BY 1",
        f"SELECT count(*) {JOINED} WHERE value > weight",
        f"SELECT arg_max(serial, ts), count(*) {JOINED}",
        f"SELECT device, count(*) OVER () {JOINED}",
        f"SELECT device, line {JOINED}",
        "SELECT count(*), max(value) FROM plant.place FULL JOIN plant.noisy USING (device)",
        "SELECT time_bucket('1 month', ts, TIMESTAMPTZ '2000-01-15'), sum(serial) "
        "FROM plant.noisy GROUP BY 1",
    ],
)
def test_lookalike_is_not_aggregated_in_the_scan(noisy, query):
    assert noisy.check(query) == "scan"
