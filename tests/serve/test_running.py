"""Starting, stopping, and what the server does by itself."""

import json
import logging
import re
import subprocess
import sys
import urllib.request
from datetime import UTC, datetime, timedelta

import pytest
import varve
from support.server import eventually


def test_the_first_start_prints_a_line_that_writes(command, lake):
    arguments = [*command.prefix, "serve", "--http", "127.0.0.1:0", "--postgres", "off"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as first:
        try:
            line = next(line for line in first.stdout if "curl" in line)
            subprocess.run(f"{line.strip()} -sf --noproxy '*'", shell=True, check=True)
        finally:
            first.terminate()
    assert first.returncode == 0
    assert command.rows("SELECT device, value FROM plant.sensor") == [["pump-7", "1.5"]]

    with subprocess.Popen([*arguments, "--json"], stdout=subprocess.PIPE, text=True) as second:
        addresses = json.loads(second.stdout.readline())
        second.terminate()
        assert second.stdout.read() == ""
    assert list(addresses) == ["http", "postgres"]
    assert [(each["name"], each["access"]) for each in lake.tokens.list()] == [("admin", "admin")]


def test_a_port_or_a_journal_that_is_taken(serve, command, tmp_path):
    journal = ["--journal", tmp_path / "journal"]
    server = serve(*journal)
    assert "in use" in command.error("serve", "--http", server.address)
    assert "another server" in command.error("serve", "--http", "127.0.0.1:0", *journal)


def test_a_journal_is_committed_on_sigterm_or_by_the_next_start(serve, tmp_path):
    flags = ["--no-auth", "--journal", tmp_path / "journal"]
    for end in ("kill", "stop"):
        server = serve(*flags, "--commit-every", "1h")
        for value in (0, 1):
            assert server.post(f"a.{end}", {"v": value}).status == 200
        assert [row["v"] for row in server.read(f"a.{end}")] == [0]
        assert server.metrics()["varve_journal_bytes"] > 0
        eventually(lambda server=server, end=end: end == "kill" or server.read("a.kill")[1:])
        getattr(server, end)()
    assert [row["v"] for row in server.read("a.kill") + server.read("a.stop")] == [0, 1] * 2


@pytest.mark.parametrize("has_journal", [False, True])
def test_a_dropped_table_comes_again(serve, command, tmp_path, has_journal):
    server = serve(*["--journal", tmp_path / "j", "--commit-every", "100ms"] * has_journal)
    server.post("a.b", {"v": 1})
    eventually(lambda: server.read("a.b"))
    command("drop", "a.b", "--yes")
    eventually(lambda: server.post("a.b", {"v": "text"}).status == 200)
    assert [row["v"] for row in eventually(lambda: server.read("a.b"))] == ["text"]


def test_read_only_changes_nothing(serve, lake, command, table):
    def files():
        return {path: path.stat().st_mtime_ns for path in command.warehouse.rglob("*")}

    token = lake.tokens.add("admin", access="admin")
    before = files()
    server = serve("--read-only", token=token)
    assert server.post("plant.sensor", {"device": "a"}).error == "the server is read-only"
    assert server.request("GET", "/metrics").status == 200
    server.stop()
    assert files() == before


@pytest.mark.filterwarnings("ignore:rows were already past")
def test_upkeep_goes_on_when_writes_stop(serve, command, lake):
    now = datetime.now(UTC)
    schema = "device:string,ts:timestamptz,value:double"
    for name, is_on in (("a.tended", True), ("a.left", False)):
        table = lake.create_table(
            name, schema, time_column="ts", retention="1d", chunk="day", auto_maintain=is_on
        )
        table.append([{"ts": now - timedelta(days)} for days in (0, 30)], maintain=False)
    lake.create_table("a.b", schema, time_column="ts", rollup_refresh_interval="2s")
    lake.sql(
        "CREATE MATERIALIZED ROLLUP a.hourly AS "
        "SELECT time_bucket(INTERVAL '1 hour', ts) AS hour, sum(value) AS total FROM a.b GROUP BY 1"
    )

    server = serve()
    eventually(lambda: len(server.read("a.tended")) == 1)
    for value in (1, 2, 4):
        server.post("a.b", {"ts": "2024-01-01T00:00:00Z", "value": value})
    eventually(lambda: [row["total"] for row in server.read("a.hourly")] == [7])
    assert len(server.read("a.left")) == 2


def test_metrics(server):
    server.post("a.b", [{"v": 1}, {"v": 2}])
    server.post("a.b", "{")
    eventually(lambda: server.metrics()["varve_rows_committed_total"] == 2)
    figures = server.metrics()
    replies = sum(count for name, count in figures.items() if "http_requests_total" in name)
    assert figures['varve_http_requests_total{code="400"}'] == 1
    assert figures['varve_http_request_duration_seconds_bucket{le="+Inf"}'] == replies
    assert figures["varve_store_written_bytes_total"] > 0
    for line in server.request("GET", "/metrics").body.decode().splitlines():
        assert re.fullmatch(r'# (HELP|TYPE) \w+ .+|\w+(\{\w+="[^"]+"\})? [\d.e-]+', line)


def test_from_python(lake, tmp_path, caplog):
    token = lake.tokens.add("gateway", access=["write"], namespaces="plant")
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    caplog.set_level(logging.INFO, "varve.serve")
    with lake.serve(http="127.0.0.1:0", journal=tmp_path / "j", max_tables=5) as server:
        request = urllib.request.Request(
            f"{server.url}/api/tables/plant.a/rows", b'{"v": 1}', headers
        )
        assert json.load(urllib.request.urlopen(request)) == {"rows": 1}
        assert server.first_token is None
    server.close()
    assert lake.table("plant.a").scan()["v"].to_pylist() == [1]
    assert "created plant.a" in caplog.messages

    assert [each["namespaces"] for each in lake.tokens.list()] == ["plant"]
    lake.tokens.drop("gateway")
    with pytest.raises(varve.InvalidError, match="did you mean 'journal'"):
        lake.serve(jornal="x")
    with pytest.raises(varve.InvalidError, match="needs a namespace"):
        lake.tokens.add("none", access="read", namespaces=[])


def test_python_closes_a_server_as_it_exits(tmp_path):
    program = "import varve; print(varve.Lake('w').serve(http='127.0.0.1:0').first_token)"
    shown = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, timeout=60)
    assert shown.startswith(b"varve_")
