"""An acknowledged row reaches its table, whatever becomes of the table or the warehouse."""

import contextlib
import itertools

import pytest
import varve
from support.command import Command
from support.server import Server, eventually


@pytest.fixture
def journal(tmp_path):
    return ["--no-auth", "--journal", tmp_path / "journal", "--commit-every", "1h"]


def send(server, table, *numbers):
    for number in numbers:
        assert server.post(table, {"v": number}).status == 200


def values(server, table):
    return sorted(row["v"] for row in server.read(table))


@contextlib.contextmanager
def unmounted(warehouse):
    disk = warehouse.rename(warehouse.with_name("disk"))
    warehouse.mkdir()
    yield
    assert list(warehouse.iterdir()) == []
    disk.replace(warehouse)


@pytest.mark.parametrize("has_journal", [False, True])
def test_an_unmounted_warehouse_is_an_outage(serve, command, tmp_path, has_journal):
    server = serve(*["--journal", tmp_path / "journal", "--commit-every", "50ms"] * has_journal)
    send(server, "a.b", 0)
    numbers = itertools.count(1)
    acknowledged = [0]

    def write():
        number = next(numbers)
        status = server.post("a.b", {"v": number}).status
        assert status == 200 if has_journal else status in (200, 503)
        acknowledged.extend([number] * (status == 200))
        return status == 200

    with unmounted(command.warehouse):
        eventually(lambda: write() == has_journal and "the known ones stand" in server.log())
        assert write() == has_journal
        assert server.post("a.new", {"v": 1}).status == 503
        assert server.sql("CREATE TABLE a.other (v INT)").status == 503
        assert server.request("GET", "/api", token="varve_" + "0" * 48).status == 503
    eventually(write)
    server.stop()
    assert values(server, "a.b") == acknowledged


def test_rows_left_waiting_fail_the_exit_and_a_start_elsewhere(serve, command, journal, tmp_path):
    server = serve(*journal)
    send(server, "a.b", 0, 1)
    start = ["serve", "--http", "127.0.0.1:0", *journal]
    with unmounted(command.warehouse):
        server.stop(status=1)
        assert "acknowledged rows for a.b are not committed" in server.log()
        assert "not mounted" in command.error(*start)
    assert "another warehouse" in Command(tmp_path / "other").error(*start)

    # Without the folder's word for it, the table's journal still knows.
    (tmp_path / "journal" / "warehouse").unlink()
    with Server(Command(tmp_path / "other"), *journal) as astray:
        reply = astray.post("a.b", {"v": 2})
        assert (reply.status, "belongs to" in reply.error) == (503, True)
        astray.stop(status=1)
    (tmp_path / "journal" / "warehouse").unlink()
    serve(*journal).stop()
    assert values(server, "a.b") == [0, 1]


@pytest.mark.parametrize(
    ("column", "first", "waiting", "wider"),
    [
        ("v", 1, 2**53 + 1, 1.5),
        ("ts", "2026-01-01T00:00:00Z", "1601-01-01T00:00:00Z", "2026-01-01T00:00:02.000000001Z"),
    ],
)
def test_rows_in_the_journal_count_in_a_widening(
    serve, lake, journal, column, first, waiting, wider
):
    lake.create_table("a.b", "ts:timestamptz,v:long", time_column="ts", dedup="none")
    server = serve(*journal)
    row = {"ts": "2026-01-01T00:00:01Z", "v": 0}
    replies = [server.post("a.b", row | {column: value}) for value in (first, waiting, wider)]
    assert [reply.status for reply in replies] == [200, 200, 400]
    server.stop()
    assert server.rows("SELECT count(*) FROM a.b") == [["2"]]


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.parametrize("writes_on", [False, True])
def test_rows_in_the_journal_follow_a_rename(serve, command, lake, journal, end, writes_on):
    server = serve(*journal)
    send(server, "a.b", 0, 1, 2)
    if end == "kill":
        server.kill()
    command("rename", "a.b", "a.c")
    if end == "kill":
        server = serve(*journal)
    if writes_on:
        eventually(lambda: server.post("a.b", {"v": "text"}).status == 200)
    server.stop()
    assert values(server, "a.c") == [0, 1, 2]
    assert varve.Lake(lake.location).tables() == ["a.b"] * writes_on + ["a.c"]
    assert not writes_on or values(server, "a.b") == ["text"]


def test_a_table_that_takes_no_commits_gets_no_acknowledgement(serve, command, journal, tmp_path):
    server = serve(*journal)
    send(server, "a.b", 0, 1)
    server.stop()
    with Server(Command(command.warehouse.rename(tmp_path / "moved")), *journal) as moved:
        reply = moved.post("a.b", {"v": 2})
        assert (reply.status, "read-only" in reply.error) == (503, True)
