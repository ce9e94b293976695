"""Files from Varve's Parquet writer, as pyarrow and DuckDB read them."""

import ctypes
import datetime
import decimal
import math
import os
import random
import struct
import subprocess
import sys
import uuid

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.paths import BUILD, ROOT

# By their numbers in the Parquet format.
CODECS = {"none": 0, "snappy": 1, "gzip": 2, "brotli": 4, "zstd": 6, "lz4": 7}


class Options(ctypes.Structure):
    _fields_ = (
        ("codec", ctypes.c_int),
        ("page_rows", ctypes.c_size_t),
        ("sorted_by", ctypes.POINTER(ctypes.c_int)),
        ("sorted_by_count", ctypes.c_size_t),
        ("breaks", ctypes.POINTER(ctypes.c_uint32)),
        ("break_count", ctypes.c_size_t),
        ("threads", ctypes.c_uint),
        ("legacy", ctypes.c_bool),
    )


class Error(ctypes.Structure):
    _fields_ = (("code", ctypes.c_int), ("message", ctypes.c_char * 1024))


def write(table, path, *, codec="zstd", page_rows=0, sorted_by=(), breaks=(), **more):
    library = ctypes.CDLL(str(BUILD / "tests" / "bridge_parquet_writer.so"))
    stream = (ctypes.c_void_p * 5)()
    table.to_reader(more.get("group_rows"))._export_to_c(ctypes.addressof(stream))
    options = Options(
        CODECS[codec],
        page_rows,
        (ctypes.c_int * len(sorted_by))(*sorted_by),
        len(sorted_by),
        (ctypes.c_uint32 * len(breaks))(*breaks),
        len(breaks),
        more.get("threads", 2),
        more.get("legacy", False),
    )
    error = Error()
    if library.bridge_write_parquet(
        stream, bytes(path), ctypes.byref(options), ctypes.byref(error)
    ):
        raise ValueError(error.message.decode())
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.parquet"


def assert_reads_as(path, expected):
    read = pq.read_table(path, page_checksum_verification=True)
    assert read.cast(expected.schema).equals(expected)
    with duckdb.connect() as connection:
        connection.register("expected", expected)
        differing = connection.execute(
            "SELECT count(*), count(*) FILTER (a IS DISTINCT FROM b)"
            " FROM read_parquet(?) a POSITIONAL JOIN expected b",
            [str(path)],
        ).fetchone()
    assert differing == (expected.num_rows, 0)


def decimals(precision, scale):
    def make(rng):
        limit = 10**precision - 1
        return decimal.Decimal(
            f"{rng.choice([limit, -limit, rng.randint(-limit, limit)])}e-{scale}"
        )

    return pa.decimal128(precision, scale), make


def signed(bits):
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    return lambda rng: rng.choice([low, high, rng.randint(low, high) >> rng.randrange(bits)])


PRIMITIVES = {
    "boolean": (pa.bool_(), lambda rng: rng.random() < 0.5),
    "int": (pa.int32(), signed(32)),
    "long": (pa.int64(), signed(64)),
    "float": (pa.float32(), lambda rng: rng.uniform(-9, 9)),
    "double": (pa.float64(), lambda rng: rng.uniform(1, 2)),
    "decimal9": decimals(9, 2),
    "decimal18": decimals(18, 0),
    "decimal19": decimals(19, 4),
    "decimal38": decimals(38, 10),
    "date": (pa.date32(), lambda rng: rng.randint(-9999, 99999)),
    "time": (pa.time64("us"), lambda rng: rng.randrange(86_400_000_000)),
    "timestamp": (pa.timestamp("us"), lambda rng: rng.randint(-(10**15), 10**15)),
    "timestamptz": (pa.timestamp("us", "UTC"), lambda rng: rng.randrange(10**15)),
    "nanos": (pa.timestamp("ns"), lambda rng: rng.randrange(10**18)),
    "fixed": (pa.binary(3), lambda rng: rng.randbytes(3)),
    "fixed8": (pa.binary(8), lambda rng: rng.randbytes(8)),
    "string": (pa.string(), lambda rng: "pump-é" * rng.randrange(3) + str(rng.random())[2:9]),
    "binary": (pa.binary(), lambda rng: rng.randbytes(rng.randrange(5))),
}


