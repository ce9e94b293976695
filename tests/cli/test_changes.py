"""varve changes."""

import json
import signal
import subprocess

import pytest

RUN = ("changes", "plant.sensor", "--consumer", "etl")


def brief(text):
    return [(row["_change"], row["value"]) for row in map(json.loads, text.splitlines())]


def test_each_run_prints_what_is_new(sensor):
    assert brief(sensor(*RUN)) == [("upsert", 1), ("upsert", 2.5), ("upsert", None)]
    assert sensor(*RUN) == ""
    assert sensor.json(*RUN) == []
    (consumer,) = sensor.json("changes", "plant.sensor", "--list")
    sensor("sql", "DELETE FROM plant.sensor WHERE value = 1")
    assert brief(sensor(*RUN[:2], "--since", consumer["snapshot_id"])) == [("delete", 1)]
    header, row = sensor(*RUN, "--format", "csv").splitlines()
    assert header == "device,ts,value,_ingest_ts,_change,_expired,_snapshot_id,_order"
    assert ",delete,false," in row
    assert "etl" in sensor(*RUN[:2], "--list")
    sensor(*RUN, "--drop")
    assert "no consumers" in sensor.run(*RUN[:2], "--list").stderr
    assert len(brief(sensor(*RUN))) == 2


def test_output_that_could_not_be_written_comes_again(sensor):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*sensor.prefix, *RUN], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"write the" in done.stderr
    assert len(brief(sensor(*RUN))) == 3


@pytest.mark.parametrize("call", [RUN, RUN[:2]])
def test_following_prints_one_header_and_stops_cleanly(sensor, call):
    command = [*sensor.prefix, *call, "--follow", "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert [follower.stdout.readline()[0] for _ in range(4)] == list("daab")
            sensor("sql", "UPDATE plant.sensor SET value = 7 WHERE device = 'b'")
            assert follower.stdout.readline().startswith("b,2024-05-01")
        finally:
            follower.send_signal(signal.SIGINT)
        assert follower.stdout.read() == ""
    assert follower.returncode == 0
    assert len(brief(sensor(*RUN))) == (0 if call == RUN else 3)


@pytest.mark.parametrize(
    "flags",
    [["--drop"], ["--format=chart"], ["--follow", "--json"], ["--hold=0s"], ["--list", "--follow"]],
)
def test_flags_that_make_no_sense(sensor, flags):
    sensor.error("changes", "plant.sensor", *flags, status=2)
