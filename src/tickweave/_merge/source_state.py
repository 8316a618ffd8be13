"""What all the symbols of one source share."""

from bisect import bisect_right

from .allowance import Allowance
from .sequences import Outlet
from .settings import StreamSettings

END_OF_TIME = 2**63 - 1


class SourceState:
    """`regions` has a bit for each region of the source.

    `live_regions` has those that are connected and have not fallen silent.
    """

    def __init__(
        self, name: str, settings: StreamSettings, allowance: Allowance, outlet: Outlet
    ) -> None:
        self.name, self.settings, self.allowance, self.outlet = name, settings, allowance, outlet
        self.regions = self.live_regions = 0

    def has_other_live_region(self, regions: int) -> bool:
        """Return True if a region other than these could give a second opinion."""
        return bool(self.live_regions & ~regions)

    def session_at(self, ts_event: int) -> tuple[int, int]:
        starts = self.settings.session_starts
        index = bisect_right(starts, ts_event)
        start_ns = starts[index - 1] if index else 0
        return start_ns, starts[index] if index < len(starts) else END_OF_TIME
