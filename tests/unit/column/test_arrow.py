"""Arrow data through the column layer and back, judged by pyarrow."""

import ctypes
import datetime as dt
import random
import struct
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from support.paths import BUILD

UTC_US = pa.timestamp("us", "UTC")


class Error(ctypes.Structure):
    _fields_ = (("code", ctypes.c_int), ("message", ctypes.c_char * 1024))


def call(name, *args):
    error = Error()
    bridge = ctypes.CDLL(str(BUILD / "tests" / "bridge_column.so"))
    if getattr(bridge, name)(*args, ctypes.byref(error)):
        raise ValueError(error.message.decode())


def exported(value=None):
    """Room for any of the Arrow C structs, holding `value` if there is one."""
    room = (ctypes.c_int64 * 16)()
    if value is not None:
        value._export_to_c(ctypes.addressof(room))
    return room


def table_schema(schema):
    out = exported()
    call("bridge_table_schema", exported(schema), out)
    return pa.Schema._import_from_c(ctypes.addressof(out))


def convert(data, target=None, filled_later=None, as_dictionary=None):
    out = exported()
    call(
        "bridge_convert",
        exported(data.to_reader() if isinstance(data, pa.Table) else data),
        None if target is None else exported(target),
        filled_later,
        as_dictionary and (ctypes.c_bool * len(as_dictionary))(*as_dictionary),
        out,
    )
    result = pa.RecordBatchReader._import_from_c(ctypes.addressof(out)).read_all()
    result.validate(full=True)
    return result


def cast(array, to):
    return convert(pa.table({"x": array}), pa.schema({"x": to}))["x"]


def some_text(rng):
    return "".join(rng.choices("ab\0é✓", k=rng.choice([0, 1, 5, 12, 13, 70])))


def some_list(rng):
    return [rng.choice([None, rng.randrange(99)]) for _ in range(rng.randrange(4))]


def numbers(low, high):
    return lambda rng: rng.choice([low, high, rng.randint(low, high)])


def decimals(digits):
    return lambda rng: Decimal(f"{numbers(1 - 10**digits, 10**digits - 1)(rng)}e-2")


RECORD = pa.struct({"a": pa.bool_(), "b": pa.list_(pa.int32()), "c": pa.string()})
MAP = pa.map_(pa.string(), pa.int64())

# The type given, the type stored, and a maker of values.
TYPES = [
    (pa.bool_(), pa.bool_(), lambda rng: rng.random() < 0.5),
    (pa.int8(), pa.int32(), numbers(-128, 127)),
    (pa.int16(), pa.int32(), numbers(-(2**15), 2**15 - 1)),
    (pa.int32(), pa.int32(), numbers(-(2**31), 2**31 - 1)),
    (pa.int64(), pa.int64(), numbers(-(2**63), 2**63 - 1)),
    (pa.uint8(), pa.int32(), numbers(0, 255)),
    (pa.uint16(), pa.int32(), numbers(0, 2**16 - 1)),
    (pa.uint32(), pa.int64(), numbers(0, 2**32 - 1)),
    (pa.float32(), pa.float32(), random.Random.random),
    (pa.float64(), pa.float64(), random.Random.random),
    (pa.decimal32(9, 2), pa.decimal128(9, 2), decimals(9)),
    (pa.decimal64(18, 2), pa.decimal128(18, 2), decimals(18)),
    (pa.decimal128(38, 2), pa.decimal128(38, 2), decimals(38)),
    (pa.decimal256(38, 2), pa.decimal128(38, 2), decimals(38)),
    (pa.date32(), pa.date32(), numbers(-99999, 99999)),
    (pa.date64(), pa.date32(), lambda rng: rng.randint(-9999, 9999) * 86_400_000),
    (pa.time32("s"), pa.time64("us"), numbers(0, 86_399)),
    (pa.time32("ms"), pa.time64("us"), numbers(0, 86_399_999)),
    (pa.time64("ns"), pa.time64("us"), lambda rng: rng.randrange(10**9) * 1000),
    (pa.timestamp("s"), pa.timestamp("us"), numbers(-(2**32), 2**32)),
    (pa.timestamp("ms", "+02:00"), UTC_US, numbers(-(2**40), 2**40)),
    (pa.timestamp("ns", "UTC"), UTC_US, lambda rng: rng.randint(-(2**50), 2**50) * 1000),
    (pa.string(), pa.string(), some_text),
    (pa.large_string(), pa.string(), some_text),
    (pa.string_view(), pa.string(), some_text),
    (pa.binary(), pa.binary(), lambda rng: rng.randbytes(rng.randrange(20))),
    (pa.large_binary(), pa.binary(), lambda rng: rng.randbytes(rng.randrange(20))),
    (pa.binary_view(), pa.binary(), lambda rng: rng.randbytes(rng.randrange(20))),
    (pa.binary(3), pa.binary(3), lambda rng: rng.randbytes(3)),
    (pa.uuid(), pa.uuid(), lambda rng: rng.randbytes(16)),
    (pa.list_(pa.int8()), pa.list_(pa.int32()), some_list),
    (pa.large_list(pa.int32()), pa.list_(pa.int32()), some_list),
    (pa.list_view(pa.int32()), pa.list_(pa.int32()), some_list),
    (pa.large_list_view(pa.int32()), pa.list_(pa.int32()), some_list),
    (pa.list_(pa.string(), 2), pa.list_(pa.string()), lambda rng: [some_text(rng), None]),
    (MAP, MAP, lambda rng: [(f"k{i}", value) for i, value in enumerate(some_list(rng))]),
    (RECORD, RECORD, lambda rng: {"a": True, "b": some_list(rng), "c": some_text(rng)}),
]
each_type = pytest.mark.parametrize(
    ("given", "stored", "make"), TYPES, ids=[str(t[0]) for t in TYPES]
)


