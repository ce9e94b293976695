"""What the server does for the explorer: its files, a table's facts, and dry runs."""

import re

import pytest
from support.paths import ROOT

ROW = {"ts": "2024-01-01T00:00:00Z", "device": "a", "value": 1.5}
CSV = {"Content-Type": "text/csv"}


def test_the_page_is_its_sources_and_needs_no_token(server):
    sources = [path for path in (ROOT / "web").iterdir() if path.suffix != ".json"]
    paths = {f"/web/{path.name}": path for path in sources} | {"/": ROOT / "web" / "index.html"}
    for path, source in paths.items():
        reply = server.request("GET", path, token=None)
        assert reply.body == source.read_bytes()
        policy = reply.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';")
        assert not re.search("unsafe|[:*]", policy)
        for method in ("POST", "PUT", "DELETE"):
            assert server.request(method, path, token=None).status == 401

    assert b"MIT License" in server.request("GET", "/web/uplot.js", token=None).body
    for path in ("/web/", "/web/..", "/web/tsconfig.json", "/web/%FF"):
        assert server.request("GET", path, token=None).status == 404
    assert server.request("GET", "/web/../api", token=None).status == 401
    assert server.request("GET", "/", headers={"Host": "other.example"}, token=None).status == 403


def test_a_body_sent_to_the_page_is_not_kept(serve):
    server = serve("--max-body", "1KiB")
    assert server.request("GET", "/", "x" * 100_000, token=None).status == 200
    assert server.request("GET", "/api", "x" * 100_000).status == 413


def test_a_tables_facts_name_no_files_and_no_other_namespace(server, command, lake, tmp_path):
    server.post("plant.a", ROW, "series-key=device")
    server.post("plant.a", ROW | {"device": "b"})
    lake.sql("DELETE FROM plant.a WHERE device = 'b'")
    for name in ("plant.hourly", "secret.hourly"):
        lake.sql(f"""CREATE MATERIALIZED ROLLUP {name} AS
            SELECT time_bucket(INTERVAL '1 hour', ts) AS hour, count(*) AS n
            FROM plant.a GROUP BY 1""")
    token = lake.tokens.add("reader", access="read", namespaces=["plant"])

    def get(path):
        return server.request("GET", f"/api/tables/{path}", token=token)

    info = get("plant.a").json()
    assert info["schema"] == command.json("info", "plant.a")["schema"]
    assert info["contract"]["rollups"] == ["plant.hourly"]
    assert [each["snapshot_id"] for each in get("plant.a/history").json()] == [
        str(each["snapshot_id"]) for each in command.json("history", "plant.a")
    ]
    assert get("plant.missing").status == 404
    for path in ("plant.a", "plant.a/history", "plant.a/bindings", "plant.missing"):
        assert not re.search(f"secret|{re.escape(str(tmp_path))}", get(path).body.decode())
    for name in ("secret.hourly", "secret.missing", "varve.tokens"):
        assert {get(name + part).status for part in ("", "/history", "/bindings")} == {403}


def test_a_dry_run_reports_as_the_command_does_and_stores_nothing(server, command, lake, tmp_path):
    text = "Datum;Sensor;Wert\n01/02/2024 10:00;a;1,5\n01/02/2024 10:00;b;-999\n"
    (tmp_path / "a.csv").write_text(text)
    assert "?time-format" in server.post("a.b", text, "dry-run", CSV).error

    flags = ["--dry-run", "--time-format", "dmy", "--null=-999"]
    expected = command.json("import", "a.b", tmp_path / "a.csv", *flags)
    report = server.post("a.b", text, "dry-run&time-format=dmy&null=-999", CSV).json()
    assert (report["tables"], report["notes"]) == (expected["tables"], expected["notes"])
    assert "their arrival" in server.post("a.b", "n\n1\n", "dry-run", CSV).json()["notes"][-1]
    assert server.post("a.b", "", "dry-run", CSV).json()["tables"] == []
    assert lake.tables() == ["varve.tokens"]


@pytest.mark.parametrize(("access", "status"), [("read", 403), ("write", 403), ("read,write", 200)])
def test_a_dry_run_shows_columns_so_it_needs_both_accesses(server, lake, access, status):
    token = lake.tokens.add("t", access=access)
    assert server.post("a.b", ROW, "dry-run", token=token).status == status


def test_rows_take_the_other_answers_of_an_import(server):
    body = "2024-01-01T00:00:00.123456789Z,Łódź\n".encode("cp1250")
    assert "no value but true" in server.post("a.b", body, "no-header=0", CSV).error
    assert server.post("a.b", body, "no-header&truncate-times&encoding=cp1250", CSV).status == 200
    [row] = server.read("a.b")
    assert (row["column_1"].microsecond, row["column_2"]) == (123456, "Łódź")
