"""CSV as people save it: dialects, headers and types."""

import gzip
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest
from support.importing import notes, utc
from support.paths import shared_data

CLEAN = (
    "ts,device,value\n"
    "2024-01-31T07:45:00Z,Süd,1234.5\n"
    "2024-02-01T19:00:00Z,b,-0.25\n"
    "2024-02-02T00:00:00Z,b,\n"
)
ROWS = [
    {"ts": utc(2024, 1, 31, 7, 45), "device": "Süd", "value": 1234.5},
    {"ts": utc(2024, 2, 1, 19), "device": "b", "value": -0.25},
    {"ts": utc(2024, 2, 2), "device": "b", "value": None},
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def zstd(text):
    return pa.compress(text.encode(), "zstd", asbytes=True)


RESPELLINGS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal comma": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "exponent": CLEAN.replace("1234.5", "1.2345E+3"),
    "typographic minus": CLEAN.replace("-0.25", "\u22120.25"),
    "minus as brackets": CLEAN.replace("-0.25", "(0.25)"),
    "minus last": CLEAN.replace("-0.25", "0.25-"),
    "null word": CLEAN.replace("b,\n", "b,N/A\n"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip("\n"),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "padded": CLEAN.replace(",", " , "),
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator on rows": each_line(lambda line: line + "," * line[0].isdigit()),
    "empty rows": each_line(lambda line: line + "\n\n,,\n  "),
    "title": "Plant report,,\n,,\n" + CLEAN,
    "export details": "# Exported: today, by me\nSite,North\nFrom,2024-01-01\n\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "utf-16be, no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "two gzip members": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "two zstd frames": zstd(CLEAN[:30]) + zstd(CLEAN[30:]),
}


@pytest.mark.parametrize("content", RESPELLINGS.values(), ids=RESPELLINGS)
def test_a_respelling_gives_the_same_table(importer, content):
    importer.load(content, name="export.txt")
    assert importer.stored().to_pylist() == ROWS


def test_quotes_keep_delimiters_line_ends_and_spaces(importer):
    importer.load('a,b\n" x,y ","one\r\n""two"""\n5" pipe,NA\nNULL,""\n', "--no-time-column")
    assert importer.stored().to_pydict() == {
        "a": [" x,y ", '5" pipe', None],
        "b": ['one\r\n"two"', "NA", ""],
    }


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Wrocław", "cp1250"), ("Nový", "cp1250"), ("Muğla", "cp1254"), ("да", "cp1251")],
)
def test_another_code_page_is_a_question(importer, word, encoding):
    content = f"ts,name\n2024-01-01,{word}\n".encode(encoding)
    assert "--encoding" in importer.error(content)
    importer.load(content, "--encoding", encoding)
    assert importer.stored()["name"].to_pylist() == [word]


def test_every_sign_of_windows_and_pairs_of_utf_16(importer, varve):
    signs = bytes(range(0x80, 0x100)).decode("cp1252", "ignore")
    names = [f"{i}{'😀' * (i % 7)}" + "x" for i in range(30_000)]
    for values, encoding, flags in [
        ([f"a{signs}z"], "cp1252", ["--encoding=latin1"]),
        (["ÖL", "Besançon été", "°C"], "cp1252", []),
        (["温度", "b"], "utf-16-be", ["--encoding=utf-16"]),
        (["温度", "b"], "utf-16-le", ["--encoding=UTF-16"]),
        (["温度", "b"], "utf-32-be", ["--encoding=utf-32"]),
        (["C:\\温度~1", "①"], "cp932", ["--encoding=shift_jis"]),
        (names, "utf-16", []),
    ]:
        content = ("name,v\n" + "".join(f"{value},1\n" for value in values)).encode(encoding)
        importer.load(content, "--no-time-column", *flags)
        assert importer.stored()["name"].to_pylist() == values
        varve.run("drop", "a.t", "--yes")
    for tail in b"a", b"\x3d\xd8", b"\x00\xdea\x00":
        assert "not valid utf-16le" in importer.error(content + tail, "--no-time-column")


