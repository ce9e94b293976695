"""Delta Lake's own readers, as judges, and a look inside a log."""

import functools
import json

import duckdb
import duckdb_extensions
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder


@functools.cache
def _duckdb():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    duckdb_extensions.import_extension("delta", con=connection)
    connection.load_extension("delta")
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def duckdb_delta(folder, where="true"):
    return _duckdb().sql(f"FROM delta_scan('{folder}') WHERE {where}").to_arrow_table()


def delta_rs(folder, where="true", version=None):
    query = QueryBuilder().register("t", DeltaTable(folder, version=version))
    return pa.table(query.execute(f"SELECT * FROM t WHERE {where}").read_all())


def commits(folder):
    return sorted((folder / "_delta_log").glob("?" * 20 + ".json"))


def actions(path, kind):
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    return [line[kind] for line in lines if kind in line]
