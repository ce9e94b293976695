"""PostgreSQL's protocol and dialect, with psycopg as the judge of both encodings."""

import datetime as dt
import itertools
import math
import random
import struct
import subprocess
import threading
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import pandas as pd
import psycopg
import pytest
import sqlalchemy
from psycopg import errors
from support.command import Command
from support.postgres import connect
from support.server import Server, eventually

ENDLESS = "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1"
NOON = dt.datetime(2024, 5, 2, 12, tzinfo=dt.UTC)
numbers = itertools.count()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Server(Command(tmp_path_factory.mktemp("postgres") / "warehouse")) as server:
        with connect(server) as db:
            db.execute(
                """CREATE TABLE plant.sensor (ts TIMESTAMPTZ NOT NULL, device TEXT, value DOUBLE)
                   WITH ("time-column" = 'ts', "series-key" = 'device');
                   INSERT INTO plant.sensor SELECT '2024-05-02 12:00Z'::TIMESTAMPTZ
                   + to_minutes(range), 'd' || range % 2, range FROM range(10)"""
            )
        yield server


@pytest.fixture(scope="module")
def db(shared):
    """For tests that leave it as they found it."""
    with connect(shared) as connection:
        yield connection


@pytest.fixture
def own(shared):
    with connect(shared) as connection:
        yield connection


@pytest.fixture
def table(db):
    name = f"scratch.t{next(numbers)}"
    db.execute(f"CREATE TABLE {name} (n BIGINT, s TEXT)")
    return name


def one(db, query, *values, **options):
    return db.execute(query, values or None, **options).fetchone()[0]


# Values.

VALUES = [
    (True, "bool"),
    (-(2**15), "int2"),
    (2**31 - 1, "int4"),
    (-(2**63), "int8"),
    (0.1, "float8"),
    (-1.5e300, "float8"),
    (math.inf, "float8"),
    (Decimal("-12345678.000120"), "numeric"),
    (Decimal("0.00000001"), "numeric"),
    (Decimal("0"), "numeric"),
    (Decimal("1" + "0" * 30), "numeric"),
    ("it's \\ é 🌊 $1 ? -- ;", "text"),
    ("", "text"),
    ("007", "text"),
    (b"\0\xff\\x'", "bytea"),
    (b"", "bytea"),
    (dt.date(1, 1, 1), "date"),
    (dt.time(23, 59, 59, 999999), "time"),
    (dt.datetime(1969, 12, 31, 23, 59, 59, 1), "timestamp"),
    (NOON, "timestamptz"),
    (uuid.UUID(int=2**127 + 5), "uuid"),
    (dt.timedelta(days=-3, microseconds=5), "interval"),
    ([1, None, 3], "int2[]"),
    ([1.5, -0.25], "float8[]"),
    ([b"\0", b"a"], "bytea[]"),
    ([NOON, None], "timestamptz[]"),
]


@pytest.mark.parametrize("binary", [False, True])
def test_values_come_back_as_they_were_sent(db, binary):
    for sent in ("%t", "%b"):
        cursor = db.execute(
            f"SELECT {', '.join([sent] * len(VALUES))}", [v for v, _ in VALUES], binary=binary
        )
        assert list(cursor.fetchone()) == [value for value, _ in VALUES]
        names = [column.type_display.split("(")[0] for column in cursor.description]
        assert names == [name for _, name in VALUES]


@pytest.mark.parametrize("binary", [False, True])
def test_random_numbers_and_times_are_exact(own, binary):
    rng = random.Random(binary)
    doubles = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(200)]
    doubles = [x for x in doubles if x == x] + [rng.random() * 10**e for e in range(-8, 20)]
    decimals = [
        Decimal(rng.randrange(-(10**n), 10**n)).scaleb(-rng.randrange(n)) for n in range(1, 28)
    ]
    spans = [dt.timedelta(microseconds=rng.randrange(-(10**n), 10**n)) for n in range(1, 16)]
    times = [
        NOON + dt.timedelta(microseconds=rng.randrange(-(4 * 10**15), 10**14)) for _ in range(50)
    ]
    sent = [*doubles, *decimals, *spans, *times]
    own.execute("SET TIME ZONE 'Asia/Kolkata'")
    got = own.execute(f"SELECT {', '.join(['%b'] * len(sent))}", sent, binary=binary).fetchone()
    assert list(got) == sent
    assert got[-1].tzinfo == ZoneInfo("Asia/Kolkata")


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("3::DOUBLE", "3"),
        ("1e15::DOUBLE", "1e+15"),
        ("-1234567::REAL", "-1.234567e+06"),
        ("0.00001::DOUBLE", "1e-05"),
        ("'nan'::DOUBLE", "NaN"),
        ("'-infinity'::TIMESTAMPTZ", "-infinity"),
        ("make_date(-43, 3, 15)", "0044-03-15 BC"),
        ("'12345-01-02 03:04:05.25'::TIMESTAMP", "12345-01-02 03:04:05.25"),
        ("'2024-01-02 03:04:05.123456789'::TIMESTAMP_NS", "2024-01-02 03:04:05.123456"),
        ("INTERVAL '14 months -3 days 100 hours'", "1 year 2 mons -3 days +100:00:00"),
        ("INTERVAL '0 days'", "00:00:00"),
        ("['a b', '', 'null', NULL, 'q\"', 'x']", '{"a b","","null",NULL,"q\\"",x}'),
        ("{a: [1, 2], b: 'x'}", '{"a":[1,2],"b":"x"}'),
        ("18446744073709551615::UBIGINT", "18446744073709551615"),
    ],
)
def test_text_is_spelled_as_postgresql_does(db, expression, text):
    assert db.execute(f"SELECT {expression}").pgresult.get_value(0, 0).decode() == text


