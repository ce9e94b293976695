"""The steps of the `changes` workload. The clock stops after the commit and its upkeep."""

from statistics import median_low
from time import perf_counter, process_time

import pyarrow as pa
import pyarrow.compute as pc

from bench.answers import digest
from bench.changes import rows
from bench.peers.peer import Peer
from bench.results import Result
from bench.task import Task

BUDGET = 1.0
"""A small change is repeated on other rows until it has taken so many seconds."""


def load(peer: Peer, task: Task, result: Result) -> None:
    start = perf_counter()
    peer.create()
    for day in rows.days(task.dataset, task.tenth):
        peer.append(day)
    peer.settle()
    peer.maintain()
    result.figures = {"seconds": perf_counter() - start}


def totals(peer: Peer) -> list[float]:
    values = peer.values()
    return digest(pa.table({"rows": [len(values)], "sum": [pc.sum(values).as_py()]}))


def change(peer: Peer, task: Task, result: Result) -> None:
    verb, extent = result.measure.split("/")[-2:]
    times: list[float] = []
    cpu: list[float] = []
    peer.reopen()
    for selection, source in rows.changes(task.dataset, extent, verb == "merge"):
        start, cpu_start = perf_counter(), process_time()
        if source is not None:
            peer.merge(selection, source)
        elif verb == "update":
            peer.update(selection, rows.NEW_VALUE)
        else:
            peer.delete(selection)
        peer.settle()
        times.append(perf_counter() - start)
        cpu.append(process_time() - cpu_start)
        if len(times) == 1:
            result.question, result.answer = result.measure, totals(peer)
        if sum(times) > BUDGET:
            break
    result.figures = {"seconds": median_low(times), "cpu": median_low(cpu), "cold": times[0]}
