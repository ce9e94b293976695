"""A copy of a table that is kept by its change feed, by the rules of the manual."""

from collections import Counter

import pyarrow as pa

FEED_COLUMNS = ["_change", "_expired", "_snapshot_id", "_order"]


def counted(rows):
    return Counter(repr(row) for row in rows)


def brief(rows, *columns):
    """The changes as tuples of the kind and some columns."""
    return [(row["_change"], *(row[name] for name in columns)) for row in rows.to_pylist()]


class Mirror:
    def __init__(self, key=()):
        self.key = key
        self.rows = []

    def apply(self, changes, *, exactly=True):
        """If `exactly`, each change must be needed: none is repeated, and none is idle."""
        assert changes.column_names[-4:] == FEED_COLUMNS
        assert changes["_order"].to_pylist() == list(range(len(changes)))
        fields = list(changes.schema)[:-4]
        held = {}
        for row in pa.Table.from_pylist(self.rows, pa.schema(fields)).to_pylist():
            held.setdefault(self._identity(row), []).append(row)
        for change in changes.to_pylist():
            row = {field.name: change[field.name] for field in fields}
            same = held.setdefault(self._identity(row), [])
            if change["_change"] == "delete":
                assert not exactly or repr(row) in map(repr, same), change
                del same[-1:]
            elif self.key:
                assert not exactly or repr(same) != repr([row]), change
                same[:] = [row]
            else:
                same.append(row)
        self.rows = [row for same in held.values() for row in same]

    def _identity(self, row):
        return repr([row[name] for name in self.key] if self.key else row)

    def catch_up(self, table, *, exactly=True):
        """Runs a consumer, checks that the copy is the table, and gives the changes."""
        changes = table.changes("mirror")
        self.apply(changes.rows, exactly=exactly)
        changes.acknowledge()
        assert counted(self.rows) == counted(table.scan().to_pylist())
        return changes.rows
