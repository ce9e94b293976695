"""Translates DuckDB's SQL for a peer: sqlglot does it, but for the spellings listed here."""

import re

import sqlglot
from sqlglot import exp

from bench.analyst.query import Query
from bench.peers.peer import NotRunError

DIALECTS = {"clickhouse": "clickhouse", "timelake": "postgres"}

# By sqlglot's name for a node. {0} and {1} are its operands.
SPELLINGS = {
    "clickhouse": {
        "ArgMax": "argMax({0}, {1})",
        "ArgMin": "argMin({0}, {1})",
        "AtTimeZone": "toTimeZone({0}, {1})",
        "DateBin": "toStartOfInterval({1}, {0})",
        "DayOfWeekIso": "toDayOfWeek({0})",
        "Hour": "toHour({0})",
        "Lag": "lag(toNullable({0}), {1})",
        "Lead": "lead(toNullable({0}), {1})",
        "Median": "quantileExactInclusive(0.5)({0})",
        "PercentileCont": "quantileExactInclusive({1})({0})",
        "Stddev": "stddevSamp({0})",
        "TimeToUnix": "toUnixTimestamp({0})",
        "VariancePop": "varPop({0})",
    },
    "timelake": {
        "ArgMax": "last_value({0} ORDER BY {1})",
        "ArgMin": "first_value({0} ORDER BY {1})",
        "AtTimeZone": "to_local_time({0} AT TIME ZONE {1})",
        "DateBin": "time_bucket({0}, {1})",
        "DayOfWeekIso": "((date_part('dow', {0}) + 6) % 7 + 1)",
        "Hour": "date_part('hour', {0})",
        "Median": "median(CAST({0} AS DOUBLE))",
        "PercentileCont": "quantile_cont({0}, {1})",
        "TimeToStr": "to_char({0}, {1})",
        "TimeToUnix": "date_part('epoch', {0})",
        "Year": "date_part('year', {0})",
    },
}


def respell(node: exp.Expr, peer: str) -> exp.Expr:
    if isinstance(node, exp.Extract) and node.name.lower() == "epoch":
        node = exp.TimeToUnix(this=node.expression)
    spelling = SPELLINGS[peer].get(type(node).__name__)
    if not spelling:
        return node
    operands = [node.args.get(name) for name in node.arg_types]
    texts = [each.sql(DIALECTS[peer]) for each in operands if isinstance(each, exp.Expr)]
    return exp.var(spelling.format(*texts, 1))  # The offset of lag and lead is 1 by default.


def translate(query: Query, peer: str) -> str:
    if peer in query.forms:
        form = query.forms[peer]
        if form is None:
            raise NotRunError("its SQL cannot say this")
        return form
    sql = re.sub(r"'(\d+)\.000s'", r"INTERVAL '\1 seconds'", query.question)
    tree = sqlglot.parse_one(sql, "duckdb")
    for node in reversed(list(tree.walk())):  # Operands first.
        node.replace(respell(node, peer))
    return str(tree.sql(DIALECTS[peer]))
