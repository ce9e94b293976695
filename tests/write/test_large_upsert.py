"""Overwriting keys of a table of ten million rows, in a process whose peak memory is watched."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import varve

DEVICES = 1000
HOURS = 10
READINGS_AN_HOUR = 1000
MEMORY_LIMIT_MIB = 32

UPSERT = """
import json, re, sys
import pyarrow as pa, varve

def peak_mib():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

settings = {"memory-limit": sys.argv[3], "cache-bytes": "4MiB", "threads": 2}
table = varve.Lake(sys.argv[1], settings=settings).table("a.t")
rows = pa.ipc.open_file(sys.argv[2]).read_all()
before = peak_mib()
table.append(rows)
print(json.dumps({"grown_mib": peak_mib() - before, **table.lake.store_counts()}))
"""


def hour_of_readings(hour):
    steps = hour * READINGS_AN_HOUR + np.repeat(np.arange(READINGS_AN_HOUR), DEVICES)
    return pa.table(
        {
            "device": np.tile(np.arange(DEVICES), READINGS_AN_HOUR),
            "ts": pa.array(steps * 3_600_000, pa.timestamp("us", "UTC")),
            "v": np.random.default_rng(hour).integers(0, 200, len(steps)),
        }
    )


@pytest.mark.parametrize("masked", [False, True])
def test_an_upsert_reads_only_its_chunk_in_bounded_memory(tmp_path, masked):
    lake = varve.Lake(tmp_path, settings={"version-check-interval": "0s"})
    table = lake.create_table(
        "a.t",
        "device:long,ts:timestamptz,v:long",
        time_column="ts",
        series_key=["device"],
        chunk="hour",
        mask_replaced=masked,
    )
    for hour in range(HOURS):
        table.append(hour_of_readings(hour))
    table.maintain()
    chunk_bytes = table.info()["bytes"] / HOURS

    for keys in (1, 100_000):
        changed = hour_of_readings(3).slice(0, keys).set_column(2, "v", pa.array([-1] * keys))
        with pa.ipc.new_file(tmp_path / "changed.arrow", changed.schema) as writer:
            writer.write_table(changed)
        arguments = [tmp_path, tmp_path / "changed.arrow", f"{MEMORY_LIMIT_MIB}MiB"]
        cost = json.loads(subprocess.check_output([sys.executable, "-c", UPSERT, *arguments]))

        assert cost["grown_mib"] < 1.5 * MEMORY_LIMIT_MIB
        assert cost["bytes_read"] < 4 * chunk_bytes
        counts = lake.sql("SELECT count(*) AS n, count(*) FILTER (v = -1) AS changed FROM a.t")
        assert counts.to_pylist() == [{"n": 10_000_000, "changed": keys}]
