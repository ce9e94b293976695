"""The timed work, done inside a worker. Each step fills in one result."""

from collections.abc import Callable

from bench.peers.peer import Peer
from bench.results import Result
from bench.steps import analyst, changes, commits, loads, reads
from bench.task import Task

STEPS: dict[str, Callable[[Peer, Task, Result], None]] = {
    "bulk": loads.bulk,
    "stream": loads.stream,
    "scatter": loads.scatter,
    "maintain": loads.maintain,
    "csv": loads.import_csv,
    "commit": commits.commit,
    "query": reads.query,
    "query-once": reads.query_once,
    "rollup": reads.rollup,
    "change-load": changes.load,
    "change": changes.change,
    "store": analyst.store,
    "query-analyst": analyst.query,
}
