"""Writes views.sql, which gives DuckDB exact decimals, so that the obvious query is right."""

import glob
import hashlib
import json
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._errors import InputError
from .._files.starts import EDGE_REASONS
from .._tables.amendments import NOT_COUNTED
from .._tables.gaps import UNCHECKED, GapRow, read_gap_rows
from .._tables.numbers import TEMPLATE_ID, displayed_decimals
from .._tables.repeats import is_among
from .._tables.schemas import MESSAGE_TABLES, SCHEMAS, is_price, is_size
from .late_amendments import are_of_one_load
from .manifest import MANIFEST, Manifest, describe_file, list_partitions, read_manifest
from .publishing import replace_file
from .reading import read_starts
from .table_files import read_table

VIEWS, BESIDE_EDITED_VIEWS = "views.sql", "views.new.sql"

_HEADING = f"""-- In DuckDB: .read views.sql
-- It names its store's path. After copying or moving the store, run tickweave verify on it.
-- If you edit this file, tickweave leaves it alone and writes {BESIDE_EDITED_VIEWS} instead.

"""
_CHECKSUM = b"-- SHA-256 of the lines above: %b\n"

# A views.sql of format 1 has no checksum. With its paths and scales taken out, it has this hash.
_FORMAT_1_VARIABLES = rb"read_parquet\('(?:[^']|'')*'|WHEN \d+ THEN .*?::DECIMAL\(38, \d+\) "
_FORMAT_1_SHA256 = "4220f963bf48b37b31e44ec49dc08972e08aef8ef1253ff62b97f13e8b9a3675"

# _tables/repeats.py and _tables/amendments.py apply the same rules for read_store.
_NET_TRADES = f"""
-- The trades that stand, each once. A cancel or correction concerns only earlier trades.
CREATE OR REPLACE VIEW net_trades AS
WITH keyed AS NOT MATERIALIZED (
    SELECT *, (coalesce(ts_event, 0), seq, seq_index) AS place,
           if(rpt_seq IS NULL, symbol, instrument_id::VARCHAR) AS instrument,
           coalesce(trade_id, '#' || rpt_seq) AS identity
    FROM trades),
-- The venue resent these, and their trades are here already.
resent AS MATERIALIZED (
    SELECT again.feed, again.date, again.channel, again.session, again.seq, again.seq_index
    FROM keyed AS twin JOIN (FROM keyed WHERE flags & 8 != 0) AS again
        USING (feed, date, channel, instrument_id, action, identity)
    WHERE twin.price IS NOT DISTINCT FROM again.price AND twin.size IS NOT DISTINCT FROM again.size
      AND (twin.flags & 8 = 0 OR (twin.session, twin.seq, twin.seq_index)
                                 < (again.session, again.seq, again.seq_index))),
-- A symbol's aggTrade stream sums up its trade stream.
both_streams AS MATERIALIZED (
    SELECT feed, date, symbol, 'aggTrade' AS message_type FROM trades
    WHERE message_type IN ('trade', 'aggTrade')
    GROUP BY feed, date, symbol HAVING min(trades.message_type) != max(trades.message_type)),
once AS NOT MATERIALIZED (
    FROM keyed ANTI JOIN resent USING (feed, date, channel, session, seq, seq_index)
    ANTI JOIN both_streams USING (feed, date, symbol, message_type)),
changes AS (
    SELECT feed, date, channel, instrument, trade_id, max(place) AS changed_at,
           max(place) FILTER (action = 'cancel') AS cancelled_at,
           arg_max(struct_pack(price, size), place) AS latest
    FROM once WHERE action IN ('cancel', 'correct') AND trade_id IS NOT NULL GROUP BY ALL)
SELECT once.* EXCLUDE (place, instrument, identity) REPLACE (
        coalesce(latest.price, once.price) AS price, coalesce(latest.size, once.size) AS size)
FROM once LEFT JOIN changes
    ON once.feed = changes.feed AND once.date = changes.date AND once.channel = changes.channel
    AND once.instrument = changes.instrument AND once.trade_id = changes.trade_id
    AND changed_at > place
WHERE action = 'new' AND NOT list_has_any(conditions, {list(NOT_COUNTED)})
  AND (cancelled_at IS NULL OR cancelled_at < place);
"""

# late_amendments.py applies the same rule for read_store, vwap and verify.
_LATE_AMENDMENTS = """
-- Trades that a later date, from another load, cancels or corrects.
UNION ALL BY NAME (
    WITH days AS (SELECT unnest(from_json('{rows}',
        '[{{"feed": "VARCHAR", "date": "DATE", "own_dates": "DATE[]", "names": "VARCHAR[][]"}}]'),
        max_depth := 2)),
    late AS (SELECT feed, date, own_dates, unnest(names) AS name FROM days),
    hits AS (
        SELECT trade.*, name, own_dates FROM trades AS trade JOIN late
            ON trade.feed = late.feed AND trade.date < late.date AND trade_id = name[3]
            AND coalesce(venue, '') = name[1]
            AND coalesce(if(rpt_seq IS NULL, symbol, instrument_id::VARCHAR), '') = name[2]
        WHERE action = 'new'
        QUALIFY trade.date = max(trade.date) OVER (PARTITION BY late.feed, late.date, name))
    SELECT feed, date, min(channel) AS channel, min(venue) AS venue, 'conflict' AS reason,
        if(min(symbol) IS NULL, NULL, [min(symbol)]) AS symbols,
        min(coalesce(ts_event, 0)) AS ts_event_start, max(coalesce(ts_event, 0)) AS ts_event_end
    FROM hits WHERE NOT list_contains(own_dates, date) GROUP BY feed, date, name)"""

