/* The processor's role on a station of one relay channel, whose lock guards the processor too. */
#ifndef TW_IO_PROCESSING_H
#define TW_IO_PROCESSING_H

#include "plant/processor.h"
#include "station.h"

typedef struct tw_processing {
    tw_processor *processor;
    tw_station_channel *channel;
    int64_t stale_after_ns;
    _Atomic int64_t kept_up_ns; /* relaxed: it carries nothing with it */
} tw_processing;

/* Before the station is driven. */
void tw_processing_attach(tw_processing *processing);

/* A hole that is soon filled does not count. Any thread may ask. */
bool tw_processing_is_behind(tw_processing *processing, int64_t now_ns);

#endif
