import pytest
from support.command import Command


@pytest.fixture
def varve(tmp_path):
    return Command(tmp_path / "warehouse")


@pytest.fixture
def sensor(varve):
    """The command, with a table plant.sensor of three rows."""
    schema = "device:string,ts:timestamptz,value:double"
    varve("create", "plant.sensor", "--schema", schema, "--time-column=ts", "--series-key=device")
    varve(
        "sql",
        "INSERT INTO plant.sensor (device, ts, value) VALUES ('a', '2024-05-01 10:00:00Z', 1), "
        "('a', '2024-05-01 11:00:00Z', 2.5), ('b', '2024-05-01 10:30:00Z', NULL)",
    )
    return varve
