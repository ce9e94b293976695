"""What holds for every format: inputs, all or nothing, rejects, dry runs and following."""

import csv
import json
import os
import signal
import subprocess
import threading
import time

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.importing import notes, utc

HEADER = "ts,device,v\n"


def readings(count):
    return HEADER + "".join(f"{1700000000 + i},d{i % 7},{i}\n" for i in range(count))


def test_a_late_error_changes_nothing(importer, varve):
    importer.load(readings(1))
    message = importer.error(readings(50_000) + '1700099999,"a\nb",1\n1700099999,a,oops\n')
    assert "in.csv: line 50004: column 'v': 'oops' is not a number" in message
    assert importer.stored().num_rows == 1
    assert varve.json("info", "a.t")["snapshots"] == 1


def test_rejects(importer, tmp_path):
    bad = ["soon,a,1", '1700000099,"a ""b""",oops', "1700000099,a"]
    rejects = tmp_path / "rejects.csv"
    report = importer.load(
        readings(9) + "\n".join(bad), "--rejects", rejects, "--series-key=device"
    )
    assert report["rows_rejected"] == 3
    assert sorted(importer.stored()["v"].to_pylist()) == list(range(9))
    with rejects.open(newline="") as file:
        saved = sorted(csv.DictReader(file), key=lambda row: row["line"])
    assert [(row["line"], row["text"]) for row in saved] == list(
        zip(["11", "12", "13"], bad, strict=True)
    )
    assert "column 'v': 'oops'" in saved[1]["reason"]


def test_rejects_that_cannot_be_saved_stop_the_import(importer, tmp_path):
    importer.load(readings(1))
    text = readings(9) + "soon,a,1\n"
    assert "overwrite the input" in importer.error(text, "--rejects", tmp_path / "in.csv")
    assert (tmp_path / "in.csv").read_text() == text
    assert "No space left" in importer.error(text, "--rejects", "/dev/full")
    assert importer.stored().num_rows == 1


def test_a_dry_run_shows_and_writes_nothing(importer, varve):
    report = importer.load(readings(9).replace(",", ";"), "--dry-run", "--series-key=device")
    (table,) = report["tables"]
    assert report["inputs"][0]["delimiter"] == ";"
    assert table["rows"] == 9
    assert table["contract"]["series-key"] == "device"
    assert [column["type"] for column in table["schema"]][:3] == ["timestamptz", "string", "long"]
    assert table["preview"][0][:3] == ["2023-11-14T22:13:20Z", "d0", "0"]
    assert "Would create a.t from 9 rows" in varve(
        "import", "a.t", "-", "--dry-run", input=readings(9)
    )
    assert not varve.warehouse.exists()


def test_new_columns_are_added_only_on_request(importer, varve):
    importer.load(readings(1))
    text = "ts,devise,unused\n1700000001,a,\n"
    assert "no column 'devise'" in importer.error(text)
    assert "did you mean 'device'" in importer.error(text)
    assert "'devise' is new" in notes(importer.load(text, "--add-columns"))
    assert varve.rows("SELECT device, devise FROM a.t ORDER BY ts") == [["d0", ""], ["", "a"]]


def test_append_needs_the_table_and_its_contract(importer, varve):
    path = importer.write(readings(2))
    assert "a.t" in varve.error("append", "a.t", path)
    varve("create", "a.t", "--from", path, "--time-column=ts", "--series-key=device")
    assert "series-key" in varve.error("append", "a.t", path, "--series-key=v")
    results = [varve.json("append", "a.t", path, "--batch-id=b1")["tables"][0] for _ in range(2)]
    assert [(result["rows"], result["duplicate"]) for result in results] == [(2, False), (0, True)]


