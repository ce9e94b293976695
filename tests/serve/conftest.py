import contextlib

import pytest
from support.command import Command
from support.server import Server


@pytest.fixture
def command(tmp_path):
    """On the warehouse of the fixture `lake`."""
    return Command(tmp_path / "warehouse")


@pytest.fixture
def serve(command):
    """Starts a server with these flags. Each must stop cleanly when the test ends."""
    with contextlib.ExitStack() as running:
        yield lambda *flags, **options: running.enter_context(Server(command, *flags, **options))


@pytest.fixture
def server(serve):
    return serve()
