"""bind add, set, ls and drop."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import varve
from stream.bound import LETTERS, SCHEMA, TABLE, readings


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--source", "iggy://me:hunter2@127.0.0.1:1/s/t"], "credentials"),
        (["--source", "iggy://127.0.0.1:1/s/t?password=hunter2"], "iggy://HOST"),
        (["--source", "iggy://127.0.0.1:1/only"], "iggy://HOST"),
        (["--source", "amqp://127.0.0.1:1/t"], "kafka://BROKERS"),
        (["--source-option", "password=hunter2"], "not stored"),
        (["--source-option", "colour=blue"], "tls"),
        (["--policy", "forever"], "mirror-log"),
        (["--policy", "ttl=soon"], "above 0"),
        (["--policy", "max-rows=0"], "above 0"),
        (["--policy", "keep=1"], "mirror-log"),
        (["--policy", '{"kind":"max_rows"}'], "amount"),
        (["--payload", "xml"], "json or line"),
        (["--field", "n=value"], "JSON pointer"),
        (["--field", "_offset=/n"], "filled by Varve"),
        (["--field", "n=/n", "--payload", "line"], "json"),
        (["--field", "devise=/d", *SCHEMA], "did you mean 'device'"),
        (["--schema", "n:lung"], "lung"),
        (["--schema", "_offset:string"], "added by Varve"),
        (["--schema", "n:long", "--time-column", "ts"], "ts"),
        (["--chunk", "week"], "week"),
        (["--batch-age", "often"], "duration"),
        (["--timezone", "Mars/Olympus"], "Mars"),
        (["--table", "a.b.c"], "a.b.c"),
        (["--table", "varve.bindings"], "where bindings are kept"),
    ],
)
def test_a_bad_definition_leaves_nothing_behind(on_iggy, flags, message):
    given = {"--source": on_iggy.broker.url("t"), "--table": TABLE}
    given |= dict(zip(flags[::2], flags[1::2], strict=True))
    said = on_iggy.varve.error("bind", "add", "temps", *(x for pair in given.items() for x in pair))
    assert message in said
    assert "hunter2" not in said
    assert on_iggy.lake().tables() == []


def add_error(bound, name, table, *flags):
    source = bound.broker.url("t")
    return bound.varve.error("bind", "add", name, "--source", source, "--table", table, *flags)


def test_a_table_with_rows_or_an_owner_is_refused(on_iggy):
    on_iggy.add()
    on_iggy.lake().create_table("plant.full", "n:long").append({"n": [1]})
    on_iggy.lake().create_table("plant.x_dead_letters", "n:long")
    assert "already holds 1 other row" in add_error(on_iggy, "b", "plant.full")
    assert "belongs to the binding temps" in add_error(on_iggy, "b", TABLE)
    assert "belongs to the binding temps" in add_error(on_iggy, "b", LETTERS)
    assert "holds something else" in add_error(on_iggy, "b", "plant.x")
    assert "exists already" in add_error(on_iggy, "temps", "plant.other")
    assert on_iggy.lake().table("plant.full").schema.names == ["n"]
    on_iggy.varve.error("bind", "add", "b", status=2)


def test_an_empty_table_is_taken_as_it_is(on_iggy):
    on_iggy.varve("create", TABLE, "--template", "narrow")
    assert "exists with" in add_error(on_iggy, "b", TABLE, "--series-key", "metric")
    assert "of that type" in add_error(on_iggy, "b", TABLE, "--schema", "value:string")
    on_iggy.add("--field", "device_id=/device", "--field", "metric=/device", schema=[])
    on_iggy.produce(readings(0, 2))
    on_iggy.once()
    assert [row["device_id"] for row in on_iggy.rows()] == ["d0", "d1"]


def test_of_racing_adds_one_gets_the_table(on_iggy):
    def add(number):
        source = on_iggy.broker.url("t")
        try:
            on_iggy.lake().bindings.add(f"b{number}", source=source, table=f"t{number % 2}")
        except varve.ExistsError:
            return 0
        return 1

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(add, range(6))) == 2
    tables = sorted(binding["table"] for binding in on_iggy.varve.json("bind", "ls"))
    assert tables == ["default.t0", "default.t1"]


def test_drop_keeps_the_table_unless_asked(on_iggy):
    on_iggy.add()
    on_iggy.produce([*readings(0, 2), b"bad"])
    on_iggy.once()
    assert "did you mean 'temps'" in on_iggy.varve.error("bind", "drop", "temp")
    on_iggy.varve("bind", "drop", "temps")
    assert on_iggy.varve.json("bind", "ls") == []
    assert on_iggy.numbers() == [0, 1]
    assert "other rows" in add_error(on_iggy, "temps", TABLE)

    on_iggy.varve("sql", f"TRUNCATE {TABLE}")
    on_iggy.add()
    on_iggy.once()
    assert (on_iggy.numbers(), len(on_iggy.letters())) == ([0, 1], 1)
    on_iggy.varve("bind", "drop", "temps", "--drop-tables")
    assert on_iggy.lake().tables() == ["varve.bindings"]


def test_a_table_that_the_user_dropped_is_filled_again(on_iggy):
    on_iggy.add()
    on_iggy.produce(readings(0, 3))
    on_iggy.once()
    on_iggy.varve("drop", TABLE)
    on_iggy.once()
    assert on_iggy.numbers() == [0, 1, 2]


def test_another_table_under_the_name_is_left_alone(on_iggy):
    on_iggy.add()
    on_iggy.once()
    on_iggy.varve("drop", TABLE)
    on_iggy.lake().create_table(TABLE, "n:long").append({"n": [1]})
    on_iggy.broker.delete(on_iggy.topic)
    assert "other row" in on_iggy.once(status=1)
    assert on_iggy.listed()["state"] == "failed"
    on_iggy.varve("bind", "drop", "temps", "--drop-tables")
    assert on_iggy.lake().table(TABLE).scan().to_pylist() == [{"n": 1}]


def edit_registry(bound, change):
    registry = bound.lake().table("varve.bindings")
    before = registry.bookmark("bindings")
    document = json.loads(before)
    change(document["bindings"]["temps"])
    after = json.dumps(document)
    registry.commit(
        varve.CommitOptions(bookmark="bindings", bookmark_from=before, bookmark_to=after)
    )


def test_set_keeps_what_a_later_version_wrote(on_iggy):
    on_iggy.add()
    news = {"retention": {"kind": "time_to_live", "ttl_days": 3}, "notify": {"to": ["a"]}}
    edit_registry(on_iggy, lambda binding: binding.update(news))
    changed = on_iggy.varve.json("bind", "set", "temps", "--timezone", "UTC", "--unset", "timeout")
    assert (changed["policy"], changed["settings"]) == (
        "unknown",
        {"add-columns": "true", "timezone": "UTC"},
    )
    stored = json.loads(on_iggy.lake().table("varve.bindings").bookmark("bindings"))
    assert stored["bindings"]["temps"].items() >= news.items()


def test_a_setting_of_a_later_version_is_refused_by_name(on_iggy):
    on_iggy.add()
    edit_registry(on_iggy, lambda binding: binding["settings"].update(envelope="x"))
    assert "envelope" in on_iggy.once(status=1)
    assert "envelope" in on_iggy.listed()["reason"]
    on_iggy.varve("bind", "drop", "temps")


def test_a_lake_without_bindings(on_iggy):
    assert on_iggy.varve.json("bind", "ls") == []
    assert on_iggy.varve.json("bind", "run", "--once") == []
    assert "no bindings" in on_iggy.varve.error("bind", "run")
    assert not on_iggy.varve.warehouse.exists()
