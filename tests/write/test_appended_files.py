"""What an append leaves in its files, as pyarrow reads them and DuckDB would order them."""

import datetime
import decimal
import math
import random
import uuid

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve

TIME = pa.timestamp("us", "UTC")

KEYS = {
    "boolean": pa.array([True, False]),
    "int": pa.array([5, -1, 0, 2**31 - 1, -(2**31)], pa.int32()),
    "long": pa.array([5, -1, 0, 2**63 - 1, -(2**63)]),
    "decimal": pa.array(map(decimal.Decimal, ["1.28", "-2.56", "0.00"]), pa.decimal128(30, 2)),
    "date": pa.array([19783, -1, 0], pa.date32()),
    "string": pa.array(["b", "", "a", "a\0", "ab", "é", "abc", "a" * 40 + "2", "a" * 40 + "1"]),
    "binary": pa.array([b"\xff", b"", b"\0", b"\0\0", b"\0\xff"]),
    "fixed": pa.array([b"\xff\0\0", b"\0\0\0", b"\0\1\0"], pa.binary(3)),
    "uuid": pa.array([uuid.UUID(int=n).bytes for n in (2**127, 0, 9)], pa.uuid()),
}


def appended(tmp_path, rows, **contract):
    """The rows of each file in turn, without the ingest time."""
    contract["dedup_assumed"] = False
    table = varve.Lake(str(tmp_path)).create_table("p.t", rows.schema, time_column="ts", **contract)
    table.append(rows, maintain=False)
    files = sorted((tmp_path / "p" / "t" / "data").rglob("*.parquet"))
    return pa.concat_tables(pq.ParquetFile(file).read(rows.column_names) for file in files)


@pytest.mark.parametrize("key", [["k"], ["other", "k"]])
@pytest.mark.parametrize("kind", KEYS)
def test_series_keys_of_every_type(tmp_path, kind, key):
    rng = random.Random(1)
    picks = pa.array([rng.choice([None, *range(len(KEYS[kind]))]) for _ in range(500)], pa.int32())
    rows = pa.table(
        {
            "k": KEYS[kind].take(picks),
            "other": [rng.choice(["x", "y", None]) for _ in picks],
            "ts": pa.array([rng.randrange(30) for _ in picks], TIME),
            "arrival": range(500),
        }
    )
    order = ", ".join(f"{name} NULLS FIRST" for name in [*key, "ts"])
    with duckdb.connect() as connection:
        connection.register("input", rows)
        query = f"SELECT max(arrival) FROM input GROUP BY {', '.join(key)}, ts ORDER BY {order}"
        winners = [arrival for (arrival,) in connection.execute(query).fetchall()]
    assert appended(tmp_path, rows, series_key=key).to_pylist() == rows.take(winners).to_pylist()


def test_both_zeros_are_one_series_and_so_are_all_nans(tmp_path):
    keys = [math.nan, 0.0, -1.5, -0.0, -math.nan, math.inf]
    rows = pa.table({"k": keys, "ts": pa.array([7] * 6, TIME), "arrival": range(6)})
    assert appended(tmp_path, rows, series_key=["k"])["arrival"].to_pylist() == [2, 3, 5, 4]


def test_nested_values_of_a_single_stream_merge_as_wholes(tmp_path):
    def at(day):
        return datetime.datetime(2024, 3, day, tzinfo=datetime.UTC)

    schema = pa.schema(
        {"ts": TIME, "tags": pa.list_(pa.string()), "place": pa.struct({"x": pa.int32()})}
    )
    rows = [
        {"ts": at(2), "tags": ["old"], "place": {"x": 1}},
        {"ts": at(1), "tags": None, "place": None},
        {"ts": at(2), "tags": ["a", None], "place": None},
        {"ts": at(2), "tags": None, "place": {"x": None}},
    ]
    stored = appended(tmp_path, pa.Table.from_pylist(rows, schema), dedup="merge")
    assert stored.to_pylist() == [rows[1], {"ts": at(2), "tags": ["a", None], "place": {"x": None}}]
    folders = sorted(folder.name for folder in (tmp_path / "p" / "t" / "data").iterdir())
    assert folders == ["ts_day=2024-03-01", "ts_day=2024-03-02"]


def test_the_ends_of_time(tmp_path):
    times = [2**63 - 1, 0, -(2**63), -1, 2**63 - 1]
    rows = pa.table({"ts": pa.array(times, TIME), "arrival": range(5)})
    stored = appended(tmp_path, rows, dedup="first", chunk="hour")
    pairs = zip(
        stored["ts"].cast(pa.int64()).to_pylist(), stored["arrival"].to_pylist(), strict=True
    )
    assert sorted(pairs) == [(-(2**63), 2), (-1, 3), (0, 1), (2**63 - 1, 0)]
