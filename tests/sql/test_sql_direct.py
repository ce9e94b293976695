"""A result that comes straight from the scan is the one that DuckDB would have made of it."""

import random

import pyarrow as pa
import pytest
import varve

S = "plant.sensor"
COLUMNS = ["device", "metric", "ts", "value", "quality", "serial"]
FILTERS = [
    "",
    "WHERE serial % 1 = 0",
    "WHERE device IN ('fan', 'pump-1', '')",
    "WHERE device IS NULL OR metric = 'flow'",
    "WHERE value > 0 AND NOT (quality = 1)",
    "WHERE ts < now() - INTERVAL 1 DAY",
    "WHERE serial < 0",
]
DIRECT = [
    f"FROM {S}",
    f"SELECT * FROM {S} WHERE value > 0",
    f"SELECT s.VALUE AS \"a b\", s.device FROM {S} s WHERE metric = 'flow'",
    f"SELECT value AS serial, serial AS value FROM {S}",
    f"SELECT b AS c, a FROM (SELECT ts AS a, value AS b, device FROM {S}) AS q",
    f"SELECT value, device FROM latest('{S}')",
    f"FROM latest('{S}') WHERE device = 'fan'",
    f"SELECT count(*) AS n, device, max(serial) FROM {S} GROUP BY device",
    f"SELECT time_bucket(INTERVAL 1 HOUR, ts) AS b, metric, device, avg(value) FROM {S} "
    "WHERE ts < now() - INTERVAL 1 DAY GROUP BY ALL",
]
THROUGH_DUCKDB = [
    f"SELECT value, value FROM {S}",
    f"SELECT DISTINCT quality FROM {S}",
    f"SELECT value + 1 FROM {S}",
    f"SELECT NULL AS value FROM {S}",
    f"SELECT * EXCLUDE (value) FROM {S}",
    f"SELECT * REPLACE (quality AS serial) FROM {S}",
    f"SELECT value AS v, v AS w FROM {S}",
    f"SELECT value FROM {S} AS s(value, a, b, c)",
    f"SELECT serial FROM {S} WHERE bit_count(serial) = 2",
    f"SELECT serial FROM {S} WHERE serial > 5 AND bit_count(serial) = 2",
    f"SELECT serial FROM {S} WHERE serial > 5 AND random() < 0",
    f"SELECT serial FROM {S} WHERE serial > 5 AND serial IN (SELECT 7)",
    f"SELECT serial FROM {S} WHERE serial > 5 AND serial::VARCHAR::INT % 2 = 0",
    f"SELECT serial FROM {S} WHERE serial > 5 ORDER BY serial LIMIT 3",
    f"SELECT serial FROM {S} WHERE serial > 5 USING SAMPLE 0",
    f"SELECT serial FROM {S} WHERE serial > 5 UNION ALL SELECT 1",
    f"SELECT serial FROM {S}, range(2)",
    f"FROM latest('{S}') WHERE value > 0",
    f"FROM latest('{S}') WHERE device = 'fan' AND serial % 2 = 2",
    f"FROM latest('{S}') WHERE device = 'fan' AND serial < -0.5",
    f"FROM latest('{S}') WHERE NOT (device = 'fan' OR serial * 2 >= 0)",
    f"SELECT device, count(*) AS n FROM {S} GROUP BY 1 HAVING n > 300",
]


def ordered(table):
    return table.rename_columns([str(i) for i in range(table.num_columns)]).sort_by(
        [(str(i), "ascending") for i in range(table.num_columns)]
    )


def compare(lake, query, parameters=None):
    """Returns whether the result was direct. The second run has a kept plan."""
    answers = [lake.sql(query, parameters) for _ in range(2)]
    was_direct = lake.sql_stats().get("direct", False)
    lake.sql("SET varve.direct_results = false")
    try:
        expected = lake.sql(query, parameters)
        assert "direct" not in lake.sql_stats()
    finally:
        lake.sql("RESET varve.direct_results")
    for answer in answers:
        answer.validate(full=True)
        assert answer.schema == expected.schema, query
        assert repr(ordered(answer).to_pydict()) == repr(ordered(expected).to_pydict()), query
    return was_direct


