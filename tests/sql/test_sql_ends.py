"""Generated queries for the ends of series, and for rows in order, agree with plain DuckDB.

SEEDS and FIRST_SEED in the environment choose other tables and queries."""

import os
import random
from datetime import timedelta

import duckdb
import pyarrow as pa
import pytest
import varve
from support.sql_rows import START, rows_of

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", "6")))
SWITCHES = ["last_values_routing", "newest_first", "sorted_reads"]
SCHEMA = pa.schema(
    {
        "k": pa.string(),
        "m": pa.int32(),
        "ts": pa.timestamp("us", "UTC"),
        "v": pa.float64(),
        "id": pa.int64(),
    }
)


def moment(step):
    return START + timedelta(minutes=13 * step)


class Tables:
    """`t` has resent and deleted rows in overlapping files of several days; `d` is a dimension."""

    def __init__(self, folder, rng, *, dedup="last", keys=("k", "m"), null_key=False, count=700):
        self.lake = varve.Lake(str(folder), settings={"threads": "2"})
        self.judge = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
        self.judge.execute("SET TimeZone = 'UTC'")
        self.table = self.lake.create_table(
            "default.t",
            schema=SCHEMA,
            time_column="ts",
            series_key=list(keys),
            dedup=dedup,
            ingest_time=False,
            chunk="day",
            data_page_rows=rng.choice([8, 50, 20000]),
            row_group_rows=rng.choice([100, 2**20]),
        )
        names = ["a", "A", "b", "ab", "", "é", *([None] if null_key else [])]
        spans = {name: sorted(rng.sample(range(-60, 400, 20), 2)) for name in names}
        kept = {}
        for batch in range(3):
            rows = []
            for number in range(batch * count, (batch + 1) * count):
                name = rng.choice(names)
                step = rng.choice([*spans[name], *[rng.randint(*spans[name]) for _ in range(18)]])
                value = rng.choice([None, float("nan"), *[rng.randrange(100) / 4] * 8])
                row = (name, rng.randrange(2), moment(step), value, number)
                rows.append(dict(zip(SCHEMA.names, row, strict=True)))
            self.table.append(pa.Table.from_pylist(rows, SCHEMA), maintain=False)
            for row in rows:
                key = row["id"] if dedup == "none" else tuple(row[c] for c in [*keys, "ts"])
                kept[key] = row
            if batch == 1 and rng.random() < 0.5:
                self.table.maintain()
        self.judge.register("given", pa.Table.from_pylist(list(kept.values()), SCHEMA))
        self.judge.execute("CREATE TABLE t AS FROM given")
        dimension = "AS FROM (VALUES ('a', 1), ('a', 2), ('b', 1), ('x', 2), (NULL, 3)) r(k, line)"
        self.lake.sql(f"CREATE TABLE d WITH (time_column = 'none') {dimension}")
        self.judge.execute(f"CREATE TABLE d {dimension}")

    def both(self, statement):
        self.lake.sql(statement)
        self.judge.execute(statement)

    def check(self, query, *, ordered=False):
        """Asserts the judge's answer with the rules on and off, and returns the route."""
        print(query)
        answer = self.lake.sql(query)
        route = self.lake.sql_stats()["route"]
        expected = rows_of(self.judge.execute(query).to_arrow_table(), ordered)
        assert rows_of(answer, ordered) == expected
        self.lake.sql("".join(f"SET varve.{name} = false;" for name in SWITCHES))
        written = self.lake.sql(query)
        assert self.lake.sql_stats()["route"] in ("scan", "aggregate", "window")
        self.lake.sql("".join(f"RESET varve.{name};" for name in SWITCHES))
        assert answer.schema == written.schema
        assert rows_of(written, ordered) == expected
        return route


def condition(rng, table=""):
    def time():
        return f"'{moment(rng.randrange(-60, 400)):%Y-%m-%d %H:%M:%S}+00'"

    terms = [
        *["{}id >= 0", "{}k = 'a'", "{}m = 1", "{}k = 'b' AND {}m = 0", "{}k IN ('a', 'é')"],
        *["upper({}k) = 'A'", "{}v > 20", "{}v IS NOT NULL", "{}id % 3 = 0", "{}k = 'nobody'"],
        *[f"{{}}ts <= {time()}", f"{{}}ts > {time()}", f"{{}}ts < {time()}"],
        "{}k IN (SELECT k FROM d WHERE line = 1)",
    ]
    return " AND ".join(rng.sample(terms, rng.choice([1, 1, 2]))).replace("{}", table)


