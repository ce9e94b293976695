"""An append whose parts are written separately, and committed together."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

import pytest
import varve
from support import resent
from support.engines import duckdb_scan


@pytest.fixture
def table(tmp_path):
    return resent.create(varve.Lake(tmp_path), "test.t", "last")


def row(hour, value=0):
    return [{resent.KEY: "a", "ts": resent.START + timedelta(hours=hour), "select": value}]


@pytest.mark.parametrize(("rule", "ingest_time"), resent.CASES)
def test_copies_are_ordered_by_part_before_and_after_compaction(tmp_path, rule, ingest_time):
    table, expected = resent.create_filled(varve.Lake(tmp_path), "test.t", rule, ingest_time)

    assert resent.comparable(table.scan()) == resent.comparable(expected)
    assert table.maintain()["files_rewritten"] > 0
    assert resent.comparable(table.scan()) == resent.comparable(expected)
    assert table.check()["ok"]


@pytest.mark.parametrize("version", [2, 3])
def test_processes_write_and_one_commit_shows_it_all(tmp_path, version):
    table = varve.Lake(tmp_path).create_table(
        "test.t", resent.SCHEMA, time_column="ts", iceberg_version=version
    )
    plan = table.plan_append()
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        written = list(pool.map(table.write_part, [plan] * 3, range(3), map(row, range(3))))
    written.append(table.write_part(plan, 3, resent.SCHEMA.empty_table()))
    assert len(table.scan()) == 0

    result = table.commit_parts(plan, written)
    assert (result.rows, result.files, len(table.history())) == (3, 3, 1)
    stored = duckdb_scan(tmp_path / "test" / "t")
    assert len(stored) == 3
    assert len(stored["_ingest_ts"].unique()) == 1
    assert table.check()["ok"]


def test_a_later_append_wins_though_the_clock_stands_still(tmp_path):
    table = resent.create(
        varve.Lake(tmp_path, now=resent.START), "test.t", "last", mask_replaced=False
    )
    plan = table.plan_append()
    table.commit_parts(plan, [table.write_part(plan, 0, row(0, 1))])
    table.append(row(0, 2))

    assert len(duckdb_scan(tmp_path / "test" / "t")["_ingest_ts"].unique()) == 2
    assert table.scan()["select"].to_pylist() == [2]


@pytest.mark.parametrize("batch_id", [None, "monday"])
def test_committing_again_changes_nothing(table, batch_id):
    plan = table.plan_append(batch_id=batch_id)
    written = [table.write_part(plan, 0, row(0))]

    assert not plan.duplicate
    assert not table.commit_parts(plan, written).duplicate
    assert table.commit_parts(plan, written).duplicate
    assert table.plan_append(batch_id=batch_id).duplicate == bool(batch_id)
    assert (len(table.scan()), len(table.history())) == (1, 1)


def test_wrong_descriptions_are_refused_and_the_right_ones_still_commit(table):
    plan, other = table.plan_append(), table.plan_append()
    good = table.write_part(plan, 0, row(0))
    wrong = {
        "part 0 is given twice": table.write_part(plan, 0, row(0)),
        "another plan": table.write_part(other, 1, row(1)),
        "checksum": good.replace('"part":0', '"part":1'),
        "cut short": "",
        "not a varve-part": plan.text,
    }

    for message, description in wrong.items():
        with pytest.raises(varve.InvalidError, match=f"description 2 of 2.*{message}"):
            table.commit_parts(plan, [good, description])
    with pytest.raises(varve.InvalidError, match="another table"):
        resent.create(table.lake, "test.u", "last").write_part(plan, 0, row(0))
    with pytest.raises(ValueError, match="part"):
        table.write_part(plan, -1, row(0))
    assert table.commit_parts(plan, [good]).rows == 1


def test_files_that_were_taken_for_orphans_are_not_committed(table, tmp_path):
    plan = table.plan_append()
    written = [table.write_part(plan, 0, row(0))]
    long_ago = time.time() - timedelta(days=30).total_seconds()
    for path in tmp_path.rglob("*.parquet"):
        os.utime(path, (long_ago, long_ago))
    assert table.maintain()["orphans_deleted"] == 1

    with pytest.raises(varve.ConflictError, match="orphan"):
        table.commit_parts(plan, written)
    assert table.history() == []
