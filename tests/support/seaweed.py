"""A real S3 server on loopback: SeaweedFS, which scripts/get-seaweedfs installs."""

import contextlib
import json
import shutil
import socket
import subprocess
import time
import uuid

import pyarrow.fs
import pytest

from support.paths import DEPS

KEY_ID = "VARVETESTKEY"
SECRET = "varve/test+secret"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}


def find_weed():
    program = shutil.which("weed", path=DEPS / "seaweedfs" / "bin") or shutil.which("weed")
    if not program:
        pytest.fail(f"SeaweedFS is missing; run scripts/get-seaweedfs {DEPS / 'seaweedfs'}")
    return program


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


class Seaweed:
    """A running server. `files` reaches it through pyarrow, a client that is not ours."""

    def __init__(self, port):
        self.port = port
        self.endpoint = f"http://127.0.0.1:{port}"
        self.files = pyarrow.fs.S3FileSystem(
            access_key=KEY_ID,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )

    def new_folder(self):
        """An unused "bucket/prefix"."""
        return f"lake/{uuid.uuid4().hex}"

    def keys(self, folder):
        found = self.files.get_file_info(pyarrow.fs.FileSelector(folder, True, True))
        return sorted(each.path for each in found if each.is_file)

    def read(self, key):
        with self.files.open_input_file(key) as file:
            return file.read()

    def write(self, key, data):
        with self.files.open_output_stream(key, compression=None) as file:
            file.write(data)


def wait_until_ready(process, port, log):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            socket.create_connection(("127.0.0.1", port)).close()
            server = Seaweed(port)
            server.files.create_dir("lake")
            server.write("lake/ready", b"ready")
            return server
        time.sleep(0.2)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")


@contextlib.contextmanager
def run_seaweed(folder):
    """Runs a server that keeps its data in `folder`, with an empty bucket named lake, and an
    Iceberg REST catalog at its `catalog_url`."""
    identity = {
        "name": "varve",
        "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List", "Tagging"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("s3", "master", "volume", "filer")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    *ports, catalog_port = free_ports(len(names) + 1)
    command = [
        find_weed(),
        "server",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=1024",
        "-volume.max=32",
        "-s3",
        f"-s3.config={folder / 's3.json'}",
        f"-s3.port.iceberg={catalog_port}",
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
    ]
    usage = subprocess.run([command[0], "server", "-h"], capture_output=True, text=True)
    if "-s3.port.lance" in usage.stdout + usage.stderr:  # Its fixed port would serve only one.
        command.append("-s3.port.lance=0")
    log = folder / "log"
    with (
        log.open("w") as out,
        subprocess.Popen(command, stdout=out, stderr=out, cwd=folder) as weed,
    ):
        try:
            server = wait_until_ready(weed, ports[0], log)
            server.catalog_url = f"http://127.0.0.1:{catalog_port}"
            yield server
        finally:
            weed.kill()
