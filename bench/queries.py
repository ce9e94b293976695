"""The queries, in Varve's plain SQL. A peer's dialect overrides what it spells differently."""

from datetime import UTC, datetime

from bench.dataset import Dataset
from bench.workloads.workload import DAY, HOUR, MINUTE, SECOND, START, Filter, line_name

QUERIES = {
    "latest_all": "Latest of every series",
    "latest_one": "Latest of one series",
    "raw_window": "15 raw minutes of 20 series",
    "one_hourly": "One series hourly",
    "alarm": "50 series around an alarm",
    "line_hourly": "A line's hourly mean and peak",
    "daily_all": "Daily count and mean of every series",
    "hourly_all": "Hourly mean of every series",
    "newest_buckets": "Newest five one-minute buckets",
    "above_limit": "Rows above a limit",
    "time_weighted": "Time-weighted mean",
    "counter": "Counter increase",
    "gaps": "Gaps over five minutes",
    "chart": "1,000-point chart of one series",
    "count": "count(*)",
    "join_window": "Join and window",
}
CHART_BUCKETS = 250
GAP = 5 * MINUTE


def time_text(micros: int) -> str:
    return datetime.fromtimestamp(micros // SECOND, UTC).strftime("%Y-%m-%d %H:%M:%S")


def where(*conditions: str) -> str:
    wanted = [condition for condition in conditions if condition]
    return "WHERE " + " AND ".join(wanted) if wanted else ""


def matching(wanted: Filter) -> str:
    conditions = []
    for column, values in wanted.items():
        listed = ", ".join(f"'{value}'" for value in values)
        conditions.append(f"{column} = {listed}" if len(values) == 1 else f"{column} IN ({listed})")
    return " AND ".join(conditions)


class Dialect:
    """Has a method for each of QUERIES. Answers may come in any order of rows."""

    table = "bench.readings"
    assets = "bench.assets"

    def __init__(self, dataset: Dataset) -> None:
        self.workload = workload = dataset.workload
        self.shape = dataset.shape
        self.device = workload.keys[0]
        self.keys = ", ".join(workload.keys)
        self.value = workload.value
        self.gauge = matching(workload.gauge)
        self.counters = matching(workload.counter)
        self.one = matching({**self.devices(1), **workload.dense})
        self.middle = (START + self.shape.end) // 2
        self.chart_width = (self.shape.end - START) // CHART_BUCKETS // SECOND * SECOND

    def text(self, query: str) -> str:
        return " ".join(getattr(self, query)().split())

    def devices(self, count: int) -> Filter:
        """Some devices, spread evenly over all of them."""
        numbers = [(2 * i + 1) * self.shape.devices // (2 * count) for i in range(count)]
        return {self.device: [self.workload.device_format.format(i) for i in numbers]}

    def series(self, count: int) -> str:
        return matching(self.devices(count // self.workload.series_per_device))

    def moment(self, micros: int) -> str:
        return f"'{time_text(micros)}'"

    def between(self, start: int, end: int) -> str:
        return f"ts >= {self.moment(start)} AND ts < {self.moment(end)}"

    def bucket(self, width: int) -> str:
        for unit, length in (("day", DAY), ("hour", HOUR), ("minute", MINUTE)):
            if width == length:
                return f"time_bucket(INTERVAL '1 {unit}', ts)"
        return f"time_bucket(INTERVAL '{width // SECOND} seconds', ts, {self.epoch()})"

    def epoch(self) -> str:
        return "TIMESTAMPTZ '1970-01-01 00:00:00Z'"

    def previous(self, column: str) -> str:
        return f"lag({column}) OVER (PARTITION BY {self.keys} ORDER BY ts)"

    def latest_all(self) -> str:
        return f"SELECT {self.keys}, ts, {self.value} FROM latest('{self.table}')"

    def latest_one(self) -> str:
        return (
            f"SELECT ts, {self.value} FROM {self.table} WHERE {self.one} ORDER BY ts DESC LIMIT 1"
        )

    def raw_window(self) -> str:
        window = self.between(self.middle, self.middle + 15 * MINUTE)
        return f"""SELECT {self.keys}, ts, {self.value} FROM {self.table}
            {where(self.series(20), window)}"""

    def one_hour(self) -> str:
        """Not among QUERIES: it shows whether a small read slows down as the table grows."""
        return f"""SELECT ts, {self.value} FROM {self.table}
            {where(self.one, self.between(START, START + HOUR))}"""

    def one_hourly(self) -> str:
        return f"""SELECT {self.bucket(HOUR)} AS bucket, avg({self.value}) AS mean
            FROM {self.table} WHERE {self.one} GROUP BY bucket ORDER BY bucket"""

    def alarm(self) -> str:
        window = self.between(self.middle - 30 * MINUTE, self.middle + 30 * MINUTE)
        return f"""SELECT {self.keys}, {self.bucket(MINUTE)} AS bucket,
                min({self.value}) AS low, max({self.value}) AS high
            FROM {self.table} {where(self.series(50), window)} GROUP BY {self.keys}, bucket"""

    def line_hourly(self) -> str:
        return f"""SELECT {self.bucket(HOUR)} AS bucket,
                avg({self.value}) AS mean, max({self.value}) AS peak
            {self.line_rows(line_name(0))} GROUP BY bucket ORDER BY bucket"""

    def line_rows(self, line: str) -> str:
        return f"""FROM {self.table} JOIN {self.assets} USING ({self.device})
            {where(f"line = '{line}'", self.gauge)}"""

    def daily_all(self) -> str:
        return f"""SELECT {self.keys}, {self.bucket(DAY)} AS bucket,
                count(*) AS n, avg({self.value}) AS mean
            FROM {self.table} GROUP BY {self.keys}, bucket"""

    def hourly_all(self) -> str:
        return f"""SELECT {self.keys}, {self.bucket(HOUR)} AS bucket, avg({self.value}) AS mean
            FROM {self.table} GROUP BY {self.keys}, bucket"""

    def newest_buckets(self) -> str:
        return f"""SELECT {self.bucket(MINUTE)} AS bucket, max({self.value}) AS peak
            FROM {self.table} {where(self.gauge)} GROUP BY bucket ORDER BY bucket DESC LIMIT 5"""

    def above_limit(self) -> str:
        return f"""SELECT {self.keys}, ts, {self.value} FROM {self.table}
            {where(self.gauge, f"{self.value} > {self.workload.limit}")}"""

    def time_weighted(self) -> str:
        return f"""SELECT {self.keys}, time_weighted_mean(ts, {self.value}) AS mean
            FROM {self.table} {where(self.gauge)} GROUP BY {self.keys}"""

    def counter(self) -> str:
        return f"""SELECT {self.keys}, counter_diff(ts, {self.value}) AS increase
            FROM {self.table} {where(self.counters)} GROUP BY {self.keys}"""

    def gaps(self) -> str:
        return f"""SELECT {self.keys}, gap_count(ts, INTERVAL '5 minutes') AS gaps
            FROM {self.table} {where(self.gauge)} GROUP BY {self.keys}"""

    def chart(self) -> str:
        return f"""SELECT {self.bucket(self.chart_width)} AS bucket, m4(ts, {self.value}) AS points
            FROM {self.table} WHERE {self.one} GROUP BY bucket ORDER BY bucket"""

    def count(self) -> str:
        return f"SELECT count(*) AS n FROM {self.table}"

    def join_window(self) -> str:
        """The largest step between two readings on each line, in the last six hours."""
        recent = self.between(self.shape.end - 6 * HOUR, self.shape.end)
        return f"""SELECT line, max(abs(v - v0)) AS largest
            FROM (SELECT {self.device}, {self.value} AS v, {self.previous(self.value)} AS v0
                FROM {self.table} {where(self.gauge, recent)}) AS steps
            JOIN {self.assets} AS assets ON steps.{self.device} = assets.{self.device}
            GROUP BY line"""

    def create_rollup(self) -> str:
        """A coarser mean needs the count of the values, which differs from that of the rows."""
        return f"""CREATE MATERIALIZED ROLLUP bench.hourly AS
            SELECT {self.bucket(HOUR)} AS bucket, {self.keys},
                count(*) AS n, count({self.value}) AS known, avg({self.value}) AS mean
            FROM {self.table} GROUP BY bucket, {self.keys}"""


class WindowDialect(Dialect):
    """For engines without the time-series aggregates: the same answers from window functions."""

    def micros(self, time: str) -> str:
        return f"CAST({time} AS BIGINT)"

    def pairs(self, condition: str) -> str:
        """Each reading that has a value, beside the one before it."""
        return f"""(SELECT {self.keys}, ts, {self.value} AS v,
                {self.previous("ts")} AS ts0, {self.previous(self.value)} AS v0
            FROM {self.table} {where(condition, f"{self.value} IS NOT NULL")}) AS pairs"""

    def elapsed(self) -> str:
        return f"({self.micros('ts')} - {self.micros('ts0')})"

    def time_weighted(self) -> str:
        return f"""SELECT {self.keys}, sum(v0 * {self.elapsed()}) / sum({self.elapsed()}) AS mean
            FROM {self.pairs(self.gauge)} GROUP BY {self.keys}"""

    def counter(self) -> str:
        return f"""SELECT {self.keys},
                sum(CASE WHEN v0 IS NULL THEN 0.0 WHEN v < v0 THEN v ELSE v - v0 END) AS increase
            FROM {self.pairs(self.counters)} GROUP BY {self.keys}"""

    def gaps(self) -> str:
        return f"""SELECT {self.keys},
                sum(CASE WHEN {self.elapsed()} > {GAP} THEN 1 ELSE 0 END) AS n
            FROM (SELECT {self.keys}, ts, {self.previous("ts")} AS ts0
                FROM {self.table} {where(self.gauge)}) AS pairs
            GROUP BY {self.keys}"""

    def first_and_last(self) -> tuple[str, str]:
        return f"arg_min({self.value}, ts)", f"arg_max({self.value}, ts)"

    def chart(self) -> str:
        first, last = self.first_and_last()
        return f"""SELECT {self.bucket(self.chart_width)} AS bucket, {first} AS opening,
                min({self.value}) AS low, max({self.value}) AS high, {last} AS closing
            FROM {self.table} {where(self.one, f"{self.value} IS NOT NULL")}
            GROUP BY bucket ORDER BY bucket"""
