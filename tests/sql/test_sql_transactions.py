"""BEGIN, COMMIT and ROLLBACK: against DuckDB's own, and beside other writers."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import duckdb
import pytest
import varve
from support.command import Command
from support.engines import duckdb_select, read_metadata
from varve.errors import ConflictError, InvalidError, UnsupportedError

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = int(os.environ.get("SEEDS", "8"))
COLUMNS = "k STRING, ts TIMESTAMP, v BIGINT, w BIGINT"


def create(lake, name="a.t", rows=40, **settings):
    settings = {"time_column": "ts", "series_key": "k", **settings}
    listed = ", ".join(f"{key} = '{value}'" for key, value in settings.items())
    lake.sql(f"CREATE TABLE {name} ({COLUMNS}) WITH ({listed})")
    lake.sql(
        f"INSERT INTO {name} SELECT 'k' || i, TIMESTAMP '2026-01-01', 0, 0 FROM range({rows}) r(i)"
    )


def put(key, v, w=0, table="a.t"):
    return f"INSERT INTO {table} VALUES ('{key}', '2026-01-01', {v}, {w})"


def rows(result):
    return sorted((tuple(row.values()) for row in result.to_pylist()), key=repr)


def values(lake, key):
    return lake.sql("SELECT v FROM a.t WHERE k = ?", [key])["v"].to_pylist()


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "warehouse" / "a" / "t"


@pytest.fixture
def other(lake):
    return varve.Lake(lake.location, settings={"version-check-interval": "0s"})


READS = [
    "SELECT k, ts, v, w FROM {t}",
    "SELECT count(*), min(ts), max(ts) FROM {t}",
    "SELECT k, count(*), sum(v)::BIGINT FROM {t} GROUP BY k",
    "SELECT k, time_bucket(INTERVAL 1 DAY, ts), sum(v)::BIGINT, count(*) FROM {t} GROUP BY ALL",
    "SELECT k, v FROM a.high",
]
READS_WITHOUT_TIES = [
    "SELECT DISTINCT ON (k) k, ts, v FROM {t} ORDER BY k, ts DESC",
    "SELECT k, arg_max_null(v, ts) FROM {t} GROUP BY k",
    "SELECT k, ts, lag(v) OVER (PARTITION BY k ORDER BY ts) FROM {t}",
]
UPSERTS = {
    "none": "",
    "first": "ON CONFLICT DO NOTHING",
    "last": "ON CONFLICT DO UPDATE SET v = excluded.v, w = excluded.w",
    "merge": "ON CONFLICT DO UPDATE SET v = coalesce(excluded.v, v), w = coalesce(excluded.w, w)",
}


def listing(picked):
    return ", ".join(f"('{k}', '{ts}', {v}, {w})" for k, ts, v, w in picked)


class Twins:
    """A table of ours and one of DuckDB's, which get the same statements."""

    def __init__(self, lake, scratch, seed):
        self.lake = lake
        self.scratch = scratch
        self.random = random.Random(seed)
        self.rule = list(UPSERTS)[seed % 4]
        self.is_exact = self.rule == "none" or self.random.random() < 0.7
        create(
            lake,
            rows=0,
            dedup=self.rule,
            chunk="day",
            mask_replaced=self.is_exact,
            iceberg_version=2 + seed // 4 % 2,
            ingest_time=self.random.random() < 0.5,
        )
        self.judge = duckdb.connect(config={"threads": 1})
        key = "" if self.rule == "none" else ", PRIMARY KEY (k, ts)"
        self.judge.execute(f"CREATE SCHEMA a; CREATE TABLE a.t ({COLUMNS} {key})")
        self.both("CREATE VIEW a.high AS SELECT k, v FROM a.t WHERE v > 50")
        self.insert(count=80)
        lake.sql(
            "CREATE MATERIALIZED ROLLUP a.daily AS SELECT k, time_bucket(INTERVAL 1 DAY, ts) AS d,"
            " sum(v) AS v, count(*) AS n FROM a.t GROUP BY ALL"
        )

    def both(self, statement):
        print(statement)
        self.lake.sql(statement)
        self.judge.execute(statement)

    def pick_rows(self, count):
        def number():
            return self.random.choice(["NULL", *[str(self.random.randrange(100))] * 4])

        return [
            (f"k{n % 4}", datetime(2026, 1, 1) + timedelta(hours=2 * (n // 4)), number(), number())
            for n in self.random.sample(range(120), count)
        ]

    def insert(self, verb="INTO", count=None):
        picked = self.pick_rows(count or self.random.choice([1, 3, 30]))
        listed = listing(picked)
        print(verb, listed)
        if verb == "COPY":
            lines = [",".join(map(str, row)).replace("NULL", "") for row in picked]
            self.scratch.write_text("\n".join(["k,ts,v,w", *lines]))
            self.lake.sql(f"COPY a.t FROM '{self.scratch}'")
        else:
            self.lake.sql(f"INSERT {verb} a.t (k, ts, v, w) VALUES {listed}")
        if verb == "OVERWRITE":
            self.judge.execute("DELETE FROM a.t")
        self.judge.execute(f"INSERT INTO a.t VALUES {listed} {UPSERTS[self.rule]}")

    def write(self, only_appends):
        pick = self.random.choice
        where = pick(
            [
                f"v % 11 = {pick(range(11))}",
                f"k = 'k{pick(range(4))}' AND v < 30",
                "ts < '2026-01-02'",
            ]
        )
        kind = pick(
            ["INTO", "COPY"]
            if only_appends
            else ["INTO"] * 4
            + ["COPY", "OVERWRITE", "TRUNCATE"]
            + ["UPDATE", "DELETE", "MERGE"] * 3
        )
        if kind == "UPDATE":
            self.both(f"UPDATE a.t SET v = v + 1, w = NULL WHERE {where}")
        elif kind == "DELETE":
            self.both(f"DELETE FROM a.t WHERE {where}")
        elif kind == "MERGE":
            self.both(
                f"MERGE INTO a.t USING (VALUES {listing(self.pick_rows(9))}) s(k, ts, v, w) "
                "ON t.k = s.k AND t.ts = s.ts::TIMESTAMP WHEN MATCHED AND t.v < 20 THEN DELETE "
                "WHEN MATCHED THEN UPDATE SET v = t.v + s.v "
                "WHEN NOT MATCHED THEN INSERT (k, ts, v, w) VALUES (s.k, s.ts::TIMESTAMP, s.v, s.w)"
            )
        elif kind == "TRUNCATE":
            self.both("TRUNCATE a.t")
        else:
            self.insert(kind)

    def expected(self, query=READS[0]):
        return sorted(self.judge.execute(query.format(t="a.t")).fetchall(), key=repr)

    def compare(self, count):
        for query in self.random.sample(READS + READS_WITHOUT_TIES * (self.rule != "none"), count):
            assert rows(self.lake.sql(query.format(t="a.t"))) == self.expected(query), query


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEEDS))
def test_random_transactions_agree_with_duckdb(lake, other, folder, tmp_path, seed):
    twins = Twins(lake, tmp_path / "rows.csv", seed)
    table = lake.table("a.t")
    for _ in range(5):
        before, had, snapshots = twins.expected(), files(folder), len(table.history())
        is_blind = twins.random.random() < 0.25
        twins.both("BEGIN")
        for _ in range(twins.random.randint(1, 6)):
            twins.write(only_appends=is_blind)
            twins.compare(0 if is_blind else 2)
        assert rows(other.sql(READS[0].format(t="a.t"))) == before

        if twins.random.random() < 0.25:
            twins.both("ROLLBACK")
            assert files(folder) == had
        else:
            twins.both("COMMIT")
            made = read_metadata(folder)["snapshots"][snapshots:]
            by_us = [
                s
                for s in made
                if s["summary"].get("varve.operation", s["summary"]["operation"]) != "replace"
            ]
            assert len(by_us) == 1 or (not by_us and twins.expected() == before)
        twins.compare(4)
        if twins.is_exact:
            assert rows(duckdb_select(folder, "k, ts, v, w")) == twins.expected()
        if twins.random.random() < 0.5:
            lake.refresh_rollup("a.daily")
    assert table.check()["problems"] == []
    if seed // 4 % 2:
        ids = lake.sql("SELECT _row_id FROM a.t")["_row_id"].to_pylist()
        assert None not in ids and len(set(ids)) == len(ids)


def test_a_commit_leaves_only_what_its_snapshot_needs(lake, folder):
    create(lake, auto_maintain=False)
    had = files(folder / "data")
    lake.sql(
        f"BEGIN; {put('k1', 1)}; {put('k1', 2)}; {put('x', 3)}; DELETE FROM a.t WHERE k = 'x'; END"
    )
    change = lake.table("a.t").history()[-1]["transaction"]
    assert {f"file://{path}" for path in files(folder / "data") - had} == set(change["added"])
    assert len(list(folder.glob("metadata/snap-*"))) == 2


def test_upkeep_merges_the_files_of_many_writes(lake):
    create(lake, rows=0, dedup="none", ingest_time=False)
    writes = "; ".join(put("k", v) for v in range(40))
    lake.sql(f"BEGIN; {writes}; END")
    table = lake.table("a.t")
    assert table.info()["files"] == 1
    assert table.scan()["v"].to_pylist() == list(range(40))


def test_reads_keep_their_snapshot_of_each_table(lake, other):
    create(lake)
    create(lake, "a.u")
    lake.sql("SET varve.version_check_interval = '0s'; BEGIN; FROM a.t, a.u")
    other.sql(f"DELETE FROM a.t; {put('new', 1, table='a.u')}; ALTER TABLE a.u ADD COLUMN z INT")
    lake.sql("INSERT INTO a.t SELECT 'n', '2026-01-01', count(*), 0 FROM a.u")
    assert values(lake, "n") == [40] and values(lake, "k1") == [0]
    assert "z" not in lake.sql("FROM a.u").column_names
    lake.sql("ROLLBACK")
    assert values(lake, "k1") == []


def test_what_others_derive_meanwhile_is_not_taken_for_ours(lake, other):
    """Their commits have the same sequence numbers."""
    create(lake)
    lake.sql(
        "CREATE MATERIALIZED ROLLUP a.daily AS SELECT k, time_bucket(INTERVAL 1 DAY, ts) AS day,"
        " sum(v) AS v FROM a.t GROUP BY ALL"
    )
    lake.sql(
        "INSERT INTO a.t VALUES ('k1', '2025-06-01', 5, 0); REFRESH MATERIALIZED ROLLUP a.daily"
    )
    lake.sql("BEGIN; INSERT INTO a.t VALUES ('k1', '2026-01-02', 1, 0)")
    total = "SELECT sum(v)::INT FROM a.t GROUP BY k HAVING k = 'k1'"
    assert rows(lake.sql(total)) == [(6,)] and lake.sql_stats()["route"] == "rollup"

    other.sql("INSERT INTO a.t VALUES ('k1', '2026-01-03', 100, 0)")
    other.table("a.t").maintain()
    other.refresh_rollup("a.daily")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: lake.table("a.daily").refresh()).result()
    lake.sql("INSERT INTO a.t VALUES ('k2', '2026-01-02', 2, 0)")
    assert rows(lake.sql(total)) == [(6,)]
    assert rows(lake.sql("SELECT v FROM latest('a.t') WHERE k = 'k1'")) == [(1,)]


