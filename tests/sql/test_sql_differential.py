"""Random sessions of queries, changes and settings agree with plain tables in Python's DuckDB.

SEEDS and FIRST_SEED in the environment choose other sessions. A failure prints its statements."""

import math
import os
import random
from datetime import timedelta

import duckdb
import pyarrow as pa
import pytest
import varve
from support import sql_shapes as shapes
from support.sql_rows import DEVICES, METRICS, SENSOR, START, rows_of
from support.sql_shapes import S

FIRST_SEED = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", "6")))
STEPS = 60

SERIES = [(device, metric) for device in DEVICES for metric in METRICS]
COLUMNS = ", ".join(SENSOR.names)

ODD_NAMES = [
    *["select", "from", "where", "set", "using", "all", "default", "values", "Mixed Case"],
    *['say "when"', "it's", "a; b", "-- no", "/* no", "(", "%s%n", "back\\slash", "?", "$1"],
    *["温度", "é", "two  spaces", "#0", "#1", "#bucket", "#aggregate0", "#partial1", "#file"],
    *["long" * 75 + ending for ending in "abc"],
]
ODD_TABLES = ["select", "Mixed-Case", "1st", "温度", "t" * 200]

SETTINGS = {
    "TimeZone": ["'UTC'", "'Asia/Kolkata'", "'America/St_Johns'", "'Africa/Monrovia'"],
    "Calendar": ["'gregorian'", "'gregorian'", "'persian'"],
    "integer_division": ["true", "false"],
    "default_order": ["'ASC'", "'DESC'"],
    "default_null_order": ["'NULLS_FIRST'", "'NULLS_LAST'"],
    "ieee_floating_point_ops": ["true", "false"],
}
SWITCHES = [
    *["last_values_routing", "newest_first", "aggregate_routing", "rollup_routing"],
    *[
        "flatten_queries",
        "sorted_reads",
        "window_routing",
        "join_pruning",
        "direct_results",
        "filter_pushdown",
        "in_list_pruning",
    ],
]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Session:
    """Statements are made with the plain names of `Plant`, and only Varve gets the odd ones."""

    def __init__(self, folder, seed):
        self.rng = rng = random.Random(seed)
        self.lake = varve.Lake(str(folder), settings={"threads": "2"})
        self.judge = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
        self.serial = 0
        self.asked = []

        plain = [*SENSOR.names, "line"]
        odd = dict(zip(plain, rng.sample(ODD_NAMES, len(plain)), strict=True))
        odd["sensor"] = rng.choice(ODD_TABLES)
        self.names = {name: odd[name] if rng.random() < 0.4 else name for name in odd}
        self.time_type = rng.choice(["TIMESTAMPTZ", "TIMESTAMPTZ", "TIMESTAMP"])
        self.in_nanoseconds = self.time_type == "TIMESTAMPTZ" and rng.random() < 0.3
        self.create()

    def create(self):
        rng = self.rng
        self.judge.execute("SET TimeZone = 'UTC'; CREATE SCHEMA plant")
        self.table = self.lake.create_table(
            f"plant.{self.names['sensor']}",
            schema=self.renamed(self.new_rows(0)).schema,
            time_column=self.names["ts"],
            series_key=[self.names["device"], self.names["metric"]],
            dedup="last",
            chunk=rng.choice(["day", "month"]),
            ingest_time=rng.random() < 0.7,
            iceberg_version=3 if self.in_nanoseconds else rng.choice([2, 3]),
            data_page_rows=rng.choice([8, 20000]),
            row_group_rows=rng.choice([32, 2**20]),
        )
        self.tell_judge(self.new_rows(0), f"CREATE TABLE {S} AS FROM given")
        assets = "FROM (VALUES ('pump-1', 'a'), ('fan', 'a'), ('fan', 'b'), ('é', NULL), "
        assets += "(NULL, 'b')) v(device, line)"
        self.run(f"CREATE TABLE plant.asset WITH (time_column = 'none') AS {assets}")
        self.judge.execute(f"CREATE TABLE plant.asset AS {assets}")
        self.append(300)
        if rng.random() < 0.3:
            self.run(
                "CREATE MATERIALIZED ROLLUP plant.hourly AS SELECT time_bucket(INTERVAL 1 HOUR, "
                "ts) AS b, device, metric, count(*) AS n, avg(value) AS mean, min(value) AS low, "
                f"max(value) AS high, sum(quality) AS total FROM {S} GROUP BY ALL"
            )

    def renamed(self, rows):
        if self.in_nanoseconds:
            rows = rows.set_column(2, "ts", rows["ts"].cast(pa.timestamp("ns", "UTC")))
        return rows.rename_columns([self.names[name] for name in rows.column_names])

    def new_rows(self, count):
        """Some are resent. No two series share a time, and the later copy has the higher serial."""
        rng, rows = self.rng, []
        odd = [None, math.nan, math.inf, -math.inf, -0.0, 100.0]
        share = rng.choice([0, 0.1, 0.9])
        for _ in range(count):
            self.serial += 1
            number = rng.randrange(len(SERIES))
            step = rng.randrange(700) if rng.random() < 0.6 else rng.randrange(5)
            value = rng.choice(odd) if rng.random() < share else rng.randrange(-400, 400) / 4
            time = START + timedelta(minutes=17 * step, seconds=number)
            rows.append((*SERIES[number], time, value, rng.choice([None, 0, 1, 192]), self.serial))
        zone = "UTC" if self.time_type == "TIMESTAMPTZ" else None
        schema = SENSOR.set(2, pa.field("ts", pa.timestamp("us", zone)))
        return pa.Table.from_pylist([dict(zip(SENSOR.names, r, strict=True)) for r in rows], schema)

    def values(self, count):
        make = f"make_{self.time_type.lower()}"
        rows = self.new_rows(count)
        rows = rows.set_column(2, "ts", rows["ts"].cast(pa.int64()))
        return "VALUES " + ", ".join(
            f"({shapes.text(r['device'])}::STRING, '{r['metric']}', {make}({r['ts']}::BIGINT), "
            f"{'NULL' if r['value'] is None else repr(str(r['value']))}::DOUBLE, "
            f"{'NULL' if r['quality'] is None else r['quality']}::INT, {r['serial']})"
            for r in rows.to_pylist()
        )

    def tell_judge(self, rows, statement):
        self.judge.register("given", rows)
        self.judge.execute(statement)

    def drop_copies(self):
        self.judge.execute(
            f"DELETE FROM {S} WHERE serial NOT IN "
            f"(SELECT max(serial) FROM {S} GROUP BY device, metric, ts)"
        )

    def run(self, statement, parameters=None):
        names = {plain: quoted(odd) for plain, odd in self.names.items() if odd != plain}
        text = shapes.rename(statement, names)
        print(text, parameters or "", end=";\n")

        # A statement that comes again has the same text, so that its plan is kept.
        return self.lake.sql(shapes.untidy(random.Random(text), text), parameters)

    def compare(self, query, plain_query, parameters=None):
        answer = self.run(query, parameters)
        if "_ingest_ts" in answer.column_names:
            answer = answer.drop_columns("_ingest_ts")
        expected = self.judge.execute(plain_query, parameters).to_arrow_table()
        ordered = plain_query.endswith("ORDER BY ALL") or " OFFSET " in plain_query
        assert rows_of(answer, ordered) == rows_of(expected, ordered), self.lake.sql_stats()

    def change(self, statement):
        self.run(statement)
        changed = self.lake.sql_stats()["rows_changed"]
        assert changed == self.judge.execute(statement).fetchone()[0]

    # Steps that leave the rows alone.

    def ask(self):
        self.asked.append(shapes.query(self.rng, shapes.condition(self.rng)))
        self.compare(*self.asked[-1])

    def ask_with_parameters(self):
        where = f"(value > $1 OR device IN $2) AND ({shapes.term(self.rng)})"
        query, plain_query = shapes.grouped(self.rng, where)
        for least in self.rng.sample([-50, 100.0, math.inf, None], 2):
            self.compare(query, plain_query, [least, self.rng.sample(DEVICES[:-1], 2)])

    def ask_latest(self):
        where = shapes.term(self.rng)
        latest = f"latest('plant.{self.names['sensor']}')"
        plain = f"(FROM {S} QUALIFY {shapes.NUMBER} = 1)"
        self.asked.append((f"FROM {latest} WHERE {where}", f"FROM {plain} WHERE {where}"))
        self.compare(*self.asked[-1])

    def prepare(self):
        query, plain_query = shapes.query(self.rng, shapes.condition(self.rng))
        self.run(f"PREPARE p{len(self.asked)} AS {query}")
        self.asked.append((f"EXECUTE p{len(self.asked)}", plain_query))

    def ask_again(self):
        for pair in self.rng.sample(self.asked, min(3, len(self.asked))):
            self.compare(*pair)

    def set_option(self):
        name = self.rng.choice([*SETTINGS, "TimeZone"])
        if name == "Calendar" and self.in_nanoseconds:
            return  # The filters' dates would lie outside their range.
        statement = f"SET {name} = {self.rng.choice(SETTINGS[name])}"
        self.run(statement)
        self.judge.execute(statement)
        self.ask_again()

    def set_switch(self):
        value = self.rng.choice(["true", "true", "false"])
        self.run(f"SET varve.{self.rng.choice(SWITCHES)} = {value}")

    def maintain(self):
        print("-- maintain")
        self.table.maintain()

    # Steps that change them.

    def append(self, count=80):
        print("-- append")
        rows = self.new_rows(count)
        self.table.append(self.renamed(rows), maintain=self.rng.random() < 0.5)
        self.tell_judge(rows, f"INSERT INTO {S} FROM given")
        self.drop_copies()

    def insert(self):
        resent = (
            f"SELECT device, metric, ts, -value, quality, {self.serial} + row_number() OVER "
            f"(ORDER BY serial) FROM {S} WHERE {shapes.condition(self.rng)}"
        )
        source = resent if self.rng.random() < 0.5 else self.values(20)
        self.change(f"INSERT INTO {S} ({COLUMNS}) {source}")
        self.serial += self.lake.sql_stats()["rows_changed"]
        self.drop_copies()

    def target(self, keyword):
        """The clauses that pick some rows, with a partner or without."""
        where = f"({shapes.condition(self.rng)}) AND ({shapes.term(self.rng)})"
        if self.rng.random() < 0.6:
            return f"WHERE {where}"
        partners = "(SELECT DISTINCT device AS d FROM plant.asset WHERE line IS DISTINCT FROM 'b')"
        return f"{keyword} {partners} AS a WHERE device = a.d AND {where}"

    def delete(self):
        self.change(f"DELETE FROM {S} {self.target('USING')}")

    def update(self):
        cases = " ".join(f"WHEN {n} THEN {n / 4}" for n in range(40))
        assignments = [
            self.rng.choice(["value = NULL", "value = -value", f"value = CASE serial {cases} END"]),
            f"quality = ({shapes.term(self.rng)})::INT",
        ]
        chosen = self.rng.sample(assignments, self.rng.randrange(1, 3))
        self.change(f"UPDATE {S} SET {', '.join(chosen)} {self.target('FROM')}")

    def move(self):
        """An update of the time, which is refused if two rows would meet."""
        step = f"INTERVAL {17 * self.rng.randrange(1, 200)} MINUTE"
        statement = f"UPDATE {S} SET ts = ts + {step} WHERE {shapes.term(self.rng)}"
        self.judge.execute(f"BEGIN; {statement}")
        if self.judge.execute(f"SELECT count(DISTINCT ts) < count(*) FROM {S}").fetchone()[0]:
            self.judge.execute("ROLLBACK")
            with pytest.raises(varve.Error, match="same series and time"):
                self.run(statement)
        else:
            self.judge.execute("COMMIT")
            self.run(statement)

    def overwrite(self):
        kept = f"SELECT {COLUMNS} FROM {S} WHERE ({shapes.condition(self.rng)}) OR serial % 2 = 0"
        self.run(f"INSERT OVERWRITE {S} ({COLUMNS}) {kept}")
        self.judge.execute(f"CREATE OR REPLACE TABLE {S} AS {kept}")

    def truncate(self):
        self.change(f"TRUNCATE {S}")
        self.ask_again()
        self.append(300)


LOOKS = {
    Session.ask: 40,
    Session.ask_with_parameters: 3,
    Session.ask_latest: 3,
    Session.prepare: 6,
    Session.ask_again: 8,
    Session.set_option: 6,
    Session.set_switch: 4,
    Session.maintain: 3,
}
CHANGES = {
    Session.append: 6,
    Session.insert: 5,
    Session.delete: 7,
    Session.update: 6,
    Session.move: 2,
    Session.overwrite: 2,
    Session.truncate: 1,
}


@pytest.mark.filterwarnings("ignore:the input had different rows")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_session_agrees_with_plain_tables(tmp_path, seed):
    session = Session(tmp_path, seed)
    for _ in range(seed % 4):
        session.set_option()
    weights = LOOKS | CHANGES
    for step in session.rng.choices(list(weights), list(weights.values()), k=STEPS):
        step(session)
        if step in CHANGES:
            session.compare(f"FROM {S}", f"FROM {S}")
    assert session.table.check()["ok"]
