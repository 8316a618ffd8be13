#include "depth/shown_book.h"

enum {
    FACTOR_DECIMALS = 9,
    ROWS_IN_A_LINE = TW_ALIGNMENT / sizeof(tw_number),
    ROWS_AHEAD = 2 * ROWS_IN_A_LINE
};

static double power_of_ten(int exponent) {
    double power = 1;
    while (exponent-- > 0)
        power *= 10;
    return power;
}

static uint64_t greatest_common_divisor(uint64_t one, uint64_t other) {
    return other ? greatest_common_divisor(other, one % other) : one;
}

TW_INLINE tw_number bits_of(double real) {
    tw_number bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

TW_INLINE void convert(tw_shown_level *level, const tw_units *units, bool as_floats) {
    if (as_floats) {
        level->written_price =
            bits_of((double)level->price * units->price_above / units->price_below);
        double size = (double)level->size;
        level->written_size = bits_of(units->size_below == 1 ? size : size / units->size_below);
    } else {
        level->written_price = level->price;
        level->written_size = level->size;
    }
}

/* A display factor was sent as a decimal, so it is turned back into a ratio in its lowest terms. */
void tw_shown_set_units(tw_shown_book *shown, tw_depth_format format, int price_decimals,
                        int size_decimals) {
    double scale = power_of_ten(FACTOR_DECIMALS), scaled = shown->display_factor * scale + 0.5;
    uint64_t below = (uint64_t)scale,
             above = scaled >= 1 && scaled < 0x1p63 ? (uint64_t)scaled : below;
    uint64_t common = greatest_common_divisor(above, below);
    above /= common;
    below /= common;
    shown->units = (tw_units){(double)above, (double)below * power_of_ten(price_decimals),
                              power_of_ten(size_decimals)};
    for (size_t place = 0; place < 2 * (size_t)format.depth; place++)
        convert(&shown->levels[place], &shown->units, format.as_floats);
}

TW_INLINE bool set_level(tw_shown_book *shown, bool as_floats, tw_shown_level *level,
                         tw_slot given) {
    if (TW_LIKELY(!((level->price ^ given.price) | (level->size ^ given.size) |
                    (level->order_count ^ given.order_count) | (level->is_set ^ given.is_set))))
        return false;
    level->price = given.price;
    level->size = given.size;
    level->order_count = given.order_count;
    level->is_set = given.is_set;
    convert(level, &shown->units, as_floats);
    return true;
}

/* A level keeps its place, though the levels above it may be unknown. */
static bool copy_slots(tw_shown_book *shown, tw_depth_format format, const tw_book *book,
                       size_t side) {
    tw_shown_level *levels = shown->levels + side * format.depth;
    size_t count = tw_min(format.depth, TW_MOST_DEPTH), filled = 0;
    bool differs = false;
    for (size_t place = 0; place < count; place++) {
        tw_slot slot = book->slots[side].at[place];
        slot = slot.is_set && place < tw_book_depth(book, side) ? slot : (tw_slot){0};
        differs |= set_level(shown, format.as_floats, &levels[place], slot);
        filled += filled == place && slot.is_set && slot.order_count != TW_NULL_COUNT;
    }
    shown->used[side] = (uint16_t)count;
    shown->filled[side] = (uint16_t)filled;
    return differs;
}

bool tw_shown_copy_side(tw_shown_book *shown, tw_depth_format format, const tw_book *book,
                        size_t side, bool sums_orders) {
    if (book->slots)
        return copy_slots(shown, format, book, side);
    const tw_ladder *ladder = &book->ladders[side];
    tw_shown_level *levels = shown->levels + side * format.depth;
    size_t count = tw_min(format.depth, ladder->count);
    uint64_t rank_mask = tw_rank_mask((tw_side)(TW_SIDE_BID + side));
    int64_t size_mask = sums_orders ? tw_order_total(0, 1) - 1 : -1;
    bool differs = false;
    for (size_t place = 0; place < count; place++) {
        tw_rung rung = ladder->rungs[ladder->count - 1 - place];
        int32_t orders = sums_orders ? (int32_t)(rung.total >> TW_LEVEL_SIZE_BITS) : TW_NULL_COUNT;
        tw_slot slot = {(int64_t)(rung.rank ^ rank_mask), rung.total & size_mask, orders, true};
        differs |= set_level(shown, format.as_floats, &levels[place], slot);
    }
    for (size_t place = count; place < shown->used[side]; place++)
        differs |= set_level(shown, format.as_floats, &levels[place], (tw_slot){0});
    shown->used[side] = (uint16_t)count;
    shown->filled[side] = sums_orders ? (uint16_t)count : 0;
    return differs;
}

TW_INLINE void flip_if(uint8_t *bits, size_t row, bool flips) {
    bits[row / 8] ^= (uint8_t)(flips << row % 8);
}

/* There are more columns than the processor follows by itself. They all come to a new cache line at
 * the same row, so each row prefetches its share of them. */
TW_INLINE void prefetch_columns(const tw_depth_columns *columns, uint32_t depth, size_t row) {
    size_t ahead = row + ROWS_AHEAD;
    if (ahead >= columns->capacity)
        return;
    __builtin_prefetch(columns->ts_event + ahead, 1);
    __builtin_prefetch(columns->ts_recv + ahead, 1);
    __builtin_prefetch(columns->seq + ahead, 1);
    __builtin_prefetch(columns->display_factor + ahead, 1);
    for (size_t place = row % ROWS_IN_A_LINE; place < 2 * (size_t)depth; place += ROWS_IN_A_LINE) {
        __builtin_prefetch(columns->levels[place].prices + ahead, 1);
        __builtin_prefetch(columns->levels[place].sizes + ahead, 1);
        __builtin_prefetch(columns->levels[place].order_counts + ahead, 1);
    }
}

void tw_shown_write(const tw_shown_book *shown, uint32_t depth, int64_t ts_event, bool is_stale,
                    tw_depth_columns *columns) {
    size_t row = columns->count++;
    prefetch_columns(columns, depth, row);
    columns->ts_event[row] = ts_event;
    columns->ts_recv[row] = shown->ts_recv;
    columns->seq[row] = shown->seq;
    columns->display_factor[row] = shown->display_factor;
    columns->symbol[row] = shown->symbol;
    columns->channel[row] = shown->channel;
    flip_if(columns->has_ts_recv, row, shown->ts_recv == TW_NULL);
    flip_if(columns->has_seq, row, shown->seq == TW_NULL);
    flip_if(columns->is_stale, row, is_stale);
    flip_if(columns->is_unscaled, row, shown->is_unscaled);
    const tw_level_columns *own = columns->levels;
    for (size_t place = 0; place < 2 * (size_t)depth; place++) {
        own[place].prices[row] = shown->levels[place].written_price;
        own[place].sizes[row] = shown->levels[place].written_size;
        own[place].order_counts[row] = shown->levels[place].order_count;
    }
    for (size_t side = 0; side < 2; side++) {
        for (size_t place = side * depth + shown->filled[side]; place < (side + 1) * depth;
             place++) {
            const tw_shown_level *level = &shown->levels[place];
            flip_if(own[place].has_level, row, !level->is_set);
            flip_if(own[place].has_order_count, row,
                    !level->is_set || level->order_count == TW_NULL_COUNT);
        }
    }
}
