"""Adopting Delta tables that Spark and delta-rs wrote, and damaged ones."""

import json
import re
import shutil
import tarfile
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve
from deltalake import DeltaTable, write_deltalake
from support.command import Command
from support.deletes import commit_deletes, live_files, position_deletes
from support.delta_readers import actions, commits, delta_rs, duckdb_delta
from support.engines import duckdb_scan, rows_of
from support.paths import shared_data

START = datetime(2024, 5, 1, tzinfo=UTC)
PUBLIC = {
    "v2-checkpoints-json-with-sidecars": ["1233", "509835"],
    "v2-checkpoints-parquet-with-last-checkpoint": ["10", "45"],
    "v2-classic-checkpoint-json": ["20", "190"],
    "table-with-dv-small": ["8", "36"],
}


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path / "w")


@pytest.fixture
def source(tmp_path):
    """Three commits of 24 rows each."""
    for day in range(3):
        write_deltalake(tmp_path / "source", readings(day), mode="append", partition_by=["device"])
    return tmp_path / "source"


def readings(day, value=1.0):
    times = [START + timedelta(days=day, hours=hour) for hour in range(24)]
    return pa.table(
        {
            "device": ["a b/c%", "é:1", "plain"] * 8,
            "ts": times,
            "day": [time.date() for time in times],
            "level": [1, None] * 12,
            "price": [Decimal("1.50")] * 24,
            "on": [True] * 24,
            "value": [value * hour for hour in range(24)],
            "parts": [{"items": [hour]} for hour in range(24)],
        }
    )


def public_table(name, tmp_path):
    path = shared_data("delta") / name
    if path.is_dir():
        return shutil.copytree(path, tmp_path / name, copy_function=shutil.copyfile)
    with tarfile.open(fileobj=pa.input_stream(f"{path}.tar.zst", "zstd"), mode="r|") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / name


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def scan(command, name="p.t"):
    return varve.Lake(command.warehouse).table(name).scan()


def assert_same(command, expected):
    ours = scan(command)
    assert rows_of(ours) == rows_of(expected, ours.schema)


def append_commit(folder, *lines):
    path = folder / "_delta_log" / f"{len(commits(folder)):020}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.mark.parametrize("name", PUBLIC)
@pytest.mark.parametrize("copy", [False, True])
def test_public_tables(command, tmp_path, name, copy):
    source = public_table(name, tmp_path)
    flags = [] if copy else ["--no-copy"]
    done = command.run("adopt", "p.t", "--from", source, "--no-time-column", *flags)
    assert ("VACUUM" in done.stderr) != copy
    if copy:
        shutil.rmtree(source)
    assert command.rows("SELECT count(*), sum(COLUMNS(*)) FROM p.t") == [PUBLIC[name]]
    assert len(duckdb_scan(command.warehouse / "p" / "t")) == int(PUBLIC[name][0])
    command("check", "p.t")


@pytest.mark.parametrize("by", [[], ["device", "day"], ["level", "price", "on"], ["ts"]])
def test_partitioned_time_series(command, tmp_path, by):
    source = tmp_path / "source"
    for day in range(2):
        write_deltalake(source, readings(day), mode="append", partition_by=by)
    DeltaTable(source).create_checkpoint()
    write_deltalake(source, readings(1, 2.0), mode="append")
    before = contents(source)
    expected = pa.concat_tables([readings(0), readings(1, 2.0)])

    dry = command.json("adopt", "p.t", "--from", source, "--series-key=device", "--dry-run")
    assert (dry["source_kind"], dry["rows"], dry["rows_hidden_by_dedup"]) == ("delta", 72, 24)
    assert not contents(command.warehouse)
    assert "24 of its 72 rows" in command.error(
        "adopt", "p.t", "--from", source, "--series-key=device"
    )
    assert not contents(command.warehouse)
    command("adopt", "p.t", "--from", source, "--series-key=device", "--dedup=last", "--no-copy")
    assert_same(command, expected)
    assert command.rows("SELECT count(*) FROM p.t WHERE device = 'é:1' AND level = 1") == [["8"]]
    for days in (0, 100, 200):
        command("--now", (datetime.now(UTC) + timedelta(days)).isoformat(), "maintain", "p.t")
        assert_same(command, expected)
    command("delta", "publish", "p.t")
    assert rows_of(duckdb_delta(command.warehouse / "p" / "t"), expected.schema) == rows_of(
        expected
    )
    command("drop", "p.t")
    assert contents(source) == before


def test_partition_values_must_be_in_the_files_before_publishing(command, source):
    command("adopt", "p.t", "--from", source)
    assert 'does not hold the column "device"' in command.error("delta", "publish", "p.t")


