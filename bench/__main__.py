"""The benchmark's command line."""

import argparse
import contextlib
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

from bench import chart, loop, machine, measures, report
from bench.analyst import run as analyst
from bench.changes import rows as changed_rows
from bench.changes import run as changes
from bench.dataset import Dataset
from bench.devops import lines as devops_lines
from bench.devops import run as devops
from bench.environments import (
    BUILD,
    DEPS,
    ROOT,
    InstallError,
    isolate_from_cloud,
    peer_python,
)
from bench.peers import NAMES
from bench.publish import publish
from bench.queries import QUERIES
from bench.results import FAILED, TIMED_OUT, Results, Run, merge
from bench.scores import answer_groups
from bench.session import Session
from bench.sizes import SIZES
from bench.workloads import WORKLOADS

ANALYST = "analyst"
CHANGES = "changes"
DEVOPS = "devops"


def dataset(options: argparse.Namespace, workload: str) -> Dataset:
    return Dataset(options.data.resolve(), workload, options.size, options.seed)


def devops_shapes(options: argparse.Namespace) -> list[devops_lines.Lines]:
    if DEVOPS not in options.workloads or not {devops.MEASURE, "queries"} & set(options.measures):
        return []
    return list(devops_lines.shapes(options.data.resolve(), options.size, options.seed))


def prepare(options: argparse.Namespace) -> int:
    for peer in [] if options.no_install else options.peers:
        with contextlib.suppress(InstallError):  # Each of its measures will tell.
            peer_python(peer)
    for lines in devops_shapes(options):
        lines.generate()
    for name in options.workloads if options.measures != ["commit"] else []:
        if name == CHANGES and CHANGES in options.measures:
            changed_rows.generate(dataset(options, "plant"))
        if name in (CHANGES, DEVOPS):
            continue
        each = dataset(options, name)
        if name == ANALYST:
            if "queries" in options.measures:
                analyst.generate(each)
            continue
        each.generate()
        if measures.wants_csv(options.measures, each):
            each.generate_csv()
    return 0


def write_report(results: Results, output: Path) -> int:
    """Puts the table and the chart beside the JSON. Gives 1 if Varve failed or answers differ."""
    results.save(output)
    picture = output.with_suffix(".svg")
    picture.write_text(chart.svg(results))
    text = report.markdown(results, picture.name)
    output.with_suffix(".md").write_text(text)
    print(text)
    print(f"Wrote {output}, and .md and .svg beside it.", file=sys.stderr)

    problems = [
        f"ANSWERS DISAGREE: {question} ({name})"
        for (name, question), groups in answer_groups(results).items()
        if len(groups) > 1
    ] + [
        f"VARVE {each.status.upper()}: {each.measure} ({each.dataset}): {each.note}"
        for each in results.by_key.values()
        if each.peer == "varve" and each.status in (FAILED, TIMED_OUT)
    ]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


@contextlib.contextmanager
def open_session(options: argparse.Namespace) -> Iterator[Session]:
    command = os.environ.get("BENCH_COMMAND") or f"python -m bench {shlex.join(sys.argv[1:])}"
    now = datetime.now(UTC).isoformat(timespec="seconds")
    results = Results([Run(command, now, machine.hardware(), machine.revision(), options.seed)])
    output = options.output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix="tables-") as scratch:
        session = Session(
            options.peers, options.measures, options.queries, Path(scratch), output, results
        )
        if options.no_install:
            session.pythons = dict.fromkeys(NAMES, Path(sys.executable))
        yield session


def run(options: argparse.Namespace) -> int:
    print("Installing peers and generating data, where missing.", file=sys.stderr)
    prepare(options)
    with open_session(options) as session:
        if "commit" in options.measures and set(options.workloads) & set(WORKLOADS):
            measures.commits(session, dataset(options, "many"))
        for lines in devops_shapes(options):
            devops.run(session, lines)
        session.clear()
        for name in options.workloads:
            if name in WORKLOADS:
                measures.run_workload(session, dataset(options, name))
            elif name == CHANGES and CHANGES in options.measures:
                changes.run(session, dataset(options, "plant"))
            elif name == ANALYST and "queries" in options.measures:
                analyst.run(session, dataset(options, name), analyst.Choices(reload=True))
    return write_report(session.results, session.output)


