"""Creating and dropping rollups through SQL, Python and the command."""

import json
import re
from datetime import timedelta

import pytest
import varve
from support.command import Command
from support.rollups import START, Site

BUCKET = "time_bucket(INTERVAL '1 hour', ts)"
PLAIN = f"SELECT {BUCKET}, count(*) FROM plant.sensor"


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        (f"{PLAIN} JOIN plant.sensor USING (ts) GROUP BY ALL", "through a join"),
        (f"SELECT {BUCKET}, median(value) FROM plant.sensor GROUP BY 1", "median.*be merged"),
        (f"SELECT {BUCKET}, count(DISTINCT code) FROM plant.sensor GROUP BY 1", "be merged"),
        (f"SELECT {BUCKET}, sum(length(device)) FROM plant.sensor GROUP BY 1", "arithmetic"),
        (f"SELECT {BUCKET}, sum(code) * random() FROM plant.sensor GROUP BY 1", "arithmetic"),
        (f"SELECT {BUCKET}, sum(code) + value FROM plant.sensor GROUP BY 1", "value is neither"),
        (f"SELECT {BUCKET}, sum(sum(code)) OVER () FROM plant.sensor GROUP BY 1", "arithmetic"),
        (f"SELECT {BUCKET}, code, count(*) FROM plant.sensor GROUP BY ALL", "code is neither"),
        (f"SELECT {BUCKET}, device FROM plant.sensor GROUP BY ALL", "at least one aggregate"),
        (f"SELECT {BUCKET}, integral(ts, value) FROM plant.sensor GROUP BY 1", "also group by"),
        (f"SELECT {BUCKET}, counter_diff(ts, code) FROM plant.sensor GROUP BY 1", "also group by"),
        ("SELECT device, count(*) FROM plant.sensor GROUP BY 1", "must group by time_bucket"),
        (f"{PLAIN} GROUP BY 1, code", "only by columns of the series key"),
        (f"{PLAIN} GROUP BY 1, device", "must be selected too"),
        (f"{PLAIN} GROUP BY 1 HAVING count(*) > 1", "keeps all its groups"),
        (f"{PLAIN} WHERE ts > now() GROUP BY 1", "arithmetic"),
        (f"{PLAIN} WHERE ts > current_date GROUP BY 1", "arithmetic"),
        (f"{PLAIN} WHERE code = 1 AND device LIKE '%a_' GROUP BY 1", "arithmetic"),
        (f"{PLAIN} WHERE code IN (SELECT 1) GROUP BY 1", "arithmetic"),
        (f"{PLAIN} WHERE code = getvariable('x') GROUP BY 1", "arithmetic"),
        (f"{PLAIN} WHERE code = 1 AND code = 2 GROUP BY 1", "never true"),
        (f"{PLAIN} GROUP BY 1 LIMIT 5", "LIMIT"),
        (f"{PLAIN} GROUP BY 1 UNION {PLAIN} GROUP BY 1", "one plain SELECT"),
        (f"{PLAIN.replace('sensor', 'senser')} GROUP BY 1", "plant.sensor"),
        (f"{PLAIN.replace('1 hour', '1 month')} GROUP BY 1", "longer than the retention"),
        (f"{PLAIN.replace('1 hour', '1500 ms')} GROUP BY 1", "whole number of seconds"),
        (f"{PLAIN.replace('ts)', 'ts, $$Europe/Berlin$$)')} GROUP BY 1", "in UTC"),
        (f"{PLAIN} GROUP BY 1 WITH (dedup = 'last')", "cannot be chosen"),
        (f"{PLAIN} GROUP BY 1 WITH (retension = '1d')", "retention"),
        ("SELEC 1", "syntax"),
    ],
)
def test_what_cannot_be_maintained_is_refused(tmp_path, query, reason):
    site = Site(tmp_path, retention="20d")
    with pytest.raises(varve.Error, match=reason):
        site.lake.sql(f"CREATE MATERIALIZED ROLLUP plant.r AS {query}")
    assert site.lake.tables() == ["plant.sensor"]
    assert not site.table.info()["contract"]["rollups"]


def test_columns_follow_the_select_list(filled):
    filled.lake.sql(
        "CREATE MATERIALIZED ROLLUP plant.r WITH (retention = '5y') AS SELECT metric AS what, "
        "avg(value), date_trunc('day', ts) AS day, count(*) FROM plant.sensor GROUP BY what, day"
    )
    info = filled.lake.table("plant.r").info()
    names = ["what", "avg_value", "day", "count", "_avg_value_sum", "_avg_value_count"]
    assert [column["name"] for column in info["schema"]] == names
    assert (info["contract"]["time_column"], info["contract"]["series_key"]) == ("day", ["what"])
    assert (info["rollup"]["source"], info["rollup"]["bucket"]) == ("plant.sensor", "1d")


def test_a_rollup_may_have_an_origin(filled):
    shift = "time_bucket(INTERVAL '{} hours', ts, TIMESTAMPTZ '2026-01-01 06:00:00Z')"
    query = f"SELECT {shift}, min(value) FROM plant.sensor GROUP BY 1"
    filled.lake.sql(f"CREATE MATERIALIZED ROLLUP plant.shifts AS {query.format(8)}")
    assert filled.route(query.format(24)) == "rollup"
    assert filled.route("SELECT ts::DATE, min(value) FROM plant.sensor GROUP BY 1") == "aggregate"


