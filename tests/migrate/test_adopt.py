"""Adopting tables that PyIceberg wrote."""

import gzip
import json
import shutil
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import DayTransform, MonthTransform
from support.command import Command
from support.engines import pyiceberg_open
from support.foreign_tables import (
    SCHEMA,
    START,
    batch,
    deduplicated,
    read_by_pyiceberg,
    rows_of,
)

pytestmark = pytest.mark.filterwarnings("ignore:this forks")
BATCHES = [batch(seed) for seed in range(4)]


@pytest.fixture
def catalog(tmp_path):
    catalog = SqlCatalog("old", uri="sqlite:///:memory:", warehouse=f"file://{tmp_path}/old")
    catalog.create_namespace("plant")
    return catalog


@pytest.fixture
def lake(tmp_path):
    return varve.Lake(tmp_path / "new")


def fill(catalog, by=None, version=2, batches=BATCHES):
    table = catalog.create_table("plant.t", SCHEMA, properties={"format-version": str(version)})
    if by:
        with table.update_spec() as spec:
            if by == "day":
                spec.add_field("ts", DayTransform(), "day")
            else:
                spec.add_identity(by)
    for each in batches:
        table.append(each)
    return table


def path_of(location):
    return Path(location.removeprefix("file://"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("by", "version", "rule"),
    [
        (None, 2, "last"),
        (None, 1, "last"),
        ("device", 2, "first"),
        ("device", 1, "last"),
        ("day", 2, "last"),
    ],
)
def test_rows_are_right_at_every_stage(catalog, lake, by, version, rule):
    source = fill(catalog, by, version)
    before = contents(path_of(source.location()))
    with pytest.warns(UserWarning, match="forks the source"):
        report = lake.adopt(
            "plant.t", source.location(), series_key="device", dedup=rule, copy=False
        )
    assert report["files_to_repartition"] == (0 if by == "day" else report["files"])
    table = lake.table("plant.t")
    assert rows_of(table.scan()) == deduplicated(BATCHES, rule)

    expected = deduplicated([*BATCHES, batch(9)], rule)
    table.append(batch(9), maintain=False)
    assert rows_of(table.scan()) == expected
    table.maintain()
    assert rows_of(table.scan()) == expected
    assert table.check()["ok"]

    theirs = read_by_pyiceberg(table)
    assert rows_of(theirs.scan().to_arrow()) == expected
    assert [task.file.spec_id for task in theirs.scan().plan_files()] == [theirs.spec().spec_id] * 3
    assert rows_of(theirs.scan(snapshot_id=source.history()[0].snapshot_id).to_arrow()) == rows_of(
        BATCHES[0]
    )
    lake.drop_table("plant.t")
    assert contents(path_of(source.location())) == before


@pytest.mark.parametrize("rule", ["last", "first"])
def test_files_of_one_commit_keep_their_order_and_need_no_field_ids(catalog, tmp_path, rule):
    batches = [pa.concat_tables([batch(seed)] * 400) for seed in range(3)]
    source = fill(catalog, batches=[])
    for number, each in enumerate(batches):
        pq.write_table(each, tmp_path / f"{number}.parquet")
    source.add_files([f"{tmp_path}/{number}.parquet" for number in (1, 2, 0)])
    source.transaction().remove_properties("schema.name-mapping.default").commit_transaction()

    lake = varve.Lake(tmp_path / "new", settings={"memory-limit": "1MiB"})
    report = lake.adopt("plant.t", source.location(), series_key="device", dedup=rule)
    assert "schema.name-mapping.default" in report["changes"]
    table = lake.table("plant.t")
    assert rows_of(table.scan()) == deduplicated(batches, rule)
    table.maintain()
    assert rows_of(read_by_pyiceberg(table).scan().to_arrow()) == deduplicated(batches, rule)


def test_appends_re_lay_a_step_at_a_time(catalog, lake):
    batches = [batch(seed, 20) for seed in range(3)]
    source = fill(catalog, batches=batches)
    lake.adopt("plant.t", source.location(), series_key="device", dedup="last")
    table = lake.table("plant.t")
    assert table.append(batch(9)).maintenance_error is None
    theirs = read_by_pyiceberg(table)
    assert {task.file.spec_id for task in theirs.scan().plan_files()} == {theirs.spec().spec_id}
    assert rows_of(table.scan()) == deduplicated([*batches, batch(9)])


def test_a_dry_run_counts_and_changes_nothing(catalog, tmp_path):
    source = fill(catalog)
    command = Command(tmp_path / "new", "--now", "2026-01-04T12:00:00Z")
    flags = ["--from", source.location(), "--series-key", "device", "--retention", "2d"]
    report = command.json("adopt", "plant.t", *flags, "--dry-run")
    rows = rows_of(pa.concat_tables(BATCHES))
    assert report["rows"] == len(rows)
    assert report["rows_hidden_by_dedup"] == len(rows) - len(deduplicated(BATCHES))
    assert report["rows_past_retention"] == sum(ts < START + timedelta(1) for _, ts, _ in rows)
    assert report["changes"]["partition-by"] == ["ts_day"]
    until = START + timedelta(days=33, hours=12)
    assert int(report["changes"]["timelake.keep-snapshots-until"]) == until.timestamp() * 1000
    assert not (tmp_path / "new").exists()
    assert "choose a dedup rule" in command.error("adopt", "plant.t", *flags)
    said = command.run("adopt", "plant.t", *flags, "--dedup", "last").stderr
    assert "already past the retention" in said


def test_a_contract_that_cannot_hold_is_refused(catalog, lake, tmp_path):
    nulls = pa.Table.from_pylist([{"device": "d0"}], SCHEMA)
    source = fill(catalog, batches=[batch(0), nulls]).location()
    with pytest.raises(varve.Error, match='"ts" is null in 1 of 61 rows'):
        lake.adopt("plant.t", source)
    with pytest.raises(varve.Error, match="needs a timestamp"):
        lake.adopt("plant.t", source, time_column="value")
    with pytest.raises(varve.Error, match="there is no table in"):
        lake.adopt("plant.t", tmp_path)
    assert lake.tables() == []
    lake.adopt("plant.t", source, time_column="none")
    assert lake.table("plant.t").scan().num_rows == 61


def test_a_table_of_another_catalog_is_taken_over_only_on_request(catalog, tmp_path):
    source = fill(catalog)
    lake = varve.Lake(tmp_path / "old")
    with pytest.raises(varve.Error, match="another catalog owns"):
        lake.adopt("plant.t")
    current = path_of(source.metadata_location)
    shutil.copy(current, current.with_name(current.name[:6] + "rival.metadata.json"))
    with pytest.raises(varve.Error, match="name the metadata file itself"):
        lake.adopt("plant.t", source.location())
    with pytest.warns(UserWarning, match="takes the table away"):
        lake.adopt("plant.t", current, series_key="device", dedup="last")
    assert rows_of(lake.table("plant.t").scan()) == deduplicated(BATCHES)


@pytest.mark.parametrize("version", [1, 2])
def test_a_compressed_hadoop_table_is_adopted_in_place(catalog, tmp_path, version):
    current = path_of(fill(catalog, "device", version).metadata_location)
    text = current.read_bytes()
    for each in current.parent.glob("*.json"):
        each.unlink()
    current.with_name("v7.gz.metadata.json").write_bytes(gzip.compress(text))
    lake = varve.Lake(tmp_path / "old")
    table = lake.table("plant.t")
    assert table.scan().num_rows == 240
    assert lake.adopt("plant.t", series_key="device", dedup="last")["warnings"] == []
    assert rows_of(table.scan()) == deduplicated(BATCHES)
    adopted = json.loads(current.with_name("v8.metadata.json").read_text())
    assert (adopted["table-uuid"], adopted["format-version"]) == (json.loads(text)["table-uuid"], 2)
    with pytest.raises(varve.Error, match="time-series table already"):
        lake.adopt("plant.t")


@pytest.mark.parametrize("version", [1, 2])
def test_a_copy_outlives_its_source(catalog, lake, tmp_path, version):
    source = fill(catalog, "device", version)
    report = lake.adopt("plant.t", source.location(), series_key="device", dedup="last")
    assert report["warnings"] == []
    shutil.rmtree(tmp_path / "old")
    table = lake.table("plant.t")
    assert rows_of(table.scan()) == deduplicated(BATCHES)
    assert rows_of(read_by_pyiceberg(table).scan().to_arrow()) == rows_of(pa.concat_tables(BATCHES))
    assert table.check()["ok"]


def test_a_large_file_in_no_order_is_sorted_in_bounded_memory(catalog, tmp_path):
    """It has the right partition spec already, and its later half repeats the keys of the first."""
    count = 1_100_000
    keys = np.tile(np.random.default_rng(1).permutation(count), 2)
    times = pa.array(int(START.timestamp()) * 10**6 + keys // 2, SCHEMA.field("ts").type)
    devices = pa.array(["d0", "d1"]).take(keys % 2)
    values = np.repeat([1.0, 2.0], count)
    pq.write_table(pa.table([devices, times, values], SCHEMA), tmp_path / "large.parquet")
    source = fill(catalog, "day", batches=[])
    source.add_files([f"{tmp_path}/large.parquet"])

    lake = varve.Lake(tmp_path / "new", settings={"memory-limit": "32MiB"})
    lake.adopt("plant.t", source.location(), series_key="device", dedup="last")
    table = lake.table("plant.t")
    table.maintain()
    stored = read_by_pyiceberg(table).scan(selected_fields=("value",)).to_arrow()["value"]
    assert stored.value_counts().to_pylist() == [{"values": 2.0, "counts": count}]


def test_the_primary_key_of_other_engines_outlives_a_change_of_columns(catalog, lake, tmp_path):
    schema = SCHEMA.append(pa.field("serial", pa.int64(), nullable=False))
    source = catalog.create_table("plant.t", schema)
    with source.update_schema() as update:
        update.set_identifier_fields("serial")
    lake.adopt("plant.t", source.location(), series_key="device", dedup="last")
    table = lake.table("plant.t")
    table.add_column("note", "string")
    table.drop_column("note")
    table.rename_column("serial", "number")
    with pytest.raises(varve.InvalidError, match="identifies rows for other engines"):
        table.drop_column("number")
    theirs = pyiceberg_open(tmp_path / "new" / "plant" / "t")
    assert theirs.schema().identifier_field_names() == {"number"}


def test_names_that_other_engines_could_not_load_are_refused(catalog, lake, tmp_path):
    lake.adopt("plant.t", fill(catalog, "device").location(), series_key="device", dedup="last")
    table = lake.table("plant.t")
    table.rename_column("device", "machine")
    with pytest.raises(varve.InvalidError, match="'device' is the name of a partition"):
        table.add_column("device", "int")
    table.add_column("site", "struct<hall: string>")
    with pytest.raises(varve.InvalidError, match=r'"Site.hall" and "site.hall" have the same name'):
        table.rename_column("machine", "Site.hall")
    assert "machine" in pyiceberg_open(tmp_path / "new" / "plant" / "t").schema().column_names


def test_the_time_partition_takes_an_unused_name(catalog, lake, tmp_path):
    source = catalog.create_table("plant.t", SCHEMA.append(pa.field("ts_day", pa.string())))
    with source.update_spec() as spec:
        spec.add_field("ts", MonthTransform(), "ts_day_")
    source.append(BATCHES[0])
    report = lake.adopt(
        "plant.t", source.location(), series_key="device", chunk="day", dedup="last"
    )
    assert report["changes"]["partition-by"] == ["ts_day__"]
    lake.table("plant.t").maintain()
    theirs = pyiceberg_open(tmp_path / "new" / "plant" / "t")
    assert len(theirs.scan().to_arrow()) == len(deduplicated(BATCHES[:1]))
