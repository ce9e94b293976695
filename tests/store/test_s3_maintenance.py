"""Maintenance in a bucket."""

from support.seaweed import KEY_ID, SECRET
from support.upkeep import SCHEMA, append_each, readings
from varve import Lake


def test_only_dead_objects_go(varve):
    settings = ["min-snapshots=1", "max-snapshots=1", "delete-grace=0s"]
    settings.append("write.metadata.previous-versions-max=1")
    contract = ["--time-column=ts", "--series-key=site", *(f"--prop={each}" for each in settings)]
    varve("create", "a.b", "--schema", "site:string,ts:timestamptz,v:int", *contract)
    for value in range(3):
        varve("append", "a.b", "-", input=f"site,ts,v\n%41,2024-03-01T00:00:00Z,{value}\n")

    (report,) = varve.json("maintain", "a.b")

    assert (report["snapshots_expired"], report["objects_deleted"]) == (3, 13)
    assert report["versions_deleted"] == 4
    assert varve.rows("SELECT site, v FROM a.b") == [["%41", "2"]]
    assert varve.json("check", "a.b")["ok"]
    assert varve.json("maintain", "a.b")[0]["objects_deleted"] == 0


def test_other_threads_run_while_a_dropped_lake_finishes_its_work(proxy, folder):
    """The proxy is a thread of this interpreter, so nothing gets through while the GIL is held."""
    options = {
        "aws_endpoint": proxy.endpoint,
        "aws_access_key_id": KEY_ID,
        "aws_secret_access_key": SECRET,
    }
    location = f"s3://{folder}"
    lake = Lake(location, storage_options=options, settings={"background-maintenance": True})
    table = lake.create_table("a.b", SCHEMA, time_column="ts", compact_min_files=2)
    append_each(table, range(2), maintain=False)
    table.append(readings([2]))
    del table, lake

    info = Lake(location, storage_options=options).table("a.b").info()
    assert (info["files"], info["rows"]) == (1, 3)