def where(rng, table=""):
    return "true" if rng.random() < 0.3 else condition(rng, table)


def groups(rng):
    return rng.choice(["t.k, t.m"] * 3 + ["t.m, t.k", "t.k", "t.m", "lower(t.k), t.m", "t.id % 2"])


def source(rng):
    return rng.choice(
        ["t"] * 6
        + [
            "t JOIN d USING (k)",
            "d LEFT JOIN t ON t.k = d.k AND t.v > 5",
            "t SEMI JOIN d USING (k)",
        ]
        + ["t LEFT JOIN d ON t.k = d.k AND t.v > 5", "d JOIN t ON t.k = d.k AND t.id % 3 = line"]
    )


def ranked(rng, way):
    function = rng.choice(["row_number", "rank", "dense_rank"])
    partition = rng.choice([f"PARTITION BY {groups(rng)}"] * 5 + [""])
    order = rng.choice(["", "", "t.m, "]) + f"t.ts {way}"
    tie = rng.choice(["", ", t.id"])
    shown = "t.ts" if function == "row_number" and not tie else "t.id, t.v"
    window = f"{function}() OVER ({partition} ORDER BY {order}{tie})"
    bound = rng.choice(
        ["= 1", "= 1", "< 2", "<= 3", "= 2", "BETWEEN 2 AND 40", "IN (1, 4)", "> 90"]
    )
    rows = f"FROM {source(rng)} WHERE {where(rng, 't.')}"
    return rng.choice(
        [
            f"SELECT {shown} {rows} QUALIFY {window} {bound}",
            f"SELECT {shown}, {window} {rows} QUALIFY {window} {bound}",
            f"FROM (SELECT {shown}, {window} AS n {rows}) WHERE n {bound}",
            f"WITH r AS (SELECT {shown}, {window} AS n {rows}) "
            f"FROM d LEFT JOIN r ON r.n {bound} AND line = 3",
        ]
    )


def distinct(rng, way):
    by = groups(rng)
    shown, tie = rng.choice([("t.ts", ""), ("t.id", ", t.id DESC")])
    return (
        f"SELECT DISTINCT ON ({by}) {shown} FROM {source(rng)} WHERE {where(rng, 't.')} "
        f"ORDER BY {rng.choice(['', f'{by}, '])}t.ts {way}{tie}"
    )


def lateral(rng, way):
    outer = rng.choice(["d", "(SELECT DISTINCT k FROM t) d"])
    link = rng.choice(["k = d.k"] * 3 + ["k = d.k AND m = 1", "k > d.k", "v > length(d.k)"])
    shown, tie = rng.choice([("ts", ""), ("id", ", id")])
    inner = f"(SELECT {shown} FROM t WHERE {link} AND {where(rng)} ORDER BY ts {way}{tie} LIMIT "
    return rng.choice(
        [
            f"SELECT d.k, x.* FROM {outer}, LATERAL {inner}{rng.choice([1, 1, 5])}) x",
            f"SELECT d.k, x.* FROM {outer} LEFT JOIN LATERAL {inner}2 OFFSET 1) x ON true",
            f"SELECT d.k, {inner}1) FROM {outer}",
        ]
    )


