"""Snapshot expiry, and the deletion of what only expired snapshots reached."""

import shutil
from datetime import timedelta

import pytest
import timelake
import varve
from support.engines import (
    current_manifests,
    duckdb_scan,
    local_path,
    pyiceberg_open,
    read_avro,
    read_metadata,
    rewrite_avro,
    rows_of,
)
from support.upkeep import (
    KEEP_NOTHING,
    SCHEMA,
    START,
    all_files,
    append_each,
    commit_as_another_engine,
    create,
    data_files,
    folder_of,
    readings,
    reopen,
    snapshot_ids,
)

DAY = 24 * 60


def after(**duration):
    return START + timedelta(**duration)


def set_ref(warehouse, name, snapshot, **fields):
    ref = {"snapshot-id": snapshot, **fields}
    commit_as_another_engine(warehouse, lambda metadata: metadata["refs"].update({name: ref}))


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, 5),
        ({"snapshot_retention": "3h"}, 12),
        ({"snapshot_retention": "3h", "max_snapshots": 7}, 7),
        ({"min_snapshots": 9}, 9),
        ({"min_snapshots": 9, "max_snapshots": 2}, 9),
        ({"keep_snapshots_until": int(after(hours=3).timestamp() * 1000)}, 12),
        ({"keep_snapshots_until": int(after(hours=1).timestamp() * 1000)}, 5),
    ],
    ids=str,
)
def test_settings_choose_the_snapshots(tmp_path, settings, kept):
    append_each(create(tmp_path, now=START, **settings), range(12), maintain=False)
    before = snapshot_ids(tmp_path)

    report = reopen(tmp_path, after(hours=2)).maintain(compact=False)

    assert snapshot_ids(tmp_path) == before[-kept:]
    assert report["snapshots_expired"] == 12 - kept


def test_tags_and_branches_are_kept(tmp_path):
    table = create(tmp_path, now=START, **KEEP_NOTHING)
    ids = [result.snapshot_id for result in append_each(table, range(9), maintain=False)]
    set_ref(tmp_path, "audit", ids[1], type="tag")
    set_ref(tmp_path, "trial", ids[5], type="branch", **{"min-snapshots-to-keep": 2})

    reopen(tmp_path, after(hours=2)).maintain()

    assert snapshot_ids(tmp_path)[:-1] == [ids[1], ids[4], ids[5]]
    theirs = pyiceberg_open(folder_of(tmp_path))
    assert [theirs.scan(snapshot_id=ids[n]).to_arrow().num_rows for n in (1, 4, 5)] == [2, 5, 6]


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("min-snapshots-to-keep", 3, [1, 2, 4, 5, 6]),
        ("max-snapshot-age-ms", 3 * 3600_000, range(7)),
        ("max-ref-age-ms", 3600_000, [2, 6]),
    ],
)
def test_icebergs_retention_properties_hold(tmp_path, name, value, kept):
    table = create(tmp_path, now=START, **KEEP_NOTHING)
    table.alter({f"history.expire.{name}": value})
    ids = [result.snapshot_id for result in append_each(table, range(7), maintain=False)]
    set_ref(tmp_path, "lapsed", ids[0], type="tag", **{"max-ref-age-ms": 3600_000})
    set_ref(tmp_path, "plain", ids[1], type="tag")
    set_ref(tmp_path, "lasting", ids[2], type="tag", **{"max-ref-age-ms": 3 * 3600_000})

    reopen(tmp_path, after(hours=2)).maintain(compact=False)

    assert snapshot_ids(tmp_path) == [ids[number] for number in kept]
    assert ("lapsed" in pyiceberg_open(folder_of(tmp_path)).refs()) == (0 in kept)


@pytest.fixture
def tagged(tmp_path):
    """S1 adds F and is tagged, S2 removes F and S3 adds G. Gives F, and the lists of all three."""
    table = create(tmp_path, now=after(days=9), retention="2d", auto_maintain=False, **KEEP_NOTHING)
    set_ref(tmp_path, "first", table.append(readings([0])).snapshot_id, type="tag")
    (file,) = data_files(tmp_path)
    table.maintain(expire=False)
    table.append(readings([9 * DAY]))
    snapshots = read_metadata(folder_of(tmp_path))["snapshots"]
    return file, [local_path(snapshot["manifest-list"]) for snapshot in snapshots]


def test_file_of_a_tagged_snapshot_stays(tmp_path, tagged):
    file, lists = tagged
    reopen(tmp_path, after(days=9)).maintain()
    assert [path.exists() for path in (file, *lists)] == [True, True, False, True]

    commit_as_another_engine(tmp_path, lambda metadata: metadata["refs"].pop("first"))
    reopen(tmp_path, after(days=9)).maintain()
    assert not file.parent.exists()


@pytest.mark.parametrize("expired_before", [False, True])
def test_nothing_goes_while_a_kept_manifest_is_unreadable(tmp_path, tagged, expired_before):
    if expired_before:
        table = reopen(tmp_path, after(days=9))
        table.alter(delete_grace="1m")
        assert table.maintain()["snapshots_expired"] == 1
    manifest = local_path(read_avro(tagged[1][0])[1][0]["manifest_path"])
    manifest.write_bytes(manifest.read_bytes()[:-9])
    before = all_files(tmp_path)

    with pytest.raises(varve.CorruptError, match=manifest.name):
        reopen(tmp_path, after(days=10)).maintain()
    assert before <= all_files(tmp_path)


