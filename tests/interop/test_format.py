"""The files themselves, judged and rewritten by fastavro."""

import gzip
import json
import re
import shutil
import struct
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import fastavro._write_py
import pyarrow as pa
import pytest
import varve
from pyiceberg.manifest import MANIFEST_LIST_FILE_SCHEMAS
from support.engines import (
    current_manifest_list,
    current_manifests,
    newest_metadata_file,
    read_avro,
    read_metadata,
    rewrite_avro,
    rows_of,
)

ROWS = pa.table(
    {
        "ts": [datetime(2024, 3, 1, hour, tzinfo=UTC) for hour in (1, 2)],
        "n": pa.array([7, 7], pa.int32()),
        "price": pa.array([Decimal("-2.56"), Decimal("1.28")], pa.decimal128(9, 2)),
    }
)


@pytest.fixture
def folder(tmp_path):
    table = varve.Lake(tmp_path).create_table("test.t", ROWS.schema, time_column="ts", chunk="day")
    table.append(ROWS, maintain=False)
    table.append(ROWS, maintain=False)
    return tmp_path / "test" / "t"


def scan(folder, **filters):
    return varve.Lake(folder.parents[1]).table("test.t").scan(ROWS.column_names, **filters)


def assert_readable(folder):
    assert rows_of(scan(folder, start="2024-03-01"), ROWS.schema) == sorted(rows_of(ROWS) * 2)


def avro_fields(schema):
    """Every record field at any depth."""
    if isinstance(schema, list):
        return [field for branch in schema for field in avro_fields(branch)]
    if isinstance(schema, str):
        return []
    own = schema.get("fields", [])
    return own + avro_fields([field["type"] for field in own] + [schema.get("items", "null")])


def avro_field(schema, name):
    return next(field for field in avro_fields(schema) if field["name"] == name)


def test_avro_headers(folder):
    list_header, listed = read_avro(current_manifest_list(folder))
    header, _ = read_avro(current_manifests(folder)[0])
    list_schema = json.loads(list_header["avro.schema"])
    schema = json.loads(header["avro.schema"])

    assert (list_schema["name"], schema["name"]) == ("manifest_file", "manifest_entry")
    assert all("field-id" in field for field in avro_fields([list_schema, schema]))
    assert {field["name"]: field["field-id"] for field in list_schema["fields"]} == {
        field.name: field.field_id for field in MANIFEST_LIST_FILE_SCHEMAS[2].fields
    }
    assert json.loads(header["schema"]) == read_metadata(folder)["schemas"][0]
    assert avro_field(schema, "ts_day")["type"] == ["null", {"type": "int", "logicalType": "date"}]
    assert listed[0]["manifest_length"] == current_manifests(folder)[0].stat().st_size


def test_bound_bytes(folder):
    file = read_avro(current_manifests(folder)[0])[1][0]["data_file"]
    lower, upper = (
        {pair["key"]: pair["value"].hex() for pair in file[name]}
        for name in ("lower_bounds", "upper_bounds")
    )

    assert (lower[2], lower[3], upper[3]) == ("07000000", "ff00", "0080")
    assert file["partition"] == {"ts_day": date(2024, 3, 1)}
    assert scan(folder, series={"price": Decimal("-2.56")}).num_rows == 2


def test_metadata_json(folder):
    metadata = read_metadata(folder)
    first, second = metadata["snapshots"]

    assert "parent-snapshot-id" not in first
    assert second["parent-snapshot-id"] == first["snapshot-id"]
    assert [entry["metadata-file"] for entry in metadata["metadata-log"]] == [
        (folder / "metadata" / f"v{number}.metadata.json").as_uri() for number in (1, 2)
    ]
    assert (folder / "metadata" / "version-hint.text").read_text() == "3"


def test_day_partition_as_a_plain_int(folder):
    def change(schema, entries):
        avro_field(schema, "ts_day")["type"] = ["null", "int"]
        entries[0]["data_file"]["partition"]["ts_day"] = 19783

    rewrite_avro(current_manifests(folder)[0], change)
    assert_readable(folder)


