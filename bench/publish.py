"""Writes results into the repository: the full tables, and the ratios on the manual's page.

Some workloads are published apart, so that a run of one leaves the others' figures.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from bench import chart, report
from bench.results import Results
from bench.score import Score
from bench.scores import scores

APART = ("analyst", "changes", "devops", "writer")
OF_THE_WRITER = ("writer/", "clients/", "journaled/")
HEADLINES = (
    "Bulk load",
    "Streamed load",
    "CSV import",
    "Commit, median",
    "Full compaction, time",
    "Live bytes",
    "Warm queries after maintain",
    "Cold queries after maintain",
    "S3, one series, time",
)


def rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def span(same: list[Score]) -> str:
    """One measure against one peer, over the workloads."""
    values = sorted(each.value for each in same if each.value)
    text = "\N{EN DASH}".join(dict.fromkeys(map(rounded, (values[0], values[-1]))))
    short = any(each.verdict in ("missed", "loss") for each in same)
    return f"{same[0].against} {f'**{text}**' if short else text}"


def ratios(every: list[Score], headlines: Iterable[str]) -> str:
    groups: defaultdict[str, defaultdict[str, list[Score]]] = defaultdict(lambda: defaultdict(list))
    for score in every:
        if score.value:
            groups[score.measure][score.against].append(score)
    rows = [
        [measure, ", ".join(map(span, groups[measure].values()))]
        for measure in dict.fromkeys(headlines)
        if measure in groups
    ]
    verdicts = Counter(each.verdict for each in every if each.goal is not None)
    tally = f"{verdicts['met']} of {verdicts.total()} targets are met."
    return "\n\n".join([*report.table(["Measure", "Ratio"], rows), tally])


def with_block(page: str, name: str, text: str) -> str:
    before, begin, rest = page.partition(f"<!-- {name} -->\n")
    _, end, after = rest.partition(f"<!-- /{name} -->\n")
    if not end:
        raise ValueError(f"the page has no block of figures for {name}")
    return f"{before}{begin}\n{text}\n\n{end}{after}"


def part_of(dataset: str, measure: str) -> str:
    name = "writer" if measure.startswith(OF_THE_WRITER) else dataset.partition(",")[0]
    return name if name in APART else "workloads"


def publish(results: Results, root: Path) -> None:
    page = root / "docs" / "performance.md"
    text = page.read_text()
    for name in (*APART, "workloads"):
        found = {key: each for key, each in results.by_key.items() if part_of(*key[:2]) == name}
        if not found:
            continue
        part = replace(results, by_key=found)
        every = [score for dataset in part.datasets() for score in scores(part, dataset)]
        summary = ratios(every, [each.measure for each in every] if name in APART else HEADLINES)
        link = f"[All figures](../bench/tables/{name}.md)."
        text = with_block(text, name, f"{summary} {report.origin(part)} {link}")

        picture = "" if name in APART else "../../docs/performance.svg"
        tables = root / "bench" / "tables" / f"{name}.md"
        tables.parent.mkdir(parents=True, exist_ok=True)
        heading = f"# Figures: {name}\n\nWritten by `python -m bench publish`.\n\n"
        tables.write_text(heading + report.markdown(part, picture))
        if picture:
            page.with_suffix(".svg").write_text(chart.svg(part))
    page.write_text(text)
