/* Follows rows, events and gaps. */
#include "export/steps.h"

TW_INLINE tw_exported_book **books_of(const tw_exported_channel *channel) {
    return channel->books.items;
}

TW_INLINE bool writes_books(const tw_exporter *exporter) {
    return exporter->writes_orders || exporter->depth;
}

void tw_exporter_add_channel(tw_exporter *exporter) {
    tw_exported_channel *channel =
        tw_vector_append(&exporter->channels, &exporter->allocator, sizeof *channel);
    exporter->lacks_memory |= !channel;
    if (channel)
        *channel = (tw_exported_channel){.session = TW_NO_SESSION,
                                         .late_until_ns = TW_NULL,
                                         .doubted_until_ns = TW_NULL,
                                         .last_trade_ns = TW_NULL,
                                         .latest.ts_event = TW_NULL};
}

void tw_exporter_destroy(tw_exporter *exporter) {
    for (size_t index = 0; index < exporter->channels.count; index++) {
        tw_exported_channel *channel = tw_export_channel(exporter, index);
        for (size_t place = 0; place < channel->books.count; place++)
            if (books_of(channel)[place])
                tw_release(&exporter->allocator, books_of(channel)[place]);
        tw_vector_release(&channel->books, &exporter->allocator);
    }
    tw_vector *vectors[] = {&exporter->channels, &exporter->records, &exporter->levels,
                            &exporter->snapshot};
    for (size_t index = 0; index < sizeof vectors / sizeof *vectors; index++)
        tw_vector_release(vectors[index], &exporter->allocator);
}

/* ---- Books ---- */

/* Null if the book has ended. Its place may then have gone to another. */
static const tw_kept_book *kept_book(const tw_replica *replica, const tw_exported_book *shown) {
    const tw_kept_book *book = replica->books->all + shown->index;
    if (shown->index >= replica->books->count || book->symbol == TW_NO_SYMBOL)
        return NULL;
    bool is_same = replica->config.books == TW_BOOKS_BY_LEVEL
                       ? book->instrument_id == shown->instrument_id
                       : book->symbol == shown->own_symbol;
    return is_same ? book : NULL;
}

static bool is_stale(const tw_exporter *exporter, const tw_book_state *state) {
    return exporter->writes_orders ? state->orders_are_stale : state->is_stale;
}

/* Brings a reader's book up to date, and ends its event unless it `may_go_on` and does. */
static void settle_as(tw_exporter *exporter, tw_exported_book *shown, const tw_kept_book *book,
                      const tw_row *by, bool may_go_on) {
    tw_book_state state = tw_replica_book_state(exporter->playback->replicas[shown->channel], book);
    bool is_mid_event = may_go_on && state.is_mid_event, stale = is_stale(exporter, &state);
    if (tw_export_channel(exporter, shown->channel)->has_started) {
        if (exporter->writes_orders)
            tw_export_settle_orders(exporter, shown, book, by, stale);
        else
            tw_export_settle_levels(exporter, shown, book, by, stale, is_mid_event);
    }
    if (!is_mid_event)
        tw_export_end_event(exporter, shown);
    shown->is_listed = book != NULL;
}

static void settle(tw_exporter *exporter, tw_exported_book *shown, const tw_row *by,
                   bool may_go_on) {
    const tw_replica *replica = exporter->playback->replicas[shown->channel];
    if (shown->is_listed)
        settle_as(exporter, shown, kept_book(replica, shown), by, may_go_on);
}

/* Call it when the channel's next event begins. On a feed that marks the end of every event, a book
 * that has not had that mark stays open. */
static void end_events(tw_exporter *exporter, size_t index) {
    const tw_replica *replica = exporter->playback->replicas[index];
    tw_exported_channel *channel = tw_export_channel(exporter, index);
    bool ends_by_time = !replica->config.venue || replica->config.books == TW_BOOKS_BY_LEVEL;
    for (tw_exported_book *shown; (shown = channel->open); shown->is_open = false) {
        channel->open = shown->next_open;
        settle(exporter, shown, &shown->cause, !ends_by_time);
    }
}