WRITES_BACK = {
    "update": "UPDATE a.t SET v = {v} WHERE k = 'k1'",
    "insert": put("k1", "{v}"),
    "upsert": put("k1", "{v}") + " ON CONFLICT DO UPDATE SET v = excluded.v",
    "delete and insert": "DELETE FROM a.t WHERE k = 'k1'; " + put("k1", "{v}"),
}


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("theirs", [*WRITES_BACK.values(), "DELETE FROM a.t WHERE k = 'k1'"])
@pytest.mark.parametrize("ours", WRITES_BACK)
def test_the_second_to_write_a_row_back_must_retry(lake, other, folder, ours, theirs, masks):
    create(lake, mask_replaced=masks)
    lake.sql("BEGIN")
    assert values(lake, "k1") == [0]
    other.sql(theirs.format(v=1))
    had, kept = files(folder), values(other, "k1")
    lake.sql(WRITES_BACK[ours].format(v=2))
    with pytest.raises(ConflictError, match="retry"):
        lake.sql("COMMIT")
    assert files(folder) == had and values(lake, "k1") == kept


@pytest.mark.parametrize(("rule", "how"), [("last", "insert"), ("none", "update")])
def test_racing_increments_all_count(lake, rule, how):
    create(lake, dedup=rule)

    def increment(_):
        while True:
            lake.sql("BEGIN")
            lake.sql(WRITES_BACK[how].format(v=values(lake, "k1")[0] + 1))
            try:
                return lake.sql("COMMIT")
            except ConflictError:
                continue

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(increment, range(24)))
    assert values(lake, "k1") == [24]


