"""A table of awkward values, and random expressions over it that SQL and the scan both read."""

import math
from decimal import Decimal

import pyarrow as pa

NAN, INF = math.nan, math.inf
START = 1_700_000_000_000_000
COLUMNS = {
    "i": (pa.int32(), [0, 1, -1, 7, 100, -250, 4000]),
    "n": (pa.int64(), [0, 3, -3, 2**33, -(2**35), 12]),
    "x": (pa.float64(), [0.0, -0.0, 0.5, -2.5, 1.25, 1e6, NAN, INF, -INF, 0.285]),
    "f": (pa.float32(), [0.0, 0.1, -7.5, 3.0, NAN]),
    "d": (pa.decimal128(9, 2), [Decimal(text) for text in ("0", "1.25", "-0.50", "9999.99")]),
    "b": (pa.bool_(), [True, False]),
    "s": (pa.string(), ["", "buy", "sell", "it's", "a text too long to pack", "é"]),
}


def load(lake, rng, count=3000):
    """The lake table t.s, in files that overlap and repeat rows, and its copy `plain`."""
    places = [(rng.randrange(4), START + 61_000_001 * row) for row in range(count)]
    table = None
    for chosen in (places[::2], places[1::2], rng.sample(places, count // 10)):
        columns = {
            "k": [f"k{key}" for key, _ in chosen],
            "ts": pa.array([time for _, time in chosen], pa.timestamp("us", "UTC")),
            "y": [1e6 + rng.gauss(0, 1) for _ in chosen],
            "z": [None if rng.random() < 0.1 else rng.uniform(-50, 50) for _ in chosen],
        }
        for name, (kind, values) in COLUMNS.items():
            columns[name] = pa.array([rng.choice([*values, None]) for _ in chosen], kind)
        rows = pa.table(columns)
        table = table or lake.create_table(
            "t.s", schema=rows.schema, time_column="ts", series_key=["k"], dedup="last"
        )
        table.append(rows, maintain=False)
    lake.sql("CREATE TEMP TABLE plain AS FROM t.s")
    return table


# {i} is a whole number, {r} a double, {e} a decimal, {c} a condition and {t} text.
FORMS = {
    "i": (
        ["i", "n", "3", "-2", "b::int"],
        "({i} + {i}); ({i} - {i}); ({i} * i); (- {i}); abs({i}); ({i} // 3); ({i} % 7); ({i} & 6);"
        "({i} | n); xor({i}, 5); ({i} >> 2); least({i}, {i}); greatest({i}, {i}, 1); z::int;"
        "coalesce({i}, {i}); CASE WHEN {c} THEN {i} END; CASE WHEN i <> 0 THEN {i} // i ELSE 0 END;"
        "CASE WHEN {c} THEN {i} WHEN {c} THEN {i} ELSE {i} END; {e}::long; {i}::long",
    ),
    "r": (
        ["x", "z", "2.5e0", "f::double", "'nan'::double"],
        "({r} + {r}); ({r} - {i}); ({r} * {r}); ({r} / {r}); ({i} / {i}); ({r} % 3); (- {r});"
        "abs({r}); floor({r}); ceil({r}); trunc({r}); round({r}); round({r}, 2); round({r}, -1);"
        "sqrt({r}); pow({r}, 2); ln({r}); log10({r}); log2({r}); exp({r} / 1e7); sin({r});"
        "cos(radians({r})); degrees({r}); least({r}, {r}); greatest({r}, {r}); coalesce({r}, {r});"
        "CASE WHEN {c} THEN {r} ELSE {r} END; {e}::double; (f * f + i)::double; (f / 3)::double;"
        "epoch(ts); z::float::double",
    ),
    "e": (
        ["d", "'1.5'::decimal(2, 1)", "i::decimal(12, 1)"],
        "({e} + {e}); ({e} - i); ({e} * d); (- {e}); abs({e}); d::decimal(9, 1); coalesce({e}, d);"
        "CASE WHEN {c} THEN {e} END; ({e} + n); {e}::decimal(30, 1); {e}::decimal(18, 4)",
    ),
    "c": (
        ["b", "(z > 0)", "(s = 'buy')", "(k <> 'k1')"],
        "({i} < {i}); ({r} >= {r}); ({r} = {r}); ({r} <= {i}); ({e} > {e}); ({t} < {t});"
        "({c} AND {c}); ({c} OR {c}); (NOT {c}); ({r} IS NULL); ({t} IS NOT NULL); ({c} = {c});"
        "({i} BETWEEN {i} AND 100); ({r} NOT BETWEEN 0 AND {r}); ({i} IN (1, 7, n)); isnan({r});"
        "({t} NOT IN ('buy', 'it''s')); ({i} IN (0, NULL)); isfinite({r}); isinf({r});"
        "{i}::boolean; ({t} = {t}); (ts < '2023-11-15T12:00:00Z')",
    ),
    "t": (
        ["s", "k", "'sell'"],
        "coalesce({t}, {t}); CASE WHEN {c} THEN {t} ELSE {t} END; least({t}, {t})",
    ),
}


def expression(rng, kind, depth=3):
    leaves, forms = FORMS[kind]
    if depth == 0 or rng.random() < 0.15:
        leaf = rng.choice(leaves)
        return f"({leaf})" if leaf[0] == "-" else leaf
    text = rng.choice(forms.split(";")).strip()
    parts = text.replace("}", "{").split("{")
    parts[1::2] = [expression(rng, inner, depth - 1) for inner in parts[1::2]]
    return "".join(parts)


def _order(value):
    if value is None or value != value:
        return (value is None, 1, 0)
    return (False, 0, value)


def _close(a, b):
    if isinstance(a, list):
        return isinstance(b, list) and len(a) == len(b) and all(map(_close, a, b))
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-5) or (a != a and b != b)
    return a == b


def assert_same_groups(found, wanted, key_count, label):
    """The first columns are keys, and match exactly. The rest may differ by rounding."""
    sides = [
        sorted(
            zip(*(column.to_pylist() for column in table.columns), strict=True),
            key=lambda row: [_order(value) for value in row[:key_count]],
        )
        for table in (found, wanted)
    ]
    assert len(sides[0]) == len(sides[1]), label
    for ours, theirs in zip(*sides, strict=True):
        assert [*map(_order, ours[:key_count])] == [*map(_order, theirs[:key_count])], label
        for name, a, b in zip(wanted.column_names, ours, theirs, strict=True):
            assert _close(a, b), (name, a, b, label)
