"""InfluxDB line protocol: a table for each measurement."""

import pytest
from support.importing import export, notes, utc
from support.paths import shared_data


def load(importer, text, *flags):
    return importer.load(text, *flags, name="metrics", table="tg")


def error(importer, text):
    return importer.error(text, name="in.lp", table="tg")


def test_telegraf(importer, varve):
    path = shared_data("real/telegraf_metrics.lp")
    counts = {"cpu": 248, "net": 176, "disk": 45, "mem": 16, "processes": 16, "diskio": 16}
    counts |= {"system": 15, "swap": 15}
    report = varve.json("import", "tg", path)
    assert {table["table"][3:]: table["rows"] for table in report["tables"]} == counts

    varve("import", "tg", path)
    query = " UNION ALL ".join(f"SELECT '{name}', count(*) FROM tg.{name}" for name in counts)
    assert {name: int(count) for name, count in varve.rows(query)} == counts
    point = "SELECT uptime, n_cpus FROM tg.system WHERE time = to_timestamp(1591894310)"
    assert varve.rows(point) == [["457565", "16"]]


def test_escapes_and_mixed_numbers(importer):
    load(importer, 'm,k=a\\ b s="D:\\\\",v=2.5 1\nm v=3i 2\nm s="x\n# y=\\"",on=t 3\n')
    rows = importer.stored("tg.m").sort_by("time").to_pydict()
    assert rows["k"] == ["a b", None, None]
    assert rows["s"] == ["D:\\", None, 'x\n# y="']
    assert rows["v"] == [2.5, 3.0, None]
    assert rows["on"] == [None, None, True]


def test_a_lossy_conversion_names_the_line(importer):
    load(importer, "m f=1,i=1i 1\n")
    load(importer, "m f=2i,i=2 2\n")
    assert "line 2: column 'i': 'x'" in error(importer, 'm i=3i 3\nm i="x" 4\n')
    assert "line 1: column 'f'" in error(importer, f"m f={2**53 + 1}i 3\n")
    assert importer.select("SELECT f, i FROM tg.m ORDER BY time") == [
        {"f": 1, "i": 1},
        {"f": 2, "i": 2},
    ]


def test_the_unit_is_guessed_and_reported_unless_given(importer):
    assert "read as seconds" in notes(load(importer, "m v=1 1700000000\n"))
    load(importer, "n v=1 1700000000\n", "--time-unit=us")
    assert importer.stored("tg.m")["time"].to_pylist() == [utc(2023, 11, 14, 22, 13, 20)]
    assert importer.stored("tg.n")["time"].to_pylist() == [utc(1970, 1, 1, 0, 28, 20)]


def test_a_point_without_a_timestamp_gets_the_clock(importer):
    load(importer, "m v=1\n", "--now=2024-05-02T07:45:00Z")
    assert importer.stored("tg.m")["time"].to_pylist() == [utc(2024, 5, 2, 7, 45)]


@pytest.mark.parametrize("files", [1, 2])
def test_a_point_split_over_lines(importer, varve, files):
    lines = ["system,host=a load=1 1000\n", "system,host=a uptime=7i 1000\n"]
    for text in lines if files == 2 else ["".join(lines)]:
        load(importer, text, "--no-maintain")
    query = "SELECT host, load, uptime FROM tg.system"
    assert varve.rows(query) == [["a", "1.0", "7"]]
    varve("alter", "tg.system", "--set", "compact-min-files=2")
    varve("maintain", "tg.system")
    assert varve.json("info", "tg.system")["files"] == 1
    assert varve.rows(query) == [["a", "1.0", "7"]]


def test_a_key_with_a_column_for_other_tags_keeps_them_there(importer, varve):
    load(importer, "m,host=a v=1 1\n", "--series-key=host,_tags")
    report = load(importer, "m,z=1,host=a,b=x\\,y v=2 1\nm,b=x\\,y,host=a,z=1 w=3 1\nm,z=2 v=4 1\n")
    assert "'_tags'" in notes(report)
    assert varve.rows("SELECT host, _tags, v, w FROM tg.m ORDER BY v") == [
        ["a", "", "1.0", ""],
        ["a", "b=x\\,y,z=1", "2.0", "3.0"],
        ["", "z=2", "4.0", ""],
    ]


def contract(varve, name="tg.m"):
    info = varve.json("info", name)
    types = {column["name"]: column["type"] for column in info["schema"]}
    return info["contract"]["series_key"], types


@pytest.mark.parametrize("flags", [[], ["--series-key=host"]])
def test_later_tags_join_the_series_key(importer, varve, flags):
    load(importer, "m,host=a v=1 1\n", *flags)
    lines = "m,z=1,host=a,b=x\\,y v=2 1\nm,b=x\\,y,host=a,z=1 w=3 1\nm,z=2 v=4 1\n"
    assert "'z' is new in tg.m, and joins its series key" in notes(load(importer, lines, *flags))
    load(importer, "m,host=a w=5 1\n", *flags)
    assert contract(varve)[0] == ["host", "b", "z"]
    assert varve.rows("SELECT host, b, z, v, w FROM tg.m ORDER BY v") == [
        ["a", "", "", "1.0", "5.0"],
        ["a", "x,y", "1", "2.0", "3.0"],
        ["", "", "2", "4.0", ""],
    ]
    assert "a field here" in error(importer, "m z=1 2\n")
    assert "a tag here" in error(importer, "m,v=1 w=1 2\n")


