"""The server's Iceberg REST catalog, by hand: its statuses, its guards, and bad requests."""

import copy
import json
import os
import random
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

import fastavro
import pytest
import varve
from support.catalog_client import ask
from support.command import Command
from support.proxy import Proxy, s3_error
from support.seaweed import KEYS
from support.server import Server

SENSOR = "namespaces/plant/tables/sensor"
ROW = {"device": "a", "ts": datetime(2024, 5, 1, tzinfo=UTC), "value": 1.5}
SCHEMA = {"type": "struct", "fields": [{"id": 7, "name": "n", "type": "long", "required": False}]}
CREATION = {
    "name": "made",
    "schema": SCHEMA,
    "partition-spec": {"fields": [{"source-id": 7, "name": "n", "transform": "identity"}]},
    "write-order": {
        "order-id": 1,
        "fields": [
            {
                "source-id": 7,
                "transform": "identity",
                "direction": "asc",
                "null-order": "nulls-last",
            }
        ],
    },
    "properties": {"format-version": "3", "comment": "ours"},
}


def view_version(sql, dialect="spark"):
    return {
        "version-id": 1,
        "timestamp-ms": 1,
        "schema-id": -1,
        "summary": {},
        "default-namespace": ["plant"],
        "representations": [{"type": "sql", "sql": sql, "dialect": dialect}],
    }


VIEW = {"name": "v", "schema": SCHEMA, "view-version": view_version("SELECT 1"), "properties": {}}
NEW_VERSION = [
    {"action": "add-schema", "schema": SCHEMA},
    {"action": "add-view-version", "view-version": view_version("SELECT 2")},
    {"action": "set-current-view-version", "view-version-id": -1},
]


def failure(reply):
    assert reply.error["code"] == reply.status
    return reply.status, reply.error["type"]


def load(server, path=SENSOR):
    return ask(server, "GET", path).json()["metadata"]


def commit(server, *updates, requirements=(), path=SENSOR, **options):
    body = {"requirements": list(requirements), "updates": list(updates)}
    return ask(server, "POST", path, body, **options)


def assert_refused(server, words, *updates, status=400):
    before = load(server)
    reply = commit(server, *updates)
    assert reply.status == status and words in reply.error["message"], reply.body
    assert load(server) == before


def set_properties(properties):
    return {"action": "set-properties", "updates": properties}


def current(metadata):
    (found,) = (
        each
        for each in metadata["snapshots"]
        if each["snapshot-id"] == metadata["current-snapshot-id"]
    )
    return found


def next_snapshot(metadata, **changes):
    """The updates for a snapshot that has the same files as the current one."""
    snapshot = {
        "snapshot-id": 77,
        "parent-snapshot-id": metadata["current-snapshot-id"],
        "sequence-number": metadata["last-sequence-number"] + 1,
        "timestamp-ms": int(time.time() * 1000),
        "manifest-list": current(metadata)["manifest-list"],
        "summary": {"operation": "append"},
    } | {name.replace("_", "-"): value for name, value in changes.items()}
    branch = {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 77}
    return [{"action": "add-snapshot", "snapshot": snapshot}, branch]


def local(location):
    return Path(location.removeprefix("file://"))


def read_avro(location):
    with local(location).open("rb") as file:
        reader = fastavro.reader(file)
        return reader, list(reader)


def rewrite_avro(location, edit):
    """Writes a copy beside the file, with its first record edited."""
    reader, records = read_avro(location)
    edit(records[0])
    header = {k: v for k, v in reader.metadata.items() if not k.startswith("avro.")}
    path = local(location).with_name(f"{uuid.uuid4()}.avro")
    with path.open("wb") as file:
        fastavro.writer(file, reader.writer_schema, records, metadata=header)
    return {"manifest_path": f"file://{path}", "manifest_length": path.stat().st_size}


def list_naming(metadata, manifest):
    source = current(metadata)["manifest-list"]
    return rewrite_avro(source, lambda record: record.update(manifest))["manifest_path"]


def first_manifest(metadata):
    return read_avro(current(metadata)["manifest-list"])[1][0]


def first_file(metadata):
    return read_avro(first_manifest(metadata)["manifest_path"])[1][0]["data_file"]


def list_naming_file(metadata, file, status=1):
    def edit(entry):
        entry["data_file"].update(file)
        entry.update(status=status, sequence_number=1, file_sequence_number=1)

    return list_naming(metadata, rewrite_avro(first_manifest(metadata)["manifest_path"], edit))


