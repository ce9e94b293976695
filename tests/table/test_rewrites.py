"""Changing types, the series key and the chunk of a table that has rows."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
import varve
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from support.command import Command
from support.engines import local_path, newest_metadata_file, pyiceberg_open, read_metadata
from support.rest_catalog import RestCatalog
from support.upkeep import commit_as_another_engine

SCHEMA = "device:string,site:string,ts:timestamptz,value:long"
START = datetime(2026, 1, 1, tzinfo=UTC)
NANOS = pa.timestamp("ns", "UTC")


def row(device, hour, value, site=None, **more):
    ts = START + timedelta(hours=hour)
    return {"device": device, "site": site, "ts": ts, "value": value, **more}


def values(table, **options):
    return sorted(table.scan(**options)["value"].to_pylist())


def setting(table, name):
    return next(item["value"] for item in table.settings() if item["name"] == name)


def data_files(folder):
    return set((folder / "data").rglob("*.parquet"))


def rows_then(rows, action):
    """A stream that does something between its rows and its end."""
    table = pa.Table.from_pylist(rows)

    def batches():
        yield from table.to_batches()
        action()

    return pa.RecordBatchReader.from_batches(table.schema, batches())


def test_sql_and_the_command(lake, create, folder):
    table = create(SCHEMA)
    table.append([row("a", 0, 1, "x"), row("b", 30, 2, "y")])
    lake.sql("ALTER TABLE a.t ALTER value TYPE DOUBLE")
    lake.sql("ALTER TABLE a.t SET (series_key = 'site,device', chunk = 'month')")
    version = table.info()["version"]
    changes = ["--widen-column=ts:timestamptz_ns", "--set=chunk=hour", "--set=retention=9000d"]
    Command(folder.parent.parent)("alter", "a.t", *changes, "--add-column=n:int", "--yes")
    table.refresh()
    assert table.info()["version"] == version + 1
    assert (table.schema.field("value").type, table.schema.field("ts").type) == (
        pa.float64(),
        NANOS,
    )
    assert (setting(table, "series-key"), setting(table, "chunk-interval")) == (
        "site,device",
        "hour",
    )
    assert values(table) == [1.0, 2.0]
    table.check()


@pytest.mark.parametrize("version", [2, 3])
def test_all_else_stays(lake, create, version):
    table = create(SCHEMA, retention="9000d", iceberg_version=version, buckets=2, dedup_key="site")
    mark = varve.CommitOptions(bookmark="at", bookmark_to="7")
    table.append([row("a", 0, 1), row("b", 30, 2)], batch_id="one", commit=mark)
    table.append([row("a", 0, 3)])
    table.tag("before")
    lake.set_comment("a.t", "hot", column="value")
    lake.set_comment("a.t", "pumps")
    names = ["device", "_ingest_ts", "value", *(["_row_id"] if version == 3 else [])]
    before = table.scan(columns=names).sort_by("device").to_pylist()

    table.widen_column("value", "double")
    table.alter(series_key="site,device")
    assert table.scan(columns=names).sort_by("device").to_pylist() == before
    assert table.append([row("c", 0, 9)], batch_id="one").duplicate
    assert table.bookmark("at") == "7"
    assert (lake.comment("a.t"), lake.comment("a.t", column="value")) == ("pumps", "hot")
    assert (setting(table, "retention"), setting(table, "dedup-key")) == ("9000d", "site,device,ts")
    assert table.scan(at="before").schema.field("value").type == pa.int64()
    assert values(table, at="before") == [2, 3]


def test_defaults_and_nested_fields_are_converted(create):
    table = create(SCHEMA + ",at:struct<x:int,path:list<long>>", iceberg_version=3)
    table.append([row("a", 0, 1, at={"x": 1, "path": [2, None]})])
    table.add_column("n", "int", default=7)
    for column in ["at.path.element", "at.x", "n"]:
        table.widen_column(column, "double")
    table.append([row("b", 0, 2, at={"x": 0.5, "path": [1.5]})])
    assert table.scan(columns=["at", "n"]).to_pylist() == [
        {"at": {"x": 1.0, "path": [2.0, None]}, "n": 7.0},
        {"at": {"x": 0.5, "path": [1.5]}, "n": 7.0},
    ]


def test_a_primary_key_stays(lake):
    lake.sql("CREATE TABLE a.list (id INT PRIMARY KEY, value INT)")
    lake.sql("INSERT INTO a.list VALUES (1, 1), (2, 2)")
    lake.sql("ALTER TABLE a.list ALTER value TYPE DOUBLE")
    table = lake.table("a.list")
    table.append([{"id": 1, "value": 0.5}])
    assert values(table) == [0.5, 2]
    with pytest.raises(varve.InvalidError, match="'id' identifies rows"):
        table.widen_column("id", "double")


def test_a_table_without_time(lake):
    table = lake.create_table("a.plain", "value:int")
    for value in range(3):
        table.append([{"value": value}])
    table.widen_column("value", "double")
    assert table.scan()["value"].to_pylist() == [0.0, 1.0, 2.0]
    with pytest.raises(varve.InvalidError, match="needs a time column"):
        table.alter(series_key="value")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.widen_column("value", "double"), str(2**53 + 1)),
        (lambda t: t.widen_column("ts", "timestamptz_ns"), "2400-"),
        (lambda t: t.widen_column("ts", "timestamp_ns"), "cannot change from"),
        (lambda t: t.widen_column("value", "float"), "cannot change from"),
        (lambda t: t.alter(series_key="site"), "without 'device' in the series key, at least 1 "),
        (lambda t: t.alter(series_key=None), "without 'device'"),
        (lambda t: t.alter(series_key="device,nope"), "unknown column"),
        (lambda t: t.alter(series_key="device,ts"), "cannot be in the series key"),
        (lambda t: t.alter(chunk=None), "hour, day, month or year"),
        (lambda t: t.alter(chunk="month", retention="soon"), "retention"),
        (lambda t: t.adapt([row("a", 0, 0.5)]), str(2**53 + 1)),
        (lambda t: t.adapt([row("a", 0, 1)], tags="site"), "outside the series key"),
    ],
)
def test_a_refusal_changes_nothing(create, folder, change, message):
    table = create(SCHEMA)
    table.append([row("a", 0, 1, "x"), row("b", 0, 2, "x"), row("a", 30, 2**53 + 1)])
    table.append([{**row("a", 0, 3), "ts": datetime(2400, 1, 1, tzinfo=UTC)}])
    before = read_metadata(folder), data_files(folder)
    with pytest.raises(varve.InvalidError, match=message):
        change(table)
    assert (read_metadata(folder), data_files(folder)) == before


def test_rows_collapse_although_they_never_meet_in_memory(tmp_path):
    lake = varve.Lake(tmp_path, settings={"memory-limit": "16MiB"})
    table = lake.create_table("a.t", SCHEMA, time_column="ts", series_key="device")
    count = 300_000
    times = pa.array([*range(count), 0], pa.timestamp("us", "UTC"))
    table.append({"device": ["a"] * count + ["z"], "ts": times, "value": list(range(count + 1))})
    with pytest.raises(varve.InvalidError, match="at least 1 row would"):
        table.alter(series_key="site")
    table.delete(series={"device": "z"})
    table.alter(series_key="site")
    assert values(table) == list(range(count))


# Other writers.


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.widen_column("value", "double"),
        lambda t: t.widen_column("ts", "timestamptz_ns"),
        lambda t: t.alter(series_key="site,device", chunk="year"),
        lambda t: (t.drop_column("spare"), t.alter(chunk="hour"), t.alter(chunk="year")),
        lambda t: t.adapt([row("a", 0, 1, rack="7")], tags="rack"),
    ],
)
def test_an_append_that_is_overtaken_goes_through(create, folder, change):
    table = create(SCHEMA + ",spare:int")
    table.append([row("a", 0, 1, "x"), row("b", 0, 2, "x")])
    other = varve.Lake(folder.parent.parent).table("a.t")
    rows = [row("a", 0, 1, "x"), row("b", 0, 3, "x"), row("c", 30, 4, "x")]
    result = table.append(rows_then(rows, lambda: change(other)), batch_id="late")
    assert (result.rows, values(table)) == (3, [1, 3, 4])
    assert table.append(rows, batch_id="late").duplicate
    table.check()


def test_an_overtaken_append_never_merges_what_the_new_key_tells_apart(create, folder):
    table = create(SCHEMA, dedup="last")
    other = varve.Lake(folder.parent.parent).table("a.t")
    rows = [row("a", 0, 1, "x"), row("a", 0, 2, "y")]
    with pytest.raises(varve.ConflictError):
        table.append(rows_then(rows, lambda: other.alter(series_key="device,site")))
    table.append(rows)
    assert values(table) == [1, 2]


def test_an_append_does_not_follow_a_replacement_behind_a_rewrite(create, folder):
    table = create(SCHEMA)
    other = varve.Lake(folder.parent.parent)

    def replace():
        other.replace_table("a.t", SCHEMA, data=[row("z", 0, 9)], time_column="ts")
        other.table("a.t").alter(chunk="year")

    with pytest.raises(varve.ConflictError):
        table.append(rows_then([row("a", 0, 1, "x")], replace))
    assert values(table) == [9]


@pytest.mark.parametrize("shares_lake", [False, True])
def test_a_steady_stream_neither_starves_it_nor_loses_a_row(create, folder, shares_lake):
    table = create(SCHEMA, auto_maintain=True)
    count = 150_000
    times = pa.array(range(0, 2 * count, 2), pa.timestamp("us", "UTC"))
    table.append({"device": ["old"] * count, "ts": times, "value": [-1] * count})
    is_flowing = threading.Barrier(3)
    is_done = threading.Event()

    def stream(device):
        own = table if shares_lake else varve.Lake(folder.parent.parent).table("a.t")
        sent = 0
        while not is_done.is_set():
            # Among the old rows, so that each commit undoes all that has been converted.
            own.append({"device": [device], "ts": times[sent : sent + 1], "value": [sent]})
            sent += 1
            if sent == 1:
                is_flowing.wait()
        return sent

    with ThreadPoolExecutor() as pool:
        streams = {device: pool.submit(stream, device) for device in "ab"}
        try:
            is_flowing.wait(60)
            table.widen_column("value", "double")
        finally:
            is_done.set()
    table.refresh()
    for device, sent in streams.items():
        assert values(table, series={"device": device}) == list(range(sent.result()))
    assert table.scan(series={"device": "old"}).num_rows == count
    assert "varve.hold" not in read_metadata(folder)["properties"]


@pytest.mark.parametrize("hold", ["7:0:600000000", f"7:{2**62}:50000", "nonsense"])
def test_a_hold_whose_holder_has_died_is_lifted(create, folder, hold):
    create(SCHEMA)
    metadata = read_metadata(folder)
    metadata["properties"]["varve.hold"] = hold
    newest_metadata_file(folder).write_text(json.dumps(metadata))
    table = varve.Lake(folder.parent.parent).table("a.t")
    table.append([row("a", 0, 1)])
    assert values(table) == [1]
    assert "varve.hold" not in read_metadata(folder)["properties"]


def test_in_a_rest_catalog(tmp_path):
    with RestCatalog(tmp_path) as server:
        lake = varve.Lake(catalog=server.url)
        table = lake.create_table("a.t", SCHEMA, time_column="ts", series_key="device")
        table.append([row("a", 0, 1, "x"), row("b", 30, 2, "y")])
        table.alter(series_key="site,device", chunk="year")
        for rows in [[row("a", 0, 3, "x", rack="7")], [row("a", 0, 0.5, "x", rack="8")]]:
            table.adapt(rows, tags="rack")
            table.append(rows)
        theirs = server.tables.load_table("a.t").scan().to_arrow()["value"].to_pylist()
        assert sorted(theirs) == values(table) == [0.5, 1, 2, 3]


def test_callers_that_adapt_at_once_all_get_their_rows_in(create, folder):
    table = create(SCHEMA)
    table.append([row("a", 0, 0)])

    def send(number):
        own = varve.Lake(folder.parent.parent).table("a.t")
        rows = [row("a", 0, number + 0.5, **{f"tag{number % 3}": str(number)})]
        own.adapt(rows, tags=f"tag{number % 3}")
        own.append(rows)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(send, range(6)))
    table.refresh()
    assert values(table) == [0, *(number + 0.5 for number in range(6))]


@pytest.mark.parametrize(
    "rewrite", [lambda t: t.widen_column("value", "double"), lambda t: t.alter(chunk="month")]
)
def test_rows_that_are_all_resent_follow_a_rewrite(lake, create, rewrite):
    table = create(SCHEMA)
    rows = [row("a", 0, 1, "x"), row("b", 0, 2, "x")]
    table.append(rows)
    table.append(rows_then(rows, lambda: rewrite(varve.Lake(lake.location).table(table.name))))
    assert table.scan()["value"].to_pylist() == [1, 2]


def test_rows_that_are_all_resent_stay_out_of_a_replacement(lake, create):
    table = create(SCHEMA)
    rows = [row("a", 0, 1, "x")]
    table.append(rows)
    replace = f"CREATE OR REPLACE TABLE {table.name} (other INT)"
    with pytest.raises(varve.ConflictError, match="replaced"):
        table.append(rows_then(rows, lambda: varve.Lake(lake.location).sql(replace)))
    assert len(table.scan()) == 0


def test_a_branch_keeps_its_values(tmp_path):
    table = varve.Lake(tmp_path).create_table("test.t", SCHEMA, time_column="ts")
    table.append([row("a", 0, 1)])
    commit_as_another_engine(
        tmp_path, lambda metadata: metadata["refs"].update(audit=metadata["refs"]["main"])
    )
    with pytest.raises(varve.InvalidError, match="'audit' would lose its values of 'value'"):
        table.widen_column("value", "double")
    table.alter(chunk="month")
    assert values(table) == values(table, at="audit") == [1]
    assert table.schema.field("value").type == pa.int64()


def test_what_another_engine_writes_by_the_old_schema_keeps_its_values(lake, create, folder):
    table = create(SCHEMA)
    table.append([row("a", 0, 1)])
    stale = pyiceberg_open(folder)
    late = [row("a", 1, 2, _ingest_ts=START), row("b", 2, 3, _ingest_ts=START)]
    rows = pa.Table.from_pylist(late, stale.schema().as_arrow())
    files = list(_dataframe_to_data_files(stale.metadata, rows, stale.io))
    table.widen_column("value", "double")
    newest = newest_metadata_file(folder)
    catalog = SqlCatalog("theirs", uri="sqlite://", warehouse=folder.as_uri())
    catalog.create_namespace("a")
    theirs = catalog.register_table("a.t", newest.as_uri())
    with theirs.transaction() as commit, commit.update_snapshot().fast_append() as append:
        for file in files:
            append.append_data_file(file)
    number = int(newest.name[1:].partition(".")[0])
    local_path(theirs.metadata_location).rename(newest.with_name(f"v{number + 1}.metadata.json"))
    table.refresh()
    assert values(table) == [1, 2, 3]
    query = "SELECT sum(value) AS n, max(ts) AS t FROM a.t WHERE value > 1.5"
    assert lake.sql(query).to_pylist() == [{"n": 5, "t": START + timedelta(hours=2)}]
    table.maintain()
    assert sorted(pyiceberg_open(folder).scan().to_arrow()["value"].to_pylist()) == [1, 2, 3]


# Tags that come later.


def test_a_new_tag_rewrites_nothing_then_or_later(lake, create, folder):
    table = create(SCHEMA)
    table.append([row("a", 0, 1), row("a", 30, 2)])
    files = data_files(folder)
    assert table.adapt([row("a", 0, 3.0, rack="7")], tags=["device", "rack"])
    requests = lake.store_counts()
    assert not table.adapt([row("a", 0, 3.0, rack="7")], tags=["device", "rack"])
    assert lake.store_counts() == requests
    table.maintain()
    assert data_files(folder) == files
    assert table.schema.field("value").type == pa.int64()
    assert not setting(table, "reader-features")

    # A program that knows nothing of the tag carries on.
    again = create(SCHEMA, if_not_exists=True)
    again.append([row("a", 0, 3, rack="7"), row("a", 0, 4, rack="8")])
    again.append([row("a", 0, 5)])
    assert values(table) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("statement", "after"),
    [
        ("INSERT OR IGNORE INTO {rows}", [1, 2, 4]),
        ("INSERT OR REPLACE INTO {rows} RETURNING value", [2, 3, 4]),
        ("INSERT INTO {rows} ON CONFLICT (device, ts) DO UPDATE SET value = value + 9", [2, 4, 10]),
    ],
)
def test_an_upsert_that_knows_nothing_of_a_tag_carries_on(lake, create, statement, after):
    table = create(SCHEMA)
    rows = [row("a", 0, 1, rack=None), row("a", 0, 2, rack="7")]
    table.adapt(rows, tags="rack")
    table.append(rows)
    given = f"{table.name} (device, ts, value) VALUES ('a', '{START}', 3), ('b', '{START}', 4)"
    lake.sql(statement.format(rows=given))
    assert values(table) == after

    with pytest.raises(varve.InvalidError, match="conflict only on its key"):
        lake.sql(
            f"INSERT INTO {table.name} (device, ts, rack) VALUES ('a', '{START}', '7') "
            "ON CONFLICT (device, ts) DO NOTHING"
        )


# Rollups.

FIGURES = {
    name: (name, "value")
    for name in ["sum", "avg", "min", "max", "first", "last", "stddev", "counter_diff", "integral"]
}


def figures(lake, keys="device"):
    lake.refresh_rollup("a.r")
    lake.table("a.r").check()
    names = ", ".join(f'round("{name}"::DOUBLE, 6)' for name in FIGURES)
    query = f"SELECT bucket, {keys}, {names} FROM {{}} ORDER BY ALL"
    return lake.sql(query.format("a.r")).to_pylist(), query


def test_a_rollup_follows_and_keeps_the_figures_of_expired_rows(tmp_path):
    def open_table(days):
        lake = varve.Lake(tmp_path, now=START + timedelta(days=days))
        return lake, lake.table("a.t")

    options = {"time_column": "ts", "series_key": "device", "chunk": "day"}
    early = [row(device, hour, hour % 7) for device in "ab" for hour in range(0, 96, 5)]
    later = [row("a", 100, 0.5, rack=None), row("a", 100, 8, rack="7"), row("a", 101, 9, rack="7")]
    varve.Lake(tmp_path, now=START).create_table("a.t", SCHEMA, retention="3d", **options)
    lake, table = open_table(1)
    table.append(early)
    lake.create_rollup("a.r", "a.t", FIGURES, every="1d", by="device")
    lake, table = open_table(5)
    table.maintain()
    assert 0 < table.scan().num_rows < len(early)

    table.alter(chunk="hour")
    table.adapt(later, tags="rack")
    table.append(later)
    found, query = figures(lake, "device, rack")

    schema = SCHEMA.replace("long", "double,rack:string")
    twin = lake.create_table("a.twin", schema, **options | {"series_key": "device,rack"})
    twin.append([{**old, "rack": None} for old in early] + later)
    lake.create_rollup("a.whole", "a.twin", FIGURES, every="1d", by=["device", "rack"])
    assert found == lake.sql(query.format("a.whole")).to_pylist()


@pytest.mark.parametrize("kind", ["long", "int"])
@pytest.mark.parametrize(
    "where", ["true", "value > 1", "value BETWEEN 0 AND 90 AND device <> '$4'", "value <> 2.5"]
)
def test_a_rollups_expressions_follow_to_fractions(lake, create, where, kind):
    table = create(SCHEMA.replace("long", kind))
    table.append([row("a", hour, value) for hour, value in enumerate([1, 2, 90, 91] * 8)])
    query = f"""SELECT date_trunc('day', ts) AS day, count(*) FILTER (WHERE value > 90) AS alarms,
        sum(value) FILTER (WHERE value >= 90.3) AS hot, max(value) - min(value) AS span,
        avg(value * value + 1) AS power FROM {{}} WHERE {where} GROUP BY ALL"""
    lake.sql("CREATE MATERIALIZED ROLLUP a.r AS " + query.format("a.t"))
    later = [row("a", 40 + at, value) for at, value in enumerate([1.25, 2.5, 90.25, 90.5, 0.5])]
    table.adapt(later)
    table.append(later, maintain=False)
    lake.sql("CREATE TEMP TABLE plain AS FROM a.t")
    expected = lake.sql(query.format("plain") + " ORDER BY 1").to_pylist()
    for _ in range(2):
        assert lake.sql(query.format("a.t") + " ORDER BY 1").to_pylist() == expected
        lake.refresh_rollup("a.r")
    assert (
        lake.sql("SELECT day, alarms, hot, span, power FROM a.r ORDER BY 1").to_pylist() == expected
    )
    lake.table("a.r").check()


def test_a_rollup_follows_to_nanoseconds(tmp_path):
    lake = varve.Lake(tmp_path, now=START)
    table = lake.create_table("a.t", SCHEMA, time_column="ts", series_key="device", retention="3d")
    table.append([row("a", hour, hour) for hour in (0, 1, 70)])
    wanted = {name: FIGURES[name] for name in ("sum", "first", "last")}
    lake.create_rollup("a.r", "a.t", wanted, every="1d", by="device")
    lake = varve.Lake(tmp_path, now=START + timedelta(days=5))
    table = lake.table("a.t")
    table.maintain()
    time = pa.array([(int(START.timestamp()) + 70 * 3600) * 10**9 + 1], NANOS)
    late = {"device": ["a"], "ts": time, "value": [0.5]}
    table.adapt(late)
    table.append(late, maintain=False)
    query = "SELECT day(time_bucket('1d', ts)) AS day, sum(value) AS sum FROM a.t GROUP BY ALL"
    for _ in range(2):
        lake.table("a.r").check()
        assert lake.sql(query).to_pylist() == [{"day": 3, "sum": 70.5}]
        lake.refresh_rollup("a.r")
    found = lake.sql('SELECT day(bucket), sum, "first", "last" FROM a.r ORDER BY 1')
    assert [list(each.values()) for each in found.to_pylist()] == [[1, 1, 0, 1], [3, 70.5, 70, 0.5]]


@pytest.mark.parametrize(
    ("rollup", "change", "message"),
    [
        ({}, lambda t: t.alter(series_key="site"), "no longer in the series key"),
        ({}, lambda t: t.widen_column("ts", "timestamptz_ns"), "count in microseconds"),
        ({}, lambda t: t.widen_column("value", "double"), str(2**53 + 1)),
        (
            {"where": "value // 2 > 1"},
            lambda t: t.widen_column("value", "double"),
            "cannot take double",
        ),
        (
            {"where": "value & 1 = 1"},
            lambda t: t.widen_column("value", "double"),
            "could not follow",
        ),
        ({}, lambda t: t.alter(series_key="device,site"), "does not group by 'site'"),
        ({}, lambda t: t.lake.table("a.r").alter(chunk="year"), "is a rollup"),
    ],
)
def test_a_rollup_that_could_not_follow_is_named(lake, create, rollup, change, message):
    table = create(SCHEMA)
    table.append([row("a", 0, 2**53), row("a", 1, 1)])
    lake.create_rollup("a.r", "a.t", FIGURES, every="1d", by="device", **rollup)
    with pytest.raises(varve.InvalidError, match=rf"a\.r.*{message}"):
        change(table)


# Against a model.


class Model:
    def __init__(self, rule):
        self.rule = rule
        self.key = ["device"]
        self.names = ["device", "site", "ts", "value"]
        self.rows = []

    def key_of(self, given, key=None):
        return tuple(given.get(name) for name in [*(self.key if key is None else key), "ts"])

    def append(self, rows):
        for new in rows:
            old = next((r for r in self.rows if self.key_of(r) == self.key_of(new)), None)
            if old is None or self.rule == "none":
                self.rows.append(dict(new))
            elif self.rule == "merge":
                old.update({name: value for name, value in new.items() if value is not None})
            elif self.rule == "last":
                old.clear()
                old.update(new)

    def collapses(self, key):
        keys = {self.key_of(r, key) for r in self.rows}
        return self.rule != "none" and len(keys) < len(self.rows)

    def listed(self, rows):
        def cell(value):
            return float(value) if isinstance(value, int) else value

        return sorted(repr([cell(r.get(name)) for name in self.names]) for r in rows)


def read(result):
    times = result["ts"].cast(pa.timestamp("us", "UTC")).to_pylist()
    rows = result.drop_columns("ts").to_pylist()
    return [{**r, "ts": time.astimezone(UTC)} for r, time in zip(rows, times, strict=True)]


def take_step(chance, table, model):
    step = chance.choice(["append"] * 5 + ["tag", "tag", "key", "chunk", "time", "delete", "tidy"])
    if step in ("append", "tag"):
        tags = chance.sample(["t1", "t2", "t3"], chance.randrange(3)) if step == "tag" else []
        tags = [tag for tag in tags if tag in model.key or tag not in model.names]
        given = {*tags, *(name for name in model.key if name[0] == "t" and chance.random() < 0.5)}
        rows = [
            row(
                chance.choice("ab"),
                9 * chance.randrange(8),
                chance.choice([*range(9), *([0.5] if chance.random() < 0.1 else [])]),
                chance.choice(["x", "x", "y"]),
                **{name: chance.choice(["p", "q"]) for name in sorted(given)},
            )
            for _ in range(chance.randint(1, 9))
        ]
        table.adapt(rows, tags=tags)
        table.append(rows)
        model.key += [tag for tag in tags if tag not in model.names]
        model.names += [tag for tag in tags if tag not in model.names]
        model.append(rows)
    elif step == "key":
        columns = [name for name in model.names if name not in ("ts", "value")]
        key = chance.sample(columns, chance.randint(max(len(columns) - 2, 0), len(columns)))
        if model.collapses(key):
            with pytest.raises(varve.InvalidError, match="be dropped"):
                table.alter(series_key=key or None)
        else:
            table.alter(series_key=key or None)
            model.key = key
    elif step == "chunk":
        table.alter(chunk=chance.choice(["hour", "day", "month", "year"]))
    elif step == "time":
        table.widen_column("ts", "timestamptz_ns")
    elif step == "delete":
        value = chance.randrange(9)
        table.lake.sql(f"DELETE FROM a.t WHERE value = {value}")
        model.rows = [r for r in model.rows if r["value"] != value]
    else:
        table.maintain()


SEEDS = [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 48))]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_changes_agree_with_a_model(lake, create, seed):
    chance = random.Random(seed)
    model = Model(["last", "merge", "first", "none"][seed % 4])
    table = create(SCHEMA, dedup=model.rule, mask_replaced=seed % 3 > 0, compact_min_files=2)
    for _ in range(24):
        take_step(chance, table, model)
        assert model.listed(read(table.scan())) == model.listed(model.rows)

        newest = {}
        for r in sorted(model.rows, key=lambda r: r["ts"]):
            newest[model.key_of(r)[:-1]] = model.key_of(r)
        assert {model.key_of(r) for r in read(table.latest())} == set(newest.values())
        if model.rows and model.key:
            one = {name: chance.choice(model.rows).get(name) for name in model.key}
            wanted = [r for r in model.rows if all(r.get(k) == v for k, v in one.items())]
            assert model.listed(read(table.scan(series=one))) == model.listed(wanted)

            last = model.key[-1]
            counts = lake.sql(f"SELECT {last} AS k, count(*) AS n FROM a.t GROUP BY 1").to_pylist()
            for group in counts:
                assert group["n"] == sum(r.get(last) == group["k"] for r in model.rows)
    table.check()
