"""Installs each peer into an environment of its own, when it is first needed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("VARVE_BUILD", ROOT / "build")).resolve()
DEPS = Path(os.environ.get("VARVE_DEPS", ROOT / "build" / "deps")).resolve()

QUESTDB_VERSION = "9.3.4"
QUESTDB_JAR = f"questdb-{QUESTDB_VERSION}.jar"


class InstallError(Exception):
    """Something that a peer or a measure needs could not be installed."""


def install(*command: str | Path) -> None:
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    except OSError as error:
        raise InstallError(f"could not be installed: {error}") from error
    if done.returncode != 0:
        raise InstallError(f"could not be installed: {' '.join(done.stdout.split())[-300:]}")


def install_questdb(folder: Path) -> None:
    if not shutil.which("java"):
        raise InstallError("it needs Java 17 or newer")
    if not (folder / QUESTDB_JAR).exists():
        artifact = f"-Dartifact=org.questdb:questdb:{QUESTDB_VERSION}"
        install("mvn", "-q", "-B", "dependency:copy", artifact, f"-DoutputDirectory={folder}")


def peer_python(peer: str) -> Path:
    """The interpreter that can import the peer. Any will do for Varve, which comes from the build,
    and for the peers that have no client in Python."""
    if peer in ("varve", "librdkafka", "sqlite", "victoriametrics"):
        return Path(sys.executable)
    folder = DEPS / "bench" / peer
    install(ROOT / "scripts" / "make-venv", folder, ROOT / "bench" / "requirements" / f"{peer}.txt")
    if peer == "questdb":
        install_questdb(folder)
    return folder / "bin" / "python"


def isolate_from_cloud() -> None:
    """Keeps this process and its workers away from the user's accounts and cloud metadata."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull


def worker_variables(scratch: Path) -> dict[str, str]:
    """With a home of its own, a worker finds no cache that an earlier one left."""
    return os.environ | {
        "PYTHONPATH": str(BUILD / "python"),
        "HOME": str(scratch),
        "XDG_CACHE_HOME": str(scratch),
        "TMPDIR": str(scratch),
        "TZ": "UTC",
        "OPENBLAS_NUM_THREADS": "1",
    }
