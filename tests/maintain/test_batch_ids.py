"""Batch ids that are older than every snapshot, and the files that hold them."""

import os
import shutil

import pytest
import varve
from support.command import Command
from support.upkeep import commit_as_another_engine, create, folder_of, readings, reopen

BATCHES = 1250
SAMPLE = [*range(0, BATCHES, 97), BATCHES - 1]


def send(table, number):
    return table.append(readings([number]), batch_id=f"gateway/{number}")


def id_files(warehouse):
    return sorted(folder_of(warehouse).glob("metadata/_batch-ids/*"))


def knows_all(warehouse):
    table = reopen(warehouse)
    return all(send(table, number).duplicate for number in SAMPLE)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("batches")
    table = create(warehouse, dedup=False, max_snapshots=5)
    for number in range(BATCHES):
        send(table, number)
    table.lake.finish_maintenance()
    return warehouse


@pytest.fixture
def copy(original, tmp_path):
    Command(original)("copy", "test.t", tmp_path / "copy")
    return tmp_path / "copy"


def test_late_retry_lands_once(original):
    assert knows_all(original)
    assert reopen(original).scan().num_rows == BATCHES
    assert reopen(original).check()["ok"]


def test_cleanup_takes_only_the_files_that_were_replaced(original):
    assert len(id_files(original)) == 2
    for file in id_files(original):
        os.utime(file, (1, 1))
    assert reopen(original).maintain()["orphans_deleted"] == 1
    assert knows_all(original)


def test_copy_knows_them_and_drop_takes_them(copy):
    assert knows_all(copy)
    assert not send(reopen(copy), BATCHES).duplicate
    varve.Lake(copy).drop_table("test.t")
    assert not folder_of(copy).exists()


def test_adopted_table_knows_them(copy, tmp_path):
    def make_plain(metadata):
        properties = metadata["properties"].items()
        metadata["properties"] = {name: text for name, text in properties if "batch" in name}

    commit_as_another_engine(copy, make_plain)
    Command(tmp_path / "new")("adopt", "test.t", "--from", folder_of(copy), "--time-column", "ts")
    assert knows_all(tmp_path / "new")


@pytest.mark.parametrize("harm", [os.remove, lambda file: shutil.copy(__file__, file)])
def test_lost_file_stops_appends_that_need_it(copy, harm):
    harm(*id_files(copy))
    table = reopen(copy)
    assert not table.check()["ok"]
    with pytest.raises(varve.Error, match="older batch ids cannot be read"):
        send(table, 0)
    assert table.append(readings([0])).rows == 1

    Command(copy)("alter", "test.t", "--unset", "varve.batch-id-files")
    assert not send(table, 0).duplicate
    assert send(table, BATCHES - 1).duplicate
