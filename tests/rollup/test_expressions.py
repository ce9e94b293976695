"""Rollups of expressions and of some rows only, beside a plain DuckDB table of the same rows."""

import json
import math
import os
import random
from collections import Counter
from datetime import timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
import varve
from support.command import Command
from support.rollups import HOUR, START, Site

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


FIGURES = [
    "sum(price * size)",
    "avg(price - 2 * size)",
    "sum(fee * size)",
    "avg(fee)",
    "max(abs(ratio * 3))",
    "min(side)",
    "sum(CASE WHEN side = 'buy' THEN size ELSE -size END)",
    "count(*) FILTER (WHERE price > 50)",
    "avg(price) FILTER (WHERE side <> 'sell' AND size BETWEEN 1 AND 100)",
    "arg_max(price * 2, ts)",
    "stddev(size)",
    "var_pop(ratio)",
    "covar_pop(size, fee)",
    "sum(price * size) / sum(size)",
    "sum(size) / nullif(count(price), 0)",
    "max(price) - min(price)",
    "sum(fee) - sum(fee * size) + count(*)",
    "CASE WHEN count(*) > 1 THEN round(avg(price), 1) END",
]

# Each condition of a rollup, those that imply it, and those that do not.
CONDITIONS = [
    ("true", ["symbol = 'A'", "venue > 1"], ["size > 1"]),
    ("size > 100", ["100 < size AND symbol IS NULL"], ["size >= 100", "size > 101", "true"]),
    ("symbol IN ('A', 'it''s')", ["symbol = 'it''s'"], ["symbol IN ('A', 'B')", "symbol < 'B'"]),
    ("venue < 2 OR symbol IS NULL", ["venue = 1", "symbol IS NULL"], ["venue <= 2"]),
    ("symbol <> 'B'", ["symbol NOT IN ('A', 'B')", "symbol > 'B'"], ["symbol >= 'B'"]),
    ("price * size > 500 AND side IS NOT NULL", [], ["price * size > 500"]),
    ("fee <= 300.25 AND ratio > 0.25", [], ["fee <= 300.26 AND ratio > 0.25"]),
    ("size & 5 = 4 OR NOT price < 20", [], ["size & 5 = 4", "true"]),
    ("price <> 'NaN' AND price > '-inf'::DOUBLE", [], ["price IS NOT NULL"]),
    ("ts >= '2026-03-01 10:30:00Z'", ["ts > '2026-03-02 01:10:00Z'"], ["ts > '2026-03-01'"]),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", len(CONDITIONS)))))
def test_rollups_and_routed_answers_equal_duckdbs(tmp_path, seed):
    market = Market(tmp_path, seed, has_nan=True)
    rng = market.rng
    where, stricter, others = CONDITIONS[seed % len(CONDITIONS)]
    figures = list(dict.fromkeys(FIGURES[2 * seed % len(FIGURES) :][:2] + rng.sample(FIGURES, 4)))
    columns = "symbol, venue, " + ", ".join(f"{text} AS c{i}" for i, text in enumerate(figures))
    market.roll_up(columns, where)

    def query(condition):
        groups = rng.choice([[], ["symbol"], ["venue", "symbol"]])
        groups += rng.choice([[], [BUCKET], ["ts::DATE"]])
        items = ", ".join(groups + rng.sample(figures, 2))
        return f"SELECT {items} FROM m.trades WHERE {condition} GROUP BY ALL"

    stale_routes = Counter()
    for change in rng.sample([market.append, market.append, market.delete, market.update], 4):
        change()
        stale_routes[market.check(query(where))] += 1
        market.lake.refresh_rollup("m.r")
        market.check(
            "SELECT COLUMNS('^[^_]') FROM m.r",
            f"SELECT {BUCKET}, {columns} FROM m.trades WHERE {where} GROUP BY ALL",
        )
        routed = query(rng.choice([where, *stricter]))
        assert market.check(routed) == "rollup", market.explain(routed)
        assert market.check(query(rng.choice(others))) != "rollup"
    assert stale_routes["rollup"]
    market.lake.sql("SET varve.rollup_routing = false")
    assert market.check(routed) != "rollup"
    Command(tmp_path)("check", "m.r")


def test_one_sketch_serves_every_quantile(market):
    market.roll_up("symbol, approx_quantile(price, 0.5) AS p50, approx_quantile(price, 0.9) AS p90")
    assert market.lake.table("m.r").scan().column_names[2:] == ["p50", "p90", "_p50_sketch"]
    market.append()
    query = "SELECT symbol, approx_quantile(price, 0.25) FROM m.trades GROUP BY 1 ORDER BY 1"
    routed = market.lake.sql(query)
    assert market.lake.sql_stats()["route"] == "rollup"
    market.lake.sql("SET varve.rollup_routing = false")
    assert routed == market.lake.sql(query)
    bounds = market.judge.execute(
        "SELECT quantile_disc(price, [0.23, 0.27]) FROM m.trades GROUP BY symbol ORDER BY symbol"
    )
    for ours, ((low, high),) in zip(routed[1].to_pylist(), bounds.fetchall(), strict=True):
        assert low <= ours <= high


def test_steps_are_between_the_rows_that_pass(market):
    figures = "symbol, venue, integral(ts, price) AS area, integral(ts, price) / 60 AS more"
    market.roll_up(figures, "side = 'buy'")
    for change in (market.append, market.update, market.delete):
        change()
        market.lake.refresh_rollup("m.r")
    stored = market.lake.sql("SELECT COLUMNS('^[^_]') FROM m.r ORDER BY ALL")
    market.lake.sql("SET varve.rollup_routing = false")
    computed = market.lake.sql(
        f"SELECT {BUCKET} AS bucket, {figures} FROM m.trades WHERE side = 'buy' "
        "GROUP BY ALL ORDER BY ALL"
    )
    assert stored.to_pylist() == computed.to_pylist()


def test_a_figure_may_use_a_key_and_an_earlier_name(market):
    query = (
        f"SELECT {BUCKET} AS bucket, venue, sum(size) AS total, total * venue AS weighted, "
        "weighted / 2 AS half, sum(size)::DOUBLE AS real FROM m.trades GROUP BY 1, 2"
    )
    market.lake.sql(f"CREATE MATERIALIZED ROLLUP m.r AS {query}")
    market.check("FROM m.r", query)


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
    assert market.check(query) == "rollup", market.explain(query)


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


def test_columns_may_be_renamed_and_widened(market):
    market.roll_up(
        "max(size * 2) AS top, max(size) - min(size) AS span, stddev(ratio) AS spread",
        "ratio > 0.1::FLOAT AND fee > 1",
    )
    for change in (
        "RENAME size TO amount",
        "RENAME price TO size",
        "ALTER amount TYPE BIGINT",
        "ALTER ratio TYPE DOUBLE",
        "ALTER fee TYPE DECIMAL(12, 2)",
    ):
        market.both(f"ALTER TABLE m.trades {change}")
    market.lake.sql("ALTER TABLE m.r RENAME _span_1 TO most")
    market.both(f"INSERT INTO m.trades VALUES ('C', 1, '{START}', 1, {2**40}, 2, 0.7, 'buy')")
    market.lake.refresh_rollup("m.r")
    query = (
        f"SELECT {BUCKET}, max(amount * 2), max(amount) - min(amount), stddev(ratio) "
        "FROM m.trades WHERE ratio > 0.1::FLOAT AND fee > 1 GROUP BY ALL"
    )
    market.check("SELECT bucket, top, span, spread FROM m.r", query)
    assert market.check(query) == "rollup"
    assert market.check(query.replace("amount * 2", "size * 2")) != "rollup"


def test_what_a_rollup_reads_cannot_be_dropped_or_given_another_meaning(market):
    market.roll_up("sum(ratio * ratio) / count(*) FILTER (WHERE size > 1) AS x", "side = 'buy'")
    for change, reason in [
        ("m.trades DROP side", "m.r needs the column 'side'"),
        ("m.trades DROP size", "m.r needs the column 'size'"),
        ("m.trades ALTER ratio TYPE DOUBLE", "'ratio' to stay a float"),
        ("m.r DROP _x_1", "needs the column '_x_1'"),
    ]:
        with pytest.raises(varve.InvalidError, match=reason):
            market.lake.sql(f"ALTER TABLE {change}")
    market.lake.sql("ALTER TABLE m.trades DROP fee")


def test_the_session_that_refreshes_changes_nothing(market):
    market.both("SET TimeZone = 'Asia/Tokyo'")
    market.roll_up("sum(size / 2) AS half", "ts >= '2026-03-02'")
    market.both("SET TimeZone = 'America/Lima'; SET integer_division = true")
    market.lake.sql("REFRESH MATERIALIZED ROLLUP m.r FULL")
    query = f"SELECT {BUCKET}, sum(size / 2) FROM m.trades WHERE ts >= '2026-03-02' GROUP BY 1"
    assert market.check(query) != "rollup"
    meant = query.replace("size /", "size::DOUBLE /").replace("03-02", "03-01 15:00:00Z")
    market.check("SELECT bucket, half FROM m.r", meant)


def test_only_what_an_older_release_would_misread_has_version_2(market):
    definitions = [
        ("avg(price)", "true", 1),
        ("avg(price)", "size > 1", 2),
        ("avg(price * 2) AS x", "true", 2),
        ("avg(price) FILTER (WHERE size > 1)", "true", 2),
        ("avg(price) * 2 AS x", "true", 2),
        ("corr(price, price) AS x", "true", 2),
    ]
    for i, (columns, where, version) in enumerate(definitions):
        market.roll_up(columns, where, f"r{i}")
        stored = max((market.folder / "m" / f"r{i}").glob("metadata/v*.json"))
        definition = json.loads(stored.read_text())["properties"]["varve.rollup"]
        assert json.loads(definition)["version"] == version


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


def test_late_rows_count_as_refused_only_if_they_pass_the_filter(tmp_path):
    site = Site(tmp_path, retention="2d")
    site.lake.create_rollup(
        "plant.r", "plant.sensor", {"n": "count"}, every="1h", where="value > 0"
    )
    result = site.append([("a", "t", START, 1), ("b", "t", START, -1)], maintain=True)
    assert (result.rows_expired, result.rows_unkept) == (2, 2)
    assert site.table.info()["rows"] == 0
    site.append([("c", "t", START, 1), ("d", "t", START, -1), ("e", "t", START + HOUR, 1)])
    assert site.refresh("r")["rows_refused"] == 1
    assert site.sql("SELECT n FROM plant.r") == [(1,), (1,)]
