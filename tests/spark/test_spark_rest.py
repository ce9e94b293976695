"""Spark and Varve write to one table at once, through a REST catalog."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta

import pytest
import varve.spark
from support.rest_catalog import RestCatalog

DAY = datetime(2024, 5, 1, tzinfo=UTC)
THEIRS = [-3, -2, -1]


@pytest.fixture
def server(spark, tmp_path):
    with RestCatalog(tmp_path) as running:
        spark.conf.set("spark.sql.catalog.rest", "org.apache.iceberg.spark.SparkCatalog")
        settings = {
            "type": "rest",
            "uri": running.url,
            "io-impl": "org.apache.iceberg.hadoop.HadoopFileIO",
            "cache-enabled": "false",
            "rest-metrics-reporting-enabled": "false",
        }
        for name, value in settings.items():
            spark.conf.set(f"spark.sql.catalog.rest.{name}", value)
        yield running


def test_neither_loses_a_commit_to_the_other(spark, server):
    table = varve.Lake(catalog=server.url, settings={"version-check-interval": "0s"}).create_table(
        "test.t",
        "ts:timestamptz,value:long",
        time_column="ts",
        dedup="none",
        ingest_time=False,
        properties={"commit.retry.num-retries": 100, "commit.retry.max-wait-ms": 200},
    )
    ours = []
    answers_to_spark = []

    def append():
        ours.append(len(ours))
        table.append([{"ts": DAY + timedelta(seconds=ours[-1]), "value": ours[-1]}])

    def watch(request, answer):
        if request.method != "POST" or "X-Client-Version" not in request.headers:
            return answer()
        # So that Spark is sure to lose a race, its first commit waits for two of Varve's.
        before = len(ours)
        while not answers_to_spark and len(ours) < before + 2:
            time.sleep(0.05)
        outcome = answer()
        answers_to_spark.append(outcome[0])
        return outcome

    def insert():
        for value in THEIRS:
            spark.sql(f"INSERT INTO rest.test.t VALUES (TIMESTAMP '2024-05-01', {value})")

    server.rule = watch
    with ThreadPoolExecutor(1) as pool:
        inserting = pool.submit(insert)
        try:
            while not wait([inserting], timeout=0.7).done:
                append()
        finally:
            answers_to_spark.append(None)
        inserting.result()
    assert answers_to_spark[0] == 409

    frame = spark.sql("SELECT TIMESTAMP '2024-05-02' AS ts, 1000000 AS value")
    varve.spark.write(frame, table)
    table.maintain()
    expected = [*THEIRS, *ours, 1000000]
    assert sorted(table.scan()["value"].to_pylist()) == expected
    assert sorted(row.value for row in spark.table("rest.test.t").collect()) == expected
    assert table.check()["ok"]
