"""Views, WITH clauses and subqueries do not hide a table from the rules, and change no answer."""

import pytest
import varve
from support.sql_rows import rows_of
from support.sql_shapes import S

RENAMED = f"(SELECT device AS d, ts AS t, value AS v, quality FROM {S} WHERE metric = 'temp')"

MERGED = [
    f"SELECT d, avg(v), max(f.v) FROM {RENAMED} f WHERE t > '1970-01-01' GROUP BY d",
    f"SELECT F.D, count(*) FROM {RENAMED} f GROUP BY 1 HAVING d > 'a' ORDER BY d, sum(v)",
    f"SELECT d, max(v) AS v FROM {RENAMED} GROUP BY ALL HAVING min(v) < 0 ORDER BY v, d",
    f"FROM {RENAMED} ORDER BY t DESC LIMIT 3",
    f"SELECT f.*, v + 1, 5 FROM {RENAMED} f(a, b) ORDER BY b DESC LIMIT 3",
    f"WITH a AS (FROM {S} WHERE quality = 1), b(k, x) AS (SELECT metric, value FROM a) "
    "SELECT k, sum(x) FROM b GROUP BY k",
    f"WITH a AS (FROM {S} WHERE quality = 1) SELECT count(*) FROM a "
    "UNION ALL SELECT (SELECT max(serial) FROM a)",
    f"SELECT metric, count(*) FROM (SELECT device AS metric, metric AS device FROM {S}) "
    "WHERE device = 'temp' GROUP BY metric",
    f"WITH a AS (SELECT device, value FROM {S} WHERE quality = 1) "
    "SELECT line, sum(value) FROM a JOIN plant.asset USING (device) GROUP BY line",
    f"SELECT l, sum(v) FROM (SELECT line AS l, s.value AS v FROM {S} s "
    "JOIN plant.asset a ON s.device = a.device) GROUP BY l",
    f"SELECT count(*) FROM {S} WHERE ts > (SELECT max(ts) FROM {S}) - INTERVAL 1 DAY",
    f"SELECT count(*) FROM {S} WHERE value > (SELECT avg(quality) FROM {S} "
    f"WHERE serial > (SELECT min(serial) + 50 FROM {S}))",
    f"WITH b AS (SELECT max(ts) AS t, avg(value) AS Mean FROM {S}) SELECT b.mean, count(*), "
    f"max(value) - mean FROM {S}, b WHERE ts > t - INTERVAL 1 DAY AND value > b.mean GROUP BY mean",
    f"WITH b AS (SELECT max(ts) AS t FROM {S}) SELECT metric, sum(value) FROM b CROSS JOIN {S} "
    "WHERE ts > b.t - INTERVAL 1 DAY GROUP BY ALL ORDER BY ALL",
    f"SELECT h, max(f) FROM (SELECT * EXCLUDE (serial), hour(ts) AS h, h % 2 AS f FROM {S} "
    "WHERE h > 3) GROUP BY h",
    f"WITH m AS (SELECT max(ts) AS t FROM {S}) SELECT count(*) FROM {S} "
    "WHERE ts < (SELECT t FROM m) AND device = (SELECT min(device) || 'fan' FROM plant.asset "
    "WHERE device = 'Fan' LIMIT 1)[4:]",
]

