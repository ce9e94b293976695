"""Random appends, changes and upkeep, judged by a model, and by other engines at every snapshot."""

import random
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import pytest
import varve
from support.deletes import live_files
from support.engines import duckdb_scan, pyiceberg_open, rows_of

SCHEMA = pa.schema(
    [("id", pa.string()), ("ts", pa.timestamp("us", "UTC")), ("a", pa.int64()), ("b", pa.int64())]
)
START = datetime(2026, 1, 1, tzinfo=UTC)
IDS = ["p", "q", "r", None]


class Model:
    """The rows that a table should show, in a table of DuckDB's."""

    def __init__(self, rule):
        self.rule = rule
        self.db = duckdb.connect(config={"threads": 1})
        self.db.execute("SET TimeZone = 'UTC'")
        self.db.execute("CREATE TABLE t (id TEXT, ts TIMESTAMPTZ, a BIGINT, b BIGINT)")

    def rows(self):
        return self.db.sql("FROM t").to_arrow_table().cast(SCHEMA)

    def replace(self, rows):
        self.db.execute("DELETE FROM t")
        self.db.from_arrow(pa.Table.from_pylist(rows, SCHEMA)).insert_into("t")

    def append(self, rows):
        kept = {}
        for number, row in enumerate(self.rows().to_pylist() + rows):
            key = number if self.rule in ("none", "plain") else (row["id"], row["ts"])
            old = kept.get(key, row)
            merged = {name: old[name] if value is None else value for name, value in row.items()}
            kept[key] = {"first": old, "merge": merged}.get(self.rule, row)
        self.replace(list(kept.values()))

    def run(self, statement):
        """The rows changed, or None if keys would collide."""
        before = self.rows().to_pylist()
        (count,) = self.db.execute(statement.replace("test.t", "t")).fetchone()
        keys = [(row["id"], row["ts"]) for row in self.rows().to_pylist()]
        if self.rule in ("none", "plain") or len(set(keys)) == len(keys):
            return count
        self.replace(before)
        return None


def some_time(chance):
    return START + timedelta(hours=8 * chance.randrange(9))


def some_rows(chance):
    def value():
        return chance.choice([None, *range(6)])

    return [
        {"id": chance.choice(IDS), "ts": some_time(chance), "a": value(), "b": value()}
        for _ in range(chance.randint(1, 12))
    ]


def some_condition(chance):
    def term():
        return chance.choice(
            [
                f"id = '{chance.choice('pqr')}'",
                "id IS NULL",
                f"ts {chance.choice(['<', '>=', '='])} '{some_time(chance)}'",
                f"a {chance.choice(['<', '=', '<>'])} {chance.randrange(6)}",
                "b IS NULL",
                "a + b > 5",
                "a = (SELECT max(b) FROM test.t)",
                "length('abc') = 2",
            ]
        )

    return term() if chance.random() < 0.4 else f"{term()} {chance.choice(['AND', 'OR'])} {term()}"


def some_statement(chance):
    values = ["a = a + 1", "b = NULL", "a = b, b = a", "id = 'q'", "ts = ts + INTERVAL 8 HOUR"]
    verb = chance.choice(["DELETE FROM test.t", f"UPDATE test.t SET {chance.choice(values)}"])
    return f"{verb} WHERE {some_condition(chance)}"


def take_step(chance, lake, table, model):
    kind = chance.choice(["append"] * 5 + ["sql"] * 4 + ["overwrite", "update", "maintain"])
    rows = some_rows(chance)
    if kind == "append":
        table.append(pa.Table.from_pylist(rows, SCHEMA))
        model.append(rows)
    elif kind == "sql":
        statement = some_statement(chance)
        if model.run(statement) is None:
            with pytest.raises(varve.InvalidError, match="same series and time"):
                lake.sql(statement)
        else:
            lake.sql(statement)
    elif kind == "overwrite":
        table.overwrite(pa.Table.from_pylist(rows, SCHEMA), series={"a": [1, 2]})
        model.run("DELETE FROM t WHERE a IN (1, 2)")
        model.append(rows)
    elif kind == "update":
        result = table.update({"a": None, "b": 9}, series={"id": "p"})
        assert result.rows == model.run("UPDATE t SET a = NULL, b = 9 WHERE id = 'p'")
        assert table.delete(series={"id": "r"}).rows == model.run("DELETE FROM t WHERE id = 'r'")
    else:
        table.maintain()


CASES = [
    *((rule, {"mask_replaced": False}) for rule in ("last", "first", "merge", "none", "plain")),
    *(
        pytest.param(
            rule, {"iceberg_version": version}, marks=() if rule == "last" else pytest.mark.slow
        )
        for rule in ("last", "first", "merge")
        for version in (2, 3)
    ),
]


@pytest.mark.parametrize(("rule", "settings"), CASES, ids=str)
def test_against_a_model(tmp_path, rule, settings):
    chance = random.Random(f"{rule}{settings}")
    lake = varve.Lake(tmp_path)
    contract = {"time_column": "ts", "series_key": ["id"], "chunk": "day", "dedup": rule}
    if rule == "plain":
        contract = {"time_column": "none"}
    table = lake.create_table("test.t", schema=SCHEMA, auto_maintain=False, **contract, **settings)
    folder = tmp_path / "test" / "t"
    model = Model(rule)
    masks = set()

    for _ in range(40):
        take_step(chance, lake, table, model)
        table.refresh()
        expected = rows_of(model.rows())
        assert rows_of(table.scan(), SCHEMA) == expected
        if rule not in ("none", "plain"):
            newest = "FROM t QUALIFY ts = max(ts) OVER (PARTITION BY id)"
            assert rows_of(table.latest(), SCHEMA) == rows_of(
                model.db.sql(newest).to_arrow_table(), SCHEMA
            )
        if "iceberg_version" in settings and table.info()["snapshots"]:
            assert rows_of(duckdb_scan(folder), SCHEMA) == expected
            assert rows_of(pyiceberg_open(folder).scan().to_arrow(), SCHEMA) == expected
            masks |= {file["file_format"] for file in live_files(folder, deletes=True)}

    assert masks == {None: set(), 2: {"PARQUET"}, 3: {"PUFFIN"}}[settings.get("iceberg_version")]
    assert table.check()["problems"] == []
    table.maintain()
    assert table.info()["delete_files"] == 0
    assert rows_of(duckdb_scan(folder), SCHEMA) == rows_of(model.rows())
    assert rows_of(pyiceberg_open(folder).scan().to_arrow(), SCHEMA) == rows_of(model.rows())
