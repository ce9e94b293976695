"""Rows written as (series, hour, value)."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa

SCHEMA = pa.schema([("id", pa.string()), ("ts", pa.timestamp("us", "UTC")), ("v", pa.int64())])
START = datetime(2026, 1, 1, tzinfo=UTC)


def at(hour):
    return START + timedelta(hours=hour)


def readings(*rows):
    return pa.table(list(zip(*((id, at(hour), v) for id, hour, v in rows), strict=True)), SCHEMA)
