"""Windows and as-of joins in the scan give what DuckDB gives on plain tables."""

import os
import random
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import varve

pytestmark = pytest.mark.filterwarnings("ignore:the input had different rows")

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", "2")))

# The clocks of Berlin change on the second day.
START = int(datetime(2025, 3, 29, tzinfo=UTC).timestamp())
TIME = pa.timestamp("us", "UTC")
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "site": pa.string(),
        "k": pa.int32(),
        "ts": TIME,
        "v": pa.float64(),
        "f": pa.float32(),
        "n": pa.int32(),
        "big": pa.int64(),
        "d": pa.decimal128(9, 2),
        "note": pa.string(),
        "ok": pa.bool_(),
        "tags": pa.list_(pa.int32()),
    }
)
KEYS = {"a": ["site", "k"], "b": ["site", "k"], "ties": ["site"], "lone": []}


def make_rows(rng, first_id, count, step):
    def maybe(value):
        return None if rng.random() < 0.3 else value

    sites = ["north"] * 6 + ["", "south", "south", None, "a\0b"]
    odd = [float("nan"), float("inf"), float("-inf"), 1e18, -0.0]
    return [
        {
            "id": first_id + i,
            "site": rng.choice(sites),
            "k": rng.choice([1, 1, 1, 2, None, rng.randrange(300)]),
            "ts": (START + rng.randrange(0, 4 * 86400, step)) * 1_000_000,
            "v": maybe(rng.choice(odd) if rng.random() < 0.004 else rng.randrange(800) / 8),
            "f": maybe(rng.randrange(-80, 80) / 4),
            "n": rng.randrange(-9, 9) if rng.random() < 0.02 else None,
            "big": rng.choice([2**63 - 1, 2**62, 7, 0]),
            "d": maybe(Decimal(rng.randrange(-9999, 9999)) / 100),
            "note": maybe("x" * rng.randrange(40)),
            "ok": maybe(rng.random() < 0.9),
            "tags": maybe([i] * (i % 3)),
        }
        for i in range(count)
    ]


class World:
    """Tables under a tiny memory limit, so that reads have many batches and parts.

    The judge has them as DuckDB's own tables. It is not the `duckdb` package, whose as-of joins
    match null keys.
    """

    def __init__(self, folder, seed):
        rng = random.Random(seed)
        self.folder = folder
        self.lake = varve.Lake(folder / "lake", settings={"memory-limit": "3MiB", "threads": 2})
        self.lake.sql("SET memory_limit = '1GiB'")
        self.judge = varve.Lake(folder / "judge")
        self.run("SET TimeZone = 'UTC'")
        for name, keys in KEYS.items():
            self.fill(rng, name, keys, {"dedup": "none"} if seed % 2 else {"dedup_key": ["id"]})
        self.run("DELETE FROM a WHERE id % 17 = 0")
        if seed % 2:
            self.lake.table("b").maintain()
        self.tell_judge("drawn", make_rows(rng, 0, 300, 30))
        self.judge.sql(
            "CREATE TEMP TABLE marks AS "
            "SELECT id, site, k::BIGINT AS k, if(id % 9 = 0, NULL, ts) AS ts FROM drawn"
        )
        marks = self.judge.sql("FROM marks")
        self.lake.create_table("marks", marks.schema).append(marks)
        self.run(
            "CREATE TEMP TABLE picked AS FROM marks WHERE NOT contains(site, "
            "chr(0)) OR site IS NULL; "
            "CREATE TEMP TABLE shouted (id LONG, site TEXT COLLATE NOCASE, k INT, ts TIMESTAMPTZ); "
            "INSERT INTO shouted SELECT id, upper(site), k, ts FROM picked"
        )

    def tell_judge(self, name, rows):
        path = self.folder / f"{name}.parquet"
        pq.write_table(pa.Table.from_pylist(rows, SCHEMA), path)
        self.judge.sql(f"CREATE TEMP TABLE {name} AS FROM '{path}'")

    def fill(self, rng, name, keys, ties):
        dedup = ties if name == "ties" else {"dedup": "last"}
        table = self.lake.create_table(
            name, SCHEMA, time_column="ts", series_key=keys, chunk="day", **dedup
        )
        kept = {}
        for commit in range(3):
            rows = make_rows(
                rng, commit * 10_000, 1200 if keys else 300, 600 if name == "ties" else 30
            )
            table.append(pa.Table.from_pylist(rows, SCHEMA), maintain=False)
            identity = ["id"] if name == "ties" else [*keys, "ts"]
            kept.update({tuple(row[column] for column in identity): row for row in rows})
        self.tell_judge(name, list(kept.values()))

    def run(self, statement):
        self.lake.sql(statement)
        self.judge.sql(statement)

    def check(self, query, route="window", parameters=None):
        answer = self.lake.sql(query, parameters)
        taken = self.lake.sql_stats()["route"]
        expected = self.judge.sql(query, parameters)
        assert_same(answer, expected, query)
        assert route in (None, taken), self.lake.sql(f"EXPLAIN {query}", parameters)[1][-1]
        return answer

    def check_switched_off_too(self, query, route="window"):
        answer = self.check(query, route)
        self.lake.sql("SET varve.window_routing = false")
        try:
            assert self.check(query, "scan").schema == answer.schema, query
        finally:
            self.lake.sql("RESET varve.window_routing")


