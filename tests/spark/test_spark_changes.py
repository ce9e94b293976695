"""Spark reads a table, and its backup, after each kind of change."""

import pytest
import varve
from support.hourly import SCHEMA, at, readings


@pytest.mark.parametrize("version", [2, 3])
def test_spark_agrees_after_each_change(spark, lake, name, tmp_path, version):
    model = {(f"s{n}", hour): float(hour) for n in range(20) for hour in range(48)}

    def rows(part):
        return readings(*((id, hour, v) for (id, hour), v in part.items()))

    def check(table_name=name):
        found = spark.table(table_name).select(*SCHEMA.names).toArrow()
        order = [("id", "ascending"), ("ts", "ascending")]
        assert found.cast(SCHEMA).sort_by(order) == rows(model).sort_by(order)

    table = lake.create_table(
        name, SCHEMA, time_column="ts", series_key=["id"], chunk="day", iceberg_version=version
    )
    table.append(rows(model))

    assert table.delete(series={"id": "s1"}).files_rewritten == 0
    model = {key: v for key, v in model.items() if key[0] != "s1"}
    check()

    lake.sql(f"UPDATE {name} SET v = -v WHERE id = 's2' AND v > 20")
    model |= {("s2", hour): -hour for hour in range(21, 48)}
    check()

    fixes = {("s2", 30): 0.5, ("s3", 1): 1.5, ("new", 2): 2.5}
    table.merge(rows(fixes))
    model |= fixes
    check()

    with table.transaction():
        table.delete(series={"id": "s4"}, end=at(1))
        table.append(readings(("s5", 5, 99), ("s5", 60, 98)))
        table.update({"v": 7}, series={"id": "s5"}, start=at(60))
    del model["s4", 0]
    model |= {("s5", 5): 99, ("s5", 60): 7}
    check()
    assert spark.table(f"{name}.delete_files").collect()

    lake.backup(varve.Lake(tmp_path))
    catalog = f"backup{version}"
    spark.conf.set(f"spark.sql.catalog.{catalog}", "org.apache.iceberg.spark.SparkCatalog")
    spark.conf.set(f"spark.sql.catalog.{catalog}.type", "hadoop")
    spark.conf.set(f"spark.sql.catalog.{catalog}.warehouse", tmp_path.as_uri())
    check(f"{catalog}.{name}")

    lake.sql(f"ALTER TABLE {name} SET (chunk = 'month')")
    check()

    table.delete(series={"id": "s6"})
    model = {key: v for key, v in model.items() if key[0] != "s6"}
    assert table.erase()["ok"]
    check()
