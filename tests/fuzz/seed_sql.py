"""Writes first inputs for fuzz_sql.c."""

import sys
from pathlib import Path

STATEMENTS = """
ALTER TABLE p.x ADD COLUMN IF NOT EXISTS "s t" STRUCT(a INT[], b MAP(STRING, DECIMAL(9, 2)))
ALTER TABLE p.x ADD w STRING DEFAULT 'it''s' NULL
ALTER TABLE IF EXISTS p.x RENAME COLUMN ts TO "time"
ALTER TABLE p.x ALTER COLUMN v SET DATA TYPE BIGINT
ALTER TABLE p.x DROP COLUMN IF EXISTS f
ALTER TABLE p.x SET (retention = INTERVAL '900 weeks', 'auto-maintain' = false)
ALTER TABLE p.x RESET (retention, target_file_size_bytes)
CREATE TABLE IF NOT EXISTS p.y (k STRING NOT NULL, t TIMESTAMP) WITH (series_key = [k])
CREATE TABLE p.y AS FROM p.x AT (TIMESTAMP => now()) WITH (chunk_interval = 1 day)
CREATE MATERIALIZED ROLLUP p.r AS SELECT date_trunc('hour', ts) h, k, avg(v) FROM p.x GROUP BY ALL
DELETE FROM p.x WHERE k = 'b' /* c */ AND NOT (v BETWEEN 1 AND 3 OR f > 0.25) -- d
DELETE FROM p.x WHERE ts::DATE <= '2024-03-10' AND k NOT IN ('a', $$c$$) OR (v & 6) = 2
DELETE FROM p.x t USING (VALUES (1), (2)) n(v) WHERE t.v = n.v AND k LIKE 'a%'
DELETE FROM "p"."x" WHERE v < (SELECT max(v) FROM p.x) AND f IS NOT NULL
DESCRIBE p.x
DROP TABLE IF EXISTS p.x
DROP MATERIALIZED ROLLUP IF EXISTS p.r
EXPLAIN (FORMAT json) SELECT k, last(ts, v), counter_diff(ts, v) FROM p.x GROUP BY k, ts::DATE
INSERT INTO p.x (k, ts, v, f) VALUES ('c', '2024-01-01', 1e0, 0.1), (NULL, '2024-01-02', 1 + 1, -1)
INSERT INTO p.x BY NAME SELECT 'c' AS k, now() AS ts
INSERT OVERWRITE TABLE p.x FROM p.x y AT (VERSION => 'audit') WHERE v > 1
REFRESH MATERIALIZED ROLLUP p.r FULL
RESET varve.read_dedup
SET varve.read_dedup TO false
SHOW varve.newest_first
SHOW TABLES FROM p
TRUNCATE TABLE p.x
UPDATE p.x AS t SET v = n * 2, f = (k IS DISTINCT FROM 'a')::INT FROM range(3) r(n) WHERE v = n
WITH RECURSIVE w(n) AS (SELECT 1), u AS (FROM w) UPDATE p.x SET k = 'z' WHERE v IN (FROM u)
"""

for number, statement in enumerate(STATEMENTS.strip().splitlines()):
    Path(sys.argv[1], f"seed_{number}").write_text(statement)