def test_counts_of_every_length(db):
    rows = db.execute("SELECT nullif(range, 7) FROM range(-11, 10011)").pgresult
    expected = [None if n == 7 else b"%d" % n for n in range(-11, 10011)]
    assert [rows.get_value(row, 0) for row in range(rows.ntuples)] == expected


def test_the_catalog_has_the_types_that_results_have(db):
    db.execute(
        """CREATE TABLE scratch.kinds (a BOOLEAN, b INT, c BIGINT, d REAL, e DOUBLE,
           f DECIMAL(9, 2), g DATE, h TIME, i TIMESTAMP, j TIMESTAMPTZ, k TEXT, l BLOB, m INT[],
           n STRUCT(x INT), o INT[][], p TIMESTAMP_NS, q UUID) WITH ("time-column" = 'none')"""
    )
    result = db.execute("FROM scratch.kinds").pgresult
    listed = db.execute(
        "SELECT atttypid, atttypmod FROM pg_attribute WHERE attrelid = 'scratch.kinds'::regclass "
        "ORDER BY attnum"
    )
    assert listed.fetchall() == [(result.ftype(i), result.fmod(i)) for i in range(result.nfields)]
    key = uuid.uuid4()
    db.execute("INSERT INTO scratch.kinds (q) VALUES (%s)", [key])
    for binary in (False, True):
        assert one(db, "SELECT q FROM scratch.kinds WHERE q = %s", key, binary=binary) == key


# The dialect.


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("7 / 2", 3),
        ("-7 / 2", -3),
        ("7 / 2.0", 3.5),
        ("7::float / 2", 3.5),
        ("7 / 2.0::int", 3),
        ("'7 / 2'", "7 / 2"),
        ("'abc' SIMILAR TO 'a%' AND 'abc' SIMILAR TO '_(b|x)[[:alpha:]%]'", True),
        ("'abc' SIMILAR TO 'a.c' OR 'abc' SIMILAR TO 'b|c' OR 'ab' SIMILAR TO 'a\\_'", False),
        ("'a.c' NOT SIMILAR TO 'a.c'", False),
        ("extract(second FROM TIMESTAMP '2024-01-01 00:00:59.7')::float", 59.7),
        ("date_part('milliseconds', TIME '00:00:01.0005')", 1000.5),
        ("(TIMESTAMPTZ '2024-01-01 12:00Z' AT TIME ZONE 'UTC+2')::text", "2024-01-01 10:00:00"),
        ("INTERVAL '1 hour' / 2", dt.timedelta(minutes=30)),
        ("1.23456::numeric", Decimal("1.23456")),
        ("CAST(1.23456 AS numeric) + (SELECT name FROM (SELECT 1 AS name))", Decimal("2.23456")),
        ("CAST(0.1 AS float)::text::float = 0.1::float AND CAST(0.1 AS float) = 0.1::float8", True),
        ("(SELECT count(*) FROM (SELECT generate_series(1, 3)))", 3),
        ("now() - (now() - '1 day')", dt.timedelta(days=1)),
        ("'a_b' LIKE 'a\\_b' AND 'axb' NOT LIKE 'a\\_b'", True),
        ("2 = ANY('{1, 2}') AND 'c' <> ALL('{a,b}') AND NOT 1 = ANY('{}')", True),
        ("""'{{"a''","b\\\\"},{NULL,c d}}'::text[]""", [["a'", "b\\"], [None, "c d"]]),
        ("""'{"a": [1]}'::jsonb -> 'a'""", [1]),
        ("'\\x00ff'::bytea", b"\0\xff"),
        ("to_char(TIMESTAMP '2024-05-02 15:04:05.678', 'YYYY-MM-DD HH24:MI:SS.MS')",
         "2024-05-02 15:04:05.678"),
        ("""to_char(DATE '2024-05-02', 'Day|FMMonth FMDD|MON dy|"Q"Q HH12 am%')""",
         "Thursday |May 2|MAY thu|Q2 12 am%"),
        ("to_timestamp('02/05/2024 12', 'DD/MM/YYYY HH24')", NOON),
        ("quote_ident('a') || quote_ident('select') || quote_ident('A\"')", 'a"select""A"""'),
        ("parse_ident('Plant.\"A.b\"')", ["plant", "A.b"]),
        ("current_user || current_schema()", "adaplant"),
        ("'sensor'::regclass::regclass::text", "sensor"),
        ("(SELECT setting FROM pg_settings WHERE name = 'TimeZone')", "UTC"),
    ],
)  # fmt: skip
def test_expressions_mean_what_they_do_in_postgresql(db, expression, value):
    assert one(db, f"SELECT {expression}") == value