@pytest.fixture
def sensor(table):
    table.append([ROW])
    return table


@pytest.fixture
def secret(server, lake):
    """The metadata of a table in another namespace."""
    schema = "device:string,ts:timestamptz,value:double"
    lake.create_table("hidden.t", schema, time_column="ts", series_key="device").append([ROW])
    return load(server, "namespaces/hidden/tables/t")


def test_a_new_table_gets_fresh_ids_and_no_credentials(server, sensor, lake):
    config = ask(server, "GET", "config").json()
    assert config["defaults"] == config["overrides"] == {}
    assert "HEAD /v1/{prefix}/namespaces/{namespace}/views/{view}" in config["endpoints"]

    headers = {"X-Iceberg-Access-Delegation": "vended-credentials"}
    made = ask(server, "POST", "namespaces/plant/tables", CREATION, headers=headers).json()
    assert set(made) == {"metadata-location", "metadata"}
    metadata = made["metadata"]
    assert metadata == json.loads(local(made["metadata-location"]).read_text())
    assert (metadata["format-version"], metadata["properties"]) == (3, {"comment": "ours"})
    assert metadata["schemas"][0]["fields"][0]["id"] == 1
    assert metadata["partition-specs"][0]["fields"][0]["source-id"] == 1
    assert metadata["sort-orders"][0]["fields"][0]["source-id"] == 1
    lake.table("plant.made").append([{"n": 5}])
    assert server.read("plant.made") == [{"n": 5}]


def test_failures_have_the_statuses_and_types_of_the_specification(server, sensor):
    taken = CREATION | {"name": "sensor"}
    for method, path, body, expected in [
        ("GET", "namespaces/none", None, (404, "NoSuchNamespaceException")),
        ("GET", "namespaces/none/tables", None, (404, "NoSuchNamespaceException")),
        ("GET", "namespaces?parent=none", None, (404, "NoSuchNamespaceException")),
        ("POST", "namespaces/none/tables", CREATION, (404, "NoSuchNamespaceException")),
        ("GET", "namespaces/plant/tables/none", None, (404, "NoSuchTableException")),
        ("GET", "namespaces/plant%1Fsensor/tables/files", None, (404, "NoSuchTableException")),
        ("GET", "namespaces/plant/views/sensor", None, (404, "NoSuchViewException")),
        ("DELETE", "namespaces/plant/views/sensor", None, (404, "NoSuchViewException")),
        ("POST", "namespaces", {"namespace": ["plant"]}, (409, "AlreadyExistsException")),
        ("POST", "namespaces", {"namespace": ["a", "b"]}, (400, "BadRequestException")),
        ("POST", "namespaces/plant/tables", taken, (409, "AlreadyExistsException")),
        ("POST", "namespaces/plant/views", VIEW | taken, (409, "AlreadyExistsException")),
        ("DELETE", "namespaces/plant", None, (409, "NamespaceNotEmptyException")),
        ("POST", "namespaces/plant/properties", {}, (406, "UnsupportedOperationException")),
        ("POST", SENSOR, "{", (400, "BadRequestException")),
    ]:
        assert failure(ask(server, method, path, body)) == expected, path
    assert failure(ask(server, "GET", "config", token=None)) == (401, "NotAuthorizedException")
    assert [ask(server, "HEAD", SENSOR + end).status for end in ("", "2")] == [204, 404]


def test_a_zero_byte_does_not_cut_a_name_short(server, sensor):
    assert ask(server, "DELETE", SENSOR + "%00_old?purgeRequested=true").status == 404
    assert ask(server, "HEAD", SENSOR).status == 204


def test_a_stale_commit_conflicts_and_a_repeated_one_succeeds(server, sensor):
    stale = load(server)
    sensor.append([ROW | {"device": "b"}])
    demand = {"type": "assert-ref-snapshot-id", "ref": "main"}
    demand["snapshot-id"] = stale["current-snapshot-id"]
    holds = set()
    for requirements in ([demand], []):
        reply = commit(server, *next_snapshot(stale), requirements=requirements)
        assert failure(reply) == (409, "CommitFailedException")
        holds.add(load(server)["properties"]["varve.hold"])
    assert len(holds) == 1
    assert len(server.read("plant.sensor")) == 2

    fresh = load(server)
    demand["snapshot-id"] = fresh["current-snapshot-id"]
    for _ in range(2):
        metadata = commit(server, *next_snapshot(fresh), requirements=[demand]).json()["metadata"]
        assert metadata["last-sequence-number"] == fresh["last-sequence-number"] + 1
        assert "varve.hold" not in metadata["properties"]


