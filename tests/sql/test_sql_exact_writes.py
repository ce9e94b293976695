"""A statement stores the value that was written, or is refused and changes nothing."""

import json
import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import varve


def create(lake, columns, settings=""):
    lake.sql(f"""CREATE TABLE p.t (k STRING, {columns})
                 WITH (time_column = 'ts', series_key = 'k'{settings})""")


def rows(lake):
    return lake.sql(
        "SELECT COLUMNS(lambda c: c <> '_ingest_ts')::TEXT FROM p.t ORDER BY ALL"
    ).to_pylist()


def refused(lake, statement, why, parameters=None):
    before = rows(lake)
    with pytest.raises(varve.Error, match=why):
        lake.sql(statement, parameters)
    assert rows(lake) == before


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", "2024-10-27 02:00"),
        ("Europe/Berlin", "2024-03-31 02:00"),
        ("America/Santiago", "2024-04-06 23:00"),
        ("Australia/Lord_Howe", "2024-04-07 01:30"),
        ("Pacific/Auckland", "2024-04-07 02:00"),
    ],
)
def test_a_local_time_is_stored_only_if_it_names_one_instant(lake, zone, change):
    create(lake, "ts TIMESTAMPTZ")
    lake.sql(f"SET TimeZone = '{zone}'")
    expected = []
    for minutes in -1, 0, 29, 30, 59, 60:
        clock = datetime.fromisoformat(change) + timedelta(minutes=minutes)
        first, second = (clock.replace(tzinfo=ZoneInfo(zone), fold=n).timestamp() for n in (0, 1))
        insert = f"INSERT INTO p.t VALUES ('a', '{clock}')"
        if first == second:
            lake.sql(insert)
            expected.append(first)
        else:
            refused(lake, insert, "comes twice" if first < second else "does not exist")
    assert lake.sql("SELECT epoch(ts) AS s FROM p.t ORDER BY s")["s"].to_pylist() == expected


def test_an_unsure_time_is_refused_however_it_is_written(lake):
    create(lake, "ts TIMESTAMPTZ")
    twice = "2024-10-27 02:30"
    lake.sql(f"""SET TimeZone = 'Europe/Berlin';
                 INSERT INTO p.t VALUES ('a', '{twice}:00+02'), ('a', '{twice}:00+01:00');
                 INSERT INTO p.t VALUES ('b', TIMESTAMPTZ '{twice}:00Z');
                 INSERT INTO p.t VALUES ('c', '2024-10-27')""")
    assert len(rows(lake)) == 4
    for value, parameters in [
        (f"'{twice}'", None),
        ("'2024-10-27T02:30:00.5'", None),
        (f"TIMESTAMP '{twice}'", None),
        (f"TIMESTAMP_NS '{twice}'", None),
        (f"TIMESTAMPTZ '{twice}'", None),
        (f"'{twice}'::TIMESTAMPTZ", None),
        ("?", [twice]),
        ("?::TIMESTAMPTZ", [twice]),
        ("?", [datetime.fromisoformat(twice)]),
    ]:
        refused(lake, f"INSERT INTO p.t VALUES ('a', {value})", "give its offset", parameters)
        refused(lake, f"UPDATE p.t SET ts = {value} WHERE k = 'b'", "give its offset", parameters)


def test_endless_and_missing_local_times_pass_the_check(lake):
    create(lake, "ts TIMESTAMPTZ, until TIMESTAMPTZ")
    lake.sql("SET TimeZone = 'Europe/Berlin'")
    for day, value in enumerate(["NULL::TEXT", "NULL::TIMESTAMP", "TIMESTAMP 'infinity'"], 1):
        lake.sql(f"INSERT INTO p.t VALUES ('a', '2024-01-0{day}', {value})")
    assert [row["until"] for row in rows(lake)] == [None, None, "infinity"]


