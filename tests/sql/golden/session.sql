CREATE TABLE a.b (k TEXT, ts TIMESTAMPTZ, v INT) WITH (time_column = 'ts', series_key = 'k', mask_replaced = false);
INSERT INTO a.b VALUES ('x', '2024-05-01', 1), ('y', '2024-05-01', 5);
INSERT INTO a.b VALUES ('x', '2024-05-01', 2);

SHOW varve.read_dedup;
--> name | value
--> read-dedup | true
SET timelake.read_dedup = false;
SHOW varve.read_dedup;
--> name | value
--> read-dedup | false
SELECT v FROM a.b ORDER BY v;
--> v
--> 1
--> 2
--> 5
RESET varve.read_dedup;
SELECT v FROM a.b ORDER BY v;
--> v
--> 2
--> 5
SET varve.version_check_interval TO '5s'; SHOW timelake.version_check_interval;
--> name | value
--> version-check-interval | 5s
SET varve.read_dedup = sometimes;
--> InvalidError: read-dedup must be true or false, not "sometimes"
SET varve.read_dedupe = true;
--> InvalidError: unknown setting "varve.read_dedupe"; did you mean 'read-dedup'?
SET varve.retention = '1d';
--> InvalidError: retention cannot be set for a session: it belongs to a table
SET varve.read_dedup;
--> InvalidError: syntax error: expected =, but found nothing

EXPLAIN FROM a.b WHERE k IN ('a', 'b', 'c', 'd', 'e', 'f', 'g') AND (v IS NULL OR v > 3);
--> a.b: route scan; filter k IN ('a', 'b', 'c', 'd', 'e' and 2 more) AND (v IS NULL OR v > 3)
EXPLAIN SELECT k, avg(v) FROM a.b WHERE ts >= '2024-01-01' AND ts < '2025-01-01' GROUP BY k;
--> a.b: route aggregate; filter ts >= 2024-01-01T00:00:00Z AND ts < 2025-01-01T00:00:00Z
--> a.b: the scan aggregates by k
EXPLAIN SELECT k, avg(v) FROM a.b WHERE tan(v) > 0 GROUP BY k;
--> planned again: no aggregate route, because only DuckDB can apply part of the filter
--> a.b: route scan
EXPLAIN ANALYZE FROM a.b ORDER BY ts DESC LIMIT 5;
--> a.b: route newest-first
--> a.b: only the last rows can matter to LIMIT
EXPLAIN (FORMAT json) FROM latest('a.b') WHERE k = 'x' AND v = 1;
--> a.b: route last-values; filter k IN ('x')
SET varve.filter_pushdown = false; EXPLAIN FROM a.b WHERE v = 2;
--> a.b: route scan
SELECT v FROM a.b WHERE v < 5 ORDER BY ts DESC LIMIT 1;
--> v
--> 2
EXPLAIN SELECT 1;
--> none

-- What would silently do something else is refused.
BEGIN ISOLATION LEVEL SERIALIZABLE;
--> UnsupportedError: transactions have snapshot isolation, which is REPEATABLE READ
FROM a.b AT (VERSION => 1);
--> NotFoundError: a.b: the table has no snapshot 1; it may have expired
MERGE INTO a.b USING a.b c ON true WHEN MATCHED THEN DELETE;
--> InvalidError: merge into a.b: a row is matched more than once, so its new value is not certain; make the source give each row one match
INSTALL httpfs;
--> UnsupportedError: Varve does not download DuckDB extensions
SELECT current_setting('autoinstall_known_extensions') AS installs,
    current_setting('autoload_known_extensions') AS loads;
--> installs | loads
--> False | False

SELECT ?;
--> InvalidError: no value was given for parameter $1
SELEC 1;
--> InvalidError: Parser Error: syntax error at or near "SELEC"
;
