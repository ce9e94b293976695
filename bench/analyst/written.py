"""The queries that are the same for every seed, but for the series and times that they name."""

from bench.analyst.query import Query


def query(name: str, sql: str, view: str = "", **forms: str | None) -> Query:
    return Query(name, sql, forms, view)


def newest(columns: str, table: str, keys: str, outer: str = "") -> str:
    """The form that Timelake answers from its index of last values."""
    return f"""SELECT {columns} FROM (SELECT *, row_number() OVER (PARTITION BY {keys}
        ORDER BY ts DESC) AS n FROM bench.{table}) WHERE n = 1 {outer}"""


FLATTEN = (
    query(
        "flatten/cte",
        """WITH temperatures AS (SELECT device_id, ts, value FROM bench.plant
            WHERE metric = 'temperature')
        SELECT device_id, date_trunc('day', ts) AS d, avg(value), max(value)
        FROM temperatures GROUP BY 1, 2 ORDER BY 1, 2""",
    ),
    query(
        "flatten/renaming-subquery",
        """SELECT vehicle, avg(speed), max(speed)
        FROM (SELECT truck_id AS vehicle, ts AS seen, velocity AS speed FROM bench.fleet) AS f
        WHERE seen >= $since GROUP BY vehicle""",
    ),
    query(
        "flatten/chained-ctes",
        """WITH period AS (SELECT * FROM bench.trades WHERE $range),
        valued AS (SELECT symbol, price * size AS notional FROM period)
        SELECT symbol, sum(notional) AS turnover FROM valued
        GROUP BY symbol ORDER BY turnover DESC LIMIT 10""",
    ),
    query(
        "flatten/last-six-hours",
        """SELECT metric, count(*), avg(value) FROM bench.plant
        WHERE ts > (SELECT max(ts) FROM bench.plant) - INTERVAL '6 hours' GROUP BY metric""",
    ),
    query(
        "flatten/above-the-mean",
        """SELECT truck_id, count(*) FROM bench.fleet
        WHERE velocity > (SELECT avg(velocity) FROM bench.fleet) GROUP BY truck_id""",
    ),
    query(
        "flatten/view",
        "SELECT symbol, avg(spread), max(spread) FROM recent GROUP BY symbol",
        view="SELECT symbol, ts, ask - bid AS spread FROM bench.quotes WHERE ts >= $since",
    ),
)

KEYS = (
    query(
        "keys/like",
        """SELECT device_id, metric, min(value), max(value) FROM bench.plant
        WHERE device_id LIKE '%3' GROUP BY device_id, metric""",
    ),
    query(
        "keys/regex",
        """SELECT date_trunc('hour', ts) AS h, avg(velocity) FROM bench.fleet
        WHERE regexp_matches(truck_id, '0[0-2][05]$$') GROUP BY h ORDER BY h""",
    ),
    query(
        "keys/prefix",
        """SELECT substr(truck_id, 1, 9) AS batch, avg(fuel_consumption), count(*)
        FROM bench.fleet GROUP BY batch ORDER BY batch""",
    ),
    query(
        "keys/case",
        """SELECT CASE WHEN metric IN ('temperature', 'humidity') THEN 'climate'
            WHEN metric IN ('current', 'energy') THEN 'power' ELSE 'motion' END AS family,
            count(*), max(value)
        FROM bench.plant GROUP BY 1""",
    ),
    query(
        "keys/concatenated",
        """SELECT device_id || '.' || metric AS tag, avg(value) FROM bench.plant
        WHERE upper(metric) <> 'VIBRATION' AND $range GROUP BY tag""",
    ),
    query(
        "keys/either",
        """SELECT device_id, metric, count(*), avg(value) FROM bench.plant
        WHERE (device_id = $machine AND metric = 'speed') OR metric ILIKE 'OIL%' GROUP BY 1, 2""",
    ),
)

