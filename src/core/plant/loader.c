/* The loader's incoming side: turns rows to messages. */
#include "plant/loader.h"

#include <stdio.h>

#include "venues/framing.h"

#define FURTHEST_AHEAD_NS (86400 * TW_SECOND_NS)

void tw_loader_set_source(tw_loader *loader, uint32_t index, const tw_handler *handler,
                          const char *protocol, const char *prefix) {
    tw_loader_source *source = &loader->sources[index];
    source->handler = handler;
    source->code =
        (uint8_t)(index << TW_RELAY_VENUE_BITS |
                  (handler ? tw_framing_named(protocol)->protocol : TW_RELAY_OTHER_VENUE));
    snprintf(source->prefix, sizeof source->prefix, "%s", prefix);
}

static bool is_cme(const tw_loader_source *source) {
    return source->code % (1 << TW_RELAY_VENUE_BITS) == TW_PROTOCOL_MDP3;
}

/* ---- Symbols ---- */

TW_NOINLINE static void define(tw_loader *loader, const tw_relay_message *first_use) {
    tw_plant_symbol *symbol = &loader->symbols[first_use->symbol];
    tw_name name = tw_names_text(&loader->names, first_use->symbol);
    tw_relay_message message = {TW_RELAY_SYMBOL, first_use->source, .symbol = first_use->symbol,
                                first_use->ts_event, first_use->ts_recv};
    message.name_length = (uint8_t)name.length;
    message.definition.display_factor = symbol->display_factor;
    memcpy(message.definition.name, name.text, name.length);
    symbol->defined_in = loader->partitions[symbol->partition].epoch;
    /* Padded to the size of a trade, so that a run of full packets is still of one size. */
    tw_loader_add(loader, symbol->partition, &message,
                  tw_max(TW_RELAY_SYMBOL_SIZE + name.length, TW_RELAY_TICK_SIZE));
}

TW_INLINE void send_of_symbol(tw_loader *loader, uint32_t index, uint32_t id, const tw_row *row,
                              tw_relay_message *message) {
    tw_plant_symbol *symbol = &loader->symbols[message->symbol = id];
    message->source = loader->sources[index].code;
    message->ts_event = row->ts_event;
    message->ts_recv = row->ts_recv;
    if (TW_UNLIKELY(row->display_factor != symbol->display_factor) && row->display_factor != 0)
        *symbol = (tw_plant_symbol){row->display_factor, symbol->partition};
    if (TW_UNLIKELY(symbol->defined_in != loader->partitions[symbol->partition].epoch))
        define(loader, message);
    tw_loader_add(loader, symbol->partition, message, TW_RELAY_TICK_SIZE);
}

/* Trades of this symbol, up to the row's time, are in no sum of its name. */
TW_NOINLINE static void spoil(tw_loader *loader, uint32_t index, uint32_t id, const tw_row *row) {
    tw_relay_message gap = {TW_RELAY_GAP, .gap_reason = TW_GAP_LOST,
                            .gap_scope = TW_RELAY_GAP_OF_ONE_SYMBOL, .ts_event_end = row->ts_event};
    send_of_symbol(loader, index, id, &(tw_row){.ts_recv = row->ts_recv}, &gap);
}

/* A CME instrument that traded before it was defined did so under its id, and is now two names. */
TW_NOINLINE static uint32_t admit_row(tw_loader *loader, uint32_t index, const tw_row *row) {
    const tw_loader_source *source = &loader->sources[index];
    uint32_t id_after =
        tw_loader_admit(loader, index, tw_handler_symbol_name(source->handler, row->symbol));
    char text[TW_LONGEST_PREFIX + 16];
    int length =
        snprintf(text, sizeof text, "%s%lu", source->prefix, (unsigned long)row->instrument_id);
    uint32_t former = is_cme(source)
                          ? tw_names_find(&loader->names, 0, (tw_name){text, (size_t)length})
                          : TW_NO_NAME;
    if (id_after < TW_NAME_CLASHES && former != TW_NO_NAME && former != id_after - 1) {
        spoil(loader, index, former, row);
        spoil(loader, index, id_after - 1, row);
    }
    return id_after;
}

