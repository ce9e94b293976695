"""MERGE, ON CONFLICT and RETURNING: random statements against plain DuckDB tables, and refusals."""

import os
import random
from collections import Counter

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import varve
from support.hourly import at

COLUMNS = "id TEXT, ts TIMESTAMPTZ, n BIGINT, a BIGINT, b TEXT"
NAMES = ["id", "ts", "n", "a", "b"]
QUERY = "SELECT id, ts, n, a, b FROM t"
SERIES = "time_column = 'ts', series_key = 'id', compact_min_files = 3"
PAGES = "data_page_rows = 2"
TABLES = {
    "last": (f"WITH ({SERIES}, {PAGES}, dedup = 'last')", ["id", "ts"]),
    "first": (f"WITH ({SERIES}, dedup = 'first', iceberg_version = 3)", ["id", "ts"]),
    "merge": (f"WITH ({SERIES}, dedup = 'merge', mask_replaced = false)", ["id", "ts"]),
    "longer key": (f"WITH ({SERIES}, {PAGES}, dedup_key = 'n', buckets = 2)", ["id", "ts", "n"]),
    "no dedup": (f"WITH ({SERIES}, dedup = 'none')", []),
    "primary key": ("WITH (primary_key = 'n,ts', compact_min_files = 3)", ["n", "ts"]),
    "plain": ("", []),
}


def literal(value):
    if value is None:
        return "NULL"
    return f"TIMESTAMPTZ '{value}'" if hasattr(value, "tzinfo") else repr(value)


