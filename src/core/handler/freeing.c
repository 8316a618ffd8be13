/* Frees the symbols that have ended. That changes the indexes of the remaining symbols, so the
 * handler's owner must ask for it. A loader or a processor chooses the moment itself. Any other
 * owner calls tw_handler_allow_freeing, and the handler then frees symbols when it needs room. */
#include "handler/state.h"
#include "venues/relay/wire.h"

/* ---- A processor's names ---- */

/* One callback has no more rows than this, so no more names can come before the next call. */
#define MOST_ROWS (TW_ROW_KINDS * TW_STAGED_ROWS)

/* A table this small is not worth emptying. */
#define SPARE_NAMES 16384

void tw_handler_shed_names(tw_handler *handler, uint32_t in_use) {
    tw_decoding *decoding = &handler->decoding;
    const tw_names *names = &decoding->instruments.symbols;
    size_t reserve = tw_min(MOST_ROWS, names->capacity / 2);
    if (TW_LIKELY(names->count + reserve <= names->capacity &&
                  names->text_used + reserve * TW_RELAY_LONGEST_NAME <= names->text_capacity &&
                  names->count <= 2 * (size_t)in_use + SPARE_NAMES))
        return;
    tw_instruments_init(&decoding->instruments);
    decoding->session_serial = ++decoding->last_session_serial;
}

/* ---- Instruments that go by id ---- */

/* Late statistics give an ended instrument a book again. One that has had an update or a snapshot
 * may belong to the id's next instrument, whose definition is missing. */
static bool was_deleted(const tw_instrument *instrument, const tw_kept_book *book,
                        int64_t before_ns) {
    return instrument->has_ended && instrument->ended_second < before_ns / TW_SECOND_NS &&
           !(book && book->book.ts_event != TW_NULL);
}

/* An instrument can expire while no line is heard. It is then never mentioned again. */
static bool is_of_earlier_session(const tw_handler *handler, const tw_instrument *instrument,
                                  const tw_kept_book *book) {
    return instrument->defined_in_session < handler->session_count &&
           !(book && (book->last_applied || book->last_queued || book->read_ahead_through ||
                      book->book.newest_order || !book->views[TW_ORDERS].epoch));
}

/* Returns whether it has freed an instrument that was not seen to end. */
static bool free_instruments(tw_handler *handler, int64_t before_ns, bool is_last_resort,
                             uint32_t *numbers) {
    tw_instruments *table = &handler->decoding.instruments;
    uint32_t left = 0;
    bool has_guessed = false;
    for (uint32_t index = 0; index < table->ids.count; index++) {
        tw_instrument *instrument = &table->by_id[index];
        const tw_kept_book *book =
            instrument->book_after ? &handler->books.all[instrument->book_after - 1] : NULL;
        bool has_snapshot =
            book && (book->views[TW_PRICES].through || book->views[TW_ORDERS].through);
        if (has_snapshot ||
            !(was_deleted(instrument, book, before_ns) ||
              (is_last_resort && is_of_earlier_session(handler, instrument, book)))) {
            table->by_id[numbers[index] = left++] = *instrument;
            continue;
        }
        numbers[index] = TW_NO_NAME;
        has_guessed |= !instrument->has_ended;
        if (book)
            tw_free_book(handler, instrument);
    }
    if (left < table->ids.count)
        tw_names_close_up(&table->ids, numbers);
    tw_instruments_forget_recent(table);
    return has_guessed;
}

/* ---- Symbols ---- */

static uint32_t retain(uint32_t symbol, uint32_t *numbers) {
    return symbol == TW_NO_SYMBOL ? symbol : (numbers[symbol] = symbol);
}

static uint32_t renumber(uint32_t symbol, uint32_t *numbers) {
    return symbol == TW_NO_SYMBOL ? symbol : numbers[symbol];
}

static void visit_uses(tw_handler *handler, tw_symbol_visitor *visit, uint32_t *numbers) {
    tw_instruments *table = &handler->decoding.instruments;
    for (tw_instrument *each = table->by_id; each < table->by_id + table->ids.count; each++) {
        each->symbol = visit(each->symbol, numbers);
        each->id_symbol = visit(each->id_symbol, numbers);
    }
    for (tw_kept_book *book = handler->books.all; book < handler->books.all + handler->books.count;
         book++)
        book->symbol = visit(book->symbol, numbers);
    if (handler->venue.visit_symbols)
        handler->venue.visit_symbols(&handler->decoding, visit, numbers);
}

