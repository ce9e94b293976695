"""Defaults, unknown, geometry, geography and variant."""

import json
import random
import struct
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve
from support.command import Command
from support.engines import duckdb_select, pyiceberg_open, read_metadata, rows_of
from support.readings import START, readings

BASE = "device:string,ts:timestamptz,value:double"
POINT = struct.pack("<BIdd", 1, 1, 1.5, 2.5)


def by_value(table, column):
    return table.sort_by("value")[column].to_pylist()


def with_column(name, values, first=0):
    rows = readings(first, len(values))
    return [row | {name: value} for row, value in zip(rows, values, strict=True)]


def test_defaults(tmp_path, lake, folder):
    lake.sql(
        "CREATE TABLE a.t (device STRING, ts TIMESTAMPTZ, value DOUBLE, "
        "unit STRING NOT NULL DEFAULT 'o''C') WITH (time_column = 'ts', series_key = 'device')"
    )
    table = lake.table("a.t")
    table.append(readings(0, 3))
    table.latest()
    lake.sql("ALTER TABLE a.t ADD COLUMN quality INT DEFAULT -192")
    table.add_column("price", "decimal(9, 2)", default=Decimal("1.50"))
    table.add_column("since", "timestamptz", default=START)
    table.add_column("ok", "boolean", default=True)
    expected = {"unit": "o'C", "quality": -192, "price": Decimal("1.5"), "since": START, "ok": True}
    assert table.latest(list(expected)).to_pylist() == [expected] * 3

    table.append(with_column("quality", [None, 7], first=3))
    (tmp_path / "more.csv").write_text("device,ts,value\nd,2024-01-01T09:00:00Z,9\n")
    Command(tmp_path / "warehouse")("append", "a.t", tmp_path / "more.csv")
    table.refresh()
    for _ in range(2):
        assert by_value(table.scan(), "quality") == [-192] * 3 + [None, 7, -192]
        assert set(by_value(table.scan(), "unit")) == {"o'C"}
        assert lake.sql("SELECT 1 FROM a.t WHERE quality = -192").num_rows == 4
        assert rows_of(duckdb_select(folder, "*"), table.schema) == rows_of(table.scan())
        theirs = pyiceberg_open(folder).scan().to_arrow()
        assert rows_of(theirs, table.schema) == rows_of(table.scan())
        assert table.check()["ok"]
        table.maintain()


def test_bad_defaults(lake, create):
    table = create()
    with pytest.raises(varve.Error, match="version 3"):
        table.add_column("n", "int", default=1)
    table.upgrade()
    for column, message in {
        "n INT DEFAULT 1.5": "constant int",
        "s STRING DEFAULT now()": "must be a constant",
        "v VARIANT DEFAULT '1'": "cannot have a default",
        "s STRUCT(v VARIANT)": "nested",
    }.items():
        with pytest.raises(varve.Error, match=message):
            lake.sql(f"ALTER TABLE a.t ADD COLUMN {column}")
    assert len(lake.table("a.t").schema) == 4


def test_unknown_is_null_until_it_has_a_type(create, folder):
    table = create("later:unknown," + BASE)
    table.append(readings(0, 2))
    with pytest.raises(varve.Error, match="cannot be stored as unknown"):
        table.append(with_column("later", [1]))
    (file,) = folder.rglob("*.parquet")
    assert "later" not in pq.read_schema(file).names
    assert pyiceberg_open(folder).scan().to_arrow()["later"].null_count == 2
    table.maintain()
    assert table.check()["ok"]
    table.widen_column("later", "string")
    assert table.latest()["later"].null_count == 2
    table.append(with_column("later", ["x"], first=2))
    assert by_value(table.scan(), "later") == [None, None, "x"]
    assert table.check()["ok"]


@pytest.mark.parametrize(
    "name", ["geometry", "geometry(srid:4326)", "geography(srid:4326, karney)"]
)
def test_geospatial_types(lake, create, folder, name):
    table = create(f"{BASE},place:{name}")
    assert read_metadata(folder)["schemas"][0]["fields"][3]["type"] == name
    table.append(with_column("place", [POINT, None]))
    lake.sql("INSERT INTO a.t VALUES ('d', '2024-01-01', 5, 'POINT(1.5 2.5)'::GEOMETRY)")
    with pytest.raises(varve.Error, match="not WKB"):
        table.append(with_column("place", [b"POINT(1.5 2.5)"]))
    table.maintain()
    assert by_value(table.scan(), "place") == [POINT, None, POINT]
    assert table.check()["ok"]
    for file in folder.rglob("*.parquet"):
        assert name[:8] in str(pq.ParquetFile(file).schema.column(3).logical_type).lower()
    if name == "geometry":
        assert by_value(duckdb_select(folder, "value, ST_AsWKB(place) p"), "p") == [
            POINT,
            None,
            POINT,
        ]