@pytest.fixture(scope="module")
def session(plant):
    return varve.Lake(plant.lake.location)


@pytest.mark.parametrize("query", DIRECT)
def test_projections_are_direct(session, query):
    assert compare(session, query)


@pytest.mark.parametrize("query", THROUGH_DUCKDB)
def test_other_queries_are_not(session, query):
    assert not compare(session, query)


def test_random_projections(session):
    rng = random.Random(1)
    direct = 0
    for _ in range(40):
        source = rng.choice([S, f"latest('{S}')"])
        query, names = f"FROM {source} {rng.choice(FILTERS)}", COLUMNS
        for _ in range(rng.randint(1, 3)):
            picked = rng.sample(names, rng.randint(1, len(names)))
            names = rng.sample(COLUMNS, len(picked))
            items = ", ".join(f"{a} AS {b}" for a, b in zip(picked, names, strict=True))
            query = f"SELECT {items} FROM ({query})"
        direct += compare(session, query)
    assert direct > 15


def test_parameters(session):
    for device in ["fan", "pump-1"]:
        assert compare(session, f"SELECT serial FROM {S} WHERE device = ?", [device])


@pytest.mark.parametrize(
    ("setting", "is_direct"),
    [
        ("TimeZone = 'Asia/Tokyo'", True),
        ("arrow_large_buffer_size = true", False),
        ("varve.filter_pushdown = false", False),
    ],
)
def test_settings_shape_the_result(plant, setting, is_direct):
    lake = varve.Lake(plant.lake.location)
    lake.sql(f"SET {setting}")
    assert compare(lake, f"SELECT device, ts FROM {S} WHERE serial > 5") == is_direct


def test_each_type_and_the_index_outliving_its_snapshot(lake):
    values = {
        "BOOLEAN": "true",
        "INTEGER": "1",
        "FLOAT": "1.5",
        "DECIMAL(9, 2)": "1.25",
        "DATE": "'2024-01-02'",
        "TIME": "'01:02:03'",
        "TIMESTAMP": "'2024-01-02 03:04:05'",
        "BLOB": "'ab'",
        "STRING": "''",
        "UUID": "'00000000-0000-0000-0000-000000000001'",
    }
    columns = ", ".join(f"c{i} {kind}" for i, kind in enumerate(values))
    lake.sql(
        f"CREATE TABLE a.t (k INT, ts TIMESTAMPTZ, {columns}) "
        "WITH (time_column = 'ts', series_key = ('k'))"
    )
    lake.sql(f"INSERT INTO a.t VALUES (1, '2024-01-01', {', '.join(values.values())})")
    lake.sql("INSERT INTO a.t (k, ts) VALUES (2, '2024-01-01')")
    for i, kind in enumerate(values):
        for source in ["a.t", "latest('a.t')"]:
            assert compare(lake, f"SELECT k, c{i} FROM {source}") == (kind != "UUID")

    held = lake.sql("SELECT k, c1 FROM latest('a.t')")
    lake.sql("INSERT INTO a.t (k, ts, c1) VALUES (1, '2024-01-02', 7)")
    assert lake.sql("SELECT c1 FROM latest('a.t')")["c1"].to_pylist() == [7, None]
    assert held.to_pydict() == {"k": [1, 2], "c1": [1, None]}


def test_latest_of_a_large_index_with_recent_rows(lake):
    rng = random.Random(2)
    schema = pa.schema({"k": pa.string(), "ts": pa.timestamp("us"), "v": pa.int64()})
    table = lake.create_table("a.t", schema, time_column="ts", series_key=["k"])
    model = {}
    for step, count in enumerate([12_000, 50, 70]):
        rows = {f"k{k}": rng.randrange(100) for k in rng.sample(range(13_000), count)}
        table.append(pa.table([list(rows), [step] * count, list(rows.values())], schema=schema))
        model |= rows
        for _ in range(3):
            answer = lake.sql("SELECT k, v FROM latest('a.t')").to_pydict()
            assert list(zip(*answer.values(), strict=True)) == sorted(model.items())
