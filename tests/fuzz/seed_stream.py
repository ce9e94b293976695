"""Writes first inputs for fuzz_stream.c."""

import sys
from pathlib import Path

JSON = (
    b'{"ts":1772323200,"k":"a","n":1,"v":[0,[1.5]],"o":{"s":{"a":1,"l":["x"]}},"m":{"a":1}}\0'
    b'[{"ts":"2026-03-01T00:00:00Z","s":{"a":2}},{"n":2}]\0bad'
)
LINES = b'cpu,k=a,z=1 n=1i,x=0.5,raw="q" 1772323200\nmem n=2i\0cpu n=oops'
SEEDS = [
    b'r{"user_id":0,"access_token":{"token":"a.b.c","expiry":1}}',
    b'r{"id":1,"created_at":2,"partitions":[{"id":0,"current_offset":5,"messages_count":2}]}',
    b'r{"messages":[{"header":{"id":340282366920938463463374607431768211455,"offset":3,'
    b'"timestamp":4},"payload":"e30=","user_headers":[]}]}',
    b'r{"id":404,"code":"not_found"}',
    b'p{"version":1,"binding":"b","serial":1,"generation":0,"source":"0a","topic":"t","missed":2,'
    b'"gaps":[{"partition":0,"first":0,"count":2}],'
    b'"partitions":[{"id":0,"next":5,"last":4,"hash":"ff"}]}',
    *(bytes([choice]) + (LINES if choice & 1 else JSON) for choice in range(32)),
    *(bytes([choice]) + b"21.5\0 true\n\0ON\0-1e" for choice in (18, 26, 50, 58)),
    b"m[::1]:1883/plant/{device}/+/#",
]

for number, seed in enumerate(SEEDS):
    (Path(sys.argv[1]) / f"seed-{number}").write_bytes(seed)
