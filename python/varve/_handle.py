"""Native handles that are opened again after a fork."""

import os
from collections.abc import Callable


class ProcessHandle:
    """A handle for this process. A child has none of its parent's threads, so it opens its own."""

    def __init__(self, handle: object, reopen: Callable[[], object]) -> None:
        self._current = (os.getpid(), handle)
        self._reopen = reopen

    def is_open(self) -> bool:
        """Whether this process has a handle of its own yet."""
        return self._current[0] == os.getpid()

    def get(self) -> object:
        # No lock, which a fork could leave held. Threads that race here each open a good handle.
        owner, handle = self._current
        if owner != os.getpid():
            handle = self._reopen()
            self._current = (os.getpid(), handle)
        return handle
