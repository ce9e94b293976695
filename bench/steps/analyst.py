"""The steps of the `analyst` workload. The clock stops when the whole answer is an Arrow table."""

import ctypes
from collections.abc import Callable
from random import Random
from statistics import median, median_low
from time import perf_counter, process_time

import pyarrow as pa

from bench.analyst.query import Query, kind_of, literals
from bench.analyst.tables import SCALES, TABLES
from bench.answers import digest
from bench.peers.peer import Peer
from bench.results import Result
from bench.sizes import SIZES
from bench.task import Task

SLOW = 1.0
"""A query that takes this many seconds is not repeated."""
MOST_RUNS = 15
WHOLE_TABLE_RUNS = 7
"""The first two or three grow the heap."""
NEW_TEXTS = 200
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def store(peer: Peer, task: Task, result: Result) -> None:
    start = perf_counter()
    for table in TABLES:
        peer.store(f"bench.{table.name}", table.keys, table.read(task.dataset))
    result.figures = {"seconds": perf_counter() - start}


def repeat(peer: Peer, work: Callable[[int], pa.Table], task: Task, result: Result) -> None:
    """Takes the lower median of the runs, so that the first, which warms, seldom counts."""
    budget = SIZES[task.dataset.size].repeat_time / 2
    times: list[float] = []
    cpu: list[float] = []
    is_whole = kind_of(result.measure) == "whole"
    least = WHOLE_TABLE_RUNS if is_whole else 2
    while len(times) < least or (sum(times[1:]) < budget and len(times) < MOST_RUNS):
        peer.forget_plans()
        start, cpu_start = perf_counter(), process_time()
        answer = work(len(times))
        times.append(perf_counter() - start)
        cpu.append(process_time() - cpu_start)
        if len(times) == 1:
            result.answer, rows = digest(answer), answer.num_rows
        del answer
        if times[0] > SLOW and not is_whole:
            break
    result.figures = {"seconds": median_low(times), "cpu": median_low(cpu), "answer_rows": rows}


def text_for(peer: Peer, task: Task, query: Query) -> str:
    if task.peer in ("varve", "duckdb"):
        if query.view:
            peer.query(f"CREATE OR REPLACE TEMP VIEW recent AS {query.view}")
        return query.sql
    from bench.analyst.dialects import translate  # Only these peers' environments have sqlglot.

    return translate(query, task.peer)


def ask(peer: Peer, task: Task, result: Result) -> None:
    """A comment makes each run's text new, so that no plan or constant is kept from the last."""
    verb, rest = text_for(peer, task, task.queries[result.measure]).split(maxsplit=1)
    repeat(peer, lambda run: peer.query(f"{verb} /* {run} */ {rest}"), task, result)
    result.note = peer.route()


def new_text(peer: Peer, task: Task, result: Result) -> None:
    """One small query, each time for another series and time, as from a dashboard."""
    rng = Random(task.dataset.seed)
    times, cpu, answers = [], [], []
    for run in range(NEW_TEXTS):
        query = task.queries[result.measure].filled(literals(SCALES[task.dataset.size], rng))
        sql = f"{query.sql} LIMIT {1000 + run}"
        start, cpu_start = perf_counter(), process_time()
        answers.append(peer.query(sql))
        times.append(perf_counter() - start)
        cpu.append(process_time() - cpu_start)
    result.answer, result.note = digest(pa.concat_tables(answers)), peer.route()
    result.figures = {"seconds": median(times), "cpu": median(cpu)}


def keep_freed_memory() -> None:
    """Otherwise a large answer measures how fast the machine hands out fresh pages."""
    libc = ctypes.CDLL(None)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(M_MMAP_MAX, 0)


def whole(peer: Peer, task: Task, result: Result) -> None:
    way, _, name = result.measure.removeprefix("whole/").partition("-")
    columns = next(each for each in TABLES if each.name == name).read(task.dataset).column_names
    read = peer.scan if way == "scan" else peer.select
    keep_freed_memory()
    repeat(peer, lambda _: read(f"bench.{name}", columns), task, result)
    result.note = peer.route() if way == "sql" else ""


def query(peer: Peer, task: Task, result: Result) -> None:
    {"whole": whole, "small": new_text}.get(kind_of(result.measure), ask)(peer, task, result)
