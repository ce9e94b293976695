"""Which engine reads which type of version 3: the rows of docs/engines.md."""

import struct

import pytest
from support.engines import duckdb_select, pyiceberg_open

POINT = struct.pack("<BIdd", 1, 1, 1.5, 2.5)
MOMENT = "2024-01-01T00:00:00.000000001"


@pytest.mark.parametrize(
    ("name", "value", "readers"),
    [
        ("timestamp_ns", MOMENT, {"pyiceberg", "duckdb"}),
        ("timestamptz_ns", MOMENT, {"pyiceberg"}),
        ("unknown", None, {"pyiceberg"}),
        ("variant", '{"a":1}', {"duckdb"}),
        ("geometry", POINT, {"duckdb"}),
        ("geography", POINT, set()),
    ],
    ids=lambda given: given if isinstance(given, str) and given[0].isalpha() else "",
)
def test_who_reads(lake, tmp_path, name, value, readers):
    folder = tmp_path / "warehouse" / "a" / "t"
    table = lake.create_table("a.t", f"n:int,c:{name}")
    table.append([{"n": 1, "c": value}])
    engines = {
        "pyiceberg": lambda: pyiceberg_open(folder).scan().to_arrow(),
        "duckdb": lambda: duckdb_select(folder, "c::JSON AS c" if name == "variant" else "c"),
    }
    for engine, read in engines.items():
        if engine in readers:
            assert read()["c"].to_pylist() == table.scan()["c"].to_pylist()
        else:
            with pytest.raises(Exception, match=f"(?i){name}"):
                read()