def test_characters_of_several_bytes_across_chunks(importer):
    names = [f"{i}温度表ソ" * (i % 9 + 1) for i in range(20_000)]
    content = ("name,v\n" + "".join(f"{name},1\n" for name in names)).encode("shift_jis")
    importer.load(content, "--encoding=shift_jis", "--no-time-column")
    assert importer.stored()["name"].to_pylist() == names
    assert "not valid cp932" in importer.error(content + b"\x83", "--encoding=shift_jis")
    assert "none named 'klingon'" in importer.error(content, "--encoding=klingon")


@pytest.mark.parametrize(
    "long",
    [
        "0.1234567890123456789",
        "-12345678901234567890.12",
        "99999999999999.99",
        "1.000000000000000001e-2",
        "1." + "0" * 20 + "1",
    ],
)
def test_digits_that_no_double_has_are_kept(importer, varve, long):
    texts = ["1.5", long, "-7", "2.125", "1e3", "9007199254740993"]
    expected = [Decimal(text) for text in texts]
    for name, content in [
        ("in.csv", "v\n" + "\n".join(texts)),
        ("comma.csv", "k;v\n" + "\n".join("a;" + text.replace(".", ",") for text in texts)),
        ("in.jsonl", "\n".join(f'{{"v": {text}}}' for text in texts)),
    ]:
        importer.load(content, "--no-time-column", name=name)
        assert importer.stored()["v"].to_pylist() == expected
        varve.run("drop", "a.t", "--yes")


@pytest.mark.parametrize("other", ["NaN", "1e30", "0." + "123456789" * 5])
def test_digits_that_no_number_holds_stay_text(importer, other):
    report = importer.load(f"v\n0.1234567890123456789\n{other}\n", "--no-time-column")
    assert importer.stored()["v"].to_pylist() == ["0.1234567890123456789", other]
    assert "no decimal holds" in notes(report)


def test_printed_doubles_stay_doubles(importer):
    random = Random(1)
    numbers = [random.uniform(-1, 1) * 10 ** random.randint(-8, 18) for _ in range(2000)]
    styles = ["{!r}", "{:#.17g}", "{:.16e}", "{:.18e}", "{:.30f}"]
    lines = [",".join(style.format(number) for style in styles) for number in numbers]
    importer.load("a,b,c,d,e\n" + "\n".join(lines), "--no-time-column")
    assert importer.stored().to_pydict() == dict.fromkeys("abcde", numbers)


def test_odd_headers(importer):
    importer.load(',v,V,"Flow\n(m³/h) ",empty,\n1,2,3,4,,\n', "--no-time-column")
    assert importer.stored().column_names == ["column_1", "v", "V_2", "Flow (m³/h)", "empty"]


def test_a_file_without_a_header_keeps_its_first_row(importer):
    report = importer.load(CLEAN.split("\n", 1)[1])
    assert importer.stored()["column_3"].to_pylist() == [1234.5, -0.25, None]
    assert "no header" in notes(report)


def test_the_dialect_can_be_given(importer):
    flags = ["--delimiter=:", "--header-line=2", "--decimal=,", "--null=-999", "--no-time-column"]
    importer.load("x:y\n2023:2024\n1,500:-999\n1.000:7\n", *flags)
    assert importer.stored().to_pydict() == {"2023": [1.5, 1000], "2024": [None, 7]}


def test_headers_match_the_table_loosely(importer):
    importer.load("Time Stamp,device_id\n2024-01-01,a\n", "--series-key=DEVICE-ID")
    importer.load("Device ID ,time_stamp\nb,2024-01-02\n")
    assert importer.stored()["device_id"].to_pylist() == ["a", "b"]


def test_types_are_right_for_the_whole_file(importer):
    lines = [f"{i},{i},{i},{i},true\n" for i in range(60_000)]
    last = f"0.5,007,{'9' * 25},{2**63 - 1},FALSE\n"
    report = importer.load("late,zip,long_id,big,ok\n" + "".join(lines) + last, "--no-time-column")
    rows = importer.stored()
    assert rows.schema.types == [pa.float64(), pa.string(), pa.string(), pa.int64(), pa.bool_()]
    assert list(rows.slice(60_000).to_pylist()[0].values()) == [
        0.5,
        "007",
        "9" * 25,
        2**63 - 1,
        False,
    ]
    assert "line 60002" in notes(report)


