"""Windows and as-of joins without SQL, judged by pandas, and the memory that they take."""

import json
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import varve
from support.engines import pyiceberg_create, pyiceberg_publish
from varve import Window

HOUR = timedelta(hours=1)
DAYS_US = 3 * 86400 * 10**6


def times(values):
    return pa.array(values, pa.timestamp("us", "UTC"))


@pytest.fixture(scope="module", params=["ours", "unsorted"])
def readings(request, tmp_path_factory):
    """A table with one long series, some short ones and late rows, and its rows in order."""
    rng = np.random.default_rng(1)
    count = 60_000
    rows = pa.table(
        {
            "k": np.where(rng.random(count) < 0.7, 7, rng.integers(0, 40, count)),
            "ts": times(rng.choice(DAYS_US // 10**6, count, replace=False) * 10**6),
            "v": pa.array(rng.normal(size=count), mask=rng.random(count) < 0.2),
        }
    )
    folder = tmp_path_factory.mktemp("readings")
    lake = varve.Lake(folder, settings={"memory-limit": "16MiB", "threads": 2})
    if request.param == "ours":
        table = lake.create_table("test.t", rows.schema, time_column="ts", series_key="k")
        for start in (0, count // 2):
            table.append(rows.slice(start, count // 2), maintain=False)
    else:
        theirs = pyiceberg_create(folder, rows.schema)
        theirs.append(rows)
        pyiceberg_publish(theirs)
        lake.adopt("test.t", time_column="ts", series_key=["k"])
    return lake.table("test.t"), rows.to_pandas().sort_values(["k", "ts"], ignore_index=True)


def test_windows(readings):
    table, frame = readings
    series = frame.groupby("k").v
    timed = frame.set_index("ts").groupby("k").v
    decayed = [part.v.ewm(halflife=HOUR, times=part.ts).mean() for _, part in frame.groupby("k")]
    cases = {
        Window("lag", "v", 2): series.shift(2),
        Window("lead", "v"): series.shift(-1),
        Window("row_number"): series.cumcount() + 1,
        Window("last_value", "v", ignore_nulls=True): series.ffill(),
        Window("first_value", "v", preceding=0, following=None, ignore_nulls=True): series.bfill(),
        Window("sum", "abs(v) * k"): (frame.v.abs() * frame.k).groupby(frame.k).expanding().sum(),
        Window("max", "v"): series.expanding().max(),
        Window("avg", "v", preceding=4, following=4): series.rolling(9, 1, True).mean(),
        Window("sum", "v", preceding=9000): series.rolling(9001, 1).sum(),
        Window("stddev", "v", preceding=HOUR): timed.rolling(HOUR, closed="both").std(),
        Window("ewma", "v", HOUR): pd.concat(decayed),
    }
    for window, expected in cases.items():
        rows = table.window({"w": window}, ["k", "ts"]).to_pandas()
        assert rows[["k", "ts"]].equals(frame[["k", "ts"]])
        np.testing.assert_allclose(rows.w, expected, 1e-6, 1e-6, err_msg=str(window))


@pytest.mark.parametrize("count", [12, 3000])
@pytest.mark.parametrize("tolerance", [None, timedelta(seconds=4)])
@pytest.mark.parametrize("match", ["at or before", "before", "at or after", "after"])
def test_as_of(readings, match, tolerance, count):
    table, frame = readings
    rng = np.random.default_rng(count)
    asked = pa.table(
        {
            "k": rng.choice([3, 7, 7, 7, 39, 99], count),
            "ts": times(rng.integers(-9000, DAYS_US // 10**6 + 9000, count) * 10**6),
            "n": range(count),
        }
    )
    expected = pd.merge_asof(
        asked.to_pandas().sort_values("ts"),
        frame.assign(ts_right=frame.ts).sort_values("ts"),
        on="ts",
        by="k",
        direction="backward" if "before" in match else "forward",
        allow_exact_matches=match.startswith("at"),
        tolerance=tolerance,
    )
    joined = table.asof(asked, ["v", "ts"], by="k", time="ts", match=match, tolerance=tolerance)
    pd.testing.assert_frame_equal(
        joined.sort_by("n").to_pandas(), expected.sort_values("n", ignore_index=True)
    )


def test_mistakes_are_named(readings):
    table, _ = readings
    asked = pa.table({"k": ["7"], "ts": times([0])})
    for message, call in {
        "no window function 'median'": lambda: table.window({"w": Window("median", "v")}),
        "sum cannot take 'ts'": lambda: table.window({"w": Window("sum", "ts")}),
        "lag needs a column": lambda: table.window({"w": Window("lag")}),
        "two columns are named 'v'": lambda: table.window({"v": Window("lag", "v")}),
        "'k' and 'k' differ in type": lambda: table.asof(asked, by="k", time="ts"),
        "'k' is neither joined on nor fixed": lambda: table.asof(asked, time="ts"),
        "no column 'when'": lambda: table.asof(asked, time="when", series={"k": 7}),
    }.items():
        with pytest.raises(varve.Error, match=message):
            call()


LIMIT_MIB = 16
LONG_ROWS = 10 * LIMIT_MIB * 2**20 // 16

WATCHED = """
import json, re, sys
import varve

def mib(key):
    return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

settings = {"memory-limit": sys.argv[2], "cache-bytes": "1MiB", "threads": 2}
lake = varve.Lake(sys.argv[1], settings=settings)
lake.sql("SELECT count(*), max(ts) FROM t WHERE v < 9")
before, seen = mib("VmHWM"), []
for query in sys.argv[3:]:
    seen.append([lake.sql(query)[0][0].as_py(), lake.sql_stats()["route"]])
print(json.dumps([seen, mib("VmHWM") - before]))
"""


def test_one_series_of_ten_times_the_memory_limit(tmp_path):
    numbers = np.arange(LONG_ROWS)
    rows = pa.table({"k": numbers // (LONG_ROWS - 9), "ts": times(numbers * 50_000), "v": numbers})
    lake = varve.Lake(tmp_path)
    lake.create_table("t", rows.schema, time_column="ts", series_key="k").append(rows)
    queries = [
        "SELECT count(*) FROM (FROM t WINDOW w AS (PARTITION BY k ORDER BY ts) QUALIFY "
        "lead(v) OVER w - min(v) OVER (w RANGE INTERVAL 5 SECONDS PRECEDING) = 101 "
        "AND max(v) OVER w = v)",
        "SELECT count(*) FROM t a ASOF JOIN t b ON a.k = b.k AND a.ts > b.ts WHERE a.v = b.v + 1",
    ]
    command = [sys.executable, "-c", WATCHED, tmp_path, f"{LIMIT_MIB}MiB", *queries]
    seen, grown_mib = json.loads(subprocess.check_output(command))
    assert seen == [[LONG_ROWS - 9 - 101, "window"], [LONG_ROWS - 2, "window"]]
    assert grown_mib < LIMIT_MIB

    small = varve.Lake(tmp_path, settings={"memory-limit": f"{LIMIT_MIB}MiB"})
    with pytest.raises(varve.UnsupportedError, match="does not fit in memory-limit"):
        small.table("t").window({"mean": Window("avg", "v", following=None)})

    # DuckDB spills what the scan cannot hold, so the scan must not find that out late.
    whole = "SELECT max(v) OVER (PARTITION BY k) FROM t"
    reads = small.sql(f"EXPLAIN SELECT v FROM t UNION ALL {whole}")[1][-1].as_py()
    assert "left to DuckDB" in reads and "route window" not in reads
    assert "route window" in small.sql(f"EXPLAIN {whole}")[1][-1].as_py()
