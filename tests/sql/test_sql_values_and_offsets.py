"""A value means the same beside other rows as alone, and in a condition as in an INSERT."""

from datetime import UTC, date, datetime

import pytest
import varve


def create(lake, kind):
    lake.sql(f"CREATE TABLE p.t (n INT, x {kind}) WITH (time_column = 'none')")


def stored(lake, column="x::TEXT"):
    return lake.sql(f"SELECT {column} AS c FROM p.t ORDER BY n")["c"].to_pylist()


TIMES = [
    "DATE '2024-01-04'",
    "TIMESTAMP '2024-01-03 01:02:03.5'",
    "TIMESTAMPTZ '2024-01-04 00:00:00-03'",
    "'2024-01-05 07:30:00.25'",
    "('2024-01-04 00:00:00+05')",
    "NULL",
]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("TIMESTAMPTZ", TIMES),
        ("TIMESTAMP", TIMES),
        ("TIMESTAMPTZ", TIMES[:1] + TIMES[3:]),
        ("TIMESTAMPTZ", TIMES[:3]),
        ("TIMESTAMP", TIMES[:3]),
        ("TIMESTAMPTZ", ["TIMESTAMP_S '2024-01-01'", "'2024-01-01 00:00:00.5'"]),
        ("TIMESTAMPTZ_NS", [TIMES[1], "'2024-01-01 00:00:00.000000001+05'"]),
        ("TIMESTAMPTZ", ["TIMESTAMPTZ '1880-01-01 00:00:00Z'", TIMES[3]]),
        ("TIMESTAMPTZ_NS", ["'1880-01-01 00:00:00.000000001Z'::TIMESTAMPTZ_NS", TIMES[3]]),
        ("TIMESTAMPTZ", [TIMES[0], f"coalesce({TIMES[3]})"]),
        ("DOUBLE", ["1", "'1.5'"]),
        ("DOUBLE", ["0.1::FLOAT", "0.1", "1e300", "'0.1'", "'NaN'"]),
        ("BOOLEAN", ["true", "'false'"]),
        ("BLOB", ["'a'::BLOB", r"'\xff'"]),
    ],
)
def test_each_value_of_a_list_is_stored_as_it_is_alone(lake, zone, kind, cells):
    create(lake, kind)
    lake.sql(f"SET TimeZone = '{zone}'")
    rows = [f"({n}, {cell})" for n, cell in enumerate(cells)]
    for row in rows:
        lake.sql(f"INSERT INTO p.t VALUES {row}")
    alone = stored(lake)
    for source in "VALUES {}", "(VALUES {})":
        lake.sql("INSERT OVERWRITE p.t " + source.format(", ".join(rows)))
        assert stored(lake) == alone


def test_times_of_day_beside_a_date_stay_separate_rows(lake):
    lake.sql("""CREATE TABLE p.d (s STRING, ts TIMESTAMPTZ, v DOUBLE)
                  WITH (time_column = 'ts', series_key = 's');
                INSERT INTO p.d VALUES ('a', DATE '2024-01-04', 1),
                  ('a', '2024-01-05 07:30:00', 2), ('a', '2024-01-05 08:30:00', 2)""")
    assert lake.sql("SELECT ts FROM p.d ORDER BY ts")["ts"].to_pylist() == [
        datetime(2024, 1, *rest, tzinfo=UTC) for rest in [(4,), (5, 7, 30), (5, 8, 30)]
    ]


@pytest.mark.parametrize("first", [datetime(2024, 1, 1), date(2024, 1, 1)])
def test_a_text_parameter_keeps_its_offset_beside_a_time(lake, first):
    create(lake, "TIMESTAMPTZ")
    text = "2024-01-01T10:00:00+05:00"
    for rows, parameters in [
        ("(?, ?), (1+?, ?), (3, ?)", [1, first, 1, text, None]),
        ("(1, $2), (2, $1), (3, $3)", [text, first, None]),
        ("(1, $a), (2, $B), (3, NULL)", {"b": text, "a": first}),
    ]:
        lake.sql(f"INSERT OVERWRITE p.t VALUES {rows}", parameters)
        assert stored(lake) == ["2024-01-01 00:00:00+00", "2024-01-01 05:00:00+00", None]


