"""Time series as Apache Iceberg tables, on a disk or in a bucket, with no server.

Start with `Lake`. Data goes in and comes out as Arrow.
"""

from varve import _native
from varve._commit import CommitOptions
from varve.errors import (
    CommitUnknownError,
    ConflictError,
    CorruptError,
    Error,
    ExistsError,
    InvalidError,
    LimitError,
    NotFoundError,
    StorageError,
    UnsupportedError,
)
from varve.lake import Lake
from varve.table import AppendPlan, AppendResult, ChangeResult, Table

__version__ = _native.version

__all__ = [
    "AppendPlan",
    "AppendResult",
    "ChangeResult",
    "CommitOptions",
    "CommitUnknownError",
    "ConflictError",
    "CorruptError",
    "Error",
    "ExistsError",
    "InvalidError",
    "Lake",
    "LimitError",
    "NotFoundError",
    "StorageError",
    "Table",
    "UnsupportedError",
]
