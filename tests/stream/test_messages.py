"""From messages to rows, or to dead letters."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from stream.bound import START, TABLE, reading, readings
from support import engines

from stream import iggy_server

LINE = ["--payload", "line"]


def columns(bound):
    schema = bound.varve.json("info", TABLE)["schema"]
    return {c["name"]: c["type"] for c in schema if c["name"] not in ORIGINS}


ORIGINS = {"_ingest_ts", "_partition", "_offset", "_generation", "_materialized_ts"}

BAD = [
    (b"not json", "expected an object"),
    (b'{"ts":', "ends where a value is expected"),
    (b"42", "expected an object"),
    (b"[]", "no rows"),
    (b" ", "no rows"),
    (None, "empty"),
    (b'{"ts":"2026-03-01","device":"\xff"}', "UTF-8"),
    (b'{"ts":"2026-03-01","device":"\\ud800"}', "escape"),
    (b'{"ts":"2026-03-01","n":1,"n":2}', "twice"),
    (b'{"ts":"2026-03-01","x":' + b"[" * 100 + b"]" * 100 + b"}", "nest"),
    (b'{"n":1}', "'ts' has no value"),
    (reading(1, ts=None), "'ts' has no value"),
    (reading(1, ts="soon"), "not a date"),
    (reading(1, ts=17), "--time-unit"),
    (reading(1, ts="2026-03-01T00:00:00.000000001Z"), "finer"),
    (reading(1).replace(b": 1}", b': "many"}'), "not a number"),
    (reading(1).replace(b": 1}", b": 1.5}"), "whole number"),
    (reading(1).replace(b": 1}", b": 9223372036854775808}"), "does not fit"),
    (reading(100) + b"\n" + reading(101, ts="soon") + b"\n" + reading(102), "not a date"),
    (reading(103) + b"\n{\n", "ends where"),
    (json.dumps({"ts": 1.7e9, **{f"k{i}": 0 for i in range(10001)}}).encode(), "limit"),
]


def test_bad_messages_go_to_the_dead_letters_once(bound):
    bound.add()
    bound.produce([each for n, (bad, _) in enumerate(BAD) for each in (bad, reading(n))])
    assert "plant.temp_dead_letters" in bound.once()
    bound.once()
    assert bound.numbers() == list(range(len(BAD)))
    for n, (letter, (payload, reason)) in enumerate(zip(bound.letters(), BAD, strict=True)):
        assert (letter["_offset"], letter["payload"]) == (2 * n, payload or b"")
        assert reason in letter["reason"]
    assert (bound.listed()["dead_letters"], bound.listed()["lag"]) == (len(BAD), 0)


@pytest.mark.parametrize("schema", [["--schema", "n:long"], []])
def test_a_batch_of_only_dead_letters_advances(bound, schema):
    bound.add(schema=schema)
    bound.produce([b"a", b"b"])
    bound.once()
    assert bound.listed()["lag"] == 0
    bound.produce(readings(0, 1))
    bound.once()
    assert [row["_offset"] for row in bound.rows()] == [2]
    assert [letter["payload"] for letter in bound.letters()] == [b"a", b"b"]


@pytest.mark.parametrize("chunk", ["hour", "day", "year"])
def test_extreme_times_never_stop_the_stream(on_iggy, chunk):
    on_iggy.add("--time-unit", "us", "--chunk", chunk)
    times = [2**63 - 1, -(2**63), 2**63, -(2**63) + 1, 8 * 10**18, -1, 0, 1e30]
    on_iggy.produce([reading(n, ts=time) for n, time in enumerate(times)])
    on_iggy.once()
    ((kept,),) = on_iggy.varve.rows(f"SELECT count(n) FROM {TABLE}")
    assert int(kept) >= 2
    assert int(kept) + on_iggy.listed()["dead_letters"] == len(times)


def test_pointers(on_iggy):
    fields = {
        "ts": "/meta/at",
        "second": "/values/1",
        "deep": "/list/0/x/0",
        "odd": "/a~1b/~0",
        "point": "/meta/point",
        "raw": "",
    }
    schema = (
        "ts:timestamptz,n:long,second:double,deep:int,odd:string,point:struct<x:int>,raw:string"
    )
    flags = [flag for pair in fields.items() for flag in ("--field", "=".join(pair))]
    on_iggy.add(*flags, schema=["--schema", schema, "--time-column", "ts"])
    full = {
        "n": 1,
        "meta": {"at": 1772323200, "point": {"x": 3}},
        "values": [1, 2.5],
        "list": [{"x": [7]}, {"x": [8]}],
        "a/b": {"~": "y"},
    }
    sparse = {"meta": {"at": 1772323200000}, "values": [1], "list": {"0": {"x": {"0": 9}}}}
    payloads = [json.dumps(each, indent=1) for each in (full, sparse)]
    on_iggy.produce([payload.encode() for payload in payloads])
    on_iggy.once()
    assert [[row[name] for name in ("n", *fields)] for row in on_iggy.rows()] == [
        [1, START, 2.5, 7, "y", {"x": 3}, payloads[0]],
        [None, START, None, 9, None, None, payloads[1]],
    ]


def test_every_kind_of_column(on_iggy):
    schema = "b:boolean,d:decimal(9,2),day:date,l:list<int>,m:map<string,long>,v:variant,u:unknown"
    on_iggy.add(schema=["--schema", schema])
    row = {"b": True, "d": 1.25, "day": "2026-03-01", "l": [1], "m": {"k": 2}, "v": "text"}
    on_iggy.produce([json.dumps(row).encode(), b'{"v":{"a":[1]}}', b'{"d":1.255}'])
    on_iggy.once()
    first, second = on_iggy.rows()
    assert [first[name] for name in row] == [
        True, Decimal("1.25"), START.date(), [1], [("k", 2)], '"text"',
    ]  # fmt: skip
    assert json.loads(second["v"]) == {"a": [1]}
    assert len(on_iggy.letters()) == 1


def test_the_first_messages_decide_the_table_and_later_ones_add_to_it(bound):
    assert "first messages" in bound.add("--series-key", "device", schema=[])
    assert not bound.exists()
    bound.produce([b"bad", reading(0, value=1), reading(1, value=1.5, later=None, _offset=77)])
    assert "'_offset'" in bound.once()
    assert columns(bound) == {
        "device": "string",
        "ts": "timestamptz",
        "n": "double",
        "value": "double",
    }
    contract = bound.varve.json("info", TABLE)["contract"]
    assert (contract["time_column"], contract["series_key"]) == ("ts", ["device"])

    bound.produce([reading(2, later={"x": True}, N=5), b'{"junk":1}'])
    assert "Added to plant.temp: later" in bound.once()
    assert [row["later"] for row in bound.rows()] == [None, None, {"x": True}]
    assert [row["_offset"] for row in bound.rows()] == [1, 2, 3]
    assert "junk" not in columns(bound)


def nested(depth):
    return [{"a": nested(depth - 2)}] if depth else 1


ODD_MEMBERS = {
    **dict.fromkeys(["ts_day", "a.b", " x", "é", "É", "", "a\0b", "_file", "_pos", "l" * 999], 1),
    "deep": nested(60),
    "wide": {f"k{i}": i for i in range(5000)},
    "cased": {"a": 1, "A": 2},
    "zeros": {"a\0b": 1, "a\0c": 2},
    "empty": {},
    "mixed": [1, "a", {"b": []}],
    "holes": [[], None],
    "huge": 10**40,
}


@pytest.mark.parametrize("is_first", [True, False])
def test_no_member_stops_a_table_that_adds_columns(on_iggy, is_first):
    on_iggy.add("--time-column", "ts", schema=[])
    for n in range(2):
        on_iggy.produce([reading(n, **(ODD_MEMBERS if is_first or n else {}))])
        on_iggy.once()
    assert on_iggy.numbers() == [0, 1]
    last = on_iggy.rows()[1]
    for name in ("deep", "wide", "cased", "zeros"):
        assert json.loads(last[name]) == ODD_MEMBERS[name]
    assert engines.pyiceberg_open(on_iggy.varve.warehouse / "plant" / "temp").scan().count() == 2


def test_fields_decide_the_table(on_iggy):
    on_iggy.add("--field", "at=/m/t", "--field", "v=/m/v", "--time-column", "at", schema=[])
    on_iggy.produce([b'{"m":{"t":1772323200,"v":0.5},"other":1}'])
    on_iggy.once()
    assert columns(on_iggy) == {"at": "timestamptz", "v": "double"}


def test_messages_without_a_time_make_a_plain_table(on_iggy):
    on_iggy.add(schema=[])
    on_iggy.produce([b'{"n":1}'])
    on_iggy.once()
    assert on_iggy.numbers() == [1]


def test_an_unclear_time_column_can_be_settled_later(on_iggy):
    on_iggy.add(schema=[])
    on_iggy.produce([b'{"n":1,"sent":"2026-03-01","seen":"2026-03-02"}'])
    assert "--time-column" in on_iggy.once(status=1)
    on_iggy.varve("bind", "set", "temps", "--time-column", "sent")
    on_iggy.once()
    assert on_iggy.rows()[0]["sent"] == START


def test_whole_numbers_leave_room_for_fractions(on_iggy):
    on_iggy.add("--time-column", "ts", "--series-key", "unit", schema=[])
    for n, number in enumerate([20, 20.5]):
        inner = {"x": number, "all": [number]}
        on_iggy.produce([reading(n, unit=7, v=number, inner=inner, serial=2**53 + 1)])
        on_iggy.once()
    assert [(row["v"], row["inner"], row["serial"]) for row in on_iggy.rows()] == [
        (number, {"x": number, "all": [number]}, 2**53 + 1) for number in (20, 20.5)
    ]
    assert columns(on_iggy)["unit"] == "long"

    on_iggy.produce([reading(2, unit=7, v=2**53 + 1)])
    on_iggy.once()
    assert [letter["_offset"] for letter in on_iggy.letters()] == [2]


def test_no_member_is_lost_by_default(on_iggy):
    on_iggy.add(schema=["--schema", "n:long,l:list<struct<a:int>>"])
    messages = [
        b'{"n":0,"l":[{"a":1},{"a":2}],"x":"new"}',
        b'{"n":1,"l":[{"a":3},{"a":4,"b":5}]}',
        b'{"n":2,"N":null}',
        b'{"n":3,"N":6}',
    ]
    on_iggy.produce(messages)
    on_iggy.once()
    assert [(row["n"], row["x"]) for row in on_iggy.rows()] == [*enumerate(["new", *[None] * 3])]
    assert [letter["payload"] for letter in on_iggy.letters()] == messages[1::2]


def test_tags_that_a_table_lacks_get_columns(on_iggy):
    on_iggy.add(*LINE)
    on_iggy.produce([b"cpu,device=a,rack=r7 n=1i 1772323200"])
    on_iggy.once()
    assert [(row["_measurement"], row["rack"]) for row in on_iggy.rows()] == [("cpu", "r7")]


def test_the_time_of_sending_tells_the_passes_of_the_repeated_hour_apart(on_iggy, monkeypatch):
    on_iggy.add("--timezone", "Europe/Berlin", "--series-key", "device")
    first = datetime(2025, 10, 26, 0, 30, tzinfo=UTC)
    for n, delay_s in enumerate([2, 1500, 3590, 3602, 86400]):
        sent_us = int(first.timestamp() + delay_s) * 10**6
        monkeypatch.setattr(iggy_server, "now_us", lambda sent_us=sent_us: sent_us)
        on_iggy.produce([reading(n, ts="2025-10-26 02:30:00")])
    on_iggy.once()
    assert [(row["ts"] - first).total_seconds() for row in on_iggy.rows()] == [0, 0, 3600, 3600]
    assert ["twice" in letter["reason"] for letter in on_iggy.letters()] == [True]


def test_a_first_batch_with_different_rows_of_one_key_stops_the_runner(on_iggy):
    on_iggy.add("--series-key", "device")
    on_iggy.produce([reading(0), reading(0), reading(0).replace(b": 0}", b": 7}")])
    assert "'n' tells them apart" in on_iggy.once(status=1)
    assert on_iggy.rows() == []

    on_iggy.varve("alter", TABLE, "--set", "dedup-assumed=false")
    assert "Dedup dropped 2 rows" in on_iggy.once()
    assert on_iggy.numbers() == [7]


def test_members_without_a_column_are_told_of(on_iggy):
    on_iggy.add("--no-add-columns", schema=["--schema", "n:long,s:struct<a:int>"])
    on_iggy.produce([b'{"n":1,"x":1,"s":{"a":1,"b":2}}'] * 2)
    said = on_iggy.once()
    assert (said.count("'x'"), said.count("'s.b'")) == (1, 1)
    on_iggy.varve("alter", TABLE, "--add-column", "x:int")
    on_iggy.produce([b'{"n":2,"x":5}'])
    on_iggy.once()
    assert [row["x"] for row in on_iggy.rows()] == [None, None, 5]


def test_made_up_names_do_not_harm_other_messages(on_iggy):
    on_iggy.add()
    on_iggy.produce([reading(n, **{f"{n}.{i}": 0 for i in range(200)}) for n in range(200)])
    on_iggy.once()
    assert on_iggy.numbers() == list(range(200))


def test_short_messages_for_a_wide_table_stay_within_memory(bound):
    bound.add(schema=["--schema", ",".join(["n:long", *(f"c{i}:long" for i in range(200))])])
    huge = b"[" + b",".join([b"{}"] * 20000) + b"]"
    bound.produce([*(b'{"n":%d}' % n for n in range(12000)), huge])
    (report,) = bound.varve.json("-o", "memory-limit=32MiB", "bind", "run", "--once")
    assert report["commits"] >= 3  # The rows take 19 MB.
    numbers = bound.lake().table(TABLE).scan(columns=["n"])["n"].to_pylist()
    assert sorted(numbers) == list(range(12000))
    assert "memory-limit" in bound.letters()[0]["reason"]


def test_line_protocol(bound):
    bound.add(*LINE, schema=[])
    bound.produce(
        [
            b"cpu,host=a load=0.5,n=1i 1772323200000000000\nmem,host=a n=2i 1772323200000000000",
            b"cpu,host=b n=3i 1772323200\ncpu,host=b n=oops 1772323201",
        ]
    )
    bound.once()
    bound.produce([b'cpu,host=a,rack=7 n=4i,note="hi"', b'cpu,host=c n="five" 1772323200'])
    bound.once()
    rows = sorted(bound.rows(), key=lambda row: row["n"])
    names = ("_measurement", "host", "rack", "n", "note", "_offset")
    assert [[row[name] for name in names] for row in rows] == [
        ["cpu", "a", None, 1, None, 0],
        ["mem", "a", None, 2, None, 0],
        ["cpu", "a", "7", 4, "hi", 2],
    ]
    assert rows[0]["time"] == START
    assert abs(rows[2]["time"] - datetime.now(UTC)).total_seconds() < 3600
    assert [letter["reason"].split(":")[0] for letter in bound.letters()] == [
        "line 2",
        "column 'n'",
    ]


def test_timeless_points_of_a_series_that_share_a_stamp_are_all_kept(on_iggy, monkeypatch):
    monkeypatch.setattr(iggy_server, "now_us", lambda: int(START.timestamp()) * 10**6)
    on_iggy.add(*LINE, schema=[])
    on_iggy.produce([b"m,k=a n=0i\nm,k=a n=1i\nm,k=b n=2i", b"m,k=a n=3i"])
    on_iggy.once()
    leads = {row["n"]: (row["time"] - START).microseconds for row in on_iggy.rows()}
    assert leads == {0: 0, 1: 1, 2: 0, 3: 2}


def test_a_binding_outgrows_its_first_guess(on_iggy):
    on_iggy.add(*LINE, "--measurement", "cpu", schema=[])
    for message in [
        b"cpu n=20i 1772323200",
        b"cpu,host=a n=20.5 1772323200",
        b"cpu,host=a,rack=7 n=21i 1772323200",
        b"cpu,host=a n=22i 1772323200000000001",
        b"cpu,host=a,RACK=8 n=23i 1772323200",
    ]:
        on_iggy.produce([message])
        on_iggy.once()
    query = f"SELECT host, rack, _tags, epoch_ns(time) % 1000, n FROM {TABLE} ORDER BY n"
    assert on_iggy.varve.rows(query) == [
        ["", "", "", "0", "20.0"],
        ["a", "", "", "0", "20.5"],
        ["a", "7", "", "0", "21.0"],
        ["a", "", "", "1", "22.0"],
        ["a", "", "RACK=8", "0", "23.0"],
    ]
    assert on_iggy.letters() == []


def test_a_binding_goes_on_when_its_table_cannot_widen(on_iggy):
    on_iggy.add(*LINE, schema=[])
    on_iggy.produce([b"cpu n=%di 1772323200" % (2**53 + 1)])
    on_iggy.once()
    on_iggy.produce([b"cpu n=0.5 1772323201", b"cpu n=2i 1772323202"])
    on_iggy.once()
    assert sorted(row["n"] for row in on_iggy.rows()) == [2, 2**53 + 1]
    assert [letter["payload"] for letter in on_iggy.letters()] == [b"cpu n=0.5 1772323201"]


def test_one_measurement_into_a_table_of_the_users(on_iggy):
    on_iggy.add(*LINE, "--measurement", "cpu")
    on_iggy.produce([b"mem n=1i 1772323200", b"mem n=2i\ncpu,device=a n=3i 1772323200000"])
    assert "Messages have" not in on_iggy.once()
    assert [(row["device"], row["ts"], row["n"]) for row in on_iggy.rows()] == [("a", START, 3)]
    assert on_iggy.letters() == []


@pytest.mark.parametrize(
    ("flags", "kind"), [([], "timestamptz_ns"), (["--truncate-times"], "timestamptz")]
)
def test_nanoseconds(on_iggy, flags, kind):
    on_iggy.add(*LINE, *flags, schema=[], policy="max-rows=1")
    on_iggy.produce([b"m n=1i 1772323200000000001", b"m n=2i 1772323201000000001"])
    on_iggy.once()
    assert columns(on_iggy)["time"] == kind
    assert on_iggy.varve.rows(f"SELECT n FROM {TABLE}") == [["2"]]


@pytest.mark.parametrize(("flags", "offsets"), [([], [1]), (["--dedup", "none"], [0, 1])])
def test_dedup_is_the_tables(on_iggy, flags, offsets):
    assert ("has dedup" in on_iggy.add("--series-key", "device", *flags)) == (not flags)
    on_iggy.produce([reading(0), reading(0)])
    on_iggy.once()
    assert [row["_offset"] for row in on_iggy.rows()] == offsets
