"""Tables that meet a clock which is far ahead or far behind."""

import os
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pyarrow as pa
import pytest
import varve
from support.command import Command
from support.engines import read_metadata
from support.upkeep import (
    START,
    commit_as_another_engine,
    create,
    data_files,
    folder_of,
    readings,
    reopen,
    snapshot_ids,
)

MINUTE, HOUR, DAY, YEAR = (timedelta(minutes=n) for n in (1, 60, 1440, 365 * 1440))


def append_at(warehouse, now, row_time=None):
    """Appends one row, which is of the clock's time unless `row_time` is another."""
    result = reopen(warehouse, now).append(readings([((row_time or now) - START) // MINUTE]))
    assert not result.maintenance_error


def rows(warehouse):
    return reopen(warehouse).scan().num_rows


def rows_as_of(warehouse, now):
    query = "SELECT count(*) AS n FROM test.t AT (TIMESTAMP => now())"
    return varve.Lake(warehouse, now=now).sql(query)["n"][0].as_py()


def java_can_commit(warehouse, now):
    """Its TableMetadata wants each log in order, up to the new commit, to within a minute."""
    metadata = read_metadata(folder_of(warehouse))
    logs = [
        [entry["timestamp-ms"] for entry in metadata.get(name, [])]
        + [metadata["last-updated-ms"], now.timestamp() * 1000]
        for name in ("snapshot-log", "metadata-log")
    ]
    return all(later - earlier >= -60_000 for log in logs for earlier, later in pairwise(log))


def ten_days(warehouse, **contract):
    """Gives the time of the last commit."""
    create(warehouse, now=START, **contract)
    for day in range(10):
        append_at(warehouse, START + day * DAY)
    return START + 9 * DAY


@pytest.mark.parametrize("leap", [25 * DAY, YEAR, 200 * YEAR])
def test_appends_from_a_clock_ahead_drop_no_row(tmp_path, leap):
    now = ten_days(tmp_path, retention="30d")
    for hours in range(0, 24, 2):
        append_at(tmp_path, now + leap + hours * HOUR, now + hours * MINUTE + MINUTE)
    assert rows(tmp_path) == 22


def test_short_retention_is_as_safe(tmp_path):
    create(tmp_path, now=START, retention="2h", chunk="hour")
    append_at(tmp_path, START)
    for minutes in range(1, 100, 10):
        append_at(tmp_path, START + 5 * HOUR + minutes * MINUTE, START + minutes * MINUTE)
    assert rows(tmp_path) == 11


def test_leap_is_remembered_when_the_logs_have_moved_on(tmp_path):
    now = ten_days(tmp_path, retention="30d", max_snapshots=5)
    for minute in range(1, 50):
        append_at(tmp_path, now + YEAR + minute * MINUTE, now + minute * MINUTE)
    assert rows(tmp_path) == 59

    append_at(tmp_path, now + HOUR)
    assert java_can_commit(tmp_path, now + HOUR)
    assert rows_as_of(tmp_path, now + HOUR) == 60


@pytest.mark.parametrize("version", [2, 3])
def test_a_right_clock_takes_back_the_times_of_snapshots(tmp_path, version):
    now = ten_days(tmp_path, iceberg_version=version) + HOUR
    append_at(tmp_path, now + YEAR, now)
    before = read_metadata(folder_of(tmp_path))["snapshots"]
    reopen(tmp_path, now).alter(late_after="2h")
    before[-1]["timestamp-ms"] = now.timestamp() * 1000
    assert read_metadata(folder_of(tmp_path))["snapshots"] == before


def test_leap_by_another_engine_counts(tmp_path):
    now = ten_days(tmp_path, retention="30d")

    def leap(metadata):
        logged = {"timestamp-ms": metadata["last-updated-ms"], "metadata-file": "v1.metadata.json"}
        metadata["metadata-log"].append(logged)
        metadata["last-updated-ms"] = int((now + YEAR).timestamp() * 1000)

    commit_as_another_engine(tmp_path, leap)
    append_at(tmp_path, now + YEAR + MINUTE, now + MINUTE)
    assert rows(tmp_path) == 11


def test_pause_counts_once_it_has_stood_for_a_day(tmp_path):
    now = ten_days(tmp_path, retention="30d") + YEAR
    append_at(tmp_path, now)
    append_at(tmp_path, now + 23 * HOUR)
    assert rows(tmp_path) == 12
    append_at(tmp_path, now + 25 * HOUR)
    assert rows(tmp_path) == 3


def test_steady_commits_keep_retention_on_time(tmp_path):
    create(tmp_path, now=START, retention="1d", chunk="hour")
    for hour in range(30):
        append_at(tmp_path, START + hour * HOUR)
    assert rows(tmp_path) == 25
    assert "varve.clock-leaps" not in read_metadata(folder_of(tmp_path))["properties"]


def test_maintain_takes_a_given_clock_at_its_word(tmp_path):
    now = ten_days(tmp_path, retention="30d")
    assert reopen(tmp_path, now + 25 * DAY).maintain()["rows_dropped"] == 4


@pytest.mark.parametrize(("pause", "held", "due"), [(25 * DAY, 4, 3), (YEAR, 10, 10)])
def test_maintain_waits_for_a_day_after_the_system_clock_has_leapt(tmp_path, pause, held, due):
    start = datetime.now(UTC) - pause - 9 * DAY
    create(tmp_path, now=start, retention="30d")
    for day in range(10):
        append_at(tmp_path, start + day * DAY)

    assert "retention waits for a day" in Command(tmp_path).run("maintain").stderr
    report = reopen(tmp_path).maintain()
    assert (report["rows_dropped"], report["rows_held"]) == (0, held)

    # This moves the first run back a day, when less had expired.
    def a_day_passes(metadata):
        start, end = metadata["properties"]["varve.clock-leaps"].split(",")[-1].split(">")
        metadata["last-updated-ms"] = int(end) - 24 * 3_600_000
        metadata["properties"]["varve.clock-leaps"] = f"{start}>{metadata['last-updated-ms']}"

    commit_as_another_engine(tmp_path, a_day_passes)
    assert reopen(tmp_path).maintain()["rows_dropped"] == due


def test_leap_expires_no_snapshot_and_deletes_no_file(tmp_path):
    create(tmp_path, now=START, compact_min_files=100, min_snapshots=1, max_snapshots=15)
    for minute in range(20):
        append_at(tmp_path, START, START + minute * MINUTE)
    reopen(tmp_path, START).maintain()
    snapshots, files = snapshot_ids(tmp_path), set(folder_of(tmp_path).rglob("*.avro"))

    append_at(tmp_path, START + YEAR, START + HOUR)
    assert snapshot_ids(tmp_path)[:-1] == snapshots

    # These make an expiry due by count, and with it a look at the files that wait.
    for minute in range(20):
        append_at(tmp_path, START + YEAR, START + 2 * HOUR + minute * MINUTE)
    assert snapshots[0] not in snapshot_ids(tmp_path)
    assert files <= set(folder_of(tmp_path).rglob("*.avro"))


def test_leap_of_the_system_clock_takes_no_file_for_an_orphan(tmp_path):
    then = datetime.now(UTC).replace(hour=0, minute=1) - YEAR
    create(tmp_path, now=then - 2 * MINUTE, max_snapshots=1, min_snapshots=1)
    append_at(tmp_path, then - 2 * MINUTE)
    in_flight = data_files(tmp_path)[0].with_name("01900000-0000-7000-8000-000000000000.parquet")
    in_flight.write_bytes(b"rows")
    os.utime(in_flight, (then.timestamp(), then.timestamp()))

    table = reopen(tmp_path)
    for minute in range(45):
        table.append(readings([minute]))
    assert in_flight.exists()


@pytest.mark.parametrize("leap", [5 * MINUTE, 3 * HOUR, YEAR])
def test_right_clock_takes_the_table_back(tmp_path, leap):
    now = ten_days(tmp_path, snapshot_retention="30d")
    append_at(tmp_path, now + leap, now + MINUTE)
    assert not java_can_commit(tmp_path, now + 2 * MINUTE)

    append_at(tmp_path, now + 2 * MINUTE)
    assert java_can_commit(tmp_path, now + 2 * MINUTE)
    assert rows_as_of(tmp_path, now + 2 * MINUTE) == 12
    assert rows_as_of(tmp_path, now - HOUR) == 9
    assert reopen(tmp_path).history()[-1]["time"] == "2024-03-10T00:02:00Z"
    assert reopen(tmp_path).check()["ok"]


def test_later_write_wins_over_one_from_a_clock_ahead(tmp_path):
    create(tmp_path, now=START)
    reopen(tmp_path, START + YEAR).append(readings([0], value=1))
    reopen(tmp_path, START + HOUR).append(readings([0], value=2))
    assert reopen(tmp_path).scan()["value"].to_pylist() == [2]


def test_table_that_was_made_in_the_future_is_taken_back(tmp_path):
    create(tmp_path, now=datetime.now(UTC) + YEAR).append(readings([0]))
    reopen(tmp_path).append(readings([1]))
    assert java_can_commit(tmp_path, datetime.now(UTC))
    assert rows_as_of(tmp_path, None) == 2


def test_what_a_clock_ahead_left_is_cleared_in_time(tmp_path):
    now = ten_days(tmp_path, min_snapshots=1)
    append_at(tmp_path, now + YEAR, now + MINUTE)
    reopen(tmp_path, now + YEAR).maintain()
    append_at(tmp_path, now + 2 * MINUTE)
    for hours in (2, 4, 6):
        reopen(tmp_path, now + hours * HOUR).maintain()

    assert len(snapshot_ids(tmp_path)) == 1
    assert len(data_files(tmp_path)) == reopen(tmp_path).info()["files"]
    assert not list(folder_of(tmp_path).glob("metadata/expired/*"))


@pytest.mark.parametrize("behind", [datetime(1970, 1, 1, tzinfo=UTC), START + 3 * DAY + HOUR])
def test_clock_far_behind_leaves_history_as_it_is(tmp_path, behind):
    now = ten_days(tmp_path, retention="30d", snapshot_retention="30d")
    append_at(tmp_path, behind, now + MINUTE)
    assert [rows_as_of(tmp_path, START + day * DAY) for day in range(9)] == list(range(1, 10))

    append_at(tmp_path, now + 2 * MINUTE)
    assert java_can_commit(tmp_path, now + 2 * MINUTE)
    assert rows(tmp_path) == 12


def test_write_after_a_clock_ahead_keeps_the_first_copy_that_reads_gave(tmp_path):
    """Two writes without masks overlap, so their stamps and their commits differ in order."""
    create(tmp_path, now=START, dedup="first", mask_replaced=False)

    def overtaken():
        yield from readings([0], value=1).to_batches()
        reopen(tmp_path, START + YEAR + HOUR).append(readings([0], value=2))

    slow = pa.RecordBatchReader.from_batches(readings([0]).schema, overtaken())
    reopen(tmp_path, START + YEAR).append(slow)
    assert reopen(tmp_path).scan()["value"].to_pylist() == [1]
    reopen(tmp_path, START + YEAR).alter(mask_replaced=True)
    reopen(tmp_path, START + HOUR).append(readings([0], value=3))
    assert reopen(tmp_path).scan()["value"].to_pylist() == [1]
