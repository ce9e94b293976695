"""The keyword arguments that all of a table's reads share, and those of its changes.

Each typed dict tells type checkers and editors what the class after it accepts.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import TypedDict, Unpack

from varve import _commit, _filter, _settings
from varve._commit import CommitOptions
from varve._filter import Moment

Version = int | str | datetime


class Rows(TypedDict, total=False):
    series: Mapping[str, object] | None
    start: Moment | None
    end: Moment | None


class ReadOptions(Rows, total=False):
    at: Version | None
    dictionary_keys: bool


class Read:
    def __init__(
        self, *, at: Version | None = None, dictionary_keys: bool = False, **rows: Unpack[Rows]
    ) -> None:
        self.filter = _row_filter(rows, ReadOptions)
        self.dictionary_keys = dictionary_keys
        self.snapshot = _snapshot(at)


class ChangeOptions(Rows, total=False):
    batch_id: str | None
    maintain: bool | None
    commit: CommitOptions | None


class Change:
    def __init__(
        self,
        *,
        batch_id: str | None = None,
        maintain: bool | None = None,
        commit: CommitOptions | None = None,
        **rows: Unpack[Rows],
    ) -> None:
        self.filter = _row_filter(rows, ChangeOptions)
        self.how = (batch_id, _settings.choice(maintain), _commit.pack(commit))


def _row_filter(rows: Rows, options: type) -> _filter.Filter | None:
    # A misspelled bound must not widen a read, still less a delete.
    for name in rows.keys() - Rows.__annotations__.keys():
        known = ", ".join(options.__annotations__)
        raise TypeError(f"unexpected keyword argument {name!r}; there are {known}")
    return _filter.build(rows.get("series"), rows.get("start"), rows.get("end"))


def _snapshot(at: Version | None) -> str | int | None:
    """The text of a version, or a time in microseconds."""
    _filter.refuse_missing("at", at)
    if isinstance(at, datetime):
        return _filter.microseconds(at)
    return None if at is None else str(at)