def assert_same(answer, expected, query):
    """The first column must tell the rows apart."""
    answer = answer.select(
        [i for i, name in enumerate(answer.column_names) if name != "_ingest_ts"]
    )
    assert answer.num_rows == expected.num_rows, query
    orders = [pc.sort_indices(table.column(0)) for table in (answer, expected)]
    for ours, theirs in zip(answer.columns, expected.columns, strict=True):
        ours, theirs = ours.take(orders[0]), theirs.take(orders[1])
        assert ours.type == theirs.type, query
        assert ours.is_null().equals(theirs.is_null()), query
        if pa.types.is_floating(ours.type):
            np.testing.assert_allclose(ours.to_numpy(), theirs.to_numpy(), 1e-7, 1e-7, True, query)
        else:
            assert ours.equals(theirs), query


@pytest.fixture(scope="module", params=SEEDS)
def world(request, tmp_path_factory):
    made = World(tmp_path_factory.mktemp("windows"), request.param)
    made.rng = random.Random(request.param)
    return made


def draw_frame(rng, by_rows):
    if rng.random() < 0.15:
        return ""
    unit = "ROWS" if by_rows and rng.random() < 0.6 else "RANGE"
    sizes = ["0", "1", "3", "40", "700"]
    if unit == "RANGE":
        sizes = [f"INTERVAL '{size}'" for size in ["0 s", "30 s", "600.5 s", "5 hours", "25 hours"]]
    edges = [*(f"{rng.choice(sizes)} PRECEDING" for _ in "ab"), "CURRENT ROW"]
    edges = [*edges, "CURRENT ROW", *(f"{rng.choice(sizes)} FOLLOWING" for _ in "ab")]
    start, end = (edges[i] for i in sorted(rng.sample(range(len(edges)), 2)))
    start = "UNBOUNDED PRECEDING" if rng.random() < 0.25 else start
    end = "UNBOUNDED FOLLOWING" if rng.random() < 0.1 else end
    return f"{unit} BETWEEN {start} AND {end}"


