"""An append stamps its rows. The ingest times that an input brings only order its own copies."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
import varve
from support.command import Command

START = datetime(2024, 5, 1, tzinfo=UTC)
NOW = START + timedelta(days=9)
TIME = pa.timestamp("us", "UTC")
SCHEMA = pa.schema({"k": pa.string(), "ts": TIME, "v": pa.int64()})


def create(tmp_path, memory="64MiB", **contract):
    lake = varve.Lake(tmp_path, settings={"memory-limit": memory}, now=NOW)
    contract.setdefault("dedup", "last")
    return lake.create_table("p.x", SCHEMA, time_column="ts", series_key="k", **contract)


def values(table):
    table.refresh()
    return table.scan()["v"].to_pylist()


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("way", ["frame", "csv", "parquet", "sql", "parts", "overwrite"])
def test_an_export_that_is_appended_again_wins(tmp_path, way, masks):
    table = create(tmp_path, mask_replaced=masks)
    command = Command(tmp_path)
    file = tmp_path / f"export.{'csv' if way == 'csv' else 'parquet'}"
    table.append({"k": ["a"], "ts": [START], "v": [1]})
    frame = table.scan()
    table.lake.sql(f"COPY (SELECT * FROM p.x) TO '{file}'")
    table.append({"k": ["a"], "ts": [START], "v": [2]})

    if way == "frame":
        table.append(frame)
    elif way == "sql":
        table.lake.sql(f"INSERT INTO p.x BY NAME FROM '{file}'")
    elif way == "parts":
        plan = table.plan_append()
        table.commit_parts(plan, [table.write_part(plan, 0, frame)])
    elif way == "overwrite":
        table.overwrite(frame, series={"k": "other"})
    else:
        command("append", "p.x", file)
    assert values(table) == [1]
    assert table.scan()["_ingest_ts"][0].as_py() > frame["_ingest_ts"][0].as_py()


def test_a_kept_ingest_time_is_stored_and_orders_the_row(tmp_path):
    table = create(tmp_path)
    table.append({"k": ["a"], "ts": [START], "v": [1]})
    old = {"k": ["a", "b"], "ts": [START] * 2, "v": [2, 3], "_ingest_ts": [START] * 2}
    table.append(old, keep_ingest_time=True)
    assert values(table) == [1, 3]

    file = tmp_path / "old.csv"
    file.write_text("k,ts,v,_ingest_ts\nc,2024-05-01,4,2024-05-01\n")
    Command(tmp_path)("append", "p.x", file, "--keep-ingest-time")
    table.refresh()
    assert table.scan()["_ingest_ts"].to_pylist() == [NOW, START, START]


def test_a_later_append_beats_an_ingest_time_in_the_future(tmp_path):
    table = create(tmp_path)
    ahead = {"k": ["a"], "ts": [START], "v": [1], "_ingest_ts": [NOW + timedelta(days=999)]}
    table.append(ahead, keep_ingest_time=True)
    table.maintain()
    table.append({"k": ["a"], "ts": [START], "v": [2]})
    assert values(table) == table.latest()["v"].to_pylist() == [2]


@pytest.mark.parametrize("masks", [True, False])
def test_stamps_come_back_from_a_wrong_clock_if_masks_keep_the_order(tmp_path, masks):
    create(tmp_path, mask_replaced=masks)
    for days, value in ((365, 1), (0, 2)):
        table = varve.Lake(tmp_path, now=NOW + timedelta(days=days)).table("p.x")
        table.append({"k": ["a"], "ts": [START], "v": [value]})

    assert values(table) == table.latest()["v"].to_pylist() == [2]
    assert (table.scan()["_ingest_ts"].to_pylist() == [NOW]) == masks


@pytest.mark.filterwarnings("ignore:the input had different rows")
@pytest.mark.parametrize("rule", ["last", "first"])
@pytest.mark.parametrize("way", ["whole", "loads", "parts"])
def test_they_order_the_copies_of_one_input(tmp_path, way, rule):
    table = create(tmp_path, "1MiB" if way == "loads" else "64MiB", dedup=rule)
    versions = list(range(30_000))
    random.Random(2).shuffle(versions)
    rows = pa.table(
        {
            "k": ["a"] * len(versions),
            "ts": pa.array([version % 1000 for version in versions], TIME),
            "v": versions,
            "_ingest_ts": pa.array(versions, TIME),
        }
    )

    if way == "parts":
        plan = table.plan_append()
        parts = [table.write_part(plan, n, rows.slice(n * 10_000, 10_000)) for n in range(3)]
        result = table.commit_parts(plan, parts, maintain=False)
    else:
        result = table.append(rows, maintain=False)
        assert len(list(tmp_path.glob("p/x/data/*/*"))) == result.files
    assert values(table) == list(range(29_000, 30_000) if rule == "last" else range(1000))
    assert table.scan()["_ingest_ts"].unique().to_pylist() == [NOW]
    assert (result.rows, result.rows_replaced, result.rows_differing) == (1000, 29_000, 29_000)
