#include "book/orders.h"

enum {
    FIRST_BUCKETS = 1 << 16
};

void tw_orders_lay_out(tw_orders *orders, tw_layout *layout, uint32_t capacity) {
    *orders = (tw_orders){.capacity = capacity};
    orders->buckets =
        tw_layout_take(layout, 2 * (size_t)capacity + FIRST_BUCKETS, sizeof(uint32_t));
    orders->places = tw_layout_take(layout, (size_t)capacity + 1, sizeof(tw_order));
}

void tw_orders_init(tw_orders *orders) {
    orders->count = orders->used = orders->free_list = 0;
    orders->bucket_count = FIRST_BUCKETS;
    orders->bucket_mask = FIRST_BUCKETS - 1;
    memset(orders->buckets, 0, FIRST_BUCKETS * sizeof *orders->buckets);
}

void tw_orders_split(tw_orders *orders) {
    while (2 * orders->count > orders->bucket_count) {
        uint32_t added = orders->bucket_count++;
        if (added > orders->bucket_mask)
            orders->bucket_mask = 2 * orders->bucket_mask + 1;
        uint32_t *parent = &orders->buckets[added & (orders->bucket_mask >> 1)], place = *parent;
        *parent = orders->buckets[added] = 0;
        while (place) {
            tw_order *order = &orders->places[place];
            uint32_t *bucket = tw_orders_bucket(orders, order->scope, order->id),
                     next = order->next;
            order->next = *bucket;
            *bucket = place;
            place = next;
        }
    }
}

void tw_orders_clear_scope(tw_orders *orders, uint16_t scope) {
    for (uint32_t bucket = 0; bucket < orders->bucket_count && orders->count; bucket++) {
        for (uint32_t *link = &orders->buckets[bucket]; *link;) {
            if (orders->places[*link].scope == scope)
                tw_orders_remove(orders, link);
            else
                link = &orders->places[*link].next;
        }
    }
}
