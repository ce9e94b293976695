"""Queries on the tables of `sql_rows.Plant`: fixed shapes with {} for a filter, and random ones.

Each has one right answer, given that no two rows share a time or a serial."""

import re
from datetime import timedelta

from support.sql_rows import DEVICES, METRICS, START

S = "plant.sensor"
NUMBER = "row_number() OVER (PARTITION BY device, metric ORDER BY ts DESC)"

LAST_VALUES = [
    f"FROM {S} WHERE {{}} QUALIFY {NUMBER} = 1",
    f"SELECT serial, {NUMBER} AS n FROM {S} WHERE {{}} QUALIFY n <= 1 AND value > 0",
    f"SELECT s.serial FROM {S} s WHERE {{}} "
    "QUALIFY 1 = row_number() OVER (PARTITION BY s.metric ORDER BY s.ts DESC)",
    f"FROM (SELECT *, {NUMBER} AS n FROM {S} WHERE {{}}) q WHERE q.n = 1 AND quality > 0",
    f"WITH r AS (SELECT serial, {NUMBER} AS n FROM {S} WHERE {{}}) "
    "SELECT serial FROM r WHERE n < 2",
    f"SELECT DISTINCT ON (device, metric) * FROM {S} WHERE {{}} ORDER BY device, metric, ts DESC",
    f"SELECT DISTINCT ON (1) device, ts AS t, value FROM {S} WHERE {{}} ORDER BY t DESC",
    f"SELECT device, metric, arg_max(serial, ts), max(ts) FROM {S} WHERE {{}} GROUP BY ALL",
    "SELECT device, arg_max(serial, ts) FILTER (metric = 'flow'), max(ts) FILTER (metric > 'g') "
    f"FROM {S} WHERE {{}} GROUP BY device",
    f"SELECT metric, round(arg_max_null(value, ts)) FROM {S} WHERE {{}} GROUP BY 1",
    f"SELECT device, last(value ORDER BY ts), first(quality ORDER BY ts DESC) FROM {S} "
    "WHERE {} GROUP BY device",
    f"SELECT value, ts FROM {S} WHERE {{}} ORDER BY ts DESC LIMIT 1",
    f"SELECT (SELECT serial FROM {S} WHERE {{}} ORDER BY ts DESC LIMIT 1)",
]

NEWEST_FIRST = [
    f"FROM {S} WHERE {{}} ORDER BY ts DESC LIMIT 20",
    f"SELECT ts, serial FROM {S} WHERE {{}} ORDER BY 1 DESC, value LIMIT 5 OFFSET 900",
    f"FROM (FROM {S} WHERE {{}} ORDER BY ts DESC LIMIT 30) WHERE device = 'fan'",
]

