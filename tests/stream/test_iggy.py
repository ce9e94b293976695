"""What only Iggy does, and servers that only seem to be Iggy."""

import time
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from stream.bound import TABLE, Bound, reading, readings, wait_until
from stream.iggy_broker import IggyStandIn
from stream.iggy_server import HOUR_US, NOT_FOUND, error


@pytest.fixture
def filled(on_iggy):
    on_iggy.add("--batch-age", "0s", policy="mirror-log")
    on_iggy.produce(readings(0, 5))
    on_iggy.once()
    return on_iggy


def everywhere(reply):
    return lambda method, path: reply


def after_login(reply):
    return lambda method, path: reply if method == "GET" else None


def on_polls(reply):
    return lambda method, path: reply if "/messages" in path else None


FAULTS = {
    "401": after_login((401, "")),
    "403": after_login((403, error(41, "unauthorized"))),
    "500": after_login((500, NOT_FOUND)),
    "503": everywhere((503, "")),
    "another server": everywhere((404, NOT_FOUND)),
    "a web page": everywhere((200, "<html>hello</html>")),
    "a proxy's 404": after_login((404, "<html>Not Found</html>")),
    "a gateway's 404": after_login((404, {"message": "no route"})),
    "a bare 404": after_login((404, "")),
    "404 on polls": on_polls((404, NOT_FOUND)),
    "no identity": after_login((200, {"partitions": []})),
    "cut short": on_polls((200, '{"messages":[{"header":{"offset":4},"payl')),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_is_no_deletion(filled, fault):
    filled.broker.server.fault = FAULTS[fault]
    filled.once(status=1)
    assert filled.listed()["state"] == "unreachable"
    assert filled.numbers() == list(range(5))
    filled.broker.server.fault = None
    filled.produce(readings(5, 6))
    filled.once()
    assert filled.numbers() == list(range(6))


def test_a_timeout_is_no_deletion(filled):
    filled.varve("bind", "set", "temps", "--timeout", "1s")
    filled.broker.server.fault = lambda method, path: time.sleep(30 if method == "GET" else 0)
    assert "cannot get the topic" in filled.once(status=1)
    assert filled.numbers() == list(range(5))


def test_one_stray_404_is_no_deletion(filled):
    replies = [(404, NOT_FOUND)]
    filled.broker.server.fault = lambda method, path: method == "GET" and replies and replies.pop()
    filled.once()
    assert filled.numbers() == list(range(5))


@pytest.mark.parametrize("policy", ["mirror-log", "keep"])
def test_a_restart_that_moves_the_creation_time_leaves_the_same_topic(filled, policy):
    filled.varve("bind", "set", "temps", "--policy", policy)
    uuid = filled.varve.json("info", TABLE)["uuid"]
    filled.broker.server.restart()
    filled.produce(readings(5, 7))
    assert filled.listed()["state"] == "active"
    filled.once()
    assert filled.numbers() == list(range(7))
    assert (filled.listed()["generation"], filled.varve.json("info", TABLE)["uuid"]) == (0, uuid)

    # The new time has been learned, so no message is needed again.
    filled.broker.trim(filled.topic, 7)
    filled.once()


def test_a_restart_under_a_runner_loses_and_doubles_nothing(filled):
    filled.varve("bind", "set", "temps", "--policy", "keep", "--batch-age", "1s")
    with filled.running() as runner:
        filled.produce([reading(5)])
        wait_until(lambda: 5 in filled.numbers())
        filled.broker.server.restart()
        filled.produce([reading(6)])
        wait_until(lambda: 6 in filled.numbers())
        runner.stop()
    assert [(row["_generation"], row["n"]) for row in filled.rows()] == [(0, n) for n in range(7)]


@pytest.mark.parametrize("damage", ["expired", "lost its tail", "made again at once", "older"])
def test_another_creation_time_that_no_message_explains_stops_the_binding(filled, damage):
    server = filled.broker.server
    server.restart()
    if damage == "expired":
        filled.broker.trim(filled.topic, 5)
    elif damage == "lost its tail":
        server.topics[filled.topic].partitions[0].messages.pop()
    else:
        server.creation_gap_us = 10**6 if damage == "made again at once" else -HOUR_US
        filled.broker.recreate(filled.topic)
        filled.produce(readings(0, 5))
    filled.produce(readings(5, 8))
    assert "Nothing was deleted" in filled.once(status=1)
    assert filled.numbers() == list(range(5))


@pytest.mark.parametrize("relays", [True, False])
def test_a_node_that_is_catching_up_is_not_believed(filled, relays):
    server = filled.broker.server
    server.is_catching_up, server.relays = True, relays
    assert ("HTTP 404" if relays else "HTTP 307") in filled.once(status=1)
    assert filled.numbers() == list(range(5))
    server.is_catching_up = False
    filled.produce(readings(5, 6))
    filled.once()
    assert filled.numbers() == list(range(6))


def test_an_absence_must_last(filled):
    replies = [(404, NOT_FOUND)] * 6
    filled.broker.server.fault = lambda method, path: method == "GET" and replies and replies.pop()
    assert "is there again" in filled.once(status=1)
    assert filled.numbers() == list(range(5))


@pytest.mark.parametrize("renamed", ["topic", "stream", "topic, and its name taken"])
def test_what_was_renamed_is_not_deleted(filled, renamed):
    filled.varve("bind", "set", "temps", "--timeout", "1s")
    server, old_name = filled.broker.server, filled.topic
    if renamed == "stream":
        server.stream = "works"
    else:
        filled.topic = "archive"
        server.topics["archive"] = server.topics.pop(old_name)
    if "taken" in renamed:
        filled.broker.create(old_name, 1)
    assert "renamed" in filled.once(status=1)
    filled.varve("bind", "set", "temps", "--source", filled.broker.url(filled.topic))
    filled.produce(readings(5, 6))
    filled.once()
    assert filled.numbers() == list(range(6))


def test_a_user_who_cannot_look_for_a_new_name_drops_nothing(filled):
    filled.varve("bind", "set", "temps", "--timeout", "1s")
    filled.broker.delete(filled.topic)
    refusal = (403, error(41, "unauthorized"))
    filled.broker.server.fault = lambda method, path: path.startswith("/streams?") and refusal
    assert "may not read all streams" in filled.once(status=1)
    assert filled.numbers() == list(range(5))


def test_a_deleted_stream_takes_its_topics_along(filled):
    filled.varve("bind", "set", "temps", "--timeout", "1s")
    filled.broker.server.stream = None
    assert "is dropped" in filled.once()
    assert not filled.exists()


def test_an_empty_poll_proves_nothing(filled):
    filled.varve("bind", "set", "temps", "--timeout", "1s")
    filled.broker.server.fault = on_polls((200, {"count": 0, "messages": []}))
    filled.once()
    filled.produce(readings(5, 6))
    assert "does not deliver" in filled.once(status=1)
    assert filled.numbers() == list(range(5))


@pytest.mark.parametrize("refill", [0, 2, 5, 9])
@pytest.mark.parametrize("policy", ["mirror-log", "keep"])
def test_a_purge_stops_the_binding_until_it_is_restarted(filled, refill, policy):
    filled.varve("bind", "set", "temps", "--policy", policy)
    assert "has not stopped" in filled.varve.error("bind", "set", "temps", "--restart")
    filled.broker.purge(filled.topic)
    filled.produce(readings(100, 100 + refill))
    assert "went back" in filled.once(status=1)
    filled.produce(readings(100 + refill, 120))
    filled.broker.trim(filled.topic, 10)
    assert "--restart" in filled.once(status=1)
    assert filled.listed()["state"] == "stopped"
    assert filled.numbers() == list(range(5))

    filled.varve("bind", "set", "temps", "--restart")
    filled.once()
    assert filled.numbers() == [*(range(5) if policy == "keep" else []), *range(110, 120)]


@pytest.mark.parametrize("change", ["purge", "recreate"])
def test_a_log_that_is_swapped_between_two_polls_is_noticed(filled, change):
    filled.varve("bind", "set", "temps", "--policy", "keep")
    with filled.running() as runner:
        filled.produce(readings(5, 6))
        wait_until(lambda: 5 in filled.numbers())
        with filled.broker.server.lock:
            getattr(filled.broker, change)(filled.topic)
            filled.produce(readings(100, 110))
        if change == "purge":
            assert runner.process.wait(60) == 1
        else:
            wait_until(lambda: 100 in filled.numbers())
    assert filled.numbers() == [*range(6), *(range(100, 110) if change == "recreate" else [])]


def test_messages_that_expire_under_a_running_binding_are_a_gap(filled):
    with filled.running() as runner:
        filled.produce(readings(5, 6))
        wait_until(lambda: 5 in filled.numbers())
        with filled.broker.server.lock:
            filled.produce(readings(6, 10))
            filled.broker.trim(filled.topic, 8)
        wait_until(lambda: filled.numbers() == [8, 9])
        runner.stop()
        assert "offsets 6 to 7" in runner.said


def test_an_expired_token_is_replaced(filled):
    with filled.running() as runner:
        for n in (5, 6):
            filled.broker.server.tokens.clear()
            filled.produce([reading(n)])
            wait_until(lambda n=n: n in filled.numbers())
        runner.stop()


def test_only_three_routes_are_used_and_no_offset_is_stored(filled):
    topic = f"/streams/plant/topics/{filled.topic}"
    requests = filled.broker.server.requests
    assert {(method, urlsplit(path).path) for method, path in requests} == {
        ("POST", "/users/login"),
        ("GET", topic),
        ("GET", topic + "/messages"),
    }
    assert all("auto_commit=false" in path for _, path in requests if "?" in path)


def test_many_partitions_from_1_and_odd_names(tmp_path):
    with closing(IggyStandIn(stream="north plant", first_partition=1)) as iggy:
        bound = Bound(iggy, tmp_path)
        bound.topic = "temp #1 °C"
        iggy.create(bound.topic, 20)
        bound.add()
        for n in range(20):
            bound.produce([reading(n, device="x" * (200_000 if n == 3 else 1))], n)
        bound.once()
        assert [row["_partition"] for row in bound.rows()] == list(range(1, 21))


def test_credentials(filled, tmp_path):
    login = [
        f"{name[5:].lower()} = {filled.varve.env.pop(name)}" for name in filled.broker.environment()
    ]
    assert "IGGY_PASSWORD" in filled.once(status=1)
    (tmp_path / "login").write_text("\n".join(["# Iggy", *login]))
    filled.varve("bind", "run", "--once", "--source-config", tmp_path / "login")
    files = [path for path in filled.varve.warehouse.rglob("*") if path.is_file()]
    assert not any(b"sesame" in path.read_bytes() for path in files)