TIME = (
    query(
        "time/grafana-epoch",
        """SELECT floor(extract(epoch FROM ts) / 300) * 300 AS "time", device_id, avg(value)
        FROM bench.plant WHERE ts BETWEEN $since_iso AND $until_iso AND metric = 'vibration'
            AND device_id IN $machines
        GROUP BY 1, 2 ORDER BY 1""",
    ),
    query(
        "time/grafana-bucket",
        """SELECT time_bucket('300.000s', ts) AS "time", avg(velocity) AS velocity_mean
        FROM bench.fleet WHERE ts BETWEEN $since_iso AND $until_iso GROUP BY 1 ORDER BY 1""",
    ),
    query(
        "time/hour-of-day",
        """SELECT hour(ts) AS h, avg(value) FROM bench.plant WHERE metric = 'current'
        GROUP BY h ORDER BY h""",
    ),
    query(
        "time/heat-map",
        """SELECT isodow(ts) AS weekday, extract(hour FROM ts) AS h, sum(size)
        FROM bench.trades GROUP BY 1, 2 ORDER BY 1, 2""",
    ),
    query(
        "time/formatted",
        """SELECT strftime(ts, '%Y-%m-%d %H:00') AS label, max(value) FROM bench.plant
        WHERE metric = 'pressure' GROUP BY label ORDER BY label""",
    ),
    query(
        "time/local-days",
        """SELECT CAST(ts AT TIME ZONE 'America/New_York' AS DATE) AS d, count(*), sum(size)
        FROM bench.trades WHERE symbol IN $symbols GROUP BY d ORDER BY d""",
    ),
    query(
        "time/one-date",
        """SELECT truck_id, max(velocity) FROM bench.fleet WHERE CAST(ts AS DATE) = DATE $date
        GROUP BY truck_id""",
    ),
    query(
        "time/epoch-range",
        """SELECT symbol, count(*), min(bid), max(ask) FROM bench.quotes
        WHERE epoch(ts) >= $hour_epoch AND epoch(ts) < $hour_end_epoch GROUP BY symbol""",
    ),
    query(
        "time/shifts",
        """SELECT device_id, CASE WHEN hour(ts) BETWEEN 6 AND 13 THEN 'early'
            WHEN hour(ts) BETWEEN 14 AND 21 THEN 'late' ELSE 'night' END AS shift, avg(value)
        FROM bench.plant WHERE metric = 'speed' AND year(ts) = 2025 GROUP BY 1, 2""",
    ),
)

SPLIT = (
    query(
        "split/function-of-mean",
        """SELECT device_id, 20 * log10(avg(value)) AS decibels, max(value) - min(value) AS swing
        FROM bench.plant WHERE metric = 'vibration' GROUP BY device_id""",
    ),
    query(
        "split/having",
        """SELECT device_id, time_bucket(INTERVAL '1 hour', ts) AS h, max(value) FROM bench.plant
        WHERE metric = 'temperature' GROUP BY 1, 2 HAVING max(value) > 73 AND count(*) > 100""",
    ),
    query(
        "split/filter",
        """SELECT device_id, avg(value) FILTER (WHERE metric = 'temperature') AS temperature,
            avg(value) FILTER (WHERE metric = 'pressure') AS pressure, count(*) AS readings
        FROM bench.plant GROUP BY device_id""",
    ),
    query(
        "split/case",
        """SELECT date_trunc('hour', ts) AS h,
            avg(CASE WHEN metric = 'current' THEN value END) AS amperes,
            max(CASE WHEN metric = 'speed' THEN value END) AS revolutions
        FROM bench.plant WHERE $range GROUP BY h ORDER BY h""",
    ),
    query(
        "split/distinct-keys",
        """SELECT time_bucket(INTERVAL '15 minutes', ts) AS b, count(DISTINCT device_id)
        FROM bench.plant GROUP BY b ORDER BY b""",
    ),
    query(
        "split/pivot",
        """PIVOT (SELECT device_id, metric, value FROM bench.plant)
        ON metric IN ('temperature', 'humidity', 'speed') USING avg(value) GROUP BY device_id""",
        **dict.fromkeys(
            ("clickhouse", "timelake"),
            """SELECT device_id, avg(value) FILTER (WHERE metric = 'temperature') AS t,
                avg(value) FILTER (WHERE metric = 'humidity') AS h,
                avg(value) FILTER (WHERE metric = 'speed') AS s
            FROM bench.plant GROUP BY device_id""",
        ),
    ),
    query(
        "split/join",
        """SELECT m.site, date_trunc('hour', p.ts) AS h, avg(p.value)
        FROM bench.plant AS p JOIN bench.machines AS m ON p.device_id = m.device_id
        WHERE p.metric = 'vibration' GROUP BY 1, 2 ORDER BY 1, 2""",
    ),
    query(
        "split/left-join",
        """SELECT coalesce(t.depot, 'unassigned') AS home, count(DISTINCT f.truck_id),
            avg(f.fuel_consumption)
        FROM bench.fleet AS f LEFT JOIN bench.trucks AS t ON f.truck_id = t.truck_id GROUP BY 1""",
    ),
    query(
        "split/in-subquery",
        """SELECT date_trunc('hour', ts) AS h, sum(size) FROM bench.trades
        WHERE symbol IN (SELECT symbol FROM bench.symbols WHERE sector = 'energy') GROUP BY h""",
    ),
    query(
        "split/share-of-total",
        """SELECT symbol, sum(size) AS volume, 100.0 * sum(size) / sum(sum(size)) OVER () AS share
        FROM bench.trades GROUP BY symbol ORDER BY volume DESC, symbol LIMIT 20""",
    ),
    query(
        "split/subtotals",
        """SELECT device_id, metric, count(*), max(value) FROM bench.plant
        GROUP BY ROLLUP (device_id, metric)""",
    ),
)

