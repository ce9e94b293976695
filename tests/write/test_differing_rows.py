"""Different rows with one dedup key in one input: refused until someone has chosen, then told."""

import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest
import varve
from support.command import Command

START = datetime(2024, 5, 1, tzinfo=UTC)
TIME = pa.timestamp("us", "UTC")
READINGS = """sensor,value,metric,ts
s1,21.5,temp,2024-05-01 10:00
s2,22.5,temp,2024-05-01 10:00
s1,40.5,humidity,2024-05-01 10:00
"""


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path / "warehouse")


@pytest.fixture
def readings(tmp_path):
    path = tmp_path / "readings.csv"
    path.write_text(READINGS)
    return path


def trades(count, shared):
    """The last `shared` have the times of the first, so that a large input holds them far apart."""
    return pa.table(
        {
            "symbol": ["X"] * count,
            "ts": pa.array([n % (count - shared) for n in range(count)], TIME),
            "price": [n / 8 for n in range(count)],
            "trade_id": range(count),
        }
    )


def create(tmp_path, memory="64MiB", **contract):
    lake = varve.Lake(tmp_path, settings={"memory-limit": memory})
    schema = trades(1, 0).schema
    return lake.create_table("m.trades", schema, time_column="ts", series_key="symbol", **contract)


def test_an_import_shows_two_rows_and_what_tells_them_apart(command, readings):
    message = command.error("import", "p.x", readings, "--series-key", "sensor")

    assert "sensor = s1, ts = 2024-05-01T10:00:00Z" in message
    assert "metric = temp, value = 21.5, and the other metric = humidity, value = 40.5" in message
    assert "'metric' tells them apart" in message
    assert command.json("ls") == []


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        (["--series-key", "sensor,metric"], 3),
        (["--series-key", "sensor", "--dedup-key", "metric"], 3),
        (["--series-key", "sensor", "--dedup", "none"], 3),
        (["--series-key", "sensor", "--dedup", "last"], 2),
    ],
)
def test_each_way_out_that_it_names_works(command, readings, flags, rows):
    command("import", "p.x", readings, *flags)
    assert command.rows("SELECT count(*) FROM p.x") == [[str(rows)]]


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("way", ["whole", "loads", "stamped loads", "parts", "overwrite", "sql"])
def test_every_first_load_is_refused(tmp_path, way, masks):
    table = create(tmp_path, "1MiB" if "loads" in way else "64MiB", mask_replaced=masks)
    rows = trades(30_000, 1)

    with pytest.raises(varve.InvalidError, match=r"trade_id = 0, .* 29999, .*'trade_id' tells"):
        if way == "parts":
            plan = table.plan_append()
            parts = [table.write_part(plan, n, rows.slice(n * 15_000, 15_000)) for n in range(2)]
            table.commit_parts(plan, parts)
        elif way == "overwrite":
            table.overwrite(rows)
        elif way == "sql":
            table.lake.sql(
                "INSERT INTO m.trades (symbol, ts, price, trade_id)"
                "SELECT 'X', to_timestamp(n % 29999), n / 8, n FROM range(30000) t(n)"
            )
        elif way == "stamped loads":
            table.append(rows.append_column("_ingest_ts", pa.array([START] * len(rows))))
        else:
            table.append(rows)
    assert table.history() == []
    assert way == "parts" or not list(tmp_path.glob("m/trades/data/*/*"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("memory", ["1MiB", "64MiB"])
def test_identical_copies_are_no_reason(tmp_path, memory):
    table = create(tmp_path, memory)
    result = table.append(pa.concat_tables([trades(20_000, 0)] * 2))
    assert (result.rows_differing, len(table.scan())) == (0, 20_000)
    assert (result.rows, result.rows_replaced) == (20_000, 20_000)


@pytest.mark.parametrize("memory", ["1MiB", "64MiB"])
def test_later_loads_follow_the_contract_and_say_so(tmp_path, memory):
    table = create(tmp_path, memory)
    table.append(trades(1, 0))

    for write in (table.append, table.overwrite):
        with pytest.warns(UserWarning, match="different rows with one dedup key") as caught:
            assert write(trades(30_000, 3000)).rows_differing == 3000
        assert caught[0].filename == __file__
        assert len(table.scan()) == 27_000


@pytest.mark.parametrize("rule", ["last", "first", "merge"])
def test_a_load_that_meets_the_tables_rows_says_so(command, tmp_path, rule):
    for metric in ("temp", "humidity"):
        (tmp_path / metric).write_text(f"k,ts,metric\na,2024-05-01,{metric}\nb,2024-05-01,same\n")
    command("import", "p.x", tmp_path / "temp", "--series-key", "k", "--dedup", rule)
    said = "the key of a row that the table had: 1."

    told = command.run("append", "p.x", tmp_path / "humidity").stderr
    assert said in told
    assert "1 replaced by dedup" in told
    insert = "INSERT INTO p.x (k, ts, metric) VALUES ('a', '2024-05-01', 'flow')"
    assert said in command.run("sql", insert).stderr
    row = {"k": ["a"], "ts": [START], "metric": ["rpm"]}
    assert varve.Lake(command.warehouse).table("p.x").append(row).rows_superseded == 1


def test_sql_and_import_say_so_too(command, readings):
    command("import", "p.x", readings, "--series-key", "sensor", "--dedup", "last")
    insert = f"INSERT INTO p.x BY NAME FROM '{readings}'"
    said = "lost to a different row with the same key in this input: 1."

    assert said in command.run("append", "p.x", readings).stderr
    assert command.json("append", "p.x", readings)["tables"][0]["rows_differing"] == 1
    assert said in command.run("sql", insert).stderr
    assert json.loads(command.run("sql", "--stats", insert).stderr)["rows_differing"] == 1
    with pytest.warns(UserWarning, match="different rows") as caught:
        varve.Lake(command.warehouse).sql(f"{insert}; SELECT 1")
    assert caught[0].filename == __file__
