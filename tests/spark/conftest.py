"""One Spark cluster for all tests: a driver and two executor processes, on loopback.

`make interop` runs this folder, in an environment of its own.
"""

import os
import re
import sys
import time

import pytest
import varve
from pyspark.sql import SparkSession
from support import docs
from support.paths import DEPS

RUNTIME = DEPS / "spark" / "iceberg-spark-runtime.jar"
EXECUTORS = 2
# The processes are short-lived, so starting fast counts for more than running fast.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true"


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="session")
def spark(warehouse, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("spark")
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="127.0.0.1",
        SPARK_LOCAL_DIRS=str(scratch),
        SPARK_SCALA_VERSION="2.13",
        PYSPARK_PYTHON=sys.executable,
    )
    settings = {
        "spark.master": f"local-cluster[{EXECUTORS},1,1024]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
        "spark.driver.extraClassPath": str(RUNTIME),
        "spark.executor.extraClassPath": str(RUNTIME),
        "spark.driver.extraJavaOptions": JAVA_OPTIONS,
        "spark.executor.extraJavaOptions": JAVA_OPTIONS,
        "spark.locality.wait": "0",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(scratch / "unused"),
        "spark.sql.defaultCatalog": "lake",
    }
    (command,) = docs.spark_examples("sh")
    settings |= re.findall(r"--conf (\S+?)=(\S+)", command.code)
    settings["spark.sql.catalog.lake.warehouse"] = warehouse.as_uri()
    session = SparkSession.builder.config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    try:
        wait_for_executors(session)
        yield session
    finally:
        session.stop()


def wait_for_executors(session):
    deadline = time.monotonic() + 180
    while session.sparkContext._jsc.sc().getExecutorIds().size() < EXECUTORS:
        assert time.monotonic() < deadline, "the executors did not start"
        time.sleep(0.2)


@pytest.fixture
def lake(warehouse):
    return varve.Lake(warehouse, settings={"version-check-interval": "0s"})


@pytest.fixture
def name(request):
    """A table name of the test's own."""
    return "test." + re.sub(r"\W+", "_", request.node.name).lower()[-60:].strip("_")
