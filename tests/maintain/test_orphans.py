"""Files that no commit took."""

import os
import time
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
import varve
from support.engines import current_manifests, rewrite_avro
from support.upkeep import (
    SCHEMA,
    START,
    all_files,
    append_each,
    create,
    data_files,
    folder_of,
    readings,
    reopen,
)

UUID = "0190aaaa-bbbb-7ccc-8ddd-eeeeeeeeeeee"
OURS = [
    f"data/ts_day=2020-01-01/{UUID}.parquet",
    f"metadata/{UUID}-m0.avro",
    f"metadata/snap-7-{UUID}.avro",
    "metadata/.varve-tmp-0123456789abcdef",
]
NOT_OURS = [
    f"data/00000-0-{UUID}.parquet",
    f"data/{UUID.replace('-7', '-4')}.parquet",
    f"backup/{UUID}.parquet",
    f"metadata/{UUID}.stats",
    "notes.txt",
]


def leave(warehouse, names):
    paths = {folder_of(warehouse) / name for name in names}
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("12345")
    return paths


def age_all(warehouse, hours):
    then = time.time() - hours * 3600
    for path in all_files(warehouse):
        os.utime(path, (then, then))


@pytest.fixture
def table(tmp_path):
    table = create(tmp_path / "real")
    table.append(readings(range(3)))
    return table


@pytest.mark.parametrize("way_in", ["real", "link"])
def test_only_old_files_of_ours_go(tmp_path, table, way_in):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    table = reopen(tmp_path / way_in)
    orphans = leave(tmp_path / "real", OURS)
    leave(tmp_path / "real", NOT_OURS)
    before = all_files(tmp_path / "real")

    age_all(tmp_path / "real", 71)
    assert table.maintain()["orphans_deleted"] == 0
    table.alter(orphan_age="70h")
    assert table.maintain(dry_run=True)["orphans_deleted"] == 4
    assert before <= all_files(tmp_path / "real")

    assert table.maintain()["orphan_bytes"] == 20
    assert before - all_files(tmp_path / "real") == orphans
    assert table.check()["ok"]


@pytest.mark.parametrize("age", ["0s", "59m"])
def test_unsafe_age_is_refused(table, age):
    with pytest.raises(varve.InvalidError, match="at least 1h"):
        table.alter(orphan_age=age)


def test_running_writer_keeps_its_files_whatever_the_clock_says(tmp_path):
    table = create(tmp_path, settings={"memory-limit": "1MiB"})
    seen = []

    def batches():
        for part in range(4):
            yield from readings(range(part * 30000, (part + 1) * 30000, 1)).to_batches()
        seen.extend(data_files(tmp_path))
        seen.append(reopen(tmp_path, "2099-01-01T00:00:00Z").maintain()["orphans_deleted"])

    table.append(pa.RecordBatchReader.from_batches(SCHEMA, batches()), maintain=False)
    assert len(seen) > 1
    assert seen[-1] == 0
    assert table.scan().num_rows == 120000


@pytest.mark.parametrize("spelling", ["file:{}", "{}", "file://{}/./x/.."])
def test_live_files_are_known_in_any_spelling(tmp_path, table, spelling):
    (file,) = data_files(tmp_path / "real")
    (tmp_path / "link").symlink_to(file.parent)
    (file.parent / "x").mkdir()

    def respell(_, entries):
        entries[0]["data_file"]["file_path"] = f"{spelling.format(tmp_path / 'link')}/{file.name}"

    rewrite_avro(current_manifests(folder_of(tmp_path / "real"))[0], respell)
    age_all(tmp_path / "real", 100)
    assert reopen(tmp_path / "real").maintain()["orphans_deleted"] == 0
    assert file.exists()


def test_cleanup_stops_when_a_live_file_cannot_be_matched(tmp_path, table):
    (file,) = data_files(tmp_path / "real")
    renamed = file.rename(file.with_name(f"{UUID}.parquet"))
    age_all(tmp_path / "real", 100)

    with pytest.raises(varve.NotFoundError, match=f"{file.name} is live, but matches no file"):
        reopen(tmp_path / "real").maintain(compact=False)
    assert renamed.exists()


def test_expired_files_in_their_grace_period_are_no_orphans(tmp_path):
    table = create(tmp_path, min_snapshots=1, max_snapshots=1)
    append_each(table, range(3), maintain=False)
    age_all(tmp_path, 100)
    assert table.maintain()["snapshots_expired"] == 3
    assert len(data_files(tmp_path)) == 4


def test_appends_alone_remove_orphans(tmp_path):
    first_day = datetime.now(UTC) - timedelta(days=9)
    create(tmp_path, now=START).append(readings([0]))
    orphans = leave(tmp_path, OURS)
    age_all(tmp_path, 24 * 30)

    for day in range(7):
        reopen(tmp_path, first_day + timedelta(days=day)).append(readings([day]))
    assert not orphans & all_files(tmp_path)