def test_damage_to_an_expired_snapshot_stops_nothing(tmp_path):
    append_each(create(tmp_path, **KEEP_NOTHING), range(3), maintain=False)
    local_path(read_metadata(folder_of(tmp_path))["snapshots"][0]["manifest-list"]).unlink()
    reopen(tmp_path).maintain()
    assert len(data_files(tmp_path)) == len(snapshot_ids(tmp_path)) == 1


def test_files_wait_out_the_grace_period_for_running_scans(tmp_path):
    table = create(tmp_path, now=START, **KEEP_NOTHING | {"delete_grace": "20m"})
    append_each(table, range(4), maintain=False)
    finishes, outlives = (reopen(tmp_path).stream() for _ in range(2))

    assert table.maintain()["snapshots_expired"] == 4
    assert reopen(tmp_path, after(minutes=19)).maintain()["objects_deleted"] == 0
    assert finishes.read_all().num_rows == 4

    assert reopen(tmp_path, after(minutes=20)).maintain()["objects_deleted"] == 12
    assert len(data_files(tmp_path)) == 1
    with pytest.raises(Exception, match="a data file is gone"):
        outlives.read_all()


def test_list_of_a_commit_that_never_landed_deletes_nothing(tmp_path):
    table = create(tmp_path, now=START, min_snapshots=1, max_snapshots=1)
    append_each(table, range(4), maintain=False)
    table.maintain()
    local_path(table.info()["metadata_location"]).unlink()
    (folder_of(tmp_path) / "metadata" / "version-hint.text").unlink()
    reopen(tmp_path, START).alter(min_snapshots=9)

    assert reopen(tmp_path, after(hours=1)).maintain()["objects_deleted"] == 0
    assert len(snapshot_ids(tmp_path)) == 5
    assert reopen(tmp_path).check()["ok"]
    assert not any((folder_of(tmp_path) / "metadata" / "expired").iterdir())


def test_gc_disabled_deletes_nothing(tmp_path):
    properties = {"gc.enabled": "false", "write.metadata.previous-versions-max": 1}
    table = create(tmp_path, properties=properties, **KEEP_NOTHING)
    append_each(table, range(5), maintain=False)
    before = all_files(tmp_path)

    assert table.maintain()["snapshots_expired"] == 5
    assert before <= all_files(tmp_path)


@pytest.mark.parametrize("by_link", [False, True])
def test_files_outside_the_folder_stay(tmp_path, by_link):
    append_each(create(tmp_path, **KEEP_NOTHING), range(2), maintain=False)
    partition = data_files(tmp_path)[0].parent
    outside = partition.rename(tmp_path / "elsewhere")
    files = list(outside.iterdir())

    def move(_, entries):
        file = entries[0]["data_file"]
        file["file_path"] = str(outside / file["file_path"].rpartition("/")[2])

    if by_link:
        partition.symlink_to(outside)
    else:
        for manifest in current_manifests(folder_of(tmp_path)):
            rewrite_avro(manifest, move)

    assert reopen(tmp_path).maintain()["files_rewritten"] == 2
    assert all(file.exists() for file in files)


def test_a_copy_deletes_nothing_of_the_original(tmp_path):
    table = create(tmp_path / "a", now=START, min_snapshots=1, max_snapshots=1)
    append_each(table, range(3), maintain=False)
    table.maintain()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    before = all_files(tmp_path)

    with pytest.raises(varve.InvalidError, match="copied or moved"):
        reopen(tmp_path / "b").maintain()
    assert all_files(tmp_path) == before


def test_versions_go_once_they_are_old_and_a_stale_writer_copes(tmp_path):
    def versions():
        files = (folder_of(tmp_path) / "metadata").glob("v*.metadata.json")
        return sorted(int(path.name[1:].partition(".")[0]) for path in files)

    table = create(tmp_path, now=START, properties={"write.metadata.previous-versions-max": 1})
    stale = reopen(tmp_path, START)
    append_each(table, range(5), maintain=False)

    table.maintain(compact=False)
    assert versions() == [1, 2, 3, 4, 5, 6]
    reopen(tmp_path, after(minutes=1)).maintain(compact=False)
    assert versions() == [5, 6]

    assert stale.append(readings([9]), maintain=False).version == 7
    assert reopen(tmp_path).scan().num_rows == 6


def test_batch_id_outlives_its_snapshot(tmp_path):
    table = create(tmp_path, **KEEP_NOTHING)
    for minute in range(3):
        table.append(readings([minute]), batch_id=f"batch {minute}")
        table.maintain()

    assert table.append(readings([0], value=2.0), batch_id="batch 0").duplicate
    assert not table.append(readings([5]), batch_id="batch 5").duplicate


def test_other_engines_read_what_appends_alone_have_maintained(tmp_path):
    table = create(tmp_path, max_snapshots=5, delete_grace="0s")
    results = append_each(table, range(0, 200 * 20, 20))
    expected = rows_of(readings(range(0, 200 * 20, 20)))
    folder = folder_of(tmp_path)

    assert not any(result.maintenance_error for result in results)
    assert len(snapshot_ids(tmp_path)) < 5 + 40
    assert len(data_files(tmp_path)) < 50
    assert not (folder / "metadata" / "v50.metadata.json").exists()
    for _ in range(2):
        assert rows_of(pyiceberg_open(folder).scan().to_arrow(), SCHEMA) == expected
        assert rows_of(duckdb_scan(folder), SCHEMA) == expected
        assert rows_of(timelake.Lake(str(tmp_path)).sql("SELECT * FROM test.t"), SCHEMA) == expected
        assert table.check()["ok"]
        table.maintain()
