"""Seeded histories, in which the feed must give just the differences of a simple model."""

import random
from collections import Counter

import pyarrow as pa
import pytest
import varve
from support.hourly import at
from support.mirror import Mirror, counted

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "ts": pa.timestamp("us", "UTC"),
        "part": pa.int32(),
        "v": pa.int64(),
        "note": pa.list_(pa.string()),
    }
)
IDS = ["a", "b", "", None, "é" * 200]


class History:
    def __init__(self, folder, seed, rule):
        self.chance = chance = random.Random(seed)
        self.rule = rule
        self.key = () if rule in ("none", "plain") else ("id", "ts", "part")[: chance.randint(2, 3)]
        contract = {"iceberg_version": chance.choice([2, 3]), "compact_min_files": 3}
        if rule != "plain":
            contract |= {"time_column": "ts", "series_key": "id", "chunk": "day", "dedup": rule}
            contract |= {"no_ingest_time": chance.random() < 0.5}
        if self.key:
            contract |= {"mask_replaced": chance.random() < 0.5, "dedup_key": self.key[2:] or None}
        if chance.random() < 0.5:
            contract |= {"min_snapshots": 1, "max_snapshots": 2, "delete_grace": "0s"}
        self.lake = varve.Lake(folder, settings={"version-check-interval": "0s"})
        self.table = self.lake.create_table("test.t", SCHEMA, **contract)
        self.rows = []
        self.past = {0: []}

    def new_rows(self):
        pick = self.chance.choice
        return [
            {
                "id": pick(IDS),
                "ts": at(pick([0, 1, 2, 23, 24, 30, 100])),
                "part": pick([None, -1, 7]),
                "v": pick([None, 1, 2]),
                "note": pick([None, [], [None], ["a", "b"], ["ab"]]),
            }
            for _ in range(pick([1, 3, 30]))
        ]

    def identity(self, row):
        return repr([row[name] for name in self.key] if self.key else row)

    def add(self, rows):
        for row in rows:
            same = [old for old in self.rows if self.identity(old) == self.identity(row)]
            if not self.key or not same:
                self.rows.append(dict(row))
            elif self.rule == "last":
                same[0].update(row)
            elif self.rule == "merge":
                same[0].update({name: value for name, value in row.items() if value is not None})

    def change(self):
        kind = self.chance.choice(["append"] * 4 + ["delete", "update"] * 2 + ["other"] * 3)
        series = {"id": self.chance.choice(IDS)}
        self.rows = [dict(row) for row in self.rows]
        others = [row for row in self.rows if row["id"] != series["id"]]
        if kind == "other":
            kind = self.chance.choice(["overwrite", "maintain", "rollback", "transaction"])
        if kind == "append":
            self.table.append(pa.Table.from_pylist(rows := self.new_rows(), SCHEMA))
            self.add(rows)
        elif kind == "delete":
            self.table.delete(series=series)
            self.rows = others
        elif kind == "update":
            self.table.update({"v": 2}, series=series)
            self.rows = others + [row | {"v": 2} for row in self.rows if row not in others]
        elif kind == "overwrite":
            rows = self.rows[::2] + self.new_rows()
            self.table.overwrite(pa.Table.from_pylist(rows, SCHEMA), replace_unseen=True)
            self.rows = []
            self.add(rows)
        elif kind == "transaction":
            with self.table.transaction():
                self.table.append(pa.Table.from_pylist(rows := self.new_rows(), SCHEMA))
                self.table.delete(series=series)
            self.add(rows)
            self.rows = [row for row in self.rows if row["id"] != series["id"]]
        elif kind == "maintain":
            self.table.maintain()
        elif known := self.known_snapshots():
            self.table.rollback(target := self.chance.choice(known))
            self.rows = self.past[target]
        for snapshot in self.table.history():
            if snapshot["current"]:
                self.past[snapshot["snapshot_id"]] = self.rows

    def known_snapshots(self):
        return [s["snapshot_id"] for s in self.table.history() if s["snapshot_id"] in self.past]


def plain(rows):
    return pa.Table.from_pylist(rows, SCHEMA).to_pylist()


def check_between(history, since, until):
    """Between any two snapshots, in either direction."""
    rows = history.table.changes(since=since, until=until).rows
    mirror = Mirror(history.key)
    mirror.rows = history.table.scan(at=since).to_pylist()
    mirror.apply(rows)
    assert counted(plain(mirror.rows)) == counted(plain(history.past[until]))
    if history.key:
        keys = Counter((row["_snapshot_id"], history.identity(row)) for row in rows.to_pylist())
        assert set(keys.values()) <= {1}


def run_history(folder, seed, rule):
    history = History(folder, seed, rule)
    chance = history.chance
    mirror = Mirror(history.key)
    position = None
    may_repeat = False
    for _ in range(25):
        history.change()
        if known := history.known_snapshots():
            check_between(history, chance.choice(known), chance.choice(known))
        if chance.random() < 0.6:
            continue
        changes = history.table.changes("mirror", after=position)
        if history.key and chance.random() < 0.4:
            # It dies with a part applied.
            mirror.apply(changes.rows[: chance.randint(0, len(changes.rows))], exactly=False)
            may_repeat = True
            continue
        mirror.apply(changes.rows, exactly=not may_repeat)
        may_repeat = False
        position = changes.position
        if chance.random() < 0.5:
            changes.acknowledge()
        assert counted(plain(mirror.rows)) == counted(plain(history.rows))
        assert counted(mirror.rows) == counted(history.table.scan().to_pylist())


RULES = ["last", "first", "merge", "none", "plain"]


@pytest.mark.parametrize("rule", RULES)
def test_a_copy_follows_the_model(tmp_path, rule):
    for seed in range(4):
        run_history(tmp_path / str(seed), f"{rule}{seed}", rule)


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
def test_a_copy_follows_the_model_over_many_seeds(tmp_path, rule):
    for seed in range(4, 14):
        run_history(tmp_path / str(seed), f"{rule}{seed}", rule)
