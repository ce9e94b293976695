"""Importing files that are in a bucket."""

import gzip


def test_an_object_and_a_prefix(varve, seaweed):
    inputs = seaweed.new_folder()
    rows = "".join(f"{1700000000 + i},{i}\n" for i in range(200_000))
    seaweed.write(f"{inputs}/long.csv", f"ts,v\n{rows}".encode())
    seaweed.write(f"{inputs}/more/short.csv.gz", gzip.compress(b"ts;v\n1600000000;-1\n"))

    varve("import", "a.one", f"s3://{inputs}/more/short.csv.gz")
    varve("import", "a.all", f"s3://{inputs}")
    assert varve.rows("SELECT v FROM a.one") == [["-1"]]
    total = sum(range(200_000)) - 1
    assert varve.rows("SELECT count(*), sum(v) FROM a.all") == [["200001", str(total)]]
    assert "no such file" in varve.error("import", "a.all", f"s3://{inputs}/absent.csv")
