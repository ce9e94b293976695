"""Loading and compacting."""

from time import perf_counter

import pyarrow as pa

from bench.dataset import read_through
from bench.peers import READERS
from bench.peers.peer import Peer
from bench.results import Result
from bench.sizes import SIZES
from bench.task import Task
from bench.workloads.workload import WINDOWS_PER_HOUR


def prepare(peer: Peer, task: Task) -> list[pa.RecordBatch]:
    """Makes the empty table, and gives the batches to load."""
    peer.create()
    batches = task.dataset.batches()
    return batches[: len(batches) // 10] if task.tenth else batches


def by_hour(batches: list[pa.RecordBatch]) -> list[list[pa.RecordBatch]]:
    return [batches[i : i + WINDOWS_PER_HOUR] for i in range(0, len(batches), WINDOWS_PER_HOUR)]


def bulk(peer: Peer, task: Task, result: Result) -> None:
    rows = pa.Table.from_batches(prepare(peer, task))
    start = perf_counter()
    peer.append(rows)
    peer.settle()
    result.figures = {"seconds": perf_counter() - start, "rows": rows.num_rows}


def stream(peer: Peer, task: Task, result: Result) -> None:
    """Appends batch by batch until the time is up. A peer that is queried then gets the rest."""
    batches = prepare(peer, task)
    size = SIZES[task.dataset.size]
    queried = task.peer in READERS
    done = rows = 0
    start = perf_counter()
    for hour in by_hour(batches):
        for batch in hour:
            peer.append(pa.Table.from_batches([batch]))
            rows += batch.num_rows
        done += len(hour)
        result.progress.append(perf_counter() - start)
        if result.progress[-1] > (size.long_box if queried else size.short_box):
            break
    peer.settle()
    result.figures = {"seconds": perf_counter() - start, "rows": rows}

    if done < len(batches):
        result.note = f"timed on the first {done} of {len(batches)} batches"
        if queried:
            result.note += "; the rest went in as one"
            peer.append(pa.Table.from_batches(batches[done:]))
            peer.settle()
    if queried:
        peer.add_assets(task.dataset.workload.assets(task.dataset.shape))


def scatter(peer: Peer, task: Task, result: Result) -> None:
    """Leaves work for compaction: one commit for each hour of arrivals, with no upkeep."""
    hours = [pa.Table.from_batches(hour) for hour in by_hour(prepare(peer, task))]
    start = perf_counter()
    for rows in hours:
        peer.append_unmaintained(rows)
    result.figures = {"seconds": perf_counter() - start, "rows": sum(map(len, hours))}


def maintain(peer: Peer, task: Task, result: Result) -> None:
    start = perf_counter()
    peer.maintain()
    result.figures = {"seconds": perf_counter() - start, "bytes": peer.live_bytes()}


def import_csv(peer: Peer, task: Task, result: Result) -> None:
    file = task.dataset.csv_file
    read_through(file)
    start = perf_counter()
    rows = peer.import_csv(file)
    result.figures = {"seconds": perf_counter() - start, "rows": rows}
    result.note = f"{file.stat().st_size / 1e6:,.0f} MB of text"