def draw_window(rng, partition, has_ties):
    computed = ["f * k", "abs(v - n)", "CASE WHEN ok THEN 1 ELSE 0 END", "(f > 0)::INT", "d * 2"]
    number = rng.choice(["v", "f", "n", "big", "d", rng.choice(computed)])
    anything = rng.choice([number, "note", "ts", "tags", "site", "n"])
    nulls = rng.choice(["", " IGNORE NULLS"])
    calls = [
        f"{rng.choice(['sum', 'avg'])}({number})",
        f"{rng.choice(['stddev', 'var_samp', 'stddev_pop', 'var_pop'])}({rng.choice('fnd')})",
        f"{rng.choice(['min', 'max'])}({rng.choice([number, 'ts', 'ok'])})",
        f"ewma(ts, {rng.choice('fnd')}, {rng.choice(['90', 'INTERVAL 2 HOURS'])})",
        f"count({rng.choice(['*', anything])})",
        f"{rng.choice(['rank', 'dense_rank'])}()",
    ]
    if rng.random() < 0.2:
        calls = [f"{call} FILTER (f > 0 AND ok)" for call in ["count(*)", "sum(d)", "max(v)"]]
    if not has_ties:
        step = rng.choice(["lag", "lead"])
        calls += [
            "row_number()",
            f"{rng.choice(['first_value', 'last_value'])}({anything}{nulls})",
            f"{step}({anything}{rng.choice(['', ', 2', ', 500'])}{nulls})",
            f"{step}({rng.choice('vn')}, {rng.choice([1, 3])}, {rng.choice(['2.6', 'f'])}{nulls})",
            f"{step}({anything}, {rng.choice([0, -2])})",
        ]
    call = rng.choice(calls)
    order = "ts DESC" if not call.endswith("()") and rng.random() < 0.15 else "ts"
    return f"{call} OVER ({partition} ORDER BY {order} {draw_frame(rng, not has_ties)})"


FILTERS = [
    "true",
    "true",
    "f > -9",
    "ts >= '2025-03-30 11:00'",
    "id < 0",
    "ok OR n IS NOT NULL",
    "f * f > k",
]


def test_generated_windows(world):
    rng = world.rng
    for _ in range(30):
        table = rng.choice(list(KEYS))
        keys, where = KEYS[table], f"({rng.choice(FILTERS)})"
        if len(keys) == 2 and rng.random() < 0.3:
            keys, where = ["k"], f"{where} AND site {rng.choice(['IS NULL', '''= 'north' '''])}"
        partition = f"PARTITION BY {', '.join(reversed(keys))}" if keys else ""
        windows = [draw_window(rng, partition, table == "ties") for _ in range(rng.randint(1, 4))]
        query = f"SELECT id, {rng.choice(['site', 'note'])}, {', '.join(windows)} FROM {table}"
        world.check_switched_off_too(f"{query} WHERE {where}")


