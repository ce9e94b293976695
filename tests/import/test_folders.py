"""Many files in one import: columns in the names of folders, and files that are written unalike."""

from datetime import date

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from support.importing import notes, utc

SERIES = ["a", "b/c d=%", None]


def partitioned(folder, form):
    rows = pa.table(
        {
            "ts": [utc(2024, 1, 1)] * 3,
            "v": [1, 2, 3],
            "k": SERIES,
            "_n": [7, 8, 9],
            "since": [date(2020, 1, 2)] * 3,
        }
    )
    by = ["k", "_n", "since"]
    ds.write_dataset(rows, folder, format=form, partitioning=by, partitioning_flavor="hive")
    return rows


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_folders_give_their_columns(importer, varve, tmp_path, form):
    rows = partitioned(tmp_path / "hive", form)
    varve("import", "a.t", tmp_path / "hive", "--series-key=k")
    assert importer.stored().sort_by("v").to_pylist() == rows.to_pylist()


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_folders_given_one_by_one_stay_apart(importer, varve, tmp_path, form):
    partitioned(tmp_path / "hive", form)
    schema = "k:string,ts:timestamptz,v:long"
    varve("create", "a.t", "--schema", schema, "--time-column=ts", "--series-key=k")
    assert "no column '_n'" in varve.error("append", "a.t", tmp_path / "hive")
    for folder in (tmp_path / "hive").iterdir():
        assert "'_n' is left out" in notes(varve.json("append", "a.t", folder))
    assert [row["k"] for row in importer.select("FROM a.t ORDER BY v")] == SERIES


def test_a_file_outranks_its_folder(importer, varve, tmp_path):
    importer.write("ts,K,v\n2024-01-01,own,1\n", "d/k=a/1.csv")
    importer.write('{"ts":"2024-01-02","v":2}\n{"ts":"2024-01-03","k":"x","v":3}\n', "d/k=b/1.json")
    varve("create", "a.t", "--schema", "k:string,ts:timestamptz,v:long", "--time-column=ts")
    for folder in ("k=a", "k=b"):
        varve("append", "a.t", tmp_path / "d" / folder)
    assert [row["k"] for row in importer.select("FROM a.t ORDER BY v")] == ["own", "b", "x"]


def test_line_protocol_does_not_drop_folders_that_differ(importer, varve, tmp_path):
    for key in "ab":
        importer.write("m v=1 1700000000\n", f"d/k={key}/in.lp")
    assert "cannot take the column 'k'" in varve.error("import", "a", tmp_path / "d")


@pytest.mark.parametrize("key", ["--series-key=k", "--dedup-key=k,ts"])
def test_a_file_without_a_column_of_the_key_is_refused(importer, varve, tmp_path, key):
    whole = importer.write("ts,k,v\n2024-01-01,a,1\n2024-01-01,,2\n")
    varve("import", "a.t", whole, key)
    pq.write_table(pa.table({"ts": [utc(2024, 1, 1)], "v": [3]}), tmp_path / "no.parquet")
    csv = importer.write("ts,v\n2024-01-01,3\n", "no.csv")
    json = importer.write('{"ts":"2024-01-01","v":3}\n', "no.json")
    for paths in [tmp_path / "no.parquet"], [csv], [json], [csv, whole], [whole] * 20 + [csv]:
        (lacking,) = set(paths) - {whole}
        assert f"{lacking} lacks the column 'k'" in varve.error("append", "a.t", *paths)
    assert sorted(importer.stored()["v"].to_pylist()) == [1, 2]


@pytest.mark.parametrize(
    ("doubtful", "telling"),
    [
        ("time,v\n2024-01-01,1.234\n", "time;v\n2024-01-02;1,5\n"),
        ("time;v\n2024-01-01;1,234\n", "time,v\n2024-01-02,1.5\n"),
        ("time;v\n2024-01-01;1.234\n", "time,v\n2024-01-02,1.5\n"),
        ("time,v\n01/02/2024 1:00 PM,1\n", "time,v\n13.01.2024 13:00,2\n"),
        ("time,v\n01/02/2024 1:00 PM,1\n", "time,v\n13/01/2024 13:00,2\n"),
        ("time,v\n01/02/2024,1\n", "time;v\n13/01/2024;2\n"),
    ],
)
def test_a_file_does_not_decide_for_one_that_is_written_otherwise(
    importer, varve, doubtful, telling
):
    paths = importer.write(doubtful, "a.csv"), importer.write(telling, "b.csv")
    assert "import the files separately" in varve.error("import", "a.t", *paths)


def test_a_file_decides_for_one_that_is_written_alike(importer, varve):
    first = importer.write("time;v\n01.02.2024;1.234\n", "a.csv")
    varve("import", "a.t", first, importer.write("time;v\n13.02.2024 13:00;1,5\n", "b.csv"))
    assert importer.stored().to_pydict() == {
        "time": [utc(2024, 2, 1), utc(2024, 2, 13, 13)],
        "v": [1234, 1.5],
    }