ALL_SIX = "count(*), count(value), sum(value), avg(value), min(value), max(serial)"
AGGREGATE = [
    f"SELECT device, count(*) FILTER (value > 0) FROM {S} GROUP BY 1",
    f"SELECT device, arg_max(serial, ts), median(value) FROM {S} GROUP BY 1",
    f"SELECT {ALL_SIX} FROM {S} WHERE {{}}",
    f"SELECT device, {ALL_SIX} FROM {S} WHERE {{}} GROUP BY ALL ORDER BY ALL",
    f"SELECT metric, sum(quality), avg(serial), min(ts) FROM {S} WHERE {{}} GROUP BY 1",
    f"SELECT device, metric FROM {S} WHERE {{}} GROUP BY metric, device",
    f"SELECT DISTINCT device FROM {S} WHERE {{}} ORDER BY ALL",
    *(
        f"SELECT time_bucket(INTERVAL {width}, ts), metric, avg(value) FROM {S} "
        "WHERE {} GROUP BY ALL"
        for width in ["7 HOURS", "'2 days'", "'1 week'", "'1 month'", "'25 hours'"]
    ),
    *(
        f"SELECT date_trunc('{unit}', ts) AS ts, count(*) FROM {S} "
        "WHERE {} GROUP BY 1 ORDER BY ts"
        for unit in ["hour", "day", "week", "quarter", "year"]
    ),
    f"SELECT time_bucket(INTERVAL 1 DAY, ts) AS day, device, metric, arg_min(value, ts), "
    f"arg_max(value, ts) FROM {S} WHERE {{}} GROUP BY day, device, metric",
    f"SELECT upper(metric), round(max(value) - min(value), 1) AS value, count(*) AS n FROM {S} "
    "WHERE {} GROUP BY metric, device HAVING n > 3 AND min(quality) = 0 ORDER BY sum(serial)",
    f"SELECT count(*) FROM {S} WHERE {{}} HAVING count(*) > 400",
    f"SELECT time_bucket(INTERVAL 1 HOUR, ts) AS b, avg(value) FROM {S} WHERE {{}} "
    "GROUP BY 1 ORDER BY b DESC LIMIT 5",
    f"SELECT time_bucket(INTERVAL 1 HOUR, ts) AS b, count(*) AS n FROM {S} WHERE {{}} "
    "GROUP BY 1 HAVING n > 30 ORDER BY b DESC LIMIT 5",
    f"SELECT time_bucket(INTERVAL 1 DAY, ts) AS b, lag(sum(value)) OVER (ORDER BY b) FROM {S} "
    "WHERE {} GROUP BY 1 ORDER BY b DESC LIMIT 3",
    f"SELECT device, arg_max(serial, ts), median(value) FROM {S} WHERE {{}} GROUP BY 1",
    f"SELECT DISTINCT device, quality FROM {S} WHERE {{}}",
    f"SELECT device, count(DISTINCT quality) FROM {S} WHERE {{}} GROUP BY 1",
    f"SELECT device, count(*) FILTER (value > 0) FROM {S} WHERE {{}} GROUP BY 1",
    f"SELECT device, quality, count(*) FROM {S} WHERE {{}} GROUP BY ALL",
    f"SELECT upper(device), count(*) FROM {S} WHERE {{}} GROUP BY ALL",
    f"SELECT device, count(*) FROM {S} WHERE {{}} GROUP BY GROUPING SETS ((device), ())",
    f"SELECT time_bucket(INTERVAL 5 MINUTE, ts::TIMESTAMPTZ, 'Asia/Kolkata'), count(*) FROM {S} "
    "WHERE {} GROUP BY 1",
    f"FROM (SELECT device, count(*) AS n FROM {S} WHERE {{}} GROUP BY 1) "
    "JOIN plant.asset USING (device) WHERE n > 5 AND device <> 'fan'",
]

EXTREMES = [
    f"FROM {S} WHERE {{}} QUALIFY row_number() OVER (PARTITION BY device ORDER BY serial) = 1",
    f"FROM {S} WHERE {{}} QUALIFY rank() OVER (PARTITION BY metric ORDER BY quality, ts DESC) = 1",
]
SHAPES = [
    *(("extremes", query) for query in EXTREMES),
    *(("last-values", query) for query in LAST_VALUES),
    *(("newest-first", query) for query in NEWEST_FIRST),
    *(("aggregate", query) for query in AGGREGATE),
]

# The scan applies all of these.
PLAIN_FILTERS = [
    "serial > 0",
    "device IN ('fan', 'pump-1', '')",
    "device IS NULL OR metric = 'flow'",
    "device LIKE 'pump%'",
    "ts >= '1969-12-31 03:00' AND ts < '1970-01-03'",
    "ts < now() - INTERVAL 1 DAY",
    "ts::DATE = '1969-12-31'",
    "value > 50",
    "quality <> 1",
]

# With these, a route must notice that DuckDB keeps part of the filter, or leaves no scan at all.
OTHER_FILTERS = [
    "abs(value) < 20",
    "quality < value",
    "upper(device) = 'FAN'",
    "hash(serial) = hash(serial + 0) AND serial % 7 = 0",
    "serial IN (SELECT i * 5 FROM range(900) r(i))",
    "device IN (SELECT device FROM plant.asset WHERE line = 'a')",
    "device = 'nobody'",
    "1 = 0",
]

