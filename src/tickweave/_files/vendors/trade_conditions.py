"""Reads a vendor's column of conditions, and gives the ones that we know our own spelling."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._core import VWAP_CROSSES, row_layout
from ..._io import cells
from ..._tables.amendments import NOT_COUNTED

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