BY_SERIES = "OVER (PARTITION BY site, k ORDER BY ts)"
HOURS = "OVER (PARTITION BY site, k ORDER BY ts RANGE INTERVAL {} PRECEDING)"


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT *, lag(v) {BY_SERIES} FROM (SELECT id, site, k, ts, v FROM a)",
        f"SELECT id, v - lag(v) {BY_SERIES} AS step FROM a QUALIFY step > 50",
        f"SELECT id, -f AS f FROM a QUALIFY f > lead(f) {BY_SERIES}",
        f"SELECT id FROM a QUALIFY rank() OVER (ORDER BY id) % 9 = row_number() {BY_SERIES}",
        f"SELECT id FROM a ORDER BY sum(f) {BY_SERIES}, id LIMIT 9",
        "SELECT id, max(f) OVER w, min(note) OVER w, median(f) OVER w FROM a "
        "WINDOW w AS (PARTITION BY a.k, A.SITE ORDER BY k, ts, id ROWS 3 PRECEDING)",
        "SELECT id, avg(f) OVER (PARTITION BY site, k), count(*) OVER () FROM a",
        f"SELECT id, sum(f) {BY_SERIES} FROM a WHERE site LIKE '%h' AND k IN (1, 2)",
        f"FROM (SELECT id, ts, k, lag(f) {BY_SERIES} FROM a) WHERE ts > '2025-03-31' AND k = 1",
        f"SELECT id, sum(up) {BY_SERIES} FROM "
        f"(SELECT *, (f > lag(f) {BY_SERIES})::INT AS up FROM a)",
        f"SELECT id, lag(f) {BY_SERIES} FROM a "
        f"UNION ALL SELECT -1 - id, lead(f) {BY_SERIES} FROM b",
        "SELECT id, forward_fill(n) OVER w, backward_fill(n, '2 hours') OVER w, diff(f) OVER w, "
        "rolling_std(f, 5) OVER w, rate(ts, f) OVER w, zscore(f) OVER (PARTITION BY site, k) "
        "FROM a WINDOW w AS (PARTITION BY site, k ORDER BY ts)",
        f"SELECT count(*) FROM (SELECT lag(v) {BY_SERIES} FROM a)",
        f"SELECT id, count(*) {HOURS.format('1 DAY')} FROM a",
    ],
)
def test_windows_wherever_they_stand(world, query):
    world.check_switched_off_too(query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, sum(f) OVER (PARTITION BY site ORDER BY ts) FROM a",
        "SELECT id, sum(f) OVER (PARTITION BY site ORDER BY ts) FROM a WHERE k = 1 OR k = 2",
        "SELECT id, sum(f) OVER (PARTITION BY site ORDER BY ts) FROM a WHERE k::VARCHAR = '1'",
        "SELECT id, sum(f) OVER (PARTITION BY site, k, ok ORDER BY ts) FROM a",
        "SELECT id, lag(f) OVER (PARTITION BY site ORDER BY ts, id DESC) FROM ties",
        f"SELECT id, lag(f) {BY_SERIES} FROM a WHERE note LIKE '%xxxxx'",
        f"SELECT id, lag(f, k) {BY_SERIES}, sum(DISTINCT n) {BY_SERIES} FROM a",
        f"SELECT id, lag(1) {BY_SERIES}, max(big::HUGEINT) {BY_SERIES}, "
        f"lag(n::SMALLINT) {BY_SERIES}, "
        f"sum(length(note)) {BY_SERIES}, lag(NULL::INT) {BY_SERIES}, sum(1) {BY_SERIES}, "
        f"lead(n::UBIGINT) {BY_SERIES}, count(1) {BY_SERIES}, lag('x') "
        f"{BY_SERIES} FROM a WHERE n >= 0",
        f"SELECT id, lag(f, NULL) {BY_SERIES} FROM a",
        f"SELECT id, count(*) {HOURS.format('1 MONTH')} FROM a",
        f"SELECT id, COLUMNS('^[dfv]$'), lag(f) {BY_SERIES} FROM a",
        f"SELECT min(id), lag(ts) {BY_SERIES} FROM a GROUP BY site, k, ts",
    ],
)
def test_other_windows_keep_their_answers(world, query):
    world.check(query, route=None)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
def test_distances_between_times(world, zone):
    tests = [
        form.format(f"INTERVAL {span}")
        for form in ["ts > prior + {}", "prior <= ts - {}", "ts - prior >= {}", "{} > ts - prior"]
        for span in ["5 MINUTES", "'1 day'", "'23 hours'", "1 MONTH"]
    ]
    far = "OVER (PARTITION BY site, k ORDER BY ts RANGE INTERVAL 25 HOURS PRECEDING)"
    pairs = f"SELECT id, ts, min(ts) {far} AS prior, ts - min(ts) {far} AS step FROM a"
    try:
        world.run(f"SET TimeZone = '{zone}'")
        world.check_switched_off_too(f"SELECT id, step, {', '.join(tests)} FROM ({pairs})")
        world.check(
            f"SELECT {tests[0]}, count(*) FROM ({pairs}) WHERE {tests[1]} OR id > 9 "
            f"GROUP BY {tests[0]}"
        )
        world.check(f"SELECT id, {tests[0]} FROM (SELECT id, ts::DATE AS ts, prior FROM ({pairs}))")
    finally:
        world.run("SET TimeZone = 'UTC'")


def test_session_settings(world):
    try:
        world.run("SET TimeZone = 'Europe/Berlin'; SET default_order = 'DESC'")
        world.check(f"SELECT id, lag(f) {BY_SERIES}, sum(f) {HOURS.format('24 HOURS')} FROM a")
        world.check(f"SELECT id, sum(f) {HOURS.format('1 DAY')} FROM a", "scan")
    finally:
        world.run("SET TimeZone = 'UTC'; RESET default_order")


def test_offsets_may_be_parameters(world):
    for steps in (1, 4):
        world.check(f"SELECT id, lag(f, ?) {BY_SERIES} FROM a WHERE f > ?", "window", [steps, -3])


