"""SQL sessions. Importing this module loads DuckDB."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from varve import _native_sql, _values
from varve._arrow import Result
from varve._results import warn_of_differing_rows

Parameters = Sequence[object] | Mapping[str, object] | None


def _parameter_row(parameters: Parameters) -> tuple[object, object] | None:
    if isinstance(parameters, str | bytes):
        raise TypeError("parameters must be a list or a dict, not a lone string")
    if not parameters:
        return None
    if not isinstance(parameters, Mapping):
        parameters = {str(number): value for number, value in enumerate(parameters, 1)}
    row = pa.record_batch(
        {name: _values.array(name, [value]) for name, value in parameters.items()}
    )
    schema, array = row.__arrow_c_array__()
    return schema, array


class Session:
    """A connection, which has one open result at a time."""

    def __init__(self, lake: object) -> None:
        self._handle = _native_sql.session_open(lake)
        self.busy = False

    def query(self, text: str, parameters: Parameters) -> Result:
        handle = _native_sql.session_query(self._handle, text, _parameter_row(parameters))
        self.busy = True
        result = Result(handle, self._set_idle)
        if '"rows_differing"' in _native_sql.session_stats(self._handle):
            warn_of_differing_rows(stacklevel=4)
        return result

    def stats(self) -> dict[str, Any]:
        return dict(json.loads(_native_sql.session_stats(self._handle)))

    def _set_idle(self) -> None:
        self.busy = False


class Sessions:
    """The sessions of one thread. A second is needed only while the first is streaming."""

    def __init__(self, lake: object) -> None:
        self.lake = lake
        self.last = Session(lake)
        self._all = [self.last]

    def query(self, text: str, parameters: Parameters) -> Result:
        if all(session.busy for session in self._all):
            self._all.append(Session(self.lake))
        self.last = next(session for session in self._all if not session.busy)
        return self.last.query(text, parameters)
