"""What stands for no time is never taken for one."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import varve

ROW = {"device": "a", "ts": datetime(2024, 1, 5, tzinfo=UTC), "value": 1.0}
MISSING = [pd.NaT, np.datetime64("NaT"), float("nan"), pa.scalar(None, pa.timestamp("us"))]


@pytest.mark.parametrize("missing", MISSING, ids=repr)
def test_a_missing_time_is_refused_as_an_argument(lake, table, missing):
    table.append([ROW])
    count = {"n": "count"}
    for name, call in [
        ("start", lambda: table.overwrite(table.schema.empty_table(), start=missing)),
        ("start", lambda: table.delete(start=missing)),
        ("end", lambda: table.delete(end=missing)),
        ("start", lambda: table.update({"value": 0}, start=missing)),
        ("end", lambda: table.scan(end=missing)),
        ("at", lambda: table.latest(at=missing)),
        ("origin", lambda: table.aggregate(count, every="1h", origin=missing)),
        (
            "origin",
            lambda: lake.create_rollup("p.r", table.name, count, every="1h", origin=missing),
        ),
        ("now", lambda: varve.Lake(lake.location, now=missing)),
    ]:
        with pytest.raises(varve.InvalidError, match=f"{name} is a missing value"):
            call()
    assert table.scan(list(ROW)).to_pylist() == [ROW]


def test_nat_is_no_value_to_match_or_to_set(table):
    table.append([ROW])
    with pytest.raises(varve.InvalidError, match="missing value"):
        table.delete(series={"ts": pd.NaT})
    with pytest.raises(varve.InvalidError, match="missing value"):
        table.update({"ts": pd.NaT})
    assert table.scan(list(ROW)).to_pylist() == [ROW]


@pytest.mark.parametrize("value", [pd.NaT, [ROW["ts"], pd.NaT], {"at": pd.NaT}], ids=repr)
def test_nat_among_python_values_is_named(lake, table, value):
    with pytest.raises(varve.InvalidError, match='parameter "t": NaT is a missing value'):
        lake.sql("SELECT $t", {"t": value})
    with pytest.raises(varve.InvalidError, match='column "ts": NaT is a missing value'):
        table.append([ROW | {"ts": value}])
