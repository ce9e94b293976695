"""Bindings in a bucket and in a REST catalog, also when those are slow or lose replies."""

import re
import threading
import time

import pytest
from stream.bound import Bound, readings, wait_until
from support.proxy import DROP, Proxy, s3_error
from support.rest_catalog import RestCatalog
from support.seaweed import KEY_ID, SECRET


@pytest.fixture
def proxy(seaweed):
    with Proxy(seaweed.port) as proxy:
        yield proxy


@pytest.fixture
def in_bucket(iggy, seaweed, proxy):
    storage = {
        "aws_endpoint": proxy.endpoint,
        "aws_access_key_id": KEY_ID,
        "aws_secret_access_key": SECRET,
        "max_retries": "0",
    }
    return Bound(iggy, f"s3://{seaweed.new_folder()}", storage)


@pytest.fixture
def in_catalog(iggy, tmp_path):
    with RestCatalog(tmp_path) as catalog:
        yield Bound(iggy, tmp_path / "lake", {"catalog": catalog.url})


@pytest.mark.parametrize("place", ["in_bucket", "in_catalog"])
def test_a_whole_life(request, place):
    bound = request.getfixturevalue(place)
    bound.add(policy="mirror-log")
    bound.produce([*readings(0, 6), b"bad"])
    bound.once()
    bound.broker.trim(bound.topic, 4)
    bound.once()
    assert (bound.numbers(), len(bound.letters())) == ([4, 5], 1)
    bound.broker.delete(bound.topic)
    bound.once()
    assert bound.lake().tables() == ["varve.bindings"]


def commits_to(folder, request):
    return request.method == "PUT" and re.search(rf"/{folder}/metadata/v\d+\.", request.path)


@pytest.mark.parametrize("lands", [True, False])
@pytest.mark.parametrize("folder", ["temp", "temp_dead_letters"])
def test_a_commit_whose_outcome_is_unknown(in_bucket, proxy, folder, lands):
    in_bucket.add("--batch-age", "0s")
    in_bucket.produce([b"first"])
    in_bucket.once()
    in_bucket.produce([*readings(0, 5), b"second"])
    is_dark = threading.Event()

    def go_dark(request):
        if is_dark.is_set():
            return s3_error(500, "InternalError")
        if not commits_to(folder, request):
            return None
        if lands:
            request.forward()
        is_dark.set()
        return DROP

    proxy.rule = go_dark
    with in_bucket.running() as runner:
        wait_until(lambda: "trying again" in runner.said)
        proxy.heal()
        in_bucket.produce(readings(5, 6))
        wait_until(lambda: 5 in in_bucket.numbers())
        runner.stop()
    assert in_bucket.numbers() == list(range(6))
    assert [letter["payload"] for letter in in_bucket.letters()] == [b"first", b"second"]


def is_in_drop_of(folder, request):
    return request.method == "DELETE" and request.path.endswith(f"/{folder}/metadata/varve-head")


STALLS = {
    "before it looks at the rows": lambda request: "/temp/data/" in request.path,
    "before it notes the new start": lambda request: commits_to("bindings", request),
    "before it opens the letters": lambda request: "temp_dead_letters" in request.target,
    "while it drops the letters": lambda request: is_in_drop_of("temp_dead_letters", request),
    "before it drops the table": lambda request: (
        request.method == "PUT" and request.path.endswith("/temp/metadata/version-hint.text")
    ),
    "while it drops the table": lambda request: is_in_drop_of("temp", request),
}


@pytest.mark.parametrize("stall", STALLS)
def test_a_stalled_runner_leaves_the_next_topics_tables(in_bucket, seaweed, proxy, stall):
    in_bucket.add(policy="keep-until-source-deleted")
    in_bucket.produce([*readings(0, 3), b"old"])
    in_bucket.once()
    in_bucket.broker.recreate(in_bucket.topic)
    in_bucket.produce([*readings(50, 53), b"new"])
    is_held, is_released = threading.Event(), threading.Event()

    def hold(request):
        if STALLS[stall](request):
            is_held.set()
            is_released.wait(60)

    storage = in_bucket.storage | {"aws_endpoint": f"http://127.0.0.1:{seaweed.port}"}
    other = Bound(in_bucket.broker, in_bucket.varve.warehouse, storage)
    proxy.rule = hold
    with in_bucket.running("--once") as runner:
        assert is_held.wait(20)
        other.once()
        in_bucket.broker.trim(in_bucket.topic, 4)
        is_released.set()
        status = runner.process.wait(60)
        assert other.numbers() == [50, 51, 52]
        assert [letter["payload"] for letter in other.letters()] == [b"new"]
        assert status == 0, runner.said


def test_a_slow_store_slows_the_polling(in_bucket, proxy):
    in_bucket.add("--batch-size", "1KiB")
    in_bucket.produce(readings(0, 40000))
    is_held, is_released = threading.Event(), threading.Event()

    def hold(request):
        if commits_to("temp", request):
            is_held.set()
            is_released.wait(60)

    proxy.rule = hold
    with in_bucket.running() as runner:
        assert is_held.wait(60)
        time.sleep(1)
        polls = [path for _, path in in_bucket.broker.server.requests if "kind=offset" in path]
        is_released.set()
        assert len(polls) <= 3  # Two batches of one poll each, and perhaps a look back.
        wait_until(lambda: in_bucket.listed()["lag"] == 0)
        runner.stop()
    assert in_bucket.numbers() == list(range(40000))
