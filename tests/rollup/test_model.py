"""Seeded histories of a table, after each step of which every route must agree with DuckDB."""

import math
import os
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from support.rollups import DAY, HOUR, Site
from support.sql_rows import rows_of

FIRST = datetime(1969, 12, 26, tzinfo=UTC)
DAYS = 12
SERIES = [(device, metric) for device in ("a", "b", "", None) for metric in ("temp", "flow")]

AGGREGATES = [
    "count(*)",
    "count(value)",
    "avg(value)",
    "sum(value)",
    "min(value)",
    "max(value)",
    "sum(code)",
    "avg(code)",
    "arg_min(value, ts)",
    "arg_max(code, ts)",
    "last(value ORDER BY ts)",
]
COLUMNS = ", ".join(f"{call} AS c{i}" for i, call in enumerate(AGGREGATES))
ROLLUPS = {"hourly": ("1 hour", "device, metric"), "daily": ("1 day", "device")}


class History:
    def __init__(self, folder, seed):
        self.rng = random.Random(seed)
        self.site = Site(folder, now=FIRST + DAYS * DAY, retention="13d", delete_grace="0s")
        self.kept_from = FIRST
        self.append(600)
        self.is_fresh = True
        for name, (width, keys) in ROLLUPS.items():
            self.site.roll_up(name, width, f"{keys}, {COLUMNS}")

    def row(self, first, steps):
        """No two series share a time, so first and last have no ties. Some rows are on an edge."""
        rng = self.rng
        number = rng.randrange(len(SERIES))
        time = first + timedelta(minutes=20 * rng.randrange(steps), seconds=number)
        value = rng.choice([None, *(rng.randrange(-400, 400) / 4 for _ in range(8))])
        value = math.nan if rng.random() < 0.005 else value
        return *SERIES[number], time, value, rng.choice([None, -3, 0, 2**31 - 1])

    def append(self, count=None):
        rng = self.rng
        steps = (FIRST + DAYS * DAY - self.kept_from) // timedelta(minutes=20)
        rows = [self.row(self.kept_from, steps) for _ in range(count or rng.choice([1, 3, 40]))]
        resent = rng.sample(sorted(self.site.rows, key=repr), min(len(self.site.rows), 2))
        self.site.append(rows + [(*key, rng.randrange(9) / 2, None) for key in resent])
        self.is_fresh = False

    def refresh(self):
        for name in ROLLUPS:
            self.site.refresh(name)
        self.is_fresh = True

    def maintain(self):
        self.site.table.maintain()
        self.kept_from = max(self.kept_from, self.site.now - 13 * DAY)
        self.site.forget(lambda row: row["ts"] < self.kept_from)
        self.is_fresh = True

    def next_day(self):
        if self.site.now < FIRST + (DAYS + 5) * DAY:
            self.site.set_clock(self.site.now + DAY)
        self.maintain()

    def expire_as_another_engine(self):
        def expire(theirs):
            old = [s.snapshot_id for s in theirs.snapshots() if s != theirs.current_snapshot()]
            if old:
                theirs.maintenance.expire_snapshots().by_ids(old).commit()

        self.site.as_another_engine(expire, self.rng.choice(["sensor", "sensor", "hourly"]))

    def delete_as_another_engine(self):
        first = self.kept_from + self.rng.randrange(6 * 24) * HOUR
        end = first + self.rng.choice([HOUR, DAY])
        where = f"ts >= '{first.isoformat()}' AND ts < '{end.isoformat()}' AND metric = 'temp'"
        self.site.as_another_engine(lambda theirs: theirs.delete(where))
        self.site.forget(lambda row: first <= row["ts"] < end and row["metric"] == "temp")
        self.is_fresh = False

    def query(self):
        rng = self.rng
        width = rng.choice([None, "1 hour", "7 hours", "1 day", "2 days", "1 week", "1 month"])
        groups = rng.choice(
            [[], ["device"], ["metric"], ["metric", "device"], ["device", "metric"]]
        )
        groups += [f"time_bucket(INTERVAL '{width}', ts)"] if width else []
        first = FIRST + timedelta(minutes=10 * rng.randrange(6 * 144))
        filters = [
            f"ts {rng.choice(['>', '>='])} '{first}'",
            f"ts {rng.choice(['<', '<='])} '{first + 5 * DAY}'",
            rng.choice(["device = 'a'", "device IS NULL", "metric IN ('flow', 'x')"]),
        ]
        where = " AND ".join(term for term in filters if rng.random() < 0.4) or "true"
        items = ", ".join([*groups, "avg(value)", *rng.sample(AGGREGATES, 3)])
        return f"SELECT {items} FROM plant.sensor WHERE {where} GROUP BY ALL"

    def check_contents(self):
        names = ", ".join(f"c{i}" for i in range(len(AGGREGATES)))
        for name, (width, keys) in ROLLUPS.items():
            stored = self.site.lake.sql(
                f"SELECT bucket, {keys}, {names} FROM plant.{name} "
                f"WHERE bucket >= '{self.kept_from}'"
            )
            assert rows_of(stored, ordered=False) == self.site.expected(
                f"SELECT time_bucket(INTERVAL '{width}', ts), {keys}, {COLUMNS} "
                "FROM plant.sensor GROUP BY ALL"
            )


@pytest.mark.filterwarnings("ignore:Delete operation did not match")
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "2"))))
def test_routed_answers_equal_duckdbs(tmp_path, seed):
    history = History(tmp_path, seed)
    steps = 3 * [history.append] + 2 * [history.refresh]
    steps += [history.maintain, history.next_day, history.next_day]
    steps += [history.expire_as_another_engine, history.delete_as_another_engine]
    stale_routes = Counter()

    for step in history.rng.sample(2 * steps, 2 * len(steps)):
        step()
        for _ in range(4):
            query = history.query()
            route = history.site.route(query)
            if not history.is_fresh:
                stale_routes[route] += 1
            elif "WHERE true" in query:
                assert route == "rollup", history.site.explain(query)
        if history.is_fresh:
            history.check_contents()
    assert stale_routes["rollup"] > stale_routes["aggregate"]
