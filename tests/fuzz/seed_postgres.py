"""Writes messages, values and the data of COPY into a folder."""

import base64
import struct
import sys
from pathlib import Path

from support.postgres import bind, parse

FIRST = b"n,,n=,r=abc"
SEEDS = [
    b"m" + parse("SELECT $1", "s", [23])[5:],
    b"m" + bind(b"1", b"two", name="s", sent=1)[5:],
    b"mSCRAM-SHA-256\0" + struct.pack("!i", len(FIRST)) + FIRST,
    b"mc=biws,r=abc,p=" + base64.b64encode(bytes(32)),
    *(b"b" + struct.pack("!hq", oid, 10**15) for oid in (17, 20, 701, 1083, 1114, 1184, 3802)),
    *(b"b" + struct.pack("!hqq", oid, 5, 6) for oid in (1186, 2950)),
    b"b" + struct.pack("!7h", 1700, 2, 0, 0x4000, 3, 12, 3400),
    b"b" + struct.pack("!h10i", 1182, 2, 1, 1082, 1, 1, 2, 1, -1, 4, 9000),
    b"t" + struct.pack("!h", 1700) + b"-1.5e3",
    b"01\ta\\tb\\x41\\101\t\\N\r\n\\.\n",
    b'11,"a""\nb",\n',
    b'31,"a\\"b",""',
    b"2PGCOPY\n\xff\r\n\0" + struct.pack("!iihiiih", 0, 0, 2, 4, 7, -1, -1),
]

for number, seed in enumerate(SEEDS):
    Path(sys.argv[1], f"seed{number}").write_bytes(seed)
