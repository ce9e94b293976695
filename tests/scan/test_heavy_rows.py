"""Scans and compaction stay within `memory-limit`, however many bytes a row takes."""

import json
import os
import random
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import varve
from support.engines import pyiceberg_create, pyiceberg_publish

LIMIT_MIB = 32
COMMITS = 8
ROWS = 1024
SERIES = 4
VALUE_BYTES = 8192
SETTINGS = {"memory-limit": f"{LIMIT_MIB}MiB", "cache-bytes": "1MiB", "threads": 2}

WATCHED = """
import json, re, sys
import pyarrow as pa, varve

def mib(key):
    return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

table = varve.Lake(sys.argv[1], settings=json.loads(sys.argv[2])).table("test.t")
table.scan(["ts"])
before = mib("VmRSS")
rows = sum(batch.num_rows for batch in table.stream())
series = table.latest().num_rows
scanned = mib("VmHWM") - before
table.maintain()
print(json.dumps([rows, series, scanned, mib("VmHWM") - before]))
"""


def padded(numbers, width=VALUE_BYTES, pad=pc.ascii_rpad):
    return pad(pa.array(numbers).cast(pa.string()), width, "x")


def lists(numbers):
    length = VALUE_BYTES // 8
    return pa.ListArray.from_arrays(
        np.arange(len(numbers) + 1) * length, np.repeat(numbers % 7, length)
    )


def short_then_long(numbers):
    return pc.if_else(numbers % SERIES == SERIES - 1, padded(numbers, 4 * VALUE_BYTES), "short")


SHAPES = {
    "distinct strings": lambda n: {"v": padded(n)},
    "a dictionary": lambda n: {"v": padded(n % 5)},
    "shared prefixes": lambda n: {"v": padded(n, pad=pc.ascii_lpad).cast(pa.binary())},
    "short strings and then long": lambda n: {"v": short_then_long(n)},
    "lists": lambda n: {"v": lists(n)},
    "many string columns": lambda n: {f"v{i}": padded(n + i, 256) for i in range(32)},
    "many columns": lambda n: {f"v{i}": n * i for i in range(200)},
    "long keys": lambda n: {"k": padded(n % SERIES)},
}


def commit(shape, number):
    """The commits take turns in time, and share no key."""
    numbers = number * ROWS + np.arange(ROWS)
    times = pa.array(np.arange(ROWS) * COMMITS + number, pa.timestamp("us"))
    return pa.table({"k": numbers % SERIES, "ts": times, **SHAPES[shape](numbers)})


def assert_bounded(warehouse, shape):
    given = pa.concat_tables(commit(shape, number) for number in range(COMMITS)).combine_chunks()

    def assert_rows():
        table = varve.Lake(warehouse, settings=SETTINGS).table("test.t")
        for batch in table.stream(given.column_names):
            times = batch["ts"].cast(pa.int64()).to_numpy()
            expected = given.take(times % COMMITS * ROWS + times // COMMITS)
            assert pa.table(batch).cast(given.schema).equals(expected)
        assert sorted(table.scan(["ts"])["ts"].cast(pa.int64()).to_pylist()) == list(
            range(len(given))
        )

    # Otherwise glibc keeps tens of megabytes that have been freed.
    environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "65536"}
    command = [sys.executable, "-c", WATCHED, warehouse, json.dumps(SETTINGS)]
    rows, series, scan_mib, maintain_mib = json.loads(
        subprocess.check_output(command, env=environment)
    )
    assert (rows, series) == (len(given), SERIES)
    assert scan_mib < LIMIT_MIB
    assert maintain_mib < LIMIT_MIB
    assert_rows()


@pytest.mark.parametrize(
    ("shape", "strategy"), [*((shape, "merge") for shape in SHAPES), ("a dictionary", "keys-first")]
)
def test_overlapping_commits(tmp_path, shape, strategy):
    # A reader needs a page of every column at once, and a lower limit makes them smaller.
    settings = SETTINGS if shape == "many string columns" else {}
    table = varve.Lake(tmp_path, settings=settings).create_table(
        "test.t",
        commit(shape, 0).schema,
        time_column="ts",
        series_key="k",
        read_dedup_strategy=strategy,
    )
    for number in range(COMMITS):
        table.append(commit(shape, number), maintain=False)
    assert_bounded(tmp_path, shape)


@pytest.mark.parametrize(
    "shape", [pytest.param("distinct strings", marks=pytest.mark.slow), "a dictionary"]
)
def test_unsorted_files_of_another_engine(tmp_path, shape):
    theirs = pyiceberg_create(tmp_path, commit(shape, 0).schema)
    theirs.transaction().set_properties({"write.parquet.row-group-limit": 128}).commit_transaction()
    for number in range(COMMITS):
        theirs.append(commit(shape, number))
    pyiceberg_publish(theirs)
    varve.Lake(tmp_path).adopt("test.t", time_column="ts", series_key=["k"])
    assert_bounded(tmp_path, shape)


@pytest.mark.parametrize("seed", range(8))
def test_windows_that_are_cut_short_lose_no_row(tmp_path, seed):
    rng = random.Random(seed)
    rule = rng.choice(["last", "first"])
    table = varve.Lake(tmp_path).create_table(
        "test.t",
        "k:long,ts:timestamp,text:string,n:long,parts:list<string>",
        time_column="ts",
        series_key="k",
        dedup=rule,
        mask_replaced=bool(seed & 1),
        read_dedup_strategy="keys-first" if seed & 2 else "merge",
        data_page_rows=rng.choice([50, 20_000]),
    )

    def text():
        return rng.choice([None, "", f"{rng.random()}" * rng.choice([1, 1, 40, 600])])

    def moment(seconds):
        return datetime(2024, 1, 1) + timedelta(seconds=seconds)

    kept = {}
    for number in range(rng.choice([1, 3, 6])):
        keys = {(rng.randrange(5), moment(rng.randrange(300))) for _ in range(500)}
        rows = [
            {"k": k, "ts": ts, "text": text(), "n": number, "parts": [text()] * rng.randrange(3)}
            for k, ts in sorted(keys)
        ]
        table.append(pa.Table.from_pylist(rows), maintain=False)
        added = {(row["k"], row["ts"]): row for row in rows}
        kept = kept | added if rule == "last" else added | kept

    table = varve.Lake(tmp_path, settings={"memory-limit": "1MiB"}).table("test.t")
    columns = ["k", "ts", "text", "n", "parts"]
    for start, end in [(0, 300), sorted(rng.sample(range(300), 2)), (100, 200)]:
        span = {"start": moment(start), "end": moment(end)}
        wanted = [kept[key] for key in sorted(kept) if span["start"] <= key[1] < span["end"]]
        assert table.scan(columns, **span).to_pylist() == wanted
        assert table.latest(columns, **span).to_pylist() == list(
            {row["k"]: row for row in wanted}.values()
        )
