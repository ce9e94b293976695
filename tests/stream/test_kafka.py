"""What only Kafka has, on a real broker: transactions, compaction, clusters, TLS and SASL."""

import json
import os
import random

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    OffsetSpec,
    ResourcePatternType,
    ResourceType,
)
from stream.bound import reading, readings, wait_until
from stream.kafka_broker import finish, send
from support.kafka import KEY_PASSWORD, PASSWORD, USER, KafkaServer

pytestmark = pytest.mark.kafka

LOGIN = {"sasl.username": USER, "sasl.password": PASSWORD}


@pytest.fixture(params=["kafka", "recent_kafka"])
def broker(request):
    return request.getfixturevalue(request.param)


def filled(bound, count=10):
    """Under the policy that deletes the most."""
    bound.add(policy="mirror-log")
    bound.produce(readings(0, count))
    bound.once()


def begin(bound, payloads):
    """Leaves a transaction open."""
    producer = bound.broker.producer(bound.topic, transactional_id=os.urandom(8).hex())
    producer.init_transactions(120)
    producer.begin_transaction()
    send(producer, bound.topic, payloads)
    return producer


def end(bound, producer, offset, commit=True):
    """Waits until the marker is in the log, which then ends at `offset`."""
    (producer.commit_transaction if commit else producer.abort_transaction)(120)
    wait_until(lambda: bound.broker.offset(bound.topic, 0, OffsetSpec.latest()) == offset)


def in_log(bound):
    """The offsets of the first partition, as another client reads them."""
    settings = {"group.id": "judge", "enable.auto.commit": False, "enable.partition.eof": True}
    consumer = Consumer(
        bound.broker.server.client_settings() | settings | {"fetch.wait.max.ms": 10}
    )
    consumer.assign([TopicPartition(bound.topic, 0, 0)])
    offsets = []
    while not (message := consumer.poll(120)).error():
        offsets.append(message.offset())
    consumer.close()
    return offsets


def assert_caught_up(bound):
    listed = bound.listed()
    assert (listed["state"], listed["lag"], listed["missed"]) == ("active", 0, 0)


def test_only_committed_transactions_are_read(bound):
    bound.add()
    end(bound, begin(bound, readings(0, 3)), 4)
    end(bound, begin(bound, readings(100, 105)), 10, commit=False)
    bound.once()
    assert bound.numbers() == [0, 1, 2]
    assert_caught_up(bound)

    still_open = begin(bound, readings(3, 5))
    bound.produce(readings(5, 6))
    bound.once()
    assert bound.numbers() == [0, 1, 2]

    end(bound, still_open, 14)
    bound.once()
    assert bound.numbers() == list(range(6))
    assert [row["_offset"] for row in bound.rows()] == in_log(bound) == [0, 1, 2, 10, 11, 12]
    assert_caught_up(bound)


def test_markers_that_expire_are_no_gap(bound):
    bound.add(policy="keep")
    end(bound, begin(bound, readings(0, 3)), 4)
    bound.once()
    bound.broker.trim(bound.topic, 4)
    bound.once()
    assert_caught_up(bound)


def test_compaction_leaves_holes_that_are_no_gaps(bound):
    bound.topic = f"compacted{os.urandom(6).hex()}"
    config = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    bound.broker.create(bound.topic, 1, config)
    bound.add()
    producer = bound.broker.producer(bound.topic)
    send(producer, bound.topic, readings(0, 4), keys=["kept", "a", "b", "a"])
    bound.once()

    # This replaces the last message that was read. The cleaner leaves the newest segment alone.
    send(producer, bound.topic, readings(4, 10), keys=["a", "b", "a", "b", "a", "b"])
    wait_until(lambda: in_log(bound)[-1] == 9)
    send(producer, bound.topic, readings(10, 11), keys=["newest"])
    wait_until(lambda: in_log(bound) == [0, 8, 9, 10])
    bound.once()
    assert bound.numbers() == [0, 1, 2, 3, 8, 9, 10]
    assert_caught_up(bound)


