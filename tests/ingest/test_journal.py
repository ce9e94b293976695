"""A writer's journal through outages, restarts and damage."""

import os
import random
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import varve
from support.paths import BUILD
from support.proxy import DROP, Proxy, Reply
from support.seaweed import KEY_ID, SECRET

SCHEMA = "device:string,ts:timestamptz,value:double"
START = datetime(2026, 1, 1, tzinfo=UTC)


def reading(number):
    return {"device": "a", "ts": START + timedelta(seconds=number), "value": number}


def values(lake, name="plant.log"):
    table = lake.table(name)
    table.refresh()
    return sorted(table.scan()["value"].to_pylist())


@pytest.fixture
def log(lake):
    """It keeps every copy of a row, so that one written twice shows."""
    return lake.create_table("plant.log", SCHEMA, time_column="ts", dedup="none")


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


@pytest.fixture
def crashed(log, journal, tmp_path):
    """The segment of a writer that died after three syncs, and where each of them ended."""
    script = """if True:
        import os, sys, varve
        writer = varve.Lake(sys.argv[1]).writer("plant.log", journal=sys.argv[2])
        for number in range(3):
            writer.write({"device": "a", "ts": "2026-01-01", "value": number})
            writer.sync()
            print(max(os.stat(f).st_size for f in os.scandir(sys.argv[2]) if "rows" in f.name))
        sys.stdout.flush()
        os._exit(0)
    """
    ends = subprocess.check_output([sys.executable, "-c", script, log.lake.location, journal])
    [segment] = journal.glob("*.rows")
    return segment, list(map(int, ends.split()))


def test_a_torn_last_write_is_dropped_and_no_more(lake, crashed, journal):
    segment, ends = crashed
    whole = segment.read_bytes()
    kept, last = whole[: ends[1]], whole[ends[1] :]
    noise = random.Random(1).randbytes(len(last))
    tails = [last[:1], last[:16], last[:-1], bytes(len(last)), noise, noise[:16] + last[16:]]
    for tail in [*tails, last[:16] + noise[16:]]:
        lake.replace_table("plant.log", SCHEMA, time_column="ts", dedup="none")
        segment.write_bytes(kept + tail)
        with lake.writer("plant.log", journal=journal) as writer:
            writer.write(reading(7))
        assert values(lake) == [0, 1, 7]


def test_damage_before_the_last_write_is_an_error_and_nothing_is_cut(lake, crashed, journal):
    segment, ends = crashed
    whole = segment.read_bytes()
    for at in [*range(0, ends[1], 29), *range(ends[0], ends[0] + 16)]:
        damaged = whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]
        segment.write_bytes(damaged)
        start = ends[0] if at >= ends[0] else 0
        with pytest.raises(varve.CorruptError, match=f"{segment.name}.* damaged at byte {start};"):
            lake.writer("plant.log", journal=journal)
        assert segment.read_bytes() == damaged
    segment.write_bytes(damaged[:start])
    lake.writer("plant.log", journal=journal).close()
    assert values(lake) == [0]


def test_a_segment_that_was_committed_but_not_removed_is_not_committed_again(
    lake, crashed, journal
):
    segment, _ = crashed
    whole = segment.read_bytes()
    for _ in range(2):
        segment.write_bytes(whole)
        lake.writer("plant.log", journal=journal).close()
        lake.table("plant.log").append([reading(5)], batch_id="once")
    assert values(lake) == [0, 1, 2, 5]
    assert not segment.exists()


def test_a_journal_serves_one_writer_and_one_table(lake, table, crashed, journal):
    with pytest.raises(varve.InvalidError, match=r"belongs to the table plant\.log"):
        table.writer(journal=journal)
    with lake.writer("plant.log", journal=journal):
        with pytest.raises(varve.ConflictError, match="in use"):
            lake.writer("plant.log", journal=journal)
        other = subprocess.run([BUILD / "gateway", lake.location, journal], capture_output=True)
        assert b"in use by another writer" in other.stderr
    assert values(lake) == [0, 1, 2]


def write_while_away(lake, journal, lives):
    for life in range(lives):
        writer = varve.Lake(lake.location).writer("plant.log", journal=journal)
        with pytest.warns(RuntimeWarning, match="commit to plant.log"), writer:
            writer.write(reading(life))


@pytest.mark.parametrize("harm", ["gap", "short", "last rows", "no table file", "table file"])
def test_other_damage_is_an_error_too(lake, log, journal, tmp_path, harm):
    log.writer(journal=journal).close()
    shutil.move(tmp_path / "warehouse", tmp_path / "unmounted")
    write_while_away(lake, journal, 3)
    shutil.move(tmp_path / "unmounted", tmp_path / "warehouse")
    _, middle, last = sorted(journal.glob("*.rows"))
    match harm:
        case "gap":
            middle.unlink()
        case "short":
            middle.write_bytes(middle.read_bytes()[:-40])
        case "last rows":
            last.write_bytes(last.read_bytes()[:-24] + b"\1" * 8 + last.read_bytes()[-16:])
        case "no table file":
            (journal / "table").unlink()
        case "table file":
            (journal / "table").write_text((journal / "table").read_text().replace("ts", "tz"))
    with pytest.raises(varve.CorruptError):
        log.writer(journal=journal)
    assert values(lake) == []


