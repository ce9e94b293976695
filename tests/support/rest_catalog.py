"""An Iceberg REST catalog on loopback, in which PyIceberg checks and applies every request."""

import hashlib
import hmac
import json
import threading
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest import mock
from urllib.parse import parse_qs, quote, urlsplit

from pyiceberg import exceptions
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import TableMetadataV3
from pyiceberg.table.sorting import SortOrder
from pyiceberg.typedef import IcebergBaseModel
from pyiceberg.view.metadata import ViewMetadata

PREFIX = "arn%3Aaws%3As3tables%2Fplant"
STATUSES = {
    exceptions.NoSuchTableError: 404,
    exceptions.NoSuchNamespaceError: 404,
    exceptions.NoSuchViewError: 404,
    exceptions.TableAlreadyExistsError: 409,
    exceptions.NamespaceAlreadyExistsError: 409,
    exceptions.CommitFailedException: 409,
}


def authorization(method, target, headers, body, key_id, secret, service):
    """The SigV4 header for a request to a service other than S3, with all of `headers` signed."""
    url = urlsplit(target)
    names = sorted(headers)
    lines = "".join(f"{name}:{headers[name]}\n" for name in names)
    digest = hashlib.sha256(body).hexdigest()
    canonical = "\n".join([method, quote(url.path), url.query, lines, ";".join(names), digest])
    stamp = headers["x-amz-date"]
    scope = f"{stamp[:8]}/us-east-1/{service}/aws4_request"
    text = f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    key = f"AWS4{secret}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return (
        f"AWS4-HMAC-SHA256 Credential={key_id}/{scope}, "
        f"SignedHeaders={';'.join(names)}, Signature={key.hex()}"
    )


def signed_headers(method, url, body, key_id, secret):
    headers = {
        "host": urlsplit(url).netloc,
        "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
        "x-amz-date": datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ"),
    }
    signature = authorization(method, url, headers, body, key_id, secret, "s3tables")
    return headers | {"Authorization": signature}


def _loaded(table):
    metadata = json.loads(table.metadata.model_dump_json())
    return {"metadata-location": table.metadata_location, "metadata": metadata}


def _update_view(view, update):
    match update["action"]:
        case "add-schema":
            view["schemas"].append(update["schema"] | {"schema-id": len(view["schemas"])})
        case "add-view-version":
            assert update["view-version"]["schema-id"] == -1
            ids = {"version-id": len(view["versions"]) + 1, "schema-id": len(view["schemas"]) - 1}
            view["versions"].append(update["view-version"] | ids)
        case "set-current-view-version":
            assert update["view-version-id"] == -1
            view["current-version-id"] = len(view["versions"])
        case "set-properties":
            view["properties"] |= update["updates"]
        case action:
            assert action == "remove-properties"
            for name in update["removals"]:
                view["properties"].pop(name, None)


def _new_view(body):
    view = {"view-uuid": str(uuid.uuid4()), "format-version": 1, "location": "file:///unused"}
    view |= {"schemas": [], "versions": [], "version-log": [], "properties": body["properties"]}
    version = body["view-version"] | {"schema-id": -1}
    _update_view(view, {"action": "add-schema", "schema": body["schema"]})
    _update_view(view, {"action": "add-view-version", "view-version": version})
    return view | {"current-version-id": 1}


def _loaded_view(view):
    text = json.dumps(view)
    ViewMetadata.model_validate_json(text)
    return {"metadata-location": hashlib.sha256(text.encode()).hexdigest(), "metadata": view}


def _identifier(named):
    return *named["namespace"], named["name"]


def _allow_version_3(stack):
    """PyIceberg will not write version 3, but applies its updates as Iceberg's Java library does:
    a snapshot's added-rows is added to next-row-id, wherever its own range begins."""

    def dump(self, **options):
        self = self.model_copy(update={"next_row_id": self.next_row_id or 0})
        return IcebergBaseModel.model_dump_json(self, **options)

    stack.enter_context(mock.patch("pyiceberg.table.update.SUPPORTED_TABLE_FORMAT_VERSION", 3))
    stack.enter_context(mock.patch.object(TableMetadataV3, "model_dump_json", dump))


