"""What each setting does to the files, and the faults that compaction must not have."""

import random
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve
from pyiceberg.transforms import IdentityTransform
from support.command import Command
from support.engines import (
    current_manifests,
    pyiceberg_create,
    pyiceberg_open,
    pyiceberg_publish,
    read_avro,
    rewrite_avro,
    rows_of,
)
from support.upkeep import (
    KEEP_NOTHING,
    SCHEMA,
    START,
    all_files,
    append_each,
    create,
    data_files,
    folder_of,
    readings,
    reopen,
)

DAY = 24 * 60


def noise(devices, seconds):
    rng = random.Random(1)
    start = int(START.timestamp())
    columns = {
        "device": [f"d{device:03}" for device in range(devices) for _ in seconds],
        "ts": [(start + second) * 10**6 for second in seconds] * devices,
        "value": [rng.random() for _ in range(devices * len(seconds))],
    }
    return pa.table(columns, schema=SCHEMA)


def compacted(warehouse, **settings):
    table = create(warehouse, **KEEP_NOTHING)
    for first in (0, 1):
        table.append(noise(20, range(first, 1000, 2)), maintain=False)
    table.alter(**settings)
    table.maintain()
    assert table.scan().num_rows == 20000
    return table


def test_backlog_leaves_its_newest_commits_for_later(tmp_path):
    table = create(tmp_path)
    append_each(table, range(34), maintain=False)
    table.append(readings([34]))

    merge = table.history()[-1]
    assert (merge["files_removed"], table.info()["files"]) == (32, 4)
    merged = pq.read_table(merge["transaction"]["added"][0].removeprefix("file://"))
    assert merged["ts"].to_pylist() == readings(range(32))["ts"].to_pylist()


def test_large_merge_of_a_whole_chunk_is_compressed_to_last(tmp_path):
    sizes = []
    for least in (2, 3):
        table = create(tmp_path / str(least), compact_min_files=least)
        for half in range(2):
            times = np.arange(half * 500_000, (half + 1) * 500_000)
            values = np.random.default_rng(half).geometric(0.1, len(times)) / 4
            table.append(pa.table([pa.repeat("a", len(times)), times, values], schema=SCHEMA))
        table.maintain()
        sizes.append(table.info()["bytes"])
    by_tier, by_maintain = sizes
    assert by_tier < 1.02 * by_maintain


@pytest.mark.parametrize("least", [2, 5, None])
def test_compact_min_files(tmp_path, least):
    table = create(tmp_path, **({"compact_min_files": least} if least else {}))
    append_each(table, range((least or 8) - 1))
    assert table.info()["files"] == (least or 8) - 1
    append_each(table, [30])
    assert table.info()["files"] == 1


@pytest.mark.parametrize(
    ("setting", "choice", "files"),
    [(True, None, 1), (False, None, 8), (True, False, 8), (False, True, 1)],
)
def test_auto_maintain(tmp_path, setting, choice, files):
    table = create(tmp_path, auto_maintain=setting)
    append_each(table, range(8), maintain=choice)
    assert table.info()["files"] == files


@pytest.mark.parametrize(
    ("wait", "minutes_past", "is_cold"),
    [("1h", 59, False), ("1h", 61, True), ("5h", 61, False), ("off", 9 * DAY, False)],
)
def test_compact_cold_after(tmp_path, wait, minutes_past, is_cold):
    table = create(tmp_path, compact_cold_after=wait)
    append_each(table, [0, 1, 2, DAY + minutes_past])
    assert table.info()["files"] == (2 if is_cold else 4)


def test_reading_dated_2099_makes_nothing_cold(tmp_path):
    table = create(tmp_path, now=START + timedelta(hours=1))
    append_each(table, range(3))
    stray = table.append([{"device": "a", "ts": START.replace(year=2099), "value": 0.0}])
    append_each(table, [3])
    assert (stray.rows_future, table.info()["files"]) == (1, 5)


def test_target_file_size(tmp_path):
    compacted(tmp_path, target_file_size_bytes=30000, row_group_rows=1000)
    sizes = [file.stat().st_size for file in data_files(tmp_path)]
    assert len(sizes) > 2
    assert max(sizes) < 45000


def test_row_group_rows(tmp_path):
    compacted(tmp_path, row_group_rows=3000)
    footer = pq.read_metadata(*data_files(tmp_path))
    assert max(footer.row_group(n).num_rows for n in range(footer.num_row_groups)) == 3000


def test_data_page_rows(tmp_path):
    def decoded(rows):
        lake = compacted(tmp_path / str(rows), data_page_rows=rows).lake
        query = "SELECT value FROM test.t WHERE ts = '2024-03-01 00:05:00Z'"
        assert lake.sql(query).num_rows == 20
        return lake.sql_stats()["rows_decoded"]

    assert decoded(50) <= 20 * 50 < decoded(1000)


def test_compression(tmp_path):
    compacted(tmp_path, compression_codec="snappy")
    assert pq.read_metadata(*data_files(tmp_path)).row_group(0).column(2).compression == "SNAPPY"


def test_retention_drops_whole_chunks(tmp_path):
    table = create(tmp_path, now=START, retention="2d", **KEEP_NOTHING)
    table.append(readings([0, DAY - 1, DAY, 2 * DAY]))
    just_before = START + timedelta(days=3, microseconds=-1)
    assert reopen(tmp_path, just_before).maintain()["rows_dropped"] == 0

    table = reopen(tmp_path, START + timedelta(days=3))
    assert table.append(readings([5, 3 * DAY])).rows_expired == 1
    table.maintain()
    assert rows_of(table.scan(), SCHEMA) == rows_of(readings([DAY, 2 * DAY, 3 * DAY]))
    assert len(data_files(tmp_path)) == 3