static bool has_moved_on(const tw_exported_channel *channel, const tw_replica *replica) {
    return memcmp(channel->epochs, replica->books->epochs, sizeof channel->epochs) != 0 ||
           channel->indirect_doubts != replica->books->indirect_doubts ||
           channel->session != replica->session;
}

/* After something that befalls the whole channel. A gap cannot change books that are all stale. */
TW_COLD static void settle_all(tw_exporter *exporter, const tw_row *by, bool is_after_gap) {
    const tw_replica *replica = exporter->playback->replicas[by->channel];
    tw_exported_channel *channel = tw_export_channel(exporter, by->channel);
    bool changes_nothing =
        is_after_gap && !channel->may_have_whole_books && channel->session == replica->session;
    memcpy(channel->epochs, replica->books->epochs, sizeof channel->epochs);
    channel->indirect_doubts = replica->books->indirect_doubts;
    channel->session = replica->session;
    channel->needs_check = channel->may_have_whole_books = false;
    for (size_t index = 0; !changes_nothing && index < channel->books.count; index++) {
        tw_exported_book *shown = books_of(channel)[index];
        if (shown && shown->is_listed) {
            settle(exporter, shown, by, true);
            channel->may_have_whole_books |= !shown->was_flagged;
        }
    }
}

/* A file that starts late begins with each book as it stands. */
TW_COLD static void start_channel(tw_exporter *exporter, uint16_t index) {
    int64_t start_ns = exporter->playback->start_ns;
    tw_exported_channel *channel = tw_export_channel(exporter, index);
    tw_row by = {.ts_event = start_ns,
                 .ts_recv = start_ns,
                 .ts_proc = start_ns,
                 .seq = channel->latest.seq,
                 .channel = index};
    size_t first = exporter->records.count;
    channel->has_started = true;
    settle_all(exporter, &by, false);
    for (size_t place = first; place < exporter->records.count; place++)
        ((tw_exported *)exporter->records.items)[place].flags |= TW_EXPORT_SNAPSHOT;
}

static tw_exported_book *make_room(tw_exporter *exporter, tw_exported_channel *channel,
                                   size_t index) {
    if (index >= channel->books.count) {
        size_t more = index + 1 - channel->books.count, size = sizeof(tw_exported_book *);
        void *added = tw_vector_extend(&channel->books, &exporter->allocator, size, more);
        if (!added)
            return NULL;
        memset(added, 0, more * size);
    }
    size_t size = sizeof(tw_exported_book) + 2 * exporter->depth * sizeof(tw_book_level);
    if (!books_of(channel)[index])
        books_of(channel)[index] = tw_allocate_zeroed(&exporter->allocator, size);
    return books_of(channel)[index];
}

/* Returns what has been said of the row's book, or null if that book is not selected. */
static tw_exported_book *open_book(tw_exporter *exporter, const tw_row *row,
                                   const tw_kept_book *book) {
    const tw_replica *replica = exporter->playback->replicas[row->channel];
    tw_exported_channel *channel = tw_export_channel(exporter, row->channel);
    size_t index = (size_t)(book - replica->books->all);
    tw_exported_book *shown = index < channel->books.count ? books_of(channel)[index] : NULL;
    if (shown && shown->is_listed &&
        (!kept_book(replica, shown) ||
         (shown->symbol != row->symbol && replica->config.books != TW_BOOKS_BY_LEVEL)))
        settle_as(exporter, shown, NULL, row, false);
    if (TW_UNLIKELY(!shown || !shown->is_listed)) {
        if (book->symbol == TW_NO_SYMBOL || !tw_replica_selects_book(replica, row))
            return NULL;
        if (!(shown = make_room(exporter, channel, index))) {
            exporter->lacks_memory = true;
            return NULL;
        }
        *shown = (tw_exported_book){.next_open = shown->next_open,
                                    .is_open = shown->is_open,
                                    .index = (uint32_t)index,
                                    .channel = row->channel,
                                    .is_listed = true};
    }
    shown->symbol = row->symbol;
    shown->own_symbol = book->symbol;
    shown->instrument_id = row->instrument_id;
    shown->display_factor = row->display_factor;
    return shown;
}

