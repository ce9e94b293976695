"""An acknowledged row is stored once: after kills, beside another server, and in an outage."""

import http.client
import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.command import Command
from support.proxy import Proxy, s3_error
from support.seaweed import KEYS
from support.server import Server, eventually

PARTS = 3


class Client:
    """Sends numbered batches to a table without dedup. With keys it resends the one in doubt, as a
    real client does; without, it moves on."""

    def __init__(self, name, has_keys):
        self.name, self.has_keys = name, has_keys
        self.number = 0
        self.acknowledged = set()

    def send(self, server, connection=None):
        batch = f"{self.name}-{self.number}"
        rows = [{"batch": batch, "part": part} for part in range(PARTS)]
        headers = {"Idempotency-Key": batch} if self.has_keys else {}
        self.number += not self.has_keys
        try:
            reply = server.post("a.b", rows, "dedup=none", headers, connection=connection)
        except (OSError, http.client.HTTPException):
            return False
        assert reply.status in (200, 503), reply.body
        if reply.status == 200:
            self.acknowledged.add(batch)
            self.number += self.has_keys
        return reply.status == 200

    def load(self, server, progress):
        connection = server.connect()
        while self.send(server, connection):
            progress.set()
        connection.close()


def new_clients():
    return [Client(f"c{number}", has_keys=number % 2 == 0) for number in range(4)]


def check(command, clients):
    """Returns the batches that are stored though they were never acknowledged."""
    stored = Counter(
        (batch, int(part)) for batch, part in command.rows("SELECT batch, part FROM a.b")
    )
    batches = {batch for batch, _ in stored}
    acknowledged = set().union(*(client.acknowledged for client in clients))
    assert acknowledged and not acknowledged - batches, "rows were lost"
    assert stored == Counter(itertools.product(batches, range(PARTS))), "doubled or torn"
    assert command.json("check", "a.b")["ok"]
    return batches - acknowledged


def interrupt_load(server, clients, chance, end):
    progress = threading.Event()
    with ThreadPoolExecutor(len(clients)) as pool:
        loads = [pool.submit(client.load, server, progress) for client in clients]
        try:
            # Some kills fall into the start, and so into the replay of the journal.
            assert chance.random() < 0.15 or progress.wait(60)
            time.sleep(chance.random() * 0.03)
        finally:
            end()
        for load in loads:
            load.result()


@pytest.mark.parametrize("has_journal", [False, True])
@pytest.mark.parametrize("kills", [12, pytest.param(200, marks=pytest.mark.slow)])
def test_kills_under_load_lose_no_row_and_double_none(command, lake, tmp_path, kills, has_journal):
    flags = ["--journal", tmp_path / "journal", "--commit-every", "20ms"] * has_journal
    token = lake.tokens.add("load", access="write")
    chance = random.Random(kills)
    clients = new_clients()
    for _ in range(kills):
        with Server(command, *flags, token=token) as server:
            interrupt_load(server, clients, chance, server.kill)
    with Server(command, *flags, token=token) as server:
        assert all(client.send(server) for client in clients)
    doubtful = check(command, clients)
    assert {batch.partition("-")[0] for batch in doubtful} <= {"c1", "c3"}


@pytest.mark.parametrize("has_journal", [False, True])
def test_sigterm_answers_every_request_that_it_stores(command, tmp_path, has_journal):
    flags = ["--no-auth", *["--journal", tmp_path / "journal"] * has_journal]
    chance = random.Random(5)
    clients = new_clients()
    for _ in range(3):
        with Server(command, *flags) as server:
            interrupt_load(server, clients, chance, server.stop)
    assert check(command, clients) == set()


def in_bucket(seaweed, endpoint):
    env = KEYS | {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1"}
    return Command(f"s3://{seaweed.new_folder()}", env=env)


def test_servers_share_a_bucket(seaweed, tmp_path):
    command = in_bucket(seaweed, seaweed.endpoint)
    clients = new_clients()
    with (
        Server(command) as first,
        Server(
            command, "--journal", tmp_path / "j", "--commit-every", "100ms", token=first.token
        ) as second,
        Server(command, token=first.token) as third,
    ):

        def work(client, server):
            while len(client.acknowledged) < 8:
                client.send(server)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, clients, [first, second, third, first]))

        # A client that is not sure of one server's answer may ask the other.
        clients[0].number = 0
        assert clients[0].send(third)
        clients[2].number = 0
        assert clients[2].send(second)
    assert check(command, clients) == set()


def test_with_a_journal_an_outage_of_the_bucket_refuses_nothing(seaweed, tmp_path):
    clients = new_clients()
    with Proxy(seaweed.port) as proxy:
        command = in_bucket(seaweed, proxy.endpoint)
        with Server(command, "--journal", tmp_path / "j", "--commit-every", "100ms") as server:
            assert clients[0].send(server)
            proxy.rule = lambda request: s3_error(403, "AccessDenied")
            while "the known ones stand" not in server.log():
                assert all(client.send(server) for client in clients)
                time.sleep(0.1)
            assert all(client.send(server) for client in clients)
            assert server.metrics()["varve_commit_failures_total"] > 0

            # These need the bucket, and a retry can help.
            assert server.post("a.new", {"v": 1}).status == 503
            assert server.request("GET", "/api", token="varve_" + "0" * 48).status == 503
            proxy.heal()
            eventually(
                lambda: server.request("GET", "/api", token="varve_" + "0" * 48).status == 401
            )
        assert check(command, clients) == set()


def test_a_bucket_that_hangs_holds_up_only_the_requests_that_need_it(seaweed, tmp_path):
    client = Client("c", has_keys=True)
    is_back = threading.Event()
    with Proxy(seaweed.port) as proxy, ThreadPoolExecutor(40) as pool:
        command = in_bucket(seaweed, proxy.endpoint)
        with Server(command, "--journal", tmp_path / "j", "--commit-every", "1h") as server:
            assert client.send(server)
            proxy.rule = lambda request: "/new" in request.target and is_back.wait() and None
            try:
                stuck = [pool.submit(server.post, f"a.new{n}", {"v": n}) for n in range(40)]
                eventually(lambda: sum(each.done() for each in stuck) == 39)
                assert client.send(server)
            finally:
                is_back.set()
            assert Counter(each.result().status for each in stuck) == {200: 1, 503: 39}
        assert check(command, [client]) == set()


def test_a_failed_commit_is_a_5xx_and_stores_nothing(seaweed):
    clients = new_clients()
    with Proxy(seaweed.port) as proxy:
        command = in_bucket(seaweed, proxy.endpoint)
        with Server(command) as server:
            assert clients[0].send(server)
            proxy.rule = lambda request: request.method == "PUT" and s3_error(403, "AccessDenied")
            assert not any(client.send(server) for client in clients)
            proxy.heal()
            assert all(client.send(server) for client in clients)
        assert check(command, clients) == set()
