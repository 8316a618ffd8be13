"""Turns the cells of a table, as people save them, into ids, amounts and times."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

LONGEST_CELL = 1024

_DATE_TIME = (
    r"^\d{4}[-/.]\d\d[-/.]\d\d[T ]\d\d:\d\d(:\d\d([.,]\d{1,9})?)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)?$"
)
_DECIMAL = r"^[-+]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})([eE][-+]?\d\d?)?$"
_GROUPED = r"^[-+]?\d{1,3}([,' \x{a0}\x{202f}]\d{3})+([.,]\d+)?$"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)$"
_ROUNDED_BY_SPREADSHEET = r"^\d([.,]\d+)?[eE]\+\d+$"

# Whole seconds from here up are after the year 2262, so they are some smaller unit.
_MOST_SECONDS = 9_223_372_035

_matches = pc.match_substring_regex


class CellError(ValueError):
    """A cell that cannot be used, and its index in the column."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


def refuse_any(cells: Any, bad: Any, name: str, cause: str) -> None:
    index = pc.index(bad, True).as_py()
    if index >= 0:
        value = cells[index].as_py()
        raise CellError(index, f"{name} {cause}" if value is None else f"{name} {value!r} {cause}")


def _cast(cells: Any, target: Any, name: str, shown: Any, cause: str = "is out of range") -> Any:
    """Cast the cells. If that fails, find the first bad one by bisection, and raise CellError."""
    try:
        return cells.cast(target)
    except pa.ArrowInvalid:
        low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            cells[low:middle].cast(target)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    raise CellError(low, f"{name} {shown[low].as_py()!r} {cause}")


def tidy(cells: Any) -> Any:
    """Text without its padding, and null where there is none."""
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(trimmed, ""), pa.scalar(None, cells.type), trimmed)


def refuse_long(cells: Any, name: str) -> None:
    """Check text before it is copied, since a small compressed file can hold gigabytes of it."""
    values = cells.dictionary if pa.types.is_dictionary(cells.type) else cells
    if values.type not in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return
    is_long = pc.greater(pc.binary_length(values), LONGEST_CELL)
    if is_long.true_count:
        index = pc.index(is_long if values is cells else is_long.take(cells.indices), True).as_py()
        if index >= 0:
            raise CellError(index, f"{name} is longer than {LONGEST_CELL:,} bytes")


def translate(cells: Any, name: str, words: Mapping[str, str | None]) -> Any:
    """Look up each cell in `words`, whatever its case and padding. Refuse one that is not there."""
    text = pc.utf8_lower(tidy(cells.cast(pa.string())))
    places = pc.index_in(text, pa.array(list(words)))
    is_unknown = pc.and_(text.is_valid(), places.is_null())
    refuse_any(cells, is_unknown, name, f"is not one of {', '.join(words)}")
    return pa.array(words.values(), pa.string()).take(places)


def refuse_rounded(cells: Any, name: str) -> None:
    rounded = _matches(cells, _ROUNDED_BY_SPREADSHEET)
    refuse_any(cells, rounded, name, "was rounded by a spreadsheet; save that column as text")


def _refuse_inexact(floats: Any, name: str) -> None:
    """From this size up, a float cannot tell neighbouring whole numbers apart."""
    limit = 2.0 ** (24 if floats.type == pa.float32() else 53)
    refuse_any(floats, pc.greater_equal(pc.abs(floats), limit), name, "is too large for a float")


def read_ids(cells: Any, name: str, *, decimal_comma: bool = False) -> Any:
    """Read 1,000 and 1000.0 as the integer 1000, since no gap can be seen between text ids."""
    if pa.types.is_floating(cells.type):
        _refuse_inexact(cells, name)
        return _cast(cells, pa.int64(), name, cells)
    if not pa.types.is_string(cells.type) or pc.all(pc.ascii_is_decimal(cells)).as_py():
        return cells
    refuse_rounded(cells, name)
    grouped = _matches(cells, r"^\d{1,3}([,.' ]\d{3})+$")
    if not decimal_comma:
        grouped = pc.and_not(grouped, _matches(cells, r"^\d+\.\d+$"))
    cells = pc.if_else(grouped, pc.replace_substring_regex(cells, r"\D", ""), cells)
    return pc.replace_substring_regex(cells, r"^(\d+)[.,]0+$", r"\1")


