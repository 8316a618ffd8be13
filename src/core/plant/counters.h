/* The plant's counters. Each row gives a counter's name and meaning. The struct member, the key in
 * a role's status and the metric all come from that row. */
#ifndef TW_PLANT_COUNTERS_H
#define TW_PLANT_COUNTERS_H

#include <stddef.h>

#include "base/counter.h"

#define TW_SOURCE_COUNTERS(X)                   \
    X(trades, "Trades relayed")                 \
    X(quotes, "Quotes relayed")                 \
    X(gaps, "Gaps passed on to the partitions") \
    X(not_relayed, "Rows that could not be relayed")

#define TW_PARTITION_COUNTERS(X)     \
    X(messages, "Messages numbered") \
    X(packets, "Packets sent")       \
    X(resent, "Packets sent again on request")

#define TW_PROCESSOR_COUNTERS(X)                                             \
    X(trades, "Trades applied")                                              \
    X(quotes, "Quotes seen")                                                 \
    X(repeated, "Trades skipped because a restarted loader sent them again") \
    X(unnamed, "Trades of a symbol whose name was lost")                     \
    X(refused, "Trades that VWAP refused")                                   \
    X(late, "Trades that came too late for every window")                    \
    X(gaps, "Gaps on the paths from the loader")                             \
    X(missing, "Messages in those gaps")                                     \
    X(conflicts, "Times that the paths disagreed about an applied message")  \
    X(upstream_gaps, "Gaps that the loader reported")                        \
    X(restarts, "Restarts of the loader")

/* Other threads read a loader's counters as it runs. A processor's are read under its lock. */
#define TW_AS_SHARED_COUNTER(name, meaning) tw_counter name;
#define TW_AS_PLAIN_COUNTER(name, meaning) uint64_t name;
#define TW_AS_LABEL(name, meaning) #name "=" meaning "\n"

typedef struct tw_source_counters {
    TW_SOURCE_COUNTERS(TW_AS_SHARED_COUNTER)
} tw_source_counters;

typedef struct tw_partition_counters {
    TW_PARTITION_COUNTERS(TW_AS_SHARED_COUNTER)
} tw_partition_counters;

/* The processor keeps `trades` and `late` elsewhere, and tw_processor_read_counters fills them. */
typedef struct tw_processor_counters {
    TW_PROCESSOR_COUNTERS(TW_AS_PLAIN_COUNTER)
    uint64_t unscaled; /* symbols that lack their display factor now */
} tw_processor_counters;

/* Reads one of these structs by the row's place in its table. The order is relaxed, because a
 * counter publishes no other memory. */
static inline uint64_t tw_counter_at(const void *counters, size_t row) {
    return __atomic_load_n((const uint64_t *)counters + row, __ATOMIC_RELAXED);
}

#endif