def test_if_not_exists_accepts_only_a_rollup_of_the_present_source(tmp_path):
    lake = varve.Lake(tmp_path / "own")
    table = "CREATE TABLE {} (ts TIMESTAMPTZ, v INT) WITH (time_column = 'ts')"
    rollup = """CREATE MATERIALIZED ROLLUP IF NOT EXISTS {} AS
                SELECT time_bucket(INTERVAL 1 HOUR, ts), sum(v) AS v FROM {} GROUP BY 1"""
    lake.sql(f"{table.format('p.a')}; {table.format('p.b')}; {rollup.format('p.r', 'p.a')}")
    with pytest.raises(varve.InvalidError, match="no rollup has this name"):
        lake.sql(rollup.format("p.b", "p.a"))
    with pytest.raises(varve.InvalidError, match=r"a rollup of p\.a,"):
        lake.sql(rollup.format("p.r", "p.b"))

    lake.sql(f"DROP TABLE p.a; {table.format('p.a')}; INSERT INTO p.a VALUES ('2024-01-05', 7)")
    with pytest.raises(varve.InvalidError, match=r"a dropped table named p\.a.*drop it"):
        lake.sql(rollup.format("p.r", "p.a"))
    lake.sql(f"DROP MATERIALIZED ROLLUP p.r; {rollup.format('p.r', 'p.a')}")
    assert lake.sql("SELECT v FROM p.r").to_pylist() == [{"v": 7}]


def test_names_that_are_taken_or_missing(filled):
    sql = filled.lake.sql
    with pytest.raises(varve.ExistsError):
        sql(f"CREATE MATERIALIZED ROLLUP plant.hourly AS {PLAIN} GROUP BY 1")
    sql(f"CREATE MATERIALIZED ROLLUP IF NOT EXISTS plant.hourly AS {PLAIN} GROUP BY 1")
    for verb in ("DROP", "REFRESH"):
        with pytest.raises(varve.InvalidError, match="is a table, not a rollup"):
            sql(f"{verb} MATERIALIZED ROLLUP plant.sensor")
    with pytest.raises(varve.UnsupportedError, match="a rollup itself"):
        filled.lake.create_rollup("plant.r", "plant.hourly", {"n": "count"}, every="1d")

    sql("DROP MATERIALIZED ROLLUP plant.hourly; DROP MATERIALIZED ROLLUP IF EXISTS plant.hourly")
    with pytest.raises(varve.NotFoundError):
        sql("DROP MATERIALIZED ROLLUP plant.hourly")
    assert not filled.table.info()["contract"]["rollups"]


def test_python_needs_no_sql(filled):
    lake = filled.lake
    wanted = {"low": ("min", "value")}
    daily = lake.create_rollup(
        "plant.daily", "plant.sensor", wanted, by="device", every=timedelta(days=1), retention="1y"
    )
    filled.append([("a", "temp", START, -5)])
    assert lake.refresh_rollup("plant.daily")["rows_written"] == 2
    assert sorted(daily.scan()["low"].to_pylist()) == [-5, 0, 0, 0, 0, 0]

    reopened = varve.Lake(filled.folder)
    for file in filled.folder.glob("plant/sensor/data/*/*.parquet"):
        file.unlink()
    assert reopened.table("plant.sensor").aggregate(wanted).to_pylist() == [{"low": -5}]
    lake.drop_rollup("plant.daily")
    assert lake.tables() == ["plant.hourly", "plant.sensor"]


def test_the_command(filled):
    varve_ = Command(filled.folder)
    filled.append([("c", "temp", START, 1)])
    assert varve_.json("maintain", "plant.sensor", "--dry-run")[0]["rollups_refreshed"] == 1
    assert varve_.json("maintain", "plant.sensor")[0]["rollup_rows_written"] == 5
    done = varve_.run("sql", "--stats", "SELECT device, avg(value) FROM plant.sensor GROUP BY 1")
    assert json.loads(done.stderr)["route"] == "rollup"
    assert "plant.hourly" in varve_("info", "plant.sensor")
    assert re.search(r"source +plant.sensor", varve_("info", "plant.hourly"))
    varve_("check", "plant.hourly")
    varve_("drop", "plant.hourly")
    assert not varve_.json("info", "plant.sensor")["contract"]["rollups"]


def test_check_compares_a_rollup_with_its_source(filled):
    def redefine(theirs):
        definition = json.loads(theirs.properties["varve.rollup"])
        next(c for c in definition["columns"] if c.get("function") == "max")["function"] = "min"
        changed = {"varve.rollup": json.dumps(definition)}
        theirs.transaction().set_properties(changed).commit_transaction()

    filled.as_another_engine(redefine, "hourly")
    varve_ = Command(filled.folder)
    done = varve_.run("check", "plant.hourly", status=1)
    assert "differ from those of plant.sensor" in done.stdout + done.stderr
    varve_("sql", "REFRESH MATERIALIZED ROLLUP plant.hourly FULL")
    varve_("check", "plant.hourly")
