-- In DuckDB: .read views.sql
-- It names its store's path. After copying or moving the store, run tickweave verify on it.

CREATE OR REPLACE VIEW trades AS
SELECT * EXCLUDE (price_decimals, size_decimals) REPLACE (
        CASE price_decimals WHEN 9 THEN (price::DECIMAL(19, 0) * '1e-9'::DECIMAL(10, 9) * coalesce(display_factor, 1)::DECIMAL(18, 9))::DECIMAL(38, 12) END AS price,
        CASE size_decimals WHEN 0 THEN (size::DECIMAL(19, 0) * '1e-0'::DECIMAL(1, 0))::DECIMAL(38, 0) END AS size),
    display_factor IS NULL AND flags & 32 != 0 AND venue = 'GLBX' AS is_unscaled
FROM read_parquet('/srv/samples/store/feed=*/date=*/trades.parquet', hive_types = {'feed': VARCHAR, 'date': DATE}, union_by_name = true);

CREATE OR REPLACE VIEW quotes AS
SELECT * EXCLUDE (price_decimals, size_decimals) REPLACE (
        CASE price_decimals WHEN 9 THEN (bid_price::DECIMAL(19, 0) * '1e-9'::DECIMAL(10, 9) * coalesce(display_factor, 1)::DECIMAL(18, 9))::DECIMAL(38, 12) END AS bid_price,
        CASE size_decimals WHEN 0 THEN (bid_size::DECIMAL(19, 0) * '1e-0'::DECIMAL(1, 0))::DECIMAL(38, 0) END AS bid_size,
        CASE price_decimals WHEN 9 THEN (ask_price::DECIMAL(19, 0) * '1e-9'::DECIMAL(10, 9) * coalesce(display_factor, 1)::DECIMAL(18, 9))::DECIMAL(38, 12) END AS ask_price,
        CASE size_decimals WHEN 0 THEN (ask_size::DECIMAL(19, 0) * '1e-0'::DECIMAL(1, 0))::DECIMAL(38, 0) END AS ask_size),
    display_factor IS NULL AND flags & 32 != 0 AND venue = 'GLBX' AS is_unscaled
FROM read_parquet('/srv/samples/store/feed=*/date=*/quotes.parquet', hive_types = {'feed': VARCHAR, 'date': DATE}, union_by_name = true);

CREATE OR REPLACE VIEW book AS
SELECT * EXCLUDE (price_decimals, size_decimals) REPLACE (
        CASE price_decimals WHEN 9 THEN (price::DECIMAL(19, 0) * '1e-9'::DECIMAL(10, 9) * coalesce(display_factor, 1)::DECIMAL(18, 9))::DECIMAL(38, 12) END AS price,
        CASE size_decimals WHEN 0 THEN (size::DECIMAL(19, 0) * '1e-0'::DECIMAL(1, 0))::DECIMAL(38, 0) END AS size),
    display_factor IS NULL AND flags & 32 != 0 AND venue = 'GLBX' AS is_unscaled
FROM read_parquet('/srv/samples/store/feed=*/date=*/book.parquet', hive_types = {'feed': VARCHAR, 'date': DATE}, union_by_name = true);

