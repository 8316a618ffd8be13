/* A replica's layout, and its names. */
#include "handler/replica.h"
#include "handler/state.h"

static tw_handler_config handler_config(const tw_replica_config *config) {
    tw_handler_config made = {.origins = config->origins,
                              .max_orders = config->max_orders,
                              .max_symbols = config->max_symbols,
                              .allocator = config->allocator};
    TW_OR_ELSE(made.max_orders, TW_USUAL_MAX_ORDERS);
    TW_OR_ELSE(made.max_symbols, TW_USUAL_MAX_SYMBOLS);
    if (config->books == TW_NO_BOOKS)
        made.max_symbols = 1;
    if (config->books == TW_NO_BOOKS || config->books == TW_BOOKS_BY_PRICE)
        made.max_orders = 1;
    return made;
}

/* With a null base it only measures. The engine stays all zeros. */
static tw_replica *lay_out(tw_layout *layout, const tw_replica_config *config) {
    tw_handler_config settings = handler_config(config);
    tw_replica *replica = tw_layout_take(layout, 1, sizeof *replica);
    tw_handler *handler = tw_layout_take(layout, 1, sizeof *handler);
    tw_engine *engine = tw_layout_take(layout, 1, sizeof *engine);
    tw_row_symbol *symbols = tw_layout_take(layout, config->most_indexes, sizeof *symbols);
    tw_lay_out_books(handler, layout, config->books, &settings);
    if (!replica)
        return NULL;
    handler->config = settings;
    handler->engine = engine;
    *replica = (tw_replica){*config,
                            handler,
                            &handler->books,
                            symbols,
                            .session = TW_NO_SESSION,
                            .previous_session = TW_NO_SESSION,
                            .doubted_session = TW_NO_SESSION,
                            .unfinished_seq = UINT64_MAX,
                            .event = 1,
                            .event_ns = TW_NULL};
    return replica;
}

size_t tw_replica_size(const tw_replica_config *config) {
    tw_layout layout = {0};
    lay_out(&layout, config);
    return layout.used;
}

static void pass_on_event(void *context, const tw_handler_event *event) {
    const tw_replica *replica = context;
    if (replica->config.event)
        replica->config.event(replica->config.context, event);
}

static bool renumber(void *context, const uint32_t *numbers, uint32_t count) {
    (void)numbers, (void)count;
    tw_replica_forget_names(context);
    return true;
}

tw_replica *tw_replica_init(void *memory, const tw_replica_config *config) {
    tw_replica *replica = lay_out(&(tw_layout){.base = memory}, config);
    tw_handler *handler = replica->handler;
    handler->venue.books = config->books;
    handler->books.has_ids_per_book = !config->venue;
    handler->venue.needs_display_factor = config->venue && config->venue->needs_display_factor;
    handler->sink = (tw_handler_sink){.event = pass_on_event, .context = replica};
    handler->phase = TW_PHASE_REALTIME;
    tw_init_books(handler);
    tw_handler_allow_freeing(handler, renumber);
    return replica;
}

void tw_replica_destroy(tw_replica *replica) {
    tw_drop_books(replica->handler);
}

/* ---- Names ---- */

bool tw_replica_selects(const tw_replica *replica, tw_name name) {
    const tw_names *selection = replica->config.selection;
    return !selection || (name.text && tw_names_find(selection, 0, name) != TW_NO_NAME);
}

uint32_t tw_replica_open_symbol(tw_replica *replica, tw_name name) {
    uint32_t symbol;
    return tw_name_check(name) == TW_OK &&
                   tw_names_open(&replica->handler->decoding.instruments.symbols, 0, name,
                                 &symbol) == TW_OK
               ? symbol
               : TW_NO_SYMBOL;
}

/* An instrument that goes by id may be given a selected name later, so all of those have books.
 * Only a new name can fill the table, so this is the one place that looks for ended symbols. */
void tw_replica_name(tw_replica *replica, uint32_t symbol, tw_name name) {
    bool is_selected = tw_replica_selects(replica, name);
    uint32_t own = TW_NO_SYMBOL;
    if (replica->config.books == TW_BOOKS_BY_LEVEL ||
        (is_selected && replica->config.books != TW_NO_BOOKS)) {
        replica->handler->driver.event_ns = replica->event_ns;
        tw_free_symbols_if_due(replica->handler);
        own = tw_replica_open_symbol(replica, name);
    }
    replica->symbols[symbol] = (tw_row_symbol){(own + 1) & 0x3fffffff, true, is_selected};
    replica->symbol_count = (uint32_t)tw_max(replica->symbol_count, symbol + 1);
}

void tw_replica_forget_names(tw_replica *replica) {
    memset(replica->symbols, 0, replica->symbol_count * sizeof *replica->symbols);
    replica->symbol_count = replica->next_to_copy = 0;
}

/* A display factor that has gone again was withdrawn, because its definition was in conflict. */
tw_instrument *tw_replica_open_instrument(tw_replica *replica, uint32_t id, uint32_t symbol,
                                          double display_factor) {
    tw_handler *handler = replica->handler;
    tw_instrument *instrument = tw_instruments_open(&handler->decoding.instruments, id);
    if (!instrument)
        return NULL;
    bool is_withdrawn =
        symbol == instrument->symbol && instrument->display_factor > 0 && !(display_factor > 0);
    instrument->symbol = symbol;
    instrument->display_factor = display_factor;
    instrument->is_selected =
        tw_replica_selects(replica, tw_handler_symbol_name(handler, instrument->id_symbol));
    instrument->is_described = true;
    if (instrument->book_after)
        tw_describe_book(handler, instrument, symbol, display_factor);
    if (is_withdrawn) {
        instrument->depth = instrument->implied_depth = 0;
        tw_doubt_definition(handler, instrument);
    }
    return instrument;
}

bool tw_replica_selects_book(const tw_replica *replica, const tw_row *row) {
    if (!replica->config.selection || replica->symbols[row->symbol].is_selected)
        return true;
    const tw_instrument *instrument =
        tw_instruments_find(&replica->handler->decoding.instruments, row->instrument_id);
    return instrument && instrument->is_selected;
}
