"""A pickle shows no secret, and the workers of `multiprocessing` still get them."""

import copy
import pickle
import subprocess
import sys

import pytest
import varve as library
from support.seaweed import KEY_ID, SECRET

WORKERS = """
import multiprocessing, sys, varve

def count(table):
    return table.scan().num_rows

if __name__ == "__main__":
    location, endpoint, key_id, secret = sys.stdin.read().split()
    options = {"aws_endpoint": endpoint, "aws_access_key_id": key_id, "secret_access_key": secret}
    for method in "fork", "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(1) as pool:
            table = varve.Lake(location, storage_options=options).table("p.t")
            print(pool.apply(count, [table]))
"""
STRANGER = "import pickle, sys; print(pickle.load(sys.stdin.buffer).scan().num_rows)"


@pytest.fixture
def table(seaweed, folder):
    keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "aws_secret_access_key": SECRET}
    lake = library.Lake(f"s3://{folder}", storage_options={"aws_endpoint": seaweed.endpoint} | keys)
    table = lake.create_table("p.t", "n:long")
    table.append({"n": [1, 2]})
    return table


def test_no_secret_is_in_a_pickle_or_a_repr(table, tmp_path):
    names = ["aws_session_token", "catalog_token", "CATALOG_CREDENTIAL"]
    options = dict.fromkeys(names, "hunter") | {"endpoint": "https://me:hunter@127.0.0.1"}
    lake = library.Lake(tmp_path, storage_options=options)
    for thing in table, table.lake, table.plan_append(), lake:
        for shown in pickle.dumps(thing), repr(thing).encode():
            assert SECRET.encode() not in shown and b"hunter" not in shown


def test_a_copy_keeps_its_keys(table):
    for lake in copy.copy(table.lake), copy.deepcopy(table.lake), copy.deepcopy(table).lake:
        assert lake.table("p.t").scan().num_rows == 2


def test_workers_reach_the_store(table, seaweed, tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    given = f"{table.lake.location} {seaweed.endpoint} {KEY_ID} {SECRET}"
    command = [sys.executable, tmp_path / "workers.py"]
    done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["2", "2", "2"], done.stderr


def test_any_other_process_needs_keys_of_its_own(table, monkeypatch):
    def load(secret):
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
        command = [sys.executable, "-c", STRANGER]
        return subprocess.run(command, input=pickle.dumps(table), capture_output=True, timeout=120)

    assert b"403" in load("wrong").stderr
    assert load(SECRET).stdout == b"2\n"
