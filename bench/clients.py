"""A thousand clients that each send the server a line a second, early and late in a run."""

import asyncio
import json
import resource
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median, quantiles

from bench.dataset import Dataset
from bench.environments import BUILD
from bench.results import FAILED, Result
from bench.session import Session

CLIENTS = 1000
SECONDS = {"tiny": 3, "small": 30, "default": 90}
MEASURES = ("clients", "journaled")
TABLE = "bench.clients"


def output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class Crowd:
    """The run has three periods, of which the first only warms up."""

    def __init__(self, varve: Sequence[str | Path], pid: int, port: int, token: str, seconds: int):
        self.varve, self.pid, self.port, self.token, self.seconds = varve, pid, port, token, seconds
        self.start = time.perf_counter() + 1
        self.latencies: list[list[float]] = [[], [], []]
        self.memory = [0, 0, 0]
        self.files = [0, 0, 0]

    async def client(self, number: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        for second in range(self.seconds):
            # Timed from when the line was due, so that a slow reply cannot hide the next wait.
            due = self.start + second + number / CLIENTS
            await asyncio.sleep(due - time.perf_counter())
            line = f"clients,device=d{number} value={second}.5 {time.time_ns() // 1000}"
            writer.write(
                "POST /api/v2/write?bucket=bench&precision=us HTTP/1.1\r\nHost: localhost\r\n"
                f"Authorization: Token {self.token}\r\nContent-Length: {len(line)}\r\n\r\n"
                f"{line}".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            if not head.startswith(b"HTTP/1.1 204"):
                raise RuntimeError(f"the server answered {head.splitlines()[0].decode()}")
            self.latencies[3 * second // self.seconds].append(time.perf_counter() - due)
        writer.close()

    async def watch(self) -> None:
        for second in range(self.seconds):
            await asyncio.sleep(self.start + second + 0.9 - time.perf_counter())
            period = 3 * second // self.seconds
            pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
            info = await asyncio.to_thread(output, *self.varve, "info", TABLE, "--json")
            self.memory[period] = max(self.memory[period], pages * resource.getpagesize())
            self.files[period] = max(self.files[period], json.loads(info)["files"])

    async def run(self) -> None:
        await asyncio.gather(self.watch(), *map(self.client, range(CLIENTS)))

    def figures(self, period: int) -> dict[str, float]:
        return {
            "seconds": median(self.latencies[period]),
            "p99": quantiles(self.latencies[period], n=100)[-1],
            "memory": self.memory[period],
            "files": self.files[period],
        }


def load(folder: Path, has_journal: bool, seconds: int) -> Crowd:
    varve = (str(BUILD / "varve"), "-w", str(folder / "lake"))
    journal = ("--journal", str(folder / "journal")) if has_journal else ()
    token = output(*varve, "token", "add", "bench", "--access", "write").strip()
    command = (*varve, "serve", "--json", "--http", "127.0.0.1:0", *journal)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            port = int(json.loads(server.stdout.readline())["http"].rpartition(":")[2])
            crowd = Crowd(varve, server.pid, port, token, seconds)
            asyncio.run(crowd.run())
        finally:
            server.terminate()
    count = output(*varve, "sql", f"SELECT count(*) FROM {TABLE}", "--format", "csv").split()[-1]
    if int(count) != CLIENTS * seconds:
        raise RuntimeError(f"the table has {count} of {CLIENTS * seconds} rows")
    return crowd


def measure(session: Session, dataset: Dataset) -> None:
    """Takes only its size from the dataset."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for name in MEASURES:
        folder = session.folder(name)
        folder.mkdir()
        try:
            crowd = load(folder, name == "journaled", SECONDS[dataset.size])
        except (RuntimeError, OSError, EOFError, ValueError, subprocess.SubprocessError) as error:
            session.record(Result(dataset.label, f"{name}/late", "varve", FAILED, str(error)))
            continue
        for period, when in ((1, "early"), (2, "late")):
            figures = crowd.figures(period)
            session.record(Result(dataset.label, f"{name}/{when}", "varve", figures=figures))
