"""Writes views.sql, which gives DuckDB exact decimals, so that the obvious query is right."""

import glob
from contextlib import suppress
from pathlib import Path

from .._errors import InputError
from .._tables.schemas import SCHEMAS, TABLES
from .manifest import list_partitions, read_manifest
from .workspace import STAGING, sync

# CME's display factors move the point by up to this many places more than any real price needs.
_DISPLAY_DECIMALS = 3
_PRICES = ("tick_size", "previous_close")

_HEADING = """-- In DuckDB: .read views.sql
-- It names its store's path. After copying or moving the store, run tickweave verify on it.

"""
_NET_TRADES = """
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
"""


def _scaled(column: str, kind: str, decimals: set[int], scale: int, factor: str = "") -> str:
    """Each case's product is exact, and is then widened to the one type that the view has."""
    cases = " ".join(
        f"WHEN {each} THEN ({column}::DECIMAL(19, 0) * '1e-{each}'::DECIMAL({each + 1}, {each})"
        f"{factor})::DECIMAL(38, {scale})"
        for each in sorted(decimals)
    )
    return f"CASE {kind}_decimals {cases} END AS {column}"


def _view(store: Path, table: str, prices: set[int], sizes: set[int]) -> str:
    folder = glob.escape(str(store.resolve())).replace("'", "''")
    pattern = f"{folder}/feed=*/date=*/{table}.parquet"
    types = "{'feed': VARCHAR, 'date': DATE}"
    source = f"read_parquet('{pattern}', hive_types = {types}, union_by_name = true)"
    if table == "gaps":
        return (  # the second part adds the column that partitions of format 1 lack
            f"CREATE OR REPLACE VIEW gaps AS SELECT * FROM {source}\n"
            "UNION ALL BY NAME SELECT NULL::VARCHAR AS venue WHERE false;\n"
        )
    factor = " * coalesce(display_factor, 1)::DECIMAL(18, 9)"
    scaled = [
        _scaled(name, "price", prices, max(prices) + _DISPLAY_DECIMALS, factor)
        if name.endswith("price") or name in _PRICES
        else _scaled(name, "size", sizes, max(sizes))
        for name in SCHEMAS[table].names
        if name.endswith(("price", "size")) or name in _PRICES
    ]
    columns = ",\n        ".join(scaled)
    return (
        f"CREATE OR REPLACE VIEW {table} AS\n"
        f"SELECT * EXCLUDE (price_decimals, size_decimals) REPLACE (\n        {columns}),\n"
        "    display_factor IS NULL AND flags & 32 != 0 AND venue = 'GLBX' AS is_unscaled\n"
        f"FROM {source};\n"
    )


def write_views(store: Path) -> None:
    """It names the store's own path, so it is written again by each load and each verify."""
    prices, sizes = set(), set()
    for partition in list_partitions(store):
        with suppress(InputError):  # a damaged day is for verify to report
            manifest = read_manifest(partition)
            prices.add(manifest.price_decimals)
            sizes.add(manifest.size_decimals)
    views = [_view(store, table, prices or {9}, sizes or {0}) for table in TABLES]
    text = _HEADING + "\n".join(views) + _NET_TRADES
    data = text.encode(errors="surrogateescape")
    path, partial = store / "views.sql", store / STAGING / "views.sql"
    if not path.exists() or path.read_bytes() != data:
        partial.write_bytes(data)
        sync(partial)
        partial.replace(path)
