"""Holds the results against the targets."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import geometric_mean

from bench.analyst.report import Report, is_analyst
from bench.answers import agree
from bench.changes import report as changes
from bench.devops import queries as devops
from bench.peers import NAMES
from bench.queries import QUERIES
from bench.results import OK, Result, Results
from bench.score import Score, ratio

STATES = {"streamed": "after the streamed load", "maintained": "after maintain"}
BULK_GOALS = {"timelake": 3, "duckdb": 3, "clickhouse": 1}
STREAM_GOALS = {"timelake": 3, "clickhouse": 1.5, "pyiceberg": 5, "delta": 5}
QUERY_GOALS = {"timelake": 3, "duckdb": 3, "clickhouse": 2, "questdb": 1}
RIVALS = ("timelake", "duckdb", "clickhouse")
S3_READS = {"s3/latest_all": ("latest values", 1), "s3/one_hourly": ("one series", 2)}


def time_to_load(stream: Result, hours: int) -> float:
    """Any part of a streamed load is charged the whole wait for background work at its end."""
    wait = stream.figures["seconds"] - stream.progress[-1]
    return stream.progress[hours - 1] + wait


class Scorer:
    """A score is left out only when one of its sides was not asked for."""

    def __init__(self, results: Results, dataset: str) -> None:
        self.results = results
        self.dataset = dataset

    def figure(self, measure: str, peer: str = "varve", name: str = "seconds") -> float | None:
        return self.results.figure(self.dataset, measure, peer, name)

    def asked(self, *sides: tuple[str, str]) -> list[Result]:
        """The result for each measure and peer, or nothing if any was not asked for."""
        found = [self.results.find(self.dataset, measure, peer) for measure, peer in sides]
        return [result for result in found if result] if all(found) else []

    def versus(
        self, title: str, measure: str, peer: str, goal: float, name: str = "seconds"
    ) -> Iterator[Score]:
        if sides := self.asked((measure, peer), (measure, "varve")):
            value = ratio(self.figure(measure, peer, name), self.figure(measure, name=name))
            yield Score(title, NAMES[peer], value, goal, troubles(sides))

    def growth(
        self, title: str, large: str, small: str, goal: float, name: str = "seconds"
    ) -> Iterator[Score]:
        if sides := self.asked((large, "varve"), (small, "varve")):
            value = ratio(self.figure(large, name=name), self.figure(small, name=name))
            note = troubles(sides) or (sides[0].note if large.startswith("commit") else "")
            yield Score(title, "itself", value, goal, note, at_most=True)

    def streamed_load(self, peer: str, goal: float) -> Iterator[Score]:
        """Compares over the hours of data that both sides got through."""
        if sides := self.asked(("stream", peer), ("stream", "varve")):
            value, note = None, troubles(sides)
            if not note:
                hours = min(len(side.progress) for side in sides)
                theirs, ours = (time_to_load(side, hours) for side in sides)
                value = theirs / ours
                note = f"first {hours} h of data" if any(side.note for side in sides) else ""
            yield Score("Streamed load", NAMES[peer], value, goal, note)

    def writes(self) -> Iterator[Score]:
        for peer, goal in BULK_GOALS.items():
            yield from self.versus("Bulk load", "bulk", peer, goal)
        for peer, stream_goal in STREAM_GOALS.items():
            yield from self.streamed_load(peer, stream_goal)
        for peer in ("questdb", "victoriametrics"):
            yield from self.versus("Line protocol over HTTP", "load", peer, 2.5)
        yield from self.versus("CSV import", "csv", "duckdb", 1)
        yield from self.versus("Binding, against only discarding", "bind", "librdkafka", 0.5)
        for measure, how in (("clients", ""), ("journaled", " with a journal")):
            for name, what in (("p99", "latency"), ("memory", "memory"), ("files", "files")):
                title = f"1,000 clients{how}, growth of {what}"
                yield from self.growth(title, f"{measure}/late", f"{measure}/early", 1.5, name)
        yield from self.versus("Rows one at a time", "writer/rows", "sqlite", 3)
        yield from self.versus("A gateway's day, bytes written", "writer/day", "sqlite", 1, "bytes")
        yield from self.versus("Full compaction, time", "compact", "timelake", 2)
        yield from self.versus("Full compaction, peak memory", "compact", "timelake", 3, "memory")
        yield from self.versus("Live bytes", "maintain", "timelake", 1 / 0.9, "bytes")
        yield from self.versus("Live bytes", "maintain", "clickhouse", 1, "bytes")

    def commits(self) -> Iterator[Score]:
        for name, kind in (("seconds", "median"), ("p99", "99th percentile")):
            title = f"Commit, {kind}"
            yield from self.versus(title, "commit/fresh", "timelake", 2, name)
            for variant, words in (("series", "many series"), ("history", "long history")):
                measure = f"commit/{variant}"
                yield from self.growth(f"{title}, {words}", measure, "commit/fresh", 2, name)

    def mean_of_queries(self, state: str, peer: str, name: str) -> Iterator[Score]:
        measures = [f"{state}/{query}" for query in QUERIES]
        if not any(self.asked((measure, peer), (measure, "varve")) for measure in measures):
            return
        ratios = [ratio(self.figure(m, peer, name), self.figure(m, name=name)) for m in measures]
        known = [each for each in ratios if each]
        note = "" if all(ratios) else f"{len(known)} of {len(ratios)} queries"
        mean = geometric_mean(known) if known else None
        if name == "seconds":
            yield Score(f"Warm queries {STATES[state]}", NAMES[peer], mean, QUERY_GOALS[peer], note)
        elif known:
            yield Score(f"Cold queries {STATES[state]}", NAMES[peer], mean, None, note)

    def devops(self) -> Iterator[Score]:
        def mean(above: tuple[str, str], below: tuple[str, str], name: str) -> float | None:
            """Over the queries, of the ratio between two states and peers."""
            ratios = [
                ratio(
                    *(self.figure(f"{state}/{query}", peer, name) for state, peer in (above, below))
                )
                for query in devops.QUERIES
            ]
            return geometric_mean(filter(None, ratios)) if all(ratios) else None

        for state in ("one", "sixteen"):
            if value := mean((state, "questdb"), (state, "varve"), "seconds"):
                yield Score(f"Queries, {devops.STATES[state]}", NAMES["questdb"], value, 2)
        if value := mean(("loading", "varve"), ("one", "varve"), "p99"):
            yield Score("Queries during a load, 99th percentile", "itself", value, 5, at_most=True)

    def lag(self, measure: str, name: str = "seconds") -> float | None:
        """Varve's time over that of the fastest rival."""
        times = [time for peer in RIVALS if (time := self.figure(measure, peer, name))]
        return ratio(self.figure(measure, name=name), min(times, default=None))

    def worst_query(self, state: str) -> Iterator[Score]:
        lags = {query: lag for query in QUERIES if (lag := self.lag(f"{state}/{query}"))}
        if lags:
            worst = max(lags, key=lags.__getitem__)
            over = sum(lag > 1.2 for lag in lags.values())
            note = f"{QUERIES[worst]}; {over} of {len(lags)} are over"
            title = f"Worst query {STATES[state]}"
            yield Score(title, "the fastest", lags[worst], 1.2, note, at_most=True)

    def queries(self) -> Iterator[Score]:
        yield from self.devops()
        for state in STATES:
            for name in ("seconds", "cold"):
                for peer in QUERY_GOALS:
                    yield from self.mean_of_queries(state, peer, name)
            yield from self.worst_query(state)
        yield from self.versus(QUERIES["hourly_all"], "maintained/hourly_all", "duckdb", 3)
        raw, rolled = "maintained/daily_all", "rollup/daily_all"
        if sides := self.asked((raw, "varve"), (rolled, "varve")):
            value = ratio(self.figure(raw), self.figure(rolled))
            yield Score("Daily figures from a rollup", "no rollup", value, 10, troubles(sides))
        yield from self.versus("Daily figures from a rollup", rolled, "timelake", 1)

    def s3(self) -> Iterator[Score]:
        for measure, (words, most) in S3_READS.items():
            title = f"S3, {words}"
            if sides := self.asked((measure, "varve")):
                trips = self.figure(measure, name="round_trips")
                yield Score(f"{title}, round trips", "", trips, most, troubles(sides), True, "")
            yield from self.versus(f"{title}, time", measure, "timelake", 2)
            yield from self.versus(f"{title}, bytes", measure, "timelake", 4, "bytes")

    def scaling(self) -> Iterator[Score]:
        for measure, words in (("bulk", "bulk load"), ("compact", "compaction")):
            title, tenth = f"Ten times the rows, {words}", f"tenth/{measure}"
            yield from self.growth(f"{title} time", measure, tenth, 12)
            yield from self.growth(f"{title} memory", measure, tenth, 1.2, "memory")
        query = "compacted/one_hour"
        yield from self.growth("Ten times the rows, one-hour query", query, f"tenth/{query}", 1.5)

    def scores(self) -> list[Score]:
        return [*self.writes(), *self.commits(), *self.queries(), *self.s3(), *self.scaling()]


def scores(results: Results, dataset: str) -> list[Score]:
    if changes.is_changes(dataset):
        return list(changes.Report(results, dataset).scores())
    return list((Report if is_analyst(dataset) else Scorer)(results, dataset).scores())


def troubles(sides: list[Result]) -> str:
    return "; ".join(f"{NAMES[each.peer]}: {each.status}" for each in sides if each.status != OK)


def answer_groups(results: Results) -> dict[tuple[str, str], list[list[Result]]]:
    """For each dataset and question, the results in groups that agree. One group is right."""
    questions: defaultdict[tuple[str, str], list[list[Result]]] = defaultdict(list)
    for result in results.by_key.values():
        if result.status == OK and result.question:
            groups = questions[result.dataset, result.question]
            for group in groups:
                if agree(group[0].answer, result.answer, result.question):
                    group.append(result)
                    break
            else:
                groups.append([result])
    return questions
