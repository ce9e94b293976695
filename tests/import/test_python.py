"""Lake.import_files takes the options of the command."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve


def test_dialect_and_column_options(tmp_path):
    lake = varve.Lake(tmp_path / "warehouse")
    path = tmp_path / "in.txt"
    path.write_bytes("a!b\nts!v\n2024-05-02 07:45:00.0000001!1,500\n".encode("utf-16-le"))
    dialect = {"delimiter": "!", "decimal": ",", "encoding": "utf-16le", "header_line": 2}
    lake.import_files("a.t", path, truncate_times=True, **dialect)
    with pytest.raises(varve.Error, match="line 3"):
        lake.import_files("a.t", path, **dialect)

    path.write_text("ts,w\n2024-05-02 08:00,x\n")
    lake.import_files("a.t", path, add_columns=True)
    assert lake.table("a.t").scan(columns=["v", "w"]).to_pydict() == {
        "v": [1.5, None],
        "w": [None, "x"],
    }


def test_no_header_and_the_side_of_a_clock_change(tmp_path):
    lake = varve.Lake(tmp_path / "warehouse")
    path = tmp_path / "in.csv"
    path.write_text("27.10.24 02:30,on\n")
    options = {"time_format": "%d.%m.%y %H:%M", "timezone": "Europe/Berlin"}
    lake.import_files("工場.温度", path, no_header=True, clock_change="after", **options)
    (row,) = lake.sql("SELECT column_1, column_2 FROM 工場.温度").to_pylist()
    assert (row["column_1"].timestamp(), row["column_2"]) == (1729992600, "on")
    assert lake.table("工場.温度").scan().num_rows == 1

    path.write_text("a,b\n")
    lake.import_files("a.t", path, no_header=True, time_column="none")
    assert lake.table("a.t").scan().to_pydict() == {"column_1": ["a"], "column_2": ["b"]}


FOLLOWER = """
import sys, varve
from datetime import timedelta

def told(report):
    print(report["tables"][0]["rows"], flush=True)
    if report["tables"][0]["rows"] == 2:
        raise RuntimeError("enough")

lake = varve.Lake(sys.argv[1])
lake.import_files("a.fed", "-", follow=timedelta(milliseconds=50), on_commit=told)
"""


def test_following_commits_until_the_listener_raises(lake, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", FOLLOWER, tmp_path / "warehouse"],
        env={**os.environ, "PYTHONPATH": str(Path(varve.__file__).parents[1])},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
    ) as follower:
        follower.stdin.write(b"ts,v\n2024-01-01,1\n")
        assert follower.stdout.readline() == b"1\n"
        follower.stdin.write(b"2024-01-02,2\n2024-01-03,3\n")
        assert follower.wait(timeout=30) == 1
        assert b"RuntimeError: enough" in follower.stderr.read()
    assert sorted(lake.table("a.fed").scan()["v"].to_pylist()) == [1, 2, 3]


def test_a_parquet_column_of_the_null_type_fits_any_column(lake, table, tmp_path):
    times = pa.array([0, 1], pa.timestamp("us", "UTC"))
    rows = pa.table({"device": ["a", "b"], "ts": times, "value": pa.nulls(2)})
    pq.write_table(rows, tmp_path / "nulls.parquet")
    for name, kind in ("plant.sensor", pa.float64()), ("plant.new", pa.string()):
        lake.import_files(name, tmp_path / "nulls.parquet")
        assert lake.table(name).scan()["value"] == pa.chunked_array([[None, None]], kind)


def test_parquet_adds_nested_columns(lake, table, tmp_path):
    table.add_column("site", "struct<hall: string>")
    times = pa.array([0], pa.timestamp("us", "UTC"))
    rows = pa.table({"device": ["a"], "ts": times, "site": [{"bay": 3, "hall": "A"}]})
    pq.write_table(rows, tmp_path / "site.parquet")
    report = lake.import_files(table.name, tmp_path / "site.parquet", add_columns=True)
    assert "Column 'site' has new fields in plant.sensor." in report["notes"]
    assert table.scan()["site"].to_pylist() == [{"hall": "A", "bay": 3}]
