"""SQL sessions. Importing this module loads DuckDB."""

import json
import re
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from varve import _native_sql, _values
from varve._arrow import Result, schema_of
from varve._results import Description, warn_of_differing_rows, warn_of_expired_rows
from varve.errors import InvalidError

Parameters = Sequence[object] | Mapping[str, object] | None

# Statements that may leave something in their session. One too many costs only time.
_MAY_LEAVE_STATE = re.compile(
    r"(^|[;\n]|\*/)\s*(ATTACH|BEGIN|CALL|CREATE|IMPORT|LOAD|PRAGMA|PREPARE|RESET|SET|START|USE)\b",
    re.I,
)
_HAS_SETTING = re.compile(r"(^|;|\*/|--.*\n)\s*(RESET|SET|USE)\b", re.I)
_ONLY_SETTINGS = re.compile(r"(\s*(RESET|SET|USE)\b[^;]*(;\s*|\Z))+", re.I)


def _parameter_row(parameters: Parameters) -> tuple[object, object] | None:
    if isinstance(parameters, str | bytes):
        raise TypeError("parameters must be a list or a dict, not a lone string")
    if not parameters:
        return None
    if not isinstance(parameters, Mapping):
        parameters = {str(number): value for number, value in enumerate(parameters, 1)}
    row = pa.record_batch(
        {name: _values.array(name, [value], "parameter") for name, value in parameters.items()}
    )
    schema, array = row.__arrow_c_array__()
    return schema, array


class Session:
    """A connection, which has one open result at a time."""

    def __init__(self, lake: object) -> None:
        self._handle = _native_sql.session_open(lake)
        self.busy = False
        self._result: weakref.ref[Result] | None = None

    def query(self, text: str, parameters: Parameters, transaction: object) -> Result:
        row = _parameter_row(parameters)
        handle = _native_sql.session_query(self._handle, text, row, transaction)
        self.busy = True
        result = Result(handle, self._set_idle)
        self._result = weakref.ref(result)
        stats = _native_sql.session_stats(self._handle)
        if '"rows_differing"' in stats:
            warn_of_differing_rows(stacklevel=4)
        if '"rows_expired"' in stats and '"rows_unkept"' in stats:
            warn_of_expired_rows(stacklevel=4)
        return result

    def describe(self, text: str) -> Description:
        return Description(
            parameters=schema_of(_native_sql.session_describe(self._handle, text, True)),
            columns=schema_of(_native_sql.session_describe(self._handle, text, False)),
        )

    def make_idle(self) -> None:
        result = self._result() if self._result else None
        if result:
            result.set_aside()
        self.busy = False

    def stats(self) -> dict[str, Any]:
        return dict(json.loads(_native_sql.session_stats(self._handle)))

    def in_transaction(self) -> bool:
        return _native_sql.session_in_transaction(self._handle)

    def _set_idle(self) -> None:
        self.busy = False


class Sessions:
    """The sessions of one thread.

    While the first is streaming another may stand in, but only if it would give the same answers.
    """

    def __init__(self, lake: object) -> None:
        self.lake = lake
        self.last = Session(lake)
        self._all = [self.last]
        self._has_state = False
        self._settings: dict[str, Parameters] = {}  # In the order in which they last ran.
        self._is_repeatable = True

    def after_fork(self, lake: object) -> "Sessions":
        """Sessions with the same settings. The parent's own cannot be touched in a child."""
        if not self._is_repeatable:
            raise InvalidError(
                "a child process cannot repeat a USE or SET that ran together with other "
                "statements; run it in a call of its own, or open another Lake in the child"
            )
        sessions = Sessions(lake)
        for text, parameters in self._settings.items():
            sessions.query(text, parameters).to_table()
        return sessions

    def query(self, text: str, parameters: Parameters, transaction: object = None) -> Result:
        self._has_state = self._has_state or bool(_MAY_LEAVE_STATE.search(text))
        if not (self._has_state and _HAS_SETTING.search(text)):
            return self.idle().query(text, parameters, transaction)

        # A script that fails may have changed some settings.
        was_repeatable = self._is_repeatable
        self._is_repeatable = was_repeatable and ";" not in text.rstrip("; \n")
        result = self.idle().query(text, parameters, transaction)
        self._is_repeatable = was_repeatable and bool(_ONLY_SETTINGS.fullmatch(text))
        self._settings.pop(text, None)
        if self._is_repeatable:
            self._settings[text] = parameters
        return result

    def in_transaction(self) -> bool:
        """Whether a BEGIN has yet to be ended."""
        return any(session.in_transaction() for session in self._all)

    def idle(self) -> Session:
        if self._has_state:
            self._all[0].make_idle()
        elif all(session.busy for session in self._all):
            self._all.append(Session(self.lake))
        self.last = next(session for session in self._all if not session.busy)
        return self.last
