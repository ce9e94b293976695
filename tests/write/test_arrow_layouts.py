"""What the Arrow format allows a producer, though pyarrow's own builders never do it."""

import ctypes
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve

SECOND_IS_NULL = pa.py_buffer(b"\x05")


def packed(code, *values):
    """A buffer at an odd address."""
    return pa.py_buffer(b"\0" + struct.pack(f"<{len(values)}{code}", *values))[1:]


def array(kind, *buffers, children=None):
    return pa.Array.from_buffers(kind, 3, [SECOND_IS_NULL, *buffers], children=children)


PAIR = pa.map_(pa.string(), pa.int32())
RECORD = pa.struct([pa.field("a", pa.int32(), False), ("b", pa.list_(pa.int32()))])
ENTRIES = pa.array([("a", 1), ("x", 9), ("x", 9), ("b", 2)], PAIR.field(0).type)

# In each, the null row hides something.
CASES = {
    "numbers": (array(pa.int64(), packed("q", 1, 99, 3)), [1, None, 3]),
    "text": (
        array(pa.string(), packed("i", 0, 1, 3, 4), pa.py_buffer(b"a\xff\xffb")),
        ["a", None, "b"],
    ),
    "list": (
        array(pa.list_(pa.int64()), packed("i", 0, 1, 3, 4), children=[pa.array([1, 9, 9, 2])]),
        [[1], None, [2]],
    ),
    "list view": (
        array(
            pa.list_view(pa.int64()),
            packed("i", 1, 0, 0),
            packed("i", 2, 3, 2),
            children=[pa.array([1, 2, 3])],
        ),
        [[2, 3], None, [1, 2]],
    ),
    "map": (
        array(PAIR, packed("i", 0, 1, 3, 4), children=[ENTRIES]),
        [[("a", 1)], None, [("b", 2)]],
    ),
    "struct": (
        array(
            RECORD,
            children=[
                pa.array([1, None, 3], pa.int32()),
                pa.array([[1], [9, 9], []], RECORD[1].type),
            ],
        ),
        [{"a": 1, "b": [1]}, None, {"a": 3, "b": []}],
    ),
}


class ArrowArray(ctypes.Structure):
    pass


ArrowArray._fields_ = [
    *(
        (name, ctypes.c_int64)
        for name in ("length", "null_count", "offset", "n_buffers", "n_children")
    ),
    ("buffers", ctypes.c_void_p),
    ("children", ctypes.POINTER(ctypes.POINTER(ArrowArray))),
]
GetNext = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ArrowArray))


def forget_null_counts(node):
    node.null_count = -1
    for i in range(node.n_children):
        forget_null_counts(node.children[i].contents)


class Uncounted:
    """A stream of a table whose arrays all say that their nulls have not been counted."""

    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        capsule = self.table.__arrow_c_stream__()
        pointer_of = ctypes.PYFUNCTYPE(
            ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
        )(("PyCapsule_GetPointer", ctypes.pythonapi))
        callbacks = pointer_of(capsule, b"arrow_array_stream")
        theirs = GetNext(callbacks[1])

        def get_next(stream, out):
            result = theirs(stream, out)
            forget_null_counts(out.contents)
            return result

        self.get_next = GetNext(get_next)
        callbacks[1] = ctypes.cast(self.get_next, ctypes.c_void_p)
        return capsule


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("name", CASES)
def test_unaligned_buffers_uncounted_nulls_and_hidden_values(tmp_path, name, first):
    column, expected = CASES[name]
    rows = pa.table({"ts": pa.array([1, 2, 3], pa.timestamp("us", "UTC")), "x": column})
    table = varve.Lake(tmp_path).create_table("a.t", rows.schema, time_column="ts")
    table.append(Uncounted(rows[first:]))

    (path,) = tmp_path.glob("a/t/data/**/*.parquet")
    for stored in (table.scan(), pq.ParquetFile(path).read()):
        stored.validate(full=True)
        assert stored["x"].to_pylist() == expected[first:]