def any_json(rng, depth=0):
    kind = rng.randrange(7 if depth < 3 else 5)
    size = rng.choice([0, 2, 5, 300 if depth == 0 else 1])
    if kind == 5:
        return [any_json(rng, depth + 1) for _ in range(size)]
    if kind == 6:
        return {f"{rng.choice('zé_a')}{n}": any_json(rng, depth + 1) for n in range(size)}
    whole = rng.randrange(-(2**63), 2**63) >> rng.randrange(64)
    text = 'é"\n' * rng.choice([0, 1, 15, 16, 100])
    return [None if depth else 0, rng.random() < 0.5, whole, rng.random(), text][kind]


def parsed(texts):
    return [text and json.loads(text) for text in texts]


def test_variants_round_trip(create, folder):
    rng = random.Random(6)
    values = [None, *(any_json(rng) for _ in range(80))]
    texts = [None, *map(json.dumps, values[1:])]
    table = create(BASE + ",payload:variant", chunk="year")
    table.append(with_column("payload", texts[:40]))
    table.append(with_column("payload", texts[40:], first=40))
    table.maintain()
    assert parsed(by_value(table.scan(), "payload")) == values
    assert parsed(by_value(table.latest(), "payload")) == values[-3:]
    assert table.check()["ok"]
    theirs = by_value(duckdb_select(folder, "value, payload::JSON::VARCHAR p"), "p")
    assert parsed(theirs) == values
    for bad in ("{", '{"a":1,"a":2}', "1" * 30, "[" * 70 + "]" * 70):
        with pytest.raises(varve.Error, match="payload"):
            table.append(with_column("payload", [bad]))


def store_variant_as(folder, parts):
    """Rewrites the table's one file with another writer's group, which has no annotation."""
    (path,) = folder.glob("data/**/*.parquet")
    rows = pq.ParquetFile(path).read(columns=["device", "ts", "value", "_ingest_ts"])
    group = pa.array([parts])
    rows = rows.append_column(
        pa.field("payload", group.type, True, {"PARQUET:field_id": "4"}), group
    )
    written = pa.BufferOutputStream()
    pq.write_table(rows, written, store_schema=False, write_statistics=False)
    data = written.getvalue().to_pybytes()

    # The manifest has the file's size. Pages are found by offset, so padding may follow them.
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    path.write_bytes(data[:footer] + bytes(path.stat().st_size - len(data)) + data[footer:])


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"value": b"\x0c\x22", "metadata": b"\x01\x00\x00"}, "34"),
        ({"metadata": b"\x01\x00", "value": b"\x0c\x22"}, "34"),
        ({"metadata": b"\x01\x00\x00", "typed_value": 34}, None),
        (
            {
                "metadata": b"\x01\x02\x00\x01\x02ab",
                "value": b"\x02\x01\x00\x00\x02\x0c\x01",  # {"a": 1}
                "typed_value": {"b": {"typed_value": 2}},
            },
            None,
        ),
    ],
)
def test_variants_of_other_writers_are_read_whole_or_not_at_all(create, folder, parts, expected):
    padding = json.dumps(random.Random(1).randbytes(4000).hex())
    create(BASE + ",payload:variant").append(with_column("payload", [padding]))
    store_variant_as(folder, parts)
    table = varve.Lake(folder.parent.parent).table("a.t")
    if expected:
        assert table.scan()["payload"].to_pylist() == [expected]
    else:
        with pytest.raises(varve.UnsupportedError, match=r"payload.*shredded"):
            table.scan()


def test_the_event_template(tmp_path, lake):
    table = lake.create_table("a.t", template="event", iceberg_version=3)
    (tmp_path / "a.jsonl").write_text(
        '{"ts":"2024-01-01T00:00:01Z","payload":{"rpm":900,"axis":{"x":1.5}}}\n'
        '{"ts":"2024-01-01T00:00:02Z","payload":"12"}\n'
        '{"ts":"2024-01-01T00:00:03Z"}\n'
    )
    Command(tmp_path / "warehouse")("append", "a.t", tmp_path / "a.jsonl")
    table.refresh()
    lake.sql("INSERT INTO a.t (ts, payload) VALUES ('2024-01-01 00:00:04', {'rpm': 1200})")
    lake.sql("UPDATE a.t SET severity = 1 WHERE payload.rpm::INT = 900")
    rows = lake.sql("SELECT payload, payload.axis.x::DOUBLE x, severity FROM a.t ORDER BY ts")
    assert parsed(rows[0].to_pylist()) == [
        {"rpm": 900, "axis": {"x": 1.5}},
        "12",
        None,
        {"rpm": 1200},
    ]
    assert rows["x"].to_pylist() == [1.5, None, None, None]
    assert rows["severity"].to_pylist() == [1, None, None, None]
    assert lake.sql("FROM a.t WHERE (payload->>'rpm')::INT > 1000").num_rows == 1
