"""Reduces an answer to a few numbers that two engines share only if their rows agree."""

import math
import re
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

TOLERANCE = 1e-10
"""Relative. It allows for sums of floats made in another order."""
STATISTICS = re.compile(r"(quantile_cont|stddev|var_pop|corr|regr_\w+)\(")
STATISTICS_TOLERANCE = 1e-6
"""Timelake interpolates in millionths, and ClickHouse takes moments from plain sums of squares."""
MIXER = np.uint64(0x9E3779B97F4A7C15)


def plain_columns(answer: pa.Table) -> Iterator[pa.Array]:
    """The columns, with a list of m4 points as its first, lowest, highest and last value."""
    for chunked in answer.columns:
        column = chunked.combine_chunks()
        if pa.types.is_dictionary(column.type):
            yield column.dictionary_decode()
        elif pa.types.is_nested(column.type):
            lists = [[point["value"] for point in points] for points in column.to_pylist()]
            corners = [(each[0], min(each), max(each), each[-1]) for each in lists]
            yield from map(pa.array, zip(*corners, strict=True))
        else:
            yield column


def label_codes(column: pa.Array) -> NDArray[np.uint64]:
    """An exact number for each time or text."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(column.type):
        micros = column.cast(pa.timestamp("us", column.type.tz)).cast(pa.int64())
        return np.asarray(micros.fill_null(-1)).astype(np.uint64)
    encoded = column.cast(pa.large_binary()).fill_null(b"\0").dictionary_encode()
    codes = np.array([zlib.crc32(text) for text in encoded.dictionary.to_pylist()], np.uint64)
    return codes.take(np.asarray(encoded.indices))


def is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def whole_codes(values: NDArray[np.float64]) -> NDArray[np.uint64] | None:
    """The numbers, if they are all whole, whatever type an engine gave them."""
    known = np.nan_to_num(values, nan=-1)
    whole = known.round()
    if np.abs(whole).max() < 2**31 and np.abs(known - whole).max() < 1e-4:
        return whole.astype(np.int64).astype(np.uint64)
    return None


def digest(answer: pa.Table) -> list[float]:
    """The row count, then sums in which each row is weighted by a hash of its labels: texts,
    times, and whole numbers such as the hour of the day.

    So the order of rows does not matter, but a value under the wrong series or time does.
    """
    if answer.num_rows == 0:
        return [0]
    hashes = np.zeros(answer.num_rows, np.uint64)
    numbers = []
    for column in plain_columns(answer):
        if is_number(column.type):
            numbers.append(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
            codes = whole_codes(numbers[-1])
        else:
            codes = label_codes(column)
        if codes is not None:
            hashes = (hashes ^ codes) * MIXER
            hashes ^= hashes >> np.uint64(32)
    weights = 1 + hashes / 2.0**64
    sums = [answer.num_rows, weights.sum()]
    for values in numbers:
        sums += [np.nansum(values * weights), weights[np.isnan(values)].sum()]
    return [float(each) for each in sums]


def agree(one: Sequence[float], other: Sequence[float], question: str = "") -> bool:
    tolerance = STATISTICS_TOLERANCE if STATISTICS.search(question) else TOLERANCE
    return len(one) == len(other) and all(
        math.isclose(a, b, rel_tol=tolerance) for a, b in zip(one, other, strict=True)
    )
