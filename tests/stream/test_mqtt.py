"""Bindings to a real Mosquitto."""

import json
import random
import signal
import subprocess
import threading
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from stream.bound import TABLE, Bound, wait_until
from support.mosquitto import Mosquitto, Relay, free_port, tool
from support.server import Server

pytestmark = pytest.mark.peers
either_version = pytest.mark.parametrize("version", ["5", "3.1.1"])


class Subscribed(Bound):
    def __init__(self, broker, warehouse):
        broker.environment = dict
        super().__init__(broker, warehouse)

    def add(self, *flags, topics="plant/{device}/{metric}", port=None, version=None):
        source = f"mqtt://127.0.0.1:{port or self.broker.port}/{topics}"
        flags = [*flags, *(["--source-option", f"version={version}"] if version else [])]
        return self.varve.run("bind", "add", "temps", "--source", source, "--table", TABLE, *flags)

    def send(self, start, stop, **options):
        self.broker.publish([(f"plant/d{n % 5}/t", str(n)) for n in range(start, stop)], **options)

    def columns(self, *names):
        return [tuple(row[name] for name in names) for row in self.rows()]

    def values(self):
        return [row["value"] for row in self.rows()]

    def await_count(self, count):
        wait_until(lambda: len(self.rows()) >= count)


@pytest.fixture
def mqtt(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield Subscribed(broker, tmp_path / "lake")


@either_version
def test_levels_fill_columns_and_a_bare_value_takes_the_time_of_its_arrival(mqtt, version):
    mqtt.add(version=version)
    mqtt.broker.publish([("plant/007/t", "20"), ("other/a/t", "1"), ("plant/é/rpm", " 20.5\n")])
    tool("mosquitto_pub", "-L", f"mqtt://127.0.0.1:{mqtt.broker.port}/plant//t", "-q", 2, "-m", 3)
    before = datetime.now(UTC)
    mqtt.once()
    assert mqtt.columns("device", "metric", "value") == [
        ("007", "t", 20),
        ("é", "rpm", 20.5),
        ("", "t", 3),
    ]
    times = [row["time"] for row in mqtt.rows()]
    assert before < times[0] < times[1] < times[2] < datetime.now(UTC)
    assert (mqtt.listed()["state"], mqtt.listed()["lag"]) == ("active", None)


def test_json_keeps_its_own_time_and_every_row(mqtt):
    mqtt.add(topics="plant/{device}/#")
    at = "2026-03-01T00:00:00Z"
    payloads = [
        {"ts": at, "n": 1},
        {"ts": at, "n": 2, "device": "a"},
        [{"n": 3}, {"ts": None, "n": 4}],
    ]
    mqtt.broker.publish([("plant/a/x/y", json.dumps(payload)) for payload in payloads])
    before = datetime.now(UTC)
    mqtt.once()
    rows = sorted(mqtt.rows(), key=lambda row: row["n"])
    assert [(row["device"], row["_topic"]) for row in rows] == [("a", "plant/a/x/y")] * 4
    assert rows[0]["ts"] == rows[1]["ts"] == datetime.fromisoformat(at)
    assert rows[2]["ts"] == rows[3]["ts"] > before


def test_levels_are_tags_of_line_protocol(mqtt):
    mqtt.add("--payload", "line", topics="plant/{site}/+")
    lines = "cpu,host=h v=1 1772323200000000000\ncpu,host=i v=2"
    mqtt.broker.publish([("plant/a/x", lines), ("plant/b/x", lines)])
    mqtt.once()
    assert sorted(mqtt.columns("site", "host", "v")) == [
        (site, *point) for site in "ab" for point in [("h", 1), ("i", 2)]
    ]


def test_a_given_schema_converts_levels_and_takes_words(mqtt):
    schema = ["--schema", "line:int,at:timestamptz,value:string", "--time-column", "at"]
    mqtt.add("--payload", "value", "--time-format", "%d.%m.%Y %H:%M", *schema, topics="{line}")
    mqtt.broker.publish([("7", "ON"), ("8", "1.50"), ("9", 'a "b'), ("x", "1")])
    mqtt.once()
    assert mqtt.columns("line", "value") == [(7, "ON"), (8, "1.50"), (9, 'a "b')]
    assert len(mqtt.letters()) == 1


def test_points_of_two_topics_are_two_series(mqtt):
    mqtt.add("--payload", "line", topics="plant/#")
    points = [("plant/a", 20), ("plant/b", 90)]
    mqtt.broker.publish([(topic, f"temp value={n} 1772323200000000000") for topic, n in points])
    mqtt.once()
    assert mqtt.columns("_topic", "value") == points


@pytest.mark.parametrize(
    ("flags", "payload"),
    [
        (["--series-key", "device"], lambda values: json.dumps([{"value": n} for n in values])),
        (["--payload", "line"], lambda values: "\n".join(f"m value={n}" for n in values)),
    ],
)
def test_rows_without_a_time_never_replace_one_another(mqtt, flags, payload):
    mqtt.add(*flags)
    for start in (0, 3000):
        starts = range(start, start + 3000, 500)
        mqtt.broker.publish([("plant/a/t", payload(range(n, n + 500))) for n in starts])
        assert "Dedup" not in mqtt.once()
    by_time = sorted(mqtt.columns("time", "value"))
    assert [value for _, value in by_time] == list(range(6000))


def test_a_first_batch_with_different_rows_of_one_key_is_reported_and_stops_nothing(mqtt):
    mqtt.add("--series-key", "device")
    rows = [{"ts": 1772323200, "value": n} for n in (1, 2)]
    mqtt.broker.publish([("plant/a/t", json.dumps(rows)), ("plant/b/t", json.dumps(rows[0]))])
    assert "Dedup dropped 1 rows" in mqtt.once()
    assert mqtt.columns("device", "value") == [("a", 2), ("b", 1)]


@pytest.mark.parametrize(("payload", "word"), [("json", "true"), ("value", "offline")])
@pytest.mark.parametrize("word_is_first", [True, False])
def test_bare_numbers_and_words_have_a_column_each(mqtt, payload, word, word_is_first):
    mqtt.add("--payload", payload)
    batches = [[word], ["1", "0", "21.5"]]
    for batch in batches if word_is_first else reversed(batches):
        mqtt.broker.publish([("plant/a/t", each) for each in batch])
        mqtt.once()
    rows = {(None, word), (1, None), (0, None), (21.5, None)}
    assert (set(mqtt.columns("value", "value_text")), mqtt.letters()) == (rows, [])


@pytest.mark.parametrize("first", [True, "offline"])
def test_numbers_stay_numbers_after_a_member_began_as_something_else(mqtt, first):
    mqtt.add()
    for batch in ([first], [1, first, 21.5]):
        mqtt.broker.publish([("plant/7/t", json.dumps({"t": each})) for each in batch])
        mqtt.once()
    rows = [(first, None), (None, 1), (first, None), (None, 21.5)]
    assert mqtt.columns("t", "t_number") == rows


@pytest.mark.parametrize(
    "members",
    [
        {"last_boot": "2026-01-01T00:00:00Z"},
        {"boot_time": 1767225600},
        {"ts": 12345},
        {"ts": 1767225600, "timestamp": 1767225601},
    ],
)
def test_a_doubtful_time_gives_way_to_that_of_arrival(mqtt, members):
    mqtt.add("--series-key", "device")
    mqtt.broker.publish([("plant/a/t", json.dumps({"value": n} | members)) for n in range(3)])
    before = datetime.now(UTC)
    mqtt.once()
    assert mqtt.values() == [0, 1, 2]
    assert all(row["time"] > before and all(map(row.get, members)) for row in mqtt.rows())


@pytest.mark.parametrize(("payload", "text"), [("json", "{}"), ("line", "m value={}")])
def test_a_level_follows_its_column_through_renames(mqtt, payload, text):
    mqtt.add("--payload", payload)
    for n, change in enumerate([None, "device=unit", "unit=pump"]):
        if change:
            mqtt.varve("alter", TABLE, "--rename-column", change)
        mqtt.broker.publish([(f"plant/d{n}/t", text.format(n))])
        mqtt.once()
    assert mqtt.columns("pump", "value") == [("d0", 0), ("d1", 1), ("d2", 2)]
    assert not {"device", "unit"} & set(mqtt.rows()[0])


@pytest.mark.parametrize("is_named", [False, True])
def test_a_backup_leaves_the_session_of_its_original_alone(mqtt, tmp_path, is_named):
    mqtt.add(*(["--source-option", "client-id=gateway"] if is_named else []))
    mqtt.send(0, 3)
    mqtt.once()
    mqtt.varve("backup", tmp_path / "backup")
    backup = Subscribed(mqtt.broker, tmp_path / "backup")
    mqtt.send(3, 6)
    if is_named:
        assert "this lake is a copy" in backup.once(status=1)
        backup.varve("bind", "set", "temps", "--source-option", "client-id=spare")
    assert "Gap" in backup.once()
    mqtt.send(6, 9)
    backup.once()
    backup.varve("bind", "drop", "temps")
    (tmp_path / "link").symlink_to(tmp_path / "lake")
    assert "Gap" not in Subscribed(mqtt.broker, tmp_path / "link").once()
    assert (mqtt.values(), backup.values()) == (list(range(9)), [0, 1, 2, 6, 7, 8])


@either_version
def test_a_lost_session_is_listed_and_its_retained_messages_are_stored(mqtt, version):
    mqtt.add(version=version)
    mqtt.send(0, 2, retain=True)
    mqtt.once()
    assert mqtt.listed()["gaps"] == []
    mqtt.broker.stop()
    (mqtt.broker.folder / "mosquitto.db").unlink()
    mqtt.broker.start()
    mqtt.send(2, 4, retain=True)
    mqtt.once()
    mqtt.once()
    assert sorted(mqtt.values()) == [0, 1, 2, 3]
    assert mqtt.listed()["gaps"] == [{"partition": 0, "first": 2, "count": 0}]
    listing = mqtt.varve.run("bind", "ls")
    assert "lost the session" in listing.stdout + listing.stderr


@pytest.mark.parametrize("flags", [[], ["--payload", "value", "--no-add-columns"]])
def test_bad_payloads_are_dead_letters_that_name_their_topic(mqtt, flags):
    mqtt.add(*flags)
    bad = [b"{", b"", b"\xff", b"oops", b"1e", b'{"device":"another","value":5}']
    mqtt.broker.publish([("plant/a/t", each) for each in [b"1", *bad, b"2"]])
    mqtt.once()
    mqtt.once()
    assert mqtt.values() == [1, 2]
    assert [letter["payload"] for letter in mqtt.letters()] == bad
    assert all("(topic plant/a/t)" in letter["reason"] for letter in mqtt.letters())


@either_version
def test_nothing_is_acknowledged_before_its_commit(mqtt, version):
    with closing(Relay(mqtt.broker.port)) as relay:
        mqtt.add("--batch-age", "1h", port=relay.port, version=version)
        mqtt.send(0, 5)
        with mqtt.running() as runner:
            wait_until(lambda: "Created" in runner.said)
            time.sleep(0.5)
        assert (relay.acknowledgements, mqtt.values()) == (0, [])
        mqtt.once()
        wait_until(lambda: relay.acknowledgements == 5)
    assert mqtt.values() == [0, 1, 2, 3, 4]


@either_version
@pytest.mark.parametrize("passes", [1, 4])
def test_lost_acknowledgements_double_nothing_and_equal_readings_are_kept(mqtt, version, passes):
    same = [("plant/a/t", "1")] * 8
    with closing(Relay(mqtt.broker.port)) as relay:
        mqtt.add(port=relay.port, version=version)
        relay.passes = passes
        mqtt.broker.publish(same)
        mqtt.once()
        wait_until(lambda: relay.acknowledgements == 8)
        relay.passes = float("inf")
        mqtt.broker.publish(same)
        mqtt.once()
        wait_until(lambda: relay.acknowledgements == 24 - passes)
    assert mqtt.values() == [1] * 16


def test_a_broker_without_version_5_is_read_all_the_same(mqtt):
    with closing(Relay(mqtt.broker.port, knows_version_5=False)) as relay:
        mqtt.add(port=relay.port)
        mqtt.send(0, 300)
        mqtt.once()
    assert mqtt.values() == list(range(300))


@either_version
def test_kills_under_load_lose_and_double_nothing(mqtt, version):
    mqtt.add("--batch-age", "0s", version=version)
    mqtt.send(0, 1)
    mqtt.once()
    chance, sent, done = random.Random(1), [1], threading.Event()

    def publish():
        while not done.wait(0.02):
            mqtt.send(sent[0], sent[0] + 40)
            sent[0] += 40

    publisher = threading.Thread(target=publish)
    publisher.start()
    try:
        for _ in range(20):
            with mqtt.running():
                time.sleep(chance.uniform(0.05, 0.4))
    finally:
        done.set()
        publisher.join()
    assert len(mqtt.values()) > 1
    mqtt.once()
    assert mqtt.values() == list(range(sent[0]))


@either_version
def test_retained_messages_are_stored_once_through_restarts_of_the_broker(mqtt, version):
    mqtt.send(0, 2, retain=True)
    mqtt.add("--batch-age", "0s", version=version)
    mqtt.send(2, 3, retain=True)
    with mqtt.running() as runner:
        mqtt.await_count(3)
        for start in (3, 53):
            mqtt.broker.stop()
            mqtt.broker.start()
            mqtt.send(start, start + 50, retain=True)
            mqtt.await_count(start + 50)
        runner.stop()
        assert "Gap" not in runner.said
    mqtt.once()
    assert sorted(mqtt.values()) == list(range(103))


def test_a_stop_among_the_first_retained_messages_loses_none(mqtt):
    mqtt.broker.publish([(f"plant/d{n}/t", str(n)) for n in range(100)], retain=True)
    with closing(Relay(mqtt.broker.port)) as relay:
        mqtt.add(port=relay.port, version="3.1.1")
        relay.passes = relay.acknowledgements
        mqtt.once()
        assert 0 < len(mqtt.values()) < 100
        relay.passes = float("inf")
        mqtt.once()
        stored = mqtt.values()
        assert set(stored) == set(range(100))
        mqtt.once()
    assert mqtt.values() == stored


def test_other_subscriptions_of_a_named_session_give_no_rows(mqtt):
    mqtt.add("--source-option", "client-id=gateway", topics="office/#")
    mqtt.varve("bind", "drop", "temps")
    mqtt.add("--source-option", "client-id=gateway")
    mqtt.broker.publish([("office/a/t", "1"), ("plant/a/t", "2")])
    mqtt.once()
    assert mqtt.values() == [2]
    (letter,) = mqtt.letters()
    assert "another subscription" in letter["reason"] and "office/a/t" in letter["reason"]


def test_a_session_that_the_broker_lost_is_reported_and_made_again(mqtt):
    mqtt.add()
    mqtt.broker.stop()
    assert mqtt.listed()["state"] == "unreachable"
    assert "refused" in mqtt.once(status=1)
    (mqtt.broker.folder / "mosquitto.db").unlink()
    mqtt.broker.start()
    assert "did not keep the session" in mqtt.once()
    mqtt.send(0, 3)
    mqtt.once()
    assert mqtt.values() == [0, 1, 2]


def test_messages_in_hand_outlast_their_broker_and_a_change_of_the_binding(mqtt):
    mqtt.add("--batch-age", "1h")
    mqtt.send(0, 1)
    with mqtt.running() as runner:
        wait_until(lambda: "Created" in runner.said)
        mqtt.send(1, 4, qos=0)
        mqtt.varve("bind", "set", "temps", "--policy", "ttl=1d")
        time.sleep(2.5)
        mqtt.broker.stop()
        mqtt.await_count(4)
        mqtt.broker.start()
        runner.stop()
    assert mqtt.values() == [0, 1, 2, 3]


def test_of_two_runners_one_stands_by_until_the_other_is_killed(mqtt):
    mqtt.add("--batch-age", "0s", "--timeout", "4s")
    mqtt.send(0, 10)
    with mqtt.running() as first:
        mqtt.await_count(10)
        with mqtt.running() as second:
            mqtt.send(10, 500)
            wait_until(lambda: "standing by" in first.said)
            mqtt.await_count(500)
            mqtt.listed()
            time.sleep(11)  # Long enough for a challenge, and for taking over were it unanswered.
            assert "Taking over" not in first.said
            assert mqtt.broker.log.count("already connected") == 1
            second.stop(signal.SIGKILL, -signal.SIGKILL)
        mqtt.send(500, 600)
        mqtt.await_count(600)
    assert mqtt.values() == list(range(600))


def test_the_server_and_python_run_it_too(mqtt):
    bindings = mqtt.lake().bindings
    source = f"mqtt://127.0.0.1:{mqtt.broker.port}/plant/{{device}}/t"
    bindings.add("temps", source=source, table=TABLE, payload="value", batch_age="0s")
    mqtt.send(0, 5)
    with Server(mqtt.varve):
        mqtt.await_count(5)
    mqtt.send(5, 9)
    bindings.set("temps", policy="max-rows=6")
    bindings.run(once=True)
    assert mqtt.values() == [3, 4, 5, 6, 7, 8]


def test_tls_checks_the_broker_and_the_password_is_kept_nowhere(tmp_path):
    for name in ("broker", "client"):
        request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
        names = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        line = f"{request} {names} -keyout {name}.key -out {name}.crt"
        subprocess.run(line.split(), cwd=tmp_path, check=True, capture_output=True)
    tool("mosquitto_passwd", "-b", "-c", tmp_path / "users", "reader", "sesame-1")
    port = free_port()
    listener = [
        f"listener {port} 127.0.0.1",
        f"password_file {tmp_path}/users",
        f"certfile {tmp_path}/broker.crt",
        f"keyfile {tmp_path}/broker.key",
        f"cafile {tmp_path}/client.crt",
        "require_certificate true",
    ]
    files = {"ca-bundle": "broker.crt", "certificate": "client.crt", "key": "client.key"}
    with Mosquitto(tmp_path, *listener) as broker:
        mqtt = Subscribed(broker, tmp_path / "lake")
        mqtt.varve.env |= {"MQTT_USERNAME": "reader", "MQTT_PASSWORD": "sesame-1"}
        mqtt.add(*(f"--source-option={k}={tmp_path / v}" for k, v in files.items()), port=port)
        mqtt.send(0, 2000)
        run = ["bind", "run", "--once", "--source-option"]
        said = mqtt.varve.error(*run, "password=sesame-2")
        assert "authori" in said and "sesame" not in said
        assert "verify failed" in mqtt.varve.error(*run, f"ca-bundle={tmp_path}/client.crt")
        mqtt.once()
        assert mqtt.values() == list(range(2000))
        mqtt.varve(
            "bind",
            "set",
            "temps",
            "--source",
            f"mqtts://localhost:{port}/plant/{{device}}/{{metric}}",
        )
        assert "host name" in mqtt.once(status=1)
    stored = [path.read_bytes() for path in (tmp_path / "lake").rglob("*") if path.is_file()]
    assert not any(b"sesame" in each for each in stored)


@pytest.mark.parametrize(
    ("topics", "flags", "reason"),
    [
        ("a/#", ["--policy", "mirror-log"], "no log to mirror"),
        ("a/#", ["--policy", "keep-until-source-deleted"], "no log to mirror"),
        ("a/#", ["--source-option", "password=x"], "is not stored"),
        ("a/#", ["--source-option", "version=4"], "5 or 3.1.1"),
        ("a/#", ["--source-option", "key=k"], "go together"),
        ("a/#/b", [], "whole level"),
        ("a/x{b}", [], "whole level"),
        ("a/{b", [], "whole level"),
        ("a/{}", [], "name of a column"),
        ("{a}/{A}", [], "twice"),
        ("{_offset}", [], "cannot be filled"),
        ("$share/g/a", [], "shared"),
        ("a?password=x", [], "source options"),
        ("", [], "no filter"),
    ],
)
def test_what_means_nothing_is_refused(mqtt, topics, flags, reason):
    source = f"--source=mqtt://127.0.0.1:{mqtt.broker.port}/{topics}"
    assert reason in mqtt.varve.error("bind", "add", "temps", source, "--table", TABLE, *flags)
    assert mqtt.varve.json("bind", "ls") == []


def test_a_dropped_binding_leaves_no_session_behind(mqtt):
    saved = mqtt.broker.folder / "mosquitto.db"
    mqtt.add()
    mqtt.broker.stop()
    assert b"plant/+/+" in saved.read_bytes()
    mqtt.broker.start()
    mqtt.varve("bind", "drop", "temps")
    mqtt.broker.stop()
    assert b"plant/+/+" not in saved.read_bytes()


def test_once_ends_although_messages_keep_coming(mqtt):
    mqtt.add("--timeout", "1s")
    sent = 0
    with mqtt.running("--once") as runner:
        while runner.process.poll() is None and sent < 2000:
            mqtt.send(sent, sent + 1)
            sent += 1
            time.sleep(0.02)
        assert runner.process.poll() == 0
    mqtt.once()
    assert mqtt.values() == list(range(sent))


def test_changes_that_mean_nothing_are_refused(mqtt):
    mqtt.add()
    change = ["bind", "set", "temps"]
    other = f"--source=mqtt://127.0.0.1:{mqtt.broker.port}/other"
    assert "no log" in mqtt.varve.error(*change, "--policy", "mirror-log")
    assert "no log" in mqtt.varve.error(*change, "--restart")
    assert "another binding" in mqtt.varve.error(*change, other)
