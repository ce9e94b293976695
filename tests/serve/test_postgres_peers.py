"""psql, pgx and JDBC against the server."""

import os
import subprocess
from pathlib import Path

import pytest
from support.paths import DEPS
from support.postgres import connect

pytestmark = pytest.mark.peers

CLIENTS = Path(__file__).parent / "clients"


@pytest.fixture
def run(server, tmp_path):
    """Runs a client, with the server in its environment, and gives its lines."""
    with connect(server) as db:
        db.execute(
            """CREATE TABLE plant.sensor (ts TIMESTAMPTZ NOT NULL, device TEXT,
               value DOUBLE DEFAULT 0, ok BOOLEAN, raw BLOB)
               WITH ("time-column" = 'ts', "series-key" = 'device');
               COMMENT ON TABLE plant.sensor IS 'Readings';
               CREATE VIEW plant.high AS SELECT ts FROM plant.sensor WHERE value > 5;
               CREATE TABLE other.hidden (price DECIMAL(9, 2), tags TEXT[])"""
        )
    host, _, port = server.postgres.rpartition(":")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    env |= {"PGHOST": host, "PGPORT": port, "PGUSER": "ada", "PGDATABASE": "plant"}
    env |= {"PGPASSWORD": server.token, "PGCLIENTENCODING": "UTF8"}

    def run(*command, **options):
        done = subprocess.run(command, env=env, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines()

    return run


def test_psql(run):
    def psql(script):
        return run("psql", "-XAt", "-v", "ON_ERROR_STOP=1", input=script)

    assert psql("\\dt") == ["plant|sensor|table|ada"]
    assert psql("\\d") == ["plant|high|view|ada", "plant|sensor|table|ada"]
    assert psql("\\dt+ *.sens*")[0].endswith("|Readings")
    assert psql("\\dn") == ["default|ada", "other|ada", "plant|ada"]
    assert psql("\\d sensor")[:3] == [
        "ts|timestamp with time zone||not null|",
        "device|text|||",
        "value|double precision|||'0.0'",
    ]
    assert psql("\\d+ other.hidden")[0].startswith("price|numeric(9,2)|")
    assert psql("\\d+ high")[0].startswith("ts|timestamp with time zone|")
    assert psql("\\l")[0].startswith("varve|ada|UTF8")
    assert psql("\\du\n\\di\n\\dx")[0].startswith("ada|")
    assert psql(
        'COPY sensor (ts, device, ok) FROM STDIN CSV;\n2024-05-02 14:00+02,"a,b",t\n\\.\n'
        "\\set FETCH_COUNT 1\nSELECT ts, device, value, ok FROM sensor;"
    ) == ["COPY 1", "2024-05-02 12:00:00+00|a,b|0|t"]


def test_pgx(run):
    assert run("go", "run", ".", cwd=CLIENTS / "pgx") == [
        "2",
        *["true 4 6.5 [0 255] 3h0m0s"] * 3,
        "[pgx]",
        "SELECT 1 1400",
        "true 42P01",
    ]


def test_jdbc(run, server):
    url = f"jdbc:postgresql://{server.postgres}/plant"
    java = ["java", "-XX:TieredStopAtLevel=1", "-Duser.timezone=Europe/Berlin"]
    assert run(*java, "-cp", DEPS / "jdbc" / "postgresql.jar", CLIENTS / "Jdbc.java", url) == [
        "varve",
        "plant",
        "sensor TABLE Readings high VIEW null",
        "device text YES",
        *[""] * 3,
        "true false plant 4 true",
        "10",
        "45.0 45.0 44.0 42.0 39.0 35.0 30.0 timestamptz",
    ]
