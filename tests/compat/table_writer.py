"""Writes this version's set of tables."""

import contextlib
import json
import shutil
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import varve
from compat.table_cases import CASES
from compat.table_model import Modelled
from compat.table_sets import FOLDER, NAMESPACE, WAREHOUSE, WRITTEN_AT


def write_expected(model, folder):
    folder.mkdir(parents=True)
    for name, rows in model.expected().items():
        with pa.ipc.new_file(folder / f"{name}.arrow", rows.schema) as file:
            file.write_table(rows)

    # The history and the contract are what the writer believed that it stored.
    info = model.table.info()
    facts = {
        "batch_ids": model.batch_ids,
        "queries": model.queries,
        "topic": model.topic,
        "history": model.table.history(),
        "contract": info["contract"],
        "features": info["features"],
    }
    (folder / "facts.json").write_text(json.dumps(facts, indent=1))


def write_here():
    lake = varve.Lake(WAREHOUSE, now=WRITTEN_AT, settings={"threads": 1})
    for name, case in CASES.items():
        write_expected(case(partial(Modelled, lake, f"{NAMESPACE}.{name}")), Path("expected", name))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)


def write_set(folder=FOLDER):
    archive = folder / f"{varve.__version__}.tar.xz"
    if archive.exists():
        raise SystemExit(f"{archive.name} exists, and a set is never written again")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_here()
        with tarfile.open(archive.name, "w:xz") as tar:
            for name in ("warehouse", "expected"):
                tar.add(name, filter=anonymous)
        folder.mkdir(exist_ok=True)
        shutil.copyfile(archive.name, archive)
    return archive
