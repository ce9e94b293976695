"""The benchmark's harness works, and notices when engines disagree. No timing is judged."""

import importlib
import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pyarrow as pa
import pytest
from support.paths import BUILD, ROOT

PEERS = {"varve", "duckdb", "timelake"}


def bench(*arguments):
    command = [sys.executable, "-m", "bench", *map(str, arguments)]
    environment = os.environ | {"VARVE_BUILD": str(BUILD.resolve())}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "workload",
    ["plant", *(pytest.param(name, marks=pytest.mark.slow) for name in ("fleet", "many"))],
)
def test_engines_agree_on_a_tiny_workload(workload, tmp_path):
    output = tmp_path / "results.json"
    choices = f"--size tiny --no-install --workloads {workload} --measures queries".split()
    done = bench(
        "run", *choices, "--peers", ",".join(PEERS), "--data", tmp_path, "--output", output
    )
    assert done.returncode == 0, done.stderr

    results = json.loads(output.read_text())["results"]
    assert {each["status"] for each in results if each["peer"] != "varve"} == {"ok"}
    counts = [each for each in results if each["question"] == "count"]
    assert len(counts) == 2 * len(PEERS)
    assert "Of 16 answers, 16 agree between engines" in done.stdout
    ElementTree.parse(output.with_suffix(".svg"))


@pytest.mark.slow
def test_a_thousand_clients_lose_no_line(tmp_path):
    output = tmp_path / "results.json"
    choices = "--size tiny --no-install --workloads plant --peers varve --measures clients"
    done = bench("run", *choices.split(), "--data", tmp_path, "--output", output)
    assert done.returncode == 0, done.stderr
    assert [each["status"] for each in json.loads(output.read_text())["results"]] == ["ok"] * 4
    assert "1,000 clients with a journal, growth of files" in done.stdout


@pytest.mark.slow
def test_engines_agree_after_each_change(tmp_path):
    choices = ["--size", "tiny", "--no-install", "--workloads", "changes", "--peers", "varve,delta"]
    done = bench("run", *choices, "--data", tmp_path, "--output", tmp_path / "results.json")
    assert done.returncode == 0, done.stderr
    assert "Of 18 answers, 12 agree between engines, 0 disagree" in done.stdout


def results_file(path, peer, seconds, answer):
    run = {"command": f"ran {peer}", "started": "", "hardware": "h", "revision": "", "seed": 1}
    key = {"dataset": "plant, tiny", "peer": peer}
    results = [
        key | {"measure": "bulk", "figures": {"seconds": seconds}},
        key | {"measure": "csv", "status": "timed out" if peer == "duckdb" else "not run"},
        key
        | {"measure": "maintained/count", "figures": {"seconds": 1}}
        | {"question": "count", "answer": answer},
    ]
    path.write_text(json.dumps({"runs": [run], "versions": {}, "results": results}))
    return path


def test_a_merged_report_shows_losses_absences_and_disagreements(tmp_path):
    files = [
        results_file(tmp_path / "a.json", "varve", 2.0, [1, 7]),
        results_file(tmp_path / "b.json", "duckdb", 1.0, [1, 8]),
    ]
    done = bench("report", *files, "--output", tmp_path / "merged.json")
    assert done.returncode == 1
    assert "ANSWERS DISAGREE on `count`" in done.stdout
    assert "| DuckDB | **timed out** |" in done.stdout
    (row,) = [line for line in done.stdout.splitlines() if "| Bulk load | DuckDB | 0.500" in line]
    assert "**loss**" in row

    page = copy_of_the_page(tmp_path)
    for _ in range(2):
        assert bench("publish", *files, "--root", tmp_path).returncode == 0
    assert page.read_text().count("| Bulk load | DuckDB **0.50** |") == 1
    assert "## Method" in page.read_text()
    tables = (tmp_path / "bench" / "tables" / "workloads.md").read_text()
    assert row in tables and "ran duckdb" in tables


