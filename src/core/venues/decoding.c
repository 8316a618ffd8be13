#include "venues/decoding.h"

void tw_decoding_init(tw_decoding *decoding, int price_decimals, tw_take_rows *take,
                      void *context) {
    tw_orders_init(decoding->orders);
    tw_instruments_init(&decoding->instruments);
    decoding->stage_mask = take ? UINT32_MAX : 0;
    decoding->stage_rows = take ? TW_STAGED_ROWS : TW_COUNT_OF(decoding->stages);
    decoding->event = 1;
    decoding->take = take;
    decoding->context = context;
    decoding->price_decimals = price_decimals;
    for (int64_t decimals = price_decimals, factor = 1; decimals >= 0;
         factor *= decimals-- ? 10 : 1)
        decoding->scalings[decimals] = (tw_scaling){factor, (uint64_t)(INT64_MAX / factor)};
    decoding->blank = (tw_row){.price = TW_NULL,
                               .size = TW_NULL,
                               .symbol = TW_NO_SYMBOL,
                               .action = TW_NULL_CODE,
                               .side = TW_NULL_CODE,
                               .level = TW_NULL_CODE};
}

TW_COLD void tw_decoding_fail(tw_decoding *decoding, tw_status status, const char *cause) {
    decoding->pause_at = 0;
    if (decoding->status != TW_OK)
        return;
    decoding->status = status;
    decoding->failure = cause;
    decoding->failed_seq = decoding->blank.seq;
}

#define AS_MOVE(type, name, field) memmove(columns->name, columns->name + run, left * sizeof(type));

/* Hands on up to one run of rows, and keeps the rest. */
static void hand_on_run(tw_decoding *decoding) {
    tw_book_columns *columns = &decoding->book_columns;
    size_t run = tw_min(columns->count, TW_STAGED_ROWS), left = columns->count - run;
    columns->count = run;
    if (decoding->status == TW_OK && !decoding->take_book_columns(decoding->context, columns))
        tw_decoding_fail(decoding, TW_STOPPED, NULL);
    if (left) {
        TW_BOOK_COLUMNS(AS_MOVE)
    }
    columns->count = left;
    columns->open_event_rows = tw_min(columns->open_event_rows, left);
}

static void hand_on_full_run(tw_decoding *decoding) {
    const tw_book_columns *columns = &decoding->book_columns;
    if (columns->count >= TW_STAGED_ROWS + columns->open_event_rows ||
        columns->count == TW_COLUMN_ROOM)
        hand_on_run(decoding);
}

TW_NOINLINE void tw_decoding_flush(tw_decoding *decoding, tw_row_kind kind) {
    const tw_row *rows = &decoding->stages[kind * TW_STAGED_ROWS];
    uint32_t count = decoding->staged[kind];
    if (kind == TW_ROW_BOOK) {
        hand_on_full_run(decoding);
        for (const tw_row *row = rows; row < rows + count; row++) {
            tw_append_book_row(&decoding->book_columns, row, true, true);
            decoding->book_columns.open_event_rows += decoding->book_columns.open_event_rows > 0;
            hand_on_full_run(decoding);
        }
    } else if (count && decoding->status == TW_OK &&
               !decoding->take(decoding->context, kind, rows, count)) {
        tw_decoding_fail(decoding, TW_STOPPED, NULL);
    }
    decoding->staged[kind] = 0;
}

void tw_decoding_flush_all(tw_decoding *decoding) {
    for (tw_row_kind kind = 0; kind < TW_ROW_KINDS; kind++) {
        tw_decoding_flush(decoding, kind);
        while (kind == TW_ROW_BOOK && decoding->book_columns.count)
            hand_on_run(decoding);
    }
}

const char *tw_decoding_take_failure(tw_decoding *decoding, uint32_t rows) {
    if (TW_LIKELY(decoding->status == TW_OK))
        return NULL;
    bool is_full = decoding->status == TW_FULL;
    decoding->staged[0] -= (uint32_t)tw_min(rows, decoding->staged[0]);
    decoding->status = TW_OK;
    return is_full ? decoding->failure : "a price or a size is out of range";
}

static bool is_within_a_day(uint64_t time_ns, int64_t other_ns) {
    return other_ns > 0 && tw_distance(time_ns, (uint64_t)other_ns) < TW_DAY_NS;
}

/* A recording may be replayed years later, so the time of receipt can confirm an event's time, but
 * cannot refute it. */
bool tw_check_time_slowly(tw_decoding *decoding, uint64_t time_ns) {
    if (time_ns > INT64_MAX - TW_DAY_NS)
        return false;
    if (decoding->sent_ns && !is_within_a_day(time_ns, decoding->sent_ns) &&
        !is_within_a_day(time_ns, decoding->blank.ts_recv))
        return false;
    decoding->usual_ns = time_ns - tw_min(time_ns, TW_HOUR_NS);
    decoding->usual_span_ns = 2 * TW_HOUR_NS;
    return true;
}

TW_NOINLINE int64_t tw_decoding_price_slowly(tw_decoding *decoding, int64_t mantissa,
                                             int decimals) {
    if (decimals <= decoding->price_decimals) {
        int64_t price;
        if (!__builtin_mul_overflow(mantissa, decoding->scalings[decimals].factor, &price) &&
            price != TW_NULL)
            return price;
        tw_decoding_fail(decoding, TW_OUT_OF_RANGE,
                         "a price is too large for its scale; lower --price-decimals");
        return 0;
    }
    for (; decimals > decoding->price_decimals; decimals--, mantissa /= 10)
        if (mantissa % 10)
            tw_decoding_fail(decoding, TW_OUT_OF_RANGE,
                             "a price has more decimals than its scale; raise --price-decimals");
    return mantissa;
}
