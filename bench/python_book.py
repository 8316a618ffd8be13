"""CME's books by price and by order, in Python, on sbedecoder. It reads only what it needs."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from sbedecoder import MDPMessageFactory, MDPSchema, SBEParser

NEW, CHANGE, DELETE = range(3)
DEPTH = 10


class PythonBooks:
    def __init__(self, schema_path: Path) -> None:
        schema = MDPSchema()
        schema.parse(str(schema_path))
        self._parse = SBEParser(MDPMessageFactory(schema)).parse
        self.clear()

    def clear(self) -> None:
        self.sides: dict[tuple[int, Any], list[Any]] = defaultdict(lambda: [None] * DEPTH)
        self.orders: dict[int, tuple[Any, ...]] = {}

    def _level(self, entry: Any) -> tuple[int, Any, int]:
        key = entry.security_id.raw_value, entry.md_entry_type.raw_value
        side, action = self.sides[key], entry.md_update_action.raw_value
        place, price = entry.md_price_level.raw_value - 1, entry.md_entry_px.raw_value["mantissa"]
        if action == DELETE:
            del side[place]
            side.append(None)
            return *key, price
        level = price, entry.md_entry_size.raw_value, entry.number_of_orders.raw_value
        if action == NEW:
            side.insert(place, level)
            side.pop()
        else:
            side[place] = level
        return *key, price

    def _order(self, entry: Any, action: int, where: tuple[int, Any, int]) -> None:
        if action == DELETE:
            self.orders.pop(entry.order_id.raw_value, None)
        else:
            rest = entry.md_order_priority.raw_value, entry.md_display_qty.raw_value
            self.orders[entry.order_id.raw_value] = where + rest

    def apply(self, packet: bytes) -> None:
        for message in self._parse(packet, 12):
            if message.message_id == 46:
                levels = [self._level(entry) for entry in message.no_md_entries]
                for entry in message.no_order_id_entries:
                    where = levels[entry.reference_id.raw_value - 1]
                    self._order(entry, entry.order_update_action.raw_value, where)
            elif message.message_id == 47:
                for entry in message.no_md_entries:
                    price = entry.md_entry_px.raw_value["mantissa"]
                    where = entry.security_id.raw_value, entry.md_entry_type.raw_value, price
                    self._order(entry, entry.md_update_action.raw_value, where)
