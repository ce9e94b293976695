"""A binding's runner on a Kafka topic, against a consumer that only discards the messages."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.dataset import Dataset
from bench.environments import BUILD, DEPS, ROOT, InstallError, install
from bench.results import FAILED, NOT_RUN, Result
from bench.s3 import test_support
from bench.session import Session
from bench.sizes import SIZES

PEERS = ("varve", "librdkafka")
TOPIC = "readings"
TABLE = "bench.readings"
PARTITIONS = 4
REPEATS = 3
SCHEMA = "device_id:string,metric:string,ts:timestamptz,value:double,quality:int"

# What the runner's own client has. The rest are librdkafka's defaults on both sides.
FETCHING = (
    "check.crcs=true",
    "enable.partition.eof=true",
    "fetch.wait.max.ms=100",
    "isolation.level=read_committed",
    "socket.nagle.disable=true",
)
NO_OFFSETS = ("auto.commit.enable=false", "enable.auto.offset.store=false")
# The discarding consumer is credited with the better of librdkafka's queue, at whose limit an old
# release pauses for a second, and one without a limit, which may grow out of the caches.
QUEUES = ((), ("queued.min.messages=10000000", "queued.max.messages.kbytes=2097151"))


def first_rows(dataset: Dataset) -> pa.Table:
    rows = pa.Table.from_batches(dataset.batches()).slice(0, SIZES[dataset.size].messages)
    milliseconds = pc.divide(rows["ts"].cast(pa.int64()), 1000)
    return rows.set_column(rows.schema.get_field_index("ts"), "ts", milliseconds)


def as_json(rows: pa.RecordBatch) -> list[bytes]:
    pieces: list[Any] = []
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        quote = '"' if column.type == pa.string() else ""
        pieces += [f'{"," if pieces else "{"}"{name}":{quote}', column.cast(pa.string()), quote]
    return list(pc.binary_join_element_wise(*pieces, "}", "").cast(pa.binary()).to_pylist())


def partitioned(rows: pa.Table) -> Iterator[tuple[int, bytes]]:
    """Each device keeps to one partition."""
    devices = pc.unique(rows["device_id"])
    for batch in rows.to_batches():
        partitions = np.asarray(pc.index_in(batch["device_id"], devices)) % PARTITIONS
        yield from zip(partitions.tolist(), as_json(batch), strict=True)


def fill(server: Any, rows: pa.Table) -> None:
    producer = server.producer(enable_idempotence=True, queue_buffering_max_messages=0)
    server.create_topic(TOPIC, PARTITIONS)
    for partition, message in partitioned(rows):
        producer.produce(TOPIC, message, None, partition)
    if producer.flush(300):
        raise RuntimeError("the broker did not take the messages")


def timed(*command: str | Path) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    if done.returncode != 0:
        raise RuntimeError(" ".join(done.stderr.split())[-300:])
    return time.perf_counter() - began, done.stdout


def discard(program: Path, address: str, messages: int, *queue: str) -> tuple[float, str]:
    """The seconds taken, and librdkafka's version."""
    settings = (f"bootstrap.servers={address}", *FETCHING, *NO_OFFSETS, *queue)
    seconds, output = timed(program, TOPIC, str(PARTITIONS), *settings)
    count, version = output.split()
    if int(count) != messages:
        raise RuntimeError(f"the discarding consumer read {count} of {messages} messages")
    return seconds, version


def materialize(lake: Path, address: str, readings: int) -> float:
    """`readings` is the count of rows once those that were sent again have been dropped."""
    shutil.rmtree(lake, ignore_errors=True)
    varve = (BUILD / "varve", "-w", lake)
    source = ("--source", f"kafka://{address}/{TOPIC}", "--table", TABLE, "--schema", SCHEMA)
    contract = ("--time-column", "ts", "--series-key", "device_id,metric", "--time-unit", "ms")
    timed(*varve, "bind", "add", "readings", *source, *contract)
    seconds, _ = timed(*varve, "bind", "run", "--once")
    _, output = timed(*varve, "sql", f"SELECT count(*) FROM {TABLE}", "--format", "csv")
    if (count := int(output.split()[-1])) != readings:
        raise RuntimeError(f"the table has {count} of {readings} rows")
    return seconds


def compare(session: Session, dataset: Dataset, folder: Path) -> list[Result]:
    program = folder / "discard"
    install("cc", "-O2", "-o", program, ROOT / "bench" / "peers" / "discard.c", "-lrdkafka")
    install(ROOT / "scripts" / "get-kafka", DEPS / "kafka")
    rows = first_rows(dataset)
    readings = rows.group_by(["device_id", "metric", "ts"]).aggregate([]).num_rows
    times: dict[str, list[float]] = {peer: [] for peer in PEERS}
    with test_support("kafka").KafkaServer(folder) as server:
        fill(server, rows)
        _, session.results.versions["librdkafka"] = discard(program, server.address(), len(rows))
        for _ in range(REPEATS):
            tries = [discard(program, server.address(), len(rows), *queue) for queue in QUEUES]
            times["librdkafka"].append(min(tries)[0])
            times["varve"].append(materialize(folder / "lake", server.address(), readings))
    figures = {peer: {"seconds": median(times[peer]), "rows": len(rows)} for peer in PEERS}
    return [Result(dataset.label, "bind", peer, figures=figures[peer]) for peer in PEERS]


def measure(session: Session, dataset: Dataset) -> None:
    folder = session.folder("kafka")
    folder.mkdir()
    try:
        results = compare(session, dataset, folder)
    except (InstallError, ImportError) as error:
        results = [Result(dataset.label, "bind", peer, NOT_RUN, str(error)) for peer in PEERS]
    except (RuntimeError, subprocess.TimeoutExpired) as error:
        results = [Result(dataset.label, "bind", peer, FAILED, str(error)) for peer in PEERS]
    for result in results:
        session.record(result)