def random_table(seed, rows, distinct, nulls):
    """Values come in runs of any length when there are few distinct ones."""
    rng = random.Random(seed)
    columns = {}
    for name, (kind, make) in PRIMITIVES.items():
        pool = [make(rng) for _ in range(distinct)]
        values = []
        while len(values) < rows:
            value = None if rng.random() < nulls else rng.choice(pool) if pool else make(rng)
            values += [value] * (rng.choice([1, 1, 1, 2, 9, 70]) if 0 < distinct < 10 else 1)
        columns[name] = pa.array(values[:rows], kind)
    return pa.table(columns)


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize(
    ("rows", "distinct", "nulls"),
    [
        (1, 0, 0),
        (129, 0, 0),
        (3000, 0, 0.2),
        (3000, 1, 0),
        (3000, 5, 0.3),
        (5000, 600, 0),
        (50, 1, 1),
    ],
)
def test_primitives(path, rows, distinct, nulls, legacy):
    table = random_table(rows + distinct, rows, distinct, nulls)
    assert_reads_as(write(table, path, page_rows=301, group_rows=2600, legacy=legacy), table)

    file = pq.read_metadata(path)
    for group in range(file.num_row_groups):
        part = table.slice(group * 2600, 2600)
        for index, column in enumerate(part.columns):
            chunk = file.row_group(group).column(index)
            assert chunk.has_column_index
            assert chunk.has_offset_index
            assert chunk.statistics.null_count == column.null_count
            if legacy:
                assert set(chunk.encodings) <= {"PLAIN", "PLAIN_DICTIONARY", "RLE"}
            if column.null_count < len(column) and table.column_names[index] != "nanos":
                extremes = pc.min_max(column).as_py()
                assert chunk.statistics.min == extremes["min"]
                assert chunk.statistics.max == extremes["max"]


@pytest.mark.parametrize("codec", CODECS)
def test_codecs(path, codec):
    table = random_table(1, 700, 0, 0.1)
    assert_reads_as(write(table, path, codec=codec), table)
    names = {"none": "UNCOMPRESSED"}
    stored = pq.read_metadata(path).row_group(0).column(0).compression
    assert stored.startswith(names.get(codec, codec.upper()))


@pytest.mark.parametrize(("distinct", "nulls"), [(0, 0), (0, 0.3), (4, 0), (4, 0.4), (1, 1)])
@pytest.mark.parametrize("encode", [pc.run_end_encode, pc.dictionary_encode])
def test_runs_and_dictionaries(path, encode, distinct, nulls):
    table = random_table(7, 1500, distinct, nulls)
    encoded = pa.table([encode(column) for column in table.columns], table.column_names)
    assert_reads_as(write(encoded, path, page_rows=97), table)


def random_value(rng, kind, nullable=True):
    if nullable and rng.random() < 0.15:
        return None
    if pa.types.is_map(kind):
        return [(f"k{i}", random_value(rng, kind.item_type)) for i in range(rng.randrange(3))]
    if pa.types.is_list(kind):
        element = kind.value_field
        return [random_value(rng, element.type, element.nullable) for _ in range(rng.randrange(4))]
    if pa.types.is_struct(kind):
        return {field.name: random_value(rng, field.type, field.nullable) for field in kind}
    return rng.randrange(1000) if pa.types.is_integer(kind) else "x" * rng.randrange(4)


def test_nested(path):
    point = pa.struct([pa.field("n", pa.int32(), nullable=False), ("s", pa.string())])
    kinds = {
        "point": point,
        "list": pa.list_(pa.int64()),
        "lists": pa.list_(pa.list_(pa.string())),
        "required": pa.list_(pa.field("element", point, nullable=False)),
        "map": pa.map_(pa.string(), pa.list_(point)),
        "deep": pa.struct([("inner", pa.struct([("m", pa.map_(pa.string(), pa.int32()))]))]),
    }
    rng = random.Random(3)
    table = pa.table(
        {
            name: pa.array([random_value(rng, kind) for _ in range(2500)], kind)
            for name, kind in kinds.items()
        }
    )
    assert_reads_as(write(table, path, page_rows=100, group_rows=2000), table)


def test_no_rows(path):
    table = random_table(0, 0, 0, 0)
    assert_reads_as(write(table, path), table)


def test_footer(path):
    table = pa.table(
        {
            "tags": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int32())),
            "id": pa.array([uuid.UUID(int=7).bytes], pa.uuid()),
            "ts": pa.array([datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC)]),
        }
    )
    file = pq.read_metadata(write(table, path, sorted_by=[1, 2]))
    assert file.metadata[b"origin"] == b"bridge"
    assert file.row_group(0).sorting_columns == (
        pq.SortingColumn(2, nulls_first=True),
        pq.SortingColumn(3, nulls_first=True),
    )
    assert "DELTA_BINARY_PACKED" in file.row_group(0).column(3).encodings
    with duckdb.connect() as connection:
        query = "SELECT name, field_id FROM parquet_schema(?) WHERE field_id IS NOT NULL"
        ids = dict(connection.execute(query, [str(path)]).fetchall())
        read_id = connection.execute("SELECT id FROM read_parquet(?)", [str(path)]).fetchone()
    assert ids == {"tags": 1, "id": 2, "ts": 3, "key": 4, "value": 5}
    assert read_id == (uuid.UUID(int=7),)


