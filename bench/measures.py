"""The measures: which tasks each one runs, and for which peers."""

from dataclasses import replace

from bench import bind, clients, s3, writer
from bench.dataset import Dataset
from bench.peers import ENGINES, LAKES, NAMES, READERS, WRITERS
from bench.session import Session
from bench.task import Task

MEASURES = (
    "bulk",
    "stream",
    "queries",
    "cold",
    "rollup",
    "compact",
    "scale",
    "csv",
    "s3",
    "commit",
    "bind",
    "clients",
    "writer",
    "load",
    "changes",
)
NEED_STREAM = {"stream", "queries", "cold", "rollup"}


def task(session: Session, dataset: Dataset, peer: str, step: str, *measures: str) -> Task:
    return Task(peer, step, dataset, session.folder(peer), measures or (step,))


def bulk(session: Session, dataset: Dataset) -> None:
    """QuestDB takes rows line by line either way, so it has only the streamed load."""
    loaders = [peer for peer in ENGINES if peer != "questdb"]
    for peer in session.among(loaders if "bulk" in session.measures else ["varve"]):
        session.run(task(session, dataset, peer, "bulk"))
        session.clear()


def queries(session: Session, dataset: Dataset, state: str, loaded: list[str]) -> None:
    """For cold times each query has a process of its own, whose later runs give the warm time."""
    measures = [f"{state}/{query}" for query in session.queries]
    for peer in session.among(READERS):
        owner = "varve" if peer == "duckdb" else peer
        together = replace(task(session, dataset, owner, "query", *measures), peer=peer)
        if owner not in loaded:
            session.skip(together, f"{NAMES[owner]}'s table was not loaded")
        elif "cold" in session.measures and peer != "questdb":
            for measure in measures:
                session.run(replace(together, measures=(measure,)))
        else:
            session.run(together)


def stream(session: Session, dataset: Dataset) -> None:
    """The streamed load, and all that is measured on the table that it leaves."""
    reading = {"queries", "cold"} & set(session.measures)
    writers = session.among(WRITERS if "stream" in session.measures else READERS)
    loaded = [
        peer
        for peer in writers
        if peer in WRITERS and session.run(task(session, dataset, peer, "stream"))
    ]
    if reading:
        queries(session, dataset, "streamed", loaded)
    loaded = [
        peer
        for peer in loaded
        if peer in READERS and session.run(task(session, dataset, peer, "maintain"))
    ]
    if reading:
        queries(session, dataset, "maintained", loaded)
    if "rollup" in session.measures:
        for peer in session.among(LAKES):
            rollup = task(session, dataset, peer, "rollup", "rollup/daily_all")
            if peer in loaded:
                session.run(rollup)
            else:
                session.skip(rollup, "its table was not loaded")
    session.clear()


def compact(session: Session, dataset: Dataset, peer: str, tenth: bool = False) -> None:
    prefix = "tenth/" if tenth else ""
    steps = (("scatter", "scatter"), ("maintain", "compact"), ("query", "compacted/one_hour"))
    tasks = [task(session, dataset, peer, step, prefix + measure) for step, measure in steps]
    session.run_in_turn(*(replace(each, tenth=tenth) for each in tasks))
    session.clear()


def scale(session: Session, dataset: Dataset) -> None:
    """Varve on a tenth of the rows, to hold against its figures for all of them."""
    session.run(replace(task(session, dataset, "varve", "bulk", "tenth/bulk"), tenth=True))
    session.clear()
    compact(session, dataset, "varve", tenth=True)


def import_csv(session: Session, dataset: Dataset) -> None:
    for peer in session.among(["varve", "duckdb"]):
        session.run(task(session, dataset, peer, "csv"))
        session.clear()


def commits(session: Session, dataset: Dataset) -> None:
    """Takes only its schema from the dataset.

    After many deletions, ext4 is slow to create files for a while. So this is the first measure of
    a run, and its tables stay until the last peer has had its turn.
    """
    for variant, peers in (("fresh", WRITERS), ("series", LAKES), ("history", ("varve",))):
        for peer in session.among(peers):
            folder = session.folder(f"{peer}-{variant}")
            session.run(Task(peer, "commit", dataset, folder, (f"commit/{variant}",)))
    session.clear()


def wants_csv(measures: list[str], dataset: Dataset) -> bool:
    return "csv" in measures and dataset.name == "plant"


def run_workload(session: Session, dataset: Dataset) -> None:
    wanted = set(session.measures)
    if wanted & {"bulk", "scale"}:
        bulk(session, dataset)
    if wanted & NEED_STREAM:
        stream(session, dataset)
    if wanted & {"compact", "scale"}:
        for peer in session.among(LAKES if "compact" in wanted else ["varve"]):
            compact(session, dataset, peer)
    if "scale" in wanted and "varve" in session.peers:
        scale(session, dataset)
    if wants_csv(session.measures, dataset):
        import_csv(session, dataset)
    if "s3" in wanted and session.among(LAKES):
        s3.cold_reads(session, dataset)
        session.clear()
    if "bind" in wanted and dataset.name == "plant" and "varve" in session.peers:
        bind.measure(session, dataset)
        session.clear()
    if "clients" in wanted and dataset.name == "plant" and "varve" in session.peers:
        clients.measure(session, dataset)
        session.clear()
    if "writer" in wanted and dataset.name == "plant" and "varve" in session.peers:
        writer.measure(session, dataset)
        session.clear()