def test_a_cast_of_text_does_not_drop_nanoseconds(lake):
    create(lake, "ts TIMESTAMPTZ_NS")
    fine = "2024-01-01 00:00:00.000000002"
    lake.sql(f"INSERT INTO p.t VALUES ('a', '2024-01-01'), ('a', '{fine}')")
    for value, parameters in [
        (f"TIMESTAMPTZ '{fine}'", None),
        (f"timestamp with time zone '{fine}+00'", None),
        (f"TIMESTAMP '{fine}'", None),
        (f"('{fine}')::DATETIME", None),
        (f"CAST('{fine}' AS TIMESTAMPTZ)", None),
        ("?::TIMESTAMPTZ", [fine]),
        ("$1::TIMESTAMPTZ", [fine]),
        ("TRY_CAST($at AS TIMESTAMP)", {"at": fine}),
    ]:
        refused(lake, f"DELETE FROM p.t WHERE ts={value}", "TIMESTAMPTZ_NS", parameters)
        refused(lake, f"INSERT INTO p.t VALUES ('b',{value})", "TIMESTAMPTZ_NS", parameters)
    assert lake.sql(f"SELECT '{fine}' AS timestamp").to_pylist() == [{"timestamp": fine}]
    lake.sql("DELETE FROM p.t WHERE ts = TIMESTAMPTZ '2024-01-01 00:00:00.000000000'")
    assert rows(lake) == [{"k": "a", "ts": f"{fine}+00"}]
    lake.sql(f"DELETE FROM p.t WHERE ts = TIMESTAMPTZ_NS '{fine}'")
    assert rows(lake) == []


