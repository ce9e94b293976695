"""Named consumers: their places, and the snapshots that they hold."""

import pytest
import varve
from support.engines import newest_metadata_file, read_metadata
from support.hourly import SCHEMA, at, readings
from support.mirror import Mirror, brief
from support.rest_catalog import RestCatalog
from support.upkeep import KEEP_NOTHING, commit_as_another_engine, folder_of, reopen, snapshot_ids

KEY = ("id", "ts")


@pytest.fixture
def table(tmp_path):
    contract = {"time_column": "ts", "series_key": "id", "chunk": "day"} | KEEP_NOTHING
    table = varve.Lake(tmp_path, now=at(0)).create_table("test.t", SCHEMA, **contract)
    table.append(readings(("a", 0, 1)))
    return table


def values(changes):
    return changes.rows["v"].to_pylist()


def test_changes_come_until_they_are_acknowledged(table, tmp_path):
    assert values(table.changes("etl")) == [1]
    table.append(readings(("a", 1, 2)))
    changes = table.changes("etl")
    table.append(readings(("a", 2, 3)))
    assert values(changes) == [1, 2]
    changes.acknowledge()
    changes.acknowledge()
    assert values(table.changes("other")) == [1, 2, 3]
    changes = reopen(tmp_path, at(0)).changes("etl")
    assert values(changes) == [3]
    changes.acknowledge()

    version = newest_metadata_file(folder_of(tmp_path))
    changes = table.changes("etl")
    changes.acknowledge()
    assert values(changes) == []
    assert newest_metadata_file(folder_of(tmp_path)) == version


def test_of_two_runs_only_one_moves_it(table):
    slow = table.changes("etl")
    table.append(readings(("a", 1, 2)))
    table.changes("etl").acknowledge()
    with pytest.raises(varve.ConflictError, match="another run has moved it"):
        slow.acknowledge()
    assert values(table.changes("etl")) == []

    table.append(readings(("a", 2, 3)))
    stale = table.changes("etl")
    table.drop_consumer("etl")
    table.changes("etl")
    with pytest.raises(varve.ConflictError):
        stale.acknowledge()
    assert values(table.changes("etl")) == [1, 2, 3]


def test_a_read_that_stopped_early_cannot_be_acknowledged(table):
    table.append(readings(*(("a", hour / 100, 1) for hour in range(5000))))
    changes = table.changes("etl")
    stream = changes.stream()
    stream.read_next_batch()
    with pytest.raises(varve.InvalidError, match="not been read to the end"):
        changes.acknowledge()
    stream.read_all()
    changes.acknowledge()


def test_a_row_that_a_dead_run_applied_is_deleted_however_much_expires(table):
    mirror = Mirror(KEY)
    mirror.catch_up(table)
    table.append(readings(("b", 1, 2)))
    mirror.apply(table.changes("mirror").rows)
    table.delete(series={"id": "b"})
    table.maintain()
    assert brief(mirror.catch_up(table, exactly=False), "v") == [("upsert", 2), ("delete", 2)]


def test_unacknowledged_changes_come_again_in_the_same_columns(table):
    first = table.changes("etl")
    table.rename_column("v", "w")
    again = table.changes("etl")
    assert again.has_more
    assert again.rows == first.rows
    last = table.changes("etl", after=again.position)
    assert not last.has_more
    assert brief(last.rows, "w") == [("upsert", 1)]


@pytest.mark.parametrize("position", [0, 7, -1])
def test_a_copy_that_is_not_where_the_consumer_is_gets_an_error(table, position):
    table.changes("etl", after=0).acknowledge()
    with pytest.raises(varve.ConflictError, match=f"position 1, and cannot go on from {position}"):
        table.changes("etl", after=position)


@pytest.mark.slow
def test_runs_that_keep_failing_hold_a_bounded_number_of_snapshots(table, tmp_path):
    for minute in range(1, 300):
        table.append(readings(("a", minute / 60, 1)))
        changes = table.changes("etl")
    table.maintain()
    assert changes.has_more
    assert len(snapshot_ids(tmp_path)) < 265
    changes.acknowledge()
    assert len(changes.rows) + len(table.changes("etl").rows) == 300


def test_runs_that_race_through_a_catalog_server(tmp_path):
    with RestCatalog(tmp_path) as server:
        table = varve.Lake(catalog=server.url).create_table("test.t", SCHEMA)
        table.append(readings(("a", 0, 1)))
        table.changes("etl").acknowledge()
        table.append(readings(("a", 0, 2)))
        first, second = (
            varve.Lake(catalog=server.url).table("test.t").changes("etl") for _ in "12"
        )

        def overtake(request, answer):
            if request.method == "POST":
                server.rule = lambda request, answer: answer()
                second.acknowledge()
            return answer()

        server.rule = overtake
        with pytest.raises(varve.ConflictError, match="another run"):
            first.acknowledge()
        assert values(table.changes("etl")) == []
        assert set(server.tables.load_table("test.t").refs()) == {"main", "varve.consumer.etl.2"}


