"""Writes the records of a journal into a folder: a shape, and rows in each layout."""

import json
import struct
import sys
from pathlib import Path


def padded(data):
    return data + bytes(-len(data) % 16)


def numbers(*values):
    return struct.pack(f"<{len(values)}I", *values)


def record(kind, text, rows=0, batches=b""):
    body = padded(text + b"\0") + batches
    return numbers(16 + len(body), kind, len(text), rows) + body


def vector(length, values=b"", *children, layout=0, offsets=(), validity=b"", nulls=0):
    parts = map(padded, [validity, numbers(*offsets), values])
    return b"".join([numbers(layout, length, nulls, len(values)), *parts, *children])


TAGS = {"type": "list", "element-id": 9, "element": "int", "element-required": False}
TYPES = ["string", "long", "decimal(9, 2)", TAGS]
FIELDS = [{"id": i, "name": f"c{i}", "required": False, "type": t} for i, t in enumerate(TYPES)]
SHAPE = {"version": 1, "table": "a.b", "location": "/t", "uuid": "u", "replaced": 0, "keys": [0]}
SHAPE |= {"time": 1, "ingest": -1, "schema": {"type": "struct", "fields": FIELDS}}

BATCH = vector(
    2,
    b"",
    vector(2, numbers(1, 0), vector(2, b"abc", offsets=(0, 1, 3)), layout=1),
    vector(2, bytes(16), validity=b"\1", nulls=1),
    vector(2, numbers(2), vector(1, bytes(16)), layout=2),
    vector(2, b"", vector(3, numbers(1, 2, 3)), offsets=(0, 0, 3)),
)
records = record(1, json.dumps(SHAPE).encode()) + record(2, b"id", 4, BATCH * 2)
(Path(sys.argv[1]) / "records").write_bytes(records)
