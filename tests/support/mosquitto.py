"""A real Mosquitto on the loopback address, a publisher, and a relay that can lose packets."""

import getpass
import os
import socket
import struct
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from support.server import eventually

ROOT = Path(os.environ.get("VARVE_DEPS", "build/deps")).resolve() / "mosquitto"
ENVIRONMENT = os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, ROOT.glob("usr/lib/*-linux-*")))}
CONNECT, PUBLISH, PUBACK = 1, 3, 4


def tool(name, *arguments):
    subprocess.run([ROOT / "usr/bin" / name, *map(str, arguments)], env=ENVIRONMENT, check=True)


def packet(first, body):
    length, head = len(body), bytearray([first])
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + body


def text(value):
    return struct.pack(">H", len(value.encode())) + value.encode()


def packets(connection):
    """Each as its first byte and its body."""
    with connection.makefile("rb") as stream:
        while first := stream.read(1):
            length = shift = 0
            while (byte := stream.read(1)[0]) > 127:
                length, shift = length | (byte & 127) << shift, shift + 7
            yield first[0], stream.read(length | byte << shift)


class Mosquitto:
    def __init__(self, folder, *settings):
        self.folder = folder
        self.port = free_port()
        lines = [
            f"user {getpass.getuser()}",
            "per_listener_settings true",
            "persistence true",
            f"persistence_location {folder}/",
            "max_queued_messages 0",
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
            *settings,
        ]
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    def start(self):
        with open(self.folder / "mosquitto.log", "w") as log:
            self.process = subprocess.Popen(
                [ROOT / "usr/sbin/mosquitto", "-c", self.folder / "mosquitto.conf"],
                stderr=log,
                env=ENVIRONMENT,
            )
        eventually(lambda: " running" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def stop(self):
        self.process.terminate()
        self.process.wait()

    @property
    def log(self):
        return (self.folder / "mosquitto.log").read_text()

    def publish(self, messages, qos=1, retain=False):
        """Pairs of topic and payload. Returns once the broker has them all."""
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            replies = packets(connection)
            connection.sendall(packet(CONNECT << 4, text("MQTT") + b"\4\2\0\0" + text("")))
            next(replies)
            for start in range(0, len(messages), 1000):
                sent = [
                    packet(
                        PUBLISH << 4 | qos << 1 | retain,
                        text(topic) + struct.pack(">H", n + 1) * qos + os.fsencode(payload),
                    )
                    for n, (topic, payload) in enumerate(messages[start : start + 1000])
                ]
                connection.sendall(b"".join(sent) + b"\xc0\0")
                for _ in range(len(sent) * qos + 1):
                    next(replies)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Relay:
    """Counts a client's acknowledgements, and passes on only the first `passes` of them."""

    def __init__(self, port, knows_version_5=True):
        self.target = port
        self.knows_version_5 = knows_version_5
        self.acknowledgements = 0
        self.passes = float("inf")
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                threading.Thread(target=self.upstream, args=[client], daemon=True).start()

    def upstream(self, client):
        with client, socket.create_connection(("127.0.0.1", self.target)) as broker:
            threading.Thread(target=self.downstream, args=[broker, client], daemon=True).start()
            with suppress(OSError):
                for first, body in packets(client):
                    self.acknowledgements += first >> 4 == PUBACK
                    if first >> 4 == CONNECT and body[6] == 5 and not self.knows_version_5:
                        client.sendall(b"\x20\2\0\1")
                    elif first >> 4 != PUBACK or self.acknowledgements <= self.passes:
                        broker.sendall(packet(first, body))
            with suppress(OSError):
                broker.shutdown(socket.SHUT_RDWR)

    def downstream(self, broker, client):
        with suppress(OSError):
            while data := broker.recv(65536):
                client.sendall(data)
