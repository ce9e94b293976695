"""Tables in a real S3 server, with faults put in between."""

import io
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest
from support.command import Command
from support.proxy import DROP, Reply, s3_error
from support.seaweed import KEYS

SCHEMA = "k:string,ts:timestamptz,v:long"


def create(varve):
    # Without dedup, a commit that was made twice would show.
    varve("create", "p.t", "--schema", SCHEMA, "--time-column=ts", "--series-key=k", "--dedup=none")


def insert(value):
    return "sql", f"INSERT INTO p.t (k, ts, v) VALUES ('a', '2024-05-01 10:00:00Z', {value})"


def values(varve):
    return [int(value) for (value,) in varve.rows("SELECT v FROM p.t ORDER BY v")]


def is_commit(request):
    return request.method == "PUT" and request.path.endswith(".metadata.json")


def once(matches, answer):
    """A rule that answers the first request that matches. `seen` says whether one came."""

    def rule(request):
        if rule.seen or not matches(request):
            return None
        rule.seen = True
        return answer(request)

    rule.seen = False
    return rule


def versions(seaweed, folder):
    names = [key.rsplit("/", 1)[1] for key in seaweed.keys(folder)]
    return [name.split(".")[0] for name in names if name.endswith(".metadata.json")]


def test_a_table_lives_and_goes(varve, seaweed, folder):
    create(varve)
    varve(*insert(7))
    assert varve("ls") == "p.t\n"
    assert values(varve) == [7]
    (data,) = [key for key in seaweed.keys(folder) if "/data/" in key]
    assert pq.read_table(io.BytesIO(seaweed.read(data)))["v"].to_pylist() == [7]
    varve("drop", "p.t")
    assert seaweed.keys(f"{folder}/p") == []


def test_racing_writers_lose_nothing(seaweed, folder):
    varve = Command(f"s3://{folder}", env=KEYS | {"AWS_ENDPOINT_URL": seaweed.endpoint})
    create(varve)

    def write(writer):
        varve("sql", ";".join(insert(writer * 5 + i)[1] for i in range(5)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert values(varve) == list(range(20))


def test_an_unknown_outcome_is_reported_and_deletes_nothing(varve, proxy):
    create(varve)

    def store_then_go_down(request):
        request.forward()
        proxy.rule = lambda request: s3_error(503, "SlowDown")
        return DROP

    proxy.rule = once(is_commit, store_then_go_down)
    proxy.log.clear()
    assert "unknown" in varve.error(*insert(1))
    assert "DELETE" not in [method for method, _, _ in proxy.log]
    proxy.heal()
    assert values(varve) == [1]


@pytest.mark.parametrize("lost_reply", [s3_error(500, "InternalError"), DROP], ids=["500", "drop"])
@pytest.mark.parametrize("rival", [False, True])
def test_412_on_our_own_write_is_a_success(varve, proxy, lost_reply, rival):
    create(varve)

    def store_but_fail(request):
        assert request.forward().status == 200
        if rival:
            varve(*insert(2))
        return lost_reply

    proxy.rule = once(is_commit, store_but_fail)
    varve(*insert(1))
    assert proxy.rule.seen
    assert values(varve) == ([1, 2] if rival else [1])


def test_409_retries_the_same_version(varve, proxy, seaweed, folder):
    create(varve)
    proxy.rule = once(is_commit, lambda request: s3_error(409, "ConditionalRequestConflict"))
    varve(*insert(1))
    assert proxy.rule.seen
    assert versions(seaweed, folder) == ["v1", "v2"]
    assert values(varve) == [1]


def test_a_refused_commit_is_a_plain_failure(varve, proxy):
    create(varve)
    proxy.rule = once(is_commit, lambda request: s3_error(403, "AccessDenied"))
    message = varve.error(*insert(1))
    assert "403 AccessDenied" in message and "unknown" not in message
    assert values(varve) == []


def test_every_page_of_a_listing_is_read(varve, proxy, seaweed, folder):
    create(varve)
    varve(*insert(1))
    metadata = f"{folder}/p/t/metadata"
    seaweed.write(f"{metadata}/v1200.metadata.json", seaweed.read(f"{metadata}/v2.metadata.json"))
    seaweed.files.delete_file(f"{metadata}/version-hint.text")
    prefix = metadata.split("/", 1)[1]
    names = [f"v{number}.metadata.json" for number in range(1, 1201)]

    def paged(request):
        if not request.query.get("prefix", "").startswith(prefix):
            return None
        token = request.query.get("continuation-token")
        more = "<IsTruncated>true</IsTruncated>"
        more += "<NextContinuationToken>a+b/c==</NextContinuationToken>"
        entries = "".join(
            f"<Contents><Key>{prefix}/{name}</Key><Size>1</Size>"
            "<LastModified>2024-05-01T10:00:00.000Z</LastModified></Contents>"
            for name in {None: names[:1000], "a+b/c==": names[1000:]}[token]
        )
        page = f"<ListBucketResult>{'' if token else more}{entries}</ListBucketResult>"
        return Reply(200, page.encode())

    proxy.rule = paged
    assert varve.json("info", "p.t")["metadata_location"].endswith("/v1200.metadata.json")


def test_the_servers_own_paging_is_followed(varve, proxy, seaweed, folder):
    create(varve)
    keys = [
        f"{folder}/p/t/data/0190aaaa-bbbb-7ccc-8ddd-{number:012}.parquet" for number in range(1010)
    ]
    # Empty objects, each in one request.
    seaweed.write(keys[0], b"")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: seaweed.files.copy_file(keys[0], key), keys[1:]))
    Command(f"s3://{folder}", env=KEYS | {"AWS_ENDPOINT": seaweed.endpoint})("drop", "p.t")
    assert seaweed.keys(f"{folder}/p") == []


