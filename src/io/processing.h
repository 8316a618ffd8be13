/* The processor's role on a reactor of one relay channel, whose lock guards the processor too. */
#ifndef TW_IO_PROCESSING_H
#define TW_IO_PROCESSING_H

#include "plant/processor.h"
#include "reactor.h"

typedef struct tw_processing_figures {
    tw_stream_place place;
    bool is_stale; /* by its messages; tw_processing_is_behind is the other cause */
    tw_processor_counters counters;
    tw_restart restart;
    tw_checkpoint checkpoints[TW_KEPT_CHECKPOINTS];
} tw_processing_figures;

typedef struct tw_processing {
    tw_processor *processor;
    tw_reactor_channel *channel;
    int64_t stale_after_ns, max_delay_ns;
    /* The least by which this host's clock has led a clock message's, since the loader began. */
    int64_t least_lead_ns, clock_sent_ns, clock_taken_ns;
    uint64_t restarts;
    _Atomic int64_t kept_up_ns;                 /* relaxed: it carries nothing with it */
    _Alignas(TW_ALIGNMENT) tw_lock notice_lock; /* apart, since readers write to it */
    tw_processing_figures notice;
} tw_processing;

/* Call these before the reactor is driven. */
void tw_processing_attach(tw_processing *processing);
tw_status tw_processing_restore(tw_processing *processing, const uint8_t *bytes, size_t length);

/* Any thread may call these three, which take the channel's lock. See plant/processor.h. */
size_t tw_processing_collect(tw_processing *processing, bool is_behind, uint32_t *next,
                             tw_symbol_value *values, size_t room, bool *gives_all);
size_t tw_processing_save(tw_processing *processing, uint8_t *bytes, size_t room);
void tw_processing_read(tw_processing *processing, tw_processing_figures *figures);

/* Gives the figures of the last tick. Any thread may call it, and the feed never waits for it. */
void tw_processing_read_posted(tw_processing *processing, tw_processing_figures *figures);

/* A hole that is soon filled does not count. Any thread may ask. */
bool tw_processing_is_behind(tw_processing *processing, int64_t now_ns);

#endif