def test_a_stored_view_divides_alike_for_every_reader(db, shared):
    db.execute("CREATE VIEW scratch.halves AS SELECT 7 / 2 AS half")
    shared.command.rows("CREATE VIEW scratch.fractions AS SELECT 7 / 2 AS half")
    assert shared.rows("FROM scratch.halves") == [["3"]]
    assert one(db, "FROM scratch.fractions") == 3.5


def test_lists_filter_and_text_is_never_rounded(db):
    count = "SELECT count(*) FROM sensor WHERE "
    assert one(db, count + "device = ANY(%s)", ["d1", "no'ne"]) == 5
    assert one(db, count + "value = ANY(%s)", [1.0, 2.5]) == 1
    assert one(db, count + "device = ANY(%s)", []) == 0
    assert one(db, count + "value > %s", "7.5") == 2
    with pytest.raises(errors.InvalidTextRepresentation):
        one(db, count + "value::INT > %s", "7.5")
    assert len(db.execute("FROM sensor LIMIT %s OFFSET %s", (3, 8)).fetchall()) == 2


def test_columns_have_their_usual_names(db):
    cursor = db.execute("SELECT count(*), max(value)::INT, 1 + 1, min(ts), min(value) FROM sensor")
    names = [column.name for column in cursor.description]
    assert names[:3] == ["count", "max", "?column?"] and len(set(names)) == 5


def test_what_a_dashboard_asks(db):
    for nothing in ("-- ping", ";"):
        assert db.execute(nothing).pgresult.status == psycopg.pq.ExecStatus.EMPTY_QUERY
    assert repr(one(db, "SELECT current_setting('server_version_num')::int/100")) == "1400"
    assert db.execute("SELECT extversion FROM pg_extension WHERE extname = 'x'").fetchall() == []

    path = "string_to_array(current_setting('search_path'), ',')"
    on_path = f"""quote_ident(table_schema) IN (SELECT trim(s[i]) FROM
        generate_series(array_lower({path}, 1), array_upper({path}, 1)) AS i, {path} s
        WHERE s[i] <> user)"""
    tables = f"SELECT quote_ident(table_name) FROM information_schema.tables WHERE {on_path}"
    assert db.execute(tables).fetchall() == [("sensor",)]
    columns = db.execute(
        """SELECT quote_ident(column_name), data_type FROM information_schema.columns
           WHERE array_length(parse_ident('plant.sensor'), 1) = 2
           AND table_name = (parse_ident('plant.sensor'))[2] ORDER BY ordinal_position LIMIT 3"""
    )
    kinds = {"ts": "timestamp with time zone", "device": "text", "value": "double precision"}
    assert dict(columns.fetchall()) == kinds

    for bucket in ("floor(extract(epoch from ts)/300)*300", "epoch(time_bucket('300.000s', ts))"):
        panel = f"""SELECT {bucket} AS "time", avg(value) FROM sensor WHERE ts BETWEEN
            '2024-05-02T12:00:00Z' AND '2024-05-02T12:08:00.5Z' GROUP BY 1 ORDER BY 1"""
        cursor = db.execute(panel)
        assert cursor.fetchall() == [(NOON.timestamp(), 2), (NOON.timestamp() + 300, 6.5)]
        assert cursor.statusmessage == "SELECT 2"
        assert "aggregate" in str(db.execute(f"EXPLAIN {panel}").fetchall())


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_pandas(shared):
    with connect(shared, autocommit=False) as db:
        frame = pd.read_sql(
            "SELECT * FROM sensor WHERE ts > %(t)s ORDER BY ts", db, params={"t": NOON}
        )
    url = f"postgresql+psycopg://ada:{shared.token}@{shared.postgres}/plant"
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    assert len(pd.read_sql("SELECT * FROM sensor", engine)) == 10
    assert sqlalchemy.inspect(engine).get_table_names() == ["sensor"]
    frame.to_sql("frame", engine, schema="scratch", index=False)
    assert len(pd.read_sql("SELECT * FROM scratch.frame", engine)) == 9
    assert list(frame.value) == list(range(1, 10)) and frame.ts[0] == NOON + dt.timedelta(minutes=1)