STATES = (
    query(
        "states/stddev",
        """SELECT device_id, metric, avg(value), stddev(value) FROM bench.plant
        GROUP BY device_id, metric""",
    ),
    query(
        "states/correlation",
        """SELECT truck_id, corr(velocity, fuel_consumption), var_pop(velocity)
        FROM bench.fleet GROUP BY truck_id""",
    ),
    query(
        "states/trend",
        """SELECT truck_id, regr_slope(fuel_consumption, grade) FROM bench.fleet
        WHERE $range GROUP BY truck_id""",
        clickhouse="""SELECT truck_id, simpleLinearRegression(grade, fuel_consumption).1
        FROM bench.fleet WHERE $range GROUP BY truck_id""",
    ),
    query(
        "states/percentiles",
        """SELECT device_id, median(value), quantile_cont(value, 0.95) FROM bench.plant
        WHERE metric = 'vibration' AND $range GROUP BY device_id""",
    ),
    query(
        "states/vwap",
        """SELECT symbol, CAST(ts AS DATE) AS d, sum(price * size) / sum(size) AS vwap
        FROM bench.trades GROUP BY symbol, d""",
    ),
    query(
        "states/candles",
        """SELECT symbol, time_bucket(INTERVAL '15 minutes', ts) AS b, arg_min(price, ts) AS o,
            max(price) AS h, min(price) AS l, arg_max(price, ts) AS c, sum(size) AS volume
        FROM bench.trades WHERE symbol IN $symbols GROUP BY symbol, b ORDER BY symbol, b""",
    ),
    query(
        "states/spread",
        """SELECT s.sector, avg((q.ask - q.bid) / (q.ask + q.bid) * 20000) AS basis_points
        FROM bench.quotes AS q JOIN bench.symbols AS s USING (symbol) GROUP BY s.sector""",
    ),
    query(
        "states/share-of-rows",
        """SELECT truck_id, avg(CASE WHEN velocity < 5 THEN 1 ELSE 0 END) AS idle,
            count(*) FILTER (WHERE velocity > 90 AND grade > 50) AS reckless
        FROM bench.fleet GROUP BY truck_id""",
    ),
    query(
        "states/order-flow",
        """SELECT symbol, sum(CASE WHEN side = 'buy' THEN size ELSE -size END) AS net, max(venue)
        FROM bench.trades WHERE $range GROUP BY symbol""",
    ),
)

