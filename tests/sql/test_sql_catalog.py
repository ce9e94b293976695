"""Names, namespaces and what the lake shows of itself."""

import os
import threading
from pathlib import Path

import pyarrow as pa
import pytest
import varve

MAKE = """CREATE TABLE plant.sensor
            (device STRING NOT NULL, ts TIMESTAMPTZ, value DOUBLE DEFAULT 1.5)
            WITH (time_column = 'ts', series_key = 'device', retention = '36500d');
          INSERT INTO plant.sensor
            VALUES ('a', '2024-05-02 10:00', 1), ('b', '2024-05-02 11:00', 2);
          CREATE TABLE other.sensor WITH (time_column = 'none')
            AS SELECT 'a' AS device, 7 AS value"""


@pytest.fixture
def plant(lake):
    lake.sql(MAKE)
    return lake


def rows(lake, query, parameters=None):
    return list(zip(*(c.to_pylist() for c in lake.sql(query, parameters).columns), strict=True))


def in_another_session(work):
    found = []
    thread = threading.Thread(target=lambda: found.append(work()))
    thread.start()
    thread.join()
    return found[0]


def test_a_name_without_a_namespace_follows_the_search_path(plant):
    plant.sql("CREATE TABLE sensor WITH (time_column = 'none') AS SELECT 100 AS value")
    total = "SELECT sum(value)::INT FROM sensor"
    for choice, expected in [
        ("RESET search_path", 100),
        ("USE plant", 3),
        ("USE varve.OTHER", 7),
        ("SET search_path = plant, other", 3),
        ("SET search_path TO 'other,plant'", 7),
        ("SET schema = 'plant'", 3),
        ("SET search_path = DEFAULT", 100),
    ]:
        plant.sql(choice)
        assert rows(plant, total) == [(expected,)], choice
    plant.sql("USE plant")
    assert rows(plant, "SELECT current_schema(), current_database()") == [("plant", "varve")]
    assert rows(plant, "SELECT count(*) FROM latest('sensor')") == [(2,)]
    assert in_another_session(lambda: rows(plant, total)) == [(100,)]
    with pytest.raises(varve.NotFoundError, match="no namespace plnt; did you mean plant"):
        plant.sql("USE plnt")
    assert rows(plant, total) == [(3,)]


def test_a_change_without_a_namespace_goes_where_a_query_would(plant):
    plant.sql("CREATE SCHEMA empty; SET search_path = empty, other, plant")
    plant.sql("UPDATE sensor SET value = 8; INSERT INTO sensor VALUES ('z', 9)")
    assert rows(plant, "FROM other.sensor ORDER BY 1") == [("a", 8), ("z", 9)]
    plant.sql("DROP TABLE sensor; DELETE FROM sensor WHERE sensor.value = 1")
    assert rows(plant, "SELECT device FROM sensor") == [("b",)]
    plant.sql("CREATE TABLE sensor WITH (time_column = 'none') AS SELECT 'new' AS device")
    assert rows(plant, "SELECT device FROM sensor") == [("new",)]
    assert plant.tables() == ["empty.sensor", "plant.sensor"]


def test_common_tables_and_temporary_ones_hide_the_lakes(plant):
    plant.sql("USE plant")
    hidden = "WITH sensor AS (SELECT value * 10 AS value FROM sensor)"
    assert rows(plant, f"{hidden} SELECT max(value) FROM sensor") == [(20,)]
    assert rows(plant, f"{hidden} PIVOT (SELECT max(value) AS m FROM sensor) ON m") == [(1,)]
    assert plant.sql(f"{hidden} PIVOT (SELECT max(value) m FROM sensor) ON m").column_names == [
        "20.0"
    ]
    plant.sql("CREATE TEMP TABLE sensor AS SELECT 5 AS value")
    assert rows(plant, "SELECT max(value) FROM sensor") == [(5,)]
    plant.sql("DROP TABLE sensor")
    assert rows(plant, "SELECT max(value) FROM sensor") == [(2,)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT plant.sensor.value FROM plant.sensor WHERE varve.plant.sensor.device = 'a'",
        "SELECT max(Plant.Sensor.value) AS value FROM varve.plant.sensor WHERE sensor.value < 2",
        "SELECT plant.sensor.value FROM plant.sensor JOIN other.sensor"
        " ON plant.sensor.device = other.sensor.device",
        "SELECT value FROM plant.sensor WHERE EXISTS"
        " (FROM other.sensor WHERE other.sensor.device = plant.sensor.device)",
        "SELECT value FROM plant.sensor WHERE EXISTS"
        " (FROM (SELECT 'a' AS device) sensor WHERE sensor.device = plant.sensor.device)",
    ],
)
def test_a_column_can_name_its_table_in_full(plant, query):
    assert plant.sql(query).to_pylist() == [{"value": 1}]


