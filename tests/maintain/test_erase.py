"""Erasing, judged by a search of every file, with its compression undone."""

import io
import json
import struct

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve
from support.command import Command
from support.deletes import commit_deletes, equality_deletes
from support.delta_readers import delta_rs
from support.engines import duckdb_scan, rows_of
from support.hourly import SCHEMA, at, readings
from support.seaweed import KEYS

# Both are the greatest of their columns, so bounds and statistics have them.
NAME, VALUE = "zz-secret", 987654321.125
KEPT = readings(*((f"s{n}", hour, n) for n in range(9) for hour in range(0, 48, 3)))
SECRET = readings(*((NAME, hour, VALUE) for hour in (1, 25)))


def unpacked(data):
    """The bytes, and what is inside them if they are in one of our formats."""
    yield data
    if data.startswith(b"VarveLV1"):
        yield from unpacked(data[112:])
    elif data.startswith(b"VarveHd1"):
        (length,) = struct.unpack_from("<Q", data, 16)
        body = pa.decompress(data[24:], length, "zstd", asbytes=True)
        yield body
        for part in body.split(b"Obj\x01")[1:]:
            yield from (repr(each).encode() for each in avro_blocks(b"Obj\x01" + part))
    elif data.startswith(b"PAR1"):
        yield repr(pq.read_table(pa.BufferReader(data)).to_pylist()).encode()
    elif data.startswith(b"Obj\x01"):
        yield from (repr(each).encode() for each in avro_blocks(data))


def avro_blocks(data):
    """In a head, other bytes follow the file's last sync marker."""
    end = data.rindex(b"VarveXX3") + 16 if b"VarveXX3" in data else len(data)
    return list(fastavro.reader(io.BytesIO(data[:end])))


def holding(root):
    """The files in which the secret is found."""
    packed = struct.pack("<d", VALUE)
    needles = [NAME.encode(), repr(VALUE).encode(), packed, repr(packed)[2:-1].encode()]
    return {
        path
        for path in root.rglob("*")
        if path.is_file()
        and any(needle in form for form in unpacked(path.read_bytes()) for needle in needles)
    }


@pytest.fixture
def lake(tmp_path):
    return varve.Lake(tmp_path, settings={"version-check-interval": "0s"})


def create(lake, **contract):
    contract = {"time_column": "ts", "series_key": ["id"], "chunk": "day"} | contract
    table = lake.create_table("test.t", schema=SCHEMA, **contract)
    table.append(pa.concat_tables([KEPT, SECRET]))
    table.maintain()
    return table


def held_by(table):
    report = table.erase()
    assert report["ok"] == (not report["holders"])
    return [(each["kind"], each["name"]) for each in report["holders"]]


