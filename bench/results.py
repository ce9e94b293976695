"""Results, the runs that they came from, and their JSON form."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

OK = "ok"
NOT_RUN = "not run"
FAILED = "failed"
TIMED_OUT = "timed out"


@dataclass
class Result:
    dataset: str
    measure: str
    peer: str
    status: str = OK
    note: str = ""
    figures: dict[str, float] = field(default_factory=dict)
    """Times are in seconds and sizes in bytes."""
    question: str = ""
    """Results of one dataset with the same question must have the same answer."""
    answer: list[float] = field(default_factory=list)
    progress: list[float] = field(default_factory=list)
    """For a streamed load, the seconds taken up to the last append of each hour of data."""


@dataclass
class Run:
    command: str
    started: str
    hardware: str
    revision: str
    seed: int
    seconds: float = 0


@dataclass
class Results:
    runs: list[Run] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    by_key: dict[tuple[str, str, str], Result] = field(default_factory=dict)

    def add(self, result: Result) -> None:
        self.by_key[result.dataset, result.measure, result.peer] = result

    def find(self, dataset: str, measure: str, peer: str) -> Result | None:
        return self.by_key.get((dataset, measure, peer))

    def figure(self, dataset: str, measure: str, peer: str, name: str = "seconds") -> float | None:
        result = self.find(dataset, measure, peer)
        return result.figures.get(name) if result and result.status == OK else None

    def datasets(self) -> list[str]:
        return list(dict.fromkeys(dataset for dataset, _, _ in self.by_key))

    def of(self, dataset: str) -> list[Result]:
        return [result for result in self.by_key.values() if result.dataset == dataset]

    def save(self, file: Path) -> None:
        document = {
            "runs": [asdict(run) for run in self.runs],
            "versions": self.versions,
            "results": [vars(result) for result in self.by_key.values()],
        }
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(document) + "\n")


def merge(files: Iterable[Path]) -> Results:
    """Where two files have a result for the same measure and peer, the later one counts."""
    merged = Results()
    for file in files:
        document = json.loads(file.read_text())
        merged.runs += [Run(**run) for run in document["runs"]]
        merged.versions |= document["versions"]
        for result in document["results"]:
            merged.add(Result(**result))
        first = merged.runs[0]
        if any((run.seed, run.hardware) != (first.seed, first.hardware) for run in merged.runs):
            raise ValueError(f"{file} is from another seed or machine than the files before it")
    return merged
