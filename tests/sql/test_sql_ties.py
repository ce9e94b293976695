"""Which argument is the time, and which of the readings at one time is the first and the last."""

import random

import pyarrow as pa
import pytest
import varve
from support import signal_model as model
from support.signals import answer, as_table, comparable, expected, select_list

OTHER_SPELLINGS = {
    "arg_min(value, ts)": "first(ts, value)",
    "max_by(value, ts)": "last(ts, value)",
    "first(value ORDER BY ts)": "first(ts, value)",
    "first(value ORDER BY ts DESC)": "last(ts, value)",
    "first(value, ts)": "first(ts, value)",
    "last(value, ts)": "last(ts, value)",
    "ohlc(value, ts)": "ohlc(ts, value)",
    "value_at(value, ts, '1969-12-31 23:00:00')": "value_at(ts, value, '1969-12-31 23:00:00')",
}
ROUTES = ("aggregate", "last_values", "rollup")


@pytest.fixture(scope="module", params=["by id", "by arrival"])
def trades(request, tmp_path_factory):
    """Overlapping commits with many rows at each time, and the rows in the order that counts."""
    lake = varve.Lake(str(tmp_path_factory.mktemp("trades")), settings={"threads": "3"})
    rng = random.Random(request.param)
    ids = rng.sample(range(600), 600)
    rows = [(rng.randrange(3), 5400 * rng.randrange(-6, 6), float(rng.randrange(9))) for _ in ids]
    data = as_table(rows).append_column("id", pa.array(ids))
    contract = {"dedup_key": ["id"]} if request.param == "by id" else {"dedup": "none"}
    table = lake.create_table(
        "t.s", schema=data.schema, time_column="ts", series_key=["k"], **contract
    )
    for start in range(0, 600, 100):
        table.append(data.slice(start, 100), maintain=False)
    lake.sql("CREATE TEMP VIEW renamed(series, ts, value) AS SELECT k, ts, value FROM t.s")
    if request.param == "by id":
        rows = [row for _, row in sorted(zip(ids, rows, strict=True))]
    return lake, table, rows


@pytest.mark.parametrize("compacted", [False, True])
def test_ties_go_by_the_dedup_key_and_then_by_arrival(trades, compacted):
    lake, table, rows = trades
    if compacted:
        table.maintain()
    items = select_list([*model.CALLS, *OTHER_SPELLINGS])
    wanted = expected(rows, calls=[*model.CALLS, *OTHER_SPELLINGS.values()])
    for source in (
        "t.s",
        "(FROM t.s ORDER BY hash(id))",
        "(SELECT series AS k, * EXCLUDE (series) FROM renamed)",
        "t.s JOIN range(3) r(n) ON n = k",
        "(FROM t.s WHERE k = 0 UNION ALL SELECT * FROM t.s WHERE k > 0)",
    ):
        result = answer(lake, f"SELECT k, {items} FROM {source} GROUP BY k ORDER BY k")
        assert comparable(result) == wanted, source

    lasts = expected(rows, calls=["last(ts, value)"])
    assert comparable(answer(lake, "SELECT k, value FROM latest('t.s') ORDER BY k")) == lasts
    assert comparable(table.latest().select(["k", "value"]).to_pylist()) == lasts
    result = table.aggregate({"x": ("last", "value")}, by="k").sort_by("k")
    assert comparable(result.to_pylist()) == lasts

    across = expected(
        [(0, *row[1:]) for row in sorted(rows, key=lambda row: row[0])], calls=["last(ts, value)"]
    )
    for switch in ("false", "true"):
        for route in ROUTES:
            lake.sql(f"SET varve.{route}_routing = {switch}")
            for call in ("arg_max(value, ts)", "last(value ORDER BY ts)", "last(ts, value)"):
                assert (
                    comparable(answer(lake, f"SELECT k, {call} FROM t.s GROUP BY k ORDER BY k"))
                    == lasts
                )
                assert comparable(answer(lake, f"SELECT 0, {call} FROM t.s")) == across


