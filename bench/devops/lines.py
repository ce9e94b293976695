"""The rows: ten tags a host, and ten integers that walk between 0 and 100 every ten seconds."""

import json
import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.dataset import GENERATION, read_through

START = 1_767_225_600
"""The first row's time, in seconds: the start of 2026."""
STEP = 10
REQUEST_LINES = 10_000
FIELDS = tuple(
    f"usage_{name}"
    for name in [
        "user",
        "system",
        "idle",
        "nice",
        "iowait",
        "irq",
        "softirq",
        "steal",
        "guest",
        "guest_nice",
    ]
)
REGIONS = tuple(
    f"{area}-{number}"
    for area in ("us-east", "us-west", "eu-central", "ap-southeast")
    for number in (1, 2)
)
CHOICES = {
    "rack": tuple(map(str, range(100))),
    "os": ("Ubuntu24.04LTS", "Ubuntu22.04LTS", "Debian12"),
    "arch": ("x64", "arm"),
    "team": ("SF", "NYC", "LON", "CHI"),
    "service": tuple(map(str, range(20))),
    "service_version": ("0", "1"),
    "service_environment": ("production", "staging", "test"),
}
SHAPES = {
    "tiny": ((100, 150),),
    "small": ((1000, 720), (4000, 180)),
    "default": ((1000, 4320), (4000, 1080)),
}
"""Hosts, and rows of each."""


def series(host: int, rng: np.random.Generator) -> str:
    region = rng.choice(REGIONS)
    place = f"region={region},datacenter={region}{rng.choice(list('abc'))}"
    others = ",".join(f"{tag}={rng.choice(values)}" for tag, values in CHOICES.items())
    return f"cpu,hostname=host_{host},{place},{others}"


@dataclass(frozen=True)
class Lines:
    """One shape at one seed: generated once into a file, in order of time and then of host."""

    folder: Path
    size: str
    seed: int
    hosts: int
    steps: int

    @property
    def label(self) -> str:
        return f"devops, {self.hosts:,} hosts, {self.size}"

    @property
    def rows(self) -> int:
        return self.hosts * self.steps

    @property
    def file(self) -> Path:
        return self.folder / f"devops-{self.hosts}x{self.steps}-{self.seed}-v{GENERATION}.lp"

    @property
    def index_file(self) -> Path:
        return self.file.with_suffix(".json")

    def generate(self) -> None:
        """The index has where each request ends, and the sum of each field. It is written last."""
        if self.index_file.exists():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(self.seed)
        names = pa.array([series(host, rng) for host in range(self.hosts)])
        walks = rng.uniform(0, 100, (len(FIELDS), self.hosts))
        sums = np.zeros(len(FIELDS), np.int64)
        ends: list[int] = []
        with self.file.open("wb") as file:
            for step in range(self.steps):
                walks = np.clip(walks + rng.normal(0, 1, walks.shape), 0, 100)
                values = walks.astype(np.int64)
                sums += values.sum(axis=1)
                pieces: list[Any] = [names]
                for field, column in zip(FIELDS, values, strict=True):
                    gap = " " if len(pieces) == 1 else "i,"
                    pieces += [f"{gap}{field}=", pa.array(column).cast(pa.string())]
                time = (START + step * STEP) * 10**9
                lines = pc.binary_join_element_wise(*pieces, f"i {time}\n", "")
                offsets = np.frombuffer(lines.buffers()[1], np.int32, self.hosts + 1)
                first_end = REQUEST_LINES - step * self.hosts % REQUEST_LINES
                ends += [file.tell() + int(end) for end in offsets[first_end::REQUEST_LINES]]
                file.write(lines.buffers()[2][: offsets[-1]])
            ends = sorted({*ends, file.tell()})
        self.index_file.write_text(json.dumps({"ends": ends, "sums": sums.tolist()}))

    def totals(self) -> list[int]:
        """The count of rows, and then the sum of each field."""
        return [self.rows, *json.loads(self.index_file.read_text())["sums"]]

    def requests(self) -> list[memoryview]:
        """The bodies. Their pages are mapped now, before any clock starts."""
        read_through(self.file)
        with self.file.open("rb") as file:
            flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
            text = memoryview(mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ))
        ends = json.loads(self.index_file.read_text())["ends"]
        return [text[start:end] for start, end in zip([0, *ends[:-1]], ends, strict=True)]


def shapes(folder: Path, size: str, seed: int) -> Iterator[Lines]:
    return (Lines(folder, size, seed, hosts, steps) for hosts, steps in SHAPES[size])