def test_settings(shared):
    options = "-c statement_timeout=1min --search_path=public,plant"
    with connect(shared, dbname="postgres", application_name="it's", options=options) as db:
        assert (
            one(db, "SHOW statement_timeout") == "1min" and one(db, "SHOW search_path") == "plant"
        )
        assert db.info.parameter_status("application_name") == "it's"
        db.execute("SET application_name TO other; SET DateStyle = ISO, MDY")
        with db.transaction():
            db.execute("SET LOCAL application_name = 'brief'")
            assert one(db, "SELECT current_setting('application_name')") == "brief"
        assert one(db, "SELECT current_setting('application_name')") == "other"
        with pytest.raises(errors.FeatureNotSupported):
            db.execute("SET client_encoding = 'LATIN1'")
        db.execute("CREATE TEMP TABLE mine (n INT)")
        db.execute("DISCARD ALL")
        assert db.info.parameter_status("application_name") == "it's"
        assert one(db, "SELECT to_regclass('mine')") is None


@pytest.mark.parametrize(
    ("statement", "state"),
    [
        ("SELEC 1", "42601"),
        ("SELECT 'open", "42601"),
        ("FROM missing", "42P01"),
        ("SELECT missing FROM sensor", "42703"),
        ("SELECT missing()", "42883"),
        ("SELECT device, count(*) FROM sensor GROUP BY ts", "42803"),
        ("SELECT 1 / 0", "22012"),
        ("SELECT 'a'::INT", "22P02"),
        ("SELECT 200::TINYINT", "22003"),
        ("CREATE TABLE sensor (n INT)", "42P07"),
        ("USE missing", "3F000"),
        ("SAVEPOINT s", "25P01"),
        ("SELECT to_char(1.5, '990D99')", "0A000"),
        ("FROM read_csv('missing.csv')", "42501"),
        ("COPY sensor TO 'sensor.csv'", "42501"),
        ("FROM varve.tokens", "42501"),
        ("SELECT " + "quote_ident(" * 30 + "'a'" + ")" * 30, "54000"),
    ],
)
def test_errors_have_their_states(db, statement, state):
    with pytest.raises(psycopg.Error) as raised:
        db.execute(statement)
    assert raised.value.sqlstate == state, raised.value
    assert one(db, "SELECT 1") == 1


# Transactions.


def test_tags_count_rows(db, table):
    for statement, tag in [
        (f"INSERT INTO {table} VALUES (1, 'a'), (2, 'b'), (3, 'c')", "INSERT 0 3"),
        (f"UPDATE {table} SET n = n * 7 / 2 WHERE n > 1", "UPDATE 2"),
        (f"WITH x AS (SELECT 7 AS n) DELETE FROM {table} WHERE n IN (FROM x)", "DELETE 1"),
        (f"DELETE FROM {table} WHERE n = 10 RETURNING s", "DELETE 1"),
        (f"DELETE FROM {table} WHERE n = 10", "DELETE 0"),
        (f"drop table {table}", "DROP TABLE"),
    ]:
        assert db.execute(statement).statusmessage == tag


def test_rows_are_committed_or_rolled_back(db, own, table):
    own.autocommit = False
    own.execute(f"INSERT INTO {table} VALUES (1, 'a')")
    assert (
        one(own, f"SELECT count(*) FROM {table}"),
        one(db, f"SELECT count(*) FROM {table}"),
    ) == (1, 0)
    own.rollback()
    own.execute(f"INSERT INTO {table} VALUES (2, 'a')")
    with pytest.raises(errors.DivisionByZero):
        own.execute("SELECT 1 / 0")
    with pytest.raises(errors.InFailedSqlTransaction):
        own.execute("SHOW TimeZone")
    assert own.execute("COMMIT").statusmessage == "ROLLBACK"
    own.cursor().executemany(
        f"INSERT INTO {table} VALUES (%s, %s)", [(n, "x") for n in range(3, 11)]
    )
    own.commit()
    assert one(db, f"SELECT list(n ORDER BY n) FROM {table}") == list(range(3, 11))


def test_a_savepoint_undoes_a_failure_but_no_write(db, own, table):
    with own.transaction():
        own.execute(f"INSERT INTO {table} VALUES (1, 'a')")
        with pytest.raises(errors.DivisionByZero), own.transaction():
            own.execute("SELECT 1 / 0")
        with own.transaction():
            own.execute(f"INSERT INTO {table} VALUES (2, 'a')")
    own.execute(f"BEGIN; SAVEPOINT s; INSERT INTO {table} VALUES (4, 'a')")
    with pytest.raises(errors.FeatureNotSupported):
        own.execute("ROLLBACK TO s")
    own.commit()
    assert one(db, f"SELECT sum(n) FROM {table}") == 3


