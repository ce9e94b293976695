"""The workload's ratios, and its table of queries."""

from collections.abc import Iterator
from statistics import geometric_mean

from bench.analyst.query import FURTHER, PLANNED, UNPLANNED, kind_of
from bench.peers import NAMES
from bench.results import OK, Result, Results
from bench.score import Score, ratio
from bench.units import duration, number

GOALS = {"duckdb": 5, "clickhouse": 3, "timelake": 5}
APPLIES = dict.fromkeys(PLANNED, "yes") | {UNPLANNED: "no"}
FIXED_COSTS = {
    "small/new-text": "A small query with new text",
    "whole/scan": "A whole table to Arrow, by `scan`",
    "whole/sql": "A whole table to Arrow, by SQL",
}


def is_analyst(dataset: str) -> bool:
    return dataset.startswith("analyst,")


class Report:
    def __init__(self, results: Results, dataset: str) -> None:
        self.results = results
        self.dataset = dataset
        found = [each for each in results.of(dataset) if "/" in each.measure]
        self.names = sorted({each.measure for each in found})
        self.peers = [peer for peer in GOALS if any(each.peer == peer for each in found)]

    def lead(self, name: str, peer: str, figure: str = "seconds") -> float | None:
        """None unless both sides answered the same question."""
        sides = [self.results.find(self.dataset, name, each) for each in (peer, "varve")]
        theirs, ours = (each if each and each.status == OK else None for each in sides)
        if not theirs or not ours or theirs.question != ours.question:
            return None
        return ratio(theirs.figures[figure], ours.figures[figure])

    def of_kinds(self, *kinds: str) -> list[str]:
        return [name for name in self.names if kind_of(name) in kinds]

    def mean(self, names: list[str], peer: str, figure: str = "seconds") -> float | None:
        leads = [lead for name in names if (lead := self.lead(name, peer, figure))]
        return geometric_mean(leads) if leads else None

    def worst(self, title: str, names: list[str], goal: float) -> Iterator[Score]:
        leads = {name: lead for name in names if (lead := self.lead(name, "duckdb"))}
        if leads:
            name = min(leads, key=leads.__getitem__)
            under = sum(lead < goal for lead in leads.values())
            note = f"{name}; {under} of {len(leads)} are under"
            yield Score(title, NAMES["duckdb"], leads[name], goal, note)

    def means(self, title: str, names: list[str]) -> Iterator[Score]:
        for peer in self.peers if names else ():
            counted = sum(self.lead(name, peer) is not None for name in names)
            note = f"{counted} of {len(names)} queries"
            if by_cpu := self.mean(names, peer, "cpu"):
                note += f"; {number(by_cpu)} by CPU time"
            yield Score(title, NAMES[peer], self.mean(names, peer), GOALS[peer], note)

    def scores(self) -> Iterator[Score]:
        yield from self.means("Geometric mean", self.of_kinds(*PLANNED, UNPLANNED))
        for kind, title in FURTHER.items():
            yield from self.means(title, self.of_kinds(kind))
        yield from self.worst("Worst query where the planner applies", self.of_kinds(*PLANNED), 1)
        yield from self.worst("Worst query where it does not", self.of_kinds(UNPLANNED), 0.8)
        for prefix, title in FIXED_COSTS.items():
            yield from self.worst(
                title, [name for name in self.names if name.startswith(prefix)], 1
            )

    def by_kind(self) -> Iterator[list[str]]:
        """The header, then the rows."""
        yield ["Kind", "Queries", *(NAMES[peer] for peer in self.peers)]
        for kind in (*PLANNED, UNPLANNED) if self.peers else ():
            if names := self.of_kinds(kind):
                means = [lead_cell(self.mean(names, peer)) for peer in self.peers]
                yield [kind, str(len(names)), *means]

    def by_query(self) -> Iterator[list[str]]:
        """The header, then the rows."""
        peers = [words for peer in self.peers for words in (NAMES[peer], "Ratio")]
        yield ["Query", "Planner", "Route", "Varve", "Its CPU", *peers]
        for name in self.names:
            ours = self.results.find(self.dataset, name, "varve")
            applies = APPLIES.get(kind_of(name), "")
            route = ours.note if ours and ours.status == OK else ""
            row = [name, applies, route, time_cell(ours), time_cell(ours, "cpu")]
            for peer in self.peers:
                theirs = self.results.find(self.dataset, name, peer)
                row += [time_cell(theirs), lead_cell(self.lead(name, peer))]
            yield row


def time_cell(result: Result | None, figure: str = "seconds") -> str:
    if result is None:
        return ""
    return duration(result.figures[figure]) if result.status == OK else result.status


def lead_cell(lead: float | None) -> str:
    return "" if lead is None else number(lead) if lead >= 1 else f"**{number(lead)}**"
