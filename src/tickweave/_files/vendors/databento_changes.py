"""Turns Databento's records into rows of the book table."""

from typing import Any, NamedTuple

import numpy as np

from ..._tables.row_fields import NAMES
from .databento_records import (
    ADD,
    ASK,
    BID,
    CANCEL,
    CLEAR,
    FILL,
    MODIFY,
    NO_PRICE,
    NO_SIZE,
    NONE,
    TRADE,
)

_ACTIONS = {name: code for code, name in enumerate(NAMES["action"])}
_SIDES = {name: code for code, name in enumerate(NAMES["side"])}

_ORDER_ACTIONS = np.full(256, _ACTIONS["unknown"], np.int8)
_ORDER_ACTIONS[[ADD, MODIFY, CANCEL, CLEAR]] = [
    _ACTIONS[name] for name in ("new", "change", "reduce", "clear")
]
_ORDER_SIDES = np.full(256, _SIDES["unknown"], np.int8)
_ORDER_SIDES[[BID, ASK]] = _SIDES["bid"], _SIDES["ask"]

NO_CODE = -1


class Changes(NamedTuple):
    """Book rows, in the order of their records. A `level`, `count` or `order_id` of 0 is null."""

    record: Any  # its record's place
    action: Any
    side: Any
    price: Any
    size: Any
    level: Any
    count: Any
    order_id: Any


def changes_orders(records: Any) -> Any:
    """A trade and a fill leave the book alone, since a cancel or a modification follows them."""
    return ~np.isin(records["action"], (TRADE, FILL, NONE))


def are_unusable_orders(records: Any, is_top_only: Any) -> Any:
    """Return which records should change an order, but do not say how."""
    is_change = changes_orders(records) & (records["action"] != CLEAR)
    is_unclear = _ORDER_ACTIONS[records["action"]] == _ACTIONS["unknown"]
    is_unclear |= _ORDER_SIDES[records["side"]] == _SIDES["unknown"]
    lacks_price = (records["price"] == NO_PRICE) & (records["action"] != CANCEL)
    lacks_value = (records["order_id"] == 0) | (records["size"] == NO_SIZE) | lacks_price
    is_unclear |= lacks_value & ~is_top_only
    return is_change & is_unclear


def have_unusable_levels(records: Any) -> Any:
    """Return which records have a level with a price and no size, or with a size and no price."""
    sizes = records["sizes"]
    is_empty = records["prices"] == NO_PRICE
    return np.where(is_empty, (sizes != 0) & (sizes != NO_SIZE), sizes == NO_SIZE).any((1, 2))


def order_changes(records: Any, places: Any, is_top_only: Any) -> Changes:
    """On a channel that is `is_top_only`, each order replaces the whole of its side."""
    actions, is_top = _ORDER_ACTIONS[records["action"][places]], is_top_only[places]
    is_clear = actions == _ACTIONS["clear"]
    prices, sizes = records["price"][places], records["size"][places]
    is_gone = is_top & ((prices == NO_PRICE) | (sizes == 0) | (actions == _ACTIONS["reduce"]))
    top_actions = np.where(is_gone, _ACTIONS["delete_through"], _ACTIONS["overlay"])
    return Changes(
        places,
        np.where(is_top & ~is_clear, top_actions, actions),
        np.where(is_clear, NO_CODE, _ORDER_SIDES[records["side"][places]]),
        np.where(is_clear | is_gone, NO_PRICE, prices),
        np.where(is_clear | is_gone, NO_SIZE, sizes),
        is_top.astype(np.uint8),
        np.zeros(len(places), np.int64),
        np.where(is_top | is_clear, np.uint64(0), records["order_id"][places]),
    )


def read_levels(records: Any) -> tuple[Any, Any]:
    """Return each level's price, and its size and count as one number. An empty level has 0."""
    prices, sizes = records["prices"], records["sizes"]
    is_set = (prices != NO_PRICE) & (sizes != 0)
    amounts = sizes.astype(np.uint64) << np.uint64(32) | records["counts"]
    return np.where(is_set, prices, NO_PRICE), amounts * is_set


