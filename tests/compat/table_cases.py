"""One small table for each feature of the format. A new feature adds a case here.

A case gets a function that creates its table, and returns the table's model. It asserts whatever
shows that the feature is really on disk.
"""

from collections import Counter
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import varve
from compat import stored_binding
from compat.table_model import READINGS, at, readings
from compat.table_sets import WRITTEN_AT
from support import type_samples

CASES = {}

# These need only settings.
SETTINGS = {
    "dedup_last": {},
    "dedup_first": {"dedup": "first"},
    "dedup_merge": {"dedup": "merge"},
    "dedup_none": {"dedup": "none"},
    "dedup_key": {"dedup_key": ["n"]},
    "two_key_columns": {"series_key": ["id", "n"]},
    "one_stream": {"series_key": None, "dedup": "last"},
    "plain": {"time_column": "none", "series_key": None},
    "no_ingest_time": {"ingest_time": False},
    "chunk_hour": {"chunk": "hour"},
    "chunk_month": {"chunk": "month"},
    "chunk_year": {"chunk": "year"},
    "buckets": {"buckets": 4},
    "legacy_encodings": {"storage_format": "legacy"},
    "no_masks": {"mask_replaced": False},
    "deletion_vectors": {"iceberg_version": 3},
}
for _name, _settings in SETTINGS.items():
    CASES[_name] = lambda create, settings=_settings: create(**settings).fill()


def case(function):
    CASES[function.__name__] = function
    return function


def has_file(model, pattern):
    return any(Path("warehouse", *model.table.name.split(".")).glob(pattern))


def with_derived_objects(model):
    """They are one commit old, so that a reader must add to them."""
    model.append(readings(0)).maintain().append(readings(1))
    assert has_file(model, "metadata/varve-last-values")
    return model


@case
def binary_head(create):
    model = with_derived_objects(create())
    assert has_file(model, "metadata/varve-head")
    return model


@case
def json_head(create):
    model = with_derived_objects(create(head_format="json"))
    assert has_file(model, "metadata/varve-head")
    return model


@case
def codecs(create):
    model = create()
    for batch, codec in enumerate(["zstd", "lz4", "snappy", "gzip", "brotli", "uncompressed"]):
        model.table.alter(compression_codec=codec)
        model.append([row | {"id": codec * 100} for row in readings(batch % 2)[:4]])
    return model


@case
def many_pages(create):
    """Enough rows for every encoding, several row groups and the series index."""
    model = create(row_group_rows=1000, data_page_rows=100)
    for batch in range(2):
        model.append(
            [
                {"id": f"s{key:03}", "ts": at(step / 60), "n": key * step, "v": step / 7 + key}
                for key in range(batch, 60, 1 + batch)
                for step in range(30 * batch, 30 * batch + 40)
            ]
        )
    model.queries["SELECT count(*), sum(n)::BIGINT FROM {table} WHERE id = 's007'"] = [
        [70, 7 * sum(range(70))]
    ]
    return model


def of_columns(create, columns, **settings):
    """Three rows with the given values, and one of nulls."""
    types = {name: kind for name, (kind, _) in columns.items()}
    model = create(pa.schema({"id": pa.string(), "ts": READINGS[1].type} | types), **settings)
    rows = [{name: values[i] for name, (_, values) in columns.items()} for i in range(3)]
    rows = [{"id": "a", "ts": at(i)} | row for i, row in enumerate([*rows, dict.fromkeys(types)])]
    model.more = [row | {"id": "b"} for row in rows]
    return model.append(rows)


@case
def types(create):
    samples = [*type_samples.PRIMITIVES.values(), *type_samples.NESTED.values()]
    samples.append((pa.float64(), [float("nan"), float("-inf"), -0.0]))
    return of_columns(create, {f"c{i}": sample for i, sample in enumerate(samples)})


