"""The change feed of commits that other engines made."""

import pyarrow as pa
import pytest
import varve
from pyiceberg.catalog.sql import SqlCatalog
from support.deletes import (
    commit_deletes,
    deletion_vectors,
    equality_deletes,
    live_files,
    position_deletes,
)
from support.engines import (
    duckdb_scan,
    local_path,
    newest_metadata_file,
    pyiceberg_create,
    pyiceberg_open,
    pyiceberg_publish,
    read_metadata,
)
from support.hourly import SCHEMA, readings
from support.mirror import Mirror, brief


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "test" / "t"


def create(tmp_path, dedup, **contract):
    lake = varve.Lake(tmp_path, settings={"version-check-interval": "0s"})
    if dedup != "plain":
        contract |= {"time_column": "ts", "series_key": "id", "chunk": "day", "dedup": dedup}
        contract |= {"no_ingest_time": True}
    table = lake.create_table("test.t", SCHEMA, auto_maintain=False, **contract)
    table.append(readings(("a", 0, 1), ("b", 0, 2), ("c", 0, 3), ("a", 30, 4)))
    mirror = Mirror(() if dedup in ("plain", "none") else ("id", "ts"))
    mirror.catch_up(table)
    return table, mirror


def as_pyiceberg(folder, change):
    newest = newest_metadata_file(folder)
    catalog = SqlCatalog("test", uri="sqlite://", warehouse=folder.parents[1].as_uri())
    catalog.create_namespace("test")
    change(theirs := catalog.register_table("test.t", newest.as_uri()))
    number = int(newest.name[1:].partition(".")[0]) + 1
    written = local_path(theirs.metadata_location)
    newest.with_name(f"v{number}.metadata.json").write_bytes(written.read_bytes())


def rows_for(theirs, *rows):
    return readings(*rows).cast(theirs.schema().as_arrow())


@pytest.mark.parametrize("dedup", ["last", "first", "merge", "none"])
def test_a_rewrite_keeps_rows_without_an_ingest_time_as_they_are(tmp_path, folder, dedup):
    stamp = pa.field("_ingest_ts", pa.timestamp("us", "UTC"))
    contract = {"time-column": "ts", "series-key": "id", "ingest-time-column": stamp.name}
    properties = {f"timelake.{name}": value for name, value in contract.items()}
    properties |= {"timelake.dedup": str(dedup != "none").lower()}
    if dedup != "none":
        properties["varve.dedup-rule"] = dedup
    theirs = pyiceberg_create(tmp_path, SCHEMA.append(stamp), properties=properties)
    rows = readings(("a", 0, 1), ("a", 0, 2), ("a", 1, 6), ("b", 0, 3))
    theirs.append(rows.append_column(stamp, pa.nulls(4, stamp.type)))
    pyiceberg_publish(theirs)
    table = varve.Lake(tmp_path).table("test.t")
    table.append(readings(("b", 0, 4), ("c", 0, 5)))
    mirror = Mirror(() if dedup == "none" else ("id", "ts"))
    assert mirror.catch_up(table)[stamp.name].null_count

    table.alter(chunk="year")
    assert len(mirror.catch_up(table)) == 0
    table.delete(series={"id": "a"})
    mirror.catch_up(table)


@pytest.mark.parametrize("dedup", ["last", "first", "merge", "none", "plain"])
def test_pyiceberg_appends_deletes_and_overwrites(tmp_path, folder, dedup):
    table, mirror = create(tmp_path, dedup)
    as_pyiceberg(folder, lambda theirs: theirs.append(rows_for(theirs, ("z", 1, 5), ("a", 0, 6))))
    added = [5] if dedup == "first" else [5, 6]
    assert sorted(brief(mirror.catch_up(table), "v")) == [("upsert", v) for v in added]

    as_pyiceberg(folder, lambda theirs: theirs.delete("v = 2"))
    gone = [row for row in brief(mirror.catch_up(table), "id", "v") if row[1] != "a"]
    assert gone == [("delete", "b", 2)]

    as_pyiceberg(folder, lambda theirs: theirs.overwrite(rows_for(theirs, ("c", 0, 7)), "id = 'c'"))
    changed = [row for row in brief(mirror.catch_up(table), "id", "v") if row[1] != "a"]
    assert changed == [("delete", "c", 3), ("upsert", "c", 7)]
    table.maintain()
    assert len(mirror.catch_up(table)) == 0


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_table_that_varve_never_wrote_to(tmp_path, version):
    theirs = pyiceberg_create(tmp_path, SCHEMA, properties={"format-version": version})
    theirs.append(readings(("a", 0, 1), ("b", 0, 2), ("b", 0, 2)))
    start = theirs.current_snapshot().snapshot_id
    theirs.append(readings(("c", 0, 3)))
    theirs.delete("id = 'b'")
    theirs.overwrite(readings(("d", 0, 4)))
    pyiceberg_publish(theirs)
    changes = brief(varve.Lake(tmp_path).sql(f"FROM changes('test.t', since => {start})"), "v")
    assert changes[:3] == [("upsert", 3), ("delete", 2), ("delete", 2)]
    assert (sorted(changes[3:5]), changes[5:]) == ([("delete", 1), ("delete", 3)], [("upsert", 4)])


def test_pyiceberg_s_expiry_respects_a_consumer(tmp_path, folder):
    table, mirror = create(tmp_path, "last")
    for hour in range(1, 4):
        table.append(readings(("a", hour, hour)))
    later = pa.scalar(2**52, SCHEMA[1].type).as_py()
    as_pyiceberg(
        folder, lambda theirs: theirs.maintenance.expire_snapshots().older_than(later).commit()
    )
    assert len(read_metadata(folder)["snapshots"]) == 2
    assert len(mirror.catch_up(table)) == 3
    assert len(pyiceberg_open(folder).scan().to_arrow()) == len(duckdb_scan(folder)) == 7


@pytest.mark.parametrize("kind", ["positions", "vectors", "equalities"])
@pytest.mark.parametrize("dedup", ["last", "none"])
def test_delete_files(tmp_path, folder, kind, dedup):
    table, mirror = create(tmp_path, dedup, iceberg_version=3 if kind == "vectors" else 2)
    file, _ = live_files(folder)
    start = table.changes().snapshot_id
    for position, id in enumerate("ab"):
        if kind == "positions":
            deletes = [position_deletes(folder, [(file, [position])])]
        elif kind == "vectors":
            deletes = deletion_vectors(folder, [(file, range(position + 1))])
        else:
            deletes = [equality_deletes(folder, pa.table({"id": [id]}), file["partition"])]
        commit_deletes(folder, deletes)
        assert brief(mirror.catch_up(table), "v") == [("delete", position + 1)]
    table.rollback(start)
    assert brief(mirror.catch_up(table), "v") == [("upsert", 1), ("upsert", 2)]


def test_deleting_the_newer_copy_brings_back_the_older(tmp_path, folder):
    table, mirror = create(tmp_path, "last", mask_replaced=False)
    old_files = live_files(folder)
    table.append(readings(("b", 0, 9)))
    assert brief(mirror.catch_up(table), "v") == [("upsert", 9)]
    (newer,) = (file for file in live_files(folder) if file not in old_files)
    commit_deletes(folder, [position_deletes(folder, [(newer, [0])])])
    assert brief(mirror.catch_up(table), "v") == [("upsert", 2)]
