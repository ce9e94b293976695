"""The buffered writer, as a user meets it."""

import gc
import random
import re
import threading
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve

START = datetime(2026, 1, 1, tzinfo=UTC)


def reading(number, device="a", **more):
    return {"device": device, "ts": START + timedelta(seconds=number), "value": number, **more}


def values(table, column="value"):
    return sorted(table.scan()[column].to_pylist())


@pytest.fixture(params=["memory", "journal"])
def options(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return {"every": "1h", "journal": tmp_path / "journal" if request.param == "journal" else None}


@pytest.fixture
def log(lake):
    """It keeps every copy of a row, so that one written twice shows."""
    schema = "device:string,ts:timestamptz,value:double"
    return lake.create_table("plant.log", schema, time_column="ts", dedup="none")


def test_rows_become_visible_together_at_a_flush(table, options):
    with table.writer(**options) as writer:
        for number in range(100):
            writer.write(reading(number))
        assert values(table) == []
        writer.flush()
        assert values(table) == list(range(100))
        assert len(table.history()) == 1
        writer.write(reading(100))
    assert values(table) == list(range(101))
    with pytest.raises(varve.InvalidError, match="closed"):
        writer.write(reading(101))


@pytest.mark.parametrize("most", [None, 100])
def test_a_writer_keeps_a_short_history_in_which_a_delete_can_be_undone(lake, table, most):
    if most:
        table.alter(max_snapshots=most)
    table.append([reading(0)])
    before = table.history()[-1]["snapshot_id"]
    table.delete(series={"device": "a"})
    with table.writer(every="1h") as writer:
        for number in range(1, 131):
            writer.write(reading(number))
            writer.flush()
    lake.finish_maintenance()
    assert len(table.history()) >= 100 if most else len(table.history()) < 65
    if not most:
        table.rollback(before)
        assert values(table) == [0]


def test_rows_are_committed_by_age_with_no_further_call(table, options):
    with table.writer(**options | {"every": timedelta(milliseconds=10)}) as writer:
        for number in range(2):
            writer.write(reading(number))
            for _ in range(3000):
                if len(values(table)) > number:
                    break
                threading.Event().wait(0.01)
            assert values(table) == list(range(number + 1))


def test_a_forgotten_writer_still_commits(table, options):
    table.writer(**options).write(reading(1))
    gc.collect()
    assert values(table) == [1]


MAKERS = {
    "boolean": lambda r: r.random() < 0.5,
    "int": lambda r: r.randrange(-(2**31), 2**31),
    "long": lambda r: r.randrange(-(2**63), 2**63),
    "float": lambda r: r.randrange(-1000, 1000) / 8,
    "double": lambda r: r.choice([r.random(), r.randrange(99), float("inf")]),
    "decimal(20,2)": lambda r: r.choice([Decimal(r.randrange(10**18)) / 100, 7]),
    "date": lambda r: date(1960, 1, 1) + timedelta(r.randrange(40000)),
    "time": lambda r: time(r.randrange(24), 5, 6, 7),
    "timestamp": lambda r: datetime(1950, 1, 1) + timedelta(microseconds=r.randrange(2**52)),
    "timestamptz": lambda r: datetime(1969, 5, 6, 7, 8, 9, 10, timezone(timedelta(hours=-3))),
    "string": lambda r: r.choice(["", "é" * r.randrange(200), "a\0b", "plain"]),
    "binary": lambda r: r.randbytes(r.randrange(70)),
    "fixed[8]": lambda r: r.randbytes(8),
    "uuid": lambda r: str(uuid.UUID(int=r.getrandbits(128))),
    "list<string>": lambda r: [r.choice(["x", None]) for _ in range(r.randrange(3))],
    "struct<a:long,b:list<double>>": lambda r: {"a": r.randrange(9), "b": [0.5] * r.randrange(3)},
}


@pytest.mark.parametrize("seed", range(3))
def test_rows_of_any_type_are_stored_as_an_append_stores_them(lake, options, seed):
    chance = random.Random(seed)
    schema = "n:long," + ",".join(f"c{i}:{kind}" for i, kind in enumerate(MAKERS))
    written, appended = (lake.create_table(name, schema, time_column="none") for name in "ab")
    rows = []
    for number in range(400):
        cells = [(f"c{i}", make(chance)) for i, make in enumerate(MAKERS.values())]
        if number % 40:  # Most rows take the path for plain values.
            cells = [
                cell for cell in cells if isinstance(cell[1], int | float | str | bytes | datetime)
            ]
        cells = chance.sample(cells, chance.randrange(len(cells) + 1))
        rows.append({"n": number} | {k: None if chance.random() < 0.2 else v for k, v in cells})
    with written.writer(**options, buffer_bytes=40_000) as writer:
        for row in rows:
            writer.write(row)
    appended.append(rows)
    assert written.scan().sort_by("n").to_pylist() == appended.scan().sort_by("n").to_pylist()


def test_a_column_that_is_left_out_gets_its_default_and_a_null_stays_null(table, options):
    table.upgrade()
    table.add_column("unit", "string", default="bar")
    with table.writer(**options) as writer:
        for number, more in enumerate([{}, {"unit": None}, {}, {"unit": "K"}, {}]):
            writer.write(reading(number, **more))
    assert table.scan()["unit"].to_pylist() == ["bar", None, "bar", "K", "bar"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (reading(1, colour="red"), 'no column "colour"'),
        (reading(1) | {"value": "high"}, '"value".*"high"'),
        (reading(1) | {"value": 2**53 + 1}, '"value".*9007199254740993'),
        (reading(1) | {"value": 2**70}, '"value"'),
        (reading(1) | {"ts": None}, '"ts".*required'),
        (reading(1) | {"ts": 5}, '"ts"'),
        (reading(1) | {"ts": pd.Timestamp(1, tz="UTC")}, '"ts"'),
        (reading(1) | {"device": b"\xff"}, '"device"'),
        ({"device": "a", "value": 1}, '"ts" is missing'),
        ({"ts": START, "value": 1}, '"device" of the table\'s key'),
        ({"ts": START, "value": Decimal(1)}, '"device" of the table\'s key'),
        ({}, "missing"),
    ],
)
def test_a_bad_row_is_refused_at_once_and_alone(table, row, message):
    with table.writer() as writer:
        writer.write(reading(0))
        with pytest.raises(varve.InvalidError, match=message):
            writer.write(row)
        writer.write(reading(2))
    assert values(table) == [0, 2]