def test_a_new_topic_with_a_marker_at_our_offset_is_not_the_old_one(bound):
    filled(bound)
    bound.broker.recreate(bound.topic)
    end(bound, begin(bound, readings(50, 59)), 10)
    bound.produce(readings(59, 65))
    if bound.broker.has_topic_ids:
        bound.once()
        assert bound.numbers() == list(range(50, 65))
    else:
        assert "went back" in bound.once(status=1)
        assert bound.numbers() == list(range(10))


def test_a_new_compacted_topic_with_a_hole_at_our_offset_is_not_the_old_one(bound):
    filled(bound)
    bound.broker.recreate(bound.topic)
    bound.broker.configure(bound.topic, "cleanup.policy", "compact")
    producer = bound.broker.producer(bound.topic, transactional_id=os.urandom(8).hex())
    producer.init_transactions(120)
    for start, stop, offset in ((50, 59, 10), (59, 65, 17)):
        producer.begin_transaction()
        send(
            producer, bound.topic, readings(start, stop), keys=[str(n) for n in range(start, stop)]
        )
        end(bound, producer, offset)
    bound.once(status=0 if bound.broker.has_topic_ids else 1)
    assert bound.numbers() == list(range(50, 65) if bound.broker.has_topic_ids else range(10))


def test_a_topic_that_is_replaced_under_a_runner_is_never_mixed_in(bound):
    bound.add("--batch-age", "0s", policy="keep")
    with bound.running() as runner:
        bound.produce(readings(0, 10))
        wait_until(lambda: len(bound.numbers()) == 10)
        bound.broker.recreate(bound.topic)
        bound.produce(readings(50, 80))
        wait_until(lambda: runner.process.poll() is not None or len(bound.numbers()) > 10)
        if runner.process.poll() is None:
            wait_until(lambda: bound.numbers() == [*range(10), *range(50, 80)])
        else:
            assert not bound.broker.has_topic_ids, runner.said
            assert bound.numbers() == list(range(10))


def test_retention_of_the_broker_itself_is_mirrored(bound):
    filled(bound)
    bound.broker.configure(bound.topic, "retention.ms", "1")
    wait_until(lambda: bound.broker.offset(bound.topic, 0, OffsetSpec.earliest()) == 10)
    bound.once()
    assert bound.exists()
    assert bound.numbers() == []
    assert_caught_up(bound)


def test_every_codec_and_a_large_message(bound):
    bound.topic = f"large{os.urandom(6).hex()}"
    bound.broker.create(bound.topic, 1, {"max.message.bytes": str(32 << 20)})
    bound.add()
    for i, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        producer = bound.broker.producer(bound.topic, compression_type=codec)
        send(producer, bound.topic, readings(100 * i, 100 * i + 100))
    large = random.Random(1).randbytes(6 << 20).hex()
    bound.produce([reading(400, device=large)])
    bound.once()
    bound.once()
    assert bound.numbers() == list(range(401))
    assert bound.rows()[-1]["device"] == large


def test_the_broker_is_left_as_it_was(bound):
    filled(bound)
    bound.broker.delete(bound.topic)
    bound.once()
    bound.listed()
    assert bound.broker.partition_count(bound.topic) == 0
    groups = bound.broker.admin.list_consumer_groups().result(120)
    assert [group.group_id for group in groups.valid if group.group_id != "judge"] == []


def test_another_cluster_at_the_same_address_deletes_nothing(bound, tmp_path):
    filled(bound)
    server = bound.broker.server
    with (
        bound.running() as runner,
        bound.broker.outage(),
        KafkaServer(tmp_path, server.ports) as other,
    ):
        wait_until(lambda: "another cluster" in runner.said)
        assert "another cluster" in bound.once(status=1)
        other.create_topic(bound.topic, 1)
        assert "another cluster" in bound.once(status=1)
    assert bound.numbers() == list(range(10))

    bound.produce(readings(10, 12))
    bound.once()
    assert bound.numbers() == list(range(12))


def test_a_broker_that_crashes_deletes_nothing(bound):
    bound.add("--batch-age", "0s")
    with bound.running() as runner:
        bound.produce(readings(0, 10))
        wait_until(lambda: len(bound.numbers()) == 10)
        with bound.broker.outage(crash=True):
            wait_until(lambda: "trying again" in runner.said)
        bound.produce(readings(10, 20))
        wait_until(lambda: bound.numbers() == list(range(20)))
        runner.stop()
        assert "was deleted" not in runner.said


