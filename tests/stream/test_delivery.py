"""Each message exactly once, whatever happens to the runner, the table or the broker."""

import random
import signal
import time
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from stream.bound import LETTERS, TABLE, reading, readings, wait_until
from support import engines


def test_rows_keep_their_partition_and_offset(bound):
    bound.add(partitions=3)
    bound.produce(readings(0, 2), 0)
    bound.produce(readings(2, 5), 2)
    assert bound.listed()["lag"] == 5
    (report,) = bound.varve.json("--now", "2030-01-01", "bind", "run", "temps", "--once")
    assert (report["messages"], report["rows"]) == (5, 5)
    bound.once()
    origins = [(row["_partition"], row["_offset"], row["n"]) for row in bound.rows()]
    assert origins == [(0, 0, 0), (0, 1, 1), (2, 0, 2), (2, 1, 3), (2, 2, 4)]
    assert {row["_materialized_ts"].year for row in bound.rows()} == {2030}
    assert (bound.listed()["lag"], bound.listed()["state"]) == (0, "active")


def test_a_gap_is_reported_once(bound):
    bound.topic = bound.broker.new_topic()
    bound.produce(readings(0, 10))
    bound.broker.trim(bound.topic, 3)
    bound.add(policy="keep")
    assert "Gap" not in bound.once()
    bound.produce(readings(10, 20))
    bound.broker.trim(bound.topic, 15)
    assert bound.listed()["missed"] == 5
    assert "offsets 10 to 14 of partition 0" in bound.once()
    assert "Gap" not in bound.once()
    assert bound.listed("--offline")["gaps"] == [{"partition": 0, "first": 10, "count": 5}]
    assert bound.numbers() == [*range(3, 10), *range(15, 20)]


def test_partitions_may_be_added(bound):
    bound.add("--batch-age", "0s")
    with bound.running() as runner:
        bound.produce(readings(0, 2))
        wait_until(bound.numbers)
        bound.broker.add_partitions(bound.topic, 2)
        bound.produce(readings(2, 4), 1)
        wait_until(lambda: bound.numbers() == [0, 1, 2, 3])
        runner.stop()


def test_offsets_outlast_compaction_and_expiry(on_iggy):
    on_iggy.add("--prop", "min-snapshots=1", policy="keep")
    for start in range(0, 9, 3):
        on_iggy.produce(readings(start, start + 3))
        on_iggy.once()
    on_iggy.varve("--now", "2200-01-01", "maintain")
    assert on_iggy.varve.json("info", TABLE)["snapshots"] == 1
    on_iggy.produce(readings(9, 10))
    on_iggy.once()
    assert on_iggy.numbers() == list(range(10))


def test_a_rollback_takes_the_offsets_back(bound):
    bound.add()
    bound.produce(readings(0, 3))
    bound.once()
    bound.varve("tag", TABLE, "early")
    bound.produce([*readings(3, 6), b"bad"])
    bound.once()
    bound.varve("rollback", TABLE, "early")
    assert bound.listed()["lag"] == 4
    bound.once()
    assert bound.numbers() == list(range(6))
    assert [letter["_offset"] for letter in bound.letters()] == [6]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_commits_and_exits(bound, number):
    bound.add("--no-add-columns", "--batch-age", "1h")
    bound.produce([*readings(0, 5), reading(5, surprise=1)])
    with bound.running() as runner:
        wait_until(lambda: "surprise" in runner.said)
        assert bound.numbers() == []
        runner.stop(number)
    assert bound.numbers() == list(range(6))


def test_a_batch_closes_by_size(on_iggy):
    on_iggy.add("--batch-age", "1h", "--batch-size", "1KiB")
    on_iggy.produce(readings(0, 10000))
    (report,) = on_iggy.varve.json("bind", "run", "--once")
    assert report["commits"] >= 3
    assert on_iggy.numbers() == list(range(10000))


def test_an_outage_deletes_nothing_and_is_waited_out(bound):
    bound.add("--batch-age", "0s", policy="mirror-log")
    bound.produce(readings(0, 5))
    with bound.running() as runner:
        wait_until(lambda: len(bound.numbers()) == 5)
        with bound.broker.outage():
            wait_until(lambda: "trying again" in runner.said)
            assert "temps" in bound.once(status=1)
            listed = bound.listed()
            assert (listed["state"], listed["lag"]) == ("unreachable", None)
            assert bound.numbers() == list(range(5))
        bound.produce(readings(5, 10))
        wait_until(lambda: len(bound.numbers()) >= 10)
        runner.stop()
    assert bound.numbers() == list(range(10))


def test_messages_in_hand_outlive_their_topic(bound):
    bound.add("--no-add-columns", "--batch-age", "1h", policy="keep")
    bound.produce([reading(0, surprise=1)])
    with bound.running() as runner:
        wait_until(lambda: "surprise" in runner.said)
        bound.broker.delete(bound.topic)
        wait_until(lambda: bound.numbers() == [0])
        runner.stop()