def _shift(levels: Any, empty: int, first: Any, is_delete: Any, is_insert: Any) -> Any:
    """Return the sides after level `first` is deleted, or an empty level is inserted there."""
    at, depth = np.arange(levels.shape[1]), levels.shape[1]
    step = is_delete.astype(np.int64) - is_insert
    sources = at + (at >= first[:, None]) * step[:, None]
    sources[is_insert, first[is_insert]] = depth
    padded = np.column_stack([levels, np.full(len(levels), empty, levels.dtype)])
    return np.take_along_axis(padded, sources, 1)


def level_changes(
    places: Any, now: tuple[Any, Any], before: tuple[Any, Any], is_restated: Any
) -> Changes:
    """Return the few rows that turn each record's previous levels into its own.

    A side has at most one row that moves levels, and then an overlay for each level that still
    differs. A record that `is_restated` begins with a clear.
    """
    depth = now[0].shape[2]
    before[0][is_restated], before[1][is_restated] = NO_PRICE, 0
    prices, amounts, old_prices, old_amounts = (a.reshape(-1, depth) for a in (*now, *before))
    sides = np.flatnonzero(((prices != old_prices) | (amounts != old_amounts)).any(1))
    prices, amounts, old_prices, old_amounts = (
        each[sides] for each in (prices, amounts, old_prices, old_amounts)
    )
    has_moved = prices != old_prices
    first, at = has_moved.argmax(1), np.arange(len(sides))
    is_above = np.arange(depth - 1) < first[:, None]
    may_shift = has_moved.any(1) & (old_prices[at, first] != NO_PRICE) & (depth > 1)
    is_delete = may_shift & ((prices[:, :-1] == old_prices[:, 1:]) | is_above).all(1)
    is_insert = may_shift & ((prices[:, 1:] == old_prices[:, :-1]) | is_above).all(1)
    is_insert &= ~is_delete & (prices[at, first] != NO_PRICE)
    old_prices = _shift(old_prices, NO_PRICE, first, is_delete, is_insert)
    old_amounts = _shift(old_amounts, 0, first, is_delete, is_insert)
    is_emptied = ((prices == NO_PRICE) & (old_prices != NO_PRICE)).any(1)
    is_insert &= ~is_emptied
    differs = (prices != old_prices) | (amounts != old_amounts) | is_emptied[:, None]
    differs[is_insert, first[is_insert]] = False
    moves = np.select(
        [is_emptied, is_delete, is_insert],
        [_ACTIONS[name] for name in ("delete_through", "delete", "new")],
        NO_CODE,
    )
    which, slot = np.nonzero(np.column_stack([moves != NO_CODE, differs & (prices != NO_PRICE)]))
    is_move = slot == 0
    index = np.where(is_move, np.where(is_emptied, 0, first)[which], slot - 1)
    has_values, amount = ~is_move | is_insert[which], amounts[which, index]
    changes = Changes(
        places[sides[which] // 2],
        np.where(is_move, moves[which], _ACTIONS["overlay"]),
        _SIDES["bid"] + sides[which] % 2,
        np.where(has_values, prices[which, index], NO_PRICE),
        np.where(has_values, (amount >> np.uint64(32)).astype(np.int64), NO_SIZE),
        index + 1,
        np.where(has_values, amount.astype(np.uint32), 0),
        np.zeros(len(which), np.uint64),
    )
    values = _ACTIONS["clear"], NO_CODE, NO_PRICE, NO_SIZE, 1, 0, np.uint64(0)
    restated = places[is_restated]
    return join([Changes(restated, *(np.full(len(restated), each) for each in values)), changes])


def join(parts: list[Changes]) -> Changes:
    """The rows of one record keep the order of the parts."""
    parts = [part for part in parts if len(part.record)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    columns = list(map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(columns[0], kind="stable")
    return Changes(*(column[order] for column in columns))
