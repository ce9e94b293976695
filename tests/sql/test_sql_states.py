"""Generated aggregates of expressions, in the scan, in DuckDB over the scan, and on a copy."""

import os
import random

import pyarrow as pa
import pytest
import varve
from support.expressions import assert_same_groups, expression, load

SEEDS = int(os.environ.get("SEEDS", "4"))
MERGING = [
    "count({t})",
    " count(*)",
    " sum({i})",
    " sum({e})",
    " avg({e})",
    " avg({i})",
    " sum(z * {i})",
    " min({r})",
    " max({t})",
    "min({e})",
    " count_if({c})",
    " bool_and({c})",
    " bool_or({c})",
    " stddev(y)",
    " var_pop({i})",
    " variance(x)",
    "stddev_pop(d)",
    " corr(y, z)",
    " covar_samp(z, f)",
    " regr_slope(z, epoch(ts))",
    " regr_intercept(z, i)",
    "regr_r2(z, i)",
    " regr_count(z, {i})",
    " regr_avgx(z, {i})",
    " regr_avgy(f, n)",
    "arg_max({t}, y)",
    " min_by({r}, y)",
]
WHOLE = [
    "median({r})",
    " median(f)",
    " quantile_cont({i}, 0.9)",
    " quantile_disc({i}, [0.1, 0.7])",
    "percentile_cont(0.25) WITHIN GROUP (ORDER BY z)",
    " arg_max(s, ts)",
]
OWN_GROUPS = [[], ["k"], ["k", "date_trunc('day', ts)"]]
SPLIT_GROUPS = [["k < 'k2'"], ["hour(ts)"]]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lake = varve.Lake(str(tmp_path_factory.mktemp("states")), settings={"threads": "3"})
    load(lake, random.Random(2))
    return lake


def fill(rng, text):
    parts = text.replace("}", "{").split("{")
    parts[1::2] = [expression(rng, kind, 2) for kind in parts[1::2]]
    return "".join(parts)


def compare(lake, query, key_count):
    """Gives the route, or None if DuckDB fails on the copy."""
    try:
        wanted = pa.table(lake.sql(query.format("plain")))
    except varve.Error as error:
        assert "verflow" in str(error) or "range" in str(error), query
        return None
    for switch in ("false", "true"):
        lake.sql(f"SET varve.aggregate_routing = {switch}")
        found = pa.table(lake.sql(query.format("t.s")))
        assert found.schema.types == wanted.schema.types, query
        assert found.column_names == wanted.column_names, query
        assert_same_groups(found, wanted, key_count, query)
    return lake.sql_stats()["route"]


def make_query(rng, groups, calls):
    items = [
        fill(rng, call + rng.choice(["", "", " FILTER (WHERE {c})"]))
        for call in rng.sample(calls, 3)
    ]
    where = rng.choice(["", "", fill(rng, "WHERE {c}"), "WHERE abs(z - 3) > 2", "WHERE z > 99"])
    grouping = "GROUP BY ALL" if groups else ""
    return f"SELECT {', '.join(groups + items)} FROM {{}} {where} {grouping}"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated_aggregates_agree(lake, seed):
    rng = random.Random(seed)
    routes = []
    for groups in (OWN_GROUPS + SPLIT_GROUPS) * 3:
        calls = MERGING + WHOLE * 2 * (groups in OWN_GROUPS)
        routes.append(compare(lake, make_query(rng, groups, calls), len(groups)))
    assert routes.count("aggregate") > len(routes) / 2


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated_groups_by_values_agree(lake, seed):
    rng = random.Random(seed)
    forms = ["s", "b", "d", "({i})", "({c})", "({t})", "floor({r})", "k", "date_trunc('day', ts)"]
    routes = []
    for _ in range(10):
        groups = [fill(rng, form) for form in rng.sample(forms, rng.randint(1, 3))]
        routes.append(compare(lake, make_query(rng, groups, MERGING + WHOLE), len(groups)))
    assert routes.count("aggregate") > len(routes) / 3


