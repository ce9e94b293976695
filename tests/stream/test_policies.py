"""Each cell of the table of policies."""

import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from stream.bound import LETTERS, START, TABLE, reading, readings, wait_until

UNKNOWN = {"kind": "tiered", "tiers": [{"after_micros": 5, "to": "cold"}], "rows": 1}
KEEPERS = [None, "ttl=7d", "max-rows=100", json.dumps(UNKNOWN)]
DROPPERS = ["mirror-log", "keep-until-source-deleted"]


def filled(bound, policy, count=10, **options):
    bound.add(policy=policy, **options)
    bound.produce(readings(0, count))
    bound.once()
    assert bound.numbers() == list(range(count))


@pytest.mark.parametrize(
    ("policy", "stored", "words"),
    [
        (None, {"kind": "keep"}, ["no row is deleted", "is kept"]),
        ("mirror-log", {"kind": "mirror_log"}, ["once the topic drops", "is dropped"]),
        ("keep", {"kind": "keep"}, ["no row is deleted", "is kept"]),
        ("keep-until-source-deleted", {"kind": "keep_until_source_deleted"}, ["is dropped"]),
        ("ttl=7d", {"kind": "time_to_live", "ttl_micros": 604800 * 10**6}, ["7d after", "is kept"]),
        ("max-rows=12", {"kind": "max_rows", "rows": 12}, ["newest 12 rows", "is kept"]),
    ],
)
def test_add_says_what_will_be_deleted(on_iggy, policy, stored, words):
    said = on_iggy.add(policy=policy)
    assert all(word in said for word in words)
    assert on_iggy.listed()["retention"] == stored
    assert on_iggy.listed()["policy"] == (policy or "keep")


def test_mirror_log_follows_each_partition(bound):
    filled(bound, "mirror-log", partitions=2)
    bound.produce(readings(100, 110), 1)
    bound.once()
    bound.broker.trim(bound.topic, 4)
    bound.broker.trim(bound.topic, 7, 1)
    bound.once()
    assert bound.numbers() == [*range(4, 10), *range(107, 110)]
    bound.broker.trim(bound.topic, 10)
    bound.once()
    assert bound.numbers() == [107, 108, 109]
    assert bound.listed()["missed"] == 0


def test_mirror_log_drops_whole_files_and_idles_without_commits(on_iggy):
    filled(on_iggy, "mirror-log")
    on_iggy.produce(readings(10, 20))
    on_iggy.once()
    on_iggy.broker.trim(on_iggy.topic, 10)
    on_iggy.once()
    assert on_iggy.varve.json("history", TABLE)[-1]["operation"] == "delete"
    before = on_iggy.varve.json("info", TABLE)["metadata_location"]
    on_iggy.once()
    assert on_iggy.varve.json("info", TABLE)["metadata_location"] == before


@pytest.mark.parametrize("policy", [*KEEPERS, "keep-until-source-deleted"])
def test_rows_outlive_their_messages(bound, policy):
    filled(bound, policy)
    bound.broker.trim(bound.topic, 10)
    bound.once()
    assert bound.numbers() == list(range(10))


@pytest.mark.parametrize("policy", ["keep", "keep-until-source-deleted", json.dumps(UNKNOWN)])
def test_rows_never_age(on_iggy, policy):
    filled(on_iggy, policy)
    on_iggy.once(now="2200-01-01")
    assert on_iggy.numbers() == list(range(10))


def test_time_to_live_counts_from_materialization(bound):
    bound.add(policy="ttl=7d")
    bound.produce(readings(0, 5))
    bound.once(now="2030-01-01")
    bound.produce(readings(5, 8))
    bound.once(now="2030-01-05")
    bound.once(now="2030-01-07T23:59:59")
    assert bound.numbers() == list(range(8))
    bound.once(now="2030-01-08T00:00:01")
    assert bound.numbers() == [5, 6, 7]
    bound.broker.delete(bound.topic)
    bound.once(now="2030-01-13")
    assert bound.exists()
    assert bound.numbers() == []


def test_time_to_live_does_not_act_on_a_leap_of_the_clock(on_iggy):
    """To the table, the system's clock is a year ahead."""
    now = datetime.now(UTC)
    on_iggy.add(policy="ttl=30d", schema=[])
    on_iggy.produce(readings(0, 5))
    on_iggy.once(now=(now - timedelta(days=365)).isoformat())
    on_iggy.once()
    on_iggy.produce(readings(5, 6))
    on_iggy.once()
    assert on_iggy.numbers() == list(range(6))
    on_iggy.once(now=(now + timedelta(days=2)).isoformat())
    assert on_iggy.numbers() == [5]


def test_max_rows_keeps_the_newest_of_all_partitions(bound):
    bound.add(policy="max-rows=7", partitions=2)
    bound.produce([reading(n) for n in range(0, 20, 2)], 0)
    bound.produce([reading(n) for n in range(1, 20, 2)], 1)
    bound.once()
    assert bound.numbers() == list(range(13, 20))
    bound.produce(readings(20, 23))
    bound.once()
    assert bound.numbers() == list(range(16, 23))


def test_max_rows_is_exact_among_rows_that_tie(on_iggy):
    on_iggy.add(policy="max-rows=4", schema=["--schema", "n:long"])
    on_iggy.produce([b'[{"n":1},{"n":2},{"n":3}]', b'[{"n":4},{"n":5},{"n":6}]'])
    on_iggy.once()
    assert [row["_offset"] for row in on_iggy.rows()] == [0, 1, 1, 1]


