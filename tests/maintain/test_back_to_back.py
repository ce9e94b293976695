"""By default, a writer that does not pause leaves maintenance to the lake's thread."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import varve
from support.upkeep import SCHEMA, create, reopen

ROWS = 2000
START_US = 1_709_251_200 * 10**6


def batch(number):
    times = START_US + (number * ROWS + np.arange(ROWS)) * 1000
    return pa.table([["a"] * ROWS, times, np.arange(ROWS) / 8], schema=SCHEMA)


def leave_work_to_the_thread(table):
    """Gives the number of appends. Appends that maintain inline never leave this many files."""
    for count in range(1, 2000):
        assert table.append(batch(count)).maintenance_error is None
        if count > 16 and files_in(table) > 22:
            return count
    pytest.fail("maintenance never left the appending thread")


def files_in(table):
    return table.info()["files"]


def test_a_few_appends_leave_the_table_maintained(tmp_path):
    table = create(tmp_path, compact_min_files=2)
    for number in range(16):
        table.append(batch(number))
        assert table.info()["files"] <= 4


def test_writer_that_never_pauses_reads_its_rows_and_keeps_few_files(tmp_path):
    table = create(tmp_path)
    for number in range(700):
        assert table.append(batch(number)).maintenance_error is None
        if number % 50 == 0:
            info = table.info()
            assert info["rows"] == (number + 1) * ROWS
            assert info["files"] < 2 * 256 + 50

    table.lake.finish_maintenance()
    assert table.info()["files"] < 22
    assert table.scan().num_rows == 700 * ROWS
    assert table.check()["ok"]


def test_a_pause_brings_the_work(tmp_path):
    table = create(tmp_path)
    leave_work_to_the_thread(table)
    for _ in range(600):
        if files_in(table) < 22:
            return
        time.sleep(0.05)
    pytest.fail("the thread did not merge")


@pytest.mark.parametrize(
    "call",
    [
        lambda table: table.maintain(compact=False),
        lambda table: table.alter(retention="100000d"),
        lambda table: table.add_column("extra", "int"),
        lambda table: table.delete(series={"device": "nobody"}),
    ],
)
def test_other_changes_wait_for_the_thread(tmp_path, call):
    table = create(tmp_path)
    leave_work_to_the_thread(table)
    call(table)
    assert files_in(table) < 22


def test_exit_finishes_the_work_and_a_forked_child_leaves_it(tmp_path):
    script = f"""
import atexit, os, threading
from test_back_to_back import *
table = create({str(tmp_path)!r})
print(leave_work_to_the_thread(table), flush=True)
if os.fork() == 0:
    table.append(batch(0), maintain=False)
    atexit._run_exitfuncs()
    os._exit(0)  # The duckdb package, which the tests' support imports, cannot exit after a fork.
assert os.wait()[1] == 0
threading.Thread(target=lambda held=table: threading.Event().wait(), daemon=True).start()
"""
    here = Path(__file__).parent
    search_path = [here, here.parent, Path(varve.__file__).parents[1]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, search_path))}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=120)

    table = reopen(tmp_path)
    assert table.info()["files"] < 22
    assert table.scan().num_rows == (int(printed) + 1) * ROWS


def test_retention_takes_no_row_that_the_rollup_has_not_seen(tmp_path):
    table = create(tmp_path, retention="2d", settings={"background-maintenance": True})
    table.lake.create_rollup("test.hourly", table.name, {"n": "count"}, every="1h")
    hours = 300
    for hour in range(hours):
        times = START_US + hour * 3600 * 10**6 + np.arange(ROWS)
        table.append(pa.table([["a"] * ROWS, times, np.arange(ROWS) / 8], schema=SCHEMA))
    table.lake.finish_maintenance()
    assert table.info()["rows"] == 0
    assert table.lake.table("test.hourly").scan()["n"].to_pylist() == [ROWS] * hours


def test_removed_folder_does_not_come_back(tmp_path):
    table = create(tmp_path / "lake", settings={"background-maintenance": True})
    table.append(batch(0))
    (tmp_path / "lake").rename(tmp_path / "gone")
    table.lake.finish_maintenance()
    assert not (tmp_path / "lake").exists()