def copy_of_the_page(root):
    page = root / "docs" / "performance.md"
    page.parent.mkdir()
    page.write_text((ROOT / "docs" / "performance.md").read_text())
    return page


def test_analysts_queries_agree_with_duckdb_whose_times_can_be_reused(tmp_path):
    def analyst(name, *choices):
        output = tmp_path / f"{name}.json"
        common = ["--size", "tiny", "--no-install", "--data", tmp_path, "--output", output]
        done = bench("analyst", *common, *choices)
        assert done.returncode == 0, done.stdout + done.stderr
        results = json.loads(output.read_text())["results"]
        assert {each["status"] for each in results} == {"ok"}
        return {(each["measure"], each["peer"]): each for each in results}

    first = analyst("first", "--peers", "varve,duckdb")
    assert sum(peer == "duckdb" for _, peer in first) > 100

    # Another draw changes the text of the one query, and not that of the other.
    choices = ["--match", "hour-of-day|time/drawn-1", "--draw", 2, "--peers", "varve"]
    again = analyst("again", *choices, "--reuse", tmp_path / "first.json")
    kept = ("time/hour-of-day", "duckdb")
    assert set(again) == {kept, ("time/hour-of-day", "varve"), ("time/drawn-1", "varve")}
    assert again[kept] == first[kept]

    page = copy_of_the_page(tmp_path)
    others = page.read_text().partition("<!-- /analyst -->")[2]
    assert bench("publish", tmp_path / "again.json", "--root", tmp_path).returncode == 0
    assert "| Geometric mean | DuckDB " in page.read_text() and page.read_text().endswith(others)
    assert "1 of 2 queries" in (tmp_path / "bench" / "tables" / "analyst.md").read_text()


def test_a_digest_ignores_row_order_and_nothing_else(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    answers = importlib.import_module("bench.answers")

    def same(keys, values):
        expected = answers.digest(pa.table({"k": ["a", "b", "c"], "v": [1.0, 2.0, None]}))
        return answers.agree(expected, answers.digest(pa.table({"k": keys, "v": values})))

    assert same(["c", "a", "b"], [None, 1, 2])
    assert not same(["a", "b", "c"], [2.0, 1.0, None])
    assert not same(["a", "b", "c"], [1.0, 2.0, 0.0])
    assert not same(["a", "b", "d"], [1.0, 2.0, None])
    assert not same(["a", "b", "c"], [1.0, 2.000001, None])


def test_a_digest_tells_which_number_a_value_is_grouped_under(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    answers = importlib.import_module("bench.answers")

    def digest(hours):
        return answers.digest(pa.table({"hour": hours, "mean": [0.5, 1.5]}))

    assert answers.agree(digest([6, 7]), digest([6.0, 7.0]))
    assert not answers.agree(digest([6, 7]), digest([7, 6]))


@pytest.mark.parametrize(
    "peers", ["varve", pytest.param("varve,victoriametrics", marks=pytest.mark.peers)]
)
def test_servers_hold_what_the_devops_load_sent(peers, tmp_path):
    output = tmp_path / "results.json"
    choices = f"--size tiny --no-install --workloads devops --peers {peers}".split()
    done = bench("run", *choices, "--data", tmp_path, "--output", output)
    assert done.returncode == 0, done.stderr

    (text,) = [file.read_text() for file in tmp_path.glob("*.lp")]
    fields = [line.split()[1].split(",") for line in text.splitlines()]
    sums = [sum(int(row[i].split("=")[1][:-1]) for row in fields) for i in range(10)]
    results = json.loads(output.read_text())["results"]
    assert [(each["peer"], each["answer"]) for each in results if each["measure"] == "load"] == [
        (peer, [len(fields), *sums]) for peer in peers.split(",")
    ]
    timed = [each for each in results if "/" in each["measure"]]
    assert len(timed) == 3 * 15 and all(each["figures"]["seconds"] > 0 for each in timed)
    assert next(each for each in timed if each["question"] == "lastpoint")["answer"][0] == 100
