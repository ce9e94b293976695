"""Who gets in: tokens, namespaces, Host and Origin, and TLS."""

import base64
import hashlib
import hmac
import http.client
import json
import re
import ssl
import subprocess

import pytest
from support.server import eventually

ROW = {"ts": "2024-01-01T00:00:00Z", "value": 1.5}

# These tell nothing of a table and change none.
FOR_ANY_TOKEN = {"/api", "/ping", "/health", "/query"}


# The explorer's own files, which test_page.py shows to be just that.
PUBLIC = ["/", "/web/*"]


def test_every_path_is_refused_without_the_right_token(server, lake):
    tokens = {access: lake.tokens.add(access, access=access) for access in ("read", "write")}
    dropped = lake.tokens.add("dropped", access="admin")
    lake.tokens.drop("dropped")
    wrong = [None, "x", server.token[:-1], server.token.upper(), dropped]

    # The list is made from the table that requests are routed by, so it has every route.
    routes = server.request("GET", "/api").json()
    assert {"/metrics", "/api/tables/*/rows"} < {route["path"] for route in routes}
    assert [route["path"] for route in routes if route["path"] in PUBLIC] == PUBLIC
    routes = [route for route in routes if route["path"] not in PUBLIC]
    for route in [*routes, {"method": "GET", "path": "/nowhere", "access": "-"}]:
        method, path = route["method"], route["path"].replace("*", "a.b") + "?db=a&bucket=a"
        for token in wrong:
            assert server.request(method, path, "m v=1", token=token).status == 401, route
        for other in ("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"):
            assert server.request(other, path, token=None).status == 401, route
        assert route["access"] or route["path"] in FOR_ANY_TOKEN
        for access, token in tokens.items():
            if route in routes and route["access"] and access not in route["access"]:
                assert server.request(method, path, "m v=1", token=token).status == 403, route
    assert lake.tables() == ["varve.tokens"]


def test_the_ways_to_send_a_token(server):
    basic = base64.b64encode(f"anyone:{server.token}".encode()).decode()
    for header, status in [
        (f"Bearer {server.token}", 200),
        (f"token {server.token}", 200),
        (f"Token user:{server.token}", 200),
        (f"Basic {basic}", 200),
        (f"Digest {server.token}", 401),
        ("Basic !!!", 401),
        ("Basic " + "A" * 4000, 401),
        ("", 401),
    ]:
        assert server.request("GET", "/api", headers={"Authorization": header}).status == status
    assert server.request("GET", f"/api?p={server.token}", token=None).status == 401


def test_a_token_works_at_once_and_stops_soon_on_every_server(serve, command):
    first = serve()
    servers = [first, serve(token=first.token)]
    token = command("token", "add", "gateway", "--access", "write,read").strip()
    assert [each.post("a.b", ROW, token=token).status for each in servers] == [200, 200]

    command("token", "drop", "gateway")
    for each in servers:
        eventually(lambda each=each: each.request("GET", "/api", token=token).status == 401)
        assert each.request("GET", "/api").status == 200


def test_a_token_keeps_to_its_namespaces(server, command, lake):
    limits = ["--namespace", "plant", "--namespace", "lab"]
    token = command("token", "add", "t", "--access", "write", *limits).strip()
    for name in ("plant.a", "lab.a"):
        assert server.post(name, ROW, token=token).status == 200
    for name in ("plan.a", "plant2.a", "Plant.a", "default.a"):
        assert server.post(name, ROW, token=token).status == 403
    for name in ("a", "plant.", "plant,lab.a", "plant.a.b", "plant...", "plant.%FF", ""):
        assert server.post(name, ROW, token=token).status == 400, name
    assert server.post("plant.a%2F..%2F..%2Fother", ROW, token=token).status == 404
    assert lake.tables() == ["lab.a", "plant.a", "varve.tokens"]


def test_no_token_reaches_the_namespace_of_the_tokens(server, command):
    for name in ("varve.tokens", "varve.bindings", "VARVE.tokens", "varve.new"):
        assert server.post(name, {"unused": True}).status == 403
    assert "no token may use" in command.error(
        "token", "add", "t", "--access", "read", "--namespace", "varve"
    )


