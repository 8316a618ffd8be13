/* Compiled as C11 and as C++17, against an installed library. It prints 1 0. */
#include <stdio.h>
#include <string.h>

#include <tickweave/arbiter.h>
#include <tickweave/feed.h>
#include <tickweave/tracker.h>

static tw_feed_channel channel;
static tw_feed_config config;
static tw_feed_packet packets[2];
static tw_feed_verdict verdicts[2 + TW_FEED_SPARE_VERDICTS];

int main(void) {
    static const char payload[12] = {7};
    tw_feed *feed;
    channel.protocol = "mdp3";
    channel.line_count = 2;
    config.channels = &channel;
    config.channel_count = 1;
    size_t size = tw_feed_size(&config);
    if (tw_feed_init(tw_heap_allocator().allocate(NULL, size), size, &config, &feed) != TW_OK)
        return 1;
    for (uint8_t line = 0; line < 2; line++) {
        packets[line].bytes = payload;
        packets[line].length = sizeof payload;
        packets[line].line = line;
    }
    tw_feed_burst(feed, TW_FEED_PAYLOAD, packets, 2, verdicts, 2 + TW_FEED_SPARE_VERDICTS, NULL);
    printf("%d %d %s\n", verdicts[0].count, verdicts[1].count, tw_build_id());
    return 0;
}
