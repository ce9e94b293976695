"""Which rows of CSV are names, which are titles, and which columns the names lead to."""

import csv
import io
import random

import pytest
from support.importing import export, utc

PLAIN = "--no-time-column"


def test_a_first_row_that_fits_the_time_format_is_values(importer):
    importer.load(export("headerless-pattern.csv"), "--time-format=%Y%m%d %H%M%S")
    assert importer.stored()["column_3"].to_pylist() == [11, 12, 13]


@pytest.mark.parametrize(
    "text",
    [
        export("headerless-epoch.csv"),
        "p1,4.5\np2,5.5\np3,6.5\n",
        "p1,4\np1,5\np2,6\n",
        "#1,2025-06-17,4\n#2,2025-06-17,5\n#3,2025-06-17,6\n",
        "2025-06-17,,\n2025-06-18,,\n2025-06-19,a,6\n",
        "p1,1750147200,Bad\np2,1750147260,5\np3,1750147320,6\n",
    ],
)
def test_a_first_row_like_the_others_is_values(importer, text):
    importer.load(text, PLAIN)
    assert importer.stored().num_rows == 3


@pytest.mark.parametrize(
    "text",
    [
        "country,2020,2021\nDE,5,6\n",
        "p1,Bad,4.5\np2,5,5.5\n",
        "06/17/25 08:00,on\n06/17/25 09:00,off\n",
        "p1,on\np1,off\n",
    ],
)
def test_a_first_row_that_may_be_either_is_a_question(importer, text):
    assert "--header-line 1 or --no-header" in importer.error(text, PLAIN)
    assert importer.load(text, PLAIN, "--no-header")["tables"][0]["rows"] == 2
    assert importer.load(text, PLAIN, "--header-line=1", table="a.u")["tables"][0]["rows"] == 1


def test_numbers_may_be_names(importer):
    importer.load("time,0.5,1234567890\n2025-06-17,1.5,2\n")
    assert importer.stored().column_names == ["time", "0.5", "1234567890"]


def test_rows_without_a_header_fill_a_table_by_position(importer):
    importer.load("ts,name\n2025-06-17,a\n")
    importer.load("2025-06-18,b\n", "--no-header")
    assert sorted(importer.stored()["name"].to_pylist()) == ["a", "b"]
    assert "3 fields" in importer.error("2025-06-19,c,d\n", "--no-header")
    assert "not both" in importer.error("a\n", "--no-header", "--header-line=1")


def test_a_header_that_is_too_short(importer):
    assert "line 2: 5 fields where 4" in importer.error(export("short-header.csv"), PLAIN)


WIDE = "".join(f"2025-06-17 09:0{i},{i},{i},{i}\n" for i in range(6))


@pytest.mark.parametrize(
    "above",
    ["2025-06-17 08:00,1\n2025-06-17 08:01,2\nts,a,b,c\n", "x,y\n1,2\n3,4\nts,a,b,c\n"],
)
def test_values_are_not_skipped_as_a_title(importer, above):
    assert "--header-line" in importer.error(above + WIDE)


def test_narrower_rows_above_rows_without_a_header(importer):
    assert "line 3: 4 fields" in importer.error("2025-06-17,1\n2025-06-18,2\n" + WIDE)


def test_a_second_header_adds_columns(importer):
    importer.load(export("second-header.csv"))
    rows = importer.stored().to_pydict()
    assert (len(rows["flow"]), sum(rows["flow"])) == (8, 40)
    assert rows["level"] == [None] * 3 + [1, 2, 3, 4, 5]


@pytest.mark.parametrize("rejects", [False, True])
def test_the_blocks_of_a_flux_query(importer, tmp_path, rejects):
    other_tags = (
        "\n#group,false,false,false,false,true,true\n,result,table,_time,_value,site,_field\n"
        ",,2,2025-06-17T08:00:00Z,0,north,level\n"
    )
    flags = ["--series-key=_field", *["--rejects", tmp_path / "r.csv"] * rejects]
    assert importer.load(export("flux-blocks.csv") + other_tags, *flags)["rows_rejected"] == 0
    rows = importer.stored().sort_by("_value").to_pydict()
    assert rows["_value"] == [0, 4.5, 5.5, 900]
    assert rows["_field"] == ["level", "flow", "flow", "rpm"]
    assert rows["site"] == ["north", None, None, None]


