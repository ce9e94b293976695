"""Plain Python values as Arrow arrays, with nothing lost.

pyarrow infers a type from the first values and bends later ones to it: a datetime after a date
loses its time, a number after either becomes one, and nanoseconds are dropped. Those are caught.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from datetime import datetime, time
from typing import Any

import pyarrow as pa

from varve.errors import InvalidError


def _has_times(kind: pa.DataType) -> bool:
    children = (kind.field(i).type for i in range(kind.num_fields))
    return pa.types.is_temporal(kind) or any(_has_times(child) for child in children)


def _survives(value: Any, kind: pa.DataType) -> bool:
    if value is None:
        return True
    if isinstance(value, datetime):
        has_nanos = getattr(value, "nanosecond", 0) != 0  # A pandas Timestamp may.
        return pa.types.is_timestamp(kind) and (kind.unit == "ns" or not has_nanos)
    if isinstance(value, time):
        return not value.utcoffset()
    if isinstance(value, dict):
        return all(_survives(value.get(field.name), field.type) for field in kind)
    if isinstance(value, list | tuple):
        return all(_survives(each, kind.value_type) for each in value)
    return not (isinstance(value, int | float) and _has_times(kind))


def _has_nat(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_has_nat, value.values() if isinstance(value, dict) else value))
    return isinstance(value, datetime) and value != value


def array(name: str, values: Any, noun: str = "column") -> Any:
    """A list or tuple as an array. Anything else has a type of its own, and is left to pyarrow."""
    if isinstance(values, Mapping | Set | str | bytes):
        raise InvalidError(
            f'{noun} "{name}" is a {type(values).__name__}, and not a list of values'
        )
    if not isinstance(values, list | tuple):
        return values
    try:
        result = pa.array(values)
        if pa.types.is_timestamp(result.type) and any(getattr(v, "nanosecond", 0) for v in values):
            result = pa.array(values, pa.timestamp("ns", result.type.tz))
    except (pa.ArrowException, OverflowError, ValueError) as error:
        cause = "NaT is a missing value; pass None for null" if _has_nat(values) else error
        raise InvalidError(f'{noun} "{name}": {cause}') from None

    check_kept(name, values, result)
    return result


def check_kept(name: str, values: Iterable[Any], result: Any) -> None:
    """Refuses the first of `values` that `result`, the array made of them, does not hold."""
    if not _has_times(result.type):
        return
    pairs = zip(values, result.is_null().to_pylist(), strict=True)
    for row, (value, is_null) in enumerate(pairs, 1):
        if not is_null and not _survives(value, result.type):
            raise InvalidError(
                f'column "{name}", row {row}: {value!r} would change as {result.type}'
            )


def table_of_columns(columns: Mapping[str, Any]) -> pa.Table:
    return pa.table({name: array(name, values) for name, values in columns.items()})


def check_keys(rows: Sequence[Any], key_columns: Callable[[], Sequence[str]]) -> None:
    """Refuses a row without a column of the key that others have, which would become a null."""
    if not all(isinstance(row, dict) for row in rows):
        return
    names: set[str] = set().union(*rows)
    if all(len(row) == len(names) for row in rows):
        return
    for key in filter(names.__contains__, key_columns()):
        for number, row in enumerate(rows, 1):
            if key not in row:
                raise InvalidError(
                    f"row {number} lacks the column '{key}' of the table's key, and could replace "
                    "other rows; add it, as None if null is meant"
                )


def _check_fields(column: pa.Field, values: Iterable[object]) -> None:
    objects = [value for value in values if isinstance(value, dict)]
    for field in column.type:
        if not all(field.name in each for each in objects):
            raise InvalidError(
                f"a row lacks the field '{field.name}' of '{column.name}', and would erase its "
                "values; give all of a struct's fields, as None where null is meant"
            )
        if pa.types.is_struct(field.type):
            _check_fields(field, (each[field.name] for each in objects))


def check_whole_structs(data: Any, schema: pa.Schema) -> None:
    """For a merge: Arrow would fill in nulls for the fields that only some dicts have."""
    for column in (field for field in schema if pa.types.is_struct(field.type)):
        if isinstance(data, list):
            _check_fields(column, (row.get(column.name) for row in data if isinstance(row, dict)))
        elif hasattr(data, "get"):  # A dict of columns, or a frame of pandas.
            values = data.get(column.name, ())
            if isinstance(values, list | tuple) or getattr(values, "dtype", None) == "O":
                _check_fields(column, values)


def check_same_columns(rows: Sequence[Any]) -> None:
    """For a merge: a column that only some rows have would erase the values of the others."""
    if not all(isinstance(row, dict) for row in rows):
        return
    names: set[str] = set().union(*rows)
    for number, row in enumerate(rows, 1):
        if len(row) < len(names):
            raise InvalidError(
                f"row {number} lacks the column '{min(names - row.keys())}', which others have; "
                "add it, as None if null is meant, or merge such rows apart"
            )


def table_of_rows(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Unlike `pa.Table.from_pylist`, this keeps the keys that the first row lacks."""
    names = dict.fromkeys(name for row in rows for name in row)
    return table_of_columns({name: [row.get(name) for row in rows] for name in names})
