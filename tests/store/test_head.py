"""What a new process asks of S3, with the head present, absent, stale and damaged."""

import base64
import json
import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from support.proxy import s3_error
from support.seaweed import KEY_ID, SECRET
from varve import Error, Lake

START = datetime(2024, 5, 1, 22, tzinfo=UTC)
SCHEMA = pa.schema({"k": pa.string(), "ts": pa.timestamp("us", "UTC"), "v": pa.int64()})
KEYS = [f"pump-{n:02}" for n in range(40)]
LATEST_SQL = [
    "SELECT k, v FROM latest('p.t') ORDER BY k",
    "SELECT k, v FROM p.t QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts DESC) = 1"
    " ORDER BY k",
]


def batch(turn, keys=KEYS):
    """An hour of readings a minute apart, whose values count the minutes."""
    minutes = range(60 * turn, 60 * turn + 60)
    rows = [{"k": k, "ts": START + timedelta(minutes=n), "v": n} for k in keys for n in minutes]
    return pa.Table.from_pylist(rows, SCHEMA)


@pytest.fixture
def options(proxy):
    return {
        "aws_endpoint": proxy.endpoint,
        "aws_access_key_id": KEY_ID,
        "aws_secret_access_key": SECRET,
    }


@pytest.fixture
def lake(options, folder):
    return Lake(f"s3://{folder}", storage_options=options)


@pytest.fixture
def head(folder):
    return f"{folder}/p/t/metadata/varve-head"


def fill(lake, turns, keys=KEYS, maintain=None, **properties):
    table = lake.create_table(
        "p.t", SCHEMA, time_column="ts", series_key=["k"], properties=properties
    )
    for turn in range(turns):
        table.append(batch(turn, keys), maintain=maintain)
    return table


def measured(varve, *arguments):
    done = varve.run(*arguments, "--format", "csv", "--stats")
    return [line.split(",") for line in done.stdout.splitlines()[1:]], json.loads(done.stderr)


def latest_trips(varve, turns, keys=KEYS):
    rows, stats = measured(varve, "latest", "p.t")
    assert [(row[0], int(row[2])) for row in rows] == [(k, 60 * turns - 1) for k in keys]
    return stats["round_trips"]


def one_series_trips(varve, turns):
    rows, stats = measured(varve, "sql", "SELECT v FROM p.t WHERE k = 'pump-07' ORDER BY ts")
    assert [int(v) for (v,) in rows] == list(range(60 * turns))
    return stats["round_trips"]


@pytest.mark.parametrize(
    ("head_format", "maintain"), [("binary", True), ("binary", False), ("json", True)]
)
def test_latest_takes_one_round_trip_and_a_series_two(varve, proxy, lake, head_format, maintain):
    table = fill(lake, 11, maintain=maintain, head_format=head_format)

    for _ in ("as streamed", "after maintenance"):
        proxy.log.clear()
        assert latest_trips(varve, 11) == 1
        assert len(proxy.log) == 3  # The listing, the hint and the head.
        for query in LATEST_SQL:
            rows, stats = measured(varve, "sql", query)
            assert rows == [[k, "659"] for k in KEYS]
            assert (stats["route"], stats["round_trips"]) == ("last-values", 1)
        rows, stats = measured(varve, "sql", "SELECT v FROM latest('p.t') WHERE k = 'pump-07'")
        assert (rows, stats["round_trips"]) == ([["659"]], 1)
        assert one_series_trips(varve, 11) == 2
        table.maintain()


def test_writers_that_take_turns_keep_the_head_whole(varve, lake):
    table = fill(lake, 2)
    for turn in (2, 4):
        varve(
            "sql",
            f"""INSERT INTO p.t (k, ts, v)
                SELECT printf('pump-%02d', k), TIMESTAMPTZ '{START}' + to_minutes(n), n
                FROM range(40) a(k), range({60 * turn}, {60 * turn + 60}) b(n)""",
        )
        assert (latest_trips(varve, turn + 1), one_series_trips(varve, turn + 1)) == (1, 2)
        table.append(batch(turn + 1))
        assert (latest_trips(varve, turn + 2), one_series_trips(varve, turn + 2)) == (1, 2)


def test_head_format(varve, seaweed, lake, folder, head):
    table = fill(lake, 2)
    assert seaweed.read(head).startswith(b"VarveHd1")

    table.alter(head_format="json")
    document = json.loads(seaweed.read(head))
    version = f"{folder}/p/t/metadata/v{document['version']}.metadata.json"
    assert base64.b64decode(document["metadata"]) == seaweed.read(version)
    footers = json.loads(seaweed.read(f"{head}-footers"))["parts"]
    assert {"/data/" in part["location"] for part in document["parts"]} == {False}
    assert {"/data/" in part["location"] for part in footers} == {True}
    for part in document["parts"] + footers:
        whole = seaweed.read(part["location"].removeprefix("s3://"))
        assert len(whole) == part["file-size"]
        assert whole.endswith(base64.b64decode(part["bytes"]))
    assert latest_trips(varve, 2) == 1

    table.alter(head_format="none")
    table.append(batch(2))
    assert not [key for key in seaweed.keys(folder) if key.startswith(head)]
    assert latest_trips(varve, 3) > 3


@pytest.mark.parametrize("room", [0, 500, 4000])
def test_head_inline_bytes(varve, seaweed, lake, head, room):
    fill(lake, 6, head_format="json", head_inline_bytes=room)
    document = json.loads(seaweed.read(head))
    footers = [part["bytes"] for part in json.loads(seaweed.read(f"{head}-footers"))["parts"]]

    assert sum(len(base64.b64decode(text)) for text in [document["last-values"], *footers]) <= room
    assert (latest_trips(varve, 6) == 1) == (room == 4000)