def test_an_export_comes_back_whole_or_is_refused(lake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create(lake, "ts TIMESTAMPTZ_NS, p DECIMAL(28, 10)")
    lake.sql("""INSERT INTO p.t SELECT k, '2024-01-01 00:00:00.000000002', 123456789012.1234567891
                  FROM unnest(['=A1', '-K4', '', NULL, 'in.csv']) keys(k);
                COPY p.t TO 't.csv'; COPY p.t TO 't.csv.gz'; COPY p.t TO 't.parquet';
                COPY p.t TO 'raw.csv' (RAW)""")
    for source in "'t.csv'", '"t.csv.gz"', "read_csv('t.csv')":
        for statement in [
            f"INSERT INTO p.t BY NAME FROM {source}",
            f"INSERT OVERWRITE p.t WITH f AS (FROM {source}) FROM f",
            f"UPDATE p.t SET p = f.p FROM {source} f WHERE t.k = f.k",
            f"DELETE FROM p.t WHERE k NOT IN (SELECT k FROM {source} WHERE k IS NOT NULL)",
            f"CREATE TABLE p.u WITH (time_column = 'ts') AS FROM {source}",
        ]:
            refused(lake, statement, "varve import")
    before = rows(lake)
    types = "{k: 'TEXT', ts: 'TEXT', p: 'DECIMAL(28, 10)'}"
    for source in (
        "'t.parquet'",
        f"read_csv('raw.csv', types = {types}, allow_quoted_nulls = false)",
    ):
        lake.sql(f"INSERT OVERWRITE p.t BY NAME FROM {source}")
        assert rows(lake) == before
    assert lake.sql("SHOW TABLES").num_rows == 1


@pytest.mark.parametrize(
    ("cells", "harm"),
    [
        (["'=A1", "x"], "keep the apostrophes"),
        (['""', ""], "have null for empty text"),
        (["2024-01-01 00:00:00.0000001"], "lose its nanoseconds"),
        (["123456789012.1234567891"], "lose digits"),
        (["'twas", "-5", ""], None),
        (["2024-01-01 00:00:00.000001000"], None),
        (["0.10000000000000001", "0.30000000000000004", "2.500000000000000000"], None),
    ],
)
def test_csv_is_refused_only_if_it_would_be_misread(lake, tmp_path, cells, harm):
    path = tmp_path / "it's.csv"
    path.write_text("n,cell\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    quoted = str(path).replace("'", "''")
    statement = f"CREATE TABLE p.u WITH (time_column = 'none') AS FROM '{quoted}'"
    if harm:
        with pytest.raises(varve.InvalidError, match=f"column 'cell' would {harm}"):
            lake.sql(statement)
    else:
        lake.sql(statement)
        assert len(lake.table("p.u").scan()) == len(cells)


CSV = "k,ts,v\n"
LONG_CSV = CSV + "".join(f"s{n},2024-01-01 00:00:00,20\n" for n in range(30000))


def json_line(ts="2024-01-01", v=20):
    return json.dumps({"k": "a", "ts": ts, "v": v}) + "\n"


@pytest.mark.parametrize(
    ("files", "harm"),
    [
        ({"a.csv": LONG_CSV + "x,2024-01-01 00:00:00,20.6\n"}, "'v' would be cut"),
        ({"a.csv": LONG_CSV + "x,2024-01-01 00:00:00+05:00,1\n"}, "lose its offsets"),
        ({"a.csv": LONG_CSV.replace(" 00:00:00", "") + "x,2024-01-01 07:30,1\n"}, "'ts' would"),
        ({"a.json": json_line() * 30000 + json_line("2024-01-01 07:30:00")}, "'ts' would"),
        ({"a.csv": CSV + "a,15/03/24,1\na,16/03/24,2\n"}, "day, month and year"),
        ({"a.csv": CSV + "a,01/02/2024 10:00:00,1\n"}, "day, month and year"),
        (
            {"a.csv": CSV + "a,2024-01-01,1\n#2,2024-01-01,2\n#3\nb,2024-01-01,1\n"},
            "lines",
        ),
        ({"a.jsonl": json_line() * 30000 + json_line(v=20.6)}, "'v' would be cut"),
        ({"a.jsonl": json_line("15-03-24")}, "day, month and year"),
        ({"a.json": json_line("2024-01-02T00:00:00.123456789Z")}, "nanoseconds"),
        ({"a.json": json_line() + json_line().replace('"a"', "7")}, "quotes around its text"),
        ({"a.parquet": {"v": [0]}, "b.parquet": {"v": [0.4]}}, "'v' would be cut"),
        ({"a.parquet": {}, "b.parquet": {"v": [0.4]}}, "'v' would be left out"),
        ({"a.parquet": {"v": [0.4]}, "b.parquet": {"v": [0], "k": ["b"]}}, None),
        ({"a.csv": CSV + "1.2.3,2024/03/15,0.4\n\n#2,2024/03/15,0\n"}, None),
        ({"a.json": json_line(v=0.4), "b.json": json_line("2024-01-02", 0)}, None),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else value,
)
def test_files_change_a_table_only_if_guesses_do_no_harm(lake, tmp_path, files, harm):
    create(lake, "ts TIMESTAMPTZ, v DOUBLE")
    for name, content in files.items():
        if isinstance(content, str):
            (tmp_path / name).write_text(content)
        else:
            pq.write_table(pa.table({"k": ["a"], "ts": ["2024-01-01"]} | content), tmp_path / name)
    statement = f"INSERT INTO p.t BY NAME FROM '{tmp_path}/*.{name.split('.')[1]}'"
    if harm:
        refused(lake, statement, harm)
    else:
        lake.sql(statement)
        assert sorted(lake.table("p.t").scan()["v"].to_pylist()) == [0, 0.4]


@pytest.mark.parametrize("arguments", ["['a.csv']", "'a.csv', header = true, sep := ','"])
def test_a_reader_that_says_nothing_of_values_is_inspected(lake, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    create(lake, "ts TIMESTAMPTZ, v DOUBLE")
    (tmp_path / "a.csv").write_text(LONG_CSV + "x,2024-01-01 00:00:00,20.6\n")
    statement = f"INSERT INTO p.t BY NAME FROM read_csv({arguments})"
    refused(lake, statement, "'v' would be cut")
    (tmp_path / "a.csv").write_text(CSV + "x,2024-01-01 00:00:00,20.6\n")
    lake.sql(statement)
    assert lake.table("p.t").scan()["v"].to_pylist() == [20.6]


def test_a_text_key_is_not_compared_with_guessed_numbers(lake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create(lake, "ts TIMESTAMPTZ, v DOUBLE")
    lake.sql("INSERT INTO p.t VALUES ('1.1', '2024-01-01', 1), ('1.10', '2024-01-01', 2)")
    (tmp_path / "a.csv").write_text(CSV + "1.10,2024-01-01,9\n")
    refused(lake, "UPDATE p.t SET v = f.v FROM 'a.csv' f WHERE t.k = f.k", "be numbers")
    refused(lake, "DELETE FROM p.t WHERE k IN (SELECT k FROM 'a.csv')", "be numbers")
    lake.sql("DELETE FROM p.t USING read_csv('a.csv', types = {k: 'TEXT'}) f WHERE t.k = f.k")
    assert lake.table("p.t").scan()["k"].to_pylist() == ["1.1"]


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_columns_come_back_from_the_names_of_folders(lake, tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    create(lake, "ts TIMESTAMPTZ, v DOUBLE")
    lake.sql("INSERT INTO p.t VALUES ('a', '2024-01-01 13:00', 1), ('b', '2024-01-02', 2)")
    before = rows(lake)
    lake.sql(f"COPY p.t TO 'out' (FORMAT {form}, PARTITION_BY k)")
    lake.sql(f"INSERT OVERWRITE p.t BY NAME FROM 'out/*/*.{form}'")
    assert rows(lake) == before

    (tmp_path / "ts=2024-01-01").mkdir()
    lake.sql(f"COPY p.t TO 'ts=2024-01-01/a.{form}'")
    refused(lake, f"INSERT INTO p.t BY NAME FROM 'ts=*/*.{form}'", "name of its folder")


@pytest.mark.parametrize("kind", ["TIMESTAMPTZ", "TIMESTAMPTZ_NS"])
def test_a_change_does_not_move_rows_past_retention(tmp_path, kind):
    lake = varve.Lake(tmp_path, now=datetime(2024, 6, 1, 12, tzinfo=UTC))
    create(lake, f"ts {kind}, v INT", ", retention = '30d', chunk_interval = '1 day'")
    # The first is past retention, but stays as long as the rest of its chunk.
    lake.sql("""INSERT INTO p.t VALUES ('old', '2024-05-02 06:00', 1),
                  ('edge', '2024-05-02 12:00', 2), ('new', '2024-06-01', 3)""")
    moved = "ts - INTERVAL 1 YEAR"
    for statement in [
        f"UPDATE p.t SET ts = {moved}",
        f"UPDATE p.t SET ts = {moved} WHERE k = 'new'",
        "UPDATE p.t SET ts = ts - INTERVAL 1 SECOND WHERE k = 'edge'",
        f"INSERT OVERWRITE p.t SELECT k, {moved}, v FROM p.t",
    ]:
        refused(lake, statement, "retention")
    with pytest.raises(varve.InvalidError, match="retention"):
        lake.table("p.t").update({"ts": datetime(2020, 1, 1, tzinfo=UTC)}, series={"k": "new"})
    lake.sql("UPDATE p.t SET v = v + 10; INSERT OVERWRITE p.t SELECT k, ts, v + 10 FROM p.t")
    assert [row["v"] for row in rows(lake)] == ["22", "23", "21"]


def test_text_too_large_for_a_float_is_refused(lake):
    create(lake, "ts TIMESTAMPTZ, f FLOAT, d DOUBLE")
    lake.sql("INSERT INTO p.t VALUES ('a', '2024-01-01', '-Infinity', '1e60')")
    assert lake.sql("SELECT f, d FROM p.t").to_pylist() == [{"f": -math.inf, "d": 1e60}]
    refused(lake, "UPDATE p.t SET f = '1e60'", "too large for a FLOAT")
    refused(lake, "INSERT INTO p.t VALUES ('a', '2024-01-02', '1', '-1e400')", "for a DOUBLE")


def test_statements_that_would_mislead_are_refused(lake, tmp_path):
    create(lake, "ts TIMESTAMPTZ", ", SERIES_KEY = k")
    refused(lake, f"EXPORT DATABASE '{tmp_path}/backup'", "leave out every lake table")
    assert not (tmp_path / "backup").exists()
    for second in "series_key", "'Series-Key'":
        settings = f"WITH (time_column = 'ts', series_key = 'a', {second} = 'b')"
        refused(lake, f"CREATE TABLE p.u (a INT, b INT, ts TIMESTAMPTZ) {settings}", "twice")
    refused(lake, "ALTER TABLE p.t SET (retention = '9d', retention = '1d')", "twice")
    lake.sql(
        "CREATE TEMP TABLE own (a INT); PREPARE z AS INSERT INTO own VALUES ($1); EXECUTE z(1)"
    )
    assert lake.sql("FROM own").num_rows == 1


@pytest.mark.parametrize(
    "steps",
    [
        "CREATE VIEW v AS FROM 'late.csv'; INSERT INTO p.t FROM v",
        "CREATE TEMP TABLE a AS FROM 'late.csv'; CREATE TEMP TABLE b AS FROM a;"
        "INSERT INTO p.t FROM b",
        "CREATE TEMP TABLE a (v DOUBLE); INSERT INTO a FROM late.csv; INSERT INTO p.t FROM a",
        "INSERT INTO p.t FROM read_csv('late.csv', quote = '\"', nullstr = 'NA')",
        "INSERT INTO p.t FROM read_csv('late.csv', types = {'v': 'INT'})",
        "INSERT INTO p.t FROM read_csv('la' || 'te.csv')",
        "INSERT INTO p.t SELECT epoch(t) FROM read_csv('zone.csv', types = {'t': 'TIMESTAMP'})",
        "INSERT INTO p.t FROM 'long.json'",
        "CREATE MACRO rd(f) AS TABLE FROM read_csv(f); INSERT INTO p.t FROM rd('late.csv')",
        "ATTACH ':memory:' AS d; CREATE TABLE d.t AS FROM 'late.csv'",
        "ATTACH ':memory:' AS d; CREATE VIEW d.v AS FROM 'long.json'; INSERT INTO p.t FROM d.v",
        "INSERT INTO p.t FROM query_table('late.csv')",
    ],
)
def test_files_are_inspected_however_they_reach_a_table(lake, tmp_path, monkeypatch, steps):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "late.csv").write_text("v\n" + "1\n" * 30_000 + "2.6\n")
    (tmp_path / "zone.csv").write_text("t\n2024-01-01 10:00:00+02:00\n")
    (tmp_path / "long.json").write_text('{"v": 9007199254740993}\n{"v": 0.5}\n')
    lake.sql("CREATE TABLE p.t (v DOUBLE) WITH (time_column = 'none')")
    refused(lake, steps, "because DuckDB guesses")
    lake.sql("INSERT INTO p.t FROM read_csv('late.csv', types = {'v': 'DOUBLE'})")
    assert lake.sql("SELECT count(*), max(v) AS most FROM p.t")["most"].to_pylist() == [2.6]


def test_a_list_within_a_query_loses_nothing(lake):
    lake.sql("CREATE TABLE p.t (t TIMESTAMP, v DOUBLE) WITH (time_column = 'none')")
    for values in [
        "(DATE '2024-01-01', 1), ('2024-01-02 10:30', 2)",
        "(TIMESTAMP '2024-01-01', 1), ('2024-01-02 10:30:00.1234567', 2)",
        "(NULL::DATE, 1), (NULL, '2.6')",
        "(NULL::DATE, 1e0), (NULL, 9007199254740993)",
    ]:
        refused(lake, f"INSERT INTO p.t SELECT * FROM (VALUES {values})", "other rows of VALUES")
    refused(lake, "INSERT INTO p.t (v) VALUES (true), (2)", "true")
    lake.sql("INSERT INTO p.t FROM (VALUES (DATE '2024-01-01', 1), ('2024-01-02 00:00', '2'))")
    assert lake.sql("SELECT day(t) + v AS s FROM p.t ORDER BY 1")["s"].to_pylist() == [2, 4]


def test_columns_of_a_source_do_not_go_into_each_others_places(lake):
    lake.sql("CREATE TABLE p.t (low INT, high INT) WITH (time_column = 'none')")
    lake.sql("CREATE TEMP TABLE s AS SELECT 9 AS high, 1 AS low")
    refused(lake, "INSERT INTO p.t FROM s", "high would go into low")
    refused(lake, "INSERT INTO p.t SELECT * FROM s", "BY NAME")
    lake.sql("INSERT INTO p.t BY POSITION FROM s; INSERT INTO p.t SELECT high, low FROM s")
    assert lake.sql("SELECT DISTINCT * FROM p.t").to_pylist() == [{"low": 9, "high": 1}]
