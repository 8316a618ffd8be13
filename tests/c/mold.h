/* MoldUDP64 packets whose messages each hold their own session and number. */
#ifndef TW_TESTS_MOLD_H
#define TW_TESTS_MOLD_H

#include "base/bytes.h"
#include "check.h"
#include "tickweave/feed.h"

enum {
    MOLD_HEADER = 20,
    MOLD_MESSAGE = 10,
    MOLD_MOST = 8,
    MOLD_SIZE = MOLD_HEADER + MOLD_MOST * MOLD_MESSAGE
};

static inline uint32_t write_mold(uint8_t *packet, uint32_t session, uint32_t first,
                                  uint32_t count) {
    memset(packet, 0, MOLD_HEADER);
    tw_store_le32(packet, session);
    tw_store_be64(packet + 10, first);
    tw_store_be16(packet + 18, (uint16_t)count);
    for (uint32_t index = 0; index < count; index++) {
        uint8_t *message = packet + MOLD_HEADER + index * MOLD_MESSAGE;
        tw_store_be16(message, MOLD_MESSAGE - 2);
        tw_store_le32(message + 2, session);
        tw_store_le32(message + 6, first + index);
    }
    return MOLD_HEADER + count * MOLD_MESSAGE;
}

/* The feed is at the start of its memory, so free() destroys it. */
static inline tw_feed *make_mold_feed(tw_feed_config config) {
    tw_feed *feed;
    config.channels = &(tw_feed_channel){"moldudp64", 2};
    config.channel_count = 1;
    size_t size = tw_feed_size(&config);
    CHECK(tw_feed_init(dirty_memory(size), size, &config, &feed) == TW_OK);
    return feed;
}

#endif
