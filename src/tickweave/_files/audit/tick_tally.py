"""Gathers from the verdicts on ticks what the Arbiter does not keep."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import Histogram, Timeline
from ..._enums import Outcome
from ..._io.tick_files import TickFile
from ..._reports.history import History
from ..._reports.results import InputReport, LineReport
from ..._results import Durations, Health
from .tick_gaps import region_numbers


def plot(timeline: Timeline, table: Any, verdicts: NDArray[Any], regions: list[str]) -> None:
    is_first = verdicts["outcome"] == Outcome.FIRST_ARRIVAL
    has_lag = ~is_first & (verdicts["lag_ns"] != np.iinfo(np.int64).min)  # TW_NO_TIME
    first_ns = np.asarray(table["receipt_ns"]) - np.where(has_lag, verdicts["lag_ns"], 0)
    rows = np.column_stack([first_ns, region_numbers(table, regions), is_first]).astype(np.int64)
    timeline.add_copies(rows[verdicts["outcome"] != Outcome.SAME_REGION_DUPLICATE])


class Tally:
    """Each winner's lead, and each file's extent."""

    def __init__(self, files: list[TickFile]) -> None:
        self.leads: dict[int, Histogram] = {}
        self.inputs = [
            InputReport(name=file.source.name, records=0, first_ns=None, last_ns=None)
            for file in files
        ]

    def add(self, table: Any, verdicts: NDArray[Any]) -> None:
        earlier = verdicts["earlier_regions"]
        is_cross = verdicts["outcome"] == Outcome.CROSS_REGION_DUPLICATE
        # A runner-up found exactly one region there before it.
        runners_up = verdicts[is_cross & (earlier != 0) & (earlier & (earlier - 1) == 0)]
        for winner in np.unique(runners_up["first_region"]).tolist():
            leads_ns = runners_up["lag_ns"][runners_up["first_region"] == winner]
            self.leads.setdefault(winner, Histogram()).record(leads_ns)
        extents = [("receipt_ns", measure) for measure in ("count", "min", "max")]
        for extent in table.group_by("file").aggregate(extents).to_pylist():
            so_far = self.inputs[extent["file"]]
            self.inputs[extent["file"]] = InputReport(
                name=so_far.name,
                records=so_far.records + extent["receipt_ns_count"],
                first_ns=extent["receipt_ns_min"] if so_far.first_ns is None else so_far.first_ns,
                last_ns=extent["receipt_ns_max"],
            )

    def lines(self, health: Health) -> list[LineReport]:
        unique = sum(region.first_arrivals for region in health.regions.values())
        lines = []
        for index, (name, region) in enumerate(health.regions.items()):
            lead = self.leads.get(index, Histogram()).summary()
            lines.append(
                LineReport(
                    name=name,
                    packets=region.messages,
                    heartbeats=0,
                    received=region.messages,
                    wins=region.first_arrivals,
                    missed=unique - (region.messages - region.same_region_duplicates),
                    lead_ns=Durations(**lead) if lead else None,
                )
            )
        return sorted(lines, key=lambda line: line.name)

    def history(self, timeline: Timeline, regions: list[str], unjudged: int) -> History:
        shift, bins, lines = timeline.read()
        order = sorted(range(len(regions)), key=regions.__getitem__)
        return History(
            (shift, bins, [lines[index] if index < len(lines) else b"" for index in order]),
            [self.leads.get(index, Histogram()).buckets() for index in order],
            unjudged,
        )