def test_ties_leave_the_columns_of_a_query_as_they_are(trades):
    lake, _, rows = trades
    columns = lake.sql("FROM t.s LIMIT 0").column_names
    result = lake.sql(
        "WITH c AS (SELECT s.* FROM t.s) "
        "SELECT *, last(ts, value) OVER (PARTITION BY k) FROM c "
        "WHERE id IN (SELECT id FROM c) ORDER BY k"
    )
    assert result.column_names[:-1] == columns
    assert result.column_names[-1].startswith("last_value(ts")
    lasts = dict(zip(result["k"].to_pylist(), result.columns[-1].to_pylist(), strict=True))
    assert comparable(list(lasts.items())) == expected(rows, calls=["last(ts, value)"])


def test_whole_rows_and_patterns_of_columns(trades):
    lake, _, rows = trades
    last = [row for row in rows if row[:2] == max(each[:2] for each in rows)][-1][2]
    row = answer(lake, "SELECT arg_max(s, ts) FROM t.s WHERE k = 2")[0][0]
    assert (list(row), row["value"]) == (lake.sql("FROM t.s LIMIT 0").column_names, last)
    for columns in ("'^(k|value)$'", "['k', 'value']", "* EXCLUDE (ts, id, _ingest_ts)"):
        result = lake.sql(f"SELECT arg_max(COLUMNS({columns}), ts) FROM t.s WHERE k = 2")
        assert result.to_pylist() == [{"k": 2, "value": last}]


@pytest.mark.parametrize(
    "query",
    [
        "WITH top AS (SELECT ts, v * 2 AS power FROM {} ORDER BY power DESC LIMIT 1) "
        "SELECT max(power), arg_max(power, ts) FROM top",
        "SELECT k, v AS power, last(ts, v) OVER (PARTITION BY k) FROM {} ORDER BY power LIMIT 1",
        "SELECT DISTINCT ON (t) v > 15 AS t, arg_max(v, ts) OVER () FROM {} t ORDER BY t",
        "SELECT -arg_max(v, ts) AS t FROM {} t GROUP BY v HAVING t < -15 ORDER BY t",
        "SELECT arg_max(x, ts) FROM (SELECT ts, x FROM {} x)",
        "SELECT *, x, arg_max(v, ts) OVER () FROM (SELECT ts, v FROM {}) x ORDER BY x",
        "SELECT arg_max([x * 2 FOR x IN [v]], ts) FROM {} x",
        "SELECT arg_max(struct_pack(*COLUMNS(*)), ts) AS latest FROM {}",
        "SELECT -v, arg_max(v, ts) OVER () FROM {} ORDER BY ALL",
        "SELECT arg_max(z, ts) FROM (SELECT ts, (SELECT x) AS z FROM {} x)",
        "SELECT arg_max(z, ts) FROM {} x, LATERAL (SELECT x AS z)",
        "SELECT arg_max(y, x.ts) FROM {} x, LATERAL (SELECT x.*) y",
        "SELECT arg_max(v, ts) FROM {} x WHERE x::VARCHAR NOT LIKE '%#%'",
        "SELECT arg_max(v, ts) FROM {} WHERE row(*COLUMNS(*)) = (k, ts, v, _ingest_ts)",
        "SELECT arg_max(x, ts) FROM {} x, (SELECT 7 AS x)",
        "SELECT arg_max(COLUMNS('v|x'), ts), arg_max(x, ts) FROM {} x",
        "FROM (SELECT k, ts, v FROM {}) PIVOT (arg_max(v, ts), last(v ORDER BY ts) FOR k IN ('a'))",
    ],
)
def test_names_beside_a_pick_mean_what_they_do_for_other_rows(lake, query):
    lake.sql(
        "CREATE TABLE t.power WITH (time_column = 'ts', series_key = 'k') AS FROM (VALUES "
        "('a', TIMESTAMPTZ '2024-01-01', 30::DOUBLE), ('a', '2024-01-02', 20), "
        "('b', '2024-01-03', 10)) r(k, ts, v); CREATE TEMP TABLE power AS FROM t.power"
    )
    assert lake.sql(query.format("t.power")).to_pylist() == (
        lake.sql(query.format("power")).to_pylist()
    )


