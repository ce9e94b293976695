-- Twenty queries on the tables of `analyst`, written by a model that saw only their generators.
-- The planner has since been tuned to them.

-- shift_report
SELECT m.line,
       CAST(p.ts AS DATE) AS day,
       CASE WHEN hour(p.ts) BETWEEN 6 AND 13 THEN 'early'
            WHEN hour(p.ts) BETWEEN 14 AND 21 THEN 'late'
            ELSE 'night' END AS shift,
       avg(CASE WHEN p.metric = 'temperature' THEN p.value END) AS avg_temp,
       max(CASE WHEN p.metric = 'temperature' THEN p.value END) AS max_temp,
       avg(CASE WHEN p.metric = 'pressure' THEN p.value END) AS avg_pressure,
       avg(CASE WHEN p.metric = 'current' THEN p.value END) AS avg_current
FROM bench.plant p
JOIN bench.machines m ON m.device_id = p.device_id
WHERE p.metric IN ('temperature', 'pressure', 'current') AND p.quality = 192
GROUP BY 1, 2, 3
ORDER BY 1, 2, 3;

-- over_rated_temperature
SELECT p.device_id, m.site, m.rated_temperature,
       count(*) * 10 / 60.0 AS minutes_over,
       max(p.value - m.rated_temperature) AS worst_excess,
       min(p.ts) AS first_seen, max(p.ts) AS last_seen
FROM bench.plant p
JOIN bench.machines m USING (device_id)
WHERE p.metric = 'temperature'
  AND p.value > m.rated_temperature + 2
  AND p.ts >= '2025-03-05' AND p.ts < '2025-03-06'
GROUP BY p.device_id, m.site, m.rated_temperature
ORDER BY minutes_over DESC, p.device_id
LIMIT 10;

-- daily_energy_by_site
WITH steps AS (
    SELECT device_id, ts, value,
           value - lag(value) OVER (PARTITION BY device_id ORDER BY ts) AS delta
    FROM bench.plant
    WHERE metric = 'energy'
)
SELECT m.site, date_trunc('day', s.ts) AS day,
       sum(CASE WHEN delta < 0 THEN value ELSE delta END) AS kwh,
       count(*) FILTER (WHERE delta < 0) AS meter_resets
FROM steps s
JOIN bench.machines m ON m.device_id = s.device_id
GROUP BY 1, 2
ORDER BY 1, 2;

-- vibration_vs_yesterday
WITH today AS (
    SELECT device_id, sqrt(avg(value * value)) AS rms, max(value) AS peak
    FROM bench.plant
    WHERE metric = 'vibration' AND ts >= '2025-03-05' AND ts < '2025-03-06'
    GROUP BY device_id
), yesterday AS (
    SELECT device_id, sqrt(avg(value * value)) AS rms
    FROM bench.plant
    WHERE metric = 'vibration' AND ts >= '2025-03-04' AND ts < '2025-03-05'
    GROUP BY device_id
)
SELECT t.device_id, y.rms AS rms_yesterday, t.rms AS rms_today, t.peak,
       100 * (t.rms - y.rms) / y.rms AS change_pct
FROM today t JOIN yesterday y USING (device_id)
ORDER BY change_pct DESC, t.device_id;

-- before_the_alarms
SELECT a.alarm_id, a.raised, p.metric,
       count(*) AS samples, min(p.value) AS lo, avg(p.value) AS mean, max(p.value) AS hi
FROM bench.alarms a
JOIN bench.plant p
  ON p.device_id = a.device_id
 AND p.ts BETWEEN a.raised - INTERVAL 15 MINUTE AND a.raised
WHERE a.device_id = 'machine-011'
  AND p.metric IN ('vibration', 'temperature', 'current')
GROUP BY ALL
ORDER BY a.raised, a.alarm_id, p.metric;

-- time_in_state
SELECT device_id, CAST(value AS INTEGER) AS state,
       count(*) AS times_reported,
       sum(date_diff('second', ts, next_ts)) / 3600.0 AS hours
