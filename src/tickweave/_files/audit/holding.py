"""How long, and how many, packets of a capture wait for a hole before them to be filled."""

from ..._config import check_count, check_seconds
from ..._errors import InputError

HOLD_SECONDS = 2.0
HOLD_PACKETS = 1_000_000
MOST_HELD_PACKETS = 10_000_000


def check_hold(seconds: float, packets: int) -> tuple[float, int]:
    try:
        return (
            check_seconds("--hold-seconds", seconds),
            check_count("--hold-packets", packets, MOST_HELD_PACKETS),
        )
    except ValueError as error:
        raise InputError(str(error)) from None
