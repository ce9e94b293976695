"""Rollups of expressions and of some rows only, beside a plain DuckDB table of the same rows."""

import math
import random
from datetime import timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
import varve
from support.rollups import HOUR, START

TRADES = pa.schema(
    {
        "symbol": pa.string(),
        "venue": pa.int32(),
        "ts": pa.timestamp("us", "UTC"),
        "price": pa.float64(),
        "size": pa.int32(),
        "fee": pa.decimal128(9, 2),
        "ratio": pa.float32(),
        "side": pa.string(),
    }
)
SERIES = [(symbol, venue) for symbol in ("A", "B", "it's", None) for venue in (1, 2)]
BUCKET = "time_bucket(INTERVAL '1 hour', ts)"


def is_same(ours, theirs):
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-9) or repr(ours) == repr(theirs)
    return ours == theirs and isinstance(ours, float) == isinstance(theirs, float)


class Market:
    def __init__(self, folder, seed=0, has_nan=False):
        self.rng = random.Random(seed)
        self.has_nan = has_nan
        self.folder = folder
        self.lake = varve.Lake(folder, settings={"threads": 2})
        self.table = self.lake.create_table(
            "m.trades", TRADES, time_column="ts", series_key=["symbol", "venue"], dedup="last"
        )
        self.table.alter(rollup_refresh_interval="off")
        self.judge = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
        self.judge.register("given", TRADES.empty_table())
        self.judge.execute(
            "SET TimeZone = 'UTC'; CREATE SCHEMA m; CREATE TABLE m.trades AS FROM given"
        )
        self.keys = []
        self.append(900)

    def both(self, statement):
        self.lake.sql(statement)
        self.judge.execute(statement)

    def values(self):
        rng = self.rng
        return (
            math.nan
            if self.has_nan and rng.random() < 0.01
            else rng.choice([None, *(rng.randrange(-40, 400) / 4 for _ in range(6))]),
            rng.choice([None, 0, 1, 5, 100, 101, 4000]),
            rng.choice([None, Decimal(rng.randrange(-999, 99999)) / 100]),
            rng.choice([None, 0.1, 0.5, 2.5]),
            rng.choice([None, "buy", "sell", ""]),
        )

    def append(self, count=20):
        """New, late and resent rows. No two series share a time."""
        rng = self.rng
        keys = rng.sample(self.keys, min(len(self.keys), 5))
        for number in rng.choices(range(len(SERIES)), k=count):
            time = START + timedelta(minutes=10 * rng.randrange(3 * 144), seconds=number)
            keys.append((*SERIES[number], time))
        keys = list(dict.fromkeys(keys))
        self.keys += keys
        rows = [dict(zip(TRADES.names, key + self.values(), strict=True)) for key in keys]
        given = pa.Table.from_pylist(rows, TRADES)
        self.table.append(given, maintain=False)
        self.judge.register("given", given)
        self.judge.execute(
            "DELETE FROM m.trades WHERE ts IN (SELECT ts FROM given); "
            "INSERT INTO m.trades FROM given"
        )

    def some_hours(self):
        first = START + self.rng.randrange(70) * HOUR
        return f"ts >= '{first}' AND ts < '{first + 3 * HOUR}'"

    def delete(self):
        self.both(f"DELETE FROM m.trades WHERE {self.some_hours()} AND size > 1")

    def update(self):
        self.both(f"UPDATE m.trades SET side = 'buy', size = 101 WHERE {self.some_hours()}")

    def roll_up(self, columns, where="true", name="r"):
        self.lake.sql(
            f"CREATE MATERIALIZED ROLLUP m.{name} AS SELECT {BUCKET} AS bucket, {columns} "
            f"FROM m.trades WHERE {where} GROUP BY ALL"
        )

    def check(self, query, judged=None):
        """Asserts the judge's answer, and returns the route."""
        answer = self.lake.sql(f"FROM ({query}) ORDER BY ALL")
        route = self.lake.sql_stats()["route"]
        wanted = self.judge.execute(f"FROM ({judged or query}) ORDER BY ALL").to_arrow_table()
        assert answer.shape == wanted.shape, query
        for ours, theirs in zip(answer.columns, wanted.columns, strict=True):
            pairs = zip(ours.to_pylist(), theirs.to_pylist(), strict=True)
            assert not [pair for pair in pairs if not is_same(*pair)], query
        return route

    def explain(self, query):
        return self.lake.sql(f"EXPLAIN {query}").column(1)[-1].as_py()


@pytest.fixture
def market(tmp_path):
    return Market(tmp_path)


def test_python_names_the_parts_of_an_expression(market):
    figures = {
        "vwap": ("expression", "turnover / volume"),
        "turnover": ("sum", "price * size"),
        "volume": ("sum", "size"),
        "doubled": ("max", "price * 2"),
    }
    where = "side IN ('buy', 'sell') AND price >= 10 AND NOT size < 5"
    market.lake.create_rollup("m.r", "m.trades", figures, every="1h", by="symbol", where=where)
    query = (
        f"SELECT {BUCKET}, symbol, sum(price * size) / sum(size), max(price * 2) FROM m.trades "
        f"WHERE {where} GROUP BY ALL"
    )
    market.check("SELECT bucket, symbol, vwap, doubled FROM m.r", query)


@pytest.mark.parametrize(
    ("figures", "where", "reason"),
    [
        ({"a": ("expression", "n + a"), "n": "count"}, None, "no column 'a'"),
        ({"a": ("expression", "price"), "n": "count"}, None, "no column 'price'"),
        ({"a": ("expression", "1 + 1")}, None, "at least one aggregate"),
        ({"a": ("median", "price")}, None, "approx_quantile can"),
        ({"a": ("sum", "size * 2000000000")}, None, "verflow"),
        ({"n": "count"}, "size + 1", "not a condition"),
    ],
)
def test_python_refuses_what_cannot_be_kept(market, figures, where, reason):
    with pytest.raises(varve.Error, match=reason):
        market.lake.create_rollup("m.r", "m.trades", figures, every="1h", where=where)
    assert market.lake.tables() == ["m.trades"]


@pytest.mark.parametrize(
    ("width", "query", "reason"),
    [
        ("1 minute", "avg(v) FROM m.t", "its 14400 rows would be no faster"),
        ("10 minutes", "count(*) FROM m.t WHERE ts >= '2026-03-02'", "metadata is quicker"),
        ("10 minutes", "avg(v) FROM m.t", "reads m.r"),
    ],
)
def test_a_rollup_that_would_not_be_faster_is_passed_over(tmp_path, width, query, reason):
    lake = varve.Lake(tmp_path)
    lake.sql(
        f"""CREATE TABLE m.t (ts TIMESTAMPTZ, v DOUBLE) WITH (time_column = 'ts', chunk = 'day');
        INSERT INTO m.t SELECT TIMESTAMPTZ '{START}' + to_minutes(i), i FROM range(14400) r(i);
        CREATE MATERIALIZED ROLLUP m.r AS
          SELECT time_bucket(INTERVAL '{width}', ts), avg(v), count(*) FROM m.t GROUP BY 1"""
    )
    assert reason in lake.sql(f"EXPLAIN SELECT {query}").column(1)[-1].as_py()
    lake.sql(f"SELECT {query}")
    assert (lake.sql_stats()["route"] == "rollup") == reason.startswith("reads")
