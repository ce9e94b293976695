"""Runs one Varve query or load over and over in this process, for a profiler to watch."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import perf_counter, process_time

from bench.dataset import Dataset
from bench.environments import BUILD
from bench.peers.peer import Peer
from bench.queries import QUERIES
from bench.results import OK
from bench.task import Task
from bench.units import describe, duration
from bench.worker import make_peer, run_step

LOADS = ("bulk", "stream", "csv", "compact", "commit/fresh", "commit/series", "commit/history")
TARGETS = (*QUERIES, "one_hour", *LOADS)
STATES = {"streamed": ("stream",), "maintained": ("stream", "maintain"), "scattered": ("scatter",)}


def open_varve(dataset: Dataset, location: Path) -> Peer:
    peer = make_peer(Task("varve", "", dataset, location, ()))
    peer.open()
    return peer


def run(dataset: Dataset, location: Path, step: str, measure: str) -> None:
    task = Task("varve", step, dataset, location, (measure,))
    peer = open_varve(dataset, location)
    start = process_time()
    result = run_step(peer, task, measure)
    print(f"{measure}: {describe(result)}, CPU {duration(process_time() - start)}  {result.note}")
    if result.status != OK:
        sys.exit(1)


def kept_warehouse(dataset: Dataset, state: str, folder: Path, reload: bool) -> Path:
    """Loads the table unless an earlier call did."""
    location = folder / f"{dataset.arrow_file.stem}-{state}"
    finished = location / "loaded"
    if reload or not finished.exists():
        shutil.rmtree(location, ignore_errors=True)
        for step in STATES[state]:
            run(dataset, location, step, step)
        finished.touch()
    return location


def rounds(seconds: float) -> Iterator[None]:
    deadline = perf_counter() + seconds
    yield
    while perf_counter() < deadline:
        yield


def loop_query(dataset: Dataset, location: Path, query: str, seconds: float) -> None:
    peer = open_varve(dataset, location)
    sql = peer.dialect(dataset).text(query)
    rows = peer.query(sql).num_rows
    wall, cpu = [], []
    for _ in rounds(seconds):
        start, start_cpu = perf_counter(), process_time()
        peer.query(sql)
        wall.append(perf_counter() - start)
        cpu.append(process_time() - start_cpu)
    print(f"{sql}\n    {rows:,} rows by {peer.query_note()} decoded, in {location}")
    times = f"median {duration(median(wall))}, best {duration(min(wall))}"
    print(f"    {query}: {times}, CPU {duration(median(cpu))}, {len(wall)} runs")


def loop_compaction(dataset: Dataset, location: Path, seconds: float) -> None:
    """A table names its files by absolute path, so it is put back in place after each round."""
    for _ in rounds(seconds):
        with tempfile.TemporaryDirectory(dir=location.parent) as spare:
            copy = shutil.copytree(location, Path(spare) / "copy")
            try:
                run(dataset, location, "maintain", "compact")
            finally:
                shutil.rmtree(location)
                copy.rename(location)


def loop_load(dataset: Dataset, folder: Path, measure: str, seconds: float) -> None:
    step = measure.partition("/")[0]
    if step == "csv":
        dataset.generate_csv()
    if step == "commit":
        dataset = replace(dataset, name="many")
    for _ in rounds(seconds):
        with tempfile.TemporaryDirectory(dir=folder) as location:
            run(dataset, Path(location), step, measure)


def loop(dataset: Dataset, target: str, state: str, seconds: float, reload: bool) -> None:
    sys.path.insert(0, str(BUILD / "python"))
    folder = BUILD / "bench" / "loop"
    folder.mkdir(parents=True, exist_ok=True)
    dataset.generate()
    if target == "compact":
        loop_compaction(dataset, kept_warehouse(dataset, "scattered", folder, reload), seconds)
    elif target in LOADS:
        loop_load(dataset, folder, target, seconds)
    else:
        loop_query(dataset, kept_warehouse(dataset, state, folder, reload), target, seconds)
