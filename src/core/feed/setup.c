/* Lays a feed out. With a null base, each lay_out function only measures. */
#include "feed/state.h"
#include "venues/registry.h"

enum {
    WINDOW = 16384,
    MAX_GAPS = 4096,
    HOLD_PACKETS = 4096,
    HOLD_BYTES_PER_PACKET = 1536,
    SLOTS_PER_ROUTE = 8
};

static tw_feed_config with_defaults(tw_feed_config config) {
    TW_OR_ELSE(config.window, WINDOW);
    TW_OR_ELSE(config.max_gaps, MAX_GAPS);
    TW_OR_ELSE(config.hold_ns, TW_SECOND_NS / 100);
    TW_OR_ELSE(config.hold_packets, HOLD_PACKETS);
    TW_OR_ELSE(config.hold_bytes, (uint64_t)config.hold_packets * HOLD_BYTES_PER_PACKET);
    TW_OR_ELSE(config.silence_threshold_ns, 5 * TW_SECOND_NS);
    return config;
}

static void lay_out_engine(tw_feed_lane *lane, tw_layout *layout, const tw_feed_config *config) {
    tw_engine_config settings = {.framing = lane->framing,
                                 .hold_ns = config->hold_ns,
                                 .hold_packets = config->hold_packets,
                                 .hold_bytes = config->hold_bytes,
                                 .sink = tw_in_order_sink(lane),
                                 .most_lines = lane->line_count,
                                 .is_live = true};
    size_t size = tw_engine_size(&settings);
    void *memory = tw_layout_take(layout, size, 1);
    if (!memory)
        return;
    tw_engine_init(memory, size, &settings, &lane->engine);
    for (uint32_t index = 0; index < lane->line_count; index++) {
        uint8_t line = 0;
        tw_engine_add_line(lane->engine, &line);
        lane->lines[line].lead = tw_engine_read_counters(lane->engine)->lines[line].lead;
    }
}

/* Besides the live sessions there may be one being opened, and for each line a tentative one and an
 * ended one that it has yet to notice. */
static void lay_out_session_slots(tw_feed_lane *lane, tw_layout *layout,
                                  const tw_feed_config *config) {
    tw_sequence_config settings = {config->window, config->max_gaps};
    size_t size = tw_sequence_size(&settings);
    tw_histogram *leads = tw_layout_take(layout, lane->line_count, sizeof *leads);
    for (uint32_t line = 0; leads && line < lane->line_count; line++)
        lane->lines[line].lead = memset(&leads[line], 0, sizeof *leads);
    lane->session_count = TW_LIVE_SESSIONS + 1 + 2 * lane->line_count;
    lane->session_slots = tw_layout_take(layout, lane->session_count, sizeof *lane->session_slots);
    for (uint32_t index = 0; index < lane->session_count; index++) {
        void *memory = tw_layout_take(layout, size, 1);
        if (!memory)
            continue;
        atomic_init(&lane->session_slots[index].is_counted, false);
        lane->session_slots[index].state = TW_FEED_SESSION_UNUSED;
        tw_sequence_init(memory, size, &settings, &lane->session_slots[index].sequence);
    }
}

static void lay_out_lane(tw_feed_lane *lane, tw_layout *layout, const tw_feed_config *config,
                         uint32_t index) {
    const tw_feed_channel *channel = &config->channels[index];
    *lane = (tw_feed_lane){.stream = channel->stream,
                           .has_given_stream = channel->stream != 0,
                           .line_count = channel->line_count,
                           .framing = tw_framing_named(channel->protocol)};
    lane->lines = tw_layout_take(layout, lane->line_count, sizeof *lane->lines);
    for (uint32_t line = 0; lane->lines && line < lane->line_count; line++)
        lane->lines[line] = (tw_feed_line){.tally.last_receipt_ns = TW_NO_TIME,
                                           .lane = lane,
                                           .framing = lane->framing,
                                           .channel = (uint16_t)index,
                                           .index = (uint8_t)line,
                                           .shown.last_receipt_ns = TW_NO_TIME,
                                           .shown.stalled_at_ns = TW_NO_TIME,
                                           .shown.alive_ns = TW_NO_TIME};
    (config->in_order ? lay_out_engine : lay_out_session_slots)(lane, layout, config);
}

static void lay_out(tw_feed *feed, tw_layout *layout, const tw_feed_config *given) {
    tw_feed_config config = with_defaults(*given);
    uint64_t line_count = 0;
    tw_layout_take(layout, 1, sizeof *feed);
    *feed = (tw_feed){.channel_count = config.channel_count,
                      .in_order = config.in_order,
                      .silence_threshold_ns = config.silence_threshold_ns};
    feed->lanes = tw_layout_take(layout, config.channel_count, sizeof *feed->lanes);
    for (uint32_t index = 0; index < config.channel_count; index++) {
        tw_feed_lane measured;
        lay_out_lane(feed->lanes ? &feed->lanes[index] : &measured, layout, &config, index);
        line_count += config.channels[index].line_count;
    }
    if (tw_feed_has_destinations(&config)) {
        feed->route_mask = tw_power_of_two(tw_max(SLOTS_PER_ROUTE * line_count, 64)) - 1;
        feed->routes = tw_layout_take(layout, feed->route_mask + 1, sizeof *feed->routes);
    }
}

static void add_route(tw_feed *feed, tw_feed_line *line, const char *destination) {
    tw_feed_route route = {.line = line};
    tw_address_parse(destination, &route.address);
    route.key = tw_route_key(route.address.bytes, route.address.length, route.address.port);
    uint64_t slot = tw_route_slot(feed->route_mask, route.key);
    while (feed->routes[slot].key)
        slot = (slot + 1) & feed->route_mask;
    feed->routes[slot] = route;
}

size_t tw_feed_size(const tw_feed_config *config) {
    tw_feed measured;
    tw_layout layout = {0};
    if (tw_feed_check(config, NULL) == TW_OK)
        lay_out(&measured, &layout, config);
    return layout.used;
}

tw_status tw_feed_init(void *memory, size_t size, const tw_feed_config *config, tw_feed **made) {
    size_t needed = tw_feed_size(config);
    tw_status status = needed ? tw_memory_check(memory, size, needed) : tw_feed_check(config, NULL);
    if (status != TW_OK || !made)
        return status != TW_OK ? status : TW_INVALID_ARGUMENT;
    tw_feed *feed = memory;
    lay_out(feed, &(tw_layout){.base = memory}, config);
    if (feed->routes)
        memset(feed->routes, 0, (feed->route_mask + 1) * sizeof *feed->routes);
    for (uint32_t channel = 0; feed->routes && channel < feed->channel_count; channel++)
        for (uint32_t line = 0; line < feed->lanes[channel].line_count; line++)
            add_route(feed, &feed->lanes[channel].lines[line],
                      config->channels[channel].destinations[line]);
    *made = feed;
    return TW_OK;
}
