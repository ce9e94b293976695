"""The change feed."""

import os
from datetime import datetime
from functools import cached_property

import pyarrow as pa

from varve import _arrow, _native
from varve.errors import InvalidError


def snapshot_text(snapshot: int | str | datetime | None) -> str | None:
    if isinstance(snapshot, datetime):
        return snapshot.isoformat()
    return None if snapshot is None else str(snapshot)


class Changes:
    """Upserts and deletes in commit order, from `Table.changes`. Later commits do not change them.

    Rows have the table's columns, then `_change`, `_expired`, `_snapshot_id` and `_order`.

    Attributes:
        snapshot_id: The snapshot at which they end; 0 if the table has none.
        position: The consumer's place after them, for `after`.
        has_more: They end short of the present, until they have been acknowledged.
    """

    def __init__(self, handle: object, snapshot_id: int, position: int, has_more: bool) -> None:
        self._opened = (os.getpid(), handle)
        self.snapshot_id = snapshot_id
        self.position = position
        self.has_more = has_more

    def _handle(self) -> object:
        owner, handle = self._opened
        if owner != os.getpid():
            raise InvalidError("changes can be used only in the process that asked for them")
        return handle

    @cached_property
    def rows(self) -> pa.Table:
        """All of them, in memory."""
        return _arrow.Result(_native.changes_read(self._handle())).to_table()

    def stream(self) -> pa.RecordBatchReader:
        """The same batch by batch, in bounded memory."""
        return _arrow.Result(_native.changes_read(self._handle())).to_reader()

    def acknowledge(self) -> None:
        """Move the consumer past them, once they are safe in the copy.

        Raises:
            ConflictError: Another run has moved the consumer meanwhile.
            InvalidError: Only a part of them has been read.
        """
        _native.changes_acknowledge(self._handle())
