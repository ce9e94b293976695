"""Commits delete files to a table as another engine would, following Iceberg's specification.

No packaged engine writes all three kinds to a table without a catalog server, so the files are made
with pyarrow and pyroaring, and the manifests with fastavro.
"""

import json
import struct
import uuid
import zlib

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap

from support.engines import (
    current_manifest_list,
    current_manifests,
    local_path,
    newest_metadata_file,
    read_avro,
    read_metadata,
)

PATH_ID, POSITION_ID = 2147483546, 2147483545


def live_files(folder, deletes=False):
    """The `data_file` records of the current snapshot, in order of path."""
    files = [
        entry["data_file"]
        for manifest in current_manifests(folder)
        for entry in read_avro(manifest)[1]
        if entry["status"] != 2 and (entry["data_file"]["content"] != 0) == deletes
    ]
    return sorted(files, key=lambda file: file["file_path"])


def stored_rows(file):
    return pq.ParquetFile(local_path(file["file_path"])).read()


def _with_id(name, kind, field_id):
    return pa.field(name, kind, metadata={"PARQUET:field_id": str(field_id)})


def _describe(path, content, partition, rows, **more):
    return {
        "content": content,
        "file_path": path.as_uri(),
        "file_format": path.suffix[1:].upper(),
        "partition": partition,
        "record_count": rows,
        "file_size_in_bytes": path.stat().st_size,
        **more,
    }


def _new_path(folder, suffix):
    return folder / "data" / f"{uuid.uuid4()}-deletes.{suffix}"


def position_deletes(folder, targets):
    """One file for `[(data file, positions), ...]`, all of one partition."""
    pairs = sorted((file["file_path"], row) for file, rows in targets for row in rows)
    schema = pa.schema(
        [_with_id("file_path", pa.string(), PATH_ID), _with_id("pos", pa.int64(), POSITION_ID)]
    )
    path = _new_path(folder, "parquet")
    pq.write_table(pa.table(list(zip(*pairs, strict=True)), schema), path, row_group_size=1000)
    return _describe(path, 1, targets[0][0]["partition"], len(pairs))


def equality_deletes(folder, rows, partition=None):
    """Deletes what equals one of the Arrow `rows`; in all partitions if none is given."""
    ids = {
        f["name"]: f["id"] for schema in read_metadata(folder)["schemas"] for f in schema["fields"]
    }
    schema = pa.schema([_with_id(field.name, field.type, ids[field.name]) for field in rows.schema])
    path = _new_path(folder, "parquet")
    pq.write_table(pa.table(rows.columns, schema), path)
    compared = [ids[name] for name in rows.column_names]
    return _describe(path, 2, partition or {}, len(rows), equality_ids=compared)


def deletion_vectors(folder, targets):
    """One Puffin file with a vector for each of `[(data file, positions), ...]`."""
    content = b"PFA1"
    blobs = []
    for file, rows in targets:
        bitmap = BitMap(rows)
        bitmap.run_optimize()
        body = bytes.fromhex("d1d33964") + struct.pack("<qI", 1, 0) + bitmap.serialize()
        blob = struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))
        properties = {"referenced-data-file": file["file_path"], "cardinality": str(len(bitmap))}
        blobs.append(
            {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
            | {"offset": len(content), "length": len(blob), "properties": properties}
        )
        content += blob
    footer = json.dumps({"blobs": blobs}).encode()
    path = _new_path(folder, "puffin")
    path.write_bytes(content + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1")
    return [
        _describe(
            path,
            1,
            file["partition"],
            int(blob["properties"]["cardinality"]),
            referenced_data_file=file["file_path"],
            content_offset=blob["offset"],
            content_size_in_bytes=blob["length"],
        )
        for (file, _), blob in zip(targets, blobs, strict=True)
    ]


def _write_avro(path, header, schema, records):
    kept = {name: value for name, value in header.items() if not name.startswith("avro.")}
    with path.open("wb") as file:
        fastavro.writer(file, schema, records, metadata=kept)


def _write_manifest(folder, metadata, files, sequence_number):
    """Gives its path and spec. The Avro schema is that of the table's other manifests."""
    header, _ = read_avro(current_manifests(folder)[0])
    schema = json.loads(header["avro.schema"])
    fields = schema["fields"][-1]["type"]["fields"]
    for name, field_id in (("content_offset", 144), ("content_size_in_bytes", 145)):
        if all(field["name"] != name for field in fields):
            fields.append(
                {"name": name, "type": ["null", "long"], "default": None, "field-id": field_id}
            )

    spec = next(
        s for s in metadata["partition-specs"] if s["spec-id"] == metadata["default-spec-id"]
    )
    partition = next(field for field in fields if field["name"] == "partition")["type"]
    if spec["fields"] and not files[0]["partition"]:
        spec = {"spec-id": 99, "fields": []}
        if spec not in metadata["partition-specs"]:
            metadata["partition-specs"].append(spec)
        partition["fields"] = []
    header |= {
        "content": "deletes",
        "partition-spec": json.dumps(spec["fields"]),
        "partition-spec-id": str(spec["spec-id"]),
    }
    path = folder / "metadata" / f"{uuid.uuid4()}-m0.avro"
    entries = [{"status": 1, "sequence_number": sequence_number, "data_file": f} for f in files]
    _write_avro(path, header, schema, entries)
    return path, spec["spec-id"]


def commit_deletes(folder, files, sequence_number=None):
    """Adds a snapshot with these files, of one spec, under its own sequence number or this one."""
    metadata = read_metadata(folder)
    number = metadata["last-sequence-number"] + 1
    snapshot_id = uuid.uuid4().int >> 66
    manifest, spec_id = _write_manifest(folder, metadata, files, sequence_number)

    header, listed = read_avro(current_manifest_list(folder))
    listed.append(
        {
            f"{status}_{what}_count": 0
            for status in ("existing", "deleted")
            for what in ("files", "rows")
        }
        | {
            "manifest_path": manifest.as_uri(),
            "manifest_length": manifest.stat().st_size,
            "partition_spec_id": spec_id,
            "content": 1,
            "sequence_number": number,
            "min_sequence_number": sequence_number or number,
            "added_snapshot_id": snapshot_id,
            "added_files_count": len(files),
            "added_rows_count": sum(file["record_count"] for file in files),
        }
    )
    manifest_list = folder / "metadata" / f"snap-{snapshot_id}-0-{uuid.uuid4()}.avro"
    _write_avro(manifest_list, header, json.loads(header["avro.schema"]), listed)

    snapshot = {
        "snapshot-id": snapshot_id,
        "parent-snapshot-id": metadata["current-snapshot-id"],
        "sequence-number": number,
        "timestamp-ms": metadata["last-updated-ms"],
        "manifest-list": manifest_list.as_uri(),
        "summary": {"operation": "delete"},
        "schema-id": metadata["current-schema-id"],
    }
    if any(file["file_format"] == "PUFFIN" for file in files):
        metadata |= {"format-version": 3, "next-row-id": metadata.get("next-row-id", 0)}
    if metadata["format-version"] == 3:
        snapshot |= {"first-row-id": metadata["next-row-id"], "added-rows": 0}
    metadata["snapshots"].append(snapshot)
    metadata |= {"last-sequence-number": number, "current-snapshot-id": snapshot_id}
    metadata["refs"]["main"]["snapshot-id"] = snapshot_id
    version = int(newest_metadata_file(folder).name[1:].partition(".")[0]) + 1
    (folder / "metadata" / f"v{version}.metadata.json").write_text(json.dumps(metadata))
    (folder / "metadata" / "version-hint.text").write_text(str(version))