def test_a_change_can_name_columns_in_full(plant):
    plant.sql("""DELETE FROM plant.sensor WHERE EXISTS
                   (FROM other.sensor WHERE other.sensor.device = plant.sensor.device)""")
    plant.sql("UPDATE plant.sensor SET value = plant.sensor.value + 1")
    assert rows(plant, "SELECT device, value FROM plant.sensor") == [("b", 3)]


CATALOGS = [
    "SELECT * EXCLUDE (table_catalog) FROM information_schema.tables WHERE table_name = 'shape'",
    "SELECT * EXCLUDE (table_catalog) FROM information_schema.columns WHERE table_name = 'shape'",
    "SELECT schema_name FROM information_schema.schemata WHERE schema_name = 'p'",
    "SELECT schema_name, comment, column_count, temporary FROM duckdb_tables()",
    "SELECT * EXCLUDE (database_name, database_oid, schema_oid, table_oid) FROM duckdb_columns",
    "SELECT schemaname, tablename FROM pg_catalog.pg_tables",
    "SELECT nspname, relkind, attname, atttypid, attnotnull FROM pg_class c JOIN pg_namespace n"
    " ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid WHERE relname = 'shape'",
    "PRAGMA table_info('p.shape')",
]


def test_the_catalogs_show_a_lake_table_as_they_do_duckdbs(lake, tmp_path):
    columns = """(id BIGINT NOT NULL, name VARCHAR DEFAULT 'it''s', price DECIMAL(9, 2),
                  "a b" FLOAT, ts TIMESTAMPTZ, tags VARCHAR[], point STRUCT(x DOUBLE, y INT))"""
    comments = "COMMENT ON TABLE {0} IS 'All'; COMMENT ON COLUMN {0}.price IS 'In euros'"
    lake.sql(f"CREATE TABLE p.shape {columns} WITH (time_column = 'none')")
    lake.sql(comments.format("p.shape"))
    plain = varve.Lake(str(tmp_path / "empty"))
    plain.sql(f"ATTACH ':memory:' AS d; USE d; CREATE SCHEMA p; CREATE TABLE p.shape {columns}"
              .replace("p.shape", "d.p.shape"))  # fmt: skip
    plain.sql(comments.format("d.p.shape"))
    for query in CATALOGS:
        expected = plain.sql(query.replace("'p.shape'", "'d.p.shape'"))
        assert expected.num_rows, query
        assert sorted(map(str, lake.sql(query).to_pylist())) == sorted(
            map(str, expected.to_pylist())
        ), query


def test_what_another_process_does_appears_by_itself(plant):
    listed = """SELECT table_name, count(*) FROM information_schema.columns
                WHERE table_schema = 'other' GROUP BY ALL ORDER BY 1"""
    reader = varve.Lake(plant.location, settings={"version-check-interval": "0s"})
    reader.sql("USE other")
    for _ in range(3):
        assert rows(reader, listed) == [("sensor", 2)]
        assert reader.sql("FROM sensor").num_columns == 2
    plant.sql("ALTER TABLE other.sensor ADD more INT; CREATE VIEW other.v AS SELECT 1 AS one")
    assert rows(reader, listed) == [("sensor", 3), ("v", 1)]
    assert reader.sql("FROM sensor, v").num_columns == 4
    plant.sql("DROP TABLE other.sensor")
    with pytest.raises(varve.NotFoundError, match="no table sensor"):
        reader.sql("FROM sensor")


