"""The `series`, `start` and `end` arguments as the tuples that stand for a `varve_filter`."""

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import IntEnum
from numbers import Integral, Real
from typing import NamedTuple
from uuid import UUID

from varve.errors import InvalidError

Moment = datetime | date | str
Literal = tuple[int, int | float | bytes]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Kind(IntEnum):
    INTEGER = 1
    REAL = 2
    TIMESTAMP_US = 3
    TIMESTAMP_NS = 4
    TEXT = 5
    BYTES = 6


class Op(IntEnum):
    AND = 0
    OR = 1
    IS_NULL = 2
    IN = 4
    LESS = 6
    GREATER_EQUAL = 9


class Filter(NamedTuple):
    op: Op
    column: str | None = None  # In a comparison, None is the time column.
    values: tuple[Literal, ...] = ()
    children: tuple["Filter", ...] = ()


def refuse_missing(name: str, value: object) -> None:
    """Refuses NaT, NaN and null scalars, which is what the least of no times comes to."""
    is_null = not getattr(value, "is_valid", True)
    is_nan = (isinstance(value, datetime | Real) or hasattr(value, "dtype")) and value != value
    if is_null or is_nan:
        raise InvalidError(f"{name} is a missing value, {value!r}, and not a time")


def microseconds(value: datetime) -> int:
    zoned = value if value.tzinfo else value.replace(tzinfo=UTC)
    return (zoned - _EPOCH) // timedelta(microseconds=1)


def _timestamp(value: datetime) -> Literal:
    refuse_missing("a column's value", value)
    nanos = getattr(value, "nanosecond", 0)  # A pandas Timestamp has them.
    micros = microseconds(value)
    return (Kind.TIMESTAMP_NS, micros * 1000 + nanos) if nanos else (Kind.TIMESTAMP_US, micros)


def literal(value: object) -> Literal:
    if isinstance(value, bytes):
        return (Kind.BYTES, value)
    if isinstance(value, datetime):
        return _timestamp(value)
    if isinstance(value, str | Decimal | date | time | UUID):
        return (Kind.TEXT, str(value).encode())
    if isinstance(value, Integral):
        whole = int(value)
        return (Kind.INTEGER, whole) if -(2**63) <= whole < 2**63 else literal(str(whole))
    if isinstance(value, Real):
        return (Kind.REAL, float(value))
    raise TypeError(f"cannot filter by a value of type {type(value).__name__}")


def _one_of(column: str, wanted: object) -> Filter:
    values = [wanted]
    if isinstance(wanted, Iterable) and not isinstance(wanted, str | bytes):
        values = list(wanted)
    values = [value.as_py() if hasattr(value, "as_py") else value for value in values]
    among = Filter(Op.IN, column, tuple(literal(value) for value in values if value is not None))
    if len(among.values) == len(values):
        return among
    return Filter(Op.OR, children=(among, Filter(Op.IS_NULL, column)))


def _time_bound(name: str, op: Op, moment: Moment) -> Filter:
    refuse_missing(name, moment)
    bound = literal(moment)
    if bound[0] in (Kind.INTEGER, Kind.REAL):
        raise TypeError("start and end take a datetime, a date or ISO 8601 text, not a number")
    return Filter(op, values=(bound,))


def build(
    series: Mapping[str, object] | None, start: Moment | None, end: Moment | None
) -> Filter | None:
    """Keeps the rows of the given series from `start` up to, but not including, `end`."""
    terms = [_one_of(column, wanted) for column, wanted in (series or {}).items()]
    if start is not None:
        terms.append(_time_bound("start", Op.GREATER_EQUAL, start))
    if end is not None:
        terms.append(_time_bound("end", Op.LESS, end))
    return Filter(Op.AND, children=tuple(terms)) if terms else None


def assignments(values: Mapping[str, object]) -> Filter:
    """The values of an update, in the shape of a filter that the updated rows would pass."""
    return Filter(
        Op.AND,
        children=tuple(
            Filter(Op.IS_NULL, column)
            if value is None
            else Filter(Op.IN, column, (literal(value),))
            for column, value in values.items()
        ),
    )
