SHOW TABLES;
--> name
CREATE TABLE plant.sensor (device_id STRING NOT NULL, metric STRING, ts TIMESTAMPTZ,
    value DOUBLE, quality SMALLINT)
  WITH (time_column = 'ts', series_key = ('device_id', 'metric'), chunk_interval = '1 day',
    retention = INTERVAL '90 days');
DESCRIBE plant.sensor;
--> column_name | column_type | null | key | default | extra
--> device_id | VARCHAR | NO | series | None | None
--> metric | VARCHAR | YES | series | None | None
--> ts | TIMESTAMP WITH TIME ZONE | NO | time | None | None
--> value | DOUBLE | YES | None | None | None
--> quality | INTEGER | YES | None | None | None
--> _ingest_ts | TIMESTAMP WITH TIME ZONE | NO | None | None | None
CREATE TABLE plant.sensor (ts TIMESTAMP) WITH (time_column = ts);
--> ExistsError: table plant.sensor already exists
CREATE TABLE IF NOT EXISTS plant.sensor (ts TIMESTAMP) WITH (time_column = ts);

-- Quoted names, nested types, comments, and two statements at once.
CREATE TABLE "other"."kinds" ("a ""b" DECIMAL(9, 2), id UUID, /* ; */ tags TEXT[],
    point STRUCT(x INT, y FLOAT), labels MAP(TEXT, BIGINT), ts TIMESTAMP WITH TIME ZONE NULL)
  WITH ('time-column' = 'none'); SELECT column_name, column_type FROM (DESCRIBE other.kinds);
--> column_name | column_type
--> a "b | DECIMAL(9,2)
--> id | UUID
--> tags | VARCHAR[]
--> point | STRUCT(x INTEGER, y FLOAT)
--> labels | MAP(VARCHAR, BIGINT)
--> ts | TIMESTAMP WITH TIME ZONE

CREATE TABLE plant.copy AS WITH n AS (FROM range(3) r(i)) SELECT to_timestamp(i) AS ts, i FROM n
  WITH (time_column = 'ts', ingest_time = false);
FROM plant.copy ORDER BY ts;
--> ts | i
--> 1970-01-01 00:00:00+00:00 | 0
--> 1970-01-01 00:00:01+00:00 | 1
--> 1970-01-01 00:00:02+00:00 | 2
SHOW TABLES;
--> name
--> other.kinds
--> plant.copy
--> plant.sensor
SHOW TABLES FROM other;
--> name
--> other.kinds

-- None of these leaves a table behind.
CREATE TABLE plant.bad WITH (time_column = 'ts') AS SELECT NULL::TIMESTAMP AS ts;
--> InvalidError: column "ts", row 1: a value is required, but it is null
CREATE TABLE plant.bad (ts TIMESTAMP) WITH (time_colum = 'ts');
--> InvalidError: create plant.bad: unknown setting "time_colum"; did you mean 'time-column'?
CREATE TABLE plant.bad (ts TIMESTAMP) WITH (time_column 'ts');
--> InvalidError: syntax error: expected =, but found 'ts'
CREATE TABLE plant.bad (ts TIMESTAMP, span INTERVAL);
--> UnsupportedError: column span: a table cannot hold the type INTERVAL
CREATE TABLE plant.bad (ts TIMESTAMP, v DOUBEL);
--> InvalidError: column v: Catalog Error: Type with name DOUBEL does not exist!
CREATE TABLE plant.bad (ts TIMESTAMP, v INT UNIQUE);
--> UnsupportedError: column v: UNIQUE is not supported: a column may be NOT NULL, have a DEFAULT or be in the PRIMARY KEY
CREATE TABLE plant.bad (ts TIMESTAMP, UNIQUE (ts));
--> UnsupportedError: UNIQUE (ts) is not supported: a column may be NOT NULL, have a DEFAULT or be in the PRIMARY KEY
CREATE TABLE plant.bad (ts);
--> InvalidError: column ts: syntax error: expected a type, but found nothing
CREATE TABLE plant.bad (ts TIMESTAMP;
--> InvalidError: syntax error: expected ), but found nothing
CREATE TABLE plant.bad;
--> InvalidError: syntax error: expected a list of columns, or AS and a query, but found nothing
CREATE TABLE a.b.bad (ts TIMESTAMP);
--> InvalidError: a name is namespace.name, and this one has more parts
SHOW TABLES FROM plant;
--> name
--> plant.copy
--> plant.sensor

FROM plant.sensr;
--> NotFoundError: no table plant.sensr; did you mean plant.sensor?
FROM sensor;
--> NotFoundError: no table sensor; did you mean plant.sensor?
CREATE TABLE "default"."wind-speed" (n INT);
FROM "wind-sped";
--> NotFoundError: no table wind-sped; did you mean "default"."wind-speed"?
DROP TABLE "default"."wind-speed";
FROM nothing.like_it;
--> NotFoundError: no table nothing.like_it in WAREHOUSE
FROM latest('plant.senso');
--> NotFoundError: no table plant.senso; did you mean plant.sensor?
FROM latest('other.kinds');
--> InvalidError: other.kinds has no time column, so no row is the latest
DESCRIBE plant.sensr;
--> NotFoundError: no table plant.sensr; did you mean plant.sensor?
SELECT count(valeu) FROM plant.sensor;
--> InvalidError: Binder Error: Referenced column "valeu" not found in FROM clause!

ALTER TABLE plant.sensor SET (retention = '30d', rollup_routing = false);
ALTER TABLE plant.sensor RESET (retention);
ALTER TABLE plant.sensor SET (time_column = 'value');
--> InvalidError: alter plant.sensor: time-column cannot be set on an existing table: it is fixed when a table is created
ALTER TABLE IF EXISTS plant.gone SET (retention = '30d');

DROP TABLE plant.cop;
--> NotFoundError: no table plant.cop; did you mean plant."copy"?
DROP TABLE IF EXISTS plant.cop;
DROP TABLE Plant.Copy;
FROM plant.copy;
--> NotFoundError: no table plant.copy in WAREHOUSE

-- DuckDB's own tables end with the session.
CREATE TEMP TABLE scratch AS SELECT 1 AS n;
INSERT INTO scratch VALUES (2); DELETE FROM scratch WHERE n = 1; FROM scratch;
--> n
--> 2
SHOW TABLES;
--> name
--> other.kinds
--> plant.sensor
--> scratch
DROP TABLE scratch;
ATTACH ':memory:' AS side; CREATE TABLE side.t (n INT); INSERT INTO side.t VALUES (1); FROM side.t;
--> n
--> 1
SHOW TABLES FROM side;
--> name
--> t
