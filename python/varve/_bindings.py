"""The bindings of a lake. Importing this module does not load libvarve_stream; a call does."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from varve import _settings
from varve._handle import ProcessHandle
from varve._settings import Pairs, Setting

Policy = str | Mapping[str, object]

# The binding's own; any other keyword is a setting of its table.
_OWN_SETTINGS = frozenset(
    {
        "payload",
        "measurement",
        "add_columns",
        "time_unit",
        "time_format",
        "timezone",
        "truncate_times",
        "batch_size",
        "batch_age",
        "timeout",
    }
)


def _split(policy: Policy | None, settings: Mapping[str, Setting]) -> tuple[Pairs, Pairs]:
    own = {name: value for name, value in settings.items() if name in _OWN_SETTINGS}
    rest = {name: value for name, value in settings.items() if name not in _OWN_SETTINGS}
    if policy is not None:
        own["policy"] = policy if isinstance(policy, str) else json.dumps(dict(policy))
    return _settings.pairs(own, keep_none=True), _settings.pairs(rest, keep_none=True)


class Bindings:
    """`Lake.bindings`: what keeps tables in step with Iggy, Kafka and MQTT topics.

    The methods are the verbs of `varve bind`, and return what those print with `--json`.
    """

    def __init__(self, lake: ProcessHandle) -> None:
        self._lake = lake

    def add(
        self,
        name: str,
        *,
        source: str,
        table: str,
        policy: Policy | None = None,
        fields: Mapping[str, str] | None = None,
        source_options: Mapping[str, Setting] | None = None,
        schema: str | None = None,
        properties: Mapping[str, Setting] | None = None,
        **settings: Setting,
    ) -> dict[str, Any]:
        """Bind a table that is missing or empty. The report's `notes` say what will be deleted.

        Args:
            source: `iggy://HOST:PORT/STREAM/TOPIC`, `kafka://BROKERS/TOPIC` or
                `mqtt://HOST:PORT/FILTER`.
            policy: `keep`, which is the default, `mirror-log`, `keep-until-source-deleted`,
                `ttl=7d` or `max-rows=N`; or the stored form, as a dict.
            fields: Columns and their JSON pointers.
            source_options: For the broker's client. They are stored, so no secret is taken.
            schema: Of a missing table, as text. Without it the first messages decide.
            properties: As for `Lake.create_table`.
            settings: `payload`, `measurement`, `add_columns`, `time_unit`, `time_format`,
                `timezone`, `truncate_times`, `batch_size`, `batch_age` and `timeout`; and the
                contract of a missing table, as for `Lake.create_table`.
        """
        from varve import _native_stream

        own, contract = _split(policy, settings)
        report = _native_stream.binding_add(
            self._lake.get(),
            name,
            source,
            table,
            own,
            _settings.pairs(fields),
            _settings.pairs(source_options),
            schema,
            _settings.pairs(properties) + contract,
            False,
        )
        return dict(json.loads(report))

    def set(
        self,
        name: str,
        *,
        source: str | None = None,
        policy: Policy | None = None,
        fields: Mapping[str, str | None] | None = None,
        source_options: Mapping[str, Setting] | None = None,
        schema: str | None = None,
        restart: bool = False,
        properties: Mapping[str, Setting] | None = None,
        **settings: Setting,
    ) -> dict[str, Any]:
        """Change what is named, as in `add`. A field, option or setting of `None` is taken away.

        `restart` lets a binding that has stopped go on, from the start of the log.
        """
        from varve import _native_stream

        own, contract = _split(policy, settings)
        report = _native_stream.binding_set(
            self._lake.get(),
            name,
            source,
            None,
            own,
            tuple((fields or {}).items()),
            _settings.pairs(source_options, keep_none=True),
            schema,
            _settings.pairs(properties, keep_none=True) + contract,
            restart,
        )
        return dict(json.loads(report))

    def drop(self, name: str, *, drop_tables: bool = False) -> None:
        """Remove a binding, and with `drop_tables` also its table and its dead letters."""
        from varve import _native_stream

        _native_stream.binding_drop(self._lake.get(), name, drop_tables)

    def run(
        self,
        names: str | Sequence[str] | None = None,
        *,
        once: bool = False,
        source_options: Mapping[str, Setting] | None = None,
        on_event: Callable[[dict[str, str]], object] | None = None,
        stop: threading.Event | None = None,
    ) -> list[dict[str, Any]]:
        """Run the named bindings, or with `None` all of them, and count what each did.

        It returns once `stop` is set or, with `once`, when they have caught up. Ctrl-C, or an
        exception from `on_event`, commits the messages in hand and is then raised. So is the
        failure of a binding, once the others have ended.

        Args:
            source_options: For the brokers' clients, and not stored: the place for credentials.
            on_event: Gets the `binding`, `event` and `message` of each thing that happens.
        """
        from varve import _native_stream

        if names is not None and not _settings.names(names):
            return []
        report = _native_stream.binding_run(
            self._lake.get(),
            _settings.names(names or ()),
            once,
            _settings.pairs(source_options),
            (lambda text: on_event(json.loads(text))) if on_event else None,
            stop.is_set if stop else None,
        )
        return list(json.loads(report))

    def list(
        self, *, offline: bool = False, source_options: Mapping[str, Setting] | None = None
    ) -> list[dict[str, Any]]:
        """Each binding with its `state`, `lag`, `gaps` and `dead_letters`.

        With `offline` no broker is asked, and `lag` is `None`.
        """
        from varve import _native_stream

        text = _native_stream.binding_list(
            self._lake.get(), offline, _settings.pairs(source_options)
        )
        return [*json.loads(text)]
