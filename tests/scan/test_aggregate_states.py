"""Expressions, statistics and groups by values in `aggregate()`, judged by DuckDB on a copy."""

import os
import random
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest
import varve
from support.expressions import assert_same_groups, expression, load

SEEDS = int(os.environ.get("SEEDS", "6"))
PAIRED = ("corr", "covar_pop", "covar_samp", "regr_slope", "regr_r2", "regr_sxx", "regr_sxy")
CALLS = [
    *((name, column) for name in ("stddev", "var_pop", "median") for column in "xyzi"),
    *((name, "y", second) for name in PAIRED for second in "fzi"),
    *((name, column) for name in ("min", "max", "count") for column in "sxfidb"),
    *((name, column) for name in ("sum", "avg") for column in "dizf"),
    *(("quantile_disc", column, q) for column in ("n", "x", "f", "ts") for q in (0, 0.3, 1)),
    *(("quantile_cont", "z", q) for q in (0, 0.07, 0.999, 1)),
    *((name, column, "y") for name in ("arg_min", "arg_max") for column in "sx"),
    ("regr_intercept", "z", "i"),
    ("regr_syy", "z", "i"),
    ("bool_and", "z > -49"),
    ("bool_or", "z > 49"),
    ("last", "s"),
    ("first", "s"),
]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    lake = varve.Lake(str(tmp_path_factory.mktemp("states")), settings={"threads": "3"})
    return lake, load(lake, random.Random(1))


def by_duckdb(lake, groups, items):
    grouping = "GROUP BY ALL" if groups else ""
    return pa.table(lake.sql(f"SELECT {', '.join([*groups, *items])} FROM plain {grouping}"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_expressions_give_the_values_of_duckdb(loaded, seed):
    lake, table = loaded
    rng = random.Random(seed)
    for kind in "irect" * 8:
        text = f"({expression(rng, kind)})"
        try:
            wanted = by_duckdb(lake, [text], ["count(*)"])
        except varve.Error as error:
            assert "verflow" in str(error) or "range" in str(error), text
            continue
        assert_same_groups(table.aggregate({"n": "count"}, by=text), wanted, 1, text)


@pytest.mark.parametrize("by", [[], ["k"], ["s"], ["b", "k", "i"], ["floor(z * 3)"], ["k", "ts"]])
@pytest.mark.parametrize("every", [None, "7h"])
def test_functions_give_the_figures_of_duckdb(loaded, by, every):
    lake, table = loaded
    calls = CALLS if "ts" not in by else CALLS[::5]
    spellings = {"first": "arg_min(s, ts)", "last": "arg_max(s, ts)"}
    items = [spellings.get(name, f"{name}({', '.join(map(str, rest))})") for name, *rest in calls]
    groups = by + ["time_bucket(INTERVAL 7 HOUR, ts)"] * bool(every)
    found = table.aggregate(dict(zip(items, calls, strict=True)), by=by, every=every)
    wanted = by_duckdb(lake, groups, items)
    assert_same_groups(found, wanted, len(groups), by)


@pytest.mark.parametrize(
    "text", ["i * 2000000", "n // i", "x::int", "(n * n)::long", "d::decimal(3, 1)", "i % 0"]
)
def test_an_expression_fails_only_for_rows_that_reach_it(loaded, text):
    _, table = loaded
    with pytest.raises(varve.InvalidError, match=r"Overflow|Division by zero"):
        table.aggregate({"a": ("max", text)})
    for guarded in (f"CASE WHEN z > 99 THEN {text} END", f"coalesce(y, {text}) < 0 OR NULL"):
        assert table.aggregate({"a": ("count", guarded)})["a"].to_pylist() == [0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("z +", "expected a value at the end"),
        ("abs(zz)", "no column 'zz'"),
        ("tan(z)", "no function tan"),
        ("s + s", "cannot take string"),
        ("z > 'high'", "not a valid double"),
        ("(" * 5000, "nested deeper"),
        ("+".join("z" * 2000), "more than the limit"),
    ],
    ids=range(7),
)
def test_a_bad_expression_is_explained(loaded, text, message):
    with pytest.raises(varve.Error, match=message):
        loaded[1].aggregate({"a": ("max", text)})


def table_of(lake, values):
    times = pa.array(np.arange(len(values)) * 1000, pa.timestamp("us", "UTC"))
    rows = pa.table({"ts": times, "v": values})
    table = lake.create_table("t.v", schema=rows.schema, time_column="ts")
    table.append(rows)
    return table


SHAPES = {
    "normal": lambda rng: rng.normal(0, 1, 50_000),
    "narrow": lambda rng: rng.normal(70, 0.01, 50_000),
    "skewed": lambda rng: rng.lognormal(0, 3, 50_000),
    "rising": lambda rng: np.arange(50_000.0),
    "repeated": lambda rng: rng.integers(0, 3, 50_000) * 1.1,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_quantiles_of_many_values_are_exact_and_sketched_ones_close(lake, shape):
    values = SHAPES[shape](np.random.default_rng(1))
    table = table_of(lake, values)
    for q in (0, 0.001, 0.25, 0.5, 0.95, 1):
        calls = {name: (name, "v", q) for name in ("quantile_cont", "approx_quantile")}
        exact, close = table.aggregate(calls).to_pylist()[0].values()
        assert exact == pytest.approx(np.quantile(values, q), rel=1e-12)
        assert (values < close).mean() - 0.002 <= q <= (values <= close).mean() + 0.002


def test_values_that_outgrow_the_memory_limit_are_refused(tmp_path):
    table_of(varve.Lake(str(tmp_path)), np.arange(2_500_000.0))
    table = varve.Lake(str(tmp_path), settings={"memory-limit": "16MiB"}).table("t.v")
    with pytest.raises(varve.Error, match="do not fit memory-limit"):
        table.aggregate({"m": ("median", "v")})
    assert table.aggregate({"m": ("approx_quantile", "v", 0.5)})["m"][0].as_py() > 1_240_000


@pytest.mark.parametrize("every", ["250ms", "250 milliseconds", "250000us", timedelta(0, 0.25)])
def test_buckets_can_be_shorter_than_a_second(lake, every):
    groups = table_of(lake, np.ones(1000)).aggregate({"n": "count"}, every=every)
    assert groups["n"].to_pylist() == [250] * 4
