"""PyIceberg and DuckDB attach to the server's catalog, and write beside Varve's own writers."""

from datetime import UTC, datetime

import duckdb
import duckdb_extensions
import pyarrow as pa
import pytest
import varve
from pyiceberg import exceptions
from pyiceberg.table.statistics import StatisticsFile
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import LongType, StringType
from support.catalog_client import influx_writing, pyiceberg_catalog
from support.influx import Influx

pytestmark = pytest.mark.peers

ROWS = pa.table({"id": pa.array([1, 2, 3], pa.int32()), "site": ["a", "b", "c"]})
WHEN = datetime(2024, 5, 1, tzinfo=UTC)


def until_it_lands(write, failure, tries=3):
    """The first loss makes Varve's writers wait, so that the next try wins."""
    for _ in range(tries - 1):
        try:
            return write()
        except failure as lost:
            assert "has moved" in str(lost) or "is taken" in str(lost)
    return write()


@pytest.mark.parametrize("journal", [False, True])
def test_pyiceberg_loses_nothing_beside_influx_writes(serve, lake, tmp_path, journal):
    flags = ["--journal", tmp_path / "journal", "--commit-every", "100ms"] if journal else []
    server = serve(*flags)
    catalog = pyiceberg_catalog(server)

    def append(n):
        table = catalog.load_table("plant.flow")
        row = {"pump": "b", "n": n, "time": WHEN.replace(second=-n), "_ingest_ts": WHEN}
        table.append(pa.Table.from_pylist([row], table.schema().as_arrow()))

    with influx_writing(server) as acknowledged:
        for n in range(-5, 0):
            until_it_lands(lambda n=n: append(n), exceptions.CommitFailedException)
        before = len(acknowledged)
        assert len(catalog.load_table("plant.flow").scan().to_arrow()) >= before + 5
    expected = [*range(-5, 0), *acknowledged]
    assert len(acknowledged) > 1
    assert sorted(catalog.load_table("plant.flow").scan().to_arrow()["n"].to_pylist()) == expected
    assert sorted(row["n"] for row in server.read("plant.flow")) == expected
    assert lake.table("plant.flow").check()["ok"]


def test_rows_in_a_schema_from_before_a_widening_are_refused(server):
    def append(table):
        row = {"pump": "b", "n": 33, "time": WHEN, "_ingest_ts": WHEN}
        table.append(pa.Table.from_pylist([row], table.schema().as_arrow()))

    influx, catalog = Influx(server.url, server.token), pyiceberg_catalog(server)
    assert influx.write("flow,pump=a n=1i 1", db="plant", precision="s").status == 204
    stale = catalog.load_table("plant.flow")
    assert influx.write("flow,pump=a n=1.5 2", db="plant", precision="s").status == 204
    with pytest.raises(exceptions.BadRequestError, match="'n' as it was before it was widened"):
        append(stale)
    append(catalog.load_table("plant.flow"))
    rows = catalog.load_table("plant.flow").scan().to_arrow()
    assert sorted(rows["n"].to_pylist()) == [1, 1.5, 33]


def test_pyiceberg_takes_a_table_through_its_life(server, lake):
    catalog = pyiceberg_catalog(server)
    catalog.create_namespace("lab")
    assert catalog.list_namespaces() == [("default",), ("lab",)]
    with catalog.create_table_transaction("lab.sites", ROWS.schema) as creation:
        creation.append(ROWS)
        assert not catalog.table_exists("lab.sites")
    with pytest.raises(exceptions.TableAlreadyExistsError):
        catalog.create_table("lab.sites", ROWS.schema)

    table = catalog.load_table("lab.sites")
    first = table.current_snapshot().snapshot_id
    with table.update_schema() as schema:
        schema.update_column("id", LongType()).add_column("note", StringType())
        schema.rename_column("site", "place")
    with table.update_spec() as spec:
        spec.add_field("id", BucketTransform(2))
    table.delete("id = 2")
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "kept").commit()
    statistics = StatisticsFile(
        snapshot_id=table.current_snapshot().snapshot_id,
        statistics_path=table.location() + "/metadata/a.stats",
        file_size_in_bytes=9,
        file_footer_size_in_bytes=4,
        blob_metadata=[],
    )
    table.update_statistics().set_statistics(statistics).commit()
    table.maintenance.expire_snapshots().by_id(first).commit()
    lake.table("lab.sites").append([{"id": 4, "place": "d"}])
    assert catalog.load_table("lab.sites").metadata.statistics == [statistics]

    catalog.rename_table("lab.sites", "lab.places")
    assert catalog.list_tables("lab") == [("lab", "places")]
    theirs = catalog.load_table("lab.places").scan().to_arrow().sort_by("id").to_pylist()
    assert [row["place"] for row in theirs] == ["a", "c", "d"]
    assert sorted(server.read("lab.places"), key=lambda row: row["id"]) == theirs

    with pytest.raises(exceptions.NamespaceNotEmptyError):
        catalog.drop_namespace("lab")
    catalog.purge_table("lab.places")
    catalog.drop_namespace("lab")
    with pytest.raises(exceptions.NoSuchTableError):
        catalog.load_table("lab.places")
    with pytest.raises(exceptions.NoSuchNamespaceError):
        catalog.list_tables("lab")


def test_varve_reads_through_the_catalog(server, table):
    table.append([{"device": "a", "ts": WHEN, "value": 1.5}])
    options = {"catalog_token": server.token}
    attached = varve.Lake(catalog=server.url + "/iceberg", storage_options=options)
    assert attached.tables() == ["plant.sensor"]
    assert attached.table("plant.sensor").scan()["value"].to_pylist() == [1.5]


@pytest.fixture
def duck(server):
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as link:
        for name in ("httpfs", "avro", "iceberg"):
            duckdb_extensions.import_extension(name, con=link)
            link.load_extension(name)
        link.execute(
            f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{server.url}/iceberg', "
            f"TOKEN '{server.token}')"
        )
        yield link


def test_duckdb_creates_and_changes_a_table(server, duck, lake):
    duck.execute("CREATE SCHEMA lake.lab")
    duck.execute("CREATE TABLE lake.lab.sites AS SELECT range AS id, 'a' AS site FROM range(4)")
    duck.execute("DELETE FROM lake.lab.sites WHERE id = 1")
    duck.execute("UPDATE lake.lab.sites SET site = 'b' WHERE id = 2")
    lake.table("lab.sites").append([{"id": 9, "site": "z"}])
    expected = [(0, "a"), (2, "b"), (3, "a"), (9, "z")]
    assert duck.sql("FROM lake.lab.sites ORDER BY id").fetchall() == expected
    assert sorted(tuple(row.values()) for row in server.read("lab.sites")) == expected
    duck.execute("DROP TABLE lake.lab.sites")
    assert lake.tables() == ["varve.tokens"]


def test_duckdb_loses_nothing_beside_influx_writes(server, duck):
    duck.execute("SET unsafe_iceberg_ignore_sort_order = true")
    insert = "INSERT INTO lake.plant.flow BY NAME SELECT 'b' AS pump, $n AS n, "
    insert += "to_timestamp(1700000000 + $n) AS time, now() AS _ingest_ts"
    with influx_writing(server) as acknowledged:
        for n in range(-3, 0):
            until_it_lands(lambda n=n: duck.execute(insert, {"n": n}), duckdb.Error)
    expected = [*range(-3, 0), *acknowledged]
    assert [
        n for (n,) in duck.sql("SELECT n FROM lake.plant.flow ORDER BY n").fetchall()
    ] == expected
    assert sorted(row["n"] for row in server.read("plant.flow")) == expected
