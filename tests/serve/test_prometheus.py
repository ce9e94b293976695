"""Prometheus's remote write and remote read."""

import http.server
import itertools
import json
import random
import threading

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from support.prometheus import (
    STALE,
    bits,
    field,
    key,
    post,
    query,
    read,
    real_prometheus,
    series,
    write,
)
from support.server import eventually

NOW = 1_700_000_000_000
DAY = 86_400_000
ONE = {NOW: bits(1.0)}
UP = ("__name__", "=", "up")


def test_samples_are_rows_with_sorted_labels(server):
    assert read(server, query(UP)) == [{}]
    odd = {'q"': "a\\b\n\0", "é": "日本", "long": "x" * 300}
    write(
        server,
        series([("z", "1"), ("__name__", "up"), ("gone", ""), ("A", "2")], ONE),
        series({"__name__": "up", "A": "2", "z": "1"}, {NOW + 1: bits(2.5)}),
        series({"__name__": "bare"}, {-1: bits(0.0), 0: bits(3.0)}),
        series({"__name__": "odd"} | odd, ONE),
    )
    assert server.rows(
        "SELECT name, labels, epoch_ms(time), value FROM prometheus.samples"
        " WHERE name = 'bare' OR (labels->>'z') = '1' ORDER BY time"
    ) == [
        ["bare", "{}", "-1", "0.0"],
        ["bare", "{}", "0", "3.0"],
        ["up", '{"A":"2","z":"1"}', str(NOW), "1.0"],
        ["up", '{"A":"2","z":"1"}', str(NOW + 1), "2.5"],
    ]
    [stored] = [row for row in server.read("prometheus.samples") if row["name"] == "odd"]
    assert list(json.loads(stored["labels"]).items()) == sorted(odd.items())
    assert read(server, query(('q"', "=", odd['q"'])), query(UP, between=(NOW + 1, NOW + 1))) == [
        {key({"__name__": "odd"} | odd): [(NOW, bits(1.0))]},
        {key({"__name__": "up", "A": "2", "z": "1"}): [(NOW + 1, bits(2.5))]},
    ]


@pytest.mark.parametrize("has_journal", [False, True])
def test_every_bit_survives_resends_and_compaction(serve, lake, tmp_path, has_journal):
    server = serve(*(["--journal", tmp_path / "journal"] if has_journal else []))
    nans = [STALE, 0x7FF8000000000001, 0x7FF8000000000000, 0xFFF8000000000000]
    pools = {"stale": [STALE], "nans": nans, "zeros": [0, 2**63], "mixed": [*nans, 1, bits(1.5)]}
    pools["counter"] = [STALE, *(bits(float(n)) for n in range(50))]
    chance = random.Random(4)
    model = {name: {} for name in pools}
    for _ in range(10):
        name_samples = {
            name: {NOW + t: chance.choice(pool) for t in chance.sample(range(300), 120)}
            for name, pool in pools.items()
        }
        for _resend in range(2):
            write(server, *(series({"__name__": n}, s) for n, s in name_samples.items()))
        for name, samples in name_samples.items():
            model[name] |= samples
    # A later day makes the first one due for a full compaction.
    model["later"] = {NOW + 2 * DAY: 0}
    write(server, series({"__name__": "later"}, model["later"]))
    server.stop()

    expected = [{key({"__name__": n}): sorted(s.items()) for n, s in model.items()}]
    server = serve("--read-only", token=server.token)
    assert read(server, query()) == expected
    lake.table("prometheus.samples").maintain()
    assert lake.table("prometheus.samples").info()["files"] == 2
    assert read(server, query()) == expected