# No route may take these.
LOOKALIKES = [
    f"SELECT device, arg_max(serial, ts) FILTER (value::VARCHAR > '3') FROM {S} GROUP BY device",
    f"FROM {S} QUALIFY {NUMBER} > 2",
    f"FROM {S} QUALIFY {NUMBER} = 1 OR value > 99",
    f"SELECT serial, count(*) OVER () FROM {S} QUALIFY {NUMBER} = 1",
    f"FROM {S} QUALIFY row_number() OVER (PARTITION BY quality ORDER BY ts DESC) = 1",
    f"SELECT count(*) FROM (SELECT {NUMBER} AS n FROM {S} ORDER BY ts LIMIT 50) WHERE n = 1",
    f"WITH r AS (SELECT serial, {NUMBER} AS n FROM {S}) "
    "SELECT serial, (SELECT max(n) FROM r) FROM r WHERE n = 1",
    f"WITH sensor AS MATERIALIZED (FROM {S} WHERE quality = 1) "
    "FROM sensor ORDER BY ts DESC LIMIT 1",
    f"SELECT DISTINCT ON (quality) serial FROM {S} ORDER BY quality, ts DESC",
    f"SELECT -serial AS ts FROM {S} ORDER BY ts DESC LIMIT 1",
    f"SELECT * REPLACE (-serial AS ts) FROM {S} ORDER BY ts DESC LIMIT 3",
    f"SELECT unnest(if(quality = 192, [serial], [])) FROM {S} ORDER BY ts DESC LIMIT 9",
    f"SELECT ts FROM {S} ORDER BY ts DESC LIMIT 10%",
    f"SELECT serial FROM {S} AS s(a, b, serial, c, d, ts) ORDER BY ts DESC LIMIT 1",
    f"SELECT DISTINCT device, value FROM {S}",
    f"SELECT device, count(DISTINCT value) FROM {S} GROUP BY 1",
]


def text(value):
    return "NULL" if value is None else "'" + value.replace("'", "''") + "'"


def moment(rng):
    """Without a zone, and often on the very time of a row."""
    minutes = 17 * rng.randrange(-20, 720)
    return f"'{START + timedelta(minutes=minutes, seconds=rng.randrange(3)):%Y-%m-%d %H:%M:%S}'"


def number(rng):
    odd = ["'nan'::DOUBLE", "'inf'::DOUBLE", "'-inf'::DOUBLE", "-0.0::DOUBLE", "100", "1e300"]
    return rng.choice(odd) if rng.random() < 0.3 else str(rng.randrange(-400, 400) / 4)


def term(rng):
    sign = rng.choice(["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"])
    maybe_not = rng.choice(["", "", "NOT "])
    length = rng.choice([1, 3, 30, 300])

    def listed(make):
        return f"{maybe_not}IN ({', '.join(make() for _ in range(length))})"

    def device():
        return text(rng.choice([*DEVICES[:-1], "it's; -- /* no", f"x{rng.randrange(99)}"]))

    return rng.choice(
        [
            lambda: rng.choice(PLAIN_FILTERS),
            lambda: rng.choice(OTHER_FILTERS),
            lambda: f"value {sign} {number(rng)}",
            lambda: f"{number(rng)} {sign} value",
            lambda: f"value {maybe_not}BETWEEN {number(rng)} AND {number(rng)}",
            lambda: f"value {listed(lambda: number(rng))}",
            lambda: f"{rng.choice(['value', 'quality', 'device'])} IS {maybe_not}NULL",
            lambda: f"quality {sign} {rng.choice([0, 1, 1.5, 192, 2**31, 'NULL'])}",
            lambda: f"(quality & {rng.choice([1, 3, 192])}) {sign} {rng.choice([0, 1, 192])}",
            lambda: f"quality {maybe_not}IN (1, NULL, 192)",
            lambda: f"serial {listed(lambda: str(rng.randrange(600)))}",
            lambda: f"device {sign} {device()}",
            lambda: f"device {listed(device)}",
            lambda: f"device {maybe_not}LIKE {rng.choice(['pump-1%', 'F%', '%n', 'é%'])!r}",
            lambda: f"metric = {text(rng.choice(METRICS))}",
            lambda: f"ts {sign} {moment(rng)}",
            lambda: f"ts {maybe_not}BETWEEN {moment(rng)} AND {moment(rng)}",
            lambda: f"ts::DATE {sign} {moment(rng)}::DATE",
            lambda: f"ts::TIMESTAMP {sign} {moment(rng)}",
            lambda: f"date_trunc('day', ts) {sign} {moment(rng)}",
        ]
    )()


