"""Texts that commit along with the rows."""

from contextlib import contextmanager

import pyarrow as pa
import pytest
import varve
from pyiceberg.catalog.sql import SqlCatalog
from support import engines


def moving(before, after, name="feed"):
    return varve.CommitOptions(bookmark=name, bookmark_from=before, bookmark_to=after)


@pytest.fixture
def table(tmp_path):
    table = varve.Lake(tmp_path).create_table("test.t", "n:long")
    table.append({"n": [1]}, commit=moving(None, "one"))
    return table


def test_a_commit_needs_the_expected_value(table):
    for expected in (None, "zero"):
        with pytest.raises(varve.ConflictError, match="bookmark 'feed'"):
            table.append({"n": [2]}, commit=moving(expected, "two"))
        with pytest.raises(varve.ConflictError):
            table.overwrite({"n": [2]}, commit=moving(expected, expected))
    assert table.scan()["n"].to_pylist() == [1]
    assert (table.bookmark("feed"), table.bookmark("other")) == ("one", None)


def test_it_moves_even_without_rows(table):
    table.append(pa.table({"n": pa.array([], pa.int64())}), commit=moving("one", "two"))
    table.delete(series={"n": 9}, commit=moving("two", "three"))
    table.commit(moving(None, "x", name="other"))
    assert (table.bookmark("feed"), table.bookmark("other")) == ("three", "x")
    table.commit(moving("three", None))
    table.append({"n": [2]})
    assert (table.bookmark("feed"), table.bookmark("other")) == (None, "x")


def test_it_goes_back_and_forth_with_rollbacks(table):
    table.tag("first")
    second = table.append({"n": [2]}, commit=moving("one", "two")).snapshot_id
    table.rollback("first")
    assert table.bookmark("feed") == "one"
    table.rollback(second)
    assert table.bookmark("feed") == "two"


@pytest.mark.parametrize("undone", ["two", None])
def test_a_rollback_holds_after_its_snapshots_expire(table, tmp_path, undone):
    first = table.history()[0]["snapshot_id"]
    table.append({"n": [2]}, commit=moving("one", undone))
    table.rollback(first)
    table.append({"n": [3]})
    table.alter(min_snapshots=1)
    later = varve.Lake(tmp_path, now="2200-01-01").table("test.t")
    later.maintain()
    assert len(later.history()) == 1
    assert later.bookmark("feed") == "one"


@contextmanager
def in_pyiceberg(warehouse):
    newest = engines.newest_metadata_file(warehouse / "test" / "t")
    catalog = SqlCatalog("test", uri="sqlite://", warehouse=warehouse.as_uri())
    catalog.create_namespace("test")
    theirs = catalog.register_table("test.t", str(newest))
    yield theirs
    following = newest.with_name(f"v{int(newest.name[1:].split('.')[0]) + 1}.metadata.json")
    following.write_bytes(engines.local_path(theirs.metadata_location).read_bytes())


def test_it_outlasts_another_engines_commits_and_expiry(table, tmp_path):
    with in_pyiceberg(tmp_path) as theirs:
        ours = [snapshot.snapshot_id for snapshot in theirs.snapshots()]
        theirs.append(pa.table({"n": [2]}))
        theirs.maintenance.expire_snapshots().by_ids(ours).commit()
    assert table.bookmark("feed") == "one"
    assert len(table.history()) == 1


@pytest.mark.parametrize("name", ["feed", "new"])
def test_a_rollback_holds_after_another_engines_commit_and_expiry(table, tmp_path, name):
    first = table.history()[0]["snapshot_id"]
    before = table.bookmark(name)
    table.append({"n": [2]}, commit=moving(before, "two", name))
    table.rollback(first)
    with in_pyiceberg(tmp_path) as theirs:
        ours = [snapshot.snapshot_id for snapshot in theirs.snapshots()]
        theirs.append(pa.table({"n": [3]}))
        theirs.maintenance.expire_snapshots().by_ids(ours).commit()
    assert table.bookmark(name) == before
    assert sorted(table.scan()["n"].to_pylist()) == [1, 3]


def test_it_follows_another_engines_rollback(table, tmp_path):
    first = table.history()[0]["snapshot_id"]
    table.append({"n": [2]}, commit=moving("one", "two"))
    table.alter(min_snapshots=1)
    with in_pyiceberg(tmp_path) as theirs:
        theirs.manage_snapshots().rollback_to_snapshot(first).commit()
        theirs.append(pa.table({"n": [3]}))
    assert table.bookmark("feed") == "one"
    later = varve.Lake(tmp_path, now="2200-01-01").table("test.t")
    later.maintain(compact=False)
    assert len(later.history()) == 1
    assert later.bookmark("feed") == "one"


@pytest.mark.parametrize("name", ["", "a.b", "x" * 65])
def test_a_bad_name_is_refused(table, name):
    with pytest.raises(varve.InvalidError, match="name"):
        table.commit(moving(None, "x", name=name))
