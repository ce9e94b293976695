"""What a refresh recomputes, when it runs, and what retention leaves of a rollup."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from random import Random

import pyarrow as pa
import pytest
import varve
from pyiceberg.types import LongType
from support.command import Command
from support.deletes import commit_deletes, live_files, position_deletes
from support.engines import duckdb_scan, pyiceberg_open, read_metadata
from support.rollups import DAY, HOUR, SCHEMA, START, Site

MINUTE = timedelta(minutes=1)
HOURLY = (
    "SELECT time_bucket(INTERVAL '1 hour', ts) AS bucket, device, metric, avg(value), count(*), "
    "max(code) FROM plant.sensor GROUP BY ALL"
)
STORED = "SELECT bucket, device, metric, mean, n, top FROM plant.hourly"


def assert_up_to_date(site):
    site.lake.sql("SET varve.rollup_routing = false")
    assert site.route(HOURLY) == "aggregate"
    assert site.sql(f"{STORED} ORDER BY ALL") == site.sql(f"{HOURLY} ORDER BY ALL")
    site.lake.sql("RESET varve.rollup_routing")


def total(site, name="hourly"):
    return site.sql(f"SELECT sum(n) FROM plant.{name}")[0][0]


def test_late_rows_and_rows_on_an_edge_reach_the_rollup(site):
    site.append(
        [("a", "t", START + 10 * HOUR + 20 * MINUTE, 3), ("a", "t", START + 910 * MINUTE, 1)]
    )
    site.roll_up("hourly", "1 hour", "sum(value) AS total")
    site.append([("a", "t", START + 10 * HOUR, 4), ("a", "t", START + 930 * MINUTE, 2)])
    site.refresh("hourly")
    expected = [(START + 10 * HOUR, 7), (START + 15 * HOUR, 3)]
    assert site.sql("FROM plant.hourly ORDER BY bucket") == expected


def test_a_row_far_in_the_future_hides_no_later_write(filled):
    filled.append([("a", "temp", START + 30000 * DAY, 1)])
    filled.refresh("hourly")
    filled.append([("a", "temp", START + 4 * DAY, 1)])
    assert filled.refresh("hourly")["rows_written"] == 1
    assert_up_to_date(filled)


@pytest.mark.parametrize("expire", [False, True])
def test_a_late_row_never_wipes_what_retention_took(tmp_path, expire):
    site = Site(tmp_path, now=START + DAY, retention="3d", min_snapshots=1)
    site.append(("a", "t", START + hour * HOUR, 1) for hour in range(24))
    site.roll_up("daily", "1 day", "device, metric, count(*) AS n")
    site.set_clock(START + 9 * DAY)
    assert site.table.maintain(expire=expire)["rows_dropped"] == 24
    site.rows.clear()

    site.append([("a", "t", START + 90 * MINUTE, 1)])
    assert site.route("SELECT device, count(*) FROM plant.sensor GROUP BY ALL") == "aggregate"
    if expire:
        site.set_clock(START + 99 * DAY)
        site.table.maintain(retention=False)
    else:
        assert site.refresh("daily")["rows_refused"] == 1
    site.lake.sql("REFRESH MATERIALIZED ROLLUP plant.daily FULL")
    assert total(site, "daily") == 24
    about = site.lake.table("plant.daily").info()["rollup"]
    assert (about["rows_refused"], about["closed_before"]) == (1, "2026-03-02T00:00:00Z")


def backfill_site(tmp_path, **contract):
    site = Site(tmp_path, now=START + 200 * DAY, retention="10d", **contract)
    site.roll_up("hourly", "1 hour", "count(*) AS n", "WITH (retention = '5y')")
    return site


def hours(numbers, device="a"):
    return [(device, "t", START + hour * HOUR, 1) for hour in numbers]


def test_history_loaded_newest_first_reaches_the_rollup(tmp_path):
    site = backfill_site(tmp_path, chunk="month")
    for month in (2, 1, 0):
        result = site.append(hours(range(720 * month, 720 * month + 720)), maintain=True)
        assert (result.rows_expired, result.rows_unkept) == (720, 0)
    assert site.table.info()["rows"] == 0
    assert site.sql("SELECT count(*), sum(n) FROM plant.hourly") == [(2160, 2160)]
    assert site.lake.table("plant.hourly").check()["ok"]


@pytest.mark.parametrize("seed", range(4))
def test_only_a_bucket_that_has_lost_rows_is_closed(tmp_path, seed):
    random = Random(seed)
    site = backfill_site(tmp_path, min_snapshots=1, max_snapshots=3)
    kept, closed = Counter(), set()
    for step in range(14):
        batch = random.sample(range(120), random.choice([1, 3, 25]))
        drops = random.random() < 0.4
        result = site.append(hours(batch, f"device-{step}"), maintain=drops)
        assert result.rows_unkept == len(closed.intersection(batch))
        kept.update(set(batch) - closed)
        if drops:
            closed = set(kept)
        elif random.random() < 0.3:
            site.lake.sql("REFRESH MATERIALIZED ROLLUP plant.hourly FULL")
        elif random.random() < 0.5:
            site.table.maintain(retention=False)
    site.table.maintain()
    expected = [(START + hour * HOUR, kept[hour]) for hour in sorted(kept)]
    assert site.sql("SELECT bucket, n FROM plant.hourly ORDER BY ALL") == expected


def test_order_of_a_backfill_changes_no_step_across_buckets(tmp_path):
    def figures(folder, order):
        site = Site(folder, now=START + 200 * DAY, retention="10d")
        site.roll_up("hourly", "1 hour", "device, metric, time_in_state(ts, value, 1) AS running")
        for day in order:
            times = [START + day * DAY + n * 50 * MINUTE for n in range(28)]
            site.append([("a", "t", time, n % 2) for n, time in enumerate(times)], maintain=True)
        return site.sql("SELECT bucket, running FROM plant.hourly ORDER BY ALL")

    in_order = figures(tmp_path / "a", [0, 1, 2])
    assert len(in_order) == 3 * 23
    assert figures(tmp_path / "b", [2, 0, 1]) == in_order


def test_backfilled_bucket_follows_a_delete(tmp_path):
    site = backfill_site(tmp_path)
    site.append(hours([50]), maintain=True)
    site.append(hours([1, 2]))
    site.refresh("hourly")
    site.lake.sql("DELETE FROM plant.sensor")
    site.refresh("hourly")
    assert site.sql("SELECT bucket, n FROM plant.hourly") == [(START + 50 * HOUR, 1)]


@pytest.mark.parametrize("verb", ["sql", "append"])
def test_rows_that_no_table_will_keep_are_reported(tmp_path, verb):
    site = backfill_site(tmp_path)
    site.append(hours([5]), maintain=True)
    # A closed bucket, one past the rollup's retention, and an open one.
    times = ["2026-03-01T05:30:00Z", "2001-01-01T00:00:00Z", "2026-03-01T04:00:00Z"]
    values = ", ".join(f"('a', 't', '{each}')" for each in times)
    insert = f"INSERT INTO plant.sensor (device, metric, ts) VALUES {values}"
    text = "device,metric,ts\n" + "".join(f"a,t,{each}\n" for each in times)
    arguments = [insert] if verb == "sql" else ["plant.sensor", "-"]

    said = Command(tmp_path, "--now", site.now.isoformat()).run(verb, *arguments, input=text).stderr
    assert "retention: 3." in said
    assert "no table will keep: 2." in said


def test_closed_buckets_outlast_a_rollback_and_its_return(tmp_path):
    site = Site(tmp_path, now=START + 3 * DAY)
    site.append(hours([0]))
    site.roll_up("daily", "1 day", "count(*) AS n")
    site.table.tag("old")
    site.append(hours([1, 24, 48]))
    site.table.alter(retention="1d")
    assert site.table.maintain()["rows_dropped"] == 3
    site.table.tag("new")
    for tag in "old", "new":
        site.table.rollback(tag)
        site.refresh("daily")
    assert site.sql("SELECT n FROM plant.daily ORDER BY bucket") == [(2,), (1,), (1,)]


def test_a_full_refresh_opens_the_buckets_that_a_rollback_made_whole(tmp_path):
    site = Site(tmp_path, now=START + 3 * DAY, min_snapshots=1, max_snapshots=1)
    site.append(hours([0, 24, 48]))
    site.roll_up("daily", "1 day", "count(*) AS n")
    for tag, retention in ("three", "2d"), ("two", "1d"):
        site.table.tag(tag)
        site.table.alter(retention=retention)
        assert site.table.maintain()["rows_dropped"] == 1
        site.refresh("daily")
    site.table.tag("one")
    site.table.alter(retention=None)

    def after_a_row_for_each_day(tag):
        site.table.rollback(tag)
        site.lake.sql("REFRESH MATERIALIZED ROLLUP plant.daily FULL")
        unkept = site.append(hours([1, 25, 49])).rows_unkept
        site.refresh("daily")
        assert site.lake.table("plant.daily").check()["ok"]
        return unkept, [n for (n,) in site.sql("SELECT n FROM plant.daily ORDER BY bucket")]

    assert after_a_row_for_each_day("two") == (1, [1, 2, 2])
    assert after_a_row_for_each_day("three") == (0, [2, 2, 2])
    assert after_a_row_for_each_day("one") == (2, [2, 2, 2])


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO plant.sensor (device, metric, ts) VALUES ('c', 't', '{}')",
        "UPDATE plant.sensor SET value = 50 WHERE ts = '{}' AND device = 'a'",
        "DELETE FROM plant.sensor WHERE ts = '{}' AND device = 'a'",
    ],
)
def test_a_write_within_retention_says_that_its_bucket_is_closed(tmp_path, statement):
    site = Site(tmp_path, now=START + 20 * DAY)
    site.append(hours(range(24, 15 * 24, 24)) + hours(range(24, 15 * 24, 24), "b"))
    site.roll_up("weekly", "7 days", "sum(value) AS total")
    site.table.alter(retention="17d")
    assert site.table.maintain()["rows_dropped"] == 4

    command = Command(tmp_path, "--now", site.now.isoformat())
    said = command.run("sql", statement.format(START + 5 * DAY)).stderr
    assert "closed bucket" in said and ": 1." in said
    assert command.run("sql", statement.format(START + 8 * DAY)).stderr == ""
    assert site.table.delete(series={"device": "b"}).rows_unkept == 12


def test_retention_waits_for_the_rollup_whatever_the_interval(tmp_path):
    site = Site(tmp_path, retention="2d", rollup_refresh_interval="off")
    site.roll_up("hourly", "1 hour", "count(*) AS n")
    site.append([("a", "t", START + hour * HOUR, 1) for hour in range(48)], maintain=True)
    assert site.table.info()["rows"] == 0
    assert total(site) == 48


def test_a_rollup_that_fails_holds_back_the_drop_of_its_source(tmp_path):
    site = Site(tmp_path)
    site.roll_up("hourly", "1 hour", "max(code) AS top")
    site.append([("a", "t", START, 1, 1)])
    site.as_another_engine(lambda theirs: theirs.update_schema().delete_column("code").commit())
    with pytest.raises(varve.Error, match=r"sensor is not dropped.*no longer has the column"):
        site.lake.drop_table("plant.sensor")
    assert site.table.scan().num_rows == 1
    site.lake.drop_rollup("plant.hourly")
    site.lake.drop_table("plant.sensor")


def test_a_rollup_that_fails_holds_back_retention(tmp_path):
    site = Site(tmp_path, retention="2d")
    site.roll_up("hourly", "1 hour", "max(code) AS top")
    site.append([("a", "t", START, 1, 1)])
    site.as_another_engine(lambda theirs: theirs.update_schema().delete_column("code").commit())
    with pytest.raises(varve.Error, match="no longer has the column that 'top' comes from"):
        site.table.maintain()
    assert site.table.info()["rows"] == 1
    site.lake.drop_rollup("plant.hourly")
    assert site.table.maintain()["rows_dropped"] == 1


def test_a_rollups_own_retention_changes_no_answer(filled):
    filled.roll_up("short", "1 hour", "min(value) AS low", "WITH (retention = '8d', chunk = 'day')")
    assert filled.lake.table("plant.short").maintain()["rows_dropped"] == 48
    assert filled.route(
        "SELECT min(value), date_trunc('day', ts) FROM plant.sensor GROUP BY 2"
    ) == ("rollup")
    assert filled.refresh("short")["rows_written"] == 0


def test_a_few_late_rows_cost_only_their_buckets(filled):
    filled.append([("a", "temp", START + MINUTE, 1), ("b", "temp", START + 23 * HOUR + MINUTE, 1)])
    assert filled.refresh("hourly")["rows_written"] == 2 * 4
    assert filled.refresh("hourly") == {"rows_read": 0, "rows_written": 0, "rows_refused": 0}
    assert_up_to_date(filled)


def test_compaction_dirties_nothing(filled):
    filled.table.alter(rollup_refresh_interval="off", compact_min_files=2)
    for minute in (1, 2, 3):
        filled.append([("a", "temp", START + minute * MINUTE, 1)], maintain=True)
    assert filled.table.info()["files"] < 6
    assert filled.refresh("hourly")["rows_written"] == 4

    filled.append([("a", "temp", START + DAY + MINUTE, 1)])
    filled.table.alter(min_snapshots=1, max_snapshots=1)
    report = filled.table.maintain()
    assert report["files_rewritten"] and report["snapshots_expired"]
    assert filled.refresh("hourly")["rows_written"] == 0
    assert_up_to_date(filled)


def test_changes_are_found_after_their_snapshots_have_expired(filled):
    filled.table.alter(rollup_refresh_interval="off", min_snapshots=1, max_snapshots=1)
    for minute in range(1, 46):
        filled.append([("a", "temp", START + DAY + minute * MINUTE, 1)], maintain=True)
    assert filled.table.info()["snapshots"] < 45
    assert filled.route(HOURLY) == "rollup"
    assert 4 <= filled.refresh("hourly")["rows_written"] <= 4 * 24
    assert_up_to_date(filled)


def test_groups_vanish_when_another_engine_removes_their_rows(filled):
    day = f"ts >= '{(START + DAY).isoformat()}' AND ts < '{(START + 2 * DAY).isoformat()}'"
    filled.as_another_engine(lambda theirs: theirs.delete(day))
    filled.forget(lambda row: START + DAY <= row["ts"] < START + 2 * DAY)
    assert filled.route(HOURLY) == "rollup"
    assert filled.refresh("hourly")["rows_written"] == 0
    assert total(filled) == 4 * 2 * 288
    assert_up_to_date(filled)


def test_delete_files_are_noticed(filled):
    folder = filled.folder / "plant" / "sensor"
    file = min(live_files(folder), key=lambda file: file["file_path"])
    commit_deletes(folder, [position_deletes(folder, [(file, range(12))])])
    filled.set_clock(filled.now)
    filled.forget(lambda r: (r["device"], r["metric"]) == ("a", "flow") and r["ts"] < START + HOUR)
    assert filled.route(HOURLY) == "rollup"
    assert filled.refresh("hourly")["rows_written"] == 4 * 24 - 1
    assert_up_to_date(filled)


@pytest.mark.parametrize("ours", [True, False])
def test_a_rollback_is_noticed(filled, ours):
    before = filled.table.info()["snapshot_id"], dict(filled.rows)
    filled.append([("a", "temp", START, 99), ("c", "temp", START + 5 * DAY, 1)])
    filled.refresh("hourly")
    if ours:
        filled.table.rollback(before[0])
    else:
        filled.as_another_engine(
            lambda theirs: theirs.manage_snapshots().rollback_to_snapshot(before[0]).commit()
        )
    filled.rows = before[1]
    assert filled.route(HOURLY) == "rollup"
    filled.refresh("hourly")
    assert_up_to_date(filled)


def test_renamed_and_widened_columns_are_followed(filled):
    def evolve(theirs):
        with theirs.update_schema() as schema:
            schema.rename_column("value", "reading")
            schema.update_column("code", LongType())

    filled.as_another_engine(evolve)
    row = {"device": "a", "metric": "temp", "ts": START + MINUTE, "reading": 1.0, "code": 2**40}
    filled.table.append(pa.Table.from_pylist([row]), maintain=False)
    query = "SELECT max(code), count(reading) FROM plant.sensor"
    assert "type has changed" in filled.explain(query)
    filled.refresh("hourly")
    assert filled.sql(query) == [(2**40, 4 * 3 * 288 + 1)]
    assert filled.lake.sql_stats()["route"] == "rollup"


@pytest.mark.parametrize(
    ("on_source", "on_rollup", "refreshes_after"),
    [
        (None, None, 60),
        ("10m", None, 600),
        ("off", None, None),
        ("off", "5s", 5),
        ("1s", "off", None),
    ],
)
def test_appends_refresh_at_the_interval(tmp_path, on_source, on_rollup, refreshes_after):
    site = Site(tmp_path, rollup_refresh_interval=on_source)
    settings = f"WITH (refresh_interval = '{on_rollup}')" if on_rollup else ""
    site.roll_up("hourly", "1 hour", "count(*) AS n", settings)
    created = site.now

    site.set_clock(created + timedelta(seconds=(refreshes_after or 9000) - 1))
    site.append([("a", "t", START, 1)], maintain=True)
    assert total(site) is None
    site.set_clock(site.now + timedelta(seconds=1))
    site.append([("b", "t", START, 1)], maintain=True)
    assert total(site) == (2 if refreshes_after else None)
    assert site.table.maintain()["rollups_refreshed"] == (0 if refreshes_after else 1)
    assert total(site) == 2


def test_writers_and_refreshers_may_race(filled):
    def work(number):
        lake = varve.Lake(filled.folder, now=filled.now)
        for step in range(5):
            row = {"device": "c", "metric": str(number), "ts": START + step * 7 * HOUR, "value": 1}
            lake.table("plant.sensor").append(pa.Table.from_pylist([row], SCHEMA), maintain=False)
            lake.refresh_rollup("plant.hourly")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    filled.set_clock(filled.now)
    assert total(filled) == 4 * 3 * 288 + 15
    assert filled.sql("SELECT count(*) FROM plant.hourly") == [(4 * 72 + 15,)]


def test_other_engines_read_one_row_for_each_group(filled):
    filled.roll_up("ends", "1 day", "device, arg_max(value, ts) AS latest, sum(code) AS codes")
    filled.append([("a", "temp", START + MINUTE, 8, 1)])
    for name in ("hourly", "ends"):
        filled.refresh(name)
        folder = filled.folder / "plant" / name
        ours = filled.lake.table(f"plant.{name}").scan()
        for theirs in (pyiceberg_open(folder).scan().to_arrow(), duckdb_scan(folder)):
            assert sorted(map(repr, theirs.cast(ours.schema).to_pylist())) == sorted(
                map(repr, ours.to_pylist())
            )
    assert ours.schema.names == ["bucket", "device", "latest", "codes", "_latest_state"]
    assert ours.num_rows == 2 * 3
    properties = read_metadata(filled.folder / "plant" / "sensor")["properties"]
    assert properties["varve.rollups"] == "plant.hourly,plant.ends"
    assert "timelake.rollups" not in properties


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM plant.sensor WHERE device = 'a' AND hour(ts) = 5",
        "DELETE FROM plant.sensor WHERE value > 8",
        "UPDATE plant.sensor SET value = value * 10 WHERE metric = 'flow' AND code = 2",
        "UPDATE plant.sensor SET ts = ts + INTERVAL 9 DAY WHERE device = 'b' AND hour(ts) < 2",
    ],
)
def test_corrections_reach_the_rollup_and_no_answer_is_stale(filled, statement):
    filled.table.alter(auto_maintain=False)
    before = filled.sql(f"{HOURLY} ORDER BY ALL")
    filled.lake.sql(statement)
    corrected = filled.sql(f"{HOURLY} ORDER BY ALL")
    assert corrected != before

    filled.refresh("hourly")
    assert filled.sql(f"{STORED} ORDER BY ALL") == corrected
    filled.lake.sql("SET varve.aggregate_routing = false")
    assert filled.sql(f"{HOURLY} ORDER BY ALL") == corrected
    assert filled.lake.sql_stats()["route"] == "scan"