def matched(rng, way):
    end = "max" if way == "DESC" else "min"
    keys = rng.choice([["k", "m"], ["k", "m"], ["k"], ["m"]])
    listed = ", ".join(keys)
    inner = where(rng)
    outer = rng.choice(["true", inner, inner.replace("m = 1", "m = 0"), where(rng)])
    grouped = rng.choice([listed, listed, "ALL", "k, m"])
    ends = f"(SELECT {listed}, {end}(ts) AS seen FROM t WHERE {inner} GROUP BY {grouped})"
    equal = " AND ".join(
        f"f.{key} {rng.choice(['=', 'IS NOT DISTINCT FROM'])} e.{key}" for key in keys
    )
    renamed = ends.replace("seen", "ts")
    return rng.choice(
        [
            f"SELECT f.* FROM t f JOIN {ends} e ON {equal} AND f.ts = e.seen WHERE "
            + where(rng, "f."),
            f"WITH e AS {ends} SELECT seen, id FROM e LEFT JOIN t f ON {equal} AND ts = seen",
            f"SELECT id, t.k FROM t JOIN {renamed} USING ({listed}, ts) WHERE {where(rng, 't.')}",
            f"FROM t WHERE ({listed}, ts) IN {ends} AND {outer}",
            f"FROM t f WHERE {outer} AND ts = (SELECT {end}(ts) FROM t e WHERE {equal} AND "
            f"{inner})",
        ]
    )


def aggregated(rng, way):
    """Of the time itself, so that ties do not show."""
    end, other, first = ("max", "min", "last") if way == "DESC" else ("min", "max", "first")
    calls = [
        f"{end}(t.ts)",
        f"arg_{end}(t.ts, t.ts)",
        f"{first}(t.ts + INTERVAL 1 HOUR ORDER BY t.ts)",
    ]
    calls += [f"arg_{end}(t.v, t.ts) IS NULL", "max(t.k)"]
    calls += rng.choice([[], [], [], [f"{other}(t.ts)", "count(*)"]])
    by = groups(rng)
    return (
        f"SELECT {by}, {', '.join(rng.sample(calls, 2))} FROM {source(rng)} "
        f"WHERE {where(rng, 't.')} GROUP BY {rng.choice([by, 'ALL', f'ROLLUP ({by})'])}"
    )


def in_order(rng, way):
    by_time = [f"ts {way}", f"ts {way}, k", f"ts {way}, id", f"k, m, ts {way}"]
    stored = ["k, m, ts", "k, m, ts", "m, ts", "k", "k, m", "k, m, ts, id"]
    by_value = [f"v {way}", f"id {way}", f"v {way}, ts", f"v {way} NULLS FIRST"]
    order = rng.choice(
        [*by_time, *by_value, *stored, "k DESC, m, ts", "k NULLS FIRST, m, ts", "m, k, ts"]
    )
    shown = ", ".join(term.split()[0] for term in order.split(", "))
    limit = rng.choice(["", "", "LIMIT 1", "LIMIT 7", "LIMIT 60 OFFSET 300", "OFFSET 20"])
    return f"SELECT {shown} FROM t WHERE {where(rng)} ORDER BY {order} {limit}"


@pytest.mark.filterwarnings("ignore:the input had different rows")
@pytest.mark.parametrize("seed", SEEDS)
def test_generated_queries_agree(tmp_path, seed):
    rng = random.Random(seed)
    keys = [("k", "m"), ("k", "m"), ("m",), ("k", "m"), ()][seed % 5]
    dedup = ["last", "none"][seed % 2]
    tables = Tables(tmp_path, rng, dedup=dedup, keys=keys, null_key=rng.random() < 0.4)
    changes = [
        "DELETE FROM t WHERE id % 4 = 0",
        rng.choice(["SET default_order = 'DESC'", "SET default_null_order = 'NULLS_FIRST'"]),
        rng.choice(["SET TimeZone = 'Asia/Kolkata'", "SET preserve_insertion_order = false"]),
    ]
    routes = set()
    for change in ["SELECT 1", *changes]:
        tables.both(change)
        for make in [
            ranked,
            ranked,
            distinct,
            lateral,
            matched,
            matched,
            aggregated,
            *[in_order] * 4,
        ]:
            query = make(rng, rng.choice(["DESC", "DESC", "ASC"]))
            routes.add(tables.check(query, ordered=make is in_order))
    assert routes - {"scan", "aggregate", "window"}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    with pytest.warns(UserWarning, match="different rows"):
        return Tables(tmp_path_factory.mktemp("ends"), random.Random(1))


BY_SERIES = "OVER (PARTITION BY k, m ORDER BY ts"
NEWEST = "(SELECT k, m, max(ts) AS seen FROM t GROUP BY ALL)"