/* The book that a row is about to change, if it exists. */
static const tw_kept_book *find_book(const tw_replica *replica, const tw_row *row) {
    if (replica->config.books == TW_NO_BOOKS || row->symbol >= replica->config.most_indexes)
        return NULL;
    if (replica->config.books == TW_BOOKS_BY_LEVEL)
        return row->instrument_id ? tw_book_of_instrument(replica->handler, row->instrument_id)
                                  : NULL;
    return tw_book_of_symbol(replica->handler,
                             (uint32_t)replica->symbols[row->symbol].own_after - 1);
}

/* ---- Trades and gaps ---- */

static void write_trade(tw_exporter *exporter, tw_exported_book *shown, const tw_row *row) {
    const tw_replica *replica = exporter->playback->replicas[row->channel];
    tw_exported_channel *channel = tw_export_channel(exporter, row->channel);
    bool is_flagged = channel->owes_flag || row->ts_event <= channel->doubted_until_ns;
    tw_exported *record;
    if (shown) {
        tw_book_state state = tw_replica_book_state(replica, kept_book(replica, shown));
        is_flagged |= exporter->depth && (state.is_stale || shown->was_flagged);
        record = tw_export_write(exporter, shown, row, 'T', is_flagged);
        shown->has_begun |= exporter->depth > 0;
    } else {
        is_flagged |= exporter->depth && tw_replica_book_state(replica, NULL).is_stale;
        bool is_last = writes_books(exporter) || row->flags & TW_FLAG(END_OF_EVENT);
        record = tw_export_append(exporter, row, 'T');
        record->flags = (is_flagged ? TW_EXPORT_BAD_BOOK : 0) | (is_last ? TW_EXPORT_LAST : 0);
        if (channel->owes_flag)
            channel->last_loss = exporter->drained + exporter->records.count;
    }
    record->side = tw_export_side(row->side);
    record->price = row->price;
    record->size = row->size;
    record->trade_id = row->trade.id;
    if (tw_export_is_scaled(exporter, record)) {
        channel->owes_flag = false;
        channel->last_trade_ns = row->ts_event;
    }
}

/* Shares that are not printable are printed again in a cross. A trade that was resent may repeat an
 * earlier one, so it is left out, as a doubt. */
static void follow_trade(tw_exporter *exporter, tw_exported_book *shown, const tw_row *row) {
    bool is_amendment = row->action == TW_ACTION_CANCEL || row->action == TW_ACTION_CORRECT;
    bool has_values = row->price != TW_NULL && row->size != TW_NULL;
    if (row->action == TW_ACTION_NEW &&
        (row->trade.conditions & TW_CONDITION(NON_PRINTABLE) || !row->size))
        return;
    if (row->flags & TW_FLAG(RESENT) || row->symbol == TW_NO_SYMBOL ||
        (row->action != TW_ACTION_CANCEL && !has_values) ||
        (is_amendment ? !row->trade.id : row->action != TW_ACTION_NEW)) {
        exporter->unusable_trades++;
        tw_export_channel(exporter, row->channel)->owes_flag = true;
    } else if (is_amendment) {
        uint8_t action = row->action == TW_ACTION_CANCEL ? TW_EXPORT_CANCELS : TW_EXPORT_CORRECTS;
        tw_exported *record = tw_export_append(exporter, row, action);
        record->trade_id = row->trade.id;
        record->price = row->price;
        record->size = row->size;
    } else {
        write_trade(exporter, shown, row);
    }
}

static tw_exported *doubt_earlier(tw_exporter *exporter, uint16_t channel, int64_t start_ns,
                                  int64_t end_ns) {
    tw_row by = {.ts_event = start_ns, .channel = channel};
    tw_exported *doubt = tw_export_append(exporter, &by, TW_EXPORT_DOUBTS);
    doubt->price = end_ns;
    return doubt;
}

