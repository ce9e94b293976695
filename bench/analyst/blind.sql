-- Twenty more queries, written by another model that saw only the generators.
-- Nothing has been tuned to them.

-- machine_status_board
SELECT m.site, m.line, p.device_id,
       arg_max(p.value, p.ts) FILTER (WHERE p.metric = 'temperature') AS temperature,
       arg_max(p.value, p.ts) FILTER (WHERE p.metric = 'vibration') AS vibration,
       arg_max(p.value, p.ts) FILTER (WHERE p.metric = 'oil_level') AS oil_level,
       arg_max(p.value, p.ts) FILTER (WHERE p.metric = 'state') AS state,
       max(p.ts) AS last_seen
FROM bench.plant p
JOIN bench.machines m USING (device_id)
WHERE p.ts >= '2025-03-05 22:00:00+00' AND p.quality = 192
GROUP BY ALL
ORDER BY m.site, m.line, p.device_id;

-- line_vibration_panel
SELECT time_bucket(INTERVAL '5 minutes', ts) AS bucket, device_id,
       sqrt(avg(value * value)) AS rms, max(value) AS peak,
       quantile_cont(value, 0.95) AS p95
FROM bench.plant
WHERE metric = 'vibration'
  AND device_id IN (SELECT device_id FROM bench.machines WHERE line = 'line-02')
  AND ts >= '2025-03-05 06:00:00+00' AND ts < '2025-03-05 18:00:00+00'
GROUP BY 1, 2
ORDER BY 1, 2;

-- energy_by_site_and_shift
WITH steps AS (
    SELECT device_id, ts, value,
           value - lag(value) OVER (PARTITION BY device_id ORDER BY ts) AS delta
    FROM bench.plant
    WHERE metric = 'energy'
)
SELECT m.site, CAST(s.ts - INTERVAL 6 HOUR AS DATE) AS production_day,
       CASE WHEN hour(s.ts) BETWEEN 6 AND 13 THEN 'early'
            WHEN hour(s.ts) BETWEEN 14 AND 21 THEN 'late'
            ELSE 'night' END AS shift,
       sum(CASE WHEN s.delta < 0 THEN s.value ELSE s.delta END) AS kwh,
       count(*) FILTER (WHERE s.delta < 0) AS meter_resets
FROM steps s
JOIN bench.machines m ON m.device_id = s.device_id
GROUP BY 1, 2, 3
ORDER BY 1, 2, 3;

-- overheating_episodes
WITH flagged AS (
    SELECT p.device_id, p.ts, p.value, p.value > m.rated_temperature + 2 AS hot
    FROM bench.plant p
    JOIN bench.machines m USING (device_id)
    WHERE p.metric = 'temperature' AND p.quality = 192
), runs AS (
    SELECT *, sum(CASE WHEN hot THEN 0 ELSE 1 END) OVER (PARTITION BY device_id ORDER BY ts) AS run
    FROM flagged
)
SELECT device_id, min(ts) AS started, max(ts) AS ended,
       date_diff('minute', min(ts), max(ts)) AS minutes, max(value) AS peak
FROM runs
WHERE hot
GROUP BY device_id, run
HAVING max(ts) - min(ts) >= INTERVAL 15 MINUTE
ORDER BY minutes DESC, device_id, started;

-- vibration_before_alarms
SELECT a.alarm_id, a.device_id, a.raised, count(p.value) AS samples,
       avg(p.value) FILTER (WHERE p.ts < a.raised - INTERVAL 5 MINUTE) AS baseline,
       avg(p.value) FILTER (WHERE p.ts >= a.raised - INTERVAL 5 MINUTE) AS last_five_minutes,
       max(p.value) AS peak
FROM bench.alarms a
LEFT JOIN bench.plant p
  ON p.device_id = a.device_id AND p.metric = 'vibration'
 AND p.ts BETWEEN a.raised - INTERVAL 30 MINUTE AND a.raised
WHERE a.raised >= '2025-03-04 00:00:00+00' AND a.raised < '2025-03-05 00:00:00+00'
GROUP BY a.alarm_id, a.device_id, a.raised
ORDER BY a.raised, a.alarm_id;

-- gateway_outages
SELECT device_id, lag(ts) OVER w AS went_silent, ts AS came_back,
       date_diff('second', lag(ts) OVER w, ts) AS silent_seconds
FROM bench.plant
WHERE metric = 'pressure'
WINDOW w AS (PARTITION BY device_id ORDER BY ts)
QUALIFY silent_seconds > 120
ORDER BY went_silent, device_id;