def test_rows_in_a_journal_follow_a_rename_made_meanwhile(lake, log, crashed, journal):
    log.rename_column("value", "level")
    log.add_column("value", "string")
    log.writer(journal=journal).close()
    assert log.scan(columns=["level", "value"]).to_pydict() == {
        "level": [0, 1, 2],
        "value": [None] * 3,
    }


@pytest.mark.parametrize("name", ["plant.log", "plant.new"])
def test_a_journal_follows_its_renamed_table_under_either_name(lake, crashed, journal, name):
    segment, _ = crashed
    whole = segment.read_bytes()
    lake.rename_table("plant.log", "plant.new")
    lake.create_table("plant.log", SCHEMA)
    for _ in range(2):
        segment.write_bytes(whole)
        lake.writer(name, journal=journal).close()
    assert (values(lake, "plant.new"), values(lake)) == ([0, 1, 2], [])


def test_a_journal_gives_nothing_to_a_table_where_its_warehouse_should_be(
    lake, crashed, journal, tmp_path
):
    warehouse = tmp_path / "warehouse"
    warehouse.rename(tmp_path / "unmounted")
    impostor = varve.Lake(warehouse).create_table("plant.log", SCHEMA)
    writer = varve.Lake(warehouse).writer("plant.log", journal=journal)
    with pytest.raises(varve.StorageError, match="the warehouse is not there"):
        writer.flush()
    impostor.refresh()
    assert not impostor.history()
    shutil.rmtree(warehouse)
    (tmp_path / "unmounted").rename(warehouse)
    writer.flush()
    writer.close()
    assert values(lake) == [0, 1, 2]


def test_the_gateway_creates_no_table_where_its_warehouse_should_be(lake, journal, tmp_path):
    def run_gateway(n):
        command = [BUILD / "gateway", lake.location, journal]
        subprocess.run(command, input=f"a {1767225600 + n} {n}\n", text=True, check=True)

    run_gateway(0)
    (tmp_path / "warehouse").rename(tmp_path / "unmounted")
    run_gateway(1)
    assert not (tmp_path / "warehouse").exists()
    (tmp_path / "unmounted").rename(tmp_path / "warehouse")
    run_gateway(2)
    assert values(lake, "plant.gateway") == [0, 1, 2]


def test_the_gateway_collects_a_day_without_its_bucket_and_catches_up_once(seaweed, journal):
    def run_gateway(first, end):
        lines = "".join(f"a {1767225600 + n} {n}\n" for n in range(first, end))
        command = [BUILD / "gateway", location, journal]
        subprocess.run(command, input=lines, text=True, env=environment, check=True)

    def lose_replies_to_commits(request):
        if request.method == "PUT" and request.path.endswith(".metadata.json"):
            request.forward()
            proxy.rule = lambda request: Reply(403)
            return DROP
        return None

    location = f"s3://{seaweed.new_folder()}"
    keys = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET}
    with Proxy(seaweed.port) as proxy:
        options = keys | {"aws_endpoint": proxy.endpoint}
        environment = os.environ | {name.upper(): value for name, value in options.items()}
        lake = varve.Lake(location, storage_options=keys | {"aws_endpoint": seaweed.endpoint})
        lake.create_table(
            "plant.gateway", SCHEMA, time_column="ts", series_key="device", dedup="none"
        )
        run_gateway(0, 10)
        proxy.rule = lose_replies_to_commits
        run_gateway(10, 20)
        run_gateway(20, 40_000)
        run_gateway(40_000, 86_400)
        assert values(lake, "plant.gateway") == list(range(20))
        proxy.heal()
        run_gateway(0, 0)
    assert values(lake, "plant.gateway") == list(range(86_400))
    assert [path.name for path in journal.iterdir()] == ["table"]


def test_a_rewrite_of_the_table_neither_loses_nor_repeats_rows(lake, log, crashed, journal):
    segment, _ = crashed
    whole = segment.read_bytes()
    log.rename_column("device", "name")
    log.add_column("a", "long")
    log.add_column("b", "long")
    for column in "ab":
        assert log.adapt({column: [0.5]})
        segment.write_bytes(whole)
        log.writer(journal=journal).close()
    assert values(lake) == [0, 1, 2]
    assert log.scan()["name"].to_pylist() == ["a"] * 3
