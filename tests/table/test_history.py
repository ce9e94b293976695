"""Column changes, earlier snapshots, tags and rollback, judged by PyIceberg and DuckDB too."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
import timelake
import varve
from support.command import Command
from support.docs import examples
from support.engines import duckdb_scan, pyiceberg_open, rows_of

SCHEMA = (
    "id:int,ts:timestamptz,v:float,price:decimal(5,2),at:struct<x:int,y:int>,"
    "samples:list<struct<n:int>>,tags:map<string,int>"
)
T0 = datetime(2024, 5, 2, tzinfo=UTC)
FIRST_ROW = {
    "id": 1,
    "ts": T0,
    "v": 0.5,
    "price": Decimal("1.25"),
    "at": {"x": 1, "y": 2},
    "samples": [{"n": 3}],
}


def minute(n):
    return T0 + timedelta(minutes=n)


@pytest.fixture
def table(tmp_path):
    lake = varve.Lake(tmp_path)
    table = lake.create_table("a.t", SCHEMA, time_column="ts", series_key=["id"])
    table.append([FIRST_ROW])
    return table


def column(table, name, **options):
    return table.scan([name], **options)[name].to_pylist()


def values(lake, query, *parameters):
    return [tuple(row.values()) for row in lake.sql(query, list(parameters)).to_pylist()]


def test_evolved_columns_read_alike_in_every_engine(table, tmp_path):
    table.rename_column("ts", "time")
    table.rename_column("id", "device")
    table.widen_column("device", "long")
    table.widen_column("v", "double")
    table.widen_column("price", "decimal(12,2)")
    table.widen_column("tags.value", "long")
    table.rename_column("at.x", "east")
    table.drop_column("at.y")
    table.add_column("at.y", "string")
    table.add_column("samples.element.unit", "string")
    table.append([{"device": 2**40, "time": minute(1), "v": 0.1, "at": {"east": 5, "y": "new"}}])

    for _ in ("as written", "compacted"):
        ours = table.scan()
        old, new = ours.sort_by("device").to_pylist()
        assert (old["v"], old["price"], old["time"]) == (0.5, Decimal("1.25"), T0)
        assert old["at"] == {"east": 1, "y": None}
        assert old["samples"] == [{"n": 3, "unit": None}]
        assert (new["device"], new["v"], new["at"]) == (2**40, 0.1, {"east": 5, "y": "new"})
        assert column(table, "v", series={"device": 1}) == [0.5]
        assert rows_of(table.latest()) == rows_of(ours)

        # PyIceberg reads a null list of structs as an empty one.
        judged = ours.drop_columns("samples")
        theirs = pyiceberg_open(tmp_path / "a/t").scan().to_arrow()
        assert rows_of(theirs, judged.schema) == rows_of(judged)
        assert rows_of(duckdb_scan(tmp_path / "a/t"), ours.schema) == rows_of(ours)
        table.maintain()
        table.check()


def test_dedup_follows_a_renamed_key_even_when_its_old_name_returns(table):
    table.rename_column("id", "device")
    table.rename_column("ts", "time")
    table.add_column("id", "string")
    table.add_column("ts", "timestamptz")
    table.append([{"device": 1, "time": T0, "id": "x", "ts": minute(9), "v": 7.0}])

    reopened = varve.Lake(table.lake.location).table("a.t")
    contract = reopened.info()["contract"]
    assert (contract["time_column"], contract["series_key"]) == ("time", ["device"])
    assert column(reopened, "v") == [7.0]


def test_a_name_that_comes_back_is_null_and_has_a_parquet_name_of_its_own(table, tmp_path):
    table.rename_column("price", "cost")
    table.drop_column("v")
    table.add_column("v", "string")
    table.add_column("price", "int")
    assert (column(table, "v"), column(table, "price")) == ([None], [None])
    table.append([{"id": 2, "ts": T0, "v": "new", "price": 3}], maintain=False)

    id_of_name = {}
    for path in (tmp_path / "a/t/data").rglob("*.parquet"):
        for field in pq.read_schema(path):
            field_id = field.metadata[b"PARQUET:field_id"]
            assert id_of_name.setdefault(field.name, field_id) == field_id
    assert len(set(id_of_name.values())) == len(id_of_name) == 10
    assert "cost" not in id_of_name


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ("drop_column", ["ts"], "is the time column"),
        ("drop_column", ["id"], "is part of the key"),
        ("drop_column", ["_ingest_ts"], "decides which write is the latest"),
        ("drop_column", ["prize"], "did you mean 'price'"),
        ("drop_column", ["samples.element.n"], "the only column left"),
        ("drop_column", ["samples.element"], "not a field of a struct"),
        ("add_column", ["V", "int"], "already"),
        ("add_column", ["ts_day", "int"], "name of a partition"),
        ("add_column", ["v.part", "int"], "no struct to hold"),
        ("add_column", ["new", "integr"], "integr"),
        ("rename_column", ["v", "price"], "same name"),
        ("rename_column", ["id", "a,b"], "neither a comma"),
        ("widen_column", ["v", "int"], "cannot change from float to int"),
        ("widen_column", ["price", "decimal(9,3)"], "cannot change"),
        ("widen_column", ["tags.key", "string"], "key of a map"),
    ],
)
def test_a_bad_change_is_refused_with_its_cause(table, change, arguments, message):
    version = table.info()["version"]
    with pytest.raises(varve.Error, match=message):
        getattr(table, change)(*arguments)
    assert table.info()["version"] == version


def test_append_adds_columns_only_on_request(table):
    row = {"id": 2, "ts": T0, "unit": "bar", "at": {"x": 1, "z": 2.5}}
    with pytest.raises(varve.Error, match="unit"):
        table.append([row])
    table.append([row], add_columns=True)
    assert column(table, "unit") == [None, "bar"]
    assert [at["z"] for at in column(table, "at")] == [None, 2.5]


def test_a_rollup_follows_renames_and_keeps_its_columns(table):
    lake = table.lake
    lake.sql(
        "CREATE MATERIALIZED ROLLUP a.hourly AS SELECT time_bucket(INTERVAL '1 hour', ts) AS hour,"
        " id, sum(v) AS total FROM a.t GROUP BY ALL"
    )
    with pytest.raises(varve.Error, match=r"a\.hourly needs the column 'v'"):
        table.drop_column("v")
    for old, new in (("ts", "time"), ("id", "device"), ("v", "level")):
        table.rename_column(old, new)
    table.widen_column("device", "long")
    table.widen_column("level", "double")
    table.append([{"device": 1, "time": minute(5), "level": 2.0}])
    lake.sql("REFRESH MATERIALIZED ROLLUP a.hourly")

    assert values(lake, "SELECT total FROM a.hourly") == [(2.5,)]
    query = "SELECT time_bucket(INTERVAL '1 day', time), sum(level) FROM a.t GROUP BY 1"
    assert values(lake, query) == [(T0, 2.5)]
    assert lake.sql_stats()["route"] == "rollup"


def test_timelake_reads_added_columns_and_refuses_renamed_ones(tmp_path):
    table = varve.Lake(tmp_path).create_table(
        "a.t", "id:int,ts:timestamptz,v:int,gone:int", time_column="ts", series_key=["id"]
    )
    table.append([{"id": 1, "ts": T0, "v": 5, "gone": 1}])
    table.add_column("w", "int")
    table.drop_column("gone")
    table.append([{"id": 2, "ts": T0, "w": 6}], maintain=False)
    rows = timelake.Lake(str(tmp_path)).sql("SELECT v, w FROM a.t ORDER BY id").to_pydict()
    assert rows == {"v": [5, None], "w": [None, 6]}

    table.rename_column("v", "value")
    assert "evolved-columns" in str(table.info()["features"])
    with pytest.raises(Exception, match=r"100\.0\.0"):
        timelake.Lake(str(tmp_path)).table("a.t")


def test_an_earlier_snapshot_has_its_own_rows_and_columns(table, tmp_path):
    lake = table.lake
    first = table.history()[0]
    table.rename_column("ts", "time")
    table.drop_column("price")
    later = varve.Lake(tmp_path, now=datetime.now(UTC) + timedelta(seconds=5)).table("a.t")
    later.append([{"id": 1, "time": T0, "v": 9.0}, {"id": 2, "time": T0, "v": 1.0}])
    table.refresh()

    then = datetime.fromisoformat(first["time"])
    for at in (first["snapshot_id"], then):
        assert column(table, "price", at=at) == [Decimal("1.25")]
        assert table.latest(["ts", "v"], at=at).to_pylist() == [{"ts": T0, "v": 0.5}]
        assert table.aggregate({"n": "count"}, at=at)["n"].to_pylist() == [1]
    theirs = pyiceberg_open(tmp_path / "a/t").scan(snapshot_id=first["snapshot_id"]).to_arrow()
    ours = table.scan(at=first["snapshot_id"])
    assert rows_of(theirs, ours.schema) == rows_of(ours)

    assert values(lake, "SELECT t.v FROM a.t AT (VERSION => ?)", first["snapshot_id"]) == [(0.5,)]
    assert values(lake, "SELECT max(ts) FROM a.t AT (TIMESTAMP => ?)", then) == [(T0,)]
    assert values(lake, "SELECT count(*) FROM a.t AT (TIMESTAMP => now() + INTERVAL 1 DAY)") == [
        (2,)
    ]
    both = f"""SELECT old.v, new.v AS now FROM a.t AS old AT (VERSION => {first["snapshot_id"]})
               JOIN a.t new USING (id) WHERE old.id = 1"""
    assert values(lake, both) == [(0.5, 9.0)]
    lake.sql(f"CREATE TABLE a.copy AS SELECT v FROM a.t AT (VERSION => {first['snapshot_id']})")
    assert values(lake, "FROM a.copy") == [(0.5,)]


@pytest.mark.parametrize(
    ("clause", "message"),
    [
        ("a.t AT (VERSION => 12)", "no snapshot 12"),
        ("a.t AT (VERSION => 'nightly')", "no tag 'nightly'"),
        ("a.t AT (VERSION => NULL)", "not null"),
        ("a.t AT (TIMESTAMP => '2001-01-01')", "history begins at"),
        ("(FROM a.t) AT (VERSION => 1)", "must follow the name"),
    ],
)
def test_a_snapshot_that_is_not_there_is_never_read_as_the_present(table, clause, message):
    with pytest.raises(varve.Error, match=message):
        table.lake.sql(f"SELECT count(*) FROM {clause}")


def test_a_tag_outlives_expiry(table, tmp_path):
    table.tag("audit")
    table.alter(min_snapshots=1, max_snapshots=1, delete_grace="0s")
    table.append([FIRST_ROW | {"v": 2.0}])
    table.maintain()
    with pytest.raises(varve.Error, match="already"):
        table.tag("audit")
    assert values(table.lake, "SELECT v FROM a.t AT (VERSION => 'audit')") == [(0.5,)]
    assert pyiceberg_open(tmp_path / "a/t").snapshot_by_name("audit") is not None

    table.untag("audit")
    table.maintain()
    assert [snapshot["current"] for snapshot in table.history()] == [True]


def test_rollback_can_be_undone_and_built_on(table, tmp_path):
    first = table.history()[0]["snapshot_id"]
    batch = [FIRST_ROW | {"v": 2.0}, FIRST_ROW | {"ts": minute(1), "v": 3.0}]
    second = table.append(batch, batch_id="b", maintain=False).snapshot_id
    assert table.latest()["v"].to_pylist() == [3.0]

    table.rollback(first)
    assert column(table, "v") == table.latest()["v"].to_pylist() == [0.5]
    assert duckdb_scan(tmp_path / "a/t")["v"].to_pylist() == [0.5]
    assert [(s["current"], s["rolled_back"]) for s in table.history()] == [(1, 0), (0, 1)]
    table.rollback(second)
    assert column(table, "v") == [2.0, 3.0]

    table.rollback(first)
    assert not table.append(batch[1:], batch_id="b").duplicate
    assert column(table, "v") == [0.5, 3.0]
    table.maintain()
    table.check()


def test_the_command_and_the_manual(tmp_path):
    command = Command(tmp_path)
    (example,) = (each for each in examples("docs/changing.md") if "plant.pump" in each.code)
    command("sql", example.code)
    assert command.rows("SELECT rpm, site.bay, year(time) FROM plant.pump") == [
        ["1450", "", "2024"]
    ]

    command("tag", "plant.pump", "good")
    command(
        "alter", "plant.pump", "--add-column", "s:struct<a:int>", "--rename-column", "rpm=speed"
    )
    command("sql", "INSERT INTO plant.pump (id, time, speed) VALUES ('p1', '2024-05-02 07:00', 0)")
    command("rollback", "plant.pump", "good")
    assert command.rows("SELECT speed, s FROM plant.pump") == [["1450", ""]]
    assert command.json("history", "plant.pump")[0]["tags"] == ["good"]
    assert "rolled back" in command("history", "plant.pump")
    assert "needs a ':'" in command.error("alter", "plant.pump", "--add-column", "x", status=2)
    assert "no snapshot 7" in command.error("rollback", "plant.pump", "7")
