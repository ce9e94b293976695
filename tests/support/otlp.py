"""OTLP's requests in their JSON form, which the standard's own classes turn into protobuf."""

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

TIME = 1_700_000_000_000_000_123


def pairs(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


def point(time=TIME, **members):
    return {"timeUnixNano": str(time), **members}


def metric(name, kind, *points, **members):
    return {"name": name, kind: {"dataPoints": list(points), **members}}


def export(*metrics, service="api"):
    resource = {"attributes": pairs(**{"service.name": {"stringValue": service}})}
    scope = {"name": "lib", "version": "1", "attributes": pairs(on={"boolValue": True})}
    group = {"resource": resource, "scopeMetrics": [{"scope": scope, "metrics": list(metrics)}]}
    return {"resourceMetrics": [group]}


def binary(document):
    return ParseDict(document, ExportMetricsServiceRequest()).SerializeToString()


ATTRIBUTES = pairs(
    z={"intValue": "-5"},
    text={"stringValue": 'é"\0'},
    real={"doubleValue": 1.5},
    inf={"doubleValue": "-Infinity"},
    raw={"bytesValue": "AP8="},
    list={"arrayValue": {"values": [{"boolValue": False}, {"bytesValue": ""}, {}]}},
    map={"kvlistValue": {"values": pairs(b={"intValue": 1}, a={"stringValue": ""})}},
)
BUCKETS = {"count": "3", "sum": 7.5, "min": 0, "explicitBounds": [1, 5], "bucketCounts": [1, 0, 2]}
EVERY_KIND = export(
    metric("heat", "gauge", point(asDouble=21.5, attributes=ATTRIBUTES))
    | {"unit": "Cel", "description": "Of the air"},
    metric(
        "hits",
        "sum",
        point(asInt=str(2**53 + 1), startTimeUnixNano=str(TIME - 10**9)),
        aggregationTemporality=2,
        isMonotonic=True,
    ),
    metric("queue", "sum", point(flags=1), aggregationTemporality=1),
    metric("wait", "histogram", point(**BUCKETS), point(TIME + 1), aggregationTemporality=1),
)
