"""Published tables, as delta-rs and DuckDB's delta extension read them."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
import varve
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError
from support.command import Command
from support.deletes import commit_deletes, equality_deletes, live_files, position_deletes
from support.delta_readers import actions, commits, delta_rs, duckdb_delta
from support.engines import rows_of

START = datetime(2024, 5, 1, microsecond=1500, tzinfo=UTC)
SCHEMA = pa.schema({"device": pa.string(), "ts": pa.timestamp("us", "UTC"), "value": pa.int32()})
FORGETFUL = {"snapshot-retention": "0s", "min-snapshots": "1", "delete-grace": "0s"}


def readings(day, first=0, count=10):
    times = [START + timedelta(days=day, minutes=i) for i in range(first, first + count)]
    return pa.table([["a"] * count, times, range(first, first + count)], schema=SCHEMA)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "w" / "p" / "t"


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path / "w")


@pytest.fixture
def table(tmp_path):
    lake = varve.Lake(tmp_path / "w")
    table = lake.create_table(
        "p.t", schema=SCHEMA, time_column="ts", series_key=["device"], auto_maintain=False
    )
    table.append(readings(0))
    return table


def check(table, folder, count, readers=(delta_rs, duckdb_delta)):
    table.refresh()
    ours = table.scan()
    assert len(ours) == count
    for reader in readers:
        assert rows_of(reader(folder), ours.schema) == rows_of(ours)


def test_log_follows_commits_and_suits_the_pyarrow_path(table, folder, command):
    assert command.json("delta", "publish", "p.t")["checkpoint"] == "classic"
    for day in range(1, 12):
        table.append(readings(day))
    assert len(commits(folder)) == 12
    assert (folder / "_delta_log" / f"{10:020}.checkpoint.parquet").exists()
    check(table, folder, 120, (delta_rs, duckdb_delta, lambda f: DeltaTable(f).to_pyarrow_table()))
    assert len(delta_rs(folder, version=3)) == 40
    for reader in (delta_rs, duckdb_delta):
        assert len(reader(folder, "ts >= '2024-05-12 00:09:00.0015Z'")) == 1
        assert len(reader(folder, "ts <= '2024-05-01 00:00:00.0015Z'")) == 1
        assert len(reader(folder, "value = 9 AND device = 'a'")) == 12


@pytest.mark.parametrize(("first", "rows", "is_change"), [(10, 20, False), (5, 15, True)])
def test_compaction_is_a_change_only_if_it_drops_copies(table, folder, first, rows, is_change):
    table.alter(mask_replaced=False)
    table.publish_delta()
    table.append(readings(0, first))
    table.maintain()
    last = commits(folder)[-1]
    assert [a["dataChange"] for a in actions(last, "add") + actions(last, "remove")] == [
        is_change
    ] * 3
    check(table, folder, rows)


@pytest.mark.parametrize("checkpoint", ["classic", "v2"])
def test_renamed_columns_are_read_from_a_checkpoint_alone(table, folder, checkpoint):
    table.publish_delta(checkpoint=checkpoint)
    table.rename_column("value", "reading")
    table.add_column("value", "string")
    more = readings(0, 10).rename_columns({"value": "reading"})
    table.append(more.append_column("value", [["x"] * 10]))
    check(table, folder, 20)
    table.maintain()
    for path in commits(folder)[:-1]:
        path.unlink()
    check(table, folder, 20)


def test_unchanged_sidecars_are_used_again(table, folder):
    def sidecars():
        table.publish_delta(checkpoint="v2")
        return actions(max((folder / "_delta_log").glob("*.checkpoint.*.json")), "sidecar")

    table.append(readings(1))
    before = sidecars()
    table.append(readings(1, 10))
    after = sidecars()
    assert len(before) == len(after) == 2
    assert after[0] == before[0]
    assert after[1]["path"] != before[1]["path"]
    for sidecar in after:
        assert set(sidecar) == {"path", "sizeInBytes", "modificationTime", "tags"}
        path = folder / "_delta_log" / "_sidecars" / sidecar["path"]
        assert path.stat().st_size == sidecar["sizeInBytes"]
    check(table, folder, 30)


@pytest.mark.parametrize("checkpoint", ["classic", "v2"])
def test_old_log_goes_and_then_its_files(table, folder, command, checkpoint):
    command("alter", "p.t", *(f"--set={k}={v}" for k, v in FORGETFUL.items()))
    table.refresh()
    table.publish_delta(checkpoint=checkpoint)
    table.append(readings(0, 10))
    table.maintain()
    table.maintain()
    assert len(commits(folder)) == 1
    assert len(list(folder.glob("data/*/*"))) == 1
    assert len(list(folder.glob("_delta_log/_sidecars/*"))) == (2 if checkpoint == "v2" else 0)
    check(table, folder, 20)
    for path in folder.glob("_delta_log/*.checkpoint.*.json"):
        path.unlink()
    (folder / "_delta_log" / "_last_checkpoint").unlink()
    check(table, folder, 20)


def test_hint_never_names_a_deleted_checkpoint(table, folder, command):
    hint = folder / "_delta_log" / "_last_checkpoint"
    table.publish_delta()
    stale = hint.read_bytes()
    table.append(readings(1))
    table.publish_delta()
    hint.write_bytes(stale)
    command("alter", "p.t", *(f"--set={k}={v}" for k, v in FORGETFUL.items()))
    command("maintain", "p.t")
    assert not hint.exists()
    check(table, folder, 20)


def test_column_that_delta_lacks_does_not_stop_the_log(table, folder):
    table.publish_delta()
    table.add_column("odd", "uuid")
    table.append(readings(1))
    assert duckdb_delta(folder).shape == delta_rs(folder).shape == (20, 4)


def test_files_stay_while_the_log_names_them(table, folder, command):
    table.publish_delta()
    table.append(readings(0, 10))
    table.maintain()
    command("alter", "p.t", "--set=snapshot-retention=1h", "--set=min-snapshots=1")
    later = datetime.now(UTC) + timedelta(days=30)
    for path in (folder / "_delta_log").iterdir():
        os.utime(path, (later.timestamp(), later.timestamp()))
    for minutes in (0, 30):
        command("--now", (later + timedelta(minutes=minutes)).isoformat(), "maintain", "p.t")
    assert command.json("info", "p.t")["snapshots"] == 1
    assert len(delta_rs(folder, version=0)) == 10
    for hours in (2, 3):
        command("--now", (later + timedelta(hours=hours)).isoformat(), "maintain", "p.t")
    assert len(list(folder.glob("data/*/*"))) == 1


@pytest.mark.parametrize("repair", ["append", "maintain", "publish"])
def test_log_that_a_crash_left_behind_is_repaired(table, folder, repair):
    table.publish_delta()
    table.append(readings(1))
    commits(folder)[-1].unlink()
    assert len(delta_rs(folder)) == 10
    if repair == "append":
        table.append(readings(2))
    else:
        table.maintain() if repair == "maintain" else table.publish_delta()
    check(table, folder, 30 if repair == "append" else 20)


def test_a_log_that_cannot_follow_is_reported(table, folder):
    table.publish_delta()
    obstacle = folder / "_delta_log" / f"{1:020}.json"
    obstacle.write_text("damaged")
    for result in table.append(readings(1)), table.delete(end=START + timedelta(minutes=1)):
        assert "the Delta log of p.t is behind" in result.maintenance_error
        assert obstacle.name in result.maintenance_error
    obstacle.unlink()
    assert table.append(readings(2)).maintenance_error is None
    check(table, folder, 29)


@pytest.mark.parametrize("change", [["rollback", "early"], ["alter", "--add-column=unit:string"]])
def test_a_change_that_the_log_misses_is_reported_found_and_mended(table, folder, command, change):
    table.tag("early")
    table.append(readings(1))
    table.publish_delta()
    assert table.check()["ok"]
    obstacle = folder / "_delta_log" / f"{1:020}.json"
    obstacle.write_text("damaged")
    assert "it is done, but the Delta log" in command.error(change[0], "p.t", *change[1:])
    obstacle.unlink()
    (found,) = table.check()["problems"]
    assert (found["object"], "behind the table" in found["problem"]) == ("_delta_log", True)
    table.append(readings(2))
    assert table.check()["ok"]
    check(table, folder, 20 if change[0] == "rollback" else 30)


def test_deltas_writers_and_vacuum_are_turned_away(table, folder):
    table.publish_delta()
    table.append(readings(0))
    table.maintain()
    before = sorted(folder.rglob("*"))
    with pytest.raises(DeltaError, match=r"(?i)feature"):
        write_deltalake(folder, delta_rs(folder), mode="append")
    with pytest.raises(DeltaError, match=r"(?i)feature"):
        DeltaTable(folder).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    assert sorted(folder.rglob("*")) == before

    # This is all that holds back a VACUUM that does not check the protocol.
    settings = DeltaTable(folder).metadata().configuration
    assert settings["delta.deletedFileRetentionDuration"] == "interval 10000 days"


def test_a_copy_says_that_it_is_not_published(table, tmp_path):
    table.publish_delta()
    other = varve.Lake(tmp_path / "other")
    with pytest.warns(UserWarning, match="Delta log was not copied"):
        varve.Lake(tmp_path / "w").copy_table("p.t", other)
    other.table("p.t").append(readings(1))
    assert not (tmp_path / "other" / "p" / "t" / "_delta_log").exists()


def test_racing_writers_leave_the_log_current(table, folder, tmp_path):
    def write(number):
        own = varve.Lake(tmp_path / "w").table("p.t")
        for i in range(4):
            own.append(readings(1 + number * 4 + i))

    table.publish_delta(checkpoint="v2")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    check(table, folder, 130)


def test_deleted_rows_do_not_show(table, folder):
    table.append(readings(1, count=1000))
    table.publish_delta()
    commit_deletes(folder, [position_deletes(folder, [(live_files(folder)[1], [500])])])
    table.append(readings(2))
    check(table, folder, 1019)
    commit_deletes(folder, [equality_deletes(folder, readings(0, 3, 1).select(["value"]))])
    commit_deletes(folder, [position_deletes(folder, [(live_files(folder)[1], [700])])])
    table.publish_delta()
    vectors = [add.get("deletionVector") for add in actions(commits(folder)[-1], "add")]
    assert 3 in [vector["cardinality"] for vector in vectors if vector]
    check(table, folder, 1015)
    table.rollback(table.history()[1]["snapshot_id"])
    check(table, folder, 1010)


@pytest.mark.parametrize("version", [2, 3])
def test_masked_copies_and_sql_changes_do_not_show(command, folder, version):
    table = varve.Lake(command.warehouse).create_table(
        "p.t",
        schema=SCHEMA,
        time_column="ts",
        series_key=["device"],
        auto_maintain=False,
        mask_replaced=True,
        iceberg_version=version,
    )
    table.publish_delta()
    table.append(readings(0, count=1000))
    table.append(readings(0, 995))
    check(table, folder, 1005)
    command("sql", "DELETE FROM p.t WHERE value = 7; UPDATE p.t SET value = -1 WHERE value = 8")
    check(table, folder, 1004)
    table.maintain()
    check(table, folder, 1004)


def test_widened_column(table, folder):
    table.publish_delta()
    table.widen_column("value", "long")
    table.append(readings(1).set_column(2, "value", [[2**40] * 10]))
    check(table, folder, 20, [duckdb_delta])


def test_types(tmp_path, folder):
    rows = pa.table(
        {
            "local": [datetime(2024, 1, 1), None],
            "day": [START.date(), None],
            "price": [Decimal("1.25"), None],
            "real": [0.1, float("nan")],
            "small": pa.array([0.1, 0.7], pa.float32()),
            "bytes": [b"\xff", None],
            "flag": [True, None],
            "nested": [{"items": [1, None]}, None],
            "labels": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int64())),
        }
    )
    table = varve.Lake(tmp_path / "w").create_table("p.t", schema=rows.schema)
    table.publish_delta()
    table.append(rows)
    check(table, folder, 2)


@pytest.mark.parametrize("kind", ["uuid", "time", "fixed[4]"])
def test_types_that_delta_lacks_are_refused(table, folder, command, kind):
    table.add_column("odd", kind)
    assert f'"odd" has the type {kind}, which' in command.error("delta", "publish", "p.t")
    assert not (folder / "_delta_log").exists()


@pytest.mark.parametrize(
    ("column", "message"),
    [("VARIANT", "the type variant"), ("INT DEFAULT 7", "a default for earlier rows")],
)
def test_version_3_columns_are_refused(table, command, column, message):
    command("upgrade", "p.t", "--stable-row-ids")
    command("sql", f"ALTER TABLE p.t ADD COLUMN odd {column}")
    assert f'"odd" has {message}' in command.error("delta", "publish", "p.t")


def test_another_tables_log_is_left_alone(table, folder, command, tmp_path):
    write_deltalake(tmp_path / "other", readings(0))
    shutil.copytree(tmp_path / "other" / "_delta_log", folder / "_delta_log")
    assert "the log of another Delta table" in command.error("delta", "publish", "p.t")
    assert len(commits(folder)) == 1
