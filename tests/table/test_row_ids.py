"""Row lineage, judged by DuckDB's iceberg extension."""

import threading

import pytest
import varve
from support.command import Command
from support.engines import duckdb_select, pyiceberg_open, read_metadata, rows_of
from support.readings import readings

COLUMNS = ["value", "_row_id", "_last_updated_sequence_number"]


def lineage(table):
    return {value: rest for value, *rest in zip(*table.to_pydict().values(), strict=True)}


def agreed(table, folder):
    """The lineage of each reading, on which the scan, SQL and DuckDB agree."""
    ours = lineage(table.scan(COLUMNS))
    assert ours == lineage(table.lake.sql(f"SELECT {','.join(COLUMNS)} FROM a.t"))
    assert ours == lineage(duckdb_select(folder, ",".join(COLUMNS)))
    assert len({row_id for row_id, _ in ours.values()} - {None}) == len(ours)
    return ours


def test_ids_survive_appends_and_compaction(create, folder):
    table = create(iceberg_version=3)
    assert read_metadata(folder)["properties"]["timelake.format-version"] == "100.0.0"
    assert read_metadata(folder)["properties"]["varve.reader-features"] == "v3"
    seen = {}
    for batch in range(24):
        table.append(readings(batch * 5, 5))
        if batch % 8 == 7:
            now = agreed(table, folder)
            assert seen.items() <= now.items()
            files = table.info()["files"]
            table.maintain()
            assert table.info()["files"] < files
            assert agreed(table, folder) == now
            seen = now
    assert table.check()["ok"]
    assert rows_of(pyiceberg_open(folder).scan().to_arrow(), table.schema) == rows_of(table.scan())
    for value, (row_id, _) in list(seen.items())[::17]:
        found = table.lake.sql("SELECT value FROM a.t WHERE _row_id = ?", [row_id])
        assert found["value"].to_pylist() == [value]


@pytest.mark.parametrize("masks", [False, True])
def test_ids_survive_updates_and_deletes(lake, create, folder, masks):
    table = create(iceberg_version=3, mask_replaced=masks)
    table.append(readings(0, 30))
    before = agreed(table, folder)
    lake.sql("UPDATE a.t SET value = value + 100, ts = ts + INTERVAL 9 days WHERE value IN (3, 4)")
    table.update({"value": 129.0}, start=readings(29, 1)[0]["ts"], end=readings(30, 1)[0]["ts"])
    lake.sql("DELETE FROM a.t WHERE _row_id = ?", [before[7][0]])

    expected = {value: pair for value, pair in before.items() if value not in (3, 4, 7, 29)}
    expected |= {103: [before[3][0], 2], 104: [before[4][0], 2], 129: [before[29][0], 3]}
    assert agreed(table, folder) == expected
    table.maintain()
    assert agreed(table, folder) == expected
    assert table.check()["ok"]
    with pytest.raises(varve.Error, match="_row_id"):
        table.update({"_row_id": 1})


def test_stars_leave_the_columns_out(lake, create):
    table = create(iceberg_version=3)
    first = table.append(readings(0, 3)).snapshot_id
    names = table.schema.names
    for query, expected in {
        "FROM a.t": names,
        "FROM a.t WHERE _row_id > 0": names,
        'SELECT "_row_id", * FROM a.t': ["_row_id", *names],
        "SELECT t._row_id, t.*, u.* FROM a.t, (SELECT 1 AS x) u": ["_row_id", *names, "x"],
        f"SELECT _ROW_ID, * FROM a.t AT (VERSION => {first})": ["_row_id", *names],
        "SELECT count(*) n, max(_row_id) m FROM a.t": ["n", "m"],
    }.items():
        assert lake.sql(query).column_names == expected
    assert table.latest(["_row_id"]).num_rows == 3


def test_ids_are_not_reused_after_a_rollback(create, folder):
    table = create(iceberg_version=3)
    first = table.append(readings(0, 4)).snapshot_id
    table.append(readings(4, 4))
    before = agreed(table, folder)
    table.rollback(first)
    table.append(readings(8, 4))
    ids = [row_id for row_id, _ in (before | agreed(table, folder)).values()]
    assert len(set(ids)) == 12


def test_upgrade_rewrites_nothing_and_resumes(tmp_path, create, folder):
    table = create()
    old = table.append(readings(0, 50)).snapshot_id
    files = set(folder.rglob("*.parquet"))
    with pytest.raises(varve.Error, match="until it is upgraded"):
        table.scan(["_row_id"])

    table.upgrade()
    assert table.scan(["_row_id"])["_row_id"].null_count == 50
    assert "varve.writer-features" not in read_metadata(folder)["properties"]
    for _ in range(2):
        Command(tmp_path / "warehouse")("upgrade", "a.t", "--stable-row-ids")
    table.refresh()
    assert read_metadata(folder)["properties"]["varve.writer-features"] == "stable-row-ids"
    assert len(table.history()) == 2
    assert len(agreed(table, folder)) == 50
    assert set(folder.rglob("*.parquet")) == files
    with pytest.raises(varve.Error, match="before the rows had ids"):
        table.rollback(old)


def test_upgrade_survives_concurrent_appends(tmp_path, create, folder):
    table = create()
    under_way = threading.Event()

    def keep_appending():
        other = varve.Lake(tmp_path / "warehouse").table("a.t")
        for batch in range(30):
            other.append(readings(batch * 2, 2), maintain=True)
            under_way.set()

    writer = threading.Thread(target=keep_appending)
    writer.start()
    under_way.wait(30)
    table.upgrade(stable_row_ids=True)
    early = lineage(table.scan(COLUMNS))
    writer.join()
    table.refresh()
    final = agreed(table, folder)
    assert len(final) == 60
    assert early.items() <= final.items()


def test_the_names_are_reserved(create):
    table = create("device:string,ts:timestamptz,_row_id:long")
    with pytest.raises(varve.Error, match="reserves"):
        table.upgrade()
    table.rename_column("_row_id", "id")
    table.upgrade()
    with pytest.raises(varve.Error, match="reserves"):
        table.add_column("_row_id", "long")
