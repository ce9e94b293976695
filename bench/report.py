"""The results as Markdown."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bench.analyst.report import Report, is_analyst
from bench.changes import report as changes
from bench.devops import queries as devops
from bench.peers import NAMES
from bench.queries import QUERIES
from bench.results import OK, Result, Results
from bench.score import Score
from bench.scores import STATES, Scorer, answer_groups, scores
from bench.units import describe, duration, number

TITLES = {
    "bulk": "Bulk load",
    "stream": "Streamed load",
    "maintain": "Maintain after it; live bytes",
    "compact": "Full compaction",
    "compacted/one_hour": "One hour of one series",
    "tenth/bulk": "Bulk load of a tenth",
    "tenth/compact": "Compaction of a tenth",
    "tenth/compacted/one_hour": "One hour of one series, in a tenth",
    "rollup/daily_all": "Daily figures from a rollup",
    "csv": "CSV import",
    "s3/latest_all": "S3, latest values",
    "s3/one_hourly": "S3, one series",
    "commit/fresh": "Commit",
    "commit/series": "Commit, many series",
    "commit/history": "Commit, long history",
    "writer/rows": "Rows one at a time; bytes written",
    "writer/day": "A gateway's day; bytes written",
    "load": "Line protocol over HTTP",
    "bind": "A Kafka topic of JSON",
    "clients/early": "1,000 clients, early",
    "clients/late": "1,000 clients, late",
    "journaled/early": "1,000 clients with a journal, early",
    "journaled/late": "1,000 clients with a journal, late",
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in rows]
    if lines:
        yield "\n".join(
            [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
            + [f"| {line} |" for line in lines]
        )


def score_row(score: Score) -> list[str]:
    value = goal = ""
    if score.value is not None:
        value = number(score.value) + score.unit if score.unit else f"{score.value:g}"
    if score.goal is not None:
        goal = f"{'at most' if score.at_most else 'at least'} {score.goal:.3g}{score.unit}"
    verdict = score.verdict if score.verdict in ("met", "") else f"**{score.verdict}**"
    return [score.measure, score.against, value, goal, verdict, score.note]


def checks(results: Results) -> Iterator[str]:
    questions = answer_groups(results)
    disputed = {key: groups for key, groups in questions.items() if len(groups) > 1}
    for (dataset, question), groups in disputed.items():
        yield f"**ANSWERS DISAGREE on `{question}` ({dataset}).**"
        rows = [
            [
                ", ".join(f"{NAMES[each.peer]} ({each.measure})" for each in group),
                str(group[0].answer),
            ]
            for group in groups
        ]
        yield from table(["Given by", "Rows, then checksums"], rows)
    agreed = [groups[0] for groups in questions.values() if len(groups) == 1]
    shared = sum(len({result.peer for result in group}) > 1 for group in agreed)
    if questions:
        yield (
            f"Of {len(questions)} answers, {shared} agree between engines, {len(disputed)} "
            f"disagree and {len(agreed) - shared} came from one engine alone."
        )


def query_table(scorer: Scorer, state: str) -> Iterator[str]:
    def cell(result: Result | None) -> str:
        if result is None or result.status != OK:
            return result.status if result else ""
        names = [name for name in ("seconds", "cold") if name in result.figures]
        return " / ".join(duration(result.figures[name]) for name in names)

    found = [each for each in scorer.results.of(scorer.dataset) if each.measure.startswith(state)]
    peers = [peer for peer in NAMES if any(each.peer == peer for each in found)]
    rows = []
    for query, title in QUERIES.items():
        measure = f"{state}/{query}"
        cells = [cell(scorer.results.find(scorer.dataset, measure, peer)) for peer in peers]
        lag = scorer.lag(measure)
        behind = "" if lag is None else f"**{number(lag)}**" if lag > 1 else number(lag)
        if any(cells):
            rows.append([title, *cells, behind])
    header = [f"Warm / cold, {STATES[state]}", *(NAMES[peer] for peer in peers), "Varve / fastest"]
    yield from table(header, rows)


def devops_table(scorer: Scorer) -> Iterator[str]:
    columns = [
        (state, peer)
        for state in devops.STATES
        for peer in NAMES
        if scorer.figure(f"{state}/lastpoint", peer)
    ]
    rows = [
        [query, *(duration(scorer.figure(f"{s}/{query}", peer) or 0) for s, peer in columns)]
        for query in (devops.QUERIES if columns else [])
    ]
    titles = (f"{NAMES[peer]}, {devops.STATES[state]}" for state, peer in columns)
    yield from table(["Time for each query", *titles], rows)


def other_figures(results: list[Result]) -> Iterator[str]:
    rows = [
        [title, NAMES[each.peer], describe(each), each.note]
        for measure, title in TITLES.items()
        for each in results
        if each.measure == measure and each.status == OK
    ]
    yield from table(["Measure", "Engine", "Figures", "Note"], rows)


def absences(results: list[Result]) -> Iterator[str]:
    causes = defaultdict(list)
    for each in results:
        if each.status != OK:
            causes[NAMES[each.peer], f"**{each.status}**", each.note].append(each.measure)
    rows = [[*cause, ", ".join(measures)] for cause, measures in causes.items()]
    yield from table(["Engine", "Outcome", "Why", "Measures"], rows)


def origin(results: Results) -> str:
    first = results.runs[0]
    return f"Measured on {first.started[:10]} on {first.hardware}, with seed {first.seed}."


def provenance(results: Results) -> Iterator[str]:
    versions = ", ".join(f"{NAMES[peer]} {version}" for peer, version in results.versions.items())
    yield origin(results)
    yield f"Versions: {versions}."
    lines = [f"{run.command}    # {run.seconds:.0f} s, at {run.revision}" for run in results.runs]
    yield "\n".join(["```sh", *lines, "```"])


def markdown(results: Results, chart: str) -> str:
    """`chart` is the address of the picture, from where the text will be, or empty."""
    blocks = [*provenance(results), *checks(results)]
    blocks += [f"![Varve against its peers]({chart})"] if chart else []
    for dataset in results.datasets():
        scorer = Scorer(results, dataset)
        blocks.append(f"### {dataset}")
        header = ["Measure", "Against", "Ratio", "Target", "Verdict", "Note"]
        blocks += table(header, map(score_row, scores(results, dataset)))
        blocks += absences(results.of(dataset))
        if is_analyst(dataset):
            analyst = Report(results, dataset)
            for header, *rows in (analyst.by_kind(), analyst.by_query()):
                blocks += table(header, rows)
        if changes.is_changes(dataset):
            header, *rows = changes.Report(results, dataset).by_change()
            blocks += table(header, rows)
        for state in STATES:
            blocks += query_table(scorer, state)
        blocks += devops_table(scorer)
        blocks += other_figures(results.of(dataset))
    return "\n\n".join(blocks) + "\n"
