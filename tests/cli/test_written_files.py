"""Files that the command writes: no formula runs from them, and they replace nothing of value."""

import csv
import io
import json
import random

import pytest
import varve as library
from support.terminal import Terminal

RUN = [
    "=1+1",
    "@x",
    "+cmd",
    "-cmd",
    "-1+2",
    "-E5",
    " =1",
    "\t=1",
    "\r@x",
    '=A("a,b")',
    "-1e",
    "--1",
]
LOOK_GUARDED = ["'=1+1", "''@x"]
HARMLESS = ["-1", "+49301234", "-1.5e-3", "-.5", "-", "a=1", "'tis", "'", "'-5", "1-2"]
TEXTS = RUN + LOOK_GUARDED + HARMLESS
WRITTEN = [f"'{text}" for text in RUN + LOOK_GUARDED] + HARMLESS


def parse(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def read(path):
    return parse(path.read_bytes().decode())


def store(varve, texts):
    table = library.Lake(varve.warehouse).create_table("p.t", 'n:long,"=name":string')
    table.append({"n": [-1 - n for n in range(len(texts))], "=name": texts})


def expected(header, texts):
    return [["n", header]] + [[str(-1 - n), text] for n, text in enumerate(texts)]


QUERY = "FROM p.t ORDER BY n DESC"


def test_printed_csv_is_guarded_unless_raw(varve):
    store(varve, TEXTS)
    assert parse(varve("sql", QUERY, "--format=csv")) == expected("'=name", WRITTEN)
    assert parse(varve("sql", QUERY, "--format=csv", "--raw")) == expected("=name", TEXTS)
    with Terminal(varve, "sql") as shell:
        shell.read("varve> ")
        shell.type(".format csv\nSELECT '=' || 42;\n")
        shell.read("\n'=42")


def test_copied_csv_is_guarded_unless_raw(varve, tmp_path):
    store(varve, TEXTS)
    lake = library.Lake(varve.warehouse)
    out = tmp_path / "out"
    for statement in [
        f"COPY ({QUERY}) TO '{out}'",
        f"COPY ({QUERY}) TO '{out}' WITH CSV HEADER",
        f"COPY ({QUERY}) TO ('{tmp_path}' || '/out') (RAW false, FORMAT 'c' || 'sv')",
        f"COPY p.t TO '{out}' (HEADER)",
        f"""COPY p.t (n, "=name") TO '{out}'""",
        f"CREATE TEMP TABLE own AS {QUERY}; COPY own TO '{out}'",
    ]:
        out.unlink(missing_ok=True)
        lake.sql(statement)
        assert read(out) == expected("'=name", WRITTEN), statement
    lake.sql("COPY (FROM p.t WHERE n = ?) TO ?", [-1, str(out)])
    assert read(out) == expected("'=name", WRITTEN[:1])
    for options in ["(RAW)", "(HEADER, RAW true, DELIMITER ',')"]:
        lake.sql(f"COPY ({QUERY}) TO '{out}' {options}")
        assert read(out) == expected("=name", TEXTS)
    lake.sql(f"PREPARE later AS COPY ({QUERY}) TO '{out}'; EXECUTE later")
    assert read(out) == expected("'=name", WRITTEN)


def test_copy_guards_only_text_and_only_in_csv(varve, tmp_path):
    query = """SELECT '=a'::ENUM('=a') AS e, '=b'::BLOB AS b, -INTERVAL 1 DAY AS i,
               '-inf'::DOUBLE AS f, DATE '2024-03-10' AS d, NULL::VARCHAR AS z"""
    varve("sql", f"COPY ({query}) TO '{tmp_path}/a.csv' (DATEFORMAT '%d.%m.%Y')")
    assert read(tmp_path / "a.csv")[1] == ["'=a", r"\x3D\x62", "-1 day", "-inf", "10.03.2024", ""]
    for name, options in [("a.JSONL", ""), ("b.csv", "(FORMAT json)")]:
        varve("sql", f"COPY (SELECT '=1' AS \"@a\") TO '{tmp_path / name}' {options}")
        assert json.loads((tmp_path / name).read_text()) == {"@a": "=1"}
    varve("sql", f"COPY (SELECT '-x' AS k, '=1' AS v) TO '{tmp_path}/parts' (PARTITION_BY (k))")
    assert [read(file) for file in tmp_path.glob("parts/k=-x/*")] == [[["v"], ["'=1"]]]


def test_copy_quotes_text_unless_told_how(varve, tmp_path):
    query = "FROM (VALUES (' a ', 1), ('NULL', 2), ('', 3), (NULL, 4)) t(s, n)"
    out = tmp_path / "out.csv"
    varve("sql", f"COPY ({query}) TO '{out}' (HEADER false)")
    assert out.read_text().splitlines() == ['" a ",1', '"NULL",2', '"",3', ",4"]
    varve("sql", f"COPY ({query}) TO '{out}' (HEADER false, FORCE_QUOTE (n))")
    assert out.read_text().splitlines()[1] == 'NULL,"2"'
    varve("sql", f"COPY (SELECT 'x' AS s, 'y' AS S) TO '{out}' (HEADER false)")
    assert out.read_text() == '"x","y"\n'


def test_import_gives_back_what_was_written(varve, tmp_path):
    rng = random.Random(1)
    odd = ["".join(rng.choices("''=@+-- 1.e\t\n\",x", k=rng.randint(1, 6))) for _ in range(3000)]
    texts = TEXTS + odd
    store(varve, texts)
    (tmp_path / "printed.csv").write_bytes(varve("sql", QUERY, "--format=csv").encode())
    varve("sql", f"COPY ({QUERY}) TO '{tmp_path}/copied.csv'")
    assert read(tmp_path / "printed.csv") == read(tmp_path / "copied.csv")
    for name in "printed", "copied":
        varve("import", f"p.{name}", tmp_path / f"{name}.csv", "--no-time-column")
        rows = varve.json("sql", f"FROM p.{name} ORDER BY n DESC")
        assert [row["=name"] for row in rows] == texts


def test_a_raw_import_keeps_every_apostrophe(varve, tmp_path):
    path = tmp_path / "raw.csv"
    path.write_text("n,'=name\n1,'=1+1\n2,=2\n")
    varve("import", "p.command", path, "--no-time-column", "--raw")
    library.Lake(varve.warehouse).import_files("p.python", path, no_time_column=True, raw=True)
    for name in "command", "python":
        assert [row["'=name"] for row in varve.json("sql", f"FROM p.{name}")] == ["'=1+1", "=2"]


@pytest.fixture
def rows(tmp_path):
    path = tmp_path / "rows.csv"
    good = "".join(f"a,2024-05-02T10:00:{second:02}Z,1\n" for second in range(20))
    path.write_text(f"device,ts,value\n{good}=cmd,2024-05-02T11:00:00Z,oops\n")
    return path


def test_rejects_are_guarded_and_added_only_to_rejects(sensor, rows, tmp_path):
    rejects = tmp_path / "rejects.csv"
    rejects.touch()
    for tries in 1, 2:
        sensor("append", "plant.sensor", rows, "--rejects", rejects)
        saved = [row[3] for row in read(rejects)]
        assert saved == ["text"] + ["'=cmd,2024-05-02T11:00:00Z,oops"] * tries

    (tmp_path / "link.csv").symlink_to(tmp_path / "thesis.txt")
    (tmp_path / "thesis.txt").write_text("file,line,reason,text and more")
    version = sensor.warehouse / "plant/sensor/metadata/v1.metadata.json"
    for path in tmp_path / "thesis.txt", tmp_path / "link.csv", version:
        before = path.read_bytes()
        assert "not an earlier file" in sensor.error("import", "p.t", rows, "--rejects", path)
        assert path.read_bytes() == before
    assert sensor.json("ls") == ["plant.sensor"]


def test_copy_keeps_off_the_files_of_tables(sensor, tmp_path):
    folder = sensor.warehouse / "plant/sensor"
    (data,) = folder.rglob("*.parquet")
    (tmp_path / "link.parquet").symlink_to(data)
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    for target in [
        f"'{data}'",
        f"'file://{data}'",
        f"('{tmp_path}' || '/link.parquet')",
        f"'{folder}/metadata/v2.metadata.json'",
        f"'{folder}/metadata/v99.metadata.json'",
        f"'{folder}/data/new/parts' (PARTITION_BY (a))",
        f"'{tmp_path}' (PARTITION_BY (a), OVERWRITE)",
        f"'{folder}/data' (PER_THREAD_OUTPUT, OVERWRITE true)",
    ]:
        assert "table" in sensor.error("sql", f"COPY (SELECT 1 AS a, 2 AS b) TO {target}")
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before
    for _ in "new", "replaced":
        sensor("sql", f"COPY plant.sensor TO '{folder}/export.csv'")
    assert len(read(folder / "export.csv")) == 4


def run_shell(varve, history, text):
    with Terminal(varve, "sql", VARVE_HISTORY=str(history)) as shell:
        shell.read("varve> ")
        shell.type(f"{text}SELECT 6 * 7;\n")
        shell.read("42")


def test_the_history_holds_no_secret_and_replaces_no_other_file(varve, tmp_path):
    history = tmp_path / "history"
    run_shell(
        varve, history, "CREATE SECRET s (TYPE http,\nEXTRA_HTTP_HEADERS MAP {'a': 'hunter'});\n"
    )
    assert "SELECT" in history.read_text() and "hunter" not in history.read_text()
    history.write_text("my notes\n")
    run_shell(varve, history, "")
    assert history.read_text() == "my notes\n"
