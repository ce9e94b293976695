"""Verbs that destroy ask a person first, and nobody else."""

import signal

import pytest
from support.terminal import Terminal

QUESTION = r"\[y/N\] "
RESEND = "INSERT INTO plant.sensor (device, ts, value) VALUES ('a', '2024-05-01 10:00:00Z', 7)"


def answer(varve, reply, *arguments):
    """The question that was put, and the exit status after the reply."""
    with Terminal(varve, *arguments) as terminal:
        question = terminal.read(QUESTION)
        terminal.type(reply)
        terminal.read()
        return question, terminal.process.wait(60)


def tables(varve):
    return varve.json("ls")


def test_drop_names_the_rows_and_takes_only_yes(sensor):
    sensor("sql", RESEND)
    for reply in ["\n", "n\n", "yy\n", "yes please" * 50 + "\n", "\x04"]:
        question, status = answer(sensor, reply, "drop", "plant.sensor")
        assert "Drop plant.sensor and its 3 rows?" in question and status == 1
    with Terminal(sensor, "drop", "plant.sensor") as terminal:
        terminal.read(QUESTION)
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.process.wait(60) != 0
    assert sensor.rows("SELECT count(*) FROM plant.sensor") == [["3"]]
    assert answer(sensor, "Y\n", "drop", "plant.sensor")[1] == 0
    assert tables(sensor) == []


@pytest.mark.parametrize("flag", ["--yes", "-y"])
def test_yes_asks_nothing(sensor, flag):
    with Terminal(sensor, "drop", "plant.sensor", flag) as terminal:
        assert "?" not in terminal.read() and terminal.process.wait(60) == 0
    assert tables(sensor) == []


def test_a_script_is_not_asked(sensor):
    assert "?" not in sensor.run("drop", "plant.sensor", input="n\n").stderr
    assert tables(sensor) == []


def test_the_answer_holds_only_for_the_table_that_was_named(sensor):
    with Terminal(sensor, "drop", "plant.sensor") as terminal:
        terminal.read(QUESTION)
        sensor("drop", "plant.sensor")
        sensor("create", "plant.sensor", "--template=narrow")
        terminal.type("y\n")
        assert terminal.process.wait(60) == 1
    assert tables(sensor) == ["plant.sensor"]


def test_a_table_that_cannot_be_counted_is_asked_about(sensor):
    for file in sensor.warehouse.glob("plant/sensor/metadata/*.avro"):
        file.write_bytes(b"damaged")
    (sensor.warehouse / "plant/sensor/metadata/varve-head").unlink(missing_ok=True)
    question, status = answer(sensor, "y\n", "drop", "plant.sensor")
    assert "cannot be counted" in question and status == 0


def test_dropping_a_column_is_asked_about(sensor):
    arguments = ["alter", "plant.sensor", "--add-column=unit:string", "--drop-column=value"]
    question, status = answer(sensor, "\n", *arguments)
    assert "column value of plant.sensor" in question and status == 1
    assert sensor.rows("SELECT sum(value) FROM plant.sensor") == [["3.5"]]
    assert answer(sensor, "yes\n", *arguments)[1] == 0
    assert "value" not in [
        column["name"] for column in sensor.json("info", "plant.sensor")["schema"]
    ]


def test_dropping_a_bound_table_is_asked_about(varve):
    varve("create", "plant.temp", "--template=narrow")
    varve("bind", "add", "temps", "--source=kafka://127.0.0.1:1/temps", "--table=plant.temp")
    question, status = answer(varve, "n\n", "bind", "drop", "temps", "--drop-tables")
    assert "Drop plant.temp and its 0 rows?" in question and status == 1
    assert [binding["name"] for binding in varve.json("bind", "ls", "--offline")] == ["temps"]
    assert answer(varve, "y\n", "bind", "drop", "temps", "--drop-tables")[1] == 0
    assert varve.json("bind", "ls", "--offline") == []
