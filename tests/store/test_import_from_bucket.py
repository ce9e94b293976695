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


def test_table_names_in_any_script(varve, seaweed, folder):
    varve("import", "工場", "-", input="温度 v=22.5 1750147200\n湿度 v=47 1750147200\n")
    varve("append", "工場", "-", input="温度 v=1 1750147260\n")
    varve("maintain", "工場.温度")
    varve("check", "工場.温度")
    assert varve.rows("SELECT sum(v) FROM 工場.温度") == [["23.5"]]
    assert any("工場/湿度/data/" in key for key in seaweed.keys(folder))
    varve("drop", "工場.湿度")
    assert [name in varve("ls") for name in ("工場.温度", "湿度")] == [True, False]
