"""Every pair of a source and a sink that the referee tries. A new source or sink joins here."""

from .live.scenarios import SCENARIOS as LIVE

SCENARIOS = {scenario.name: scenario for scenario in LIVE}
