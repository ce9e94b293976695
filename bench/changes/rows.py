"""The table that is changed, and which of its rows each measure changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.dataset import Dataset
from bench.workloads.workload import DAY, START, TIME, WINDOW, Filter

VERBS = ("update", "delete", "merge")
EXTENTS = {"row": "one row", "series": "one series", "1%": "1%", "20%": "20%"}
SMALL = ("row", "series")
METRICS = ("temperature", "pressure", "current", "speed")
"""These have equally many rows."""
NEW_VALUE = -1.5


def moment(time: int) -> datetime:
    found: datetime = pa.scalar(time, TIME).as_py()
    return found


@dataclass(frozen=True)
class Selection:
    """Some series, from `start` up to `end` in microseconds."""

    series: Filter
    start: int
    end: int

    def condition(self, alias: str = "") -> str:
        terms = [
            f"ts >= '{moment(self.start).isoformat()}'",
            f"ts < '{moment(self.end).isoformat()}'",
            *(f"{name} IN ({', '.join(map(repr, of))})" for name, of in self.series.items()),
        ]
        return " AND ".join(alias + term for term in terms)

    def of(self, rows: pa.Table) -> pa.Table:
        time = pc.field("ts")
        wanted = (time >= pa.scalar(self.start, TIME)) & (time < pa.scalar(self.end, TIME))
        for name, values in self.series.items():
            wanted &= pc.field(name).isin(values)
        return rows.filter(wanted)


def file_of(dataset: Dataset) -> Path:
    return dataset.arrow_file.with_name(f"distinct-{dataset.arrow_file.name}")


def generate(dataset: Dataset) -> None:
    """Leaves out the resent rows, which the peers would keep."""
    dataset.generate()
    if file_of(dataset).exists():
        return
    devices = dataset.workload.devices(dataset.shape)
    seen = np.zeros((len(devices), dataset.shape.windows + 1), bool)
    partial = file_of(dataset).with_suffix(".partial")
    with pa.ipc.new_file(partial, dataset.workload.schema) as writer:
        for batch in dataset.batches():
            device = pc.index_in(batch["device_id"], devices).to_numpy()
            window = (batch["ts"].cast(pa.int64()).to_numpy() - START) // WINDOW
            rows = pa.table(batch.filter(~seen[device, window]))
            seen[device, window] = True
            writer.write_table(rows.group_by(rows.column_names, use_threads=False).aggregate([]))
    partial.rename(file_of(dataset))


def read(dataset: Dataset) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(file_of(dataset)))).read_all()


def first_devices(dataset: Dataset, one_in: int) -> list[str]:
    devices: list[str] = dataset.workload.devices(dataset.shape).to_pylist()
    return devices[: len(devices) // one_in]


def days(dataset: Dataset, tenth: bool) -> Iterator[pa.Table]:
    """A tenth has fewer machines, so that a change to it is the same change."""
    series = {"device_id": first_devices(dataset, 10)} if tenth else {}
    for start in range(START, dataset.shape.end, DAY):
        yield Selection(series, start, start + DAY).of(read(dataset))


def selections(dataset: Dataset, extent: str, rows: pa.Table) -> Iterator[Selection]:
    """Several that are alike and apart, if the change is small."""
    span = dataset.shape.end - START
    if extent == "1%":
        yield Selection({}, START + span // 2, START + span // 2 + span // 100)
    if extent == "20%":
        yield Selection({"device_id": first_devices(dataset, 5)}, START, dataset.shape.end)
    for device in small_devices(dataset) if extent in SMALL else ():
        for metric in METRICS:
            whole = Selection({"device_id": [device], "metric": [metric]}, START, dataset.shape.end)
            if extent == "series":
                yield whole
            else:
                times = whole.of(rows)["ts"]
                time = times[len(times) // 2].value
                yield Selection(whole.series, time, time + 1)


def small_devices(dataset: Dataset) -> list[str]:
    return first_devices(dataset, 10)[:3]


def corrections(rows: pa.Table) -> pa.Table:
    """The rows with another value, and for every tenth a new one a microsecond later."""
    rows = rows.set_column(3, "value", pc.add(rows["value"], 1000))
    new = rows.take(np.arange(9, len(rows), 10))
    new = new.set_column(2, "ts", pc.add(new["ts"], pa.scalar(1, pa.duration("us"))))
    return pa.concat_tables([rows, new]).combine_chunks()


def changes(dataset: Dataset, extent: str, merges: bool) -> list[tuple[Selection, pa.Table | None]]:
    """All are made before the first is timed, with the rows to merge if those are wanted."""
    rows = read(dataset)
    if extent in SMALL:
        rows = Selection({"device_id": small_devices(dataset)}, START, dataset.shape.end).of(rows)
    chosen = selections(dataset, extent, rows)
    return [(each, corrections(each.of(rows)) if merges else None) for each in chosen]