def test_tokens_keep_to_their_access_and_namespaces(serve, sensor, secret, server, lake):
    limited = lake.tokens.add("limited", access="read,write", namespaces=["plant"])
    listed = ask(server, "GET", "namespaces", token=limited).json()
    assert listed == {"namespaces": [["plant"]]}
    assert ["varve"] not in ask(server, "GET", "namespaces").json()["namespaces"]

    tokens = {access: lake.tokens.add(access, access=access) for access in ("read", "write")}
    read_only = serve("--read-only", token=server.token)
    routes = [each for each in server.request("GET", "/api").json() if "/iceberg/" in each["path"]]
    assert len(routes) > 20
    before = lake.tables()
    for route in routes:
        method, pattern = route["method"], route["path"].removeprefix("/iceberg/v1/")
        path = pattern.replace("*", "plant", 1).replace("*", "sensor")
        assert ask(server, method, path, {}, token=tokens["write"]).status == 403, route
        if method in ("POST", "DELETE"):
            assert ask(server, method, path, {}, token=tokens["read"]).status == 403, route
            assert ask(read_only, method, path, {}).status == 403, route
        if pattern == "config" or (pattern, method) == ("namespaces", "GET"):
            continue
        for namespace, name, token in [("hidden", "t", limited), ("varve", "tokens", server.token)]:
            path = pattern.replace("*", namespace, 1).replace("*", name)
            ours = {"namespace": ["plant"], "name": "sensor"}
            theirs = {"namespace": [namespace], "name": name}
            for ends in ((ours, theirs), (theirs, ours)):
                body = theirs | dict(zip(("source", "destination"), ends, strict=True))
                assert ask(server, method, path, body, token=token).status == 403, route
    for name in ("../hidden/t", "hidden.t", ""):
        body = CREATION | {"name": name}
        assert ask(server, "POST", "namespaces/plant/tables", body, token=limited).status == 400
    assert lake.tables() == before


def test_locations_stay_in_the_table_s_folder(server, sensor, secret):
    metadata = load(server)
    folder = metadata["location"]
    (local(folder) / "link").symlink_to(local(secret["location"]))

    def spellings(location):
        end = location.removeprefix(secret["location"])
        return [location, f"{folder}/../../hidden/t{end}", f"{folder}/link{end}", f"{folder}2{end}"]

    for outside in spellings(current(secret)["manifest-list"]):
        assert_refused(server, "outside", *next_snapshot(metadata, manifest_list=outside))
        assert_refused(server, "must be", {"action": "set-location", "location": outside})
        for name in ("write.data.path", "write.metadata.path", "write.object-storage.path"):
            assert_refused(server, "outside", set_properties({name: outside}))
        entry = {"snapshot-id": 1, "statistics-path": outside, "file-size-in-bytes": 1}
        entry |= {"file-footer-size-in-bytes": 1, "blob-metadata": []}
        for kind in ("statistics", "partition-statistics"):
            assert_refused(server, "outside", {"action": f"set-{kind}", kind: entry})
        for path, body in [
            ("tables", CREATION | {"location": outside}),
            ("tables", CREATION | {"properties": {"write.data.path": outside}}),
            ("views", VIEW | {"location": outside}),
            ("register", {"name": "made", "metadata-location": outside}),
        ]:
            assert ask(server, "POST", f"namespaces/plant/{path}", body).status == 400
    for outside in spellings(first_manifest(secret)["manifest_path"]):
        named = list_naming(metadata, first_manifest(secret) | {"manifest_path": outside})
        assert_refused(server, "outside", *next_snapshot(metadata, manifest_list=named))
    for outside in spellings(first_file(secret)["file_path"]):
        for status in (0, 1, 2):
            named = list_naming_file(metadata, first_file(secret) | {"file_path": outside}, status)
            assert_refused(server, "outside", *next_snapshot(metadata, manifest_list=named))
    assert commit(server, set_properties({"write.data.path": folder + "/d"})).status == 200


