"""Where keys come from. Every role service here is a mock on loopback."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from support.command import Command
from support.proxy import Proxy, Reply
from support.seaweed import KEY_ID, KEYS, SECRET

EMPTY = Reply(200, b"<ListBucketResult/>")


def command(endpoint, *options, **env):
    flags = [f"-o{option}" for option in (f"aws_endpoint={endpoint}", *options)]
    return Command("s3://lake/none", *flags, env=env)


def test_options_beat_the_environment(seaweed):
    options = f"aws_access_key_id={KEY_ID}", f"aws_secret_access_key={SECRET}"
    env = {"AWS_ACCESS_KEY_ID": "x", "AWS_SECRET_ACCESS_KEY": "y", "AWS_SESSION_TOKEN": "z"}
    assert command(seaweed.endpoint, *options, **env).json("ls") == []


def test_profiles(seaweed, tmp_path):
    file = tmp_path / "credentials"
    file.write_text(
        "[default]\naws_access_key_id=x\naws_secret_access_key=y\n"
        f"[plant]\r\naws_access_key_id = {KEY_ID}\r\naws_secret_access_key = {SECRET}\r\n"
    )
    env = {"AWS_SHARED_CREDENTIALS_FILE": str(file)}
    assert command(seaweed.endpoint, "aws_profile=plant", **env).json("ls") == []
    assert "403" in command(seaweed.endpoint, **env).error("ls")
    assert "no AWS profile 'p'" in command(seaweed.endpoint, AWS_PROFILE="p", **env).error("ls")


def test_signatures_use_the_true_time(seaweed):
    assert command(seaweed.endpoint, **KEYS).json("--now", "2001-01-01", "ls") == []


def test_keys_reach_no_message():
    def echo(request):
        text = f"<Error><Code>Denied</Code><Message>{request.headers}</Message></Error>"
        return Reply(403, text.encode())

    with Proxy(rule=echo) as store:
        message = command(store.endpoint, AWS_SESSION_TOKEN="TOKEN9", **KEYS).error("ls")
    assert "403 Denied" in message
    assert not any(secret in message for secret in (KEY_ID, SECRET, "TOKEN9"))


def test_unsigned_requests_only_when_asked():
    with Proxy(rule=lambda r: Reply(403) if "Authorization" in r.headers else EMPTY) as store:
        assert "no S3 credentials" in command(store.endpoint).error("ls")
        assert store.log == []
        assert command(store.endpoint, "aws_skip_signature=true", **KEYS).json("ls") == []


def test_the_right_region_is_named():
    with Proxy(rule=lambda r: Reply(301, b"", {"x-amz-bucket-region": "eu-west-1"})) as store:
        assert "aws_region=eu-west-1" in command(store.endpoint, **KEYS).error("ls")


@pytest.fixture
def role_service():
    """Plays both services. Its first key has expired already."""
    expiries = [datetime.now(UTC) + timedelta(hours=hours) for hours in (1, -1)]

    def answer(request):
        if request.method == "PUT" and request.path == "/latest/api/token":
            return Reply(200, b"pass")
        shown = request.headers["X-aws-ec2-metadata-token"] or request.headers["Authorization"]
        if shown != "pass":
            return Reply(401)
        if request.path.endswith("/security-credentials/"):
            return Reply(200, b"gateway\n")
        if not request.path.endswith("/gateway"):
            return Reply(404)
        expiry = expiries.pop().isoformat()
        key = {"AccessKeyId": "ROLE", "SecretAccessKey": "s", "Token": f"t{len(expiries)}"}
        return Reply(200, json.dumps(key | {"Expiration": expiry}).encode())

    with Proxy(rule=answer) as service:
        yield service


@pytest.mark.parametrize("kind", ["container", "instance"])
def test_roles_are_used_only_when_asked_and_renewed(role_service, kind):
    tokens = []

    def note_token(request):
        assert "Credential=ROLE/" in request.headers["Authorization"]
        tokens.append(request.headers["x-amz-security-token"])
        return Reply(503) if len(tokens) < 3 else EMPTY

    with Proxy(rule=note_token) as store:
        varve = command(
            store.endpoint,
            f"aws_metadata_endpoint={role_service.endpoint}",
            AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{role_service.endpoint}/gateway",
            AWS_CONTAINER_AUTHORIZATION_TOKEN="pass",
        )
        assert "no S3 credentials" in varve.error("ls")
        assert role_service.log == []
        assert varve.json("-o", f"aws_role_credentials={kind}", "ls") == []
    assert tokens == ["t1", "t0", "t0"]
