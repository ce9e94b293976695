"""Results in each format, and on a terminal."""

import json
import os
import re
import signal
from datetime import UTC, datetime
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import pytest
from support.terminal import Terminal

HOSTILE = 'a,"b"\r\n\x1b[2J\x9b<script>&\u202e\\ é😀'
HOSTILE_SQL = f"'{HOSTILE}'"
SVG = "{http://www.w3.org/2000/svg}"

VALUES = {
    "NULL": None,
    "true": True,
    "(-128)::TINYINT": -128,
    "(-9223372036854775808)::BIGINT": -(2**63),
    "18446744073709551615::UBIGINT": 2**64 - 1,
    "(-170141183460469231731687303715884105727)::HUGEINT": -(2**127) + 1,
    "0.1::FLOAT": 0.1,
    "0.1::DOUBLE + 0.2": 0.1 + 0.2,
    "'nan'::DOUBLE": "nan",
    "(-1.28)::DECIMAL(4,2)": -1.28,
    "DATE '1969-12-31'": "1969-12-31",
    "DATE 'infinity'": "infinity",
    "TIME '24:00:00'": "24:00:00",
    "TIME '07:45:00.25'": "07:45:00.25",
    "TIMESTAMP '1969-12-31 23:59:59.999999'": "1969-12-31T23:59:59.999999",
    "TIMESTAMP_S '2024-05-02 07:45:00'": "2024-05-02T07:45:00",
    "TIMESTAMP_NS '2024-05-02 07:45:00.123456789'": "2024-05-02T07:45:00.123456789",
    "TIMESTAMPTZ '2024-05-02 07:45:00+02'": "2024-05-02T05:45:00Z",
    "TIMESTAMP '-infinity'": "-infinity",
    "INTERVAL '14 months 1 day -90 minutes'": "1 year 2 months 1 day -01:30:00",
    "INTERVAL '0 days'": "00:00:00",
    "'ab'::BLOB": "\\x6162",
    "'0189abcd-0000-7000-8000-00000000ffff'::UUID": "0189abcd-0000-7000-8000-00000000ffff",
    "'b'::ENUM('a', 'b')": "b",
    "[[1, NULL], [], NULL]": [[1, None], [], None],
    "[1, 2]::INTEGER[2]": [1, 2],
    "{'x': {'y': ['z']}, 'n': NULL}": {"x": {"y": ["z"]}, "n": None},
    "MAP {1: 'one', 2: NULL}": {"1": "one", "2": None},
    "'x'::UNION(n INTEGER, s VARCHAR)": "x",
    HOSTILE_SQL: HOSTILE,
}


def test_every_type_as_json(varve):
    columns = ", ".join(f"{value} AS c{i}" for i, value in enumerate(VALUES))
    for row in varve.json("sql", f"SELECT {columns} FROM range(2)"):
        assert dict(zip(VALUES, row.values(), strict=True)) == VALUES


def test_times_follow_the_session_zone(varve):
    query = "SELECT unnest([TIMESTAMPTZ '2024-10-27 00:30:00Z', '2024-10-27 01:30:00Z']) AS t"
    rows = varve.json("sql", query, "--set", "TimeZone=Europe/Berlin")
    assert [row["t"] for row in rows] == ["2024-10-27T02:30:00+02:00", "2024-10-27T02:30:00+01:00"]


def test_csv_keeps_text_and_tells_null_from_empty(varve):
    assert varve.rows(f"SELECT {HOSTILE_SQL}, [1, 2]") == [[HOSTILE, "[1,2]"]]
    query = """SELECT NULL AS "a,b", '' AS c, 3.0::DOUBLE AS d"""
    assert varve("sql", query, "--format=csv") == '"a,b",c,d\n,"",3.0\n'


def test_empty_and_long_results(varve):
    assert varve.json("sql", "SELECT 1 WHERE false") == []
    lines = varve("sql", "SELECT i FROM range(300000) r(i)", "--format=jsonl").splitlines()
    assert [json.loads(line)["i"] for line in lines] == list(range(300000))
    assert len(varve("sql", "FROM range(900000)").splitlines()) == 900002