def test_more_groups_than_fit_memory_are_given_in_pieces(tmp_path):
    lake = varve.Lake(str(tmp_path))
    lake.sql(
        "CREATE TABLE t.many WITH (time_column = ts, series_key = (k)) AS SELECT i % 3 AS k, "
        "to_timestamp(i / 10) AS ts, i * 7919 % 300007 AS n, i FROM range(600000) r(i)"
    )
    lake = varve.Lake(str(tmp_path), settings={"memory-limit": "16MiB"})
    lake.sql("SET memory_limit = '1GB'")
    query = "SELECT count(*), sum(n * s) FROM (SELECT n, sum(i) AS s FROM t.many GROUP BY n)"
    [[count], [total]] = (column.to_pylist() for column in pa.table(lake.sql(query)).columns)
    assert lake.sql_stats()["route"] == "aggregate"
    assert (count, total) == (300007, sum(i * (i * 7919 % 300007) for i in range(600000)))
    with pytest.raises(varve.Error, match="do not fit memory-limit"):
        lake.table("t.many").aggregate({"s": ("sum", "i")}, by="n")


def test_a_column_that_never_repeats_is_grouped_by_duckdb(tmp_path):
    lake = varve.Lake(str(tmp_path))
    lake.sql(
        "CREATE TABLE t.orders WITH (time_column = ts) AS SELECT to_timestamp(i / 100) AS ts, "
        "i AS n, 'order-' || i AS name, i % 900 AS size FROM range(1000000) r(i)"
    )
    for column, route in [("n", "scan"), ("name", "scan"), ("size", "aggregate")]:
        query = f"SELECT {column}, count(*) FROM t.orders WHERE n < 50 GROUP BY 1"
        assert pa.table(lake.sql(query)).num_rows == 50
        assert lake.sql_stats()["route"] == route


@pytest.mark.parametrize("group", ["k", "hour(ts)"])
def test_every_function_runs_in_the_scan(lake, group):
    plain = {"i": "(i + 1)", "r": "abs(x)", "e": "(d * 1.5)", "c": "z < i", "t": "s"}
    calls = [call.format(**plain) for call in MERGING + WHOLE * (group == "k")]
    assert (
        compare(lake, f"SELECT {group}, {', '.join(calls)} FROM {{}} GROUP BY 1", 1) == "aggregate"
    )


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated_filters_keep_the_same_rows(lake, seed):
    rng = random.Random(seed)
    for _ in range(8):
        compare(lake, f"SELECT ts, z FROM {{}} WHERE {expression(rng, 'c')}", 1)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(n // i) FROM {} WHERE i <> 0",
        "SELECT sum(CASE WHEN k = 'none' THEN n // i END), count(*) FROM {}",
        "SELECT count(*) FROM {} WHERE sign(i) = 1 AND n // i > 0",
        "SELECT max(n // i) FROM {} JOIN (VALUES ('none')) v(k) USING (k)",
    ],
)
def test_rows_that_are_dropped_first_cannot_fail(lake, query):
    assert compare(lake, query, 0)


@pytest.mark.parametrize(
    "call",
    [
        "quantile_cont(z, -0.1)",
        "quantile_disc(z, 3e-1)",
        "median(d)",
        "median(ts)",
        "sum(b)",
        "sum(TRY_CAST(x AS INT))",
        "max(i::SMALLINT)",
        "max(s COLLATE nocase)",
        "max(round(n, -1))",
        "max(floor(d))",
        "max(ts::DATE) FILTER (z > 0)",
        "max(z, 2)",
        "arg_max(z, y, 2)",
        "arg_max_null(z, y) FILTER (z IS NULL)",
        "sum(DISTINCT i * 2)",
        "count(*) FILTER (ts > now())",
        "count(nullif(i, 7))",
        "count(*) FILTER (x IS DISTINCT FROM f)",
        "count(*) FILTER (i)",
        "count(*) FILTER (false)",
        "avg(i * 1.8 + 32)",
        "max((n::HUGEINT * n * n)::DOUBLE)",
        "max(CASE s WHEN 'buy' THEN 1 WHEN 'sell' THEN -1 END)",
        "sum(f * 0.1::FLOAT)",
        "min(extract(epoch FROM ts) - z)",
    ],
)
def test_unusual_calls_agree_by_any_route(lake, call):
    assert compare(lake, f"SELECT k, {call} FROM {{}} WHERE isfinite(f) GROUP BY k", 1)


def test_an_overflow_is_an_error(lake):
    with pytest.raises(varve.Error, match="Overflow in multiplication"):
        pa.table(lake.sql("SELECT k, sum(i * 2000000) FROM t.s GROUP BY k"))