def test_a_moving_sum_forgets_what_has_left_its_frame(lake):
    lake.sql(
        "CREATE TABLE t WITH (time_column = ts) AS SELECT to_timestamp(i) AS ts, "
        "coalesce([1e300, 'nan', 'inf', '-inf'][i + 1], 0.1)::DOUBLE AS v FROM range(100000) r(i)"
    )
    sums = lake.sql(
        "SELECT sum(v) OVER w, stddev(v) OVER w FROM t WINDOW w AS (ORDER BY ts ROWS 1 PRECEDING)"
    )
    assert lake.sql_stats()["route"] == "window"
    assert np.isnan(sums[1].to_numpy()[1:5]).all()
    assert set(sums[0].to_numpy()[5:]) == {0.2} and set(sums[1].to_numpy()[5:]) == {0}


def draw_join(rng):
    """The query, and the same for a judge that knows no tolerance."""
    left, right = (
        rng.choice(["a", "a", "b", "ties", "lone", "marks", "picked", "picked"]),
        rng.choice(list(KEYS)),
    )
    terms, where = [], [f"({rng.choice(FILTERS)})"]
    for key in KEYS[right]:
        if rng.random() < 0.75:
            terms.append(rng.choice([f"l.{key} = r.{key}", f"r.{key} = l.{key}"]))
        else:
            where.append({"site": "site = 'north'", "k": "k = 1"}[key])
    sign = rng.choice([">=", ">=", ">", "<=", "<"])
    terms.append(f"l.ts {sign} r.ts")
    later, earlier = ("l.ts", "r.ts") if ">" in sign else ("r.ts", "l.ts")
    span = rng.choice(["INTERVAL 30 SECONDS", "INTERVAL '3 hours'"])
    bounds = [f"{later} - {earlier} <= {span}", f"{later} < {earlier} + {span}"]
    near = rng.choice([*bounds, f"{earlier} >= {later} - {span}", "true", "true", "true"])
    columns = ["r.ts", "r.site"] + ([] if right == "ties" else ["r.id", "r.note", "r.tags", "one"])
    kind = rng.choice(["", "LEFT"])
    source = rng.choice([left, f"(SELECT id, site, k, ts FROM {left} WHERE id % 50 < 2)"])
    join = (
        f"FROM {source} l ASOF {kind} JOIN (SELECT *, coalesce(n, 1) AS one FROM {right} "
        f"WHERE {' AND '.join(where)}) r ON {' AND '.join(terms)}"
    )
    judged = ", ".join(f"if({near}, {column}, NULL)" for column in columns)
    return (
        f"SELECT l.id, l.site, {', '.join(columns)} {join}{f' AND {near}' * (near != 'true')}",
        f"SELECT l.id, l.site, {judged} {join} WHERE {'true' if kind else near}",
    )


def test_generated_as_of_joins(world):
    for _ in range(25):
        query, judged = draw_join(world.rng)
        expected = world.judge.sql(judged)
        answer = world.lake.sql(query)
        assert world.lake.sql_stats()["route"] == "window", query
        assert_same(answer, expected, query)
        if "id % 50" in query:
            world.lake.sql("SET varve.window_routing = false")
            plain = world.lake.sql(query)
            world.lake.sql("RESET varve.window_routing")
            assert plain.schema == answer.schema, query
            assert_same(plain, expected, query)


ON = "ON l.site = r.site AND l.k = r.k AND l.ts >= r.ts"
NARROW = "(SELECT id, site, k, ts, f FROM a) l ASOF LEFT JOIN (SELECT site, k, ts, f, d FROM b) r"