@pytest.mark.parametrize("tag", ["a\\,b", "HOST", "time_day", "time_year", "_ingest_ts"])
def test_a_tag_that_can_have_no_column_still_keeps_series_apart(importer, varve, tag):
    load(importer, "m,host=a v=1 1\n", "--chunk=day")
    for _ in range(2):
        load(importer, f"m,host=a,{tag}=x v=2 1\nm,host=a,{tag}=y,rack=7 v=3 1\n")
    assert varve.rows("SELECT v, rack FROM tg.m ORDER BY v") == [
        *[["1.0", ""], ["2.0", ""], ["3.0", "7"]]
    ]


def test_columns_widen_only_when_a_value_needs_it(importer, varve):
    load(importer, "m i=20i,j=1i 1700000000\n")
    load(importer, "m i=21.0,j=2 1700000001000000000\n")
    load(importer, "m i=22i 1700000002000000001\n", "--truncate-times")
    load(importer, "m i=0.5 1700000000000000001\n", "--dry-run")
    assert {contract(varve)[1][name] for name in ("i", "j", "time")} == {"long", "timestamptz"}
    load(importer, "m i=20.5 1700000000000000001\n")
    assert [contract(varve)[1][name] for name in ("i", "j", "time")] == [
        *["double", "long", "timestamptz_ns"]
    ]
    assert varve.rows("SELECT epoch_ns(time) - 1700000000000000000, i FROM tg.m ORDER BY time") == [
        *[["0", "20.0"], ["1", "20.5"], ["1000000000", "21.0"], ["2000000000", "22.0"]]
    ]


def test_a_fraction_never_costs_a_stored_integer_its_digits(importer, varve, tmp_path):
    load(importer, f"m i={2**53 + 1}i 1\n")
    assert str(2**53 + 1) in error(importer, "m i=2.5 2\n")
    report = load(importer, "m i=2.5 2\nm i=3i 3\n", f"--rejects={tmp_path / 'rejects'}")
    assert report["rows_rejected"] == 1
    assert varve.rows("SELECT i FROM tg.m ORDER BY time") == [[str(2**53 + 1)], ["3"]]


def test_a_measurement_that_is_no_table_name(importer):
    report = load(importer, "../http.requests\\ total v=1 1\n")
    assert report["tables"][0]["table"] == "tg.___http_requests_total"
    assert "would share" in error(importer, "a.b v=1 1\na/b v=1 1\n")
    load(importer, "a.b v=1 1\n")
    load(importer, "a.b v=2 2\n")
    for other in ["a/b", "a_b"]:
        assert f"'a.b' and '{other}' would share tg.a_b" in error(importer, f"{other} v=3 1\n")


def test_measurements_in_any_script_have_their_own_tables(importer, varve):
    for text in [export("name-a.lp"), export("name-b.lp"), "€ value=1 1\n", "℃ value=2 1\n"]:
        load(importer, text)
    values = {"温度": 22.5, "湿度": 47, "€": 1, "℃": 2}
    for name, value in values.items():
        assert importer.select(f"SELECT value FROM tg.{name}") == [{"value": value}]
        assert importer.stored(f"tg.{name}")["value"].to_pylist() == [value]
        assert f"tg.{name}" in varve("ls")
    assert "not a table name" in varve.error("info", "tg.a\u202eb")


def test_fields_that_differ_in_case_keep_their_columns(importer):
    for text in [export("case-a.lp"), export("case-b.lp"), "kiln,zone=z1 p=3.5,P=901 1750147320\n"]:
        load(importer, text)
    assert importer.select("SELECT P, p_2 FROM tg.kiln ORDER BY time") == [
        {"P": 900, "p_2": 1.5},
        {"P": None, "p_2": 2.5},
        {"P": 901, "p_2": 3.5},
    ]


def test_points_without_timestamps_do_not_replace_one_another(importer):
    load(importer, "m,k=a v=1\nm,k=b v=2\nm,k=a w=3\nm,k=a v=4\n", "--now=2024-05-02T07:45:00Z")
    rows = importer.stored("tg.m").sort_by("v").to_pylist()
    assert [(row["v"], row["w"], row["time"].microsecond) for row in rows] == [
        *[(1, 3, 0), (2, None, 0), (4, None, 1)]
    ]


def test_a_value_that_does_not_fit_stops_every_table(importer, varve):
    load(importer, "n i=1i 1\n")
    assert "line 2: column 'i'" in error(importer, "m v=1 2\nn i=true 2\n")
    varve.error("info", "tg.m")
    report = load(importer, "m v=1 2\nn i=2 2\n")
    assert [table["rows"] for table in report["tables"]] == [1, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("n v=abc 1", "line 2: field 'v': 'abc'"),
        ("n v=9223372036854775808i 1", "line 2: field 'v'"),
        ('n v="open 1', "line 2: field 'v': a quote is never closed"),
        ("n,host=a", "line 2: expected a field"),
        ("n v=1 soon", "line 2: expected a timestamp"),
        ("n time=1 1", "line 2: a field cannot be called 'time'"),
        ("m,v=a w=1 1", "'v' is a field here, but a tag elsewhere"),
    ],
)
def test_a_bad_line_stops_every_table(importer, varve, line, message):
    assert message in error(importer, f"m v=1 1\n{line}\n")
    varve.error("info", "tg.m")


def test_a_file_whose_first_measurement_has_only_bad_lines(varve, tmp_path):
    (tmp_path / "a.lp").write_text("m,x=1 x=2 1\nn v=1 1\n")
    (tmp_path / "b.lp").write_text("n v=2 2\n")
    varve("import", "tg", tmp_path / "a.lp", tmp_path / "b.lp", "--rejects", tmp_path / "rejects")
    assert varve.rows("SELECT v FROM tg.n ORDER BY time") == [["1.0"], ["2.0"]]
