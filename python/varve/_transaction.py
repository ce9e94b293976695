"""The transactions that the running thread or task is in."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from varve import _native
from varve._handle import ProcessHandle
from varve.errors import InvalidError, UnsupportedError

# Pairs of a lake's handle and its transaction.
_open: ContextVar[tuple[tuple[ProcessHandle, object], ...]] = ContextVar("transactions", default=())


def current(lake: ProcessHandle) -> object | None:
    return next((transaction for owner, transaction in _open.get() if owner is lake), None)


@contextmanager
def run(lake: ProcessHandle) -> Iterator[None]:
    if current(lake) is not None:
        raise InvalidError("a transaction is open already, and they do not nest")
    transaction = _native.transaction_begin(lake.get())
    token = _open.set((*_open.get(), (lake, transaction)))
    try:
        yield
        if problem := _native.transaction_commit(transaction):
            warnings.warn(
                f"the rows are committed, but maintenance failed: {problem}", stacklevel=1
            )
    finally:
        _native.transaction_rollback(transaction)
        _open.reset(token)


class TableHandle(ProcessHandle):
    """A table's handle, which takes part in the caller's transaction on its lake."""

    def __init__(
        self,
        lake: ProcessHandle,
        handle: object,
        reopen: Callable[[], object],
        sql_has_begun: Callable[[], bool],
    ) -> None:
        super().__init__(handle, reopen)
        self._lake = lake
        self._sql_has_begun = sql_has_begun

    def get(self) -> object:
        if self._sql_has_begun():
            raise UnsupportedError(
                "the calls of a Table cannot be part of a transaction begun in SQL; end that with "
                "COMMIT or ROLLBACK, or use `with table.transaction():`, which takes in both"
            )
        transaction = current(self._lake)
        handle = super().get()
        return handle if transaction is None else _native.transaction_join(transaction, handle)
