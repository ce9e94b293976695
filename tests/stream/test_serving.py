"""The server runs the lake's bindings."""

from stream.bound import readings
from support.server import Server, eventually


def test_the_server_takes_up_a_binding_that_is_added_while_it_runs(on_iggy):
    with Server(on_iggy.varve) as server:
        on_iggy.add("--batch-age", "0s")
        on_iggy.produce([*readings(0, 5), b"{"])
        eventually(lambda: on_iggy.numbers() == [0, 1, 2, 3, 4])
        assert server.metrics()["varve_binding_failures_total"] == 0
