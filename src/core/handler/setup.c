/* Checking a handler's settings, and laying it out. */
#include <stdio.h>

#include "handler/state.h"
#include "tickweave/arbiter.h"
#include "venues/registry.h"

/* One push can admit several packets that were in doubt, before the queue's limit is looked at. */
enum {
    SPARE_PACKETS = 1024,
    SPARE_BYTES = 1 << 20,
    PRICE_DECIMALS = 9
};

#define MOST_QUEUE_PACKETS 30000000
#define MOST_QUEUE_BYTES (UINT64_C(1) << 36)
#define MOST_ORDERS 200000000

static void take_venue_defaults(tw_handler_config *config, const tw_venue *venue) {
    const tw_venue_settings *own = &venue->settings;
    TW_OR_ELSE(config->hole_wait_ns, own->hole_wait_ns);
    TW_OR_ELSE(config->attempts, own->attempts);
    TW_OR_ELSE(config->reply_timeout_ns, own->reply_timeout_ns);
    TW_OR_ELSE(config->request_size, own->request_size);
    TW_OR_ELSE(config->longest_replay, own->longest_replay);
    TW_OR_ELSE(config->silence_ns, own->silence_ns);
    if (venue->books == TW_NO_BOOKS)
        config->max_orders = 1;
}

static tw_handler_config with_defaults(tw_handler_config config) {
    const tw_venue *venue = tw_venue_named(config.protocol);
    take_venue_defaults(&config, venue);
    TW_OR_ELSE(config.hole_wait_ns, TW_SECOND_NS / 100);
    TW_OR_ELSE(config.hole_wait_packets, 1000);
    TW_OR_ELSE(config.attempts, 3);
    TW_OR_ELSE(config.reply_timeout_ns, TW_SECOND_NS);
    TW_OR_ELSE(config.request_size, 1000);
    TW_OR_ELSE(config.longest_replay, 100000);
    TW_OR_ELSE(config.recovery_timeout_ns, 10 * TW_SECOND_NS);
    TW_OR_ELSE(config.silence_ns, 5 * TW_SECOND_NS);
    TW_OR_ELSE(config.cache_age_ns, TW_DAY_NS);
    TW_OR_ELSE(config.queue_packets, 1000000);
    TW_OR_ELSE(config.queue_bytes, 1 << 30);
    TW_OR_ELSE(config.max_orders, TW_USUAL_MAX_ORDERS);
    TW_OR_ELSE(config.max_symbols, TW_USUAL_MAX_SYMBOLS);
    TW_OR_ELSE(config.user, "");
    TW_OR_ELSE(config.password, "");
    if (venue->settings.largest_request)
        config.request_size =
            (uint32_t)tw_min(config.request_size, venue->settings.largest_request);
    if (!config.allocator.allocate)
        config.allocator = tw_heap_allocator();
    return config;
}

/* A control character could end a field of a login. */
static bool is_credential(const char *text) {
    size_t length = 0;
    while (text && (uint8_t)text[length] >= ' ')
        length++;
    return !text || (text[length] == '\0' && length <= TW_HANDLER_MAX_CREDENTIAL);
}

static bool suits_venue(const tw_handler_config *config) {
    const tw_venue *venue = tw_venue_named(config->protocol);
    return venue && venue->decode && !(config->origins & ~tw_venue_origins(venue));
}

static bool is_valid(const tw_handler_config *config) {
    if (!config || !config->protocol)
        return false;
    const int64_t durations[] = {config->hole_wait_ns, config->reply_timeout_ns, config->silence_ns,
                                 config->recovery_timeout_ns, config->cache_age_ns};
    for (size_t index = 0; index < TW_COUNT_OF(durations); index++)
        if ((uint64_t)durations[index] > TW_MAX_DURATION_NS)
            return false;
    return suits_venue(config) && config->line_count - 1 < TW_HANDLER_MAX_LINES &&
           (unsigned)config->policy <= TW_CONTINUE_STALE && is_credential(config->user) &&
           is_credential(config->password) && config->request_size < UINT16_MAX &&
           config->queue_packets <= MOST_QUEUE_PACKETS && config->queue_bytes <= MOST_QUEUE_BYTES &&
           config->max_orders <= MOST_ORDERS && config->max_symbols <= TW_HANDLER_MAX_SYMBOLS;
}

/* Retransmissions count as one more line, after the real ones. */
static tw_engine *lay_out_engine(tw_handler *handler, tw_layout *layout,
                                 const tw_handler_config *config) {
    const tw_venue *venue = tw_venue_named(config->protocol);
    tw_engine_config settings = {venue->framing,
                                 config->hole_wait_ns,
                                 config->queue_packets + SPARE_PACKETS,
                                 config->queue_bytes + SPARE_BYTES,
                                 tw_records_sink(handler),
                                 .most_lines = config->line_count + 1,
                                 .is_live = true,
                                 .is_steered = true,
                                 .is_readable = venue->is_readable};
    size_t size = tw_engine_size(&settings);
    void *memory = tw_layout_take(layout, size, 1);
    tw_engine *engine = NULL;
    uint8_t line;
    if (memory && tw_engine_init(memory, size, &settings, &engine) == TW_OK)
        while (tw_engine_add_line(engine, &line) == TW_OK)
            continue;
    return engine;
}