@pytest.mark.parametrize("version", [2, 3])
def test_writes_to_other_rows_of_a_file_do_not_conflict(lake, other, folder, version):
    create(lake, iceberg_version=version)
    lake.sql(f"BEGIN; FROM a.t; {put('k1', 1)}; {put('new', 1)}")
    other.sql(put("k2", 2))
    lake.sql("COMMIT")
    assert rows(duckdb_select(folder, "count(*), sum(v)::INT")) == [(41, 4)]


@pytest.mark.parametrize(
    ("rule", "expected"), [("last", [(1, None)]), ("first", [(2, 2)]), ("merge", [(1, 2)])]
)
def test_appends_come_after_whatever_was_committed_meanwhile(lake, other, folder, rule, expected):
    create(lake, dedup=rule)
    lake.sql(f"BEGIN; {put('k1', 0)}; {put('x', 1, 'NULL')}")
    other.sql(f"TRUNCATE a.t; {put('x', 2, 2)}; ALTER TABLE a.t ADD COLUMN z INT")
    other.table("a.t").maintain()
    lake.sql("COMMIT")
    assert rows(duckdb_select(folder, "v, w")) == [(0, 0), *expected]


def test_a_primary_key_stays_unique_and_loses_no_update(lake, other):
    lake.sql("CREATE TABLE a.t (k STRING PRIMARY KEY, v INT); INSERT INTO a.t VALUES ('a', 0)")
    lake.sql("BEGIN; INSERT INTO a.t VALUES ('a', 1), ('b', 1); INSERT INTO a.t VALUES ('b', 2)")
    other.sql("INSERT INTO a.t VALUES ('a', 9), ('b', 9), ('c', 9)")
    assert rows(lake.sql("COMMIT; FROM a.t")) == [("a", 1), ("b", 2), ("c", 9)]
    for key in "ad":
        lake.sql(f"BEGIN; INSERT INTO a.t SELECT '{key}', max(v) + 1 FROM a.t")
        other.sql(f"INSERT INTO a.t VALUES ('{key}', 10)")
        with pytest.raises(ConflictError, match="retry"):
            lake.sql("COMMIT")
    lake.sql("BEGIN; UPDATE a.t SET v = 3 WHERE k = 'b'; INSERT INTO a.t VALUES ('b', 4), ('e', 5)")
    assert rows(lake.sql("COMMIT; SELECT count(*), sum(v)::INT FROM a.t")) == [(5, 38)]


