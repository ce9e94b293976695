import pytest
from support.command import Command
from support.proxy import Proxy
from support.seaweed import KEYS


@pytest.fixture
def proxy(seaweed):
    with Proxy(seaweed.port) as running:
        yield running


@pytest.fixture
def folder(seaweed):
    return seaweed.new_folder()


@pytest.fixture
def varve(proxy, folder):
    """The command on a new warehouse in S3, by way of the proxy."""
    options = ["-o", f"aws_endpoint={proxy.endpoint}", "-o", "max_retries=3"]
    return Command(f"s3://{folder}", *options, env=KEYS)
