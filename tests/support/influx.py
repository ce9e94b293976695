"""Speaks InfluxDB's HTTP APIs, to Varve or to a real InfluxDB."""

import contextlib
import http.client
import json
import socket
import subprocess
import time
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from support.paths import DEPS

PATHS = {1: "/write", 2: "/api/v2/write", 3: "/api/v3/write_lp"}


class Reply(NamedTuple):
    status: int
    body: dict | None
    headers: http.client.HTTPMessage


class Influx:
    def __init__(self, url, token=None):
        self.address = urlsplit(url).netloc
        self.headers = {"Authorization": f"Token {token}"} if token else {}

    def ask(self, method, path, body=None, headers=None, **parameters):
        given = {name: value for name, value in parameters.items() if value is not None}
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as link:
            link.request(method, f"{path}?{urlencode(given)}", body, self.headers | (headers or {}))
            response = link.getresponse()
            text = response.read()
        return Reply(response.status, json.loads(text) if text else None, response.headers)

    def write(self, lines, version=1, db="d", headers=None, **parameters):
        body = lines.encode() if isinstance(lines, str) else lines
        parameters["bucket" if version == 2 else "db"] = db
        return self.ask("POST", PATHS[version], body, headers, **parameters)

    def refusals(self, lines, **parameters):
        """Writes what fits, and gives the cause for the number of each line that does not."""
        reply = self.write(lines, 3, **({"precision": "second"} | parameters))
        assert reply.status in (204, 400), reply
        listed = reply.body["data"] if reply.body else []
        return {each["line_number"]: each["error_message"] for each in listed}

    def query(self, statement, **parameters):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return self.ask("POST", "/query", urlencode({"q": statement}), form, **parameters)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextlib.contextmanager
def real_influxdb(folder):
    address = free_address()
    configuration = folder / "influxdb.toml"
    configuration.write_text(f"""
        reporting-disabled = true
        bind-address = "{free_address()}"
        meta = {{dir = "{folder}/meta"}}
        data = {{dir = "{folder}/data", wal-dir = "{folder}/wal"}}
        monitor = {{store-enabled = false}}
        http = {{bind-address = "{address}"}}
        """)
    program = DEPS / "influxdb" / "usr" / "bin" / "influxd"
    process = subprocess.Popen([program, "-config", configuration], stderr=subprocess.DEVNULL)
    influx = Influx(f"http://{address}")
    try:
        for _ in range(600):
            with contextlib.suppress(ConnectionError):
                influx.ask("GET", "/ping")
                break
            time.sleep(0.05)
        yield influx
    finally:
        process.kill()
        process.wait()
