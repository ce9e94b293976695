"""One binding in a lake of its own, as the tests drive it."""

import json
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import varve
from support.command import Command

TABLE = "plant.temp"
LETTERS = "plant.temp_dead_letters"
START = datetime(2026, 3, 1, tzinfo=UTC)
SCHEMA = ["--schema", "device:string,ts:timestamptz,n:long", "--time-column", "ts"]


def reading(n, **changes):
    members = {"device": f"d{n % 5}", "ts": (START + timedelta(seconds=n)).isoformat(), "n": n}
    return json.dumps(members | changes).encode()


def readings(start, stop):
    return [reading(n) for n in range(start, stop)]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)


class Runner:
    """`varve bind run` in the background."""

    def __init__(self, command, arguments):
        self.log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command.prefix, "bind", "run", *arguments],
            stdout=subprocess.DEVNULL,
            stderr=self.log,
            env=command.env,
        )

    @property
    def said(self):
        with open(self.log.name) as log:
            return log.read()

    def stop(self, number=signal.SIGTERM, status=0):
        self.process.send_signal(number)
        assert self.process.wait(60) == status, self.said


class Bound:
    def __init__(self, broker, warehouse, storage=None):
        self.broker = broker
        self.storage = storage or {}
        flags = [flag for pair in self.storage.items() for flag in ("-o", "=".join(pair))]
        self.varve = Command(warehouse, *flags, env=broker.environment())
        self.topic = None

    def add(self, *flags, partitions=1, schema=SCHEMA, policy=None):
        """Returns what the command said."""
        self.topic = self.topic or self.broker.new_topic(partitions)
        flags = [*flags, *schema, *(["--policy", policy] if policy else [])]
        if "--timeout" not in flags:
            flags += ["--timeout", self.broker.timeout]
        source = ["--source", self.broker.url(self.topic), "--table", TABLE]
        return self.varve.run("bind", "add", "temps", *source, *flags).stderr

    def produce(self, payloads, partition=0):
        self.broker.produce(self.topic, payloads, partition)

    def once(self, now=None, status=0):
        clock = ["--now", now] if now else []
        return self.varve.run(*clock, "bind", "run", "--once", status=status).stderr

    @contextmanager
    def running(self, *arguments):
        runner = Runner(self.varve, arguments)
        try:
            yield runner
        finally:
            print(runner.said)  # For pytest to show if the test fails.
            runner.process.kill()
            runner.process.wait()
            runner.log.close()

    def listed(self, *flags):
        return next(b for b in self.varve.json("bind", "ls", *flags) if b["name"] == "temps")

    def lake(self):
        return varve.Lake(str(self.varve.warehouse), storage_options=self.storage)

    def exists(self, table=TABLE):
        return table in self.lake().tables()

    def rows(self, table=TABLE):
        """In the order of the log."""
        rows = self.lake().table(table).scan().to_pylist() if self.exists(table) else []
        keys = ("_generation", "_partition", "_offset")
        return sorted(rows, key=lambda row: [-1 if row[k] is None else row[k] for k in keys])

    def numbers(self):
        return sorted(row["n"] for row in self.rows())

    def letters(self):
        return self.rows(LETTERS)