def test_multi_part_checkpoint(command, source):
    DeltaTable(source).delete("value > 20")
    DeltaTable(source).create_checkpoint()
    expected = delta_rs(source)
    log = source / "_delta_log"
    whole = log / f"{3:020}.checkpoint.parquet"
    rows = pq.read_table(whole)
    parts = [log / f"{3:020}.checkpoint.{part:010}.{2:010}.parquet" for part in (1, 2)]
    pq.write_table(rows[:4], parts[0])
    for path in [whole, *commits(source)[:-1]]:
        path.unlink()
    assert f"{0:020}.json is missing" in command.error("adopt", "p.t", "--from", source)
    pq.write_table(rows[4:], parts[1])
    command("adopt", "p.t", "--from", source)
    assert len(expected) == 63
    assert_same(command, expected)


@pytest.mark.parametrize("mode", ["name", "id"])
def test_column_mapping(command, tmp_path, mode):
    def field(name, kind, number):
        metadata = {
            "delta.columnMapping.id": number,
            "delta.columnMapping.physicalName": f"col-{number}",
        }
        return {"name": name, "type": kind, "nullable": True, "metadata": metadata}

    def stored(kind, number):
        name = f"col-{number}" if mode == "name" else f"other-{number}"
        return pa.field(name, kind, metadata={"PARQUET:field_id": str(number)})

    source = tmp_path / "source"
    source.mkdir()
    columns = [stored(pa.int64(), 7), stored(pa.list_(pa.int64()), 2), stored(pa.int64(), 20)]
    pq.write_table(pa.table([[1], [[2]], [3]], pa.schema(columns)), source / "a.parquet")
    items = {"type": "array", "elementType": "long", "containsNull": True}
    fields = [field("n", "long", 7), field("items", items, 2), field("site", "string", 3)]
    metadata = {
        "id": "x",
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": ["site"],
        "configuration": {
            "delta.columnMapping.mode": mode,
            "delta.columnMapping.maxColumnId": "20",
        },
    }
    size = (source / "a.parquet").stat().st_size
    append_commit(
        source,
        {"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}},
        {"metaData": metadata},
        {"add": {"path": "a.parquet", "size": size, "partitionValues": {"col-3": "north"}}},
    )
    command("adopt", "p.t", "--from", source, "--no-time-column")
    command("sql", "ALTER TABLE p.t ADD COLUMN fresh BIGINT")
    assert scan(command).to_pylist() == [{"n": 1, "items": [2], "site": "north", "fresh": None}]


def test_published_table_comes_back(command, tmp_path):
    folder = tmp_path / "w" / "p" / "first"
    lake = varve.Lake(command.warehouse)
    table = lake.create_table("p.first", schema=readings(0).schema, time_column="ts")
    table.append(readings(0))
    table.rename_column("value", "reading")
    commit_deletes(folder, [position_deletes(folder, [(live_files(folder)[0], [1, 2, 9])])])
    table.publish_delta(checkpoint="v2")
    assert lake.adopt("p.t", folder, copy=True)["rows"] == 21
    assert_same(command, duckdb_delta(folder))


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        ({"minReaderVersion": 3, "readerFeatures": ["teleport"]}, 'reader feature "teleport"'),
        ({"minReaderVersion": 4}, "reader version 4"),
    ],
)
def test_unknown_protocol_is_refused(command, source, protocol, message):
    append_commit(source, {"protocol": protocol | {"minWriterVersion": 7}})
    assert message in command.error("adopt", "p.t", "--from", source)


@pytest.mark.parametrize("damage", ["cut", "empty", "gap", "no-path", "checkpoint", "data"])
def test_damage_names_the_file(command, source, damage):
    path = commits(source)[1]
    if damage == "checkpoint":
        DeltaTable(source).create_checkpoint()
        path = next(source.glob("_delta_log/*.checkpoint.parquet"))
    if damage == "data":
        path = next(source.glob("device=plain/*.parquet"))
    if damage == "gap":
        path.unlink()
    elif damage == "no-path":
        path.write_text('{"add": {"size": 1}}')
    else:
        path.write_bytes(b"" if damage == "empty" else path.read_bytes()[:-20])
    assert path.name in command.error("adopt", "p.t", "--from", source)
    assert not contents(command.warehouse)


def test_bad_partition_value(command, tmp_path):
    source = tmp_path / "source"
    write_deltalake(source, readings(0), partition_by=["day"])
    add = actions(commits(source)[0], "add")[0]
    append_commit(source, {"add": add | {"partitionValues": {"day": "soon"}}})
    assert '"soon" is not a partition value' in command.error("adopt", "p.t", "--from", source)