@pytest.mark.parametrize(
    ("route", "left_out", "query"),
    [
        ("last-values", "WINDOW", f"FROM t QUALIFY rank() {BY_SERIES} DESC) = 1"),
        (
            "series-ends",
            "WINDOW",
            f"FROM (SELECT id, row_number() {BY_SERIES}) n FROM t) WHERE n < 2",
        ),
        ("series-ends", None, f"FROM t QUALIFY 3 >= dense_rank() {BY_SERIES} DESC)"),
        ("last-values", "GROUP_BY", "SELECT DISTINCT ON (k, m) id FROM t ORDER BY k, m, ts DESC"),
        ("last-values", "JOIN", f"FROM t WHERE (k, m, ts) IN {NEWEST}"),
        (
            "last-values",
            "JOIN",
            f"SELECT v FROM t JOIN {NEWEST} e ON t.k = e.k AND t.m = e.m AND ts = seen",
        ),
        (
            "last-values",
            "JOIN",
            "FROM t f WHERE ts = (SELECT max(ts) FROM t WHERE k = f.k AND m = f.m)",
        ),
        (
            "last-values",
            None,
            "FROM t f WHERE m = 1 AND ts = (SELECT max(ts) FROM t WHERE k = f.k AND m = 1)",
        ),
        (
            "last-values",
            None,
            "FROM d, LATERAL (SELECT id FROM t WHERE k = d.k AND m = 0 ORDER BY ts DESC LIMIT 1)",
        ),
        ("series-ends", None, "SELECT k, m, arg_min(id, ts), min(ts) FROM t GROUP BY ALL"),
        ("last-values", None, "SELECT line, max(ts) FROM t JOIN d USING (k) GROUP BY line"),
        ("oldest-first", None, "SELECT id FROM t ORDER BY ts, id LIMIT 9"),
        ("extremes", None, "SELECT v FROM t ORDER BY v DESC LIMIT 2"),
        ("sorted", None, "FROM t ORDER BY k, m, ts LIMIT 9 OFFSET 200"),
        ("series-ends", None, "FROM t ORDER BY k DESC, m, ts DESC LIMIT 9"),
        ("sorted", "ORDER_BY", "FROM t ORDER BY k, m, ts"),
        ("sorted", "ORDER_BY", "SELECT ts, -v FROM t WHERE k = 'a' AND m = 1 ORDER BY 1 OFFSET 2"),
    ],
)
def test_route_is_taken(tables, route, left_out, query):
    assert tables.check(query, ordered=route == "sorted") == route
    plan, reads = tables.lake.sql(f"EXPLAIN {query}")["explain_value"].to_pylist()
    assert f"route {route}" in reads
    assert ("left out" in reads) == (left_out is not None)
    assert left_out is None or left_out not in plan.upper().replace(" ", "_")


def test_filters_that_differ_only_in_a_constant_are_told_apart(tables):
    query = (
        "FROM t f WHERE v > {} AND ts = (SELECT max(ts) FROM t WHERE k = f.k AND m = f.m AND v > 9)"
    )
    for least in (9, 0, 20, 9):
        rows = tables.lake.sql(query.format(least))
        expected = tables.judge.execute(query.format(least)).to_arrow_table()
        assert rows_of(rows, ordered=False) == rows_of(expected, ordered=False)


def test_a_filter_that_only_duckdb_applies_keeps_the_pick(tables):
    tables.check(f"FROM t WHERE hash(id) % 3 = 0 QUALIFY rank() {BY_SERIES} DESC) = 1")
    tables.check("SELECT DISTINCT ON (k, m) id FROM t WHERE hash(id) % 3 = 0 ORDER BY ts")
    tables.check("FROM t WHERE v > id / 90 QUALIFY row_number() " + BY_SERIES + ") = 1")
    assert tables.check("FROM t WHERE id % 3 = 0 ORDER BY k, m, ts", ordered=True) == "sorted"
    tables.check("FROM t WHERE id IN (1, 2, 30, 400, 500, 2000, m) ORDER BY k, m, ts", ordered=True)
    tables.check("FROM t WHERE id % 9 IN (1, 2, 3, 4, 5, 6, 8) ORDER BY k, m, ts", ordered=True)


