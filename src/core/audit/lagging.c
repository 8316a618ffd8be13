/* Files can wait, so a hole is not given up while a slower line may still fill it. To keep what is
 * held within bounds, the slower line's file is read ahead of its time. */
#include "audit/steps.h"

/* A heartbeat is shorter, and may be the same in a later file. */
enum {
    SHORTEST_TELLING_DATAGRAM = 32
};

static bool is_closed(const tw_reader *reader) {
    return reader->ended && !reader->buffers;
}

/* A file that has not begun may carry on any line, as rotated captures do. */
static bool have_all_begun(const tw_audit *audit) {
    for (uint32_t input = 0; input < audit->input_count; input++)
        if (!audit->input_states[input].has_flows && !is_closed(&audit->inputs[input].reader))
            return false;
    return true;
}

static void end_lines(const tw_audit *audit, tw_channel *channel) {
    uint32_t lines = 0, open_lines = 0;
    for (const tw_route *route = channel->routes; route; route = route->next_in_channel) {
        lines |= 1u << route->line;
        open_lines |= (uint32_t)!is_closed(&audit->inputs[route->flow->input].reader)
                      << route->line;
    }
    for (lines &= ~open_lines; lines; lines &= lines - 1)
        tw_engine_end_line(channel->engine, (uint8_t)__builtin_ctz(lines));
}

void tw_end_finished_lines(tw_audit *audit, uint32_t inputs_left) {
    if (inputs_left == audit->inputs_when_lines_ended || audit->backlog_size ||
        !have_all_begun(audit))
        return;
    audit->inputs_when_lines_ended = inputs_left;
    for (uint32_t channel = 0; channel < audit->channel_count; channel++)
        end_lines(audit, &audit->channels[channel]);
}

/* Returns false if the input has nothing more. */
static bool read_ahead(tw_audit *audit, uint32_t input, int64_t now_ns) {
    tw_reader *reader = &audit->inputs[input].reader;
    size_t count = 0;
    for (; count < TW_ROUND && audit->status == TW_OK; count++) {
        if (reader->next == reader->ready_end)
            tw_audit_fail_input(audit, tw_reader_refill(reader), input);
        if (reader->next == reader->ready_end || audit->status != TW_OK)
            break;
        tw_datagram datagram = *reader->next++;
        datagram.order_ns = now_ns;
        tw_audit_pass_on(audit, &datagram, input);
    }
    return count > 0;
}

static bool starts_in_backlog(const tw_audit *audit, const tw_reader *reader, size_t from) {
    const tw_datagram *end = reader->next + tw_min((size_t)(reader->ready_end - reader->next), 16);
    for (const tw_datagram *datagram = reader->next; datagram < end; datagram++)
        if (datagram->udp.length >= SHORTEST_TELLING_DATAGRAM &&
            tw_survey_holds(audit, from, datagram->udp.payload, datagram->udp.length))
            return true;
    return false;
}

void tw_find_lagging_inputs(tw_audit *audit, int64_t now_ns) {
    size_t from = audit->backlog_searched;
    if (audit->channel_count || audit->backlog_size < from || from > TW_BACKLOG_CAPACITY / 8)
        return;
    audit->backlog_searched = audit->backlog_size;
    for (uint32_t input = 0; input < audit->input_count && !audit->channel_count; input++) {
        const tw_reader *reader = &audit->inputs[input].reader;
        if (!audit->input_states[input].has_flows && reader->next != reader->ready_end &&
            reader->next->order_ns - now_ns > TW_SECOND_NS &&
            starts_in_backlog(audit, reader, from))
            read_ahead(audit, input, now_ns);
    }
}

/* While a survey reads ahead, nothing reaches the engines, so it would be of no use. */
bool tw_read_lagging_lines(tw_audit *audit, int64_t now_ns) {
    bool has_read = false;
    for (uint32_t index = 0; index < audit->channel_count && !audit->backlog_size; index++) {
        const tw_channel *channel = &audit->channels[index];
        uint32_t awaited = tw_engine_awaited_lines(channel->engine);
        for (const tw_route *route = channel->routes; route && awaited;
             route = route->next_in_channel)
            if (awaited >> route->line & 1)
                has_read |= read_ahead(audit, route->flow->input, now_ns);
    }
    return has_read;
}
