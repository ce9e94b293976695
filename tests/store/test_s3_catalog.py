"""Namespaces, views and renaming in a bucket."""

import pyarrow as pa
from support.seaweed import KEYS
from varve import Lake


def test_names_persist_in_a_bucket_and_go_without_a_trace(seaweed, varve, folder):
    options = {name.lower(): value for name, value in KEYS.items()}
    lake = Lake(f"s3://{folder}", storage_options=options | {"aws_endpoint": seaweed.endpoint})
    lake.create_namespace("empty")
    for sql in "SELECT 1", "SELECT 2":
        lake.create_view("a.v", sql, {"n": pa.int32()}, replace=True)
    lake.replace_table("a.t", "n:long", [{"n": 1}])
    lake.replace_table("a.t", "s:string", [{"s": "x"}])
    varve("rename", "a.t", "b.t")
    varve("rename", "a.v", "b.v")

    assert varve("ls").split() == ["b.t", "b.v"]
    assert varve.json("info", "b.v")["sql"] == "SELECT 2"
    assert lake.table("b.t").scan().to_pylist() == [{"s": "x"}]
    assert lake.namespaces() == ["b", "default", "empty"]
    varve("drop", "b.t")
    varve("drop", "b.v")
    lake.drop_namespace("empty")
    assert lake.namespaces() == ["default"]