def test_max_rows_counts_what_dedup_leaves(on_iggy):
    on_iggy.add("--series-key", "device", policy="max-rows=3")
    for _ in range(2):
        on_iggy.produce(readings(0, 3))
        on_iggy.once()
    assert [row["_offset"] for row in on_iggy.rows()] == [3, 4, 5]


@pytest.mark.parametrize("policy", DROPPERS)
def test_a_deleted_topic_drops_the_table(bound, policy):
    filled(bound, policy)
    bound.produce([b"bad"])
    bound.once()
    bound.broker.delete(bound.topic)
    assert "is dropped" in bound.once()
    bound.once()
    assert not bound.exists()
    assert not bound.exists(LETTERS)
    assert bound.listed()["state"] == "source-deleted"

    bound.broker.create(bound.topic, 1)
    bound.produce(readings(50, 52))
    bound.once()
    assert bound.numbers() == [50, 51]


@pytest.mark.parametrize("policy", KEEPERS)
def test_a_deleted_topic_keeps_the_table(bound, policy):
    filled(bound, policy)
    bound.broker.delete(bound.topic)
    assert "is kept" in bound.once()
    assert bound.numbers() == list(range(10))
    assert bound.listed()["state"] == "source-deleted"

    bound.broker.create(bound.topic, 1)
    bound.produce(readings(50, 62))
    bound.once()
    assert [(r["_generation"], r["_offset"]) for r in bound.rows()][9:11] == [(0, 9), (1, 0)]
    assert bound.numbers() == [*range(10), *range(50, 62)]


@pytest.mark.parametrize("policy", [*DROPPERS, *KEEPERS])
@pytest.mark.parametrize("count", [3, 15])
def test_a_new_topic_under_the_old_name(bound, policy, count):
    filled(bound, policy)
    bound.broker.recreate(bound.topic)
    bound.produce(readings(50, 50 + count))
    if not bound.broker.has_topic_ids:
        assert "went back" in bound.once(status=1)
        assert bound.numbers() == list(range(10))
        return
    bound.once()
    kept = [] if policy in DROPPERS else range(10)
    assert bound.numbers() == [*kept, *range(50, 50 + count)]


def test_a_dropped_table_comes_back_as_the_user_made_it(on_iggy):
    schema = "device:string,ts:timestamptz,n:decimal(9,2)"
    contract = ["--time-column", "ts", "--series-key", "device", "--dedup", "first"]
    on_iggy.varve("create", TABLE, "--schema", schema, *contract, "--chunk", "month")
    filled(on_iggy, "mirror-log", schema=[])
    before = on_iggy.varve.json("info", TABLE)
    on_iggy.broker.recreate(on_iggy.topic)
    on_iggy.produce(readings(0, 1))
    on_iggy.once()
    after = on_iggy.varve.json("info", TABLE)
    assert after["uuid"] != before["uuid"]
    assert (after["schema"], after["contract"]) == (before["schema"], before["contract"])


def test_a_topic_that_never_was_is_not_deleted(bound):
    bound.topic = "absent"
    assert "does not exist yet" in bound.add(policy="mirror-log")
    assert "no such topic" in bound.once(status=1)
    assert bound.exists()
    assert bound.listed()["state"] == "waiting"


def test_an_unknown_policy_survives_changes(on_iggy):
    filled(on_iggy, json.dumps(UNKNOWN))
    on_iggy.varve("bind", "set", "temps", "--batch-age", "1s")
    on_iggy.varve("bind", "add", "other", "--source", on_iggy.broker.url("x"), "--table", "a.b")
    assert on_iggy.listed()["policy"] == "unknown"
    assert json.dumps(on_iggy.listed()["retention"]) == json.dumps(UNKNOWN)
    assert "unknown" in on_iggy.varve("bind", "ls")


@pytest.mark.parametrize("policy", ["mirror-log", "ttl=1d", "max-rows=1"])
def test_other_writers_rows_stay(on_iggy, policy):
    on_iggy.add(policy=policy)
    old = START - timedelta(days=9)
    on_iggy.lake().table(TABLE).append(pa.table({"ts": [old] * 2, "n": [-2, -1]}))
    on_iggy.produce(readings(0, 4))
    on_iggy.once()
    on_iggy.broker.trim(on_iggy.topic, 3)
    on_iggy.once(now="2200-01-01")
    assert on_iggy.numbers() == [-2, -1, *([] if policy == "ttl=1d" else [3])]
    on_iggy.broker.delete(on_iggy.topic)
    on_iggy.once()
    assert on_iggy.numbers() == [-2, -1, *([3] if policy == "max-rows=1" else [])]


def test_a_runner_takes_up_a_new_policy(bound):
    bound.add("--batch-age", "0s", policy="mirror-log")
    with bound.running() as runner:
        bound.produce(readings(0, 10))
        wait_until(lambda: len(bound.numbers()) == 10)
        bound.varve("bind", "set", "temps", "--policy", "keep")
        bound.broker.trim(bound.topic, 10)
        bound.produce(readings(10, 11))
        wait_until(lambda: 10 in bound.numbers())
        assert bound.numbers() == list(range(11))
        bound.varve("bind", "set", "temps", "--policy", "max-rows=2")
        wait_until(lambda: bound.numbers() == [9, 10])
        runner.stop()
