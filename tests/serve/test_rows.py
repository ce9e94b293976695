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


def at(second, **values):
    return {"d": "a", "ts": f"2024-01-01T00:00:{second:02}Z"} | values


def test_names_that_are_alike_are_two_columns(server):
    csv = {"Content-Type": "text/csv"}
    server.post("a.b", at(0, p=1, flow_rate=1, o={"q": 1}), "series-key=d&dedup=merge")
    server.post("a.b", at(0, P=2, flowRate=2, o={"Q": 2}))
    server.post("a.b", "D,TS,P\na,2024-01-01T00:00:01Z,3\n", headers=csv)
    assert server.rows("SELECT d, p, P_2, flow_rate, flowRate, o.Q_2 FROM a.b ORDER BY ts") == [
        ["a", "1", "2", "1", "2", "2"],
        ["a", "", "3", "", "", ""],
    ]


def test_a_feed_of_json_keeps_names_that_are_alike_apart(command):
    for row in (at(0, p=1), at(0, P=2)):
        flags = "--follow", "--add-columns", "--series-key=d", "--dedup=merge"
        command("import", "a.b", "-", *flags, input=json.dumps(row) + "\n")
    assert command.rows("SELECT p, P_2 FROM a.b") == [["1", "2"]]


def test_rows_of_one_body_do_not_replace_each_other_unless_that_was_chosen(server, lake):
    rows = [at(1, v=1, metric="temp"), *[at(2, v=0)] * 2, at(1, v=2, metric="flow")]
    assert server.post("a.b", rows, "series-key=d").status == 400
    assert "a.b" not in lake.tables()
    assert server.post("a.b", rows[1:3], "series-key=d").status == 200
    table = pa.Table.from_pylist(rows)
    for body, headers in [(rows, {}), (as_parquet(table), {"Content-Type": PARQUET})]:
        reply = server.post("a.b", body, headers=headers)
        assert reply.status == 400
        assert "row 4" in reply.error and "'metric' tells them apart" in reply.error
    assert [list(row) for row in server.read("a.b")] == [["d", "ts", "v"]]
    assert server.post("a.b", rows, "dedup=last").status == 200
    assert [row["metric"] for row in server.read("a.b")] == ["flow", None]
    lake.create_table(
        "a.chosen", "d:string,ts:timestamptz", time_column="ts", series_key="d", dedup="last"
    )
    assert server.post("a.chosen", rows).status == 200


@pytest.mark.parametrize("bad", ["", " ", "N/A", "null", "-", "soon"])
def test_a_bad_time_is_not_replaced_by_the_arrivals(server, bad):
    server.post("a.b", at(0, v=0), "series-key=d")
    for name, rows in [
        ("a.b", at(1) | {"ts": bad}),
        ("a.b", [at(1), at(2) | {"ts": bad}]),
        ("a.b", [at(1), {"d": "a", "timestamp": bad}]),
        ("a.new", {"ts": bad, "v": 1}),
        ("a.new", {"time": bad, "v": 1}),
        ("a.new", [at(1), at(2) | {"ts": bad}]),
    ]:
        assert server.post(name, rows).status == 400, (name, rows)
    assert server.post("a.b", {"d": "a", "ts": None}).status == 200
    assert len(server.read("a.b")) == 2


@pytest.mark.parametrize("has_unit", [True, False])
def test_parquet_widens_columns_as_its_values_need(server, has_unit):
    def post(ts, v, **more):
        body = as_parquet(pa.table({"d": ["a"], "ts": ts, "v": v} | more))
        reply = server.post("a.b", body, "series-key=d", {"Content-Type": PARQUET})
        assert reply.status == 200, reply.error
        return server.rows("SELECT typeof(v), max(v), max(epoch_ns(ts)) FROM a.b GROUP BY 1")[0]

    nanos, start = pa.timestamp("ns", "UTC"), 1_700_000_000 * 10**9
    assert post(pa.array([start], nanos), pa.array([20], pa.int32()))[0] == "INTEGER"
    assert post(pa.array([start + 1000], nanos), [21.0])[:2] == ["INTEGER", "21"]
    assert post(pa.array([start + 2000], nanos), [21.5], new=[1])[:2] == ["DOUBLE", "21.5"]
    assert post(pa.array([start + 2001], nanos if has_unit else pa.int64()), [1])[2] == str(
        start + 2001
    )


