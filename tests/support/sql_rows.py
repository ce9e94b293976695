"""A seeded lake, and Python's own DuckDB over the same rows as a judge of its SQL."""

import math
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import varve

START = datetime(1969, 12, 29, tzinfo=UTC)
DEVICES = ["pump-1", "pump-2", "pump-10", "fan", "Fan", "é", "", None]
METRICS = ["temp", "flow"]

SENSOR = pa.schema(
    {
        "device": pa.string(),
        "metric": pa.string(),
        "ts": pa.timestamp("us", "UTC"),
        "value": pa.float64(),
        "quality": pa.int32(),
        "serial": pa.int64(),
    }
)

KINDS = pa.schema(
    {
        "k": pa.int32(),
        "ts": pa.timestamp("us"),
        "flag": pa.bool_(),
        "small": pa.float32(),
        "real": pa.float64(),
        "big": pa.int64(),
        "price": pa.decimal128(9, 2),
        "day": pa.date32(),
        "clock": pa.time64("us"),
        "text": pa.string(),
        "bytes": pa.binary(),
        "id": pa.uuid(),
        "tags": pa.list_(pa.string()),
        "point": pa.struct({"x": pa.int32(), "y": pa.float64()}),
        "labels": pa.map_(pa.string(), pa.int64()),
    }
)


def sensor_batches(rng):
    """Batches with late and resent rows. No two series share a time, so no order has ties."""
    series = [(device, metric) for device in DEVICES for metric in METRICS]
    serial = 0
    for _ in range(4):
        rows = []
        for _ in range(1500):
            number = rng.randrange(len(series))
            serial += 1
            rows.append(
                {
                    "device": series[number][0],
                    "metric": series[number][1],
                    "ts": START + timedelta(minutes=17 * rng.randrange(700), seconds=number),
                    "value": rng.choice([None, *(rng.randrange(-400, 400) / 4 for _ in range(3))]),
                    "quality": rng.choice([None, 0, 1, 2, 192]),
                    "serial": serial,
                }
            )
        yield rows


def kinds_rows(rng):
    def some(*values):
        return rng.choice([None, *values])

    floats = [-1.5, -0.0, 0.0, 0.1, 2.5, math.inf, -math.inf, math.nan]
    return [
        {
            "k": rng.randrange(4),
            "ts": datetime(2024, 2, 27) + timedelta(hours=row),
            "flag": some(True, False),
            "small": some(*floats),
            "real": some(*floats),
            "big": some(-(2**63), -1, 0, 7, 2**53 + 1, 2**63 - 1),
            "price": some(Decimal("-2.56"), Decimal("0.00"), Decimal("1.28")),
            "day": some(date(1969, 12, 31), date(2024, 2, 29)),
            "clock": some(time(0), time(12, 30, 0, 5)),
            "text": some("", "a", "ab", "b", "A", "it's", "é", "longer than twelve bytes"),
            "bytes": some(b"", b"\x00", b"a", b"\xff"),
            "id": some(UUID(int=1).bytes, UUID(int=2**127 + 5).bytes),
            "tags": some([], ["x", None]),
            "point": some({"x": 1, "y": None}, {"x": 2, "y": 0.5}),
            "labels": some([], [("a", 1)]),
        }
        for row in range(300)
    ]


def plain(value):
    """Floats to twelve digits, since sums depend on their order; a UUID as either engine's text."""
    if isinstance(value, float):
        return f"{value + 0.0:.12g}"
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat()
    return str(value) if isinstance(value, UUID) else repr(value).strip("'")


def rows_of(table, ordered):
    # Python has no dates before the year 1.
    arrays = [c.cast(pa.int32()) if c.type == pa.date32() else c for c in table.columns]
    columns = [[plain(value) for value in column.to_pylist()] for column in arrays]
    rows = list(zip(*columns, strict=True))
    return rows if ordered else sorted(rows)


class Plant:
    def __init__(self, folder, seed):
        rng = random.Random(seed)
        self.lake = varve.Lake(str(folder), settings={"threads": "3"})
        self.judge = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.judge.execute("SET TimeZone = 'UTC'; CREATE SCHEMA plant")

        sensor = self.create(
            "sensor", SENSOR, time_column="ts", series_key=["device", "metric"], dedup="last"
        )
        kept = {}
        for rows in sensor_batches(rng):
            sensor.append(pa.Table.from_pylist(rows, SENSOR), maintain=False)
            kept.update({(row["device"], row["metric"], row["ts"]): row for row in rows})
        self.tell_judge("sensor", pa.Table.from_pylist(list(kept.values()), SENSOR))

        kinds = pa.Table.from_pylist(kinds_rows(rng), KINDS)
        self.create("kinds", KINDS, time_column="ts", series_key=["k"]).append(kinds)
        self.tell_judge("kinds", kinds)

        assets = pa.table({"device": DEVICES[:5], "line": ["a", "a", "b", "b", None]})
        self.create("asset", assets.schema, time_column="none").append(assets)
        self.tell_judge("asset", assets)

    def create(self, name, schema, **contract):
        return self.lake.create_table(f"plant.{name}", schema=schema, ingest_time=False, **contract)

    def tell_judge(self, name, rows):
        self.judge.register("given", rows)
        self.judge.execute(f"CREATE TABLE plant.{name} AS FROM given")

    def set(self, statement):
        self.lake.sql(statement)
        self.judge.execute(statement)

    def check(self, query, parameters=None, ordered=False):
        """Asserts the judge's answer, and returns the route."""
        answer = self.lake.sql(query, parameters)
        route = self.lake.sql_stats()["route"]
        expected = self.judge.execute(query, parameters).to_arrow_table()
        assert rows_of(answer, ordered) == rows_of(expected, ordered), query
        return route

    def explain(self, query, parameters=None):
        """DuckDB's plan, and how each table is read."""
        return self.lake.sql(f"EXPLAIN {query}", parameters)["explain_value"].to_pylist()
