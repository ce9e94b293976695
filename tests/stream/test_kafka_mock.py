"""Kafka through the command, without Java: on the mock cluster inside Confluent's client."""

import subprocess

import pytest
from confluent_kafka import Producer
from stream.bound import SCHEMA, TABLE, readings
from stream.kafka_broker import send
from support.command import VARVE, Command
from support.paths import BUILD


def add(varve, *flags, source="kafka://127.0.0.1:1/t", status=0):
    binding = ["temps", "--source", source, "--table", TABLE, *SCHEMA]
    return varve.run("bind", "add", *binding, *flags, status=status).stderr


def test_each_message_is_read_once(tmp_path):
    producer = Producer({"test.mock.num.brokers": 2, "enable.metrics.push": False, "log_level": 0})
    brokers = producer.list_topics("t", timeout=60).brokers.values()
    varve = Command(tmp_path)
    add(varve, source=f"kafka://{','.join(f'{each.host}:{each.port}' for each in brokers)}/t")
    for partition in range(4):
        send(producer, "t", readings(1000 * partition, 1000 * partition + 1000), partition)
        assert varve.json("bind", "ls")[0]["lag"] == 1000
        varve("bind", "run", "--once")
    right = "n = 1000 * _partition + _offset"
    assert varve.rows(f"SELECT count(*), count(DISTINCT n), bool_and({right}) FROM {TABLE}") == [
        ["4000", "4000", "true"]
    ]


def test_a_secret_is_neither_stored_nor_repeated(tmp_path):
    varve = Command(tmp_path)
    said = add(varve, "--source-option", "sasl.password=hunter2", status=1)
    assert "never stored" in said
    assert "hunter2" not in said
    assert varve.json("bind", "ls") == []


def test_only_running_needs_librdkafka(tmp_path):
    varve = Command(tmp_path, env={"VARVE_LIBRDKAFKA": str(tmp_path / "missing.so")})
    add(varve, "--source-option", "client.id=plant")
    assert "Kafka needs librdkafka" in varve.error("bind", "run", "--once")


@pytest.mark.parametrize("file", [VARVE, BUILD / "libvarve.so", BUILD / "libvarve_stream.so"])
def test_nothing_links_librdkafka(file):
    needed = subprocess.run(["ldd", file], capture_output=True, text=True, check=True).stdout
    assert "libc.so" in needed
    assert "rdkafka" not in needed
