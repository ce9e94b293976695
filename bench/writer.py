"""Rows written one at a time from C, against SQLite."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.bind import timed
from bench.dataset import Dataset
from bench.environments import BUILD, ROOT, InstallError, install
from bench.results import FAILED, NOT_RUN, Result
from bench.session import Session

PEERS = ("varve", "sqlite")


@dataclass(frozen=True)
class Load:
    """Each device gives a reading each second. The counts of seconds are of that clock."""

    devices: int
    seconds: dict[str, int]
    sync_every: int
    commit_every: int
    repeats: int


LOADS = {
    "writer/rows": Load(1000, {"tiny": 20, "small": 2000, "default": 10_000}, 500, 500, 3),
    "writer/day": Load(10, {"tiny": 70, "small": 7200, "default": 86_400}, 1, 60, 1),
}


def run(session: Session, dataset: Dataset, program: Path, measure: str, peer: str) -> Result:
    load = LOADS[measure]
    counts = (load.devices, load.seconds[dataset.size], load.sync_every, load.commit_every)
    folder = program.with_name(peer)
    outputs = []
    for _ in range(load.repeats):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        outputs.append(timed(program, peer, folder, *map(str, counts))[1].split())
    _, written, rows, total, session.results.versions[peer] = outputs[-1]
    figures = {"seconds": median(float(each[0]) for each in outputs), "bytes": float(written)}
    if measure == "writer/rows":
        figures["rows"] = int(rows)
    answer = [float(rows), float(total)]
    return Result(dataset.label, measure, peer, figures=figures, question=measure, answer=answer)


def measure(session: Session, dataset: Dataset) -> None:
    program = session.folder("writer") / "rows"
    program.parent.mkdir()
    source = ROOT / "bench" / "peers" / "rows.c"
    varve = (f"-I{ROOT / 'include'}", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lvarve")
    for name in LOADS:
        for peer in PEERS:
            try:
                if not program.exists():
                    install("cc", "-O2", "-o", program, source, *varve, "-lsqlite3")
                result = run(session, dataset, program, name, peer)
            except InstallError as error:
                result = Result(dataset.label, name, peer, NOT_RUN, str(error))
            except (RuntimeError, subprocess.TimeoutExpired) as error:
                result = Result(dataset.label, name, peer, FAILED, str(error))
            session.record(result)
