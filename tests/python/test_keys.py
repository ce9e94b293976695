"""Rows are never stored under another key than their writer meant."""

import pytest
import varve

SCHEMA = "s:string,m:string,ts:timestamptz,t2:timestamptz,v:double"
SQL_SCHEMA = "(s STRING, m STRING, ts TIMESTAMPTZ, t2 TIMESTAMPTZ, v DOUBLE)"
KEYS = {"time_column": "ts", "series_key": "s"}


def create_in_python(lake, settings):
    lake.create_table("p.t", SCHEMA, if_not_exists=True, **settings)


def create_in_sql(lake, settings):
    listed = ", ".join(f"{name} = '{value}'" for name, value in settings.items())
    lake.sql(f"CREATE TABLE IF NOT EXISTS p.t {SQL_SCHEMA} WITH ({listed})")


@pytest.mark.parametrize("create", [create_in_python, create_in_sql])
def test_a_table_that_exists_must_have_the_keys_that_are_named(lake, create):
    create(lake, KEYS)
    for same in {}, {"dedup_key": "s,ts"}, {"dedup": "last"}, {"retention": "90d", "chunk": "hour"}:
        create(lake, KEYS | same)
    create(lake, {"time_column": "ts"})
    for other, named in [
        ({"series_key": "s,m"}, "series-key = s, not s,m"),
        ({"time_column": "t2"}, "time-column = ts, not t2"),
        ({"dedup_key": "s,ts,m"}, "dedup-key"),
        ({"dedup": "none"}, "dedup"),
        ({"dedup": "merge"}, "dedup-rule"),
    ]:
        with pytest.raises(varve.InvalidError, match=f"p.t: the table exists with {named}"):
            create(lake, KEYS | other)
