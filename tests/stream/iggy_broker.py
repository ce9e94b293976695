"""Iggy as a Broker: the stand-in, and a real server."""

import base64
import json
import os
import urllib.request
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from stream.broker import Broker
from stream.iggy_server import PASSWORD, USERNAME, IggyServer, Partition


class IggyStandIn(Broker):
    def __init__(self, **options):
        self.server = IggyServer(**options)

    def close(self):
        self.server.stop()

    def environment(self):
        return {"IGGY_USERNAME": USERNAME, "IGGY_PASSWORD": PASSWORD}

    def url(self, topic):
        return f"iggy://127.0.0.1:{self.server.port}/{self.server.stream}/{topic}"

    def create(self, topic, partitions):
        with self.server.lock:
            self.server.create(topic, partitions)

    def delete(self, topic):
        with self.server.lock:
            del self.server.topics[topic]

    def recreate(self, topic, partitions=1):
        with self.server.lock:
            super().recreate(topic, partitions)

    def add_partitions(self, topic, total):
        partitions = self.server.topics[topic].partitions
        partitions += [Partition() for _ in range(total - len(partitions))]

    def produce(self, topic, payloads, partition=0):
        with self.server.lock:
            self.server.topics[topic].partitions[partition].append([p or b"" for p in payloads])

    def trim(self, topic, before, partition=0):
        with self.server.lock:
            self.server.topics[topic].partitions[partition].trim(before)

    def purge(self, topic):
        """The topic keeps its id and creation time, and its offsets start again."""
        with self.server.lock:
            for partition in self.server.topics[topic].partitions:
                partition.low, partition.messages = 0, []

    @contextmanager
    def outage(self):
        self.server.stop()
        try:
            yield
        finally:
            self.server.restart()
            self.server.start()


class RealIggy(Broker):
    """The server at $IGGY_URL, such as http://127.0.0.1:3000, in a stream of its own."""

    has_topic_ids = False  # Not for topics that are made within a minute of each other.

    def __init__(self):
        self.base = os.environ["IGGY_URL"].rstrip("/")
        self.stream = f"varve-test-{uuid.uuid4().hex[:12]}"
        self.token = ""
        login = {"username": os.environ["IGGY_USERNAME"], "password": os.environ["IGGY_PASSWORD"]}
        self.token = self.call("POST", "/users/login", login)["access_token"]["token"]
        self.call("POST", "/streams", {"name": self.stream})

    def close(self):
        self.call("DELETE", f"/streams/{self.stream}")

    def call(self, method, path, body=None):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.base + path, data, headers, method=method)
        with urllib.request.urlopen(request, timeout=30) as reply:
            return json.loads(reply.read() or "null")

    def path(self, topic):
        return f"/streams/{self.stream}/topics/{topic}"

    def url(self, topic):
        return f"iggy://{urlsplit(self.base).netloc}/{self.stream}/{topic}"

    def create(self, topic, partitions):
        settings = {"compression_algorithm": "none", "max_topic_size": 0, "message_expiry": 0}
        body = {"name": topic, "partitions_count": partitions, **settings}
        self.call("POST", f"/streams/{self.stream}/topics", body)

    def delete(self, topic):
        self.call("DELETE", self.path(topic))

    def add_partitions(self, topic, total):
        more = total - len(self.call("GET", self.path(topic))["partitions"])
        self.call("POST", self.path(topic) + "/partitions", {"partitions_count": more})

    def produce(self, topic, payloads, partition=0):
        if not all(payloads):
            pytest.skip("Iggy takes no empty messages")
        value = base64.b64encode(partition.to_bytes(4, "little")).decode()
        for start in range(0, len(payloads), 1000):
            messages = [
                {"id": 0, "payload": base64.b64encode(payload).decode()}
                for payload in payloads[start : start + 1000]
            ]
            body = {"partitioning": {"kind": "partition_id", "value": value}, "messages": messages}
            self.call("POST", self.path(topic) + "/messages", body)

    def trim(self, topic, before, partition=0):
        pytest.skip("Iggy drops only whole segments")

    def outage(self):
        pytest.skip("the server is not ours to stop")
