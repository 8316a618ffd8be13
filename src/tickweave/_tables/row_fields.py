"""Which field of the C record fills each column, and how its codes read as text."""

from functools import cache
from typing import Literal, NamedTuple

from .._core import row_layout
from .._venues import venue_of

FIELDS, NAMES = row_layout()

# In the order of tw_row_kind.
KINDS = ("trades", "quotes", "book", "status", "reference", "gap", "touch", "extent")

_LETTERS = [chr(n) if 32 < n < 127 else f"0x{n:02x}" for n in range(256)]
_TEMPLATES = [*(f"0x{n:02x}" for n in range(256)), *map(str, range(255)), "255 or more"]

_NULL, _NULL_COUNT, _NULL_CODE, _NO_SYMBOL = 1 << 63, 1 << 31, 0xFF, 0xFFFFFFFF
_CROSSES = {"O": "opening_cross", "C": "closing_cross", "H": "halt_cross", "I": "intraday_cross"}


def message_types(protocol: str) -> list[str]:
    """No dictionary may hold a value twice: pyarrow would write stray memory after it."""
    return _TEMPLATES if venue_of(protocol).has_templates else _LETTERS


def message_type(code: int) -> str:
    return _LETTERS[code] if code < len(_LETTERS) else _TEMPLATES[code]


def read_text(word: int) -> str | None:
    return word.to_bytes(8, "little").rstrip(b"\0 ").decode("ascii", "backslashreplace") or None


def read_conditions(mask: int) -> list[str]:
    names = [name for bit, name in enumerate(NAMES["conditions"]) if mask >> bit & 1]
    letter = _LETTERS[mask >> 16]
    return [*names, _CROSSES.get(letter, f"cross_{letter}")] if mask >> 16 else names


def write_conditions(names: list[str]) -> int:
    """Undo `read_conditions`."""
    letters, mask = {name: letter for letter, name in _CROSSES.items()}, 0
    for name in names:
        if name in NAMES["conditions"]:
            mask |= 1 << NAMES["conditions"].index(name)
        else:
            mask |= _LETTERS.index(letters.get(name, name.removeprefix("cross_"))) << 16
    return mask


class Source(NamedTuple):
    """`null` is the field's value, unsigned, when it has none. With no `form`, it is the column."""

    field: str
    null: int | None = None
    form: Literal["text", "conditions", "digits"] | None = None


def _nullable(**fields: str) -> dict[str, Source]:
    return {column: Source(field, _NULL) for column, field in fields.items()}


COMMON = {
    **_nullable(
        ts_event="ts_event", ts_recv="ts_recv", ts_proc="ts_proc", price="price", size="size"
    ),
    **{
        name: Source(name)
        for name in ("channel", "session", "seq", "seq_index", "flags", "message_type", "event")
    },
    **{name: Source(name, 0) for name in ("rpt_seq", "instrument_id", "display_factor")},
    **{name: Source(name, _NULL_CODE) for name in ("action", "side", "level")},
    "symbol": Source("symbol", _NO_SYMBOL),
}
OWN = {
    "trades": {
        "trade_id": Source("trade.id", 0, "digits"),
        "conditions": Source("trade.conditions", None, "conditions"),
        "order_id": Source("trade.order_id", 0),
        "order_count": Source("trade.order_count", _NULL_COUNT),
    },
    "quotes": {
        **_nullable(
            bid_price="price",
            bid_size="size",
            ask_price="quote.ask_price",
            ask_size="quote.ask_size",
        ),
        "conditions": Source("quote.conditions", None, "conditions"),
    },
    "book": {
        **{
            name: Source(f"book.{name}", 0)
            for name in ("order_id", "previous_order_id", "priority")
        },
        "order_count": Source("book.order_count", _NULL_COUNT),
        "attribution": Source("book.attribution", 0, "text"),
    },
    "status": {
        **{
            name: Source(f"status.{name}", _NULL)
            for name in ("high_price", "low_price", "other_price", "other_size")
        },
        **{name: Source(f"status.{name}", 0, "text") for name in ("code", "reason")},
    },
    "reference": {
        **_nullable(
            round_lot="size",
            tick_size="price",
            previous_close="price",
            strike_price="reference.strike",
        ),
        **{
            name: Source(f"reference.{name}", 0, "text")
            for name in ("security_type", "attributes", "currency")
        },
        "security_group": Source("reference.group", 0, "text"),
        "maturity": Source("reference.maturity", 0),
    },
}
# The fields of COMMON that each table leaves out.
NOT_IN = {
    "trades": {"event", "level"},
    "quotes": {"event", "level", "action", "side", "price", "size"},
    "book": {"event"},
    "status": {"level", "side"},
    "reference": {"event", "level", "side", "price", "size"},
}
# A definition's row has these too. They are no columns of a table, so a manifest keeps them.
DEPTHS = {"depth": Source("event"), "implied_depth": Source("side")}
SPANS = {
    **{name: COMMON[name] for name in ("channel", "session", "symbol", "seq", "size", "event")},
    **{name: COMMON[name] for name in ("ts_event", "ts_recv", "ts_proc")},
    **{name: Source(f"span.{name}") for name in ("last", "missing", "silent", "day")},
    "ts_event_end": Source("span.ts_event_end", _NULL),
}


@cache
def sources(table: str, protocol: str, columns: tuple[str, ...]) -> dict[str, Source]:
    """A column that the protocol never fills is not read from its rows at all."""
    venue, known = venue_of(protocol), COMMON | OWN[table]
    unfilled = venue.unfilled_columns | (
        {"ts_recv", "ts_proc"} if venue.is_file(protocol) else set()
    )
    return {name: known[name] for name in columns if name in known and name not in unfilled}
