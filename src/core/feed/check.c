/* Says what is wrong with a feed's configuration. */
#include "feed/state.h"
#include "venues/registry.h"

static tw_status check_channel(const tw_feed_channel *channel, bool is_routed) {
    tw_address address;
    if (!channel->protocol || !tw_framing_named(channel->protocol))
        return TW_UNKNOWN_PROTOCOL;
    if (channel->line_count - 1 >= TW_FEED_MAX_LINES ||
        (channel->stream && !tw_framing_named(channel->protocol)->label_stream))
        return TW_OUT_OF_RANGE;
    for (uint32_t line = 0; line < channel->line_count; line++) {
        const char *text = channel->destinations[line];
        if (text ? !is_routed || !tw_address_parse(text, &address) : is_routed)
            return TW_BAD_ADDRESS;
    }
    return TW_OK;
}

static bool same_address(const tw_address *left, const tw_address *right) {
    return left->port == right->port && left->length == right->length &&
           memcmp(left->bytes, right->bytes, left->length) == 0;
}

static bool can_share(const tw_feed_channel *left, const tw_feed_channel *right) {
    return left->stream && right->stream && left->stream != right->stream &&
           strcmp(left->protocol, right->protocol) == 0;
}

static bool settings_are_valid(const tw_feed_config *config) {
    return config->channels && config->channel_count - 1 < TW_FEED_MAX_CHANNELS &&
           config->window <= TW_MAX_WINDOW && config->max_gaps <= TW_MAX_GAPS &&
           (uint64_t)config->hold_ns <= TW_MAX_DURATION_NS &&
           (uint64_t)config->silence_threshold_ns <= TW_MAX_DURATION_NS &&
           config->hold_packets <= TW_FEED_MAX_HOLD_PACKETS &&
           config->hold_bytes <= TW_FEED_MAX_HOLD_BYTES;
}

/* Only texts that end alike can have one port, which spares most of the parsing. */
static bool share_destination(const char *left, const char *right) {
    tw_address one, other;
    return left[strlen(left) - 1] == right[strlen(right) - 1] && tw_address_parse(left, &one) &&
           tw_address_parse(right, &other) && same_address(&one, &other);
}

static bool clashes(const tw_feed_channel *left, const tw_feed_channel *right) {
    for (uint32_t one = 0; one < left->line_count && !can_share(left, right); one++)
        for (uint32_t other = 0; other < right->line_count; other++)
            if (share_destination(left->destinations[one], right->destinations[other]))
                return true;
    return false;
}

tw_status tw_feed_check(const tw_feed_config *config, uint32_t *culprit) {
    uint32_t unwanted;
    culprit = culprit ? culprit : &unwanted;
    *culprit = config ? config->channel_count : 0;
    if (!config || !settings_are_valid(config))
        return TW_INVALID_ARGUMENT;
    bool is_routed = tw_feed_has_destinations(config);
    for (uint32_t index = 0; index < config->channel_count; index++) {
        const tw_feed_channel *channel = &config->channels[index];
        tw_status status = check_channel(channel, is_routed);
        for (uint32_t earlier = 0; is_routed && earlier < index && status == TW_OK; earlier++)
            status = clashes(&config->channels[earlier], channel) ? TW_SHARED_ADDRESS : TW_OK;
        if (status != TW_OK) {
            *culprit = index;
            return status;
        }
    }
    return TW_OK;
}