@case
def v3_types(create):
    point = bytes.fromhex("0101000000000000000000f03f0000000000000040")
    columns = {
        "fine": (pa.timestamp("ns"), [-1, 1, 1_714_521_600_000_000_001]),
        "zoned": (pa.timestamp("ns", "UTC"), [-1, 1, 1_714_521_600_000_000_001]),
        "doc": (pa.string(), ['{"a":[1,true,null],"b":"é"}', "1.5", '"text"']),
        "shape": (pa.binary(), [point] * 3),
        "place": (pa.binary(), [point] * 3),
        "nothing": (pa.int32(), [None] * 3),
    }
    declared = (
        "id:string,ts:timestamptz,fine:timestamp_ns,zoned:timestamptz_ns,doc:variant,"
        "shape:geometry,place:geography,nothing:unknown"
    )
    return of_columns(create, columns, declared=declared)


@case
def nanosecond_time(create):
    schema = READINGS.set(1, pa.field("ts", pa.timestamp("ns", "UTC")))
    model = create(schema, iceberg_version=3)
    rows = [{"id": "a", "ts": 1_714_521_600 * 10**9 + n, "n": n, "v": 0.5} for n in range(5)]
    model.more = rows[3:]
    return model.append(rows[:4])


@case
def other_times(create):
    return of_columns(
        create, {"seen": (READINGS[1].type, [at(1), at(2), at(4)])}, other_times="seen"
    )


@case
def changed_rows(create):
    model = create().fill().tag("whole").delete("pump-1", at(20)).update("pümp/2", v=-1.0)
    assert has_file(model, "metadata/transactions/*.json")
    return model


@case
def overwritten(create):
    model = create().fill().tag("before")
    model.table.overwrite(model.arrow(readings(1)[:3]))
    model.rows = readings(1)[:3]
    return model


@case
def replaced(create):
    """The old columns and rows stay in the history."""
    model = create().fill()
    name = model.table.name
    model.lake.sql(
        f"CREATE OR REPLACE TABLE {name} WITH (time_column = 'ts', series_key = 'id') "
        f"AS SELECT id, ts, n FROM {name}"
    )
    model.table = model.lake.table(name)
    assert "replaced" in str(model.table.info()["features"])
    model.schema = READINGS.remove(3)
    return model


def rewritten(model, **types):
    assert "replaced" in str(model.table.info()["features"])
    model.schema = pa.schema({field.name: field.type for field in READINGS} | types)
    return model


@case
def rewritten_types(create):
    """Both columns get new field ids, and the table format version 3."""
    model = create().fill().tag("narrow")
    model.table.widen_column("n", "double")
    model.table.widen_column("ts", "timestamptz_ns")
    model = rewritten(model, n=pa.float64(), ts=pa.timestamp("ns", "UTC"))
    return model.append([row | {"n": 0.5} for row in readings(3)[:2]])


@case
def rewritten_layout(create):
    model = create().fill().tag("by-day")
    model.table.alter(series_key=["n", "id"], chunk="month")
    model.key = ["n", "id"]
    return rewritten(model).append(readings(3))


@case
def rewritten_under_a_rollup(create):
    """The rollup goes on naming the column's former id."""
    model = create().append(readings(0))
    name = model.table.name
    model.lake.create_rollup(f"{name}_daily", name, {"total": ("sum", "n")}, every="1d", by="id")
    model.table.widen_column("n", "double")
    model.lake.refresh_rollup(f"{name}_daily")
    model.queries["SELECT total FROM {table}_daily WHERE id = 'pump-1'"] = [[3], [3]]
    return rewritten(model, n=pa.float64())


@case
def grown_key(create):
    """The first files lack the tag, and are marked with the order of the key before it."""
    model = create().fill().tag("untagged")
    tagged = [row | {"rack": "7"} for row in readings(1)]
    model.table.adapt(tagged[:1], tags="rack")
    model.schema = READINGS.append(pa.field("rack", pa.string()))
    model.key = ["id", "rack"]
    model.rows = [row | {"rack": None} for row in model.rows]
    model.more = [row | {"rack": rack} for row in model.more for rack in (None, "7")]
    return model.append(tagged)


@case
def primary_key(create):
    """The second commit masks rows of the first, as a later version's append must too."""
    schema = READINGS.set(0, READINGS[0].with_nullable(False))
    model = create(schema, time_column="none", series_key=None, primary_key=["id"])
    devices = [row | {"id": f"d{number}"} for number, row in enumerate(readings(0))]
    model.more = [row | {"n": -2} for row in devices[1:3]]
    model.append(devices).append([row | {"n": -1} for row in devices[:2]])
    assert "primary-key" in str(model.table.info()["features"])
    return model


