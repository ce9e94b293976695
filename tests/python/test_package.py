"""The Python package as its manual describes it."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import varve
from support.paths import BUILD

COLUMNS = ["device", "ts", "value"]


def at(hour):
    return datetime(2024, 5, 2, hour, tzinfo=UTC)


ROWS = [
    {"device": "a", "ts": at(1), "value": 1.0},
    {"device": "b", "ts": at(2), "value": 2.0},
    {"device": "a", "ts": at(3), "value": 3.0},
    {"device": None, "ts": at(4), "value": 4.0},
]
DATA = pa.Table.from_pylist(ROWS)


def values(result):
    return sorted(result["value"].to_pylist())


def run_python(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


SOURCES = {
    "table": lambda: DATA,
    "batch": lambda: DATA.to_batches()[0],
    "reader": lambda: DATA.to_reader(max_chunksize=1),
    "sliced chunks": lambda: pa.concat_tables([DATA[2:], DATA[:0], DATA[:2]]),
    "other order": lambda: DATA.select([2, 0, 1]),
    "dict": DATA.to_pydict,
    "dicts": lambda: ROWS[::-1],
    "polars": lambda: pl.DataFrame(ROWS),
    "polars categorical": lambda: pl.DataFrame(ROWS).cast({"device": pl.Categorical}),
    "pandas": lambda: pd.DataFrame(ROWS),
    "pandas categorical": lambda: pd.DataFrame(ROWS).astype(
        {"device": "category", "ts": "datetime64[ns, UTC]"}
    ),
    "pandas shuffled": lambda: pd.DataFrame(ROWS).iloc[[2, 0, 3, 1]],
    "pandas indexed": lambda: pd.DataFrame(ROWS).set_index("ts"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_kind_of_source_appends(table, source):
    assert table.append(SOURCES[source]()).rows == 4
    assert table.scan(COLUMNS).sort_by("ts").to_pylist() == ROWS


def test_a_batch_id_makes_a_retry_do_nothing(table):
    first = table.append(DATA, batch_id="gateway/1")
    again = table.append(DATA, batch_id="gateway/1")
    assert (first.duplicate, again.duplicate, again.rows) == (False, True, 0)
    assert table.info()["rows"] == 4


@pytest.fixture
def one_series(lake):
    return lake.create_table("plant.one", "ts:timestamptz,value:double", time_column="ts")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"ts": [at(1)], "value": [2**53 + 1]}, 'column "value", row 1'),
        ({"ts": [at(1), None]}, 'column "ts", row 2'),
        ({"ts": pa.array([1], pa.timestamp("ns"))}, "000000001"),
        ({"ts": [at(1)], "vaule": [1]}, "vaule"),
        ({"ts": [pd.Timestamp(1)]}, "000000001"),
        ({"ts": [date(2024, 5, 2), at(1)]}, 'column "ts", row 2'),
        ([{"ts": at(1)}, {"ts": 1714600000}], 'column "ts", row 2'),
        ({"ts": [at(1)], "value": [2**70]}, 'column "value"'),
        (pa.chunked_array([[1]]), "one column"),
        (pa.chunked_array([[{"ts": at(1)}, None]]), "whole row"),
        ({"value": [1]}, '"ts" is missing'),
    ],
)
def test_bad_data_leaves_the_table_unchanged(one_series, data, message):
    with pytest.raises(varve.InvalidError, match=message):
        one_series.append(data)
    assert one_series.info()["snapshots"] == 0


def test_a_frame_of_mixed_dates_and_times_loses_no_time_of_day(one_series):
    times = [date(2024, 1, 1), datetime(2024, 1, 2, 5)]
    frame = pd.DataFrame({"ts": pd.Series(times, dtype=object)})
    for data in frame, frame.set_index("ts"):
        with pytest.raises(varve.InvalidError, match=r"row 2: .* would change"):
            one_series.append(data)
    one_series.append(frame[:1])
    assert one_series.scan().num_rows == 1


def test_a_readers_own_exception_comes_back(table):
    def batches():
        yield from DATA.to_batches()
        raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine"):
        table.append(pa.RecordBatchReader.from_batches(DATA.schema, batches()))
    assert table.scan().num_rows == 0


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"series": {"device": "a"}}, [1, 3]),
        ({"series": {"device": ["b", "c"]}}, [2]),
        ({"series": {"device": pa.array(["b", None])}}, [2, 4]),
        ({"series": {"device": None}}, [4]),
        ({"series": {"device": []}}, []),
        ({"start": at(2), "end": at(4)}, [2, 3]),
        ({"start": datetime(2024, 5, 2, 3)}, [3, 4]),
        ({"start": at(3).astimezone(timezone(timedelta(hours=5)))}, [3, 4]),
        ({"start": pd.Timestamp(at(3))}, [3, 4]),
        ({"end": "2024-05-02T04:00+02:00"}, [1]),
        ({"end": date(2024, 5, 2)}, []),
    ],
)
def test_scans_filter_by_series_and_time(table, arguments, expected):
    table.append(DATA)
    assert values(table.scan(**arguments)) == expected
    assert values(table.stream(**arguments).read_all()) == expected


def test_latest_values(table):
    table.append(DATA)
    assert values(table.latest()) == [2, 3, 4]
    assert values(table.latest(series={"device": "a"}, end=at(3))) == [1]


def test_keys_can_come_as_dictionaries(table):
    table.append(DATA)
    result = table.scan(COLUMNS, dictionary_keys=True)
    assert pa.types.is_dictionary(result["device"].type)
    assert sorted(result.to_pylist(), key=lambda row: row["ts"]) == ROWS


def test_results_outlive_their_handles(tmp_path):
    table = varve.Lake(tmp_path).create_table("a.b", DATA.schema, time_column="ts")
    table.append(DATA)
    reader, query = table.stream(), table.lake.stream("SELECT value FROM a.b")
    del table
    assert values(reader.read_all()) == values(query.read_all()) == [1, 2, 3, 4]


def test_tables_are_created_altered_and_dropped(lake):
    table = lake.create_table(
        "plant.wide",
        DATA.schema,
        time_column="ts",
        series_key=["device"],
        retention=timedelta(days=90),
        ingest_time=False,
        properties={"owner.team": "pumps"},
    )
    assert table.schema.names == COLUMNS
    assert table.info()["properties"]["owner.team"] == "pumps"
    assert lake.tables() == ["plant.wide"]

    def retention():
        return next(each["value"] for each in table.settings() if each["name"] == "retention")

    assert retention() == "90d"
    table.alter(retention=None)
    assert retention() is None

    with pytest.raises(varve.ExistsError):
        lake.create_table("plant.wide", template="wide")
    lake.drop_table("plant.wide")
    with pytest.raises(varve.NotFoundError, match=r"plant\.wide"):
        lake.table("plant.wide")


def test_wrong_arguments_are_named(lake, table):
    for error, message, call in [
        (varve.InvalidError, "tyme", lambda: lake.create_table("a.b", DATA.schema, tyme="ts")),
        (varve.UnsupportedError, "uint64", lambda: lake.create_table("a.b", {"n": pa.uint64()})),
        (varve.InvalidError, "thredas", lambda: varve.Lake(settings={"thredas": 2})),
        (varve.InvalidError, "soon", lambda: varve.Lake(now="soon")),
        (varve.Error, "nope", lambda: table.scan(["nope"])),
        (
            varve.InvalidError,
            "time column",
            lambda: lake.create_table("a.c", "n:int").scan(end=at(1)),
        ),
        (TypeError, "not a number", lambda: table.scan(start=1714600000)),
        (TypeError, "not str", lambda: table.append("file.csv")),
        (TypeError, "lone string", lambda: lake.sql("SELECT ?", "a")),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_damaged_file_raises_corrupt_from_every_reader(table, tmp_path):
    table.append(DATA)
    (path,) = tmp_path.rglob("data/**/*.parquet")
    path.write_bytes(b"PAR1" + b"\xff" * 40 + path.read_bytes()[44:])

    fresh = varve.Lake(table.lake.location).table(table.name)
    for read in (
        fresh.scan,
        lambda: fresh.stream().read_all(),
        lambda: fresh.lake.sql("FROM plant.sensor"),
    ):
        with pytest.raises(varve.CorruptError, match=path.name):
            read()


def test_the_clock_can_be_fixed(table):
    varve.Lake(table.lake.location, now=at(9)).table(table.name).append(DATA)
    table.refresh()
    assert set(table.scan()["_ingest_ts"].to_pylist()) == {at(9)}


def test_files_are_imported(lake, tmp_path):
    (tmp_path / "in.csv").write_text("ts,value\n2024-05-02T01:00Z,1.5\n2024-05-02T02:00Z,gone\n")
    report = lake.import_files("plant.csv", tmp_path / "in.csv", time_column="ts", nulls="gone")
    assert report["tables"][0]["rows"] == 2
    assert lake.table("plant.csv").scan()["value"].to_pylist() == [1.5, None]


def test_sql_takes_parameters(lake, table):
    table.append(DATA)
    query = "SELECT value FROM plant.sensor WHERE device = {} AND ts > {}"
    assert values(lake.sql(query.format("?", "?"), ["a", at(1)])) == [3]
    assert values(lake.sql(query.format("$d", "$t"), {"t": at(0), "d": "b"})) == [2]
    assert lake.sql_stats()["route"] == "scan"
    assert lake.sql("SELECT ? IS NULL AS x", [None]).to_pylist() == [{"x": True}]
    with pytest.raises(varve.InvalidError, match="SELEC"):
        lake.sql("SELEC 1")


def test_queries_run_while_a_stream_is_open_and_the_session_comes_back(lake):
    lake.sql("SET VARIABLE mark = 7")
    unread = lake.stream("SELECT 1")
    del unread
    reader = lake.stream("SELECT range + getvariable('mark') AS n FROM range(300000)")
    first = reader.read_next_batch()
    assert lake.sql("SELECT 1 AS n").to_pylist() == [{"n": 1}]
    assert first["n"].to_pylist() + reader.read_all()["n"].to_pylist() == list(range(7, 300007))
    assert lake.sql("SELECT getvariable('mark') AS n").to_pylist() == [{"n": 7}]


def test_a_query_beside_a_stream_has_the_sessions_settings(lake):
    day = "SELECT (TIMESTAMPTZ '2024-03-10 20:00:00Z')::DATE::VARCHAR AS day"
    endless = lake.stream("FROM range(1000000000000)")
    assert lake.sql(day)["day"].to_pylist() == ["2024-03-10"]
    del endless

    failing = lake.stream("SELECT if(range < 3000000, range, error('boom')) FROM range(3000001)")
    lake.sql("-- The plant's zone.\nSET TimeZone = 'Asia/Tokyo'")
    reader = lake.stream("FROM range(300000)")
    first = reader.read_next_batch()
    assert lake.sql(day)["day"].to_pylist() == ["2024-03-11"]
    assert first[0].to_pylist() + reader.read_all()[0].to_pylist() == list(range(300000))
    assert lake.sql(day)["day"].to_pylist() == ["2024-03-11"]
    with pytest.raises(varve.Error, match="boom"):
        failing.read_all()


def test_a_query_streams_into_an_append(lake, table):
    query = "SELECT 'a' AS device, to_timestamp(range) AS ts, range AS value FROM range(5000)"
    assert table.append(lake.stream(query)).rows == 5000
    assert values(table.latest()) == [4999]


def test_notebooks_show_escaped_html(lake):
    table = lake.create_table(
        "a.b", {"<b>": pa.int32(), "ts": pa.timestamp("us")}, time_column="ts"
    )
    assert "<td>&lt;b&gt;</td><td>int</td>" in table._repr_html_()
    assert "<td>a.b</td>" in lake._repr_html_()
    assert repr(table) == f"<varve.Table a.b in {lake.location}>"


@pytest.mark.parametrize("order", [("ours", "theirs"), ("theirs", "ours")])
def test_duckdb_loads_late_and_lives_beside_pythons(tmp_path, order):
    script = f"""
import varve
lake = varve.Lake()
lake.create_table("a.b", "n:int").scan()
assert "duckdb" not in open("/proc/self/maps").read().replace({str(tmp_path)!r}, "")
def ours():
    return lake.sql("SELECT version()")[0][0].as_py()
def theirs():
    import duckdb
    return duckdb.sql("SELECT version()").fetchone()[0]
{order[0]}(), {order[1]}()
print(ours()[:2], theirs()[:2])
"""
    assert run_python(script, tmp_path) == "v2 v1\n"


def test_python_reads_what_the_c_example_wrote(tmp_path):
    lines = "".join(f"d{n % 3} {n} {14.5 + n}\n" for n in range(9))
    command = [BUILD / "gateway", tmp_path / "lake", tmp_path / "journal"]
    subprocess.run(command, input=lines, text=True, check=True)
    table = varve.Lake(tmp_path / "lake").table("plant.gateway")
    assert (table.scan().num_rows, values(table.latest())) == (9, [20.5, 21.5, 22.5])


def test_an_empty_list_of_rows_appends_nothing(table):
    before = table.info()["snapshots"]
    assert table.append([]).rows == 0
    assert table.info()["snapshots"] == before
