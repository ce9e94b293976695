"""A foreign file in no order that is many times larger than the scan's memory."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve
from support.engines import pyiceberg_create, pyiceberg_publish

ROWS = 30_000


@pytest.mark.parametrize("has_room", [True, False])
def test_it_is_read_once_if_it_can_be_spilled(tmp_path, monkeypatch, has_room):
    rng = random.Random(1)
    rows = [
        {
            "k": rng.choice([None, *(f"k{i}" for i in range(40))]),
            "ts": rng.randrange(2000),
            "n": n,
            "flag": rng.choice([None, True, False]),
            "tags": rng.choice([None, [], [{"name": str(n)}, None]]),
        }
        for n in range(ROWS)
    ]
    tags = pa.list_(pa.struct({"name": pa.string()}))
    kinds = [pa.string(), pa.timestamp("us"), pa.int64(), pa.bool_(), tags]
    given = pa.Table.from_pylist(rows, pa.schema(zip(rows[0], kinds, strict=True)))
    warehouse = tmp_path / "warehouse"
    theirs = pyiceberg_create(warehouse, given.schema)
    theirs.append(given)
    pyiceberg_publish(theirs)
    varve.Lake(warehouse).adopt("test.t", time_column="ts", series_key=["k"], dedup="last")

    spills = tmp_path / "spills"
    if has_room:
        spills.mkdir()
    monkeypatch.setenv("TMPDIR", str(spills))
    lake = varve.Lake(warehouse, settings={"memory-limit": "2MiB"})
    answer = lake.sql("SELECT k, ts, n, flag, tags FROM test.t ORDER BY n").to_pylist()

    (file,) = warehouse.glob("**/data/*.parquet")
    last_copies = {(row["k"], row["ts"]): row for row in pq.read_table(file).to_pylist()}
    assert answer == sorted(last_copies.values(), key=lambda row: row["n"])
    decoded = lake.sql_stats()["rows_decoded"]
    assert decoded == ROWS if has_room else decoded > 10 * ROWS
    assert not any(path.is_file() for path in spills.rglob("*"))
