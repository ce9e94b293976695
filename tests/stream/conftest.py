import os
from contextlib import closing

import pytest
from stream.bound import Bound
from stream.iggy_broker import IggyStandIn, RealIggy
from stream.kafka_broker import KafkaBroker
from support.kafka import KafkaServer


@pytest.fixture
def iggy():
    with closing(IggyStandIn()) as broker:
        yield broker


@pytest.fixture
def real_iggy():
    with closing(RealIggy()) as broker:
        yield broker


@pytest.fixture(scope="session")
def kafka_server(tmp_path_factory):
    with KafkaServer(tmp_path_factory.mktemp("kafka"), secure=True) as server:
        yield server


@pytest.fixture
def kafka(kafka_server):
    return KafkaBroker(kafka_server, recent=False)


@pytest.fixture
def recent_kafka(kafka_server):
    return KafkaBroker(kafka_server, recent=True)


BROKERS = [
    "iggy",
    *(["real_iggy"] if os.environ.get("IGGY_URL") else []),
    *(pytest.param(name, marks=pytest.mark.kafka) for name in ("kafka", "recent_kafka")),
]


@pytest.fixture(params=BROKERS)
def broker(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def bound(broker, tmp_path):
    return Bound(broker, tmp_path / "lake")


@pytest.fixture
def on_iggy(iggy, tmp_path):
    """For what needs the stand-in, or does not depend on the source."""
    return Bound(iggy, tmp_path / "lake")
