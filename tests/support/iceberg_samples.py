"""Small tables written by PyIceberg, with the schema and specs that the Avro fuzzer assumes."""

from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import DayTransform, HourTransform, IdentityTransform

ROWS = pa.table(
    {
        "a": [datetime(2024, 3, 1, tzinfo=UTC), datetime(1969, 3, 2, tzinfo=UTC)],
        "b": ["pump", None],
        "c": [1.5, -2.0],
        "d": pa.array([Decimal("-2.56"), Decimal("1.28")], pa.decimal128(9, 2)),
        "e": pa.array([UUID(int=1).bytes, UUID(int=2).bytes], pa.binary(16)),
    }
)
SPECS = [
    [],
    [("a", DayTransform())],
    [("a", HourTransform()), *((name, IdentityTransform()) for name in "bcde")],
]


def write_tables(warehouse):
    catalog = SqlCatalog("seeds", uri="sqlite://", warehouse=warehouse.as_uri())
    catalog.create_namespace("n")
    for version in "12":
        for number, fields in enumerate(SPECS):
            table = catalog.create_table(
                f"n.t{version}{number}", ROWS.schema, properties={"format-version": version}
            )
            with table.update_spec() as spec:
                for column, transform in fields:
                    spec.add_field(column, transform)
            table.append(ROWS)
