"""A few values of every Iceberg v2 type, for other engines to read."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa

START = datetime(1969, 12, 31, 22, tzinfo=UTC)
LONG_TEXT = "é" * 200

# For each Iceberg type: its Arrow type and three rising values.
PRIMITIVES = {
    "boolean": (pa.bool_(), [False, True, True]),
    "int": (pa.int32(), [-(2**31), 7, 2**31 - 1]),
    "long": (pa.int64(), [-(2**63), -7, 2**63 - 1]),
    "float": (pa.float32(), [-1.5, 0.25, 2.0**100]),
    "double": (pa.float64(), [-1e300, 0.1, 1e300]),
    "decimal(9, 2)": (pa.decimal128(9, 2), [Decimal(v) for v in ("-2.56", "-1.28", "1.28")]),
    "decimal(18, 0)": (pa.decimal128(18, 0), [Decimal(v) for v in (1 - 10**18, 128, 10**18 - 1)]),
    "decimal(38, 1)": (pa.decimal128(38, 1), [Decimal(f"{v}.5") for v in (-(10**36), 0, 10**36)]),
    "date": (pa.date32(), [date(1900, 1, 1), date(1969, 12, 31), date(2024, 3, 1)]),
    "time": (pa.time64("us"), [time(0), time(12, 0, 0, 1), time(23, 59, 59, 999999)]),
    "timestamp": (pa.timestamp("us"), [datetime(y, 1, 1, 0, 0, 0, 1) for y in (1900, 1970, 2400)]),
    "timestamptz": (pa.timestamp("us", "UTC"), [START + timedelta(days=d) for d in (-9, 0, 9)]),
    "string": (pa.string(), ["", LONG_TEXT + "a", LONG_TEXT + "b"]),
    "uuid": (pa.uuid(), [UUID(int=v).bytes for v in (1, 2**100, 2**128 - 1)]),
    "fixed[2]": (pa.binary(2), [b"\0\0", b"\x7f\0", b"\xff\xff"]),
    "binary": (pa.binary(), [b"", b"\x80", b"\xff" * 300]),
}
POINT = pa.struct({"x": pa.float64(), "tags": pa.list_(pa.string())})
NESTED = {
    "struct": (POINT, [{"x": 1.0, "tags": ["a", None]}, {"x": None, "tags": []}, {"x": 2.0}]),
    "list": (pa.list_(POINT), [[], [None, {"x": 1.0}], [{"tags": ["b"]}]]),
    "map": (pa.map_(pa.string(), pa.int64()), [[], [("a", None)], [("a", 1), ("b", 2)]]),
}