def test_a_bad_batch_is_refused_whole(table, options):
    good = pa.RecordBatch.from_pylist([reading(1)])
    bad = pa.RecordBatch.from_pylist([reading(2) | {"ts": None}], good.schema)
    with table.writer(**options) as writer:
        with pytest.raises(varve.InvalidError, match="row 2"):
            writer.append(pa.Table.from_batches([good, bad]))
        writer.append([reading(3)])
    assert values(table) == [3]


def test_the_row_taken_later_wins_whatever_ingest_time_it_brings(table, options):
    late = START + timedelta(days=9000)
    with table.writer(**options) as writer:
        writer.append([reading(0) | {"value": 1, "_ingest_ts": late}])
        writer.write(reading(0) | {"value": 2, "_ingest_ts": late})
        writer.append([reading(0) | {"value": 3, "_ingest_ts": START}])
    assert values(table) == [3]


def test_batch_ids_share_a_commit_and_are_all_remembered(log, options):
    log.append([reading(0)], batch_id="batch 0")
    with log.writer(**options) as writer:
        for first, end in [(0, 5), (3, 700), (650, 720)]:
            for number in [*range(first, end), first]:
                writer.append([reading(number)], batch_id=f"batch {number}")
            writer.flush()
    assert values(log) == list(range(720))
    assert all(log.append([reading(-1)], batch_id=f"batch {n}").duplicate for n in range(0, 720, 9))
    assert not log.append([reading(720)], batch_id="batch 720").duplicate


def test_shared_batch_ids_outlast_expiry_and_go_back_with_a_rollback(lake, log):
    def send(*numbers):
        with log.writer(maintain=False) as writer:
            for number in numbers:
                writer.append([reading(number)], batch_id=str(number))

    send(1, 2, 3)
    snapshot = log.history()[0]["snapshot_id"]
    send(4, 5, 6)
    log.rollback(snapshot)
    send(7, 8, 2)
    send(9)
    log.alter(snapshot_retention="0s", min_snapshots=1)
    log.maintain()
    assert len(log.history()) == 1
    send(*range(1, 11))
    assert values(log) == list(range(1, 11))


