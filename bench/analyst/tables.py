"""The tables that are queried: four of readings, and a few small ones that describe them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bench.dataset import GENERATION, Dataset
from bench.workloads import fleet, plant
from bench.workloads.workload import HOUR, SECOND, START, TIME, Shape, Workload, line_name

BATCH_ROWS = 1 << 20
ALARMS = 500
VENUES = ("ARCA", "BATS", "EDGX", "IEX", "NASDAQ", "NYSE")
SECTORS = ("energy", "finance", "health", "industry", "retail", "technology", "utilities")


@dataclass(frozen=True)
class Scale:
    hours: int
    machines: int
    trucks: int
    symbols: int
    ticks: int
    """Of trades, and of quotes."""


SCALES = {
    "tiny": Scale(hours=3, machines=6, trucks=24, symbols=12, ticks=20_000),
    "small": Scale(hours=30, machines=8, trucks=100, symbols=50, ticks=1_000_000),
    "default": Scale(hours=72, machines=28, trucks=400, symbols=200, ticks=10_000_000),
}


def machine(number: int) -> str:
    return plant.WORKLOAD.device_format.format(number)


def truck(number: int) -> str:
    return fleet.WORKLOAD.device_format.format(number)


def symbol(number: int) -> str:
    return f"S{number:03}"


def in_series_order(workload: Workload, shape: Shape, seed: int) -> Iterator[pa.Table]:
    """The rows of another workload, sorted, without those that were sent again."""
    arrivals = workload.generate(shape, workload.devices(shape), np.random.default_rng(seed))
    rows = pa.concat_tables(arrivals)
    columns = {name: rows[name] for name in rows.column_names}
    del rows
    places = np.zeros(len(columns["ts"]), np.int64)
    for name in workload.keys:
        encoded = columns[name].combine_chunks().dictionary_encode()
        ranks = np.argsort(np.argsort(encoded.dictionary.to_pylist()))
        places = places * len(ranks) + ranks[np.asarray(encoded.indices)]
    places = places * (shape.end - START) + np.asarray(columns["ts"].cast(pa.int64())) - START
    order = np.unique(places, return_index=True)[1]
    yield pa.table({name: columns.pop(name).take(order) for name in workload.schema.names})


def plant_rows(scale: Scale, seed: int) -> Iterator[pa.Table]:
    return in_series_order(plant.WORKLOAD, Shape(scale.machines, scale.hours), seed)


def fleet_rows(scale: Scale, seed: int) -> Iterator[pa.Table]:
    return in_series_order(fleet.WORKLOAD, Shape(scale.trucks, scale.hours), seed)


def ticks(
    scale: Scale, seed: int, rng: np.random.Generator
) -> Iterator[tuple[dict[str, pa.Array], NDArray[np.float64]]]:
    """For each symbol, its key and times, and the middle price then. A few are much the busiest.

    The prices depend on `seed` alone, so that trades and quotes follow the same ones.
    """
    market = np.random.default_rng(seed)
    shares = market.permutation(1 / np.arange(3, scale.symbols + 3))
    span = scale.hours * HOUR
    for number, share in enumerate(shares / shares.sum()):
        walk = market.uniform(20, 400) * np.exp(market.normal(0, 5e-5, span // SECOND).cumsum())
        offsets = np.unique(rng.integers(0, span, round(scale.ticks * share)))
        names = pa.repeat(symbol(number), len(offsets))
        yield {"symbol": names, "ts": pa.array(START + offsets, TIME)}, walk[offsets // SECOND]


def lots(rng: np.random.Generator, count: int) -> NDArray[np.int32]:
    return (rng.geometric(0.3, count) * 100).astype(np.int32)


def trade_rows(scale: Scale, seed: int) -> Iterator[pa.Table]:
    rng = np.random.default_rng([seed, 1])
    for columns, middle in ticks(scale, seed, rng):
        count = len(middle)
        buys = rng.integers(0, 2, count)
        yield pa.table(
            {
                **columns,
                "price": (middle + (buys - 0.5) * rng.uniform(0, 0.06, count)).round(2),
                "size": lots(rng, count) - rng.integers(0, 100, count, np.int32),
                "side": pa.array(["sell", "buy"]).take(buys),
                "venue": pa.array(VENUES).take(rng.integers(0, len(VENUES), count)),
            }
        )


def quote_rows(scale: Scale, seed: int) -> Iterator[pa.Table]:
    rng = np.random.default_rng([seed, 2])
    for columns, middle in ticks(scale, seed, rng):
        half = rng.uniform(0.006, 0.03, len(middle))
        prices = {"bid": (middle - half).round(2), "ask": (middle + half).round(2)}
        sizes = {name: lots(rng, len(middle)) for name in ("bid_size", "ask_size")}
        yield pa.table({**columns, **prices, **sizes})


def machine_rows(scale: Scale, seed: int) -> Iterator[pa.Table]:
    yield pa.Table.from_pylist(
        [
            {
                "device_id": machine(i),
                "line": line_name(i // 4),
                "site": ("Graz", "Lyon", "Turku")[i % 3],
                "rated_temperature": 70.0 + i % 4,
            }
            for i in range(scale.machines)
        ]
    )


def truck_rows(scale: Scale, seed: int) -> Iterator[pa.Table]:
    """Every twentieth truck is missing, for outer joins."""
    yield pa.Table.from_pylist(
        [
            {"truck_id": truck(i), "depot": f"depot-{i % 8}", "model": f"model-{i % 5}"}
            for i in range(scale.trucks)
            if i % 20 != 19
        ]
    )


def symbol_rows(scale: Scale, seed: int) -> Iterator[pa.Table]:
    yield pa.Table.from_pylist(
        [{"symbol": symbol(i), "sector": SECTORS[i % len(SECTORS)]} for i in range(scale.symbols)]
    )


def alarm_rows(scale: Scale, seed: int) -> Iterator[pa.Table]:
    rng = np.random.default_rng([seed, 3])
    yield pa.table(
        {
            "alarm_id": np.arange(ALARMS),
            "device_id": [machine(i) for i in rng.integers(0, scale.machines, ALARMS)],
            "raised": pa.array(START + rng.integers(HOUR, scale.hours * HOUR, ALARMS), TIME),
        }
    )


@dataclass(frozen=True)
class Table:
    name: str
    generate: Callable[[Scale, int], Iterator[pa.Table]]
    keys: tuple[str, ...] = ()
    """The series key of a table of readings, whose time column is `ts`."""

    def file(self, dataset: Dataset) -> Path:
        return folder(dataset) / f"{self.name}.arrow"

    def write(self, dataset: Dataset) -> None:
        """Generates the rows, unless their file is there."""
        file = self.file(dataset)
        if file.exists():
            return
        rows = pa.concat_tables(self.generate(SCALES[dataset.size], dataset.seed))
        partial = file.with_suffix(".partial")
        with pa.ipc.new_file(partial, rows.schema) as writer:
            writer.write_table(rows, BATCH_ROWS)
        partial.rename(file)

    def read(self, dataset: Dataset) -> pa.Table:
        return pa.ipc.open_file(pa.memory_map(str(self.file(dataset)))).read_all()


def folder(dataset: Dataset) -> Path:
    """Holds the generated rows, and each engine's tables."""
    return dataset.folder / f"{dataset.name}-{dataset.size}-{dataset.seed}-v{GENERATION}"


TABLES = (
    Table("plant", plant_rows, plant.WORKLOAD.keys),
    Table("fleet", fleet_rows, fleet.WORKLOAD.keys),
    Table("trades", trade_rows, ("symbol",)),
    Table("quotes", quote_rows, ("symbol",)),
    Table("machines", machine_rows),
    Table("trucks", truck_rows),
    Table("symbols", symbol_rows),
    Table("alarms", alarm_rows),
)
