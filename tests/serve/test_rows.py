"""POST /api/tables/NS.TABLE/rows."""

import gzip
import io
import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

START = datetime(2024, 1, 1, tzinfo=UTC)
ROWS = [
    {"device": "pümp", "ts": START, "value": 1.5},
    {"device": "tank, 2", "ts": START + timedelta(seconds=1), "value": None},
]
PARQUET = "application/vnd.apache.parquet"


def as_json(rows):
    return json.dumps(rows, default=datetime.isoformat)


def as_parquet(table):
    out = io.BytesIO()
    pq.write_table(table, out)
    return out.getvalue()


BODIES = {
    "application/json": as_json(ROWS).encode(),
    "application/x-ndjson": "\n".join(map(as_json, ROWS)).encode(),
    "Text/CSV; charset=utf-8": "device,ts,value\npümp,2024-01-01T00:00:00Z,1.5\n"
    '"tank, 2",2024-01-01T00:00:01Z,\n'.encode(),
    PARQUET: as_parquet(pa.Table.from_pylist(ROWS)),
}


def test_each_format_makes_a_table_and_fills_one_that_is_there(server, lake):
    for number, (kind, body) in enumerate(BODIES.items()):
        lake.create_table(f"old.t{number}", "ts:timestamptz,value:float,device:string")
        for name in (f"new.t{number}", f"old.t{number}"):
            query = "series-key=device" * name.startswith("new")
            assert server.post(name, body, query, {"Content-Type": kind}).json() == {"rows": 2}
            assert server.read(name) == ROWS, name
        assert lake.table(f"new.t{number}").info()["contract"]["series_key"] == ["device"]


@pytest.mark.parametrize("encoding", ["gzip", "zstd", "snappy"])
def test_compressed_bodies(server, encoding):
    body = pa.compress(BODIES["application/json"], encoding, asbytes=True)
    headers = {"Content-Encoding": encoding}
    assert server.post("a.b", body[:-3], headers=headers).status == 400
    assert server.post("a.b", body, headers=headers).status == 200
    assert server.read("a.b") == ROWS


def test_a_body_in_chunks(server):
    body = BODIES["application/json"]
    pieces = (body[at : at + 7] for at in range(0, len(body), 7))
    server.request("POST", "/api/tables/a.b/rows", pieces, {"Content-Type": "application/json"})
    assert server.read("a.b") == ROWS


def test_bad_input_names_the_line_and_the_cause_and_stores_nothing(server, table):
    good = '{"device": "a", "ts": "2024-01-01T00:00:00Z", "value": 1}\n'
    csv = {"Content-Type": "text/csv"}
    for body, query, headers, status, words in [
        (good + '{"device": ', "", {}, 400, ["line 2"]),
        (good + good.replace("1}", '"high"}'), "", {}, 400, ["line 2", "value", "high"]),
        (good + good.replace("01-01", "13-45"), "", {}, 400, ["line 2", "ts", "13-45"]),
        ("device,ts,value\na,2024-01-01,1\nb,,2\n", "", csv, 400, ["line 3", "ts"]),
        ("device,ts,value\na,2024-01-01,1\nb,2024-01-01,2,3\n", "", csv, 400, ["line 3"]),
        (good.replace('"device": "a", ', ""), "", {}, 400, ["device"]),
        (good.replace('"ts"', '"when"'), "", {}, 400, ["'ts'", "'when'"]),
        (good, "series-key=value", {}, 400, ["series"]),
        ("a,2024-01-01,1\nb,2024-01-01,2\n", "", csv, 400, ["line 1", "header"]),
        ("Title\n\ndevice,ts,value\na,2024-01-01,1\n", "", csv, 400, ["line 1", "header"]),
        (good, "series-key=missing", {}, 400, ["missing"]),
        (good, "time_zone=UTC", {}, 400, ["did you mean 'timezone'"]),
        (good, "retention=1s", {}, 400, ["no parameter"]),
        (good, "timezone=../../../etc/hostname", {}, 400, ["no time zone"]),
        (gzip.compress(good.encode()), "", {}, 400, ["compressed"]),
        (BODIES[PARQUET][:-20], "", {"Content-Type": PARQUET}, 400, ["the input"]),
        (good, "", {"Content-Type": "text/html"}, 415, ["Content-Type"]),
        (good, "", {"Content-Encoding": "br"}, 415, ["Content-Encoding"]),
    ]:
        reply = server.post("plant.sensor", body, query, headers)
        assert reply.status == status, (body, query, reply.body)
        assert all(word in reply.error for word in words), reply.error
    assert server.request("GET", "/api/tables/plant.sensor/rows").headers["Allow"] == "POST"
    assert server.read("plant.sensor") == []


def test_no_table_is_made_for_bad_or_no_rows(server, lake):
    assert server.post("a.b", '{"ts": "2024-01-01", "v": 1}\n{"ts": "soon", "v": 1}').status == 400
    for empty in ("", "[]", "\n"):
        assert server.post("a.b", empty).json() == {"rows": 0}
    assert lake.tables() == ["varve.tokens"]