def test_new_rows_after_a_read_do_not_conflict(lake, other):
    create(lake, compact_min_files=2)
    lake.sql(f"BEGIN; FROM a.t; {put('ours', 1)}")
    other.sql(f"{put('theirs', 2)}; DELETE FROM a.t WHERE k < 'k3'")
    other.table("a.t").maintain()
    lake.sql("COMMIT")
    assert values(lake, "ours") + values(lake, "theirs") + values(lake, "k1") == [1, 2]


@pytest.mark.parametrize("write", [put("x", 1), "UPDATE a.t SET v = 1 WHERE k = 'k1'"])
def test_a_transaction_whose_files_were_cleaned_up_fails(lake, folder, write):
    create(lake)
    lake.sql(f"BEGIN; {write}")
    later = (datetime.now(UTC) + timedelta(days=30)).isoformat()
    for path in files(folder):
        os.utime(path, (1e9, 1e9))
    Command(lake.location, "--now", later)("maintain", "a.t")
    with pytest.raises(ConflictError, match="retry"):
        lake.sql("COMMIT")
    assert rows(lake.sql("SELECT count(*), sum(v)::INT FROM a.t")) == [(40, 0)]


@pytest.mark.parametrize(
    "change",
    [
        "DROP TABLE a.t",
        f"CREATE OR REPLACE TABLE a.t ({COLUMNS}) WITH (time_column = ts, series_key = v)",
    ],
)
def test_nothing_goes_into_the_table_that_has_taken_the_name(lake, other, folder, change):
    create(lake)
    lake.sql(f"BEGIN; {put('x', 1)}")
    other.sql(f"{change}; CREATE TABLE IF NOT EXISTS a.t ({COLUMNS}) WITH (time_column = ts)")
    with pytest.raises((ConflictError, varve.NotFoundError)):
        lake.sql("COMMIT")
    assert other.sql("FROM a.t").num_rows == 0


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        (put("y", 1, table="a.u"), "writes to a.t, and so cannot to a.u"),
        ("DELETE FROM a.u", "writes to one table"),
        ("ALTER TABLE a.t ADD COLUMN z INT", "ALTER cannot be part of a transaction"),
        ("DROP TABLE a.u", "DROP cannot be part"),
        ("CREATE TEMP TABLE more AS FROM a.t", "CREATE cannot be part"),
        ("INSERT INTO scratch VALUES (1)", "could not be rolled back"),
        ("WITH c AS (SELECT 1) DELETE FROM scratch", "could not be rolled back"),
        ("BEGIN", "do not nest"),
        ("INSERT INTO a.t VALUE", "VALUE"),
        ("FROM missing", "missing"),
        (
            "INSERT INTO a.t SELECT i, '2026-01-01', if(i < 9000, 1, error('late')), 0 "
            "FROM range(9001) r(i)",
            "late",
        ),
        ("SELECT if(i < 900000, 1, error('late')) FROM range(900001) r(i)", "late"),
    ],
)
def test_after_a_failure_there_is_only_rollback(lake, tmp_path, statement, reason):
    create(lake)
    create(lake, "a.u")
    lake.sql("CREATE TEMP TABLE scratch (i INT)")
    had = files(tmp_path)
    lake.sql(f"BEGIN; {put('x', 1)}")
    with pytest.raises(varve.Error, match=reason):
        lake.sql(statement)
    with pytest.raises(InvalidError, match="only ROLLBACK"):
        lake.sql("SELECT 1")
    with pytest.raises(InvalidError, match="has been rolled back"):
        lake.sql("COMMIT")
    lake.sql("ROLLBACK")
    assert files(tmp_path) == had and values(lake, "x") == []


