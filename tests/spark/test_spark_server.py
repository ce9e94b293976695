"""Spark attaches to the server's catalog, while InfluxDB's writes go on."""

from support.catalog_client import influx_writing
from support.command import Command
from support.server import Server


def test_spark_reads_and_writes_through_the_catalog(spark, tmp_path):
    with Server(Command(tmp_path)) as server:
        spark.conf.set("spark.sql.catalog.served", "org.apache.iceberg.spark.SparkCatalog")
        settings = {
            "type": "rest",
            "uri": server.url + "/iceberg",
            "token": server.token,
            "io-impl": "org.apache.iceberg.hadoop.HadoopFileIO",
            "cache-enabled": "false",
        }
        for name, value in settings.items():
            spark.conf.set(f"spark.sql.catalog.served.{name}", value)

        def column(query):
            return sorted(row[0] for row in spark.sql(query).collect())

        with influx_writing(server, pause=0.1) as acknowledged:
            for n in (-2, -1):
                spark.sql(
                    "INSERT INTO served.plant.flow (pump, n, time, _ingest_ts) "
                    f"VALUES ('b', {n}, timestamp_seconds({1_700_000_000 + n}), now())"
                )
        expected = [-2, -1, *acknowledged]
        assert column("SELECT n FROM served.plant.flow") == expected
        assert sorted(row["n"] for row in server.read("plant.flow")) == expected

        spark.sql("CREATE NAMESPACE served.lab")
        spark.sql(
            "CREATE TABLE served.lab.copy USING iceberg PARTITIONED BY (pump) "
            "AS SELECT pump, n FROM served.plant.flow WHERE n < 0"
        )
        assert sorted(row["n"] for row in server.read("lab.copy")) == [-2, -1]
        spark.sql("REPLACE TABLE served.lab.copy USING iceberg AS SELECT 'c' AS pump, 'x' AS n")
        assert server.read("lab.copy") == [{"pump": "c", "n": "x"}]

        spark.sql("CREATE VIEW served.lab.v AS SELECT n FROM served.lab.copy")
        spark.sql("CREATE OR REPLACE VIEW served.lab.v AS SELECT pump FROM served.lab.copy")
        assert column("SELECT * FROM served.lab.v") == ["c"]
        spark.sql("DROP VIEW served.lab.v")
        spark.sql("DROP TABLE served.lab.copy")
        spark.sql("DROP NAMESPACE served.lab")
        assert column("SHOW NAMESPACES IN served") == ["default", "plant"]
