"""The engines under test. Each module imports its engine, so only that engine's worker loads it."""

NAMES = {
    "varve": "Varve",
    "timelake": "Timelake",
    "duckdb": "DuckDB",
    "clickhouse": "ClickHouse",
    "questdb": "QuestDB",
    "victoriametrics": "VictoriaMetrics",
    "pyiceberg": "PyIceberg",
    "delta": "delta-rs",
    "librdkafka": "librdkafka",
    "sqlite": "SQLite",
}
READERS = ("varve", "timelake", "duckdb", "clickhouse", "questdb")
ENGINES = tuple(name for name in NAMES if name not in ("librdkafka", "sqlite", "victoriametrics"))
WRITERS = tuple(name for name in ENGINES if name != "duckdb")
LAKES = ("varve", "timelake")
