/* Checking a handler's settings, and laying it out. */
#include <stdio.h>

#include "handler/state.h"
#include "tickweave/arbiter.h"
#include "venues/mdp3/recovery.h"
#include "venues/relay/wire.h"

/* One push can admit several packets that were in doubt, before the queue's limit is looked at. */
enum {
    SPARE_PACKETS = 1024,
    SPARE_BYTES = 1 << 20,
    PRICE_DECIMALS = 9
};

#define MOST_QUEUE_PACKETS 30000000
#define MOST_QUEUE_BYTES (UINT64_C(1) << 36)
#define MOST_ORDERS 200000000

#define OR_ELSE(setting, usual) ((setting) = (setting) ? (setting) : (usual))

static bool is_relay(const tw_handler_config *config) {
    return strcmp(config->protocol, "relay") == 0;
}

static const tw_framing *framing_of(const tw_handler_config *config) {
    return is_relay(config) ? &tw_framing_moldudp64 : tw_framing_named(config->protocol);
}

/* A loader is near, speaks ten times a second, and says when it no longer has what is asked for. */
static void take_relay_defaults(tw_handler_config *config) {
    OR_ELSE(config->hole_wait_ns, TW_SECOND_NS / 500);
    OR_ELSE(config->attempts, 40);
    OR_ELSE(config->reply_timeout_ns, TW_SECOND_NS / 20);
    OR_ELSE(config->longest_replay, UINT64_MAX);
    OR_ELSE(config->silence_ns, TW_SECOND_NS / 2);
    config->request_size = (uint32_t)tw_min(config->request_size, TW_RELAY_LONGEST_TRAIN);
    config->max_orders = 1;
}

static tw_handler_config with_defaults(tw_handler_config config) {
    bool is_cme = framing_of(&config) == &tw_framing_mdp3;
    if (is_relay(&config))
        take_relay_defaults(&config);
    OR_ELSE(config.hole_wait_ns, TW_SECOND_NS / 100);
    OR_ELSE(config.hole_wait_packets, 1000);
    OR_ELSE(config.attempts, 3);
    OR_ELSE(config.reply_timeout_ns, (is_cme ? 4 : 1) * TW_SECOND_NS);
    OR_ELSE(config.request_size, is_cme ? TW_MDP3_MOST_REPLAYED : 1000);
    OR_ELSE(config.longest_replay, is_cme ? 10000 : 100000);
    OR_ELSE(config.recovery_timeout_ns, 10 * TW_SECOND_NS);
    OR_ELSE(config.silence_ns, (is_cme ? 35 : 5) * TW_SECOND_NS);
    OR_ELSE(config.cache_age_ns, 86400 * TW_SECOND_NS);
    OR_ELSE(config.queue_packets, 1000000);
    OR_ELSE(config.queue_bytes, 1 << 30);
    OR_ELSE(config.max_orders, 20000000);
    OR_ELSE(config.max_symbols, 1000000);
    OR_ELSE(config.user, "");
    OR_ELSE(config.password, "");
    if (!config.allocator.allocate)
        config.allocator = tw_heap_allocator();
    return config;
}

/* A control character would end a FIX field. */
static bool is_credential(const char *text) {
    size_t length = 0;
    while (text && (uint8_t)text[length] >= ' ')
        length++;
    return !text || (text[length] == '\0' && length <= TW_HANDLER_MAX_CREDENTIAL);
}

static bool keeps_itch_orders(const tw_handler_config *config) {
    return framing_of(config) == &tw_framing_moldudp64 && !is_relay(config);
}

static bool has_origins(const tw_handler_config *config) {
    const tw_framing *framing = framing_of(config);
    tw_origin last = framing == &tw_framing_mdp3 ? TW_FROM_CACHE
                     : keeps_itch_orders(config) ? TW_FROM_SNAPSHOTS
                                                 : TW_FROM_RETRANSMISSION;
    return config->origins >> last <= 1 &&
           (framing == &tw_framing_mdp3 || (framing && framing->write_request));
}

static bool is_valid(const tw_handler_config *config) {
    if (!config || !config->protocol)
        return false;
    const int64_t durations[] = {config->hole_wait_ns, config->reply_timeout_ns, config->silence_ns,
                                 config->recovery_timeout_ns, config->cache_age_ns};
    for (size_t index = 0; index < TW_COUNT_OF(durations); index++)
        if ((uint64_t)durations[index] > TW_MAX_DURATION_NS)
            return false;
    return has_origins(config) && config->line_count - 1 < TW_HANDLER_MAX_LINES &&
           (unsigned)config->policy <= TW_CONTINUE_STALE && is_credential(config->user) &&
           is_credential(config->password) && config->request_size < UINT16_MAX &&
           config->queue_packets <= MOST_QUEUE_PACKETS && config->queue_bytes <= MOST_QUEUE_BYTES &&
           config->max_orders <= MOST_ORDERS && config->max_symbols <= TW_HANDLER_MAX_SYMBOLS;
}