def test_a_snapshot_must_have_its_files(server, sensor):
    metadata = load(server)
    folder = metadata["location"]
    (local(folder) / "data/short.parquet").write_bytes(b"PAR1")
    for words, file in [
        ("none.parquet", {"file_path": folder + "/data/none.parquet"}),
        ("has 4 bytes", {"file_path": folder + "/data/short.parquet"}),
        ("not Parquet", {"file_path": folder + "/data/short.parquet", "file_format": "ORC"}),
        ("among the table's metadata", {"file_path": folder + "/./metadata/v1.metadata.json"}),
    ]:
        named = list_naming_file(metadata, file)
        assert_refused(server, words, *next_snapshot(metadata, manifest_list=named))
    for name in ("none.avro", "short.parquet"):
        assert_refused(
            server, name, *next_snapshot(metadata, manifest_list=f"{folder}/data/{name}")
        )


def test_what_varve_rests_on_cannot_be_changed(server, sensor):
    sensor.changes("etl").acknowledge()
    sensor.append([ROW | {"device": "b"}], batch_id="once")
    metadata = load(server)
    ours = [name for name in metadata["properties"] if name.startswith(("varve.", "timelake."))]
    assert len(ours) > 3
    for name in [*ours, "varve.rollup", "varve.dropping", "Varve.new"]:
        assert_refused(server, "is Varve's", set_properties({name: "x"}))
    for name in ours:
        assert_refused(server, "is Varve's", {"action": "remove-properties", "removals": [name]})
    assert commit(server, set_properties(metadata["properties"])).status == 200

    assert_refused(server, "name-mapping", set_properties({"schema.name-mapping.default": "{"}))

    (tag,) = (name for name in metadata["refs"] if name != "main")
    held = metadata["refs"][tag]["snapshot-id"]
    assert_refused(server, "is Varve's", {"action": "remove-snapshot-ref", "ref-name": tag})
    assert_refused(server, "is Varve's", {"action": "remove-snapshots", "snapshot-ids": [held]})
    newest = {"action": "remove-snapshots", "snapshot-ids": [metadata["current-snapshot-id"]]}
    assert_refused(server, "current snapshot", newest, status=409)
    assert_refused(server, "UUID", {"action": "assign-uuid", "uuid": str(uuid.uuid4())})
    for words, changes in [
        ("is Varve's", {"summary": {"operation": "append", "varve.exact-through": "9"}}),
        ("is Varve's", {"summary": {"operation": "append", "timelake.last-value-index": "/a"}}),
        ("skips", {"sequence_number": 2**63 - 1}),
        ("clock", {"timestamp_ms": 2**50}),
    ]:
        assert_refused(server, words, *next_snapshot(metadata, **changes))

    def with_fields(edit):
        fields = [field for old in metadata["schemas"][0]["fields"] if (field := edit(old))]
        schema = {"action": "add-schema", "schema": {"type": "struct", "fields": fields}}
        return schema, {"action": "set-current-schema", "schema-id": -1}

    for name in ("device", "ts", "_ingest_ts"):
        dropped = with_fields(lambda field, name=name: field["name"] != name and field)
        assert_refused(server, f'needs the column "{name}"', *dropped)
    retyped = with_fields(lambda f: f | {"type": "string"} if f["name"] == "value" else f)
    assert_refused(server, "new type", *retyped)
    spec = {
        "fields": [{"source-id": 3, "field-id": 1001, "name": "value", "transform": "identity"}]
    }
    default = {"action": "set-default-spec", "spec-id": -1}
    assert_refused(server, "dedup key", {"action": "add-spec", "spec": spec}, default)

    # The key follows its column, and not its name.
    swap = {"device": "value", "value": "device"}
    swapped = with_fields(lambda f: f | {"name": swap.get(f["name"], f["name"])})
    assert commit(server, *swapped).status == 200
    table = varve.Lake(server.command.warehouse).table("plant.sensor")
    table.append([{"value": "a", "ts": ROW["ts"], "device": 9.0}])
    table.append([{"value": "c", "ts": ROW["ts"], "device": 0.0}], batch_id="once")
    assert sorted(row["device"] for row in server.read("plant.sensor")) == [1.5, 9.0]


def test_a_rollup_and_the_columns_that_it_needs_are_kept(server, sensor, lake):
    lake.create_rollup("plant.hourly", "plant.sensor", {"top": ("max", "value")}, every="1h")
    reply = commit(server, set_properties({"a": "b"}), path="namespaces/plant/tables/hourly")
    assert reply.status == 400 and "a rollup follows" in reply.error["message"]
    fields = [each for each in load(server)["schemas"][0]["fields"] if each["name"] != "value"]
    schema = {"action": "add-schema", "schema": {"type": "struct", "fields": fields}}
    assert_refused(
        server, "plant.hourly", schema, {"action": "set-current-schema", "schema-id": -1}
    )