TRAPS = [
    f"SELECT m, count(*) FROM (SELECT max(value) AS m FROM {S}), {S} WHERE serial < 0 GROUP BY ALL",
    f"FROM (SELECT * EXCLUDE (serial), value AS serial FROM {S}) WHERE serial > 99",
    f"SELECT value, m FROM {S}, (SELECT max(value) AS m FROM {S}) WHERE value = m ORDER BY m",
    f"SELECT -value AS m FROM {S}, (SELECT max(value) AS m FROM {S}) ORDER BY m LIMIT 1",
    f"FROM {S} CROSS JOIN (SELECT max(value) AS m FROM {S}) b WHERE value = m",
    f"SELECT m, count(*) FROM {S}, (SELECT max(value) AS m FROM {S}) WHERE serial < 0 GROUP BY m",
    f"SELECT count(*) FROM {S}, (SELECT max(line) AS m FROM plant.asset HAVING false)",
    f"SELECT v AS value, count(*) FROM {RENAMED} GROUP BY value",
    f"SELECT -v AS serial FROM {RENAMED} WHERE serial > 90",
    f"SELECT -v AS v FROM {RENAMED} QUALIFY row_number() OVER (ORDER BY v, t) = 1",
    f"SELECT one, count(*) FROM (SELECT 2 AS one, device FROM {S}) GROUP BY one",
    f"SELECT a, b, count(*) FROM (SELECT metric AS a, metric AS b FROM {S}) GROUP BY CUBE (a, b)",
    f"SELECT struct_pack(d, v) FROM {RENAMED} WHERE v > 99",
    f"SELECT f, #1 FROM (SELECT serial FROM {S}) f WHERE serial < 9",
    f"SELECT d.upper(), COLUMNS('^v') FROM {RENAMED} WHERE v > 99",
    f"SELECT (SELECT max(line) FROM plant.asset WHERE device = d) FROM {RENAMED} WHERE v > 99",
    f"SELECT (SELECT count(*) FROM {RENAMED} WHERE d = device) FROM plant.asset",
    f"SELECT line, count(v) FROM plant.asset LEFT JOIN {RENAMED} f ON d = device GROUP BY 1",
    f"SELECT device, count(*) FROM {RENAMED} f JOIN plant.asset ON d < line GROUP BY 1",
    f"SELECT count(*) FROM (SELECT metric AS line FROM {S}) s NATURAL JOIN plant.asset",
    f"WITH a AS (FROM {S}) SELECT count(*) FROM (WITH a AS (SELECT 1) FROM a), a",
    f"SELECT count(*) FROM {S} o WHERE value > (SELECT avg(value) FROM {S} WHERE metric = o.metric)"
    " AND quality = 1",
    f"SELECT count(*) FROM {S} WHERE quality = (SELECT max(quality) FROM plant.asset a "
    "JOIN (SELECT 1 AS quality) ON true)",
    f"SELECT count(*) FROM {S} WHERE metric > (SELECT max(line || metric) FROM plant.asset)",
    f"SELECT count(*) FROM {S} WHERE value > (SELECT value FROM {S} WHERE serial < 0)",
    f"SELECT count(*) FROM {S} WHERE list_contains((SELECT list(device) FROM plant.asset), device)",
    *(
        f"SELECT count(*) FROM plant.kinds WHERE {column} >= "
        f"(SELECT {pick}({column}) FROM plant.kinds)"
        for column in ["small", "real", "big", "price", "day", "clock", "text", "bytes", "id"]
        for pick in ["min", "max"]
    ),
]


def check(plant, query):
    route = plant.check(query)
    merged = plant.lake.sql(query)
    plant.lake.sql("SET varve.flatten_queries = false")
    try:
        written = plant.lake.sql(query)
    finally:
        plant.lake.sql("RESET varve.flatten_queries")
    assert merged.schema == written.schema
    assert rows_of(merged, False) == rows_of(written, False)
    return route


@pytest.mark.parametrize("query", MERGED, ids=range(len(MERGED)))
def test_rules_see_through(plant, query):
    assert check(plant, query) != "scan"
    reads = plant.explain(query)[1]
    assert "planned again" not in reads and ("is merged" in reads or "runs first" in reads)


@pytest.mark.parametrize("query", TRAPS, ids=range(len(TRAPS)))
def test_names_keep_their_meaning(plant, query):
    check(plant, query)


def test_scalar_subquery_runs_each_time(lake):
    lake.sql(
        "CREATE TABLE a.t WITH (time_column = ts) AS "
        "SELECT to_timestamp(i) AS ts FROM range(9) r(i)"
    )
    query = "SELECT count(*) FROM a.t WHERE ts > (SELECT max(ts) FROM a.t) - to_seconds(?)"
    assert [lake.sql(query, [n])[0][0].as_py() for n in (2, 3, 3)] == [2, 3, 3]
    lake.sql("INSERT INTO a.t VALUES (to_timestamp(100))")
    assert lake.sql(query, [3])[0][0].as_py() == 1
    with pytest.raises(varve.Error, match="More than one row"):
        lake.sql("SELECT count(*) FROM a.t WHERE ts > (SELECT ts FROM a.t)")