VALUES = ["", "a", "ab", "b", "a.b", "axb", "A", "a\nb", "a\n", "é", "É", "1", " ", "\v", "a|b"]
VALUES += ["-", "]", "a{,2}", "aa", "\r", ":"]
PATTERNS = [
    r"a",
    r".*",
    r".+",
    r".",
    r"a|b",
    r"a|",
    r"(a|b)",
    r"(a)|(b)",
    r"a\.b",
    r"a.b",
    r"a\|b",
    r"a.*",
    r".*b",
    r"a$",
    r"^a$",
    r"a$\n",
    r"(?m)a$\nb",
    r"(?m)a\n^",
    r"(?i)a",
    r"(?i)é",
    r"(?s)a.b",
    r"[^a]",
    r"\d",
    r"\w+",
    r"\W",
    r"\s",
    r"\S",
    r"[\s]",
    r"[^\s]",
    r"[\S]",
    r"[^\S]",
    r"\v",
    r"[\v]",
    r"[\w-a]",
    r"[\d-z]",
    r"[]a]",
    r"[^]a]",
    r"[[:alpha:]]+",
    r"[[:^alpha:]]",
    r"[:a:]",
    r"[.a.]",
    r"a{2}",
    r"a{,2}",
    r"a{1,}",
    r"\pL",
    r"\p{Lu}",
    r"\Qa.b\E",
    r"\Q\s\E",
    r"\x41",
    r"\x{e9}",
    r"(?P<n>a)b?",
    r"a*?",
    r"(?U)a+",
    r"\Aa\z",
    r"a\b.*",
    r"(a*)*b",
    r"(|a)+",
    r"()",
    r"a\-?",
]


def matches(value, op, wanted, flags="s"):
    """Arrow's regular expressions are RE2's."""
    if "~" not in op:
        return (value == wanted) == (op == "=")
    found = pc.match_substring_regex(pa.array([value]), f"^(?{flags}:{wanted})$")[0].as_py()
    return found == (op == "=~")


def test_matchers_mean_what_they_do_in_re2(server):
    write(server, *(series({"__name__": "up", "v": value}, ONE) for value in VALUES))
    asked = list(itertools.product(["=~", "!~"], ["", *PATTERNS]))
    for agent, flags in [("Prometheus/2.42.0", ""), ("Prometheus/3.1.0", "s")]:
        queries = [query(("v", op, pattern)) for op, pattern in asked]
        results = read(server, *queries, headers={"User-Agent": agent})
        for (op, pattern), found in zip(asked, results, strict=True):
            expected = {value for value in VALUES if matches(value, op, pattern, flags)}
            assert {dict(labels).get("v", "") for labels in found} == expected, (op, pattern)


def test_long_lists_and_patterns_that_would_backtrack(server):
    write(server, *(series({"__name__": "up", "v": v}, ONE) for v in ("h.9999", "a" * 200)))
    hosts = "(" + "|".join(rf"h\.{n}" for n in range(20000)) + ")"
    found = read(server, query(("v", "=~", hosts)), query(("v", "=~", "(a|aa)*(a*)*[bc]")))
    assert [[dict(labels)["v"] for labels in each] for each in found] == [["h.9999"], []]