def test_parameters_bound_the_rank(tables):
    query = f"SELECT count(*) AS n FROM (FROM t QUALIFY row_number() {BY_SERIES} DESC) <= ?)"
    for count in (2, 0, 2.5, 5):
        expected = tables.judge.execute(query, [count]).fetchone()[0]
        assert tables.lake.sql(query, [count])["n"].to_pylist() == [expected]
    assert tables.lake.sql_stats()["route"] == "series-ends"


def test_parameters_turn_the_pages(tables):
    query = "SELECT id FROM t ORDER BY ts DESC, id LIMIT ? OFFSET ?"
    for page, route in [([3, 0], "newest-first"), ([3, 90], "newest-first"), ([None, 2], "scan")]:
        expected = tables.judge.execute(query, page).to_arrow_table()
        assert tables.lake.sql(query, page).equals(expected)
        assert tables.lake.sql_stats()["route"] == route


def test_first_and_last_take_the_time_on_either_side(tables):
    for ours, duckdbs, route in [
        ("last(id, ts)", "arg_max(id, ts)", "last-values"),
        ("first(ts, id)", "arg_min(id, ts)", "series-ends"),
    ]:
        query = "SELECT k, m, {} FROM t GROUP BY ALL ORDER BY ALL"
        answer = tables.lake.sql(query.format(ours))
        expected = tables.judge.execute(query.format(duckdbs)).to_arrow_table()
        assert rows_of(answer, ordered=True) == rows_of(expected, ordered=True)
        assert tables.lake.sql_stats()["route"] == route


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*), 'all' AS label FROM t ORDER BY label LIMIT 1",
        "SELECT id, ts AS line FROM t JOIN d USING (k) QUALIFY rank() OVER (ORDER BY line) = 1",
        "SELECT d.line AS ts, id FROM t JOIN d USING (k) ORDER BY ts DESC, id LIMIT 5",
        "SELECT id FROM t JOIN d ON t.k = d.k AND v > line ORDER BY ts DESC, id LIMIT 5",
        "SELECT line FROM d LEFT JOIN t USING (k) WHERE v IS NULL ORDER BY ts, line LIMIT 2",
        "FROM t WHERE ts IN (SELECT max(ts) FROM t GROUP BY k)",
        "FROM t f WHERE ts = (SELECT max(ts) FROM t WHERE k = f.k AND m = 1)",
        "FROM t f WHERE ts = (SELECT max(ts) FROM t WHERE k = f.k AND v < f.v)",
    ],
)
def test_lookalike_reads_all_rows(tables, query):
    tables.check(query)
    reads = tables.lake.sql(f"EXPLAIN {query}")["explain_value"][1].as_py()
    assert "t: route scan" in reads or "t: route aggregate" in reads


@pytest.mark.filterwarnings("ignore:the input had different rows")
@pytest.mark.parametrize("dedup", ["last", "none"])
def test_null_keys_match_and_sort_as_in_a_plain_table(tmp_path, dedup):
    tables = Tables(tmp_path, random.Random(2), dedup=dedup, null_key=True, count=200)
    tables.check(f"FROM t WHERE (k, m, ts) IN {NEWEST}")
    for equals in ("=", "IS NOT DISTINCT FROM"):
        same = f"t.k {equals} e.k AND t.m = e.m"
        tables.check(f"SELECT id FROM t JOIN {NEWEST} e ON {same} AND ts = seen")
        tables.check(f"FROM t WHERE ts = (SELECT min(ts) FROM t e WHERE {same})")
    for limit in ("", "LIMIT 30"):
        query = f"SELECT k, m, ts FROM t WHERE {{}} ORDER BY k, m, ts {limit}"
        assert tables.check(query.format("true"), ordered=True) != "sorted"
        assert tables.check(query.format("k > 'A'"), ordered=True) == "sorted"


def test_a_collation_is_left_to_duckdb(tables):
    tables.both("SET default_collation = 'nocase'")
    try:
        tables.check("SELECT lower(k), m, ts FROM t ORDER BY k, m, ts", ordered=True)
        tables.check("SELECT lower(k), m, ts FROM t ORDER BY k, m, ts LIMIT 400", ordered=True)
        tables.check(f"SELECT ts FROM t QUALIFY rank() {BY_SERIES} DESC) = 1")
    finally:
        tables.both("RESET default_collation")