class Secured:
    """A binding on a listener that wants TLS, SASL or both."""

    def __init__(self, bound, listener):
        self.bound = bound
        self.folder = bound.broker.server.folder
        self.secrets = bound.varve.warehouse.with_name("kafka.conf")
        stored = {"security.protocol": listener}
        if "SASL" in listener:
            stored["sasl.mechanism"] = "PLAIN"
        if "SSL" in listener:
            stored["ssl.ca.location"] = self.folder / "broker.crt"
        self.right = LOGIN if "SASL" in listener else self.certificate("client")
        bound.broker.listener = listener
        bound.add(*(f"--source-option={name}={value}" for name, value in stored.items()))
        bound.produce(readings(0, 10))
        self.once(self.right)
        assert bound.numbers() == list(range(10))

    def certificate(self, name, password=KEY_PASSWORD):
        return {
            "ssl.certificate.location": self.folder / f"{name}.crt",
            "ssl.key.location": self.folder / f"{name}.key",
            "ssl.key.password": password,
        }

    def run(self, settings, *arguments, status=0):
        self.secrets.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        done = self.bound.varve.run(
            "bind", *arguments, "--source-config", self.secrets, status=status
        )
        for name, value in settings.items():
            assert "password" not in name or value not in done.stdout + done.stderr
        return done

    def once(self, settings, status=0):
        return self.run(settings, "run", "--once", status=status).stderr

    def refused(self, settings):
        """What the failure says. librdkafka must have logged nothing, and the table be whole."""
        said = self.once(settings, status=1)
        assert all(line.startswith(("varve:", "temps:")) for line in said.splitlines()), said
        assert self.bound.numbers() == list(range(10))
        return said

    def assert_no_secret_is_stored(self):
        for file in filter(lambda path: path.is_file(), self.bound.varve.warehouse.rglob("*")):
            assert PASSWORD.encode() not in file.read_bytes()
            assert KEY_PASSWORD.encode() not in file.read_bytes()


@pytest.mark.parametrize("listener", ["SASL_PLAINTEXT", "SASL_SSL"])
def test_sasl(bound, listener):
    secured = Secured(bound, listener)
    assert "Authentication failed" in secured.refused(LOGIN | {"sasl.password": "wrong-horse"})
    assert "sasl.password" in secured.refused({})
    assert json.loads(secured.run(LOGIN, "ls", "--json").stdout)[0]["lag"] == 0
    secured.assert_no_secret_is_stored()


def test_tls_with_a_client_certificate(bound):
    secured = Secured(bound, "SSL")
    assert "Kafka topic" in secured.refused(secured.certificate("stranger"))
    assert "ssl.key.location" in secured.refused(secured.certificate("client", "wrong-staple"))
    distrust = {"ssl.ca.location": secured.folder / "stranger.crt"}
    assert "certificate verify failed" in secured.refused(secured.right | distrust)
    secured.assert_no_secret_is_stored()


def grant(bound, principal, operation):
    """Once a topic has a rule, those whom no rule allows are denied."""
    rule = AclBinding(
        ResourceType.TOPIC,
        bound.topic,
        ResourcePatternType.LITERAL,
        f"User:{principal}",
        "*",
        operation,
        AclPermissionType.ALLOW,
    )
    finish(bound.broker.admin.create_acls([rule]))


def test_a_topic_that_we_may_not_see_is_not_deleted(bound):
    secured = Secured(bound, "SASL_PLAINTEXT")
    grant(bound, "another", AclOperation.READ)
    bound.produce(readings(10, 12))
    assert "authorization failed" in secured.refused(LOGIN)

    grant(bound, USER, AclOperation.DESCRIBE)
    assert "authorization failed" in secured.refused(LOGIN)

    grant(bound, USER, AclOperation.READ)
    bound.produce(readings(12, 13))
    secured.once(LOGIN)
    assert bound.numbers() == list(range(13))