class Session:
    def __init__(self, lake, kind, seed):
        self.lake = lake
        self.chance = random.Random(f"{kind} {seed}")
        settings, self.key = TABLES[kind]
        self.model = duckdb.connect(config={"threads": 1})
        self.model.execute(f"SET TimeZone = 'UTC'; CREATE TABLE t ({COLUMNS})")
        lake.sql(f"CREATE TABLE t ({COLUMNS}) {settings}")
        self.done = 0

    def rows(self, unique_in, nulls=True):
        pick = self.chance.choice
        rows = {}
        for _ in range(pick([1, 3, 12])):
            row = {
                "id": pick(["p", "q", "a series with a long name", *[None] * nulls]),
                "ts": at(16 * self.chance.randrange(4)),
                "n": self.chance.randrange(2),
                "a": pick([None, *range(9)]),
                "b": pick([None, "", "x", "yy"]),
            }
            rows[tuple(row[name] for name in unique_in or row)] = row
        return list(rows.values())

    @staticmethod
    def values(rows, names):
        types = dict(column.split() for column in COLUMNS.split(", "))
        cells = [", ".join(f"{literal(row[n])}::{types[n]}" for n in names) for row in rows]
        return "VALUES (" + "), (".join(cells) + ")"

    def clauses(self, heading, conditions, actions):
        pick = self.chance.choice
        count = pick([0, 1, 1, 2, 3])
        for number in range(count):
            is_last = number == count - 1 and pick([True, False])
            condition = "" if is_last else f" AND {pick(conditions)}"
            yield f"WHEN {heading}{condition} THEN {pick(actions)}"

    def merge(self):
        pick = self.chance.choice
        on = pick([self.key or ["id", "ts"]] * 4 + [["ts", "id"], ["id"], ["ts"], ["a"]])
        source = f"({self.values(self.rows(on), NAMES)}) s({', '.join(NAMES)})"
        equals = pick(["t.{0} = s.{0}", "s.{0} = t.{0}", "t.{0} IS NOT DISTINCT FROM s.{0}"])
        terms = [f"({equals.format(name)})" for name in on]
        extra = pick([[], [], ["t.a > 2"], ["t.id = 'p'"], ["(t.b = s.b OR s.a > 3)"]])
        join = pick([f"USING ({', '.join(on)})", *["ON " + " AND ".join(terms + extra)] * 3])
        matched = self.clauses(
            "MATCHED",
            ["s.a > t.a", "t.b IS NULL", "CASE WHEN s.a > 4 THEN true ELSE t.a < 2 END"],
            [
                "DELETE",
                "DO NOTHING",
                "UPDATE SET a = t.a + s.a, b = s.b",
                "UPDATE SET (b, a) = (concat(t.b, '!'), DEFAULT)",
                "UPDATE SET a = (SELECT max(a) FROM t), b = NULL",
                "UPDATE SET ts = t.ts + INTERVAL 16 HOURS",
                "UPDATE SET *",
                "UPDATE BY NAME",
            ],
        )
        new = self.clauses(
            "NOT MATCHED" + pick(["", " BY TARGET"]),
            ["a > 3", "s.b <> 'x'"],
            [
                "INSERT *",
                "INSERT BY NAME",
                "INSERT (ts, id, n, a) VALUES (ts, id, s.n, a * 2)",
                "INSERT VALUES (s.id, s.ts, s.n, DEFAULT, 'new')",
                "DO NOTHING",
            ],
        )
        gone = self.clauses(
            "NOT MATCHED BY SOURCE", ["a < 2", "t.b = 'x'"], ["UPDATE SET a = a + 1", "DELETE"]
        )
        clauses = [*matched, *new, *pick([[], [], gone])] or ["WHEN NOT MATCHED THEN INSERT"]
        returning = pick(["", " RETURNING merge_action, id, ts, n, t.a, b"])
        return f"MERGE INTO t USING {source} {join} {' '.join(clauses)}{returning}"

    def upsert(self):
        pick = self.chance.choice
        names = pick([NAMES, ["n", "a", "ts", "id"]])
        verb, conflict = pick(
            [
                ("OR REPLACE", ""),
                ("OR REPLACE", ""),
                ("OR IGNORE", ""),
                ("", "ON CONFLICT DO NOTHING"),
                ("", f"ON CONFLICT ({', '.join(self.key[::-1])}) DO UPDATE SET a = a + excluded.a"),
                ("", "ON CONFLICT DO UPDATE SET b = excluded.b, a = t.a - 1 WHERE a > excluded.a"),
            ]
        )
        rows = self.rows(self.key, nulls=False)
        if "IGNORE" in verb:
            rows += [row | {"a": 99} for row in rows[:2]]
        returning = pick(["", " RETURNING id, ts, n, a, b"])
        values = self.values(rows, names)
        return f"INSERT {verb} INTO t ({', '.join(names)}) {values} {conflict}{returning}"

    def other(self):
        return self.chance.choice(
            [
                "UPDATE t SET a = a + 1, b = 'u' WHERE id = 'q' RETURNING *",
                "DELETE FROM t x USING range(3) r(i) WHERE x.a <= i RETURNING x.*",
            ]
        )

    def expect(self, statement):
        """How many rows it changes; None if two would have one key."""
        key = ", ".join(self.key)
        unique = f", UNIQUE ({key})" if statement.startswith("INSERT") else ""
        before = self.model.sql("FROM t").to_arrow_table()
        self.model.execute(f"CREATE OR REPLACE TABLE t ({COLUMNS}{unique})")
        self.model.from_arrow(before).insert_into("t")
        (rows,) = self.model.execute(statement).fetchone()
        if key and self.model.sql(f"SELECT 1 FROM t GROUP BY {key} HAVING count() > 1").fetchall():
            self.model.execute("DELETE FROM t")
            self.model.from_arrow(before).insert_into("t")
            return None
        return rows

    def step(self):
        makers = [self.merge] * 5 + [self.other] + [self.upsert] * 3 * bool(self.key)
        statement = self.chance.choice(makers)()
        print(statement)
        before = self.contents(self.model.sql(QUERY).to_arrow_table())
        expected = self.expect(statement.partition(" RETURNING")[0])
        after = self.contents(self.model.sql(QUERY).to_arrow_table())
        commits = len(self.lake.table("default.t").history())
        if expected is None:
            with pytest.raises(varve.InvalidError, match="two rows would have the same"):
                self.lake.sql(statement)
            assert len(self.lake.table("default.t").history()) == commits
        else:
            returned = self.lake.sql(statement)
            assert self.lake.sql_stats()["rows_changed"] == expected
            if "RETURNING" in statement:
                assert returned.num_rows == expected
                self.check_returned(statement, returned, before, after)
            self.done += 1
        assert self.contents(self.lake.sql(QUERY)) == after

    @staticmethod
    def contents(table):
        return Counter(cells(table.select(NAMES)))

    def check_returned(self, statement, returned, before, after):
        """DuckDB's own RETURNING gives wrong rows for some merges, so they are judged by effect."""
        if statement.startswith("MERGE"):
            deleted = pc.equal(returned["merge_action"], "DELETE")
        else:
            deleted = pa.array([statement.startswith("DELETE")] * returned.num_rows, pa.bool_())
        assert self.contents(returned.filter(deleted)) <= before
        assert after - before <= self.contents(returned.filter(pc.invert(deleted))) <= after


