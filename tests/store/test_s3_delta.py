"""A Delta log in a bucket."""


def test_published_table_is_maintained_and_adopted_again(varve, folder):
    settings = ["min-snapshots=1", "max-snapshots=1", "delete-grace=0s"]
    contract = ["--time-column=ts", "--series-key=site", *(f"--prop={each}" for each in settings)]
    varve("create", "a.b", "--schema", "site:string,ts:timestamptz,v:int", *contract)
    varve("delta", "publish", "a.b", "--checkpoint=v2")
    for value in range(3):
        varve("append", "a.b", "-", input=f"site,ts,v\nx,2024-03-01T00:00:00Z,{value}\n")
    varve("maintain", "a.b")

    report = varve.json("adopt", "a.c", "--from", f"s3://{folder}/a/b", "--no-time-column")

    assert (report["source_kind"], report["files"]) == ("delta", 1)
    assert varve.rows("SELECT site, v FROM a.c") == [["x", "2"]]