/* Returns false if the row's symbol is not relayed. */
TW_INLINE bool relay(tw_loader *loader, uint32_t index, const tw_row *row,
                     tw_relay_message *message) {
    tw_loader_source *source = &loader->sources[index];
    uint32_t *id_after = &source->ids_after[row->symbol];
    if (TW_UNLIKELY(!*id_after))
        *id_after = admit_row(loader, index, row);
    if (TW_LIKELY(*id_after < TW_NAME_CLASHES)) {
        send_of_symbol(loader, index, *id_after - 1, row, message);
        return true;
    }
    tw_counter_add(&source->refused, 1);
    if (*id_after != TW_NOT_RELAYED && row->kind == TW_ROW_TRADE)
        spoil(loader, index, *id_after - TW_NAME_CLASHES - 1, row);
    return false;
}

/* ---- Trades and quotes ---- */

TW_INLINE void take_trade(tw_loader *loader, uint32_t index, const tw_row *row) {
    tw_relay_message message;
    message.type = TW_RELAY_TRADE;
    message.action = row->action;
    message.side = row->side;
    message.trade.price = row->price;
    message.trade.size = row->size;
    message.trade.id = row->trade.id;
    message.trade.conditions = row->trade.conditions;
    message.trade.order_count = row->trade.order_count;
    tw_counter_add(&loader->sources[index].trades, relay(loader, index, row, &message));
}

static tw_top read_top(const tw_loader_source *source, const tw_row *row) {
    tw_book_level bid = {TW_NULL, 0}, ask = {TW_NULL, 0};
    tw_handler_read_levels(source->handler, row->symbol, TW_SIDE_BID, &bid, 1);
    tw_handler_read_levels(source->handler, row->symbol, TW_SIDE_ASK, &ask, 1);
    return (tw_top){bid.price, bid.size, ask.price, ask.size, (row->flags & TW_FLAG(STALE)) != 0};
}

/* The book has had the whole packet already, so one quote covers all its rows for the symbol. */
static void take_book_row(tw_loader *loader, uint32_t index, const tw_row *row) {
    tw_loader_source *source = &loader->sources[index];
    tw_top top = read_top(source, row), *last = &source->tops[row->symbol];
    if (memcmp(&top, last, sizeof top) == 0)
        return;
    *last = top;
    tw_relay_message message = {
        TW_RELAY_QUOTE, .is_stale = (uint8_t)top.is_stale,
        .quote = {top.bid_price, top.bid_size, top.ask_price, top.ask_size}};
    tw_counter_add(&source->quotes, relay(loader, index, row, &message));
}

/* CME's rows by order do not move its prices, and a snapshot's are only part of a book. */
TW_INLINE bool may_move_quote(const tw_loader_source *source, const tw_row *row) {
    return (row->kind == TW_ROW_BOOK || row->kind == TW_ROW_QUOTE) &&
           !(row->flags & (TW_FLAG(SNAPSHOT) | TW_FLAG(SUPERSEDED))) &&
           !(is_cme(source) && row->level == TW_NULL_CODE && row->action != TW_ACTION_CLEAR);
}

/* ---- Gaps and time ---- */

static void send_gap(tw_loader *loader, uint32_t index, int64_t end_ns, int64_t ts_recv) {
    const tw_loader_source *source = &loader->sources[index];
    tw_relay_message message = {TW_RELAY_GAP,
                                source->code,
                                .gap_reason = (uint8_t)source->gap_reason,
                                .gap_scope =
                                    source->has_open_gap ? TW_RELAY_GAP_OF_ALL : TW_RELAY_GAP_AGAIN,
                                .ts_event = source->gap_start_ns,
                                ts_recv,
                                .ts_event_end = tw_later(end_ns, source->gap_start_ns)};
    for (uint32_t partition = 0; partition < loader->config.partition_count; partition++)
        if (loader->partitions[partition].sources >> index & 1)
            tw_loader_add(loader, partition, &message, TW_RELAY_GAP_SIZE);
}