def read_amounts(cells: Any, name: str, *, decimal_comma: bool) -> Any:
    """Remove grouping and decimal commas where they are unambiguous. The rest is refused later."""
    if not pa.types.is_string(cells.type):
        return cells
    has_commas = pc.any(pc.match_substring(cells, ",")).as_py()
    if decimal_comma:
        doubtful = _matches(cells, r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
        if has_commas or not pc.any(pc.and_not(pc.match_substring(cells, "."), doubtful)).as_py():
            cause = "may have a decimal point or a thousands separator; save it with no grouping"
            refuse_any(cells, doubtful, name, cause)
    if not has_commas:
        return cells
    plain = pc.replace_substring(cells, ",", "")
    cells = pc.if_else(
        _matches(cells, r"^[-+]?\d{1,3}((,\d{3})+\.\d*|(,\d{3}){2,})$"), plain, cells
    )
    swapped = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    is_decimal = _matches(cells, r"^[-+]?(\d+|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?$")
    if not decimal_comma:
        is_decimal = pc.and_not(is_decimal, _matches(cells, r"^[-+]?[1-9]\d{0,2},\d{3}$"))
    return pc.if_else(is_decimal, swapped, cells)


def _read_date_times(cells: Any, name: str, zone: str | None) -> Any:
    cause = "is not a date and time with the year first, such as 2026-03-02 14:30:00.25 (UTC)"
    refuse_any(cells, pc.invert(_matches(cells, _DATE_TIME)), name, cause)
    text = pc.replace_substring_regex(cells, r"^(\d{4}).(\d\d).(\d\d).", r"\1-\2-\3T")
    text = pc.replace_substring(pc.replace_substring_regex(text, " |UTC", ""), ",", ".")
    is_local = pc.invert(_matches(text, _ZONE))
    text = pc.if_else(is_local, pc.binary_join_element_wise(text, "Z", ""), text)
    times = _cast(text, pa.timestamp("ns", "UTC"), name, cells).cast(pa.int64())
    return times if zone == "UTC" else _from_zone(times, is_local, zone, name, cells)


def _from_zone(times: Any, is_local: Any, zone: str | None, name: str, shown: Any) -> Any:
    if zone is None:
        refuse_any(shown, is_local, name, "has no zone; give --time-zone, even if it is UTC")
        return times
    earliest, latest = (
        pc.assume_timezone(times.cast(pa.timestamp("ns")), zone, ambiguous=way, nonexistent=way)
        for way in ("earliest", "latest")
    )
    in_doubt = pc.and_(is_local, pc.not_equal(earliest, latest))
    refuse_any(shown, in_doubt, name, "falls where the clocks change; give it its offset")
    return pc.if_else(is_local, earliest.cast(pa.int64()), times)


def _read_seconds(cells: Any, name: str, hint: str) -> Any:
    parts = pc.extract_regex(cells, r"^(?P<whole>\d+)[.,]?(?P<fraction>\d{0,9})\d*$")
    refuse_any(cells, parts.is_null(), name, "is neither seconds nor a date and time")
    whole = _cast(parts.field("whole"), pa.int64(), name, cells)
    refuse_any(cells, pc.greater(whole, _MOST_SECONDS), name, f"is too large for seconds; {hint}")
    fraction = pc.utf8_rpad(parts.field("fraction"), 9, "0").cast(pa.int64())
    return pc.add(pc.multiply(whole, 10**9), fraction)


def _read_float_seconds(floats: Any, name: str, hint: str) -> Any:
    cells = floats.cast(pa.float64())
    too_large = pc.invert(pc.less(pc.abs(cells), _MOST_SECONDS))
    refuse_any(cells, too_large, name, f"is too large for seconds; {hint}")
    _refuse_inexact(floats, name)
    whole = pc.floor(cells)
    fraction = pc.round(pc.multiply(pc.subtract(cells, whole), 1e9)).cast(pa.int64())
    return pc.add(pc.multiply(whole.cast(pa.int64()), 10**9), fraction)


def read_integers(cells: Any, name: str, hint: str = "", *, kind: Any = None) -> Any:
    cells = read_ids(cells, name)
    if pa.types.is_string(cells.type):
        cause = f"is not a whole number; {hint}".rstrip("; ")
        refuse_any(cells, pc.invert(pc.ascii_is_decimal(cells)), name, cause)
    return _cast(cells, kind or pa.int64(), name, cells)


def read_times(cells: Any, name: str, ns_per_unit: int, hint: str, zone: str | None = "UTC") -> Any:
    """Nanoseconds, from numbers, dates or timestamps. `hint` says how to give another unit.

    A date that states no time zone is taken to be in `zone`. If that is None, it is refused.
    """
    if cells.null_count:
        present = pc.indices_nonzero(cells.is_valid())
        try:
            times = read_times(cells.drop_null(), name, ns_per_unit, hint, zone)
        except CellError as error:
            raise CellError(present[error.index].as_py(), str(error)) from None
        return pc.replace_with_mask(pa.nulls(len(cells), pa.int64()), cells.is_valid(), times)
    if pa.types.is_timestamp(cells.type):
        times = _cast(cells, pa.timestamp("ns", cells.type.tz), name, cells).cast(pa.int64())
        is_known = cells.type.tz or zone == "UTC"
        return times if is_known else _from_zone(times, times.is_valid(), zone, name, cells)
    if pa.types.is_string(cells.type) and _matches(cells[:1], r"\d[-/:]").true_count:
        return _read_date_times(cells, name, zone)
    if ns_per_unit < 10**9:
        units = read_integers(cells, name, hint)
        too_large = pc.greater(pc.abs(units), (2**63 - 1) // ns_per_unit)
        refuse_any(cells, too_large, name, f"is too large; {hint}")
        return pc.multiply(units, ns_per_unit)
    if pa.types.is_floating(cells.type):
        return _read_float_seconds(cells, name, hint)
    return _read_seconds(cells.cast(pa.string()), name, hint)


def read_fixed_point(cells: Any, name: str, decimals: int, option: str | None) -> Any:
    """Decimal text as int64 at a scale, exactly. `option` is the one that sets it, if any."""
    text = cells.cast(pa.string())
    require_numbers(text, name)
    cause = f"has more than {decimals} decimals" + f"; raise {option}" * bool(option)
    scaled = _cast(text, pa.decimal128(38, decimals), name, cells, cause).view(pa.decimal128(38, 0))
    cause = f"is too large for {decimals} decimals" + f"; lower {option}" * bool(option)
    return _cast(scaled, pa.int64(), name, cells, cause)


def require(cells: Any, name: str) -> None:
    refuse_any(cells, cells.is_null(), name, "is missing")


def require_numbers(text: Any, name: str) -> None:
    cause = "has what may be a thousands separator; save it with no grouping"
    refuse_any(text, _matches(text, _GROUPED), name, cause)
    refuse_any(text, pc.invert(_matches(text, _DECIMAL)), name, "is not a number")
