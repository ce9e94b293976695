"""Starts a worker, watches its memory, and ends it when it takes too long."""

import contextlib
import json
import os
import pickle
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from bench.environments import ROOT, worker_variables
from bench.results import FAILED, TIMED_OUT, Result
from bench.task import Task

SAMPLE_SECONDS = 0.01


@dataclass
class Outcome:
    version: str = ""
    results: list[Result] = field(default_factory=list)
    """For the first of the task's measures. The last one may tell why the others are missing."""


def anonymous_memory(pid: int) -> int:
    """Of a process and its children. Mapped files, the input among them, are left out."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    fields = status.partition("RssAnon:")[2].split()
    own = int(fields[0]) * 1024 if fields else 0
    return own + sum(anonymous_memory(int(child)) for child in children)


def watch(worker: subprocess.Popen[bytes], output: Path, limit: float) -> int:
    """Waits until the worker ends or has written nothing for `limit`. Gives its peak memory."""
    peak = written = 0
    deadline = time.monotonic() + limit
    while worker.poll() is None and time.monotonic() < deadline:
        peak = max(peak, anonymous_memory(worker.pid))
        if (size := output.stat().st_size) > written:
            written, deadline = size, time.monotonic() + limit
        time.sleep(SAMPLE_SECONDS)
    return peak


def run_worker(python: Path, task: Task, limit: float) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        request, output, log = (Path(folder) / name for name in ("task", "output", "log"))
        request.write_bytes(pickle.dumps(task))
        output.touch()
        with request.open("rb") as stdin, log.open("wb") as stdout:
            worker = subprocess.Popen(
                [python, "-m", "bench.worker", output],
                stdin=stdin,
                stdout=stdout,
                stderr=stdout,
                cwd=ROOT,
                env=worker_variables(Path(folder)),
                process_group=0,
            )
        try:
            peak = watch(worker, output, limit)
            status = worker.poll()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)  # With any server that it started.
            worker.wait()
        lines = [json.loads(line) for line in output.read_text().split("\n")[:-1]]
        last_words = " ".join(log.read_text(errors="replace").split())[-300:]

    outcome = Outcome(lines[0] if lines else "", [Result(**line) for line in lines[1:]])
    if len(outcome.results) < len(task.measures):
        lost = task.result(task.measures[len(outcome.results)])
        if status is None:
            lost.status, lost.note = TIMED_OUT, f"ended after {limit:g} s"
        else:
            lost.status, lost.note = FAILED, f"exit status {status}: {last_words}"
        outcome.results.append(lost)
    elif len(task.measures) == 1:
        outcome.results[0].figures["memory"] = peak
    return outcome