def test_a_query_costs_the_same_requests_in_a_large_lake(tmp_path):
    def requests(tables, query):
        lake = varve.Lake(str(tmp_path / str(tables)))
        for number in range(tables):
            lake.sql(f"CREATE TABLE IF NOT EXISTS p.t{number} (a INT) WITH (time_column = 'none')")
        fresh = varve.Lake(lake.location)
        fresh.sql(query)
        return fresh.store_counts()["requests"]

    assert requests(60, "USE p; FROM t1") == requests(2, "USE p; FROM t1")


def test_schemas_are_made_and_dropped(plant):
    plant.sql("CREATE SCHEMA lab; CREATE SCHEMA IF NOT EXISTS LAB")
    assert rows(plant, "SHOW SCHEMAS") == [("default",), ("lab",), ("other",), ("plant",)]
    with pytest.raises(varve.ExistsError):
        plant.sql("CREATE SCHEMA plant")
    with pytest.raises(varve.InvalidError, match="sensor"):
        plant.sql("DROP SCHEMA plant")
    plant.sql("""CREATE VIEW plant.v AS FROM plant.sensor;
                 CREATE MATERIALIZED ROLLUP plant.daily AS
                   SELECT time_bucket(INTERVAL 1 DAY, ts) AS day, count(*)
                   FROM plant.sensor GROUP BY 1;
                 DROP SCHEMA lab; DROP SCHEMA IF EXISTS lab; DROP SCHEMA plant CASCADE""")
    assert rows(plant, "SHOW SCHEMAS") == [("default",), ("other",)]
    assert rows(plant, "SHOW TABLES") == [("other.sensor",)]


@pytest.mark.parametrize("name", ["plant.sensor", "other.sensor"])
def test_show_create_table_makes_the_same_table(plant, tmp_path, name):
    [(statement,)] = rows(plant, f"SHOW CREATE TABLE {name}")
    twin = varve.Lake(str(tmp_path / "twin"))
    twin.sql(statement)
    assert twin.table(name).schema == plant.table(name).schema
    assert twin.table(name).info()["contract"] == plant.table(name).info()["contract"]
    assert rows(twin, f"SHOW CREATE TABLE {name}") == [(statement,)]


def test_a_table_is_renamed_and_replaced(plant):
    plant.sql("FROM plant.sensor; ALTER TABLE plant.sensor RENAME TO meter")
    assert plant.tables() == ["other.sensor", "plant.meter"]
    with pytest.raises(varve.ExistsError):
        plant.sql("ALTER TABLE plant.meter RENAME TO other.sensor")
    replace = "CREATE OR REPLACE TABLE plant.meter WITH (time_column = 'ts') AS SELECT ts, {} AS v"
    with pytest.raises(varve.Error, match="late"):
        plant.sql(replace.format("if(value > 1, error('late'), 1)") + " FROM plant.meter")
    assert rows(plant, "SELECT device FROM plant.meter ORDER BY 1") == [("a",), ("b",)]
    plant.sql(replace.format("value * 2") + " FROM plant.meter")
    assert rows(plant, "SELECT v FROM plant.meter ORDER BY 1") == [(2,), (4,)]


def test_copy_loads_a_file_exactly(plant, tmp_path):
    path = tmp_path / "it's.csv"
    path.write_text("value;ts;device\n2,5;2024-07-01 12:00;007\n")
    plant.sql("SET TimeZone = 'Europe/Berlin'")
    plant.sql("COPY plant.sensor FROM ? (FORMAT csv, DELIMITER ';', HEADER)", [str(path)])
    assert plant.sql_stats()["rows_changed"] == 1
    loaded = "SELECT device, epoch(ts) % 86400 / 3600, value FROM plant.sensor WHERE value > 2"
    assert rows(plant, loaded) == [("007", 10, 2.5)]
    plant.sql(f"COPY plant.sensor TO '{tmp_path}/all.parquet'; TRUNCATE plant.sensor")
    plant.sql(f"COPY plant.sensor FROM '{tmp_path}/a*.parquet'")
    assert rows(plant, "SELECT count(*) FROM plant.sensor") == [(3,)]
    with pytest.raises(varve.InvalidError, match="found ESCAPE"):
        plant.sql(f"COPY plant.sensor FROM '{tmp_path}/all.parquet' (ESCAPE 'x')")