WINDOWS = (
    query(
        "windows/largest-step",
        """SELECT device_id, max(abs(step)) FROM (SELECT device_id,
            value - lag(value) OVER (PARTITION BY device_id, metric ORDER BY ts) AS step
            FROM bench.plant WHERE metric = 'temperature') AS steps GROUP BY device_id""",
    ),
    query(
        "windows/gaps",
        """WITH pairs AS (SELECT device_id, ts,
            lead(ts) OVER (PARTITION BY device_id ORDER BY ts) AS resumed
            FROM bench.plant WHERE metric = 'vibration' AND $range)
        SELECT device_id, ts, resumed FROM pairs WHERE resumed > ts + INTERVAL '5 minutes'""",
    ),
    query(
        "windows/changes",
        """SELECT device_id, count(*) FROM (SELECT device_id, value, lag(value) OVER w AS earlier
            FROM bench.plant WHERE metric = 'state'
            WINDOW w AS (PARTITION BY device_id ORDER BY ts)) AS pairs
        WHERE value <> earlier GROUP BY device_id""",
    ),
    query(
        "windows/volatility",
        """WITH returns AS (SELECT symbol,
            price / lag(price) OVER (PARTITION BY symbol ORDER BY ts) - 1 AS r
            FROM bench.trades WHERE $range)
        SELECT symbol, stddev(r) FROM returns GROUP BY symbol""",
    ),
    query(
        "windows/moving-rows",
        """SELECT truck_id, max(smooth) FROM (SELECT truck_id, avg(velocity) OVER (
                PARTITION BY truck_id ORDER BY ts ROWS BETWEEN 29 PRECEDING AND CURRENT ROW
            ) AS smooth FROM bench.fleet WHERE $range) AS f GROUP BY truck_id""",
    ),
    query(
        "windows/moving-range",
        """SELECT device_id, min(peak) FROM (SELECT device_id, max(value) OVER (
                PARTITION BY device_id ORDER BY ts
                RANGE BETWEEN INTERVAL '10 minutes' PRECEDING AND CURRENT ROW) AS peak
            FROM bench.plant WHERE metric = 'pressure' AND $range) AS p GROUP BY device_id""",
        clickhouse="""SELECT device_id, min(peak) FROM (SELECT device_id, max(value) OVER (
                PARTITION BY device_id ORDER BY toUnixTimestamp64Milli(ts)
                RANGE BETWEEN 600000 PRECEDING AND CURRENT ROW) AS peak
            FROM bench.plant WHERE metric = 'pressure' AND $range) GROUP BY device_id""",
    ),
    query(
        "windows/drawdown",
        """SELECT symbol, min(price / high - 1) FROM (SELECT symbol, price,
            max(price) OVER (PARTITION BY symbol ORDER BY ts ROWS UNBOUNDED PRECEDING) AS high
            FROM bench.trades WHERE $range) AS t GROUP BY symbol""",
    ),
    query(
        "windows/running-total",
        """SELECT ts, sum(size) OVER (ORDER BY ts) AS volume FROM bench.trades
        WHERE symbol = $symbol AND ts >= $hour AND ts < $hour_end""",
    ),
    query(
        "windows/fill",
        """SELECT truck_id, avg(filled) FROM (SELECT truck_id,
            last_value(elevation IGNORE NULLS) OVER (PARTITION BY truck_id ORDER BY ts) AS filled
            FROM bench.fleet WHERE truck_id LIKE '%0') AS f GROUP BY truck_id""",
        timelake="""SELECT truck_id, avg(filled) FROM (SELECT truck_id,
            last_value(elevation) IGNORE NULLS OVER (PARTITION BY truck_id ORDER BY ts) AS filled
            FROM bench.fleet WHERE truck_id LIKE '%0') GROUP BY truck_id""",
    ),
)

