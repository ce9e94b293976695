"""Files that pyarrow and DuckDB write, over types, encodings, codecs and row ranges."""

import itertools
import os
import subprocess
import sys
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet_reading import (
    RUNS,
    ReadError,
    assert_same,
    check_column,
    read_bounds,
    read_column,
    read_file,
)
from support.parquet_samples import CASES, CODECS, sample_table, seeded, write_sample


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sample.parquet"


@pytest.mark.parametrize(("name", "encoding"), CASES)
def test_pyarrow(path, name, encoding):
    for codec in CODECS:
        rng = seeded(name, encoding, codec)
        table = sample_table(rng, name, 6000 if codec == "zstd" else 400)
        as_integer = name == "decimal9" and encoding == "PLAIN"
        write_sample(
            rng, table, path, encoding, compression=codec, store_decimal_as_integer=as_integer
        )
        assert_same(read_file(path)["v"], table["v"])
        check_column(rng, path, "v", table["v"])


@pytest.mark.parametrize("bits", [32, 64])
def test_deltas_of_every_width(path, bits):
    rng = seeded(bits)
    columns = {}
    for width in range(bits + 1):
        sums = itertools.accumulate(rng.getrandbits(width) - 5 for _ in range(700))
        values = [value % 2**bits - 2 ** (bits - 1) for value in sums]
        columns[f"w{width}"] = pa.array(values, f"int{bits}")
    table = pa.table(columns)
    pq.write_table(table, path, use_dictionary=False, column_encoding="DELTA_BINARY_PACKED")
    for name in columns:
        check_column(rng, path, name, table[name])


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "gzip", "brotli", "lz4_raw", "zstd"])
def test_duckdb(path, version, codec):
    query = """
        SELECT i, (hash(i) % 4000000000 - 2000000000::HUGEINT)::INT AS wide, i % 3 = 0 AS flag,
            if(i % 7 = 0, NULL, i / 7) AS real, (i % 9 / 4)::FLOAT AS level,
            'host-' || i // 300 AS host, md5(i::TEXT) AS digest, (i / 8)::DECIMAL(12, 3) AS price,
            (i / 8)::DECIMAL(30, 3) AS total, make_timestamp(i * 10000000) AS time,
            range(i % 4) AS items, if(i % 5 = 0, NULL, {a: i, b: [i::TEXT, NULL]}) AS pair,
            MAP {'k': i} AS lookup
        FROM range(3000) AS t(i)"""
    options = f"COMPRESSION {codec}, PARQUET_VERSION {version}, ROW_GROUP_SIZE 2048"
    with duckdb.connect() as connection:
        connection.execute(f"COPY ({query}) TO '{path}' ({options})")
        expected = pa.table(connection.sql(query))
    actual = read_file(path)
    for name in expected.column_names:
        assert_same(actual[name], expected[name])
        check_column(seeded(version, codec, name), path, name, expected[name])


@pytest.mark.skipif("VARVE_SIMD" in os.environ, reason="the kernels are already chosen")
def test_portable_kernels():
    chosen = "every_width or (test_pyarrow and (int32 or double or float))"
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", chosen]
    subprocess.run(command, env=os.environ | {"VARVE_SIMD": "portable"}, check=True)


@pytest.mark.parametrize(
    ("stored", "wanted", "result"),
    [
        (pa.array([-7, None, 9], pa.int32()), "long", pa.int64()),
        (pa.array([-0.1, None, 9], pa.float32()), "double", pa.float64()),
        (pa.array([Decimal("-2.56"), None, Decimal(1)]), "decimal(20, 2)", pa.decimal128(20, 2)),
        (pa.array([-1, None, 5], pa.timestamp("ms")), "timestamp_ns", pa.timestamp("ns")),
        (pa.array([-1000, None, 0], pa.timestamp("ns")), "timestamp", pa.timestamp("us")),
        (pa.array([b"a", None, b"b"]), "string", pa.string()),
    ],
)
def test_widening(path, stored, wanted, result):
    pq.write_table(pa.table({"v": stored}), path, write_page_index=True)
    expected = stored.cast(result).to_pylist()
    actual, _ = read_column(path, "v", [(0, 3)], wanted)
    assert (actual.type, actual.to_pylist()) == (result, expected)
    bounds = read_bounds(path, "v", wanted)
    assert bounds["lower"].to_pylist() == [expected[0]] * 2
    assert bounds["upper"].to_pylist() == [expected[2]] * 2
    assert bounds["nulls"].to_pylist() == [1, 1]