@case
def merged_in_a_transaction(create):
    """One commit, whose deletion vectors cover stored rows and rows of its own."""
    model = create(iceberg_version=3, chunk="month").append(readings(0) + readings(2))
    with model.table.transaction():
        for rows in (readings(3)[:8], [readings(3)[3] | {"n": -1}]):
            model.table.merge(model.arrow(rows))
            model.rows = model.with_rows(rows)
        model.delete("pump-1", at(8))
    assert len(model.table.history()) == 2
    assert has_file(model, "data/*/*.puffin")
    return model


@case
def consumers(create):
    """One has acknowledged the first commit, and the other has died on the second."""
    model = create().append(readings(0))
    for name in ("idle", "died"):
        model.table.changes(name).acknowledge()
    model.append(readings(1)).table.changes("died")
    model.unread = dict.fromkeys(["idle", "died"], readings(1))
    return model


@case
def view(create):
    """Of two versions, with a comment, over a table that was renamed."""
    model = create().fill()
    name = model.table.name
    for statement in [
        f"ALTER TABLE {name} RENAME TO view_before",
        f"ALTER TABLE {name}_before RENAME TO view",
        f"CREATE VIEW {name}_keys AS SELECT 0",
        f"CREATE OR REPLACE VIEW {name}_keys AS SELECT DISTINCT id FROM {name}",
        f"COMMENT ON VIEW {name}_keys IS 'Every pump'",
    ]:
        model.lake.sql(statement)
    model.table = model.lake.table(name)
    model.queries["FROM {table}_keys ORDER BY id"] = [["pump-1"], ["pümp/2"], [None]]
    return model


@case
def rolled_back(create):
    model = create().append(readings(0)).tag("good").append(readings(1)).tag("bad")
    model.table.rollback("good")
    model.rows = readings(0)
    return model


@case
def row_ids(create):
    """Ids follow the order of the one file, and stay through an update and a compaction."""
    model = create(chunk="month").append(readings(0)[:8])
    model.table.upgrade(stable_row_ids=True)
    model.update("pump-1", v=9.0).maintain()
    query = "SELECT _row_id, n FROM {table} WHERE ts < '2024-05-01 12:00' ORDER BY id, ts"
    model.queries[query] = [[0, 0], [1, 1], [4, 0], [5, 1]]
    return model


@case
def evolved_columns(create):
    model = create().fill().tag("old-columns")
    model.table.rename_column("ts", "time")
    model.table.widen_column("n", "long")
    model.table.drop_column("v")
    model.table.add_column("v", "string")
    model.schema = pa.schema(
        {"id": pa.string(), "time": READINGS[1].type, "n": pa.int64(), "v": pa.string()}
    )
    model.time = "time"

    def evolve(rows, v):
        return [{"id": row["id"], "time": row["ts"], "n": row["n"], "v": v} for row in rows]

    model.rows, model.more = evolve(model.rows, None), evolve(readings(3), "later")
    return model.append(evolve(readings(2), "new"))


@case
def default_values(create):
    model = create(iceberg_version=3).fill()
    model.table.add_column("quality", "int", default=192)
    model.schema = READINGS.append(pa.field("quality", pa.int32()))
    model.rows = [row | {"quality": 192} for row in model.rows]
    return model


@case
def expired_snapshots(create):
    """The first batch id outlives its snapshot, and files wait out their grace."""
    model = create(min_snapshots=1, max_snapshots=1)
    model.append(readings(0), "expired").maintain().append(readings(1), "second").maintain()
    assert has_file(model, "metadata/expired/*")
    return model.append(readings(0)[:1], "kept")


@case
def batch_id_files(create):
    """Enough ids that the oldest have moved to a file. All but the first row are resent."""
    model = create(min_snapshots=1, max_snapshots=1, delete_grace="0s")
    for batch in range(600):
        model.append(readings(0)[:1], f"batch-{batch}")
        if batch % 50 == 49:
            model.maintain()
    assert has_file(model, "metadata/_batch-ids/*")
    model.batch_ids = model.batch_ids[::199]
    return model


