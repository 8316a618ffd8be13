#include "depth/sampler.h"

#include "handler/state.h"

#define NO_BOOK UINT32_MAX
#define SECOND_NS INT64_C(1000000000)
#define HOUR_NS (3600 * SECOND_NS)
#define DAY_NS (24 * HOUR_NS)

enum {
    BOTH_SIDES = 2,
    ROWS_PREFETCHED = 20,
    MOST_ROWS_READ_AHEAD = 256
};

/* The row that a change is put down to. */
typedef struct cause {
    int64_t ts_event, ts_recv, seq;
} cause;

TW_INLINE tw_sampled_channel *channel_at(const tw_sampler *sampler, size_t index) {
    return (tw_sampled_channel *)sampler->channels.items + index;
}

TW_INLINE tw_shown_book **books_of(const tw_sampled_channel *channel) {
    return channel->books.items;
}

bool tw_sampler_add_channel(tw_sampler *sampler, uint8_t price_decimals, uint8_t size_decimals) {
    tw_sampled_channel *channel =
        tw_vector_append(&sampler->channels, &sampler->allocator, sizeof *channel);
    if (channel)
        *channel = (tw_sampled_channel){.next_sample_ns = sampler->first_sample_ns,
                                        .last_ns = TW_NULL,
                                        .heard_until_ns = INT64_MAX,
                                        .unsure_until_ns = TW_NULL,
                                        .session = TW_NO_SESSION,
                                        .price_decimals = price_decimals,
                                        .size_decimals = size_decimals};
    return channel != NULL;
}

int64_t tw_sampler_last_ns(const tw_sampler *sampler) {
    int64_t last_ns = TW_NULL;
    for (size_t index = 0; index < sampler->channels.count; index++)
        last_ns = tw_later(last_ns, channel_at(sampler, index)->last_ns);
    return last_ns;
}

void tw_sampler_destroy(tw_sampler *sampler) {
    for (size_t index = 0; index < sampler->channels.count; index++) {
        tw_sampled_channel *channel = channel_at(sampler, index);
        for (size_t place = 0; place < channel->books.count; place++)
            if (books_of(channel)[place])
                tw_release(&sampler->allocator, books_of(channel)[place]);
        tw_vector_release(&channel->books, &sampler->allocator);
    }
    tw_vector_release(&sampler->channels, &sampler->allocator);
}

/* ---- Rows that are due ---- */

TW_INLINE void make_due(tw_sampler *sampler, tw_shown_book *shown) {
    if (shown->next_due || shown == sampler->last_due)
        return;
    *(sampler->last_due ? &sampler->last_due->next_due : &sampler->first_due) = shown;
    sampler->last_due = shown;
}

/* Returns false if the columns are full before all are written. */
TW_INLINE bool write_due(tw_sampler *sampler) {
    for (tw_shown_book *shown; (shown = sampler->first_due);) {
        if (TW_UNLIKELY(sampler->columns.count == sampler->columns.capacity))
            return false;
        tw_shown_write(shown, sampler->format.depth,
                       sampler->due_ns == TW_NULL ? shown->ts_event : sampler->due_ns,
                       shown->is_stale || sampler->are_due_stale, &sampler->columns);
        sampler->first_due = shown->next_due;
        shown->next_due = NULL;
    }
    sampler->last_due = NULL;
    sampler->due_ns = TW_NULL;
    sampler->are_due_stale = false;
    return true;
}

/* ---- Keeping the shown books up to date ---- */

TW_INLINE void note_change(tw_sampler *sampler, tw_shown_book *shown, cause by) {
    const tw_playback *playback = sampler->playback;
    shown->ts_event = by.ts_event;
    shown->ts_recv = by.ts_recv;
    shown->seq = by.seq;
    shown->is_listed = true;
    channel_at(sampler, shown->channel)->may_be_current |= !shown->is_stale;
    if (sampler->follows_events && by.ts_event >= playback->start_ns &&
        by.ts_event < playback->end_ns)
        make_due(sampler, shown);
}

/* A book that ended with its session is empty until its symbol's next update. */
TW_INLINE const tw_kept_book *kept_book(const tw_sampler *sampler, const tw_shown_book *shown) {
    const tw_books *books = sampler->playback->replicas[shown->channel]->books;
    return shown->index == NO_BOOK ? NULL : &books->all[shown->index];
}

