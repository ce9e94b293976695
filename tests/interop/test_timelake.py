"""Timelake 0.7.0 and Varve share tables, judged by a dictionary of what was written."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
import timelake
import varve
from support.engines import rows_of

SCHEMA = pa.schema({"device": pa.string(), "ts": pa.timestamp("us", "UTC"), "value": pa.float64()})
CONTRACT = {"time_column": "ts", "series_key": ["device"], "chunk": "day"}
START = datetime(2024, 3, 1, tzinfo=UTC)
ENGINES = {"varve": varve.Lake, "timelake": timelake.Lake}


def as_table(points):
    rows = [{"device": device, "ts": ts, "value": value} for (device, ts), value in points]
    return pa.Table.from_pylist(rows, SCHEMA)


def random_points(rng, turn, devices):
    """Times move on with each turn but reach far back, so rows come late and are sent again."""
    return [
        (
            (
                rng.choice(devices),
                START + timedelta(hours=3 * rng.randrange(turn + 4)),
            ),
            rng.random(),
        )
        for _ in range(12)
    ]


def assert_both_see(warehouse, model):
    newest = {device: (device, ts) for device, ts in sorted(model, key=lambda key: key[1])}
    rows = rows_of(as_table(model.items()))
    latest = rows_of(as_table((key, model[key]) for key in newest.values()))
    ours = varve.Lake(warehouse).table("test.t")
    theirs = timelake.Lake(warehouse)

    assert rows_of(ours.scan(), SCHEMA) == rows
    assert rows_of(ours.latest(), SCHEMA) == latest
    assert rows_of(theirs.sql("SELECT * FROM test.t"), SCHEMA) == rows
    assert rows_of(theirs.latest("test.t"), SCHEMA) == latest
    assert theirs.sql("SELECT count(*) AS n FROM test.t WHERE device = 'b'")["n"][0].as_py() == sum(
        device == "b" for device, _ in model
    )


@pytest.mark.parametrize("creator", ENGINES)
@pytest.mark.parametrize(
    "writers", [["varve"], ["timelake"], ["varve", "timelake"], ["timelake", "varve"]], ids="+".join
)
def test_appending_in_turn(tmp_path, creator, writers):
    warehouse = str(tmp_path)
    ENGINES[creator](warehouse).create_table("test.t", SCHEMA, **CONTRACT)
    tables = [ENGINES[name](warehouse).table("test.t") for name in writers]
    rng = random.Random(creator + "".join(writers))
    model = {}

    for turn in range(12):
        writer = turn % len(writers)
        # Timelake can miss the copies of a null key between two files of its own.
        devices = ["a", "b", "c", None] if writers[writer] == "varve" else ["a", "b", "c"]
        points = random_points(rng, turn, devices)
        tables[writer].append(as_table(points))
        model.update(points)
        assert_both_see(warehouse, model)

    timelake.Lake(warehouse).table("test.t").maintain()
    assert_both_see(warehouse, model)


@pytest.mark.parametrize(("first", "second"), [("varve", "timelake"), ("timelake", "varve")])
def test_batch_ids_lists_and_drops_are_shared(tmp_path, first, second):
    warehouse = str(tmp_path)
    old, new = [(("a", START), 1.0)], [(("a", START), 2.0)]
    table = ENGINES[first](warehouse).create_table("test.t", SCHEMA, **CONTRACT)
    table.append(as_table(old), batch_id="7")
    other = ENGINES[second](warehouse)
    other.table("test.t").append(as_table(new), batch_id="7")

    assert other.tables() == ["test.t"]
    assert_both_see(warehouse, dict(old))

    other.drop_table("test.t")
    assert ENGINES[first](warehouse).tables() == []
    other.create_table("test.t", SCHEMA, **CONTRACT).append(as_table(new))
    assert_both_see(warehouse, dict(new))


def test_null_keys_meet_across_files_with_disjoint_bounds(tmp_path):
    table = varve.Lake(tmp_path).create_table("test.t", SCHEMA, **CONTRACT)
    model = {}
    for value, device in enumerate(["c", "a", "e"]):
        points = [((None, START), float(value)), ((device, START), float(value))]
        table.append(as_table(points), maintain=False)
        model.update(points)
    assert_both_see(str(tmp_path), model)


def test_warm_handle_survives_timelakes_pruning(tmp_path):
    warehouse = str(tmp_path)
    properties = {"timelake.max-snapshots": "2", "timelake.min-snapshots": "1"}
    theirs = timelake.Lake(warehouse).create_table(
        "test.t", SCHEMA, **CONTRACT, properties=properties
    )
    ours = varve.Lake(warehouse).table("test.t")
    points = [(("a", START + timedelta(minutes=n)), float(n)) for n in range(31)]

    for point in points[:-1]:
        theirs.append(as_table([point]))
    theirs.maintain()
    assert not (tmp_path / "test" / "t" / "metadata" / "v2.metadata.json").exists()

    ours.append(as_table(points[-1:]))
    assert_both_see(warehouse, dict(points))


@pytest.mark.parametrize(
    "feature",
    [
        {"dedup": "first"},
        {"dedup": "merge"},
        {"chunk": "year"},
        {"buckets": 4},
        {"dedup_key": ["device", "ts", "value"]},
    ],
    ids=str,
)
def test_timelake_refuses_what_it_would_misread(tmp_path, feature):
    table = varve.Lake(tmp_path).create_table("test.t", SCHEMA, **CONTRACT | feature)
    table.append(as_table([(("a", START), 1.0)]))

    with pytest.raises(Exception, match=r'100\.0\.0|got "year"'):
        timelake.Lake(str(tmp_path)).sql("SELECT * FROM test.t")
