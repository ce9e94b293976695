-- Forty queries on the tables of `analyst`, written by models that saw only their generators.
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

-- line_temperature_panel
SELECT time_bucket(INTERVAL '5 minutes', p.ts) AS time, p.device_id, avg(p.value) AS temperature
FROM bench.plant p JOIN bench.machines m USING (device_id)
WHERE m.line = 'line-02' AND p.metric = 'temperature' AND p.quality = 192
  AND p.ts BETWEEN '2025-03-05T12:00:00Z' AND '2025-03-05T18:00:00Z'
GROUP BY 1, 2 ORDER BY 1, 2;

-- machine_status_board
SELECT device_id,
  arg_max(value, ts) FILTER (WHERE metric = 'state') AS state,
  arg_max(value, ts) FILTER (WHERE metric = 'temperature') AS temperature,
  arg_max(value, ts) FILTER (WHERE metric = 'oil_level') AS oil_level,
  max(ts) AS last_seen
FROM bench.plant GROUP BY device_id ORDER BY device_id;

-- energy_per_shift
WITH steps AS (
  SELECT device_id, ts, value, value - lag(value) OVER (PARTITION BY device_id ORDER BY ts) AS delta
  FROM bench.plant WHERE metric = 'energy')
SELECT m.site, CAST(s.ts - INTERVAL 6 HOUR AS DATE) AS production_day,
  CASE WHEN hour(s.ts) BETWEEN 6 AND 13 THEN 'early' WHEN hour(s.ts) BETWEEN 14 AND 21 THEN 'late' ELSE 'night' END AS shift,
  sum(CASE WHEN delta < 0 THEN value ELSE delta END) AS kwh
FROM steps s JOIN bench.machines m ON m.device_id = s.device_id
GROUP BY ALL ORDER BY ALL;

-- vibration_rms_and_crest
SELECT device_id, date_trunc('hour', ts) AS hour, sqrt(avg(value * value)) AS rms,
  max(abs(value)) / sqrt(avg(power(value, 2))) AS crest_factor
FROM bench.plant WHERE metric = 'vibration' AND ts >= TIMESTAMPTZ '2025-03-05 00:00:00+00'
GROUP BY device_id, hour ORDER BY device_id, hour;

-- overheating_episodes
WITH flagged AS (
  SELECT p.device_id, p.ts, p.value, p.value > m.rated_temperature + 3 AS hot
  FROM bench.plant p JOIN bench.machines m ON p.device_id = m.device_id WHERE p.metric = 'temperature'),
runs AS (
  SELECT *, row_number() OVER (PARTITION BY device_id ORDER BY ts) - row_number() OVER (PARTITION BY device_id, hot ORDER BY ts) AS run
  FROM flagged)
SELECT device_id, min(ts) AS started, max(ts) AS ended, max(value) AS peak
FROM runs WHERE hot GROUP BY device_id, run
HAVING max(ts) - min(ts) >= INTERVAL '10 minutes' ORDER BY started, device_id;

-- before_and_after_alarms
SELECT a.alarm_id, a.device_id,
  avg(CASE WHEN p.ts < a.raised THEN p.value END) AS current_before,
  avg(CASE WHEN p.ts >= a.raised THEN p.value END) AS current_after
FROM bench.alarms a LEFT JOIN bench.plant p ON p.device_id = a.device_id AND p.metric = 'current'
  AND p.ts BETWEEN a.raised - INTERVAL 15 MINUTE AND a.raised + INTERVAL 15 MINUTE
WHERE a.raised::DATE = DATE '2025-03-04'
GROUP BY a.alarm_id, a.device_id ORDER BY a.alarm_id;

-- signal_completeness
SELECT device_id, count(DISTINCT date_trunc('minute', ts)) AS minutes_with_data,
  round(100.0 * count(*) / 8640, 2) AS percent_received, count(*) FILTER (WHERE quality <> 192) AS uncertain
FROM bench.plant WHERE metric = 'pressure' AND ts >= '2025-03-04' AND ts < '2025-03-05'
GROUP BY device_id ORDER BY percent_received, device_id;

-- one_machine_raw_export
SELECT ts, metric, value FROM bench.plant
WHERE device_id = 'machine-011' AND metric IN ('vibration', 'speed', 'current')
  AND ts >= '2025-03-04 09:30:00' AND ts < '2025-03-04 10:15:00'
ORDER BY ts DESC, metric;

-- fleet_map
SELECT f.truck_id, coalesce(t.depot, 'unassigned') AS depot, f.ts, f.latitude, f.longitude, f.velocity
FROM (SELECT DISTINCT ON (truck_id) * FROM bench.fleet WHERE latitude IS NOT NULL AND longitude IS NOT NULL ORDER BY truck_id, ts DESC) f
LEFT JOIN bench.trucks t ON t.truck_id = f.truck_id ORDER BY f.truck_id;

-- depot_daily_utilisation
SELECT t.depot, strftime(f.ts, '%Y-%m-%d') AS day, count(DISTINCT f.truck_id) AS trucks,
  sum(f.velocity) * 10 / 3600 AS km, count_if(f.velocity < 5) / 360.0 AS idle_hours
FROM bench.fleet f JOIN bench.trucks t USING (truck_id)
GROUP BY 1, 2 ORDER BY 1, 2;

-- fuel_by_speed_band
SELECT t.model, floor(f.velocity / 20) * 20 AS speed_band, count(*) AS samples,
  avg(f.fuel_consumption) AS mean_fuel, quantile_cont(f.fuel_consumption, 0.9) AS p90_fuel
FROM bench.fleet f, bench.trucks t
WHERE f.truck_id = t.truck_id AND f.velocity > 0 AND f.ts >= '2025-03-05'
GROUP BY t.model, speed_band ORDER BY t.model, speed_band;

-- harsh_braking_league
SELECT truck_id, count(*) AS events, min(change) AS worst
FROM (SELECT truck_id, velocity - lag(velocity) OVER w AS change FROM bench.fleet
      WHERE ts >= TIMESTAMP '2025-03-06 00:00:00' - INTERVAL '24 hours' WINDOW w AS (PARTITION BY truck_id ORDER BY ts))
WHERE change <= -9 GROUP BY truck_id ORDER BY events DESC, truck_id LIMIT 25;

-- geofence_visits
SELECT truck_id, min(ts) AS first_seen, max(ts) AS last_seen, count(*) * 10 / 60.0 AS minutes_inside, max(velocity) AS top_speed
FROM bench.fleet WHERE latitude BETWEEN 35 AND 60 AND longitude BETWEEN -10 AND 30
GROUP BY truck_id ORDER BY truck_id;

-- trucks_moving_panel
SELECT to_timestamp(floor(epoch(ts) / 60) * 60) AS time, count(DISTINCT truck_id) FILTER (WHERE velocity > 5) AS moving, avg(velocity) AS speed
FROM bench.fleet WHERE ts > (SELECT max(ts) FROM bench.fleet) - INTERVAL '3 hours'
GROUP BY 1 ORDER BY 1;

-- candles_with_average
WITH bars AS (
  SELECT time_bucket(INTERVAL 1 MINUTE, ts) AS bar, first(price ORDER BY ts) AS open, max(price) AS high, min(price) AS low,
    last(price ORDER BY ts) AS close, sum(size) AS volume, sum(price * size) / sum(size) AS vwap
  FROM bench.trades WHERE symbol = 'S042' AND ts::DATE = '2025-03-04' GROUP BY bar)
SELECT *, avg(close) OVER (ORDER BY bar ROWS 19 PRECEDING) AS sma20 FROM bars ORDER BY bar;

-- effective_spread_by_venue_again
SELECT t.venue, count(*) AS trades,
  sum(t.size * 2 * abs(t.price - (q.bid + q.ask) / 2) / ((q.bid + q.ask) / 2)) / sum(t.size) * 1e4 AS effective_bps,
  avg((t.price > q.ask OR t.price < q.bid)::INT) AS outside_share
FROM bench.trades t ASOF JOIN bench.quotes q ON t.symbol = q.symbol AND t.ts >= q.ts
WHERE t.ts >= '2025-03-05 14:30:00+00' AND t.ts < '2025-03-05 21:00:00+00'
GROUP BY t.venue ORDER BY t.venue;

-- realised_volatility_again
WITH closes AS (SELECT symbol, time_bucket(INTERVAL '5 min', ts) AS t, max_by(price, ts) AS px FROM bench.trades GROUP BY ALL),
returns AS (SELECT symbol, t, ln(px / lag(px) OVER (PARTITION BY symbol ORDER BY t)) AS r FROM closes)
SELECT s.sector, symbol, t::DATE AS day, sqrt(sum(r * r)) AS realised, stddev_samp(r) * sqrt(288 * 252) AS annualised
FROM returns JOIN bench.symbols s USING (symbol) GROUP BY ALL ORDER BY sector, symbol, day;

-- time_weighted_spread
WITH q AS (
  SELECT symbol, ts, ask - bid AS spread, (bid_size - ask_size) / (bid_size + ask_size) AS imbalance,
    epoch(lead(ts) OVER (PARTITION BY symbol ORDER BY ts) - ts) AS seconds
  FROM bench.quotes WHERE symbol IN (SELECT symbol FROM bench.symbols WHERE sector = 'technology'))
SELECT symbol, extract(hour FROM ts AT TIME ZONE 'America/New_York') AS local_hour,
  sum(spread * seconds) / sum(seconds) AS spread, avg(imbalance) AS imbalance
FROM q GROUP BY 1, 2 ORDER BY 1, 2;

-- sector_flow_leaders
SELECT s.sector, t.symbol, sum(t.price * t.size) AS notional,
  sum(CASE t.side WHEN 'buy' THEN t.size ELSE -t.size END) AS net_shares,
  rank() OVER (PARTITION BY s.sector ORDER BY sum(t.price * t.size) DESC) AS place
FROM bench.trades t JOIN bench.symbols s ON s.symbol = t.symbol
WHERE date_trunc('day', t.ts) = '2025-03-05'
GROUP BY s.sector, t.symbol QUALIFY place <= 3 ORDER BY s.sector, place, t.symbol;

-- block_trade_tape
SELECT ts, symbol, side, venue, price, size, round(price * size, 2) AS notional
FROM bench.trades WHERE size >= 2000 AND venue <> 'IEX'
ORDER BY ts DESC, symbol LIMIT 100;
