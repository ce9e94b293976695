"""`Lake.bindings`."""

import subprocess
import sys
import threading

import pytest
import varve
from stream.bound import TABLE, reading, readings
from stream.iggy_server import PASSWORD, USERNAME

LOGIN = {"username": USERNAME, "password": PASSWORD}


@pytest.fixture
def bindings(on_iggy):
    on_iggy.topic = on_iggy.broker.new_topic()
    bindings = on_iggy.lake().bindings
    bindings.add(
        "temps",
        source=on_iggy.broker.url(on_iggy.topic),
        table=TABLE,
        schema="device:string,ts:timestamptz,n:long",
        time_column="ts",
        fields={"device": "/tags/id"},
        batch_age="0s",
    )
    return bindings


def test_from_add_to_drop(on_iggy, bindings):
    on_iggy.produce([reading(0, tags={"id": "x"}), b"?"])
    events = []
    (report,) = bindings.run("temps", once=True, source_options=LOGIN, on_event=events.append)
    assert (report["messages"], report["rows"], report["dead_letters"]) == (2, 1, 1)
    assert [event["event"] for event in events] == ["commit", "dead-letters"]
    assert on_iggy.rows()[0]["device"] == "x"
    assert bindings.list(source_options=LOGIN)[0]["lag"] == 0
    assert bindings.run([], once=True) == []

    policy = {"kind": "max_rows", "rows": 5}
    changed = bindings.set("temps", policy=policy, fields={"device": None}, batch_age=None)
    assert (changed["policy"], changed["fields"], changed["settings"]) == ("max-rows=5", {}, {})
    assert bindings.list(offline=True)[0]["lag"] is None

    bindings.drop("temps", drop_tables=True)
    assert bindings.list() == []
    assert on_iggy.lake().tables() == ["varve.bindings"]
    with pytest.raises(varve.NotFoundError, match="no binding 'temps'"):
        bindings.run("temps")


def test_a_run_ends_when_told_to(on_iggy, bindings):
    on_iggy.produce(readings(0, 3))
    stop = threading.Event()
    (report,) = bindings.run(source_options=LOGIN, on_event=lambda event: stop.set(), stop=stop)
    assert report["messages"] == 3


def test_an_exception_in_the_callback_ends_the_run(on_iggy, bindings):
    on_iggy.produce(readings(0, 3))
    with pytest.raises(KeyError):
        bindings.run(source_options=LOGIN, on_event=lambda event: event["absent"])
    assert on_iggy.numbers() == [0, 1, 2]


def test_a_failure_is_raised(bindings):
    with pytest.raises(varve.StorageError, match="invalid_credentials"):
        bindings.run(once=True, source_options=LOGIN | {"password": "wrong"})


def test_only_bindings_load_their_library(tmp_path):
    script = """
import sys, varve
loaded = lambda name: name in open("/proc/self/maps").read()
bindings = varve.Lake(sys.argv[1]).bindings
assert not loaded("libvarve_stream")
bindings.list()
assert loaded("libvarve_stream") and not loaded("librdkafka")
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
