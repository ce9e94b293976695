import pytest


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "warehouse" / "a" / "t"


@pytest.fixture
def create(lake):
    def create_table(schema="device:string,ts:timestamptz,value:double", **options):
        contract = {"time_column": "ts", "series_key": "device", "auto_maintain": False}
        return lake.create_table("a.t", schema, **(contract | options))

    return create_table
