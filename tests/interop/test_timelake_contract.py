"""Varve's contract, held against the one that Timelake 0.7.0 writes."""

import pyarrow as pa
import pytest
import timelake
import varve

SCHEMA = pa.schema(
    [("device", pa.string()), ("ts", pa.timestamp("us", "UTC")), ("value", pa.int64())]
)


@pytest.mark.parametrize(
    "contract",
    [
        {"time_column": "ts", "series_key": ["device"], "chunk": "month", "retention": "36h"},
        {"time_column": "ts", "series_key": ["device"], "dedup": False, "ingest_time": False},
        {"time_column": "ts"},
        {},
    ],
)
def test_both_create_the_same_table(tmp_path, contract):
    lake = varve.Lake(str(tmp_path))
    lake.create_table("plant.ours", schema=SCHEMA, **contract)
    timelake.Lake(str(tmp_path)).create_table("plant.theirs", schema=SCHEMA, **contract)

    ours, theirs = lake.table("plant.ours").info(), lake.table("plant.theirs").info()
    assert ours["properties"].pop("varve.dedup-assumed", None) == (
        "true" if ours["contract"]["dedup"] else None
    )
    assert ours["contract"] | {"dedup_assumed": False} == theirs["contract"]
    assert ours["schema"] == theirs["schema"]
    assert ours["properties"].items() <= theirs["properties"].items()
