import pytest
import varve
from support.sql_rows import Plant


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    return Plant(tmp_path_factory.mktemp("plant"), seed=1)


@pytest.fixture
def lake(tmp_path):
    return varve.Lake(str(tmp_path / "warehouse"))