# These three have the rules of `Starts`, in _files/starts.py.
_CARRIED_ON = """
-- Another date holds these numbers.
ANTI JOIN (SELECT unnest(from_json('{rows}',
    '[{{"feed": "VARCHAR", "date": "DATE", "channel": "VARCHAR", "gap_start": "BIGINT",
        "gap_end": "BIGINT", "reason": "VARCHAR"}}]'), max_depth := 2)) AS held
    ON (held.feed, held.date, held.channel, held.reason)
        = (stored.feed, stored.date, stored.channel, stored.reason)
    AND coalesce(held.gap_end, held.gap_start) = coalesce(stored.gap_end, stored.gap_start)"""
_WITHOUT_STORED_LATE_STARTS = """
-- A load's own late starts are worked out again below, in the light of the other dates.
WHERE NOT (reason = 'late_join' AND gap_start IS NULL AND ts_event_start IS NULL)"""
_LATE_STARTS = """
-- Channels that were not heard from the start of their day, and the rows that format 1 lacks.
UNION ALL BY NAME SELECT unnest(from_json('{rows}',
    '[{{"feed": "VARCHAR", "date": "DATE", "channel": "VARCHAR", "reason": "VARCHAR",
        "symbols": "VARCHAR[]", "gap_start": "BIGINT", "gap_end": "BIGINT", "ts_recv": "BIGINT",
        "ts_event_start": "BIGINT", "ts_event_end": "BIGINT"}}]'), max_depth := 2)"""

_CHANGED_FEEDS = """
-- The rows above were worked out from the manifests that were stored when this file was written.
-- If a feed's manifests have changed since then, each of its dates may lack rows.
UNION ALL BY NAME (
    WITH days AS (
        SELECT {place}, sha256(content) AS hash
        FROM read_blob('{files}'))
    SELECT feed, date, '{reason}' AS reason FROM days WHERE feed IN (
        SELECT feed FROM days GROUP BY feed
        HAVING NOT list_contains({known}, sha256(string_agg(hash, '' ORDER BY hash)))))"""

# DuckDB's hive partitioning would also read a KEY=VALUE folder above the store as a column.
_DATE_AND_FEED = """string_split(filename, '/')[-2][6:]::DATE AS date,
        string_split(filename, '/')[-3][6:] AS feed"""


def _scaled(column: str, kind: str, decimals: set[int], scale: int, factor: str = "") -> str:
    """Each case's product is exact, and is then widened to the one type that the view has."""
    cases = " ".join(
        f"WHEN {each} THEN ({column}::DECIMAL(19, 0) * '1e-{each}'::DECIMAL({each + 1}, {each})"
        f"{factor})::DECIMAL(38, {scale})"
        for each in sorted(decimals)
    )
    otherwise = "error('the store has a scale that these views lack; run tickweave verify on it')"
    return f"CASE {kind}_decimals {cases} ELSE {otherwise} END AS {column}"


def _pattern(store: Path, name: str) -> str:
    return glob.escape(str(store.resolve())).replace("'", "''") + f"/feed=*/date=*/{name}"


def _files(store: Path, table: str) -> str:
    return (
        f"(SELECT * EXCLUDE (filename),\n        {_DATE_AND_FEED}\n"
        f"    FROM read_parquet('{_pattern(store, table)}.parquet',\n"
        "        hive_partitioning = false, filename = true, union_by_name = true))"
    )


def _with_rows(sql: str, rows: list[dict[str, Any]]) -> str:
    return sql.format(rows=json.dumps(rows, default=str).replace("'", "''")) if rows else ""


def _about_starts(days: dict[Path, Manifest]) -> tuple[str, str]:
    """Return the SQL that leaves out stored rows, and the SQL that adds others."""
    withdrawn, added = list[dict[str, Any]](), list[dict[str, Any]]()
    for partition, starts in read_starts(list(days)).items():
        manifest, stored = days[partition], list[GapRow]()
        if manifest.gaps and any(starts):
            with suppress(InputError):
                rows = read_table(partition, "gaps", list(GapRow._fields))
                stored = read_gap_rows(rows.filter(is_among(rows["reason"], EDGE_REASONS)))
        numbered = [gap for gap in stored if gap.gap_start or gap.gap_end]
        for found, gaps in (
            (withdrawn, filter(starts.withdraws, numbered)),
            (added, starts.rows_lacking(stored, manifest.protocol)),
        ):
            for gap in gaps:
                known = {name: value for name, value in gap._asdict().items() if value is not None}
                found.append({"feed": manifest.feed, "date": manifest.date, **known})
    return _with_rows(_CARRIED_ON, withdrawn), _with_rows(_LATE_STARTS, added)