@pytest.mark.parametrize("start", ["BEGIN READ ONLY", "BEGIN; SET TRANSACTION READ ONLY"])
def test_a_read_only_transaction_changes_nothing(db, table, start):
    for statement in ("DROP TABLE {}", "CREATE TABLE {}b (n INT)", "INSERT INTO {} (n) VALUES (1)"):
        db.execute(start)
        with pytest.raises(errors.ReadOnlySqlTransaction):
            db.execute(statement.format(table))
        db.commit()
    assert one(db, f"SELECT count(*) FROM {table}") == 0


def test_columns_keep_what_postgresql_would(db):
    db.execute("CREATE TABLE scratch.wide (name TEXT, a float, b numeric, float INT)")
    db.execute("INSERT INTO scratch.wide VALUES ('x', 0.123456789012, 0.123456, 1)")
    assert db.execute("SELECT a, b, float FROM scratch.wide").fetchone() == (
        0.123456789012,
        Decimal("0.123456"),
        1,
    )


def test_statements_sent_together_fail_together(db, table):
    with pytest.raises(psycopg.DataError):
        db.cursor().executemany(f"INSERT INTO {table} VALUES (%s, 'x')", [["1"], ["2"], ["x"]])
    with pytest.raises(errors.DivisionByZero):
        db.execute(f"INSERT INTO {table} VALUES (1, 'x'); SELECT 1 / 0")
    assert one(db, f"SELECT count(*) FROM {table}") == 0
    db.execute(
        f"INSERT INTO {table} VALUES (1, 'x'); CREATE TABLE {table}b AS FROM {table};"
        f"INSERT INTO {table} VALUES (2, 'x'); INSERT INTO {table}b FROM {table}"
    )
    assert one(db, f"SELECT count(*) FROM {table}b") == 3


@pytest.mark.parametrize(
    "statements",
    [
        "TRUNCATE {table}; INSERT INTO {table} VALUES ('x', 'x')",
        'DELETE FROM {name}; INSERT INTO "scratch".{upper} VALUES (1 / 0, NULL)',
        "DELETE FROM {table}; INSERT INTO {table}_misspelt VALUES (1, 'x')",
        "DELETE FROM {table}; SET application_name = 'a'; DEALLOCATE ALL; SELECT 1 / 0",
        "DELETE FROM {table}; START TRANSACTION; ROLLBACK; SELECT 1 / 0",
        "DELETE FROM {table}; ROLLBACK TO nowhere",
    ],
)
def test_a_reload_that_fails_keeps_the_old_rows(own, table, statements):
    name = table.removeprefix("scratch.")
    own.execute(f"INSERT INTO {table} VALUES (1, 'old'); SET search_path = scratch")
    with pytest.raises(psycopg.Error):
        own.execute(statements.format(table=table, name=name, upper=name.upper()))
    assert one(own, f"SELECT s FROM {table}") == "old"
    own.execute(f"TRUNCATE TABLE {name}; INSERT INTO {table} VALUES (2, 'new')")
    assert own.execute(f"FROM {table}").fetchall() == [(2, "new")]


def test_a_failure_says_if_it_leaves_statements_committed(own, table):
    notices = []
    own.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    for first, warned in [
        (f"CREATE TABLE {table}b (n INT)", 1),
        (f"INSERT INTO {table} VALUES (1, 'x')", 1),
        (f"INSERT INTO {table}b VALUES (1)", 0),
    ]:
        notices.clear()
        with pytest.raises(errors.DivisionByZero):
            own.execute(f"{first}; INSERT INTO {table}b VALUES (1 / 0)")
        assert sum("are committed" in notice for notice in notices) == warned


def test_a_cursor_outlasts_a_rollback_to_a_savepoint(own):
    own.execute("BEGIN; DECLARE c CURSOR FOR FROM range(7, 9); SAVEPOINT s; ROLLBACK TO s")
    assert one(own, "FETCH 1 FROM c") == 7


