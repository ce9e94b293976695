"""Timelake 0.7.0 and Varve share tables, judged by a dictionary of what was written."""

import json
import os
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import timelake
import varve
from support.engines import rows_of, wait_for_timelake

SCHEMA = pa.schema({"device": pa.string(), "ts": pa.timestamp("us", "UTC"), "value": pa.float64()})
CONTRACT = {"time_column": "ts", "series_key": ["device"], "chunk": "day"}
START = datetime(2024, 3, 1, tzinfo=UTC)
ENGINES = {"varve": varve.Lake, "timelake": timelake.Lake}


def create_with(engine, warehouse, **options):
    table = ENGINES[engine](str(warehouse)).create_table("test.t", SCHEMA, **CONTRACT, **options)
    if engine == "timelake":
        wait_for_timelake(Path(warehouse, "test", "t"))
    return table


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
    created = create_with(creator, warehouse)
    if creator == "varve":
        created.alter(dedup_assumed=False)
    if creator == writers[0] == "varve":
        created.alter(mask_replaced=False)  # Nothing shows yet that Timelake will open it.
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
    table = create_with(first, warehouse)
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
    table = varve.Lake(tmp_path).create_table("test.t", SCHEMA, **CONTRACT, mask_replaced=False)
    model = {}
    for value, device in enumerate(["c", "a", "e"]):
        points = [((None, START), float(value)), ((device, START), float(value))]
        table.append(as_table(points), maintain=False)
        model.update(points)
    assert_both_see(str(tmp_path), model)


def test_warm_handle_survives_timelakes_pruning(tmp_path):
    warehouse = str(tmp_path)
    properties = {"timelake.max-snapshots": "2", "timelake.min-snapshots": "1"}
    theirs = create_with("timelake", warehouse, properties=properties)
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
        {"iceberg_version": 3},
    ],
    ids=str,
)
def test_timelake_refuses_what_it_would_misread(tmp_path, feature):
    table = varve.Lake(tmp_path).create_table("test.t", SCHEMA, **CONTRACT | feature)
    table.append(as_table([(("a", START), 1.0)]))

    with pytest.raises(Exception, match=r'100\.0\.0|got "year"'):
        timelake.Lake(str(tmp_path)).sql("SELECT * FROM test.t")


def indexed_values(table):
    """What the current snapshot's Timelake index holds, read without either engine; or None."""
    metadata = json.loads(
        Path(table.info()["metadata_location"].removeprefix("file://")).read_text()
    )
    (snapshot,) = [
        each
        for each in metadata["snapshots"]
        if each["snapshot-id"] == metadata["current-snapshot-id"]
    ]
    location = snapshot["summary"].get("timelake.last-value-index")
    if location is None:
        return None
    assert f"/lvi-{snapshot['snapshot-id']}-" in location
    return pq.read_table(location.removeprefix("file://"))["value"].to_pylist()


@pytest.mark.parametrize("first_writer", ENGINES)
def test_timelakes_index_is_kept_through_appends_and_maintenance(tmp_path, first_writer):
    warehouse = str(tmp_path)
    create_with("timelake", warehouse)
    tables = {name: engine(warehouse).table("test.t") for name, engine in ENGINES.items()}
    ours = tables["varve"]
    rng = random.Random(first_writer)
    model = {}

    for turn in range(14):
        writer = rng.choice(["varve", "varve", "timelake"]) if turn else first_writer
        points = random_points(rng, turn, ["a", "b", "c", "quiet"] if turn < 2 else ["a", "b", "c"])
        tables[writer].append(as_table(points))
        model.update(points)
        if turn % 5 == 4:
            assert ours.maintain()["files_rewritten"] > 0
        if writer == "varve" or turn % 5 == 4:
            newest = {key[0]: model[key] for key in sorted(model)}
            assert indexed_values(ours) == list(newest.values())
        assert_both_see(warehouse, model)

    # Retention takes the first day, and with it all of one series.
    ours.alter(retention=f"{(datetime.now(UTC) - START).days - 1}d")
    assert ours.maintain()["files_dropped"] > 0
    model = {key: value for key, value in model.items() if key[1] >= START + timedelta(days=1)}
    assert len(indexed_values(ours)) == len({device for device, _ in model}) == 3
    assert_both_see(warehouse, model)


def test_a_table_of_our_own_has_no_timelake_index_until_its_upgrade(tmp_path):
    table = varve.Lake(tmp_path).create_table("test.t", SCHEMA, **CONTRACT)
    table.append(as_table([(("a", START), 1.0)]))
    assert indexed_values(table) is None

    timelake.Lake(str(tmp_path)).table("test.t").upgrade()
    table.append(as_table([(("b", START), 2.0)]))
    assert indexed_values(table) == [1.0, 2.0]
    assert_both_see(str(tmp_path), {("a", START): 1.0, ("b", START): 2.0})


def test_only_an_index_that_no_snapshot_names_is_an_orphan(tmp_path):
    create_with("timelake", tmp_path)
    table = varve.Lake(tmp_path).table("test.t")
    table.append(as_table([(("a", START), 1.0)]))
    folder = tmp_path / "test" / "t" / "metadata"
    kept = [*folder.glob("lvi-*"), folder / "varve-head", folder / "varve-last-values"]
    stray = folder / "lvi-7-0198f3a0-0000-7000-8000-000000000000.parquet"
    stray.write_bytes(kept[0].read_bytes())
    for path in [stray, *kept]:
        os.utime(path, (START.timestamp(), START.timestamp()))

    assert table.maintain()["orphans_deleted"] == 1
    assert not stray.exists()
    assert all(path.exists() for path in kept)


def test_a_handle_from_before_a_new_tag_keeps_its_series_apart(tmp_path):
    ours = varve.Lake(tmp_path).create_table("test.t", SCHEMA, compact_min_files=2, **CONTRACT)
    ours.append(as_table([(("a", START), 1.0)]))
    theirs = timelake.Lake(str(tmp_path)).table("test.t")
    for value in (2.0, 3.0):
        rows = [{"device": "a", "ts": START, "value": value, "rack": str(value)}]
        ours.adapt(rows, tags="rack")
        ours.append(rows, maintain=False)
    theirs.append(as_table([(("b", START), 4.0)]))
    theirs.maintain()
    assert varve.Lake(tmp_path).table("test.t").info()["files"] == 1
    for engine in ENGINES.values():
        found = engine(str(tmp_path)).sql("SELECT value FROM test.t ORDER BY value")
        assert found["value"].to_pylist() == [1, 2, 3, 4]
