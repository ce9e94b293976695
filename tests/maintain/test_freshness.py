"""What `info` tells an operator, and supplemental time columns."""

from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
from support.command import Command
from support.upkeep import SCHEMA, START, create, data_files, readings, reopen

WITH_GATEWAY = SCHEMA.append(pa.field("gateway", pa.timestamp("us", "UTC")))


def at(minutes):
    return START + timedelta(minutes=minutes)


def test_freshness(tmp_path):
    table = create(tmp_path, WITH_GATEWAY, now=at(200), other_times="gateway", dedup="last")
    table.append(
        [
            {"device": "a", "ts": at(199), "gateway": at(199.5)},
            {"device": "a", "ts": at(199), "gateway": at(199.25)},
            {"device": "b", "ts": at(190), "gateway": at(192)},
            {"device": "c", "ts": at(10), "gateway": None},
        ]
    )
    expected = {
        "age_seconds": 360,
        "counted_since": "2024-03-01T03:20:00Z",
        "appended_rows": 3,
        "late_rows": 1,
        "replaced_rows": 1,
        "series": 3,
        "quiet_series": 1,
        "quiet": [{"device": "c", "ts": "2024-03-01T00:10:00Z"}],
        "lags": [
            {
                "column": "_ingest_ts",
                "min_seconds": 60,
                "median_seconds": 600,
                "max_seconds": 11400,
            },
            {"column": "gateway", "min_seconds": 15, "median_seconds": 120, "max_seconds": 120},
        ],
    }
    command = Command(tmp_path, "--now", at(205).isoformat())
    assert command.json("info", "test.t")["freshness"] == expected
    assert "quiet_series" in command("info", "test.t")

    table.alter(late_after="5m")
    table.append(readings([190], device="b"))
    table.maintain()
    now = table.info()["freshness"]
    assert (now["late_rows"], now["replaced_rows"], now["quiet_series"]) == (2, 2, 2)


def test_empty_and_plain_tables(tmp_path):
    table = create(tmp_path)
    assert table.info()["freshness"]["series"] == 0
    assert "freshness" not in table.lake.create_table("test.plain", "v:int").info()


def test_info_works_without_the_rows(tmp_path):
    create(tmp_path).append(readings([0]), maintain=False)
    (file,) = data_files(tmp_path)
    file.unlink()
    assert file.name in reopen(tmp_path).info()["freshness"]["error"]


def test_reading_dated_2099_makes_no_series_quiet(tmp_path):
    table = create(tmp_path, now=at(5))
    table.append([{"device": "a", "ts": at(4)}, {"device": "b", "ts": START.replace(year=2099)}])
    assert table.info()["freshness"]["quiet_series"] == 0


def test_other_times_are_stored_and_pruned_like_time(tmp_path):
    rows = [{"device": "a", "ts": at(n), "gateway": at(n // 120 * 120 + 120)} for n in range(7200)]
    create(tmp_path / "undeclared", WITH_GATEWAY).append(rows)
    create(tmp_path, WITH_GATEWAY, other_times="gateway", data_page_rows=60).append(rows)

    def is_delta(warehouse):
        chunk = pq.read_metadata(data_files(warehouse)[0]).row_group(0).column(3)
        return "DELTA_BINARY_PACKED" in chunk.encodings

    assert is_delta(tmp_path)
    assert not is_delta(tmp_path / "undeclared")

    lake = reopen(tmp_path).lake
    assert lake.sql("SELECT ts FROM test.t WHERE gateway = ?", [at(3000)]).num_rows == 120
    assert (lake.sql_stats()["files_read"], lake.sql_stats()["rows_decoded"]) == (1, 120)
