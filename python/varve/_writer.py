"""Rows that come one at a time, and are committed together."""

import os
import warnings
import weakref
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Self, TypedDict

from varve import _arrow, _native, _settings, _values
from varve._window import microseconds
from varve.errors import InvalidError

if TYPE_CHECKING:
    from varve.lake import Lake

# What the native module needs to read a datetime, in its order.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_KIT = (datetime, _EPOCH.replace(tzinfo=None), _EPOCH, "tzinfo", "days", "seconds", "microseconds")


class WriterOptions(TypedDict, total=False):
    every: str | timedelta | None
    journal: str | os.PathLike[str] | None
    sync_every: str | timedelta | None
    buffer_bytes: int | None
    maintain: bool | None


def _duration(value: str | timedelta | None) -> str | int | None:
    return value if value is None or isinstance(value, str) else microseconds(value)


def _warn(failure: str | None) -> None:
    if failure:
        warnings.warn(failure, RuntimeWarning, stacklevel=3)


def _close(handle: object, owner: int) -> None:
    if os.getpid() == owner:
        _warn(_native.writer_close(handle))


class Writer:
    """A buffered writer, from `Table.writer` or `Lake.writer`. Threads may share it.

    A commit that fails in the background is tried again, and the next write warns of it. A writer
    that is left open is closed when it is collected, or as Python exits.
    """

    def __init__(
        self,
        lake: "Lake",
        name: str,
        *,
        every: str | timedelta | None = None,
        journal: str | os.PathLike[str] | None = None,
        sync_every: str | timedelta | None = None,
        buffer_bytes: int | None = None,
        maintain: bool | None = None,
    ) -> None:
        self._lake = lake
        self._name = name
        self._handle = _native.writer_open(
            lake._for_change("writer"),
            name,
            _duration(every),
            None if journal is None else os.fsencode(journal),
            _duration(sync_every),
            buffer_bytes or 0,
            _settings.choice(maintain),
        )
        self._finalizer = weakref.finalize(self, _close, self._handle, os.getpid())

    def write(self, row: Mapping[str, Any]) -> None:
        """Take one row. One that does not fit the table raises, and harms no other."""
        outcome = _native.writer_write(self._handle, _KIT, row)
        if outcome is NotImplemented:
            if not isinstance(row, Mapping):
                raise TypeError(f"a row is a dict, not {type(row).__name__}; append takes many")
            if not row:
                raise InvalidError("the row has no values")
            self.append(_values.table_of_rows([row]))
        elif outcome:
            _warn(outcome)

    def append(self, data: object, *, batch_id: str | None = None) -> None:
        """Take all the rows of `data`, or none. The arguments are as for `Table.append`."""
        if isinstance(data, list):
            if not data:
                return
            _values.check_keys(data, lambda: self._lake.table(self._name)._key_columns())
        with _arrow.input_stream(data) as stream:
            _warn(_native.writer_append(self._handle, stream, batch_id))

    def sync(self) -> None:
        """Return once the rows so far are durable: in the journal, or else in the table."""
        _native.writer_flush(self._handle, False)

    def flush(self) -> None:
        """Return once the rows so far are in the table. If this fails the writer keeps them."""
        _native.writer_flush(self._handle, True)

    def close(self) -> None:
        """Flush and end. Rows that have to stay in the journal are only a warning."""
        self._finalizer.detach()
        _warn(_native.writer_close(self._handle))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