@pytest.mark.parametrize("name", ["hall 1/a+b:5%", "%41", "é&<=?#"])
def test_keys_are_encoded_once(seaweed, folder, name):
    varve = Command(f"s3://{folder}/{name}", env=KEYS | {"AWS_ENDPOINT": seaweed.endpoint})
    create(varve)
    varve(*insert(1))
    assert values(varve) == [1]
    assert f"{folder}/{name}/p/t/metadata/v2.metadata.json" in seaweed.keys(folder)
    varve("drop", "p.t")
    assert [key for key in seaweed.keys(folder) if "/p/t/" in key] == []


def test_a_store_that_ignores_the_condition_is_only_read(varve, proxy, seaweed, folder):
    create(varve)
    varve(*insert(1))

    def ignore_condition(request):
        del request.headers["If-None-Match"]

    proxy.rule = ignore_condition
    assert "ignores If-None-Match" in varve.error(*insert(2))
    assert versions(seaweed, folder) == ["v1", "v2"]
    assert values(varve) == [1]


def test_a_large_file_goes_up_in_parts(varve, proxy):
    rows = "SELECT 'a', to_timestamp(i / 100), (hash(i) >> 1)::BIGINT FROM range(2500000) r(i)"
    create(varve)

    def complete_but_drop(request):
        request.forward()
        return DROP

    def begin_slowly(request):
        return Reply(200, b" \n " + request.forward().body)

    faults = {
        ("POST", "uploads"): [begin_slowly],
        ("PUT", "partNumber"): [lambda request: s3_error(400, "RequestTimeout")],
        ("POST", "uploadId"): [lambda request: s3_error(200, "InternalError"), complete_but_drop],
    }

    def rule(request):
        for (method, parameter), left in faults.items():
            if left and request.method == method and parameter in request.query:
                return left.pop(0)(request)
        return None

    proxy.rule = rule
    varve("sql", f"INSERT INTO p.t (k, ts, v) {rows}")
    assert not any(faults.values())
    assert any("partNumber=3" in target for _, target, _ in proxy.log)
    expected = varve.rows(f"SELECT count(*), bit_xor(v) FROM ({rows}) x(k, ts, v)")
    assert varve.rows("SELECT count(*), bit_xor(v) FROM p.t") == expected


def test_reads_survive_passing_faults(varve, proxy):
    create(varve)
    varve(*insert(1))
    faults = {}

    def flaky(request):
        left = faults.setdefault(request.target, [DROP, s3_error(503, "SlowDown")])
        return left.pop() if left else None

    proxy.rule = flaky
    assert values(varve) == [1]


def test_a_stalled_request_times_out_and_is_retried(varve, proxy):
    create(varve)
    varve(*insert(1))
    proxy.rule = once(
        lambda r: r.path.endswith(".metadata.json") or "list-type" in r.query,
        lambda request: time.sleep(600),
    )
    assert varve("-o", "timeout=1s", "ls") == "p.t\n"
    assert proxy.rule.seen


def test_requests_are_counted_cached_and_share_connections(varve, proxy):
    create(varve)
    varve(*insert(1))
    proxy.log.clear()
    done = varve.run("sql", "SELECT v FROM p.t; SELECT v FROM p.t", "--stats")
    cold, warm = map(json.loads, done.stderr.splitlines())
    assert cold["requests"] + warm["requests"] == len(proxy.log)
    assert 0 < cold["round_trips"] <= cold["requests"]
    assert warm["bytes_read"] < cold["bytes_read"]
    assert len({port for _, _, port in proxy.log}) < len(proxy.log)


@pytest.mark.parametrize(
    "body",
    [
        b"<html>a login page</html>",
        b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
        b"<ListBucketResult><Contents><Key>elsewhere</Key></Contents></ListBucketResult>",
        b"<ListBucketResult>",
        b"",
    ],
)
def test_a_bad_listing_is_not_an_empty_one(varve, proxy, folder, body):
    proxy.rule = lambda request: Reply(200, body)
    assert folder in varve.error("ls")


def test_a_missing_bucket_is_named(proxy):
    varve = Command("s3://no-such-bucket/w", env=KEYS | {"AWS_ENDPOINT": proxy.endpoint})
    assert "the bucket does not exist" in varve.error("info", "p.t")