@pytest.mark.parametrize(
    "query",
    [
        "PIVOT (SELECT k, ts, v FROM t.u) ON k USING arg_max(v, ts)",
        "PIVOT (SELECT k, ts, v FROM t.u) ON k USING last(v ORDER BY ts)",
        "PIVOT t.u ON k USING last(ts, v) GROUP BY ts",
        "FROM (SELECT k, ts, v FROM t.u) PIVOT (min_by(v, ts), last(v, ts) FOR k IN ('a'))",
        "SELECT last(ts, v) FROM query_table('t.u')",
        "SELECT arg_max(x, ts).v FROM (SELECT ts, v FROM t.u) x",
        "SELECT arg_max(v, ts) AS u FROM t.u ORDER BY u",
    ],
)
@pytest.mark.parametrize("routes", ["true", "false"])
def test_ties_go_by_arrival_in_pivots_and_whole_rows(lake, query, routes):
    lake.sql(
        "CREATE TABLE t.u (k STRING, ts TIMESTAMPTZ, v DOUBLE) "
        "WITH (time_column = 'ts', series_key = 'k', dedup = 'none');"
        "INSERT INTO t.u VALUES ('a', '2024-01-01', 5), ('a', '2024-01-01', 3);"
        f"INSERT INTO t.u VALUES ('a', '2024-01-01', 4); SET varve.aggregate_routing = {routes}"
    )
    assert [row[-1] for row in answer(lake, query)] == [4]


def test_a_stored_view_follows_the_view_that_it_reads(trades):
    lake = trades[0]
    lake.sql("CREATE TEMP VIEW inner_view AS FROM t.s")
    lake.sql("CREATE TEMP VIEW outer_view AS SELECT last(ts, value) FROM inner_view")
    lake.sql("CREATE OR REPLACE TEMP VIEW inner_view AS SELECT ts, -1 AS value FROM t.s")
    assert answer(lake, "FROM outer_view") == [[-1]]


def test_ties_and_series_are_known_behind_views_of_views(trades):
    lake, _, rows = trades
    calls = ["ohlc(ts, value)", "last(ts, value)", "counter_diff(ts, value)"]
    lake.sql("CREATE TEMP VIEW one AS FROM t.s")
    lake.sql(f"CREATE TEMP VIEW two(key) AS SELECT k, {select_list(calls)} FROM one GROUP BY k")
    lake.sql("CREATE VIEW three AS FROM two")
    for query in ("FROM two", "SELECT three.* FROM three", "WITH c AS (FROM two t) FROM c"):
        assert comparable(answer(lake, f"{query} ORDER BY key")) == expected(rows, calls=calls)
    assert answer(lake, "WITH two AS (SELECT 2) FROM two") == [[2]]
    lake.sql("CREATE TEMP VIEW picked AS SELECT k, arg_max(value, ts) FROM one GROUP BY k")
    assert comparable(answer(lake, "FROM picked ORDER BY k")) == expected(rows, calls=calls[1:2])
    lake.sql("CREATE TEMP VIEW mixed AS SELECT counter_diff(ts, value) FROM one")
    with pytest.raises(varve.Error, match="one series at a time"):
        lake.sql("FROM mixed")


