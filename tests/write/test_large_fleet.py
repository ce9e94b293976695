"""One append of more series than the rows' share of the memory limit could hold."""

import numpy as np
import pyarrow as pa
import pytest
import varve

SERIES = 50_000
ROUNDS = 12


def rounds():
    devices = pa.array([f"device-{n:07}" for n in np.random.default_rng(1).permutation(SERIES)])
    for step in range(ROUNDS):
        times = pa.array(np.full(SERIES, step * 10**6), pa.timestamp("us", "UTC"))
        values = np.arange(SERIES) + step
        yield pa.table({"id": devices, "metric": ["m"] * SERIES, "ts": times, "v": values})


@pytest.mark.parametrize(("limit", "keys_fit"), [("32MiB", True), ("4MiB", False)])
def test_keys_do_not_push_the_rows_out(tmp_path, limit, keys_fit):
    rows = pa.concat_tables(rounds())
    lake = varve.Lake(tmp_path, settings={"memory-limit": limit})
    table = lake.create_table("a.t", rows.schema, time_column="ts", series_key=["id", "metric"])

    result = table.append(rows.to_reader(max_chunksize=10_000), maintain=False)

    assert (result.files < ROUNDS / 2) == keys_fit
    in_order = [("id", "ascending"), ("ts", "ascending")]
    stored = table.scan(rows.column_names).cast(rows.schema)
    assert stored.sort_by(in_order) == rows.sort_by(in_order)
    newest = rows.slice((ROUNDS - 1) * SERIES)
    assert table.latest(rows.column_names).cast(rows.schema) == newest.sort_by(in_order)
