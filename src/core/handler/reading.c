/* Health and books. */
#include "handler/state.h"

tw_phase tw_handler_phase(const tw_handler *handler) {
    return handler->phase;
}

tw_name tw_handler_symbol_name(const tw_handler *handler, uint32_t symbol) {
    const tw_names *names = &handler->decoding.instruments.symbols;
    return symbol < names->count ? tw_names_text(names, symbol) : (tw_name){0};
}

tw_name tw_handler_session_name(const tw_handler *handler, uint32_t session) {
    if (session >= handler->labels.count)
        return (tw_name){0};
    const char *label =
        (const char *)handler->labels.items + (size_t)session * TW_SESSION_LABEL_SIZE;
    return (tw_name){label, strlen(label)};
}

uint32_t tw_handler_find_symbol(const tw_handler *handler, tw_name name) {
    return tw_name_check(name) == TW_OK
               ? tw_names_find(&handler->decoding.instruments.symbols, 0, name)
               : TW_NO_SYMBOL;
}

/* ---- Freshness ---- */

/* Only progress counts, so `alive_ns` comes from the engine and not from the last receipt. */
static bool is_silent(const tw_handler *handler, int64_t alive_ns, int64_t now_ns) {
    return alive_ns == TW_NO_TIME || handler->timeliness == TW_DELAYED ||
           tw_later(tw_steady_time(handler, now_ns), handler->now_ns) - alive_ns >
               handler->config.silence_ns;
}

bool tw_is_listening(const tw_handler *handler, int64_t now_ns) {
    return handler->phase != TW_PHASE_STOPPED &&
           !is_silent(handler, handler->engine->counters.fresh_ns, now_ns) &&
           !tw_engine_may_have_loss(handler->engine);
}

bool tw_is_level_with_feed(const tw_handler *handler) {
    return handler->phase == TW_PHASE_REALTIME && tw_engine_is_clear(handler->engine);
}

bool tw_handler_keeps_up(const tw_handler *handler, int64_t now_ns) {
    return tw_is_listening(handler, now_ns) && tw_is_level_with_feed(handler) &&
           !handler->driver.has_gap;
}

int64_t tw_handler_silence_threshold(const tw_handler *handler) {
    return handler->config.silence_ns;
}

int64_t tw_handler_last_send_time(const tw_handler *handler) {
    return tw_later((int64_t)handler->last_send_ns, 0);
}

bool tw_book_is_whole(const tw_handler *handler, const tw_kept_book *book, tw_view_kind view) {
    view = tw_has_level_books(handler) ? view : TW_PRICES;
    return book ? tw_view_is_whole(handler, book, view)
                : handler->books.whole_epochs[view] == handler->books.epochs[view];
}

static bool is_proven_early(const tw_handler *handler, const tw_kept_book *book) {
    return book && !book->is_broken && book->proven_at == handler->holes_seen &&
           handler->engine->releasing == tw_engine_newest(handler->engine);
}

/* Early packets may have carried the prices of a book by level past the packets delivered so far.
 */
bool tw_book_is_mid_event(const tw_handler *handler, const tw_kept_book *book) {
    if (!tw_has_level_books(handler))
        return book->book.is_mid_event;
    return book->read_ahead_through >= handler->next
               ? book->early_open_event == handler->early_event
               : book->open_event == handler->decoding.event;
}

tw_status tw_handler_read_book(const tw_handler *handler, uint32_t symbol, int64_t now_ns,
                               tw_book_state *state) {
    if (!tw_handler_symbol_name(handler, symbol).text)
        return TW_MISSING_VALUE;
    const tw_kept_book *book = tw_book_of_symbol(handler, symbol);
    bool listens = tw_is_listening(handler, now_ns) && handler->venue.books != TW_NO_BOOKS &&
                   !(book && book->is_definition_in_doubt),
         is_level = tw_is_level_with_feed(handler);
    *state =
        (tw_book_state){!listens || !(is_level ? tw_book_is_whole(handler, book, TW_PRICES)
                                               : is_proven_early(handler, book)),
                        !listens || !is_level || !tw_book_is_whole(handler, book, TW_ORDERS),
                        book && tw_book_is_mid_event(handler, book),
                        book ? book->book.ts_event : TW_NULL,
                        book ? book->display_factor : 0,
                        book && handler->venue.needs_display_factor && book->display_factor == 0};
    return TW_OK;
}

/* In a market recovery, a book reads as empty until it has been restored or proved. */
static bool is_cleared(const tw_handler *handler, const tw_kept_book *book) {
    return handler->phase == TW_PHASE_MARKET_RECOVERY && !is_proven_early(handler, book) &&
           book->views[TW_PRICES].restored_in != handler->market.id;
}

