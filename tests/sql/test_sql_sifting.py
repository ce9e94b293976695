"""The scan leaves out rows that cannot lead, or that lie outside a join's spans of time."""

import pytest
from support.series_world import FILTERS, KEYS, SEEDS, World

pytestmark = pytest.mark.filterwarnings("ignore:the input had different rows")


@pytest.fixture(scope="module", params=SEEDS)
def world(request, tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"), request.param)


def test_generated_leaders(world):
    rng = world.rng
    for _ in range(30):
        table = rng.choice(list(KEYS))
        value = rng.choice(["v", "f", "n", "big", "d", "ok", "abs(v - f)", "f * k", "note"])
        order = f"{value} {rng.choice(['ASC', 'DESC'])}"
        keys = ", ".join(rng.sample(KEYS[table], rng.randint(0, len(KEYS[table]))))
        rows = f"FROM {table} WHERE {rng.choice(FILTERS)}"
        over = f"OVER ({f'PARTITION BY {keys}' if keys else ''} ORDER BY {order}"
        count = rng.choice([1, 3, 40])
        query = rng.choice(
            [
                f"SELECT id, note {rows} QUALIFY rank() {over}) <= {count}",
                f"FROM (SELECT id, row_number() {over}, id) AS r {rows}) WHERE r <= {count}",
                f"SELECT DISTINCT ON ({keys or 'id > 0 OR true'}) id, site {rows} "
                f"ORDER BY {order}, id",
                f"SELECT id, tags {rows} ORDER BY {order}, id LIMIT {count} OFFSET 2",
                f"SELECT id, {value} AS x {rows} ORDER BY x DESC, id LIMIT {count}",
            ]
        )
        world.check(query, route=None)
        sifts = value != "note" and "OR true" not in query
        assert ("route extremes" in world.explain(query)) == sifts, query
        world.lake.sql("SET varve.newest_first = false")
        world.check(query, "scan")
        world.lake.sql("RESET varve.newest_first")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM a QUALIFY dense_rank() OVER (PARTITION BY site, k ORDER BY f) <= 2",
        "SELECT id FROM a QUALIFY rank() OVER (PARTITION BY site ORDER BY f NULLS FIRST) = 1",
        "SELECT id FROM a QUALIFY rank() OVER (PARTITION BY site, ok ORDER BY f) = 1",
        "SELECT id FROM a WHERE note LIKE '%xxxxx' ORDER BY v * 2, id LIMIT 5",
        "SELECT id FROM a WHERE site LIKE '%th' ORDER BY v * 2, id LIMIT 5",
        "SELECT id, -f AS f FROM a ORDER BY f, id LIMIT 5",
        "SELECT id, -f AS f FROM a ORDER BY f + 1, id LIMIT 5",
        "SELECT id FROM a WHERE big < 9 ORDER BY big + big, id LIMIT 5",
        "SELECT a.id FROM a JOIN (VALUES (1), (2)) t(k) USING (k) ORDER BY v - f DESC, 1 LIMIT 5",
        "SELECT a.id FROM a JOIN marks m ON m.id = a.id ORDER BY v - f DESC, 1 LIMIT 5",
    ],
)
def test_other_rankings_keep_their_answers(world, query):
    world.check(query, route=None)


def test_leaders_are_few_of_the_rows(lake):
    lake.sql(
        "CREATE TABLE t WITH (time_column = ts, series_key = k) AS "
        "SELECT i % 4 AS k, to_timestamp(i) AS ts, (i * 7919 % 100003)::DOUBLE AS v "
        "FROM range(100000) r(i)"
    )
    scan = "varve_scan(name := 'default.t', mode := 'last-values', newest := 2, ends := ?)"
    given = lake.sql(f'SELECT count(*) FROM {scan} WHERE "#2" > -1', ['{"ranked_by": "v * 2"}'])
    assert 8 <= given[0][0].as_py() < 100


def test_generated_spans(world):
    rng = world.rng
    for _ in range(25):
        table = rng.choice(["a", "b", "ties"])
        terms = [f"r.{key} = m.{key}" for key in KEYS[table] if rng.random() < 0.8]
        first, last = (f"m.ts + INTERVAL ({rng.randint(-40, 40)}) MINUTE" for _ in "ab")
        terms.append(
            rng.choice([f"r.ts BETWEEN {first} AND {last}", f"{first} < r.ts AND r.ts < {last}"])
        )
        terms.append(rng.choice(["true", "m.id % 3 = 0", "r.f > 0", "r.k > m.k"]))
        where = rng.choice(["true", "m.id < 200", "r.ok", "r.id IS NULL", "m.id < 0"])
        marks = rng.choice(["picked m", "(FROM picked WHERE id % 7 = 0) m"])
        on = " AND ".join(terms)
        join = rng.choice(
            [
                f"{marks} LEFT JOIN {table} r ON {on} WHERE",
                f"{table} r JOIN {marks} ON {on} WHERE",
                f"{marks}, {table} r WHERE {on} AND",
            ]
        )
        query = f"SELECT m.id * 100000 + coalesce(r.id, -1), r.note FROM {join} {where}"
        world.check(query, route=None)
        assert "keeps to the spans" in world.explain(query), query


NEAR = "r.ts BETWEEN m.ts - INTERVAL 1 HOUR AND m.ts"


@pytest.mark.parametrize(
    ("source", "route"),
    [
        (f"picked m JOIN a r USING (site, k) WHERE {NEAR}", "spans"),
        ("picked m JOIN a r ON r.k = m.k AND r.ts BETWEEN m.ts AND m.ts + to_years(999)", "spans"),
        (
            "(SELECT id, k, ts, if(k = 2, 'infinity', ts) AS until FROM picked) m "
            "JOIN a r ON r.k = m.k AND r.ts >= m.ts AND r.ts <= until",
            "spans",
        ),
        (f"picked m LEFT JOIN a r USING (site, k) WHERE {NEAR} OR r.id IS NULL", "scan"),
        (f"a r LEFT JOIN picked m ON r.k = m.k AND {NEAR}", "scan"),
        (f"shouted m JOIN a r ON r.site = m.site AND {NEAR}", "scan"),
        (f"(SELECT id, ts::DATE AS ts FROM picked) m JOIN a r ON {NEAR}", "scan"),
        (f"(SELECT id, k / 1 AS k, ts FROM picked) m JOIN a r ON r.k = m.k AND {NEAR}", "scan"),
        (f"(FROM picked ORDER BY id LIMIT 9) m JOIN a r ON {NEAR}", "scan"),
        (
            "(SELECT i AS id, to_timestamp(1743206400 + 30 * i) AS ts FROM range(10001) t(i)) m "
            "JOIN a r ON r.ts BETWEEN m.ts AND m.ts",
            "scan",
        ),
    ],
)
def test_spans_only_where_the_scan_compares_alike(world, source, route):
    query = f"SELECT r.id, count(*), sum(m.id) FROM {source} GROUP BY r.id"
    world.check_switched_off_too(query, route, "join_pruning")
