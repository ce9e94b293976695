CREATE TABLE a.b (k TEXT, ts TIMESTAMPTZ, v DOUBLE, n INT) WITH (time_column = 'ts', series_key = 'k', dedup = 'last');
INSERT INTO a.b VALUES ('x', '2024-05-01 10:00:00', 0.1, 1), ('x', '2024-05-01 10:00:00', 0.3, 2);
INSERT INTO a.b (TS, k) VALUES (DATE '2024-05-02', 'y');
INSERT INTO a.b BY NAME SELECT 'NaN' AS v, '2024-05-03T00:00:00+02:00' AS ts, 2.0 AS n, NULL AS k;
INSERT INTO a.b (SELECT 'z', ts, 4, NULL FROM a.b WHERE k = 'y');
INSERT INTO a.b FROM a.b WHERE false;
SELECT * EXCLUDE (_ingest_ts), _ingest_ts::DATE AS ingested FROM a.b ORDER BY ALL;
--> k | ts | v | n | ingested
--> x | 2024-05-01 10:00:00+00:00 | 0.3 | 2 | 2024-06-01
--> y | 2024-05-02 00:00:00+00:00 | None | None | 2024-06-01
--> z | 2024-05-02 00:00:00+00:00 | 4.0 | None | 2024-06-01
--> None | 2024-05-02 22:00:00+00:00 | nan | 2 | 2024-06-01

-- Nothing is rounded, and a refused statement adds no row.
INSERT INTO a.b VALUES ('q', '2024-05-01', 1, 1), ('q', '2024-05-02', 1, 1.5);
--> InvalidError: column "n", row 2: the decimal(11, 1) 1.5 does not convert exactly to int
INSERT INTO a.b VALUES ('q', '2024-05-01', 1, 3000000000);
--> InvalidError: column "n", row 1: the long 3000000000 does not convert exactly to int
INSERT INTO a.b VALUES ('q', '2024-05-01', 9007199254740993, 1);
--> InvalidError: column "v", row 1: the long 9007199254740993 does not convert exactly to double
INSERT INTO a.b VALUES ('q', '2024-05-01', 1, '1.5');
--> InvalidError: column "n", row 1: a value of type string cannot be stored as int
INSERT INTO a.b VALUES ('q', '2024-05-01 00:00:00.0000001', 1, 1);
--> InvalidError: column "ts", row 1: the string "2024-05-01 00:00:00.0000001" does not convert exactly to timestamptz
INSERT INTO a.b VALUES ('q', 'yesterday', 1, 1);
--> InvalidError: column "ts", row 1: the string "yesterday" does not convert exactly to timestamptz
INSERT INTO a.b VALUES ('q', NULL, 1, 1);
--> InvalidError: column "ts", row 1: a value is required, but it is null
INSERT INTO a.b SELECT 'q', to_timestamp(i), 1, if(i < 200000, 1, error('late failure'))
  FROM range(200001) r(i);
--> InvalidError: Invalid Input Error: late failure
INSERT INTO a.b VALUES ('q', '2024-05-01');
--> InvalidError: INSERT gives 2 values for 4 columns of a.b
INSERT INTO a.b (k, tss) VALUES ('q', '2024-05-01');
--> InvalidError: a.b has no column tss; did you mean ts?
INSERT INTO a.b (ts, ts) VALUES ('2024-05-01', '2024-05-01');
--> InvalidError: column ts is named twice
INSERT INTO a.b VALUES ('q', '2024-05-01', 1, 1) ON CONFLICT DO NOTHING;
INSERT INTO a.b VALUES ('q', '2024-05-01', 1, 1) RETURNING *;
--> k | ts | v | n
--> q | 2024-05-01 00:00:00+00:00 | 1.0 | 1
WITH t AS (FROM a.b) INSERT INTO a.b FROM t;
INSERT INTO a.b DEFAULT VALUES;
--> UnsupportedError: INSERT into a lake table cannot have DEFAULT; list the columns that you give, and the others get their defaults
INSERT INTO a.c VALUES (1);
--> NotFoundError: no table a.c; did you mean a.b?
SELECT count(*) AS n FROM a.b;
--> n
--> 5

-- Times without a zone are in the session's.
SET TimeZone = 'Europe/Berlin';
INSERT INTO a.b (k, ts) VALUES ('text', '2024-05-01 12:00:00');
INSERT INTO a.b (k, ts) VALUES ('timestamp', TIMESTAMP '2024-05-01 12:00:00');
INSERT INTO a.b (k, ts) VALUES ('text with zone', '2024-05-01 12:00:00Z');
INSERT INTO a.b (k, ts) VALUES ('too fine', '2024-05-01 12:00:00.0000001');
--> InvalidError: Invalid Input Error: 2024-05-01 12:00:00.0000001 does not convert exactly to timestamptz
RESET TimeZone;
SELECT k, ts FROM a.b WHERE k LIKE 't%' ORDER BY k;
--> k | ts
--> text | 2024-05-01 10:00:00+00:00
--> text with zone | 2024-05-01 12:00:00+00:00
--> timestamp | 2024-05-01 10:00:00+00:00

CREATE TABLE a.kinds (f FLOAT, d DECIMAL(4, 1), id UUID, ok BOOLEAN, list DOUBLE[],
    point STRUCT(x FLOAT, y INT), labels MAP(TEXT, DOUBLE)) WITH (time_column = 'none');
INSERT INTO a.kinds VALUES (0.1, 12.5, '00000000-0000-0000-0000-000000000001', 'true', [0.1, NULL],
    {y: 1, x: 0.1}, MAP {'a': 0.1});
INSERT INTO a.kinds VALUES (NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO a.kinds (id, list) VALUES ('ffffffff-0000-0000-0000-000000000001'::UUID, []);
INSERT INTO a.kinds (f) VALUES (0.1::DOUBLE);
--> InvalidError: column "f", row 1: the double 0.1 does not convert exactly to float
INSERT INTO a.kinds (d) VALUES (12.55);
--> InvalidError: column "d", row 1: the decimal(4, 2) 12.55 does not convert exactly to decimal(4, 1)
INSERT INTO a.kinds (point) VALUES ({x: 1, y: 1.5});
--> InvalidError: column "point.y", row 1: the decimal(2, 1) 1.5 does not convert exactly to int
SELECT COLUMNS(*)::TEXT FROM a.kinds ORDER BY id;
--> f | d | id | ok | list | point | labels
--> 0.1 | 12.5 | 00000000-0000-0000-0000-000000000001 | true | [0.1, NULL] | {'x': 0.1, 'y': 1} | {a=0.1}
--> None | None | ffffffff-0000-0000-0000-000000000001 | None | [] | None | None
--> None | None | None | None | None | None | None

COPY a.b TO 'rows.parquet';
COPY (SELECT k, v FROM a.b WHERE k = 'x') TO 'rows.csv' (HEADER);
SELECT count(*) AS n FROM 'rows.parquet';
--> n
--> 8
FROM 'rows.csv';
--> k | v
--> x | 0.3
COPY a.b FROM 'rows.parquet';