def run_analyst(options: argparse.Namespace) -> int:
    rows = dataset(options, ANALYST)
    if options.list:
        for query in analyst.chosen(rows, analyst.Choices(options.match, options.draw)):
            print(f"-- {query.name}\n{query.question};")
        return 0
    earlier = merge(options.reuse) if options.reuse else None
    if earlier and (earlier.runs[0].seed, earlier.runs[0].hardware) != (
        options.seed,
        machine.hardware(),
    ):
        raise ValueError("the results to reuse are from another seed or machine")
    with open_session(options) as session:
        session.results.runs[:0] = earlier.runs if earlier else []
        choices = analyst.Choices(options.match, options.draw, earlier, options.reload)
        analyst.run(session, rows, choices)
    return write_report(session.results, session.output)


def merge_reports(options: argparse.Namespace) -> int:
    return write_report(merge(options.files), options.output)


def publish_results(options: argparse.Namespace) -> int:
    publish(merge(options.files), options.root)
    return 0


def run_loop(options: argparse.Namespace) -> int:
    for target in options.targets:
        each = dataset(options, options.workload)
        loop.loop(each, target, options.state, options.seconds, options.reload)
    return 0


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.replace(",", " ").split()
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(known)}")
        return names or list(known)

    return parse


def add_data_options(parser: argparse.ArgumentParser, size: str) -> None:
    parser.add_argument("--size", choices=SIZES, default=size)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--data", type=Path, default=DEPS / "bench" / "data", help="for inputs")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench")
    verbs = parser.add_subparsers(required=True)

    def verb(name: str, action: Callable[..., int], purpose: str) -> argparse.ArgumentParser:
        each = verbs.add_parser(name, help=purpose, description=purpose)
        each.set_defaults(action=action)
        return each

    running = verb("run", run, "Measure, and write the results as JSON, Markdown and SVG.")
    preparing = verb("prepare", prepare, "Only install the peers and generate the data.")
    merging = verb("report", merge_reports, "Merge results into one report.")
    publishing = verb("publish", publish_results, "Rewrite the tables and the manual's ratios.")
    analysing = verb("analyst", run_analyst, "Run analysts' queries on tables that are kept.")
    looping = verb("loop", run_loop, "Repeat Varve's queries or loads in this process.")

    lists: dict[str, Collection[str]] = {
        "peers": NAMES,
        "workloads": [*WORKLOADS, ANALYST, CHANGES, DEVOPS],
        "measures": measures.MEASURES,
        "queries": QUERIES,
    }
    for each in (running, preparing):
        add_data_options(each, "default")
        for name, known in lists.items():
            each.add_argument(f"--{name}", type=some_of(known), default="", help=", ".join(known))
    for each in (running, preparing, analysing):
        each.add_argument("--no-install", action="store_true", help="use this Python's peers")
    for each in (running, merging):
        each.add_argument("--output", type=Path, default=BUILD / "bench" / "results.json")
    for each in (merging, publishing):
        each.add_argument("files", type=Path, nargs="+", help="the later of two results counts")
    publishing.add_argument("--root", type=Path, default=ROOT, help="of the repository")

    add_data_options(analysing, "default")
    analysing.set_defaults(measures=[], queries=[])
    analysing.add_argument("--peers", type=some_of(analyst.PEERS), default="", help="to run")
    analysing.add_argument("--match", default="", help="a pattern for names")
    analysing.add_argument("--draw", type=int, help="a seed for the queries alone")
    analysing.add_argument("--reuse", type=Path, nargs="+", help="results that have peers' times")
    analysing.add_argument("--reload", action="store_true", help="load Varve's tables anew")
    analysing.add_argument("--list", action="store_true", help="only print the queries")
    analysing.add_argument("--output", type=Path, default=BUILD / "bench" / "analyst.json")

    add_data_options(looping, "small")
    looping.add_argument("targets", type=some_of(loop.TARGETS), help=", ".join(loop.TARGETS))
    looping.add_argument("--workload", choices=WORKLOADS, default="plant")
    looping.add_argument("--state", choices=("streamed", "maintained"), default="maintained")
    looping.add_argument("--seconds", type=float, default=2, help="for each target")
    looping.add_argument("--reload", action="store_true", help="load the kept table anew")
    return parser


def main() -> int:
    options = make_parser().parse_args()
    isolate_from_cloud()
    try:
        return int(options.action(options))
    except (OSError, ValueError, re.error) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
