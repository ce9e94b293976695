"""The contract and its guards, as a user of the command meets them."""

import json
import resource
import subprocess
from pathlib import Path

import pytest
from support.paths import BUILD

TABLE = "plant.sensor"


class Warehouse:
    def __init__(self, folder):
        self.folder = folder / "warehouse"
        self.input = folder / "input.csv"

    def run(self, *arguments, **options):
        command = [BUILD / "varve", "-w", self.folder, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    def ok(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refuses(self, *arguments, saying, **options):
        before = self.files()
        done = self.run(*arguments, **options)
        assert done.returncode == 1, done.stderr
        for part in saying:
            assert part in done.stderr
        assert self.files() == before

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def csv(self, *lines):
        self.input.write_text("\n".join(["device,ts,value", *lines, ""]))
        return self.input

    def info(self):
        return json.loads(self.ok("info", TABLE, "--json"))

    def values(self):
        lines = self.ok("latest", TABLE, "--format", "csv").splitlines()
        return [line.split(",")[2] for line in lines[1:]]

    def metadata_file(self):
        return Path(self.info()["metadata_location"].removeprefix("file://"))

    def edit_metadata(self, edit):
        path = self.metadata_file()
        metadata = json.loads(path.read_text())
        edit(metadata)
        path.write_text(json.dumps(metadata))


@pytest.fixture
def lake(tmp_path):
    warehouse = Warehouse(tmp_path)
    schema = "device:string,ts:timestamptz,value:int"
    warehouse.ok("create", TABLE, "--schema", schema, "--time-column=ts", "--series-key=device")
    warehouse.ok("append", TABLE, warehouse.csv("a,2024-05-02T07:45:00Z,1"), "--batch-id=first")
    return warehouse


def test_a_later_write_wins_though_its_clock_is_behind(lake):
    lake.ok("--now", "2001-01-01T00:00:00Z", "append", TABLE, lake.csv("a,2024-05-02T07:45:00Z,2"))
    assert lake.values() == ["2"]
    snapshots = json.loads(lake.metadata_file().read_text())["snapshots"]
    assert snapshots[0]["timestamp-ms"] <= snapshots[1]["timestamp-ms"]


def test_a_known_batch_changes_nothing(lake):
    before = lake.files()
    lake.ok("append", TABLE, lake.csv("a,2024-05-02T07:46:00Z,2"), "--batch-id=first")
    assert lake.files() == before


def test_a_template_takes_further_columns(tmp_path):
    lake = Warehouse(tmp_path)
    lake.ok("create", TABLE, "--template", "wide", "--schema", "rpm:int")
    info = lake.info()
    assert [column["name"] for column in info["schema"]] == ["device_id", "ts", "rpm", "_ingest_ts"]
    assert info["contract"]["series_key"] == ["device_id"]


def test_alter(lake):
    lake.ok("alter", TABLE, "--set", "retention=52w", "--set", "Min_Snapshots=7")
    lake.ok("alter", TABLE, "--unset", "min-snapshots")
    contract = lake.info()["contract"]
    assert (contract["retention"], contract["min_snapshots"]) == ("364d", 5)

    for setting in ("time-column=ts", "dedup=none", "dedup-key=x", "buckets=4"):
        lake.refuses("alter", TABLE, "--set", setting, saying=["fixed when a table is created"])
    lake.refuses("alter", TABLE, "--set", "retension=1d", saying=["retension", "retention"])
    lake.refuses("alter", TABLE, "--set", "retention=soon", saying=["soon", "duration"])


@pytest.mark.parametrize(
    ("name", "value"),
    [("varve.reader-features", "warp-drive"), ("timelake.format-version", "0.4.0")],
)
def test_a_newer_format_is_refused_by_name(lake, name, value):
    lake.edit_metadata(lambda metadata: metadata["properties"].update({name: value}))
    lake.refuses("latest", TABLE, saying=[value])
    lake.refuses("append", TABLE, lake.input, saying=[value])


def test_an_unknown_writer_feature_leaves_the_table_readable(lake):
    feature = {"varve.writer-features": "warp-drive"}
    lake.edit_metadata(lambda metadata: metadata["properties"].update(feature))
    assert lake.values() == ["1"]
    lake.refuses("append", TABLE, lake.input, saying=["warp-drive"])
    lake.refuses("alter", TABLE, "--set", "retention=1d", saying=["warp-drive"])


def test_iceberg_version_1_is_not_written_to(lake):
    def downgrade(metadata):
        metadata["format-version"] = 1
        for snapshot in metadata["snapshots"]:
            del snapshot["sequence-number"]

    lake.edit_metadata(downgrade)
    lake.refuses("append", TABLE, lake.input, saying=["format version 1"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("device,ts,value\na,2024-05-02T07:46:00Z,2\na,,3\n", "ts"),
        ("device,value\na,2\n", "ts"),
        ("device,ts,colour\na,2024-05-02T07:46:00Z,red\n", "colour"),
        ("device,ts,value\na,2024-05-02T07:46:00Z,2.5\n", "2.5"),
    ],
    ids=["null time", "no time", "unknown column", "value that does not fit"],
)
def test_bad_rows_change_nothing(lake, text, cause):
    lake.input.write_text(text)
    lake.refuses("append", TABLE, lake.input, saying=[lake.input.name, cause])


@pytest.mark.parametrize("pattern", ["v2.metadata.json", "snap-*.avro", "*-m0.avro"])
def test_a_truncated_file_is_named(lake, pattern):
    (path,) = lake.folder.rglob(pattern)
    path.write_bytes(path.read_bytes()[:-20])
    for head in lake.folder.rglob("varve-head*"):
        head.unlink()  # It has good copies of the manifests.
    lake.refuses("latest", TABLE, saying=[path.name])


def test_a_full_disk_leaves_the_table_unchanged(lake):
    """A limit on the size of files stops the data file, the manifest and the metadata in turn."""
    lake.ok("alter", TABLE, "--set", "owner.notes=" + "x" * 20_000)
    data = lake.csv("a,2024-05-02T07:46:00Z,2")
    (manifest,) = lake.folder.rglob("*-m0.avro")
    for size, name in ((100, ".parquet"), (manifest.stat().st_size - 50, ".avro"), (15_000, "v4")):
        lake.refuses(
            *("append", TABLE, data),
            saying=[name, "File too large"],
            preexec_fn=lambda size=size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
            restore_signals=False,
        )
    lake.ok("append", TABLE, data)
    assert lake.values() == ["2"]


@pytest.mark.parametrize("verb", ["info", "latest", "check", "maintain"])
def test_a_misspelled_table_gets_a_suggestion(lake, verb):
    lake.refuses(verb, "plant.sensr", saying=[f"did you mean {TABLE}?"])


def test_an_empty_file_is_named(lake):
    lake.input.write_text("")
    lake.refuses("import", "a.new", lake.input, saying=[f"{lake.input} has no rows"])


def test_now_replaces_the_clock_of_sql(lake):
    query = f"""
        SET TimeZone = 'Asia/Tokyo';
        INSERT INTO {TABLE} (device, ts) VALUES ('z', now());
        SELECT epoch(current_timestamp)::BIGINT AS seconds, current_date AS day, count(*) AS n
        FROM {TABLE} WHERE ts > ago(INTERVAL 1 HOUR) AND ts <= now() AND ts = _ingest_ts"""
    found = lake.ok("--now", "2033-05-18T23:33:20Z", "sql", query, "--format", "json")
    assert json.loads(found) == [{"seconds": 2_000_072_000, "day": "2033-05-19", "n": 1}]
