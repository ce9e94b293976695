"""count(*) over files that overlap, by runs of times and by rows."""

import random
from collections import Counter

import pyarrow as pa
import pytest
import varve

SCHEMA = pa.schema({"k": pa.string(), "ts": pa.timestamp("us")})
VERSION = pa.field("version", pa.int64())


def stretch(rng):
    """Regular readings that meet others in step, out of step or not at all; or irregular ones."""
    start = rng.choice([0, 5, -600, 600, 601, 3000])
    if rng.random() < 0.15:
        return rng.sample(range(start, start + 900), 30)
    return range(start, start + rng.choice([1, 2, 600, 2500]), rng.choice([1, 1, 5, 10, 15]))


@pytest.mark.parametrize("seed", range(6))
def test_counts_agree_with_a_set_of_the_keys(tmp_path, seed):
    rng = random.Random(seed)
    lake = varve.Lake(tmp_path, settings={"memory-limit": "1MiB"} if seed % 2 else None)
    keys = ["k"] if seed < 4 else []
    contract = {"series_key": keys, "dedup": True, "mask_replaced": seed % 3 > 0}
    table = lake.create_table("a.t", SCHEMA.append(VERSION), time_column="ts", **contract)
    lake.sql("ALTER TABLE a.t SET (row_group_rows = 700)")
    table = lake.table("a.t")
    seen = set()
    for version in range(7):
        names = rng.sample([None, "", "a", "b", "c"], 3) if keys else ["a"]
        rows = [(k, 10**6 + time) for k in names for _ in range(3) for time in stretch(rng)]
        batch = pa.table(list(zip(*rows, strict=True)), schema=SCHEMA)
        table.append(batch.append_column(VERSION, [[version] * len(rows)]), maintain=False)
        seen.update(rows)
        for switch in ["false", "true"]:
            lake.sql(f"SET varve.aggregate_routing = {switch}")
            assert lake.sql("SELECT count(*) FROM a.t")[0][0].as_py() == len(seen)

    lake.sql("SELECT count(*) FROM a.t")
    assert lake.sql_stats()["rows_decoded"] == 0
    by_key = lake.sql("SELECT k, count(*) FROM a.t GROUP BY k").to_pydict()
    assert dict(zip(*by_key.values(), strict=True)) == Counter(k for k, _ in seen)


def test_irregular_times_are_merged_row_by_row(lake):
    rng = random.Random(1)
    table = lake.create_table(
        "a.t", SCHEMA, time_column="ts", series_key=["k"], mask_replaced=False
    )
    batches = [rng.sample(range(50_000), 9000) for _ in range(2)]
    for times in batches:
        table.append(pa.table([["a"] * 9000, times], schema=SCHEMA), maintain=False)
    for _ in range(2):
        assert lake.sql("SELECT count(*) FROM a.t")[0][0].as_py() == len({*batches[0], *batches[1]})
    assert lake.sql_stats()["rows_decoded"] == 18_000
