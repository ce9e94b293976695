"""The manual's Python examples for Spark. The session has the settings of its `pyspark` command."""

from datetime import UTC, datetime

import varve
from support import docs


def test_the_examples(spark, lake):
    table = lake.create_table("plant.sensor", template="narrow")
    row = ("pump-7", "flow", datetime(2024, 5, 2, tzinfo=UTC), 1.5)
    frame = spark.createDataFrame([row], ["device_id", "metric", "ts", "value"])
    names = {"varve": varve, "spark": spark, "table": table, "frame": frame}

    for example in docs.spark_examples("python"):
        exec(example.code, names)
    assert table.scan()["value"].to_pylist() == [1.5]
    assert spark.sql("SELECT max(value) FROM sensor").first()[0] == 1.5
