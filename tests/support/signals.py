"""Rows of (series, seconds, value), and what the signal model makes of them."""

import math
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from support import signal_model as model

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def select_list(calls):
    return ", ".join(f"{call} AS c{i}" for i, call in enumerate(calls))


def comparable(value):
    """Times as seconds, structs as lists, and numbers to ten digits."""
    if isinstance(value, datetime):
        value = (value.replace(tzinfo=UTC) - EPOCH).total_seconds()
    if isinstance(value, dict | list | tuple):
        return [comparable(each) for each in (value.values() if isinstance(value, dict) else value)]
    return f"{round(value, 9) + 0.0:.10g}" if isinstance(value, int | float) else value


def answer(lake, query):
    return [list(row.values()) for row in lake.sql(query).to_pylist()]


def random_rows(rng, count):
    """Around 1970, with equal times, flat stretches and nulls, and NaN in every third series."""
    rows = []
    for _ in range(count):
        series = min(rng.randrange(14), rng.randrange(14))
        time = 1800 * rng.randrange(-150, 150)
        value = rng.choice([None, 2.0, 2.0, 2.0, 3.0, rng.randrange(-40, 40) / 4])
        is_nan = series % 3 == 2 and rng.random() < 0.05
        rows.append((series, time, math.nan if is_nan else value))
    return [*rows, (20, 0, None), (21, 60, 7.0)]


def as_table(rows, time_type=None):
    series, times, values = zip(*rows, strict=True)
    stamps = [None if time is None else EPOCH + timedelta(seconds=time) for time in times]
    return pa.table(
        {
            "k": pa.array(series, pa.int32()),
            "ts": pa.array(stamps, time_type or pa.timestamp("us", "UTC")),
            "value": pa.array(values, pa.float64()),
        }
    )


def expected(rows, width=None, calls=model.CALLS, origin=0):
    """A row for each series, or for each of its buckets that has rows."""
    series = defaultdict(list)
    for key, time, value in rows:
        series[key].append((time, value))
    results = []
    for key, points in sorted(series.items()):
        if not width:
            results.append([key, *(model.CALLS[call](points, model.ALL_TIME) for call in calls)])
            continue
        for start in sorted({time - (time - origin) % width for time, _ in points}):
            bucket = (start, start + width)
            results.append([key, start, *(model.CALLS[call](points, bucket) for call in calls)])
    return comparable(results)
