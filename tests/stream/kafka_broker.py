"""The real Kafka broker behind the shared tests' interface, through Confluent's client."""

import contextlib
import ctypes
from importlib import metadata

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    OffsetSpec,
    ResourceType,
)
from stream.bound import wait_until
from stream.broker import Broker

RECENT_LIBRDKAFKA = next(
    file.locate()
    for file in metadata.files("confluent-kafka")
    if file.name.startswith("librdkafka")
)


def finish(futures):
    (future,) = futures.values()
    return future.result(120)


def send(producer, topic, payloads, partition=0, keys=None):
    """Returns once the broker has them all."""
    failures = []
    for i, payload in enumerate(payloads):
        producer.produce(
            topic,
            payload,
            keys[i] if keys else None,
            partition,
            on_delivery=lambda error, _: failures.append(error),
        )
    assert producer.flush(120) == 0
    assert not any(failures), next(filter(None, failures))


def system_has_topic_ids():
    return hasattr(ctypes.CDLL("librdkafka.so.1"), "rd_kafka_DescribeTopics")


class KafkaBroker(Broker):
    """With `recent`, Varve is given the librdkafka of Confluent's wheel instead of the system's."""

    def __init__(self, server, recent):
        self.server = server
        self.recent = recent
        self.listener = "PLAINTEXT"
        self.has_topic_ids = recent or system_has_topic_ids()
        self.admin = server.admin()

    def environment(self):
        return {"VARVE_LIBRDKAFKA": str(RECENT_LIBRDKAFKA) if self.recent else ""}

    def url(self, topic):
        return f"kafka://{self.server.address(self.listener)}/{topic}"

    def partition_count(self, topic):
        found = self.admin.list_topics(timeout=60).topics.get(topic)
        return len(found.partitions) if found else 0

    def offset(self, topic, partition, spec):
        """None while the partition has no leader."""
        admin = self.server.admin()
        try:
            return finish(admin.list_offsets({TopicPartition(topic, partition): spec})).offset
        except KafkaException as error:
            if error.args[0].code() == KafkaError._TIMED_OUT:
                raise
            return None

    def wait_for_partitions(self, topic, total):
        wait_until(lambda: self.partition_count(topic) == total)
        wait_until(lambda: self.offset(topic, total - 1, OffsetSpec.latest()) is not None)

    def create(self, topic, partitions, config=None):
        self.server.create_topic(topic, partitions, config)
        self.wait_for_partitions(topic, partitions)

    def configure(self, topic, name, value):
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
        finish(self.admin.incremental_alter_configs([resource]))

    def delete(self, topic):
        finish(self.admin.delete_topics([topic]))
        wait_until(lambda: self.partition_count(topic) == 0)

    def add_partitions(self, topic, total):
        finish(self.admin.create_partitions([NewPartitions(topic, total)]))
        self.wait_for_partitions(topic, total)

    def producer(self, topic, **settings):
        """A new one each time, since one that knew a deleted topic is slow to find the next."""
        producer = self.server.producer(
            enable_idempotence=True,
            queue_buffering_max_messages=2_000_000,
            message_max_bytes=32 << 20,
            retry_backoff_ms=10,
            **settings,
        )
        producer.list_topics(topic, timeout=60)
        return producer

    def produce(self, topic, payloads, partition=0):
        send(self.producer(topic), topic, payloads, partition)

    def trim(self, topic, before, partition=0):
        admin = self.server.admin()
        finish(admin.delete_records([TopicPartition(topic, partition, before)]))

    @contextlib.contextmanager
    def outage(self, crash=False):
        (self.server.kill if crash else self.server.stop)()
        try:
            yield
        finally:
            self.server.start()
            self.admin = self.server.admin()
