"""A query, and the values that fill in its text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from string import Template

from bench.analyst.tables import Scale, machine, symbol, truck
from bench.queries import time_text
from bench.workloads.workload import HOUR, MINUTE, SECOND, START

PLANNED = ("flatten", "keys", "time", "split", "states", "windows", "asof", "ordered", "latest")
"""The kinds of query that the planner has a rule for."""
UNPLANNED = "other"
FURTHER = {"asked": "Forty further queries, since tuned to", "blind": "Twenty blind queries"}
"""The kinds that have a file and a mean of their own."""


@dataclass(frozen=True)
class Query:
    name: str
    """Its kind, a slash, and a name within the kind."""
    sql: str
    """For Varve and DuckDB. The other peers get a translation, unless it is in `forms`."""
    forms: Mapping[str, str | None] = field(default_factory=dict)
    """By peer, the form that its manual recommends, or None if it has none."""
    view: str = ""
    """The definition of the view `recent`, if the query reads it."""

    @property
    def question(self) -> str:
        return f"WITH recent AS ({self.view}) {self.sql}" if self.view else self.sql

    def filled(self, values: Mapping[str, object]) -> "Query":
        def fill(text: str) -> str:
            return " ".join(Template(text).substitute(values).split())

        forms = {peer: text and fill(text) for peer, text in self.forms.items()}
        return replace(self, sql=fill(self.sql), forms=forms, view=fill(self.view))


def kind_of(name: str) -> str:
    return name.partition("/")[0]


def read_further(kind: str) -> list[Query]:
    text = Path(__file__).with_name(f"{kind}.sql").read_text()
    found = re.findall(r"^-- (\w+)\n(.*?);$", text, re.MULTILINE | re.DOTALL)
    return [Query(f"{kind}/{name}", " ".join(sql.split())) for name, sql in found]


def literals(scale: Scale, rng: Random) -> dict[str, object]:
    """Some series, and ranges of time: a third of the table, an hour, and ten minutes."""
    third = scale.hours // 3
    since = START + rng.randint(1, scale.hours - third) * HOUR
    hour = START + rng.randrange(1, scale.hours) * HOUR
    times = {
        "since": since,
        "until": since + third * HOUR,
        "hour": hour,
        "hour_end": hour + HOUR,
        "minutes_end": hour + 10 * MINUTE,
    }
    values: dict[str, object] = {"date": f"'{time_text(since)[:10]}'"}
    for name, micros in times.items():
        values[name] = f"'{time_text(micros)}'"
        values[f"{name}_iso"] = f"'{time_text(micros).replace(' ', 'T')}Z'"
        values[f"{name}_epoch"] = micros // SECOND
    for spell, count in ((machine, scale.machines), (truck, scale.trucks), (symbol, scale.symbols)):
        some = [f"'{spell(number)}'" for number in rng.sample(range(count), 5)]
        values[spell.__name__] = some[0]
        values[f"{spell.__name__}s"] = f"({', '.join(some)})"
    values["range"] = f"ts >= {values['since']} AND ts < {values['until']}"
    return values
