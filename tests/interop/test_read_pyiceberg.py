"""We read tables that PyIceberg wrote."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve
from pyiceberg.transforms import parse_transform
from pyiceberg.types import DoubleType, LongType, StringType
from support.engines import (
    newest_metadata_file,
    pyiceberg_create,
    pyiceberg_open,
    pyiceberg_publish,
    read_metadata,
    rows_of,
)

TIMES = [datetime(1969, 12, 30, tzinfo=UTC) + timedelta(hours=23 * n) for n in range(6)]
ROWS = pa.table(
    {
        "ts": TIMES,
        "site": ["hall 1/a+b:5%", "%41", None, "ü", "hall 2", "%41"],
        "n": pa.array([-11, -1, 0, 7, 10, None], pa.int32()),
        "v": pa.array([0.5, None, -1.0, 2.0, 3.0, 4.0], pa.float32()),
        "price": pa.array([Decimal(n - 3) / 4 for n in range(6)], pa.decimal128(9, 2)),
    }
)


def ours(warehouse):
    return varve.Lake(warehouse).table("test.t")


def assert_same_rows(warehouse, theirs):
    pyiceberg_publish(theirs)
    read = ours(warehouse).scan()
    expected = theirs.scan().to_arrow()
    assert read.column_names == expected.column_names
    assert rows_of(read) == rows_of(expected, read.schema)


@pytest.mark.parametrize(
    ("column", "transform"),
    [
        *(("ts", name) for name in ("identity", "year", "month", "day", "hour", "bucket[3]")),
        *(("site", name) for name in ("identity", "bucket[3]", "truncate[2]")),
        *(("n", name) for name in ("identity", "bucket[3]", "truncate[10]")),
        ("price", "identity"),
    ],
)
def test_partitioned_table(tmp_path, column, transform):
    theirs = pyiceberg_create(tmp_path, ROWS.schema)
    with theirs.update_spec() as spec:
        spec.add_field(column, parse_transform(transform))
    theirs.append(ROWS)
    assert_same_rows(tmp_path, theirs)

    table = ours(tmp_path)
    values = ROWS[column].to_pylist()
    for value in values:
        assert table.scan(series={column: value}).num_rows == values.count(value)


@pytest.mark.parametrize("version", ["1", "2"])
def test_evolved_table(tmp_path, version):
    theirs = pyiceberg_create(tmp_path, ROWS.schema, properties={"format-version": version})
    theirs.append(ROWS)
    with theirs.update_schema() as schema:
        schema.rename_column("site", "place")
        schema.update_column("n", LongType())
        schema.update_column("v", DoubleType())
        schema.delete_column("price")
    with theirs.update_schema() as schema:
        schema.add_column("price", StringType())
    with theirs.update_spec() as spec:
        spec.add_field("ts", parse_transform("day"))
    row = {"ts": TIMES[0], "place": "new", "n": 2**40, "v": 0.1, "price": "free"}
    theirs.append(pa.Table.from_pylist([row]))
    theirs.delete("n = 0")

    assert_same_rows(tmp_path, theirs)
    assert ours(tmp_path).scan(["price"], series={"n": 7}).to_pylist() == [{"price": None}]


def test_append_to_their_table_keeps_it_theirs(tmp_path):
    theirs = pyiceberg_create(tmp_path, ROWS.schema)
    theirs.append(ROWS)
    theirs.manage_snapshots().create_tag(theirs.current_snapshot().snapshot_id, "first").commit()
    pyiceberg_publish(theirs)
    ours(tmp_path).append(ROWS)

    after = pyiceberg_open(tmp_path / "test" / "t")
    assert rows_of(after.scan().to_arrow(), ROWS.schema) == sorted(rows_of(ROWS) * 2)
    assert after.refs()["first"] == theirs.refs()["first"]
    assert after.snapshots()[0] == theirs.current_snapshot()


def test_files_without_field_ids_need_a_name_mapping(tmp_path):
    data = pa.table({"v": [4, 9], "tags": [["a"], []]})
    pq.write_table(data, tmp_path / "plain.parquet")
    theirs = pyiceberg_create(tmp_path, data.schema)
    theirs.add_files([str(tmp_path / "plain.parquet")])
    with theirs.update_schema() as schema:
        schema.rename_column("v", "value")
    pyiceberg_publish(theirs)
    assert ours(tmp_path).scan().to_pydict() == {"value": [4, 9], "tags": [["a"], []]}

    theirs.transaction().remove_properties("schema.name-mapping.default").commit_transaction()
    pyiceberg_publish(theirs)
    with pytest.raises(varve.Error, match=r"plain\.parquet"):
        ours(tmp_path).scan()


@pytest.fixture
def folder(tmp_path):
    theirs = pyiceberg_create(tmp_path, ROWS.schema)
    theirs.append(ROWS)
    theirs.append(ROWS)
    pyiceberg_publish(theirs)
    return tmp_path / "test" / "t"


def test_unknown_type_is_refused_by_name(tmp_path, folder):
    metadata = read_metadata(folder)
    metadata["schemas"][0]["fields"][1]["type"] = "quaternion"
    newest_metadata_file(folder).write_text(json.dumps(metadata))

    with pytest.raises(varve.UnsupportedError, match=r'"site".*"quaternion"'):
        ours(tmp_path)


def relabel(folder, version):
    metadata = read_metadata(folder) | {"format-version": version, "next-row-id": 0}
    newest_metadata_file(folder).write_text(json.dumps(metadata))


def test_newer_format_versions(tmp_path, folder):
    # Upgrading a table to version 3 changes only these two keys.
    relabel(folder, 3)
    assert ours(tmp_path).scan().num_rows == 2 * len(ROWS)
    assert ours(tmp_path).append(ROWS).rows == len(ROWS)

    relabel(folder, 4)
    with pytest.raises(varve.UnsupportedError, match="version 4"):
        ours(tmp_path)
