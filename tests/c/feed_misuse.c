/* Bad memory, arrays and settings get a status, and are counted where there is a feed to count in.
 */
#include "mold.h"

static void check_settings(void) {
    tw_feed_channel channels[] = {{"mdp3", 1, 0, {"233.252.0.1:1"}},
                                  {"fix", 1, 0, {"[ff3e::1]:1"}}};
    tw_feed_config config = {channels, 2};
    uint32_t culprit;
    tw_feed *feed;
    CHECK(tw_feed_check(&config, &culprit) == TW_UNKNOWN_PROTOCOL && culprit == 1);
    CHECK(tw_feed_size(&config) == 0 &&
          tw_feed_init(NULL, 0, &config, &feed) == TW_UNKNOWN_PROTOCOL);
    channels[1].protocol = "xdp";

    size_t size = tw_feed_size(&config);
    char *memory = dirty_memory(size + TW_ALIGNMENT);
    CHECK(tw_feed_init(memory, size - 1, &config, &feed) == TW_TOO_SMALL);
    CHECK(tw_feed_init(memory + 8, size, &config, &feed) == TW_MISALIGNED);
    CHECK(tw_feed_init(NULL, size, &config, &feed) == TW_INVALID_ARGUMENT);
    CHECK(tw_feed_init(memory, size, &config, &feed) == TW_OK);
    free(memory);

    const char *bad[] = {NULL,
                         "",
                         ":",
                         ":1",
                         "[:1",
                         "[]:1",
                         "233.252.0.1",
                         "233.252.0.1:65536",
                         "233.252.0.1:-1",
                         "ff3e::1:1"};
    for (size_t index = 0; index < TW_COUNT_OF(bad); index++) {
        channels[1].destinations[0] = bad[index];
        CHECK(tw_feed_check(&config, NULL) == TW_BAD_ADDRESS);
    }
    config.hold_ns = -1;
    CHECK(tw_feed_check(&config, &culprit) == TW_INVALID_ARGUMENT && culprit == 2);
    CHECK(tw_feed_size(NULL) == 0);
}

static void check_bursts(void) {
    tw_feed *feed = make_mold_feed((tw_feed_config){0});
    uint8_t bytes[1 + MOLD_SIZE];
    uint32_t length = write_mold(bytes + 1, 1, 1, 1);
    tw_feed_packet packets[] = {{NULL, 0, length},
                                {bytes + 1, -1, length},
                                {bytes + 1, 0, length, 1},
                                {bytes + 1, 0, length, 0, 2},
                                {bytes + 1, 0, length}};
    tw_feed_verdict verdicts[6 + TW_FEED_SPARE_VERDICTS];
    size_t room = 5 + TW_FEED_SPARE_VERDICTS;
    tw_feed_layer layer = TW_FEED_PAYLOAD;
    void *odd_verdicts = (char *)verdicts + 4, *odd_packets = (char *)packets + 4;
    CHECK(tw_feed_burst(feed, layer, packets, 5, verdicts, room - 1, NULL) == TW_TOO_SMALL);
    CHECK(tw_feed_burst(feed, layer, packets, 5, odd_verdicts, room, NULL) == TW_MISALIGNED);
    CHECK(tw_feed_burst(feed, layer, odd_packets, 4, verdicts, room, NULL) == TW_MISALIGNED);
    CHECK(tw_feed_burst(feed, layer, NULL, 5, verdicts, room, NULL) == TW_INVALID_ARGUMENT);
    CHECK(tw_feed_burst(feed, (tw_feed_layer)7, packets, 5, verdicts, room, NULL) ==
          TW_INVALID_ARGUMENT);
    CHECK(tw_feed_burst(feed, layer, packets, 5, verdicts, room, &(tw_feed_sink){0}) ==
          TW_INVALID_ARGUMENT);
    CHECK(tw_feed_burst(NULL, layer, packets, 5, verdicts, room, NULL) == TW_INVALID_ARGUMENT);
    CHECK(tw_feed_poll(feed, 0, &(tw_feed_sink){0}) == TW_INVALID_ARGUMENT);

    CHECK(tw_feed_burst(feed, layer, packets, 5, verdicts, room, NULL) == 5);
    for (size_t index = 0; index < 4; index++)
        CHECK(verdicts[index].status == TW_FEED_INVALID && verdicts[index].count == 0);
    CHECK(verdicts[4].status == TW_FEED_IN_ORDER && verdicts[4].count == 1);
    tw_feed_counters counters;
    CHECK(tw_feed_read_counters(NULL, &counters) == TW_INVALID_ARGUMENT);
    CHECK(tw_feed_read_channel(feed, 0, NULL) == TW_INVALID_ARGUMENT);
    CHECK(tw_feed_read_line(feed, 0, 0, 0, NULL) == TW_INVALID_ARGUMENT);
    tw_feed_read_counters(feed, &counters);
    CHECK(counters.refused_bursts == 6 && counters.refused[TW_FEED_INVALID] == 4);
    free(feed);
}

int main(void) {
    check_settings();
    check_bursts();
    return 0;
}
