/* The ladder and the order table against plain arrays, well past their quick cases. */
#include "book/ladder.h"
#include "book/orders.h"
#include "check.h"

enum {
    PRICES = 60,
    IDS = 150000,
    SCOPES = 2
};

static const int64_t EXTREMES[] = {INT64_MIN, INT64_MAX};

static int64_t price_of(size_t index) {
    return index % (PRICES - 1) ? ((int64_t)index - PRICES / 2) * 100 : EXTREMES[index > 0];
}

static void check_ladder(const tw_ladder *ladder, tw_side side, const int32_t *orders) {
    tw_book_level levels[PRICES];
    size_t count = tw_ladder_read(ladder, side, true, levels, PRICES), found = 0;
    for (size_t depth = 0; depth < PRICES; depth++) {
        size_t index = side == TW_SIDE_ASK ? depth : PRICES - 1 - depth;
        if (!orders[index])
            continue;
        CHECK(found < count && levels[found].price == price_of(index));
        CHECK(levels[found].order_count == orders[index]);
        CHECK(levels[found++].size == orders[index] * (int64_t)(index + 1));
    }
    CHECK(found == count);
}

/* The book fills and empties by turns, so that changes come at every depth of every size. */
static void a_ladder_keeps_its_levels_in_order(tw_side side, uint64_t seed) {
    tw_allocator heap = tw_heap_allocator();
    tw_ladder ladder = {0};
    int32_t orders[PRICES] = {0};
    for (size_t step = 0; step < 20000; step++) {
        size_t index = next_random(&seed) % PRICES;
        uint64_t rank = tw_rank(side, price_of(index));
        if (next_random(&seed) % 32 < (step / 250 % 8 ? 1 : 24)) {
            CHECK(tw_ladder_add_order(&ladder, rank, (int64_t)index + 1, &heap) == TW_OK);
            orders[index]++;
        } else if (orders[index]) {
            tw_ladder_take(&ladder, rank, (int64_t)index + 1, 1);
            orders[index]--;
        }
        check_ladder(&ladder, side, orders);
    }
    tw_ladder_release(&ladder, &heap);
}

static void a_level_that_would_overflow_refuses_the_order(uint64_t better_levels) {
    tw_allocator heap = tw_heap_allocator();
    tw_ladder ladder = {0};
    tw_book_level levels[PRICES];
    for (uint64_t level = 1; level <= better_levels; level++)
        CHECK(tw_ladder_add_order(&ladder, 1 + level, 1, &heap) == TW_OK);
    for (size_t count = 0; count < 128; count++)
        CHECK(tw_ladder_add_order(&ladder, 1, UINT32_MAX, &heap) == TW_OK);
    CHECK(tw_ladder_add_order(&ladder, 1, 128, &heap) == TW_FULL);
    CHECK(tw_ladder_read(&ladder, TW_SIDE_BID, true, levels, PRICES) == better_levels + 1);
    CHECK(levels[better_levels].size == 128 * (int64_t)UINT32_MAX);
    CHECK(levels[better_levels].order_count == 128);
    tw_ladder_release(&ladder, &heap);
}

static void a_table_finds_its_orders_as_it_grows(uint64_t stride, uint64_t seed) {
    static bool is_live[SCOPES][IDS];
    tw_orders table;
    tw_layout layout = {0};
    tw_orders_lay_out(&table, &layout, SCOPES * IDS);
    char *memory = dirty_memory(layout.used);
    tw_orders_lay_out(&table, &(tw_layout){.base = memory}, SCOPES * IDS);
    table.has_scopes = true;
    tw_orders_init(&table);
    memset(is_live, 0, sizeof is_live);
    for (size_t step = 0; step < 4 * IDS; step++) {
        uint16_t scope = next_random(&seed) % SCOPES;
        uint64_t index = next_random(&seed) % IDS, id = index * stride;
        uint32_t *link = tw_orders_find(&table, scope, id);
        CHECK(!*link == !is_live[scope][index] && (!*link || tw_orders_may_have(&table, id)));
        if (*link)
            tw_orders_remove(&table, link);
        else
            CHECK(tw_orders_insert(&table, scope, id, TW_SIDE_BID));
        is_live[scope][index] ^= true;
    }
    CHECK(table.bucket_count > 1 << 17);
    tw_orders_clear_scope(&table, 0);
    for (uint64_t index = 0; index < IDS; index++)
        CHECK(!*tw_orders_find(&table, 0, index * stride) &&
              !*tw_orders_find(&table, 1, index * stride) == !is_live[1][index]);
    free(memory);
}

int main(void) {
    a_level_that_would_overflow_refuses_the_order(0);
    a_level_that_would_overflow_refuses_the_order(TW_NEAR_THE_TOP + 1);
    a_ladder_keeps_its_levels_in_order(TW_SIDE_BID, 1);
    a_ladder_keeps_its_levels_in_order(TW_SIDE_ASK, 2);
    a_table_finds_its_orders_as_it_grows(1, 3);
    a_table_finds_its_orders_as_it_grows(TW_HASH_ODD_B, 4);
    return 0;
}
