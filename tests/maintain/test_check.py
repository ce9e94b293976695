"""`check` names each kind of damage."""

import contextlib
import random
import struct
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve
from support.command import Command
from support.engines import current_manifest_list, current_manifests, rewrite_avro
from support.upkeep import (
    START,
    append_each,
    commit_as_another_engine,
    create,
    data_files,
    folder_of,
    readings,
)


@pytest.fixture
def table(tmp_path):
    table = create(tmp_path)
    table.append(readings(range(100)))
    assert table.check()["ok"]
    return table


def change_list(warehouse, change):
    rewrite_avro(current_manifest_list(folder_of(warehouse)), lambda _, rows: change(rows[0]))


def change_entry(warehouse, change):
    (manifest,) = current_manifests(folder_of(warehouse))
    rewrite_avro(manifest, lambda _, entries: change(entries[0]["data_file"]))
    change_list(warehouse, lambda row: row.update(manifest_length=manifest.stat().st_size))


def change_metric(warehouse, name, field, value):
    def change(file):
        next(pair for pair in file[name] if pair["key"] == field)["value"] = value

    change_entry(warehouse, change)


def replace_rows(warehouse, order):
    (file,) = data_files(warehouse)
    mark = {"varve.sorted": pq.read_metadata(file).metadata[b"varve.sorted"]}
    pq.write_table(pq.ParquetFile(file).read().take(order).replace_schema_metadata(mark), file)
    change_entry(warehouse, lambda entry: entry.update(file_size_in_bytes=file.stat().st_size))


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


def flip_in_page(warehouse):
    (file,) = data_files(warehouse)
    chunk = pq.read_metadata(file).row_group(0).column(1)
    flip(file, chunk.data_page_offset + chunk.total_compressed_size - 1)


def miscount_totals(metadata):
    metadata["snapshots"][0]["summary"]["total-records"] = "99"


DAMAGE = {
    "parquet: it is missing": lambda at: data_files(at)[0].unlink(),
    "parquet: bytes": lambda at: data_files(at)[0].write_bytes(b"PAR1"),
    "checksum": flip_in_page,
    "row 41 is out of order": lambda at: replace_rows(at, [*range(40), 41, 40, *range(42, 100)]),
    "row 99 repeats a key": lambda at: replace_rows(at, [*range(99), 98]),
    "column ts has values outside the bounds in its manifest": lambda at: change_metric(
        at, "lower_bounds", 2, struct.pack("<q", int(START.timestamp()) * 10**6 + 1)
    ),
    "miscounts": lambda at: change_metric(at, "null_value_counts", 3, 1),
    "another partition": lambda at: change_entry(
        at, lambda file: file.update(partition={"ts_day": date(2024, 3, 2)})
    ),
    "range of ts_day leaves out": lambda at: change_list(
        at, lambda row: row["partitions"][0].update(upper_bound=bytes(4))
    ),
    "added rows: 100 recorded, but 7 found": lambda at: change_entry(
        at, lambda file: file.update(record_count=7)
    ),
    "total-records: 99 recorded": lambda at: commit_as_another_engine(at, miscount_totals),
    "m0.avro: ": lambda at: flip(current_manifests(folder_of(at))[0], -30),
    "avro: it is missing": lambda at: current_manifest_list(folder_of(at)).unlink(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(tmp_path, table, message):
    DAMAGE[message](tmp_path)

    assert message in Command(tmp_path).error("check", "test.t").replace(str(tmp_path), "")
    assert not table.check()["ok"]


def test_sound_table(tmp_path, table):
    report = Command(tmp_path).json("check", "test.t")
    assert (report["ok"], report["files"], report["rows"], report["problems"]) == (True, 1, 100, [])


def test_every_missing_file_of_an_earlier_snapshot_is_named(tmp_path, table):
    append_each(table, range(2))
    earlier = data_files(tmp_path)
    table.maintain()
    for file in earlier:
        file.unlink()

    named = {problem["object"] for problem in table.check()["problems"]}
    assert named == {f"file://{file}" for file in earlier}


def test_damaged_derived_objects_are_named(tmp_path, table):
    table.maintain()
    derived = [
        folder_of(tmp_path) / "metadata" / f"varve-{name}" for name in ("head", "last-values")
    ]
    for path in derived:
        flip(path, -1)

    named = {problem["object"] for problem in table.check()["problems"]}
    assert named == {f"file://{path}" for path in derived}


@pytest.mark.parametrize("id", [b"1", b"19", None])
def test_a_wrong_field_id_is_no_column_of_nulls(tmp_path, table, id):
    (file,) = data_files(tmp_path)
    rows = pq.ParquetFile(file).read()
    wrong = rows.schema.field(2).with_metadata({"PARQUET:field_id": id} if id else {})
    pq.write_table(pa.table(rows.columns, schema=rows.schema.set(2, wrong)), file)
    change_entry(tmp_path, lambda entry: entry.update(file_size_in_bytes=file.stat().st_size))
    (folder_of(tmp_path) / "metadata/varve-head").unlink(missing_ok=True)

    with pytest.raises(varve.CorruptError, match="field id"):
        varve.Lake(tmp_path).table("test.t").scan()
    assert "field id" in Command(tmp_path).error("check", "test.t")


def test_no_flipped_bit_of_a_footer_changes_the_rows(tmp_path, table):
    def read():
        opened = varve.Lake(tmp_path, settings={"threads": 1}).table("test.t")
        return opened.scan(), opened.scan(start=START + timedelta(seconds=50))

    (file,) = data_files(tmp_path)
    sound, expected = file.read_bytes(), read()
    start = len(sound) - 8 - pq.read_metadata(file).serialized_size
    bits = random.Random(1)
    for position in range(start, len(sound)):
        damaged = bytearray(sound)
        damaged[position] ^= 1 << bits.randrange(8)
        file.write_bytes(damaged)
        with contextlib.suppress(varve.Error):
            assert read() == expected, position