/* Gives a new index to each symbol that is in use or is of this session, and returns how many. */
static uint32_t choose_numbers(tw_handler *handler, uint32_t *numbers) {
    uint32_t count = tw_handler_symbol_count(handler), left = 0;
    memset(numbers, 0xff, count * sizeof *numbers); /* TW_NO_SYMBOL */
    visit_uses(handler, retain, numbers);
    for (uint32_t symbol = 0; symbol < count; symbol++)
        if (numbers[symbol] != TW_NO_SYMBOL || symbol >= handler->first_session_symbol)
            numbers[symbol] = left++;
    return left;
}

static void close_up(tw_handler *handler, uint32_t *numbers, uint32_t left) {
    uint32_t count = tw_handler_symbol_count(handler);
    tw_tops_renumber(handler, numbers, count);
    for (uint32_t symbol = 0; symbol < count; symbol++)
        if (numbers[symbol] != TW_NO_SYMBOL)
            handler->books.by_symbol[numbers[symbol]] = handler->books.by_symbol[symbol];
    memset(handler->books.by_symbol + left, 0, (count - left) * sizeof *handler->books.by_symbol);
    visit_uses(handler, renumber, numbers);
    tw_names_close_up(&handler->decoding.instruments.symbols, numbers);
    if (handler->first_session_symbol != TW_NO_SYMBOL)
        handler->first_session_symbol = 0;
}

/* Nothing is freed during instrument recovery, which needs the deleted instruments to tell whether
 * a definition or a deletion is the later one. */
uint32_t tw_handler_free_ended(tw_handler *handler, int64_t before_ns, uint32_t *numbers) {
    uint32_t count = tw_handler_symbol_count(handler);
    if (!tw_has_level_books(handler) || handler->phase == TW_PHASE_INSTRUMENT_RECOVERY)
        return 0;
    free_instruments(handler, before_ns, false, numbers);
    uint32_t left = choose_numbers(handler, numbers);
    if (left == count)
        return 0;
    close_up(handler, numbers, left);
    return count;
}

uint32_t tw_handler_symbol_count(const tw_handler *handler) {
    return handler->decoding.instruments.symbols.count;
}

/* ---- Freeing as room is needed ---- */

void tw_handler_allow_freeing(tw_handler *handler, tw_renumber_symbols *callback) {
    handler->renumber = callback;
    handler->free_at_count = (uint32_t)tw_min(SPARE_NAMES, handler->config.max_symbols / 2);
}

/* Frees instruments that were deleted long ago, then those deleted lately, and at last those that
 * this session has not mentioned. It stops as soon as there is enough room. */
static uint32_t find_room(tw_handler *handler, uint32_t *numbers) {
    const int64_t now_ns = tw_later(handler->driver.event_ns, 0);
    const uint32_t most = handler->config.max_symbols;
    const struct {
        int64_t deleted_before_ns;
        uint32_t wanted_room; /* 0 for the last resort */
    } steps[] = {{now_ns - TW_USUAL_GRACE_NS, most / 2 + 1},
                 {now_ns - TW_SHORT_GRACE_NS, most / 4 + 1},
                 {INT64_MAX, most / 16 + 1},
                 {INT64_MAX, 0}};
    for (size_t step = 0;; step++) {
        if (free_instruments(handler, steps[step].deleted_before_ns, !steps[step].wanted_room,
                             numbers))
            handler->instrument_need.is_wanted = tw_handler_has(handler, TW_FROM_DEFINITIONS);
        uint32_t left = choose_numbers(handler, numbers);
        if (most - left >= steps[step].wanted_room)
            return left;
    }
}

/* The next search comes when the symbols have doubled, or half of the room is gone. It never comes
 * within a sixty-fourth of the table, so searches take a constant time for each name. */
void tw_free_symbols(tw_handler *handler) {
    uint32_t most = handler->config.max_symbols, count = tw_handler_symbol_count(handler);
    if (handler->renumber && handler->first_session_symbol) {
        uint32_t *numbers = handler->new_numbers, left = find_room(handler, numbers);
        if (left < count && handler->renumber(handler->sink.context, numbers, count))
            close_up(handler, numbers, count = left);
    }
    uint64_t step = tw_min(count + SPARE_NAMES, (most - count) / 2);
    handler->free_at_count = count + (uint32_t)tw_max(step, most / 64 + 1);
}

/* Lets the ended session's symbols be freed. It does not apply where instruments have ids, or come
 * from a relay, since those outlive a session. */
void tw_end_session_symbols(tw_handler *handler) {
    if (handler->first_session_symbol != TW_NO_SYMBOL)
        handler->first_session_symbol = tw_handler_symbol_count(handler);
    handler->free_at_count =
        (uint32_t)tw_min(handler->free_at_count, handler->config.max_symbols / 2);
}
