import pytest
import varve


@pytest.fixture
def lake(tmp_path):
    return varve.Lake(tmp_path / "warehouse")


@pytest.fixture
def table(lake):
    schema = "device:string,ts:timestamptz,value:double"
    return lake.create_table("plant.sensor", schema, time_column="ts", series_key="device")
