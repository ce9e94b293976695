"""A table full of resent rows under awkward names, and what each dedup rule makes of them."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa

START = datetime(2024, 5, 1, tzinfo=UTC)
KEY = "the \"k`ey'"
SCHEMA = pa.schema(
    {KEY: pa.string(), "ts": pa.timestamp("us", "UTC"), "select": pa.int64(), "e": pa.string()}
)
CASES = [
    ("last", True),
    ("last", False),
    ("first", True),
    ("first", False),
    ("merge", True),
    ("none", True),
]


def random_rows(generator, count):
    return [
        {
            KEY: generator.choice(["a", "b", None]),
            "ts": START + timedelta(hours=12 * generator.randrange(4)),
            "select": generator.choice([None, generator.randrange(10**6)]),
            "e": generator.choice([None, str(generator.random())]),
        }
        for _ in range(count)
    ]


def stream(seed, commits):
    """Yields batches of new rows, late rows, identical copies and corrections.

    No batch has two rows with one key.
    """
    generator = random.Random(seed)
    sent = []
    for commit in range(commits):
        rows = random_rows(generator, 8)
        for row in rows:
            row["ts"] = START + timedelta(hours=5 * generator.randrange(2 * commit + 3))
        rows += generator.sample(sent, min(len(sent), generator.randrange(6)))
        if commit % 4 == 3:
            rows = sent[-3:]
        rows = deduplicate(rows, "last")
        sent += rows
        yield rows


def create(lake, name, rule, **settings):
    return lake.create_table(
        name,
        SCHEMA,
        time_column="ts",
        series_key=[KEY],
        chunk="day",
        dedup=rule,
        auto_maintain=False,
        **settings,
    )


def fill(table):
    """Returns the rows of an append in parts, and those of three plain appends.

    The first append is planned and written before the others but committed last, so the order of
    ingest times and paths is not that of commits. Its parts put copies in one commit.
    """
    generator = random.Random(8)
    parts = [random_rows(generator, 6) for _ in range(3)]
    appends = [random_rows(generator, 6) for _ in range(3)]
    plan = table.plan_append()
    written = [
        table.write_part(plan, number, pa.Table.from_pylist(rows, SCHEMA))
        for number, rows in reversed(list(enumerate(parts)))
    ]
    for rows in appends:
        table.append(pa.Table.from_pylist(rows, SCHEMA))
    table.commit_parts(plan, written)
    return [row for rows in parts for row in rows], [row for rows in appends for row in rows]


def deduplicate(rows, rule):
    if rule == "none":
        return rows
    kept = {}
    for row in rows:
        key = row[KEY], row["ts"]
        if key not in kept or rule == "last":
            kept[key] = row
        elif rule == "merge":
            kept[key] = kept[key] | {name: v for name, v in row.items() if v is not None}
    return list(kept.values())


def create_filled(lake, name, rule, ingest_time):
    """A table without masks, and the rows that a read must give."""
    table = create(lake, name, rule, ingest_time=ingest_time, mask_replaced=False)
    staged, appended = fill(table)
    by_ingest_time = ingest_time and rule != "merge"
    return table, deduplicate(staged + appended if by_ingest_time else appended + staged, rule)


def comparable(rows):
    if isinstance(rows, pa.Table):
        rows = rows.select(SCHEMA.names).cast(SCHEMA).to_pylist()
    return sorted(repr(row) for row in pa.Table.from_pylist(rows, SCHEMA).to_pylist())
