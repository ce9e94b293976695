"""Varve's Parquet reader, through tests/unit/parquet/bridge_parquet_read.c."""

import ctypes
import functools
from ctypes import c_bool, c_char, c_char_p, c_int32, c_uint64, c_void_p

import pyarrow as pa

from support.paths import BUILD

FLAT, DICTIONARY, RUNS = range(3)


class ReadError(Exception):
    pass


class Error(ctypes.Structure):
    _fields_ = (("code", c_int32), ("message", c_char * 1024))


class Request(ctypes.Structure):
    _fields_ = (
        ("path", c_char_p),
        ("column", c_char_p),
        ("type", c_char_p),
        ("id", c_int32),
        ("layout", c_int32),
        ("ranges", ctypes.POINTER(c_uint64)),
        ("range_count", c_uint64),
        ("cached", c_bool),
        ("release_between_ranges", c_bool),
        ("bytes_read", c_uint64 * 2),
        ("child_length", c_uint64),
        ("byte_range_count", c_uint64),
        ("byte_ranges", c_uint64 * 2 * 64),
    )


@functools.cache
def bridge():
    return ctypes.CDLL(str(BUILD / "tests" / "bridge_parquet_read.so"))


def call(function, path, column="", as_type=None, ranges=(), id=-1, **options):
    numbers = [number for pair in ranges for number in pair]
    request = Request(
        path=str(path).encode(),
        column=column.encode(),
        type=as_type and as_type.encode(),
        id=id,
        ranges=(c_uint64 * len(numbers))(*numbers),
        range_count=len(ranges),
        **options,
    )
    stream = (c_void_p * 5)()
    error = Error()
    if function(ctypes.byref(request), stream, ctypes.byref(error)):
        raise ReadError(error.message.decode(errors="replace"))
    try:
        table = pa.RecordBatchReader._import_from_c(ctypes.addressof(stream)).read_all()
    except (pa.ArrowException, OSError) as failure:
        raise ReadError(str(failure)) from None
    table.validate(full=True)
    return table, request


def read_file(path):
    return call(bridge().bridge_read_file, path)[0]


def read_column(path, column, ranges, as_type=None, **options):
    """The (start, count) ranges as one array, and the request with its counters."""
    table, request = call(bridge().bridge_read_column, path, column, as_type, ranges, **options)
    return table.column(0), request


def read_bounds(path, column, as_type=None):
    """A row for each row group and each page."""
    return call(bridge().bridge_read_bounds, path, column, as_type, cached=True)[0]


def assert_same(actual, expected):
    """Compares values after a cast that pyarrow checks for loss."""
    expected = expected.cast(actual.type)
    if pa.types.is_floating(actual.type):
        assert list(map(repr, actual.to_pylist())) == list(map(repr, expected.to_pylist()))
    else:
        assert actual.equals(expected)


def random_ranges(rng, rows):
    """Ranges that continue, skip ahead and go back."""
    ranges = []
    start = 0
    for _ in range(10):
        start = rng.choice([start, min(rows, start + rng.randrange(40)), rng.randrange(rows + 1)])
        count = min(rows - start, rng.choice([0, 1, rng.randrange(70), rng.randrange(rows + 1)]))
        ranges.append((start, count))
        start += count
    return ranges


def check_column(rng, path, name, expected):
    """Reads random ranges in every layout, and holds the statistics against the values."""
    is_nested = pa.types.is_nested(expected.type)
    for layout in [FLAT] if is_nested else [FLAT, DICTIONARY, RUNS]:
        ranges = random_ranges(rng, len(expected))
        actual, _ = read_column(
            path,
            name,
            ranges,
            layout=layout,
            cached=rng.random() < 0.5,
            release_between_ranges=rng.random() < 0.3,
        )
        chunks = [chunk for pair in ranges for chunk in expected.slice(*pair).chunks]
        assert_same(actual, pa.chunked_array(chunks, expected.type))
    if not is_nested:
        check_bounds(read_bounds(path, name), expected)


def comparable(column):
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64())
    return column.to_pylist()


def check_bounds(bounds, expected):
    values = comparable(expected.cast(bounds["lower"].type))
    names = ["start", "count", "lower", "upper", "nulls"]
    columns = [comparable(bounds[name]) for name in names]
    for start, count, lower, upper, nulls in zip(*columns, strict=True):
        part = values[start : start + count]
        assert nulls in (-1, part.count(None))
        if lower is not None:
            assert all(lower <= v <= upper for v in part if v is not None and v == v)
