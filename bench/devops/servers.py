"""The servers that take the rows, and how each is asked what it has."""

import csv
import http.client
import json
import secrets
import subprocess
import time
from pathlib import Path
from typing import Self
from urllib.parse import urlencode

import psycopg

from bench.devops import queries
from bench.devops.lines import FIELDS, START, STEP, Lines
from bench.environments import BUILD, DEPS, QUESTDB_VERSION, ROOT, install, peer_python
from bench.servers import free_port, questdb_command

TOTALS = f"SELECT count(*), {', '.join(f'sum({field})' for field in FIELDS)} FROM cpu"
START_LIMIT = 60


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if done.returncode != 0:
        raise RuntimeError(" ".join(done.stderr.split())[-300:])
    return done.stdout.strip()


def last_row(text: str) -> list[int]:
    return [int(value) for value in list(csv.reader(text.splitlines()))[-1]]


class Server:
    """A process on loopback, with its data under `folder`."""

    version: str
    write_path: str
    dialect: queries.Dialect | None = None
    """If it speaks PostgreSQL's protocol."""

    def __init__(self, lines: Lines, folder: Path) -> None:
        self.lines = lines
        self.folder = folder
        self.port = free_port()
        self.postgres_port = free_port()
        self.password = secrets.token_hex()
        self.headers: dict[str, str] = {}

    def command(self) -> list[str]:
        """Installs and configures what is missing."""
        raise NotImplementedError

    def count(self) -> int:
        """The rows that a query sees."""
        raise NotImplementedError

    def totals(self) -> list[int]:
        """As `Lines.totals`."""
        raise NotImplementedError

    def postgres_url(self) -> str:
        address = f"127.0.0.1:{self.postgres_port}"
        return f"postgresql://bench:{self.password}@{address}/default?sslmode=disable"

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    def get(self, path: str, **parameters: str | int) -> str:
        connection = self.connect()
        try:
            target = f"{path}?{urlencode(parameters)}" if parameters else path
            connection.request("GET", target, headers=self.headers)
            response = connection.getresponse()
            body = response.read().decode()
        finally:
            connection.close()
        if response.status >= http.HTTPStatus.BAD_REQUEST:
            raise RuntimeError(f"{path} gave {response.status}: {body[:300]}")
        return body

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True)
        command = self.command()
        log = self.folder / "output.txt"
        with log.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + START_LIMIT
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.get("/ping")
                return self
            except (OSError, RuntimeError):
                time.sleep(0.1)
        self.__exit__()
        raise RuntimeError(f"it did not start: {' '.join(log.read_text().split())[-300:]}")

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()


class Varve(Server):
    write_path = "/write?db=default"
    dialect = queries.VARVE

    def varve(self, *arguments: str) -> list[str]:
        return [str(BUILD / "varve"), "-w", str(self.folder / "lake"), *arguments]

    def command(self) -> list[str]:
        self.version = output_of(BUILD / "varve", "--version").split()[1]
        self.password = output_of(*self.varve("token", "add", "bench", "--access", "admin"))
        self.headers = {"Authorization": f"Token {self.password}"}
        http, postgres = (f"127.0.0.1:{port}" for port in (self.port, self.postgres_port))
        return self.varve("serve", "--http", http, "--postgres", postgres)

    def query(self, sql: str) -> list[int]:
        with psycopg.connect(self.postgres_url(), autocommit=True) as connection:
            return [int(value) for value in connection.execute(sql.encode()).fetchall()[0]]

    def count(self) -> int:
        return self.query("SELECT count(*) FROM cpu")[0]

    def totals(self) -> list[int]:
        return self.query(TOTALS)


class QuestDB(Server):
    version = QUESTDB_VERSION
    write_path = "/write"
    dialect = queries.QUESTDB

    def command(self) -> list[str]:
        postgres = (
            f"pg.enabled=true\npg.net.bind.to=127.0.0.1:{self.postgres_port}\n"
            f"pg.user=bench\npg.password={self.password}\n"
        )
        return questdb_command(peer_python("questdb").parents[1], self.folder, self.port, postgres)

    def count(self) -> int:
        return last_row(self.get("/exp", query="SELECT count(*) FROM cpu"))[0]

    def totals(self) -> list[int]:
        return last_row(self.get("/exp", query=TOTALS))


class VictoriaMetrics(Server):
    write_path = "/write"

    def command(self) -> list[str]:
        installed = DEPS / "victoria-metrics"
        install(ROOT / "scripts" / "get-server", installed, "victoria-metrics")
        program = str(installed / "usr" / "bin" / "victoria-metrics")
        self.version = output_of(program, "-version") or "from Debian"
        storage = (f"-storageDataPath={self.folder / 'data'}", "-retentionPeriod=100y")
        return [program, f"-httpListenAddr=127.0.0.1:{self.port}", *storage]

    def over_all_time(self, function: str, field: str) -> int:
        span = (self.lines.steps + 1) * STEP
        query = f"sum({function}_over_time(cpu_{field}[{span}s]))"
        answer = self.get("/api/v1/query", query=query, time=START - STEP + span, nocache=1)
        return sum(int(float(each["value"][1])) for each in json.loads(answer)["data"]["result"])

    def count(self) -> int:
        """Each field is a series of its own, and a row's last is stored last."""
        self.get("/internal/force_flush")
        return self.over_all_time("count", FIELDS[-1])

    def totals(self) -> list[int]:
        return [self.count(), *(self.over_all_time("sum", field) for field in FIELDS)]


SERVERS: dict[str, type[Server]] = {
    "varve": Varve,
    "questdb": QuestDB,
    "victoriametrics": VictoriaMetrics,
}
