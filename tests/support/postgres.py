"""Clients of the server's PostgreSQL port: psycopg, and one that sends single messages."""

import socket
import struct

import psycopg


def connect(server, token=None, **options):
    host, _, port = server.postgres.rpartition(":")
    usual = {"user": "ada", "dbname": "plant", "sslmode": "disable", "gssencmode": "disable"}
    options = usual | {"autocommit": True} | options
    return psycopg.connect(host=host, port=port, password=token or server.token, **options)


def text(value):
    return value.encode() + b"\0"


def message(kind, *parts):
    body = b"".join(parts)
    return kind.encode() + struct.pack("!i", len(body) + 4) + body


def startup(version=0x30000, **parameters):
    pairs = (text(name) + text(value) for name, value in ({"user": "ada"} | parameters).items())
    return message("", struct.pack("!i", version), *pairs, b"\0")


def parse(query, name="", types=()):
    return message(
        "P", text(name), text(query), struct.pack(f"!h{len(types)}i", len(types), *types)
    )


def bind(*values, portal="", name="", sent=0, wanted=0):
    fields = (struct.pack("!i", len(value)) + value for value in values)
    head = struct.pack("!hhh", 1, sent, len(values))
    return message("B", text(portal), text(name), head, *fields, struct.pack("!hh", 1, wanted))


def execute(portal="", most=0):
    return message("E", text(portal), struct.pack("!i", most))


def query(statement):
    return message("Q", text(statement))


SYNC = message("S")


class Wire:
    """For a server without tokens, unless `logs_in` is false."""

    def __init__(self, server, logs_in=True):
        host, _, port = server.postgres.rpartition(":")
        self.socket = socket.create_connection((host, int(port)), timeout=60)
        self.file = self.socket.makefile("rb")
        if logs_in:
            self.ask(startup())

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.file.close()
        self.socket.close()

    def read(self):
        """A message's kind and body, or None once the server has hung up."""
        try:
            head = self.file.read(5)
        except ConnectionResetError:
            return None
        return (
            (chr(head[0]), self.file.read(struct.unpack("!i", head[1:])[0] - 4)) if head else None
        )

    def ask(self, *messages, until="Z"):
        self.socket.sendall(b"".join(messages))
        self.replies = []
        while reply := self.read():
            self.replies.append(reply)
            if reply[0] in until:
                break
        return "".join(kind for kind, _ in self.replies)

    def bodies(self, kind):
        return [body for each, body in self.replies if each == kind]

    @property
    def state(self):
        return next(f[1:] for f in self.bodies("E")[0].decode().split("\0") if f.startswith("C"))