def test_explain_says_why_all_rows_are_needed(tables):
    query = "EXPLAIN FROM t QUALIFY rank() OVER (PARTITION BY v ORDER BY ts DESC) = 1"
    assert "partitioned by more than keys" in tables.lake.sql(query)["explain_value"][1].as_py()


@pytest.mark.parametrize("rows", [1, 2, 30, 10**4])
def test_latest_gives_several_rows_of_each_series(tables, rows):
    expected = f"FROM t QUALIFY row_number() {BY_SERIES} DESC) <= {rows}"
    assert rows_of(tables.table.latest(rows=rows), ordered=False) == rows_of(
        tables.judge.execute(expected).to_arrow_table(), ordered=False
    )


def test_latest_refuses_no_rows(tables):
    with pytest.raises(ValueError, match="at least 1"):
        tables.table.latest(rows=0)


def test_only_the_ends_of_long_series_are_decoded(tmp_path):
    lake = varve.Lake(str(tmp_path))
    lake.sql(
        "CREATE TABLE t WITH (time_column = 'ts', series_key = 'k', chunk = 'day') AS SELECT "
        "i % 10 AS k, to_timestamp(i) AS ts, i AS v FROM range(300000) r(i)"
    )
    for query, total in [
        (
            "FROM t QUALIFY rank() OVER (PARTITION BY k ORDER BY ts DESC) <= 2",
            sum(range(299980, 300000)),
        ),
        (
            "FROM t WHERE ts > to_timestamp(99) "
            "QUALIFY rank() OVER (PARTITION BY k ORDER BY ts) = 1",
            1045,
        ),
        ("FROM t ORDER BY ts LIMIT 5", 10),
        ("FROM t ORDER BY v DESC LIMIT 2", 599997),
        ("FROM t ORDER BY k, ts LIMIT 5", 100),
    ]:
        assert sum(lake.sql(query)["v"].to_pylist()) == total
        assert lake.sql_stats()["rows_decoded"] < 100000


def test_a_whole_table_comes_in_order_across_chunks_in_little_memory(tmp_path):
    varve.Lake(str(tmp_path)).sql(
        "CREATE TABLE t WITH (time_column = 'ts', series_key = 'k', chunk = 'day') AS SELECT "
        "i % 7 AS k, to_timestamp(i * 3) AS ts, i % 7 * 100000 + i // 7 AS place "
        "FROM range(700000) r(i)"
    )
    lake = varve.Lake(str(tmp_path), settings={"memory-limit": "16MiB", "threads": "2"})
    places = lake.sql("SELECT place + 0 AS place FROM t ORDER BY k, ts")["place"]
    assert lake.sql_stats()["route"] == "sorted"
    assert places.to_pylist() == list(range(700000))


@pytest.mark.parametrize(
    ("nulls", "route"), [(3, "series-ends"), (600, "series-ends"), (2000, "scan")]
)
@pytest.mark.parametrize("end", ["max", "min"])
def test_a_pick_reaches_past_nulls(tmp_path, nulls, route, end):
    """Series 1 has nulls at both ends, over several chunks; series 3 is short, and all null."""
    lake = varve.Lake(str(tmp_path))
    lake.sql(
        "CREATE TABLE t WITH (time_column = 'ts', series_key = 'k', chunk = 'day') AS SELECT k, "
        f"to_timestamp(i * 200) AS ts, if(k = 3 OR k = 1 AND least(i, 4999 - i) < {nulls}, NULL, "
        "i) AS v, i AS w FROM range(5000) r(i), range(4) s(k) WHERE k < 3 OR i < 5"
    )
    picks = lake.sql(f"SELECT arg_{end}(v, ts) AS v, arg_{end}(w, ts) FROM t GROUP BY k ORDER BY k")
    edge, inner = (4999, 4999 - nulls) if end == "max" else (0, nulls)
    assert picks["v"].to_pylist() == [edge, inner, edge, None]
    assert lake.sql_stats()["route"] == route