@pytest.mark.parametrize(
    ("kind", "rows", "why"),
    [
        ("INT", "(1, 1), (2, '1.5')", "cannot be stored"),
        ("DECIMAL(9, 3)", "(1, 1.5), (2, '1.555')", "cannot be stored"),
        ("STRING", "(1, 1), (2, '007')", "cannot be stored"),
        ("DATE", "(1, DATE '2024-01-01'), (2, '2024-01-01 07:00')", "exactly"),
        ("TIME", "(1, TIME '07:00'), (2, '07:00:00+02')", "exactly"),
        ("DOUBLE", "(1, 9007199254740993), (2, '1')", "rounded"),
        ("TIMESTAMPTZ", "(1, now()), (2, '2024-10-27 02:30')", "comes twice"),
        ("TIMESTAMPTZ", "(1, now()), (2, TIMESTAMP '2024-03-31 02:30')", "does not exist"),
        ("DOUBLE", "(1, 10), (2, '9') ORDER BY 2 LIMIT 1", "differ in type"),
    ],
)
def test_other_rows_do_not_let_a_bad_value_in(lake, kind, rows, why):
    create(lake, kind)
    lake.sql("SET TimeZone = 'Europe/Berlin'")
    with pytest.raises(varve.Error, match=why):
        lake.sql(f"INSERT INTO p.t VALUES {rows}")
    assert stored(lake) == []


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMP_NS"])
def test_a_condition_finds_the_row_that_the_same_text_stored(lake, zone, kind):
    create(lake, kind)
    text = "2024-01-04 08:00:00+02:00"
    lake.sql(f"""SET TimeZone = '{zone}';
                 INSERT INTO p.t VALUES (1, '2024-01-04 10:00:00+02:00'), (2, '{text}')""")
    assert stored(lake) == ["2024-01-04 08:00:00", "2024-01-04 06:00:00"]
    for condition, parameters in [
        (f"x = '{text}'", None),
        (f"x <= TIMESTAMP '{text}'", None),
        (f"x IN ('{text}', '2020-01-01')", None),
        (f"x BETWEEN '{text}' AND '{text}'", None),
        (f"x + INTERVAL 0 DAY = '{text}'", None),
        ("x = ?", [text]),
        ("x IN (SELECT unnest(?)::TIMESTAMP)", [[text]]),
    ]:
        found = lake.sql(f"SELECT n FROM p.t WHERE {condition}", parameters)
        assert found["n"].to_pylist() == [2], condition
    lake.sql(f"UPDATE p.t SET n = 3 WHERE x = '{text}'")
    assert stored(lake, "n") == [1, 3]
    lake.sql(f"DELETE FROM p.t WHERE x = '{text}'")
    assert stored(lake, "n") == [1]


@pytest.mark.parametrize("kind", ["TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS"])
def test_a_cast_of_text_applies_its_offset(lake, kind):
    good = [f"2024-01-04T00:30:00{zone}" for zone in ["", "Z", "+02", "-0330", "+05:45"]]
    times = [datetime.fromisoformat(text) for text in good]
    expected = [
        time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time for time in times
    ]
    named = "2024-01-04 00:30:00 Europe/Berlin"
    cast = lake.sql(
        f"SELECT TRY_CAST(unnest(?) AS {kind})::TIMESTAMP AS t", [[*good, named, None, "x"] * 600]
    )
    assert cast["t"].to_pylist() == [*expected, None, None, None] * 600
    with pytest.raises(varve.Error, match="cast it to TIMESTAMPTZ"):
        lake.sql(f"SELECT '{named}'::{kind}")
    with pytest.raises(varve.Error, match="soon"):
        lake.sql(f"SELECT 'soon'::{kind}")
