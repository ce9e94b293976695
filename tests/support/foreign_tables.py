"""Tables that PyIceberg writes, and a model of what they hold once they are adopted."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
from pyiceberg.table import StaticTable

START = datetime(2026, 1, 1, tzinfo=UTC)
SCHEMA = pa.schema(
    [("device", pa.string()), ("ts", pa.timestamp("us", "UTC")), ("value", pa.float64())]
)


def batch(seed, count=60):
    """Unsorted rows over three days. No key repeats within one, and many do between two."""
    rng = random.Random(seed)
    keys = rng.sample([(f"d{d}", hour) for d in range(3) for hour in range(0, 72, 2)], count)
    rows = [
        {"device": device, "ts": START + timedelta(hours=hour), "value": rng.random()}
        for device, hour in keys
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


def rows_of(table):
    return sorted((row["device"], row["ts"], row["value"]) for row in table.to_pylist())


def deduplicated(batches, rule="last"):
    kept = {}
    for each in batches if rule == "last" else reversed(batches):
        kept |= {row[:2]: row for row in rows_of(each)}
    return sorted(kept.values())


def read_by_pyiceberg(table):
    return StaticTable.from_metadata(table.info()["metadata_location"])
