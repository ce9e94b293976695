"""A join with a small table reads only the series that it matches, and gives the same rows."""

import pytest

BOTH = "plant.sensor s {} plant.asset a"
SELECT = "SELECT s.serial, a.line FROM"
NOT_ALL = "ON s.device = a.device AND a.line IS DISTINCT FROM 'c'"

PRUNED = [
    f"{SELECT} {BOTH.format('JOIN')} USING (device) WHERE {{}}",
    f"{SELECT} plant.asset a JOIN plant.sensor s ON s.quality = 1 AND s.device = a.device AND {{}}",
    f"{SELECT} {BOTH.format('CROSS JOIN')} WHERE a.device = s.device AND {{}}",
    f"SELECT serial FROM {BOTH.format('SEMI JOIN')} ON s.device = a.device AND {{}}",
    f"SELECT serial, k FROM {BOTH.format('JOIN')} {NOT_ALL} "
    "FULL JOIN (SELECT DISTINCT k FROM plant.kinds) ON k = quality WHERE {} OR k = 3",
    "SELECT serial FROM plant.sensor WHERE device IN (SELECT device FROM plant.asset WHERE {})",
    f"SELECT serial FROM {BOTH.format('ANTI JOIN')} ON s.device = a.device AND {{}}",
    "SELECT serial FROM plant.sensor WHERE device NOT IN (SELECT device FROM plant.asset WHERE {})",
    f"WITH j AS NOT MATERIALIZED ({SELECT} {BOTH.format('JOIN')} {NOT_ALL}) "
    "FROM j WHERE {} UNION ALL FROM j WHERE line = 'b'",
]

LEFT_ALONE = [
    f"SELECT serial, {{}} FROM {BOTH.format('JOIN')} USING (device)",
    f"{SELECT} {BOTH.format('LEFT JOIN')} ON s.device = a.device AND {{}}",
    f"{SELECT} {BOTH.format('JOIN')} ON s.device = a.device OR s.quality = 1 WHERE {{}}",
    "SELECT serial FROM plant.sensor "
    "WHERE quality = 1 OR device IN (SELECT device FROM plant.asset WHERE {})",
]


@pytest.mark.parametrize("query", PRUNED + LEFT_ALONE, ids=range(len(PRUNED + LEFT_ALONE)))
def test_same_rows_as_duckdb(plant, query):
    for condition in ["line = 'a'", "line IS NULL", "line = 'none'", "upper(line) = 'B'"]:
        plant.check(query.format(condition))
    reads = plant.explain(query.format("line = 'a'"))[1]
    assert ("pruned by the join on device" in reads) == (query in PRUNED)


def test_reads_less_and_follows_the_small_table(lake):
    lake.sql(
        "CREATE TABLE a.big WITH (time_column = ts, series_key = k) AS "
        "SELECT i % 20 AS k, to_timestamp(i // 20) AS ts FROM range(200000) r(i);"
        "CREATE TABLE a.small (k BIGINT, line TEXT) WITH (time_column = none);"
        "INSERT INTO a.small VALUES (1, 'a'), (2, 'b'), (NULL, 'a')"
    )

    def count_and_work():
        answer = lake.sql(
            "SELECT count(ts) FROM a.big JOIN a.small USING (k) WHERE line = ?", ["a"]
        )
        return answer[0][0].as_py(), lake.sql_stats()["rows_decoded"]

    count, work = count_and_work()
    assert count == 10000 and work < 50000
    lake.sql("INSERT INTO a.small VALUES (7, 'a')")
    assert count_and_work()[0] == 20000
    lake.sql("SET varve.join_pruning = false")
    count, work = count_and_work()
    assert count == 20000 and work >= 200000