def test_random_queries_agree_with_a_model(server):
    chance = random.Random(11)
    choices = {"__name__": ["a", "ab", "b"], "job": VALUES[:5], "Zone": VALUES[:3]}
    model = {}
    for _ in range(6):
        parts = []
        for _series in range(30):
            labels = {name: chance.choice(values) for name, values in choices.items()}
            samples = {NOW + chance.randrange(12) * DAY // 4: chance.getrandbits(64) for _ in "abc"}
            model.setdefault(key(labels), {}).update(samples)
            parts.append(series(labels, samples))
        write(server, *parts)
    for _ in range(150):
        matchers = [
            (chance.choice([*choices, "absent"]), chance.choice(["=", "!=", "=~", "!~"]), wanted)
            for wanted in chance.choices(["", "a", "b", "a|b", "a.*", ".+"], k=chance.randrange(4))
        ]
        start, end = (NOW + n * DAY // 4 for n in (chance.randrange(6), chance.randrange(4, 12)))
        expected = {
            labels: kept
            for labels, samples in model.items()
            if all(matches(dict(labels).get(name, ""), op, v) for name, op, v in matchers)
            and (kept := sorted(each for each in samples.items() if start <= each[0] <= end))
        }
        assert read(server, query(*matchers, between=(start, end))) == [expected], matchers


def test_a_read_leaves_other_days_names_and_series_unread(serve):
    chance = random.Random(1)
    server = serve()
    for day in range(2):
        times = range(NOW + day * DAY, NOW + day * DAY + 20000)
        labels = [{"__name__": name, "job": job} for name in "ab" for job in "12"]
        write(
            server, *(series(each, {t: chance.getrandbits(62) for t in times}) for each in labels)
        )
    server.stop()

    def cost(*matchers, **options):
        reader = serve("--read-only", token=server.token)
        before = reader.metrics()["varve_store_read_bytes_total"]
        assert post(reader, "read", query(*matchers, **options)).status == 200
        return reader.metrics()["varve_store_read_bytes_total"] - before

    whole = cost()
    assert cost(between=(NOW, NOW + DAY // 2)) < 0.75 * whole
    assert cost(("__name__", "=", "a")) < 0.75 * whole
    assert cost(("__name__", "=", "a"), ("job", "=~", "1+")) < 0.45 * whole


def test_times_reach_from_the_year_1_to_9999(server):
    samples = {-62135596800000: 1, -1: 2, 253402300799999: 3}
    write(server, series({"__name__": "up"}, samples))
    assert read(server, query(UP)) == [{key({"__name__": "up"}): list(samples.items())}]
    assert read(server, query(UP, between=(5, -5)), query(between=(2**62, 2**62))) == [{}, {}]


def test_what_cannot_be_stored_is_refused_or_counted(server):
    up = {"__name__": "up"}
    flawed = [
        (series({"job": "a"}, ONE), "no __name__"),
        (series([*up.items(), ("a", "1"), ("a", "2")], ONE), "twice"),
        (series([*up.items(), *up.items()], ONE), "twice"),
        (series(up | {"": "1"}, ONE), "no name"),
        (series(up | {"a": b"\xff"}, ONE), "UTF-8"),
        (series({"__name__": b"\xff"}, ONE), "UTF-8"),
        (series(up | {f"l{n}": "1" for n in range(1001)}, ONE), "1000 labels"),
        (series(up, {NOW * 10**6: 0}), "milliseconds"),
        (series(up, {}, field(4, field(15, NOW))), "native histograms"),
    ]
    for number, (part, cause) in enumerate(flawed):
        reply = post(server, "write", part + series(up, {NOW + number: 0}))
        assert (reply.status, cause in reply.body.decode()) == (400, True), reply.body
    write(server, series(up, {}, field(3, field(3, NOW))), field(3, field(2, "up")))
    write(server)

    assert read(server, query()) == [{key(up): [(NOW + n, 0) for n in range(len(flawed))]}]
    assert server.metrics()["varve_rows_refused_total"] == len(flawed)
    assert server.metrics()["varve_notes_omitted_total"] == 2


def test_a_request_that_cannot_be_read_stores_nothing(server, lake):
    good = series({"__name__": "up"}, ONE)
    typed = "application/x-protobuf;proto="
    for body, headers, status in [
        (good + good[:-1], {}, 400),
        (good + field(1, 5), {}, 400),
        (good + series({"__name__": "up"}, {}, field(2, field(1, 5))), {}, 400),
        (good, {"Content-Type": typed + "io.prometheus.write.v2.Request"}, 415),
        (field(4, "") + field(5, ""), {}, 415),
        (good, {"Content-Type": "text/plain"}, 415),
    ]:
        assert post(server, "write", body, headers).status == status
    assert server.request("POST", "/api/v1/write", good).status == 415
    for body in [b"\xff", query(("a", "=~", "(")), query(("a", "=~", b"\xff")), field(2, 1)]:
        assert post(server, "read", body).status == 400

    other = lake.tokens.add("other", access="read,write", namespaces=["plant"])
    assert post(server, "write", good, token=other).status == 403
    assert post(server, "read", query(UP), token=other).status == 403
    assert lake.tables() == ["varve.tokens"]
    assert (
        post(server, "write", good, {"Content-Type": typed + "prometheus.WriteRequest"}).body == b""
    )


def test_memory_is_bounded_both_ways(serve):
    server = serve("--max-body", "64KiB")
    for start in range(0, 18000, 3000):
        write(server, series({"__name__": "up"}, {NOW + start + t: t for t in range(3000)}))
    half = query(UP, between=(NOW, NOW + 8999))
    assert len(read(server, half)[0][key({"__name__": "up"})]) == 9000
    for body in (query(UP), half + half):
        reply = post(server, "read", body)
        assert (reply.status, b"fewer series" in reply.body) == (400, True)
    assert (
        post(server, "write", series({"__name__": "up"}, {}, field(2, b"") * 20000)).status == 413
    )


class Target(http.server.BaseHTTPRequestHandler):
    """A counter, a NaN, and a series that ends at the fifth scrape."""

    def do_GET(self):
        count = self.server.scrapes = self.server.scrapes + 1
        text = f'hits_total{{path="/a"}} {count}\nhits_total{{path="/é"}} {3 * count}\nodd NaN\n'
        self.send_response(200)
        self.end_headers()
        self.wfile.write((text + ("brief 7\n" if count < 5 else "")).encode())


@pytest.mark.peers
def test_a_real_prometheus_gets_the_same_answers_once_its_own_data_is_gone(server, tmp_path):
    target = http.server.HTTPServer(("127.0.0.1", 0), Target)
    target.scrapes = 0
    threading.Thread(target=target.serve_forever, daemon=True).start()
    access = {"authorization": {"credentials": server.token}}
    writing = {
        "global": {"scrape_interval": "250ms"},
        "scrape_configs": [
            {"job_name": "t", "static_configs": [{"targets": [f"127.0.0.1:{target.server_port}"]}]}
        ],
        "remote_write": [
            access
            | {
                "url": f"{server.url}/api/v1/write",
                "queue_config": {"batch_send_deadline": "100ms"},
            }
        ],
    }
    reading = {"remote_read": [access | {"url": f"{server.url}/api/v1/read", "read_recent": True}]}
    questions = [
        "brief",
        "odd",
        "sum(rate(hits_total[1s]))",
        'hits_total{path=~"/.",path!="/a",absent=""}',
        'count by (__name__) ({__name__=~"hits.*|up|brief",path!~".*a"})',
    ]

    def up_times():
        return [t for samples in read(server, query(UP))[0].values() for t, _ in samples]

    with target, real_prometheus(tmp_path / "first", writing) as prometheus:
        eventually(lambda: len(up_times()) > 10)
        span = {"start": up_times()[0] / 1000, "end": up_times()[8] / 1000, "step": 0.1}
        expected = [prometheus.ask(question, **span) for question in questions]
        target.shutdown()
    assert all(expected)
    assert len(expected[0][0]["values"]) < len(expected[1][0]["values"])
    [brief] = read(server, query(("__name__", "=", "brief")))[0].values()
    assert [value for _, value in brief[-2:]] == [bits(7.0), STALE]
    with real_prometheus(tmp_path / "second", reading) as prometheus:
        assert [prometheus.ask(question, **span) for question in questions] == expected


def test_samples_wait_for_a_table_that_its_owner_has_changed(server, lake):
    sample = series({"__name__": "up"}, ONE)
    write(server, sample)
    lake.sql("ALTER TABLE prometheus.samples RENAME value TO val")
    eventually(lambda: post(server, "write", sample).status != 204)
    assert post(server, "write", sample).status == 503
    lake.sql("ALTER TABLE prometheus.samples RENAME val TO value")
    eventually(lambda: post(server, "write", sample).status == 204)
