"""What reads of a few series skip, and when they notice other writers."""

import json
import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve

START = datetime(2024, 5, 1, tzinfo=UTC)
SCHEMA = pa.schema(
    {"device": pa.string(), "unit": pa.int32(), "ts": pa.timestamp("us", "UTC"), "v": pa.int64()}
)
CONTRACT = {"time_column": "ts", "series_key": ["device", "unit"]}


def readings(series, minutes):
    rows = [
        {"device": device, "unit": unit, "ts": START + timedelta(minutes=n), "v": n}
        for device, unit in series
        for n in minutes
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


def values_and_stats(lake, where):
    rows = lake.sql(f"SELECT v FROM p.t WHERE {where} ORDER BY v")
    return rows["v"].to_pylist(), lake.sql_stats()


def test_files_without_the_series_are_skipped(tmp_path):
    lake = varve.Lake(tmp_path)
    table = lake.create_table("p.t", SCHEMA, **CONTRACT)
    rng = random.Random(4)
    fleet = [(f"d{n:04}", unit) for n in range(1500) for unit in (1, None)]
    commits = [rng.sample(fleet, 150) for _ in range(20)]
    for turn, series in enumerate(commits):
        table.append(readings(series, [turn]), maintain=False)

    extra_files = 0
    for device, unit in rng.sample(fleet, 60):
        where = f"device = '{device}' AND unit {'IS NULL' if unit is None else '= 1'}"
        values, stats = values_and_stats(lake, where)
        assert values == [turn for turn, series in enumerate(commits) if (device, unit) in series]
        extra_files += stats["files_read"] - len(values)
    # Bounds alone would leave nearly all of the 1,200.
    assert 0 <= extra_files < 60


def test_a_damaged_series_index_is_not_believed(tmp_path):
    table = varve.Lake(tmp_path).create_table("p.t", SCHEMA, **CONTRACT)
    table.append(readings([("a", 1), ("b", 1), ("c", 1)], [5]))
    (path,) = tmp_path.rglob("data/*/*.parquet")
    index = pq.read_metadata(path).metadata[b"varve.series"]
    unchecked = path.read_bytes().replace(b"(build xxh3-", b"(build none-")
    path.write_bytes(unchecked.replace(index, index[:8].ljust(len(index), b"A")))

    assert values_and_stats(varve.Lake(tmp_path), "device = 'b' AND unit = 1")[0] == [5]


def test_pages_without_the_series_are_skipped(tmp_path):
    properties = {"data_page_rows": 500}
    table = varve.Lake(tmp_path).create_table("p.t", SCHEMA, **CONTRACT, properties=properties)
    table.append(readings([(f"d{n:03}", n % 2) for n in range(300)], range(100)))

    values, stats = values_and_stats(varve.Lake(tmp_path), "device = 'd151' AND unit = 1")
    assert (values, stats["rows_decoded"]) == (list(range(100)), 100)
    # Each of the five columns has 60 pages, and a read takes a request.
    assert stats["requests"] < 30


def test_reads_prune_by_bucket(tmp_path):
    lake = varve.Lake(tmp_path)
    table = lake.create_table("p.t", SCHEMA, **CONTRACT, buckets=8)
    table.append(readings([(f"d{n:03}", 1) for n in range(400)], range(3)))
    files = list(tmp_path.rglob("data/**/*.parquet"))
    assert len(files) == 8

    # Only part of the key is named, so the series index has no say. The other files are not opened.
    for path in files:
        if "d200" not in pq.read_table(path, partitioning=None)["device"].to_pylist():
            path.unlink()
    values, stats = values_and_stats(varve.Lake(tmp_path), "device = 'd200'")
    assert (values, stats["files_read"]) == ([0, 1, 2], 1)


@pytest.mark.parametrize(("interval", "seen"), [("0s", 1), ("1h", 0)])
def test_version_check_interval(tmp_path, interval, seen):
    properties = {"version_check_interval": interval}
    writer = varve.Lake(tmp_path).create_table("p.t", SCHEMA, **CONTRACT, properties=properties)
    writer.append(readings([("a", 1)], [0]))
    reader = varve.Lake(tmp_path).table("p.t")
    assert reader.latest()["v"].to_pylist() == [0]

    writer.append(readings([("a", 1)], [1]))
    assert reader.latest()["v"].to_pylist() == [seen]
    reader.refresh()
    assert reader.latest()["v"].to_pylist() == [1]


def test_small_commits_on_a_disk_leave_the_derived_objects_alone(tmp_path):
    table = varve.Lake(tmp_path).create_table("p.t", SCHEMA, **CONTRACT)
    folder = tmp_path / "p" / "t" / "metadata"
    objects = [folder / "varve-head", folder / "varve-last-values"]
    table.append(readings([("a", 1)], [0]))
    before = [path.read_bytes() for path in objects]

    for minute in range(1, 12):
        table.append(readings([("a", 1)], [minute]))
    assert [path.read_bytes() for path in objects] == before
    assert varve.Lake(tmp_path).table("p.t").latest()["v"].to_pylist() == [11]

    table.alter(head_format="json")
    assert json.loads(objects[0].read_text())["parts"]
    table.alter(head_format="none")
    assert not objects[0].exists()


def test_series_are_found_by_any_key_column(tmp_path):
    rng = random.Random(9)
    names = [None, "", "a\0b", *(f"h{n}" for n in range(300))]
    rows = [
        {
            "site": rng.choice("abc"),
            "host": host,
            "unit": rng.choice([None, -1, 7, *range(50)]),
            "ts": START,
        }
        for host in names * 3
    ]
    rows = list(
        {(r["site"], r["host"], r["unit"]): r | {"v": n} for n, r in enumerate(rows)}.values()
    )
    lake = varve.Lake(tmp_path)
    data = pa.Table.from_pylist(rows)
    table = lake.create_table(
        "p.t", data.schema, time_column="ts", series_key=["site", "host", "unit"]
    )
    for part in (data[:400], data[400:]):
        table.append(part, maintain=False)

    for _ in range(40):
        wanted = {
            "host": rng.sample([*names[1:], "absent"], rng.choice([1, 3, 40]))
            + rng.sample(names[1:3], 1),
            "unit": rng.sample(range(-2, 50), rng.choice([1, 2, 12])),
        }
        wanted = dict(rng.sample(sorted(wanted.items()), rng.choice([1, 2])))
        where = " AND ".join(
            f"{key} IN ({', '.join('?' * len(some))})" for key, some in wanted.items()
        )
        found = lake.sql(
            f"SELECT v FROM p.t WHERE {where}", [v for some in wanted.values() for v in some]
        )
        expected = [r["v"] for r in rows if all(r[key] in some for key, some in wanted.items())]
        assert sorted(found["v"].to_pylist()) == sorted(expected)