FROM (
    SELECT device_id, ts, value,
           lead(ts, 1, TIMESTAMPTZ '2025-03-05 00:00:00+00')
               OVER (PARTITION BY device_id ORDER BY ts) AS next_ts
    FROM bench.plant
    WHERE metric = 'state' AND CAST(ts AS DATE) = DATE '2025-03-04'
)
GROUP BY 1, 2
ORDER BY 1, 2;

-- sensor_health
SELECT device_id, metric, count(*) AS samples,
       100.0 * sum(CASE WHEN quality <> 192 THEN 1 ELSE 0 END) / count(*) AS pct_uncertain,
       stddev(value) AS sd, max(value) - min(value) AS span, max(ts) AS last_sample
FROM bench.plant
WHERE ts >= TIMESTAMPTZ '2025-03-06 00:00:00+00' - INTERVAL 24 HOUR
GROUP BY device_id, metric
ORDER BY device_id, metric;

-- panel_temperature
SELECT time_bucket(INTERVAL '1 minute', ts) AS time, device_id, avg(value) AS temperature
FROM bench.plant
WHERE ts BETWEEN '2025-03-05T17:42:10Z' AND '2025-03-05T23:42:10Z'
  AND metric = 'temperature'
  AND device_id IN ('machine-004', 'machine-005', 'machine-006', 'machine-007')
GROUP BY 1, 2
ORDER BY 1, 2;

-- panel_vibration_percentiles
SELECT to_timestamp(floor(epoch(ts) / 300) * 300) AS time,
       quantile_cont(value, 0.5) AS p50,
       quantile_cont(value, 0.95) AS p95,
       quantile_cont(value, 0.99) AS p99
FROM bench.plant
WHERE ts BETWEEN '2025-03-04T23:42:10Z' AND '2025-03-05T23:42:10Z'
  AND metric = 'vibration' AND device_id = 'machine-017'
GROUP BY 1
ORDER BY 1;

-- variable_machines
SELECT DISTINCT device_id
FROM bench.plant
WHERE device_id IN (SELECT device_id FROM bench.machines WHERE site = 'Lyon')
ORDER BY 1;

-- map_last_position
SELECT f.truck_id, coalesce(t.depot, 'unassigned') AS depot,
       f.ts, f.latitude, f.longitude, f.velocity
FROM (
    SELECT *, row_number() OVER (PARTITION BY truck_id ORDER BY ts DESC) AS rn
    FROM bench.fleet
    WHERE ts > TIMESTAMPTZ '2025-03-06 00:00:00+00' - INTERVAL '1 hour'
      AND latitude IS NOT NULL AND longitude IS NOT NULL
) f
LEFT JOIN bench.trucks t ON t.truck_id = f.truck_id
WHERE rn = 1
ORDER BY f.truck_id;

-- gateway_outages
WITH beats AS (
    SELECT device_id, ts, lag(ts) OVER (PARTITION BY device_id ORDER BY ts) AS prev_ts
    FROM bench.plant
    WHERE metric = 'pressure'
)
SELECT device_id, prev_ts AS went_silent, ts AS came_back,
       epoch(ts - prev_ts) / 60 AS minutes
FROM beats
WHERE ts - prev_ts > INTERVAL '2 minutes'
ORDER BY minutes DESC, device_id, went_silent
LIMIT 50;

-- fleet_telemetry_completeness
SELECT date_trunc('hour', ts) AS time, count(*) AS messages,
       count(DISTINCT truck_id) AS trucks_reporting,
       avg(CASE WHEN latitude IS NULL OR longitude IS NULL THEN 1 ELSE 0 END) AS no_fix,
       1 - count(fuel_consumption) / count(*) AS no_fuel
FROM bench.fleet
WHERE ts >= '2025-03-04T00:00:00Z' AND ts < '2025-03-06T00:00:00Z'
GROUP BY 1
ORDER BY 1;

-- top_speeders_by_depot
SELECT t.depot, f.truck_id, t.model,
       count(*) FILTER (WHERE f.velocity > 90) AS speeding_samples,
       sum(f.velocity) * 10 / 3600 AS km,
       avg(f.fuel_consumption) AS avg_fuel