-- time_in_state_by_line
WITH spans AS (
    SELECT device_id, CAST(value AS INTEGER) AS state,
           epoch(lead(ts, 1, TIMESTAMPTZ '2025-03-05 00:00:00+00')
                 OVER (PARTITION BY device_id ORDER BY ts) - ts) AS seconds
    FROM bench.plant
    WHERE metric = 'state' AND ts >= '2025-03-04 00:00:00+00' AND ts < '2025-03-05 00:00:00+00'
)
SELECT line, state, sum(seconds) / 3600 AS machine_hours,
       100 * sum(seconds) / sum(sum(seconds)) OVER (PARTITION BY line) AS pct_of_line
FROM spans
JOIN bench.machines USING (device_id)
GROUP BY line, state
ORDER BY line, state;

-- temperature_against_motor_current
SELECT t.device_id, count(*) AS samples, corr(t.value, c.value) AS correlation,
       regr_slope(t.value, c.value) AS degrees_per_amp, stddev(t.value) AS temperature_sd
FROM bench.plant t
JOIN bench.plant c ON c.device_id = t.device_id AND c.ts = t.ts
WHERE t.metric = 'temperature' AND c.metric = 'current'
  AND t.quality = 192 AND c.quality = 192
GROUP BY t.device_id
ORDER BY t.device_id;

-- fleet_map
SELECT DISTINCT ON (f.truck_id)
       f.truck_id, coalesce(t.depot, 'unassigned') AS depot, f.ts, f.latitude, f.longitude, f.heading,
       CASE WHEN f.velocity IS NULL THEN 'unknown' WHEN f.velocity < 3 THEN 'stopped' ELSE 'moving' END AS status
FROM bench.fleet f
LEFT JOIN bench.trucks t USING (truck_id)
WHERE f.latitude IS NOT NULL AND f.longitude IS NOT NULL
ORDER BY f.truck_id, f.ts DESC;

-- depot_daily_report
SELECT coalesce(t.depot, 'unassigned') AS depot, CAST(f.ts AS DATE) AS day,
       count(DISTINCT f.truck_id) AS trucks,
       sum(f.velocity) / 360 AS km,
       sum(f.fuel_consumption) / 360 AS litres,
       100 * sum(f.fuel_consumption) / nullif(sum(f.velocity), 0) AS litres_per_100km,
       count(*) FILTER (WHERE f.velocity < 3 AND f.fuel_consumption > 0) / 360.0 AS idle_hours
FROM bench.fleet f
LEFT JOIN bench.trucks t ON t.truck_id = f.truck_id
GROUP BY 1, 2
ORDER BY 1, 2;

-- worst_drivers_per_depot
WITH moves AS (
    SELECT truck_id, velocity,
           velocity - lag(velocity) OVER (PARTITION BY truck_id ORDER BY ts) AS change
    FROM bench.fleet
    WHERE ts >= '2025-03-05 00:00:00+00'
), scores AS (
    SELECT truck_id, count(*) FILTER (WHERE change <= -9) AS hard_brakes,
           count(*) FILTER (WHERE velocity > 90) AS speeding_samples
    FROM moves
    GROUP BY truck_id
)
SELECT depot, truck_id, model, hard_brakes, speeding_samples,
       row_number() OVER (PARTITION BY depot ORDER BY 3 * hard_brakes + speeding_samples DESC, truck_id) AS place
FROM scores
JOIN bench.trucks USING (truck_id)
QUALIFY place <= 5
ORDER BY depot, place;

-- fuel_curve_by_model
SELECT t.model, floor(f.velocity / 10) * 10 AS speed_band, count(*) AS samples,
       avg(f.fuel_consumption) AS mean_fuel, median(f.fuel_consumption) AS median_fuel
FROM bench.fleet f
JOIN bench.trucks t USING (truck_id)
WHERE f.velocity > 0 AND f.grade < 20 AND f.fuel_consumption IS NOT NULL
GROUP BY ALL
ORDER BY ALL;

-- truck_incident_replay
SELECT ts, last_value(latitude IGNORE NULLS) OVER w AS lat,
       last_value(longitude IGNORE NULLS) OVER w AS lon, velocity, heading,
       avg(velocity) OVER (ORDER BY ts RANGE BETWEEN INTERVAL 1 MINUTE PRECEDING AND CURRENT ROW) AS smoothed_velocity
FROM bench.fleet
WHERE truck_id = 'truck-0137'
  AND ts BETWEEN '2025-03-04 13:30:00+00' AND '2025-03-04 15:30:00+00'
WINDOW w AS (ORDER BY ts)
ORDER BY ts;

