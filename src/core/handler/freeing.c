/* Frees names for the plant's roles. A symbol's index then changes, so it is only for an owner that
 * uses each row in its callback, and keeps no index that it cannot change. */
#include "handler/state.h"
#include "venues/relay/wire.h"

/* ---- A relay's names ---- */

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
static bool may_go(const tw_handler *handler, const tw_instrument *instrument, int64_t before_ns) {
    if (!instrument->has_ended || instrument->ended_second >= before_ns / TW_SECOND_NS)
        return false;
    if (!instrument->book_after)
        return true;
    const tw_kept_book *book = &handler->books[instrument->book_after - 1];
    return book->book.ts_event == TW_NULL && !book->views[TW_PRICES].through &&
           !book->views[TW_ORDERS].through;
}

static void free_instruments(tw_handler *handler, int64_t before_ns, uint32_t *numbers) {
    tw_instruments *table = &handler->decoding.instruments;
    uint32_t left = 0;
    for (uint32_t index = 0; index < table->ids.count; index++) {
        tw_instrument *instrument = &table->by_id[index];
        numbers[index] = may_go(handler, instrument, before_ns) ? TW_NO_NAME : left++;
        if (numbers[index] != TW_NO_NAME)
            table->by_id[numbers[index]] = *instrument;
        else if (instrument->book_after)
            tw_free_book(handler, instrument);
    }
    if (left < table->ids.count)
        tw_names_close_up(&table->ids, numbers);
}

typedef uint32_t visitor(uint32_t symbol, uint32_t *numbers);

static uint32_t retain(uint32_t symbol, uint32_t *numbers) {
    return symbol == TW_NO_SYMBOL ? symbol : (numbers[symbol] = symbol);
}

static uint32_t renumber(uint32_t symbol, uint32_t *numbers) {
    return symbol == TW_NO_SYMBOL ? symbol : numbers[symbol];
}

static void visit_uses(tw_handler *handler, visitor *visit, uint32_t *numbers) {
    tw_instruments *table = &handler->decoding.instruments;
    for (tw_instrument *each = table->by_id; each < table->by_id + table->ids.count; each++) {
        each->symbol = visit(each->symbol, numbers);
        each->id_symbol = visit(each->id_symbol, numbers);
    }
    for (tw_kept_book *book = handler->books; book < handler->books + handler->book_count; book++)
        book->symbol = visit(book->symbol, numbers);
}

/* A recovery of the instruments needs the deletions that it has seen, to know which is the latest.
 */
uint32_t tw_handler_free_ended(tw_handler *handler, int64_t before_ns, uint32_t *numbers) {
    tw_instruments *table = &handler->decoding.instruments;
    uint32_t count = table->symbols.count, left = 0;
    if (!tw_has_level_books(handler) || handler->phase == TW_PHASE_INSTRUMENT_RECOVERY)
        return 0;
    free_instruments(handler, before_ns, numbers);
    tw_instruments_forget_recent(table);
    memset(numbers, 0xff, count * sizeof *numbers); /* TW_NO_SYMBOL */
    visit_uses(handler, retain, numbers);
    for (uint32_t symbol = 0; symbol < count; symbol++)
        if (numbers[symbol] != TW_NO_SYMBOL)
            handler->books_after[numbers[symbol] = left++] = handler->books_after[symbol];
    if (left == count)
        return 0;
    memset(handler->books_after + left, 0, (count - left) * sizeof *handler->books_after);
    visit_uses(handler, renumber, numbers);
    tw_names_close_up(&table->symbols, numbers);
    return count;
}

uint32_t tw_handler_symbol_count(const tw_handler *handler) {
    return handler->decoding.instruments.symbols.count;
}