class RestCatalog:
    """`rule(request, answer)` gives each (status, reply), or None to hang up; `answer()` is what
    the catalog itself does. Lists come one item to a page."""

    def __init__(self, folder):
        uri = f"sqlite:///{folder}/catalog.db"
        self.tables = SqlCatalog("rest", uri=uri, warehouse=f"file://{folder}/tables")
        self.views = {}
        self.rule = lambda request, answer: answer()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.catalog = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        self._patches = ExitStack()
        _allow_version_3(self._patches)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._patches.close()

    def answer(self, request):
        url = urlsplit(request.target)
        if url.path == "/v1/config":
            return 200, {"defaults": {"prefix": "unused"}, "overrides": {"prefix": PREFIX}}
        parts = url.path.removeprefix(f"/v1/{PREFIX}/").split("/")
        page = int(parse_qs(url.query).get("pageToken", [0])[0])
        try:
            with self._lock:
                return 200, self._route(
                    request.method, parts, page, json.loads(request.body or "0")
                )
        except tuple(STATUSES) as error:
            status = STATUSES[type(error)]
            return status, {"error": {"message": str(error), "type": "Error", "code": status}}

    def _route(self, method, parts, page, body):
        def paged(key, items):
            token = str(page + 1) if page + 1 < len(items) else None
            return {key: items[page : page + 1], "next-page-token": token}

        tables = self.tables
        match method, *parts:
            case "GET", "namespaces":
                return paged("namespaces", tables.list_namespaces())
            case "POST", "namespaces":
                tables.create_namespace(tuple(body["namespace"]))
                return body
            case "GET", "namespaces", space:
                return {"namespace": [space], "properties": tables.load_namespace_properties(space)}
            case "GET", "namespaces", space, "tables":
                names = [{"namespace": [space], "name": n[-1]} for n in tables.list_tables(space)]
                return paged("identifiers", names)
            case "POST", "namespaces", space, "tables":
                table = tables.create_table(
                    (space, body["name"]),
                    Schema.model_validate(body["schema"]),
                    partition_spec=PartitionSpec.model_validate(body["partition-spec"]),
                    sort_order=SortOrder.model_validate(body["write-order"]),
                    properties=body["properties"],
                )
                return _loaded(table)
            case "GET", "namespaces", space, "tables", name:
                return _loaded(tables.load_table((space, name)))
            case "POST", "namespaces", space, "tables", name:
                # The specification lets a client leave the identifier out, and Java's does.
                body = {"identifier": {"namespace": [space], "name": name}} | body
                commit = CommitTableRequest.model_validate_json(json.dumps(body))
                table = tables.load_table((space, name))
                return _loaded(tables.commit_table(table, commit.requirements, commit.updates))
            case "DELETE", "namespaces", space, "tables", name:
                tables.purge_table((space, name))
                return {}
            case "DELETE", "namespaces", space:
                tables.drop_namespace(space)
                return {}
            case "POST", "tables", "rename":
                tables.rename_table(_identifier(body["source"]), _identifier(body["destination"]))
                return {}
            case "GET", "namespaces", space, "views":
                names = [{"namespace": [s], "name": name} for s, name in self.views if s == space]
                return paged("identifiers", names)
        return self._route_view(method, parts, body)

    def _route_view(self, method, parts, body):
        views = self.views
        match method, *parts:
            case "POST", "namespaces", space, "views":
                return _loaded_view(views.setdefault((space, body["name"]), _new_view(body)))
            case "POST", "views", "rename":
                views[_identifier(body["destination"])] = views.pop(_identifier(body["source"]))
                return {}
            case _, "namespaces", space, "views", name if (space, name) not in views:
                raise exceptions.NoSuchViewError(name)
            case "GET", "namespaces", space, "views", name:
                return _loaded_view(views[space, name])
            case "POST", "namespaces", space, "views", name:
                view = views[space, name]
                required = {"type": "assert-view-uuid", "uuid": view["view-uuid"]}
                assert body["requirements"] == [required]
                for update in body["updates"]:
                    _update_view(view, update)
                return _loaded_view(view)
            case "DELETE", "namespaces", space, "views", name:
                del views[space, name]
                return {}
        raise AssertionError(f"no route for {method} {parts}")


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(
            method=self.command, target=self.path, headers=self.headers, body=body
        )
        catalog = self.server.catalog
        outcome = catalog.rule(request, lambda: catalog.answer(request))
        if outcome:
            reply = json.dumps(outcome[1]).encode()
            self.send_response(outcome[0])
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass
