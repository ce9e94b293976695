-- Twenty more queries, written by another model that saw only the generators.
-- Nothing has been tuned to them.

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

-- effective_spread_by_venue
SELECT t.venue, count(*) AS trades,
  sum(t.size * 2 * abs(t.price - (q.bid + q.ask) / 2) / ((q.bid + q.ask) / 2)) / sum(t.size) * 1e4 AS effective_bps,
  avg((t.price > q.ask OR t.price < q.bid)::INT) AS outside_share
FROM bench.trades t ASOF JOIN bench.quotes q ON t.symbol = q.symbol AND t.ts >= q.ts
WHERE t.ts >= '2025-03-05 14:30:00+00' AND t.ts < '2025-03-05 21:00:00+00'
GROUP BY t.venue ORDER BY t.venue;

-- realised_volatility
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
