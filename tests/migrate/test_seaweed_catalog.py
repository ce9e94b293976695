"""SeaweedFS as a real REST catalog, and as the bucket that tables are copied to and from."""

import json
import shutil
import urllib.request

import pytest
import varve
from pyiceberg.catalog.rest import RestCatalog
from support.command import Command
from support.foreign_tables import SCHEMA, batch, deduplicated, rows_of
from support.rest_catalog import signed_headers
from support.seaweed import KEY_ID, KEYS, SECRET


@pytest.fixture(scope="session", autouse=True)
def table_bucket(seaweed):
    url, body = f"{seaweed.endpoint}/buckets", json.dumps({"name": "warehouse"}).encode()
    headers = signed_headers("PUT", url, body, KEY_ID, SECRET)
    headers["Content-Type"] = "application/x-amz-json-1.1"
    urllib.request.urlopen(urllib.request.Request(url, body, headers, method="PUT")).close()


@pytest.fixture
def lake(seaweed):
    options = KEYS | {"aws_endpoint": seaweed.endpoint, "catalog_signing_name": "s3tables"}
    settings = {"version-check-interval": "0s"}
    return varve.Lake(catalog=seaweed.catalog_url, storage_options=options, settings=settings)


@pytest.fixture
def client(seaweed):
    """PyIceberg's own signing needs boto3."""

    def sign(request):
        body = request.body or b""
        body = body.encode() if isinstance(body, str) else body
        request.headers.update(signed_headers(request.method, request.url, body, KEY_ID, SECRET))
        return request

    storage = {"endpoint": seaweed.endpoint, "access-key-id": KEY_ID, "secret-access-key": SECRET}
    properties = {f"s3.{name}": value for name, value in storage.items()}
    properties["s3.region"] = "us-east-1"
    catalog = RestCatalog("seaweed", uri=seaweed.catalog_url, **properties)
    catalog._session.auth = sign
    return catalog


def test_two_clients_share_a_table(lake, client):
    table = lake.create_table(
        "plant.ours",
        SCHEMA,
        time_column="ts",
        series_key="device",
        ingest_time=False,
        max_snapshots=2,
        min_snapshots=1,
    )
    assert table.append(batch(0)).maintenance_error is None
    theirs = client.load_table("plant.ours")
    theirs.append(batch(1).cast(theirs.schema().as_arrow()))
    table.append(batch(2))
    expected = deduplicated([batch(seed) for seed in range(3)])
    assert rows_of(table.scan()) == expected
    table.maintain()
    assert rows_of(client.load_table("plant.ours").scan().to_arrow()) == expected
    assert table.info()["snapshots"] == 2
    assert rows_of(table.latest()) == sorted({row[0]: row for row in expected}.values())
    assert table.check()["ok"]
    assert "plant.ours" in lake.tables()
    lake.drop_table("plant.ours")
    assert "plant.ours" not in lake.tables()


def test_their_table_is_adopted_in_the_catalog(lake, client):
    client.create_namespace("old")
    theirs = client.create_table("old.theirs", SCHEMA)
    theirs.append(batch(0))
    theirs.append(batch(1))
    lake.adopt("old.theirs", series_key="device", dedup="last")
    lake.table("old.theirs").maintain()
    theirs = client.load_table("old.theirs")
    assert [field.name for field in theirs.spec().fields] == ["ts_day"]
    assert rows_of(theirs.scan().to_arrow()) == deduplicated([batch(0), batch(1)])


def test_a_table_goes_to_a_bucket_and_back(seaweed, tmp_path):
    table = varve.Lake(tmp_path / "a").create_table(
        "plant.t", SCHEMA, time_column="ts", series_key="device"
    )
    table.append(batch(0))
    table.append(batch(1))
    bucket = f"s3://{seaweed.new_folder()}"
    flags = ("-o", f"aws_endpoint={seaweed.endpoint}")
    Command(tmp_path / "a", *flags, env=KEYS)("copy", "plant.t", bucket)
    shutil.rmtree(tmp_path / "a")
    Command(bucket, *flags, env=KEYS)("copy", "plant.t", tmp_path / "b", "--as", "plant.back")
    Command(bucket, *flags, env=KEYS)("drop", "plant.t")
    back = varve.Lake(tmp_path / "b").table("plant.back")
    assert rows_of(back.scan()) == deduplicated([batch(0), batch(1)])


def test_a_catalog_without_views_lists_and_replaces_tables(lake):
    lake.replace_table("named.t", "ts:timestamptz,n:long", time_column="ts")
    table = lake.replace_table("named.t", "s:string", [{"s": "x"}])
    assert table.scan().to_pylist() == [{"s": "x"}]
    with pytest.raises(varve.UnsupportedError, match="does not keep views"):
        lake.create_view("named.v", "SELECT 1", table.schema)
    assert lake.views() == []
    with pytest.raises(varve.UnsupportedError, match="cannot rename"):
        lake.rename_table("named.t", "named.u")
    lake.drop_table("named.t")
    lake.drop_namespace("named")
