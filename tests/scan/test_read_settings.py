"""Each setting for reading, stored in the table, changes the work or the answer as it says."""

import pyarrow as pa
import pytest
import varve
from support.upkeep import create, readings, reopen


def run(warehouse, query, **settings):
    """The answer, and the rows that were decoded for it."""
    table = reopen(warehouse)
    table.alter(**settings)
    return table.lake.sql(query).to_pylist(), table.lake.sql_stats()["rows_decoded"]


@pytest.mark.parametrize(
    ("setting", "query"),
    [
        ("filter_pushdown", "SELECT value FROM test.t WHERE ts < '2024-03-01 01:00:00Z'"),
        ("in_list_pruning", "SELECT ts FROM test.t WHERE value IN (1, 3, 77, 88, 99, 1000)"),
        ("newest_first", "SELECT ts, value FROM test.t ORDER BY ts DESC LIMIT 3"),
    ],
)
def test_switch_saves_work_and_keeps_the_answer(tmp_path, setting, query):
    table = create(tmp_path, data_page_rows=100, row_group_rows=200)
    table.append(pa.concat_tables(readings(range(n * 100, n * 100 + 100), n) for n in range(60)))

    on, rows_on = run(tmp_path, query, **{setting: True})
    off, rows_off = run(tmp_path, query, **{setting: False})
    assert sorted(map(repr, on)) == sorted(map(repr, off))
    assert 0 < rows_on < rows_off


def test_read_dedup(tmp_path):
    table = create(tmp_path, mask_replaced=False)
    for value in (1.0, 2.0):
        table.append(readings([0], value))
    query = "SELECT list(value ORDER BY value) AS seen FROM test.t"

    assert run(tmp_path, query, read_dedup=True)[0] == [{"seen": [2.0]}]
    assert run(tmp_path, query, read_dedup=False)[0] == [{"seen": [1.0, 2.0]}]


def test_keys_first_skips_the_values_of_replaced_rows(tmp_path):
    table = create(tmp_path, chunk="month", data_page_rows=500)
    values = pa.array([hash(str(n)) / 7 for n in range(20000)])
    for _ in range(4):
        table.append(readings(range(20000)).set_column(2, "value", values), maintain=False)

    def bytes_read(strategy):
        table.alter(read_dedup_strategy=strategy)
        fresh = reopen(tmp_path)
        assert fresh.scan()["value"].combine_chunks() == values
        return fresh.lake.store_counts()["bytes_read"]

    assert bytes_read("keys-first") < bytes_read("merge")


@pytest.mark.parametrize(("interval", "rows"), [("0s", 1), ("1h", 0)])
def test_version_check_interval(tmp_path, interval, rows):
    reader = create(tmp_path, version_check_interval=interval)
    varve.Lake(tmp_path).table("test.t").append(readings([0]))
    assert reader.scan().num_rows == rows


def test_compression_level(tmp_path):
    notes = [f"valve {n * n % 9973} moved to {n * 7919 % 10007}" for n in range(20000)]
    rows = readings(range(20000)).append_column("note", pa.array(notes))

    def size(level):
        table = create(tmp_path / str(level), rows.schema, chunk="month", compression_level=level)
        return table.append(rows).bytes

    assert size(19) < size(1)
