/* The order table: every resting order, by its scope and id.
 *
 * It grows by linear hashing, so there is never a rehash to wait for, and memory is touched only as
 * the number of live orders rises. Venues give ids in rising order, so neighbouring ids take
 * neighbouring buckets, and a freed order's place is the next to be used. One thread at a time. */
#ifndef TW_BOOK_ORDERS_H
#define TW_BOOK_ORDERS_H

#include "base/hash.h"
#include "base/memory.h"

typedef struct tw_order {
    uint64_t id;
    int64_t price;
    uint32_t size, attribution;
    uint32_t next; /* 0 ends a chain, so place 0 is never used */
    uint16_t scope;
    uint8_t side;
} tw_order;

typedef struct tw_orders {
    uint32_t *buckets;
    tw_order *places;
    uint32_t bucket_count, bucket_mask;
    uint32_t count, used, capacity, free_list;
} tw_orders;

void tw_orders_lay_out(tw_orders *orders, tw_layout *layout, uint32_t capacity);

/* Empties the table, in a time that does not depend on how full it was. */
void tw_orders_init(tw_orders *orders);
void tw_orders_split(tw_orders *orders);

/* Removes a scope's orders. It reads the whole table. */
void tw_orders_clear_scope(tw_orders *orders, uint16_t scope);

/* Each run of 4,096 ids starts at a bucket of its own, so that no stride of ids is unlucky. */
TW_INLINE uint32_t *tw_orders_bucket(const tw_orders *orders, uint16_t scope, uint64_t id) {
    uint64_t start = ((id >> 12) + ((uint64_t)scope << 52)) * TW_HASH_ODD_A >> 32;
    uint32_t bucket = (uint32_t)(start + id) & orders->bucket_mask;
    uint32_t parent = bucket & (orders->bucket_mask >> 1);
    return &orders->buckets[bucket < orders->bucket_count ? bucket : parent];
}

/* The link that leads to the order. It holds 0 if there is none. */
TW_INLINE uint32_t *tw_orders_find(const tw_orders *orders, uint16_t scope, uint64_t id) {
    uint32_t *link = tw_orders_bucket(orders, scope, id);
    while (*link && (orders->places[*link].id != id || orders->places[*link].scope != scope))
        link = &orders->places[*link].next;
    return link;
}

TW_INLINE void tw_orders_remove(tw_orders *orders, uint32_t *link) {
    uint32_t place = *link;
    *link = orders->places[place].next;
    orders->places[place].next = orders->free_list;
    orders->free_list = place;
    orders->count--;
}

static inline void tw_orders_forget(tw_orders *orders, uint16_t scope, uint64_t id) {
    uint32_t *link = tw_orders_find(orders, scope, id);
    if (*link)
        tw_orders_remove(orders, link);
}

/* Adds an order that is not there, at the link that its search ended on. Returns its place: 0 if
 * the table is full. */
TW_INLINE uint32_t tw_orders_insert(tw_orders *orders, uint32_t *link, tw_order order) {
    uint32_t place = orders->free_list;
    if (place)
        orders->free_list = orders->places[place].next;
    else if (orders->used < orders->capacity)
        place = ++orders->used;
    else
        return 0;
    order.next = *link;
    *link = place;
    orders->places[place] = order;
    if (TW_UNLIKELY(2 * ++orders->count > orders->bucket_count))
        tw_orders_split(orders);
    return place;
}

/* What one row did to the table. A decoder changes the table as it reads each message, and the
 * books catch up with these records once the whole packet has been read. A place of 0 is none. */
typedef struct tw_order_change {
    tw_order before;    /* the order at `from`, before the row took shares from it */
    tw_order displaced; /* an order that had the id of the new one; its size is 0 if none had */
    uint32_t from, to;  /* the places of the order that lost shares, and of the new one */
} tw_order_change;

#endif
