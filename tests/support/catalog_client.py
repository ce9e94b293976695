"""Clients of the server's Iceberg REST catalog, and a writer of InfluxDB's to run beside them."""

import contextlib
import json
import threading

from support.influx import Influx

ROOT = "/iceberg/v1/"


def ask(server, method, path, body=None, **options):
    body = body if body is None or isinstance(body, str | bytes) else json.dumps(body)
    return server.request(method, ROOT + path, body, **options)


def pyiceberg_catalog(server, token=None):
    from pyiceberg.catalog.rest import RestCatalog

    return RestCatalog("varve", uri=server.url + "/iceberg", token=token or server.token)


@contextlib.contextmanager
def influx_writing(server, pause=0.01):
    """Writes to plant.flow(pump, n, time) until the block ends. Gives each `n` acknowledged."""
    influx = Influx(server.url, server.token)
    acknowledged, failures = [], []
    ended = threading.Event()

    def write():
        n = len(acknowledged)
        reply = influx.write(f"flow,pump=a n={n}i {1_700_000_000 + n}", db="plant", precision="s")
        assert reply.status == 204, reply
        acknowledged.append(n)

    def keep_writing():
        try:
            while not ended.wait(pause):
                write()
        except Exception as failure:
            failures.append(failure)

    write()
    thread = threading.Thread(target=keep_writing)
    thread.start()
    try:
        yield acknowledged
    finally:
        ended.set()
        thread.join()
    assert not failures
