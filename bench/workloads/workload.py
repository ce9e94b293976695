"""What a workload must say about itself for any peer to load and query it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WINDOW = 5 * MINUTE
WINDOWS_PER_HOUR = HOUR // WINDOW
START = 1_740_960_000 * SECOND  # 2025-03-03T00:00Z
TIME = pa.timestamp("us", "UTC")
DEVICES_PER_LINE = 10

Filter = Mapping[str, Sequence[str]]
"""The values to keep, for each key column named."""


@dataclass(frozen=True)
class Shape:
    devices: int
    hours: int

    @property
    def windows(self) -> int:
        return self.hours * WINDOWS_PER_HOUR

    @property
    def end(self) -> int:
        return START + self.hours * HOUR


@dataclass(frozen=True)
class Workload:
    name: str
    schema: pa.Schema
    keys: tuple[str, ...]
    """The series key. Its first column names the device. The time column is always `ts`."""
    value: str
    """The column that the queries read."""
    device_format: str
    shapes: Mapping[str, Shape]
    generate: Callable[[Shape, pa.Array, np.random.Generator], Iterator[pa.Table]]
    """Given the device names, yields the rows that arrive in each five minutes."""
    limit: float
    """A value that few readings pass."""
    series_per_device: int
    gauge: Filter
    """One ordinary signal of each device. Empty where a device has only one series."""
    dense: Filter
    counter: Filter
    has_nulls: bool = False

    def devices(self, shape: Shape) -> pa.Array:
        return pa.array([self.device_format.format(i) for i in range(shape.devices)])

    def assets(self, shape: Shape) -> pa.Table:
        lines = [line_name(i // DEVICES_PER_LINE) for i in range(shape.devices)]
        return pa.table({self.keys[0]: self.devices(shape), "line": lines})


def line_name(number: int) -> str:
    return f"line-{number:02}"
