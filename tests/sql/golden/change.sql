CREATE TABLE a.b (k STRING, ts TIMESTAMPTZ, n INT) WITH (time_column = 'ts', series_key = 'k');
INSERT INTO a.b SELECT 'k' || i, TIMESTAMPTZ '2024-05-01', i FROM range(6) r(i);

-- WITH before a change.
WITH gone(k) AS (VALUES ('k0')) DELETE FROM a.b WHERE k IN (FROM gone);
WITH top AS (SELECT max(n) AS n FROM a.b), unused AS (FROM a.b) DELETE FROM a.b t USING top WHERE t.n = top.n;
WITH unused AS (FROM a.b) DELETE FROM a.b WHERE k = 'k1';
WITH RECURSIVE r(i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM r WHERE i < 4) UPDATE a.b SET n = n * 10 FROM r WHERE n = i;
WITH b AS (SELECT 7 AS n) UPDATE a.b SET n = (SELECT n FROM b) WHERE k = 'k2';
SELECT k, n FROM a.b ORDER BY k;
--> k | n
--> k2 | 7
--> k3 | 30
--> k4 | 40
WITH t AS (FROM a.b) MERGE INTO a.b USING t USING (k) WHEN MATCHED AND t.n < 0 THEN DELETE;
WITH t AS (FROM a.b) INSERT OVERWRITE a.b FROM t;
WITH t AS (FROM a.b) INSERT OR REPLACE INTO a.b FROM t;
WITH t AS (FROM a.b) SELECT count(*) AS update FROM t;
--> update
--> 3

-- DuckDB's own tables are still DuckDB's.
CREATE TEMP TABLE own AS FROM range(3) r(i);
WITH t AS (SELECT 1 AS i) DELETE FROM own WHERE i IN (FROM t);
INSERT INTO own VALUES (DEFAULT);
FROM own ORDER BY i;
--> i
--> 0
--> 2
--> None

-- DEFAULT as a value.
INSERT INTO a.b VALUES ('k9', '2024-05-01', DEFAULT);
--> UnsupportedError: INSERT into a lake table cannot have DEFAULT; list the columns that you give, and the others get their defaults
INSERT INTO a.b (n, k, ts) VALUES (1, 'k8', '2024-05-01'), (default, 'k9', '2024-05-01');
--> UnsupportedError: INSERT into a lake table cannot have DEFAULT; list the columns that you give, and the others get their defaults
UPDATE a.b SET n = DEFAULT WHERE k = 'k2';
--> UnsupportedError: UPDATE of a lake table cannot have DEFAULT; write the value, or NULL for a column that has no default
UPDATE a.b SET n = DEFAULT, k = 'k9';
--> UnsupportedError: UPDATE of a lake table cannot have DEFAULT; write the value, or NULL for a column that has no default
INSERT INTO a.b SELECT 'default', '2024-05-01', "default" FROM (SELECT 9 AS default);
SELECT k, n FROM a.b ORDER BY k;
--> k | n
--> default | 9
--> k2 | 7
--> k3 | 30
--> k4 | 40
