"""The exceptions that Varve raises: one for each status of the C library."""


class Error(Exception):
    """The base of every failure that Varve reports."""


class InvalidError(Error, ValueError):
    """A bad argument, setting, statement or input value."""


class NotFoundError(Error, LookupError):
    """No such table, column, snapshot or file."""


class ExistsError(Error):
    """The table is already there."""


class ConflictError(Error):
    """Another writer's commit rules this one out. Nothing changed."""


class CommitUnknownError(Error):
    """The commit may have landed. Retry with the same batch id."""


class CorruptError(Error):
    """Stored bytes break their format or checksum."""


class UnsupportedError(Error):
    """The request is valid, but needs a feature that this version lacks."""


class StorageError(Error, OSError):
    """The disk, network or object store failed."""


class LimitError(Error):
    """A documented limit was passed."""


_CLASS_OF_STATUS: dict[int, type[Exception]] = {
    1: InvalidError,
    2: NotFoundError,
    3: ExistsError,
    4: ConflictError,
    5: CommitUnknownError,
    6: CorruptError,
    7: UnsupportedError,
    8: StorageError,
    9: MemoryError,
    10: LimitError,
}


def _from_status(status: int, message: bytes) -> Exception:
    """The exception for a `varve_status`. The extension modules call this."""
    return _CLASS_OF_STATUS.get(status, Error)(message.decode(errors="replace"))