def test_a_busy_table_keeps_few_snapshots_for_it(table, tmp_path):
    table.alter({"max-snapshots": 5, "snapshot-retention": "0s"})
    mirror = Mirror(KEY)
    mirror.catch_up(table)
    table = reopen(tmp_path, at(1))
    for hour in range(1, 60):
        table.append(readings(("a", hour, hour), ("b", 0, hour)))
    reopen(tmp_path, at(2)).maintain()
    assert len(snapshot_ids(tmp_path)) == 6
    mirror.catch_up(table)
    reopen(tmp_path, at(3)).maintain()
    assert len(snapshot_ids(tmp_path)) == 1


def test_rows_that_expire_between_two_runs_are_not_missed(table, tmp_path):
    table.alter({"retention": "1d"})
    table.changes("archive").acknowledge()
    for day in range(1, 5):
        later = reopen(tmp_path, at(24 * day))
        later.append(readings(("a", 24 * day, 10 * day)), maintain=False)
        later.maintain()
    changes = brief(later.changes("archive").rows, "v", "_expired")
    assert [v for kind, v, _ in changes if kind == "upsert"] == [10, 20, 30, 40]
    assert [row[1:] for row in changes if row[0] == "delete"] == [(v, True) for v in (1, 10, 20)]


@pytest.mark.parametrize(("hold", "hours"), [(None, 7 * 24), ("2h", 2)])
def test_past_its_hold_it_gets_an_error_and_never_a_gap(table, tmp_path, hold, hours):
    # The hold counts from the run, however old the snapshot.
    reopen(tmp_path, at(1000)).changes("etl", hold=hold).acknowledge()
    for waited, is_lost in ((hours, False), (hours * 1.1, True)):
        later = reopen(tmp_path, at(1000 + waited))
        later.append(readings(("a", waited, 2)), maintain=False)
        later.maintain()
        assert later.consumers()[0]["lost"] == is_lost
    for _ in range(2):
        with pytest.raises(varve.NotFoundError, match=r"'etl'.* expired .* drop it"):
            later.changes("etl")
    later.drop_consumer("etl")
    assert values(later.changes("etl")) == [1, 2, 2]


def test_runs_that_find_nothing_keep_its_hold(table, tmp_path):
    for day in range(0, 30, 5):
        reopen(tmp_path, at(24 * day)).changes("etl").acknowledge()
    later = reopen(tmp_path, at(24 * 30))
    later.append(readings(("a", 1, 2)))
    later.maintain()
    assert values(later.changes("etl")) == [2]


def test_a_place_that_another_engine_expired_is_an_error(table, tmp_path):
    table.changes("etl").acknowledge()
    table.append(readings(("a", 1, 2)))

    def expire(metadata):
        metadata["refs"] = {"main": metadata["refs"]["main"]}
        metadata["snapshots"] = metadata["snapshots"][-1:]
        metadata["snapshot-log"] = metadata["snapshot-log"][-1:]

    commit_as_another_engine(tmp_path, expire)
    with pytest.raises(varve.NotFoundError, match="have expired"):
        table.changes("etl")


def test_listing_and_dropping(table, tmp_path):
    table.changes("etl").acknowledge()
    table.changes("é.1", hold="1h")
    listed = [(c["name"], c["held_until"], c["unacknowledged"]) for c in table.consumers()]
    assert listed == [("etl", "2026-01-08T00:00:00Z", False), ("é.1", "2026-01-01T01:00:00Z", True)]
    with pytest.raises(varve.NotFoundError, match=r"did you mean .?etl"):
        table.drop_consumer("elt")
    for name, hold in (("", None), ("x" * 101, None), ("x", "0s"), ("x", "1000y"), ("x", "soon")):
        with pytest.raises(varve.InvalidError):
            table.changes(name, hold=hold)
    table.drop_consumer("etl")
    table.drop_consumer("é.1")
    assert table.consumers() == []
    assert list(read_metadata(folder_of(tmp_path))["refs"]) == ["main"]


