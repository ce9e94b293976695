"""Narrow rows from very many meters, each of which reports twenty times."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from bench.workloads.workload import SECOND, START, TIME, WINDOW, Shape, Workload

POINTS = 20
SCHEMA = pa.schema({"meter_id": pa.string(), "ts": TIME, "value": pa.float64()})


def generate(shape: Shape, devices: pa.Array, rng: np.random.Generator) -> Iterator[pa.Table]:
    period = (shape.end - START) // POINTS
    phases = rng.integers(0, period // SECOND, shape.devices) * SECOND
    level = rng.normal(50, 10, shape.devices)

    for window in range(shape.windows):
        wait = (phases - window * WINDOW) % period
        due = np.flatnonzero(wait < WINDOW)
        due = due[np.argsort(wait[due], kind="stable")]
        level[due] += rng.normal(0, 0.5, len(due))
        times = START + window * WINDOW + wait[due]
        yield pa.table([devices.take(due), times, level[due].round(3)], schema=SCHEMA)


WORKLOAD = Workload(
    name="many",
    schema=SCHEMA,
    keys=("meter_id",),
    value="value",
    device_format="meter-{:07}",
    shapes={"tiny": Shape(2000, 2), "small": Shape(50_000, 24), "default": Shape(1_000_000, 24)},
    generate=generate,
    limit=80,
    series_per_device=1,
    gauge={},
    dense={},
    counter={},
)