@pytest.mark.parametrize(
    "script",
    [
        "BEGIN; DROP TABLE {0}; CREATE TABLE {0} AS SELECT s::INT i FROM (SELECT 'x' s); COMMIT",
        "BEGIN; DROP TABLE {0}; CREATE TABLE {0} (n no_such_type); COMMIT",
        "BEGIN; DROP TABLE {0}; CREATE TABLE {0}b (n no_such_type); COMMIT",
        "BEGIN; DROP TABLE {0}; ALTER TABLE typo RENAME TO {0}; COMMIT",
        "BEGIN; DROP TABLE {0}; DROP TABLE typo; COMMIT",
        "BEGIN; DROP TABLE {0}; SET search_path = scratch; COMMIT",
        "BEGIN; ALTER TABLE {0} DROP COLUMN s; ALTER TABLE {0} DROP COLUMN typo; COMMIT",
        "BEGIN; DELETE FROM {0}; DROP TABLE typo; COMMIT",
        "DROP TABLE {0}; CREATE TABLE {0} AS FROM typo",
        "DROP TABLE IF EXISTS {0}; CREATE TABLE {0} AS FROM typo; SELECT 1",
    ],
)
def test_a_transaction_that_fails_loses_nothing(db, own, table, script):
    db.execute(f"INSERT INTO {table} VALUES (1, 'safe')")
    with pytest.raises(psycopg.Error):
        own.execute(script.format(table))
    own.commit()
    assert db.execute(f"FROM {table}").fetchall() == [(1, "safe")]


def test_a_drop_and_a_create_of_one_name_replace_it(db, table):
    db.execute(f"BEGIN; DROP TABLE {table}; CREATE TABLE {table} AS SELECT 5 AS x; COMMIT")
    assert one(db, f"SELECT x FROM {table}") == 5
    for n in (6, 7):
        db.execute(
            f"""DROP VIEW IF EXISTS {table}v; CREATE VIEW {table}v AS SELECT {n};
                DROP TABLE {table}; CREATE TABLE {table} (y INT);
                INSERT INTO {table} FROM {table}v"""
        )
        assert db.execute(f"SELECT y FROM {table}").fetchall() == [(n,)]
    db.execute(f"DROP VIEW {table}v; DROP TABLE {table}; CREATE TABLE {table}b (n INT)")
    assert one(db, "SELECT to_regclass(%s)", table) is None


def test_a_zone_has_the_sign_of_posix(shared):
    noon = "SELECT TIMESTAMPTZ '2024-01-01 12:00Z'::text"
    with connect(shared, options="-c TimeZone=GMT-03:00") as db:
        assert one(db, noon) == "2024-01-01 15:00:00+03"
        db.execute("SET TimeZone = 'UTC+2'")
        assert one(db, noon) == "2024-01-01 10:00:00-02"


def test_a_driver_may_begin_before_a_definition(db, own):
    own.autocommit = False
    own.execute("DROP TABLE IF EXISTS scratch.made")
    own.execute("CREATE TABLE scratch.made (n INT)")
    own.execute("CREATE TEMP TABLE staged (n INT)")
    own.execute("INSERT INTO staged VALUES (%s)", [5])
    own.execute("INSERT INTO scratch.made FROM staged")
    own.execute("DROP TABLE staged")
    own.commit()
    assert one(db, "FROM scratch.made") == 5

    notices = []
    own.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    own.execute("CREATE TABLE scratch.kept (n INT)")
    own.rollback()
    assert "does not undo" in notices[0]


@pytest.mark.parametrize(
    "statement",
    ["DROP TABLE {}", "CREATE OR REPLACE TABLE {} (x INT)", "ALTER TABLE {} DROP COLUMN s"],
)
def test_nothing_is_destroyed_before_the_commit(db, own, table, statement):
    db.execute(f"INSERT INTO {table} VALUES (1, 'safe')")
    own.autocommit = False
    own.execute(statement.format(table))
    with pytest.raises(errors.FeatureNotSupported, match="commit first"):
        own.execute(f"FROM {table}")
    own.commit()
    own.execute(statement.format(table))
    own.rollback()
    assert one(db, f"SELECT s FROM {table}") == "safe"
    own.execute(statement.format(table))
    own.commit()
    with pytest.raises(psycopg.ProgrammingError):
        db.execute(f"SELECT s FROM {table}")


# COPY and cursors.

TEXTS = ["", None, "\\N", "\\.", 'a"b,c', "tab\there", "two\nlines\r\n", "é\\", "'); --", " x "]


@pytest.mark.parametrize("options", ["", "(FORMAT BINARY)"])
def test_copy_of_rows(db, table, options):
    rows = list(enumerate(TEXTS))
    with db.cursor() as cursor:
        with cursor.copy(f"COPY {table} (n, s) FROM STDIN {options}") as copy:
            copy.set_types(["int8", "text"])
            for row in rows:
                copy.write_row(row)
        assert cursor.rowcount == len(rows)
        assert db.execute(f"FROM {table} ORDER BY n").fetchall() == rows
        with cursor.copy(f"COPY (FROM {table} ORDER BY n) TO STDOUT {options}") as copy:
            copy.set_types(["int8", "text"])
            assert list(copy.rows()) == rows


