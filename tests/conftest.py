"""What all tests share. No client in them reaches the user's accounts or cloud metadata."""

import os
import sys

import pytest
from support.paths import BUILD
from support.seaweed import run_seaweed

ACCOUNTS = ("AWS_", "VARVE_WAREHOUSE", "VARVE_CATALOG")
for name in [name for name in os.environ if name.startswith(ACCOUNTS)]:
    del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["AWS_CONFIG_FILE"] = os.devnull
os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull

# The build lays out an importable package there. Child processes need it too.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = str(BUILD / "python")


@pytest.fixture
def lake(tmp_path):
    import varve  # It is not on the path before the lines above have run.

    return varve.Lake(tmp_path / "warehouse")


@pytest.fixture
def table(lake):
    schema = "device:string,ts:timestamptz,value:double"
    return lake.create_table("plant.sensor", schema, time_column="ts", series_key="device")


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    """One S3 server for all, since a new one holds writes back for 15 seconds. Each test takes a
    `new_folder`."""
    with run_seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server