@case
def retention(create):
    old = [row | {"ts": row["ts"] - timedelta(days=400)} for row in readings(0)]
    model = create(retention="1y").append(old).fill().maintain()
    model.rows = [row for row in model.rows if row not in old]
    return model


@case
def append_in_parts(create):
    model = create(dedup="last")
    plan = model.table.plan_append(batch_id="parts")
    parts = [model.table.write_part(plan, n, model.arrow(readings(n))) for n in (1, 0)]
    model.table.commit_parts(plan, parts)
    model.rows = model.with_rows(readings(0) + readings(1))
    model.batch_ids.append("parts")
    return model


@case
def rollup(create):
    """Every kind of stored state, and a commit that the rollup has not seen."""
    model = create().append(readings(0))
    states = ["avg", "min", "last", "ohlc", "time_weighted_mean"]
    aggregates = {name: (name, "n") for name in states} | {"rows": "count"}
    aggregates["flat"] = ("flatline_count", "n", "1h")
    name = model.table.name
    model.lake.create_rollup(f"{name}_daily", name, aggregates, every="1d", by="id")
    model.append(readings(2))
    model.more = []

    days = Counter(row["ts"].day for row in model.rows if row["id"] == "pump-1")
    where = "WHERE id = 'pump-1'"
    model.queries = {
        f"SELECT count(*) FROM {{table}} {where} GROUP BY ts::DATE ORDER BY ts::DATE": [
            [days[day]] for day in sorted(days)
        ],
        f"SELECT avg, min, last FROM {{table}}_daily {where} ORDER BY bucket LIMIT 1": [[1, 0, 2]],
        "SELECT last(ts, n), ohlc(ts, n).high, time_weighted_mean(ts, n), "
        f"flatline_count(ts, n, '1h') FROM {{table}} {where} AND ts < '2024-05-02' GROUP BY id": [
            [2, 2, 0.5, 0]
        ],
    }
    return model


@case
def rollup_of_expressions(create):
    """With a filter, the states of a variance and a quantile, and a column made of others."""
    model = create().append(readings(0))
    name = model.table.name
    model.lake.sql(f"""CREATE MATERIALIZED ROLLUP {name}_daily AS
        SELECT time_bucket(INTERVAL '1 day', ts) AS bucket, id, var_pop(n) AS spread,
            approx_quantile(n, 1.0) AS high, sum(n * 2) / count(*) AS twice
        FROM {name} WHERE n > 0 GROUP BY ALL""")
    model.more = []
    first_day = "WHERE id = 'pump-1' AND {} < '2024-05-02'"
    model.queries = {
        "SELECT spread, high, twice FROM {table}_daily " + first_day.format("bucket"): [
            [0.25, 2, 3]
        ],
        "SELECT var_pop(n) FROM {table} " + first_day.format("ts") + " AND n > 0": [[0.25]],
    }
    return model


def published(create, checkpoint):
    model = create().append(readings(0))
    model.table.publish_delta(checkpoint=checkpoint)
    model.append(readings(1))
    assert has_file(model, "_delta_log/*.checkpoint.*")
    return model


CASES["delta_classic"] = lambda create: published(create, "classic")
CASES["delta_v2"] = lambda create: published(create, "v2")


@case
def timed_commit(create):
    model = create().append(readings(0))
    options = varve.CommitOptions(timestamp_nanos=int(at(200).timestamp()) * 10**9)
    model.table.append(model.arrow(readings(1)), commit=options)
    model.rows = model.with_rows(readings(1))
    return model


@case
def binding(create):
    """With the lake's registry, a dead letter and the place in the log."""
    model = create(dedup="none")
    name = model.table.name
    model.lake.drop_table(name)
    model.topic = stored_binding.bind(name, readings(0), WRITTEN_AT)
    model.table = model.lake.table(name)
    model.rows = readings(0)
    model.queries["SELECT _offset FROM {table}_dead_letters"] = [[len(model.rows)]]
    return model