/* Only `side` can have changed, unless it is BOTH_SIDES. */
TW_INLINE void show(tw_sampler *sampler, tw_shown_book *shown, const tw_book_state *state,
                    size_t side, cause by) {
    static const tw_book empty;
    const tw_replica *replica = sampler->playback->replicas[shown->channel];
    const tw_book *book = shown->index == NO_BOOK ? &empty : &kept_book(sampler, shown)->book;
    bool sums_orders = replica->config.books == TW_BOOKS_BY_ORDER;
    bool differs = shown->is_stale != state->is_stale;
    shown->is_stale = state->is_stale;
    shown->is_unscaled = state->lacks_display_factor;
    if (TW_UNLIKELY(shown->display_factor != state->display_factor)) {
        const tw_sampled_channel *channel = channel_at(sampler, shown->channel);
        shown->display_factor = state->display_factor;
        tw_shown_set_units(shown, sampler->format, channel->price_decimals, channel->size_decimals);
        differs |= shown->is_listed;
    }
    differs |= tw_shown_copy_side(shown, sampler->format, book, side % 2, sums_orders);
    if (side == BOTH_SIDES)
        differs |= tw_shown_copy_side(shown, sampler->format, book, 1, sums_orders);
    if (differs)
        note_change(sampler, shown, by);
}

static tw_book_state state_of(const tw_sampler *sampler, const tw_shown_book *shown) {
    const tw_replica *replica = sampler->playback->replicas[shown->channel];
    return tw_replica_book_state(replica, kept_book(sampler, shown));
}

/* When an instrument is deleted, its book shows as empty for one last row. */
static void show_whole(tw_sampler *sampler, tw_shown_book *shown, cause by) {
    const tw_kept_book *book = kept_book(sampler, shown);
    tw_book_state state = state_of(sampler, shown);
    bool is_deleted = book && book->symbol == TW_NO_SYMBOL;
    if (is_deleted) {
        state.is_stale = shown->is_stale;
        state.display_factor = shown->display_factor;
        state.lacks_display_factor = shown->is_unscaled;
    }
    show(sampler, shown, &state, BOTH_SIDES, by);
    shown->is_listed &= !is_deleted;
}

/* Where an event ends by its time, its last row need not say so. */
static void end_event(tw_sampler *sampler, tw_sampled_channel *channel) {
    for (tw_shown_book *shown; (shown = channel->open); shown->is_open = false) {
        channel->open = shown->next_open;
        show_whole(sampler, shown,
                   (cause){shown->open_ts_event, shown->open_ts_recv, shown->open_seq});
    }
}

/* A book in the middle of an event keeps its earlier levels, and may only turn stale. */
static void show_staleness(tw_sampler *sampler, tw_shown_book *shown, bool is_stale, cause by) {
    if (is_stale && !shown->is_stale && shown->is_listed) {
        shown->is_stale = true;
        note_change(sampler, shown, by);
    }
}

/* After something that befalls the whole channel. A gap cannot change books that are all stale. A
 * message with no time, such as the one that clears the books for a new session, waits for the next
 * that has one, so that no book seems current too early. */
TW_COLD static void check_all(tw_sampler *sampler, const tw_row *row, cause by) {
    const tw_replica *replica = sampler->playback->replicas[row->channel];
    tw_sampled_channel *channel = channel_at(sampler, row->channel);
    if (channel->session != replica->session && channel->session != TW_NO_SESSION &&
        replica->config.venue && !replica->books->are_by_level)
        for (size_t place = 0; place < channel->books.count; place++)
            if (books_of(channel)[place])
                books_of(channel)[place]->index = NO_BOOK;
    bool is_gap = row->kind == TW_ROW_GAP;
    bool waits = row->kind < TW_ROW_GAP && row->ts_event == TW_NULL;
    channel->owes_check =
        waits || (is_gap && (channel->owes_check || channel->session != replica->session));
    channel->session = replica->session;
    if (waits)
        return;
    channel->epoch = replica->books->epochs[TW_PRICES];
    channel->indirect_doubts = replica->books->indirect_doubts;
    bool is_past_the_end = row->ts_event >= sampler->playback->end_ns;
    if (!is_past_the_end)
        channel->heard_until_ns = replica->owes_loss ? channel->last_ns : INT64_MAX;
    if (is_gap && !channel->may_be_current)
        return;
    channel->may_be_current = false;
    for (size_t place = 0; place < channel->books.count; place++) {
        tw_shown_book *shown = books_of(channel)[place];
        if (!shown || !shown->is_listed)
            continue;
        tw_book_state state = state_of(sampler, shown);
        if (state.is_mid_event || is_gap || is_past_the_end)
            show_staleness(sampler, shown, state.is_stale, by);
        else
            show_whole(sampler, shown, by);
        channel->may_be_current |= !shown->is_stale;
    }
}

