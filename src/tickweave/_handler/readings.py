"""Turns what a ChannelReader copies out of the core into levels, orders and lines' health."""

import struct
from typing import Any

from .._enums import RegionStatus
from .._results import Durations, LineHealth
from .._tables.row_fields import NAMES
from .records import NULL
from .results import Level, Order

# The layouts of tw_book_level and tw_resting_order.
_LEVEL, _ORDER = struct.Struct("<qqiI"), struct.Struct("<QQqqB7x")
_NULL_COUNT = -(2**31)


def or_none(value: int, null: int = NULL) -> int | None:
    return None if value == null else value


def read_line_health(line: dict[str, Any]) -> LineHealth:
    heard_ns, lead = or_none(line.pop("last_receipt_ns")), line.pop("lead")
    status = RegionStatus.SILENT if line.pop("is_silent") else RegionStatus.ACTIVE
    return LineHealth(
        status=RegionStatus.NEVER_SEEN if heard_ns is None else status,
        last_receipt_ns=heard_ns,
        lead_ns=lead and Durations(**lead),
        **line,
    )


def read_levels(data: bytes) -> list[Level]:
    return [
        Level(or_none(price), or_none(size), or_none(order_count, _NULL_COUNT), level)
        for price, size, order_count, level in _LEVEL.iter_unpack(data)
    ]


def _rank(order: Order) -> tuple[bool, int, int]:
    """Bids and then asks, each best first."""
    is_bid, price = order.side == "bid", order.price or 0
    return not is_bid, -price if is_bid else price, order.priority


def read_orders(data: bytes) -> list[Order]:
    orders = (
        Order(order_id, NAMES["side"][side], or_none(price), size, priority)
        for order_id, priority, price, size, side in _ORDER.iter_unpack(data)
    )
    return sorted(orders, key=_rank)