def cells(table):
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return sorted(repr([None if cell is None else str(cell) for cell in row]) for row in rows)


FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SLOW_SEEDS = range(FIRST_SEED + 1, FIRST_SEED + int(os.environ.get("SEEDS", "3")))


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(
    "seed", [FIRST_SEED, *(pytest.param(seed, marks=pytest.mark.slow) for seed in SLOW_SEEDS)]
)
def test_random_statements_agree_with_duckdb(lake, kind, seed):
    session = Session(lake, kind, seed)
    for _ in range(12):
        session.step()
    assert session.done >= 6


@pytest.fixture
def filled(lake):
    lake.sql(f"""
        CREATE TABLE t (id TEXT, ts TIMESTAMPTZ, n INT, f FLOAT) WITH ({SERIES});
        INSERT INTO t VALUES ('a', '2026-01-01', 1, 1), ('b', '2026-01-01', 2, 2);
        CREATE TEMP TABLE s AS SELECT id, ts, 7 AS n FROM t;
        CREATE TABLE log (n INT);
    """)
    return lake


MERGE = "MERGE INTO t USING s ON t.id = s.id AND t.ts = s.ts"
TWICE = "MERGE INTO t USING (FROM s UNION ALL FROM s) s ON t.id = s.id"
UPSERT = "INSERT INTO t (id, ts, n) VALUES"


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (f"{TWICE} WHEN MATCHED THEN UPDATE SET n = 3", "more than once"),
        (f"{TWICE} WHEN MATCHED THEN DELETE", "more than once"),
        (f"{TWICE} AND false WHEN NOT MATCHED THEN INSERT BY NAME", "same series and time"),
        (f"{MERGE} AND t.n = 9 WHEN NOT MATCHED THEN INSERT BY NAME", "did not match"),
        ("INSERT OR REPLACE INTO t BY NAME FROM s UNION ALL FROM s", r"key \(a, 2026-01-01"),
        (f"{UPSERT} ('a', '2026-01-01', 1), ('a', '2026-01-01', 2) ON CONFLICT DO UPDATE SET n = 3",
         "more than once"),
        (f"{MERGE} WHEN MATCHED AND t.n = 2 THEN ERROR 'found ' || s.id", "found b"),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET n = s.n / 2", '"n": the double 3.5'),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET n = 1 << 30, f = 16777217", "16777217"),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET f = '1e99'", "too large"),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET ts = '2026-01-01 00:00:00.0000001'", "ts"),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET ts = NULL", "ts"),
        (f"SET TimeZone = 'Europe/Berlin'; {MERGE} WHEN MATCHED THEN UPDATE SET "
         "ts = '2026-03-29 02:30'", "does not exist"),
        (f"{UPSERT} ('a', '2026-01-01', 1.5) ON CONFLICT DO UPDATE SET n = excluded.n", "1.5"),
        (f"{UPSERT} ('c', '2026-01-01', 1.5) RETURNING n", "1.5"),
        ("UPDATE t SET n = 1.5 RETURNING n", "1.5"),
        ("MERGE INTO t USING (VALUES ('a', 9007199254740993), ('b', 1e0)) s(id, n) USING (id) "
         "WHEN MATCHED THEN UPDATE SET f = s.n", "would be rounded"),
        ("DELETE FROM t RETURNING id::INT", "Could not convert"),
        (f"{MERGE} WHEN MATCHED THEN DELETE RETURNING s.n", '"s" not found'),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET nn = 1", "did you mean n"),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET n = 1, N = 2", "twice"),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET n = n + 1", "Ambiguous"),
        (f"{MERGE} WHEN MATCHED THEN UPDATE SET *", "3 values for 4 columns"),
        (f"{MERGE} WHEN MATCHED AND t IS DISTINCT FROM s THEN DELETE", "whole row"),
        (f"{MERGE} WHEN NOT MATCHED BY SOURCE THEN UPDATE SET n = s.n", "only the other side"),
        (f"{MERGE} WHEN NOT MATCHED THEN INSERT (ts, n) VALUES (ts, f)", "only the other side"),
        ("MERGE INTO t USING (SELECT id, ts, 1 AS f, 2 AS n FROM s) USING (id) "
         "WHEN MATCHED THEN UPDATE SET *", "BY NAME"),
        (f"{UPSERT} ('a', '2026-01-01', 1) ON CONFLICT (id) DO NOTHING", r"its key, \(id, ts\)"),
        ("INSERT OR IGNORE INTO t (ts) VALUES ('2026-01-01')", "lack the column 'id'"),
        ("INSERT OR IGNORE INTO log VALUES (1)", "neither a dedup key nor a primary key"),
        ("INSERT OR REPLACE INTO log VALUES (1)", "neither a dedup key nor a primary key"),
        ("INSERT OVERWRITE log VALUES (1) RETURNING n", "RETURNING"),
    ],
)  # fmt: skip
def test_refusals_change_nothing(filled, statement, message):
    with pytest.raises(varve.Error, match=message) as caught:
        filled.sql(statement)
    assert "#" not in str(caught.value)
    assert filled.sql("SELECT n FROM t ORDER BY id")["n"].to_pylist() == [1, 2]
    assert len(filled.table("default.t").history()) == 1