/* Retransmissions count as one more line, after the real ones. */
static tw_engine *lay_out_engine(tw_handler *handler, tw_layout *layout,
                                 const tw_handler_config *config) {
    tw_engine_config settings = {framing_of(config),
                                 config->hole_wait_ns,
                                 config->queue_packets + SPARE_PACKETS,
                                 config->queue_bytes + SPARE_BYTES,
                                 tw_records_sink(handler),
                                 .most_lines = config->line_count + 1,
                                 .is_live = true,
                                 .is_steered = true,
                                 .is_readable =
                                     is_relay(config) ? NULL : tw_screen_of(framing_of(config))};
    size_t size = tw_engine_size(&settings);
    void *memory = tw_layout_take(layout, size, 1);
    tw_engine *engine = NULL;
    uint8_t line;
    if (memory && tw_engine_init(memory, size, &settings, &engine) == TW_OK)
        while (tw_engine_add_line(engine, &line) == TW_OK)
            continue;
    return engine;
}

/* With a null handler it only measures. Only ITCH's decoder keeps orders of its own. */
static void lay_out(tw_handler *handler, tw_layout *layout, const tw_handler_config *config) {
    bool is_itch = keeps_itch_orders(config);
    tw_orders orders[2];
    tw_instruments instruments;
    tw_books order_books = {.sums_orders = is_itch, .allocator = config->allocator};
    tw_layout_take(layout, 1, sizeof *handler);
    tw_engine *engine = lay_out_engine(handler, layout, config);
    tw_books_lay_out(&order_books, layout, config->max_orders);
    for (size_t index = 0; index < TW_COUNT_OF(orders); index++)
        tw_orders_lay_out(&orders[index], layout, is_itch ? config->max_orders : 0);
    tw_instruments_lay_out(&instruments, layout, config->max_symbols);
    tw_locate *locates = tw_layout_take(layout, is_itch ? TW_LOCATES : 0, sizeof *locates);
    tw_relayed_symbol *relayed =
        tw_layout_take(layout, is_relay(config) ? config->max_symbols : 0, sizeof *relayed);
    tw_logged_definition *definitions =
        tw_layout_take(layout, framing_of(config) == &tw_framing_mdp3 ? TW_LOGGED_DEFINITIONS : 0,
                       sizeof *definitions);
    tw_kept_book *books = tw_layout_take(layout, config->max_symbols, sizeof *books);
    uint32_t *books_after = tw_layout_take(layout, config->max_symbols, sizeof *books_after);
    if (!handler)
        return;
    handler->engine = engine;
    handler->order_books = order_books;
    handler->decoding.orders = orders[0];
    handler->spare_orders = orders[1];
    handler->decoding.instruments = instruments;
    handler->decoding.locates = locates;
    handler->decoding.relayed = relayed;
    handler->definitions = definitions;
    handler->books = books;
    handler->books_after = books_after;
}

size_t tw_handler_size(const tw_handler_config *config) {
    tw_layout layout = {0};
    if (is_valid(config)) {
        tw_handler_config settings = with_defaults(*config);
        lay_out(NULL, &layout, &settings);
    }
    return layout.used;
}

tw_status tw_handler_init(void *memory, size_t size, const tw_handler_config *config,
                          const tw_handler_sink *sink, tw_handler **made) {
    tw_status status = tw_memory_check(memory, size, tw_handler_size(config));
    if (status != TW_OK || !sink || !made)
        return status != TW_OK ? status : TW_INVALID_ARGUMENT;
    tw_handler *handler = *made = memset(memory, 0, offsetof(tw_handler, stream_buffer));
    handler->config = with_defaults(*config);
    handler->sink = *sink;
    handler->framing = framing_of(config);
    handler->is_relay = is_relay(config);
    snprintf(handler->user, sizeof handler->user, "%s", handler->config.user);
    snprintf(handler->password, sizeof handler->password, "%s", handler->config.password);
    lay_out(handler, &(tw_layout){.base = memory}, &handler->config);
    tw_decoding_init(&handler->decoding, PRICE_DECIMALS, NULL, NULL);
    tw_orders_init(&handler->order_books.orders);
    handler->decoding.blank.channel = config->channel;
    handler->decoding.blank.session = TW_NO_SESSION;
    handler->decoding.session_serial = ++handler->decoding.last_session_serial;
    handler->deadline_ns = TW_NEVER;
    handler->event = handler->early_event = handler->holes_seen = 1;
    handler->event_ns = TW_NULL;
    handler->conflict_from = UINT64_MAX;
    for (size_t view = 0; view < TW_VIEWS; view++)
        handler->epochs[view] = handler->whole_epochs[view] = 1;
    for (uint32_t line = 0; line < config->line_count; line++)
        handler->lines[line].last_receipt_ns = TW_NO_TIME;
    return TW_OK;
}

void tw_handler_destroy(tw_handler *handler) {
    const tw_allocator *allocator = &handler->config.allocator;
    tw_drop_books(handler);
    tw_vector_release(&handler->instruments.seen, allocator);
    tw_vector_release(&handler->labels, allocator);
    tw_vector_release(&handler->instruments.file, allocator);
    tw_engine_destroy(handler->engine);
}
