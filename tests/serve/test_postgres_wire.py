"""Single messages of PostgreSQL's protocol: their order, their limits, and damaged ones."""

import contextlib
import random
import struct

import pytest
from support.command import Command
from support.postgres import SYNC, Wire, bind, execute, message, parse, query, startup, text
from support.server import Server

NUMBERS = "FROM range(5)"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    command = Command(tmp_path_factory.mktemp("wire") / "warehouse")
    with Server(command, "--no-auth", "--max-body", "1MiB") as server:
        yield server


@pytest.fixture
def wire(shared):
    with Wire(shared) as connection:
        yield connection


def test_a_portal_is_suspended_at_its_limit(wire):
    start = [query("BEGIN"), parse(NUMBERS), bind(portal="p"), execute("p", 2), SYNC]
    assert wire.ask(start[0]) + wire.ask(*start[1:]) == "CZ12DDsZ"
    assert wire.ask(query("SELECT 1")) == "TDCZ"
    assert wire.ask(execute("p", 2), execute("p", 2), SYNC) == "DDsDCZ"
    assert [body[-1:] for body in wire.bodies("D")] == [b"2", b"3", b"4"]
    wire.ask(query("COMMIT"))
    assert wire.ask(execute("p"), SYNC) == "EZ" and wire.state == "34000"


def test_an_interrupted_result_is_held_only_up_to_a_limit(wire):
    wire.ask(query("BEGIN"))
    assert (
        wire.ask(parse("FROM range(1000000000000)"), bind(portal="p"), execute("p", 1), SYNC)
        == "12DsZ"
    )
    assert wire.ask(query("SELECT 1")) == "TDCZ"
    assert wire.ask(execute("p", 1), SYNC) == "EZ" and wire.state == "54000"
    assert wire.bodies("Z") == [b"E"]


def test_a_failure_skips_to_the_sync(wire):
    assert wire.ask(bind(name="missing"), parse(NUMBERS), bind(), execute(), SYNC) == "EZ"
    assert wire.state == "26000"
    assert (
        wire.ask(parse(NUMBERS, "s"), parse(NUMBERS, "s"), SYNC) == "1EZ" and wire.state == "42P05"
    )
    assert wire.ask(parse("SELECT 1; SELECT 2"), SYNC) == "EZ"
    assert wire.ask(parse(""), bind(), message("D", b"P\0"), execute(), SYNC) == "12nIZ"
    assert wire.ask(query("DEALLOCATE s")) + wire.ask(parse(NUMBERS, "s"), SYNC) == "CZ1Z"


def test_a_statement_keeps_the_types_that_it_was_described_with(wire):
    wire.ask(query("CREATE TEMP TABLE t AS SELECT 1::INT AS n"))
    assert (
        wire.ask(parse("SELECT n, $2 FROM t WHERE n = $1", "s"), message("D", b"Ss\0"), SYNC)
        == "1tTZ"
    )
    assert wire.bodies("t") == [struct.pack("!hii", 2, 23, 25)]
    run = [bind(struct.pack("!i", 1), b"5", name="s", sent=1, wanted=1), execute(), SYNC]
    assert wire.ask(*run) == "2DCZ" and wire.bodies("D") == [
        struct.pack("!hiiic", 2, 4, 1, 1, b"5")
    ]
    wire.ask(query("ALTER TABLE t ALTER n TYPE DOUBLE"))
    assert wire.ask(*run) == "2EZ" and wire.state == "0A000"


def test_a_value_cannot_change_its_statement(wire):
    for statement in ("SELECT $1", "SELECT 1 WHERE 'x' = e$1", "SELECT -- $1\n$1 /* $1 */"):
        for value in (b"\\', 2 --", b"' || 'x", b"$1", b"*/ 2"):
            wire.ask(parse(statement, types=[25]), bind(value), execute(), SYNC)
            assert wire.bodies("D") in ([], [struct.pack("!hi", 1, len(value)) + value])
            assert wire.bodies("D") or "e$1" in statement
    for value in (b"a\0b", b"\xff"):
        assert wire.ask(parse("SELECT $1"), bind(value), SYNC) == "1EZ"


@pytest.mark.parametrize("offset", ["+05:30", "-08", "+00", "+05:21:10"])
def test_an_offset_counts_only_for_a_type_with_a_zone(wire, offset):
    """JDBC sends every date and time without a type, and with its machine's offset."""
    columns = "ts TIMESTAMP, d DATE, t TIME, s TEXT"
    wire.ask(query(f"CREATE OR REPLACE TABLE a.local ({columns})"))
    plain = ["2024-01-01 01:00:00.5", "2024-01-01", "01:00:00"]
    sent = [plain[0] + offset, f"{plain[1]} {offset}", plain[2] + offset, plain[0] + offset]
    values = bind(*(each.encode() for each in sent))
    insert = parse("INSERT INTO a.local VALUES ($1, $2, $3, $4)")
    assert wire.ask(insert, values, execute(), SYNC) == "12CZ", wire.replies
    select = parse(
        "SELECT concat_ws('|', ts, d, t, s) FROM a.local "
        "WHERE ts = $1 AND d = $2 AND t = $3 AND s = $4"
    )
    assert wire.ask(select, values, execute(), SYNC) == "12DCZ"
    assert wire.bodies("D")[0][6:].decode().split("|") == [*plain, sent[3]]

    zoned = parse("SELECT 1 WHERE TIMESTAMPTZ '2024-01-01 00:00Z' = $1")
    assert wire.ask(zoned, bind(b"2024-01-01 05:30:00+05:30"), execute(), SYNC) == "12DCZ"