def test_damaged_deletion_vector(command, tmp_path):
    source = public_table("table-with-dv-small", tmp_path)
    path = next(source.glob("*.bin"))
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    message = command.error("adopt", "p.t", "--from", source, "--no-time-column")
    assert f"{path.name}: a deletion vector fails its checksum" in message


def test_source_in_the_tables_own_folder_is_refused(command):
    folder = command.warehouse / "p" / "t"
    write_deltalake(folder, readings(0))
    assert "would share a folder" in command.error("adopt", "p.t", "--from", folder)


def change_types(source, protocol, configuration=None, **types):
    (metadata,) = actions(commits(source)[0], "metaData")
    fields = {field["name"]: field for field in json.loads(metadata["schemaString"])["fields"]}
    for name, kind in types.items():
        fields[name] = {"name": name, "type": kind, "nullable": True, "metadata": {}}
    metadata["schemaString"] = json.dumps({"type": "struct", "fields": list(fields.values())})
    append_commit(source, {"metaData": metadata | {"configuration": configuration or {}}})
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    features = {"readerFeatures": protocol, "writerFeatures": protocol}
    append_commit(source, {"protocol": versions | features})


def test_dates_that_were_widened_to_timestamps(command, source):
    change_types(source, ["typeWidening", "timestampNtz"], day="timestamp_ntz")
    command("adopt", "p.t", "--from", source, "--time-column=ts")
    assert_same(command, duckdb_delta(source))
    assert command.rows("SELECT count(*) FROM p.t WHERE day > '2024-05-01 00:00:01'") == [["48"]]


def test_void_columns_are_null(command, source):
    change_types(source, [], nothing="void")
    command("adopt", "p.t", "--from", source)
    assert scan(command)["nothing"].null_count == 72


def test_a_mapping_mode_without_its_feature_is_ignored(command, source):
    expected = delta_rs(source)
    change_types(source, [], {"delta.columnMapping.mode": "name"})
    command("adopt", "p.t", "--from", source)
    assert_same(command, expected)


def test_partitions_by_timestamp_come_with_a_warning(command, tmp_path):
    write_deltalake(tmp_path / "source", readings(0)[:2], partition_by=["ts"])
    report = command.json("adopt", "p.t", "--from", tmp_path / "source", "--copy")
    assert ["read as UTC" in warning for warning in report["warnings"]] == [True]


def respell(source, rows):
    """Makes a Delta table of `rows` whose schema, but not its first file, is in lower case."""
    write_deltalake(source, rows, partition_by=["Device"])
    (first,) = commits(source)
    lines = [json.loads(line) for line in first.read_text().splitlines()]
    for metadata in (line["metaData"] for line in lines if "metaData" in line):
        schema = json.dumps(json.loads(metadata["schemaString"]), ensure_ascii=False)
        metadata["schemaString"] = re.sub(r'"name": "\w+"', lambda m: m[0].lower(), schema)
    first.write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.mark.parametrize("with_ids", [False, True])
def test_names_match_in_any_case(command, tmp_path, with_ids):
    source = tmp_path / "source"
    rows = {"Device": ["a"], "TS": [START], "Value": [1.5], "Parts": [[{"Size": 7}]]}
    respell(source, pa.table(rows))
    if with_ids:
        (path,) = source.rglob("*.parquet")
        stored = pq.ParquetFile(path).read()
        ids = iter(range(1, 9))

        def numbered(name, kind):
            return pa.field(name, kind, metadata={"PARQUET:field_id": str(next(ids))})

        parts = pa.list_(numbered("element", pa.struct([numbered("Size", pa.int64())])))
        kinds = {"TS": stored["TS"].type, "Value": pa.float64(), "Parts": parts}
        size = path.stat().st_size
        pq.write_table(stored.cast(pa.schema(numbered(*each) for each in kinds.items())), path)
        (first,) = commits(source)
        first.write_text(
            re.sub(f'"size": {size}', f'"size": {path.stat().st_size}', first.read_text())
        )
    command("adopt", "p.t", "--from", source)
    expected = [{"device": "a", "ts": START, "value": 1.5, "parts": [{"size": 7}]}]
    assert scan(command).to_pylist() == expected
    assert command.rows("SELECT count(*) FROM p.t WHERE value = 1.5") == [["1"]]
    assert duckdb_scan(command.warehouse / "p" / "t")["value"].to_pylist() == [1.5]


def test_a_name_that_may_match_in_another_case_is_refused(command, tmp_path):
    respell(tmp_path / "source", pa.table({"Device": ["a"], "ts": [START], "Débit": [1], "É": [2]}))
    assert '"É" may be' in command.error("adopt", "p.t", "--from", tmp_path / "source")