size_t tw_handler_read_levels(const tw_handler *handler, uint32_t symbol, tw_side side,
                              tw_book_level *levels, size_t room) {
    const tw_kept_book *kept = tw_book_of_symbol(handler, symbol);
    size_t index = (size_t)side - TW_SIDE_BID;
    if (!kept || is_cleared(handler, kept) || index >= TW_BOOK_SIDES)
        return 0;
    if (tw_has_level_books(handler))
        return tw_slots_read(&kept->book.slots[index], tw_book_depth(&kept->book, index), levels,
                             room);
    return index < 2 ? tw_ladder_read(&kept->book.ladders[index], side,
                                      handler->venue.books == TW_BOOKS_BY_ORDER, levels, room)
                     : 0;
}

size_t tw_handler_read_orders(const tw_handler *handler, uint32_t symbol, tw_resting_order *orders,
                              size_t room) {
    const tw_kept_book *kept = tw_book_of_symbol(handler, symbol);
    return kept ? tw_books_read_orders(&handler->books, &kept->book, orders, room) : 0;
}

/* ---- Health ---- */

/* By price or, if the orders alone are recovered, by order. */
static bool survey_books(const tw_handler *handler, tw_book_survey *survey, uint32_t most_books) {
    tw_view_kind view = tw_handler_has(handler, TW_FROM_ORDER_SNAPSHOTS) &&
                                !tw_handler_has(handler, TW_FROM_SNAPSHOTS)
                            ? TW_ORDERS
                            : TW_PRICES;
    bool is_so = tw_book_is_whole(handler, NULL, view);
    for (uint64_t left = tw_min(most_books, handler->books.count); is_so && left; left--) {
        survey->next = survey->next < handler->books.count ? survey->next : 0;
        is_so = tw_book_is_whole(handler, &handler->books.all[survey->next], view);
        survey->next += is_so;
        survey->owed -= survey->owed > 0;
    }
    if (!is_so)
        survey->owed = handler->books.count;
    return is_so && survey->owed == 0;
}

static tw_handler_line_health read_line(const tw_handler *handler, uint32_t index, int64_t now_ns) {
    const tw_engine_counters *counters = &handler->engine->counters;
    const tw_line_counters *line = &counters->lines[index];
    const tw_line_state *state = &handler->lines[index];
    tw_handler_line_health health = {state->last_receipt_ns,
                                     is_silent(handler, line->alive_ns, now_ns),
                                     state->packets,
                                     line->heartbeats,
                                     line->received,
                                     line->wins,
                                     counters->unique - tw_min(counters->unique, line->distinct)};
    return health;
}

void tw_handler_read_leads(const tw_handler *handler, tw_handler_health *health) {
    for (uint32_t line = 0; line < handler->config.line_count; line++)
        tw_histogram_read(handler->engine->counters.lines[line].lead, &health->lines[line].lead,
                          NULL);
}

void tw_handler_glance(const tw_handler *handler, int64_t now_ns, tw_book_survey *survey,
                       uint32_t most_books, tw_handler_health *health) {
    bool has_whole_books =
        handler->venue.books == TW_NO_BOOKS || survey_books(handler, survey, most_books);
    const tw_engine *engine = handler->engine;
    const tw_engine_counters *counters = &engine->counters;
    *health =
        (tw_handler_health){.phase = handler->phase,
                            .is_current = has_whole_books && tw_handler_keeps_up(handler, now_ns),
                            .sessions = counters->sessions,
                            .delivered = handler->delivered,
                            .duplicates = counters->duplicates,
                            .retransmitted = counters->lines[handler->config.line_count].wins,
                            .gaps = counters->gaps,
                            .missing = counters->missing,
                            .too_old = counters->late,
                            .rejected = counters->rejected,
                            .queued = tw_hold_count(&engine->hold) + engine->quarantined_count,
                            .malformed = handler->malformed,
                            .unknown_messages = handler->driver.skipped,
                            .processing_failures = handler->processing_failures,
                            .queue_overflows = handler->queue_overflows,
                            .conflicts = handler->conflicts,
                            .is_delayed = handler->timeliness == TW_DELAYED};
    for (uint32_t line = 0; line < handler->config.line_count; line++)
        health->lines[line] = read_line(handler, line, now_ns);
}

void tw_handler_read_health(const tw_handler *handler, int64_t now_ns, tw_handler_health *health) {
    tw_handler_glance(handler, now_ns, &(tw_book_survey){0}, UINT32_MAX, health);
    tw_handler_read_leads(handler, health);
}
