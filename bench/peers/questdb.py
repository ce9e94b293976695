"""QuestDB: a server that the worker starts on loopback, with a WAL table that deduplicates.

Rows go in by line protocol over HTTP and answers come back as CSV, so one listener is enough.
"""

import http.client
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

import pandas
import pyarrow as pa
import pyarrow.csv
from questdb.ingress import Sender, TimestampNanos

from bench.environments import QUESTDB_VERSION
from bench.peers.peer import Peer
from bench.queries import WindowDialect, time_text, where
from bench.servers import free_port, questdb_command
from bench.workloads.workload import SECOND

REQUEST_ROWS = 250_000


class QuestDialect(WindowDialect):
    """QuestDB runs a GROUP BY of timestamp_floor as it does SAMPLE BY."""

    table = "readings"
    assets = "assets"

    def moment(self, micros: int) -> str:
        return f"'{time_text(micros).replace(' ', 'T')}Z'"

    def bucket(self, width: int) -> str:
        return f"timestamp_floor('{width // SECOND}s', ts)"

    def micros(self, time: str) -> str:
        return f"CAST({time} AS LONG)"

    def first_and_last(self) -> tuple[str, str]:
        return f"first({self.value})", f"last({self.value})"

    def latest_all(self) -> str:
        return f"""SELECT {self.keys}, ts, {self.value} FROM readings
            LATEST ON ts PARTITION BY {self.keys}"""

    def line_rows(self, line: str) -> str:
        members = f"{self.device} IN (SELECT {self.device} FROM assets WHERE line = '{line}')"
        return f"FROM readings {where(members, self.gauge)}"


class Engine(Peer):
    version = QUESTDB_VERSION
    dialect = QuestDialect

    def open(self) -> None:
        pandas.set_option("future.infer_string", False)  # The client takes categories of objects.
        port = free_port()
        self.server = subprocess.Popen(questdb_command(Path(sys.prefix), Path(self.location), port))
        self.connection = http.client.HTTPConnection("127.0.0.1", port)
        while not self.answers():
            if self.server.poll() is not None:
                raise RuntimeError(f"the server ended with status {self.server.returncode}")
            time.sleep(0.1)
        self.sender = Sender.from_conf(
            f"http::addr=127.0.0.1:{port};auto_flush=off;request_timeout=600000;"
        )
        self.sender.establish()

    def answers(self) -> bool:
        try:
            self.query("SELECT 1")
        except ConnectionError:
            self.connection.close()
            return False
        return True

    def close(self) -> None:
        self.server.terminate()
        self.server.wait()

    def get(self, path: str, sql: str) -> bytes:
        self.connection.request("GET", f"{path}?{urlencode({'query': sql})}")
        response = self.connection.getresponse()
        body = response.read()
        if response.status != http.HTTPStatus.OK:
            raise RuntimeError(body.decode())
        return body

    def symbol(self) -> str:
        return f"SYMBOL CAPACITY {max(256, 2 * self.dataset.shape.devices)}"

    def create(self) -> None:
        types = {"string": self.symbol(), "double": "DOUBLE", "int32": "INT"}
        columns = [f"{f.name} {types.get(str(f.type), 'TIMESTAMP')}" for f in self.workload.schema]
        self.get(
            "/exec",
            f"""CREATE TABLE readings ({", ".join(columns)}) TIMESTAMP(ts) PARTITION BY DAY WAL
            DEDUP UPSERT KEYS(ts, {", ".join(self.workload.keys)})""",
        )

    def add_assets(self, assets: pa.Table) -> None:
        columns = ", ".join(f"{name} {self.symbol()}" for name in assets.column_names)
        self.get(
            "/exec",
            f"CREATE TABLE assets ({columns}, added TIMESTAMP) TIMESTAMP(added) "
            "PARTITION BY YEAR WAL",
        )
        self.send("assets", assets, TimestampNanos(0))
        self.settle()

    def send(self, table: str, rows: pa.Table, at: object) -> None:
        for start in range(0, rows.num_rows, REQUEST_ROWS):
            frame = rows.slice(start, REQUEST_ROWS).to_pandas(
                strings_to_categorical=True, coerce_temporal_nanoseconds=True
            )
            self.sender.dataframe(frame, table_name=table, at=at)
            self.sender.flush()

    def append(self, rows: pa.Table) -> None:
        self.send("readings", rows, "ts")

    def settle(self) -> None:
        behind = "SELECT suspended FROM wal_tables() WHERE writerTxn < sequencerTxn"
        while suspended := self.query(behind)[0].to_pylist():
            if any(suspended):
                raise RuntimeError("a table's write-ahead log is suspended")
            time.sleep(0.02)

    def live_bytes(self) -> int:
        return int(
            self.query("SELECT sum(diskSize) FROM table_partitions('readings')")[0][0].as_py()
        )

    def query(self, sql: str) -> pa.Table:
        return pyarrow.csv.read_csv(pa.py_buffer(self.get("/exp", sql)))