def test_a_file_that_may_be_taken_for_an_orphan_is_refused(server, sensor):
    loaded = ask(server, "GET", SENSOR).json()
    metadata = loaded["metadata"]
    original = local(first_file(metadata)["file_path"])
    old = original.with_name(original.name[:-9] + "f.parquet")
    old.write_bytes(original.read_bytes())
    os.utime(old, (1000, 1000))
    metadata["properties"]["varve.orphans-through-us"] = str(2000 * 10**6)
    file = local(loaded["metadata-location"])
    number = int(file.name[1:].partition(".")[0])
    file.with_name(f"v{number + 1}.metadata.json").write_text(json.dumps(metadata))

    named = list_naming_file(metadata, {"file_path": f"file://{old}"})
    assert_refused(server, "orphan-age", *next_snapshot(metadata, manifest_list=named))
    old.touch()
    assert commit(server, *next_snapshot(metadata, manifest_list=named)).status == 200


def test_a_dropped_table_keeps_its_files_unless_purged_and_can_be_registered(server, lake, secret):
    path = "namespaces/default/tables/made"
    creation = {"name": "made", "schema": SCHEMA}
    assert ask(server, "POST", "namespaces/default/tables", creation).status == 200
    lake.table("made").append([{"n": 5}])
    metadata = load(server, path)
    assert ask(server, "DELETE", path).status == 204
    assert ask(server, "HEAD", path).status == 404

    def register(metadata):
        file = local(metadata["location"]) / "metadata/00001-a.metadata.json"
        file.write_text(json.dumps(metadata))
        body = {"name": "made", "metadata-location": f"file://{file}"}
        return ask(server, "POST", "namespaces/default/register", body)

    rollup = metadata | {"properties": {"varve.rollup": '{"source": "hidden.t"}'}}
    assert "is Varve's" in register(rollup).error["message"]
    stolen = copy.deepcopy(metadata)
    current(stolen)["manifest-list"] = current(secret)["manifest-list"]
    assert "outside" in register(stolen).error["message"]
    assert "varve.found-files-through-us" in register(metadata).json()["metadata"]["properties"]
    assert server.read("made") == [{"n": 5}]
    assert ask(server, "DELETE", path + "?purgeRequested=True").status == 204
    assert not list(local(metadata["location"]).rglob("*.parquet"))


def test_views(server, sensor, command):
    path = "namespaces/plant/views/v"
    made = ask(server, "POST", "namespaces/plant/views", VIEW).json()["metadata"]
    demand = {"type": "assert-view-uuid", "uuid": made["view-uuid"]}
    other = demand | {"uuid": str(uuid.uuid4())}
    assert commit(server, *NEW_VERSION, requirements=[other], path=path).status == 409
    replaced = commit(server, *NEW_VERSION, requirements=[demand], path=path).json()
    assert replaced == ask(server, "GET", path).json()
    assert replaced["metadata"] == json.loads(local(replaced["metadata-location"]).read_text())
    versions = {each["version-id"]: each for each in replaced["metadata"]["versions"]}
    newest = versions[replaced["metadata"]["current-version-id"]]
    assert newest["representations"][0]["sql"] == "SELECT 2"

    # Varve would run this for whoever reads the view.
    ours = view_version("SELECT 1", "DuckDB")
    update = {"action": "add-view-version", "view-version": ours}
    assert commit(server, update, path=path).status == 400
    body = VIEW | {"name": "w", "view-version": ours}
    assert ask(server, "POST", "namespaces/plant/views", body).status == 400

    command("sql", "CREATE VIEW plant.high AS FROM plant.sensor")
    names = [{"namespace": ["plant"], "name": name} for name in ("high", "v", "w")]
    renaming = {"source": names[1], "destination": names[2]}
    assert ask(server, "POST", "views/rename", renaming).status == 204
    assert ask(server, "GET", "namespaces/plant/views").json()["identifiers"] == names[::2]
    assert ask(server, "DELETE", "namespaces/plant/tables/w").status == 404
    assert ask(server, "DELETE", "namespaces/plant/views/w").status == 204


def test_the_server_s_limits_hold(serve, sensor):
    server = serve("--max-tables", "2", "--max-columns", "1")
    wide = {
        "type": "struct",
        "fields": [SCHEMA["fields"][0] | {"id": n, "name": f"c{n}"} for n in (1, 2)],
    }

    def create(name, schema):
        return ask(server, "POST", "namespaces/plant/tables", {"name": name, "schema": schema})

    assert "2 columns" in create("a", wide).error["message"]
    assert create("a", SCHEMA).status == 200
    assert "--max-tables" in create("b", SCHEMA).error["message"]