def test_dry_run_and_shards_through_the_command(tmp_path):
    table = create(tmp_path, **KEEP_NOTHING)
    for value in (1.0, 2.0):
        table.append(readings(range(0, 12 * DAY, DAY), value), maintain=False)
    command = Command(tmp_path)
    before = all_files(tmp_path)

    (planned,) = command.json("maintain", "--dry-run")
    assert (planned["files_rewritten"], planned["snapshots_expired"]) == (24, 1)
    assert all_files(tmp_path) == before

    done = [command.json("maintain", "test.t", "--shard", f"{n}/3")[0] for n in (2, 1, 0)]
    assert all(report["files_rewritten"] for report in done)
    assert sum(report["duplicates_removed"] for report in done) == 12
    assert [report["snapshots_expired"] for report in done] == [0, 0, 13]
    assert len(data_files(tmp_path)) == 12
    assert "--shard takes" in command.error("maintain", "--shard", "3/3", status=2)


@pytest.mark.parametrize("batches", [[[1.0, 2.0]], [[1.0], [2.0]]], ids=["one", "two"])
def test_dedup_order(tmp_path, batches):
    table = create(tmp_path, dedup="last")
    for values in batches:
        table.append(pa.concat_tables(readings([0], value) for value in values))

    def ask(what, where="true"):
        return table.lake.sql(f"SELECT {what} FROM test.t WHERE {where}")[0].to_pylist()

    for _ in range(2):
        assert ask("value") == ask("value", "device = 'a'") == [2.0]
        assert ask("count(*)") == [1]
        assert ask("value", "value = 1") == []
        table.maintain()
    assert table.info()["rows"] == 1


def test_day_partition_in_both_encodings(tmp_path):
    def partition_field(schema):
        file = next(field for field in schema["fields"] if field["name"] == "data_file")
        partition = next(field for field in file["type"]["fields"] if field["name"] == "partition")
        return partition["type"]["fields"][0]

    def make_plain(schema, entries):
        partition_field(schema)["type"] = ["null", "int"]
        entries[0]["data_file"]["partition"]["ts_day"] = 19783

    append_each(create(tmp_path), range(2))
    rewrite_avro(current_manifests(folder_of(tmp_path))[0], make_plain)

    assert reopen(tmp_path).maintain()["files_written"] == 1
    (manifest,) = current_manifests(folder_of(tmp_path))
    days = [entry["data_file"]["partition"]["ts_day"] for entry in read_avro(manifest)[1]]
    assert days == [date(2024, 3, 1)] * 3


def test_name_mapping(tmp_path):
    theirs = pyiceberg_create(tmp_path, pa.schema({"v": pa.int64()}))
    for value in (4, 9):
        pq.write_table(pa.table({"v": [value]}), tmp_path / f"{value}.parquet")
        theirs.add_files([str(tmp_path / f"{value}.parquet")])
    pyiceberg_publish(theirs)
    table = reopen(tmp_path)

    assert sorted(table.scan()["v"].to_pylist()) == [4, 9]
    assert table.maintain()["files_rewritten"] == 2
    assert sorted(table.scan()["v"].to_pylist()) == [4, 9]
    assert sorted(pq.read_table(*data_files(tmp_path))["v"].to_pylist()) == [4, 9]


def test_key_encoding(tmp_path):
    rows = pa.table({"site": ["hall 1/a+b:5%", "%41", "A"], "v": [1, 2, 3]})
    theirs = pyiceberg_create(tmp_path, rows.schema)
    with theirs.update_spec() as spec:
        spec.add_field("site", IdentityTransform())
    theirs.append(rows)
    pyiceberg_publish(theirs)
    table = varve.Lake(tmp_path).table("test.t")
    table.alter(**KEEP_NOTHING)
    table.append(rows)
    assert len(data_files(tmp_path)) == 6

    table.maintain()
    expected = sorted(rows_of(rows) * 2)
    assert len(data_files(tmp_path)) == 3
    assert rows_of(table.scan(), rows.schema) == expected
    assert rows_of(pyiceberg_open(folder_of(tmp_path)).scan().to_arrow(), rows.schema) == expected
    assert table.check()["ok"]


@pytest.mark.parametrize("keys", [1, 20000])
def test_overwriting_keys_reads_only_their_chunk(tmp_path, keys):
    table = create(tmp_path, chunk="hour", settings={"memory-limit": "4MiB"}, **KEEP_NOTHING)
    table.append(noise(10, range(10 * 3600)))
    table.maintain()
    first_chunk, *others = data_files(tmp_path)
    size = first_chunk.stat().st_size
    read_before = table.lake.store_counts()["bytes_read"]

    changed = noise(10, range(2000)).slice(0, keys)
    table.append(changed.set_column(2, "value", pa.array([-1.0] * keys)))

    assert table.lake.store_counts()["bytes_read"] - read_before < 5 * size  # Of 10 in the table.
    assert (table.info()["files"], table.info()["rows"]) == (10, 360000)
    assert all(file.exists() for file in others)
    assert table.lake.sql("SELECT count(*) FROM test.t WHERE value = -1")[0][0].as_py() == keys
