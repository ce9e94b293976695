"""Namespaces, stored views, comments, and renaming and replacing tables."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from time import sleep

import pyarrow as pa
import pytest
import varve
from pyiceberg.view.metadata import ViewMetadata
from support import engines
from support.command import Command
from support.rest_catalog import RestCatalog

DAY = datetime(2024, 5, 1, tzinfo=UTC)
SENSOR = "device:string,ts:timestamptz,value:double"
KEYED = {"time_column": "ts", "series_key": "device"}
ONE = {"n": pa.int64()}


def reading(device, hour, value):
    return {"device": device, "ts": DAY + timedelta(hours=hour), "value": value}


def values(table, column="value", **options):
    return sorted(pa.table(table.scan(**options))[column].to_pylist())


def folder(lake, name=""):
    return Path(engines.local_path(lake.location), *name.split("."))


def files(path):
    return sorted(str(file.relative_to(path)) for file in path.rglob("*") if file.is_file())


def another(lake):
    return varve.Lake(lake.location, settings={"version-check-interval": "0s"})


def read_by_others(lake, name, column):
    by_pyiceberg = engines.pyiceberg_open(folder(lake, name)).scan().to_arrow()[column]
    by_duckdb = engines.duckdb_scan(folder(lake, name))[column]
    assert sorted(by_pyiceberg.to_pylist()) == sorted(by_duckdb.to_pylist())
    return sorted(by_duckdb.to_pylist())


@pytest.fixture(params=["folder", "rest"])
def any_lake(request, lake, tmp_path):
    if request.param == "folder":
        yield lake
    else:
        with RestCatalog(tmp_path) as server:
            yield varve.Lake(catalog=server.url)


def test_a_namespace_stays_while_empty_and_goes_only_then(any_lake):
    lake = any_lake
    assert lake.namespaces() == ["default"]
    lake.create_namespace("empty")
    lake.create_table("plant.t", "n:long")
    lake.create_view("report.v", "SELECT 1", ONE)
    assert lake.namespaces() == ["default", "empty", "plant", "report"]
    for name in lake.namespaces():
        with pytest.raises(varve.ExistsError, match=f"namespace {name} already"):
            lake.create_namespace(name)
    for name, cause in ("plant", "plant.t"), ("report", "report.v"), ("default", "cannot be"):
        with pytest.raises(varve.InvalidError, match=cause):
            lake.drop_namespace(name)
    with pytest.raises(varve.InvalidError, match="not a namespace"):
        lake.create_namespace("a/b")
    lake.drop_namespace("empty")
    assert "empty" not in lake.namespaces()
    with pytest.raises(varve.NotFoundError, match="namespace empty"):
        lake.drop_namespace("empty")


def test_drops_leave_foreign_files(lake):
    lake.create_namespace("plant")
    lake.create_view("plant.v", "SELECT 1", ONE)
    foreign = ["notes.txt", "v/metadata/values.json"]
    for name in foreign:
        (folder(lake, "plant") / name).write_text("{}")
    lake.drop_view("plant.v")
    lake.drop_namespace("plant")
    assert files(folder(lake, "plant")) == foreign
    assert lake.namespaces() == ["default"]


def test_a_view_is_created_replaced_renamed_and_dropped(any_lake):
    lake = any_lake
    lake.create_view("plant.v", "SELECT 1 AS n", ONE, comment="Één")
    assert lake.view("plant.v") == {
        "name": "plant.v",
        "sql": "SELECT 1 AS n",
        "dialect": "duckdb",
        "namespace": "plant",
        "comment": "Één",
        "columns": ["n"],
        "version": 1,
    }
    with pytest.raises(varve.ExistsError, match=r"view plant\.v"):
        lake.create_view("plant.v", "SELECT 2", ONE)
    for _ in range(2):
        odd = {"gap": pa.month_day_nano_interval(), "big": pa.uint64()}
        lake.create_view("plant.v", "SELECT 2", odd, namespace="other", replace=True)
    lake.rename_view("plant.v", "w")
    view = lake.view("w")
    assert (view["sql"], view["namespace"], view["version"]) == ("SELECT 2", "other", 2)
    assert (view["columns"], view["comment"]) == (["gap", "big"], None)
    assert (lake.views(), lake.tables()) == (["default.w"], [])
    lake.drop_view("w")
    assert lake.views() == []
    with pytest.raises(varve.NotFoundError, match=r"view default\.w"):
        lake.view("w")


def test_pyiceberg_reads_a_view_whose_history_is_bounded(lake):
    for n in range(1, 14):
        lake.create_view("plant.v", f"SELECT {n}", {f"c{n}": pa.list_(pa.int32())}, replace=True)
    text = (folder(lake, "plant.v") / "metadata/v13.metadata.json").read_text()
    view = ViewMetadata.model_validate_json(text)
    assert [version.version_id for version in view.versions] == list(range(4, 14))
    assert view.current_version_id == view.version_log[-1].version_id == 13
    assert view.versions[-1].representations[0].root.sql == "SELECT 13"
    schemas = {schema.schema_id: schema for schema in view.schemas}
    assert [schemas[v.schema_id].fields[0].name for v in view.versions[::9]] == ["c4", "c13"]


def test_a_view_of_another_engine_names_its_dialect(lake):
    lake.create_view("plant.v", "SELECT 1", ONE)
    file = folder(lake, "plant.v") / "metadata/v1.metadata.json"
    file.write_text(file.read_text().replace('"duckdb"', '"spark"'))
    lake.set_comment("plant.v", "kept", column="n")
    assert (lake.view("plant.v")["dialect"], lake.view("plant.v")["sql"]) == ("spark", "SELECT 1")


def edit_stored_view(lake, edit):
    file = folder(lake, "plant.v") / "metadata/v1.metadata.json"
    view = json.loads(file.read_text())
    edit(view)
    file.write_text(json.dumps(view))


def test_a_view_keeps_as_many_versions_as_it_says(lake):
    lake.create_view("plant.v", "SELECT 1", ONE)
    edit_stored_view(lake, lambda v: v.update(properties={"version.history.num-entries": "12"}))
    for n in range(2, 15):
        lake.create_view("plant.v", f"SELECT {n}", ONE, replace=True)
    text = (folder(lake, "plant.v") / "metadata/v14.metadata.json").read_text()
    assert len(ViewMetadata.model_validate_json(text).versions) == 12


def test_a_view_of_another_catalog_does_not_read_this_lake(lake, table):
    definition = "plant.v", "SELECT count(*) AS n FROM sensor", ONE
    lake.create_view(*definition)
    edit_stored_view(lake, lambda v: v["versions"][0].update({"default-catalog": "prod"}))
    with pytest.raises(varve.UnsupportedError, match="catalog prod"):
        another(lake).sql("FROM plant.v")
    lake.create_view(*definition, replace=True)
    assert another(lake).sql("FROM plant.v").to_pylist() == [{"n": 0}]


def test_a_comment_does_not_undo_the_replacement_of_a_view(tmp_path):
    with RestCatalog(tmp_path) as server:
        lake = varve.Lake(catalog=server.url)
        lake.create_view("plant.v", "SELECT 1", ONE)
        route = server._route_view
        stale = []
        server._route_view = lambda *request: stale.append(deepcopy(route(*request))) or stale[-1]
        for _ in "to tell it from a table", "to edit it":
            lake.view("plant.v")
        server._route_view = route
        lake.create_view("plant.v", "SELECT 2", ONE, replace=True)
        server._route_view = lambda *request: stale.pop() if stale else route(*request)
        lake.set_comment("plant.v", "kept", column="n")
        assert (stale, lake.view("plant.v")["sql"]) == ([], "SELECT 2")


def test_a_table_and_a_view_never_share_a_name(lake, table):
    lake.create_view("plant.v", "SELECT 1", ONE)
    for taken in (
        lambda: lake.create_table("plant.v", "n:long"),
        lambda: lake.replace_table("plant.v", "n:long"),
        lambda: lake.rename_table("plant.sensor", "plant.v"),
        lambda: lake.copy_table("plant.sensor", lake, new_name="plant.v"),
        lambda: lake.create_view("plant.sensor", "SELECT 1", ONE, replace=True),
        lambda: lake.rename_view("plant.v", "plant.sensor"),
    ):
        with pytest.raises(varve.ExistsError):
            taken()
    with pytest.raises(varve.NotFoundError, match="is a view"):
        lake.drop_table("plant.v")
    with pytest.raises(varve.NotFoundError):
        lake.drop_view("plant.sensor")
    assert (lake.tables(), lake.views()) == (["plant.sensor"], ["plant.v"])
    assert files(folder(lake, "plant.v")) == ["metadata/v1.metadata.json"]

    other = another(lake)
    with ThreadPoolExecutor(2) as pool:
        for name in (f"race.n{n}" for n in range(20)):
            made = pool.submit(lake.create_table, name, "n:long")
            stored = pool.submit(other.create_view, name, "SELECT 1", ONE, replace=True)
            won = [made.exception() is None, stored.exception() is None]
            assert sum(won) == 1
            assert won == [name in lake.tables(), name in lake.views()]


def test_comments_reach_other_engines_and_the_arrow_schema(lake, table):
    lake.create_view("plant.v", "SELECT 1", {"value": pa.int32()})
    for name in "plant.sensor", "plant.v":
        lake.set_comment(name, "All of it")
        lake.set_comment(name, "In °C", column="value")
        assert (lake.comment(name), lake.comment(name, column="value")) == ("All of it", "In °C")
        with pytest.raises(varve.NotFoundError, match="no column 'valve'"):
            lake.set_comment(name, "", column="valve")
    theirs = engines.pyiceberg_open(folder(lake, "plant.sensor"))
    assert theirs.properties["comment"] == "All of it"
    assert theirs.schema().find_field("value").doc == "In °C"
    assert table.schema.field("value").metadata[b"doc"].decode() == "In °C"
    lake.create_table("like", table.schema)
    assert lake.comment("like", column="value") == "In °C"
    for name in "plant.sensor", "plant.v":
        for column in None, "value":
            lake.set_comment(name, None, column=column)
            assert lake.comment(name, column=column) is None


def test_a_renamed_table_keeps_its_history_and_frees_its_name(any_lake):
    lake = any_lake
    old = lake.create_table("plant.sensor", SENSOR, **KEYED)
    first = old.append([reading("a", 0, 1), reading("b", 30, 2)], batch_id="one").snapshot_id
    mark = varve.CommitOptions(bookmark="at", bookmark_to="7")
    old.append([reading("a", 0, 3)], commit=mark)
    lake.rename_table("plant.sensor", "site.moved")
    assert lake.tables() == ["site.moved"]
    with pytest.raises(varve.NotFoundError):
        old.append([reading("a", 1, 9)])

    moved = lake.table("site.moved")
    assert (values(moved), values(moved, at=first)) == ([2, 3], [1, 2])
    assert moved.append([reading("c", 0, 9)], batch_id="one").duplicate
    assert moved.bookmark("at") == "7"


@pytest.mark.parametrize("version", [2, 3])
def test_a_renamed_table_shares_nothing_with_the_next_of_its_old_name(lake, version):
    table = lake.create_table("plant.sensor", SENSOR, iceberg_version=version, **KEYED)
    table.append([reading("a", 0, 1), reading("b", 1, 2)])
    inodes = {file.stat().st_ino for file in folder(lake).rglob("*.parquet")}
    table.append([reading("a", 0, 3)])
    lake.rename_table("plant.sensor", "plant.moved")
    assert not folder(lake, "plant.sensor").exists()
    assert inodes < {file.stat().st_ino for file in folder(lake).rglob("*.parquet")}

    lake.create_table("plant.sensor", SENSOR, **KEYED).append([reading("a", 0, 5)])
    lake.drop_table("plant.sensor")
    lake.table("plant.moved").check()
    assert read_by_others(lake, "plant.moved", "value") == [2, 3]
    lake.drop_table("plant.moved")
    assert files(folder(lake)) == ["timelake-tables.json"]


def test_a_writer_that_races_with_a_rename_loses_no_acknowledged_row(lake, table):
    theirs = another(lake).table("plant.sensor")
    acknowledged = []

    def write():
        with suppress(varve.NotFoundError):
            for n in range(25):
                theirs.append([reading("a", n, n)], maintain=False)
                acknowledged.append(n)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        for tries in count():
            with suppress(varve.ConflictError):
                lake.rename_table("plant.sensor", "plant.moved")
                break
            assert tries < 100
        writer.result()
    assert lake.tables() == ["plant.moved"]
    assert values(lake.table("plant.moved")) == acknowledged


def test_the_loser_of_two_renames_leaves_no_copy(lake):
    def rename(own, name, to):
        with suppress(varve.NotFoundError, varve.ConflictError):
            own.rename_table(name, to)

    for n in range(8):
        lake.create_table(f"p{n}.t", "n:long").append([{"n": n}])
        with ThreadPoolExecutor(2) as pool:
            lakes = another(lake), another(lake)
            list(pool.map(rename, lakes, [f"p{n}.t"] * 2, [f"p{n}.a", f"p{n}.b"]))
    assert [values(lake.table(name), "n") for name in lake.tables()] == [[n] for n in range(8)]


def test_rows_that_retention_will_drop_are_warned_of(lake, table):
    table.append([reading("a", 0, 1)])
    with pytest.warns(UserWarning, match="past the table's retention"):
        lake.sql("""CREATE OR REPLACE TABLE plant.sensor WITH (time_column = 'ts', retention = '1d')
            AS SELECT device, ts, value FROM plant.sensor""")
    with pytest.warns(UserWarning, match="past the table's retention"):
        table.append([reading("a", 1, 1)])


def test_what_hangs_on_a_table_keeps_it_from_being_renamed_or_replaced(lake, table):
    table.append([reading("a", 0, 1)])
    lake.create_rollup("plant.hourly", "plant.sensor", {"n": ("count", "value")}, every="1h")
    lake.create_table("plant.delta", "n:long").publish_delta()
    lake.create_table("plant.bound", "n:long")
    registry = json.dumps({"bindings": {"temps": {"table": "plant.bound"}}})
    lake.create_table("varve.bindings", "n:long").commit(
        varve.CommitOptions(bookmark="bindings", bookmark_to=registry)
    )
    before = files(folder(lake))
    for name, cause in {
        "plant.sensor": "the rollup plant.hourly needs it",
        "plant.hourly": "it is a rollup",
        "plant.delta": "published for Delta",
        "plant.bound": "the binding temps",
    }.items():
        with pytest.raises(varve.InvalidError, match=cause):
            lake.rename_table(name, "plant.other")
        with pytest.raises(varve.InvalidError, match=cause):
            lake.replace_table(name, "n:long")
    assert files(folder(lake)) == before


def test_each_snapshot_of_a_replaced_table_is_read_by_its_own_contract(any_lake):
    lake = any_lake
    twice = [reading("a", 0, 1), reading("a", 0, 2), reading("b", 0, 3)]
    table = lake.replace_table("t", SENSOR, twice, time_column="ts", dedup="none")
    plain = table.info()["snapshot_id"]
    with pytest.raises(varve.InvalidError, match="dedup"):
        lake.replace_table("t", SENSOR, table.scan(), **KEYED)
    with pytest.warns(UserWarning, match="one dedup key"):
        lake.replace_table("t", SENSOR, table.scan(), dedup="last", **KEYED)
    keyed = table.info()["snapshot_id"]
    assert values(table) == [2, 3]

    version = table.info()["version"]
    lake.replace_table("t", "value:string", [{"value": "x"}])
    assert table.info()["version"] == version + 1
    table.append([{"value": "y"}])
    assert (table.schema.names, values(table)) == (["value"], ["x", "y"])
    assert (values(table, at=plain), values(table, at=keyed)) == ([1, 2, 3], [2, 3])
    with pytest.raises(varve.InvalidError, match="before the table was replaced"):
        table.rollback(keyed)
    table.maintain()
    table.check()
    assert values(lake.replace_table("t", SENSOR, **KEYED)) == []


@pytest.mark.parametrize("version", [2, 3])
def test_other_engines_read_a_replaced_table(lake, version):
    settings = {"iceberg_version": version, "snapshot_retention": "30d", "retention": "36500d"}
    table = lake.create_table("t", SENSOR, comment="old", **settings, **KEYED)
    table.append([reading("a", 0, 1), reading("b", 1, 2)])
    table.append([reading("a", 0, 3)])
    rows = [{"at": DAY, "site": n, "value": str(n + 2)} for n in range(2)]
    schema = "at:timestamptz,site:long,value:string"
    lake.replace_table("t", schema, rows, time_column="at", series_key="site", chunk="month")
    table.append([{"at": DAY, "site": 1, "value": "9"}])
    assert read_by_others(lake, "default.t", "value") == ["2", "9"]
    assert sorted(pa.table(table.latest())["value"].to_pylist()) == ["2", "9"]
    contract = table.info()["contract"]
    assert (contract["retention"], contract["snapshot_retention"]) == (None, "30d")
    assert lake.comment("t") is None
    assert "replaced" in table.info()["features"]["reader"]
    table.check()
    lake.rename_table("t", "u")
    lake.drop_table("u")
    assert files(folder(lake)) == ["timelake-tables.json"]


def test_a_failed_replacement_leaves_the_old_table_or_none(lake, table):
    table.append([reading("a", 0, 1)])
    before = files(folder(lake))
    for name in "plant.sensor", "plant.new":
        with pytest.raises(varve.InvalidError):
            lake.replace_table(name, "n:int", [{"n": 2**40}])
    with pytest.raises(varve.InvalidError, match="upgrade"):
        lake.replace_table("plant.sensor", "n:int", iceberg_version=3)
    assert (files(folder(lake)), values(table)) == (before, [1])


def interrupted_by(action, rows):
    def batches():
        action()
        yield pa.RecordBatch.from_pylist(rows)

    return pa.RecordBatchReader.from_batches(pa.Table.from_pylist(rows).schema, batches())


def test_a_replacement_and_a_write_that_overlap_never_both_succeed(lake, table):
    other = another(lake)
    late = interrupted_by(lambda: other.table(table.name).append([reading("a", 0, 1)]), [{"n": 1}])
    with pytest.raises(varve.ConflictError, match="changed its rows"):
        lake.replace_table(table.name, "n:long", late)
    assert values(table) == [1]

    plan = table.plan_append()
    part = table.write_part(plan, 0, [reading("c", 0, 4)])
    retyped = SENSOR.replace("double", "long")
    stale = interrupted_by(
        lambda: other.replace_table(table.name, retyped, **KEYED), [reading("b", 0, 2)]
    )
    with pytest.raises(varve.ConflictError, match="replaced"):
        table.append(stale)
    with pytest.raises(varve.ConflictError, match="replaced"):
        table.commit_parts(plan, [part])
    assert values(other.table(table.name)) == []


def test_rows_computed_from_an_earlier_read_do_not_replace_later_ones(lake, table):
    table.append([reading("a", 0, 1)])
    rows = table.scan()
    another(lake).table(table.name).append([reading("b", 0, 2)])
    with pytest.raises(varve.ConflictError, match="replace_unseen"):
        lake.replace_table(table.name, SENSOR, rows, **KEYED)
    assert values(another(lake).table(table.name)) == [1, 2]
    assert values(lake.replace_table(table.name, SENSOR, rows, replace_unseen=True, **KEYED)) == [1]


@pytest.mark.parametrize("is_own", [True, False])
@pytest.mark.parametrize(
    ("change", "left"),
    [
        ("INSERT INTO t VALUES (3)", [1, 2, 3]),
        ("DELETE FROM t WHERE n = 1", [2]),
        ("UPDATE t SET n = 5 WHERE n = 1", [2, 5]),
    ],
)
def test_a_table_replaced_from_itself_keeps_what_others_did_meanwhile(lake, is_own, change, left):
    lake.sql("CREATE TABLE t AS SELECT 1 AS n; INSERT INTO t VALUES (2)")
    writer = lake if is_own else another(lake)

    def interfere():
        sleep(0.1)
        try:
            writer.sql(change)
        except varve.ConflictError:
            # On a busy machine the replacement commits first, and the change is the one to lose.
            writer.sql(change)
        lake.sql("FROM t").to_pylist()

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(interfere)
        lake.sql("CREATE OR REPLACE TABLE t AS FROM t WHERE sleep_ms(150+0*n) IS NULL ORDER BY n")
        other.result()
    assert values(another(lake).table("t"), "n") == left


@pytest.mark.parametrize("expires", [False, True])
def test_a_replacement_forgets_batches_or_refuses_those_whose_rows_it_may_keep(lake, expires):
    table = lake.create_table("t", "n:long")
    table.append([{"n": 1}], batch_id="b")
    table.commit(varve.CommitOptions(bookmark="feed", bookmark_to="1"))

    def replace(definition):
        lake.sql(f"CREATE OR REPLACE TABLE t {definition}")
        table.append([{"n": 0}])
        if expires:
            lake.sql("ALTER TABLE t SET (snapshot_retention = '0s', min_snapshots = 1)")
            table.maintain()
            assert len(table.history()) == 1

    replace("AS FROM t")
    with pytest.raises(varve.ExistsError, match="before the table was replaced"):
        table.append([{"n": 1}], batch_id="b")
    assert [table.append([{"n": 2}], batch_id="c").duplicate for _ in "12"] == [False, True]
    assert table.bookmark("feed") == "1"
    replace("(n BIGINT)")
    assert table.bookmark("feed") is None
    assert [table.append([{"n": 1}], batch_id="b").duplicate for _ in "12"] == [False, True]
    assert values(table, "n") == [0, 1]


def test_a_replacement_never_reuses_the_id_of_a_sort_order(lake):
    ids = []
    for _ in range(3):
        lake.replace_table("t", SENSOR, [reading("a", 0, 1)], **KEYED)
        ids.append(engines.pyiceberg_open(folder(lake, "default.t")).sort_order().order_id)
        lake.replace_table("t", "n:long")
    assert ids == [1, 2, 3]


def test_the_first_load_of_a_replacement_loses_no_row_to_an_assumed_rule(lake, table):
    table.append([reading("a", 0, 1)])
    lake.replace_table(table.name, SENSOR, **KEYED)
    with pytest.raises(varve.InvalidError, match="dedup"):
        table.append([reading("a", 0, 1), reading("a", 0, 2)])


def test_a_stale_handle_must_give_the_keys_of_a_replacement(lake, table):
    stale = another(lake).table(table.name)
    lake.replace_table(table.name, "tag:string," + SENSOR, time_column="ts", series_key="tag")
    with pytest.raises(varve.InvalidError, match="tag"):
        stale.append([reading("a", 0, 1)])


def test_compaction_does_not_stop_a_replacement(lake, table):
    for hour in range(6):
        table.append([reading("a", hour, hour)], maintain=False)
    theirs = another(lake).table(table.name)
    counts = []

    def compact():
        theirs.maintain()
        counts.append(theirs.info()["files"])

    lake.replace_table(table.name, "n:long", interrupted_by(compact, [{"n": 7}]))
    assert (counts, values(table, "n")) == ([1], [7])


def test_the_command_lists_describes_renames_and_drops(lake, table):
    run = Command(folder(lake))
    lake.create_view("plant.alarms", "SELECT 1 AS n", ONE, comment="Too hot")
    lake.set_comment("plant.sensor", "In °C", column="value")
    run("alter", "plant.sensor", "--set", "comment=Boiler room")
    assert run("ls").split() == ["plant.alarms", "plant.sensor"]
    assert all(text in run("info", "plant.sensor") for text in ("In °C", "Boiler room"))
    assert all(text in run("info", "plant.alarms") for text in ("Too hot", "SELECT 1"))
    run("maintain")
    run("rename", "plant.sensor", "plant.boiler")
    run("rename", "plant.alarms", "plant.hot")
    assert (lake.tables(), lake.views()) == (["plant.boiler"], ["plant.hot"])
    run("drop", "plant.hot")
    assert lake.views() == []


def test_a_rollback_past_a_rewrite_names_a_statement_that_works(tmp_path):
    lake = varve.Lake(tmp_path)
    lake.sql(
        "CREATE TABLE t (ts TIMESTAMPTZ, v INT) WITH (time_column = 'ts', chunk = 'day');"
        "INSERT INTO t VALUES ('2026-01-01', 1)"
    )
    table = lake.table("t")
    table.tag("before")
    lake.sql("ALTER TABLE t SET (chunk = 'month'); UPDATE t SET v = 2")
    with pytest.raises(varve.InvalidError, match="rewritten") as caught:
        table.rollback("before")
    lake.sql(str(caught.value).split(" run ")[1].split(";")[0])
    assert lake.sql("SELECT v FROM t")["v"].to_pylist() == [1]