def sample(given, make, count, nulls=0.2):
    rng = random.Random(str(given))
    return pa.array([None if rng.random() < nulls else make(rng) for _ in range(count)], given)


@each_type
@pytest.mark.parametrize("nulls", [0, 0.2, 1])
def test_sliced_chunks_keep_their_values(given, stored, make, nulls):
    whole = sample(given, make, 300, nulls)
    data = pa.chunked_array([whole, whole[3:150], whole[7:7], whole[64:], whole[299:]])
    assert table_schema(pa.schema({"x": given})).field("x").type == stored

    result = cast(data, stored)
    assert result.type == stored
    assert result.to_pylist() == data.to_pylist()


@each_type
def test_dictionaries_and_runs_keep_their_values(given, stored, make):
    values = sample(given, make, 12)[2:]
    plain = values.to_pylist()
    for index_type in (pa.int8(), pa.uint16(), pa.int32(), pa.int64()):
        indexes = sample(index_type, numbers(0, 9), 100)[5:]
        expected = [None if i is None else plain[i] for i in indexes.to_pylist()]
        assert cast(pa.DictionaryArray.from_arrays(indexes, values), stored).to_pylist() == expected

    ends = pa.array(range(3, 33, 3), pa.int16())
    runs = pa.RunEndEncodedArray.from_arrays(ends, values)[4:26]
    assert cast(runs, stored).to_pylist() == [plain[row // 3] for row in range(4, 26)]


def test_every_half_float():
    bits = struct.pack("<65536H", *range(65536))
    halves = pa.Array.from_buffers(pa.float16(), 65536, [None, pa.py_buffer(bits)])
    expected = struct.unpack("<65536e", bits)
    assert list(map(repr, cast(halves, pa.float32()).to_pylist())) == list(map(repr, expected))


def test_any_layout_exports_as_a_dictionary():
    values = ["a", "a", None, "b", "a"]
    plain = pa.array(values)
    runs = pa.RunEndEncodedArray.from_arrays([2, 3, 4, 5], ["a", None, "b", "a"])
    data = pa.table({"flat": plain, "dictionary": plain.dictionary_encode(), "runs": runs})

    for column in convert(data, as_dictionary=[True] * 3).columns:
        assert column.type == pa.dictionary(pa.int32(), pa.string())
        assert (column.to_pylist(), column.null_count) == (values, 1)


ID = uuid.UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")
NOON = dt.datetime(2024, 5, 2, 12, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("array", "to", "expected"),
    [
        (pa.array([2**31 - 1]), pa.int32(), 2**31 - 1),
        (pa.array([2**62]), pa.float64(), 2.0**62),
        (pa.array([-(2.0**63)]), pa.int64(), -(2**63)),
        (pa.array([0.5]), pa.float32(), 0.5),
        (pa.array([2**63 - 1], pa.uint64()), pa.int64(), 2**63 - 1),
        (pa.array([2**64 - 1], pa.uint64()), pa.decimal128(20), 2**64 - 1),
        (pa.array([7]), pa.decimal128(3, 2), Decimal("7.00")),
        (pa.array([0.1]), pa.decimal128(38, 30), Decimal("0.1")),
        (pa.array([1e-5]), pa.decimal128(9, 6), Decimal("0.00001")),
        (pa.array([Decimal("21.30")]), pa.float64(), 21.3),
        (pa.array([Decimal("1.500")]), pa.decimal128(2, 1), Decimal("1.5")),
        (pa.array([Decimal(1200)], pa.decimal128(2, -2)), pa.int32(), 1200),
        (pa.array([NOON.replace(tzinfo=None)]), UTC_US, NOON),
        (pa.array([NOON.date()]), UTC_US, NOON.replace(hour=0)),
        (pa.array(["2024-05-02T14:00+02:00"]), UTC_US, NOON),
        (pa.array(["2024-05-02"]), pa.date32(), NOON.date()),
        (pa.array(["12:00"]), pa.time64("us"), NOON.time()),
        (pa.array([str(ID)]), pa.uuid(), ID),
        (pa.array([ID.bytes]), pa.uuid(), ID),
        (pa.array([b"ok"]), pa.string(), "ok"),
        (pa.nulls(1), RECORD, None),
        (pa.array([[]]), pa.list_(pa.string()), []),
        (pa.array([{"c": "x", "b": [1]}]), RECORD, {"a": None, "b": [1], "c": "x"}),
    ],
)
def test_exact_conversions(array, to, expected):
    assert cast(array, to).to_pylist() == [expected]


@pytest.mark.parametrize(
    ("array", "to", "message"),
    [
        (pa.array([None, 2**31]), pa.int32(), "long 2147483648 does not convert exactly to int"),
        (pa.array([0, 2**53 + 1]), pa.float64(), "9007199254740993"),
        (pa.array([0, 2**63 - 1]), pa.float64(), "9223372036854775807"),
        (pa.array([0, 2**24 + 1], pa.int32()), pa.float32(), "16777217"),
        (pa.array([0, 2**63], pa.uint64()), pa.int64(), "9223372036854775808"),
        (pa.array([0, 1.5]), pa.int64(), r"1\.5"),
        (pa.array([0, 2.0**63]), pa.int64(), r"9\.223372036854776e\+18"),
        (pa.array([0, float("nan")]), pa.int32(), "nan"),
        (pa.array([0, 0.1]), pa.float32(), r"0\.1"),
        (pa.array([0, 1e300]), pa.float32(), r"1e\+300"),
        (pa.array([0, 0.125]), pa.decimal128(9, 2), r"0\.125"),
        (pa.array([0, 10]), pa.decimal128(3, 2), "10"),
        (pa.array([0, Decimal("0.12345678901234567891")]), pa.float64(), "34567891"),
        (pa.array([0, 10**40], pa.decimal256(50)), pa.decimal128(38), "more than 38 digits"),
        (pa.array([0, 1], pa.timestamp("ns")), UTC_US, r"00:00:00\.000000001"),
        (pa.array([0, 2**62], pa.timestamp("s")), UTC_US, str(2**62)),
        (pa.array([0, 2**62], UTC_US), pa.timestamp("ns"), "timestamp_ns"),
        (pa.array([0, 1], UTC_US), pa.date32(), "date"),
        (pa.array([0, 1], pa.time64("ns")), pa.time64("us"), "not exactly a time"),
        (pa.array([0, 86_400], pa.time32("s")), pa.time64("us"), "86400"),
        (pa.array([None, "soon"]), UTC_US, '"soon"'),
        (pa.array([None, "1"]), pa.int64(), "type string cannot be stored as long"),
        (pa.array([None, 1]), UTC_US, "type long cannot be stored as timestamptz"),
        (pa.array([None, True]), pa.int32(), "boolean"),
        (pa.array([b"abc", b"ab"]), pa.binary(3), "6162"),
        (pa.array([b"", b"\xff"]), pa.string(), "ff"),
        (pa.array([b"", b"a\xff"]).view(pa.string()), pa.string(), "UTF-8 at byte 2"),
        (pa.array([1, 2**40, 1]).dictionary_encode(), pa.int32(), str(2**40)),
        (pa.DictionaryArray.from_arrays([0, 1], ["a"], safe=False), pa.string(), "dictionary"),
        (pa.DictionaryArray.from_arrays([0, -1], ["a"], safe=False), pa.string(), "dictionary"),
    ],
)
def test_a_value_that_would_change_is_refused(array, to, message):
    with pytest.raises(pa.ArrowInvalid, match=f'column "x", row 2: .*{message}'):
        cast(array, to)


def test_a_character_split_between_two_strings_is_refused():
    with pytest.raises(pa.ArrowInvalid, match=r"row 1: .*UTF-8"):
        cast(pa.array([b"\xc3", b"\xa9"]).view(pa.string()), pa.string())


def test_falling_offsets_are_refused():
    offsets = pa.py_buffer(struct.pack("<3i", 0, 3, 2))
    broken = pa.Array.from_buffers(pa.string(), 2, [None, offsets, pa.py_buffer(b"abc")])
    with pytest.raises(pa.ArrowInvalid, match=r'column "x": .*offsets'):
        cast(broken, pa.string())


def test_errors_count_rows_across_batches_and_name_nested_fields():
    data = pa.chunked_array([[{"b": [1, 2]}] * 3, [{"b": []}, {"b": [3, 2**40]}]])
    with pytest.raises(pa.ArrowInvalid, match=r'column "x\.b\.element", row 5'):
        cast(data, RECORD)


def test_values_that_no_row_shows_are_not_judged():
    unused = pa.DictionaryArray.from_arrays([0, 0], [1, 2**40])
    assert cast(unused, pa.int32()).to_pylist() == [1, 1]

    mask = pa.array([False, True, True])
    hidden = pa.StructArray.from_arrays([pa.array([1, 2**40, None])], ["a"], mask=mask)
    required = pa.struct([pa.field("a", pa.int32(), nullable=False)])
    assert cast(hidden, required).to_pylist() == [{"a": 1}, None, None]


def test_columns_are_matched_by_name():
    schema = pa.schema([pa.field("t", pa.int64(), False), ("v", pa.float64()), ("s", pa.string())])
    result = convert(pa.table({"v": [1], "t": [2]}), schema)
    assert result.to_pylist() == [{"t": 2, "v": 1.0, "s": None}]

    for data, message in [
        (pa.table({"t": [1], "w": [1]}), 'no column "w"'),
        (pa.table([[1], [1]], ["t", "t"]), '"t" is given twice'),
        (pa.table({"v": [1]}), 'required column "t" is missing'),
        (pa.table({"t": [1, None]}), 'column "t", row 2: a value is required'),
        (pa.table({"t": pa.array([1, None]).dictionary_encode()}), 'column "t", row 2'),
    ]:
        with pytest.raises(ValueError, match=message):
            convert(data, schema)


def test_a_column_can_be_left_to_the_caller():
    schema = pa.schema([("v", pa.int64()), pa.field("stamp", UTC_US, False)])
    out = exported()
    data = exported(pa.table({"v": [1]}).to_reader())
    call("bridge_convert", data, exported(schema), b"stamp", None, out)
    result = pa.RecordBatchReader._import_from_c(ctypes.addressof(out)).read_all()
    assert result.to_pylist() == [{"v": 1, "stamp": None}]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pa.uint64(), "uint64"),
        (pa.null(), "null type"),
        (pa.duration("s"), "duration"),
        (pa.month_day_nano_interval(), "interval"),
        (pa.decimal256(39), "38 digits"),
        (pa.dense_union([pa.field("a", pa.int8())]), "union"),
    ],
)
def test_types_that_no_table_holds_are_named(given, message):
    with pytest.raises(ValueError, match=rf'column "x\.y": .*{message}'):
        table_schema(pa.schema({"x": pa.struct({"y": given})}))


