"""Queries. The clock stops when the whole answer is an Arrow table."""

from statistics import median
from time import perf_counter

from bench.answers import digest
from bench.peers.peer import Peer
from bench.results import Result
from bench.sizes import SIZES
from bench.task import Task

SLOW = 3.0
"""A query that takes this many seconds is not repeated."""
QUICK = 0.3
"""One that takes less is repeated at least three times."""
MOST_REPEATS = 50


def query_text(peer: Peer, result: Result) -> str:
    return peer.dialect(peer.dataset).text(result.measure.rpartition("/")[2])


def query_once(peer: Peer, task: Task, result: Result) -> None:
    sql = query_text(peer, result)
    start = perf_counter()
    answer = peer.query(sql)
    seconds = perf_counter() - start
    result.figures = {"first": seconds, "seconds": seconds, "answer_rows": answer.num_rows}
    result.note = peer.query_note()
    if not task.tenth:
        result.question, result.answer = result.measure.rpartition("/")[2], digest(answer)


def query(peer: Peer, task: Task, result: Result) -> None:
    query_once(peer, task, result)
    first = result.figures["first"]
    if first > SLOW:
        return
    sql = query_text(peer, result)
    repeat_time = SIZES[task.dataset.size].repeat_time
    least = 3 if first < min(QUICK, 2 * repeat_time) else 1
    times: list[float] = []
    while len(times) < least or (sum(times) < repeat_time and len(times) < MOST_REPEATS):
        start = perf_counter()
        peer.query(sql)
        times.append(perf_counter() - start)
    result.figures |= {"seconds": median(times), "repeats": len(times)}


def rollup(peer: Peer, task: Task, result: Result) -> None:
    """Leaves it to the engine to answer a query of the raw table from an hourly rollup."""
    peer.query(peer.dialect(task.dataset).text("create_rollup"))
    peer.query("REFRESH MATERIALIZED ROLLUP bench.hourly")
    query(peer, task, result)
    peer.query("DROP MATERIALIZED ROLLUP bench.hourly")