@pytest.mark.parametrize(
    "query",
    [
        f"FROM {NARROW} {ON}",
        f"FROM {NARROW} USING (site, k, ts) WHERE ts > '2025-03-31' AND d IS NULL",
        f"SELECT l.id, r.*, L.F + r.f, site FROM {NARROW} USING (site, k, ts) ORDER BY ALL LIMIT 9",
        f"SELECT l.id, r.f FROM a l ASOF JOIN b r {ON} AND r.f > 0 AND l.ok WHERE l.k = 1",
        f"SELECT l.id, r.f FROM a l ASOF LEFT JOIN b r {ON} AND l.ok WHERE r.f > 0 OR l.k = 2",
        "SELECT l.id, r.id FROM a l ASOF JOIN b r ON l.site = r.site AND r.k = 2 AND l.ts < r.ts",
        f"SELECT min(l.id), r.k, sum(r.f) FROM a l ASOF JOIN b r {ON} GROUP BY r.k HAVING r.k < 9",
        f"SELECT l.id, m.k, r.f FROM a l ASOF JOIN b r {ON} JOIN marks m ON m.id = l.id",
        f"SELECT l.id, r.f, lone.f FROM a l ASOF JOIN b r {ON} ASOF JOIN lone ON r.ts > lone.ts",
        f"WITH l AS (FROM a WHERE f > 0), r AS (FROM b WHERE ok) "
        f"SELECT count(*), count(r.v) FROM l ASOF JOIN r {ON}",
        "FROM picked ASOF LEFT JOIN b USING (site, k, ts)",
        f"FROM (FROM picked WHERE id < 0) l ASOF JOIN b r {ON}",
        f"SELECT l.id, r.* FROM picked l ASOF JOIN b r {ON} AND r.f > 0 AND l.id > 9",
        "SELECT x, v FROM (VALUES (1, 'north', TIMESTAMPTZ '2025-03-30'), (2, '', '2026-01-01')) "
        "t(x, s, t) ASOF JOIN b ON s = site AND k = 1 AND t - INTERVAL 1 HOUR >= ts",
        f"SELECT l.id, r.id FROM a l ASOF JOIN a r {ON.replace('>=', '>')}",
    ],
)
def test_as_of_joins_keep_their_names(world, query):
    world.check_switched_off_too(query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT l.id, r.ts FROM a l ASOF JOIN b r ON l.site = r.site AND l.ts >= r.ts",
        f"SELECT l.id, r.ts FROM a l ASOF JOIN b r {ON} AND l.ok = r.ok",
        f"SELECT l.id, r.ts FROM a l ASOF JOIN (FROM b WHERE note LIKE '%xxxxx') r {ON}",
        f"SELECT l.id, (SELECT max(id) FROM marks WHERE k = r.k) FROM a l ASOF JOIN b r {ON}",
        f"SELECT l.id, struct_pack(r.f), #2 FROM a l ASOF JOIN b r {ON}",
        f"SELECT l.id, r.id FROM (FROM picked ORDER BY id LIMIT 9) l ASOF JOIN b r {ON}",
        "SELECT l.id, r.id FROM (SELECT * REPLACE (ts::DATE AS ts) FROM "
        f"picked) l ASOF JOIN b r {ON}",
        f"SELECT l.id, r.id FROM (SELECT * REPLACE (k / 1 AS k) FROM picked) l ASOF JOIN b r {ON}",
        "SELECT l.id, r.id FROM (SELECT min(id) AS id, site, k, max(ts) AS ts FROM a "
        f"WHERE site > 'm' GROUP BY ALL) l ASOF JOIN b r {ON}",
        f"SELECT l.id, r.id FROM shouted l ASOF JOIN b r {ON}",
        "SELECT i, r.id FROM range(10001) t(i) ASOF JOIN lone r "
        "ON to_timestamp(1743206400 + 40 * i) >= ts",
        f"SELECT l.id, r FROM {NARROW} {ON}",
    ],
)
def test_other_as_of_joins_keep_their_answers(world, query):
    world.check(query, route=None)


@pytest.mark.parametrize(
    "tolerance", ["a.t >= b.t AND a.t <= b.t + 2", "b.t BETWEEN a.t - 2 AND a.t"]
)
def test_any_tables_take_a_tolerance(lake, tolerance):
    def join(kind):
        rows = lake.sql(
            f"SELECT b.t FROM (VALUES (10), (20), (32)) a(t) ASOF {kind} JOIN "
            f"(VALUES (8), (9), (12), (30)) b(t) ON {tolerance} ORDER BY a.t"
        )
        return rows[0].to_pylist()

    assert join("") == [9, 30]
    assert join("LEFT") == [9, None, 30]