@pytest.mark.parametrize(
    "options",
    ["CSV HEADER", "WITH (FORMAT csv, DELIMITER ';', ESCAPE '\\', NULL 'x')", "BINARY", "(HEADER)"],
)
def test_copy_reads_what_it_writes_however_that_is_cut(db, table, options):
    db.execute(f"INSERT INTO {table} SELECT 1, unnest(%s::text[])", [TEXTS])
    with db.cursor().copy(f"COPY {table} TO STDOUT {options}") as copy:
        data = b"".join(copy)
    with db.cursor().copy(f"COPY {table} FROM STDIN {options}") as copy:
        for byte in data:
            copy.write(bytes([byte]))
    counts = db.execute(f"SELECT s, count(*) FROM {table} GROUP BY s").fetchall()
    assert dict(counts) == dict.fromkeys(TEXTS, 2)


@pytest.mark.parametrize("options", ["", "CSV", "BINARY"])
def test_copy_keeps_every_type(db, options):
    name = f"scratch.all{options}"
    db.execute(
        f"""CREATE TABLE {name} WITH ("time-column" = 'none') AS SELECT true a, 2 b, 0.1::REAL c,
            'nan'::DOUBLE d, -1.25 e, DATE '2024-05-02' f, TIME '01:02:03.4' g, now()::TIMESTAMP h,
            now() i, '\\x00ff'::bytea j, [1, NULL] k, ['it''s', ' "\\', 'NULL', ''] l, uuid() m,
            ['\\x01'::bytea] n, []::TIMESTAMPTZ[] o, NULL::INT[] p"""
    )
    with db.cursor().copy(f"COPY {name} TO STDOUT {options}") as copy:
        data = b"".join(copy)
    with db.cursor().copy(f"COPY {name} FROM STDIN {options}") as copy:
        copy.write(data)
    assert one(db, f"SELECT count(*) FROM {name} GROUP BY {name.partition('.')[2]}") == 2


@pytest.mark.parametrize(
    ("kind", "options", "data", "words"),
    [
        ("TEXT", "CSV HEADER", "v\ra\rb\r", "carriage return"),
        ("TEXT", "CSV HEADER", "v\r", "carriage return"),
        ("TEXT", "", "a\rb\n", "carriage return"),
        ("TEXT[]", "", '["a","b"]\n', "not an array"),
        ("TEXT[]", "", '{a"b}\n', "not an array"),
        ("INT[]", "", "{{1,2},{3,4}}\n", "not an array"),
        ("INT[]", "", "{1,,2}\n", "not an array"),
        ("INT[]", "", "{1.5}\n", "not an integer"),
        ("BYTEA", "CSV", "\\xabc\n", "odd number"),
        ("DOUBLE", "BINARY", "PGCOPY\n\xff\r\n" + "\0" * 10 + "\1\0\0\0\4abcd", "no DOUBLE"),
    ],
    ids=range(10),
)
def test_copy_refuses_what_it_would_misread(db, kind, options, data, words):
    db.execute(f"CREATE OR REPLACE TEMP TABLE misread (v {kind})")
    with (
        pytest.raises(psycopg.DataError, match=words),
        db.cursor().copy(f"COPY misread FROM STDIN {options}") as copy,
    ):
        copy.write(data.encode("latin-1"))
    db.execute("DROP TABLE misread")


def test_a_long_copy_stores_all_or_nothing(db, table):
    lines = "".join(f"{n}\t{'x' * 1000}\n" for n in range(5000))
    for ending in ("1.5\tx\n", "1\n", "1\t\\xff\n"):
        with pytest.raises(psycopg.DataError), db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            copy.write(lines + ending)
    with pytest.raises(KeyError), db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        copy.write(lines)
        raise KeyError
    with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        copy.write(lines)
    assert db.execute(f"SELECT count(*), sum(n) FROM {table}").fetchone() == (
        5000,
        sum(range(5000)),
    )


@pytest.mark.parametrize(
    ("column", "text"),
    [("d", "1.239"), ("d", "4e-3"), ("i", "{1.5}"), ("i", "{{1,2},{3,4}}"), ("e", "{1.239}"),
     ("s", "{{a},{b}}"), ("s", "a,b"), ("s", "{a,,b}"), ("s", '{"a}')],
)  # fmt: skip
def test_copy_refuses_what_it_would_alter(db, column, text):
    db.execute(
        "CREATE TABLE IF NOT EXISTS scratch.exact"
        " (d DECIMAL(6, 2), i INT[], e DECIMAL(6, 2)[], s TEXT[])"
    )
    with (
        pytest.raises(psycopg.DataError, match="row 1 of the COPY"),
        db.cursor().copy(f"COPY scratch.exact ({column}) FROM STDIN") as copy,
    ):
        copy.write(text + "\n")


