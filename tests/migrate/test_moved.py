"""Warehouses that were moved or restored with the system's tools, and so name their old place."""

import shutil

import pytest
import varve

ROWS = {"id": ["a", "b"], "ts": ["2024-05-02", "2024-05-03"], "n": [1, 2]}


def create(lake, name="p.t"):
    table = lake.create_table(
        name, "id:string,ts:timestamptz,n:int", time_column="ts", series_key="id"
    )
    table.append(ROWS)
    return table


def numbers(table):
    return sorted(table.scan()["n"].to_pylist())


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_moved_warehouse_is_read_and_copy_makes_it_writable(tmp_path):
    create(varve.Lake(tmp_path / "old"))
    (tmp_path / "old").rename(tmp_path / "new")
    before = files(tmp_path)

    lake = varve.Lake(tmp_path / "new")
    table = lake.table("p.t")
    assert numbers(table) == [1, 2]
    assert table.latest().num_rows == 2
    assert table.check()["ok"]
    with pytest.raises(varve.InvalidError, match="read-only; `varve copy`"):
        table.append(ROWS)
    assert files(tmp_path) == before

    lake.copy_table("p.t", varve.Lake(tmp_path / "live"))
    shutil.rmtree(tmp_path / "new")
    live = varve.Lake(tmp_path / "live").table("p.t")
    live.append(ROWS | {"n": [3, 4]})
    assert numbers(live) == [3, 4]


def test_a_link_at_the_old_place_makes_it_writable(tmp_path):
    create(varve.Lake(tmp_path / "old"))
    (tmp_path / "old").rename(tmp_path / "new")
    (tmp_path / "old").symlink_to(tmp_path / "new")

    table = varve.Lake(tmp_path / "new").table("p.t")
    table.append(ROWS | {"n": [3, 4]})
    table.maintain()
    assert numbers(table) == [3, 4]


def test_a_backup_does_not_lean_on_the_original(tmp_path):
    original = varve.Lake(tmp_path / "live")
    create(original)
    shutil.copytree(tmp_path / "live", tmp_path / "backup")
    original.drop_table("p.t")
    create(original).update({"n": 9})

    backup = varve.Lake(tmp_path / "backup")
    assert numbers(backup.table("p.t")) == [1, 2]
    with pytest.raises(varve.InvalidError, match="opened a copy"):
        backup.adopt("p.u", tmp_path / "live" / "p" / "t")


@pytest.mark.parametrize("spelling", ["real", "link"])
def test_a_copy_beside_its_original_leaves_that_alone(tmp_path, spelling):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    create(varve.Lake(tmp_path / spelling))
    shutil.copytree(tmp_path / "real" / "p" / "t", tmp_path / "real" / "p" / "twin")

    lake = varve.Lake(tmp_path / "real")
    assert numbers(lake.table("p.twin")) == [1, 2]
    lake.table("p.t").append(ROWS | {"n": [3, 4]})
    assert numbers(lake.table("p.t")) == [3, 4]


def test_a_copy_that_lacks_its_newest_version_is_an_error(tmp_path):
    table = create(varve.Lake(tmp_path / "live"))
    table.append(ROWS | {"n": [3, 4]})
    newest = f"v{table.info()['version']}.metadata.json"
    shutil.copytree(tmp_path / "live", tmp_path / "backup")
    for place in "backup", "live":
        (tmp_path / place / "p/t/metadata" / newest).unlink()

    other = varve.Lake(tmp_path / "other")
    for attempt in [
        lambda: varve.Lake(tmp_path / "backup").table("p.t").check(),
        lambda: varve.Lake(tmp_path / "backup").copy_table("p.t", other),
        lambda: other.adopt("p.t", tmp_path / "backup/p/t", copy=True),
        table.refresh,
    ]:
        with pytest.raises(varve.CorruptError, match=newest):
            attempt()

    (tmp_path / "backup/p/t/metadata/version-hint.text").unlink()
    assert numbers(varve.Lake(tmp_path / "backup").table("p.t")) == [1, 2]
