"""OpenTelemetry's metrics over HTTP."""

import gzip
import json
import math
from datetime import UTC, datetime

import pytest
from google.protobuf.json_format import Parse
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceResponse,
)
from support.otlp import EVERY_KIND, TIME, binary, export, metric, pairs, point
from support.prometheus import field

JSON, PROTOBUF = "application/json", "application/x-protobuf"
in_both_encodings = pytest.mark.parametrize("media", [JSON, PROTOBUF])


def send(server, body, media, status=200, **options):
    """Gives the partial success, or a failure's message."""
    if isinstance(body, dict):
        body = json.dumps(body).encode() if media == JSON else binary(body)
    headers = {"Content-Type": media, "Content-Encoding": "gzip"}
    reply = server.request("POST", "/v1/metrics", gzip.compress(body), headers, **options)
    assert (reply.status, reply.headers["Content-Type"]) == (status, media), reply.body
    kind = ExportMetricsServiceResponse if status == 200 else Status
    answer = Parse(reply.body, kind()) if media == JSON else kind.FromString(reply.body)
    if status != 200:
        return answer.message
    return answer.partial_success if answer.HasField("partial_success") else None


def stored(server):
    rows = [{k: v for k, v in row.items() if v is not None} for row in server.read("otel.metrics")]
    return sorted(rows, key=lambda row: (row["name"], row["nanos"]))