def test_an_array_parameter_is_never_rounded(db):
    with pytest.raises(errors.InvalidTextRepresentation):
        one(db, "SELECT %s::INT[]", "{1.5}")


def test_copy_takes_what_psycopg_writes(own):
    own.execute(
        """SET TimeZone = 'Europe/Berlin';
           CREATE TABLE scratch.written (u UUID, d DECIMAL(6, 2), e DECIMAL(38, 20)[],
           clock TIMESTAMP, t TIMESTAMPTZ) WITH ("time-column" = 'none')"""
    )
    times = [dt.datetime(y, 1, 1, tzinfo=ZoneInfo("Europe/Berlin")) for y in (1500, 2024, 9999)]
    row = (uuid.uuid4(), Decimal("1.2300"), [Decimal("1E-20"), None])
    with own.cursor().copy("COPY scratch.written FROM STDIN") as copy:
        for when in times:
            copy.write_row((*row, when, when))
    assert own.execute("FROM scratch.written ORDER BY t", binary=True).fetchall() == [
        (*row, when.replace(tzinfo=None), when) for when in times
    ]
    with pytest.raises(psycopg.DataError, match="does not convert exactly"):
        own.execute("INSERT INTO scratch.written (t) VALUES ('2024-01-01 00:00:00.0000001')")


def test_a_cursor_moves(own):
    with own.transaction(), own.cursor("skipping") as cursor:
        cursor.execute("FROM range(150000)")
        cursor.scroll(140_000)
        assert cursor.fetchone() == (140_000,)
        assert own.execute("MOVE ALL IN skipping").statusmessage == "MOVE 9999"


def test_cursors_go_on_after_other_statements(own):
    own.autocommit = False
    with own.cursor("first") as first, own.cursor("second", binary=True, withhold=True) as second:
        first.execute("FROM range(%s)", [150_000])
        assert first.fetchmany(2) == [(0,), (1,)]
        second.execute("SELECT device FROM sensor ORDER BY ts")
        assert second.fetchone() == ("d0",)
        assert first.fetchall() == [(n,) for n in range(2, 150_000)]
        own.commit()
        assert len(second.fetchall()) == 9


# Stopping, and tokens.


def test_cancel_and_timeout(own):
    done = threading.Event()

    def cancel():
        while not done.wait(0.05):
            own.cancel_safe()

    canceller = threading.Thread(target=cancel)
    canceller.start()
    try:
        with pytest.raises(errors.QueryCanceled, match="user request"):
            own.execute(ENDLESS)
    finally:
        done.set()
        canceller.join()
    own.execute("SET statement_timeout = 100")
    with pytest.raises(errors.QueryCanceled, match="statement timeout"):
        own.execute(ENDLESS)
    own.execute("RESET statement_timeout")
    assert one(own, "SELECT count(*) FROM sensor") == 10


def test_tokens_decide(shared, table):
    def add(name, *flags):
        return shared.command.run("token", "add", name, *flags).stdout.strip()

    with pytest.raises(psycopg.OperationalError, match="must be a token"):
        connect(shared, shared.token[:-1] + "x")
    with connect(shared, add("pusher", "--access", "write")) as writer:
        with writer.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            copy.write("1\ta\n")
        with (
            pytest.raises(errors.InsufficientPrivilege),
            writer.cursor().copy(f"COPY {table} TO STDOUT"),
        ):
            pass
    with connect(shared, add("panel", "--access", "read", "--namespace", "plant")) as reader:
        assert reader.execute("SELECT relname FROM pg_class").fetchall() == [("sensor",)]
        for statement in (
            f"FROM {table}",
            "DELETE FROM sensor",
            "BEGIN; DROP TABLE sensor; COMMIT",
        ):
            with pytest.raises(errors.InsufficientPrivilege):
                reader.execute(statement)
            reader.rollback()
        with (
            pytest.raises(errors.InsufficientPrivilege),
            reader.cursor().copy("COPY sensor FROM STDIN") as copy,
        ):
            copy.write("2024-01-01\td\t1\n")

        def is_ended():
            try:
                reader.execute("SELECT 1")
            except psycopg.Error:
                return reader.closed

        shared.command.run("token", "drop", "panel")
        eventually(is_ended)


def test_tls(serve, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=t"
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-addext", names, "-out", cert, "-keyout", key], check=True)
    server = serve("--tls-cert", cert, "--tls-key", key)
    with connect(server, sslmode="verify-full", sslrootcert=cert) as db:
        assert len(one(db, "SELECT repeat(%s, 30)", "x" * 100_000)) == 3_000_000
    with pytest.raises(psycopg.OperationalError, match="only connections with TLS"):
        connect(server)