def test_an_integer_is_not_rounded_into_a_double(importer):
    importer.load(f"v\n0.5\n{2**53 + 1}\n", "--no-time-column")
    assert importer.stored()["v"].to_pylist() == ["0.5", str(2**53 + 1)]
    importer.load("v\n0.5\n", "--no-time-column", table="a.d")
    assert "line 2: column 'v'" in importer.error(f"v\n{2**53 + 1}\n", table="a.d")


@pytest.mark.parametrize("text", ['a,v\nx,"1,234"\n', "a;v\nx;1.234\ny;987\n"])
def test_an_undecided_separator_is_an_error(importer, text):
    message = importer.error(text, "--no-time-column")
    assert "line 2: column 'v'" in message
    assert "--decimal" in message


def test_another_column_decides_the_decimal_mark(importer):
    importer.load("a;v\n0,5;1.234\n1,5;987\n", "--no-time-column")
    assert importer.stored().to_pydict() == {"a": [0.5, 1.5], "v": [1234, 987]}


def test_every_column_type_of_an_existing_table(importer, varve):
    schema = "i:int,f:float,d:decimal(5,2),day:date,t:time,u:uuid,b:boolean"
    varve("create", "a.t", "--schema", schema)
    uuid = "123e4567-e89b-12d3-a456-426614174000"
    importer.load(f"i,f,d,day,t,u,b\n7.0,0.5,-1.5,31 Jan 2024,7:45 PM,{uuid},1\n")
    assert varve.rows("FROM a.t") == [["7", "0.5", "-1.50", "2024-01-31", "19:45:00", uuid, "true"]]
    for column, value in [("i", 2**31), ("i", 1.5), ("d", 1.255), ("day", "2024-01-31 07:45")]:
        assert f"column '{column}': '{value}'" in importer.error(f"{column},b\n{value},true\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "2024-02-03,b\n", "in.csv: line 5: only 2 of 3 fields"),
        (CLEAN + "2024-02-03,b,1,5\n", "in.csv: line 5: 4 fields where 3"),
        ("ts,v\n2024-02-03,b,1\n2024-02-04,b,1\n", "line 2: 3 fields where 2"),
        (CLEAN + '2024-02-03,"b,1\n', "line 5: a quote is never closed"),
        (CLEAN + '2024-02-03,"b"c,1\n', "line 5: text follows a closing quote"),
        (CLEAN.encode() + b"2024-02-03,\xfc,1\n", "line 5: the text is not valid UTF-8"),
        ("ts,v\n2024-01-01,Температура\n".encode("cp1251"), "--encoding"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (zstd(CLEAN)[:-2], "cut short"),
        (b"PK\x03\x04 and so on", "Excel"),
        ("ts,v\n", "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_input_is_named_and_leaves_no_table(importer, varve, content, message):
    assert message in importer.error(content)
    varve.error("info", "a.t")


@pytest.mark.parametrize(("rule", "total"), [("last", 1948972.3227), ("first", 1948976.8777)])
def test_machine_temperature(importer, varve, rule, total):
    path = shared_data("real/nab_machine_temperature.csv")
    (table,) = varve.json("import", "a.t", path, "--dedup", rule)["tables"]
    assert (table["rows"], table["rows_replaced"]) == (22_683, 12)
    values = dict(zip(*importer.stored().to_pydict().values(), strict=True))
    assert sum(values.values()) == pytest.approx(total, abs=1e-4)
    assert (values[utc(2014, 1, 7, 2)] == 94.13972336) == (rule == "last")


def test_global_temperature(importer, varve):
    path = shared_data("real/global_temp_monthly.csv")
    assert "--series-key Source" in notes(varve.json("import", "a.t", path, "--dry-run"))
    varve("import", "a.t", path, "--series-key", "Source")
    rows = importer.stored().to_pydict()
    assert (rows["Source"].count("gcag"), rows["Source"].count("GISTEMP")) == (2095, 1728)
    assert sum(time.year < 1970 for time in rows["Year"]) == 2520