@pytest.mark.parametrize(
    "setting", ["ieee_floating_point_ops", "error_on_division_by_zero", "integer_division"]
)
def test_settings_of_arithmetic_are_heeded(lake, setting):
    lake.sql("SET error_on_division_by_zero = false")
    lake.sql(f"SET {setting} = {setting == 'integer_division'}")
    try:
        assert compare(
            lake, "SELECT k, count(z / i), sum(n / i), count(n % i) FROM {} GROUP BY k", 1
        )
    finally:
        lake.sql(f"RESET {setting}; RESET error_on_division_by_zero")


def test_a_sketch_does_not_depend_on_how_it_was_merged(lake):
    query = "SELECT approx_quantile(z, 0.9), quantile_cont(z, 0.9) FROM plain"
    exact = pa.table(lake.sql(query)).column(1)[0].as_py()
    found = set()
    for group in ("", "GROUP BY hour(ts) < 99", "GROUP BY k < 'z'"):
        found.add(
            pa.table(lake.sql(f"SELECT approx_quantile(z, 0.9) FROM t.s {group}"))[0][0].as_py()
        )
        assert lake.sql_stats()["route"] == "aggregate"
    assert list(found) == [pytest.approx(exact, abs=0.25)]


@pytest.mark.parametrize(
    ("groups", "where", "by_grain"),
    [
        (["to_timestamp(floor(epoch(ts) / 3600) * 3600)"], "", True),
        (["k", "floor(extract(epoch FROM ts) / 7200)"], "WHERE z > -20", True),
        (["(floor(epoch(ts) / 1800) * 1800)::BIGINT", "k"], "WHERE k <> 'k1'", True),
        (["floor(epoch(ts) / 7000)"], "", False),
        (["floor(epoch(ts) / 172800)"], "", False),
        (["floor(epoch(ts) / 3600) * 0"], "", False),
        (["floor(epoch(ts) / 3600) % 5"], "", False),
        (["floor(epoch(ts) / 3600)", "k < 'k2'"], "", False),
        (["floor(epoch(ts) / 7200)"], "WHERE minute(ts) < 20", False),
        (["floor(epoch(ts) / 7200)"], "WHERE md5(k) > '5'", True),
        (["floor(epoch(ts) / 7200)", "b"], "", False),
    ],
)
def test_exact_quantiles_by_buckets_of_the_epoch(lake, groups, where, by_grain):
    calls = "median(z), quantile_cont(z, 0.95), quantile_disc(i, [0.1, 0.7]), avg(z), count(*)"
    numbers = ", ".join(str(i + 1) for i in range(len(groups)))
    query = f"SELECT {', '.join(groups)}, {calls} FROM {{}} {where} GROUP BY "
    for grouping in (numbers, "ALL"):
        assert compare(lake, query + grouping, len(groups))
        plan = pa.table(lake.sql("EXPLAIN " + query.format("t.s") + grouping))
        assert (" seconds" in plan[1][-1].as_py()) == by_grain
    for condition in ("k = 'k1'", "minute(ts) < 30", "z > 0"):
        filtered = query.replace("median(z)", f"median(z) FILTER ({condition})")
        assert compare(lake, filtered + numbers, len(groups))


@pytest.mark.parametrize("kind", ["INTEGER", "BIGINT"])
def test_a_group_is_one_among_small_large_and_null_integers(tmp_path, kind):
    lake = varve.Lake(str(tmp_path))
    lake.sql(
        "CREATE TABLE t.s WITH (time_column = ts) AS SELECT to_timestamp(i) AS ts, "
        "(CASE i // 70000 WHEN 0 THEN i % 7 WHEN 1 THEN i % 50 - 3 WHEN 2 THEN nullif(i % 9, 4) "
        f"WHEN 3 THEN 16380 + i % 8 ELSE i % 2 * 16376 + i % 8 END)::{kind} AS n, "
        "nullif(i * 7919 % 1009, 5) / 8 AS z FROM range(420000) r(i)"
    )
    lake.sql("CREATE TEMP TABLE plain AS FROM t.s")
    assert compare(lake, "SELECT n, count(*), median(z) FROM {} GROUP BY n", 1) == "aggregate"