def _about_changes(store: Path, partitions: list[Path]) -> str:
    """Return the SQL that flags a feed while a load or a backfill has yet to renew the views."""
    hashes = defaultdict(list)
    for partition in partitions:
        hashes[partition.parent].append(describe_file(partition / MANIFEST).sha256)
    known = [hashlib.sha256("".join(sorted(own)).encode()).hexdigest() for own in hashes.values()]
    files = _pattern(store, MANIFEST)
    return _CHANGED_FEEDS.format(place=_DATE_AND_FEED, files=files, reason=UNCHECKED, known=known)


def _gaps_view(store: Path, manifests: dict[Path, Manifest]) -> str:
    stored = {(each.feed, each.date): each for each in manifests.values()}
    days = [
        {
            "feed": each.feed,
            "date": each.date,
            "own_dates": [
                date
                for date in each.dates
                if (other := stored.get((each.feed, date))) and are_of_one_load(each, other)
            ],
            "names": each.amended_elsewhere,
        }
        for each in manifests.values()
        if each.amended_elsewhere
    ]
    carried_on, late_starts = _about_starts(manifests)
    added = late_starts + _with_rows(_LATE_AMENDMENTS, days) + _about_changes(store, [*manifests])
    return (  # the second part adds the column that partitions of format 1 lack
        f"CREATE OR REPLACE VIEW gaps AS SELECT * FROM {_files(store, 'gaps')} AS stored"
        f"{carried_on}{_WITHOUT_STORED_LATE_STARTS}\n"
        f"UNION ALL BY NAME SELECT NULL::VARCHAR AS venue WHERE false{added};\n"
    )


def _view(store: Path, table: str, prices: set[int], sizes: set[int]) -> str:
    factor = " * coalesce(display_factor, 1)::DECIMAL(18, 9)"
    scaled = [
        _scaled(
            name,
            "price",
            prices,
            displayed_decimals(max(prices)),
            "" if name == "strike_price" else factor,
        )
        if is_price(name)
        else _scaled(name, "size", sizes, max(sizes))
        for name in SCHEMAS[table].names
        if is_price(name) or is_size(name)
    ]
    columns = ",\n        ".join(scaled)
    # An option's strike needs the display factor of its future, which the row does not name.
    strikes = ",\n    strike_price IS NOT NULL AS is_strike_unscaled" * (table == "reference")
    return (
        f"CREATE OR REPLACE VIEW {table} AS\n"
        f"SELECT * EXCLUDE (price_decimals, size_decimals) REPLACE (\n        {columns}),\n"
        "    display_factor IS NULL AND instrument_id IS NOT NULL\n"
        f"        AND regexp_matches(coalesce(message_type, ''), '{TEMPLATE_ID}')"
        f" AS is_unscaled{strikes}\n"
        f"FROM {_files(store, table)};\n"
    )


def _with_checksum(body: bytes) -> bytes:
    return body + _CHECKSUM % hashlib.sha256(body).hexdigest().encode()


def _is_edited(path: Path) -> bool:
    data = path.read_bytes() if path.exists() else b""
    body = data[: -len(_with_checksum(b""))]
    without_variables = re.sub(_FORMAT_1_VARIABLES, b"", data)
    is_format_1 = hashlib.sha256(without_variables).hexdigest() == _FORMAT_1_SHA256
    return bool(data) and data != _with_checksum(body) and not is_format_1


def write_views(store: Path) -> list[str]:
    """Write the views again, since they name the store's path and scales. Return any warning."""
    manifests = {}
    for partition in list_partitions(store):
        with suppress(InputError):  # a damaged day is for verify to report
            manifests[partition] = read_manifest(partition)
    prices = {each.price_decimals for each in manifests.values()} or {9}
    sizes = {each.size_decimals for each in manifests.values()} or {0}
    views = [_view(store, table, prices, sizes) for table in MESSAGE_TABLES]
    views.append(_gaps_view(store, manifests))
    text = _HEADING + "\n".join(views) + _NET_TRADES
    data = _with_checksum(text.encode(errors="surrogateescape"))
    if not _is_edited(store / VIEWS):
        replace_file(store, store / VIEWS, data)
        return []
    warning = f"{store / VIEWS} has been edited, so it is left as it is"
    if _is_edited(store / BESIDE_EDITED_VIEWS):
        return [f"{warning}, and so is {BESIDE_EDITED_VIEWS}; remove one to get the current views"]
    replace_file(store, store / BESIDE_EDITED_VIEWS, data)
    return [f"{warning}; the current views are in {BESIDE_EDITED_VIEWS}"]
