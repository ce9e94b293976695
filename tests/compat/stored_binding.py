"""A binding in a set of tables, with its topic, so that a later version can read on from it."""

import json
from contextlib import closing

from compat.table_sets import WAREHOUSE
from stream.iggy_broker import IggyStandIn
from support.command import Command

NAME = "temps"


def command_for(broker, now):
    return Command(WAREHOUSE, "--now", now.isoformat(), env=broker.environment())


def payloads(rows):
    return [json.dumps(row, default=str).encode() for row in rows]


def bind(table_name, rows, now):
    """Makes the table from a topic of these rows and one bad message. Returns the topic as JSON."""
    with closing(IggyStandIn()) as broker:
        broker.create(NAME, 1)
        broker.produce(NAME, [*payloads(rows), b"not JSON"])
        command = command_for(broker, now)
        source = ["--source", broker.url(NAME), "--table", table_name, "--policy", "keep"]
        schema = ["--schema", "id:string,ts:timestamptz,n:int,v:double", "--time-column", "ts"]
        command("bind", "add", NAME, *source, *schema, "--series-key", "id", "--dedup", "none")
        command("bind", "run", "--once")
        topic = broker.server.topics[NAME]
        return vars(topic) | {"partitions": [vars(each) for each in topic.partitions]}


def read_on(topic, rows, now):
    """Serves the topic at a new address, restarted and with more rows, and runs the binding."""
    with closing(IggyStandIn()) as broker:
        broker.create(NAME, 1)
        served = broker.server.topics[NAME]
        vars(served.partitions[0]).update(topic["partitions"][0])
        vars(served).update(topic, partitions=served.partitions)
        broker.server.restart()
        broker.produce(NAME, payloads(rows))
        command = command_for(broker, now)
        command("bind", "set", NAME, "--source", broker.url(NAME))
        command("bind", "run", "--once")
