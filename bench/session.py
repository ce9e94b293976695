"""One invocation: what was asked for, and the results so far."""

import shutil
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.environments import InstallError, peer_python
from bench.process import run_worker
from bench.results import NOT_RUN, OK, Result, Results
from bench.sizes import SIZES
from bench.task import Task
from bench.units import describe


@dataclass
class Session:
    peers: list[str]
    measures: list[str]
    queries: list[str]
    scratch: Path
    output: Path
    results: Results
    pythons: dict[str, Path] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)

    def among(self, peers: Iterable[str]) -> list[str]:
        return [peer for peer in peers if peer in self.peers]

    def folder(self, peer: str) -> Path:
        return self.scratch / peer

    def clear(self) -> None:
        """Removes every peer's tables."""
        for folder in self.scratch.iterdir():
            shutil.rmtree(folder)

    def record(self, result: Result) -> None:
        self.results.add(result)
        elapsed = self.results.runs[-1].seconds = time.monotonic() - self.started
        self.results.save(self.output)
        what = f"{result.dataset:15} {result.measure:26} {result.peer:10}"
        print(f"{elapsed:4.0f}s {what} {describe(result)}  {result.note}", file=sys.stderr)

    def skip(self, task: Task, reason: str) -> None:
        for measure in task.measures:
            self.record(replace(task.result(measure), status=NOT_RUN, note=reason))

    def attempt(self, task: Task) -> list[Result]:
        """A result for each measure. A worker that dies is replaced for those that are left."""
        try:
            if task.peer not in self.pythons:
                self.pythons[task.peer] = peer_python(task.peer)
        except InstallError as error:
            return [replace(task.result(m), status=NOT_RUN, note=str(error)) for m in task.measures]

        size = SIZES[task.dataset.size]
        limit = size.query_limit if task.step.startswith("query") else size.step_limit
        results: list[Result] = []
        while left := task.measures[len(results) :]:
            outcome = run_worker(self.pythons[task.peer], replace(task, measures=left), limit)
            results += outcome.results
            if outcome.version:
                self.results.versions[task.peer] = outcome.version
        return results

    def run(self, task: Task) -> bool:
        """Records the task's results, and tells whether all went well."""
        results = self.attempt(task)
        for result in results:
            self.record(result)
        return all(result.status == OK for result in results)

    def run_in_turn(self, *tasks: Task) -> None:
        """Each task needs the one before it."""
        ready = True
        for task in tasks:
            if ready:
                ready = self.run(task)
            else:
                self.skip(task, "an earlier step did not finish")