/* Gives the book in this place the row's symbol. Returns null if it is not to be shown. */
TW_NOINLINE static tw_shown_book *open_book(tw_sampler *sampler, const tw_row *row, size_t place) {
    tw_sampled_channel *channel = channel_at(sampler, row->channel);
    tw_shown_book *shown = place < channel->books.count ? books_of(channel)[place] : NULL;
    bool changes_book = row->kind == TW_ROW_BOOK || row->kind == TW_ROW_QUOTE;
    bool is_wanted = tw_replica_selects_book(sampler->playback->replicas[row->channel], row);
    if (shown)
        shown->is_listed &= is_wanted;
    if (!is_wanted || !(changes_book || (shown && shown->is_listed)))
        return NULL;
    if (place >= channel->books.count) {
        size_t more = place + 1 - channel->books.count;
        void *added = tw_vector_extend(&channel->books, &sampler->allocator, sizeof shown, more);
        if ((sampler->lacks_memory = !added))
            return NULL;
        memset(added, 0, more * sizeof shown);
    }
    if (!shown) {
        size_t size = sizeof *shown + 2 * sampler->format.depth * sizeof *shown->levels;
        shown = books_of(channel)[place] = tw_allocate_zeroed(&sampler->allocator, size);
        if ((sampler->lacks_memory = !shown))
            return NULL;
        shown->channel = row->channel;
        tw_shown_set_units(shown, sampler->format, channel->price_decimals, channel->size_decimals);
    }
    shown->is_stale &= shown->is_listed;
    shown->symbol = row->symbol;
    return shown;
}

TW_INLINE void follow_book(tw_sampler *sampler, const tw_row *row, const tw_kept_book *book,
                           cause by) {
    const tw_replica *replica = sampler->playback->replicas[row->channel];
    tw_sampled_channel *channel = channel_at(sampler, row->channel);
    uint32_t index = (uint32_t)(book - replica->books->all);
    size_t place = book->book.slots ? index : row->symbol;
    tw_shown_book *shown = place < channel->books.count ? books_of(channel)[place] : NULL;
    if (TW_UNLIKELY(!shown || shown->symbol != row->symbol) &&
        !(shown = open_book(sampler, row, place)))
        return;
    shown->has_hidden_rows |= shown->index != index;
    shown->index = index;
    tw_book_state state = tw_replica_book_state(replica, book);
    if (TW_UNLIKELY(state.is_mid_event || shown->is_open)) {
        shown->open_ts_event = by.ts_event;
        shown->open_ts_recv = by.ts_recv;
        shown->open_seq = by.seq;
    }
    if (state.is_mid_event) {
        if (!shown->is_open && (book->book.slots || !replica->config.venue)) {
            shown->is_open = true;
            shown->next_open = channel->open;
            channel->open = shown;
        }
        shown->has_hidden_rows = true;
    } else if (TW_LIKELY(row->kind == TW_ROW_BOOK && tw_is_bid_or_ask(row->side) &&
                         row->action != TW_ACTION_CLEAR && replica->config.venue &&
                         !shown->has_hidden_rows && !state.is_stale && !shown->is_stale)) {
        show(sampler, shown, &state, (size_t)row->side - TW_SIDE_BID, by);
    } else {
        shown->has_hidden_rows = false;
        show_whole(sampler, shown, by);
    }
}

/* Another thread has decoded the rows, so they are not yet in this core's cache. */
TW_INLINE void prefetch_row(const tw_playback *playback) {
    if (playback->end - playback->next > ROWS_PREFETCHED)
        for (size_t at = 0; at < sizeof(tw_row); at += TW_ALIGNMENT)
            __builtin_prefetch((const char *)(playback->next + ROWS_PREFETCHED) + at, 1);
}

TW_INLINE void take_row(tw_sampler *sampler, tw_sampled_channel *channel) {
    tw_playback *playback = sampler->playback;
    const tw_row *row = playback->next;
    const tw_replica *replica = playback->replicas[row->channel];
    prefetch_row(playback);
    bool is_given = tw_playback_take(playback), is_message = row->kind < TW_ROW_GAP;
    if (TW_LIKELY(is_message)) {
        channel->last_ns = row->ts_event != TW_NULL ? row->ts_event : channel->last_ns;
    } else {
        channel->last_ns = tw_later(channel->last_ns, row->ts_event);
        sampler->gap_counts[row->event % TW_COUNTED_REASONS] += is_given && row->kind == TW_ROW_GAP;
    }
    cause by = {channel->last_ns, row->ts_recv, row->seq ? (int64_t)row->seq : TW_NULL};
    if (TW_UNLIKELY(!is_message || channel->owes_check ||
                    (row->symbol == TW_NO_SYMBOL && row->kind == TW_ROW_BOOK) ||
                    channel->epoch != replica->books->epochs[TW_PRICES] ||
                    channel->indirect_doubts != replica->books->indirect_doubts ||
                    channel->session != replica->session))
        check_all(sampler, row, by);
    if (playback->changed)
        follow_book(sampler, row, playback->changed, by);
}

/* ---- Samples at fixed times ---- */