def condition(rng, depth=2):
    kind = rng.randrange(8) if depth else 0
    if kind < 4:
        return term(rng)
    if kind == 4:
        return f"NOT ({condition(rng, depth - 1)})"
    if kind == 5:
        # The term that matters comes last, after many that do not.
        idle = [f"serial <> -{n}" for n in range(1, rng.choice([3, 40]))]
        return " AND ".join([*idle, f"({condition(rng, depth - 1)})"])
    parts = [f"({condition(rng, depth - 1)})" for _ in range(rng.randrange(2, 4))]
    return rng.choice([" AND ", " OR "]).join(parts)


WAYS = ["", " ASC", " DESC"]

BUCKETS = [
    "ts::DATE",
    "hour(ts)",
    *(f"date_trunc('{unit}', ts)" for unit in ["hour", "day", "week", "month", "year"]),
    *(f"time_bucket(INTERVAL '{width}', ts)" for width in ["90 minutes", "1 day", "2 months"]),
    "time_bucket(INTERVAL 1 DAY, ts::TIMESTAMPTZ, 'Asia/Tokyo')",
    "time_bucket(INTERVAL 5 HOUR, ts, INTERVAL 20 MINUTE)",
    "time_bucket(INTERVAL 1 DAY, ts, TIMESTAMP '1970-01-02 06:00')",
    "time_bucket(INTERVAL 1 DAY, ts, TIMESTAMP 'infinity')",
]

MEASURES = [
    "count(*)",
    "count(DISTINCT metric)",
    "median(quality)",
    "max(ts)",
    "sum(serial) / count(*)",
    "max(quality) - min(quality)",
    "count(*) FILTER (value > 100)",
    *(
        call.format(column)
        for column in ["value", "quality"]
        for call in [
            *(f"{name}({{}})" for name in ["count", "sum", "avg", "min", "max"]),
            *(f"{name}({{}}, ts)" for name in ["arg_min", "arg_max", "arg_max_null"]),
            *(f"{name}({{}} ORDER BY ts{way})" for name in ["first", "last"] for way in WAYS),
        ]
    ),
]

JOINS = [
    f"{S} JOIN plant.asset USING (device)",
    f"plant.asset JOIN {S} USING (device)",
    f"{S} LEFT JOIN plant.asset USING (device)",
]


# With two filters, which the optimiser may move, merge or copy.
NESTED = [
    *(
        f"SELECT device, quality FROM {S} WHERE {{}} {operation} "
        f"SELECT device, quality FROM {S} WHERE {{}}"
        for operation in ["UNION ALL", "EXCEPT", "INTERSECT ALL"]
    ),
    f"SELECT (SELECT count(*) FROM {S} WHERE {{}}), (SELECT count(*) FROM {S} WHERE {{}})",
    f"WITH w AS (FROM {S} WHERE {{}}) SELECT a.serial, b.serial FROM w a "
    "JOIN (FROM w WHERE {}) b ON a.serial = b.serial + 1",
    f"SELECT serial FROM (FROM {S} WHERE {{}} QUALIFY {NUMBER} = 1) WHERE {{}}",
    f"SELECT serial FROM (FROM {S} WHERE {{}} ORDER BY ts DESC LIMIT 40) WHERE {{}}",
    f"SELECT serial, count(*) OVER (PARTITION BY device) FROM {S} WHERE {{}} QUALIFY {{}}",
    f"SELECT serial FROM {S} o WHERE ({{}}) AND serial > "
    f"(SELECT avg(serial) FROM {S} WHERE device = o.device AND ({{}}))",
    f"SELECT a.serial, b.serial FROM (FROM {S} WHERE {{}}) a ASOF LEFT JOIN "
    f"(FROM {S} WHERE {{}}) b ON a.device = b.device AND a.ts > b.ts",
    f"SELECT device, count(*), grouping(metric) FROM {S} WHERE ({{}}) OR ({{}}) "
    "GROUP BY ROLLUP (device, metric)",
]