-- gps_distance_leaders
WITH legs AS (
    SELECT truck_id, latitude AS lat, longitude AS lon,
           lag(latitude) OVER w AS prev_lat, lag(longitude) OVER w AS prev_lon
    FROM bench.fleet
    WHERE CAST(ts AS DATE) = DATE '2025-03-04' AND latitude IS NOT NULL AND longitude IS NOT NULL
    WINDOW w AS (PARTITION BY truck_id ORDER BY ts)
)
SELECT truck_id,
       sum(2 * 6371 * asin(sqrt(pow(sin(radians(lat - prev_lat) / 2), 2)
           + cos(radians(lat)) * cos(radians(prev_lat)) * pow(sin(radians(lon - prev_lon) / 2), 2)))) AS km
FROM legs
GROUP BY truck_id
ORDER BY km DESC, truck_id
LIMIT 25;

-- watchlist_candles
SELECT symbol, time_bucket(INTERVAL '5 minutes', ts) AS bar,
       first(price ORDER BY ts) AS open, max(price) AS high, min(price) AS low,
       last(price ORDER BY ts) AS close, sum(size) AS volume, sum(price * size) / sum(size) AS vwap
FROM bench.trades
WHERE symbol IN ('S007', 'S042', 'S118', 'S163')
  AND ts >= '2025-03-05 14:30:00+00' AND ts < '2025-03-05 21:00:00+00'
GROUP BY symbol, bar
ORDER BY symbol, bar;

-- top_movers_against_previous_close
WITH daily AS (
    SELECT symbol, date_trunc('day', ts) AS day, arg_max(price, ts) AS close_price, sum(size) AS volume
    FROM bench.trades
    GROUP BY 1, 2
)
SELECT d.symbol, s.sector, y.close_price AS previous_close, d.close_price,
       100 * (d.close_price / y.close_price - 1) AS change_pct, d.volume / y.volume AS relative_volume
FROM daily d
JOIN daily y ON y.symbol = d.symbol AND y.day = d.day - INTERVAL 1 DAY
JOIN bench.symbols s ON s.symbol = d.symbol
WHERE d.day = (SELECT max(day) FROM daily)
ORDER BY abs(d.close_price / y.close_price - 1) DESC, d.symbol
LIMIT 20;

-- venue_execution_quality
SELECT t.venue, t.side, count(*) AS trades,
       sum(t.size * 20000.0 * abs(t.price - (q.bid + q.ask) / 2) / ((q.bid + q.ask) / 2)) / sum(t.size) AS effective_spread_bps,
       100.0 * avg(CASE WHEN t.price > q.ask OR t.price < q.bid THEN 1 ELSE 0 END) AS pct_outside_quote
FROM bench.trades t
ASOF JOIN bench.quotes q ON t.symbol = q.symbol AND t.ts >= q.ts
WHERE t.ts >= '2025-03-04 14:30:00+00' AND t.ts < '2025-03-04 21:00:00+00'
GROUP BY t.venue, t.side
ORDER BY t.venue, t.side;

-- sector_liquidity_heatmap
SELECT s.sector, extract(hour FROM q.ts) AS hour_of_day, count(*) AS quotes,
       avg(20000 * (q.ask - q.bid) / (q.ask + q.bid)) AS spread_bps,
       avg(q.bid * q.bid_size + q.ask * q.ask_size) AS depth,
       sum(q.bid_size - q.ask_size) / sum(q.bid_size + q.ask_size) AS imbalance
FROM bench.quotes q
JOIN bench.symbols s USING (symbol)
GROUP BY 1, 2
ORDER BY 1, 2;

-- turnover_with_subtotals
SELECT coalesce(s.sector, 'all sectors') AS sector, coalesce(t.venue, 'all venues') AS venue,
       count(*) AS trades, sum(t.price * t.size) / 1e6 AS turnover_millions,
       sum(CASE t.side WHEN 'buy' THEN t.size ELSE -t.size END) AS net_bought,
       100.0 * count(*) FILTER (WHERE t.size < 100) / count(*) AS odd_lot_pct
FROM bench.trades t
JOIN bench.symbols s ON s.symbol = t.symbol
GROUP BY ROLLUP (s.sector, t.venue)
ORDER BY 1, 2;

-- unusually_large_trades
WITH usual AS (
    SELECT symbol, quantile_cont(size, 0.99) AS p99_size
    FROM bench.trades
    WHERE ts < '2025-03-05 00:00:00+00'
    GROUP BY symbol
)
SELECT t.ts, t.symbol, t.venue, t.side, t.price, t.size, t.price * t.size AS notional, u.p99_size
FROM bench.trades t
JOIN usual u USING (symbol)
WHERE t.ts >= '2025-03-05 00:00:00+00' AND t.size > 2 * u.p99_size
ORDER BY notional DESC, t.symbol, t.ts
LIMIT 200;