/* It is told at once, and again when the next message shows how far it reached. */
static void open_gap(tw_loader *loader, uint32_t index, const tw_row *row) {
    tw_loader_source *source = &loader->sources[index];
    source->gap_start_ns = source->event_ns;
    source->gap_reason = row->event;
    source->has_open_gap = true;
    tw_counter_add(&source->gaps, 1);
    send_gap(loader, index, tw_source_time(source, row->ts_proc), row->ts_recv);
}

TW_INLINE bool tells_the_time(const tw_row *row) {
    return row->ts_event > 0 && row->ts_event - FURTHEST_AHEAD_NS < row->ts_proc &&
           row->kind != TW_ROW_REFERENCE && !(row->flags & (TW_FLAG(SNAPSHOT) | TW_FLAG(RESENT)));
}

static void note_time(tw_loader_source *source, const tw_row *row) {
    int64_t confirmed_ns = row->ts_event < source->latest_ns ? row->ts_event : source->latest_ns;
    source->latest_ns = row->ts_event;
    if (confirmed_ns > source->event_ns) {
        source->event_ns = confirmed_ns;
        source->event_seen_ns = row->ts_proc;
    }
}

/* A packet's symbols are fetched together, so that the misses overlap. */
TW_INLINE void foresee(const tw_loader *loader, const tw_loader_source *source, const tw_row *rows,
                       size_t count) {
    for (const tw_row *row = rows; row < rows + count; row++) {
        uint32_t id =
            row->symbol == TW_NO_SYMBOL ? TW_NOT_RELAYED : source->ids_after[row->symbol] - 1;
        if (id < loader->config.max_symbols)
            __builtin_prefetch(&loader->symbols[id]);
    }
}

void tw_loader_take(tw_loader *loader, uint32_t index, const tw_row *rows, size_t count) {
    tw_loader_source *source = &loader->sources[index];
    foresee(loader, source, rows, count);
    for (const tw_row *row = rows; row < rows + count; row++) {
        if (TW_UNLIKELY(source->has_open_gap) && tells_the_time(row)) {
            source->has_open_gap = false;
            send_gap(loader, index, row->ts_event, row->ts_recv);
        }
        if (TW_UNLIKELY(row->symbol == TW_NO_SYMBOL)) {
            if (row->kind == TW_ROW_GAP)
                open_gap(loader, index, row);
        } else if (row->kind == TW_ROW_TRADE) {
            take_trade(loader, index, row);
        } else if (loader->config.sends_quotes && may_move_quote(source, row)) {
            take_book_row(loader, index, row);
        }
    }
    if (tells_the_time(&rows[count - 1]))
        note_time(source, &rows[count - 1]);
}

/* ---- A source with no handler ---- */

bool tw_loader_name_symbol(tw_loader *loader, uint32_t source, uint32_t symbol, tw_name name) {
    return (loader->sources[source].ids_after[symbol] = tw_loader_admit(loader, source, name)) !=
           TW_NOT_RELAYED;
}

void tw_loader_tell_gap(tw_loader *loader, uint32_t source, const tw_row *gap) {
    tw_relay_message message = {TW_RELAY_GAP, .gap_reason = gap->event,
                                .gap_scope = TW_RELAY_GAP_OF_ONE_SYMBOL,
                                .ts_event_end = gap->span.ts_event_end};
    tw_counter_add(&loader->sources[source].gaps, relay(loader, source, gap, &message));
}

void tw_loader_tell_doubt(tw_loader *loader, uint32_t source, const tw_row *row, bool is_doubted) {
    relay(loader, source, row, &(tw_relay_message){TW_RELAY_DOUBT, .is_stale = is_doubted});
}