def test_a_time_sent_as_text_keeps_its_nanoseconds(wire):
    wire.ask(query("CREATE TABLE a.fine (n INT, ts TIMESTAMP_NS)"))
    insert = parse("INSERT INTO a.fine VALUES ($1, $2)")
    values = bind(b"1", b"1970-01-01 00:00:00.123456789+00")
    assert wire.ask(insert, values, execute(), SYNC) == "12CZ"
    wire.ask(query("SELECT epoch_ns(ts) FROM a.fine"))
    assert wire.bodies("D")[0][6:] == b"123456789"


def test_the_items_of_an_array_are_never_rounded(wire):
    assert wire.ask(parse("SELECT 2 = ANY($1)", types=[1007]), bind(b"{1.5}"), SYNC) == "1EZ"


def test_short_text_cannot_take_much_memory(wire):
    assert wire.ask(query("x;" * 100_001)) == "EZ" and wire.state == "54000"
    many = "SELECT " + "$1," * 3000
    assert wire.ask(parse(many, "a"), parse(many, "b"), SYNC) == "1EZ" and wire.state == "54000"


def test_an_empty_query_ends_the_implicit_transaction(wire):
    wire.ask(query("CREATE TABLE a.pending (n INT)"))
    wire.ask(parse("INSERT INTO a.pending VALUES (1)"), bind(), execute(), query(""))
    assert wire.bodies("Z") == [b"I"]
    assert wire.ask(query("FROM a.pending")) == "TDCZ"


def test_a_client_that_does_not_read_holds_back_only_itself(shared, wire):
    with Wire(shared) as slow:
        assert slow.ask(query("FROM range(1000000000000)"), until="D") == "TD"
        assert wire.ask(query("CREATE TABLE a.b AS SELECT 1 AS n; FROM a.b")) == "CTDCZ"
        assert slow.read()[0] == "D"


def test_a_later_version_is_talked_down(shared):
    with Wire(shared, logs_in=False) as wire:
        wire.socket.sendall(struct.pack("!ii", 8, 80877103))
        assert wire.file.read(1) == b"N"
        assert wire.ask(startup(0x30002, **{"_pq_.new": "1"})).startswith("vR")
        assert wire.bodies("v")[0].endswith(text("_pq_.new"))


@pytest.mark.parametrize(
    "first",
    [
        struct.pack("!i", 2**31 - 1),
        struct.pack("!i", 3),
        b"POST / HTTP/1.1\r\n\r\n",
        startup(0x20000),
        startup()[:-1] + b"x",
        struct.pack("!ii", 8, 80877103) + startup(),
        startup() + query("SELECT 1"),
        startup() + b"p" + struct.pack("!i", 100_000),
    ],
)
def test_a_stranger_gets_nothing(strict, first):
    with Wire(strict, logs_in=False) as wire:
        assert wire.ask(first) in ("E", "RE")


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    with Server(Command(tmp_path_factory.mktemp("strict") / "warehouse")) as server:
        yield server


def test_strangers_make_room_for_newer_ones(strict):
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(Wire(strict, logs_in=False)) for _ in range(140)]
        assert crowd[-1].ask(startup(), until="R") == "R"
        assert crowd[0].read() is None


def test_limits_and_stopping(serve):
    server = serve("--no-auth", "--max-sessions", "2", "--idle-timeout", "1s", "--max-body", "1KiB")
    with Wire(server) as resting, Wire(server) as open_one, Wire(server, logs_in=False) as third:
        assert third.ask(startup()) == "RE" and third.state == "53300"
        open_one.ask(query("BEGIN"))
        assert open_one.ask() == "E" and open_one.state == "57P05"
        with Wire(server) as wordy:
            assert wordy.ask(query("SELECT 1" + " " * 2000)) == "E"
        assert resting.ask(query("SELECT 1")) == "TDCZ"
        server.stop()
        assert resting.ask() == "E" and resting.state == "57P01"


@pytest.mark.parametrize("seeds", [30, pytest.param(400, marks=pytest.mark.slow)])
def test_damaged_conversations_leave_the_server_whole(shared, wire, seeds):
    conversation = [
        query("CREATE TEMP TABLE t (n INT, s TEXT); BEGIN; DECLARE c CURSOR FOR FROM range(9)"),
        parse("SELECT $1 / 2, to_char(now(), $2) WHERE 1 = ANY('{1,\"2\"}')", "s", [23]),
        message("D", b"Ss\0"),
        bind(b"7", b"FMDay", name="s", portal="p", wanted=1),
        message("D", b"Pp\0"),
        execute("p", 1),
        query("FETCH 2 FROM c; COPY t FROM STDIN (FORMAT csv)"),
        message("d", b'1,"a\n'),
        message("d", b'b"\n'),
        message("c"),
        query("COPY t TO STDOUT; CLOSE ALL; COMMIT; DEALLOCATE ALL"),
        message("C", b"Pp\0"),
        SYNC,
    ]
    for seed in range(seeds):
        rng = random.Random(seed)
        messages = [bytearray(each) for each in conversation * 2]
        for each in rng.sample(messages, 4):
            place = rng.choice([0, *range(5, len(each))])
            each[place] = rng.choice([0, 255, rng.randrange(256), *b"'\"$();PSEBDC"])
        messages.insert(rng.randrange(len(messages)), rng.choice(messages))
        with Wire(shared) as damaged:
            damaged.socket.sendall(b"".join(messages) + message("X") * 2)
            damaged.ask(until="")
    assert wire.ask(query("SELECT 1")) == "TDCZ"
