"""A warehouse on a plain web server."""

import re
import ssl
import subprocess

import pytest
from support.command import Command
from support.proxy import Proxy, Reply

ROWS = "SELECT i AS n, hash(i)::VARCHAR AS text FROM range(30000) r(i)"
SUMMARY = "SELECT count(*), sum(n), max(text) FROM"


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    Command(folder / "draft")("sql", f"CREATE TABLE p.t WITH (time_column = 'none') AS {ROWS}")
    (folder / "draft").rename(folder / "my lake")
    return folder


def serve(folder, ranges=True):
    def answer(request):
        file = folder / request.path.lstrip("/")
        if not file.is_file():
            return Reply(404)
        data = file.read_bytes()
        wanted = ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
        if not wanted:
            return Reply(200, data)
        first, last = map(int, wanted.groups())
        return Reply(206, data[first : last + 1], {"Content-Range": f"bytes {first}-{last}/*"})

    return Proxy(rule=answer)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_published_table_reads(published, ranges):
    with serve(published, ranges) as server:
        varve = Command(f"{server.endpoint}/my lake")
        assert varve("ls") == "p.t\n"
        assert varve.rows(f"{SUMMARY} p.t") == varve.rows(f"{SUMMARY} ({ROWS})")
        assert any(target.endswith(".parquet") for _, target, _ in server.log)


def test_it_is_read_only(published):
    with serve(published) as server:
        varve = Command(f"{server.endpoint}/my lake")
        assert "read-only" in varve.error("create", "p.new", "--template=narrow")
        assert "read-only" in varve.error("sql", "INSERT INTO p.t (n, text) VALUES (1, 'a')")
        assert not (published / "draft").exists()
        assert {method for method, _, _ in server.log} <= {"GET", "HEAD"}


def test_certificates_are_verified(published, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    make += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    names = ["-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = serve(published)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        varve = Command(f"https://127.0.0.1:{server.server_port}/my lake")
        assert "certificate" in varve.error("ls")
        assert varve("-o", f"ca_bundle={certificate}", "ls") == "p.t\n"
