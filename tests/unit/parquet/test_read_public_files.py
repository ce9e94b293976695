"""Files from apache/parquet-testing give what pyarrow reads, or what their makers state."""

import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet_reading import assert_same, check_column, read_bounds, read_file
from support.parquet_samples import seeded
from support.paths import SHARED_DATA, shared_data

SPECIAL = {"int96_from_spark", "null_list"}
NAMES = sorted({path.stem for path in SHARED_DATA.glob("parquet/*.parquet")} - SPECIAL)


def public(name):
    return shared_data(f"parquet/{name}.parquet")


@pytest.mark.parametrize("name", NAMES)
def test_same_as_pyarrow(name):
    expected = pq.ParquetFile(public(name)).read()
    actual = read_file(public(name))
    assert actual.column_names == expected.column_names
    for column in expected.column_names:
        assert_same(actual[column], expected[column])
        check_column(seeded(name, column), public(name), column, expected[column])


@pytest.mark.parametrize(
    "name",
    [
        "delta_binary_packed",
        "delta_byte_array",
        "delta_encoding_optional_column",
        "delta_encoding_required_column",
    ],
)
def test_same_as_the_stated_values(name):
    with shared_data(f"parquet/{name}_expect.csv").open() as file:
        expected = list(csv.reader(file))[1:]
    rows = read_file(public(name)).to_pylist()
    assert [["" if v is None else str(v) for v in row.values()] for row in rows] == expected


def test_far_int96_times_are_exact():
    assert read_file(public("int96_from_spark"))["a"].cast(pa.int64()).to_pylist() == [
        1704141296123456,
        1704070800000000,
        253402225200000000,
        1735599600000000,
        None,
        9089380393200000000,
    ]


def test_a_list_of_the_null_type_is_read():
    assert read_file(public("null_list")).to_pylist() == [{"emptylist": []}]


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("nan_in_stats", "x"),
        ("alltypes_tiny_pages", "timestamp_col"),
        ("fixed_length_decimal", "value"),
        ("datapage_v2.snappy", "a"),
    ],
)
def test_doubtful_statistics_are_unknown(name, column):
    bounds = read_bounds(public(name), column)
    assert bounds["lower"].null_count == bounds["upper"].null_count == bounds.num_rows > 0
