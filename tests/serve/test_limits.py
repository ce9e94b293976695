"""Everything that a client can make the server hold is bounded."""

import contextlib
import io
import socket
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.server import eventually

MIB = 1 << 20


def begin(server, length, token, extra=""):
    """A connection that has sent the head of a request."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(
        "POST /api/tables/a.b/rows HTTP/1.1\r\nHost: localhost\r\n"
        "Content-Type: application/json\r\n"
        f"Authorization: Bearer {token}\r\nContent-Length: {length}\r\n{extra}\r\n".encode()
    )
    return connection


def test_a_body_is_bounded_before_and_after_decompression(serve):
    server = serve("--max-body", "1MiB")
    full = '{"v": 1}'.ljust(MIB)
    assert server.post("a.b", full).status == 200
    assert "--max-body of 1.0 MiB" in server.post("a.b", full + " ").error
    chunks = (b" " * 65536 for _ in range(64))
    assert server.request("POST", "/api/tables/a.b/rows", chunks).status == 413
    for encoding in ("gzip", "zstd", "snappy"):
        for body, status in ((full, 200), (full * 8, 413)):
            packed = pa.compress(body.encode(), encoding, asbytes=True)
            assert server.post("a.b", packed, "", {"Content-Encoding": encoding}).status == status
    assert server.metrics()["varve_http_body_bytes"] == 0


def test_parquet_is_bounded_as_rows(serve):
    server = serve("--max-body", "1MiB")
    text = pa.DictionaryArray.from_arrays([0] * 1000, ["x" * 10_000])
    out = io.BytesIO()
    pq.write_table(pa.table({"ts": pa.array([1] * 1000, pa.timestamp("us")), "text": text}), out)
    reply = server.post("a.b", out.getvalue(), "", {"Content-Type": "application/x-parquet"})
    assert (reply.status, "send fewer" in reply.error) == (400, True)


def test_nothing_of_a_strangers_body_is_kept(server):
    before = server.metrics()["process_resident_memory_bytes"]
    with begin(server, 48 * MIB + 1, "wrong") as connection:
        connection.sendall(b"x" * 48 * MIB)
        during = server.metrics()
        assert during["varve_http_body_bytes"] == 0
        assert during["process_resident_memory_bytes"] < before + 16 * MIB
        connection.sendall(b"x")
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 401")


@pytest.mark.parametrize(("is_known", "status"), [(False, b"401"), (True, b"413")])
def test_a_client_that_asks_first_is_refused_before_it_sends(server, is_known, status):
    token = server.token if is_known else "wrong"
    with begin(server, 100 * MIB, token, "Expect: 100-continue\r\n") as connection:
        assert connection.recv(100).split()[1] == status


def test_too_many_bodies_at_once_are_told_to_come_back(serve):
    server = serve("--max-body", "4MiB")
    with contextlib.ExitStack() as held:
        for _ in range(4):
            held.enter_context(begin(server, 4 * MIB, server.token))
        eventually(lambda: server.metrics()["varve_http_body_bytes"] == 16 * MIB)
        reply = server.post("a.b", {"v": 1})
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    eventually(lambda: server.post("a.b", {"v": 2}).status == 200)
    assert [row["v"] for row in server.read("a.b")] == [2]


def test_too_many_connections_are_told_to_come_back(serve):
    server = serve("--max-connections", "3")
    kept = [server.connect() for _ in range(3)]
    assert all(server.request("GET", "/api", connection=each).status == 200 for each in kept)
    reply = server.request("GET", "/api")
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert all(server.request("GET", "/api", connection=each).status == 200 for each in kept)
    kept.pop().close()
    eventually(lambda: server.request("GET", "/api").status == 200)


def test_strangers_give_way_when_connections_run_short(serve):
    server = serve("--max-connections", "3")
    known = server.connect()
    server.request("GET", "/api", connection=known)
    with contextlib.ExitStack() as held:
        for _ in range(100):
            held.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        assert server.request("GET", "/api", connection=known).status == 200
        eventually(lambda: server.request("GET", "/api").status == 200)


def test_silent_connections_and_trickling_strangers_are_closed(serve):
    server = serve("--idle-timeout", "1s")
    with (
        begin(server, 100, server.token) as silent,
        socket.create_connection(("127.0.0.1", server.port)) as trickle,
    ):
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                trickle.sendall(b"G")
                time.sleep(0.05)
        assert silent.recv(1) == b""
    eventually(lambda: server.metrics()["varve_http_body_bytes"] == 0)


def test_tables_and_columns_that_clients_may_create(serve, lake):
    server = serve("--max-tables", "2", "--max-columns", "5")
    assert "--max-columns is 5" in server.post("a.wide", dict.fromkeys("abcdef", 1)).error
    assert [server.post(f"a.{name}", {"a": 1}).status for name in "xyz"] == [200, 200, 400]
    assert "--max-tables is 2" in server.post("a.z", {"a": 1}).error

    # With the time and the ingest time, and counting nested ones.
    assert server.post("a.x", {"b": {"c": 1}}).status == 200
    for row in ({"d": 1}, {"b": {"d": 1}}) * 2:
        assert "--max-columns is 5" in server.post("a.x", row).error
    assert server.post("a.x", {"a": 2, "b": {"c": 2}}).status == 200
    assert lake.tables() == ["a.x", "a.y", "varve.tokens"]
