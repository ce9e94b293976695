"""Cold reads from SeaweedFS on loopback, through a proxy that delays and counts each request."""

import contextlib
import importlib
import sys
import time
from dataclasses import dataclass, field, replace
from typing import Any

from bench.dataset import Dataset
from bench.environments import DEPS, ROOT, InstallError, install
from bench.peers import LAKES
from bench.results import OK, Result
from bench.session import Session
from bench.task import Task

LATENCY = 0.02
REPEATS = 3
MEASURES = ("s3/latest_all", "s3/one_hourly")


def test_support(name: str) -> Any:
    """The server and the proxy are those of the tests."""
    if str(ROOT / "tests") not in sys.path:
        sys.path.append(str(ROOT / "tests"))
    return importlib.import_module(f"support.{name}")


@dataclass
class Traffic:
    requests: list[tuple[float, float, int]] = field(default_factory=list)
    """When each was answered, when it began, and the bytes of the answer."""

    def forward(self, request: Any) -> Any:
        began = time.monotonic() - LATENCY
        reply = request.forward()
        self.requests.append((time.monotonic(), began, len(reply.body)))
        return reply

    def round_trips(self) -> int:
        """The longest chain of requests in which each began after the one before was answered."""
        trips, answered = 0, 0.0
        for end, began, _ in sorted(self.requests):
            if began >= answered:
                trips, answered = trips + 1, end
        return trips


def storage_options(endpoint: str) -> dict[str, str]:
    seaweed = test_support("seaweed")
    return {
        "aws_endpoint": endpoint,
        "aws_region": "us-east-1",
        "aws_allow_http": "true",
        "aws_access_key_id": seaweed.KEY_ID,
        "aws_secret_access_key": seaweed.SECRET,
    }


def cold_read(session: Session, task: Task, port: int) -> Result:
    traffic = Traffic()
    with test_support("proxy").Proxy(port, LATENCY, traffic.forward) as proxy:
        (result,) = session.attempt(replace(task, storage=storage_options(proxy.endpoint)))
    if result.status == OK:
        result.figures = {
            "seconds": result.figures["cold"],
            "requests": len(traffic.requests),
            "round_trips": traffic.round_trips(),
            "bytes": sum(size for _, _, size in traffic.requests),
        }
    return result


def measure_peer(session: Session, reads: Task, server: Any) -> None:
    direct = replace(reads, storage=storage_options(server.endpoint))
    for step in ("bulk", "maintain"):
        if not session.run(replace(direct, step=step, measures=(f"s3/{step}",))):
            session.skip(reads, "its table was not loaded")
            return
    for measure in reads.measures:
        task = replace(reads, measures=(measure,))
        tries = [cold_read(session, task, server.port) for _ in range(REPEATS)]
        failures = [result for result in tries if result.status != OK]
        tries.sort(key=lambda result: result.figures.get("seconds", 0))
        session.record(failures[0] if failures else tries[REPEATS // 2])


def cold_reads(session: Session, dataset: Dataset) -> None:
    tasks = [
        Task(peer, "query-once", dataset, f"s3://lake/{peer}", MEASURES)
        for peer in session.among(LAKES)
    ]
    folder = session.folder("seaweed")
    folder.mkdir()
    with contextlib.ExitStack() as stack:
        try:
            install(ROOT / "scripts" / "get-seaweedfs", DEPS / "seaweedfs")
            server = stack.enter_context(test_support("seaweed").run_seaweed(folder))
        except (InstallError, RuntimeError) as error:
            for task in tasks:
                session.skip(task, f"SeaweedFS: {error}")
            return
        for task in tasks:
            measure_peer(session, task, server)
