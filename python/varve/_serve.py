"""The server and its tokens. Importing this module does not load libvarve_serve; a call does."""

import atexit
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from varve import _settings
from varve._handle import ProcessHandle
from varve._settings import Setting
from varve.errors import InvalidError


class Server:
    """What `Lake.serve` started. It runs until `close`, the end of a `with`, or Python's exit.

    Attributes:
        url: Such as `http://127.0.0.1:8181`; `None` with `http="off"`.
        postgres: Where PostgreSQL's clients connect, such as `127.0.0.1:5433`, or `None`.
        first_token: The admin token that this start made because the lake had none; else `None`.
    """

    url: str | None
    postgres: str | None
    first_token: str | None

    def __init__(
        self,
        lake: ProcessHandle,
        settings: Mapping[str, Setting | os.PathLike[str]],
        source_options: Mapping[str, Setting] | None,
    ) -> None:
        import logging

        from varve import _native_serve

        self._handle, address, self.postgres, self.first_token = _native_serve.server_open(
            lake.get(),
            _settings.pairs(
                {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in settings.items()}
            ),
            _settings.pairs(source_options),
            logging.getLogger("varve.serve").info,
        )
        self._process = os.getpid()
        self.url = address and f"http{'s' if settings.get('tls_cert') else ''}://{address}"
        atexit.register(self.close)

    def close(self) -> None:
        """Stop listening, commit the rows in hand and answer their requests."""
        from varve import _native_serve

        atexit.unregister(self.close)
        if self._process == os.getpid():
            _native_serve.server_close(self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Tokens:
    """`Lake.tokens`: who may use the lake's servers. The methods are the verbs of `varve token`."""

    def __init__(self, lake: ProcessHandle) -> None:
        self._lake = lake

    def add(
        self,
        name: str,
        *,
        access: str | Sequence[str],
        namespaces: str | Sequence[str] | None = None,
    ) -> str:
        """Make a token and return its secret, which cannot be had again.

        Args:
            access: `read`, `write` or `admin`, or several. `write` does not read.
            namespaces: Those that it may use; `None` for all.
        """
        from varve import _native_serve

        limits = () if namespaces is None else _settings.names(namespaces)
        if namespaces is not None and not limits:
            raise InvalidError("a token needs a namespace, or None for all")
        return _native_serve.token_add(
            self._lake.get(), name, ",".join(_settings.names(access)), limits
        )

    def drop(self, name: str) -> None:
        """Revoke a token. Servers refuse it within two seconds or so."""
        from varve import _native_serve

        _native_serve.token_drop(self._lake.get(), name)

    def list(self) -> list[dict[str, Any]]:
        """Each token's `name`, `access`, `namespaces` and `created`."""
        from varve import _native_serve

        return [*json.loads(_native_serve.token_list(self._lake.get()))]
