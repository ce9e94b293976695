"""With a DuckDB that does not export the accessors of BETWEEN, ranges still give right answers."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import varve
from support.paths import BUILD

SCRIPT = """
import json, sys, varve
lake = varve.Lake(sys.argv[1])
answers = []
for query in sys.argv[2:]:
    answers.append([lake.sql(query).column(0).to_pylist(), lake.sql_stats()])
print(json.dumps(answers))
"""
RANGES = {
    "ts > '2024-01-02' AND ts < '2024-01-04'": [3],
    "ts >= '2024-01-02' AND ts < '2024-01-04'": [2, 3],
    "ts > '2024-01-02' AND ts <= '2024-01-04'": [3, 4],
    "ts BETWEEN '2024-01-02' AND '2024-01-04'": [2, 3, 4],
    "NOT (ts > '2024-01-02' AND ts < '2024-01-04')": [1, 2, 4, 5, 6],
    "n = 1 OR (ts > '2024-01-02' AND ts < '2024-01-04')": [1, 3],
}


def duckdb_folder():
    """The library finds it relative to itself, which a copy cannot."""
    found = subprocess.check_output(["ldd", BUILD / "libvarve_sql.so"], text=True)
    return re.search(r"=> (.+)/libduckdb", found)[1]


def test_ranges_prune_and_are_applied_again(lake, tmp_path):
    lake.sql("CREATE TABLE a.t (ts TIMESTAMPTZ, n INT) WITH (time_column = 'ts')")
    lake.sql("INSERT INTO a.t SELECT '2024-01-0' || n, n FROM range(1, 7) AS r(n)")

    # A copy of our library that asks for the symbols by names which DuckDB does not have.
    library = (BUILD / "libvarve_sql.so").read_bytes()
    assert b"14LowerInclusive" in library
    copy = tmp_path / "libvarve_sql.so"
    copy.write_bytes(library.replace(b"erInclusiveERK", b"erUnheardOfERK"))
    environment = {
        **os.environ,
        "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {copy}",
        "LD_LIBRARY_PATH": f"{BUILD.resolve()}:{duckdb_folder()}",
        "PYTHONPATH": str(Path(varve.__file__).parents[1]),
    }

    def run(queries):
        command = [sys.executable, "-c", SCRIPT, lake.location, *queries]
        return json.loads(subprocess.check_output(command, env=environment))

    rows = run([f"SELECT n FROM a.t WHERE {condition}" for condition in RANGES])
    sums = run([f"SELECT sum(n)::INT FROM a.t WHERE {condition}" for condition in RANGES])
    assert [sorted(answer) for answer, _ in rows] == list(RANGES.values())
    assert [answer for answer, _ in sums] == [[sum(numbers)] for numbers in RANGES.values()]
    assert rows[1][1]["files_read"] == 3
    assert sums[1][1]["route"] == "scan"

    lake.sql(f"SELECT sum(n) FROM a.t WHERE {list(RANGES)[1]}")
    assert lake.sql_stats()["route"] == "aggregate"
