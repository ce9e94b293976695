"""Setting a retention: what its text means, and what the user is told."""

from datetime import timedelta

import pytest
import varve
from support.command import Command
from support.terminal import Terminal
from support.upkeep import START, commit_as_another_engine, create, readings, reopen

DAY = 24 * 60
NOW = START + timedelta(days=10)
NOTICE = "A retention of 6 days will drop 4 rows of test.t."
SHORTEN = {
    "alter": ["alter", "test.t", "--set", "retention=6d"],
    "sql": ["sql", "ALTER TABLE test.t SET (retention = '6d')"],
}


@pytest.fixture
def table(tmp_path):
    """A row on each of ten days, of which the first was sent twice."""
    table = create(tmp_path, now=NOW)
    table.append(readings(range(0, 10 * DAY, DAY)))
    table.append(readings([0], value=2))
    return table


@pytest.fixture
def command(tmp_path, table):
    return Command(tmp_path, "--now", NOW.isoformat())


def retention(warehouse):
    return reopen(warehouse).info()["properties"].get("timelake.retention")


@pytest.mark.parametrize(
    ("text", "stored"),
    [("6mo", "184d"), ("6 months", "184d"), ("1 Month", "31d"), ("12MO", "365d"), ("1Y", "365d"),
     ("14 mons", "427d"), ("6m", "6m"), ("6 MIN", "6m")],
)  # fmt: skip
def test_units(tmp_path, text, stored):
    create(tmp_path, retention=text)
    assert retention(tmp_path) == stored


@pytest.mark.parametrize(
    "arguments",
    [
        ["alter", "test.t", "--set", "retention=6M"],
        ["alter", "test.t", "--set", "timelake.retention= 6 M "],
        ["alter", "test.t", "--set", "snapshot-retention=1M"],
        ["create", "test.u", "--template", "narrow", "--retention", "6M"],
        ["sql", "ALTER TABLE test.t SET (retention = '6M')"],
        ["sql", "CREATE TABLE test.u (ts TIMESTAMPTZ) WITH (time_column = 'ts', retention = '6M')"],
    ],
)
def test_capital_m_is_refused(tmp_path, command, arguments):
    assert "M is ambiguous" in command.run(*arguments, status=1).stderr
    assert retention(tmp_path) is None
    assert varve.Lake(tmp_path).tables() == ["test.t"]


def test_stored_capital_m_opens_and_drops_nothing(tmp_path, table):
    commit_as_another_engine(
        tmp_path, lambda m: m["properties"].update({"timelake.retention": "6M"})
    )
    table = reopen(tmp_path, NOW)
    assert "M is ambiguous" in table.append(readings([1])).maintenance_error
    assert table.scan().num_rows == 11
    table.alter(retention="6mo")
    assert table.maintain()["rows_dropped"] == 0


@pytest.mark.parametrize("setting", ["series_key", "dedup_key", "dedup_rule", "orphan_age"])
def test_a_dry_run_refuses_what_alter_refuses(table, setting):
    messages = []
    for dry_run in False, True:
        with pytest.raises(varve.InvalidError) as refusal:
            table.alter(**{setting: "ts"}, dry_run=dry_run)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


def test_python_is_told_what_will_go(tmp_path, table):
    assert table.alter(retention="6d", dry_run=True) == {"rows_to_drop": 4}
    assert retention(tmp_path) is None
    assert table.alter(retention="6d") == {"rows_to_drop": 4}
    assert table.alter(retention="7d") == {"rows_to_drop": 0}

    table.lake.sql("ALTER TABLE test.t SET (retention = '49h')")
    assert table.lake.sql_stats()["rows_to_drop"] == 7
    table.maintain()
    assert table.scan().num_rows == 10 - 7


@pytest.mark.parametrize("verb", SHORTEN)
def test_script_is_told_and_not_asked(tmp_path, command, verb):
    assert NOTICE in command.run(*SHORTEN[verb]).stderr
    assert retention(tmp_path) == "6d"
    assert "will drop" not in command.run(*SHORTEN[verb]).stderr


@pytest.mark.parametrize("verb", SHORTEN)
@pytest.mark.parametrize(("reply", "status", "left"), [("\n", 1, None), ("y\n", 0, "6d")])
def test_person_is_asked(tmp_path, command, verb, reply, status, left):
    with Terminal(command, *SHORTEN[verb]) as terminal:
        assert NOTICE in terminal.read(r"\[y/N\] ")
        terminal.type(reply)
        terminal.read()
        assert terminal.process.wait(60) == status
    assert retention(tmp_path) == left


@pytest.mark.parametrize("verb", SHORTEN)
def test_yes_skips_the_question(tmp_path, command, verb):
    with Terminal(command, *SHORTEN[verb], "--yes") as terminal:
        assert NOTICE in terminal.read()
    assert retention(tmp_path) == "6d"


def test_retention_cannot_become_shorter_than_a_rollups_bucket(tmp_path, table):
    table.lake.create_rollup("test.weekly", "test.t", {"n": "count"}, every="1w")
    with pytest.raises(varve.InvalidError, match=r"test\.weekly: the bucket is longer"):
        table.alter(retention="6d")
    assert retention(tmp_path) is None
