"""Runs the workload. Rows and loaded tables are kept, and peers' results can be reused."""

import fcntl
import re
import shutil
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from random import Random

from bench.analyst import grammar, tables
from bench.analyst.query import FURTHER, Query, kind_of, literals, read_further
from bench.analyst.written import WRITTEN
from bench.dataset import Dataset
from bench.environments import BUILD
from bench.results import OK, Results
from bench.session import Session
from bench.task import Task

PEERS = ("varve", "duckdb", "clickhouse", "timelake")
FIXED_COSTS = (
    Query(
        "small/new-text",
        """SELECT time_bucket(INTERVAL '1 minute', ts) AS b, avg(value) FROM bench.plant
        WHERE device_id = $machine AND metric = 'temperature' AND ts >= $hour AND ts < $hour_end
        GROUP BY b ORDER BY b""",
    ),
    *(
        Query(f"whole/{way}-{table}", f"SELECT * FROM bench.{table}")
        for way in ("scan", "sql")
        for table in ("plant", "fleet", "trades")
    ),
)
"""Against DuckDB alone, and in no mean."""


@dataclass(frozen=True)
class Choices:
    match: str = ""
    draw: int | None = None
    """The seed of the queries, if not that of the rows."""
    earlier: Results | None = None
    reload: bool = False


def chosen(dataset: Dataset, choices: Choices) -> list[Query]:
    """Each has values of its own, so that adding a query changes no other."""
    seed = dataset.seed if choices.draw is None else choices.draw
    scale = tables.SCALES[dataset.size]
    every = [*WRITTEN, *grammar.drawn(Random(seed))]
    filled = [each.filled(literals(scale, Random(f"{seed} {each.name}"))) for each in every]
    if dataset.size == "default":  # They name its days and series.
        filled += [query for kind in FURTHER for query in read_further(kind)]
    matching = [each for each in (*FIXED_COSTS, *filled) if re.search(choices.match, each.name)]
    if not matching:
        raise ValueError(f"no query's name matches {choices.match}")
    return matching


def generate(dataset: Dataset) -> None:
    tables.folder(dataset).mkdir(parents=True, exist_ok=True)
    with (tables.folder(dataset) / "rows.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for table in tables.TABLES:
            table.write(dataset)


def location(dataset: Dataset, peer: str) -> Path:
    """Each build of Varve reads the tables that it wrote."""
    build = f"-{zlib.crc32(bytes(BUILD)):08x}" if peer == "varve" else ""
    return tables.folder(dataset) / f"{peer}{build}"


def load(session: Session, dataset: Dataset, peer: str, anew: bool) -> bool:
    folder = location(dataset, peer)
    done = folder.with_suffix(".loaded")
    if anew or not done.exists():
        done.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        if not session.run(Task(peer, "store", dataset, folder, ("store",))):
            return False
        done.touch()
    return True


def ask(session: Session, dataset: Dataset, peer: str, asked: list[Query], anew: bool) -> None:
    """Views and whole tables change a process for what follows, so they have their own."""
    groups: defaultdict[tuple[bool, bool], dict[str, Query]] = defaultdict(dict)
    for query in asked:
        groups[bool(query.view), kind_of(query.name) == "whole"][query.name] = query
    folder = location(dataset, peer)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        loaded = load(session, dataset, peer, anew)
        for group in groups.values():
            task = Task(peer, "query-analyst", dataset, folder, tuple(group), queries=group)
            if loaded:
                session.run(task)
            else:
                session.skip(task, "its tables were not loaded")


def reuse(session: Session, dataset: Dataset, peer: str, query: Query, earlier: Results) -> bool:
    found = earlier.find(dataset.label, query.name, peer)
    if not found or found.question != query.question:
        return False
    if found.status != OK and query.forms.get(peer, query.sql) is not None:
        return False
    session.results.add(found)
    if peer in earlier.versions:
        session.results.versions[peer] = earlier.versions[peer]
    return True


def run(session: Session, dataset: Dataset, choices: Choices) -> None:
    queries = chosen(dataset, choices)
    generate(dataset)
    for peer in PEERS:
        asked = [each for each in queries if peer in PEERS[:2] or each not in FIXED_COSTS]
        if choices.earlier and peer != "varve":
            earlier = choices.earlier
            asked = [each for each in asked if not reuse(session, dataset, peer, each, earlier)]
        if asked and peer in session.peers:
            ask(session, dataset, peer, asked, choices.reload and peer == "varve")
