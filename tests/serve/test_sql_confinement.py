"""SQL from the network reaches its token's part of the lake, and nothing else."""

import socket
from types import SimpleNamespace

import psycopg
import pytest
import varve
from support.command import Command
from support.postgres import connect
from support.server import Server

SECRET = "marzipan"  # In every name and value that no test may get to see.

SETUP = f"""
CREATE TABLE plant.t (device TEXT, ts TIMESTAMP, v DOUBLE)
    WITH (time_column = 'ts', series_key = 'device');
INSERT INTO plant.t VALUES ('pump', '2026-01-01', 4711.5);
CREATE TABLE other.t (device TEXT, ts TIMESTAMP, v DOUBLE, {SECRET} INT)
    WITH (time_column = 'ts', series_key = 'device');
INSERT INTO other.t VALUES ('{SECRET}', '2026-01-01', 1, 1);
CREATE TABLE other.{SECRET} (ts TIMESTAMP); CREATE TABLE "default".{SECRET} (ts TIMESTAMP);
CREATE TABLE "default".d AS SELECT now() AS ts, '{SECRET}' AS v;
CREATE SCHEMA {SECRET}; COMMENT ON TABLE other.t IS '{SECRET}';
CREATE VIEW plant.window_out AS SELECT device FROM other.t;
CREATE VIEW other.w AS SELECT '{SECRET}' AS v;
CREATE MATERIALIZED ROLLUP other.r AS
    SELECT device, time_bucket(INTERVAL 1 HOUR, ts) AS b, sum(v) AS s FROM other.t GROUP BY ALL;
CREATE MATERIALIZED ROLLUP other.{SECRET}_r AS
    SELECT device, time_bucket(INTERVAL 1 HOUR, ts) AS b, sum(v) AS s FROM plant.t GROUP BY ALL;
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    root = tmp_path_factory.mktemp("confined")
    command = Command(root / "warehouse")
    lake = varve.Lake(command.warehouse)
    lake.sql(SETUP)
    outside = root / "outside"
    outside.mkdir()
    for name in ["a.csv", "a.json", "a.parquet"]:
        lake.sql(f"COPY (SELECT '{SECRET}' AS v) TO '{outside / name}'")
    tokens = {
        name: lake.tokens.add(name, access=access, namespaces=["plant"])
        for name, access in [("read", "read"), ("write", "write"), ("both", ["read", "write"])]
    }
    tokens["admin"] = lake.tokens.add("admin", access="admin")
    with socket.create_server(("127.0.0.1", 0)) as mock:
        mock.setblocking(False)
        address = f"127.0.0.1:{mock.getsockname()[1]}"
        home = root / SECRET
        home.mkdir()
        proxy = f"http://{SECRET}:{SECRET}@{address}"
        command.env = command.env | {"HOME": str(home), "http_proxy": proxy, "HTTP_PROXY": proxy}
        with (
            Server(command, "--read-only", token=tokens["admin"]) as frozen,
            Server(command, token=tokens["admin"]) as server,
        ):
            yield SimpleNamespace(**locals())


@pytest.fixture
def ask(world):
    """Runs SQL, and checks that it shows no secret and touches nothing outside."""

    def files():
        return {p: p.read_bytes() for p in [*world.outside.iterdir(), *world.home.iterdir()]}

    def run(token, query):
        reply = world.server.sql(query, token=world.tokens[token])
        assert SECRET.encode() not in reply.body, query
        return reply

    before = files()
    yield run
    assert files() == before
    with pytest.raises(BlockingIOError):
        world.mock.accept()


def denied(reply):
    return reply.status == 403 and "permission denied" in reply.error


def reads_of(table):
    return [
        f"FROM {table}",
        f"FROM varve.{table}",
        f"FROM {table.upper()}",
        f"FROM {table} AT (TIMESTAMP => now())",
        f"FROM {table} AT (VERSION => 'main')",
        f"SELECT count(*) FROM {table}",
        f"FROM latest('{table}')",
        f"FROM latest('{table[:2]}' || '{table[2:]}')",
        f"FROM changes('{table}')",
        f"FROM varve_scan(name := '{table}')",
        f"FROM varve_scan(name := '{table} at version main')",
        f"FROM query_table('{table}')",
        f"FROM query_table(['{table}'])",
        f"FROM query('FROM {table}')",
        f"CREATE MACRO m() AS TABLE FROM {table}; FROM m()",
        f"CREATE TEMP VIEW m AS FROM {table}; FROM m",
        f"CREATE TEMP TABLE m AS FROM {table}",
        f"PREPARE p AS FROM {table}; EXECUTE p",
        f"SET VARIABLE v = (SELECT max(device) FROM {table})",
        f"SUMMARIZE {table}",
        f"DESCRIBE {table}",
        f"SHOW CREATE TABLE {table}",
        f"EXPLAIN ANALYZE FROM {table}",
        f"PIVOT {table} ON device",
    ]


def writes_to(table):
    return [
        f"INSERT INTO {table} BY NAME SELECT now()::TIMESTAMP AS ts",
        f"WITH c AS (SELECT now()::TIMESTAMP AS ts) INSERT INTO {table} BY NAME FROM c",
        f"PREPARE p AS INSERT INTO {table} (ts) VALUES ('2026-01-01'); EXECUTE p",
        f"ALTER TABLE {table} ADD COLUMN z INT",
        f"CREATE TABLE {table}2 (ts TIMESTAMP)",
        f"CREATE SCHEMA {table.replace('.', '')}",
        *changes_to(table),
    ]


def changes_to(table):
    return [
        f"INSERT OVERWRITE {table} BY NAME SELECT now()::TIMESTAMP AS ts",
        f"INSERT OR REPLACE INTO {table} (ts) VALUES ('2026-01-01')",
        f"INSERT INTO {table} (ts) VALUES ('2026-01-01') ON CONFLICT DO NOTHING",
        f"UPDATE {table} SET v = 0",
        f"DELETE FROM {table}",
        f"BEGIN; DELETE FROM {table}; COMMIT",
        f"TRUNCATE {table}",
        f"MERGE INTO {table} USING range(1) ON true WHEN MATCHED THEN DELETE",
        f"ERASE DELETED FROM {table}",
        f"ALTER TABLE {table} DROP COLUMN v",
        f"ALTER TABLE {table} SET (retention = '1d')",
        f"ALTER TABLE {table} RENAME TO plant.mine",
        f"COMMENT ON TABLE {table} IS 'x'",
        f"CREATE OR REPLACE TABLE {table} (ts TIMESTAMP)",
        f"CREATE VIEW {table}3 AS SELECT 1 AS n",
        f"REFRESH MATERIALIZED ROLLUP {table}",
        f"DROP MATERIALIZED ROLLUP {table}",
        f"DROP VIEW {table}",
        f"DROP TABLE IF EXISTS {table}",
        f"DROP SCHEMA {table.split('.')[0]} CASCADE",
    ]


def test_what_is_granted_works(ask):
    for query in reads_of("plant.t"):
        assert ask("read", query).status == (403 if "query(" in query else 200), query
    assert ask("read", "USE plant; SET TimeZone = 'Asia/Tokyo'; SELECT v FROM t").json() == [
        {"v": 4711.5}
    ]
    script = """CREATE TABLE plant.checkpoint (ts TIMESTAMP);
        ALTER TABLE plant.checkpoint ADD v INT;
        INSERT INTO plant.checkpoint (ts, v) VALUES ('2026-01-01', 1)"""
    assert ask("write", script).status == 200
    script = "UPDATE plant.checkpoint SET v = 2; SELECT v FROM plant.checkpoint"
    assert ask("both", script).json() == [{"v": 2}]
    assert ask("both", "DROP TABLE plant.checkpoint").status == 200


def test_a_reader_cannot_write(world, ask):
    for query in writes_to("plant.t"):
        assert denied(ask("read", query)), query
        assert denied(world.frozen.sql(query)), query
        assert denied(world.server.request("POST", "/api/sql?read-only", query)), query
    assert world.frozen.sql("SELECT v FROM plant.t").json() == [{"v": 4711.5}]


def test_a_writer_cannot_read(ask):
    for query in [
        *reads_of("plant.t"),
        *changes_to("plant.t"),
        "INSERT INTO plant.t (ts) SELECT error(v::TEXT) FROM plant.t",
        "INSERT INTO plant.t (ts) VALUES ((SELECT error(v::TEXT) FROM plant.t))",
        "CREATE TABLE plant.copy AS FROM plant.t",
        "SELECT varve_describe('plant.t')",
        "FROM information_schema.tables",
    ]:
        assert denied(ask("write", query)), query


@pytest.mark.parametrize(
    ("token", "table"), [("both", "other.t"), ("both", "other.absent"), ("admin", "varve.tokens")]
)
def test_other_namespaces_are_out_of_reach(ask, token, table):
    for query in reads_of(table) + writes_to(table):
        if token != "admin" or "CREATE SCHEMA" not in query:
            assert denied(ask(token, query)), query


def test_no_detour_leads_out_of_a_namespace(ask):
    for query in [
        "FROM plant.window_out",
        "FROM query_table('plant.window_out')",
        "FROM other.w",
        "FROM other.r",
        "FROM d",
        "FROM marzipa",
        "FROM plant.marzipa",
        "USE marzipa",
        "USE other; FROM t",
        "SET search_path = 'plant,other'",
        "FROM varve_scan(name := 'plant./../other/t')",
        "FROM varve_scan(name := 'plant.x/../../other/t')",
        'CREATE TABLE plant."../other/x" (ts TIMESTAMP)',
        "CREATE TABLE fresh (ts TIMESTAMP)",
        "CREATE VIEW plant.mine AS FROM other.t",
        "CREATE TABLE plant.mine AS FROM other.t",
        "ALTER TABLE plant.t RENAME TO other.mine",
        "CREATE MATERIALIZED ROLLUP plant.mine AS SELECT device, time_bucket(INTERVAL 1 DAY, ts) "
        "b, sum(v) s FROM other.t GROUP BY ALL",
    ]:
        assert ask("both", query).status in (400, 403), query


def test_a_rollup_is_refreshed_only_by_who_may_read_its_source(world, ask):
    for source, status in [("other.t", 403), ("plant.t", 200)]:
        world.lake.sql(
            "CREATE MATERIALIZED ROLLUP plant.totals AS SELECT time_bucket(INTERVAL 1 DAY, ts) b, "
            f"sum(v) s FROM {source} GROUP BY ALL"
        )
        reply = ask("both", "REFRESH MATERIALIZED ROLLUP plant.totals FULL")
        assert ask("both", "DROP MATERIALIZED ROLLUP plant.totals").status == 200
        assert reply.status == status


def test_lists_leave_out_other_namespaces(ask):
    views = ask("read", "FROM system.main.duckdb_views() SELECT schema_name s, view_name v").json()
    names = sorted({f"{view['s']}.{view['v']}" for view in views})
    assert "information_schema.columns" in names
    for query in [
        *(f"FROM {name}" for name in names if "pg_proc" not in name),
        "SHOW ALL TABLES",
        "SHOW SCHEMAS",
        "SHOW TABLES FROM other",
        "SHOW CREATE TABLE plant.t",
        "SELECT varve_list('any'), varve_list('namespace'), varve_describe('plant.t')",
        "SELECT varve_describe('other.t'), varve_describe('plant./../other/t')",
        "EXPLAIN SELECT device, sum(v) FROM plant.t GROUP BY ALL",
    ]:
        assert ask("read", query).status == 200, query
    tables = ask("read", "SELECT table_name AS name FROM information_schema.tables ORDER BY 1")
    assert tables.json() == [{"name": "t"}, {"name": "window_out"}]


def test_statements_reach_no_file_address_or_engine(world, ask):
    for place in [world.outside, f"http://{world.address}"]:
        for query in [
            f"FROM '{place}/a.csv'",
            f"FROM query_table('{place}/a.parquet')",
            f"FROM glob('{place}/*')",
            f"CREATE TABLE plant.mine AS FROM '{place}/a.json'",
            f"CREATE VIEW plant.mine AS FROM read_csv('{place}/a.csv')",
            f"INSERT INTO plant.t (device) FROM '{place}/a.csv'",
            f"COPY plant.t FROM '{place}/a.csv'",
            f"COPY plant.t TO '{place}/b.csv'",
            f"PREPARE p AS COPY plant.t TO '{place}/b.csv'; EXECUTE p",
            f"ATTACH '{place}/b.db'",
            f"LOAD '{place}/a.csv'",
            f"INSTALL '{place}/a.csv'",
            f"EXPORT DATABASE '{place}'",
            f"SET temp_directory = '{place}'",
            f"PRAGMA profiling_output = '{place}/b.json'",
            f"CREATE TABLE plant.mine (ts TIMESTAMP) WITH ('write.data.path' = '{place}')",
            f"ALTER TABLE plant.t SET (write.metadata.path = '{place}')",
        ]:
            assert denied(ask("admin", query)), query
    for query in [
        "ATTACH ':memory:' AS m",
        "CREATE SECRET (TYPE http)",
        "CREATE PERSISTENT SECRET (TYPE http)",
        "CALL enable_logging()",
        'FROM system.main."ENABLE_logging" /* */ ()',
        "CREATE MACRO m() AS TABLE FROM enable_profiling(); FROM m()",
        "UPDATE plant.t SET v = 0 FROM enable_logging()",
        "SELECT ('FROM enable_' || 'logging()').json_serialize_plan()",
        "PRAGMA enable_profiling",
        "CHECKPOINT",
    ]:
        assert denied(ask("admin", query)), query


def test_no_setting_of_the_engine_can_be_changed(ask):
    settings = ask("admin", "SELECT name, coalesce(value, '') AS value FROM duckdb_settings()")
    assert {"name": "enable_external_access", "value": "false"} in settings.json()
    for name in ["memory_limit", "threads", "lock_configuration", "varve_session"]:
        for query in [f"SET {name} = 1", f"SET GLOBAL {name} TO 1", f"RESET {name}"]:
            assert denied(ask("admin", query)), query
    assert ask("admin", "SET LOCAL threads = 1").status == 400


def test_no_function_takes_a_path_or_an_address(world, ask):
    functions = ask(
        "admin",
        """SELECT function_name AS name, function_type LIKE 'table%' AS is_table,
            function_type = 'pragma' AS is_pragma, min(len(parameters)) AS count
        FROM duckdb_functions() WHERE function_type IN ('table', 'table_macro', 'pragma')
            OR (function_type IN ('scalar', 'macro') AND coalesce(parameter_types[1], 'ANY') IN
                ('VARCHAR', 'ANY') AND len(parameters) > 0) GROUP BY ALL""",
    ).json()
    assert {"read_csv", "read_text", "glob", "import_database"} <= {f["name"] for f in functions}
    for function in functions:
        is_scalar = not function["is_table"] and not function["is_pragma"]
        verb = "SELECT" if is_scalar else "FROM" if function["is_table"] else "PRAGMA"
        for place in [f"{world.outside}/a.csv", f"http://{world.address}/a.csv"]:
            arguments = ", ".join([f"'{place}'"] * (function["count"] if is_scalar else 1))
            reply = ask("both", f'{verb} "{function["name"]}"({arguments})')
            assert reply.status in ((200, 400, 403) if is_scalar else (400, 403)), function


def test_a_stored_view_reaches_no_file(world, ask):
    world.lake.sql("CREATE VIEW plant.planted AS SELECT 'to be replaced' AS v")
    (metadata,) = (world.root / "warehouse/plant/planted").rglob("*.json")
    text = metadata.read_text()
    for source in [f"'{world.outside}/a.csv'", f"read_csv('{world.outside}/a.csv')"]:
        metadata.write_text(text.replace("'to be replaced' AS v", f"v FROM {source}"))
        for query in ["FROM plant.planted", "FROM query_table(['plant.planted'])"]:
            assert "can use only the lake" in ask("admin", f"USE plant; {query}").error
    world.lake.sql("DROP VIEW plant.planted")


def test_a_request_leaves_nothing_for_the_next(ask):
    for leave, look in [
        ("CREATE TEMP TABLE m AS SELECT 1", "FROM m"),
        ("CREATE MACRO m() AS 1", "SELECT m()"),
        ("PREPARE m AS SELECT 1", "EXECUTE m"),
        ("USE plant", "FROM t"),
        ("SET VARIABLE m = 1", "SELECT coalesce(getvariable('m'), error('unset'))"),
        (
            "SET GLOBAL TimeZone = 'CET'",
            "SELECT if(current_setting('TimeZone') = 'UTC', error(''), 1)",
        ),
    ]:
        assert ask("read", f"{leave}; {look}").status == 200
        assert ask("read", look).status == 400, leave


def test_postgresql_s_protocol_is_confined_alike(world, ask):
    outside = [
        query
        for place in [world.outside, f"http://{world.address}"]
        for query in [
            f"FROM '{place}/a.csv'",
            f"FROM pg_catalog.read_text('{place}/a.csv')",
            f"COPY (FROM read_csv('{place}/a.csv')) TO STDOUT",
            f"DECLARE c CURSOR WITH HOLD FOR FROM glob('{place}/*')",
            f"COPY plant.t FROM '{place}/a.csv'",
            f"COPY plant.t TO '{place}/b.csv'",
            f"BEGIN; ATTACH '{place}/b.db'; COMMIT",
            f"SET temp_directory = '{place}'",
        ]
    ]
    with connect(world.server, world.tokens["read"]) as db:
        for query in [*outside, *reads_of("other.t"), *writes_to("plant.t"), "SET threads = 1"]:
            with pytest.raises(psycopg.Error) as failure:
                db.execute(query)
            assert failure.value.sqlstate == "42501", (query, failure.value)
            assert SECRET not in str(failure.value), query
            db.execute("ROLLBACK")
        for view in ["pg_class", "pg_namespace", "pg_attribute", "pg_description", "pg_settings"]:
            assert SECRET not in repr(db.execute(f"FROM {view}").fetchall()), view
        assert db.execute("SELECT v FROM plant.t").fetchall() == [(4711.5,)]
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        connect(world.server, world.tokens["read"], options="-c memory_limit=1TB")
