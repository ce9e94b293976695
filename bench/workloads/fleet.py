"""Wide rows like the readings of TSBS IoT: seven clamped random walks a truck, every 10 s."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from bench.workloads.workload import SECOND, START, TIME, WINDOW, Shape, Workload

PERIOD = 10 * SECOND
NULLS = 0.01

# The lowest value, the highest, the largest step and the decimals.
WALKS = {
    "latitude": (-90, 90, 0.005, 5),
    "longitude": (-180, 180, 0.005, 5),
    "elevation": (0, 5000, 10, 0),
    "velocity": (0, 100, 10, 0),
    "heading": (0, 360, 5, 0),
    "grade": (0, 100, 5, 0),
    "fuel_consumption": (0, 50, 5, 1),
}
SCHEMA = pa.schema({"truck_id": pa.string(), "ts": TIME} | dict.fromkeys(WALKS, pa.float64()))


def generate(shape: Shape, devices: pa.Array, rng: np.random.Generator) -> Iterator[pa.Table]:
    ticks = WINDOW // PERIOD
    low, high, step, decimals = np.array(list(WALKS.values())).T[:, :, np.newaxis]
    level = rng.uniform(low, high, (len(WALKS), shape.devices))
    trucks = devices.take(np.tile(np.arange(shape.devices), ticks))
    offsets = np.repeat(np.arange(ticks) * PERIOD, shape.devices)

    for window in range(shape.windows):
        history = []
        for _ in range(ticks):
            level = np.clip(level + rng.uniform(-1, 1, level.shape) * step, low, high)
            history.append(level)
        columns = [
            pa.array(values.round(int(digits)), mask=rng.random(len(values)) < NULLS)
            for values, digits in zip(np.hstack(history), decimals.flat, strict=True)
        ]
        yield pa.table([trucks, START + window * WINDOW + offsets, *columns], schema=SCHEMA)


WORKLOAD = Workload(
    name="fleet",
    schema=SCHEMA,
    keys=("truck_id",),
    value="fuel_consumption",
    device_format="truck-{:04}",
    shapes={"tiny": Shape(50, 2), "small": Shape(100, 30), "default": Shape(500, 72)},
    generate=generate,
    limit=49.9,
    series_per_device=1,
    gauge={},
    dense={},
    counter={},
    has_nulls=True,
)
