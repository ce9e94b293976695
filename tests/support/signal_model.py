"""The time-series functions as plainly as they can be written, over (seconds, value) pairs.

Of rows that share a time, the one that comes first in the list is the first.
"""

import math
from itertools import groupby, pairwise

ALL_TIME = (-math.inf, math.inf)


def rank(value):
    """NaN is above every number."""
    return (math.isnan(value), 0 if math.isnan(value) else value)


def by_value(rows):
    """The order of ties outside lake tables."""
    return sorted(rows, key=lambda row: rank(row[-1] or 0))


def present(rows):
    known = [(time, value) for time, value in rows if time is not None and value is not None]
    return sorted(known, key=lambda point: point[0])


def signal(rows):
    """One reading for each time: the last."""
    return list(dict(present(rows)).items())


def inside(rows, bucket):
    return [row for row in rows if row[0] is not None and bucket[0] <= row[0] < bucket[1]]


def overlap(start, end, bucket):
    return max(0, min(end, bucket[1]) - max(start, bucket[0]))


def steps(rows, bucket):
    """Those that meet the bucket, each with the seconds that it spends there."""
    shares = [(a, b, overlap(a[0], b[0], bucket)) for a, b in pairwise(signal(rows))]
    return [share for share in shares if share[2]]


def integral(rows, linear=False, bucket=ALL_TIME):
    def mean(a, b, seconds):
        part = (max(a[0], bucket[0]) + seconds / 2 - a[0]) / (b[0] - a[0])
        return a[1] + (b[1] - a[1]) * part if linear else a[1]

    areas = [mean(*step) * step[2] for step in steps(rows, bucket)]
    return sum(areas) if present(inside(rows, bucket)) else None


def time_weighted_mean(rows, linear=False, bucket=ALL_TIME):
    points = signal(inside(rows, bucket))
    seconds = sum(step[2] for step in steps(rows, bucket))
    if not points or not seconds:
        return points[0][1] if points else None
    return integral(rows, linear, bucket) / seconds


def counted(rows, bucket):
    """A bucket's readings, after the one before them."""
    own = signal(inside(rows, bucket))
    return own and signal(inside(rows, (-math.inf, bucket[0])))[-1:] + own


def counter_diff(rows, threshold=0, bucket=ALL_TIME):
    values = [value for _, value in counted(rows, bucket)]
    if any(math.isnan(value) for value in values):
        return math.nan
    return sum(b if a - b > threshold else b - a for a, b in pairwise(values)) if values else None


def counter_rate(rows, threshold=0, bucket=ALL_TIME):
    points = counted(rows, bucket)
    if len(points) < 2:
        return None
    return counter_diff(points, threshold) / (points[-1][0] - points[0][0])


def time_in_state(rows, state, bucket=ALL_TIME):
    spans = [seconds for a, _, seconds in steps(rows, bucket) if a[1] == state]
    return sum(spans) if present(inside(rows, bucket)) else None


def gaps(rows, threshold):
    times = sorted({time for time, _ in rows if time is not None})
    return [(a, b) for a, b in pairwise(times) if b - a > threshold]


def flatlines(rows, threshold):
    runs = [list(run) for _, run in groupby(signal(rows), key=lambda point: rank(point[1]))]
    return [(run[0][0], run[-1][0]) for run in runs if run[-1][0] - run[0][0] > threshold]


def count(spans, bucket):
    return sum(bucket[0] <= end < bucket[1] for _, end in spans)


def gap_seconds(rows, threshold, bucket=ALL_TIME):
    shares = [overlap(*span, bucket) for span in gaps(rows, threshold)]
    return sum(shares) if inside(rows, bucket) else None


def flatline_seconds(rows, threshold, bucket=ALL_TIME):
    shares = [overlap(*span, bucket) for span in flatlines(rows, threshold)]
    return sum(shares) if present(inside(rows, bucket)) else None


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
    first, high, low, last = [(time, rank(value), value) for time, value in extremes(rows)]
    middle = sorted([low, high], key=lambda p: (p[0], p[:2] != first[:2], p[:2] == last[:2]))
    points = [next(same) for _, same in groupby([first, *middle, last], key=lambda p: p[:2])]
    return [[time, value] for time, _, value in points]


def value_at(rows, moment):
    before = [value for time, value in present(rows) if time <= moment]
    return before[-1] if before else None


# Each call in SQL, and its model: a function of all the rows of a series, and of a bucket.
OVER_STEPS = {
    "time_weighted_mean(ts, value)": lambda rows, b: time_weighted_mean(rows, False, b),
    "time_weighted_mean(ts, value, 'linear')": lambda rows, b: time_weighted_mean(rows, True, b),
    "integral(ts, value)": lambda rows, b: integral(rows, False, b),
    "integral(ts, value, 'linear')": lambda rows, b: integral(rows, True, b),
    "counter_diff(ts, value)": lambda rows, b: counter_diff(rows, 0, b),
    "counter_diff(ts, value, 1.5)": lambda rows, b: counter_diff(rows, 1.5, b),
    "counter_rate(ts, value)": lambda rows, b: counter_rate(rows, 0, b),
    "time_in_state(ts, value, 2)": lambda rows, b: time_in_state(rows, 2, b),
    "gap_count(ts, INTERVAL 2 HOURS)": lambda rows, b: count(gaps(rows, 7200), b),
    "gap_seconds(ts, '90m')": lambda rows, b: gap_seconds(rows, 5400, b),
    "gap_count(ts, INTERVAL '1 day 1 hour')": lambda rows, b: count(gaps(rows, 90000), b),
    "flatline_count(ts, value, INTERVAL 1 HOUR)": lambda rows, b: count(flatlines(rows, 3600), b),
    "flatline_seconds(ts, value, 1800)": lambda rows, b: flatline_seconds(rows, 1800, b),
    "flatline_seconds(ts, value, '9h')": lambda rows, b: flatline_seconds(rows, 32400, b),
}
PICKS = {
    "ohlc(ts, value)": lambda rows, b: ohlc(inside(rows, b)),
    "m4(ts, value)": lambda rows, b: m4(inside(rows, b)),
    "first(ts, value)": lambda rows, b: (ohlc(inside(rows, b)) or [None])[0],
    "last(ts, value)": lambda rows, b: (ohlc(inside(rows, b)) or [None])[-1],
    "value_at(ts, value, '1969-12-31 23:00:00')": lambda rows, b: value_at(inside(rows, b), -3600),
}
CALLS = OVER_STEPS | PICKS