@pytest.mark.slow
def test_a_commit_of_unknown_outcome_says_so(seaweed):
    is_cut = False

    def lose_the_answer(request):
        nonlocal is_cut
        if not request.path.endswith("/made/metadata/v2.metadata.json"):
            return None
        if request.method == "PUT":
            request.forward()
            is_cut = True
        return s3_error(500, "InternalError") if is_cut else None

    with Proxy(seaweed.port, rule=lose_the_answer) as proxy:
        env = KEYS | {"AWS_ENDPOINT_URL": proxy.endpoint, "AWS_REGION": "us-east-1"}
        with Server(Command(f"s3://{seaweed.new_folder()}", env=env)) as server:
            path = "namespaces/default/tables/made"
            assert ask(server, "POST", "namespaces/default/tables", CREATION).status == 200
            reply = commit(server, set_properties({"a.b": "c"}), path=path)
            assert failure(reply) == (500, "CommitStateUnknownException")
            proxy.rule = lambda request: None
            assert load(server, path)["properties"]["a.b"] == "c"


ODD = [
    None,
    True,
    -1,
    0,
    2**31,
    2**63 - 1,
    -(2**63),
    1.5,
    "",
    "x" * 5000,
    "é\n",
    [],
    [[]],
    {},
    [{}],
]


def damaged(value, chance):
    """A copy with one member, at any depth, replaced or removed."""
    value = copy.deepcopy(value)
    places = []

    def walk(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            if isinstance(node[key], dict | list):
                walk(node[key])

    walk(value)
    node, key = chance.choice(places)
    if chance.random() < 0.2:
        del node[key]
    else:
        node[key] = chance.choice(ODD)
    return value


@pytest.mark.parametrize("rounds", [400, pytest.param(1500, marks=pytest.mark.slow)])
def test_bad_requests_are_refused_or_leave_a_sound_table(server, sensor, lake, rounds):
    chance = random.Random(rounds)
    ask(server, "POST", "namespaces/plant/views", VIEW)
    first = load(server)
    statistics = {"snapshot-id": 77, "statistics-path": first["location"] + "/s"}
    statistics |= {"file-size-in-bytes": 1, "file-footer-size-in-bytes": 1}
    statistics["blob-metadata"] = [
        {"type": "t", "snapshot-id": 7, "sequence-number": 1, "fields": [1]}
    ]
    names = [{"namespace": ["plant"], "name": name} for name in ("none", "other")]
    statuses = set()
    for number in range(rounds):
        metadata = load(server)
        snapshot, branch = next_snapshot(metadata, snapshot_id=100 + number)
        updates = [
            {"action": "add-schema", "schema": first["schemas"][0]},
            {"action": "add-spec", "spec": first["partition-specs"][0]},
            {"action": "add-sort-order", "sort-order": first["sort-orders"][0]},
            {"action": "set-default-sort-order", "sort-order-id": -1},
            snapshot,
            branch | {"snapshot-id": 100 + number, "ref-name": "side"},
            {"action": "set-statistics", "statistics": statistics},
            {"action": "remove-snapshots", "snapshot-ids": [99 + number]},
            {"action": "remove-properties", "removals": ["a"]},
            set_properties({"a": "b"}),
        ]
        demands = [{"type": "assert-table-uuid", "uuid": first["table-uuid"]}]
        path, body = chance.choice(
            [(SENSOR, {"requirements": demands, "updates": updates})] * 4
            + [
                ("namespaces/plant/tables", CREATION | {"stage-create": True}),
                ("namespaces/plant/views", VIEW),
                ("namespaces/plant/views/v", {"updates": NEW_VERSION}),
                ("tables/rename", {"source": names[0], "destination": names[1]}),
            ]
        )
        text = json.dumps(damaged(body, chance))
        reply = ask(server, "POST", path, text[:-3] if number % 50 == 0 else text)
        assert reply.status == 200 or failure(reply)[0] in (400, 404, 409), (text, reply.body)
        statuses.add(reply.status)
    assert statuses >= {200, 400, 409}
    table = varve.Lake(server.command.warehouse).table("plant.sensor")
    table.append([ROW | {"device": "b"}])
    assert len(server.read("plant.sensor")) == 2 and table.check()["ok"]