def test_spellings_modes_and_prepared_statements(lake):
    create(lake)
    lake.sql(
        "PREPARE add AS UPDATE a.t SET v = v + $1 WHERE k = 'k1';"
        "PREPARE get AS FROM a.t WHERE v > 0"
    )
    lake.sql("START TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE; EXECUTE add(1)")
    reader = lake.stream("EXECUTE get")
    lake.sql("EXECUTE add(2); COMMIT WORK; begin transaction; EXECUTE add(4); ABORT")
    assert reader.read_all()["v"].to_pylist() == [1] and values(lake, "k1") == [3]
    with pytest.raises(InvalidError, match="no transaction"):
        lake.sql("COMMIT")
    with pytest.raises(UnsupportedError, match="snapshot isolation"):
        lake.sql("BEGIN ISOLATION LEVEL SERIALIZABLE")
    with pytest.raises(InvalidError, match="read-only"):
        lake.sql("BEGIN READ ONLY; EXECUTE add(1)")


def test_a_session_that_ends_leaves_nothing(lake, folder):
    create(lake)
    had = files(folder)
    command = Command(lake.location)
    assert "no COMMIT" in command.error("sql", f"BEGIN; {put('k1', 1)}")
    assert "rolled back" in command.error("sql", input=f"BEGIN; {put('k1', 1)}; FROM no; COMMIT")
    script = "import sys, varve; lake = varve.Lake(sys.argv[1]); lake.sql(sys.argv[2])"
    subprocess.run(
        [sys.executable, "-c", script, lake.location, f"BEGIN; {put('k1', 1)}"], check=True
    )
    assert files(folder) == had
    command("sql", input=f"BEGIN;\n{put('k1', 1)};\nUPDATE a.t SET v = v * 7;\nCOMMIT;\n")
    assert command.rows("SELECT sum(v) FROM a.t") == [["7"]]