def test_field_ids_and_nullability_survive():
    def with_id(name, kind, number, nullable=True):
        return pa.field(name, kind, nullable, {"PARQUET:field_id": str(number)})

    schema = pa.schema([with_id("x", pa.list_(with_id("element", pa.int32(), 7, False)), 3)])
    assert table_schema(schema).equals(schema, check_metadata=True)


def test_nesting_is_bounded():
    kind = pa.int32()
    for _ in range(65):
        kind = pa.list_(kind)
    with pytest.raises(ValueError, match="limit of 64"):
        table_schema(pa.schema({"x": kind}))


def test_huge_arrays_are_cut_into_bounded_batches():
    long = pa.table({"x": pa.repeat(1, 600_000)})
    assert [len(batch) for batch in convert(long).to_batches()] == [262_144, 262_144, 75_712]

    wide = pa.table({"x": pa.repeat("x" * 2**20, 100)})
    result = convert(wide)
    assert result.equals(wide)
    assert max(batch.nbytes for batch in result.to_batches()) <= 64 * 2**20


def test_the_producers_error_comes_through():
    def batches():
        yield pa.record_batch({"x": [1]})
        raise OSError("the cable fell out")

    reader = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches())
    with pytest.raises(Exception, match="the cable fell out"):
        convert(reader)
