"""The workload's ratios, and its table of times."""

from collections.abc import Iterator

from bench.changes.rows import EXTENTS, SMALL, VERBS
from bench.peers import NAMES
from bench.results import Results
from bench.score import Score, ratio
from bench.units import describe

RIVALS = ("delta", "pyiceberg")
TITLES = {
    f"{verb}/{extent}": f"{verb.capitalize()} {words}"
    for extent, words in EXTENTS.items()
    for verb in VERBS
}


def is_changes(dataset: str) -> bool:
    return dataset.startswith("changes,")


class Report:
    def __init__(self, results: Results, dataset: str) -> None:
        self.results = results
        self.dataset = dataset

    def time(self, measure: str, peer: str = "varve") -> float | None:
        return self.results.figure(self.dataset, measure, peer)

    def scores(self) -> Iterator[Score]:
        for measure, title in TITLES.items():
            times = {peer: time for peer in RIVALS if (time := self.time(measure, peer))}
            if times:
                peer = min(times, key=times.__getitem__)
                yield Score(title, NAMES[peer], ratio(times[peer], self.time(measure)), 5)
            if measure.endswith(SMALL) and (tenth := self.time(f"tenth/{measure}")):
                growth = ratio(self.time(measure), tenth)
                yield Score(title, "ten times the rows", growth, 1.5, at_most=True)

    def by_change(self) -> list[list[str]]:
        sides = [("", "varve"), ("tenth/", "varve"), *(("", peer) for peer in RIVALS)]
        table = [["Change", *(NAMES[peer] + ", a tenth" * bool(tenth) for tenth, peer in sides)]]
        for measure, title in TITLES.items():
            found = [
                self.results.find(self.dataset, tenth + measure, peer) for tenth, peer in sides
            ]
            table.append([title, *(describe(each) if each else "" for each in found)])
        return table
