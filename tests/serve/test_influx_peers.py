"""InfluxDB's own clients against the server, and a real InfluxDB as the judge of version 1."""

import os
import subprocess

import pytest
from support.influx import Influx, real_influxdb

pytestmark = pytest.mark.peers

POINT = {"measurement": "air", "tags": {"room": "a b"}, "fields": {"t": 21.5, "n": 3, "s": 'x"'}}
STORED = "SELECT room, t, n, s, epoch(time) FROM home.air"
ROWS = [["a b", "21.5", "3", 'x"', "1700000000.0"]]


def test_the_client_of_version_1(server):
    from influxdb import InfluxDBClient
    from influxdb.exceptions import InfluxDBClientError

    with InfluxDBClient("127.0.0.1", server.port, "me", server.token, "home", gzip=True) as client:
        assert client.ping()
        client.create_database("home")
        assert {"name": "home"} in client.get_list_database()
        assert client.write_points([POINT | {"time": 1700000000}], time_precision="s")
        with pytest.raises(InfluxDBClientError, match="field type conflict"):
            client.write_points(['air t="warm"'], protocol="line")
        with pytest.raises(InfluxDBClientError, match="SELECT is not supported"):
            client.query("SELECT * FROM air")
    assert server.rows(STORED) == ROWS


def test_the_client_of_version_2(server):
    from influxdb_client import InfluxDBClient
    from influxdb_client.client.write_api import SYNCHRONOUS
    from influxdb_client.rest import ApiException

    with InfluxDBClient(server.url, server.token, org="any", enable_gzip=True) as client:
        assert client.ping() and client.version()
        with client.write_api() as batches:
            batches.write("home", record=POINT | {"time": 1700000000000}, write_precision="ms")
        with pytest.raises(ApiException, match="field type conflict") as refusal:
            client.write_api(SYNCHRONOUS).write("home", record='air t="warm"')
        assert refusal.value.status == 422
    assert server.rows(STORED) == ROWS


@pytest.mark.parametrize("options", [{}, {"write_use_v2_api": False}])
def test_the_client_of_version_3(server, options):
    from influxdb_client_3 import InfluxDBClient3
    from influxdb_client_3.exceptions import InfluxDBError

    with InfluxDBClient3(server.url, database="home", token=server.token, **options) as client:
        assert client.get_server_version()
        client.write(POINT | {"time": 1700000000 * 10**9})
        with pytest.raises(InfluxDBError, match="field type conflict") as refusal:
            client.write('air t="warm"')
        if options:
            assert [each.line_number for each in refusal.value.line_errors] == [1]
    assert server.rows(STORED) == ROWS


@pytest.mark.skipif("TELEGRAF" not in os.environ, reason="$TELEGRAF does not name the program")
def test_telegraf(server, tmp_path):
    configuration = tmp_path / "telegraf.conf"
    configuration.write_text(f"""
        [[inputs.mem]]
        [[inputs.cpu]]
          collect_cpu_time = true
        [[outputs.influxdb]]
          urls = ["{server.url}"]
          database = "one"
          username = "telegraf"
          password = "{server.token}"
        [[outputs.influxdb_v2]]
          urls = ["{server.url}"]
          organization = "any"
          bucket = "two"
          token = "{server.token}"
        """)
    command = [os.environ["TELEGRAF"], "--once", "--config", configuration]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0 and " E! " not in done.stderr, done.stderr
    (memory,) = server.read("one.mem")
    assert memory["total"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert server.read("two.mem") == [memory]
    assert server.read("two.cpu") == server.read("one.cpu")
    assert "cpu-total" in {row["cpu"] for row in server.read("two.cpu")}


BODIES = [
    "m,a=1,b=2 x=1,y=1i 1\nm,b=2,a=1 y=2i,z=t 1\nm,a=1 x=9 1",
    "m,a=1,b=2,late=3 x=5 1\nm,a=1,b=2 x=7 1",
    r'm,a=x\,y\ z\=,b=C:\dir s="q\"\\ \n,=" 2',
    'm s="two\nlines" 3\n\n  # a note\n  m x=1.  4  \nm x=.5 5\nm x=-1E+3 -6',
    'm,a=null s="" 7\nm,a="q" z=False 7\nm,a=温度 y=-9223372036854775808i 7',
    "m x=1 8\nbad\nm x= 9\nm x=2 10",
    'm x="text" 11\nm x=3 12',
    "bad",
    "m,time=1 x=1 13",
    "m time=1 13",
    "m,a=1,a=2 x=1 13",
    "m x=1e400 13",
    "m y=9223372036854775808i 13",
    "m x=1 9223372036854775807",
    "m x=1 1.5",
    'm s="open 14\nm x=1 14',
    "",
]


def test_a_real_influxdb_gives_the_same_statuses_and_points(server, tmp_path):
    ours = Influx(server.url, server.token)
    with real_influxdb(tmp_path) as theirs:
        assert ours.query("CREATE DATABASE d").body == theirs.query("CREATE DATABASE d").body
        for body in BODIES:
            mine, real = ours.write(body, precision="u"), theirs.write(body, precision="u")
            assert mine.status == real.status, body
            if "dropped=" in str(real.body) and "time" not in body:
                assert mine.body["error"].split()[:5] == real.body["error"].split()[:5]
        (series,) = theirs.query("SELECT * FROM m", db="d", epoch="u").body["results"][0]["series"]

    def ordered(rows):
        return sorted(rows, key=lambda row: [str(row[name]) for name in ("time", "a", "b", "late")])

    expected = [dict(zip(series["columns"], row, strict=True)) for row in series["values"]]
    stored = [row | {"time": round(row["time"].timestamp() * 1e6)} for row in server.read("d.m")]
    assert ordered(stored) == ordered(expected)
