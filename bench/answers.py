"""Reduces an answer to a few numbers that two engines share only if their rows agree."""

import math
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

TOLERANCE = 1e-10
"""Relative. It allows for sums of floats made in another order."""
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


def digest(answer: pa.Table) -> list[float]:
    """The row count, then sums in which each row is weighted by a hash of its texts and times.

    So the order of rows does not matter, but a value under the wrong series or time does.
    """
    if answer.num_rows == 0:
        return [0]
    hashes = np.zeros(answer.num_rows, np.uint64)
    numbers = []
    for column in plain_columns(answer):
        if is_number(column.type):
            numbers.append(column.cast(pa.float64()).to_numpy(zero_copy_only=False))
        else:
            hashes = (hashes ^ label_codes(column)) * MIXER
            hashes ^= hashes >> np.uint64(32)
    weights = 1 + hashes / 2.0**64
    sums = [answer.num_rows, weights.sum()]
    for values in numbers:
        sums += [np.nansum(values * weights), weights[np.isnan(values)].sum()]
    return [float(each) for each in sums]


def agree(one: Sequence[float], other: Sequence[float]) -> bool:
    return len(one) == len(other) and all(
        math.isclose(a, b, rel_tol=TOLERANCE) for a, b in zip(one, other, strict=True)
    )