@pytest.mark.parametrize("kind", ["TIMESTAMPTZ", "TIMESTAMP_NS", "DATE"])
def test_the_argument_that_is_a_time_is_the_time(lake, kind):
    source = (
        f"(SELECT t::{kind} ts, v FROM (VALUES ('2024-01-02', 'a'), ('2024-01-01', 'b')) r(t, v))"
    )
    calls = "first(v, ts), first(ts, v), last(v, ts), last(ts, v), value_at(v, ts, '2024-01-01')"
    assert answer(lake, f"SELECT {calls} FROM {source}") == [["b", "b", "a", "a", "b"]]
    assert answer(lake, f"SELECT DISTINCT last(v, ts) OVER () FROM {source}") == [["a"]]
    pivot = f"PIVOT (SELECT 1 AS k, * FROM {source}) ON k IN (1) USING last(v, ts)"
    assert answer(lake, pivot) == [["a"]]


def test_of_two_times_or_none_the_first_is_the_time(lake):
    source = (
        "(VALUES (1, 9, DATE '2024-01-01', DATE '2024-01-09'), (2, 8, '2024-01-02', '2024-01-08'))"
    )
    assert answer(lake, f"SELECT last(a, b), day(last(c, d)) FROM {source} r(a, b, c, d)") == [
        [8, 8]
    ]


def test_a_lake_tables_time_may_come_second_in_every_function(trades):
    lake, _, rows = trades
    calls = ["integral(ts, value)", "counter_diff(ts, value)", "m4(ts, value)", "last(ts, value)"]
    items = select_list(call.replace("ts, value", "value, ts") for call in calls)
    for source, route in [("t.s", "aggregate"), ("(FROM t.s OFFSET 0)", "scan")]:
        query = f"SELECT k, time_bucket(INTERVAL 6 HOURS, ts), {items} FROM {source}"
        assert comparable(answer(lake, f"{query} GROUP BY ALL ORDER BY 1, 2")) == expected(
            rows, 21600, calls
        )
        assert lake.sql_stats()["route"] == route


@pytest.mark.parametrize(("series", "version"), [([], 2), (["k"], 3)])
def test_an_update_keeps_the_order_of_ties(lake, series, version):
    rng = random.Random(f"{series}{version}")
    rows = [(rng.randrange(3), 40000 * rng.randrange(8), float(i)) for i in range(240)]
    data = as_table(rows).append_column("note", pa.array([0] * len(rows)))
    table = lake.create_table(
        "t.s", schema=data.schema, time_column="ts", series_key=series, dedup="none"
    )
    if version == 3:
        table.upgrade()
    notes = [0] * len(rows)
    for start in range(0, 240, 60):
        table.append(data.slice(start, 60), maintain=False)
    for step in range(1, 7):
        chosen = rng.sample(range(240), rng.choice([1, 30, 240]))
        if step % 2:
            lake.sql("UPDATE t.s SET note = ? WHERE value IN ?", [step, chosen])
        else:
            lake.sql(f"UPDATE t.s SET note = {step} FROM unnest({chosen}) f(v) WHERE value = f.v")
        for i in chosen:
            notes[i] = step
        if step == 3:
            table.maintain()
        found = table.scan().select(["k", "ts", "value", "note"]).to_pylist()
        assert sorted((row["value"], row["note"]) for row in found) == list(enumerate(notes))
        ties = {}
        for row in found:
            ties.setdefault(((series and row["k"]) or 0, row["ts"]), []).append(row["value"])
        assert all(values == sorted(values) for values in ties.values())


def test_an_update_too_large_to_hold_keeps_the_order_of_ties_or_is_refused(tmp_path):
    lake = varve.Lake(str(tmp_path), settings={"memory-limit": "4MiB"})
    lake.sql(
        "CREATE TABLE t.s WITH (time_column = 'ts') AS "
        "SELECT to_timestamp(i // 3) AS ts, i, 0 AS note FROM range(90000) r(i)"
    )
    lake.sql("UPDATE t.s SET note = 1")
    with pytest.raises(varve.Error, match="whose order would be lost"):
        lake.sql("UPDATE t.s SET note = 2 WHERE i % 3 < 2")
    closes = "SELECT last(ts, i) % 3, min(note), max(note) FROM t.s GROUP BY ts"
    assert answer(lake, f"SELECT DISTINCT * FROM ({closes})") == [[2, 1, 1]]