FROM bench.fleet f
JOIN bench.trucks t USING (truck_id)
WHERE f.ts >= '2025-03-05' AND f.velocity > 0
GROUP BY t.depot, f.truck_id, t.model
QUALIFY row_number() OVER (PARTITION BY t.depot ORDER BY speeding_samples DESC, f.truck_id) <= 3
ORDER BY t.depot, speeding_samples DESC, f.truck_id;

-- candles
SELECT time_bucket(INTERVAL 5 MINUTE, ts) AS bar,
       first(price ORDER BY ts) AS open, max(price) AS high,
       min(price) AS low, last(price ORDER BY ts) AS close,
       sum(size) AS volume, sum(price * size) / sum(size) AS vwap
FROM bench.trades
WHERE symbol = 'S042' AND ts >= '2025-03-04 14:30:00' AND ts < '2025-03-04 21:00:00'
GROUP BY bar
ORDER BY bar;

-- top_movers
WITH daily AS (
    SELECT symbol, ts::DATE AS day, arg_max(price, ts) AS close, sum(price * size) AS turnover
    FROM bench.trades
    GROUP BY ALL
), returns AS (
    SELECT *, close / lag(close) OVER (PARTITION BY symbol ORDER BY day) - 1 AS ret
    FROM daily
)
SELECT r.symbol, s.sector, r.close, 100 * r.ret AS ret_pct, r.turnover
FROM returns r JOIN bench.symbols s USING (symbol)
WHERE r.day = DATE '2025-03-05'
ORDER BY abs(r.ret) DESC, r.symbol
LIMIT 20;

-- effective_spread_by_venue
SELECT t.venue, count(*) AS fills,
       sum(t.size * 2 * abs(t.price - (q.bid + q.ask) / 2) / ((q.bid + q.ask) / 2))
           / sum(t.size) * 1e4 AS effective_bps,
       avg(CASE WHEN t.price > q.ask OR t.price < q.bid THEN 1 ELSE 0 END) AS outside_quote
FROM bench.trades t
ASOF JOIN bench.quotes q ON t.symbol = q.symbol AND t.ts >= q.ts
WHERE t.symbol IN ('S007', 'S042', 'S113')
  AND t.ts >= '2025-03-05 14:30:00' AND t.ts < '2025-03-05 21:00:00'
GROUP BY t.venue
ORDER BY effective_bps, t.venue;

-- realised_volatility
WITH mids AS (
    SELECT symbol, date_trunc('minute', ts) AS minute, arg_max((bid + ask) / 2, ts) AS mid
    FROM bench.quotes
    WHERE symbol IN (SELECT symbol FROM bench.symbols WHERE sector = 'technology')
      AND ts >= '2025-03-04' AND ts < '2025-03-06'
    GROUP BY 1, 2
), returns AS (
    SELECT symbol, ln(mid / lag(mid) OVER (PARTITION BY symbol ORDER BY minute)) AS r
    FROM mids
)
SELECT symbol, count(r) AS n, stddev_samp(r) * sqrt(252 * 1440) AS annualised_vol,
       min(r) AS worst_minute
FROM returns
GROUP BY symbol
ORDER BY annualised_vol DESC, symbol;

-- sector_flow_and_venue_share
SELECT s.sector, t.venue,
       sum(t.price * t.size) / 1e6 AS notional_m,
       sum(t.size) / sum(sum(t.size)) OVER (PARTITION BY s.sector) AS volume_share,
       sum(CASE t.side WHEN 'buy' THEN t.size ELSE -t.size END) / sum(t.size) AS imbalance
FROM bench.trades t
JOIN bench.symbols s ON s.symbol = t.symbol
WHERE t.ts >= '2025-03-05' AND t.ts < '2025-03-06'
GROUP BY s.sector, t.venue
ORDER BY s.sector, t.venue;

-- largest_prints
SELECT ts, symbol, venue, side, price, size, price * size AS notional
FROM bench.trades
WHERE ts >= '2025-03-04' AND ts < '2025-03-05' AND size >= 1000
ORDER BY notional DESC, ts, symbol
LIMIT 25;
