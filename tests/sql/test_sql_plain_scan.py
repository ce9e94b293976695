"""Tables long enough for dictionaries, constants and filters that come before decoding give what
plain tables in Python's DuckDB give."""

import random

import duckdb
import pytest
import varve

ROWS = 90_000

COLUMNS = {
    "side": "['buy', 'sell'][1 + (hash(i, 1) % 2)::INT]",
    "venue": "['A', '', 'Ünï', 'a name of over twelve bytes', NULL][1 + (hash(i, 2) % 5)::INT]",
    "phase": "CASE WHEN i // 5000 % 4 <> 3 THEN 'phase ' || i // 5000 END",
    "note": "CASE WHEN i % 30000 < 20000 THEN 'same' WHEN i % 7 > 0 THEN md5(i::VARCHAR) END",
    "user": "'u' || hash(i, 3) % 400",
    "raw": "encode('b' || hash(i, 4) % 3)",
    "size": "CASE WHEN hash(i, 5) % 50 > 0 THEN (hash(i, 6) % 1000)::INT END",
    "state": "CASE WHEN i // 7000 % 3 < 2 THEN i // 7000 END",
    "price": """CASE hash(i, 7) % 40 WHEN 0 THEN NULL WHEN 1 THEN 'nan'::DOUBLE
        ELSE (hash(i, 8) % 300) / 4 END""",
    "ratio": "CASE WHEN hash(i, 9) % 2 = 0 THEN ((hash(i, 10) % 64) / 8)::FLOAT END",
    "day": "DATE '2025-01-01' + (i // 9000)::INT",
    "cost": "((hash(i, 11) % 999) / 100)::DECIMAL(9, 2)",
    "open": "hash(i, 12) % 3 = 0",
    "tags": "CASE WHEN i % 5 > 0 THEN [i % 3, i % 4] END",
}
CONDITIONS = [
    *["true", "true", "side = 'buy'", "venue IN ('A', '')", "venue IS NULL", "venue LIKE '%n%'"],
    *["phase = 'phase 4'", "note <> 'same'", "user < 'u11'", "size = 7", "size > 500"],
    *["size <> 3", "state = 4", "price > 74", "ts >= '2025-01-01 00:03:00'", "device = 'd1'"],
    *["(side = 'sell' OR device = 'd2')", "size + state > 1000", "open"],
]
GROUPS = ["device", "side", "venue", "lower(venue)", "phase", "raw", "state", "size // 100", "day"]
FIGURES = [
    *["count(*)", "sum(size)", "count(price)", "min(price)", "max(ts)", "sum(ratio)", "sum(cost)"],
    *["min(venue)", "count(DISTINCT user)", "median(size)", "sum(size) FILTER (side = 'buy')"],
]


def queries(rng):
    where = " AND ".join(rng.sample(CONDITIONS, rng.randint(1, 2)))
    columns = ", ".join(rng.sample(["device", *COLUMNS], rng.randint(1, 4)))
    groups = ", ".join(rng.sample(GROUPS, rng.randint(1, 2)))
    figures = ", ".join(rng.sample(FIGURES, rng.randint(1, 3)))
    yield f"SELECT ts + INTERVAL 1 DAY, {columns} FROM a.t WHERE {where}"
    yield f"SELECT ts, {columns} FROM a.t WHERE {where}"
    yield f"SELECT {groups}, {figures} FROM a.t WHERE {where} GROUP BY {groups}"
    yield f"SELECT DISTINCT {groups} FROM a.t WHERE {where}"
    yield f"SELECT upper(venue || side) AS g, {figures} FROM a.t WHERE {where} GROUP BY g"


def ranking_query(rng):
    orders = [
        f"{name} {rng.choice(['', 'ASC', 'DESC'])} {rng.choice(['', 'NULLS FIRST', 'NULLS LAST'])}"
        for name in rng.sample([name for name in COLUMNS if name != "tags"], rng.randint(1, 2))
    ]
    partition = rng.choice(["", "PARTITION BY venue", "PARTITION BY side, state"])
    rank = f"row_number() OVER ({partition} ORDER BY {', '.join(orders)}, device, ts DESC)"
    bound = rng.choice(["= 1", "<= 3", "< 40"])
    rows = f"FROM a.t WHERE size > 800 AND {rng.choice(CONDITIONS)}"
    return rng.choice(
        [
            f"SELECT device, ts, price, tags {rows} QUALIFY {rank} {bound}",
            f"FROM (SELECT device, ts, note, {rank} AS n {rows}) WHERE n {bound}",
        ]
    )


def assert_same(lake, judge, query):
    ours, theirs = lake.sql(query), judge.sql(query).to_arrow_table()
    assert ours.schema.types == theirs.schema.types, query
    digests = [
        judge.from_arrow(each).query("r", "SELECT count(*), sum(hash(r)) FROM r").fetchall()
        for each in (ours, theirs)
    ]
    assert digests[0] == digests[1], query


@pytest.mark.parametrize(("seed", "series", "dedup"), [(0, 3, "last"), (1, 200, "none")])
def test_long_scans_agree_with_a_plain_table(tmp_path, seed, series, dedup):
    rng = random.Random(seed)
    judge = duckdb.connect(config={"threads": 1})
    judge.execute(
        f"""CREATE SCHEMA a; CREATE TABLE a.t AS SELECT 'd' || i * {series} // {ROWS} AS device,
            TIMESTAMP '2025-01-01' + to_milliseconds(i % {ROWS // series} * {series * 10}) AS ts,
            {", ".join(f"{value} AS {name}" for name, value in COLUMNS.items())}
        FROM range({ROWS}) AS numbers(i)"""
    )
    rows = judge.sql("FROM a.t").to_arrow_table()
    lake = varve.Lake(str(tmp_path))
    table = lake.create_table(
        "a.t", rows.schema, time_column="ts", series_key="device", dedup=dedup
    )
    table.append(rows)

    for change in ["SELECT 1", "DELETE FROM a.t WHERE size < 9"]:
        lake.sql(change)
        judge.execute(change)
        for query in (query for _ in range(11) for query in queries(rng)):
            assert_same(lake, judge, query)

    # One kept plan serves each shape.
    for rows in ["ts, device FROM a.t ORDER BY ts DESC, device", "ts FROM a.t ORDER BY 1"]:
        for count in ["5", "0", "1", "2.5", "70000", "900000000000"]:
            assert_same(lake, judge, f"SELECT {rows} LIMIT {count}")
            assert_same(lake, judge, f"SELECT {rows} LIMIT 3 OFFSET {count}")

    by_text = "SELECT device AS g, {}(size) FROM a.t WHERE side LIKE '%u%' GROUP BY g"
    for function in ["sum", "first"]:
        plan = str(lake.sql(f"EXPLAIN {by_text.format(function)}").to_pylist())
        assert ("may come together" in plan) == (function == "sum")

    for switch in ["true", "false"]:
        lake.sql(f"SET varve.newest_first = {switch}")
        for query in (ranking_query(rng) for _ in range(20 if switch == "true" else 3)):
            assert_same(lake, judge, query)
            plan = str(lake.sql(f"EXPLAIN {query}").to_pylist())
            assert ("one sort key" in plan) == (switch == "true"), query
