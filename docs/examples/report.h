/* What the C loops share: the clock, a feed's channel from the command line, and its report. */
#ifndef EXAMPLE_REPORT_H
#define EXAMPLE_REPORT_H

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <tickweave/feed.h>

enum {
    LINES = 2,
    BURST = 32,
    ROOM = BURST + TW_FEED_SPARE_VERDICTS
};

static inline void require(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "error: %s\n", what);
        exit(1);
    }
}

static inline int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* From PROTOCOL DESTINATION_A DESTINATION_B. */
static inline tw_feed_channel channel_from(char **arguments) {
    return (tw_feed_channel){.protocol = arguments[0],
                             .line_count = LINES,
                             .destinations = {arguments[1], arguments[2]}};
}

/* `used` and `sum` are what the loop itself counted: the new numbers, and their total. */
static inline void report(const tw_feed *feed, uint64_t used, uint64_t sum) {
    tw_feed_channel_health channel;
    tw_feed_line_health lines[LINES];
    tw_feed_read_channel(feed, 0, &channel);
    for (uint32_t line = 0; line < LINES; line++)
        tw_feed_read_line(feed, 0, line, now_ns(), &lines[line]);
    printf("{\"used\": %" PRIu64 ", \"sum\": %" PRIu64 ", \"unique\": %" PRIu64
           ", \"missing\": %" PRIu64 ", \"packets\": [%" PRIu64 ", %" PRIu64 "]}\n",
           used, sum, channel.unique, channel.missing, lines[0].packets, lines[1].packets);
}

#endif