ASOF = (
    query(
        "asof/effective-spread",
        """SELECT t.symbol, avg(abs(t.price - (q.bid + q.ask) / 2))
        FROM bench.trades AS t ASOF JOIN bench.quotes AS q ON t.symbol = q.symbol AND t.ts >= q.ts
        WHERE t.symbol IN $symbols GROUP BY t.symbol""",
        clickhouse="""SELECT t.symbol, avg(abs(t.price - (q.bid + q.ask) / 2))
        FROM bench.trades AS t
        ASOF JOIN (SELECT * FROM bench.quotes WHERE symbol IN $symbols) AS q
            ON t.symbol = q.symbol AND t.ts >= q.ts
        WHERE t.symbol IN $symbols GROUP BY t.symbol""",
        timelake=None,
    ),
    query(
        "asof/fresh-quotes",
        """WITH t AS (SELECT * FROM bench.trades WHERE $range),
            q AS (SELECT * FROM bench.quotes WHERE $range)
        SELECT t.symbol, count(*), count(*) FILTER (WHERE t.price > q.ask) AS through
        FROM t ASOF JOIN q USING (symbol, ts) GROUP BY t.symbol""",
        timelake=None,
    ),
    query(
        "asof/tolerance",
        """SELECT v.device_id, corr(v.value, s.value)
        FROM (SELECT * FROM bench.plant WHERE metric = 'current') AS v
        ASOF JOIN (SELECT * FROM bench.plant WHERE metric = 'setpoint') AS s
            ON v.device_id = s.device_id AND v.ts >= s.ts
        WHERE v.ts <= s.ts + INTERVAL '2 minutes' GROUP BY v.device_id""",
        timelake=None,
    ),
    query(
        "asof/at-alarms",
        """SELECT a.alarm_id, p.value FROM bench.alarms AS a
        ASOF LEFT JOIN (SELECT * FROM bench.plant WHERE metric = 'temperature') AS p
            ON a.device_id = p.device_id AND a.raised >= p.ts""",
        timelake=None,
    ),
)

ORDERED = (
    query("ordered/earliest", "SELECT symbol, ts, price FROM bench.trades ORDER BY ts LIMIT 100"),
    query("ordered/newest", "SELECT symbol, ts, bid FROM bench.quotes ORDER BY ts DESC LIMIT 100"),
    query(
        "ordered/next-page",
        """SELECT ts, value FROM bench.plant
        WHERE device_id = $machine AND metric = 'vibration' AND ts > $since
        ORDER BY ts LIMIT 500""",
    ),
    query(
        "ordered/by-series",
        """SELECT truck_id, ts, latitude, longitude FROM bench.fleet
        ORDER BY truck_id, ts LIMIT 1000""",
    ),
    query(
        "ordered/tracks",
        """SELECT truck_id, ts, latitude, longitude FROM bench.fleet
        WHERE truck_id IN $trucks AND ts >= $hour AND ts < $hour_end ORDER BY truck_id, ts""",
    ),
)

LATEST = (
    query(
        "latest/qualify",
        """SELECT device_id, metric, ts, value FROM bench.plant
        QUALIFY rank() OVER (PARTITION BY device_id, metric ORDER BY ts DESC) = 1""",
        clickhouse="""SELECT device_id, metric, max(ts), argMax(value, ts) FROM bench.plant
        GROUP BY device_id, metric""",
        timelake=newest("device_id, metric, ts, value", "plant", "device_id, metric"),
    ),
    query(
        "latest/distinct-on",
        "SELECT DISTINCT ON (symbol) symbol, bid, ask FROM bench.quotes ORDER BY symbol, ts DESC",
        clickhouse="""SELECT symbol, argMax(bid, ts), argMax(ask, ts) FROM bench.quotes
        GROUP BY symbol""",
        timelake=newest("symbol, bid, ask", "quotes", "symbol"),
    ),
    query(
        "latest/lateral",
        """SELECT s.symbol, t.price FROM bench.symbols AS s, LATERAL (SELECT price FROM bench.trades
            WHERE symbol = s.symbol ORDER BY ts DESC LIMIT 1) AS t WHERE s.sector = 'retail'""",
        clickhouse="""SELECT symbol, argMax(price, ts) FROM bench.trades WHERE symbol IN
        (SELECT symbol FROM bench.symbols WHERE sector = 'retail') GROUP BY symbol""",
        timelake=newest(
            "symbol, price",
            "trades",
            "symbol",
            "AND symbol IN (SELECT symbol FROM bench.symbols WHERE sector = 'retail')",
        ),
    ),
    query(
        "latest/join-on-max",
        """SELECT f.truck_id, f.latitude, f.longitude FROM bench.fleet AS f
        JOIN (SELECT truck_id, max(ts) AS seen FROM bench.fleet GROUP BY truck_id) AS m
            ON f.truck_id = m.truck_id AND f.ts = m.seen""",
        clickhouse="""SELECT truck_id, argMax(tuple(latitude), ts).1, argMax(tuple(longitude), ts).1
        FROM bench.fleet GROUP BY truck_id""",
        timelake=newest("truck_id, latitude, longitude", "fleet", "truck_id"),
    ),
    query(
        "latest/newest-three",
        """SELECT device_id, ts, value FROM (SELECT *,
            row_number() OVER (PARTITION BY device_id ORDER BY ts DESC) AS n
            FROM bench.plant WHERE metric = 'temperature') AS p WHERE n <= 3""",
        clickhouse="""SELECT device_id, ts, value FROM bench.plant WHERE metric = 'temperature'
        ORDER BY device_id, ts DESC LIMIT 3 BY device_id""",
    ),
    query(
        "latest/at-a-time",
        "SELECT symbol, arg_max(price, ts) FROM bench.trades WHERE ts <= $until GROUP BY symbol",
    ),
)

