"""The latency of a small commit, to a table with the schema of the `many` workload."""

import itertools
from collections.abc import Iterator
from time import perf_counter

import numpy as np
import pyarrow as pa

from bench.peers.peer import Peer
from bench.results import Result
from bench.sizes import SIZES
from bench.task import Task
from bench.workloads.workload import SECOND, START, Shape

ROWS = 1000


def small_batches(task: Task, devices: pa.Array) -> Iterator[pa.Table]:
    """One row a second from each of 1,000 devices, drawn anew each time."""
    rng = np.random.default_rng(task.dataset.seed)
    for tick in itertools.count(1):
        chosen = devices.take(rng.choice(len(devices), ROWS, replace=False))
        yield rows_at(task, chosen, START + tick * SECOND, rng)


def rows_at(task: Task, devices: pa.Array, time: int, rng: np.random.Generator) -> pa.Table:
    columns = [devices, np.full(len(devices), time), rng.normal(50, 10, len(devices)).round(3)]
    return pa.table(columns, schema=task.dataset.workload.schema)


def timed_appends(peer: Peer, batches: Iterator[pa.Table], count: int, box: float) -> list[float]:
    times = []
    deadline = perf_counter() + box
    for rows in itertools.islice(batches, count):
        start = perf_counter()
        peer.append(rows)
        times.append(perf_counter() - start)
        if perf_counter() > deadline:
            break
    return times


def commit(peer: Peer, task: Task, result: Result) -> None:
    size = SIZES[task.dataset.size]
    series = size.many_series if result.measure == "commit/series" else ROWS
    devices = task.dataset.workload.devices(Shape(series, 0))
    batches = small_batches(task, devices)
    peer.create()
    peer.append(rows_at(task, devices, START, np.random.default_rng(task.dataset.seed)))

    behind = 1
    if result.measure == "commit/history":
        behind += len(timed_appends(peer, batches, size.commits_behind - 1, size.long_box))
    times = timed_appends(peer, batches, size.commits, size.short_box)
    peer.settle()
    result.figures = {"seconds": float(np.median(times)), "p99": float(np.percentile(times, 99))}
    result.note = f"{len(times)} timed, after {behind:,}, with {series:,} series"