def test_a_wrong_new_source_deletes_nothing(bound):
    bound.add(policy="mirror-log")
    bound.produce(readings(0, 3))
    bound.once()
    other = bound.broker.new_topic()
    bound.broker.produce(other, readings(10, 20))
    for topic in ("misspelt", other):
        bound.varve("bind", "set", "temps", "--source", bound.broker.url(topic))
        assert "new source" in bound.once(status=1)
    bound.varve("bind", "set", "temps", "--source", bound.broker.url(bound.topic))
    bound.once()
    assert bound.numbers() == [0, 1, 2]


def test_one_binding_that_fails_does_not_stop_the_others(on_iggy):
    source = on_iggy.broker.url("absent")
    on_iggy.varve("bind", "add", "first", "--source", source, "--table", "plant.other")
    on_iggy.add()
    on_iggy.produce(readings(0, 3))
    assert "binding first" in on_iggy.once(status=1)
    assert on_iggy.numbers() == [0, 1, 2]


def test_a_runner_follows_added_and_dropped_bindings(on_iggy):
    source = on_iggy.broker.url("absent")
    on_iggy.varve("bind", "add", "first", "--source", source, "--table", "plant.other")
    with on_iggy.running() as runner:
        wait_until(lambda: "Waiting" in runner.said)
        on_iggy.add("--batch-age", "0s")
        on_iggy.produce(readings(0, 3))
        wait_until(on_iggy.numbers)
        on_iggy.varve("bind", "drop", "temps")
        on_iggy.produce(readings(3, 6))
        on_iggy.varve("bind", "drop", "first")
        assert runner.process.wait(60) == 0
    assert on_iggy.numbers() == [0, 1, 2]


def numbered(start, stop):
    """One in a thousand is unreadable."""
    row = b'{"device":"d%d","ts":%d,"n":%d}'
    return [
        row % (n % 50, 1_770_000_000_000 + n, n) if n % 1000 else b"bad %d" % n
        for n in range(start, stop)
    ]


def check_each_once(bound, count):
    folder = bound.varve.warehouse / "plant" / "temp"
    expected = pa.array([n for n in range(count) if n % 1000])
    for rows in (
        bound.lake().table(TABLE).scan(),
        engines.pyiceberg_open(folder).scan(selected_fields=("n",)).to_arrow(),
        engines.duckdb_select(folder, "n"),
    ):
        assert rows["n"].combine_chunks().cast(pa.int64()).sort().equals(expected)
    origins = engines.duckdb_select(folder, "count(DISTINCT (_partition, _offset)) AS n")
    assert origins["n"][0].as_py() == len(expected)
    letters = bound.lake().table(LETTERS).scan()["payload"]
    assert sorted(letters.to_pylist()) == sorted(b"bad %d" % n for n in range(0, count, 1000))
    assert bound.varve.json("check", TABLE)["ok"]


def test_two_runners(bound):
    bound.add("--batch-age", "0s", partitions=2, schema=["--time-column", "ts"])
    with ExitStack() as stack:
        runners = [stack.enter_context(bound.running()) for _ in range(2)]
        for step in range(20):
            bound.produce(numbered(step * 1000, step * 1000 + 1000), step % 2)
            time.sleep(0.05)
        wait_until(lambda: bound.listed()["lag"] == 0)
        for runner in runners:
            runner.stop()
    check_each_once(bound, 20000)


@pytest.mark.parametrize("kills", [10, pytest.param(50, marks=pytest.mark.slow)])
def test_kills_lose_and_double_nothing(bound, kills):
    """Each runner is killed while it has work, soon before or after its first commit."""
    chance = random.Random(9)
    bound.add("--batch-age", "0s", "--batch-size", "64KiB", partitions=4, policy="keep")
    metadata = [bound.varve.warehouse / "plant" / name for name in ("temp", "temp_dead_letters")]

    def file_count():
        return sum(1 for folder in metadata for _ in folder.glob("*/*"))

    left_behind = 0
    for step in range(kills):
        bound.produce(numbered(step * 20000, step * 20000 + 20000), step % 4)
        before = file_count()
        with bound.running():
            deadline = time.monotonic() + 30
            while file_count() == before and time.monotonic() < deadline:
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.12))
        read = sum(p["next_offset"] for p in bound.listed("--offline")["partitions"])
        left_behind += read < step * 20000 + 20000
    assert left_behind, "no kill caught a runner at work"
    bound.once()
    check_each_once(bound, kills * 20000)
    newest = pc.max(bound.lake().table(TABLE).scan()["_offset"]).as_py()
    assert newest == len(range(0, kills, 4)) * 20000 - 1
