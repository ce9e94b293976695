"""The messages of remote write and read, and a real Prometheus. Values go as their 64 bits."""

import contextlib
import http.client
import json
import struct
import subprocess
import time
from urllib.parse import urlencode

import pyarrow as pa

from support.influx import free_address
from support.paths import DEPS

HEADERS = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
STALE = 0x7FF0000000000002
ALL_TIME = (-(2**63), 2**63 - 1)


def bits(value):
    return struct.unpack("<Q", struct.pack("<d", value))[0]


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def take_varint(data, at):
    number = shift = 0
    while data[at] > 127:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
    number |= data[at] << shift
    return number - (number >> 63 << 64), at + 1


def fields(data, wanted):
    at, found = 0, []
    while at < len(data):
        tag, at = take_varint(data, at)
        if tag & 7 == 1:
            value, at = struct.unpack_from("<Q", data, at)[0], at + 8
        else:
            value, at = take_varint(data, at)
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        if tag >> 3 == wanted:
            found.append(value)
    return found


def series(labels, samples, more=b""):
    """One field of a WriteRequest. `labels` is a dict or pairs; `samples` maps times to bits."""
    pairs = labels.items() if isinstance(labels, dict) else labels
    parts = [field(1, field(1, name) + field(2, value)) for name, value in pairs]
    parts += [field(2, struct.pack("<BQ", 9, v) + field(2, t)) for t, v in samples.items()]
    return field(1, b"".join(parts) + more)


def query(*matchers, between=ALL_TIME):
    """One field of a ReadRequest. A matcher is a label, an operator and a value."""
    parts = [
        field(3, field(1, ["=", "!=", "=~", "!~"].index(op)) + field(2, name) + field(3, value))
        for name, op, value in matchers
    ]
    return field(1, field(1, between[0]) + field(2, between[1]) + b"".join(parts))


def post(server, verb, message, headers=None, **options):
    body = pa.compress(message, "snappy", asbytes=True)
    return server.request("POST", f"/api/v1/{verb}", body, HEADERS | (headers or {}), **options)


def write(server, *parts):
    reply = post(server, "write", b"".join(parts))
    assert reply.status == 204, reply.body


def key(labels):
    return tuple(sorted((name, value) for name, value in labels.items() if value))


def read(server, *queries, headers=None):
    """For each query, the samples of each series as pairs, by the key of its labels."""
    reply = post(server, "read", b"".join(queries), headers)
    assert reply.status == 200, reply.body
    assert reply.headers["Content-Encoding"] == "snappy"
    size = take_varint(reply.body, 0)[0]
    results = []
    for result in fields(pa.decompress(reply.body, size, "snappy", asbytes=True), 1):
        found = {}
        for each in fields(result, 1):
            labels = tuple(
                (fields(label, 1)[0].decode(), fields(label, 2)[0].decode())
                for label in fields(each, 1)
            )
            assert labels not in found
            found[labels] = [(fields(s, 2)[0], fields(s, 1)[0]) for s in fields(each, 2)]
        results.append(found)
    return results


class Prometheus:
    def __init__(self, address):
        self.address = address

    def get(self, path):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read()

    def is_ready(self):
        with contextlib.suppress(ConnectionError):
            return self.get("/-/ready")[0] == 200

    def ask(self, promql, **parameters):
        path = "query_range" if "step" in parameters else "query"
        status, body = self.get(f"/api/v1/{path}?{urlencode({'query': promql, **parameters})}")
        answer = json.loads(body)
        assert status == 200 and "warnings" not in answer, answer
        return sorted(answer["data"]["result"], key=lambda each: key(each["metric"]))


@contextlib.contextmanager
def real_prometheus(folder, configuration):
    address = free_address()
    folder.mkdir()
    (folder / "prometheus.yml").write_text(json.dumps(configuration))
    program = DEPS / "prometheus" / "usr" / "bin" / "prometheus"
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    process = subprocess.Popen([program, *flags, f"--web.listen-address={address}"], env={})
    try:
        prometheus = Prometheus(address)
        while not prometheus.is_ready():
            assert process.poll() is None
            time.sleep(0.05)
        yield prometheus
    finally:
        process.kill()
        process.wait()