@pytest.mark.parametrize(
    ("stored", "wanted", "message"),
    [
        (pa.array([1]), "int", "stored as long, which cannot be read as int"),
        (pa.array([2**63], pa.uint64()), None, "out of range for long"),
        (pa.array([2**62], pa.timestamp("ms")), None, "out of range for timestamp"),
        (pa.array([1001], pa.time64("ns")), None, "has nanoseconds"),
        (pa.array([b"\xc3", b"\xa9"]), "string", "not valid UTF-8"),
        (pa.array([Decimal(1)], pa.decimal256(50, 0)), None, "more than 38 digits"),
    ],
)
def test_nothing_is_read_inexactly(path, stored, wanted, message):
    pq.write_table(pa.table({"v": stored, "other": [3] * len(stored)}), path)
    with pytest.raises(ReadError, match=f'sample.parquet: column "v": .*{message}'):
        read_column(path, "v", [(0, len(stored))], wanted)
    assert read_column(path, "other", [(0, 1)])[0].to_pylist() == [3]


def test_int96_keeps_its_nanoseconds_or_is_refused(path):
    times = pa.array([-1, 1001], pa.timestamp("ns"))
    pq.write_table(pa.table({"v": times}), path, use_deprecated_int96_timestamps=True)
    assert read_column(path, "v", [(0, 2)], "timestamp_ns")[0].chunk(0) == times
    with pytest.raises(ReadError, match="has nanoseconds"):
        read_file(path)


def test_fields_are_matched_by_id(path):
    def field(name, arrow_type, id):
        return pa.field(name, arrow_type, metadata={"PARQUET:field_id": str(id)})

    stored = pa.struct([field("a", pa.string(), 9), field("old", pa.int32(), 3)])
    rows = pa.array([{"a": "dropped", "old": 4}, None], stored)
    pq.write_table(pa.table([rows], schema=pa.schema([field("v", stored, 1)])), path)

    def read(name, id, wanted):
        return read_column(path, name, [(0, 2)], wanted, id=id)[0].to_pylist()

    assert read("renamed", 1, "struct<a: string, new: long>") == [{"a": None, "new": 4}, None]
    assert read("v", 1, "struct<a: string>") == [{"a": None}, None]
    assert read("v", 5, "long") == [None, None]


def test_missing_fields_within_lists_are_null(path):
    pq.write_table(pa.table({"v": [[{"a": 1}, None], None, []]}), path)
    actual, _ = read_column(path, "v", [(0, 3)], "list<struct<b: string>>")
    assert actual.to_pylist() == [[{"b": None}, None], None, []]


@pytest.mark.parametrize("encoding", ["dictionary", "PLAIN", "DELTA_BYTE_ARRAY"])
def test_runs_merge_across_pages_groups_and_reads(path, encoding):
    table = pa.table({"v": ["a"] * 3000 + [None] * 2000 + ["b"] * 3 + ["a"] * 997})
    write_sample(seeded(encoding), table, path, encoding, data_page_size=1, row_group_size=2500)
    actual, request = read_column(path, "v", [(0, 100), (100, 5900)], layout=RUNS)
    assert_same(actual, table["v"])
    assert request.child_length == 4


@pytest.mark.parametrize("indexed", [False, True])
def test_only_the_needed_pages_are_read_and_only_once(path, indexed):
    table = pa.table({"v": range(200_000)})
    options = {"use_dictionary": False, "compression": "none", "max_rows_per_page": 5000}
    pq.write_table(table, path, write_page_index=indexed, **options)
    actual, request = read_column(path, "v", [(151_000, 2)], cached=True)
    assert actual.to_pylist() == [151_000, 151_001]
    assert 40_000 < request.bytes_read[0] < 60_000
    assert request.bytes_read[1] < (1 if indexed else 10_000)

    _, request = read_column(path, "v", [(151_000, 2)], cached=False)
    assert request.bytes_read[0] == request.bytes_read[1]


def test_the_listed_byte_ranges_suffice(path):
    table = pa.table({"v": [f"{i % 500}" for i in range(100_000)]})
    options = {"row_group_size": 40_000, "max_rows_per_page": 5000, "compression": "none"}
    pq.write_table(table, path, write_page_index=True, **options)
    ranges = [(7000, 10), (39_990, 20), (70_000, 1)]
    expected, request = read_column(path, "v", ranges)

    data = path.read_bytes()
    footer = pq.read_metadata(path).serialized_size + 8
    kept = bytearray(len(data) - footer) + data[-footer:]
    listed = request.byte_ranges[: request.byte_range_count]
    for offset, length in listed:
        kept[offset : offset + length] = data[offset : offset + length]
    path.write_bytes(kept)
    assert read_column(path, "v", ranges)[0] == expected
    assert sum(length for _, length in listed) < len(data) / 3