OTHER = (
    query(
        "other/histogram",
        "SELECT floor(velocity / 10) * 10 AS band, count(*) FROM bench.fleet GROUP BY band",
    ),
    query(
        "other/by-venue",
        "SELECT venue, side, count(*), sum(size) FROM bench.trades GROUP BY venue, side",
    ),
    query("other/by-quality", "SELECT quality, count(*) FROM bench.plant GROUP BY quality"),
    query("other/distinct-values", "SELECT count(DISTINCT price) FROM bench.trades"),
    query("other/distinct-pairs", "SELECT DISTINCT venue, side FROM bench.trades WHERE size > 900"),
    query(
        "other/largest-trades",
        """SELECT symbol, ts, price, size FROM bench.trades
        ORDER BY price * size DESC, ts LIMIT 20""",
    ),
    query(
        "other/map-cells",
        """SELECT floor(latitude / 10) AS y, floor(longitude / 10) AS x, count(*), avg(velocity)
        FROM bench.fleet GROUP BY y, x""",
    ),
    query(
        "other/trigonometry",
        """SELECT avg(velocity * sin(radians(heading))), avg(velocity * cos(radians(heading)))
        FROM bench.fleet""",
    ),
    query(
        "other/rare-rows",
        """SELECT symbol, ts, bid, ask FROM bench.quotes
        WHERE bid_size + ask_size > 3500 AND bid_size > ask_size""",
    ),
    query(
        "other/commonest-sizes",
        "SELECT size, count(*) AS n FROM bench.trades GROUP BY size ORDER BY n DESC, size LIMIT 10",
    ),
    query(
        "other/text-search",
        """SELECT lower(venue) AS market, max(price) FROM bench.trades WHERE venue LIKE '%A%'
        GROUP BY market""",
    ),
    query(
        "other/rank-by-value",
        """SELECT venue, symbol, ts, size FROM bench.trades WHERE $range
        QUALIFY row_number() OVER (PARTITION BY venue ORDER BY size DESC, ts) <= 3""",
    ),
    query(
        "other/join-on-values",
        """SELECT t.side, count(*) FROM bench.trades AS t
        JOIN (SELECT DISTINCT bid_size FROM bench.quotes) AS q ON t.size = q.bid_size
        GROUP BY t.side""",
    ),
    query(
        "other/two-levels",
        """SELECT max(n), avg(n) FROM (SELECT elevation, grade, count(*) AS n FROM bench.fleet
            WHERE $range GROUP BY elevation, grade) AS cells""",
    ),
    query(
        "other/union",
        """SELECT round(shares / 1000.0 + 0.0001) AS thousands, count(*) FROM (
            SELECT bid_size AS shares FROM bench.quotes UNION ALL SELECT size FROM bench.trades
        ) AS sizes GROUP BY thousands""",
    ),
    query(
        "other/median-by-value",
        "SELECT side, median(price) FROM bench.trades WHERE $range GROUP BY side",
    ),
)

WRITTEN = (*FLATTEN, *KEYS, *TIME, *SPLIT, *STATES, *WINDOWS, *ASOF, *ORDERED, *LATEST, *OTHER)
