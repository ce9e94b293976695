"""Maintenance in a bucket."""


def test_only_dead_objects_go(varve):
    settings = ["min-snapshots=1", "max-snapshots=1", "delete-grace=0s"]
    settings.append("write.metadata.previous-versions-max=1")
    contract = ["--time-column=ts", "--series-key=site", *(f"--prop={each}" for each in settings)]
    varve("create", "a.b", "--schema", "site:string,ts:timestamptz,v:int", *contract)
    for value in range(3):
        varve("append", "a.b", "-", input=f"site,ts,v\n%41,2024-03-01T00:00:00Z,{value}\n")

    (report,) = varve.json("maintain", "a.b")

    assert (report["snapshots_expired"], report["objects_deleted"]) == (3, 9)
    assert report["versions_deleted"] == 4
    assert varve.rows("SELECT site, v FROM a.b") == [["%41", "2"]]
    assert varve.json("check", "a.b")["ok"]
    assert varve.json("maintain", "a.b")[0]["objects_deleted"] == 0