def test_each_column_gets_the_encoding_that_suits_it(path):
    rng = random.Random(5)
    rows = range(20_000)
    table = pa.table(
        {
            "RLE_DICTIONARY": [rng.randrange(40) / 10 for _ in rows],
            "BYTE_STREAM_SPLIT": [rng.uniform(1, 1.001) for _ in rows],
            "DELTA_BINARY_PACKED": [row * 1000 + rng.randrange(9) for row in rows],
            "DELTA_BYTE_ARRAY": [f"site/line/machine-{row:09}" for row in rows],
        }
    )
    assert_reads_as(write(table, path), table)
    group = pq.read_metadata(path).row_group(0)
    for index, name in enumerate(table.column_names):
        assert name in group.column(index).encodings


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_steps_of_every_width(path, codec):
    rng = random.Random(6)
    times = [rng.getrandbits(bits) - 2**63 for bits in range(65) for _ in range(256)]
    times += [step * 1000 + (step // 37) * 2**40 for step in range(1000)]
    table = pa.table({"ts": pa.array(times, pa.timestamp("us"))})
    read = pq.read_table(write(table, path, codec=codec, sorted_by=[0]))
    assert read["ts"].cast(pa.int64()).to_pylist() == times


@pytest.mark.parametrize("bits", range(1, 18))
def test_indexes_of_every_width(path, bits):
    values = list(range(2 ** (bits - 1) + 1)) * 2
    random.Random(bits).shuffle(values)
    table = pa.table({"v": pa.array(values, pa.int32())})
    assert pq.read_table(write(table, path, legacy=True)).equals(table)
    assert pq.read_metadata(path).row_group(0).column(0).has_dictionary_page


def test_special_floats_keep_their_bits_and_stay_out_of_the_bounds(path):
    values = [math.nan, -0.0, 0.0, math.inf, -math.nan] * 10
    table = pa.table({"mixed": values, "nan": [math.nan] * 50})
    read = pq.read_table(write(table, path))
    assert struct.pack("50d", *read["mixed"].to_pylist()) == struct.pack("50d", *values)
    group = pq.read_metadata(path).row_group(0)
    assert (repr(group.column(0).statistics.min), group.column(0).statistics.max) == (
        "-0.0",
        math.inf,
    )
    assert not group.column(1).statistics.has_min_max
    assert not group.column(1).has_column_index


@pytest.mark.parametrize("value", ["a" * 500, "a" + "é" * 300, "€" * 200, b"\1" + b"\xff" * 300])
def test_long_values_get_bounds_that_hold(path, value):
    table = pa.table({"v": [value]})
    statistics = pq.read_metadata(write(table, path)).row_group(0).column(0).statistics
    assert statistics.min <= value <= statistics.max
    assert len(statistics.min) <= 128
    assert_reads_as(path, table)


def test_large_values(path):
    rng = random.Random(8)
    table = pa.table({"v": [rng.randbytes(size) for size in [0, 3 << 20, 1, 1 << 20, 1 << 20, 9]]})
    assert_reads_as(write(table, path), table)


def test_the_file_does_not_depend_on_the_threads(tmp_path):
    table = random_table(9, 4000, 300, 0.1)
    one, four = (write(table, tmp_path / str(n), page_rows=200, threads=n) for n in (1, 4))
    assert one.read_bytes() == four.read_bytes()


def test_the_portable_kernels_write_the_same_file(tmp_path):
    rng = random.Random(10)
    walks = {
        f"walk{bits}": [rng.randrange(2**bits) / 8 for _ in range(30_000)] for bits in (1, 4, 7, 11)
    }
    noise = [rng.uniform(1, 1.01) for _ in range(30_000)]
    times = pa.array(sorted(rng.randrange(10**9) for _ in noise), pa.timestamp("us"))
    table = pa.table({"ts": times, "d": noise, "f": pa.array(noise, pa.float32()), **walks})
    pq.write_table(table, tmp_path / "input")
    script = (
        "import pathlib, sys, pyarrow.parquet as pq; from test_writer import write;"
        "write(pq.read_table(sys.argv[1]), pathlib.Path(sys.argv[2]), sorted_by=[0])"
    )
    search_path = os.pathsep.join([str(ROOT / "tests"), str(ROOT / "tests/unit/parquet")])
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "input", tmp_path / "portable"],
        env={**os.environ, "VARVE_SIMD": "portable", "PYTHONPATH": search_path},
        check=True,
    )
    fastest = write(table, tmp_path / "fastest", sorted_by=[0])
    assert fastest.read_bytes() == (tmp_path / "portable").read_bytes()
    assert_reads_as(fastest, table)


def test_a_null_in_a_required_column_leaves_no_file(path):
    schema = pa.schema([pa.field("v", pa.int32(), nullable=False)])
    with pytest.raises(ValueError, match="'v' is required"):
        write(pa.table([pa.array([1, None], pa.int32())], schema=schema), path)
    assert not path.exists()
