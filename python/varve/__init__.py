"""Time series as Apache Iceberg tables, on a disk or in a bucket, with no server.

Start with `Lake`. Data goes in and comes out as Arrow.

The API is what `__all__` names here and in `varve.spark`. Other modules may move.
"""

from varve import _native
from varve._bindings import Bindings
from varve._commit import CommitOptions
from varve._feed import Changes
from varve._results import AppendPlan, AppendResult, ChangeResult, Description
from varve._serve import Server, Tokens
from varve._window import Window
from varve._writer import Writer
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
from varve.table import Table

__version__ = _native.version

__all__ = [
    "AppendPlan",
    "AppendResult",
    "Bindings",
    "ChangeResult",
    "Changes",
    "CommitOptions",
    "CommitUnknownError",
    "ConflictError",
    "CorruptError",
    "Description",
    "Error",
    "ExistsError",
    "InvalidError",
    "Lake",
    "LimitError",
    "NotFoundError",
    "Server",
    "StorageError",
    "Table",
    "Tokens",
    "UnsupportedError",
    "Window",
    "Writer",
]
