"""Views, stored in the lake or kept by a session."""

import pyarrow as pa
import pytest
import varve
from support.command import Command


@pytest.fixture
def plant(lake):
    lake.sql("""CREATE TABLE plant.sensor (device STRING, ts TIMESTAMPTZ, value DOUBLE)
                  WITH (time_column = 'ts', series_key = 'device');
                INSERT INTO plant.sensor VALUES
                  ('a', '2024-05-02 10:00', 1), ('a', '2024-05-02 11:00', 5),
                  ('b', '2024-05-02', 9)""")
    return lake


def column(lake, query):
    return lake.sql(query)[0].to_pylist()


def test_a_view_is_stored_if_it_has_a_namespace_or_follows_use(plant):
    plant.sql("CREATE VIEW mine AS FROM plant.sensor")
    assert plant.sql_stats()["temporary_view"]
    plant.sql("CREATE VIEW alarms.high (name, level) AS SELECT device, value FROM plant.sensor")
    plant.sql("USE plant; CREATE VIEW low AS FROM sensor WHERE value < 2")
    plant.sql("CREATE TEMP VIEW also AS FROM low")
    assert "temporary_view" not in plant.sql_stats()

    other = varve.Lake(plant.location)
    assert other.views() == ["alarms.high", "plant.low"]
    assert column(other, "SELECT max(level) FROM alarms.high h(k) WHERE k = 'a'") == [5]
    assert column(other, "SELECT plant.low.value FROM plant.low") == [1]
    kinds = "SELECT table_type FROM information_schema.tables ORDER BY table_name"
    assert column(other, kinds) == ["VIEW", "VIEW", "BASE TABLE"]
    assert column(other, "SHOW CREATE VIEW plant.low") == [
        "CREATE VIEW plant.low AS FROM sensor WHERE value < 2;"
    ]


def test_a_stored_view_means_the_same_to_every_reader(plant):
    plant.sql("USE plant; CREATE VIEW peak AS SELECT max(value) AS v FROM sensor")
    reader = varve.Lake(plant.location)
    reader.sql("""CREATE TEMP TABLE sensor AS SELECT 0 AS value;
                  CREATE MACRO through() AS TABLE FROM plant.peak""")
    for query in [
        "WITH sensor AS (SELECT 0 AS value) FROM plant.peak",
        "FROM through()",
        "FROM query('FROM plant.peak')",
        "PIVOT plant.peak ON v > 0 USING max(v) GROUP BY v",
    ]:
        assert column(reader, query) == [9], query
    plant.sql("CREATE OR REPLACE VIEW peak AS SELECT min(value) AS v FROM sensor")
    assert column(reader, "WITH sensor AS (SELECT 0 AS value) FROM plant.peak") == [1]
    assert column(reader, "FROM through()") == [1]


def test_routes_and_functions_reach_into_views(plant):
    plant.sql("""CREATE VIEW plant.means AS
                   SELECT device, avg(value) AS mean FROM plant.sensor GROUP BY 1;
                 CREATE VIEW plant.hours AS
                   SELECT *, date_trunc('hour', ts) AS hour FROM plant.sensor""")
    assert column(plant, "SELECT mean FROM plant.means ORDER BY 1") == [3, 9]
    assert plant.sql_stats()["route"] == "aggregate"
    used = """SELECT counter_diff(ts, value) FROM plant.hours WHERE device = 'a'
              GROUP BY hour ORDER BY 1"""
    assert column(plant, used) == [0, 4]


@pytest.mark.parametrize(
    "query",
    [
        "FROM 'secret.csv'",
        "FROM read_text('secret.csv')",
        "FROM query('FROM ''secret.csv''')",
        "SELECT (SELECT count(*) FROM glob('*'))",
        'WITH RECURSIVE "secret.csv" AS (FROM "secret.csv" UNION ALL SELECT 1 WHERE false)'
        ' FROM "secret.csv"',
        "FROM secret.csv",
        "WITH csv AS (SELECT 1) FROM recurring.csv",
        "SELECT json_serialize_plan($$FROM 'secret.csv'$$)",
        "SELECT current_setting('temp_directory')",
        "FROM own",
        "FROM temp.own",
        "FROM duckdb_settings()",
        "WITH w AS (COPY (SELECT 1) TO 'made.csv') SELECT 1",
        "WITH w AS (DELETE FROM own RETURNING *) FROM w",
        "SELECT 1; DROP TABLE plant.sensor",
        "FROM plant.v",
    ],
)
def test_a_stored_view_reads_only_the_lake(plant, tmp_path, monkeypatch, query):
    monkeypatch.chdir(tmp_path)
    for name in "secret.csv", "recurring.csv":
        (tmp_path / name).write_text("a\n1\n")
    plant.sql("CREATE TEMP TABLE own AS SELECT 1; CREATE VIEW plant.v AS SELECT 1")
    if ";" not in query:
        with pytest.raises(varve.Error):
            plant.sql(f"CREATE OR REPLACE VIEW plant.v AS {query}")
        assert column(plant, "FROM plant.v") == [1]

    plant.create_view("plant.v", query, pa.schema({"a": pa.int32()}), replace=True)
    for reading in "FROM plant.v", "FROM query('FROM plant.v')":
        with pytest.raises(varve.Error):
            plant.sql(reading)
    assert not (tmp_path / "made.csv").exists()
    assert column(plant, "FROM own") == [1]
    assert plant.tables() == ["plant.sensor"]


