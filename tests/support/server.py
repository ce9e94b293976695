"""Runs `varve serve` on loopback as a user does, and talks to it."""

import http.client
import json
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from email.message import Message

import varve


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.json()["error"]


def eventually(condition, seconds=60):
    """Waits until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)
    return result


class Server:
    """Use it in a `with`. `token` is the one that its first start made, unless one is given.
    `command` is the support.command.Command of its warehouse, and `tls` a client's SSLContext."""

    def __init__(self, command, *flags, token=None, tls=None):
        self.command = command
        self.tls = tls
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command.prefix, "serve", "--json", "--http", "127.0.0.1:0", *map(str, flags)],
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env=command.env,
        )
        first = self.process.stdout.readline()
        assert first, self.log()
        self.address = json.loads(first)["http"]
        self.postgres = json.loads(first)["postgres"]
        self.port = int(self.address.rpartition(":")[2])
        self.url = f"http{'s' if tls else ''}://{self.address}"
        self.token = token
        if token is None and "--no-auth" not in flags:
            self.token = json.loads(self.process.stdout.readline())["token"]

    def __enter__(self):
        return self

    def __exit__(self, kind, *details):
        try:
            if kind is None and self.process.returncode is None:
                self.stop()
        finally:
            self.kill()
            print(self.log())
            self.process.stdout.close()
            self.errors.close()

    def stop(self, status=0):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(120) == status, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        with open(f"/proc/self/fd/{self.errors.fileno()}") as file:
            return file.read()

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection(self.address, context=self.tls, timeout=120)
        return http.client.HTTPConnection(self.address, timeout=120)

    def request(self, method, path, body=None, headers=None, *, token=..., connection=None):
        """With the server's token, unless another or None is given."""
        token = self.token if token is ... else token
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        used = connection or self.connect()
        try:
            used.request(method, path, body.encode() if isinstance(body, str) else body, headers)
            response = used.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            if not connection:
                used.close()

    def post(self, table, rows, query="", headers=None, **options):
        """Sends text, bytes, or else values as JSON, to a table."""
        body = rows if isinstance(rows, str | bytes) else json.dumps(rows)
        headers = {"Content-Type": "application/json"} | (headers or {})
        return self.request("POST", f"/api/tables/{table}/rows?{query}", body, headers, **options)

    def sql(self, query, parameters=None, accept=None, **options):
        if parameters is not None:
            query = json.dumps({"query": query, "parameters": parameters})
        return self.request("POST", "/api/sql", query, accept and {"Accept": accept}, **options)

    def metrics(self):
        lines = self.request("GET", "/metrics").body.decode().splitlines()
        return {line.split()[0]: float(line.split()[1]) for line in lines if line[0] != "#"}

    def rows(self, query):
        """A query's rows as lists of text, from another process."""
        return self.command.rows(query)

    def read(self, table):
        """The rows of a table on a disk as dicts, without their ingest times."""
        rows = varve.Lake(self.command.warehouse).table(table).scan().to_pylist()
        return [{k: v for k, v in row.items() if k != "_ingest_ts"} for row in rows]
