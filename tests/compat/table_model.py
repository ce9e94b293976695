"""A table together with a plain model of its rows, from which all expected values come."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa

START = datetime(2024, 5, 1, tzinfo=UTC)
READINGS = pa.schema(
    {"id": pa.string(), "ts": pa.timestamp("us", "UTC"), "n": pa.int32(), "v": pa.float64()}
)


def at(hours):
    return START + timedelta(hours=hours)


def readings(batch):
    """Three series over two days. Each batch resends half of the one before, with other values."""
    return [
        {"id": key, "ts": at(8 * step), "n": 100 * batch + step, "v": step / 4 + index}
        | ({"v": None} if (batch + step) % 3 == 0 else {})
        for index, key in enumerate(["pump-1", "pümp/2", None])
        for step in range(2 * batch, 2 * batch + 4)
    ]


class Modelled:
    """Does everything both to the table and to `rows`. Nothing here reads the table's rows."""

    def __init__(self, lake, name, schema=READINGS, *, declared=None, **settings):
        settings = {"time_column": "ts", "series_key": ["id"], "auto_maintain": False} | settings
        self.lake = lake
        self.table = lake.create_table(name, declared or schema, **settings)
        self.schema = schema
        self.time = None if settings["time_column"] == "none" else settings["time_column"]
        self.key = settings["series_key"] or []
        self.dedup_key = settings.get("dedup_key", [])
        self.rule = settings.get("dedup", "last" if self.key else "none")
        self.primary_key = settings.get("primary_key", [])
        self.rows = []
        self.batch_ids = []
        self.tags = {}
        self.more = readings(2)  # What a later version will append.
        self.queries = {}  # Further SQL, each with its rows as lists.
        self.unread = {}  # For each consumer, the upserts that its next run gives.
        self.topic = None  # Of a bound table.

    def arrow(self, rows):
        return pa.Table.from_pylist(rows, self.schema)

    def with_rows(self, rows):
        if self.rule == "none" and not self.primary_key:
            return self.rows + rows
        names = self.primary_key or [*self.key, self.time, *self.dedup_key]
        kept = {}
        for row in self.rows + rows:
            key = tuple(row[name] for name in names)
            if key not in kept or self.rule == "last" or self.primary_key:
                kept[key] = row
            elif self.rule == "merge":
                kept[key] = kept[key] | {name: v for name, v in row.items() if v is not None}
        return list(kept.values())

    def append(self, rows, batch_id=None):
        self.table.append(self.arrow(rows), batch_id=batch_id)
        self.rows = self.with_rows(rows)
        self.batch_ids += [batch_id] if batch_id else []
        return self

    def fill(self):
        """Two commits that overlap, so that a reader must dedup."""
        return self.append(readings(0)).append(readings(1))

    def delete(self, key, end):
        self.table.delete(series={"id": key}, end=end)
        self.rows = [row for row in self.rows if not (row["id"] == key and row["ts"] < end)]
        return self

    def update(self, key, **values):
        self.table.update(values, series={"id": key})
        self.rows = [row | values if row["id"] == key else row for row in self.rows]
        return self

    def tag(self, name):
        self.table.tag(name)
        self.tags[name] = self.arrow(self.rows)
        return self

    def maintain(self):
        self.table.maintain()
        return self

    def latest(self):
        """None where it is not defined, or where a tie leaves it open."""
        if not self.time or self.rule == "none" or self.dedup_key:
            return None
        in_order = sorted(self.rows, key=lambda row: row[self.time])
        return list({tuple(row[name] for name in self.key): row for row in in_order}.values())

    def expected(self):
        """Arrow tables by name."""
        found = {"rows": self.rows, "more": self.more, "after": self.with_rows(self.more)}
        found["latest"] = self.latest()
        found |= {f"unread-{name}": rows for name, rows in self.unread.items()}
        tables = {name: self.arrow(rows) for name, rows in found.items() if rows is not None}
        return tables | {f"tag-{name}": rows for name, rows in self.tags.items()}
