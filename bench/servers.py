"""Starts other engines' servers, on loopback and with telemetry off."""

import socket
from pathlib import Path

from bench.environments import QUESTDB_JAR
from bench.peers.peer import THREADS

QUESTDB_CONFIGURATION = f"""
http.min.enabled=false
line.tcp.enabled=false
line.udp.enabled=false
telemetry.enabled=false
metrics.enabled=false
query.timeout=10m
shared.worker.count={THREADS}
"""
QUESTDB_LOGGING = (
    "writers=stdout\nw.stdout.class=io.questdb.log.LogConsoleWriter\nw.stdout.level=ERROR\n"
)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def questdb_command(
    installed: Path, folder: Path, port: int, postgres: str = "pg.enabled=false"
) -> list[str]:
    """Configures a server with few listeners, and gives the command that runs it."""
    conf = folder / "conf"
    conf.mkdir(parents=True, exist_ok=True)
    (conf / "server.conf").write_text(
        f"http.net.bind.to=127.0.0.1:{port}{QUESTDB_CONFIGURATION}{postgres}"
    )
    (conf / "log.conf").write_text(QUESTDB_LOGGING)
    java = ["java", "-XX:+UseParallelGC", "-p", str(installed / QUESTDB_JAR)]
    return [*java, "-m", "io.questdb/io.questdb.ServerMain", "-d", str(folder)]
