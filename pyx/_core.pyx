# cython: language_level=3, binding=False, auto_pickle=False, autotestdict=False
# cython: boundscheck=False, wraparound=False, cdivision=True, freethreading_compatible=True
"""The bindings to the C core. They convert arguments and results, and hold no logic."""

include "base.pxi"
include "values.pxi"
include "verdict.pxi"
include "columns.pxi"
include "arbiter.pxi"
include "shortcuts.pxi"
include "tracker.pxi"
include "feed_packets.pxi"
include "feed_queue.pxi"
include "feed.pxi"
include "histogram.pxi"
include "audit_types.pxi"
include "decoder.pxi"
include "audit.pxi"