def test_with_comes_before_insert(plant):
    plant.sql(
        "WITH c AS (SELECT ? AS device) INSERT INTO other.sensor SELECT device, ? FROM c", ["n", 4]
    )
    assert rows(plant, "FROM other.sensor ORDER BY 1") == [("a", 7), ("n", 4)]


def test_changes_and_routes_can_be_prepared(plant):
    plant.sql("""PREPARE put AS INSERT INTO plant.sensor VALUES (?, ?, ?);
                 PREPARE raise AS
                   UPDATE plant.sensor SET value = value + $by WHERE device = $device;
                 PREPARE cut AS DELETE FROM plant.sensor WHERE value < $1;
                 PREPARE total AS SELECT sum(value) FROM plant.sensor WHERE device <> ?""")
    plant.sql("EXECUTE put('c', '2024-05-03', 1 + 2); EXECUTE put('d', now(), NULL)")
    plant.sql("EXECUTE RAISE(device := ?, by := 0.5); EXECUTE cut(2.25)", ["b"])
    assert rows(plant, "EXECUTE total('x')") == [(5.5,)]
    assert plant.sql_stats()["route"] == "aggregate"
    with pytest.raises(varve.InvalidError, match="2 parameters"):
        plant.sql("EXECUTE cut(9, 9)")
    with pytest.raises(varve.NotFoundError, match=r"no table plant\.sensr"):
        plant.sql("PREPARE wrong AS DELETE FROM plant.sensr")
    with pytest.raises(varve.NotFoundError, match="no statement was prepared as cut"):
        plant.sql("DEALLOCATE cut; EXECUTE cut(9)")
    assert rows(plant, "SELECT count(*) FROM plant.sensor") == [(3,)]


TIME = pa.timestamp("us", "UTC")


@pytest.mark.parametrize(
    ("statement", "parameters", "columns"),
    [
        (
            "SELECT device, avg(value) AS mean FROM plant.sensor WHERE ts > ? GROUP BY 1",
            {"1": TIME},
            {"device": pa.string(), "mean": pa.float64()},
        ),
        (
            "SELECT $word AS word, 1 AS one",
            {"word": pa.string()},
            {"word": pa.string(), "one": pa.int32()},
        ),
        (
            "INSERT INTO plant.sensor VALUES (?, ?, ?)",
            {"1": pa.string(), "2": TIME, "3": pa.float64()},
            {},
        ),
        ("UPDATE plant.sensor SET value = $2 WHERE ts < $1", {"1": TIME, "2": pa.float64()}, {}),
        ("DELETE FROM plant.sensor s WHERE s.value > $most", {"most": pa.float64()}, {}),
        ("DROP TABLE plant.sensor", {}, {}),
        ("CREATE TEMP TABLE t AS SELECT ?", {"1": pa.string()}, {}),
        ("SHOW TABLES", {}, {"name": pa.string()}),
        (
            "EXPLAIN FROM plant.sensor",
            {},
            {"explain_key": pa.string(), "explain_value": pa.string()},
        ),
    ],
)
def test_a_statement_is_described_and_not_run(plant, statement, parameters, columns):
    before = rows(plant, "FROM plant.sensor ORDER BY ALL"), rows(plant, "SHOW TABLES")
    description = plant.describe(statement)
    assert description.parameters == pa.schema(parameters)
    assert description.columns == pa.schema(columns)
    assert (rows(plant, "FROM plant.sensor ORDER BY ALL"), rows(plant, "SHOW TABLES")) == before


def test_describing_refuses_what_running_would(plant):
    for statement, words in [
        ("SELECT nothing FROM plant.sensor", "nothing"),
        ("FROM plant.sensr", "did you mean plant.sensor"),
        ("SELECT 1; SELECT 2", "exactly one"),
    ]:
        with pytest.raises(varve.Error, match=words):
            plant.describe(statement)


