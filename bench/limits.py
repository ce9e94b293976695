"""What a table's metadata costs as it grows: the numbers of docs/guarantees.md.

Usage: PYTHONPATH=build/python build/deps/venv/bin/python -m bench.limits

Each table is built in a temporary folder, from one-row files of three columns
and _ingest_ts, one for each hour, with maintenance off. Sizes are those of the newest version, its
manifest list and its live manifests. Times are user and system CPU time, the median of five, with
one thread, so they leave out waiting for a disk or a bucket. An append adds one row, and "open"
starts from a new Lake. Real files have more columns and less regular bounds, which make manifests
larger and slower to read. The manual's figures are from a build at -O1 on two busy cores.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import varve

START = datetime(2000, 1, 1, tzinfo=UTC)
REPEATS = 5

# Live files, and how many of them each commit adds.
CASES = [
    (10, 1),
    (100, 1),
    (1000, 1),
    (1000, 1000),
    (10_000, 10_000),
    (100_000, 10_000),
    (100_000, 512),
]


def hours(first: int, count: int) -> pa.Table:
    """One row, and so one file, for each hour."""
    times = [START + timedelta(hours=hour) for hour in range(first, first + count)]
    return pa.table({"device": ["a"] * count, "ts": times, "value": [1.0] * count})


def cpu_ms(action: Callable[[], object]) -> float:
    """The median of user and system time, over all threads."""
    times = []
    for _ in range(REPEATS):
        before = time.process_time()
        action()
        times.append(time.process_time() - before)
    return statistics.median(times) * 1000


def newest_bytes(folder: Path, pattern: str) -> int:
    return max(folder.glob(pattern), key=lambda path: path.stat().st_mtime_ns).stat().st_size


def live_manifests(folder: Path) -> list[Path]:
    newest = max(folder.glob("snap-*.avro"), key=lambda path: path.stat().st_mtime_ns)
    with newest.open("rb") as file:
        records: list[Any] = list(fastavro.reader(file))
    return [Path(record["manifest_path"].removeprefix("file://")) for record in records]


def measure(warehouse: Path, files: int, files_per_commit: int) -> dict[str, str]:
    def reopen() -> varve.Table:
        return varve.Lake(warehouse, settings={"threads": 1}).table("bench.t")

    varve.Lake(warehouse).create_table(
        "bench.t",
        "device:string,ts:timestamptz,value:double",
        time_column="ts",
        series_key="device",
        chunk="hour",
        auto_maintain=False,
        compact_cold_after="off",
    )
    table = reopen()
    for first in range(0, files, files_per_commit):
        table.append(hours(first, min(files_per_commit, files - first)))

    folder = warehouse / "bench" / "t" / "metadata"
    manifests = live_manifests(folder)
    row = hours(files, 1)
    hour_end = START + timedelta(hours=1)
    counts = {
        "Files": files,
        "Manifests": len(manifests),
        "Snapshots": len(table.history()),
        "Version, bytes": newest_bytes(folder, "v*.metadata.json"),
        "List, bytes": newest_bytes(folder, "snap-*.avro"),
        "Manifests, bytes": sum(path.stat().st_size for path in manifests),
    }
    times = {
        "Open and read an hour, ms": cpu_ms(lambda: reopen().scan(end=hour_end)),
        "Append, ms": cpu_ms(lambda: table.append(row)),
        "Open and append, ms": cpu_ms(lambda: reopen().append(row)),
        "Append and maintain, ms": cpu_ms(lambda: table.append(row, maintain=True)),
    }
    return {name: f"{count:,}" for name, count in counts.items()} | {
        name: f"{ms:.1f}" for name, ms in times.items()
    }


def main() -> None:
    for index, case in enumerate(CASES):
        with tempfile.TemporaryDirectory() as warehouse:
            row = measure(Path(warehouse), *case)
        if index == 0:
            print("|", " | ".join(row), "|")
            print("|--:" * len(row) + "|")
        print("|", " | ".join(row.values()), "|", flush=True)


if __name__ == "__main__":
    main()
