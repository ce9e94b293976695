"""The arguments of `Table.aggregate` as the tuples that stand for `varve_aggregate_options`."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from varve._filter import Moment, refuse_missing
from varve.errors import InvalidError

Argument = str | bool | int | float | timedelta | datetime
Aggregate = str | tuple[str] | tuple[str, str] | tuple[str, str | None, Argument]
Call = tuple[str, str | None, str, str | None] | tuple[str, str | None, str, None, str | None]

_MICROSECOND = timedelta(microseconds=1)
_OF_TWO_COLUMNS = ("corr", "covar_", "regr_", "arg_")
_MICROS = {"us": 1, "microsecond": 1, "ms": 1000, "millisecond": 1000}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SECONDS |= {"second": 1, "min": 60, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_MICROS |= {unit: seconds * 1_000_000 for unit, seconds in _SECONDS.items()}
_MONTHS = {"mo": 1, "month": 1, "y": 12, "year": 12}


def _argument_text(value: object) -> str | None:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.6f}"
    if isinstance(value, bool):
        return "true" if value else "false"
    return None if value is None else str(value)


def calls(aggregates: Mapping[str, Aggregate]) -> tuple[Call, ...]:
    """Each as its function, column, name and argument, and perhaps a second column."""
    made: list[Call] = []
    for name, given in aggregates.items():
        parts = [given] if isinstance(given, str) else list(given)
        if not 1 <= len(parts) <= 3:
            raise InvalidError(f"aggregate '{name}' must be (function, column[, argument])")
        function, column, argument = parts + [None] * (3 - len(parts))
        first = (str(function), _argument_text(column), name)
        if first[0].lower().startswith(_OF_TWO_COLUMNS):
            made.append((*first, None, _argument_text(argument)))
        else:
            made.append((*first, _argument_text(argument)))
    return tuple(made)


def width(every: str | timedelta | None) -> tuple[int, int]:
    """In microseconds, or else in months."""
    if every is None:
        return 0, 0
    micros = months = 0
    if isinstance(every, timedelta):
        micros = every // _MICROSECOND
    elif match := re.fullmatch(r"(\d{1,6}) *([a-z]+)", every):
        unit = match[2] if match[2] in _MICROS else match[2].removesuffix("s")
        micros = int(match[1]) * _MICROS.get(unit, 0)
        months = int(match[1]) * _MONTHS.get(unit, 0)
    if micros <= 0 and months <= 0:
        raise InvalidError(f"every must be a positive width like '15m' or '1 month', not {every!r}")
    return micros, months


def origin_us(origin: Moment | None) -> int | None:
    if origin is None:
        return None
    refuse_missing("origin", origin)
    moment = origin if isinstance(origin, datetime) else datetime.fromisoformat(str(origin))
    zoned = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (zoned - datetime(1970, 1, 1, tzinfo=UTC)) // _MICROSECOND