def test_each_clause_keeps_its_own_types_and_rows(lake):
    lake.sql("""
        CREATE TABLE t (k INT PRIMARY KEY, big BIGINT, note TEXT DEFAULT 'new', l INT[], u UUID);
        INSERT INTO t (k, note) VALUES (1, 'old'), (2, 'old');
    """)
    returned = lake.sql(
        """
        WITH s AS (SELECT range AS k, ['x', '5', 'y'][range] AS text FROM range(1, 4))
        MERGE INTO t USING s USING (k)
        WHEN NOT MATCHED THEN INSERT (k, u) VALUES (k, '00000000-0000-0000-0000-000000000003')
        WHEN MATCHED AND k = 1 THEN UPDATE SET big = $1, l = [1.0, 2.0]
        WHEN MATCHED AND text::INT = 5 THEN UPDATE SET big = 2e0
        RETURNING merge_action, *
        """,
        [2**53 + 1],
    ).sort_by("k")
    assert returned["merge_action"].to_pylist() == ["UPDATE", "UPDATE", "INSERT"]
    assert returned["big"].to_pylist() == [2**53 + 1, 2, None]
    assert returned["note"].to_pylist() == ["old", "old", "new"]
    assert returned["l"].to_pylist() == [[1, 2], None, None]
    assert cells(returned.drop_columns("merge_action")) == cells(lake.sql("FROM t"))
    assert lake.sql("SHOW TABLES").num_rows == 1


