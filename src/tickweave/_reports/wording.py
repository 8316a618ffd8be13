"""Numbers and times as a person would say them."""

from datetime import UTC, datetime, timedelta

_UNITS = (("h", 3600 * 10**9), ("min", 60 * 10**9), ("s", 10**9), ("ms", 10**6), ("µs", 1000))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(value: float) -> str:
    """To three digits, or to the nearest whole number if that is more."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def duration(ns: float) -> str:
    unit, size = next((each for each in _UNITS if ns >= each[1]), ("ns", 1))
    return f"{figure(ns / size)}\N{NO-BREAK SPACE}{unit}"


def share(part: int, whole: int) -> str:
    """Never rounds some to none, or most to all."""
    text = f"{part / whole:.1%}" if whole else "0.0%"
    if text == "0.0%" and part:
        return "under 0.1%"
    return "over 99.9%" if text == "100.0%" and part < whole else text.replace(".0%", "%")


def moment(time_ns: int, *, dated: bool = False, digits: int = 3) -> str:
    seconds, fraction = divmod(time_ns, 10**9)
    whole = (_EPOCH + timedelta(seconds=seconds)).strftime("%Y-%m-%d " * dated + "%H:%M:%S")
    return f"{whole}.{fraction:09d}"[: len(whole) + digits + bool(digits)]


def period(first_ns: int, last_ns: int, *, dated: bool) -> str:
    first, last = moment(first_ns, dated=dated), moment(last_ns, dated=dated)
    return f"at {first}" if first == last else f"between {first} and {last}"
