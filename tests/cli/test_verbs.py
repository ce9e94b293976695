"""The first verbs, help and wrong usage."""

import json
import re
import subprocess

import pytest
from support.command import VARVE
from support.paths import ROOT
from support.terminal import Terminal


def test_a_table_from_create_to_drop(sensor):
    assert sensor("ls") == "plant.sensor\n"
    info = sensor.json("info", "plant.sensor")
    assert (info["rows"], info["files"], info["snapshots"]) == (3, 1, 1)
    assert re.search(r"^rows +3$", sensor("info", "plant.sensor"), re.MULTILINE)
    latest = sorted((row["device"], row["value"]) for row in sensor.json("latest", "plant.sensor"))
    assert latest == [("a", 2.5), ("b", None)]
    assert len(sensor.json("latest", "plant.sensor", "--rows", "2")) == 3
    sensor("drop", "plant.sensor")
    assert sensor.json("ls") == []


def test_alter_sets_and_unsets(sensor):
    def retention():
        settings = sensor.json("settings", "plant.sensor")
        return next(each["value"] for each in settings if each["name"] == "retention")

    sensor("alter", "plant.sensor", "--set", "retention=30d")
    assert retention() == "30d"
    sensor("alter", "plant.sensor", "--unset", "retention")
    assert retention() is None
    assert "retention" in sensor.error("alter", "plant.sensor", "--set", "retentoin=1d")


def test_create_says_which_chunk_it_chose(varve):
    done = varve.run("create", "p.t", "--template", "narrow")
    assert done.stdout == "" and "one chunk per day" in done.stderr
    assert "p.t" in varve.error("create", "p.t", "--template", "narrow")
    varve("create", "p.t", "--template", "narrow", "--if-not-exists")


def test_create_takes_its_columns_from_a_file(varve, tmp_path):
    file = tmp_path / "log.csv"
    file.write_text("day,clock,v\n2024-05-01,10:00:00,1.5\n")
    created = varve.json("create", "p.t", "--from", file, "--time-column", "day,clock")
    assert (created["contract"]["time_column"], created["rows"]) == ("time", 0)
    varve("append", "p.t", file, "--time-column", "day,clock")
    assert [row[0] for row in varve.rows("SELECT v FROM p.t")] == ["1.5"]


def test_now_replaces_the_clock(sensor):
    insert = "INSERT INTO plant.sensor (device, ts) VALUES ('c', '2024-05-01 10:00:00Z')"
    sensor("--now", "2099-01-02T03:04:05Z", "sql", insert)
    stamp = sensor.rows("SELECT _ingest_ts FROM plant.sensor WHERE device = 'c'")
    assert stamp == [["2099-01-02T03:04:05Z"]]


def test_statements_come_from_the_argument_or_standard_input(varve):
    script = "-- first\nSELECT ';' AS a;\nSELECT\n2 AS b; -- done"
    assert varve("sql", script, "--format=csv") == "a\n;\nb\n2\n"
    assert varve("sql", "--format=csv", input=script) == "a\n;\nb\n2\n"
    done = varve.run("sql", "SELECT 1 AS a; SELECT nothing; SELECT 3", "--format=csv", status=1)
    assert done.stdout == "a\n1\n" and "nothing" in done.stderr


def test_a_stray_semicolon_deletes_nothing(sensor, tmp_path):
    script = "DELETE FROM plant.sensor; WHERE value = 1"
    assert "syntax error" in sensor.error("sql", script)
    assert "syntax error" in sensor.error("sql", input=script.replace("; ", ";\n") + ";\n")
    with Terminal(sensor, "sql", VARVE_HISTORY=str(tmp_path / "history")) as shell:
        shell.read("varve> ")
        for text in f"{script};\n", f"{script}\n;\n":
            shell.type(text)
            shell.read("syntax error.*varve> ")
        shell.type("SELECT 6 * 7; /* done */\n")
        shell.read("42")
    assert sensor.rows("SELECT count(*) FROM plant.sensor") == [["3"]]


def test_a_script_is_cut_only_between_statements(varve):
    texts = [";" * count + "é" * (count % 3) for count in range(1, 40)]
    script = "".join(f"SELECT '{text}' /* ; */ AS a;" for text in texts) + "SELECT ';é' AS a"
    assert varve("sql", "--format=csv", input=script).split()[1::2] == [*texts, ";é"]


def test_failed_maintenance_is_only_a_warning(sensor):
    sensor("alter", "plant.sensor", "--set", "compact-min-files=2")
    (file,) = sensor.warehouse.rglob("*.parquet")
    file.write_bytes(bytes(file.stat().st_size))
    insert = "INSERT INTO plant.sensor (device, ts) VALUES ('a', '2024-05-01 10:45:00Z')"
    assert "maintenance failed" in sensor.run("sql", insert).stderr
    assert sensor.json("info", "plant.sensor")["rows"] == 4


def test_stats_go_to_standard_error(sensor):
    stats = json.loads(sensor.run("sql", "FROM plant.sensor", "--stats").stderr)
    assert (stats["route"], stats["files_read"]) == ("scan", 1)


def test_the_demo_counts_each_reading_once_and_can_run_again(varve):
    for _ in range(2):
        assert re.search(r"^ *414720 ", varve("demo"), re.MULTILINE)
    assert varve.rows("SELECT device_id FROM demo.plant ORDER BY value DESC LIMIT 1") == [
        ["pump-3"]
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a verb"),
        (["improt"], "did you mean 'import'"),
        (["sql", "--fromat", "csv"], "did you mean --format"),
        (["sql", "--format"], "needs a value"),
        (["sql", "--format", "xml"], "not 'xml'"),
        (["sql", "--max-rows", "-1"], "whole number"),
        (["ls", "--json=yes"], "takes no value"),
        (["ls", "extra"], "unexpected argument"),
        (["ls", "-w", "other"], "twice"),
        (["ls", "-o", "threads"], "NAME=VALUE"),
        (["ls", "--now", "soon"], "'soon'"),
        (["info"], "needs TABLE"),
        (["create", "p.t"], "--schema"),
        (["alter", "p.t"], "--set"),
    ],
)
def test_wrong_usage_exits_with_2(varve, arguments, message):
    assert message in varve.error(*arguments, status=2)


def test_a_full_output_is_a_failure(sensor):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*sensor.prefix, "ls"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"No space left" in done.stderr


def test_every_verb_has_examples_and_is_in_the_manual(varve):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    listed = varve("help").split("Verbs\n")[1].split("\n\n")[0]
    verbs = re.findall(r"^  ([a-z]+(?: [a-z]+(?= |$))?)", listed, re.MULTILINE)
    assert "import" in verbs
    for verb in verbs:
        assert re.search(f"varve .*{verb}", varve(*verb.split(), "--help").split("Examples")[1])
        assert f"`{verb}" in manual or f"varve {verb}" in manual


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("la", ["latest"]),
        ("info pl", ["plant.sensor"]),
        ("sql --st", ["--stats"]),
        ("sql --format js", ["json", "jsonl"]),
        ("import plant.sensor ", []),
    ],
)
def test_bash_completion(sensor, typed, offered):
    script = """source <("$0" completion bash); COMP_LINE=$1; COMP_POINT=${#1}
                _varve "$0"; echo "${COMPREPLY[@]}" """
    line = f"varve -w {sensor.warehouse} {typed}"
    assert (
        subprocess.check_output(["bash", "-c", script, VARVE, line], text=True).split() == offered
    )