@pytest.mark.parametrize("text", ["", "[]", '{"position": 1}'])
def test_a_damaged_one_stops_only_itself(table, tmp_path, text):
    table.changes("etl").acknowledge()
    commit_as_another_engine(
        tmp_path, lambda metadata: metadata["properties"].update({"varve.consumer.etl": text})
    )
    with pytest.raises(varve.CorruptError, match="drop it"):
        table.changes("etl")
    table.maintain()
    assert table.consumers()[0]["lost"]
    table.drop_consumer("etl")
    assert values(table.changes("etl")) == [1]


def test_it_goes_where_its_table_goes(table, tmp_path, tmp_path_factory):
    lake = table.lake
    table.changes("etl").acknowledge()
    table.append(readings(("a", 1, 2)))
    backup = varve.Lake(tmp_path_factory.mktemp("backup"), now=at(0))
    lake.backup(backup)
    lake.rename_table("test.t", "test.u")
    assert values(lake.table("test.u").changes("etl")) == [2]
    lake.drop_table("test.u")
    assert lake.create_table("test.u", SCHEMA).consumers() == []
    backup.backup(lake)
    assert values(lake.table("test.t").changes("etl", after=1)) == [2]


@pytest.fixture
def backup(tmp_path_factory):
    return varve.Lake(tmp_path_factory.mktemp("backup"), now=at(0))


def run(table, **options):
    changes = table.changes("etl", **options)
    changes.acknowledge()
    return changes


@pytest.mark.parametrize("began_before", [True, False])
def test_a_copy_that_is_ahead_of_a_restored_table_gets_an_error(
    table, backup, tmp_path, began_before
):
    if began_before:
        run(table)
    table.lake.backup(backup)
    for _ in range(2):
        table.append(readings(("b", 1, 2)))
        ahead = run(table).position
        backup.backup(table.lake, "test.t", replace=True)
        table = varve.Lake(tmp_path, now=at(0)).table("test.t")
        assert [each["lost"] for each in table.consumers()] == [True]
        for options in {}, {"after": ahead}:
            with pytest.raises(varve.NotFoundError, match=r"backup.*drop it"):
                table.changes("etl", **options)
        table.drop_consumer("etl")
        assert values(run(table)) == [1]
    assert table.lake.backup(backup)[-1]["outcome"] == "updated"


@pytest.mark.parametrize("how", ["backup", "copy"])
def test_a_restored_table_gives_out_no_position_again(table, backup, how):
    shared = run(table).position
    table.lake.backup(backup) if how == "backup" else table.lake.copy_table("test.t", backup)
    table.append(readings(("b", 1, 2)))
    ahead = run(table).position

    backup.rename_table("test.t", "test.u")
    restored = backup.table("test.u")
    restored.append(readings(("c", 1, 3)))
    with pytest.raises(varve.NotFoundError, match=f"at position {shared}"):
        restored.changes("etl")
    for _ in range(2):
        changes = restored.changes("etl", after=shared)
        assert values(changes) == [3]
    with pytest.raises(varve.ConflictError):
        restored.changes("etl", after=ahead)
    restored.append(readings(("d", 1, 4)))
    assert values(run(restored, after=changes.position)) == [4]
    assert values(run(restored)) == []


@pytest.mark.parametrize("key", [("id", "ts"), ("site", "id", "ts"), ()], ids=str)
@pytest.mark.parametrize("rewrites", [1, 2])
def test_a_new_series_key_hides_no_retention_from_a_consumer(tmp_path, key, rewrites):
    lake = varve.Lake(tmp_path, now=at(24 * 100))
    lake.sql(
        "CREATE TABLE t (id STRING, site STRING, ts TIMESTAMPTZ) "
        "WITH (time_column = 'ts', series_key = 'id', chunk = 'day')"
    )
    table = lake.table("t")

    def put(id, site, day):
        table.append([{"id": id, "site": site, "ts": at(24 * day)}])

    put("old", "x", 0)
    put("new", "x", 99)
    mirror = Mirror(key)
    mirror.catch_up(table)
    if rewrites == 2:
        lake.sql("ALTER TABLE t SET (chunk = 'hour')")
    put("unseen", "x", 1)
    put("new", "y", 99)
    lake.sql("ALTER TABLE t SET (retention = '30d')")
    table.maintain()
    lake.sql("ALTER TABLE t SET (series_key = ('site', 'id'))")
    table.refresh()
    given = brief(mirror.catch_up(table), "id", "_expired")
    restated = [("delete", "old", False), ("upsert", "old", False)] * (rewrites - 1)
    given = [change for change in given if change[1] != "new"]
    assert given[: len(restated)] == restated
    assert sorted(given[len(restated) :]) == [
        ("delete", "old", True),
        ("delete", "unseen", True),
        ("upsert", "unseen", False),
    ]
