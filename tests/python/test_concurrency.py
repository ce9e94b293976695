"""Threads, child processes and Ctrl-C. Forks and signals get an interpreter of their own."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import varve


def reading(device, second):
    return {"device": [device], "ts": [f"2024-05-02T00:00:{second:02}Z"], "value": [second]}


def run_script(table, tmp_path, script):
    opening = f"import varve\ntable = varve.Lake({table.lake.location!r}).table({table.name!r})\n"
    (tmp_path / "script.py").write_text(opening + script)
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    table.refresh()
    return done.stdout.strip()


def test_threads_share_a_table(lake, table):
    def work(device):
        for second in range(8):
            table.append(reading(device, second))
            assert table.scan(series={"device": device}).num_rows == second + 1
        return lake.sql("SELECT sum(value) FROM plant.sensor WHERE device = ?", [device])[0][
            0
        ].as_py()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, "abcd")) == [28] * 4


def test_a_pickle_keeps_its_place_when_the_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = varve.Lake("a b%41", settings={"threads": 1}).create_table("a.b", "n:int")
    table.append({"n": [7]})
    saved = pickle.dumps(table)
    monkeypatch.chdir("/")
    assert pickle.loads(saved).scan(["n"]).to_pylist() == [{"n": 7}]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_use_their_parents_handles(table, tmp_path, method):
    script = f"""
import multiprocessing

def work(table, device):
    table.append({{"device": [device] * 50, "ts": [f"2024-05-02T00:{{m:02}}Z" for m in range(50)]}})
    mine = table.lake.sql("SELECT count(*) FROM plant.sensor WHERE device = ?", [device])
    assert mine[0][0].as_py() == table.scan(series={{"device": device}}).num_rows == 50

if __name__ == "__main__":
    work(table, "parent")  # So that its threads and its SQL session exist.
    context = multiprocessing.get_context({method!r})
    children = [context.Process(target=work, args=(table, name)) for name in "ab"]
    for child in children:
        child.start()
    for child in children:
        child.join()
        assert child.exitcode == 0
    work(table, "parent again")
"""
    run_script(table, tmp_path, script)
    assert table.scan().num_rows == 200


def test_a_child_refuses_its_parents_reader_and_exits_cleanly(table, tmp_path):
    table.append(reading("a", 1))
    script = """
import os, sys
reader = table.stream()
if os.fork() == 0:
    try:
        reader.read_all()
    except RuntimeError as error:
        print(error)
    sys.exit()
assert os.wait()[1] == 0
assert reader.read_all().num_rows == 1
"""
    assert "belongs to the parent process" in run_script(table, tmp_path, script)


# The timer is a Python thread, so it can only fire if the call has released the GIL.
INTERRUPTED = """
import os, signal, threading
import pyarrow as pa
signal.signal(signal.SIGINT, signal.default_int_handler)
{before}
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt:
    print("stopped", table.lake.sql("SELECT count(*) FROM plant.sensor")[0][0])
"""
BATCH = """
times = pa.array(range(100_000), pa.timestamp("us"))
batch = pa.record_batch({"device": pa.nulls(len(times), pa.string()), "ts": times})"""


@pytest.mark.parametrize(
    ("before", "call"),
    [
        (
            'table.lake.sql("SELECT 1")',
            'table.lake.sql("SELECT max(hash(range)) FROM range(10000000000000)")',
        ),
        (BATCH + "\ndata = pa.Table.from_batches([batch] * 20_000)", "table.append(data)"),
        (
            BATCH,
            "table.append(pa.RecordBatchReader.from_batches(batch.schema, iter(lambda: batch, 0)))",
        ),
    ],
    ids=["query", "table", "endless reader"],
)
def test_ctrl_c_stops_a_long_call_and_leaves_the_table_whole(table, tmp_path, before, call):
    assert run_script(table, tmp_path, INTERRUPTED.format(before=before, call=call)) == "stopped 0"
    assert list(tmp_path.rglob("*.parquet")) == []


FORKED = """
import os, sys
for text in {texts!r}:
    table.lake.sql(text)
if os.fork() == 0:
    try:
        print(table.lake.sql("SELECT current_setting('TimeZone'), count(*) FROM sensor")[0][0])
    except varve.InvalidError as error:
        print(error)
    sys.stdout.flush()
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        (["SET TimeZone='UTC'", "USE plant; SET TimeZone='Asia/Tokyo'"], "Asia/Tokyo"),
        (["USE plant; FROM sensor"], "cannot repeat a USE"),
    ],
)
def test_a_forked_child_has_its_parents_settings_or_refuses(table, tmp_path, texts, said):
    assert said in run_script(table, tmp_path, FORKED.format(texts=texts))
