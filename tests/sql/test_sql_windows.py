"""Windows and as-of joins in the scan give what DuckDB gives on plain tables."""

import numpy as np
import pytest
from support.series_world import FILTERS, KEYS, SEEDS, World, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:the input had different rows")


@pytest.fixture(scope="module", params=SEEDS)
def world(request, tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"), request.param)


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


PERIODS = [
    "ts::DATE",
    "date_trunc('hour', ts)",
    "time_bucket(INTERVAL 6 HOURS, ts)",
    "floor(epoch(ts) / 7200)",
]


def test_generated_windows(world):
    rng = world.rng
    for _ in range(30):
        table = rng.choice(list(KEYS))
        keys, where = KEYS[table], f"({rng.choice(FILTERS)})"
        if len(keys) == 2 and rng.random() < 0.3:
            keys, where = ["k"], f"{where} AND site {rng.choice(['IS NULL', '''= 'north' '''])}"
        keys = [rng.choice(PERIODS), *keys] if rng.random() < 0.3 else keys
        partition = f"PARTITION BY {', '.join(reversed(keys))}" if keys else ""
        windows = [draw_window(rng, partition, table == "ties") for _ in range(rng.randint(1, 4))]
        query = f"SELECT id, {rng.choice(['site', 'note'])}, {', '.join(windows)} FROM {table}"
        world.check_switched_off_too(f"{query} WHERE {where}")


def test_generated_windows_of_windows(world):
    rng = world.rng
    for _ in range(12):
        partition = f"PARTITION BY site, k{rng.choice(['', ', ts::DATE'])}"
        over = f"OVER ({partition} ORDER BY ts)"
        query = f"SELECT id, site, k, ts, f, f AS w0 FROM a WHERE {rng.choice(FILTERS)}"
        for level in range(rng.randint(2, 4)):
            before = f"w{level}"
            value = rng.choice([before, f"{before} * f", f"({before} > f)::INT::DOUBLE"])
            frame = f"OVER ({partition} ORDER BY ts {draw_frame(rng, True)})"
            window = rng.choice(
                [f"lag({value}) {over}", f"lead({value}, 2) {over} - f", f"max({value}) {frame}"]
            )
            query = f"SELECT *, {window} AS w{level + 1} FROM ({query})"
        query = f"SELECT id, {rng.choice(['w1', 'ts'])}, w{level + 1} FROM ({query})"
        world.check_switched_off_too(query)
        assert "left to DuckDB" not in world.explain(query)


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
        f"WITH c AS (SELECT *, (ok <> lag(ok) {BY_SERIES})::INT AS turn FROM a), "
        f"g AS (SELECT *, sum(turn) {BY_SERIES} AS run FROM c) "
        "SELECT min(id), count(*) FROM g GROUP BY site, k, run",
        f"SELECT id, lead(up) {BY_SERIES} AS next FROM "
        f"(SELECT *, f - lag(f) {BY_SERIES} AS up FROM a) QUALIFY next > up",
        f"SELECT id, lead(up) {BY_SERIES} FROM "
        f"(SELECT *, f - lag(f) {BY_SERIES} AS up FROM a) WHERE up > 0",
        f"SELECT id, median(up) {BY_SERIES}, sum(total) {BY_SERIES} FROM "
        f"(SELECT *, lag(f) {BY_SERIES} AS up, sum(n) {BY_SERIES} AS total FROM a)",
        f"SELECT id, lag(f) {BY_SERIES} FROM "
        f"(SELECT id, site, k, f, lag(ts, 1, ts) {BY_SERIES} + to_microseconds(id) AS ts FROM a)",
        f"SELECT id, sum(f) {BY_SERIES}, sum(f) OVER (PARTITION BY site, k, ts::DATE) FROM a",
        f"SELECT id, lag(f) {BY_SERIES} AS p, count(*) OVER () FROM a "
        "WHERE k IN (SELECT k FROM marks WHERE id < 9) AND f > -9",
        f"SELECT id FROM a WHERE k NOT IN (SELECT k FROM marks WHERE k > 1) "
        f"QUALIFY f > lag(f) {BY_SERIES}",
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
        "SELECT id, sum(f) OVER (PARTITION BY site, k, hour(ts) ORDER BY ts) FROM a",
        "SELECT id, sum(f) OVER (PARTITION BY site, k, date_trunc('week', ts) ORDER BY ts) FROM a",
        "SELECT id, lag(f) OVER (PARTITION BY site ORDER BY ts, id DESC) FROM ties",
        f"SELECT id, lag(f) {BY_SERIES} FROM a WHERE note LIKE '%xxxxx'",
        f"SELECT id, lag(f, k) {BY_SERIES}, sum(DISTINCT n) {BY_SERIES} FROM a",
        f"SELECT id, lag(1) {BY_SERIES}, max(big::HUGEINT) {BY_SERIES}, "
        f"lag(n::SMALLINT) {BY_SERIES}, "
        f"sum(length(note)) {BY_SERIES}, lag(NULL::INT) {BY_SERIES}, sum(1) {BY_SERIES}, "
        f"lead(n::UBIGINT) {BY_SERIES}, count(1) {BY_SERIES}, lag('x') "
        f"{BY_SERIES} FROM a WHERE n >= 0",
        f"SELECT id, lag(f) {BY_SERIES} FROM a WHERE k IN (SELECT k FROM picked WHERE k < a.f)",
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
        for period in PERIODS:
            world.check(f"SELECT id, sum(f) OVER (PARTITION BY site, k, {period}) FROM a", None)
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


def test_generated_joins_on_equal_times(world):
    rng = world.rng
    for _ in range(15):
        right = rng.choice(["a", "b"])
        terms = ["l.ts = r.ts", "r.site = l.site"]
        terms.append(rng.choice(["l.k = r.k", "r.k = 1", "r.k = 2 AND l.k = 1"]))
        terms.append(rng.choice(["true", "l.id % 9 < r.f", "r.ok", "l.id > 99"]))
        rng.shuffle(terms)
        where = rng.choice(["true", "r.f > 0", "r.id IS NULL", "l.id % 9 > 0 OR r.f > 0"])
        world.check_switched_off_too(
            f"SELECT l.id, r.id, r.note FROM {rng.choice(['a', 'ties', 'marks'])} l "
            f"{rng.choice(['', 'LEFT'])} JOIN {right} r ON {' AND '.join(terms)} WHERE {where}"
        )


@pytest.mark.parametrize(
    ("query", "route"),
    [
        ("SELECT l.id, ts, r.f FROM a l JOIN a r USING (ts, site) WHERE r.k = 1", "window"),
        ("SELECT l.id, ts, r.f FROM a l LEFT JOIN b r USING (k, ts, site)", "window"),
        ("SELECT l.id, r.f FROM a l LEFT JOIN a r USING (ts, site) WHERE r.k = 1", "scan"),
        ("SELECT l.id * 100000 + r.id FROM a l JOIN ties r USING (site, ts)", "scan"),
        ("SELECT l.id * 100000 + r.id FROM a l JOIN a r USING (site, ts)", "scan"),
        ("SELECT r.id, l.id FROM a l RIGHT JOIN b r USING (site, k, ts)", "scan"),
    ],
)
def test_a_join_on_times_needs_one_partner_at_most(world, query, route):
    world.check(query, route)


@pytest.mark.parametrize("kind", ["LEFT", "ASOF LEFT"])
@pytest.mark.parametrize(
    ("where", "parameters"),
    [
        ("false", None),
        ("f > 5 AND f < 3", None),
        ("k = 1 AND k = 2", None),
        ("site = ?", [None]),
        ("ts >= ? AND ts < ?", ["2025-03-30", "2025-03-30"]),
    ],
)
def test_a_left_join_keeps_its_rows_when_no_right_row_can_pass(world, kind, where, parameters):
    query = f"SELECT a.id, r.id FROM a {kind} JOIN (FROM b WHERE {where}) r USING (site, k, ts)"
    answer = world.check(query, None, parameters)
    assert answer.num_rows == answer[1].null_count > 1000


def test_windows_of_windows_keep_their_names(world):
    inner = f"SELECT id, site, k, ts, lag(f) {BY_SERIES} AS p FROM a"
    world.check_switched_off_too(f"SELECT *, max(p) {BY_SERIES}, p + 1, hour(ts) FROM ({inner})")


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
