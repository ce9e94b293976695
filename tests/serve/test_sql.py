"""POST /api/sql: its formats, parameters and errors, and how it streams."""

import csv
import http.client
import io
import json
import socket

import pyarrow.parquet as pq
import pytest
from support.command import Command
from support.server import Server, eventually

PARQUET = "application/vnd.apache.parquet"
ENDLESS = "SELECT sum(hash(range)) FROM range(1000000000000000)"
ENDLESS_ROWS = "SELECT range FROM range(1000000000000000)"
ODD = """SELECT 1 AS n, 0.1 AS d, 0.1::DOUBLE AS f, '=1+1' AS "a,b", 'é"' || chr(10) AS t,
    NULL::INT AS z, TIMESTAMPTZ '2026-01-01 00:00:00.5Z' AS ts, [1, 2] AS l, {'k': true} AS s"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Server(Command(tmp_path_factory.mktemp("sql") / "warehouse")) as running:
        yield running


def start(server, query):
    """Sends a query, and leaves its reply unread."""
    connection = server.connect()
    connection.request("POST", "/api/sql", query, {"Authorization": f"Bearer {server.token}"})
    return connection


@pytest.mark.parametrize(
    ("accept", "name"),
    [(None, "json"), ("application/jsonl", "jsonl"), ("text/html, text/csv, */*", "csv")],
)
def test_text_is_what_the_command_prints(shared, accept, name):
    printed = shared.command.run("sql", "--format", name, ODD).stdout
    assert shared.sql(ODD, accept=accept).body.decode() == printed


def test_accept_is_weighed(shared):
    reply = shared.sql("SELECT 1", accept="text/csv;q=0.2, application/jsonl;q=0.9")
    assert reply.headers["Content-Type"] == "application/jsonl"
    assert shared.sql("SELECT 1", accept="image/png").status == 406


def test_no_rows(shared):
    query = "SELECT 1 AS n WHERE false"
    assert shared.sql(query).json() == []
    assert shared.sql(query, accept="text/csv").body == b"n\n"
    assert pq.read_table(io.BytesIO(shared.sql(query, accept=PARQUET).body)).to_pydict() == {
        "n": []
    }


def test_long_results_arrive_whole(shared):
    query = "SELECT range AS n, md5(range::TEXT) AS t FROM range(140000)"
    reply = shared.sql(query)
    assert reply.headers["Transfer-Encoding"] == "chunked"
    assert [row["n"] for row in reply.json()] == list(range(140000))
    assert pq.read_table(io.BytesIO(shared.sql(query, accept=PARQUET).body)).to_pylist() == (
        reply.json()
    )


def test_parquet_keeps_types(shared):
    (row,) = pq.read_table(io.BytesIO(shared.sql(ODD, accept=PARQUET).body)).to_pylist()
    assert (row["a,b"], row["l"], row["s"], row["z"]) == ("=1+1", [1, 2], {"k": True}, None)
    assert row["ts"].timestamp() == 1767225600.5


def test_parameters_are_values(shared):
    query = "SELECT ? AS a, ?::DOUBLE AS b, ?::BIGINT AS c, ?::BOOLEAN AS d, ?::INT e, ?::INT[] f"
    given = ["'; DROP TABLE t", 0.1, 2**62 + 1, True, None, [1, 2]]
    assert shared.sql(query, given).json() == [dict(zip("abcdef", given, strict=True))]
    assert shared.sql("FROM range(9) WHERE range > $low", {"low": 7}).json() == [{"range": 8}]


def test_numbers_in_parameters_keep_their_digits(shared):
    body = r"""{"parameters": {"s": "]\\\"}", "a" : 99999999999999.99 , "b": [0.1, 1e2],
                               "c": 123456789012345678901234567890},
                "query": "SELECT $s s, $a::DECIMAL(20, 2)::TEXT a, $b::DOUBLE[] b, $c::TEXT c"}"""
    assert shared.request("POST", "/api/sql", body).json() == [
        {"s": ']\\"}', "a": "99999999999999.99", "b": [0.1, 100], "c": "1234567890" * 3}
    ]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (" ", "send a statement"),
        ("SELECT 1\0; SELECT 2", "zero bytes"),
        (b"SELECT '\xff'", "UTF-8"),
        ('{"query": "SELECT 1\\u0000 WHERE false"}', "is not"),
        ('{"query": "SELECT 1", "params": []}', "params"),
        ('{"query": "SELECT ?", "parameters": 1}', "array or an object"),
        ('{"query": "SELECT 1", "parameters": [1]}', "values were given"),
        ("SELECT 1" + " " * 5_000_000 + ", 2", "at most 4 MiB"),
        ("SELEKT 1", "syntax error"),
    ],
    ids=range(9),
)
def test_bad_requests_are_explained(shared, body, words):
    reply = shared.sql(body)
    assert reply.status == 400 and words in reply.error


@pytest.mark.parametrize(
    ("query", "line", "column"),
    [
        ("SELECT 'é',\n  nope FROM range(1)", 2, 3),
        ("SELECT 1;\nSELECT 'é', FROM FROM t", 2, 18),
        ("SELECT " + "1 AS a, " * 40 + "nope, " + "2 AS b, " * 40 + "3", 1, 328),
        ("SELECT *\nFROM plant.absent", 2, 6),
        ("SELECT '🌡', nope, 'nope'", 1, 13),
        ("SELECT '温度😀e\u0301', nope, 'nope'", 1, 17),
    ],
    ids=range(6),
)
def test_errors_have_their_place(shared, query, line, column):
    reply = shared.sql(query)
    assert (reply.status, reply.json()["line"], reply.json()["column"]) == (400, line, column)


@pytest.mark.parametrize("accept", ["application/json", "application/jsonl", "text/csv", PARQUET])
def test_a_late_error_cannot_pass_for_an_answer(shared, accept):
    query = """SELECT if(range < 260000, hash(range) >> 1, error('late'))::BIGINT AS n,
        repeat('x', 60) || range AS t FROM range(300000)"""
    with pytest.raises(http.client.IncompleteRead) as cut:
        shared.sql(query, accept=accept)
    body = cut.value.partial
    assert b"late" in body[-100:]
    parse = {
        "application/json": lambda: json.loads(body[body.rindex(b"{") :]),
        "application/jsonl": lambda: json.loads(body.splitlines()[-1]),
        "text/csv": lambda: list(csv.reader([body.splitlines()[-1].decode()], strict=True)),
        PARQUET: lambda: pq.read_table(io.BytesIO(body)),
    }
    with pytest.raises((ValueError, csv.Error)):
        parse[accept]()


def test_writes_are_counted_and_seen_at_once(shared):
    shared.sql("CREATE TABLE seen.t (ts TIMESTAMP, v INT)")
    for count in range(1, 4):
        reply = shared.sql(f"INSERT INTO seen.t VALUES ('2026-01-0{count}', 1)")
        assert (reply.json(), reply.headers["Varve-Rows-Changed"]) == ([], "1")
        assert shared.post("seen.t", {"ts": f"2026-02-0{count}", "v": 2}).status == 200
        assert shared.sql("SELECT count(*) AS n FROM seen.t").json() == [{"n": 2 * count}]
    assert "rolled back" in shared.sql("BEGIN; DELETE FROM seen.t").error
    assert shared.sql("BEGIN; DELETE FROM seen.t WHERE v = 1; COMMIT").status == 200
    assert shared.sql("SELECT count(*) AS n FROM seen.t").json() == [{"n": 3}]


def test_a_change_comes_after_rows_in_the_journal(serve, tmp_path):
    server = serve("--journal", tmp_path / "journal", "--commit-every", "1h")
    for value in range(3):
        assert server.post("plant.t", {"v": value}).status == 200
    assert server.sql("DELETE FROM plant.t WHERE v > 0").status == 200
    server.stop()
    assert [row["v"] for row in server.read("plant.t")] == [0]


def test_runaway_queries_stop_at_the_time_limit(serve):
    server = serve("--query-timeout", "300ms")
    for query in [
        ENDLESS,
        "SELECT sleep_ms(100000000)",
        f"SET VARIABLE v = ({ENDLESS})",
        f"CREATE TABLE plant.t AS SELECT now() AS ts, ({ENDLESS})::DOUBLE AS v",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT 1 FROM r) SELECT count(*) FROM r",
    ]:
        reply = server.sql(query)
        assert reply.status == 400 and "time limit of 0.3 s" in reply.error, query


def test_a_greedy_query_stops_at_its_own_memory_limit(serve):
    server = serve("--query-memory", "64MiB")
    for query in [
        "SELECT count(DISTINCT range) FROM range(1000000000000)",
        "CREATE TEMP TABLE t AS SELECT hash(range) FROM range(1000000000000)",
    ]:
        reply = server.sql(query)
        assert reply.status == 400 and "memory limit of 64.0 MiB" in reply.error, query
    assert "parses at most 65536" in server.sql("SELECT 1" + "+1" * 40000).error
    assert server.sql("SELECT 1 AS n").json() == [{"n": 1}]


def test_busy_and_slow_clients_hold_back_only_themselves(serve):
    server = serve("--max-sessions", "10", "--query-timeout", "1h")

    def status():
        return server.sql("SELECT 1").status

    clients = [start(server, "SELECT sleep_ms(100000000)") for _ in range(5)]
    clients += [start(server, ENDLESS_ROWS) for _ in range(2)]
    replies = [client.getresponse() for client in clients[-2:]]
    assert server.post("plant.t", {"v": 1}).status == 200
    assert server.sql("SELECT v FROM plant.t").json() == [{"v": 1}]

    clients.append(start(server, ENDLESS_ROWS))
    replies.append(clients[-1].getresponse())
    eventually(lambda: status() == 503)
    assert server.post("plant.t", {"v": 2}).status == 200

    for client in clients[:5] + clients[-1:]:
        client.sock.shutdown(socket.SHUT_RDWR)
    for closable in [*clients[:5], replies[-1], clients[-1]]:
        closable.close()
    eventually(lambda: server.metrics()["varve_sql_sessions"] == 2)

    # Neither those that do not read nor one that waits keeps the server from stopping.
    waiting = start(server, "SELECT sleep_ms(100000000)")
    eventually(lambda: server.metrics()["varve_sql_sessions"] == 3)
    server.stop()
    assert waiting.getresponse().status == 503
    for closable in [*replies, *clients, waiting]:
        closable.close()


def test_one_token_cannot_take_every_session(serve, lake):
    server = serve("--max-sessions", "4", "--query-timeout", "1h")
    other = lake.tokens.add("other", access="read")
    clients = [start(server, "SELECT sleep_ms(100000000)") for _ in range(3)]
    eventually(lambda: server.metrics()["varve_sql_sessions"] == 3)
    assert server.sql("SELECT 1").status == 503
    assert server.sql("SELECT 1", token=other).status == 200
    for client in clients:
        client.close()
    eventually(lambda: server.sql("SELECT 1").status == 200)


def test_sql_makes_no_more_than_the_limits_allow(serve):
    server = serve("--max-tables", "3", "--max-columns", "4")
    assert server.sql("CREATE TABLE a.t (ts TIMESTAMP, v INT)").status == 200
    assert "at most 4 col" in server.sql("ALTER TABLE a.t ADD s STRUCT(x INT, y INT)").error
    assert "at most 4 col" in server.sql("CREATE TABLE a.u AS SELECT now(), 1, 2, 3, 4").error
    statuses = [server.sql(f"CREATE VIEW a.v{i} AS SELECT 1 AS n").status for i in range(3)]
    assert statuses == [200, 400, 400]  # The tokens have a table too.
