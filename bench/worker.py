"""Runs one task in its peer's environment.

It reads the pickled task from standard input and adds JSON lines to the file named by its
argument: the engine's version, then each result.
"""

import importlib
import json
import pickle
import sys
import traceback
from dataclasses import asdict
from time import perf_counter

import pyarrow as pa

from bench.peers.peer import NotRunError, Peer
from bench.results import FAILED, NOT_RUN, Result
from bench.steps import STEPS
from bench.task import Task


def make_peer(task: Task) -> Peer:
    engine: type[Peer] = importlib.import_module(f"bench.peers.{task.peer}").Engine
    return engine(task.dataset, str(task.location), task.storage)


def run_step(peer: Peer, task: Task, measure: str) -> Result:
    result = task.result(measure)
    try:
        STEPS[task.step](peer, task, result)
    except NotRunError as reason:
        result.status, result.note = NOT_RUN, str(reason)
    except Exception as error:
        traceback.print_exc()
        result.status, result.note = FAILED, " ".join(f"{error!r}".split())[:400]
    return result


def main() -> None:
    task: Task = pickle.load(sys.stdin.buffer)
    peer = make_peer(task)
    pa.array([0])  # pyarrow imports pandas, where there is one, on first use.
    start = perf_counter()
    peer.open()
    opening = perf_counter() - start
    with open(sys.argv[1], "a", buffering=1) as output:
        print(json.dumps(peer.version), file=output)
        for measure in task.measures:
            result = run_step(peer, task, measure)
            if "first" in result.figures and len(task.measures) == 1 and task.step != "rollup":
                result.figures["cold"] = opening + result.figures["first"]
            print(json.dumps(asdict(result)), file=output)
    peer.close()


if __name__ == "__main__":
    main()
