"""Seeded columns of every type, and the ways pyarrow can store them."""

import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

CODECS = ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]

INTEGER = ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"]
FLOAT = ["BYTE_STREAM_SPLIT"]
BYTES = ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"]
FIXED = ["DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"]


def signed(bits):
    return lambda rng: rng.getrandbits(bits) - 2 ** (bits - 1)


def decimal(digits):
    return lambda rng: Decimal(f"{rng.randrange(1 - 10**digits, 10**digits)}e-2")


def text(rng):
    return rng.choice(["", "hall/", "hall/é€😀" * 9]) + "x" * rng.randrange(4) + rng.choice("abc")


def list_of(make):
    return lambda rng: [maybe(make)(rng) for _ in range(rng.choice([0, 1, 2, 7]))]


def maybe(make):
    return lambda rng: None if rng.random() < 0.2 else make(rng)


def point(rng):
    return {"x": maybe(signed(32))(rng), "tags": maybe(list_of(text))(rng)}


def pairs(rng):
    return [(f"k{i}", maybe(point)(rng)) for i in range(rng.randrange(4))]


POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])

# Name: the type, a maker of values, and its encodings besides PLAIN and the dictionary.
TYPES = {
    "boolean": (pa.bool_(), lambda rng: rng.random() < 0.5, ["RLE"]),
    "int8": (pa.int8(), signed(8), INTEGER),
    "int32": (pa.int32(), signed(32), INTEGER),
    "uint32": (pa.uint32(), lambda rng: rng.getrandbits(32), INTEGER),
    "int64": (pa.int64(), signed(64), INTEGER),
    "float": (pa.float32(), lambda rng: rng.uniform(-1, 1), FLOAT),
    "double": (pa.float64(), lambda rng: rng.uniform(-1e9, 1e9), FLOAT),
    "decimal9": (pa.decimal128(9, 2), decimal(9), FIXED),
    "decimal38": (pa.decimal128(38, 2), decimal(38), FIXED),
    "date": (pa.date32(), signed(16), INTEGER),
    "time_ms": (pa.time32("ms"), lambda rng: rng.randrange(86_400_000), INTEGER),
    "timestamp_ms": (pa.timestamp("ms"), signed(42), INTEGER),
    "timestamp_us": (pa.timestamp("us", "UTC"), signed(20), INTEGER),
    "timestamp_ns": (pa.timestamp("ns"), signed(63), INTEGER),
    "uuid": (pa.uuid(), lambda rng: uuid.UUID(int=rng.getrandbits(128)).bytes, FIXED),
    "fixed": (pa.binary(3), lambda rng: rng.randbytes(3), FIXED),
    "string": (pa.string(), text, BYTES),
    "binary": (pa.binary(), lambda rng: rng.randbytes(rng.randrange(40)), BYTES),
    "list": (pa.list_(pa.list_(pa.int64())), list_of(list_of(signed(64))), []),
    "struct": (POINT, point, []),
    "map": (pa.map_(pa.string(), POINT), pairs, []),
}

CASES = [
    (name, encoding)
    for name, (_, _, encodings) in TYPES.items()
    for encoding in ["PLAIN", "dictionary", *encodings]
]


def sample_table(rng, name, rows):
    """One column `v` with both runs and changing values, and maybe nulls."""
    arrow_type, make, _ = TYPES[name]
    nulls = rng.choice([None, 0, 0.02, 0.5])
    values = []
    while len(values) < rows:
        value = None if nulls and rng.random() < nulls else make(rng)
        values += [value] * (rng.randrange(rows // 6) if rng.random() < 0.01 else 1)
    schema = pa.schema([pa.field("v", arrow_type, nullable=nulls is not None)])
    return pa.table([pa.array(values[:rows], arrow_type)], schema=schema)


def write_sample(rng, table, path, encoding, **options):
    """Writes with a random page version, page size and so on, unless `options` says."""
    rows = table.num_rows
    chosen = {
        "compression": rng.choice(CODECS),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "write_page_index": rng.random() < 0.5,
        "row_group_size": rng.choice([rows, rows // 2 + 1]),
        "data_page_size": rng.choice([1, 1 << 20]),
        "write_batch_size": rng.randrange(rows // 12, rows // 3),
        "dictionary_pagesize_limit": rng.choice([rows, 1 << 20]),
        "use_dictionary": encoding == "dictionary",
        "column_encoding": None if encoding in ("dictionary", "PLAIN") else encoding,
        "store_schema": False,
    }
    pq.write_table(table, path, **(chosen | options))


def seeded(*parts):
    return random.Random("/".join(map(str, parts)))
