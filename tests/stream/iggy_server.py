"""A stand-in for the HTTP API of Apache Iggy.

Its routes, bodies and statuses follow the server's source at 0.8.0 and 0.9.0-edge.5, under
core/server/src/http and core/common/src/types. It has only what a reader needs; tests change its
topics directly.
"""

import base64
import json
import random
import re
import secrets
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

USERNAME = "reader"
PASSWORD = 'open "sesame"'
HOUR_US = 3600 * 10**6
NOT_FOUND = {"id": 404, "code": "not_found", "reason": "Resource not found", "field": None}


def error(number, code):
    return {"id": number, "code": code, "reason": code.replace("_", " "), "field": None}


def now_us():
    return time.time_ns() // 1000


class Partition:
    def __init__(self):
        self.created_at = now_us()
        self.low = 0
        self.messages = []  # As JSON, from offset `low` on.

    @property
    def high(self):
        return self.low + len(self.messages)

    def append(self, payloads):
        stamp = now_us()
        self.messages += [
            f'{{"header":{{"checksum":{random.getrandbits(64)},"id":{random.getrandbits(128)},'
            f'"offset":{offset},"timestamp":{stamp},"origin_timestamp":{stamp - 7},'
            f'"user_headers_length":0,"payload_length":{len(payload)},"reserved":0}},'
            f'"payload":"{base64.b64encode(payload).decode()}","user_headers":[]}}'
            for offset, payload in enumerate(payloads, self.high)
        ]

    def trim(self, before):
        del self.messages[: before - self.low]
        self.low = before

    def details(self, number):
        return {
            "id": number,
            "created_at": self.created_at,
            "segments_count": 1,
            "current_offset": max(self.high - 1, 0),
            "size": "1.00 KB",
            "messages_count": len(self.messages),
        }


class Topic:
    def __init__(self, number, name, partitions, created_at):
        self.id = number
        self.name = name
        self.created_at = created_at
        self.partitions = [Partition() for _ in range(partitions)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        self.server.iggy.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.iggy.connections.discard(self.connection)

    def serve(self):
        iggy = self.server.iggy
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        iggy.requests.append((self.command, self.path))
        reply = iggy.fault(self.command, self.path) if iggy.fault else None
        if not reply:
            with iggy.lock:
                reply = iggy.answer(self.command, self.path, self.headers, body)
        status, content = reply
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = serve


class Listener(ThreadingHTTPServer):
    request_queue_size = 128


class IggyServer:
    """One stream. `fault(method, path)` may return a (status, body) to answer instead."""

    def __init__(self, stream="plant", first_partition=0):
        self.stream = stream
        self.first_partition = first_partition  # It was 1 before Iggy 0.6.
        self.topics = {}
        self.tokens = set()
        self.requests = []
        self.fault = None
        self.created_at = now_us() - 1000 * HOUR_US  # Of the latest topic.
        self.creation_gap_us = HOUR_US
        self.logged = set()  # The topics that a restart has read back from the state log.
        self.is_catching_up = False  # A node of a cluster whose own state is still empty.
        self.relays = True  # Whether it passes a linearizable read to the primary, or redirects.
        self.lock = threading.RLock()
        self.connections = set()
        self.port = 0
        self.start()

    def start(self):
        self.listener = Listener(("127.0.0.1", self.port), Handler)
        self.listener.iggy = self
        self.port = self.listener.server_address[1]
        threading.Thread(target=self.listener.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self.listener.shutdown()
        self.listener.socket.close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def create(self, name, partitions):
        """Ids are used again, as in Iggy."""
        taken = {topic.id for topic in self.topics.values()}
        number = min(set(range(len(taken) + 1)) - taken)
        self.created_at += self.creation_gap_us
        self.topics[name] = Topic(number, name, partitions, self.created_at)

    def restart(self):
        """Iggy 0.8 then shows the time of the topic's entry in its state log, which is later."""
        with self.lock:
            self.tokens.clear()
            for topic in set(self.topics.values()) - self.logged:
                topic.created_at += 3217
                self.logged.add(topic)

    def find(self, stream, topic):
        """A name or an id."""
        if stream not in (self.stream, "0"):
            return None
        by_id = {str(each.id): each for each in self.topics.values()}
        return (self.topics | by_id).get(topic)

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        if (method, url.path) == ("POST", "/users/login"):
            return self.log_in(json.loads(body))
        if headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            return 401, ""
        query = dict(parse_qsl(url.query))
        is_linearizable = query.get("consistency") == "linearizable"
        if is_linearizable and not self.relays:
            return 307, ""
        is_empty = self.is_catching_up and not is_linearizable
        if (method, url.path) == ("GET", "/streams"):
            return 200, [] if is_empty or not self.stream else [{"id": 0, "name": self.stream}]
        route = re.fullmatch(r"/streams/([^/]+)/topics/([^/]+)(/messages)?", url.path)
        if method != "GET" or not route:
            return 404, ""
        topic = self.find(unquote(route[1]), unquote(route[2]))
        if not topic or is_empty:
            return 404, NOT_FOUND
        return self.poll(topic, query) if route[3] else self.details(topic)

    def log_in(self, given):
        if (given["username"], given["password"]) != (USERNAME, PASSWORD):
            return 400, error(42, "invalid_credentials")
        token = secrets.token_urlsafe()
        self.tokens.add(token)
        return 200, {"user_id": 0, "access_token": {"token": token, "expiry": now_us() // 10**6}}

    def details(self, topic):
        partitions = [p.details(n) for n, p in enumerate(topic.partitions, self.first_partition)]
        return 200, {
            "id": topic.id,
            "created_at": topic.created_at,
            "name": topic.name,
            "size": "1.00 KB",
            "message_expiry": 2**64 - 1,
            "compression_algorithm": "none",
            "max_topic_size": 2**64 - 1,
            "messages_count": sum(p["messages_count"] for p in partitions),
            "partitions_count": len(partitions),
            "partitions": partitions,
        }

    def poll(self, topic, query):
        number = int(query["partition_id"])
        if not 0 <= number - self.first_partition < len(topic.partitions):
            return 404, error(3007, "partition_not_found")
        partition = topic.partitions[number - self.first_partition]
        start = {"first": 0, "offset": max(int(query["value"]) - partition.low, 0)}[query["kind"]]
        messages = partition.messages[start : start + int(query["count"])]
        return 200, (
            f'{{"partition_id":{number},"current_offset":{max(partition.high - 1, 0)},'
            f'"count":{len(messages)},"messages":[{",".join(messages)}]}}'
        )