@in_both_encodings
def test_gauges_sums_and_histograms_are_rows(server, media):
    for _resend in range(2):
        assert send(server, EVERY_KIND, media) is None
    common = {
        "resource": '{"service.name":"api"}',
        "scope": '{"attributes":{"on":true},"name":"lib","version":"1"}',
        "attributes": "{}",
        "time": datetime.fromtimestamp(TIME // 10**9, UTC),
        "nanos": 123,
    }
    attributes = (
        '{"inf":"-Infinity","list":[false,"",null],"map":{"a":"","b":1},"raw":"AP8=","real":1.5,'
        '"text":"é\\"\\u0000","z":-5}'
    )
    wait = {"name": "wait", "kind": "histogram", "temporality": "delta"}
    expected = [
        {"name": "heat", "kind": "gauge", "unit": "Cel", "description": "Of the air"}
        | {"value": 21.5, "attributes": attributes},
        {"name": "hits", "kind": "counter", "temporality": "cumulative", "value": 2.0**53}
        | {"int_value": 2**53 + 1, "start_time": datetime.fromtimestamp(TIME // 10**9 - 1, UTC)},
        {"name": "queue", "kind": "sum", "temporality": "delta"},
        wait | {"count": 3, "sum": 7.5, "min": 0, "bounds": [1, 5], "bucket_counts": [1, 0, 2]},
        wait | {"nanos": 124, "count": 0, "bounds": [], "bucket_counts": []},
    ]
    assert stored(server) == [common | row for row in expected]


@in_both_encodings
def test_what_cannot_be_stored_is_a_partial_success(server, media):
    twice = pairs(a={"intValue": 1}) * 2
    flawed = [
        (metric("m", "summary", point(), point()), 2, "summaries"),
        (metric("m", "exponentialHistogram", point(scale=3)), 1, "exponential"),
        (metric("m", "gauge", point()), 1, "no value"),
        (metric("m", "gauge", point(0, asInt=1)), 1, "no time"),
        (metric("", "gauge", point(asInt=1)), 1, "no name"),
        (metric("m", "gauge", point(asInt=1, attributes=twice)), 1, "twice"),
        (metric("m", "histogram", point(explicitBounds=[1], bucketCounts=[1])), 1, "bucket"),
        (metric("m", "histogram", point(count=str(2**63))), 1, "too large"),
        ({"name": "m"}, 1, "no known kind"),
        (metric("ok", "gauge", point(asInt=1, exemplars=[{"asInt": 1}])), 0, "exemplars"),
    ]
    for number, (part, count, cause) in enumerate(flawed):
        good = metric("ok", "gauge", point(TIME + number, asInt=number))
        partial = send(server, export(part, good), media)
        assert (partial.rejected_data_points, cause in partial.error_message) == (count, True)
    assert [row["int_value"] for row in stored(server)] == [1, *range(1, len(flawed))]
    assert server.metrics()["varve_rows_refused_total"] == sum(each[1] for each in flawed)
    assert server.metrics()["varve_notes_omitted_total"] == 1


def test_json_takes_numbers_in_every_spelling(server):
    values = [10**20, "NaN", "2.5", "minus zero"]
    points = [{"timeUnixNano": TIME + n, "asDouble": v, "new": [1]} for n, v in enumerate(values)]
    body = json.dumps(export(metric("m", "gauge", *points))).replace('"minus zero"', "-0")
    assert send(server, body.encode(), JSON) is None
    large, nan, text, zero = (row["value"] for row in stored(server))
    assert (large, math.isnan(nan), text, str(zero)) == (1e20, True, 2.5, "-0.0")


def test_json_takes_bytes_in_every_spelling(server):
    def body(*spellings):
        pairs = [{"key": f"k{n}", "value": {"bytesValue": s}} for n, s in enumerate(spellings)]
        return export(metric("m", "gauge", {"timeUnixNano": TIME, "asInt": 1, "attributes": pairs}))

    assert send(server, body("AAAA+/8=", "AAAA+/8", "AAAA-_8=", "AAAA-_8"), JSON) is None
    assert list(json.loads(stored(server)[0]["attributes"]).values()) == ["AAAA+/8="] * 4
    for damaged in ("AAAAA", "AA==AAAA", "A!AA"):
        assert "bytesValue" in send(server, body(damaged), JSON, 400)


def test_a_request_that_cannot_be_read_stores_nothing(serve, lake):
    server = serve("--max-body", "1MiB")
    deep = b""
    for _ in range(5000):
        deep = field(5, field(1, deep))
    good = metric("m", "gauge", point(asInt=1))
    wide = export(metric("m", "gauge", *[point(asInt=1)] * 100), service="x" * 100_000)
    for body, media, status, cause in [
        (binary(EVERY_KIND)[:-1], PROTOBUF, 400, "malformed"),
        (field(1, field(1, field(1, field(2, deep)))), PROTOBUF, 400, "nested"),
        (field(1, 1), PROTOBUF, 400, "wrong type"),
        (field(1, b"") * 400_000, PROTOBUF, 413, "in parts"),
        (wide, PROTOBUF, 413, "in parts"),
        ({"resourceMetrics": [{}] * 100_000}, JSON, 413, "in parts"),
        (b'{"resourceMetrics": [', JSON, 400, "invalid JSON"),
        (b"[]", JSON, 400, "object"),
        (export(good, metric("m", "gauge", point(asInt=1.5))), JSON, 400, "asInt"),
    ]:
        assert cause in send(server, body, media, status)
    assert "token" in send(server, EVERY_KIND, PROTOBUF, 401, token=None)
    assert server.request("POST", "/v1/metrics", b"", {"Content-Type": "text/csv"}).status == 415
    assert send(server, b"", PROTOBUF) is send(server, {}, JSON) is None
    assert lake.tables() == ["varve.tokens"]


@pytest.mark.peers
def test_the_sdk(server, monkeypatch):
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import Resource

    monkeypatch.setenv("no_proxy", "*")
    exporter = OTLPMetricExporter(
        f"{server.url}/v1/metrics",
        headers={"Authorization": f"Bearer {server.token}"},
        compression=Compression.Gzip,
    )
    reader = PeriodicExportingMetricReader(exporter, math.inf)
    provider = MeterProvider([reader], Resource({"service.name": "shop"}))
    meter = provider.get_meter("till")
    meter.create_counter("sales").add(3, {"room": "a"})
    meter.create_up_down_counter("queue").add(-2, {"room": "a"})
    meter.create_gauge("heat").set(21.5, {"room": "a"})
    wait = meter.create_histogram("wait", explicit_bucket_boundaries_advisory=[1, 5])
    for seconds in (0.5, 6, 7):
        wait.record(seconds, {"room": "a"})
    provider.force_flush()
    provider.shutdown()

    assert server.rows(
        "SELECT DISTINCT name, kind, coalesce(value, sum / count),"
        " coalesce(array_to_string(bucket_counts, ' '), '') FROM otel.metrics"
        " WHERE (resource->>'service.name') = 'shop' AND (scope->>'name') = 'till'"
        " AND (attributes->>'room') = 'a' ORDER BY name"
    ) == [
        ["heat", "gauge", "21.5", ""],
        ["queue", "sum", "-2.0", ""],
        ["sales", "counter", "3.0", ""],
        ["wait", "histogram", "4.5", "1 0 2"],
    ]