def test_threads_share_a_writer_with_a_small_buffer(log, options):
    def work(first):
        for number in range(first, first + 1000, 10):
            writer.append([reading(n) for n in range(number, number + 5)])
            for n in range(number + 5, number + 10):
                writer.write(reading(n))

    with log.writer(**options, buffer_bytes=30_000) as writer:
        threads = [threading.Thread(target=work, args=[1000 * i]) for i in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert values(log) == list(range(3000))


def test_waiting_rows_follow_changes_to_the_columns(lake, table, options):
    table.upgrade()
    table.add_column("count", "int")
    table.add_column("junk", "string")
    other = varve.Lake(lake.location).table(table.name)
    with table.writer(**options) as writer:
        writer.write(reading(0, count=1, junk="x"))
        writer.sync() if options["journal"] else None
        other.rename_column("value", "level")
        other.widen_column("count", "long")
        other.drop_column("junk")
        other.add_column("unit", "string", default="bar")
        writer.write({"device": "a", "count": 2**40, "ts": START + timedelta(1), "level": 1})
    rows = table.scan(columns=["level", "count", "unit"]).to_pylist()
    assert [tuple(row.values()) for row in rows] == [(0, 1, "bar"), (1, 2**40, "bar")]


def test_rows_that_the_table_will_never_take_are_saved_and_the_rest_go_on(lake, log, options):
    with log.writer(**options) as writer:
        for number in range(20):
            writer.append([reading(number) | {"value": number + (number in (3, 11)) / 2}])
        lake.drop_table(log.name)
        whole = lake.create_table(log.name, "device:string,ts:timestamptz,value:int")
        with pytest.raises(varve.InvalidError, match=r"3\.5") as caught:
            writer.flush()
        writer.write(reading(20))
    assert values(whole) == [n for n in range(21) if n not in (3, 11)]
    named = re.search(r"saved in (\S+)/[^/]+\.parquet", str(caught.value))[1]
    assert named == str(
        options["journal"] or lake.location.removeprefix("file://").rpartition("/")[0]
    )
    saved = [pq.read_table(path) for path in Path(named).glob("*.parquet")]
    assert sorted(pa.concat_tables(saved)["value"].to_pylist()) == [3.5, 11.5]


def test_rows_that_cannot_be_committed_at_the_end_are_saved(lake, table, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    writer = table.writer(every="1h")
    writer.write(reading(1))
    lake.drop_table(table.name)
    with pytest.raises(varve.NotFoundError, match=r"1 row was not written .* saved in"):
        writer.close()
    [path] = tmp_path.glob("*.parquet")
    again = lake.create_table(table.name, "device:string,ts:timestamptz,value:double")
    lake.import_files(table.name, path)
    assert values(again) == [1]


def test_a_table_may_adapt_to_a_row_under_the_rows_that_wait(lake, options):
    schema = "device:string,ts:timestamptz,value:long"
    table = lake.create_table("a.t", schema, time_column="ts", series_key="device")
    table.append([reading(0)])
    outgrown = reading(2, site="north") | {"value": 2.5}
    with table.writer(**options) as writer:
        writer.write(reading(1))
        assert varve.Lake(lake.location).table("a.t").adapt([outgrown], tags="site")
        writer.write(outgrown)
        writer.append([reading(3)])
    assert values(table) == [0, 1, 2.5, 3]


def test_only_the_rows_that_a_widening_leaves_no_room_for_are_set_aside(
    lake, options, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    table = lake.create_table("a.t", "device:string,ts:timestamptz,value:long", time_column="ts")
    huge = {n: 2**53 + 1 + 2 * n for n in (0, 41, 42, 99)}
    with table.writer(**options) as writer:
        writer.append([reading(n) | {"value": huge.get(n, n)} for n in range(100)], batch_id="b")
        assert varve.Lake(lake.location).table("a.t").adapt({"value": [0.5]})
        with pytest.raises(varve.InvalidError, match="4 rows were not written") as caught:
            writer.flush()
    assert values(table) == [n for n in range(100) if n not in huge]
    lake.import_files("a.rest", re.search(r"saved in (\S+\.parquet)", str(caught.value))[1])
    assert values(lake.table("a.rest")) == list(huge.values())


def test_waiting_rows_follow_a_renamed_table_and_later_ones_its_successor(lake, log, options):
    other = varve.Lake(lake.location)
    with log.writer(**options) as writer:
        writer.write(reading(0))
        other.rename_table(log.name, "plant.between")
        other.rename_table("plant.between", "plant.old")
        other.table("plant.old").rename_column("device", "name")
        other.table("plant.old").add_column("n", "long")
        assert other.table("plant.old").adapt({"n": [0.5]})
        writer.flush()
        writer.write(reading(1))
        other.create_table(log.name, "device:string,ts:timestamptz,value:double,n:long")
        writer.write(reading(2, n=1))
    assert values(lake.table("plant.old")) == [0, 1]
    assert lake.table("plant.old").scan()["name"].to_pylist() == ["a", "a"]
    assert values(lake.table(log.name)) == [2]


def test_a_writer_cannot_be_part_of_a_transaction(table):
    with table.transaction(), pytest.raises(varve.UnsupportedError, match="transaction"):
        table.writer()
