"""What a write reads includes all that was committed before it began."""

import pytest
import varve

CONTRACT = "WITH (time_column = 'ts', series_key = 's')"
KNOWN = "s IN (SELECT s FROM p.dev)"


@pytest.fixture
def stale(lake):
    """A lake that has read both tables, and will not notice the device 'new' for an hour."""
    lake.sql(f"""CREATE TABLE p.dev (s STRING) WITH (time_column = 'none');
                 CREATE TABLE p.r (s STRING, ts TIMESTAMPTZ, v DOUBLE) {CONTRACT}""")
    stale = varve.Lake(lake.location, settings={"version-check-interval": "1h"})
    stale.sql("FROM p.dev, p.r")
    lake.sql("INSERT INTO p.dev VALUES ('new'); INSERT INTO p.r VALUES ('new', '2024-01-05', 1)")
    assert stale.sql("FROM p.dev").num_rows == stale.sql("FROM p.r").num_rows == 0
    return stale


@pytest.mark.parametrize(
    ("statement", "written", "expected"),
    [
        (f"DELETE FROM p.r WHERE NOT {KNOWN}", "p.r", [1]),
        (f"UPDATE p.r SET v = 2 WHERE {KNOWN}", "p.r", [2]),
        ("INSERT INTO p.r SELECT s, '2024-01-06', 2 FROM p.dev", "p.r", [1, 2]),
        ("INSERT INTO p.r SELECT s, '2024-01-06', v + 1 FROM p.r", "p.r", [1, 2]),
        (f"INSERT OVERWRITE p.r FROM p.r WHERE {KNOWN}", "p.r", [1]),
        (f"CREATE TABLE p.c {CONTRACT} AS SELECT s, ts, v FROM p.r WHERE {KNOWN}", "p.c", [1]),
        # The function makes the query's tables be read before the statement is known to write.
        ("INSERT OVERWRITE p.r SELECT s, max(ts), last(v, ts) + 1 FROM p.r GROUP BY s", "p.r", [2]),
    ],
)
def test_a_statement_that_writes_reads_the_newest(stale, statement, written, expected):
    stale.sql(statement)
    assert sorted(stale.table(written).scan()["v"].to_pylist()) == expected


def test_a_table_is_overwritten_with_its_newest_rows(stale):
    table = stale.table("p.r")
    table.overwrite(table.stream())
    assert table.scan()["v"].to_pylist() == [1]
