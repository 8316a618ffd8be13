#include "processing.h"

#include "handler/owner.h"
#include "notice.h"
#include "platform.h"

/* A loader sends five clock messages in this time. */
#define OLDEST_CLOCK_NS (TW_SECOND_NS / 2)

/* Two hosts' clocks drift apart by far less than one part in this many. */
#define DRIFT 1000

void tw_processing_read(const tw_processing *processing, tw_processing_figures *figures) {
    const tw_processor *processor = processing->processor;
    figures->place = processor->state.place;
    figures->is_stale = tw_processor_is_stale(processor);
    tw_processor_read_counters(processor, &figures->counters);
    figures->restart = processor->restart;
    memcpy(figures->checkpoints, processor->checkpoints, sizeof figures->checkpoints);
}

void tw_processing_post(tw_processing *processing) {
    tw_processing_figures figures;
    tw_processing_read(processing, &figures);
    tw_notice_post(&processing->notice_lock, &processing->notice, &figures, sizeof figures);
}

void tw_processing_read_posted(tw_processing *processing, tw_processing_figures *figures) {
    tw_notice_read(&processing->notice_lock, &processing->notice, figures, sizeof *figures);
}

static void take_rows(void *context, tw_reactor_channel *channel, const tw_row *rows,
                      size_t count) {
    tw_processor_take(((tw_processing *)context)->processor, channel->handler, rows, count,
                      tw_platform_now_ns());
}

/* Only the two hosts' clocks can show that a path has been slow from the start. `now_ns` does not
 * follow a step of the wall clock, so that is asked too, in case it has since been put right. */
static bool is_delayed(const tw_processing *processing, int64_t now_ns) {
    int64_t sent_ns = processing->processor->clock_sent_ns;
    return now_ns - sent_ns > processing->max_delay_ns &&
           tw_distance((uint64_t)tw_platform_now_ns(), (uint64_t)sent_ns) >
               (uint64_t)processing->max_delay_ns;
}

/* Only progress is life: the last clock message that was applied must be recent. The two hosts'
 * clocks need not agree closely, since its age counts from the quickest that any has come. So a
 * path that falls behind is noticed, and so is a backlog that the sockets hold. */
static bool has_recent_clock(tw_processing *processing, int64_t now_ns) {
    const tw_processor *processor = processing->processor;
    if (processor->clock_sent_ns <= 0)
        return false;
    int64_t lead_ns = now_ns - processor->clock_sent_ns;
    if (processor->clock_sent_ns != processing->clock_sent_ns) {
        int64_t least_ns =
            processing->least_lead_ns + (now_ns - processing->clock_taken_ns) / DRIFT;
        bool is_new_loader =
            !processing->clock_sent_ns || processing->restarts != processor->counters.restarts;
        processing->least_lead_ns = is_new_loader || lead_ns < least_ns ? lead_ns : least_ns;
        processing->clock_sent_ns = processor->clock_sent_ns;
        processing->clock_taken_ns = now_ns;
        processing->restarts = processor->counters.restarts;
    }
    return lead_ns - OLDEST_CLOCK_NS <= processing->least_lead_ns &&
           !is_delayed(processing, now_ns);
}

/* The handler is read without its lock, since only this thread changes it. */
static void take_turn(void *context, int64_t now_ns, bool is_tick, bool is_called) {
    tw_processing *processing = context;
    (void)is_called;
    if (is_tick)
        tw_processing_post(processing);
    if (has_recent_clock(processing, now_ns) &&
        tw_handler_keeps_up(processing->channel->handler, now_ns))
        TW_POKE(processing->kept_up_ns, now_ns);
}

void tw_processing_attach(tw_processing *processing) {
    processing->channel->reactor->role = (tw_role){take_rows, take_turn, processing};
    tw_processing_post(processing);
}

bool tw_processing_is_behind(tw_processing *processing, int64_t now_ns) {
    return now_ns - TW_PEEK(processing->kept_up_ns) > processing->stale_after_ns;
}
