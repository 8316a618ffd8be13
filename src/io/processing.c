#include "processing.h"

#include "handler/owner.h"
#include "platform.h"

static void take_rows(void *context, tw_station_channel *channel, const tw_row *rows,
                      size_t count) {
    tw_processor_take(((tw_processing *)context)->processor, channel->handler, rows, count,
                      tw_platform_now_ns());
}

/* The handler is read without its lock, since only this thread changes it. */
static void take_turn(void *context, int64_t now_ns, bool is_tick, bool is_called) {
    tw_processing *processing = context;
    (void)is_tick, (void)is_called;
    if (tw_handler_keeps_up(processing->channel->handler, now_ns))
        TW_POKE(processing->kept_up_ns, now_ns);
}

void tw_processing_attach(tw_processing *processing) {
    processing->channel->station->role = (tw_role){take_rows, take_turn, processing};
}

bool tw_processing_is_behind(tw_processing *processing, int64_t now_ns) {
    return now_ns - TW_PEEK(processing->kept_up_ns) > processing->stale_after_ns;
}
