"""What calls give back. Later versions may add fields."""

import warnings
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a statement takes and gives, from `Lake.describe`."""

    parameters: pa.Schema
    """Named "1", "2" and so on, or as the statement names them."""
    columns: pa.Schema
    """Empty if the statement gives no rows."""


@dataclass(frozen=True, kw_only=True)
class AppendPlan:
    """What the writers of one append share, from `Table.plan_append`. It may be pickled."""

    text: str
    duplicate: bool
    """Whether the batch id was known, so that there is nothing to write."""


@dataclass(frozen=True, kw_only=True)
class AppendResult:
    """What an append did."""

    rows: int
    """Rows written, or in the table already."""
    rows_replaced: int
    """Rows dropped in favour of another copy in the same input."""
    rows_differing: int
    """Rows that lost to a row of the same input with the same dedup key, but other values."""
    rows_unchanged: int
    """Of `rows`, those that changed nothing and were not stored again."""
    rows_superseded: int
    """Of `rows`, those that had the key of a row in the table, so that one of the two gave way."""
    rows_future: int
    """Rows written, but dated more than a day past the clock."""
    rows_expired: int
    """Rows written, but already past retention."""
    rows_unkept: int = 0
    """Rows that are expired and kept by no rollup, or that a closed bucket of one cannot take."""
    files: int
    bytes: int
    version: int
    snapshot_id: int
    """0 if nothing was committed."""
    attempts: int
    duplicate: bool
    """Whether the batch id was known, so that nothing was done."""
    maintenance_error: str | None
    """Why the maintenance after the commit failed, if it did. The rows are safe either way."""


@dataclass(frozen=True, kw_only=True)
class ChangeResult:
    """What a delete, an update, a merge or an overwrite did."""

    rows: int
    """Rows deleted, updated, or written by a merge or an overwrite."""
    rows_inserted: int = 0
    """Those of a merge's `rows` that are new."""
    rows_differing: int
    """Of an overwrite, as in `AppendResult`."""
    rows_unkept: int = 0
    """`rows`, if a changed file reaches into a closed bucket of a rollup."""
    files_dropped: int
    files_rewritten: int
    version: int
    snapshot_id: int
    """0 if nothing was committed."""
    duplicate: bool
    """Whether the batch id was known, so that nothing was done."""
    maintenance_error: str | None
    """Why the maintenance after the commit failed, if it did. The change is safe either way."""


def warn_of_differing_rows(stacklevel: int) -> None:
    """The text has no count, so that Python shows it once for each place in the program."""
    warnings.warn(
        "the input had different rows with one dedup key or primary key, and only one of each "
        "was kept; rows_differing counts the others",
        stacklevel=stacklevel + 1,
    )


def warn_of_expired_rows(stacklevel: int) -> None:
    warnings.warn(
        "rows were already past the table's retention, and will be dropped; "
        "rows_expired counts them",
        stacklevel=stacklevel + 1,
    )


Result = TypeVar("Result", AppendResult, ChangeResult)


def warned(result: Result, stacklevel: int = 2) -> Result:
    if result.rows_differing:
        warn_of_differing_rows(stacklevel + 1)
    if isinstance(result, AppendResult) and result.rows_expired and result.rows_unkept:
        warn_of_expired_rows(stacklevel + 1)
    return result