def test_sessions_share_threads_and_nothing_else(plant):
    def count_threads():
        return len(os.listdir("/proc/self/task"))

    before = count_threads()
    readers = [plant.stream("FROM plant.sensor, range(100000)") for _ in range(100)]
    assert count_threads() <= before
    assert readers[0].read_all().num_rows == readers[-1].read_all().num_rows == 200_000

    plant.sql("""CREATE MACRO m() AS 1; CREATE VIEW v AS SELECT 1; CREATE TYPE mood AS ENUM ('a');
                 CREATE SEQUENCE s; SET GLOBAL default_order = 'DESC';
                 PRAGMA default_collation = nocase;
                 SET TimeZone = 'Asia/Tokyo'; ATTACH ':memory:' AS other""")

    def sees():
        for query in "SELECT m()", "FROM v", "SELECT 'a'::mood", "SELECT nextval('s')":
            with pytest.raises(varve.Error):
                plant.sql(query)
        return rows(
            plant,
            """SELECT first(range ORDER BY range), 'a' = 'A', current_setting('TimeZone'),
                 (SELECT value FROM other.sensor) FROM range(3)""",
        )

    assert in_another_session(sees) == [(0, False, "UTC", 7)]
    assert rows(plant, "SELECT first(range ORDER BY range), 'a' = 'A' FROM range(3)") == [(2, True)]


def test_a_plan_serves_other_constants_and_never_the_old_ones(plant):
    shapes = [
        "SELECT count(*) FROM {t} WHERE value > {n} AND device <> {s}",
        "SELECT count(*) FROM {t} WHERE value BETWEEN -{n} AND {n} OR device IN ({s}, 'q')",
        "SELECT max(value) FROM {t} WHERE ts < TIMESTAMPTZ '2024-05-02 09:30'"
        " + INTERVAL ({n} * 60) MINUTE",
        "SELECT count(*), {n}, (SELECT {s} WHERE 1 < {n}) FROM {t} WHERE round(value, 1) - {n} > 0",
        "SELECT count(*) FROM (SELECT *, row_number() OVER (ORDER BY ts DESC) n FROM {t})"
        " WHERE n <= {n}",
    ]
    plant.sql("CREATE TEMP TABLE plain AS FROM plant.sensor")
    for shape in shapes:
        for number, text in [("1", "'a'"), ("0", "'b'"), ("2", "'it''s'"), ("1.5", "$$b$$")]:
            ours, theirs = (shape.format(t=t, n=number, s=text) for t in ("plant.sensor", "plain"))
            assert plant.sql(ours) == plant.sql(f"/* {number} */ FROM query(?)", [theirs]), ours


def test_a_query_cannot_write_files_unchecked(plant):
    target = Path(plant.location.removeprefix("file://"), "plant/sensor/metadata/x.csv")
    with pytest.raises(varve.UnsupportedError, match="COPY cannot be part"):
        plant.sql(f"WITH c AS (COPY (SELECT 1) TO '{target}') FROM c")
    assert not target.exists()


def test_in_an_attached_database_no_name_is_the_lakes_unless_it_says_so(plant):
    plant.sql("""ATTACH ':memory:' AS scratch; USE scratch; CREATE SCHEMA other;
                 CREATE TABLE other.sensor AS FROM varve.other.sensor;
                 UPDATE other.sensor SET value = 8""")
    assert rows(plant, "SELECT value FROM other.sensor") == [(8,)]
    plant.sql("DELETE FROM other.sensor; DROP TABLE other.sensor; USE varve")
    assert rows(plant, "SELECT value FROM other.sensor") == [(7,)]


def test_a_name_is_one_table_on_every_route(plant):
    plant.sql("CREATE TABLE pg_settings AS SELECT 'mine' AS name")
    assert rows(plant, "FROM pg_settings") == rows(plant, "FROM default.pg_settings") == [("mine",)]
    assert rows(plant, "SELECT value FROM other.sensor") == [(7,)]
    attached, checked = threading.Event(), threading.Event()

    def attach():
        plant.sql("ATTACH ':memory:' AS other; CREATE TABLE other.sensor AS SELECT 99 AS value")
        attached.set()
        checked.wait()

    thread = threading.Thread(target=attach)
    thread.start()
    try:
        assert attached.wait(60)
        assert rows(plant, "SELECT value FROM other.sensor") == [(7,)]
    finally:
        checked.set()
        thread.join()


