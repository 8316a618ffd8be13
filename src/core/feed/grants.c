/* Asks the tracker for numbers, and turns its answer into verdicts. */
#include "feed/state.h"

_Static_assert((int)TW_FEED_IN_ORDER == TW_IN_ORDER && (int)TW_FEED_AFTER_GAP == TW_AFTER_GAP &&
                   (int)TW_FEED_LATE_FILL == TW_LATE_FILL &&
                   (int)TW_FEED_DUPLICATE == TW_DUPLICATE && (int)TW_FEED_TOO_OLD == TW_TOO_OLD,
               "the tracker's statuses are used as they are");
_Static_assert(sizeof(tw_feed_verdict) == 32 && sizeof(tw_feed_packet) == 24, "no padding");

enum {
    MOST_PER_CLAIM = 1024
};

typedef struct answer {
    tw_sequence *sequence;
    int status;
    uint64_t end;
    size_t part_count, next_part;
    tw_range parts[MOST_PER_CLAIM / 2];
} answer;

static void ask(answer *asked, tw_sequence *sequence, uint64_t first, uint64_t end,
                int64_t ts_recv) {
    asked->sequence = sequence;
    asked->end = end;
    asked->part_count = TW_COUNT_OF(asked->parts);
    asked->next_part = 0;
    asked->status = tw_sequence_claim(sequence, first, (uint32_t)(end - first), ts_recv,
                                      asked->parts, &asked->part_count);
}

/* The tracker gives the status of the first new number alone. A later one is late too if anything
 * above it had been granted or announced. */
static tw_feed_status status_at(const answer *asked, uint64_t number) {
    const tw_range *part = &asked->parts[asked->next_part];
    if (number == asked->parts[0].first)
        return (tw_feed_status)asked->status;
    bool is_late = asked->status == TW_LATE_FILL &&
                   (tw_window_frontier(asked->sequence) > part->first + part->count ||
                    number < TW_PEEK(asked->sequence->announced));
    return is_late ? TW_FEED_LATE_FILL : TW_FEED_IN_ORDER;
}

/* A packet's verdicts in the making. */
typedef struct sharing {
    tw_burst *burst;
    tw_feed_line *line;
    tw_feed_verdict *latest; /* its `count` is 0 until something is granted */
    uint64_t end;
} sharing;

static sharing start_sharing(tw_burst *burst, tw_feed_line *line, tw_feed_verdict *verdict) {
    sharing packet = {burst, line, verdict, verdict->first + verdict->count};
    verdict->count = 0;
    verdict->status = TW_FEED_DUPLICATE;
    return packet;
}

static void give(sharing *packet, uint64_t first, uint64_t end, tw_feed_status status) {
    tw_feed_verdict *verdict = packet->latest;
    packet->line->tally.wins += end - first;
    if (verdict->count == 0 || verdict->first + verdict->count != first) {
        const uint8_t *bytes = packet->burst->packets[verdict->index].bytes;
        if (verdict->count) {
            verdict = &packet->burst->verdicts[packet->burst->used++];
            *verdict = *packet->latest;
            packet->latest = verdict;
        }
        for (; verdict->first < first; verdict->first++)
            verdict->message_offset +=
                (uint32_t)tw_message_size(packet->line->framing, bytes + verdict->message_offset);
        verdict->status = (uint8_t)status;
    }
    verdict->count = (uint16_t)(end - verdict->first);
}

/* Gives the packet the granted numbers from `first` to its end, or to the answer's. */
static void share_out(sharing *packet, answer *asked, uint64_t first) {
    for (; asked->next_part < asked->part_count; asked->next_part++) {
        const tw_range *part = &asked->parts[asked->next_part];
        uint64_t low = tw_max(part->first, first), end = part->first + part->count;
        if (low < tw_min(end, packet->end))
            give(packet, low, tw_min(end, packet->end), status_at(asked, low));
        if (end > packet->end)
            break;
    }
    if (asked->status == TW_TOO_OLD) {
        tw_counter_add_shared(&packet->line->lane->too_old,
                              tw_min(packet->end, asked->end) - first);
        if (packet->latest->count == 0)
            packet->latest->status = TW_FEED_TOO_OLD;
    }
}

void tw_burst_claim_alone(tw_burst *burst, tw_feed_line *line, tw_sequence *sequence,
                          tw_feed_verdict *verdict) {
    answer asked;
    uint64_t first = verdict->first;
    sharing packet = start_sharing(burst, line, verdict);
    for (; first < packet.end; first = asked.end) {
        ask(&asked, sequence, first, tw_min(packet.end, first + MOST_PER_CLAIM),
            burst->packets[verdict->index].ts_recv);
        share_out(&packet, &asked, first);
    }
}

/* The verdicts with a count are those given on trust. Returns true if they all stand. */
static bool claim_run(tw_burst *burst, size_t end_index) {
    const tw_run *run = &burst->run;
    answer asked;
    ask(&asked, run->sequence, run->first, run->end, burst->packets[run->first_index].ts_recv);
    if (TW_LIKELY(asked.status == TW_IN_ORDER && asked.parts[0].count == run->end - run->first))
        return true;
    for (size_t index = run->first_index; index < end_index; index++) {
        tw_feed_verdict *verdict = &burst->verdicts[index];
        if (verdict->count) {
            sharing packet = start_sharing(burst, &burst->lane->lines[verdict->line], verdict);
            share_out(&packet, &asked, verdict->first);
        }
    }
    return false;
}

void tw_burst_settle(tw_burst *burst, size_t end_index) {
    bool stands = burst->run.sequence && claim_run(burst, end_index);
    burst->run.sequence = NULL;
    for (; burst->busy_lines; burst->busy_lines &= burst->busy_lines - 1) {
        tw_feed_line *line = &burst->lane->lines[__builtin_ctz(burst->busy_lines)];
        line->tally.wins += stands ? line->unclaimed : 0;
        line->unclaimed = 0;
        tw_line_show(line);
    }
}
