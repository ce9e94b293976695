"""How much each size does, apart from the shapes of the workloads. Times are in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    csv_bytes: int
    messages: int
    commits: int
    many_series: int
    commits_behind: int
    repeat_time: float
    """A warm query is repeated for this long."""
    short_box: float
    """The time given to timed commits, and to the streamed load of a peer that only writes."""
    long_box: float
    """The time given to any other streamed load, and to piling up commits."""
    query_limit: float
    step_limit: float
    """A process that gives no result for this long is ended."""


SIZES = {
    "tiny": Size(
        csv_bytes=10**6,
        messages=10_000,
        commits=10,
        many_series=5000,
        commits_behind=20,
        repeat_time=0,
        short_box=10,
        long_box=120,
        query_limit=120,
        step_limit=300,
    ),
    "small": Size(
        csv_bytes=10**8,
        messages=1_000_000,
        commits=200,
        many_series=100_000,
        commits_behind=1000,
        repeat_time=0.15,
        short_box=3,
        long_box=30,
        query_limit=30,
        step_limit=120,
    ),
    "default": Size(
        csv_bytes=10**9,
        messages=5_000_000,
        commits=500,
        many_series=1_000_000,
        commits_behind=10_000,
        repeat_time=0.3,
        short_box=6,
        long_box=45,
        query_limit=45,
        step_limit=300,
    ),
}
