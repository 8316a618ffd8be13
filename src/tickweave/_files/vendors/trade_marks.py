"""Reads a CSV file's conditions, and its own marks of cancelled and corrected trades."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._core import VWAP_CROSSES, row_layout
from ..._io import cells
from ..._tables.amendments import NOT_COUNTED
from .vendor_trades import with_columns

_KNOWN = [*row_layout()[1]["conditions"], *VWAP_CROSSES, *NOT_COUNTED]
_SPELLINGS = {name.replace("_", ""): name for name in _KNOWN} | dict.fromkeys(
    ("canceled", "busted"), "cancelled"
)

# A space separates two conditions, unless it is inside a name that we know or follows a denial.
_PHRASES = [name.replace("_", r"\s+") for name in _KNOWN if "_" in name]
_CONDITION = re.compile(
    rf"(?:{'|'.join(_PHRASES)})\b|no[nt]\s+(?:cancel|bust|supersed)\w*|[^\s,;|]+", re.IGNORECASE
)
_SEEMS_A_MARK = "cancel|supersed|(^|[^a-z])(bust|void|delet|broken|cxl)"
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


def _spell(condition: str) -> str:
    """A source's own code is kept as it is, since its letter case may have a meaning."""
    return _SPELLINGS.get(re.sub(r"[\W_]+", "", condition).casefold(), condition)


def _split(text: str) -> list[str]:
    """A list may be written out, as [12, 37] or ['A', 'B']."""
    if text.startswith("[") and text.endswith("]"):
        text = re.sub("['\"]", "", text[1:-1])
    return _CONDITION.findall(text)


def read_conditions(values: Any) -> Any:
    """Return a list of names for each cell. One that may mean a cancel, or may not, is refused."""
    is_list = pa.types.is_list(values.type)
    if is_list:
        lists = values.cast(pa.list_(pa.string())).fill_null([])
        offsets = pc.subtract(lists.offsets, lists.offsets[0])
        text = pc.binary_join(
            pa.ListArray.from_arrays(offsets, lists.flatten().fill_null("")), "\0"
        )
    else:
        text = values.cast(pa.string())
    coded = cells.tidy(text).fill_null("").dictionary_encode()
    distinct = pa.array(
        [
            [_spell(name) for name in (cell.split("\0") if is_list else _split(cell)) if name]
            for cell in coded.dictionary.to_pylist()
        ],
        pa.list_(pa.string()),
    )
    names, is_unclear = distinct.flatten(), np.zeros(len(distinct), bool)
    unclear = pc.and_not(
        pc.match_substring_regex(names, _SEEMS_A_MARK, ignore_case=True),
        pc.is_in(names, pa.array(_KNOWN)),
    )
    is_unclear[pc.list_parent_indices(distinct).filter(unclear).to_numpy()] = True
    cause = "may mark a trade that does not stand; if so write it as cancelled, and else remove it"
    cells.refuse_any(values, pa.array(is_unclear).take(coded.indices), "conditions", cause)
    return distinct.take(coded.indices)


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
