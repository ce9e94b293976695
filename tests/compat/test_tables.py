"""Every stored set of tables opens whole, and can be written to and maintained."""

import functools
import io
import json
import lzma
import shutil
import tarfile
from pathlib import Path

import pyarrow as pa
import pytest
import varve
from compat import stored_binding
from compat.table_cases import CASES
from compat.table_model import at
from compat.table_sets import FOLDER, NAMESPACE, WAREHOUSE, WRITTEN_AT
from support.engines import rows_of

LATER = at(300)


@functools.cache
def opened(archive):
    return tarfile.open(fileobj=io.BytesIO(lzma.decompress(archive.read_bytes())))


def cases_in(archive):
    names = opened(archive).getnames()
    return sorted(Path(name).parent.name for name in names if "facts.json" in name)


# The tables of a release that left these unset follow the later default.
NEW_DEFAULTS = {"0.1.0.tar.xz": {"mask_replaced": True}}


class Stored:
    """One table of a set that has been unpacked into the current folder."""

    def __init__(self, archive, case):
        self.new_defaults = NEW_DEFAULTS.get(archive.name, {})
        self.name = f"{NAMESPACE}.{case}"
        self.folder = Path("expected", case)
        self.facts = json.loads((self.folder / "facts.json").read_text())

    def open(self, now=WRITTEN_AT):
        return varve.Lake(WAREHOUSE, now=now).table(self.name)

    def has(self, name):
        return (self.folder / f"{name}.arrow").exists()

    def rows(self, name):
        with pa.ipc.open_file(self.folder / f"{name}.arrow") as file:
            return file.read_all()

    def assert_holds(self, found, name):
        expected = self.rows(name)
        found = found.select(expected.column_names)
        assert rows_of(found, expected.schema) == rows_of(expected)


@pytest.fixture(
    params=[(each, case) for each in sorted(FOLDER.glob("*.tar.xz")) for case in cases_in(each)],
    ids=lambda param: f"{param[0].name.removesuffix('.tar.xz')}-{param[1]}",
)
def stored(request, tmp_path, monkeypatch):
    archive, case = request.param
    tar = opened(archive)
    by_case = ("expected/", f"warehouse/{NAMESPACE}/")
    members = [each for each in tar if case in each.name or not each.name.startswith(by_case)]
    tar.extractall(tmp_path, members)
    monkeypatch.chdir(tmp_path)
    return Stored(archive, case)


def assert_includes(found, recorded):
    """Reports may gain members."""
    assert {key: found[key] for key in recorded} == recorded


def assert_has_no_copies(table):
    """Then engines that know nothing of dedup read the same rows."""
    stored_copies = varve.Lake(WAREHOUSE, settings={"read-dedup": False}).table(table.name).scan()
    assert len(stored_copies) == len(table.scan()) or not table.info()["contract"]["mask_replaced"]


def assert_sound(table):
    report = table.check()
    assert report["ok"], report["problems"]


def test_this_version_has_a_set_with_every_case():
    assert cases_in(FOLDER / f"{varve.__version__}.tar.xz") == sorted(CASES)


def assert_holds_its_rows(stored, table):
    stored.assert_holds(table.scan(), "rows")
    if stored.has("latest"):
        stored.assert_holds(table.latest(), "latest")
    for path in stored.folder.glob("tag-*.arrow"):
        stored.assert_holds(table.scan(at=path.stem.removeprefix("tag-")), path.stem)

    counted = {"SELECT count(*) FROM {table}": [[stored.rows("rows").num_rows]]}
    for query, rows in (counted | stored.facts["queries"]).items():
        answer = table.lake.sql(query.format(table=stored.name))
        assert [list(row) for row in zip(*answer.to_pydict().values(), strict=True)] == rows


def test_it_opens_whole(stored):
    table = stored.open()
    assert_holds_its_rows(stored, table)
    assert_includes(table.info()["contract"], stored.facts["contract"] | stored.new_defaults)
    assert table.info()["features"] == stored.facts["features"]
    for found, recorded in zip(table.history(), stored.facts["history"], strict=True):
        assert_includes(found, recorded)
    assert_sound(table)


@pytest.mark.slow
def test_it_is_whole_after_a_backup_and_a_restore(stored):
    positions = {each["name"]: each["position"] for each in stored.open().consumers()}
    copy = varve.Lake("copy", now=WRITTEN_AT)
    varve.Lake(WAREHOUSE, now=WRITTEN_AT).backup(copy)
    shutil.rmtree("warehouse")
    copy.backup(varve.Lake(WAREHOUSE, now=WRITTEN_AT))
    shutil.rmtree("copy")
    assert_holds_its_rows(stored, stored.open())
    assert_sound(stored.open())
    assert_goes_on(stored, positions)


def test_it_takes_more_rows_and_maintenance(stored):
    assert_goes_on(stored, {})


def assert_goes_on(stored, positions):
    """The consumers of a restored table must say where their copies are."""
    table = stored.open(LATER)
    for path in stored.folder.glob("unread-*.arrow"):
        consumer = path.stem.removeprefix("unread-")
        changes = table.changes(consumer, after=positions.get(consumer))
        stored.assert_holds(changes.rows, path.stem)
        changes.acknowledge()
    for batch_id in stored.facts["batch_ids"]:
        table.append(stored.rows("more"), batch_id=batch_id)
        stored.assert_holds(table.scan(), "rows")

    if stored.facts["topic"]:
        stored_binding.read_on(stored.facts["topic"], stored.rows("more").to_pylist(), LATER)
    else:
        table.append(stored.rows("more"))
    stored.assert_holds(stored.open(LATER).scan(), "after")
    assert_has_no_copies(stored.open(LATER))

    stored.open(LATER).maintain()
    stored.assert_holds(stored.open(LATER).scan(), "after")
    assert_sound(stored.open(LATER))


@pytest.mark.parametrize("stored", [(FOLDER / "0.1.0.tar.xz", "rollup")], indirect=True)
def test_an_old_rollup_gains_the_steps_between_its_buckets(stored):
    lake = stored.open(LATER).lake
    lake.refresh_rollup(f"{stored.name}_daily")
    figures = lake.sql(f"SELECT id, bucket, time_weighted_mean, flat FROM {stored.name}_daily")
    lake.sql("SET varve.aggregate_routing = false")
    wanted = lake.sql(
        "SELECT id, date_trunc('day', ts), time_weighted_mean(ts, n), flatline_count(ts, n, '1h') "
        f"FROM {stored.name} GROUP BY ALL"
    )
    assert rows_of(figures) == rows_of(wanted.rename_columns(figures.column_names))