static void doubt_trades_until(tw_exported_channel *channel, int64_t end_ns) {
    channel->owes_flag = true;
    channel->doubted_until_ns = tw_later(channel->doubted_until_ns, end_ns);
}

/* A late start needs no flag if the file's own start can state it. That is decided at the channel's
 * first message. */
TW_COLD static void follow_gap(tw_exporter *exporter, const tw_row *row) {
    tw_exported_channel *channel = tw_export_channel(exporter, row->channel);
    int64_t end_ns = row->span.ts_event_end;
    exporter->gap_counts[tw_min(row->event, TW_GAP_UNWRITTEN)]++;
    if (end_ns != TW_NULL && end_ns < exporter->playback->start_ns)
        return;
    if (row->event == TW_GAP_LATE_JOIN && !channel->has_message && end_ns != TW_NULL) {
        channel->late_until_ns = tw_later(channel->late_until_ns, end_ns);
        return;
    }
    if (row->event == TW_GAP_CONFLICT) {
        end_ns = end_ns == TW_NULL ? INT64_MAX : end_ns;
        tw_exported *doubt = doubt_earlier(exporter, row->channel, row->ts_event, end_ns);
        doubt->seq = row->seq;
        doubt->order_id = row->span.last;
    }
    doubt_trades_until(channel, end_ns);
}

TW_COLD static void hear_channel(tw_exporter *exporter, tw_exported_channel *channel,
                                 const tw_row *row) {
    channel->has_message = true;
    if (exporter->first_ns == TW_NULL)
        exporter->first_ns = tw_later(row->ts_event, row->ts_recv);
    if (channel->late_until_ns > exporter->first_ns)
        doubt_trades_until(channel, channel->late_until_ns);
    else
        exporter->late_ns = tw_later(exporter->late_ns, channel->late_until_ns);
}

/* ---- Messages ---- */

static void prepare(tw_exporter *exporter, const tw_row *row) {
    tw_exported_channel *channel = tw_export_channel(exporter, row->channel);
    if (TW_UNLIKELY(!channel->has_message))
        hear_channel(exporter, channel, row);
    if (TW_UNLIKELY(!channel->has_started) && row->ts_event >= exporter->playback->start_ns)
        start_channel(exporter, row->channel);
    if (TW_UNLIKELY(channel->needs_check)) {
        tw_row by = *row;
        by.ts_event = tw_later(by.ts_event, channel->latest.ts_event);
        settle_all(exporter, &by, true);
    }
}

/* The row that clears the books of a new session has no time. A loss before it must be shown first,
 * and at the time when the loss ended, if that is known. */
TW_COLD static void prepare_for_timeless(tw_exporter *exporter, tw_row *row) {
    tw_exported_channel *channel = tw_export_channel(exporter, row->channel);
    tw_row by = channel->latest;
    bool still_owes = channel->owes_flag && channel->doubted_until_ns < by.ts_event;
    row->ts_event = by.ts_event;
    if (channel->doubted_until_ns != INT64_MAX)
        by.ts_event = tw_later(by.ts_event, channel->doubted_until_ns);
    if (channel->needs_check && channel->has_message)
        settle_all(exporter, &by, true);
    channel->owes_flag |= still_owes;
}

static void follow_book(tw_exporter *exporter, tw_exported_book *shown, const tw_row *row) {
    tw_exported_channel *channel = tw_export_channel(exporter, row->channel);
    bool changes_book = row->kind == TW_ROW_BOOK || row->kind == TW_ROW_QUOTE;
    shown->cause = *row;
    shown->has_rows |= changes_book;
    if (row->flags & TW_FLAG(LAST_IN_EVENT)) {
        settle(exporter, shown, row, true);
    } else if (!shown->is_open && (changes_book || shown->has_begun || shown->unended_record)) {
        shown->is_open = true;
        shown->next_open = channel->open;
        channel->open = shown;
    }
}

