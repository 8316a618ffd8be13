/* A row puts its symbol on a list, so the usual packet costs one look at each book that it touched.
 * When the trust in the whole channel changes, every symbol is looked at. */
#include "handler/tops.h"

#include "handler/state.h"

static const tw_book_level NO_LEVEL = {TW_NULL, 0, TW_NULL_COUNT, 0};

void tw_tops_lay_out(tw_tops *tops, tw_layout *layout, const tw_handler *handler) {
    tops->known = tw_layout_take(layout, handler->config.max_symbols, sizeof *tops->known);
    tops->changed = tw_layout_take(layout, handler->config.max_symbols, sizeof *tops->changed);
}

void tw_tops_follow(tw_tops *tops, tw_handler *handler) {
    handler->tops = tops;
    tops->has_any_changed = true;
}

/* ---- Noting changes ---- */

TW_INLINE tw_known_top *list(tw_tops *tops, uint32_t symbol) {
    tw_known_top *known = &tops->known[symbol];
    if (!known->is_listed)
        tops->changed[tops->changed_count++] = symbol;
    known->is_listed = true;
    return known;
}

void tw_tops_note_symbol(tw_handler *handler, uint32_t symbol) {
    if (handler->tops && symbol != TW_NO_SYMBOL)
        list(handler->tops, symbol);
}

/* A gap, a reset or an instrument's definition can change books that the row does not name. */
TW_INLINE bool may_change_any_book(const tw_handler *handler, const tw_row *row) {
    return row->kind == TW_ROW_GAP || tw_is_channel_reset(row) ||
           (row->kind == TW_ROW_REFERENCE && tw_has_level_books(handler));
}

/* A row that was read ahead may not have been applied, and it comes again in its turn. */
TW_INLINE bool is_latest_in_book(const tw_handler *handler, const tw_kept_book *book,
                                 const tw_row *row) {
    if (!tw_has_level_books(handler))
        return !(row->flags & TW_FLAG(SUPERSEDED));
    return handler->decoding.is_reading_ahead
               ? row->seq == book->read_ahead_through
               : row->seq >= tw_max(book->read_ahead_through, book->views[TW_PRICES].through);
}

void tw_tops_note_rows(tw_handler *handler, const tw_row *rows, size_t count) {
    for (const tw_row *row = rows; row < rows + count; row++) {
        handler->tops->has_any_changed |= may_change_any_book(handler, row);
        const tw_kept_book *book = tw_book_of_symbol(handler, row->symbol);
        if (!book || book->symbol == TW_NO_SYMBOL || row->kind >= TW_ROW_GAP)
            continue; /* neither a gap row nor a note is a message */
        tw_known_top *known = list(handler->tops, book->symbol);
        if (is_latest_in_book(handler, book, row)) {
            known->seq = row->seq;
            known->ts_recv = row->ts_recv;
        }
    }
}

static void keep_freed_name(tw_handler *handler, uint32_t symbol) {
    tw_name name = tw_handler_symbol_name(handler, symbol);
    char *text = tw_vector_extend(&handler->tops->freed_names, &handler->config.allocator, 1,
                                  name.length + 1);
    if (text)
        ((char *)memcpy(text, name.text, name.length))[name.length] = '\0';
}

/* Symbols keep their order, so none is overwritten before it has been moved. */
void tw_tops_renumber(tw_handler *handler, const uint32_t *numbers, uint32_t count) {
    tw_tops *tops = handler->tops;
    if (!tops)
        return;
    for (uint32_t symbol = 0; symbol < count; symbol++) {
        tw_known_top known = tops->known[symbol];
        tops->known[symbol] = (tw_known_top){0};
        known.is_listed = false;
        if (numbers[symbol] != TW_NO_SYMBOL)
            tops->known[numbers[symbol]] = known;
        else if (known.was_given)
            keep_freed_name(handler, symbol);
    }
    tops->changed_count = 0;
    tops->has_any_changed = true;
}

/* ---- Giving them ---- */

static tw_channel_trust read_trust(const tw_handler *handler, int64_t now_ns) {
    bool is_level = tw_is_level_with_feed(handler),
         can_prove_early = !is_level && tw_has_level_books(handler);
    return (tw_channel_trust){tw_is_listening(handler, now_ns),
                              is_level,
                              can_prove_early &&
                                  handler->engine->releasing == tw_engine_newest(handler->engine),
                              handler->books.epochs[TW_PRICES],
                              handler->books.indirect_doubts,
                              can_prove_early ? handler->holes_seen : 0,
                              handler->phase == TW_PHASE_MARKET_RECOVERY ? handler->market.id : 0};
}

