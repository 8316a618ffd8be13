"""Reads a CSV file's own marks of cancelled and corrected trades."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..._io import cells
from .vendor_trades import with_columns

TITLES = {
    "correction": [
        "correction",
        "corr",
        "tr_corr",
        "correction_indicator",
        "trade_correction_indicator",
    ],
    "cancelled": ["cancelled", "canceled", "is_cancelled", "is_canceled", "busted", "is_busted"],
}

# The correction indicator of TAQ files, which other vendors of US trades copy. A row marked
# 1 has the corrected values, and the row marked 12 after it has the values that were wrong.
_CORRECTIONS = {
    **dict.fromkeys(("0", "00", "1", "01")),
    **dict.fromkeys(("7", "07", "8", "08"), "cancelled"),
    **dict.fromkeys(("10", "11"), "cancel"),
    "12": "superseded",
}
_FLAGS = {
    **dict.fromkeys(("0", "false", "f", "no", "n")),
    **dict.fromkeys(("1", "true", "t", "yes", "y"), "cancelled"),
}

_WORDS = "cancel|bust|correct|amend|delet|revers|void|broken"
_MAY_HOLD_MARKS = re.compile(f"{_WORDS}|cxl|status|state|type|event|flag|action", re.IGNORECASE)
_NAMES_A_MARK = re.compile(f"{_WORDS}|cxl", re.IGNORECASE)
_MEANS_NO = r"^(0+([.,]0*)?|false|f|no|n|none|null|nan|n/a|-)$"


def read_marks(values: Any, name: str) -> Any:
    """Return "cancelled", "superseded", "cancel" or null for each cell of a column in TITLES."""
    words = _CORRECTIONS if name == "correction" else _FLAGS
    return cells.translate(cells.read_ids(values, name), name, words)


def may_hold_marks(title: str) -> bool:
    return _MAY_HOLD_MARKS.search(title) is not None


def refuse_unknown_marks(values: Any, title: str) -> None:
    """A column that is not understood must not hide that a trade does not stand."""
    if pa.types.is_nested(values.type):
        return
    text = cells.tidy(values.cast(pa.string()))
    if _NAMES_A_MARK.search(title):
        is_mark = pc.invert(pc.match_substring_regex(text, _MEANS_NO, ignore_case=True))
    else:
        is_mark = pc.match_substring_regex(text, f"(^|[^a-z])({_WORDS})", ignore_case=True)
    cause = (
        "seems to mark a cancelled or corrected trade; give that column as --column action=, "
        "cancelled= or correction=, or remove it from the file"
    )
    cells.refuse_any(text, is_mark, title, cause)


def apply_marks(table: Any) -> Any:
    """A marked trade gets its mark as a condition. The record of a cancel gets that action."""
    if not (columns := [table[name] for name in TITLES if name in table.column_names]):
        return table
    marks = pc.coalesce(*columns)
    is_cancel = pc.equal(marks, "cancel").fill_null(False)
    conditions = pc.if_else(is_cancel, None, marks)
    if "conditions" in table.column_names:
        own = pc.binary_join(table["conditions"], "\0")
        own = pc.if_else(pc.equal(own, ""), None, own)
        conditions = pc.coalesce(
            pc.binary_join_element_wise(own, conditions, "\0"), own, conditions
        )
    return with_columns(
        table.drop_columns([name for name in TITLES if name in table.column_names]),
        marks=marks,
        action=pc.if_else(is_cancel, "cancel", table["action"]),
        conditions=pc.split_pattern(conditions, "\0").fill_null([]),
    )