def test_one_row_for_each_key_on_every_path(importer, varve):
    twice = HEADER + "2024-05-02T07:45Z,,1\n2024-05-02T07:45Z,,2\n"
    assert (
        importer.load(twice, "--series-key=device", "--dedup=last")["tables"][0]["rows_replaced"]
        == 1
    )
    importer.load(twice)
    assert varve.rows("SELECT v FROM a.t") == [["2"]]
    importer.load('{"ts":"2024-05-02T07:45Z","device":null,"v":3}', name="in.jsonl")
    assert varve.rows("SELECT v FROM a.t") == [["3"]]
    varve("sql", "INSERT INTO a.t (device, ts, v) VALUES (NULL, '2024-05-02 07:45:00Z', 4)")
    assert varve.rows("SELECT v FROM a.t") == [["4"]]


def test_a_folder_is_read_in_order_of_name(importer, varve, tmp_path):
    importer.write("TS;Device;V\n1700000000;a;10.5\n", "logs/day10.csv")
    importer.write("ts,device,v\n1700000000,a,9\n1700000001,a,9\n", "logs/day9.csv")
    importer.write('{"ts":1700000002,"device":"a","v":11}', "logs/more/day11.jsonl")
    importer.write("", "logs/empty.csv")
    importer.write("junk", "logs/.hidden")
    varve("import", "a.t", tmp_path / "logs", "--series-key=device", "--dedup=last")
    assert importer.stored().sort_by("ts")["v"].to_pylist() == [10.5, 9, 11]
    assert "nowhere.csv" in varve.error("import", "a.t", tmp_path / "nowhere.csv")


@pytest.mark.parametrize("count", [3, 100_000])
def test_standard_input(importer, varve, count):
    varve("import", "a.t", "-", input=readings(count))
    assert importer.stored()["v"].to_pylist() == list(range(count))


def test_a_named_pipe(importer, varve, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[readings(3)], daemon=True).start()
    varve("import", "a.t", tmp_path / "pipe")
    assert importer.stored().num_rows == 3


@pytest.mark.parametrize("head", ["", "ts,v\n" + "1700000000,1\n" * 9])
def test_a_line_past_the_limit(importer, head):
    path = importer.write(head + "1")
    os.truncate(path, 2**40)  # Sparse, and far too long to read to its end.
    message = importer.varve.error("import", "a.t", path)
    assert f"line {head.count(chr(10)) + 1}: the line is longer than the limit of 64 MiB" in message


def test_parquet(importer, varve, tmp_path):
    def write(name, ns, **columns):
        times = pa.array([ns], pa.timestamp("ns", "UTC"))
        pq.write_table(pa.table({"at": times, **columns}), tmp_path / name)
        return tmp_path / name

    first = write("1.parquet", 10**18, v=[1.5], tags=[["a"]])
    second = write("2.parquet", 10**18 + 1000, v=pa.array([2], pa.int8()))
    assert "The time column is 'at'" in notes(varve.json("import", "a.t", first, second))
    assert importer.stored().to_pydict() == {
        "at": [utc(2001, 9, 9, 1, 46, 40), utc(2001, 9, 9, 1, 46, 40, 1)],
        "v": [1.5, 2],
        "tags": [["a"], None],
    }
    assert "fine.parquet" in varve.error("append", "a.t", first, write("fine.parquet", 10**18 + 1))
    assert "separately" in varve.error("append", "a.t", first, importer.write(readings(1)))
    varve("append", "a.t", write("3.parquet", 10**18, w=[7]), "--add-columns")
    assert varve.rows("SELECT count(*), sum(w) FROM a.t") == [["3", "7"]]


