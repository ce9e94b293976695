"""Runs the workload. Each measure has a new process, and the table as it was loaded."""

import os
import shutil
from dataclasses import replace

from bench.changes.rows import EXTENTS, SMALL, VERBS
from bench.dataset import Dataset
from bench.session import Session
from bench.task import Task

PEERS = ("varve", "delta", "pyiceberg")


def link_or_copy(source: str, target: str) -> None:
    (os.link if source.endswith(".parquet") else shutil.copy2)(source, target)


def measure(session: Session, dataset: Dataset, peer: str, tenth: bool) -> None:
    prefix = "tenth/" if tenth else ""
    folder, loaded = session.folder(peer), session.folder("loaded")
    load = Task(peer, "change-load", dataset, folder, (f"{prefix}load",), tenth)
    is_loaded = session.run(load)
    if is_loaded:
        folder.rename(loaded)
    for extent in SMALL if tenth else EXTENTS:
        for verb in VERBS:
            task = replace(load, step="change", measures=(f"{prefix}{verb}/{extent}",))
            if not is_loaded:
                session.skip(task, "its table was not loaded")
                continue
            shutil.copytree(loaded, folder, copy_function=link_or_copy)
            session.run(task)
            shutil.rmtree(folder)
    session.clear()


def run(session: Session, dataset: Dataset) -> None:
    for peer in session.among(PEERS):
        measure(session, dataset, peer, tenth=False)
        if peer == "varve":
            measure(session, dataset, peer, tenth=True)