def test_the_lake_has_only_verifiers_and_they_suit_scram(lake, tmp_path):
    secrets = {name: lake.tokens.add(name, access="read") for name in ("a", "b")}
    for path in (tmp_path / "warehouse").rglob("*"):
        for secret in secrets.values():
            assert path.is_dir() or secret.partition("_")[2].encode() not in path.read_bytes()

    stored = json.loads(lake.table("varve.tokens").bookmark("tokens"))["tokens"]
    salts = set()
    for name, secret in secrets.items():
        kind, rounds, salt, *keys = re.split("[$:]", stored[name]["scram"])
        salted = hashlib.pbkdf2_hmac("sha256", secret.encode(), base64.b64decode(salt), int(rounds))
        assert kind == "SCRAM-SHA-256"
        assert [base64.b64decode(key) for key in keys] == [
            hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest(),
            hmac.digest(salted, b"Server Key", "sha256"),
        ]
        assert stored[name]["sha256"] == hashlib.sha256(secret.encode()).hexdigest()
        salts.add(salt)
    assert len(salts) == 1


def test_the_token_verbs(command):
    assert command.json("token", "ls") == []
    assert re.fullmatch(
        "varve_[0-9a-f]{48}\n", command("token", "add", "one", "--access", "write,read")
    )
    [listed] = command.json("token", "ls")
    assert listed == {"name": "one", "access": "read,write", "namespaces": None} | {
        "created": listed["created"]
    }
    assert "read,write" in command("token", "ls")
    assert "already" in command.error("token", "add", "one", "--access", "read")
    assert "--access" in command.error("token", "add", "two", status=2)
    assert "not 'read,root'" in command.error("token", "add", "two", "--access", "read,root")
    assert "not a name" in command.error("token", "add", "t w o", "--access", "read")
    assert "did you mean 'one'" in command.error("token", "drop", "onee")


def test_host_and_origin_are_checked(serve):
    server = serve("--no-auth", "--hosts", "db.test,other.test")
    for headers, status in [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:8181"}, 200),
        ({"Host": "DB.test"}, 200),
        ({"Host": "other.test:443", "Origin": "https://other.test:443"}, 200),
        ({"Origin": server.url}, 200),
        ({"Host": "elsewhere.test"}, 403),
        ({"Host": "localhost.elsewhere.test"}, 403),
        ({"Host": "127.0.0.1.elsewhere.test"}, 403),
        ({"Host": "elsewhere.test", "Origin": "http://elsewhere.test"}, 403),
        ({"Origin": "http://elsewhere.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Sec-Fetch-Site": "none"}, 200),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ]:
        assert server.request("GET", "/api", headers=headers).status == status, headers


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--http", "0.0.0.0:0"], "--insecure"),
        (["--http", "[::]:0"], "--insecure"),
        (["--http", "0.0.0.0:0", "--insecure", "--no-auth"], "only for loopback"),
        (["--http", "8181"], "not an address"),
        (["--http", "127.0.0.1:70000"], "not an address"),
        (["--tls-cert", "cert.pem"], "both"),
        (["--tls-cert", "/missing.pem", "--tls-key", "/missing.pem"], "No such file"),
        (["--tls-cert", __file__, "--tls-key", __file__], "not a certificate"),
        (["--postgres", "0.0.0.0:0"], "unencrypted"),
        (["--max-body", "1TiB"], "max-body must be"),
        (["--read-only", "--journal", "folder"], "not both"),
    ],
)
def test_a_start_that_is_refused_leaves_nothing(command, flags, message):
    assert message in command.error("serve", *flags)
    assert not command.warehouse.exists()


def test_tls(serve, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=t"
    names = "subjectAltName=IP:127.0.0.1,DNS:db.test"
    subprocess.run([*request.split(), "-addext", names, "-out", cert, "-keyout", key], check=True)
    trust = ssl.create_default_context(cafile=cert)
    server = serve("--tls-cert", cert, "--tls-key", key, tls=trust)

    assert server.post("a.b", [ROW] * 20_000).json() == {"rows": 20_000}
    assert server.request("GET", "/api", headers={"Host": "db.test"}).status == 200
    assert server.request("GET", "/api", token=None).status == 401
    server.tls = None
    with pytest.raises((OSError, http.client.HTTPException)):
        server.request("GET", "/api")


def test_the_log_has_no_secrets_and_no_forged_lines(server):
    server.request("GET", f"/{server.token}?p={server.token}")
    server.post("a.b", f'{{"ts": "2024-01-01", "v": 1}}\n{{"ts": "{server.token}"}}')
    server.request("GET", "/x%0Aforged%1B[31m%C2%9B")
    server.request("GET", "/api", token=server.token[:-1])
    for _ in range(100):
        server.request("GET", "/api", token=None)
    server.stop()

    log = server.log()
    assert "404 for" in log and "400 for" in log and "401 for" in log and "forged" in log
    assert server.token[6:16] not in log
    assert all(re.fullmatch(r"\d{4}-\S+Z [ -~]+", line) for line in log.splitlines())
    assert len(log.splitlines()) < 100
