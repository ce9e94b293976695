"""Writes first inputs for fuzz_prometheus.c."""

import sys
from pathlib import Path

from support.prometheus import STALE, field, query, series

SEEDS = [
    series({"__name__": "up", "b": "1", "a": 'é"'}, {1: STALE, -2: 0}, field(3, b""))
    + series({"__name__": "up", "job": "x" * 40}, {3: 4}),
    query(("__name__", "=~", r"(a|b\.c)"), ("job", "!~", "a.*"), ("b", "!=", "")),
    rb"(?i)[^]\s[:alpha:]-]+\Q.\E\S{,2}|a*",
]
for number, seed in enumerate(SEEDS):
    Path(sys.argv[1], str(number)).write_bytes(bytes([number]) + seed)
