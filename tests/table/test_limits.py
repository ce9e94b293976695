"""Past each limit of docs/guarantees.md comes a refusal that names it, and nothing changes."""

import os
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve

MIB = 1 << 20


def wide_schema(count):
    return pa.schema([(f"c{i}", pa.int32()) for i in range(count)])


def nested_schema(depth):
    return "a:" + "struct<a:" * depth + "int" + ">" * depth


def test_columns(lake):
    assert len(lake.create_table("t.widest", wide_schema(10_000)).schema) == 10_000
    with pytest.raises(varve.LimitError, match="10000 columns"):
        lake.create_table("t.wider", wide_schema(10_001))
    assert lake.tables() == ["t.widest"]


def test_nesting(lake):
    with pytest.raises(varve.LimitError, match="64"):
        lake.create_table("t.deep", nested_schema(65))
    assert lake.tables() == []


def test_one_value(lake):
    table = lake.create_table("t.notes", "note:string")
    with pytest.raises(varve.LimitError, match="64 MiB"):
        table.append(pa.table({"note": ["short", "x" * (64 * MIB + 1)]}))
    assert table.scan().num_rows == 0


def test_one_line_of_text(lake, tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("note\nshort\n" + "x" * (65 * MIB) + "\n")
    with pytest.raises(varve.LimitError, match=r"long\.csv.*64 MiB"):
        lake.import_files("t.notes", [path])
    assert lake.tables() == []


def test_one_metadata_file(table, tmp_path):
    warehouse = tmp_path / "warehouse"
    os.truncate(warehouse / "plant/sensor/metadata/v1.metadata.json", 256 * MIB + 1)
    with pytest.raises(varve.LimitError, match=r"v1\.metadata\.json.*256 MiB"):
        varve.Lake(warehouse).table("plant.sensor")


def test_one_footer(lake, tmp_path):
    path = tmp_path / "large.parquet"
    with path.open("wb") as file:
        file.write(b"PAR1")
        file.seek(300 * MIB)
        file.write(struct.pack("<I", 256 * MIB + 1) + b"PAR1")
    with pytest.raises(varve.LimitError, match=r"large\.parquet.*256 MiB"):
        lake.import_files("t.large", [path])


def test_one_page(lake, tmp_path):
    path = tmp_path / "large.parquet"
    values = pa.repeat(pa.scalar(bytes(MIB)), 257)
    pq.write_table(
        pa.table({"ts": pa.array(range(257), pa.timestamp("us")), "blob": values}),
        path,
        compression="zstd",
        use_dictionary=False,
        write_statistics=False,
        data_page_size=512 * MIB,
    )
    with pytest.raises(varve.LimitError, match=r"large\.parquet.*256 MiB"):
        lake.import_files("t.large", [path])


def test_batch_id(table):
    rows = pa.table({"device": ["a"], "ts": pa.array([0], pa.timestamp("us", "UTC"))})
    assert table.append(rows, batch_id="x" * 1024).rows == 1
    with pytest.raises(varve.InvalidError, match="1024 bytes"):
        table.append(rows, batch_id="x" * 1025)


def test_series_of_one_append(lake):
    table = lake.create_table(
        "t.many", "id:long,ts:timestamptz", time_column="ts", series_key=["id"]
    )
    ids = pa.array(np.arange(10_400_000))
    times = pa.repeat(pa.scalar(0, pa.timestamp("us", "UTC")), len(ids))
    with pytest.raises(varve.LimitError, match="10000000 series"):
        table.append(pa.table({"id": ids, "ts": times}))
    assert table.info()["rows"] == 0
