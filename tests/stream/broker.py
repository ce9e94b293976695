"""What the binding tests need of a broker. Each kind of source has a subclass."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager


class Broker(ABC):
    """Partitions count from 0. Each call returns once a new client would see its effect.

    A method that a broker cannot offer calls pytest.skip.
    """

    #: Whether the source can tell a recreated topic from the old one by an id.
    has_topic_ids = True

    #: The value of --timeout: short, since some tests wait for it to pass.
    timeout = "4s"

    def new_topic(self, partitions: int = 1) -> str:
        topic = f"t{uuid.uuid4().hex[:12]}"
        self.create(topic, partitions)
        return topic

    def recreate(self, topic: str, partitions: int = 1) -> None:
        self.delete(topic)
        self.create(topic, partitions)

    def environment(self) -> dict[str, str]:
        """The variables that a runner needs, such as credentials."""
        return {}

    @abstractmethod
    def url(self, topic: str) -> str:
        """The value of --source."""

    @abstractmethod
    def create(self, topic: str, partitions: int) -> None: ...

    @abstractmethod
    def delete(self, topic: str) -> None: ...

    @abstractmethod
    def add_partitions(self, topic: str, total: int) -> None: ...

    @abstractmethod
    def produce(self, topic: str, payloads: Sequence[bytes | None], partition: int = 0) -> None:
        """Gives the messages consecutive offsets. None is a tombstone, or else an empty message."""

    @abstractmethod
    def trim(self, topic: str, before: int, partition: int = 0) -> None:
        """Drops the messages below an offset, as the log's own retention would."""

    @abstractmethod
    def outage(self) -> AbstractContextManager[None]:
        """Inside it, the address in `url` does not answer. Nothing is lost."""