def test_footers_in_the_head_spare_large_files_a_round_trip(varve, seaweed, lake, options, head):
    rng = random.Random(1)
    table = fill(lake, 0)
    keys = [k for k in KEYS for _ in range(5000)]
    total = 0
    for day in range(3):
        times = [(day * 86_400 + n) * 10**6 for _ in KEYS for n in range(5000)]
        values = [rng.getrandbits(48) for _ in keys]
        table.append(pa.table([keys, times, values], schema=SCHEMA))
        total += sum(values[7 * 5000 : 8 * 5000])
    query = ("sql", "SELECT sum(v) FROM p.t WHERE k = 'pump-07'")

    rows, stats = measured(varve, *query)
    assert (rows, stats["round_trips"]) == ([[str(total)]], 2)
    assert stats["bytes_read"] < table.info()["bytes"] / 3
    assert measured(varve, "latest", "p.t")[1]["round_trips"] == 1

    seaweed.write(f"{head}-footers", b"damaged")
    rows, stats = measured(varve, *query)
    assert (rows, stats["round_trips"]) == ([[str(total)]], 3)
    assert "varve-head-footers" in varve.run("check", "p.t", status=1).stderr

    # A writer that has not fetched the footers must not leave them out.
    writer = Lake(lake.location, storage_options=options)
    writer.prefetch("p.t", footers=False)
    writer.table("p.t").append(batch(0, ["other"]), maintain=False)
    assert measured(varve, *query)[1]["round_trips"] == 2

    table.alter(head_inline_bytes=0)
    assert measured(varve, *query)[1]["round_trips"] == 3


@pytest.mark.parametrize(
    ("query", "fetched"),
    [
        ("SELECT k FROM latest('p.t') WHERE k > 'a'", ["varve-head"]),
        (LATEST_SQL[1], ["varve-head"]),
        ('from "p"."t" select k, arg_max(v, ts) group by k;', ["varve-head"]),
        ("FROM (SELECT v FROM p.t WHERE k = 'pump-07')", ["varve-head", "varve-head-footers"]),
        ("SELECT 1", []),
    ],
)
def test_a_first_statement_fetches_only_what_it_needs(varve, proxy, lake, query, fetched):
    fill(lake, 2)
    proxy.log.clear()
    _, stats = measured(varve, "sql", query)
    names = [target.rpartition("/")[2] for _, target, _ in proxy.log]

    assert sorted(name for name in names if name.startswith("varve-")) == fetched
    assert stats["requests"] == len(proxy.log)


@pytest.mark.parametrize(
    "query",
    [
        "FROM p.",
        'FROM "p"."t',
        "FROM latest('",
        "FROM p.t /*",
        "FROM " + "(" * 100,
        "FROM p." + "t" * 300,
        "FROM a.a, b.b JOIN c.c JOIN d.d JOIN e.e JOIN f.f)))",
    ],
)
def test_a_wrong_first_statement_leaves_the_session_whole(lake, query):
    with pytest.raises(Error):
        lake.sql(query)
    assert lake.sql("SELECT 1 AS n").to_pylist() == [{"n": 1}]


def test_a_first_statement_sits_through_the_retries_once(varve, proxy):
    proxy.rule = lambda request: s3_error(503, "SlowDown")

    assert "SlowDown" in varve.run("sql", "FROM latest('p.t')", status=1).stderr
    assert sum(target.endswith("varve-head") for _, target, _ in proxy.log) == 4


def test_a_stale_or_damaged_head_costs_only_time(varve, seaweed, lake, head):
    table = fill(lake, 2)
    stale = seaweed.read(head)
    table.append(batch(2))
    good = seaweed.read(head)
    flipped = good[:200] + bytes([good[200] ^ 4]) + good[201:]

    for content in (stale, good[: len(good) // 2], flipped, b"{}", b"x"):
        seaweed.write(head, content)
        assert latest_trips(varve, 3) > 1
        assert one_series_trips(varve, 3) > 2
    varve("maintain", "p.t")
    assert latest_trips(varve, 3) == 1


def test_the_head_of_an_earlier_table_is_not_believed(varve, seaweed, lake, folder, head):
    fill(lake, 1, keys=["a"])
    earlier = seaweed.read(head)
    version = f"{folder}/p/t/metadata/v2.metadata.json"
    size = len(seaweed.read(version))
    lake.drop_table("p.t")
    fill(lake, 1, keys=["b"])

    # The same number and the same size, so that only the content tells them apart.
    document = json.loads(seaweed.read(version))
    del document["metadata-log"]
    seaweed.write(version, json.dumps(document, separators=(",", ":")).encode().ljust(size))
    assert len(seaweed.read(version)) == size
    seaweed.write(head, earlier)
    assert latest_trips(varve, 1, keys=["b"]) > 1


def test_the_head_adds_two_round_trips_to_a_commit(lake):
    table = fill(lake, 2)

    def trips(turn):
        before = lake.store_counts()["round_trips"]
        table.append(batch(turn), maintain=False)
        return lake.store_counts()["round_trips"] - before

    assert trips(2) == 8
    table.alter(head_format="none")
    assert trips(3) == 6


def test_files_are_deleted_many_to_a_round_trip(seaweed, lake, folder):
    table = fill(lake, 12, maintain=False)
    versions = sum(key.endswith(".metadata.json") for key in seaweed.keys(folder))
    assert table.info()["files"] >= 12
    before = lake.store_counts()["round_trips"]
    lake.drop_table("p.t")

    assert seaweed.keys(f"{folder}/p") == []
    assert lake.store_counts()["round_trips"] - before < versions + 17
