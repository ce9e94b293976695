"""Loads each server in turn, checks what it then has against the generator, and queries it."""

import http.client
import os
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg

from bench.devops import ask
from bench.devops.lines import START, Lines
from bench.devops.servers import SERVERS, Server
from bench.environments import InstallError
from bench.results import FAILED, NOT_RUN, Result
from bench.session import Session
from bench.sizes import SIZES

MEASURE = "load"
CLIENTS = 2
WARMING_SHARE = 10
"""One request in so many first goes to another table, so that Java has compiled its code."""


def send(server: Server, bodies: list[memoryview]) -> None:
    """Each client takes the next body as soon as its last is acknowledged."""
    waiting = deque(bodies)

    def client(_: int) -> None:
        with closing(server.connect()) as connection:
            while True:
                try:
                    body = waiting.popleft()
                except IndexError:
                    return
                connection.request("POST", server.write_path, body, server.headers)
                response = connection.getresponse()
                reply = response.read()
                if response.status != http.HTTPStatus.NO_CONTENT:
                    raise RuntimeError(f"a write gave {response.status}: {reply[:300]!r}")

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))


def warm(server: Server, bodies: list[memoryview]) -> None:
    share = bodies[: len(bodies) // WARMING_SHARE]
    send(server, [memoryview(bytes(body).replace(b"cpu,", b"warm,")) for body in share])
    time.sleep(len(share) / 20)
    os.sync()


def load(server: Server, lines: Lines) -> dict[str, float]:
    bodies = lines.requests()
    warm(server, bodies)
    start = time.perf_counter()
    send(server, bodies)
    while (count := server.count()) < lines.rows:
        if time.perf_counter() - start > SIZES[lines.size].step_limit:
            raise RuntimeError(f"only {count} of {lines.rows} rows can be queried")
        time.sleep(0.02)
    return {"seconds": time.perf_counter() - start, "rows": lines.rows}


def load_later_rows(server: Server, stop: threading.Event) -> None:
    """The same rows again and again, each time a million seconds later."""
    bodies = server.lines.requests()
    first = START // 10**6
    for millions in range(first + 1, int(time.time()) // 10**6):
        old, new = b"i %d" % first, b"i %d" % millions
        for start in range(0, len(bodies), 4 * CLIENTS):
            if stop.is_set():
                return
            some = bodies[start : start + 4 * CLIENTS]
            send(server, [memoryview(bytes(body).replace(old, new)) for body in some])
    raise RuntimeError("the rows ran out before the queries did")


def query(session: Session, server: Server, peer: str) -> None:
    for state in ("one", "sixteen"):
        for result in ask.measure(server, peer, state):
            session.record(result)
    if peer != "varve":
        return
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load_later_rows, server, stop)
        try:
            results = list(ask.measure(server, peer, "loading"))
        finally:
            stop.set()
        loading.result()
    for result in results:
        session.record(result)


def run(session: Session, lines: Lines) -> None:
    """The servers' folders stay until the end, since ext4 is slow after many deletions."""
    for peer in session.among(SERVERS):
        result = Result(lines.label, MEASURE, peer, question="totals")
        try:
            with SERVERS[peer](lines, session.folder(f"{peer}-{lines.hosts}")) as server:
                session.results.versions.setdefault(peer, server.version)
                result.figures = load(server, lines)
                result.answer = list(server.totals())
                if result.answer != lines.totals():
                    raise RuntimeError(f"it has {result.answer}, and was sent {lines.totals()}")
                if server.dialect and "queries" in session.measures:
                    query(session, server, peer)
        except InstallError as error:
            result.status, result.note = NOT_RUN, str(error)
        except (OSError, RuntimeError, http.client.HTTPException, psycopg.Error) as error:
            result.status, result.note = FAILED, str(error)
        session.record(result)
