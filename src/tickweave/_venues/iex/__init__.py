"""IEX: TOPS and DEEP, over IEX-TP."""

from ..calendar import US_EQUITIES
from ..venue import LEVEL_COLUMNS, Venue

_ORDER_COLUMNS = {"instrument_id", "order_id", "previous_order_id", "attribution"}

VENUE = Venue(
    calendar=US_EQUITIES,
    unfilled_columns=LEVEL_COLUMNS | _ORDER_COLUMNS,
    day_markers=frozenset({"S"}),  # a system event
    closing_status="C",
    ordered_within=("message_type", "symbol"),
    most_lateness_ns=2 * 10**9,  # real captures show up to 1.1 seconds
)
