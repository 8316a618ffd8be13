/* One thread polls an AF_XDP socket for each line, and gets the channel's packets in order.
 *
 *   af_xdp INTERFACE_A INTERFACE_B PROTOCOL DESTINATION_A DESTINATION_B
 *
 * It needs root, and ends two seconds after the last new packet. */
#include "af_xdp_line.h"

typedef struct totals {
    uint64_t used, sum, next;
    int64_t end_ns;
} totals;

static void receive(line *line, uint8_t line_id, tw_feed *feed, const tw_feed_sink *sink) {
    tw_feed_packet packets[BURST];
    tw_feed_verdict verdicts[ROOM];
    uint32_t count = take_frames(line, line_id, packets);
    if (count)
        tw_feed_burst(feed, TW_FEED_ETHERNET, packets, count, verdicts, ROOM, sink);
    return_frames(line, packets, count);
}

/* A strategy would decode `packet->bytes` here. */
static void on_packet(void *context, const tw_feed_delivery *packet) {
    totals *total = context;
    require(total->next == 0 || packet->first == total->next, "a packet is out of order");
    total->next = packet->first + packet->count;
    total->used += packet->count;
    total->sum += packet->first;
    total->end_ns = packet->ts_recv + 2000000000;
}

/* And would start a recovery here. */
static void on_gap(void *context, uint16_t channel, uint32_t session, const tw_gap *gap) {
    fprintf(stderr, "channel %u, session %u: lost %" PRIu64 " to %" PRIu64 "\n", channel, session,
            gap->first, gap->last);
    ((totals *)context)->next = gap->last + 1;
}

/* These numbers were delivered already, so the next one that is due stays the same. */
static void on_conflict(void *context, uint16_t channel, uint32_t session, const tw_gap *numbers) {
    (void)context;
    fprintf(stderr, "channel %u, session %u: copies of %" PRIu64 " to %" PRIu64 " differ\n",
            channel, session, numbers->first, numbers->last);
}

int main(int count, char **arguments) {
    require(count == 6, "give two interfaces, a protocol and two destinations");
    tw_feed_channel channel = channel_from(arguments + 3);
    /* A long wait for holes, since a test's sender shares the processors. */
    tw_feed_config config = {.channels = &channel,
                             .channel_count = 1,
                             .in_order = true,
                             .hold_ns = 1000000000,
                             .hold_packets = FRAMES};
    tw_status status = tw_feed_check(&config, NULL);
    require(status == TW_OK, tw_status_text(status));
    tw_feed *feed;
    size_t size = tw_feed_size(&config);
    tw_feed_init(resident_memory(size), size, &config, &feed);

    line lines[LINES];
    for (int index = 0; index < LINES; index++)
        open_line(&lines[index], arguments[1 + index]);
    puts("listening");
    fflush(stdout);

    totals total = {.end_ns = now_ns() + INT64_C(60000000000)};
    tw_feed_sink sink = {
        .deliver = on_packet, .gap = on_gap, .conflict = on_conflict, .context = &total};
    for (int64_t time_ns; (time_ns = now_ns()) < total.end_ns;) {
        for (uint8_t index = 0; index < LINES; index++)
            receive(&lines[index], index, feed, &sink);
        tw_feed_poll(feed, time_ns, &sink);
    }
    tw_feed_finish(feed, &sink);
    report(feed, total.used, total.sum);
    for (int index = 0; index < LINES; index++)
        close_line(&lines[index]);
    return 0;
}