static void take_message(tw_exporter *exporter, tw_exported_channel *channel) {
    tw_playback *playback = exporter->playback;
    const tw_replica *replica = playback->replicas[playback->next->channel];
    tw_row row = *playback->next;
    bool has_time = row.ts_event != TW_NULL;
    if (TW_LIKELY(has_time))
        prepare(exporter, &row);
    else
        prepare_for_timeless(exporter, &row);
    bool is_order = exporter->writes_orders && row.kind == TW_ROW_BOOK && channel->has_started &&
                    row.level == TW_NULL_CODE && row.symbol != TW_NO_SYMBOL;
    const tw_kept_book *book = writes_books(exporter) ? find_book(replica, &row) : NULL;
    bool had_orders = book && book->book.newest_order;
    tw_resting_order before[2] = {{0}, {0}};
    if (is_order) {
        before[0] = tw_export_find_order(replica, book, row.book.order_id);
        if (row.action == TW_ACTION_REPLACE)
            before[1] = tw_export_find_order(replica, book, row.book.previous_order_id);
    }
    bool is_given = tw_playback_take(playback);
    if (has_time && row.ts_event >= channel->latest.ts_event)
        channel->latest = row;
    if (TW_UNLIKELY(has_moved_on(channel, replica) ||
                    (row.symbol == TW_NO_SYMBOL && row.kind == TW_ROW_BOOK))) {
        if (has_time)
            settle_all(exporter, &channel->latest, false);
        else /* its effect is written at the time of the next message */
            channel->needs_check = channel->may_have_whole_books = true;
    }
    book = writes_books(exporter) && playback->changed ? playback->changed : book;
    tw_exported_book *shown = book ? open_book(exporter, &row, book) : NULL;
    if (row.kind == TW_ROW_TRADE && is_given && channel->has_started)
        follow_trade(exporter, shown, &row);
    if (shown && is_order && (shown->has_begun || !had_orders)) {
        tw_book_state state = tw_replica_book_state(replica, book);
        tw_export_order_change(exporter, shown, book, &row, before, state.orders_are_stale);
    }
    if (shown)
        follow_book(exporter, shown, &row);
}

tw_playback_need tw_exporter_run(tw_exporter *exporter, size_t enough) {
    tw_playback *playback = exporter->playback;
    while (exporter->records.count < enough && TW_LIKELY(!exporter->lacks_memory)) {
        tw_playback_need need = tw_playback_peek(playback);
        if (TW_UNLIKELY(need != TW_NEEDS_NOTHING))
            return need;
        const tw_row *row = playback->next;
        tw_exported_channel *channel = tw_export_channel(exporter, row->channel);
        if (TW_UNLIKELY(row->kind >= TW_ROW_GAP)) {
            channel->needs_check = true;
            if (tw_playback_take(playback) && row->kind == TW_ROW_GAP)
                follow_gap(exporter, row);
            continue;
        }
        if (channel->open && tw_replica_begins_event(playback->replicas[row->channel], row))
            end_events(exporter, row->channel);
        if (TW_UNLIKELY(row->ts_event >= playback->end_ns))
            tw_playback_take(playback);
        else
            take_message(exporter, channel);
    }
    return TW_NEEDS_NOTHING;
}

/* A loss that no later record can show is put on the channel's last trade. */
void tw_exporter_finish(tw_exporter *exporter) {
    for (uint16_t index = 0; index < exporter->channels.count; index++) {
        tw_exported_channel *channel = tw_export_channel(exporter, index);
        const tw_replica *replica = exporter->playback->replicas[index];
        if (!replica->config.venue || replica->is_in_last_message)
            end_events(exporter, index);
        for (const tw_exported_book *shown = channel->open; shown; shown = shown->next_open)
            settle(exporter, books_of(channel)[shown->index], &shown->cause, true);
        if (!channel->has_message)
            continue;
        if (!channel->has_started)
            start_channel(exporter, index);
        if (channel->needs_check)
            settle_all(exporter, &channel->latest, true);
        if (channel->owes_flag && channel->last_trade_ns != TW_NULL)
            doubt_earlier(exporter, index, channel->last_trade_ns, channel->last_trade_ns);
    }
}