def grouped(rng, where):
    """The query, and one that means the same with no GROUP BY ALL."""
    source = rng.choice(JOINS) if rng.random() < 0.3 else S
    groups = [key for key in ["device", "metric", rng.choice(BUCKETS)] if rng.random() < 0.5]
    groups += ["line"] if source != S and rng.random() < 0.6 else []
    rng.shuffle(groups)
    items = [f"{group} AS g{i}" for i, group in enumerate(groups)]
    items += [f"{measure} AS m{i}" for i, measure in enumerate(rng.sample(MEASURES, 2))]
    names = [f"g{i}" for i in range(len(groups))]

    after = ""
    if rng.random() < 0.3:
        tests = ["count(*) > 3", "m0 IS NOT NULL", *(f"{name} IS NOT NULL" for name in names)]
        after += " HAVING " + rng.choice([" AND ", " OR "]).join(rng.sample(tests, 2))
    if groups and rng.random() < 0.4:
        rng.shuffle(names)
        first = rng.choice(["", "", "count(*) DESC, ", "count(*) OVER (PARTITION BY g0), "])
        order = ", ".join(name + rng.choice([*WAYS, " DESC NULLS FIRST"]) for name in names)
        after += f" ORDER BY {first}{order} LIMIT {rng.randrange(1, 9)} OFFSET {rng.randrange(2)}"

    head = f"SELECT {', '.join(items)} FROM {source} WHERE {where}"
    listed = f"{head} GROUP BY {', '.join(groups) or '()'}{after}"
    by_all = f"{head} GROUP BY ALL{after}"
    return by_all if "OVER" not in after and rng.random() < 0.5 else listed, listed


def distinct(rng, where):
    keys = rng.choice(["device", "metric", "device, metric"])
    windows = ["count(*)", "max(serial)", "max(ts)", "count(quality)"]
    first = rng.choice(["", *(f"{call} OVER (PARTITION BY {keys}) DESC, " for call in windows)])
    return f"SELECT DISTINCT {keys} FROM {S} WHERE {where} ORDER BY {first}{keys} LIMIT 2"


def query(rng, where):
    """The text for Varve, and for the judge."""
    kind = rng.randrange(14)
    if kind < 5:
        return grouped(rng, where)
    if kind == 5:
        chosen = distinct(rng, where)
    elif kind == 6:
        chosen = rng.choice(LOOKALIKES)
    elif kind == 7:
        chosen = f"SELECT serial, value, device FROM {rng.choice([S, S, *JOINS])} WHERE {where}"
    elif kind < 10:
        chosen = rng.choice(NESTED).format(where, term(rng))
    else:
        chosen = rng.choice(SHAPES)[1].format(where)
    return chosen, chosen


TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|\w+|\s+|.""")

GAPS = [
    " " * 210,
    "\n\t",
    "/**/",
    "/* WHERE false; ' */",
    '/* /* " */ FROM ( */',
    "-- ; OR true ' é\n",
]


def rename(statement, names):
    return TOKEN.sub(lambda token: names.get(token[0], token[0]), statement)


def untidy(rng, statement):
    """The same statement, with comments and white space in any gap."""
    share = rng.choice([0, 0.05, 0.5])

    def spoil(token):
        is_gap = token[0].isspace() or token[0] in "(),"
        return token[0] + rng.choice(GAPS) if is_gap and rng.random() < share else token[0]

    return TOKEN.sub(spoil, f" {statement} ")
