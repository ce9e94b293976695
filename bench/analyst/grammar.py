"""Queries drawn from a grammar by the seed, so that there is no list to tune to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

from bench.analyst.query import UNPLANNED, Query
from bench.queries import where


@dataclass(frozen=True)
class Source:
    table: str
    key: str
    values: tuple[str, ...]
    subsets: tuple[str, ...]
    """Conditions on the key."""
    dimension: str
    attributes: tuple[str, ...]
    """Columns of the dimension."""
    signals: tuple[str, ...] = ("",)
    """Conditions that leave one series for each value of `key`."""


SYMBOL_SUBSETS = ("symbol IN $symbols", "symbol LIKE '%1'", "lower(symbol) < 's010'")
SOURCES = (
    Source(
        "plant",
        "device_id",
        ("value",),
        ("device_id IN $machines", "device_id NOT LIKE '%2'", "substr(device_id, 11, 1) < '5'"),
        "machines",
        ("line", "site"),
        tuple(f"metric = '{name}'" for name in ("vibration", "temperature", "current", "pressure")),
    ),
    Source(
        "fleet",
        "truck_id",
        ("velocity", "fuel_consumption", "grade", "elevation"),
        ("truck_id IN $trucks", "truck_id LIKE 'truck-00%'", "regexp_matches(truck_id, '[37]$$')"),
        "trucks",
        ("depot", "model"),
    ),
    Source("trades", "symbol", ("price", "size"), SYMBOL_SUBSETS, "symbols", ("sector",)),
    Source("quotes", "symbol", ("bid", "ask", "ask_size"), SYMBOL_SUBSETS, "symbols", ("sector",)),
)
PERIODS = (
    "",
    "$range",
    "ts >= $since",
    "ts BETWEEN $since_iso AND $until_iso",
    "CAST(ts AS DATE) = DATE $date",
    "epoch(ts) >= $since_epoch",
)
FINE_TIMES = (
    "date_trunc('hour', ts)",
    "time_bucket(INTERVAL '10 minutes', ts)",
    "time_bucket(INTERVAL '30 minutes', ts)",
    "floor(epoch(ts) / 900) * 900",
    "floor(extract(epoch FROM ts) / 3600) * 3600",
    "hour(ts)",
    "extract(minute FROM ts)",
)
COARSE_TIMES = (
    "CAST(ts AS DATE)",
    "date_trunc('day', ts)",
    "time_bucket(INTERVAL '12 hours', ts)",
    "isodow(ts)",
)
PLAIN_AGGREGATES = (
    "count(*)",
    "avg({x})",
    "min({x})",
    "max({x})",
    "sum({x})",
    "max({x}) - min({x})",
    "sqrt(abs(avg({x})))",
    "sum({x}) / (count({x}) + 0.5)",
)
RICH_AGGREGATES = (
    "stddev({x})",
    "var_pop({x})",
    "median({x})",
    "quantile_cont({x}, 0.9)",
    "sqrt(avg({x} * {x}))",
    "avg({x} * 1.8 + 32)",
    "count(*) FILTER (WHERE {x} > 40)",
    "sum(CASE WHEN {x} < 60 THEN 1 ELSE 0 END)",
)
WINDOWS = (
    "abs({x} - lag({x}) OVER ({order}))",
    "abs(lead({x}, 3) OVER ({order}) - {x})",
    "avg({x}) OVER ({order} ROWS BETWEEN 9 PRECEDING AND CURRENT ROW)",
    "min({x}) OVER ({order} ROWS BETWEEN 5 PRECEDING AND 5 FOLLOWING)",
    "sum({x}) OVER ({order} ROWS UNBOUNDED PRECEDING)",
)


class Draw:
    """One query. Each public method is a production."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.source = source = rng.choice(SOURCES)
        self.table = f"bench.{source.table}"
        self.key = source.key
        self.x = rng.choice(source.values)
        self.signal = rng.choice(source.signals)
        self.subset = rng.choice(source.subsets)
        self.period = rng.choice(PERIODS)

    def _perhaps(self, text: str) -> str:
        return self.rng.choice((text, ""))

    def _select(self, groups: list[str], rows: str, *aggregates: str) -> str:
        aggregates += tuple(self.rng.sample(PLAIN_AGGREGATES, self.rng.randint(1, 2)))
        columns = [f"{group} AS g{i}" for i, group in enumerate(groups, 1)]
        columns += [f"{each.format(x=self.x)} AS a{i}" for i, each in enumerate(aggregates, 1)]
        spelling = self.rng.choice(("g{}", "{}"))
        listed = ", ".join(spelling.format(i + 1) for i in range(len(groups)))
        tail = self._perhaps("HAVING count(*) > 10") + self._perhaps(f" ORDER BY {listed}")
        return f"SELECT {', '.join(columns)} FROM {rows} GROUP BY {listed} {tail}"

    def _rows(self, subset: str = "") -> str:
        return f"{self.table} {where(self.signal, subset, self.period)}"

    def _groups(self) -> list[str]:
        coarse, fine = self.rng.choice(COARSE_TIMES), self.rng.choice(FINE_TIMES)
        return self.rng.choice(([self.key], [self.key, coarse], [fine]))

    def flatten(self) -> str:
        inner = f"SELECT {self.key}, ts, {self.x} FROM {self.table} {where(self.signal)}"
        rows = f"chosen {where(self.period)}"
        if self.rng.random() < 0.5:
            return f"WITH chosen AS ({inner}) {self._select(self._groups(), rows)}"
        return self._select(self._groups(), f"({inner}) AS {rows}")

    def keys(self) -> str:
        label = self.rng.choice(("upper({})", "right({}, 1)", "replace({}, '0', '')"))
        return self._select([label.format(self.key)], self._rows(self.subset))

    def time(self) -> str:
        return self._select([self.rng.choice(FINE_TIMES)], self._rows(self._perhaps(self.subset)))

    def split(self) -> str:
        join = f"{self._perhaps('LEFT')} JOIN bench.{self.source.dimension} USING ({self.key})"
        groups = [self.rng.choice(self.source.attributes), self.rng.choice(COARSE_TIMES)]
        rows = f"{self.table} {join} {where(self.signal, self.period)}"
        return self._select(groups[: self.rng.randint(1, 2)], rows)

    def states(self) -> str:
        rows = self._rows(self._perhaps(self.subset))
        return self._select(self._groups(), rows, self.rng.choice(RICH_AGGREGATES))

    def windows(self) -> str:
        order = f"PARTITION BY {self.key} ORDER BY ts"
        window = self.rng.choice(WINDOWS).format(x=self.x, order=order)
        rows = f"{self.table} {where(self.signal, self.rng.choice((self.subset, '$range')))}"
        inner = f"SELECT {self.key}, {window} AS w FROM {rows}"
        return f"SELECT {self.key}, avg(w), max(w) FROM ({inner}) AS t GROUP BY {self.key}"

    def ordered(self) -> str:
        order = self.rng.choice((f"ts, {self.key}", f"ts DESC, {self.key}", f"{self.key}, ts"))
        rows = self._rows(self._perhaps(self.subset))
        limit = self.rng.choice((10, 100, 1000))
        return f"SELECT {self.key}, ts, {self.x} FROM {rows} ORDER BY {order} LIMIT {limit}"

    def latest(self) -> str:
        rank = f"row_number() OVER (PARTITION BY {self.key} ORDER BY ts DESC)"
        inner = f"SELECT *, {rank} AS n FROM {self.table} {where(self.signal, self.subset)}"
        newest = self.rng.choice(("= 1", "<= 2", "< 6"))
        return f"SELECT {self.key}, ts, {self.x} FROM ({inner}) AS t WHERE n {newest}"

    def other(self) -> str:
        band = self.rng.choice(("floor({} / 20)", "floor(sqrt(abs({})))", "ceil(ln(abs({}) + 2))"))
        rows = f"{self.table} {where(self._perhaps('$range'))}"
        return self._select([band.format(self.x)], rows)


PRODUCTIONS: dict[str, tuple[Callable[[Draw], str], int]] = {
    "flatten": (Draw.flatten, 2),
    "keys": (Draw.keys, 2),
    "time": (Draw.time, 2),
    "split": (Draw.split, 3),
    "states": (Draw.states, 3),
    "windows": (Draw.windows, 2),
    "ordered": (Draw.ordered, 1),
    "latest": (Draw.latest, 1),
    UNPLANNED: (Draw.other, 4),
}


def drawn(rng: Random) -> Iterator[Query]:
    for kind, (production, count) in PRODUCTIONS.items():
        for number in range(1, count + 1):
            yield Query(f"{kind}/drawn-{number}", production(Draw(rng)))
