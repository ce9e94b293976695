"""JSON Lines and JSON arrays."""

import json

import pytest
from support.importing import notes, utc

RECORDS = [
    {"ts": "2024-05-02T07:45:00Z", "name": 'é😀"\n', "n": 1, "at": {"x": 1.5, "tags": ["a", None]}},
    {"n": 2.5, "ts": "2024-05-02T07:46:00Z", "name": None, "at": {"tags": []}, "ok": True},
    {"ts": "2024-05-02T07:47:00Z", "name": "007"},
]
COLUMNS = {
    "ts": [utc(2024, 5, 2, 7, minute) for minute in (45, 46, 47)],
    "name": ['é😀"\n', None, "007"],
    "n": [1.0, 2.5, None],
    "at": [{"x": 1.5, "tags": ["a", None]}, {"x": None, "tags": []}, None],
    "ok": [None, True, None],
}
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
RESPELLINGS = {
    "lines": LINES,
    "unescaped": "\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS),
    "crlf and blanks": LINES.replace("\n", "\r\n \r\n"),
    "cr": LINES.replace("\n", "\r"),
    "utf-16": LINES.encode("utf-16"),
    "array": json.dumps(RECORDS, separators=(",", ":")),
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
}


@pytest.mark.parametrize("content", RESPELLINGS.values(), ids=RESPELLINGS)
def test_a_respelling_gives_the_same_table(importer, content):
    importer.load(content, name="export")
    assert importer.stored().to_pydict() == COLUMNS


def test_an_array_longer_than_a_chunk(importer):
    records = [{"i": i, "s": "}]\\", "l": [[i], []]} for i in range(30_000)]
    importer.load(json.dumps(records), "--no-time-column", name="in.json")
    assert importer.stored().to_pylist() == records


def test_values_of_mixed_kinds_keep_their_text(importer):
    text = '{"v":1.50,"id":"12"}\n{"v":{"a":[1]},"id":"13"}\n{"v":"x"}\n'
    report = importer.load(text, "--no-time-column", name="in.jsonl")
    assert importer.stored().to_pydict() == {
        "v": ["1.50", '{"a":[1]}', "x"],
        "id": ["12", "13", None],
    }
    assert "Column 'id' stays text" in notes(report)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES + '{"ts": oops}\n', "in.json: line 4: bad JSON: expected a value at 'oops}'"),
        (LINES + '{"n": 1, "n": 2}\n', "line 4: the key 'n' appears twice"),
        (LINES + '{"name": "\\ud83d"}\n', "line 4: bad JSON: expected a valid escape"),
        (LINES + '{"n": 1}\n', "line 4: column 'ts' has no value"),
        ('[\n{"ts": "2024-01-01"},\n', "line 3: the JSON ends where ']' is expected"),
        ("[1, 2]", "expected an object"),
        ('{"a":' + "[" * 100 + "]" * 100 + "}", "limit of 64"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_json(importer, content, message):
    assert message in importer.error(content, name="in.json")


def test_an_unknown_nested_key_is_not_dropped(importer):
    importer.load(LINES, name="in.jsonl")
    message = importer.error('{"ts":"2024-05-03","at":{"y":1}}', name="in.jsonl")
    assert "line 1: column 'at' has no field 'y'" in message


def test_objects_fill_a_map(importer, tmp_path):
    schema = "n:int,tags:map<string,double>,more:list<map<int,string>>"
    importer.varve("create", "a.t", "--schema", schema, "--no-time-column")
    text = (
        '{"n":1,"tags":{"a":1,"null":2.5},"more":[{"7":"x"},{"8":"y","7":null}]}\n'
        '{"n":2,"tags":{}}\n'
        '{"n":3,"tags":{"b":"oops"}}\n'
        '{"n":4,"tags":{"b":null}}\n'
        '{"n":5,"more":[{},{"1":"z"},{"k":"z"}]}\n'
        '{"n":6,"more":[{"NA":"z"}]}\n'
        '{"n":7}\n'
        '{"n":8,"more":[{"1":"a","01":"b"}]}\n'
    )
    assert "line 3" in importer.error(text, name="in.jsonl")
    importer.load(text, "--rejects", tmp_path / "bad.csv", name="in.jsonl")
    assert importer.stored().to_pylist() == [
        {"n": 1, "tags": [("a", 1), ("null", 2.5)], "more": [[(7, "x")], [(7, None), (8, "y")]]},
        {"n": 2, "tags": [], "more": None},
        {"n": 4, "tags": [("b", None)], "more": None},
        {"n": 7, "tags": None, "more": None},
    ]


def test_add_columns_reaches_into_structs_and_lists(importer):
    importer.load(json.dumps({"ts": 1700000000, "at": {"x": 1, "l": [{"a": 1}]}}), name="a.json")
    text = json.dumps({"ts": 1700000001, "at": {"X": 2, "y": "é", "l": [{"b": {"c": 1.5}}]}})
    assert "--add-columns adds it" in importer.error(text, name="b.json")
    importer.load(text, "--add-columns", "--dry-run", name="b.json")
    assert importer.select('SELECT "at" FROM a.t') == [{"at": {"x": 1, "l": [{"a": 1}]}}]
    importer.load(text, "--add-columns", name="b.json")
    assert [row["at"] for row in importer.select("FROM a.t ORDER BY ts")] == [
        {"x": 1, "l": [{"a": 1, "b": None}], "y": None},
        {"x": 2, "l": [{"a": None, "b": {"c": 1.5}}], "y": "é"},
    ]


def test_a_key_is_not_taken_for_the_one_that_came_in_its_place_before(importer):
    records = []
    for length in range(1, 19):
        usual = "k" * length
        keys = [usual, *(f"{usual[:at]}x{usual[at + 1 :]}" for at in range(length)), usual + "k"]
        records += [{f"o{length}": {key: i}} for i, key in enumerate(keys)]
    records += [{"escapes": {"a\\u00e9": 1}}, {"escapes": {"aé": 2}}]
    importer.load("\n".join(map(json.dumps, records)), "--no-time-column", name="in.jsonl")

    def present(row):
        return {
            k: present(v) if isinstance(v, dict) else v for k, v in row.items() if v is not None
        }

    assert list(map(present, importer.stored().to_pylist())) == records


@pytest.mark.parametrize(
    "bad", ['{"a":1,}', '{"a":1,"a":2}', '{"a":1 "b":2}', '{"a":1,"b":"x}', '{"a":nul}', '{"a":1']
)
def test_a_bad_row_with_the_usual_keys_is_refused(importer, bad):
    content = f'{{"a":1,"b":"x"}}\n{bad}\n{{"a":1,"b":"x"}}\n'
    assert "line 2" in importer.error(content, "--no-time-column", name="in.jsonl")