def test_names_that_differ_in_case_are_one(plant):
    plant.sql("""CREATE TABLE IF NOT EXISTS OTHER.Sensor AS SELECT 1 AS x;
                 CREATE OR REPLACE TABLE other.SENSOR AS SELECT 2 AS x;
                 CREATE VIEW other.V AS FROM other.sensor""")
    for statement in "CREATE TABLE other.Sensor (x INT)", "ALTER TABLE other.sensor RENAME TO v":
        with pytest.raises(varve.ExistsError):
            plant.sql(statement)
    plant.sql("USE default; CREATE OR REPLACE VIEW other.v AS SELECT x + 1 FROM other.sensor")
    assert rows(plant, "SHOW ALL TABLES") == [("other.V",), ("other.sensor",), ("plant.sensor",)]
    assert rows(plant, "FROM other.v") == [(3,)]


def test_a_kept_plan_sees_a_new_table_earlier_on_the_path(plant):
    query = "SELECT b.value FROM other.sensor a, sensor b"
    plant.sql("CREATE SCHEMA first; SET search_path = first, other")
    assert rows(plant, query) == rows(plant, query) == rows(plant, query) == [(7,)]
    varve.Lake(plant.location).sql("CREATE TABLE first.sensor AS SELECT 8 AS value")
    assert rows(plant, query) == [(8,)]


def test_a_write_finds_a_table_that_another_process_made_again(plant, tmp_path):
    (tmp_path / "row.csv").write_text("device,value\nc,3\n")
    other = varve.Lake(plant.location)
    for write in [
        "INSERT INTO other.sensor VALUES ('c', 3)",
        f"COPY other.sensor FROM '{tmp_path}/row.csv'",
        "UPDATE other.sensor SET value = 3",
    ]:
        plant.sql("FROM other.sensor")
        other.sql("ALTER TABLE other.sensor RENAME TO t; ALTER TABLE other.t RENAME TO sensor")
        plant.sql(write)
    assert rows(plant, "SELECT value FROM other.sensor") == [(3,)] * 3


def test_one_sessions_settings_do_not_break_another(plant):
    plant.sql("SET disabled_optimizers = 'top_n'; SET lock_configuration = true")
    disabled = "SELECT current_setting('disabled_optimizers')"
    [(names,)] = in_another_session(lambda: rows(plant, disabled))
    assert {"join_elimination", "top_n"} <= set(names.split(","))


def test_copy_takes_several_spellings_of_null(plant, tmp_path):
    (tmp_path / "a.csv").write_text("device,value\nb,-998\nc,-999\nd,-997\n")
    plant.sql(f"COPY other.sensor FROM '{tmp_path}/a.csv' (NULL ['-999', '-998'], NULL '-997')")
    assert rows(plant, "SELECT count(*), count(value) FROM other.sensor") == [(4, 1)]


@pytest.mark.parametrize("file", ["times.csv", "times.parquet"])
@pytest.mark.parametrize("stored", ["TIMESTAMP", "TIMESTAMPTZ"])
@pytest.mark.parametrize("given", ["TIMESTAMP", "TIMESTAMPTZ"])
def test_copy_places_times_as_insert_does(lake, tmp_path, file, stored, given):
    times = f"unnest(['2024-01-01 08:00', '2024-07-01 00:30:00.5', NULL]::{given}[])"
    lake.sql(f"""SET TimeZone = 'Europe/Berlin';
        COPY (SELECT 1 AS n, {times} AS ts) TO '{tmp_path / file}';
        CREATE TABLE a (n INT, ts {stored}); COPY a FROM '{tmp_path / file}';
        CREATE TABLE b (n INT, ts {stored}); INSERT INTO b FROM '{tmp_path / file}'""")
    copied, inserted = (lake.sql(f"SELECT ts::VARCHAR FROM {t} ORDER BY 1") for t in "ab")
    assert copied == inserted
    assert copied[0][0].as_py().startswith("2024-01-01 08:00")


@pytest.mark.parametrize(
    ("value", "cause"),
    [("TIMESTAMP '2024-10-27 02:30'", "showed twice"), ("DATE '2024-01-01'", "use INSERT")],
)
def test_copy_refuses_times_of_parquet_that_it_cannot_place(lake, tmp_path, value, cause):
    lake.sql(f"""SET TimeZone = 'Europe/Berlin'; CREATE TABLE a (ts TIMESTAMPTZ);
        COPY (SELECT {value} AS ts) TO '{tmp_path}/a.parquet'""")
    with pytest.raises(varve.Error, match=cause):
        lake.sql(f"COPY a FROM '{tmp_path}/a.parquet'")
