"""A table's folder may hold more than the table. Only the table's own files ever go."""

import itertools
import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve
from deltalake import write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from support.command import Command
from support.delta_readers import duckdb_delta

SCHEMA = "k:string,ts:timestamptz,v:long"
ROWS = {"k": ["a", "b"], "ts": ["2024-03-10T10:00:00Z", "2024-03-11T10:00:00Z"], "v": [1, 2]}
CHUNK = "data/ts_day=2024-03-10"
NUMBERS = itertools.count()


def our_uuid():
    return f"0190aaaa-bbbb-7ccc-8ddd-{next(NUMBERS):012}"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(path, data=b"mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, ns=(0, path.lstat().st_mtime_ns - 10**15), follow_symlinks=False)


def create(lake, name="p.t", **settings):
    table = lake.create_table(name, SCHEMA, time_column="ts", series_key="k", **settings)
    table.append(ROWS)
    return table


@pytest.fixture
def lake(tmp_path):
    return varve.Lake(tmp_path)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "p" / "t"


@pytest.fixture
def mine(folder):
    """Files that were there first, some of them named and placed as Varve's are."""
    for name in [
        "notes.txt",
        ".notes.txt.crc",
        "data/2024.csv",
        f"data/{our_uuid()}.parquet",
        f"{CHUNK}/{our_uuid()}.parquet",
        f"{CHUNK}/export.{our_uuid()}.parquet",
        "metadata/sensors.json",
        "metadata/expired/todo.list",
        "raw/metadata/v1.metadata.json",
    ]:
        put(folder / name)
    age(folder)
    return contents(folder)


def test_a_failed_first_import_leaves_its_input(tmp_path, folder):
    good = "".join(f"a,2024-03-10T10:00:{second:02}Z,1\n" for second in range(60))
    put(folder / "1.csv", f"k,ts,v\n{good}".encode())
    put(folder / "2.csv", f"k,ts,v\n{good}a,,1\n".encode())
    before = contents(folder)
    command = Command(tmp_path)
    assert "2.csv" in command.error("import", "p.t", folder, "--time-column=ts")
    assert contents(folder) == before and command.json("ls") == []


def fail_to_fill(lake, warehouse):
    with pytest.raises(varve.Error, match="boom"):
        lake.sql("CREATE TABLE p.t AS SELECT if(i < 9, i, error('boom')) AS n FROM range(10) r(i)")


def fail_to_roll_up(lake, warehouse):
    create(lake, "p.source")
    for file in (warehouse / "p/source/data").rglob("*.parquet"):
        file.write_bytes(b"damaged")
    with pytest.raises(varve.CorruptError):
        varve.Lake(warehouse).sql(
            "CREATE MATERIALIZED ROLLUP p.t AS SELECT time_bucket(INTERVAL '1 hour', ts) AS hour, "
            "sum(v) AS v FROM p.source GROUP BY ALL"
        )


def fail_to_copy(lake, warehouse):
    create(lake, "p.source")
    max((warehouse / "p/source/data").rglob("*.parquet")).unlink()
    with pytest.raises(varve.NotFoundError):
        lake.copy_table("p.source", lake, new_name="p.t")


def use_and_drop(lake, warehouse):
    table = create(lake)
    table.update({"v": 3})
    table.publish_delta()
    table.append(ROWS)
    table.maintain()
    lake.drop_table("p.t")


def copy_and_drop(lake, warehouse):
    create(lake, "p.source")
    lake.copy_table("p.source", lake, new_name="p.t")
    lake.sql("DROP TABLE p.t")


@pytest.mark.parametrize(
    "work", [fail_to_fill, fail_to_roll_up, fail_to_copy, use_and_drop, copy_and_drop]
)
def test_only_what_was_there_first_is_left(lake, tmp_path, folder, mine, work):
    work(lake, tmp_path)
    assert contents(folder) == mine
    assert "p.t" not in lake.tables()


def test_orphan_cleanup_leaves_what_was_there_first(lake, folder, mine):
    table = create(lake)
    orphan = put(folder / CHUNK / f"{our_uuid()}.parquet")
    age(folder / "metadata")
    os.utime(orphan, ns=(0, orphan.stat().st_mtime_ns - 5 * 10**14))
    assert table.maintain()["orphans_deleted"] == 1
    assert not orphan.exists() and mine.items() <= contents(folder).items()


def test_a_drop_leaves_no_trace_of_a_table_that_was_alone(lake, folder):
    table = create(lake, max_snapshots=1, min_snapshots=1)
    table.publish_delta(checkpoint="v2")
    table.delete(series={"k": "a"})
    table.maintain()
    put(folder / CHUNK / f"{our_uuid()}.parquet")
    put(folder / "metadata/.v1.metadata.json.crc")
    lake.drop_table("p.t")
    assert not folder.exists()


@pytest.mark.parametrize("place", ["", "data", "metadata"])
def test_a_warehouse_or_a_backup_inside_the_folder_stays(lake, folder, place):
    table = create(lake)
    before = contents(folder)
    shutil.copytree(folder / "data", folder.parent / "backup")
    shutil.move(folder.parent / "backup", folder / place / "backup")
    create(varve.Lake(folder / place), "data.inner")
    added = {path: data for path, data in contents(folder).items() if path not in before}
    table.update({"v": 3})
    age(folder)
    assert table.maintain()["orphans_deleted"] == 0
    lake.drop_table("p.t")
    assert contents(folder) == added


@pytest.mark.parametrize("settings", [{}, {"buckets": 4}])
def test_a_copy_of_a_partition_stays(lake, folder, settings):
    table = create(lake, **settings)
    before = contents(folder)
    for original in [path for path in (folder / "data").rglob("*") if path.is_dir()]:
        for name in "{}.bak", "{}-2", "{}10", "{} copy", "old_{}", "{0}/{0}":
            copy = original.parent / name.format(original.name)
            for file in (path for path in before if original in path.parents):
                put(copy / file.relative_to(original), before[file])
    added = {path: data for path, data in contents(folder).items() if path not in before}
    table.update({"v": 3})
    age(folder)
    assert table.maintain()["orphans_deleted"] == 0
    lake.drop_table("p.t")
    assert added and contents(folder) == added


def test_a_copy_of_a_version_is_no_table(lake, folder):
    create(lake)
    copy = put(folder / "metadata/v1.metadata.json.bak")
    lake.drop_table("p.t")
    assert create(lake).scan().num_rows == 2 and copy.exists()


def test_links_are_not_followed(lake, folder, tmp_path):
    create(lake)
    elsewhere = tmp_path / "other disk"
    (folder / CHUNK).rename(elsewhere)
    (folder / CHUNK).symlink_to(elsewhere)
    before = contents(elsewhere)
    lake.drop_table("p.t")
    assert before and contents(elsewhere) == before


def test_data_that_was_kept_outlives_the_next_table_too(lake, folder):
    create(lake, properties={"gc.enabled": "false"})
    kept = contents(folder / "data")
    lake.drop_table("p.t")
    assert kept and contents(folder) == kept
    create(lake)
    lake.drop_table("p.t")
    assert contents(folder) == kept


def other_catalog(tmp_path):
    catalog = SqlCatalog("c", uri="sqlite://", warehouse=tmp_path.as_uri())
    catalog.create_namespace("p")
    return catalog


def test_another_engines_files_go_only_if_the_table_names_them(lake, folder, tmp_path):
    rows = pa.table({"ts": pa.array([0], pa.timestamp("us"))})
    theirs = other_catalog(tmp_path).create_table("p.t", rows.schema, location=folder.as_uri())
    theirs.append(rows)
    outside, unnamed = tmp_path / "added.parquet", folder / "data/00000-0-not-committed.parquet"
    for file in outside, unnamed:
        pq.write_table(rows, file)
    theirs.add_files([str(outside)])
    with pytest.warns(UserWarning, match="takes the table away"):
        lake.adopt("p.t", folder)
    lake.drop_table("p.t")
    assert outside.exists() and list(contents(folder / "data")) == [unnamed]


def test_files_that_another_tools_delta_log_names_stay(lake, folder):
    settings = {"max_snapshots": 1, "min_snapshots": 1, "delete_grace": "0s"}
    table = lake.create_table("p.t", "v:long", **settings)
    table.append({"v": [1, 2]})
    (file,) = (folder / "data").iterdir()
    write_deltalake(folder, pa.table({"v": [0]}))
    add = {"path": f"data/{file.name}", "size": file.stat().st_size, "partitionValues": {}}
    add |= {"modificationTime": 0, "dataChange": True}
    put(folder / f"_delta_log/{1:020}.json", json.dumps({"add": add}).encode())
    log = contents(folder / "_delta_log")

    table.overwrite({"v": [3]})
    assert table.maintain()["snapshots_expired"] > 0
    lake.drop_table("p.t")
    assert contents(folder / "_delta_log") == log
    assert sorted(duckdb_delta(folder)["v"].to_pylist()) == [0, 1, 2]


def make_delta(tmp_path, folder):
    write_deltalake(folder, pa.table({"n": [1]}))
    return "a Delta table"


def make_iceberg(tmp_path, folder):
    other_catalog(tmp_path).create_table("p.t", pa.schema({"n": pa.int64()}), folder.as_uri())
    return "a table of another catalog"


def make_hudi(tmp_path, folder):
    put(folder / ".hoodie/hoodie.properties")
    return "a Hudi table"


@pytest.mark.parametrize("make", [make_delta, make_iceberg, make_hudi])
def test_a_folder_that_holds_another_table_is_refused(lake, tmp_path, folder, make):
    kind = make(tmp_path, folder)
    before = contents(folder)
    create(lake, "p.source")
    csv = put(tmp_path / "rows.csv", b"ts,v\n2024-03-10T10:00:00Z,1\n")
    for attempt in [
        lambda: lake.create_table("p.t", SCHEMA, if_not_exists=True),
        lambda: lake.import_files("p.t", [csv]),
        lambda: lake.sql("CREATE TABLE IF NOT EXISTS p.t AS SELECT 1 AS n"),
        lambda: lake.copy_table("p.source", lake, new_name="p.t"),
        lambda: lake.adopt("p.t", tmp_path / "p" / "source", copy=True),
    ]:
        with pytest.raises(varve.Error, match=f"holds {kind}"):
            attempt()
    assert contents(folder) == before
