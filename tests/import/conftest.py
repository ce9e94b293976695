import pytest
from support.command import Command
from support.importing import Importer


@pytest.fixture
def varve(tmp_path):
    return Command(tmp_path / "warehouse")


@pytest.fixture
def importer(varve, tmp_path):
    return Importer(varve, tmp_path)
