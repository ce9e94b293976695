"""A real Kafka broker on loopback, which scripts/get-kafka installs: one node, in KRaft mode."""

import base64
import contextlib
import socket
import subprocess
import time
import uuid

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from support.paths import DEPS
from support.seaweed import free_ports

LIBS = DEPS / "kafka" / "libs"
USER, PASSWORD = "reader", "correct-horse-7"
KEY_PASSWORD = "battery-staple-9"
PROTOCOLS = ("PLAINTEXT", "SASL_PLAINTEXT", "SSL", "SASL_SSL")

JAVA = [
    "java",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+DisableAttachMechanism",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-cp",
    f"{LIBS}/*",
]
QUICK_START = "-XX:TieredStopAtLevel=1"

# Topics are created on first use, as by default, so that a client which asks for that is caught.
SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "true",
    "metric.reporters": "",
    "num.network.threads": 1,
    "num.io.threads": 2,
    "background.threads": 2,
    "broker.session.timeout.ms": 6000,
    "broker.heartbeat.interval.ms": 200,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    "log.index.size.max.bytes": 1 << 20,
    "log.initial.task.delay.ms": 0,
    "log.retention.check.interval.ms": 500,
}


def make_certificate(folder, name):
    """NAME.crt, signed by itself for 127.0.0.1, and NAME.key under KEY_PASSWORD."""
    command = "openssl req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    subject = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    files = f"-keyout plain.key -out {name}.crt -nodes"
    encrypt = f"openssl pkcs8 -topk8 -in plain.key -out {name}.key -passout pass:{KEY_PASSWORD}"
    for line in (f"{command} {subject} {files}", encrypt):
        subprocess.run(line.split(), cwd=folder, check=True, capture_output=True)
    plain = folder / "plain.key"
    (folder / f"{name}.pem").write_text(plain.read_text() + (folder / f"{name}.crt").read_text())
    plain.unlink()


def security_settings(folder):
    """SSL wants a client's certificate, and the SASL listeners a password."""
    for name in ("broker", "client", "stranger"):
        make_certificate(folder, name)
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    login = f'{module} required user_{USER}="{PASSWORD}";'
    return {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "allow.everyone.if.no.acl.found": "true",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": login,
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "client.crt",
        "listener.name.ssl.ssl.client.auth": "required",
    }


class KafkaServer:
    """A cluster that keeps its data in `folder`. It can be stopped and started again, and a second
    one may take the first one's `ports`."""

    def __init__(self, folder, ports=None, secure=False, quick_start=True):
        self.folder = folder
        self.java = [*JAVA, QUICK_START] if quick_start else JAVA
        self.process = None
        names = [*(PROTOCOLS if secure else PROTOCOLS[:1]), "CONTROLLER"]
        self.ports = ports or dict(zip(names, free_ports(len(names)), strict=True))
        listeners = [f"{name}://{self.address(name)}" for name in names]
        settings = SETTINGS | {
            "log.dirs": folder / "data",
            "listeners": ",".join(listeners),
            "advertised.listeners": ",".join(listeners),
            "controller.quorum.voters": f"1@{self.address('CONTROLLER')}",
            "listener.security.protocol.map": ",".join(
                f"{name}:{name if name in PROTOCOLS else 'PLAINTEXT'}" for name in names
            ),
        }
        if secure:
            settings |= security_settings(folder)
        self.settings = folder / "server.properties"
        self.settings.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", self.settings]
        if self.launch(*tool).wait() != 0:
            raise self.failure()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def address(self, listener="PLAINTEXT"):
        return f"127.0.0.1:{self.ports[listener]}"

    def client_settings(self):
        return {
            "bootstrap.servers": self.address(),
            "enable.metrics.push": False,
            "socket.nagle.disable": True,
            "log_level": 0,
        }

    def admin(self):
        return AdminClient(self.client_settings())

    def producer(self, **settings):
        """Underscores in the names stand for dots."""
        own = {name.replace("_", "."): value for name, value in settings.items()}
        return Producer(self.client_settings() | {"allow.auto.create.topics": False} | own)

    def create_topic(self, name, partitions, config=None):
        admin = self.admin()
        admin.create_topics([NewTopic(name, partitions, 1, config=config or {})])[name].result(120)

    def launch(self, *arguments):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(
                [*self.java, *arguments], stdout=log, stderr=log, cwd=self.folder
            )

    def failure(self):
        log = (self.folder / "log").read_text()[-2000:]
        return RuntimeError(f"Kafka did not start; scripts/get-kafka {LIBS.parent} gets it\n{log}")

    def start(self):
        """Returns once every partition has its leader."""
        self.process = self.launch("kafka.Kafka", self.settings)
        deadline = time.monotonic() + 300
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError, KafkaException):
                socket.create_connection(("127.0.0.1", self.ports["PLAINTEXT"])).close()
                cluster = self.admin().list_topics(timeout=5)
                parts = [p for topic in cluster.topics.values() for p in topic.partitions.values()]
                if cluster.brokers and all(part.leader == 1 for part in parts):
                    return
            time.sleep(0.1)
        self.kill()
        raise self.failure()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()