bool tw_tops_are_due(const tw_handler *handler, int64_t now_ns) {
    tw_channel_trust trust = read_trust(handler, now_ns);
    return tw_tops_have_rows(handler->tops) ||
           memcmp(&trust, &handler->tops->trust, sizeof trust) != 0;
}

static tw_top_of_book empty_top(const tw_handler *handler, tw_name name, uint32_t symbol) {
    return (tw_top_of_book){name,
                            NO_LEVEL,
                            NO_LEVEL,
                            .is_stale = true,
                            .channel = handler->config.channel,
                            .ts_event = TW_NULL,
                            .ts_recv = TW_NULL,
                            .handler = handler,
                            .symbol_index = symbol};
}

static bool is_same_level(tw_book_level left, tw_book_level right) {
    return left.price == right.price && left.size == right.size &&
           left.order_count == right.order_count;
}

static bool is_news(const tw_known_top *known, const tw_top_of_book *top) {
    if (!known->was_given)
        return top->bid.level || top->ask.level;
    return !is_same_level(known->bid, top->bid) || !is_same_level(known->ask, top->ask) ||
           known->is_stale != top->is_stale || known->display_factor != top->display_factor;
}

/* In the middle of an event the levels may be crossed, so the last ones that were given stand. Only
 * a loss of trust is news then. */
static void keep_last_levels(const tw_known_top *known, tw_top_of_book *top) {
    top->is_stale |= known->is_stale;
    top->bid = known->bid;
    top->ask = known->ask;
    top->ts_event = known->ts_event;
    top->display_factor = known->display_factor;
    top->lacks_display_factor = known->lacks_display_factor;
}

/* Returns whether the book is in the middle of an event. Once an instrument has a name, its id is
 * left empty and stale, so that each change is given once. */
static bool give_if_changed(tw_handler *handler, uint32_t symbol, int64_t now_ns,
                            const tw_top_sink *sink) {
    tw_known_top *known = &handler->tops->known[symbol];
    const tw_kept_book *book = tw_book_of_symbol(handler, symbol);
    tw_top_of_book top = empty_top(handler, tw_handler_symbol_name(handler, symbol), symbol);
    tw_book_state state = {0};
    if ((!book || book->symbol == symbol) &&
        tw_handler_read_book(handler, symbol, now_ns, &state) == TW_OK) {
        top.is_stale = state.is_stale;
        top.ts_event = state.ts_event;
        top.display_factor = state.display_factor;
        top.lacks_display_factor = state.lacks_display_factor;
        tw_handler_read_levels(handler, symbol, TW_SIDE_BID, &top.bid, 1);
        tw_handler_read_levels(handler, symbol, TW_SIDE_ASK, &top.ask, 1);
    }
    if (TW_UNLIKELY(state.is_mid_event))
        keep_last_levels(known, &top);
    if (is_news(known, &top)) {
        top.ts_recv = known->ts_recv ? known->ts_recv : TW_NULL;
        top.seq = known->seq;
        *known = (tw_known_top){
            top.bid, top.ask,      top.display_factor,       top.ts_event, top.ts_recv, top.seq,
            true,    top.is_stale, top.lacks_display_factor, true};
        sink->top(sink->context, &top);
    }
    return state.is_mid_event;
}

TW_COLD static void give_freed(tw_handler *handler, const tw_top_sink *sink) {
    tw_vector *names = &handler->tops->freed_names;
    for (size_t at = 0; at < names->count;) {
        const char *text = (const char *)names->items + at;
        tw_top_of_book top = empty_top(handler, (tw_name){text, strlen(text)}, TW_NO_SYMBOL);
        sink->top(sink->context, &top);
        at += top.symbol.length + 1;
    }
    names->count = 0;
}

static void list_all(tw_handler *handler) {
    for (uint32_t symbol = 0; symbol < tw_handler_symbol_count(handler); symbol++)
        if (handler->tops->known[symbol].was_given || tw_book_of_symbol(handler, symbol))
            list(handler->tops, symbol);
}

void tw_tops_give(tw_handler *handler, int64_t now_ns, const tw_top_sink *sink) {
    tw_tops *tops = handler->tops;
    tw_channel_trust trust = read_trust(handler, now_ns);
    if (TW_UNLIKELY(tops->has_any_changed || memcmp(&trust, &tops->trust, sizeof trust) != 0)) {
        tops->has_any_changed = false;
        tops->trust = trust;
        give_freed(handler, sink);
        list_all(handler);
    }
    uint32_t left = 0;
    for (uint32_t index = 0; index < tops->changed_count; index++) {
        uint32_t symbol = tops->changed[index];
        if ((tops->known[symbol].is_listed = give_if_changed(handler, symbol, now_ns, sink)))
            tops->changed[left++] = symbol;
    }
    tops->changed_count = left;
}
