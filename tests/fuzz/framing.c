/* One protocol's payloads through both kinds of feed. The input is a series of packets, each after
 * three bytes: its length, and then its line, whether it ends a burst, and the time that passes. */
#include "base/memory.h"
#include "check.h"
#include "tickweave/feed.h"
#include "venues/registry.h"

enum {
    MOST_PACKETS = 256
};

typedef struct order {
    uint32_t session;
    uint64_t next, count;
} order;

static void check_order(order *so_far, uint32_t session, uint64_t first, uint64_t count) {
    CHECK(session >= so_far->session && count > 0);
    CHECK(session > so_far->session || so_far->next == 0 || first == so_far->next);
    so_far->session = session;
    so_far->next = first + count;
}

static void on_packet(void *context, const tw_feed_delivery *delivery) {
    tw_packet packet;
    check_order(context, delivery->session, delivery->first, delivery->count);
    ((order *)context)->count += delivery->count;
    CHECK(!tw_framing_named(PROTOCOL)->parse(delivery->bytes, delivery->length, &packet));
    CHECK(packet.count == delivery->count && packet.length == delivery->length);
}

static void on_gap(void *context, uint16_t channel, uint32_t session, const tw_gap *gap) {
    CHECK(channel == 0 && gap->first <= gap->last);
    check_order(context, session, gap->first, gap->last - gap->first + 1);
}

/* A conflict names numbers that have been released already. */
static void on_conflict(void *context, uint16_t channel, uint32_t session, const tw_gap *numbers) {
    const order *so_far = context;
    CHECK(channel == 0 && numbers->first <= numbers->last && session <= so_far->session);
    CHECK(session < so_far->session || numbers->last < so_far->next);
}

/* Returns how many numbers the verdicts call new. */
static uint64_t judge(tw_feed *feed, const tw_feed_packet *packets, size_t count,
                      const tw_feed_sink *sink) {
    static tw_feed_verdict verdicts[MOST_PACKETS + TW_FEED_SPARE_VERDICTS];
    size_t room = count + TW_FEED_SPARE_VERDICTS;
    int used = tw_feed_burst(feed, TW_FEED_PAYLOAD, packets, count, verdicts, room, sink);
    uint64_t granted = 0;
    CHECK(used >= (int)count && used <= (int)room);
    for (const tw_feed_verdict *verdict = verdicts; used--; verdict++) {
        CHECK(verdict->index < count &&
              (verdict->count > 0) == (verdict->status < TW_FEED_DUPLICATE));
        CHECK(verdict->count == 0 || verdict->message_offset < packets[verdict->index].length);
        granted += verdict->count;
    }
    return granted;
}

static void run(const tw_feed_packet *packets, size_t count, bool in_order) {
    static void *memories[2];
    tw_feed_config config = {
        &(tw_feed_channel){PROTOCOL, 2}, 1, 256, 8, in_order, .hold_ns = 1000, .hold_packets = 6};
    size_t size = tw_feed_size(&config);
    tw_feed *feed;
    memories[in_order] = memories[in_order] ? memories[in_order] : dirty_memory(size);
    CHECK(tw_feed_init(memories[in_order], size, &config, &feed) == TW_OK);
    order released = {0};
    tw_feed_sink sink = {on_packet, on_gap, &released, on_conflict};
    uint64_t granted = 0;
    for (size_t start = 0, end = 1; end <= count; end++) {
        if (end == count || packets[end - 1].reserved) {
            granted += judge(feed, packets + start, end - start, in_order ? &sink : NULL);
            start = end;
        }
    }
    tw_feed_channel_health health;
    CHECK(!in_order || tw_feed_finish(feed, &sink) == TW_OK);
    CHECK(tw_feed_read_channel(feed, 0, &health) == TW_OK && health.held == 0);
    CHECK(health.unique == (in_order ? released.count : granted));
}

/* Each packet has an allocation of its own, so that a read past its end is caught. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tw_feed_packet packets[MOST_PACKETS];
    size_t count = 0;
    int64_t now_ns = 0;
    for (size_t at = 0, length; at + 3 <= size && count < MOST_PACKETS; at += 3 + length) {
        length = tw_min(tw_load_le16(data + at), size - at - 3);
        now_ns += (data[at + 2] >> 2) * 50;
        packets[count++] = (tw_feed_packet){memcpy(malloc(length), data + at + 3, length),
                                            now_ns,
                                            (uint32_t)length,
                                            0,
                                            data[at + 2] & 1,
                                            data[at + 2] & 2};
    }
    run(packets, count, false);
    run(packets, count, true);
    while (count--)
        free((void *)packets[count].bytes);
    return 0;
}