def test_a_source_may_be_a_file_a_join_or_random(filled, tmp_path):
    filled.sql(f"COPY s TO '{tmp_path}/fixes.parquet'")
    filled.sql(f"""
        MERGE INTO t USING '{tmp_path}/fixes.parquet' ON t.id = fixes.id AND t.ts = fixes.ts
        WHEN MATCHED THEN UPDATE SET n = fixes.n;
        MERGE INTO t USING s JOIN range(2) r(i) ON i = (id = 'a')::INT ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET n = t.n + i
    """)
    assert filled.sql("SELECT n FROM t ORDER BY id")["n"].to_pylist() == [8, 7]
    for _ in range(8):
        filled.sql("""
            MERGE INTO t USING (SELECT if(random() < 0.5, 'a', 'b') AS id) s USING (id)
            WHEN MATCHED THEN UPDATE SET n = n + 1
        """)
    assert filled.sql("SELECT sum(n)::INT AS n FROM t")["n"].to_pylist() == [23]


@pytest.mark.parametrize(
    ("column", "stored", "given"),
    [
        ("TEXT", "'007'", "7"),
        ("TEXT", "'A'", "'a' COLLATE NOCASE"),
        ("INT", "7", "7.0"),
        ("INT", "7", "7::BIGINT"),
        ("DOUBLE", "-0.0::DOUBLE", "0.0::DOUBLE"),
        ("DATE", "'2026-01-01'", "TIMESTAMP '2026-01-01'"),
        ("TIMESTAMP", "'2026-01-01'", "DATE '2026-01-01'"),
        ("TIMESTAMPTZ", "'2026-01-01'", "TIMESTAMP_NS '2026-01-01'"),
    ],
)
def test_a_join_matches_whatever_duckdb_finds_equal(lake, column, stored, given):
    lake.sql(f"CREATE TABLE t (k {column}); INSERT INTO t VALUES ({stored})")
    merge = f"MERGE INTO t USING (SELECT {given} AS k) s ON t.k = s.k WHEN MATCHED THEN DELETE"
    assert lake.sql(f"{merge} RETURNING 1").num_rows == 1


def test_a_merge_on_the_key_reads_only_its_series_and_times(lake):
    lake.sql(f"""
        CREATE TABLE t WITH ({SERIES}, auto_maintain = false, data_page_rows = 500) AS
        SELECT 'd' || range % 20 AS id, TIMESTAMPTZ '2026-01-01' + to_minutes(range // 20) AS ts,
               0 AS n FROM range(200_000)
    """)
    fixes = pa.table({"id": ["d3", "d17", "new"], "ts": [at(1), at(150), at(80)], "n": [1, 1, 1]})
    source = ", ".join(f"('{r['id']}', {literal(r['ts'])})" for r in fixes.to_pylist())
    for statement in (
        f"MERGE INTO t USING (VALUES {source}) s(id, ts) ON t.id = s.id AND s.ts = t.ts "
        "WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT BY NAME",
        f"INSERT INTO t (id, ts) VALUES {source} ON CONFLICT DO UPDATE SET n = coalesce(n, 1) + 1",
    ):
        lake.sql(statement)
        assert lake.sql_stats()["rows_decoded"] < 100
    found = lake.sql("SELECT id, n FROM t WHERE n <> 0 ORDER BY id")
    assert found.to_pydict() == {"id": ["d17", "d3", "new"], "n": [2, 2, 2]}


@pytest.mark.parametrize(
    "statement",
    [
        f"{UPSERT} ('a', now(), $1) ON CONFLICT DO UPDATE SET n = t.n + 1 RETURNING *",
        "INSERT OR REPLACE INTO t (id, ts, n) VALUES ('a', now(), $1) RETURNING *",
        f"{MERGE} WHEN MATCHED AND t.n > $1 THEN DELETE RETURNING merge_action, t.*",
        f"{MERGE} WHEN NOT MATCHED THEN INSERT VALUES (id, ts, $1, 0) RETURNING *",
        "DELETE FROM t WHERE n = $1 RETURNING f",
    ],
)
def test_a_description_has_the_columns_that_are_returned(filled, statement):
    description = filled.describe(statement)
    assert description.parameters.types == [pa.int32()]
    assert description.columns == filled.sql(statement, [1]).schema