def test_a_table_lines_up(varve):
    query = "FROM (VALUES ('水泵', 1, 'x'), ('é', 1000, NULL)) v(name, n, note)"
    assert varve("sql", query).splitlines() == [
        "name     n  note",
        "────  ────  ────",
        "水泵     1  x",
        "é     1000  NULL",
    ]


@pytest.mark.parametrize("format", ["table", "jsonl", "chart", "svg"])
def test_no_control_code_gets_through(varve, format):
    text = varve("sql", f"SELECT 1 AS x, 2 AS y, {HOSTILE_SQL} AS s", "--format", format)
    assert "é😀" in text and not re.search("[\x1b\x9b\r\u202e]", text)


def test_a_picture_keeps_one_spike_in_a_million_shuffled_rows(varve):
    query = f"""SELECT to_timestamp(i), {HOSTILE_SQL} AS s, (i = 250000)::INTEGER AS v
                FROM range(1000001) r(i) ORDER BY hash(i)"""
    picture = ElementTree.fromstring(varve("sql", query, "--format=svg"))
    assert picture.find(f".//{SVG}script") is None
    (line,) = picture.findall(f"{SVG}polyline")
    points = [tuple(map(float, point.split(","))) for point in line.get("points").split()]
    xs = [x for x, _ in points]
    assert xs == sorted(xs) and len(points) < 10000
    (peak,) = [x for x, y in points if y < points[0][1]]
    assert (peak - xs[0]) / (xs[-1] - xs[0]) == pytest.approx(0.25, abs=0.001)


def test_a_chart_says_what_it_needs(varve):
    assert "a number to draw" in varve.error("sql", "SELECT 'a'", "--format=chart")
    many = "SELECT i, i::VARCHAR, i FROM range(13) r(i)"
    assert "at most 12" in varve.error("sql", many, "--format=chart")


def test_tables_fit_the_terminal_and_honour_no_color(varve):
    query = "SELECT i, repeat('x', 99) AS a, a AS b, a AS c FROM range(500) r(i)"
    with Terminal(varve, "sql", query) as terminal:
        assert "\x1b[1m" in terminal.read()
    with Terminal(varve, "sql", query, NO_COLOR="1") as terminal:
        text = terminal.read()
    assert "\x1b[1m" not in text and "…" in text
    assert "500 rows" in text and "1 more column did" in text
    assert max(len(line) for line in text.splitlines() if "xx" in line) <= 60


def test_the_shell_completes_cancels_and_remembers(sensor, tmp_path):
    history = str(tmp_path / "history")
    with Terminal(sensor, "sql", VARVE_HISTORY=history) as shell:
        shell.read("varve> ")
        shell.type("SELECT sum(hash(i)) FROM range(1000000000000) r(i);\n")
        shell.read(r"\d s")  # The progress line.
        shell.process.send_signal(signal.SIGINT)
        shell.read("cancel.*varve> ")
        shell.type("SELECT nothing;\n")
        shell.read("not found.*varve> ")
        shell.type("FROM pla\t SELECT max(dev\t) || 'é' || 6 * 7;\n")
        shell.read("bé42.*varve> ")
        shell.type(".quit\n")
        shell.read()
        assert shell.process.wait() == 0
    assert os.stat(history).st_mode & 0o077 == 0
    with Terminal(sensor, "sql", VARVE_HISTORY=history) as shell:
        shell.read("varve> ")
        shell.type("\x10\n")
        shell.read("bé42")


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/St_Johns", "Australia/Lord_Howe"])
def test_times_are_shown_in_the_zone_of_the_session(varve, zone):
    starts = [datetime(year, 1, 1, tzinfo=UTC) for year in (1990, 2024, 2500)]
    seconds = [int(start.timestamp()) + step * 1800 for start in starts for step in range(17520)]
    query = f"""SELECT to_timestamp(s + 1800 * i) AS t
                FROM unnest({[int(start.timestamp()) for start in starts]}) a(s), range(17520) b(i)
                ORDER BY t"""
    shown = [row["t"] for row in varve.json("sql", query, "--set", f"TimeZone={zone}")]
    assert shown == [datetime.fromtimestamp(s, ZoneInfo(zone)).isoformat() for s in seconds]
