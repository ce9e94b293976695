"""Which queries a rollup answers, and that a damaged one costs only time."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest
from support.rollups import DAY, HOUR, START, Site
from support.sql_rows import rows_of

DAILY = "SELECT device, date_trunc('day', ts) AS day, avg(value) FROM plant.sensor GROUP BY ALL"


def test_only_the_edges_and_changed_buckets_come_from_rows(filled):
    assert filled.check(DAILY)["rows_decoded"] == 4 * 72
    filled.append([("a", "temp", START + DAY + HOUR, 50)])
    query = "SELECT metric, sum(value) FROM plant.sensor WHERE ts > '2026-03-01 05:10' GROUP BY 1"
    assert filled.route(query) == "rollup"
    note = "route rollup: reads plant.hourly from 2026-03-01T06:00:00 except for 1 changed range"
    assert note in filled.explain(query)


def test_the_smallest_rollup_that_fits_is_chosen(filled):
    filled.roll_up("daily", "1 day", "device, avg(value)")
    filled.roll_up("monthly", "1 month", "sum(value), count(value)")
    assert filled.check(DAILY)["rows_decoded"] == 2 * 3
    assert "plant.hourly" in filled.explain(DAILY.replace("device", "metric"))
    quarterly = "SELECT date_trunc('quarter', ts), avg(value) FROM plant.sensor GROUP BY 1"
    assert filled.check(quarterly)["rows_decoded"] == 1


def test_the_newest_buckets_come_from_the_rollup(filled):
    assert filled.route(f"{DAILY.replace('device, ', '')} ORDER BY day DESC LIMIT 2") == "rollup"


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("min(value) FROM plant.sensor", "it lacks min(value)"),
        ("sum(value) FROM plant.sensor WHERE code = 1", "not grouped by 'code'"),
        ("count(*), time_bucket(INTERVAL '90 min', ts) FROM plant.sensor", "buckets of 1h do not"),
        ("sum(value) FROM plant.sensor WHERE ts > '2026-03-03 23:10'", "no whole, up-to-date"),
        ("median(value) FROM plant.sensor", "no state that can be stored and merged"),
        ("count(*) FROM plant.sensor", "metadata is quicker"),
    ],
)
def test_explain_says_why_no_rollup_is_read(filled, query, reason):
    query = f"SELECT {query} GROUP BY ALL"
    assert filled.route(query) != "rollup"
    assert reason in filled.explain(query)


def test_routing_can_be_turned_off(filled):
    filled.lake.sql("SET timelake.rollup_routing = false")
    assert filled.route(DAILY) == "aggregate"
    assert "rollup-routing is off" in filled.explain(DAILY)
    filled.lake.sql("RESET timelake.rollup_routing")
    assert filled.route(DAILY) == "rollup"
    filled.table.alter(rollup_routing=False)
    assert filled.route(DAILY) == "aggregate"


def test_an_earlier_snapshot_is_not_answered_from_newer_buckets(filled):
    earlier = filled.table.info()["snapshot_id"]
    filled.append([("a", "temp", START + timedelta(seconds=1), 1)])
    filled.refresh("hourly")
    query = f"SELECT count(value) FROM plant.sensor AT (VERSION => {earlier})"
    assert filled.sql(query) == [(4 * 3 * 288,)]


def test_stored_copies_are_counted_from_rows(filled):
    filled.lake.table("plant.sensor").alter(mask_replaced=False)
    filled.append([("a", "temp", START, 1)])
    filled.refresh("hourly")
    filled.lake.sql("SET varve.read_dedup = false")
    counts = filled.sql("SELECT device, count(*) FROM plant.sensor GROUP BY 1 ORDER BY 1")
    assert counts == [("a", 1729), ("b", 1728)]


def test_ties_between_series_break_as_they_do_in_rows(site):
    site.append([("a", "y", START, 3), ("b", "x", START, 2)])
    query = "SELECT arg_min(value, ts), count(value) FROM plant.sensor"
    for key, route in [("metric", "aggregate"), ("device", "rollup")]:
        site.roll_up(f"by_{key}", "1 hour", f"{key}, arg_min(value, ts) AS opening, count(value)")
        assert (site.sql(query), site.lake.sql_stats()["route"]) == ([(3, 2)], route)
    site.lake.sql("SET varve.rollup_routing = false")
    site.lake.sql("SET varve.aggregate_routing = false")
    assert site.sql(query) == [(3, 2)]


@pytest.mark.parametrize("damage", ["folder", "truncated", "deleted", "inserted", "progress"])
def test_a_damaged_rollup_changes_no_answer(filled, damage):
    folder = filled.folder / "plant" / "hourly"
    if damage == "folder":
        shutil.rmtree(folder)
    elif damage == "truncated":
        next(folder.glob("data/*/*.parquet")).write_bytes(b"PAR1")
    elif damage == "deleted":
        filled.as_another_engine(lambda theirs: theirs.delete("device = 'a'"), "hourly")
    elif damage == "inserted":
        filled.lake.sql("INSERT INTO plant.hourly FROM plant.hourly WHERE hour(bucket) = 3")
    else:
        broken = {"varve.rollup-progress": "{}"}
        filled.as_another_engine(
            lambda theirs: theirs.transaction().set_properties(broken).commit_transaction(),
            "hourly",
        )
    filled.set_clock(filled.now)
    filled.check(DAILY)
    if damage != "folder":
        filled.lake.refresh_rollup("plant.hourly", full=damage == "truncated")
        assert filled.check(DAILY)["rows_decoded"] == 4 * 72


def test_a_rollup_of_a_dropped_table_is_not_taken_for_the_new_ones(filled):
    filled.append([("new", "temp", START, 1)])
    filled.lake.drop_table("plant.sensor")
    again = Site(filled.folder)
    again.append([("a", "temp", START, 1)])
    assert again.route(DAILY) == "aggregate"
    assert again.sql("SELECT sum(n) FROM plant.hourly") == [(4 * 3 * 288 + 1,)]
    with pytest.raises(Exception, match="is now another table"):
        again.refresh("hourly")


def test_measures_merge_from_their_states(filled):
    calls = [
        "time_weighted_mean(ts, value)",
        "integral(ts, value, 'linear')",
        "counter_diff(ts, value)",
        "gap_count(ts, INTERVAL 4 MINUTE)",
        "flatline_seconds(ts, value, INTERVAL 1 MINUTE)",
        "flatline_count(ts, code, INTERVAL 1 MINUTE)",
        "first(ts, value)",
        "m4(ts, value)",
        "ohlc(ts, value)",
        "last(value ORDER BY ts)",
    ]
    columns = ", ".join(f"{call} AS c{i}" for i, call in enumerate(calls))
    filled.roll_up("measures", "1 hour", f"device, metric, {columns}".replace("_diff", "_state"))
    filled.append(("a", "temp", START + DAY + timedelta(minutes=m), 50) for m in (59, 60, 61))
    query = (
        "SELECT time_bucket(INTERVAL '{}', ts), device, metric, {} FROM plant.sensor GROUP BY ALL"
    )

    routed = filled.lake.sql(query.format("1 day", columns))
    assert filled.lake.sql_stats()["route"] == "rollup"
    filled.refresh("measures")
    stored = filled.lake.sql(
        "SELECT COLUMNS('^[^_]') FROM (SELECT * REPLACE (counter_diff_after(c2, lag(c2) OVER "
        "(PARTITION BY device, metric ORDER BY bucket)) AS c2) FROM plant.measures)"
    )
    filled.lake.sql("SET varve.aggregate_routing = false")
    for width, answer in (("1 day", routed), ("1 hour", stored)):
        expected = filled.lake.sql(query.format(width, columns))
        assert rows_of(answer, ordered=False) == rows_of(expected, ordered=False)


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    """Rows around both changes of the clock in 2024."""
    site = Site(tmp_path_factory.mktemp("year"), chunk="month")
    site.append(
        ("a", "temp", datetime(2024, month, 25, tzinfo=UTC) + step * timedelta(minutes=10), step)
        for month in (3, 10)
        for step in range(12 * 144)
    )
    site.roll_up("hourly", "1 hour", "device, sum(value), count(*)")
    return site


@pytest.mark.parametrize(
    ("zone", "bucket", "route"),
    [
        ("UTC", "time_bucket(INTERVAL '1 day', ts, 'Europe/Berlin')", "rollup"),
        ("UTC", "time_bucket(INTERVAL '1 week', ts, 'America/New_York')", "rollup"),
        ("UTC", "time_bucket(INTERVAL '1 month', ts, 'Australia/Sydney')", "rollup"),
        ("Europe/Berlin", "date_trunc('day', ts)", "rollup"),
        ("Europe/Berlin", "date_trunc('quarter', ts)", "rollup"),
        ("Europe/Berlin", "ts::DATE", "rollup"),
        ("UTC", "time_bucket(INTERVAL '1 day', ts, 'Asia/Kolkata')", "aggregate"),
        ("UTC", "time_bucket(INTERVAL '1 day', ts, 'Australia/Lord_Howe')", None),
        ("UTC", "time_bucket(INTERVAL '1 day', ts, 'America/Havana')", None),
        ("Europe/Berlin", "date_trunc('hour', ts)", None),
        ("Europe/Berlin", "time_bucket(INTERVAL '1 day', ts)", None),
    ],
)
@pytest.mark.parametrize("where", ["true", "ts >= '2024-10-26 22:30:00Z' AND ts < '2024-11-05'"])
def test_buckets_in_a_named_zone(year, zone, bucket, route, where):
    for engine in (year.lake.sql, year.judge.execute):
        engine(f"SET TimeZone = '{zone}'")
    query = f"SELECT {bucket}, sum(value), count(*) FROM plant.sensor WHERE {where} GROUP BY ALL"
    assert route in (year.route(query), None)
