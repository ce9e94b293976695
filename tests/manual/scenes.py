"""What the examples of each page take for granted: tables, files, variables and servers."""

import contextlib
import os
import socket
from unittest import mock

import deltalake
import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from stream.bound import reading
from stream.iggy_broker import IggyStandIn
from support import foreign_tables
from support.rest_catalog import RestCatalog
from support.seaweed import KEYS

EXPORT = "timestamp,sensor,value\n2024-05-02 07:45:00,t1,20.5\n2024-05-02 07:46:00,t1,21\n"


def sensor(stage):
    table = stage.lake.create_table("plant.sensor", template="narrow")
    rows = [
        {"device_id": device, "metric": "flow", "ts": f"{day}T07:00:00Z", "value": 1.5}
        for device in ("pump-7", "pump-8")
        for day in ("2025-12-31", "2026-03-01")
    ]
    table.append(rows)
    stage.names |= {"table": table, "rows": rows}


def bucket(stage):
    server = stage.fixture("seaweed")
    folder = server.new_folder()
    stage.stand_ins["s3://lake/"] = f"s3://{folder}/"
    server.write(f"{folder}/logs/2024/export.csv", EXPORT.encode())
    stage.environment |= KEYS | {"AWS_ENDPOINT_URL": server.endpoint}
    stage.stand_ins["http://127.0.0.1:8333"] = server.endpoint


def catalog(stage):
    server = stage.resources.enter_context(RestCatalog(stage.folder))
    stage.stand_ins["https://s3tables.eu-west-1.amazonaws.com/iceberg"] = server.url
    stage.environment["TABLE_BUCKET_ARN"] = "tables"


def exports(stage):
    (stage.folder / "export.csv").write_text(EXPORT)
    (stage.folder / "metrics.lp").write_text("cpu,host=a load=0.5 1714635900000000000\n")


def corrections(stage):
    (stage.folder / "fixes.csv").write_text("device_id,ts,value\npump-8,2026-03-01T07:00:00Z,2\n")
    (stage.folder / "devices.csv").write_text("device_id,site\npump-7,north\n")
    stage.lake.create_table("plant.devices", template="dimension")


def gateway(stage):
    stage.run_sh(r"printf 'pump-%d 1714635900 %s\n' 7 1.5 8 2 | gateway warehouse journal")


def old_table(stage):
    table = stage.lake.create_table("plant.old", "n:int")
    table.append({"n": [1]})
    rows = {"device_id": ["a"], "metric": ["flow"], "ts": ["2024-05-02"], "value": [1.5]}
    stage.names |= {"table": stage.lake.create_table("plant.new", template="narrow"), "rows": rows}


def elsewhere(stage):
    stage.stand_ins["/data/"] = f"{stage.folder}/data/"


def foreign(stage):
    """An Iceberg table in the warehouse, two of Delta's, and a backup."""
    rows = foreign_tables.batch(1)
    theirs = SqlCatalog("old", uri="sqlite:///:memory:", warehouse=f"file://{stage.folder}/old")
    theirs.create_namespace("plant")
    table = theirs.create_table("plant.sensor", rows.schema)
    table.append(rows)
    metadata = stage.folder / "warehouse" / "plant" / "sensor" / "metadata"
    metadata.mkdir(parents=True)
    moved = table.metadata.model_copy(update={"location": metadata.parent.as_uri()})
    (metadata / "v1.metadata.json").write_text(moved.model_dump_json())

    deltalake.write_deltalake(stage.folder / "data" / "delta" / "flow", rows)
    deltalake.write_deltalake(stage.folder / "data" / "delta" / "devices", pa.table({"n": [1]}))
    elsewhere(stage)


def broker(stage):
    iggy = stage.resources.enter_context(contextlib.closing(IggyStandIn()))
    topic = iggy.new_topic()
    iggy.produce(topic, [reading(1, data={"t": 20.5})])
    stage.resources.enter_context(mock.patch.dict(os.environ, iggy.environment()))
    for address in ("kafka://broker:9092/temps", "iggy://iggy:3000/plant/temps"):
        stage.stand_ins[address] = iggy.url(topic)


def server(stage):
    running = stage.resources.enter_context(stage.lake.serve(http="127.0.0.1:0"))
    stage.stand_ins["http://127.0.0.1:8181"] = running.url
    stage.environment["no_proxy"] = "*"


def absent_broker(stage):
    """A port of ours that refuses connections, which a new binding outlasts."""
    reserved = stage.resources.enter_context(socket.socket())
    reserved.bind(("127.0.0.1", 0))
    stage.stand_ins["mqtt://broker:1883"] = f"mqtt://127.0.0.1:{reserved.getsockname()[1]}"


SCENES = {
    "docs/backup.md": [sensor, elsewhere],
    "docs/bindings.md": [broker],
    "docs/c.md": [gateway],
    "docs/changes.md": [sensor],
    "docs/changing.md": [sensor, corrections],
    "docs/coming-from.md": [exports],
    "docs/dashboard.md": [server, absent_broker],
    "docs/delta.md": [sensor],
    "docs/engines.md": [sensor],
    "docs/import.md": [exports, bucket],
    "docs/maintenance.md": [sensor],
    "docs/migrating.md": [foreign, bucket],
    "docs/rollups.md": [sensor],
    "docs/server.md": [server],
    "docs/storage.md": [bucket, catalog],
    "docs/v3.md": [old_table],
}
