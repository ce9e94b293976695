"""Narrow rows from machines with ten signals each, with gaps, late rows and resent rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bench.workloads.workload import SECOND, START, TIME, WINDOW, Shape, Workload

SCHEMA = pa.schema(
    {
        "device_id": pa.string(),
        "metric": pa.string(),
        "ts": TIME,
        "value": pa.float64(),
        "quality": pa.int32(),
    }
)

# Each is a chance for one machine's five minutes: a gateway delays or repeats a whole upload.
LATE = 0.06
RESENT = 0.015
OUTAGE = 0.003
COUNTER_RESET = 0.002

GOOD, UNCERTAIN = 192, 64
ROW = np.dtype(
    [("device", "i4"), ("metric", "i4"), ("ts", "i8"), ("value", "f8"), ("quality", "i4")],
    align=True,
)
Rows = NDArray[np.void]


@dataclass(frozen=True)
class Signal:
    name: str
    seconds: int
    mean: float = 0
    step: float = 0
    kind: str = "gauge"


SIGNALS = (
    Signal("vibration", 1, mean=4, step=0.02),
    Signal("temperature", 10, mean=70, step=0.15),
    Signal("pressure", 10, mean=6, step=0.01),
    Signal("current", 10, mean=32, step=0.2),
    Signal("speed", 10, mean=1450, step=1.5),
    Signal("oil_level", 60, mean=80, step=0.05),
    Signal("humidity", 60, mean=45, step=0.3),
    Signal("energy", 60, step=0.4, kind="counter"),
    Signal("state", 5, kind="on change"),
    Signal("setpoint", 5, mean=60, kind="on change"),
)
CHANGE = 0.04


def readings(
    signal: Signal, level: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    """A window's values by tick and machine, NaN where none is sent. Moves `level` on."""
    size = (WINDOW // SECOND // signal.seconds, len(level))
    if signal.kind == "on change":
        return np.where(rng.random(size) < CHANGE, signal.mean + rng.integers(0, 5, size), np.nan)
    if signal.kind == "counter":
        level[rng.random(len(level)) < COUNTER_RESET] = 0
        steps = rng.random(size) * signal.step
    else:
        steps = rng.normal(0, signal.step, size) + (signal.mean - level) * 0.02 / size[0]
    values: NDArray[np.float64] = level + steps.cumsum(axis=0)
    level[:] = values[-1]
    return values.round(3)


def measure(
    start: int, levels: NDArray[np.float64], phases: NDArray[np.int64], rng: np.random.Generator
) -> Rows:
    """All that the machines measure in one window, in time order."""
    parts = []
    for metric, signal in enumerate(SIGNALS):
        values = readings(signal, levels[metric], rng)
        tick, device = np.nonzero(~np.isnan(values))
        rows = np.empty(len(tick), ROW)
        rows["device"] = device
        rows["metric"] = metric
        rows["ts"] = start + tick * signal.seconds * SECOND + phases[device]
        rows["value"] = values[tick, device]
        rows["quality"] = np.where(rng.random(len(tick)) < 0.001, UNCERTAIN, GOOD)
        parts.append(rows)
    rows = np.concatenate(parts)
    return rows.take(np.argsort(rows["ts"], kind="stable"))


def generate(shape: Shape, devices: pa.Array, rng: np.random.Generator) -> Iterator[pa.Table]:
    count = shape.devices
    metrics = pa.array([signal.name for signal in SIGNALS])
    levels = np.array([signal.mean + rng.random(count) * signal.step * 20 for signal in SIGNALS])
    phases = rng.integers(0, 1000, count) * 1000
    silent_until = np.zeros(count, np.int64)
    arriving: defaultdict[int, list[Rows]] = defaultdict(list)
    last = shape.windows - 1

    for window in range(shape.windows):
        rows = measure(START + window * WINDOW, levels, phases, rng)
        silent_until[rng.random(count) < OUTAGE] = window + rng.integers(2, 7)
        running = silent_until <= window
        late = running & (rng.random(count) < LATE)
        resent = running & (rng.random(count) < RESENT)
        for chosen, least, most in ((late, 12, 72), (resent, 1, 12)):
            for device in np.flatnonzero(chosen):
                due = min(window + int(rng.integers(least, most + 1)), last)
                arriving[due].append(rows.compress(rows["device"] == device))

        on_time = rows.compress((running & ~late)[rows["device"]])
        rows = np.concatenate([on_time, *arriving.pop(window, [])])
        keys = [devices.take(rows["device"]), metrics.take(rows["metric"])]
        yield pa.table([*keys, rows["ts"], rows["value"], rows["quality"]], schema=SCHEMA)


WORKLOAD = Workload(
    name="plant",
    schema=SCHEMA,
    keys=("device_id", "metric"),
    value="value",
    device_format="machine-{:03}",
    shapes={"tiny": Shape(10, 2), "small": Shape(20, 30), "default": Shape(100, 72)},
    generate=generate,
    limit=77,
    series_per_device=len(SIGNALS),
    gauge={"metric": ["temperature"]},
    dense={"metric": ["vibration"]},
    counter={"metric": ["energy"]},
)
