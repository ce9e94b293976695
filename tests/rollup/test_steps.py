"""A rollup's figures include the steps between its buckets, whatever changes in the source."""

import random
from datetime import timedelta

import pytest
import varve
from support import signal_model as model
from support.signals import EPOCH, answer, as_table, comparable, expected, select_list

HOUR = 3600
CALLS = [call for call in model.CALLS if not call.startswith("value_at")]
NAMES = ", ".join(f"c{i}" for i in range(len(CALLS)))
BUCKET = "time_bucket(INTERVAL 1 HOUR, ts)"


@pytest.fixture
def lake(tmp_path):
    return varve.Lake(str(tmp_path))


def create(lake, rows, calls=CALLS, **contract):
    data = as_table(rows)
    table = lake.create_table(
        "t.s", schema=data.schema, time_column="ts", series_key=["k"], **contract
    )
    table.append(data)
    lake.sql(
        f"CREATE MATERIALIZED ROLLUP t.r AS "
        f"SELECT k, {BUCKET} b, {select_list(calls)} FROM t.s GROUP BY ALL"
    )
    return table


@pytest.mark.parametrize("dedup", ["last", "none"])
def test_figures_follow_appends_and_deletes(lake, dedup):
    rng = random.Random(dedup)

    def some_rows(count, hours):
        start = rng.randrange(-200, 200)
        times = [HOUR * start + 900 * rng.randrange(4 * hours) for _ in range(count)]
        return [
            (rng.randrange(4), time, rng.choice([2.0, 2.0, 2.0, 2.0, 5.0, None])) for time in times
        ]

    rows = some_rows(40, 100)
    table = create(lake, rows, dedup=dedup)
    for _ in range(14):
        if rng.random() < 0.3:
            key, time, _ = rng.choice(rows)
            lake.sql(
                f"DELETE FROM t.s WHERE k = {key} "
                f"AND ts BETWEEN to_timestamp({time}) AND to_timestamp({time + HOUR})"
            )
            rows = [row for row in rows if row[0] != key or not time <= row[1] <= time + HOUR]
        else:
            more = some_rows(rng.choice([1, 1, 8]), 3)
            table.append(as_table(more), maintain=False)
            rows += more
        if dedup == "last":
            rows = list({row[:2]: row for row in rows}.values())
        lake.refresh_rollup("t.r")
        stored = answer(lake, f"SELECT k, b, {NAMES} FROM t.r ORDER BY 1, 2")
        assert comparable(stored) == expected(rows, HOUR, CALLS)

    late = some_rows(5, 50)
    table.append(as_table(late), maintain=False)
    query = f"SELECT k, time_bucket(INTERVAL 6 HOURS, ts), {select_list(CALLS)} FROM t.s"
    routed = answer(lake, f"{query} GROUP BY ALL ORDER BY 1, 2")
    assert lake.sql_stats()["route"] == "rollup"
    rows = list({row[:2]: row for row in rows + late}.values()) if dedup == "last" else rows + late
    assert comparable(routed) == expected(rows, 6 * HOUR, CALLS)


def test_a_refresh_rewrites_only_the_neighbours(lake):
    rows = [(1, HOUR * i + 60, float(i)) for i in range(2000)] + [(2, 60, 1.0)]
    table = create(lake, rows, ["integral(ts, value)"])
    table.append(as_table([(1, 2003 * HOUR, 0.0)]), maintain=False)
    assert lake.refresh_rollup("t.r")["rows_written"] == 2
    assert answer(lake, "SELECT c0 FROM t.r ORDER BY b DESC LIMIT 2") == [
        [0],
        [1998 * 60 + 1999 * 3540],
    ]


def test_buckets_that_do_not_fit_in_memory_at_once(tmp_path):
    lake = varve.Lake(str(tmp_path), settings={"memory-limit": "1MiB"})
    rows = [(i % 4, 900 * i + 60, 1.0) for i in range(24000)]
    create(lake, rows, ["integral(ts, value)"], chunk="month")
    assert answer(lake, "SELECT count(*), sum(c0) FROM t.r") == [[24000, 4 * 5999 * HOUR]]


def test_the_time_may_come_second(lake):
    create(lake, [(1, 60, 7.0), (1, 120, 5.0)], ["first(value, ts)", "last(value, ts)"])
    assert answer(lake, "SELECT c0, c1 FROM t.r") == [[7, 5]]


def test_a_closed_bucket_gains_its_step_and_loses_nothing(tmp_path):
    def at_day(day):
        return varve.Lake(str(tmp_path), now=EPOCH + timedelta(days=day))

    calls = ["integral(ts, value)", "counter_diff(ts, value)", "last(ts, value)"]
    rows = [(1, 600, 3.0), (1, HOUR + 600, 4.0), (2, 900, 1.0)]
    create(at_day(1), rows, calls, retention="2d", chunk="day")
    for day in (10, 12):
        table = at_day(day).table("t.s")
        table.maintain()
    assert table.scan().num_rows == 0

    later = [(1, 12 * 24 * HOUR - 600, 9.0)]
    table.append(as_table(later))
    table.lake.refresh_rollup("t.r")
    stored = answer(table.lake, "SELECT k, b, c0, c1, c2 FROM t.r ORDER BY 1, 2")
    assert comparable(stored) == expected(rows + later, HOUR, calls)