@pytest.mark.parametrize(
    "contract",
    [
        {},
        {"iceberg_version": 3},
        {"mask_replaced": False},
        {"dedup": "none", "auto_maintain": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("checkpoint", ["classic", "v2"])
def test_no_byte_is_left(tmp_path, lake, contract, checkpoint):
    table = create(lake, **contract)
    table.publish_delta(checkpoint=checkpoint)
    lake.create_rollup("test.r", "test.t", {"peak": ("max", "v")}, every="1h", by=["id"])
    table.append(readings((NAME, 1, VALUE), (NAME, 70, VALUE)))
    table.maintain()
    table.delete(series={"id": NAME})
    found = {str(path.relative_to(tmp_path)) for path in holding(tmp_path)}
    for start in ("t/data/", "t/_delta_log/", "r/data/"):
        assert any(path.startswith("test/" + start) for path in found)
    assert any(path.endswith(".avro") for path in found)

    assert held_by(table) == []
    assert holding(tmp_path) == set()
    folder = tmp_path / "test" / "t"
    for rows in (table.scan(), duckdb_scan(folder), delta_rs(folder)):
        assert rows_of(rows, SCHEMA) == rows_of(KEPT)
    assert table.check()["ok"] and lake.table("test.r").check()["ok"]

    version = table.info()["version"]
    assert held_by(table) == [] and table.info()["version"] == version


def test_last_values_and_the_head_forget_without_upkeep(tmp_path, lake):
    table = create(lake)
    table.delete(series={"id": NAME}, maintain=False)
    assert {"varve-last-values", "varve-head"} <= {path.name for path in holding(tmp_path)}
    lake.sql("ERASE DELETED FROM test.t")
    assert holding(tmp_path) == set()


@pytest.mark.parametrize(
    "statement",
    [
        f"UPDATE test.t SET id = 'anon', v = 0 WHERE id = '{NAME}'",
        "TRUNCATE test.t",
        "CREATE OR REPLACE TABLE test.t AS SELECT 1 AS other",
    ],
)
def test_rows_that_went_in_other_ways(tmp_path, lake, statement):
    create(lake)
    lake.sql(statement)
    assert held_by(lake.table("test.t")) == [] and holding(tmp_path) == set()


def test_a_table_without_time_and_one_without_rows(tmp_path, lake):
    table = lake.create_table("test.t", schema=SCHEMA, time_column="none")
    assert held_by(table) == []
    table.append(pa.concat_tables([KEPT, SECRET]))
    lake.sql("DELETE FROM test.t WHERE v > 100")
    assert held_by(table) == [] and holding(tmp_path) == set()
    assert rows_of(table.scan()) == rows_of(KEPT)


def test_the_equality_deletes_of_another_engine_go_too(tmp_path, lake):
    table = create(lake)
    folder = tmp_path / "test" / "t"
    commit_deletes(folder, [equality_deletes(folder, pa.table({"id": [NAME]}))])
    assert held_by(table) == [] and holding(tmp_path) == set()
    assert rows_of(table.scan(), SCHEMA) == rows_of(KEPT)


def test_a_tag_is_named_only_if_it_has_dropped_files(tmp_path, lake):
    table = create(lake)
    table.tag("audit")
    table.delete(series={"id": NAME})
    assert held_by(table) == [("tag", "audit")]
    assert len(table.scan(at="audit")) == len(KEPT) + len(SECRET)
    with pytest.raises(varve.InvalidError, match="tag audit"):
        lake.sql("ERASE DELETED FROM test.t")
    done = Command(tmp_path).run("erase", "test.t", "--json", status=1)
    assert "tag audit" in done.stderr and not json.loads(done.stdout)["ok"]

    table.untag("audit")
    table.tag("clean")
    table.append(readings(("s0", 100, 0)))
    assert Command(tmp_path).json("erase", "test.t")["ok"] and holding(tmp_path) == set()


def test_a_rollup_with_figures_of_expired_rows_is_named(tmp_path):
    lake = varve.Lake(tmp_path, now=at(48))
    create(lake, retention="2d")
    lake.create_rollup("test.r", "test.t", {"peak": ("max", "v")}, every="1h", by=["id"])
    lake = varve.Lake(tmp_path, now=at(80))
    table = lake.table("test.t")
    assert table.maintain()["rows_dropped"]
    table.delete(series={"id": NAME})
    assert held_by(table) == [("rollup", "test.r")]
    assert {path.relative_to(tmp_path).parts[1] for path in holding(tmp_path)} == {"r"}
    lake.sql(f"DELETE FROM test.r WHERE id = '{NAME}'")
    table.erase()
    assert holding(tmp_path) == set()


def test_files_that_varve_may_not_delete_are_named_and_stay(tmp_path, lake):
    table = create(lake)
    folder = tmp_path / "test" / "t"
    pq.write_table(SECRET, folder / "export.parquet")
    table.write_part(table.plan_append(), 0, SECRET)
    table.delete(series={"id": NAME})
    named = {name.removeprefix("file://") for _, name in held_by(table)}
    assert named == set(map(str, holding(tmp_path))) and len(named) == 3


def test_nothing_is_deleted_where_that_is_turned_off(tmp_path, lake):
    table = create(lake)
    table.alter({"gc.enabled": "false"})
    table.delete(series={"id": NAME})
    named = {name.removeprefix("file://") for _, name in held_by(table)}
    assert named >= set(map(str, holding(tmp_path))) > set()


def test_it_is_refused_in_a_transaction(lake):
    table = create(lake)
    with table.transaction():
        table.delete(series={"id": NAME})
        with pytest.raises(varve.Error, match="part of a transaction"):
            table.erase()
    assert rows_of(table.scan(), SCHEMA) == rows_of(KEPT)


def test_a_consumer_is_named_until_it_has_seen_the_delete(tmp_path, lake):
    table = create(lake)
    table.changes("etl").acknowledge()
    table.delete(series={"id": NAME})
    assert held_by(table) == [("consumer", "etl")]
    changes = table.changes("etl")
    assert changes.rows["_change"].to_pylist() == ["delete"] * len(SECRET)
    changes.acknowledge()
    assert held_by(table) == [] and holding(tmp_path) == set()
    assert len(table.changes("etl").rows) == 0


def test_in_a_bucket(tmp_path, seaweed):
    folder = seaweed.new_folder()
    options = {name.lower(): value for name, value in KEYS.items()}
    lake = varve.Lake(
        f"s3://{folder}", storage_options=options | {"aws_endpoint": seaweed.endpoint}
    )

    def holding_now(name):
        (tmp_path / name).mkdir()
        for key in seaweed.keys(folder):
            (tmp_path / name / key.replace("/", "_")).write_bytes(seaweed.read(key))
        return holding(tmp_path / name)

    table = create(lake)
    table.publish_delta(checkpoint="v2")
    table.delete(series={"id": NAME})
    assert any(path.name.endswith("varve-head-footers") for path in holding_now("before"))
    assert held_by(table) == [] and holding_now("after") == set()
    assert rows_of(table.scan(), SCHEMA) == rows_of(KEPT)


@pytest.mark.parametrize("contract", ["time_column = 'ts'", "primary_key = 'id'"])
@pytest.mark.parametrize(
    ("column", "values"),
    [("note", f"'{NAME}', {{a: 1, b: 2}}"), ("cal.b", f"'kept', {{a: 1, b: {VALUE}}}")],
)
def test_a_dropped_column_is_erased(tmp_path, lake, contract, column, values):
    lake.sql(
        "CREATE TABLE t (id INT, ts TIMESTAMPTZ, note STRING, cal STRUCT(a INT, b DOUBLE)) "
        f"WITH ({contract}); INSERT INTO t VALUES (1, '2026-01-01', {values});"
        f"ALTER TABLE t DROP COLUMN {column}"
    )
    table = lake.table("t")
    before = table.scan()
    assert holding(tmp_path)
    assert held_by(table) == []
    assert holding(tmp_path) == set()
    assert table.scan() == before
    assert table.erase()["files_rewritten"] == 0