def test_a_rollup_in_the_way_is_no_fault_of_the_sender(server, lake):
    server.post("a.b", at(0, v=20), "series-key=d")
    lake.create_rollup("secret.r", "a.b", {"n": ("count", "v")}, every="1d", where="v // 2 > 1")
    for reply in (
        server.post("a.b", at(1, v=20.5)),
        server.request("POST", "/write?db=a", "b,d=a v=20.5"),
    ):
        assert reply.status == 503
        assert "rollup" in reply.error and "secret" not in reply.error
    assert "secret.r" in server.log()
    lake.sql("DROP MATERIALIZED ROLLUP secret.r")
    assert server.post("a.b", at(1, v=20.5)).status == 200


def test_a_refusal_shows_no_stored_value(server):
    big = 2**53 + 1
    server.post("a.b", at(0, v=big), "series-key=d")
    for reply in (
        server.post("a.b", at(1, v=1.5)),
        server.request("POST", "/write?db=a", "b,d=a v=1.5"),
    ):
        assert reply.status == 400
        assert str(big) not in reply.error


def test_no_route_writes_into_a_rollup(server, lake):
    server.post("a.b", at(0, v=1), "series-key=d")
    lake.create_rollup("a.r", "a.b", {"v": ("max", "v")}, every="1d", by="d")
    before = server.read("a.r")
    for reply in (
        server.post("a.r", {"d": "a", "bucket": "2024-01-01", "v": 9}),
        server.request("POST", "/write?db=a", "r,d=a v=9,more=1"),
        server.sql("INSERT INTO a.r(d, bucket, v) VALUES ('a', '2024-01-01', 9)"),
        server.sql("INSERT OVERWRITE a.r FROM a.r LIMIT 0"),
        server.sql("UPDATE a.r SET v = 9"),
        server.sql("DELETE FROM a.r"),
        server.sql("TRUNCATE a.r"),
        server.sql("MERGE INTO a.r USING (SELECT 'a' AS d) USING (d) WHEN MATCHED THEN DELETE"),
    ):
        assert reply.status in (400, 403)
        assert "is a rollup" in reply.error
    assert server.read("a.r") == before != []


def test_a_table_gains_no_column_from_rows_that_it_refuses(server, lake):
    lake.create_table("a.b", pa.schema([pa.field("val", pa.int64(), nullable=False)]))
    assert server.post("a.b", {"value": 1}).status == 400
    assert lake.table("a.b").scan().column_names == ["val"]


def test_remedies_are_parameters(server):
    server.post("a.b", at(0), "series-key=d")
    for row, remedy in [
        (at(1) | {"ts": 0}, "give ?time-unit s"),
        (at(1) | {"ts": "02/03/2024"}, "?time-format dmy or ?time-format mdy"),
        ({"ts": "2024-01-01"}, "add it, with nulls"),
    ]:
        error = server.post("a.b", row).error
        assert remedy in error and "--" not in error and "folder" not in error


def test_names_that_are_alike_and_arrive_together_may_need_a_retry(server):
    server.post("a.b", at(0), "series-key=d&dedup=merge")

    def send(name):
        while (status := server.post("a.b", at(0) | {name: name}).status) == 503:
            pass
        return status

    names = [f"{letter}{number}x" for number in range(4) for letter in "pP"]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(send, names)) == [200] * 8
    assert set(names) <= set(server.read("a.b")[0].values())


def test_a_table_that_this_version_cannot_read_is_no_fault_of_the_sender(server, lake, tmp_path):
    lake.create_table("a.b", "ts:timestamptz,v:double", time_column="ts")
    (file,) = (tmp_path / "warehouse/a/b/metadata").glob("v*.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format-version": 9}))
    assert server.post("a.b", {"v": 1}).status == 503
    assert server.request("POST", "/write?db=a", "b v=1").status == 503
