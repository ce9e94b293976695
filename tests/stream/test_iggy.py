"""What only Iggy does, and servers that only seem to be Iggy."""

import time
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from stream.bound import Bound, reading, readings, wait_until
from stream.iggy_broker import IggyStandIn
from stream.iggy_server import NOT_FOUND, error


@pytest.fixture
def filled(on_iggy):
    on_iggy.add("--batch-age", "0s")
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