CREATE OR REPLACE VIEW status AS
SELECT * EXCLUDE (price_decimals, size_decimals) REPLACE (
        CASE price_decimals WHEN 9 THEN (price::DECIMAL(19, 0) * '1e-9'::DECIMAL(10, 9) * coalesce(display_factor, 1)::DECIMAL(18, 9))::DECIMAL(38, 12) END AS price,
        CASE size_decimals WHEN 0 THEN (size::DECIMAL(19, 0) * '1e-0'::DECIMAL(1, 0))::DECIMAL(38, 0) END AS size,
        CASE price_decimals WHEN 9 THEN (high_price::DECIMAL(19, 0) * '1e-9'::DECIMAL(10, 9) * coalesce(display_factor, 1)::DECIMAL(18, 9))::DECIMAL(38, 12) END AS high_price,
        CASE price_decimals WHEN 9 THEN (low_price::DECIMAL(19, 0) * '1e-9'::DECIMAL(10, 9) * coalesce(display_factor, 1)::DECIMAL(18, 9))::DECIMAL(38, 12) END AS low_price,
        CASE price_decimals WHEN 9 THEN (other_price::DECIMAL(19, 0) * '1e-9'::DECIMAL(10, 9) * coalesce(display_factor, 1)::DECIMAL(18, 9))::DECIMAL(38, 12) END AS other_price,
        CASE size_decimals WHEN 0 THEN (other_size::DECIMAL(19, 0) * '1e-0'::DECIMAL(1, 0))::DECIMAL(38, 0) END AS other_size),
    display_factor IS NULL AND flags & 32 != 0 AND venue = 'GLBX' AS is_unscaled
FROM read_parquet('/srv/samples/store/feed=*/date=*/status.parquet', hive_types = {'feed': VARCHAR, 'date': DATE}, union_by_name = true);

CREATE OR REPLACE VIEW reference AS
SELECT * EXCLUDE (price_decimals, size_decimals) REPLACE (
        CASE price_decimals WHEN 9 THEN (tick_size::DECIMAL(19, 0) * '1e-9'::DECIMAL(10, 9) * coalesce(display_factor, 1)::DECIMAL(18, 9))::DECIMAL(38, 12) END AS tick_size,
        CASE price_decimals WHEN 9 THEN (strike_price::DECIMAL(19, 0) * '1e-9'::DECIMAL(10, 9) * coalesce(display_factor, 1)::DECIMAL(18, 9))::DECIMAL(38, 12) END AS strike_price,
        CASE price_decimals WHEN 9 THEN (previous_close::DECIMAL(19, 0) * '1e-9'::DECIMAL(10, 9) * coalesce(display_factor, 1)::DECIMAL(18, 9))::DECIMAL(38, 12) END AS previous_close),
    display_factor IS NULL AND flags & 32 != 0 AND venue = 'GLBX' AS is_unscaled
FROM read_parquet('/srv/samples/store/feed=*/date=*/reference.parquet', hive_types = {'feed': VARCHAR, 'date': DATE}, union_by_name = true);

CREATE OR REPLACE VIEW gaps AS SELECT * FROM read_parquet('/srv/samples/store/feed=*/date=*/gaps.parquet', hive_types = {'feed': VARCHAR, 'date': DATE}, union_by_name = true);

-- Trades that stand: cancels are taken out, the last correction gives the price and size, and
-- shares that are printed again in a cross are left out. A change concerns only earlier trades.
CREATE OR REPLACE VIEW net_trades AS
WITH changes AS (
    SELECT feed, date, channel, symbol, trade_id,
           max((coalesce(ts_event, 0), seq, seq_index)) FILTER (action = 'cancel') AS cancelled_at,
           max((coalesce(ts_event, 0), seq, seq_index)) AS changed_at,
           arg_max(struct_pack(price, size), (coalesce(ts_event, 0), seq, seq_index)) AS latest
    FROM trades WHERE action IN ('cancel', 'correct') AND trade_id IS NOT NULL GROUP BY ALL)
SELECT trades.* REPLACE (coalesce(latest.price, trades.price) AS price,
                         coalesce(latest.size, trades.size) AS size)
FROM trades LEFT JOIN changes
    ON trades.feed = changes.feed AND trades.date = changes.date
    AND trades.channel = changes.channel AND trades.symbol = changes.symbol
    AND trades.trade_id = changes.trade_id
    AND changed_at > (coalesce(ts_event, 0), seq, seq_index)
WHERE action = 'new' AND NOT list_contains(conditions, 'non_printable')
  AND (cancelled_at IS NULL OR cancelled_at < (coalesce(ts_event, 0), seq, seq_index));