def test_views_and_tables_are_not_taken_for_each_other(plant):
    plant.sql("CREATE VIEW plant.v AS SELECT ts - ts AS span, * FROM plant.sensor")
    for statement, words in [
        ("DELETE FROM plant.v", "is a view"),
        ("INSERT INTO plant.v FROM plant.v", "is a view"),
        ("DROP TABLE plant.v", "use DROP VIEW"),
        ("DROP VIEW plant.sensor", "is a table"),
        ("CREATE OR REPLACE VIEW plant.sensor AS SELECT 1", "exists|is a table"),
        ("CREATE VIEW plant.v AS SELECT 1", "exists"),
        ("FROM plant.v AT (VERSION => 1)", "is a view"),
    ]:
        with pytest.raises(varve.Error, match=words):
            plant.sql(statement)
    plant.sql("COMMENT ON VIEW plant.v IS 'Spans'; ALTER VIEW plant.v RENAME TO w")
    assert column(plant, "SELECT comment FROM duckdb_views WHERE view_name = 'w'") == ["Spans"]
    plant.sql("DROP VIEW plant.w; DROP VIEW IF EXISTS plant.w")
    assert (plant.tables(), plant.views()) == (["plant.sensor"], [])


def test_the_command_takes_a_namespace_and_parameters(plant):
    varve_command = Command(plant.location)
    said = varve_command.run("sql", "CREATE VIEW v AS FROM plant.sensor").stderr
    assert "ends with the session" in said
    assert not varve_command.run(
        "sql", "--namespace", "plant", "CREATE VIEW v AS FROM sensor"
    ).stderr
    assert "plant.v" in varve_command.run("ls").stdout
    query = "SELECT value FROM v WHERE device = $device AND ts > $since LIMIT $n"
    values = ["--param", "since=2024-05-02 10:30", "--param", "device=a", "--param", "n=5"]
    printed = varve_command.run("sql", "--namespace", "plant", "--format", "csv", *values, query)
    assert printed.stdout.split() == ["value", "5.0"]


def test_the_commands_numbers_are_not_rounded_and_its_keys_stay_text(lake):
    lake.sql("""CREATE TABLE t AS
                FROM (VALUES (1, '1.1', 0e0), (2, '1.10', 0e0), (3, '7', 0e0)) v(n, k, v)""")

    def run(statement, **values):
        flags = [word for name, value in values.items() for word in ("--param", f"{name}={value}")]
        return Command(lake.location)("sql", "--format", "csv", *flags, statement).split()[1:]

    assert run("UPDATE t SET v = n * $f; SELECT sum(v) FROM t", f="0.25") == ["1.5"]
    assert run("SELECT $a < $b AS less", a=9, b=10) == ["true"]
    assert run("CREATE TABLE u AS FROM t WHERE k = $k; SELECT n FROM u", k="1.10") == ["2"]
    assert run("DELETE FROM t WHERE n <= $x OR k = $k; SELECT n FROM t", x="1.6", k=7) == ["2"]


@pytest.mark.parametrize("kind", ["VIEW plant.v", "TEMP VIEW v"])
def test_a_view_that_lost_a_column_does_not_take_its_readers(plant, kind):
    plant.sql(f"USE plant; CREATE {kind} AS SELECT device, value FROM sensor")
    plant.sql("ALTER TABLE sensor RENAME value TO level")
    for query in "FROM (SELECT 42 AS value), v", "SELECT 42 AS value, (SELECT max(v.value) FROM v)":
        with pytest.raises(varve.InvalidError, match="value"):
            plant.sql(query)


def test_a_views_columns_have_the_names_of_its_schema(plant):
    schema = pa.schema({"name": pa.string(), "peak": pa.float64()})
    plant.create_view("plant.v", "SELECT device, max(value) FROM sensor GROUP BY device", schema)
    assert plant.sql("FROM plant.v WHERE peak > 5").to_pylist() == [{"name": "b", "peak": 9}]