def test_headers_anywhere_in_long_files(importer, varve):
    rng = random.Random(3)
    expected = []
    for file in range(2):
        out = io.StringIO()
        for _ in range(12):
            names = ["ts", *rng.sample(["a", "b", "c", "pad"], rng.randint(2, 4))]
            rng.shuffle(names)
            writer = csv.DictWriter(out, names, delimiter=",;"[file], extrasaction="ignore")
            writer.writeheader()
            for _ in range(rng.choice([3, 3, 4000])):
                n = len(expected)
                row = {"ts": 1750000000 + n, "a": n, "b": -n, "c": 2 * n, "pad": "x" * 100}
                writer.writerow(row)
                expected.append({name: row[name] if name in names else None for name in "abc"})
        importer.write(out.getvalue(), f"parts/{file}.csv")
    varve("import", "a.t", importer.folder / "parts")
    assert sorted(importer.stored().column_names) == ["a", "b", "c", "pad", "ts"]
    assert importer.stored().sort_by("ts").select(list("abc")).to_pylist() == expected


def test_values_that_spell_a_name_are_no_header(importer):
    importer.load("key,value\na,1\nb,2\nvalue,\ntimestamp,x\n", PLAIN)
    assert importer.stored()["key"].to_pylist() == ["a", "b", "value", "timestamp"]


@pytest.mark.parametrize("together", [False, True])
def test_names_that_differ_in_case_keep_their_columns(importer, varve, together):
    texts = ["ts,P,p\n2025-06-17,900,1\n", "ts,p,P\n2025-06-18,2,901\n", "ts,p\n2025-06-19,3\n"]
    paths = [importer.write(text, f"{i}.csv") for i, text in enumerate(texts)]
    for group in [paths] if together else [[path] for path in paths]:
        varve("import", "a.t", *group)
    more = [importer.write("ts,P\n2025-06-20,902\n"), importer.write("ts,p\n2025-06-21,4\n", "b")]
    varve("import", "a.t", *more)
    importer.load('{"ts":"2025-06-22","p":5}', name="in.jsonl")
    rows = importer.stored().sort_by("ts").to_pydict()
    assert rows["P"] == [900, 901, None, 902, None, None]
    assert rows["p_2"] == [1, 2, 3, None, 4, 5]


def test_a_new_name_does_not_take_that_of_another_column(importer):
    importer.load("v,V,V_2\n1,2,3\n", PLAIN)
    importer.load("V_2,V\n30,20\n")
    assert importer.stored().sort_by("V_2").to_pydict() == {
        "v": [1, None],
        "V_3": [2, 20],
        "V_2": [3, 30],
    }


@pytest.mark.parametrize(("known", "other"), [("t_1_12", "t_11_2"), ("depth 5", "depth -5")])
def test_other_numbers_make_another_name(importer, known, other):
    importer.load(f"ts,{known}\n2025-06-17,1\n")
    assert f"no column '{other}'" in importer.error(f"ts,{other}\n2025-06-18,2\n")


@pytest.mark.parametrize(
    "names",
    [
        ["1.1", "1.10"],
        ["1e3", "1000"],
        ["+5", "5"],
        ["-0", "0"],
        ["1 000", "1000"],
        ["NA", "-", "1"],
        ["true", "TRUE"],
        ["2025-06-17", "17 Jun 2025"],
    ],
    ids=" ".join,
)
def test_a_key_stays_text_unless_it_is_plain_integers(importer, names):
    importer.load("ts,k\n" + "".join(f"2025-06-17,{name}\n" for name in names), "--series-key=k")
    assert sorted(importer.stored()["k"].to_pylist()) == sorted(names)


def test_a_dedup_key_stays_text_too(importer):
    rows = (
        f'{{"ts":"2025-06-17","id":{id},"run":"2025-06-16T00:00Z"}}\n' for id in ["1.1", "1.10"]
    )
    importer.load("".join(rows), "--dedup-key=ts,id,run", name="in.jsonl")
    stored = importer.stored().to_pydict()
    assert (stored["id"], stored["run"][0]) == (["1.1", "1.10"], utc(2025, 6, 16))


def test_a_key_of_integers_takes_no_other_spelling(importer):
    importer.load("ts,k\n2025-06-17,7\n2025-06-17,-1000\n", "--series-key=k")
    assert importer.stored()["k"].to_pylist() == [-1000, 7]
    assert "'007' is not a plain integer" in importer.error("ts,k\n2025-06-17,007\n")


@pytest.mark.parametrize("delimiter", [";", "\t"])
@pytest.mark.parametrize("above", ["time,a\n2024-01-01,1\n", "2024-01-01,1\n", "time,a\nx,1\n"])
def test_rows_with_another_delimiter_are_no_title(importer, above, delimiter):
    table = ("time,a\n" + "2024-02-01,2\n" * 20).replace(",", delimiter)
    assert "a table with another delimiter starts" in importer.error(above + table)
    importer.load("Station 5, Berlin, 2024-05-02\n" + table)