void tw_lay_out_books(tw_handler *handler, tw_layout *layout, tw_book_kind kind,
                      const tw_handler_config *config) {
    tw_instruments instruments;
    tw_books books = {.are_by_level = kind == TW_BOOKS_BY_LEVEL, .allocator = config->allocator};
    tw_books_lay_out(&books, layout, config->max_orders, config->max_symbols);
    tw_instruments_lay_out(&instruments, layout, config->max_symbols);
    uint32_t *new_numbers = tw_layout_take(layout, config->max_symbols, sizeof *new_numbers);
    if (!handler)
        return;
    handler->books = books;
    handler->decoding.orders = &handler->books.orders;
    handler->decoding.books = &handler->books;
    handler->decoding.instruments = instruments;
    handler->new_numbers = new_numbers;
}

void tw_init_books(tw_handler *handler) {
    tw_decoding_init(&handler->decoding, PRICE_DECIMALS, NULL, NULL);
    if (tw_has_level_books(handler) || handler->venue.is_relay)
        handler->first_session_symbol = TW_NO_SYMBOL;
    handler->early_event = handler->holes_seen = 1;
    handler->conflict_from = UINT64_MAX;
    for (size_t view = 0; view < TW_VIEWS; view++)
        handler->books.epochs[view] = handler->books.whole_epochs[view] = 1;
}

/* With a null handler it only measures. */
static void lay_out(tw_handler *handler, tw_layout *layout, const tw_handler_config *config) {
    const tw_venue *venue = tw_venue_named(config->protocol);
    tw_orders earlier_orders = {0};
    tw_layout_take(layout, 1, sizeof *handler);
    tw_engine *engine = lay_out_engine(handler, layout, config);
    tw_driver driver = {venue, .event_ns = TW_NULL};
    tw_driver_lay_out(&driver, layout);
    tw_lay_out_books(handler, layout, venue->books, config);
    if (venue->snapshot_server)
        tw_orders_lay_out(&earlier_orders, layout, config->max_orders);
    void *state = tw_layout_take(
        layout, venue->state_size + config->max_symbols * venue->state_size_per_symbol, 1);
    if (!handler)
        return;
    handler->engine = engine;
    handler->driver = driver;
    handler->decoding.order_log = driver.order_log;
    handler->decoding.definition_log = driver.definition_log;
    handler->earlier_orders = earlier_orders;
    handler->decoding.state = state;
}

size_t tw_handler_size(const tw_handler_config *config) {
    tw_layout layout = {0};
    if (is_valid(config)) {
        tw_handler_config settings = with_defaults(*config);
        lay_out(NULL, &layout, &settings);
    }
    return layout.used;
}

void tw_handler_set_rows(tw_handler *handler,
                         void (*rows)(void *context, const tw_row *rows, size_t count)) {
    const tw_venue *venue = &handler->venue;
    handler->sink.rows = rows;
    handler->decode = !rows && venue->decode_to_books ? venue->decode_to_books : venue->decode;
}

void tw_handler_give_notes(tw_handler *handler) {
    handler->gives_notes = true;
}

tw_status tw_handler_init(void *memory, size_t size, const tw_handler_config *config,
                          const tw_handler_sink *sink, tw_handler **made) {
    tw_status status = tw_memory_check(memory, size, tw_handler_size(config));
    if (status != TW_OK || !sink || !made)
        return status != TW_OK ? status : TW_INVALID_ARGUMENT;
    tw_handler *handler = *made = memset(memory, 0, offsetof(tw_handler, stream_buffer));
    handler->config = with_defaults(*config);
    handler->sink = *sink;
    handler->tops = NULL;
    handler->venue = *tw_venue_named(config->protocol);
    tw_handler_set_rows(handler, sink->rows);
    handler->short_push = tw_choose_short_push(handler->venue.framing);
    snprintf(handler->user, sizeof handler->user, "%s", handler->config.user);
    snprintf(handler->password, sizeof handler->password, "%s", handler->config.password);
    lay_out(handler, &(tw_layout){.base = memory}, &handler->config);
    handler->driver.venue = &handler->venue;
    handler->driver.sink = tw_records_driver_sink(handler);
    handler->driver.place = &handler->decoding.blank;
    tw_init_books(handler);
    handler->decoding.blank.channel = config->channel;
    handler->decoding.blank.session = TW_NO_SESSION;
    handler->decoding.session_serial = ++handler->decoding.last_session_serial;
    handler->deadline_ns = TW_NEVER;
    for (uint32_t line = 0; line < config->line_count; line++)
        handler->lines[line].last_receipt_ns = TW_NO_TIME;
    return TW_OK;
}

void tw_handler_destroy(tw_handler *handler) {
    const tw_allocator *allocator = &handler->config.allocator;
    tw_drop_books(handler);
    if (handler->tops)
        tw_vector_release(&handler->tops->freed_names, allocator);
    tw_vector_release(&handler->instruments.seen, allocator);
    tw_vector_release(&handler->labels, allocator);
    tw_vector_release(&handler->instruments.file, allocator);
    tw_engine_destroy(handler->engine);
}
