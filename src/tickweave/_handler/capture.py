"""The Python side of a handler whose lines come from the user's own capture loop."""

from typing import Any

from .._core import CaptureInput
from .._enums import IssueKind, PacketStatus
from .._errors import InputError
from .config import Channel
from .dispatch import Dispatcher


def _check_destinations(channels: list[Channel]) -> None:
    """A frame does not say which interface it came by, so its addresses must name its channel."""
    owners: dict[str, list[tuple[str, str | None]]] = {}
    for channel in channels:
        for line in channel.lines:
            for name, source in owners.setdefault(line.address, []):
                differ = source and line.source and source != line.source
                if name != channel.name and not differ:
                    raise InputError(
                        f"channels {name!r} and {channel.name!r} both have the line "
                        f"{line.address}, so a capture loop's frames cannot be told apart"
                    )
            owners[line.address].append((channel.name, line.source))


class CaptureLoop:
    def __init__(self, channels: list[Channel], dispatcher: Dispatcher) -> None:
        _check_destinations(channels)
        self.input = capture = CaptureInput()
        reported = 0

        def report_checksums() -> None:
            """It raises an issue each time that their count has doubled."""
            nonlocal reported
            if (count := capture.counters()["bad_checksums"]) >= max(2 * reported, 1):
                reported = count
                detail = f"frames that were dropped for a wrong UDP checksum: {count:,}"
                dispatcher.raise_issue(IssueKind.SOCKET_DROPS, detail)

        dispatcher.chores.append(report_checksums)

    def refusals(self) -> dict[str, Any]:
        """The fields of HandlerHealth that count frames which were not taken."""
        counters = self.input.counters()
        refused = {PacketStatus(status): n for status, n in enumerate(counters["refused"]) if n}
        return {"bad_checksums": counters["bad_checksums"], "refused_frames": refused}