class Follower:
    def __init__(self, varve, *arguments):
        self.process = subprocess.Popen(
            [*varve.prefix, *arguments, "-", "--follow", "--every=1s", "--json"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        watchdog = threading.Timer(30, self.process.kill)
        watchdog.daemon = True
        watchdog.start()

    def send(self, text):
        """Returns the report of the commit that follows."""
        self.process.stdin.write(text)
        self.process.stdin.flush()
        report = ""
        while not report.endswith("\n}\n"):
            line = self.process.stdout.readline()
            assert line, self.process.stderr.read()
            report += line
        return json.loads(report)


def test_a_feed_outgrows_its_first_types(varve):
    follower = Follower(varve, "import", "a.t", "--series-key=k")
    with follower.process as process:
        follower.send('{"ts":"2024-05-02T07:45:00Z","k":1,"v":20,"in":{"n":[1]}}\n')
        follower.send('{"ts":"2024-05-02T07:45:00.000000001Z","k":1,"v":20.5,"in":{"n":[0.5]}}\n')
        process.stdin.close()
        assert process.wait(60) == 0
    assert varve.rows('SELECT epoch_ns(ts) % 1000, k, v, "in".n[1] FROM a.t ORDER BY ts') == [
        ["0", "1", "20.0", "1.0"],
        ["1", "1", "20.5", "0.5"],
    ]


def test_rows_that_wait_for_their_commit_count_in_a_widening(varve, tmp_path):
    rejects = tmp_path / "rejects.csv"
    follower = Follower(varve, "import", "a.t", "--rejects", rejects)
    with follower.process as process:
        follower.send("ts,v\n1700000000,1\n")
        process.stdin.write(f"1700000001,{2**53 + 1}\n")
        process.stdin.flush()
        time.sleep(0.4)  # Usually into the next piece of the same commit.
        _, message = process.communicate("1700000002,1.5\n", 60)
    assert "not written" not in message
    assert varve.rows("SELECT count(*) FROM a.t") == [["2"]]
    assert len(rejects.read_text().splitlines()) == 2


def test_following_line_protocol_until_told_to_stop(varve):
    follower = Follower(varve, "append", "tg")
    with follower.process as process:
        follower.send("m,host=a v=1 1700000000\nm,host=a v=2")
        assert varve.rows("SELECT v FROM tg.m") == [["1.0"]]
        follower.send("5,w=3i 1700000001\nn v=4 1700000001\nn v=5")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert varve.rows("SELECT v, w FROM tg.m ORDER BY time") == [["1.0", ""], ["25.0", "3"]]
    assert varve.rows("SELECT v FROM tg.n") == [["4.0"]]


def test_following_tells_the_passes_of_a_repeated_hour_apart_across_commits(varve):
    follower = Follower(varve, "import", "a.t", "--series-key=name", "--timezone=Europe/Berlin")

    def lines(*rows):
        return "".join(f"2024-10-27 {row}\n" for row in rows)

    with follower.process as process:
        follower.send("ts,name,v\n" + lines("02:10,a,1", "02:50,a,2", "02:55,b,3"))
        report = follower.send(lines("02:10,a,4", "02:58,b,5"))
        assert "1 read as the earlier, 1 as the later" in str(report["notes"])
        process.communicate(lines("02:50,a,6", "02:05,b,7", "02:15,a,8", "03:00,a,9"), 60)
    stored = varve.rows("SELECT strftime(ts, '%H:%M'), v FROM a.t ORDER BY v")
    times = ["00:10", "00:50", "00:55", "01:10", "00:58", "01:50", "01:05", "01:15", "02:00"]
    assert [row[0] for row in stored] == times


def test_following_csv_keeps_the_header_and_saves_what_it_cannot_load(varve, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    follower = Follower(varve, "import", "a.t")
    with follower.process as process:
        follower.send(HEADER + "1699999999,a,0\n")
        assert follower.send("1700000000,a,1\n1700000001,a,2\n")["tables"][0]["rows"] == 2
        _, message = process.communicate("1700000002,a,oops\n1700000003,a,3\n", 60)
    assert process.returncode == 1
    assert "standard input: line 5: column 'v'" in message
    assert varve.rows("SELECT count(*) FROM a.t") == [["3"]]

    (saved,) = tmp_path.glob("varve-unloaded-*")
    assert str(saved) in message
    varve("append", "a.t", saved, "--null=oops")
    assert varve.rows("SELECT count(*), sum(v) FROM a.t") == [["5", "6"]]


def test_following_keeps_its_guesses_and_the_newest_header(varve):
    follower = Follower(varve, "import", "a.t")
    with follower.process as process:
        follower.send("ts;v;w\n13/01/2024;1,5;0,5\nts;w;v\n")
        process.communicate("01/02/2024;7;1.234\n", 60)
    assert varve.rows("SELECT ts::DATE, v, w FROM a.t ORDER BY ts") == [
        ["2024-01-13", "1.5", "0.5"],
        ["2024-02-01", "1234.0", "7.0"],
    ]


def test_earlier_rejects_outlast_whatever_follows(importer, varve, tmp_path):
    rejects = tmp_path / "rejects.csv"
    for _ in range(2):
        importer.load("time,v\n2024-01-01,1\nfirst,2\n", "--rejects", rejects, "--batch-id=1")
    importer.error("time,other\n2024-01-01,1\n", "--rejects", rejects)
    feed = "time,v\n2024-01-02,1\nsecond,2\n"
    varve("append", "a.t", "-", "--follow", "--rejects", rejects, input=feed)
    with rejects.open(newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)] == ["first,2", "second,2"]


@pytest.mark.parametrize("form", ["csv", "json", "jsonl"])
def test_an_export_imports_as_it_was(importer, varve, form):
    texts = ["", "NULL", "null", "\\N", "#N/A", "NA", " a ", "\t", '"', "=1", "\\x00", None]
    blobs = [b"\x00\xff", b"", b"NULL", b"\\x00", None, b"a"] * 2
    rows = pa.table(
        {
            "k": texts,
            "ts": [utc(2024, 1, 1)] * 12,
            "s": texts[::-1],
            "b": blobs,
            "f": pa.array([b"\\x"] * 12, pa.binary(2)),
            "n": range(12),
        }
    )
    pq.write_table(rows, importer.folder / "in.parquet")
    varve("import", "a.t", importer.folder / "in.parquet", "--series-key=k")
    schema = "k:string,ts:timestamptz,s:string,b:binary,f:fixed[2],n:long"
    varve("create", "a.u", "--schema", schema, "--time-column=ts", "--series-key=k")
    importer.load(varve("sql", "FROM a.t", "--format", form), name=f"out.{form}", table="a.u")
    assert importer.stored("a.u").sort_by("n").to_pylist() == rows.to_pylist()


@pytest.mark.parametrize("spelling", [r"\x00\xFFab", r"\x00ab\xFF", r"a\x00", r"\x00\x", r"\x0"])
def test_binary_in_another_spelling_is_refused(importer, varve, spelling):
    varve("create", "a.t", "--schema", "ts:timestamptz,b:binary", "--time-column=ts")
    assert "hexadecimal digits" in importer.error(f"ts,b\n2024-01-01,{spelling}\n")


def test_binary_comes_back_from_copy(importer, varve):
    values = [b"\0ab", b"=1", b"\xff", b"", None, b"\\x41", bytes(range(256))]
    rows = pa.table(
        {
            "n": range(len(values)),
            "b": values,
            "f": pa.array([b"\0ab"] * len(values), pa.binary(3)),
        }
    )
    source, copy = importer.folder / "in.parquet", importer.folder / "copy.csv"
    pq.write_table(rows, source)
    varve("sql", f"COPY (FROM '{source}') TO '{copy}'")
    varve("create", "a.t", "--schema", "n:long,b:binary,f:fixed[3]")
    varve("import", "a.t", copy)
    assert importer.stored().sort_by("n").to_pylist() == rows.to_pylist()

    query = f"SELECT b FROM read_csv('{copy}', types={{'b': 'BLOB'}}, allow_quoted_nulls=false)"
    assert [b for (b,) in duckdb.connect().sql(query).fetchall()] == values


@pytest.mark.parametrize("header", ["ts,s,v", '"ts","s","v"'])
def test_quotes_around_every_field_do_not_make_nulls_text(importer, header):
    importer.load(f'{header}\n"2024-01-01","","1"\n"2024-01-02","NULL",""\n"","",""\n')
    assert importer.stored().select(["s", "v"]).to_pydict() == {"s": [None, None], "v": [1, None]}