@pytest.mark.parametrize("prefix", ["", "file:", "file://"])
def test_spellings_of_local_paths(folder, prefix):
    def respell(record, key):
        record[key] = prefix + record[key].removeprefix("file://")

    rewrite_avro(
        current_manifests(folder)[0], lambda _, rows: respell(rows[0]["data_file"], "file_path")
    )
    rewrite_avro(current_manifest_list(folder), lambda _, rows: respell(rows[0], "manifest_path"))
    assert_readable(folder)


def test_relative_warehouse_stores_absolute_locations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    varve.Lake("relative").create_table("test.t", ROWS.schema, time_column="ts").append(ROWS)
    monkeypatch.chdir("/")
    folder = tmp_path / "relative" / "test" / "t"

    assert read_metadata(folder)["location"] == folder.as_uri()
    assert scan(folder).num_rows == 2


@pytest.fixture
def arrow_codecs(monkeypatch):
    """fastavro's own snappy and zstandard need further packages; pyarrow has both."""

    def write_block(encoder, data):
        encoder.write_long(len(data))
        encoder._fo.write(data)

    def snappy(data):
        return pa.compress(data, "snappy", asbytes=True) + struct.pack(">I", zlib.crc32(data))

    writers = fastavro._write_py.BLOCK_WRITERS
    monkeypatch.setitem(writers, "snappy", lambda out, data, _: write_block(out, snappy(data)))
    monkeypatch.setitem(
        writers,
        "zstandard",
        lambda out, data, _: write_block(out, pa.compress(data, "zstd", asbytes=True)),
    )
    monkeypatch.setattr(fastavro, "writer", fastavro._write_py.writer)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_codecs_with_renamed_reordered_and_unknown_fields(folder, codec, arrow_codecs):
    colour = {"type": "enum", "name": "colour", "symbols": ["red"]}
    unknown = {
        "type": "map",
        "values": ["null", "float", colour, {"type": "array", "items": "colour"}],
    }

    def change(schema, records):
        renamed = schema["fields"][0]
        for record in records:
            record["renamed"] = record.pop(renamed["name"])
            record["unknown"] = {"a": None, "b": 1.5, "c": ["red"]}
        renamed["name"] = "renamed"
        schema["fields"].insert(2, {"name": "unknown", "type": unknown, "field-id": 9999})
        schema["fields"].reverse()

    for path in [*current_manifests(folder), current_manifest_list(folder)]:
        rewrite_avro(path, change, codec)
    assert_readable(folder)


def test_copied_warehouse_is_not_written_but_a_link_is(folder, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    shutil.copytree(folder.parents[1], elsewhere / "copy")
    (elsewhere / "link").symlink_to(folder.parents[1])

    # A file that is written and removed again still changes the time of its folder.
    def original():
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    before = original()
    copy = varve.Lake(elsewhere / "copy").table("test.t")
    for change in (lambda: copy.append(ROWS), copy.maintain):
        with pytest.raises(varve.InvalidError, match="copied or moved"):
            change()
    varve.Lake(elsewhere / "copy").drop_table("test.t")
    assert original() == before

    varve.Lake(elsewhere / "link").table("test.t").append(ROWS)
    assert scan(folder).num_rows == 6


@pytest.mark.parametrize("member_bytes", [10**6, 500])
def test_gzipped_metadata(folder, member_bytes):
    plain = newest_metadata_file(folder)
    text = plain.read_bytes()
    members = [text[at : at + member_bytes] for at in range(0, len(text), member_bytes)]
    plain.with_name("v3.gz.metadata.json").write_bytes(b"".join(map(gzip.compress, members)))
    plain.unlink()
    assert_readable(folder)


@pytest.mark.parametrize(
    "find",
    [newest_metadata_file, current_manifest_list, lambda folder: current_manifests(folder)[0]],
    ids=["metadata", "list", "manifest"],
)
def test_damaged_files_are_named(folder, find):
    path = find(folder)
    whole = path.read_bytes()
    header_end = whole.find(whole[-16:]) + 16
    cuts = {0, 3, len(whole) // 2, header_end, len(whole) - 1} - {len(whole)}

    for damaged in [*(whole[:cut] for cut in cuts), whole[:-20] + b"\xff" + whole[-19:]]:
        path.write_bytes(damaged)
        with pytest.raises(varve.CorruptError, match=re.escape(path.name)):
            scan(folder)
