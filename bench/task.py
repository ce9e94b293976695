"""The work of one worker process."""

from dataclasses import dataclass, field
from pathlib import Path

from bench.analyst.query import Query
from bench.dataset import Dataset
from bench.results import Result


@dataclass(frozen=True)
class Task:
    peer: str
    step: str
    """A key of bench.steps.STEPS."""
    dataset: Dataset
    location: Path | str
    measures: tuple[str, ...]
    """The step is run once for each. A query's measure ends in /NAME."""
    tenth: bool = False
    """Whether to load only the first tenth of the batches."""
    storage: dict[str, str] = field(default_factory=dict)
    queries: dict[str, Query] = field(default_factory=dict)
    """Of the `analyst` workload, by measure."""

    def result(self, measure: str) -> Result:
        kind = self.step.partition("-")[0]
        label = (
            f"{kind}s, {self.dataset.size}" if kind in ("commit", "change") else self.dataset.label
        )
        question = self.queries[measure].question if self.queries else ""
        return Result(label, measure, self.peer, question=question)