/* Returns the first time to be sampled that is not before `time_ns`, or INT64_MAX. */
static int64_t sample_from(const tw_sampler *sampler, int64_t time_ns) {
    if (time_ns <= sampler->first_sample_ns)
        return sampler->first_sample_ns;
    uint64_t step_ns = (uint64_t)sampler->step_ns;
    uint64_t past_ns = (uint64_t)time_ns - (uint64_t)sampler->first_sample_ns;
    int64_t found_ns;
    return !step_ns ||
                   __builtin_add_overflow(time_ns, step_ns - 1 - (past_ns - 1) % step_ns, &found_ns)
               ? INT64_MAX
               : found_ns;
}

/* Samples the channel at its next time. Its next event is at `until_ns`. Sampling pauses until that
 * event if there is no book yet, or if the market seems to be closed. */
static void sample(tw_sampler *sampler, size_t index, int64_t until_ns, bool is_new_session) {
    tw_sampled_channel *channel = channel_at(sampler, index);
    int64_t time_ns = channel->next_sample_ns;
    if (time_ns >= sampler->playback->end_ns) {
        channel->next_sample_ns = INT64_MAX;
        return;
    }
    sampler->due_ns = time_ns;
    sampler->are_due_stale =
        time_ns > channel->heard_until_ns || time_ns < channel->unsure_until_ns;
    for (size_t place = 0; place < channel->books.count; place++) {
        tw_shown_book *shown = books_of(channel)[place];
        if (shown && shown->is_listed &&
            (!sampler->follows_events || shown->is_stale || sampler->are_due_stale))
            make_due(sampler, shown);
    }
    uint64_t silence_ns =
        (uint64_t)tw_later(until_ns, channel->last_ns) - (uint64_t)channel->last_ns;
    bool pauses = !sampler->first_due || silence_ns > (is_new_session ? HOUR_NS : DAY_NS);
    channel->next_sample_ns =
        sample_from(sampler, pauses ? tw_later(until_ns, time_ns + 1) : time_ns + 1);
}

/* A time that is damaged must not move the clock, so the channel's next message must bear it out.
 * If it does not, nothing says which of the samples before that message should show this one. */
static bool is_borne_out(const tw_playback *playback, tw_sampled_channel *channel) {
    const tw_row *row = playback->next;
    const tw_row *end = row + tw_min((size_t)(playback->end - row), MOST_ROWS_READ_AHEAD);
    for (const tw_row *later = row + 1; later < end; later++) {
        if (later->channel != row->channel || later->seq == row->seq || later->kind > TW_ROW_BOOK ||
            later->ts_event == TW_NULL)
            continue;
        if (later->ts_event >= row->ts_event ||
            (uint64_t)row->ts_event - (uint64_t)later->ts_event <= 2 * SECOND_NS)
            return true;
        channel->unsure_until_ns = tw_later(channel->unsure_until_ns, later->ts_event);
        return false;
    }
    return true;
}

/* ---- The loop ---- */

tw_playback_need tw_sampler_run(tw_sampler *sampler) {
    tw_playback *playback = sampler->playback;
    while (write_due(sampler) && TW_LIKELY(!sampler->lacks_memory)) {
        tw_playback_need need = tw_playback_peek(playback);
        if (TW_UNLIKELY(need != TW_NEEDS_NOTHING))
            return need;
        const tw_row *row = playback->next;
        const tw_replica *replica = playback->replicas[row->channel];
        tw_sampled_channel *channel = channel_at(sampler, row->channel);
        bool is_message = row->kind < TW_ROW_GAP;
        if (channel->open && is_message && tw_replica_begins_event(replica, row))
            end_event(sampler, channel);
        else if (TW_UNLIKELY(row->ts_event > channel->next_sample_ns) &&
                 (sampler->step_ns || sampler->follows_events) && is_borne_out(playback, channel))
            sample(sampler, row->channel, row->ts_event, row->session != replica->session);
        else
            take_row(sampler, channel);
    }
    return TW_NEEDS_NOTHING;
}

bool tw_sampler_finish(tw_sampler *sampler, int64_t until_ns) {
    while (write_due(sampler)) {
        size_t index = sampler->finished_channels;
        if (index == sampler->channels.count)
            return true;
        tw_sampled_channel *channel = channel_at(sampler, index);
        bool has_ended_event = sampler->playback->replicas[index]->is_in_last_message;
        if (channel->open && !has_ended_event && channel->heard_until_ns == channel->last_ns &&
            channel->last_ns != TW_NULL)
            channel->heard_until_ns--; /* the input breaks off in the event of that very time */
        if (channel->open && has_ended_event)
            end_event(sampler, channel);
        else if (channel->next_sample_ns <= until_ns && channel->next_sample_ns != INT64_MAX)
            sample(sampler, index, until_ns, false);
        else
            sampler->finished_channels++;
    }
    return false;
}
