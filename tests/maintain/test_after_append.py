"""What an append reports on every path, and maintenance in the background."""

import time

import pytest
import varve
from support.command import Command
from support.upkeep import append_each, create, data_files, readings, reopen

BACKGROUND = {"background-maintenance": True}
INSERT = "INSERT INTO test.t (device, ts, value) VALUES "


@pytest.fixture
def damaged(tmp_path):
    """A warehouse in which the merge after the next append fails. Gives the file at fault."""
    create(tmp_path, compact_min_files=2).append(readings([0]))
    (file,) = data_files(tmp_path)
    file.write_bytes(bytes(file.stat().st_size))
    return file.name


def test_failure_is_reported_in_python(tmp_path, damaged):
    table = reopen(tmp_path)
    assert damaged in table.append(readings([1])).maintenance_error

    table.lake.sql(INSERT + "('a', '2024-03-01 05:00:00Z', 1)")
    assert damaged in table.lake.sql_stats()["maintenance_error"]

    (tmp_path / "rows.csv").write_text("device,ts,value\na,2024-03-01T06:00:00Z,1\n")
    assert damaged in str(table.lake.import_files("test.t", tmp_path / "rows.csv"))
    assert table.info()["rows"] == 4


@pytest.mark.parametrize("background", ["true", "false"])
@pytest.mark.parametrize("verb", ["sql", "append", "import"])
def test_failure_is_a_warning_from_the_command(tmp_path, damaged, verb, background):
    command = Command(tmp_path, "-o", f"background-maintenance={background}")
    arguments = [INSERT + "('a', '2024-03-01 05:00:00Z', 1)"] if verb == "sql" else ["test.t", "-"]
    done = command.run(verb, *arguments, input="device,ts,value\na,2024-03-01T06:00:00Z,1\n")

    assert "rows are committed, but maintenance failed" in done.stderr
    assert damaged in done.stderr
    assert reopen(tmp_path).info()["rows"] == 2


@pytest.mark.parametrize("verb", ["sql", "append"])
def test_rows_out_of_time_are_reported(tmp_path, verb):
    create(tmp_path, retention="30d")
    times = ["2001-01-01T00:00:00Z", "2099-01-01T00:00:00Z", "2099-01-02T00:00:00Z"]
    values = ", ".join(f"('a', '{each}', 1)" for each in times)
    text = "device,ts,value\n" + "".join(f"a,{each},1\n" for each in times)
    arguments = [INSERT + values] if verb == "sql" else ["test.t", "-"]

    said = Command(tmp_path).run(verb, *arguments, input=text).stderr
    assert "a day ahead: 2." in said
    assert "retention: 1." in said


def test_background_thread_keeps_the_table_small(tmp_path):
    table = create(tmp_path, settings=BACKGROUND, max_snapshots=5, delete_grace="0s")
    results = append_each(table, range(150))
    table.lake.finish_maintenance()

    assert not any(result.maintenance_error for result in results)
    assert table.info()["files"] < 8
    assert table.info()["snapshots"] < 5 + 40
    assert table.scan().num_rows == 150
    assert table.check()["ok"]


def test_background_failure_is_reported_later_and_once(tmp_path, damaged):
    lake = varve.Lake(tmp_path, settings=BACKGROUND)
    table = lake.table("test.t")

    assert table.append(readings([1])).maintenance_error is None
    with pytest.raises(varve.CorruptError, match=damaged):
        lake.finish_maintenance()
    lake.finish_maintenance()

    for minute in range(2, 1000):
        if error := table.append(readings([minute])).maintenance_error:
            break
        time.sleep(0.01)
    assert damaged in error


def test_closing_waits_and_cancelling_loses_nothing(tmp_path):
    table = create(tmp_path, settings=BACKGROUND)
    append_each(table, range(40), maintain=False)
    table.append(readings([40]))
    table.lake.finish_maintenance(cancel=True)
    assert table.scan().num_rows == 41

    append_each(table, range(41, 80), maintain=False)
    table.append(readings([80]))
    del table
    assert reopen(tmp_path).info()["files"] < 8
    assert reopen(tmp_path).check()["ok"]


def test_dropping_a_table_under_the_thread_is_no_failure(tmp_path):
    table = create(tmp_path, settings=BACKGROUND)
    append_each(table, range(40), maintain=False)
    table.append(readings([40]))
    table.lake.drop_table("test.t")
    table.lake.finish_maintenance()
    assert table.lake.tables() == []
