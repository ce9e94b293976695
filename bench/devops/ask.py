"""Times the queries over PostgreSQL's protocol. Rows are received whole, but not converted."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import fmean

import numpy as np
import psycopg
import pyarrow as pa

from bench.answers import digest
from bench.devops.queries import QUERIES, Asker, Dialect
from bench.devops.servers import Server
from bench.results import Result

SECONDS = {"tiny": 0, "small": 0.3, "default": 1}
"""For each query and state. Every client asks at least once."""


class Clients:
    def __init__(self, server: Server, dialect: Dialect, count: int) -> None:
        self.lines, self.dialect = server.lines, dialect
        with ExitStack() as stack:
            self.connections = [
                stack.enter_context(psycopg.connect(server.postgres_url(), autocommit=True))
                for _ in range(count)
            ]
            self.close = stack.pop_all().close

    def asker(self, *seed: object) -> Asker:
        return Asker(self.lines, self.dialect, f"{self.lines.seed} {seed}")

    def answer(self, query: str) -> list[float]:
        rows = self.connections[0].execute(QUERIES[query](self.asker(query)).encode()).fetchall()
        return digest(pa.table({str(i): list(c) for i, c in enumerate(zip(*rows, strict=True))}))

    def ask(self, query: str, state: str, client: int) -> list[float]:
        asker = self.asker(query, state, client)
        end = time.perf_counter() + SECONDS[self.lines.size]
        times: list[float] = []
        while not times or time.perf_counter() < end:
            text = QUERIES[query](asker).encode()
            start = time.perf_counter()
            result = self.connections[client].pgconn.exec_(text)
            times.append(time.perf_counter() - start)
            if result.status != psycopg.pq.ExecStatus.TUPLES_OK:
                raise RuntimeError(f"{query}: {result.get_error_message()}")
        return times

    def time(self, query: str, state: str) -> dict[str, float]:
        """`seconds` is the mean latency over the count of clients, and so the cost of one."""
        count = len(self.connections)
        with ThreadPoolExecutor(count) as pool:
            parts = pool.map(lambda client: self.ask(query, state, client), range(count))
            times = [each for part in parts for each in part]
        return {"seconds": fmean(times) / count, "p99": float(np.quantile(times, 0.99))}


def measure(server: Server, peer: str, state: str) -> Iterator[Result]:
    """One client also checks an answer, and first warms the server up with other questions."""
    assert server.dialect
    clients = Clients(server, server.dialect, 16 if state == "sixteen" else 1)
    try:
        for query in QUERIES:
            result = Result(server.lines.label, f"{state}/{query}", peer)
            if state == "one":
                result.question, result.answer = query, clients.answer(query)
                clients.time(query, "warming")
            result.figures = clients.time(query, state)
            yield result
    finally:
        clients.close()