@pytest.mark.parametrize("has_journal", [False, True])
def test_first_rows_that_their_key_cannot_tell_apart_are_refused(serve, tmp_path, has_journal):
    server = serve(*["--journal", tmp_path / "journal"] * has_journal)
    rows = [{"device": "a", "ts": "2024-01-01", "metric": metric} for metric in ("flow", "heat")]
    for _ in range(2):
        assert "'metric' tells them apart" in server.post("a.b", rows, "series-key=device").error


def test_damaged_bodies_are_the_clients_fault(server):
    chance = random.Random(1)
    connection = server.connect()
    for number, (kind, whole) in enumerate(BODIES.items()):
        for _ in range(60):
            body = bytearray(whole)
            at = chance.randrange(len(body))
            body[at : at + chance.randrange(4)] = chance.randbytes(chance.randrange(4))
            headers = {"Content-Type": kind, "Idempotency-Key": "only the first is committed"}
            reply = server.post(f"a.t{number}", bytes(body), "", headers, connection=connection)
            assert reply.status in (200, 400), (body, reply.body)
            reply.json()


def test_a_bad_request_harms_no_other_in_its_commit(server, table):
    def send(number):
        row = {"device": "a", "ts": f"2024-01-01T00:00:{number:02}Z", "value": number}
        return server.post("plant.sensor", row | ({"value": "bad"} if number % 3 else {})).status

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(send, range(48))) == [200, 400, 400] * 16
    assert [row["value"] for row in server.read("plant.sensor")] == list(range(0, 48, 3))


def test_an_idempotency_key_is_a_batch_id(server, lake):
    key = {"Idempotency-Key": "load-1"}
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: server.post("a.b", {"v": 1}, headers=key), range(6)))
    assert [reply.status for reply in replies] == [200] * 6
    assert sum("Idempotent-Replayed" in reply.headers for reply in replies) == 5
    assert lake.table("a.b").append(server.read("a.b"), batch_id="load-1").duplicate
    assert len(server.read("a.b")) == 1


def test_rows_without_a_time_take_their_arrivals_and_replace_no_other(server):
    before = datetime.now(UTC)
    rows = [{"device": "a", "value": number} for number in range(3000)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: server.post("a.b", rows, "series-key=device"), range(4)))
    server.post("a.b", "device,value\na,-1\n", headers={"Content-Type": "text/csv"})
    server.post("a.b", [{"device": "a", "value": -2}, {"device": "a", "time": "2024-01-01"}])

    dated, *stored = server.read("a.b")
    assert dated["time"] == START
    assert [row["value"] for row in stored] == [*range(3000)] * 4 + [-1, -2]
    assert before <= stored[0]["time"] <= stored[-1]["time"] < datetime.now(UTC) + timedelta(1)


def test_a_column_that_is_only_named_like_a_time(server):
    assert server.post("a.b", {"timestamp": "lately"}).status == 400
    assert server.post("a.b", {"v": 1}).status == 200
    assert "time-column=time" in server.post("a.b", {"timestamp": "lately"}).error
    assert server.post("a.b", {"timestamp": "lately"}, "time-column=time").status == 200
    assert server.post("a.b", {"timestamp": "again"}).status == 200


def test_parameters_say_how_to_read(server):
    query = "header-line=2&time-column=at&timezone=Europe/Berlin"
    query += "&time-format=dmy&decimal=,&delimiter=%3B"
    server.post("a.b", "Title\nat;v\n01/02/2024 01:00;1,500\n", query, {"Content-Type": "text/csv"})
    assert server.read("a.b") == [{"at": datetime(2024, 2, 1, tzinfo=UTC), "v": 1.5}]


def test_a_table_outgrows_its_first_guess(server):
    for row in [
        {"ts": "2024-01-01T00:00:00Z", "v": 20, "note": None},
        {"ts": "2024-01-01T00:00:01Z", "v": 20.5},
        {"ts": "2024-01-01T00:00:02.000000001Z", "v": 21, "note": {"by": "me"}},
    ]:
        reply = server.post("a.b", row)
        assert reply.status == 200, reply.error
    assert server.rows("SELECT epoch_ns(ts) % 10, v::DOUBLE, note.by FROM a.b ORDER BY ts") == [
        ["0", "20.0", ""],
        ["0", "20.5", ""],
        ["1", "21.0", "me"],
    ]


def test_columns_appear_under_concurrent_requests(server):
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda number: server.post("a.b", {f"c{number}": number}), range(8))
        assert [reply.status for reply in replies] == [200] * 8
    stored = [{k: v for k, v in row.items() if v is not None} for row in server.read("a.b")]
    assert sorted(item for row in stored for item in row.items() if item[0] != "time") == [
        (f"c{number}", number) for number in range(8)
    ]
