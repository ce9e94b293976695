"""The time-series functions as plainly as they can be written, over (seconds, value) pairs."""

import math
from itertools import groupby, pairwise


def rank(value):
    """NaN is above every number."""
    return (math.isnan(value), 0 if math.isnan(value) else value)


def present(rows):
    known = [(time, value) for time, value in rows if time is not None and value is not None]
    return sorted(known, key=lambda point: (point[0], rank(point[1])))


def signal(rows):
    """One reading for each time: the largest."""
    return list(dict(present(rows)).items())


def integral(rows, linear=False):
    points = signal(rows)
    steps = pairwise(points)
    areas = [((a + b) / 2 if linear else a) * (end - start) for (start, a), (end, b) in steps]
    return sum(areas) if points else None


def time_weighted_mean(rows, linear=False):
    points = signal(rows)
    if len(points) < 2:
        return points[0][1] if points else None
    return integral(rows, linear) / (points[-1][0] - points[0][0])


def counter_diff(rows, threshold=0):
    values = [value for _, value in signal(rows)]
    if any(math.isnan(value) for value in values):
        return math.nan
    return sum(b if a - b > threshold else b - a for a, b in pairwise(values)) if values else None


def counter_rate(rows, threshold=0):
    points = signal(rows)
    if len(points) < 2:
        return None
    return counter_diff(rows, threshold) / (points[-1][0] - points[0][0])


def time_in_state(rows, state):
    points = signal(rows)
    spans = [end - start for (start, value), (end, _) in pairwise(points) if value == state]
    return sum(spans) if points else None


def gaps(rows, threshold):
    times = sorted({time for time, _ in rows if time is not None})
    return [b - a for a, b in pairwise(times) if b - a > threshold] if times else None


def flatlines(rows, threshold):
    runs = [list(run) for _, run in groupby(signal(rows), key=lambda point: rank(point[1]))]
    spans = [run[-1][0] - run[0][0] for run in runs]
    return [span for span in spans if span > threshold] if runs else None


def extremes(rows):
    """First, highest, lowest and last."""
    points = present(rows)
    high = max(points, key=lambda point: rank(point[1]))
    return [points[0], high, min(points, key=lambda point: rank(point[1])), points[-1]]


def ohlc(rows):
    return [value for _, value in extremes(rows)] if present(rows) else None


def m4(rows):
    if not present(rows):
        return None
    distinct = {(time, rank(value)): (time, value) for time, value in extremes(rows)}
    return [list(distinct[key]) for key in sorted(distinct)]


def value_at(rows, moment):
    before = [value for time, value in present(rows) if time <= moment]
    return before[-1] if before else None


def total(spans):
    return None if spans is None else sum(spans)


# Each call in SQL, and its model.
CALLS = {
    "time_weighted_mean(ts, value)": time_weighted_mean,
    "time_weighted_mean(ts, value, 'linear')": lambda rows: time_weighted_mean(rows, True),
    "integral(ts, value)": integral,
    "integral(ts, value, 'linear')": lambda rows: integral(rows, True),
    "counter_diff(ts, value)": counter_diff,
    "counter_diff(ts, value, 1.5)": lambda rows: counter_diff(rows, 1.5),
    "counter_rate(ts, value)": counter_rate,
    "time_in_state(ts, value, 2)": lambda rows: time_in_state(rows, 2),
    "gap_count(ts, INTERVAL 2 HOURS)": lambda rows: len(gaps(rows, 7200) or []),
    "gap_seconds(ts, '90m')": lambda rows: total(gaps(rows, 5400)),
    "gap_count(ts, INTERVAL '1 day 1 hour')": lambda rows: len(gaps(rows, 90000) or []),
    "flatline_count(ts, value, INTERVAL 1 HOUR)": lambda rows: len(flatlines(rows, 3600) or []),
    "flatline_seconds(ts, value, 1800)": lambda rows: total(flatlines(rows, 1800)),
    "ohlc(ts, value)": ohlc,
    "m4(ts, value)": m4,
    "first(ts, value)": lambda rows: (ohlc(rows) or [None])[0],
    "last(ts, value)": lambda rows: (ohlc(rows) or [None])[-1],
    "value_at(ts, value, '1969-12-31 23:00:00')": lambda rows: value_at(rows, -3600),
}
