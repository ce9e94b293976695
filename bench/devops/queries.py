"""The fifteen queries of TSBS's `cpu-only`, with random hosts and times, in each server's SQL."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from bench.devops.lines import FIELDS, START, STEP, Lines

MOST_SHARE = 0.9
"""Of the data's span, for a range that would otherwise leave no room to vary."""


@dataclass(frozen=True)
class Dialect:
    time: str
    buckets: str
    """Groups `{figures}` by `{keys}` and by one `{unit}`, or `{letter}`, of time."""
    last_five: str
    latest: str


VARVE = Dialect(
    "time",
    "SELECT date_trunc('{unit}', time) AS bucket, {keys}{figures} FROM cpu WHERE {where} "
    "GROUP BY ALL ORDER BY bucket",
    " DESC LIMIT 5",
    "SELECT {columns} FROM latest('cpu')",
)
QUESTDB = Dialect(
    "timestamp",
    "SELECT timestamp, {keys}{figures} FROM cpu WHERE {where} SAMPLE BY 1{letter}",
    " LIMIT -5",
    "SELECT {columns} FROM cpu LATEST ON timestamp PARTITION BY hostname",
)


class Asker:
    """The same seed gives the same questions in any dialect."""

    def __init__(self, lines: Lines, dialect: Dialect, seed: str) -> None:
        self.lines, self.dialect, self.rng = lines, dialect, random.Random(seed)
        self.columns = ", ".join([dialect.time, "hostname", *FIELDS])

    def bounds(self, hours: int) -> list[str]:
        span = self.lines.steps * STEP
        length = min(hours * 3600, int(span * MOST_SHARE))
        start = START + self.rng.randrange(span - length)
        moments = (datetime.fromtimestamp(each, UTC) for each in (start, start + length))
        return [f"'{moment:%Y-%m-%dT%H:%M:%S}Z'" for moment in moments]

    def where(self, hosts: int, hours: int) -> str:
        """With no hosts, all of them."""
        start, stop = self.bounds(hours)
        times = f"{self.dialect.time} >= {start} AND {self.dialect.time} < {stop}"
        names = (f"'host_{host}'" for host in self.rng.sample(range(self.lines.hosts), hosts))
        return f"hostname IN ({', '.join(names)}) AND {times}" if hosts else times

    def buckets(self, function: str, fields: int, unit: str, where: str, keys: str = "") -> str:
        figures = ", ".join(f"{function}({field})" for field in FIELDS[:fields])
        return self.dialect.buckets.format(
            unit=unit, letter=unit[0], keys=keys, figures=figures, where=where
        )

    def maxima(self, fields: int, hosts: int, hours: int, unit: str = "minute") -> str:
        return self.buckets("max", fields, unit, self.where(hosts, hours))

    def means(self, fields: int) -> str:
        return self.buckets("avg", fields, "hour", self.where(0, 12), "hostname, ")

    def high(self, hosts: int) -> str:
        return f"SELECT {self.columns} FROM cpu WHERE usage_user > 90 AND {self.where(hosts, 12)}"

    def last_point(self) -> str:
        return self.dialect.latest.format(columns=self.columns)

    def last_five(self) -> str:
        where = f"{self.dialect.time} < {self.bounds(1)[1]}"
        return self.buckets("max", 1, "minute", where) + self.dialect.last_five


QUERIES: dict[str, Callable[[Asker], str]] = {
    **{
        f"single-groupby-{fields}-{hosts}-{hours}": partial(
            Asker.maxima, fields=fields, hosts=hosts, hours=hours
        )
        for fields in (1, 5)
        for hosts, hours in ((1, 1), (1, 12), (8, 1))
    },
    "cpu-max-all-1": partial(Asker.maxima, fields=10, hosts=1, hours=8, unit="hour"),
    "cpu-max-all-8": partial(Asker.maxima, fields=10, hosts=8, hours=8, unit="hour"),
    "double-groupby-1": partial(Asker.means, fields=1),
    "double-groupby-5": partial(Asker.means, fields=5),
    "double-groupby-all": partial(Asker.means, fields=10),
    "high-cpu-1": partial(Asker.high, hosts=1),
    "high-cpu-all": partial(Asker.high, hosts=0),
    "lastpoint": Asker.last_point,
    "groupby-orderby-limit": Asker.last_five,
}

STATES = {"one": "1 client", "sixteen": "16 clients", "loading": "1 client, during a load"}
"""A measure is a state, a slash and a query."""
